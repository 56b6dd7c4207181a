//! Counts what kernels do, so that they can be compared where no GPU is at hand.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use crate::ir::InstId;

/// The size of the pieces in which a GPU moves global memory.
const SEGMENT_BYTES: usize = 32;

/// The totals over all dispatches of one kernel. An instruction counts once for each invocation that runs it.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Counts {
    /// The kernel's instruction in the entry.
    #[serde(skip)]
    pub kernel: InstId,
    #[serde(skip)]
    pub name: Arc<str>,
    pub dispatches: u64,
    pub invocations: u64,
    pub global_bytes_read: u64,
    pub global_bytes_written: u64,
    /// One for each instruction that a subgroup runs on global memory. Where no size is pinned, a subgroup is 32.
    pub subgroup_accesses: u64,
    /// The 32-byte segments that each of those touches, summed.
    pub segments: u64,
    pub shared_accesses: u64,
    pub atomics: u64,
    /// Once for each group.
    pub barriers: u64,
    pub subgroup_operations: u64,
    pub arithmetic: u64,
    /// The part of that on floats. A multiply-add is one.
    pub float_arithmetic: u64,
}

impl Counts {
    pub(super) fn new(kernel: InstId, name: Arc<str>) -> Counts {
        Counts {
            kernel,
            name,
            dispatches: 0,
            invocations: 0,
            global_bytes_read: 0,
            global_bytes_written: 0,
            subgroup_accesses: 0,
            segments: 0,
            shared_accesses: 0,
            atomics: 0,
            barriers: 0,
            subgroup_operations: 0,
            arithmetic: 0,
            float_arithmetic: 0,
        }
    }

    /// Adds a dispatch of `groups` groups, of which `sample` counts `sampled`.
    pub(super) fn add_dispatch(&mut self, mut sample: Counts, sampled: usize, groups: usize) {
        self.dispatches += 1;
        for (total, part) in self.of_groups().into_iter().zip(sample.of_groups()) {
            *total += (u128::from(*part) * groups as u128 / sampled as u128) as u64;
        }
    }

    /// Adds the dispatches of another kernel that has the same code.
    pub(crate) fn merge(&mut self, mut other: Counts) {
        self.dispatches += other.dispatches;
        self.of_groups().into_iter().zip(other.of_groups()).for_each(|(total, part)| *total += *part);
    }

    fn of_groups(&mut self) -> [&mut u64; 11] {
        [
            &mut self.invocations,
            &mut self.global_bytes_read,
            &mut self.global_bytes_written,
            &mut self.subgroup_accesses,
            &mut self.segments,
            &mut self.shared_accesses,
            &mut self.atomics,
            &mut self.barriers,
            &mut self.subgroup_operations,
            &mut self.arithmetic,
            &mut self.float_arithmetic,
        ]
    }
}

/// What two dispatches of a kernel have in common if the counts of one will do for the other.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Likeness {
    /// All that they take from the host.
    Captures(Vec<u64>),
    /// The work of each of the first few groups that were sampled, and the arithmetic of all.
    FirstSample(Vec<u64>, u64),
}

/// The counts of the running dispatch.
pub(super) struct Tally {
    pub counts: Counts,
    /// What the running subgroup has touched: a hash that tells one execution of an instruction, and a segment.
    touched: Vec<(u64, usize)>,
}

impl Tally {
    pub fn new(counts: Counts) -> Tally {
        Tally { counts, touched: Vec::new() }
    }

    pub fn touch(&mut self, execution: u64, bytes: Range<usize>) {
        let segments = bytes.start / SEGMENT_BYTES..bytes.end.div_ceil(SEGMENT_BYTES);
        self.touched.extend(segments.map(|segment| (execution, segment)));
    }

    /// Called when all lanes of the running subgroup have stopped.
    pub fn gather_lanes(&mut self) {
        self.touched.sort_unstable();
        self.touched.dedup();
        self.counts.segments += self.touched.len() as u64;
        self.counts.subgroup_accesses += self.touched.chunk_by(|a, b| a.0 == b.0).count() as u64;
        self.touched.clear();
    }
}
