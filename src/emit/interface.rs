//! What a kernel takes from the host, and where each thing is bound.
//!
//! Bindings are in this order: uniform buffers, arrays with a storage buffer of their own, the buffer into which the
//! other arrays are packed, the status, and the words that do not fit the push constants.

use std::cmp::Reverse;

use tine_vulkan::plan::{GRID_WIDTH, UNIFORM_BINDINGS, UNIFORM_BYTES};

use crate::analysis::effects::{accesses, is_constant};
use crate::analysis::uniformity::{Scope, Uniformity};
use crate::ir::*;
use crate::passes::memory::stored_count;
use crate::target::Target;

/// How a kernel accesses one array.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Usage {
    pub is_read: bool,
    pub is_written: bool,
    /// Whether a barrier can come between two accesses.
    pub spans_barrier: bool,
    /// The most values in one access.
    pub lanes: u32,
    pub has_integer_access: bool,
    /// Whether some access is not of words, or has an offset that may differ within a subgroup.
    is_scattered: bool,
    /// How many barriers stand before the first access.
    first_phase: u32,
}

impl Usage {
    /// Whether barriers must order its accesses.
    pub fn is_ordered(&self) -> bool {
        self.is_written && self.spans_barrier
    }
}

pub(super) struct Interface {
    /// Every array that the kernel accesses, its own included.
    pub usages: FastMap<ValueId, Usage>,
    /// Each with its size in bytes.
    pub uniform: Vec<(ValueId, u32)>,
    pub direct: Vec<ValueId>,
    /// The arrays for which the target has no binding left.
    pub packed: Vec<ValueId>,
    pub has_status: bool,
    /// The host's values. They are passed as words, and after them the start of each packed array.
    pub scalars: Vec<ValueId>,
    pub pushed_words: usize,
    pub spilled_words: usize,
    /// Whether the grid can have more than one row, and so groups to skip.
    pub is_folded: bool,
    /// Whether storage buffers are not bound, but passed as addresses after the pushed words.
    pub takes_addresses: bool,
}

impl Interface {
    pub fn of(func: &Function, kernel: InstId, target: &Target) -> Interface {
        let mut survey =
            Survey { func, usages: FastMap::default(), uniformity: Uniformity::of(func, kernel), phase: 0 };
        survey.region(func.body_of(kernel), false);
        let usages = survey.usages;

        let (mut uniform, mut direct) = (Vec::new(), Vec::new());
        for (&array, usage) in &usages {
            if func.is_defined_in(array, kernel) && !func.array(array).is_some_and(is_constant) {
                continue;
            }
            let bytes = stored_count(func, array).and_then(|count| count.checked_mul(func.ty(array).bytes()));
            let is_steady = !usage.is_written && !usage.is_scattered;
            match bytes.filter(|&bytes| is_steady && bytes <= UNIFORM_BYTES && uniform.len() < UNIFORM_BINDINGS) {
                Some(bytes) => uniform.push((array, bytes as u32)),
                None => direct.push(array),
            }
        }
        let mut interface = Interface {
            uniform,
            direct,
            packed: Vec::new(),
            has_status: func.holds(kernel, |op| matches!(op, Op::Report(_) | Op::Failed)),
            scalars: func.free_values(kernel).into_iter().filter(|&value| func.array(value).is_none()).collect(),
            pushed_words: 0,
            spilled_words: 0,
            is_folded: func.as_int(func[kernel].args[0]).is_none_or(|groups| groups > GRID_WIDTH.into()),
            takes_addresses: target.large_arrays,
            usages,
        };
        interface.fit(func, target);
        interface
    }

    pub fn storage_buffers(&self) -> usize {
        let others = [!self.packed.is_empty(), self.has_status, self.spilled_words > 0];
        self.direct.len() + others.into_iter().filter(|&is_bound| is_bound).count()
    }

    pub fn address_words(&self) -> usize {
        if self.takes_addresses { 2 * self.storage_buffers() } else { 0 }
    }

    /// Packs arrays and spills words until the target's limits hold. Each can make more of the other needed.
    fn fit(&mut self, func: &Function, target: &Target) {
        // Packing copies an array, and a written one twice, so those that are likely to be small go first.
        let open_axes = |array| func.shape(array).iter().filter(|&&length| func.as_const(length).is_none()).count();
        let scalar_words: usize = self.scalars.iter().map(|&value| func.ty(value).bytes().div_ceil(4)).sum();
        let room = target.capabilities.push_constant_bytes as usize / 4;
        let most_buffers = if self.takes_addresses { room / 2 } else { target.capabilities.storage_buffers as usize };
        loop {
            let words = scalar_words + self.packed.len();
            self.spilled_words = 0;
            // The address of the spilled words takes room too.
            while words - self.spilled_words > room.saturating_sub(self.address_words()) {
                self.spilled_words = words - room.saturating_sub(self.address_words());
            }
            self.pushed_words = words - self.spilled_words;
            let cost = |&place: &usize| {
                let array = self.direct[place];
                (open_axes(array), self.usages[&array].is_written, Reverse(place))
            };
            let is_over = self.storage_buffers() > most_buffers;
            let Some(cheapest) = (0..self.direct.len()).filter(|_| is_over).min_by_key(cost) else { return };
            self.packed.push(self.direct.remove(cheapest));
        }
    }
}

struct Survey<'f> {
    func: &'f Function,
    usages: FastMap<ValueId, Usage>,
    uniformity: Uniformity,
    /// How many barriers came so far.
    phase: u32,
}

impl Survey<'_> {
    /// `repeats_barrier` says that the region is in a loop that has a barrier.
    fn region(&mut self, region: RegionId, repeats_barrier: bool) {
        let func = self.func;
        for &id in &func[region].insts {
            let inst = &func[id];
            self.phase += u32::from(inst.op == Op::Barrier);
            for access in accesses(func, id) {
                let (ty, lanes) = match inst.op {
                    Op::Matrix(MatrixOp::Load(lines) | MatrixOp::Store(lines)) if access.array == inst.args[1] => {
                        (func.ty(access.array), Lines::unit_bytes(lines.bytes(func, inst.args[0])) / 4)
                    }
                    Op::Matrix(_) => continue,
                    Op::Write => (func.ty(inst.args[2]), inst.args.len() - 2),
                    _ => (func.ty(inst.results[0]), inst.results.len()),
                };
                let usage =
                    self.usages.entry(access.array).or_insert(Usage { first_phase: self.phase, ..Usage::default() });
                usage.is_read |= access.mode.reads();
                usage.is_written |= access.mode.writes();
                usage.spans_barrier |= repeats_barrier || usage.first_phase != self.phase;
                usage.lanes = usage.lanes.max(lanes as u32);
                usage.has_integer_access |= !ty.is_float() || inst.op == Op::CompareExchange;
                usage.is_scattered |= ty.bytes() != 4 || self.uniformity.scope(inst.args[1]) == Scope::Varying;
            }
            let repeats_barrier = repeats_barrier || inst.op.is_loop() && func.holds(id, |op| *op == Op::Barrier);
            inst.regions.iter().for_each(|&inner| self.region(inner, repeats_barrier));
        }
    }
}
