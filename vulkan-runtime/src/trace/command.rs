//! The flat commands that a plan's steps come to.

use smallvec::SmallVec;

use crate::plan::{Access, Plan};

/// A piece of device memory within one call, which buffer names hold in turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Slot(pub u32);

impl Slot {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Command {
    Dispatch { kernel: u32, groups: u32, bindings: SmallVec<(Slot, Access), 12>, constants: SmallVec<u32, 32> },
    Copy { to: Rows, from: Rows, rows: u64, row_bytes: u64 },
    Upload { to: Slot, words: SmallVec<u32, 32> },
}

/// One side of a copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Rows {
    pub slot: Slot,
    pub offset: u64,
    pub pitch: u64,
}

impl Command {
    /// A copy of one run of bytes, between slots at these offsets.
    pub fn copy(to: (Slot, u64), from: (Slot, u64), bytes: u64) -> Command {
        let side = |(slot, offset)| Rows { slot, offset, pitch: bytes };
        Command::Copy { to: side(to), from: side(from), rows: 1, row_bytes: bytes }
    }

    /// The bytes that it reads and writes, if a kernel goes over the whole of each buffer once.
    pub fn bytes(&self, plan: &Plan, size: impl Fn(Slot) -> u64) -> u64 {
        match self {
            Command::Dispatch { kernel, bindings, .. } => {
                let passes = |binding| 1 + u64::from(plan.kernels[*kernel as usize].updated.contains(&binding));
                (0..).zip(bindings).map(|(binding, &(slot, _))| passes(binding) * size(slot)).sum()
            }
            Command::Copy { rows, row_bytes, .. } => 2 * rows * row_bytes,
            Command::Upload { words, .. } => 4 * words.len() as u64,
        }
    }

    pub fn accesses(&self) -> SmallVec<(Slot, Access), 12> {
        match self {
            Command::Dispatch { bindings, .. } => bindings.clone(),
            Command::Copy { to, from, .. } => [(to.slot, Access::Write), (from.slot, Access::Read)].into(),
            Command::Upload { to, .. } => [(*to, Access::Write)].into(),
        }
    }
}
