//! Gives a function a second version for the usual sizes, where loops have checks that only extreme ones can fail.
//!
//! `a[(i + 1 + n) % n]` is in bounds unless `n` is near the greatest length, and a mirrored index unless `n` is tiny. A
//! loop with a check is not fused.

use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;

/// Several sizes this large can be added without overflow, and windows are narrower than one this small.
const MOST: i32 = 1 << 28;
const LEAST: i32 = 32;

pub fn version_usual_sizes(func: &mut Function) -> bool {
    let body = func.body;
    let is_argument = |func: &Function, inst: InstId| {
        matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Input(_) | Storage::Output(_), .. }))
    };
    // The arguments are declared in the outermost region, so they must come before the first loop.
    let first_loop = func[body].insts.iter().position(|&inst| func.holds(inst, Op::is_loop));
    let start = func[body].insts.iter().rposition(|&inst| is_argument(func, inst)).map_or(0, |last| last + 1);
    let Some(bounds) = first_loop.filter(|&first| first >= start).and_then(|_| useful_bounds(func)) else {
        return false;
    };
    let rest = func[body].insts.split_off(start);
    let mut b = Builder { origin: Origin { labels: Vec::new(), ..func[rest[0]].origin.clone() }, func, region: body };
    let are_usual = bounds.into_iter().fold(b.bool(true), |all, (size, least)| {
        let least = b.i32(least);
        let (is_long, is_short) = (b.le(least, size), b.compare_const(Compare::Le, size, MOST));
        let is_usual = b.and(is_long, is_short);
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

/// Each size with the least value to assume of it, if more checks then pass.
fn useful_bounds(func: &Function) -> Option<Vec<(ValueId, i32)>> {
    let is_wanted = |inst: InstId| {
        func[inst].op == Op::Check(Check::Bounds) && func.ancestors(inst).any(|outer| func[outer].op.is_loop())
    };
    let is_versioned = |&inst: &InstId| func[inst].op == Op::If && func.holds(inst, Op::is_loop);
    (func.walk(func.body).any(is_wanted) && !func[func.body].insts.last().is_some_and(is_versioned)).then_some(())?;
    let passing = |bounds: &[(ValueId, i32)]| {
        let (mut ranges, mut passing) = (Ranges::new(func), 0);
        for &(size, least) in bounds {
            let size = ranges.sum(func, size);
            ranges.solver.assume(&Linear::constant(MOST.into()) - &size);
            ranges.solver.assume(size + -i128::from(least));
        }
        ranges.walk(func, func.body, &mut |ranges, inst| {
            passing += usize::from(is_wanted(inst) && ranges.passes(func, inst))
        });
        passing
    };
    let mut bounds: Vec<_> = func[func.body].params[..func.size_count].iter().map(|&size| (size, LEAST)).collect();
    let most = Some(passing(&bounds)).filter(|&most| most > 0)?;
    // A size that is often small, such as a number of channels, stays free unless that matters.
    for place in 0..bounds.len().min(8) {
        bounds[place].1 = 0;
        bounds[place].1 = if passing(&bounds) < most { LEAST } else { 0 };
    }
    Some(bounds)
}
