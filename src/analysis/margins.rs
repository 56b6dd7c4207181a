//! How far from the borders a fork's clamps, guards and checks are decided.

use super::nests::counts;
use super::ranges::Ranges;
use crate::ir::*;

const MARGINS: [i32; 8] = [0, 1, 2, 3, 4, 8, 16, 32];
/// A dimension this short has no interior worth the name.
const SHORT: i128 = 128;

/// For each dimension, the least margin that decides as much as any.
pub fn margins(func: &Function, fork: InstId) -> Vec<i32> {
    let widest = |&count: &ValueId| if func.as_int(count).is_some_and(|count| count < SHORT) { 0 } else { MARGINS[7] };
    let mut margins: Vec<i32> = counts(func, fork).iter().map(widest).collect();
    let none = vec![0; margins.len()];
    if !func.walk(func.body_of(fork)).any(|inst| is_border_rule(func, inst)) {
        return none;
    }
    let mut ranges = Ranges::at(func, fork);
    let least = undecided(func, &mut ranges, fork, &margins);
    if undecided(func, &mut ranges, fork, &none) <= least {
        return none;
    }
    for dimension in 0..margins.len() {
        let widest = margins[dimension];
        let found = MARGINS.partition_point(|&margin| {
            margins[dimension] = margin;
            margin < widest && undecided(func, &mut ranges, fork, &margins) > least
        });
        margins[dimension] = MARGINS[found];
    }
    margins
}

fn is_border_rule(func: &Function, inst: InstId) -> bool {
    use Binary::{Max, Min, Rem};
    matches!(func[inst].op, Op::Binary(Min | Max | Rem) | Op::Compare(_) | Op::Check(Check::Bounds))
        && func.ty(func[inst].args[0]) == Scalar::I32
}

fn undecided(func: &Function, ranges: &mut Ranges, fork: InstId, margins: &[i32]) -> usize {
    let (body, mut undecided) = (func.body_of(fork), 0);
    let mark = ranges.enter(func, body);
    for ((&index, count), &margin) in func[body].params.iter().zip(counts(func, fork)).zip(margins) {
        let (index, count) = (ranges.sum(func, index), ranges.sum(func, count));
        ranges.solver.assume(index.clone() + -i128::from(margin));
        ranges.solver.assume(&count - &index + -i128::from(margin + 1));
    }
    ranges.walk(func, body, &mut |ranges, inst| {
        let Inst { op, args, results, .. } = &func[inst];
        let is_decided = !is_border_rule(func, inst)
            || match op {
                Op::Check(_) => ranges.passes(func, inst),
                Op::Compare(_) => ranges.decide(func, results[0]).is_some(),
                Op::Binary(Binary::Rem) => ranges.turns(func, args[0], args[1]).is_some(),
                _ => ranges.ordered(func, args[0], args[1], 0) || ranges.ordered(func, args[1], args[0], 0),
            };
        undecided += usize::from(!is_decided);
    });
    ranges.leave(mark);
    undecided
}
