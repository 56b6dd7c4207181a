//! What can be said of one call without running it.

mod flow;
mod sequential;

pub use self::flow::{ArrayUse, Flow, FlowArray, FlowStep, Role, Work, flow};
pub use self::sequential::{SequentialLoop, sequential_loops};
use crate::interpret::fold;
use crate::ir::*;

/// The values that follow from the entry's scalars.
struct Known<'a> {
    func: &'a Function,
    values: FastMap<ValueId, Const>,
}

impl<'a> Known<'a> {
    /// `scalars` are the entry's scalar parameters, or the first of them.
    fn new(func: &'a Function, scalars: &[Const]) -> Self {
        Known { func, values: func[func.body].params.iter().copied().zip(scalars.iter().copied()).collect() }
    }

    fn value(&self, value: ValueId) -> Option<Const> {
        self.func.as_const(value).or(self.values.get(&value).copied())
    }

    /// The regions of a branch that may run.
    fn arms(&self, branch: InstId) -> &'a [RegionId] {
        let Inst { args, regions, .. } = &self.func[branch];
        self.value(args[0]).map_or(regions, |test| &regions[usize::from(test.bits == 0)..][..1])
    }

    /// Learns the result of a pure instruction, if its operands are known.
    fn learn(&mut self, inst: InstId) {
        let Inst { op, args, results, .. } = &self.func[inst];
        let operands: Option<Vec<Const>> = args.iter().map(|&arg| self.value(arg)).collect();
        let result = operands.and_then(|operands| fold(op, &operands, self.func.ty(results[0])));
        self.values.extend(result.map(|value| (results[0], value)));
    }
}
