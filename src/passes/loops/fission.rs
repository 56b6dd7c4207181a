//! Splits a loop that does several things into one loop for each, so that one recurrence does not hold back the rest.
//!
//! A part is an array or a carried value, with all that it needs from other rounds. Shared arithmetic is repeated. One
//! part may read what an earlier one wrote, if it is the same round's element and was written before.

use crate::analysis::dependence::conflicts;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// Moves one part to a new loop in front, which is returned.
pub fn split_off_part(func: &mut Function, inst: InstId) -> Outcome<InstId> {
    let parts = func.is_counted(inst).then(|| divide(func, inst)).flatten();
    let [first, second] = parts.ok_or_else(|| refusal(func, inst, "all that it does depends on the rest"))?;
    let mut front = inst;
    func.replace(inst, |b| {
        let (old, mut map) = (b.func[inst].results.clone(), ValueMap::default());
        front = b.copy_inst(inst, &mut map);
        b.push(inst);
        let first: Values = map.get_all(&first);
        slice_of(b.func, front, &first).finish().prune_loop(b.func, front);
        let kept = slice_of(b.func, inst, &second).finish().prune_loop(b.func, inst);
        old.iter().zip(kept).map(|(&result, kept)| if kept { result } else { map.get(result) }).collect()
    });
    Ok(front)
}

/// What computes these arrays and carried parameters, with the checks that it needs or that nothing else does.
fn slice_of<'f>(func: &'f Function, inst: InstId, goals: &[ValueId]) -> Slice<'f> {
    let mut slice = Slice::new(func, func.body_of(inst));
    for &goal in goals {
        match func.array(goal) {
            Some(_) => slice.add_writers(goal),
            None => slice.add_value(goal),
        }
    }
    slice.add_checks();
    slice.add_carried(inst);
    slice
}

/// The goals of a first and a second loop.
fn divide(func: &Function, inst: InstId) -> Option<[Values; 2]> {
    let params = &func[func.body_of(inst)].params;
    let goals: Values = written_by(func, inst).into_iter().chain(params[1..].iter().copied()).collect();
    let shared: Values = conflicts(func, inst, params[0]).iter().map(|conflict| conflict.array).collect();
    goals.iter().find_map(|&seed| {
        let mut first = Values::from(&[seed][..]);
        loop {
            let slice = slice_of(func, inst, &first);
            let needs = |goal: &ValueId| {
                func.array(*goal).is_none() && slice.has_value(*goal)
                    || slice.reads_of_written().any(|read| read == *goal)
            };
            let grown: Values = goals.iter().copied().filter(|goal| first.contains(goal) || needs(goal)).collect();
            if grown.len() == first.len() {
                break;
            }
            first = grown;
        }
        let second: Values = goals.iter().copied().filter(|goal| !first.contains(goal)).collect();
        let rest = slice_of(func, inst, &second);
        let is_ready = |array: ValueId| {
            let mut all = all_accesses(func, &[inst]).filter(|access| access.array == array);
            let is_in_body = |at: InstId| {
                !func.ancestors(at).take_while(|&outer| outer != inst).any(|outer| func[outer].op.is_loop())
            };
            !shared.contains(&array)
                && all.find(|access| rest.has_inst(access.inst)).is_some_and(|read| is_in_body(read.inst))
                && !all.any(|access| access.mode.writes())
        };
        // A recurrence that both need would be run twice, and would hold both back.
        let repeats = first.iter().any(|&goal| func.array(goal).is_none() && rest.has_value(goal));
        // Nor is a split worth filling a large temporary twice.
        let front = slice_of(func, inst, &first);
        let repeats_stage = func[func.body_of(inst)].insts.iter().any(|&inner| {
            let mut writes = all_accesses(func, &[inner]).filter(|access| access.mode.writes());
            let is_large = |array| func.const_shape(array).is_none();
            func.holds(inner, Op::is_parallel)
                && writes.any(|write| is_large(write.array) && front.has_inst(write.inst) && rest.has_inst(write.inst))
        });
        let is_sound = rest.reads_of_written().all(|array| second.contains(&array) || is_ready(array));
        (!second.is_empty() && is_sound && !repeats && !repeats_stage).then_some([first, second])
    })
}
