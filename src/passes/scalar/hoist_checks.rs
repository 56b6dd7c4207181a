//! Moves checks out of loops: `for i in 0..n { check(d); … }` becomes `if n > 0 { check(d) }; for i in 0..n { … }`.
//!
//! Those that reach the outermost region with operands that the host knows cost the device nothing. A check under a
//! branch moves with its branch where the test is invariant too.

use super::hoist::hoist_from_loop;
use crate::analysis::nests::counts;
use crate::analysis::ranges::{Ranges, walk_with_ranges};
use crate::ir::*;

pub fn hoist_checks(func: &mut Function) -> bool {
    let mut changed = hoist_clamped(func);
    func.rewrite(|b, inst| {
        if !b.func[inst].op.is_loop() {
            return None;
        }
        // The test of whether an inner loop runs must leave before the check under it can.
        changed |= hoist_from_loop(b, inst, &IdSet::default());
        let body = b.func.body_of(inst);
        let (mut moved, mut kept) = (Vec::new(), Vec::new());
        for &inner in &b.func[body].insts {
            if is_invariant_check(b.func, inner, inst) { &mut moved } else { &mut kept }.push(inner);
        }
        if moved.is_empty() {
            return None;
        }
        b.func[body].insts = kept;
        let runs = all_run(b, &[inst]);
        b.if_then(runs, |b| moved.into_iter().for_each(|check| b.push(check)));
        changed = true;
        None
    });
    changed
}

/// Whether each of these loops has a round.
fn all_run(b: &mut Builder, loops: &[InstId]) -> ValueId {
    let counts: Values = loops.iter().flat_map(|&inst| counts(b.func, inst)).collect();
    let (zero, yes) = (b.i32(0), b.bool(true));
    counts.into_iter().fold(yes, |runs, count| {
        let positive = b.lt(zero, count);
        b.and(runs, positive)
    })
}

/// An index that is clamped to its array fails only if that is empty, which one check before the whole nest finds.
fn hoist_clamped(func: &mut Function) -> bool {
    if !func.walk(func.body).any(|inst| clamp_of(func, inst).is_some()) {
        return false;
    }
    let mut found = Vec::new();
    walk_with_ranges(func, |ranges, inst| found.extend(clamp_in_nest(func, ranges, inst).map(|it| (inst, it))));
    let mut placed = FastSet::default();
    for (check, (last, nest)) in &found {
        func.remove(*check);
        if placed.insert((*last, nest[0])) {
            func[*check].args[0] = *last;
            func.insert_before(nest[nest.len() - 1], |b| {
                let runs = all_run(b, nest);
                b.if_then(runs, |b| b.push(*check));
            });
        }
    }
    !found.is_empty()
}

/// The operands of the `min` whose result a check of bounds tests.
fn clamp_of(func: &Function, inst: InstId) -> Option<[ValueId; 2]> {
    let index = func[inst].args.first().filter(|_| func[inst].op == Op::Check(Check::Bounds))?;
    let (Op::Binary(Binary::Min), &[a, b]) = func.def_op(*index)? else { return None };
    Some([a, b])
}

/// The last index, and the loops around the check from the innermost on, if it is reached whenever they all run.
fn clamp_in_nest(func: &Function, ranges: &mut Ranges, check: InstId) -> Option<(ValueId, Vec<InstId>)> {
    let ([a, b], length) = (clamp_of(func, check)?, func[check].args[1]);
    let mut nest: Vec<InstId> = func.ancestors(check).collect();
    nest.truncate(nest.iter().rposition(|&outer| func[outer].op.is_loop())? + 1);
    let is_fixed = |value: ValueId| !func.is_defined_in(value, nest[nest.len() - 1]);
    let is_plain = |&outer: &InstId| func[outer].op.is_loop() && counts(func, outer).into_iter().all(is_fixed);
    (is_fixed(length) && nest.iter().all(is_plain)).then_some(())?;
    let (_, last) = [(a, b), (b, a)].into_iter().find(|&(index, last)| {
        let gap = &ranges.sum(func, length) - &ranges.sum(func, last);
        is_fixed(last) && gap.as_const() == Some(1) && ranges.at_least(func, index, 0)
    })?;
    Some((last, nest))
}

/// Whether this is a check, or a branch that holds nothing else, and is the same in every round.
fn is_invariant_check(func: &Function, inst: InstId, holder: InstId) -> bool {
    func.walk_insts(&[inst]).all(|inner| {
        let Inst { op, args, results, .. } = &func[inner];
        matches!(op, Op::Check(_) | Op::If)
            && results.is_empty()
            && !args.iter().any(|&arg| func.is_defined_in(arg, holder))
    })
}
