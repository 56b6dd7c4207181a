//! The shape of loop nests.

use super::effects::written_by;
use crate::ir::*;

/// The outermost loops and forks of a region, those under branches included.
pub fn outermost_loops(func: &Function, region: RegionId) -> Vec<InstId> {
    outermost(func, region, &Op::is_loop)
}

/// The outermost forks of a region, those in sequential loops included.
pub fn outermost_forks(func: &Function, region: RegionId) -> Vec<InstId> {
    outermost(func, region, &|op| matches!(op, Op::Fork(_)))
}

/// The outermost forks of a region, and its kernels.
pub fn launches(func: &Function, region: RegionId) -> Vec<InstId> {
    outermost(func, region, &Op::is_parallel)
}

fn outermost(func: &Function, region: RegionId, wanted: &impl Fn(&Op) -> bool) -> Vec<InstId> {
    outermost_among(func, &func[region].insts, wanted)
}

/// Those of these instructions that are wanted, and the outermost wanted ones in the others, forks and kernels aside.
pub fn outermost_among(func: &Function, insts: &[InstId], wanted: &impl Fn(&Op) -> bool) -> Vec<InstId> {
    fn find(func: &Function, insts: &[InstId], wanted: &impl Fn(&Op) -> bool, found: &mut Vec<InstId>) {
        for &inst in insts {
            let Inst { op, regions, .. } = &func[inst];
            if wanted(op) {
                found.push(inst);
            } else if !op.is_parallel() {
                regions.iter().for_each(|&inner| find(func, &func[inner].insts, wanted, found));
            }
        }
    }
    let mut found = Vec::new();
    find(func, insts, wanted, &mut found);
    found
}

/// The label of a loop that a schedule has given its final shape. No source can spell it.
pub const PLACED: &str = "placed by gpu";

/// Whether an instruction is or holds a kernel or a placed loop, and so must keep its shape.
pub fn is_settled(func: &Function, inst: InstId) -> bool {
    func.walk_insts(&[inst]).any(|inner| {
        let Inst { op, origin, .. } = &func[inner];
        matches!(op, Op::Kernel(_)) || op.is_loop() && origin.labels.iter().any(|label| &**label == PLACED)
    })
}

/// Every loop and fork of these instructions, each after those that it holds.
pub fn innermost_first(func: &Function, insts: &[InstId]) -> Vec<InstId> {
    let mut loops: Vec<InstId> = func.walk_insts(insts).filter(|&inst| func[inst].op.is_loop()).collect();
    loops.reverse();
    loops
}

pub fn as_fork(func: &Function, inst: InstId) -> Option<&Fork> {
    if let Op::Fork(fork) = &func[inst].op { Some(fork) } else { None }
}

/// Whether a fork or a kernel holds the instruction.
pub fn is_in_fork(func: &Function, inst: InstId) -> bool {
    func.ancestors(inst).any(|outer| func[outer].op.is_parallel())
}

pub fn is_in_kernel(func: &Function, inst: InstId) -> bool {
    func.ancestors(inst).any(|outer| matches!(func[outer].op, Op::Kernel(_)))
}

/// The `Prefix` operations that belong to a fork.
pub fn prefixes(func: &Function, fork: InstId) -> Vec<InstId> {
    func[func.body_of(fork)].insts.iter().copied().filter(|&inst| matches!(func[inst].op, Op::Prefix(_))).collect()
}

/// The counts of a `For` or a fork.
pub fn counts(func: &Function, inst: InstId) -> Values {
    func[inst].args[..func[inst].args.len() - func[inst].results.len()].into()
}

/// The loop that ends the body of `outer`, if its counts are the same in every round and all that stands before it can
/// be repeated inside it.
pub fn sole_inner_loop(func: &Function, outer: InstId) -> Option<InstId> {
    let (&inner, before) = func[func.body_of(outer)].insts.split_last()?;
    if !func[inner].op.is_loop() || counts(func, inner).iter().any(|&count| func.is_defined_in(count, outer)) {
        return None;
    }
    let written = written_by(func, outer);
    let can_sink = |inst: InstId| match &func[inst].op {
        Op::Load => !written.contains(&func[inst].args[0]),
        // Where the inner loop has no round, their values reach no result.
        Op::Check(check) => matches!(check, Check::Bounds | Check::Divisor),
        op => op.is_pure() || *op == Op::If,
    };
    let starts_outside =
        func[inner].args.iter().all(|&arg| !func.is_defined_in(arg, outer) || func.def_inst(arg).is_none());
    (starts_outside && func.walk_insts(before).all(can_sink)).then_some(inner)
}

/// How many instructions one round of a loop takes, by [`Op::cost`], with each inner loop counted once.
pub fn cost(func: &Function, inst: InstId) -> u32 {
    func.walk_insts(&[inst]).map(|inner| func[inner].op.cost()).sum()
}

/// Whether a value is the index, shifted or clamped.
pub fn follows(func: &Function, value: ValueId, index: ValueId, depth: u32) -> bool {
    use Binary::{Add, Max, Min, Sub};
    value == index
        || matches!(func.def_op(value), Some((Op::Binary(Add | Sub | Min | Max), args))
            if depth > 0 && args.iter().any(|&arg| follows(func, arg, index, depth - 1)))
}
