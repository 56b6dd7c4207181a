//! Calls that the device may still be working on.

use std::fmt;

use smallvec::SmallVec;

use super::benchmark::Clock;
use super::call::Flight;
use crate::scratch::Scratch;
use crate::{Argument, DeviceArray, Result};

/// A call that the device may still be working on. Dropping it waits, and discards the outcome.
#[must_use = "a call's results and errors come from `wait`"]
pub struct Pending {
    /// The last piece of each call that [`Pending::then`] chained, in order. The results are of the last.
    pub(super) flights: Scratch<Flight>,
    pub(super) results: Scratch<DeviceArray>,
}

impl Pending {
    /// Whether [`Pending::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.flights.iter().all(Flight::is_finished)
    }

    /// Waits for the call to end, and gives its results or its failure.
    pub fn wait(self) -> Result<Vec<DeviceArray>> {
        Ok(self.finish()?.0.drain(..).collect())
    }

    /// Gives this call's results to `start` as arguments, without waiting for them. Waiting for what it gives also
    /// waits for this call, and gives the first failure of the two.
    ///
    /// ```no_run
    /// # fn twice(blur: &tine_vulkan::Program, picture: tine_vulkan::Argument) -> tine_vulkan::Result<()> {
    /// let once = blur.start(&[("input", picture)])?;
    /// let twice = once.then(|results| blur.start(&[("input", results[0].clone())]))?;
    /// let blurred = twice.wait()?;
    /// # Ok(()) }
    /// ```
    pub fn then(mut self, start: impl FnOnce(&[Argument]) -> Result<Pending>) -> Result<Pending> {
        // An endless chain holds the memory only of the calls that are still running.
        let finished = self.flights.iter().take_while(|flight| flight.is_finished()).count();
        self.flights.drain(..finished).try_for_each(|flight| flight.finish().map(drop))?;
        let started = start(&self.results.iter().map(Argument::from).collect::<SmallVec<_, 8>>());
        match started {
            Ok(mut next) => {
                self.flights.append(&mut next.flights);
                Ok(Pending { flights: self.flights, results: next.results })
            }
            Err(error) => self.finish().and(Err(error)),
        }
    }

    pub(super) fn finish(mut self) -> Result<(Scratch<DeviceArray>, Clock)> {
        let clock = self.flights.drain(..).try_fold(Clock::default(), |_, flight| flight.finish())?;
        Ok((self.results, clock))
    }
}

impl fmt::Debug for Pending {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Pending").field(&*self.results).finish()
    }
}
