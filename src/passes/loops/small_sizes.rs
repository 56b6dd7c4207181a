//! Gives a function a second version for the usual sizes, where only indices that could overflow keep checks in loops.
//!
//! `a[(i + 1 + n) % n]` is in bounds unless `n` is near the greatest length, and a loop with a check is not fused.

use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;

/// Several such sizes can be added without overflow.
const USUAL_SIZE: i32 = 1 << 28;

pub fn version_small_sizes(func: &mut Function) -> bool {
    let (body, sizes) = (func.body, Values::from(&func[func.body].params[..func.size_count]));
    let is_argument = |func: &Function, inst: InstId| {
        matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Input(_) | Storage::Output(_), .. }))
    };
    // The arguments are declared in the outermost region, so they must come before the first loop.
    let first_loop = func[body].insts.iter().position(|&inst| func.holds(inst, Op::is_loop));
    let start = func[body].insts.iter().rposition(|&inst| is_argument(func, inst)).map_or(0, |last| last + 1);
    if first_loop.is_none_or(|first| first < start) || !proves_more(func, &sizes) {
        return false;
    }
    let rest = func[body].insts.split_off(start);
    let mut b = Builder { origin: Origin { labels: Vec::new(), ..func[rest[0]].origin.clone() }, func, region: body };
    let are_usual = sizes.iter().fold(b.bool(true), |all, &size| {
        let is_usual = b.compare_const(Compare::Le, size, USUAL_SIZE);
        b.and(all, is_usual)
    });
    let copy = |b: &mut Builder| {
        let mut map = ValueMap::default();
        rest.iter().for_each(|&inst| _ = b.copy_inst(inst, &mut map));
        Values::new()
    };
    b.if_else(are_usual, copy, |b| {
        rest.iter().for_each(|&inst| b.push(inst));
        Values::new()
    });
    true
}

fn proves_more(func: &Function, sizes: &[ValueId]) -> bool {
    let is_wanted = |inst: InstId| {
        func[inst].op == Op::Check(Check::Bounds) && func.ancestors(inst).any(|outer| func[outer].op.is_loop())
    };
    let is_versioned = |&inst: &InstId| func[inst].op == Op::If && func.holds(inst, Op::is_loop);
    if !func.walk(func.body).any(is_wanted) || func[func.body].insts.last().is_some_and(is_versioned) {
        return false;
    }
    let (mut ranges, mut passes) = (Ranges::new(func), false);
    for &size in sizes {
        let room = &Linear::constant(USUAL_SIZE.into()) - &ranges.sum(func, size);
        ranges.solver.assume(room);
    }
    ranges.walk(func, func.body, &mut |ranges, inst| passes = passes || is_wanted(inst) && ranges.passes(func, inst));
    passes
}
