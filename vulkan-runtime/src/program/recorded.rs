//! A call written into the caller's command buffer.

use ash::vk;

use super::Program;
use super::call::{Call, check_status};
use crate::device::{Batch, Encoder, Memory, Recorder, Scope};
use crate::plan::{Binding, STATUS_WORDS};
use crate::scratch::Scratch;
use crate::trace::{self, Command, Ending, Sink, Slot};
use crate::{Argument, DeviceArray, Error, Result};

/// All that a recorded call uses. Keep it for as long as its command buffer may run.
#[must_use = "the command buffer is invalid once this is dropped"]
pub struct Recorded {
    program: Program,
    recorder: Recorder,
    _memory: Scratch<Option<Memory>>,
}

impl Program {
    /// Records a call into the caller's command buffer, between two full barriers, to run any number of times. It
    /// changes the bound compute pipeline, descriptor set 0 and the push constants. Arguments on the host are uploaded
    /// now. An entry whose control flow depends on values from the device is refused.
    /// An error leaves `buffer` fit to use.
    ///
    /// # Safety
    /// `buffer` must be of this device and of its queue's family, and be recording outside a render pass. The
    /// [`Recorded`] must outlive each run of it. During a run, nothing else may use the `Recorded` or `results`, or
    /// write to an argument.
    pub unsafe fn record(
        &self,
        buffer: vk::CommandBuffer,
        arguments: &[(&str, Argument)],
        results: &mut [DeviceArray],
    ) -> Result<Recorded> {
        let binding = self.signature().bind(arguments)?;
        // SAFETY: the caller promises it, and an attempt that fails records nothing.
        self.attempt(|program| unsafe { program.record_bound(buffer, &binding, results) })
    }

    /// # Safety
    /// As for [`Program::record`].
    unsafe fn record_bound(
        &self,
        buffer: vk::CommandBuffer,
        binding: &Binding,
        results: &[DeviceArray],
    ) -> Result<Recorded> {
        let mut call = Call::new(self, binding, Some(results))?;
        let clear = call.status_slot().map(|to| Command::Upload { to, words: [0; STATUS_WORDS].into() });
        let mut whole = Whole { commands: clear.into_iter().collect(), sizes: Scratch::default() };
        let limits = self.device().info().limits;
        let ending = trace::trace(self.plan(), binding, &call.wanted_layouts(), limits, &mut whole)?;
        whole.submit(ending.commands, &ending.sizes)?;
        let (batch, _) = call.last_batch(Ending { commands: whole.commands, sizes: whole.sizes, ..ending })?;
        let mut recorder = self.device().recorder()?;
        recorder.clear_receipt();
        let encoder = Encoder { device: self.device().context().raw(), buffer, batch: &batch };
        // SAFETY: the caller promises that `buffer` is recording. The recorder is new, and the batch is the tracer's.
        unsafe {
            encoder.barrier(Scope::EVERYTHING, Scope::EVERYTHING);
            recorder.record(buffer, &batch, &self.loaded.pipelines)?;
            encoder.barrier(Scope::EVERYTHING, Scope::EVERYTHING);
        }
        Ok(Recorded { program: self.clone(), recorder, _memory: call.memory })
    }
}

impl Recorded {
    /// Gives the failure of the last run, if it had one. Call it once after each run that the host has waited for.
    pub fn outcome(&mut self) -> Result<()> {
        let receipt = self.recorder.read_receipt(&Batch::default())?;
        self.recorder.clear_receipt();
        let unfinished = || Error::Argument("the recorded call has not run to its end".into());
        check_status(self.program.plan(), receipt.ok_or_else(unfinished)?.status)
    }
}

/// Joins the pieces of a call. A slot that comes back with another size keeps its memory, at the greater size.
struct Whole {
    commands: Scratch<Command>,
    sizes: Scratch<u64>,
}

impl Sink for Whole {
    fn submit(&mut self, mut commands: Scratch<Command>, sizes: &[u64]) -> Result<()> {
        self.commands.append(&mut commands);
        self.sizes.resize(sizes.len(), 0);
        self.sizes.iter_mut().zip(sizes).for_each(|(most, &size)| *most = size.max(*most));
        Ok(())
    }

    fn fetch(&mut self, _: Scratch<Command>, _: &[u64], _: Slot) -> Result<Option<u64>> {
        Err(Error::Unsupported("a call whose control flow depends on values from the device cannot be recorded".into()))
    }

    fn vacate(&mut self, _: Slot) -> Result<()> {
        Ok(())
    }
}
