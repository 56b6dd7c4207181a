//! Places a barrier before each command that depends on one since the last barrier.

use super::Command;
use crate::plan::Access;

/// Kinds of command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Stages {
    pub compute: bool,
    pub transfer: bool,
}

impl Stages {
    pub const BOTH: Stages = Stages { compute: true, transfer: true };

    fn include(&mut self, command: &Command) {
        *if matches!(command, Command::Dispatch { .. }) { &mut self.compute } else { &mut self.transfer } = true;
    }
}

/// Orders the commands since the last barrier before all the commands that follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Barrier {
    pub from: Stages,
    pub to: Stages,
}

/// Gives the barrier to put before each command. Memory that is reused keeps its slot, so that is a dependence too.
pub(crate) fn place_barriers(commands: &[Command], slot_count: usize) -> Vec<Option<Barrier>> {
    // A stretch is the commands between two barriers. Stretch 0 stands for never.
    let (mut last_used, mut last_written) = (vec![0u32; slot_count], vec![0u32; slot_count]);
    let (mut stretch, mut from) = (1, Stages::default());
    let mut barriers = Vec::with_capacity(commands.len());
    for command in commands {
        let accesses = command.accesses();
        let depends = accesses.iter().any(|&(slot, access)| match access {
            Access::Read | Access::Uniform => last_written[slot.index()] == stretch,
            Access::Write => last_used[slot.index()] == stretch,
        });
        barriers.push(depends.then(|| Barrier { from: std::mem::take(&mut from), to: Stages::default() }));
        stretch += u32::from(depends);
        from.include(command);
        for (slot, access) in accesses {
            last_used[slot.index()] = stretch;
            if access == Access::Write {
                last_written[slot.index()] = stretch;
            }
        }
    }
    let mut later = Stages::default();
    for (command, barrier) in commands.iter().zip(&mut barriers).rev() {
        later.include(command);
        if let Some(barrier) = barrier {
            barrier.to = later;
        }
    }
    barriers
}
