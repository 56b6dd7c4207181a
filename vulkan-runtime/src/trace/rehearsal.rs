//! Finds out whether a call fits the device, and runs nothing.

use super::{Command, MemoryLimits, Sink, Slot, trace};
use crate::layout::Layout;
use crate::plan::{Binding, Plan};
use crate::scratch::Scratch;
use crate::{Error, Result};

/// Refuses a call that is too large, as far as its sizes settle what it does. Other failures are left to the run.
pub(crate) fn rehearse(plan: &Plan, binding: &Binding, wanted: &[Layout], limits: MemoryLimits) -> Result<()> {
    match trace(plan, binding, wanted, limits, &mut Rehearsal { pieces_left: MOST_PIECES }) {
        Err(error @ Error::TooLarge { .. }) => Err(error),
        _ => Ok(()),
    }
}

/// A host loop may be very long, and end early only because a kernel fails.
const MOST_PIECES: u32 = 256;

struct Rehearsal {
    pieces_left: u32,
}

fn stop() -> Error {
    // Nobody reads it, and a message would allocate.
    Error::Unsupported(String::new())
}

impl Sink for Rehearsal {
    fn submit(&mut self, _: Scratch<Command>, _: &[u64]) -> Result<()> {
        self.pieces_left = self.pieces_left.checked_sub(1).ok_or_else(stop)?;
        Ok(())
    }

    fn fetch(&mut self, commands: Scratch<Command>, sizes: &[u64], _: Slot) -> Result<Option<u64>> {
        self.submit(commands, sizes).map(|()| None)
    }

    fn vacate(&mut self, _: Slot) -> Result<()> {
        Ok(())
    }

    fn guess(&mut self) -> Result<()> {
        Err(stop())
    }
}
