//! Describes a call without a device.

use super::{Command, MemoryLimits, Sink, Slot, trace};
use crate::Result;
use crate::plan::{Binding, Plan};
use crate::scratch::Scratch;

/// What one call does. A loop that depends on a value from the device counts as one round.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary {
    pub dispatches: u64,
    /// The kernels that the call uses, in the order of their first dispatches.
    pub kernels: Vec<KernelUse>,
    /// The most device memory that the call holds at once, arguments and results included.
    pub peak_bytes: u64,
    /// What the copies between kernels read and write.
    pub copied_bytes: u64,
    /// Whether the host waits for a value from the device, so that a real call may do more or less than this.
    pub fetches: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelUse {
    /// The kernel's place in [`Plan::kernels`].
    pub kernel: u32,
    pub dispatches: u64,
    /// The workgroups of its largest dispatch.
    pub groups: u32,
    /// The sizes of the buffers of all its dispatches. One that it both reads and writes counts twice.
    pub bytes: u64,
}

impl Plan {
    /// Follows the steps for these arguments, and runs nothing. It fails if a check on the sizes does.
    pub fn summarize(&self, binding: &Binding) -> Result<Summary> {
        let mut counter = Counter { plan: self, summary: Summary::default(), places: vec![None; self.kernels.len()] };
        let ending = trace(self, binding, &[], MemoryLimits::NONE, &mut counter)?;
        counter.submit(ending.commands, &ending.sizes)?;
        Ok(Summary { peak_bytes: ending.peak_bytes, ..counter.summary })
    }
}

struct Counter<'a> {
    plan: &'a Plan,
    summary: Summary,
    /// Each kernel's place in the summary.
    places: Vec<Option<usize>>,
}

impl Sink for Counter<'_> {
    fn submit(&mut self, commands: Scratch<Command>, sizes: &[u64]) -> Result<()> {
        for command in commands.iter() {
            let bytes = command.bytes(self.plan, |slot| sizes[slot.index()]);
            let &Command::Dispatch { kernel, groups, .. } = command else {
                self.summary.copied_bytes = self.summary.copied_bytes.saturating_add(bytes);
                continue;
            };
            let uses = &mut self.summary.kernels;
            let place = *self.places[kernel as usize].get_or_insert_with(|| {
                uses.push(KernelUse { kernel, dispatches: 0, groups, bytes: 0 });
                uses.len() - 1
            });
            uses[place].dispatches += 1;
            uses[place].bytes = uses[place].bytes.saturating_add(bytes);
            uses[place].groups = uses[place].groups.max(groups);
            self.summary.dispatches += 1;
        }
        Ok(())
    }

    fn fetch(&mut self, commands: Scratch<Command>, sizes: &[u64], _: Slot) -> Result<Option<u64>> {
        self.summary.fetches = true;
        self.submit(commands, sizes).map(|()| None)
    }

    fn vacate(&mut self, _: Slot) -> Result<()> {
        Ok(())
    }
}
