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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trace::Slot;

    const COMPUTE: Stages = Stages { compute: true, transfer: false };

    /// Dispatches with every use of two slots, an upload and a copy.
    fn alphabet() -> Vec<Command> {
        let uses = |slot| [vec![], vec![(Slot(slot), Access::Read)], vec![(Slot(slot), Access::Write)]];
        let bindings = uses(0).into_iter().flat_map(|first| uses(1).map(|second| [first.clone(), second].concat()));
        let dispatch = |bindings: Vec<_>| Command::Dispatch {
            kernel: 0,
            groups: 1,
            bindings: bindings.into(),
            constants: Default::default(),
        };
        let transfers =
            [Command::Upload { to: Slot(0), words: vec![0].into() }, Command::copy((Slot(1), 0), (Slot(0), 0), 4)];
        bindings.map(dispatch).chain(transfers).collect()
    }

    fn conflict(a: &Command, b: &Command) -> bool {
        let clash =
            |x: &(Slot, Access), y: &(Slot, Access)| x.0 == y.0 && (x.1 == Access::Write || y.1 == Access::Write);
        a.accesses().iter().any(|x| b.accesses().iter().any(|y| clash(x, y)))
    }

    fn covers(stages: Stages, command: &Command) -> bool {
        if matches!(command, Command::Dispatch { .. }) { stages.compute } else { stages.transfer }
    }

    #[test]
    fn orders_every_dependence_and_nothing_else() {
        let alphabet = alphabet();
        let letters = alphabet.len();
        for word in 0..letters.pow(4) {
            let commands: Vec<_> = (0..4).map(|place| alphabet[word / letters.pow(place) % letters].clone()).collect();
            let barriers = place_barriers(&commands, 2);
            let mut stretch = 0;
            for (late, command) in commands.iter().enumerate() {
                for early in (0..late).filter(|&early| conflict(&commands[early], command)) {
                    let orders =
                        |barrier: &Barrier| covers(barrier.from, &commands[early]) && covers(barrier.to, command);
                    assert!(barriers[early + 1..=late].iter().flatten().any(orders), "{commands:?}");
                }
                let Some(barrier) = barriers[late] else { continue };
                assert!(commands[stretch..late].iter().any(|early| conflict(early, command)), "{commands:?}");
                assert_eq!(barrier.to.transfer, commands[late..].iter().any(|later| !covers(COMPUTE, later)));
                stretch = late;
            }
        }
    }
}
