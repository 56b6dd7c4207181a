//! Unrolls a recurrence and makes the loads of several rounds first, so that it waits for memory once for all of them.

use crate::analysis::nests::outermost_loops;
use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;
use crate::passes::fusion::time_steps::unroll_by;
use crate::passes::{Outcome, refusal};

/// Whether it is a counted loop that loads, and does nothing else but compute and store.
pub fn can_batch(func: &Function, inst: InstId) -> bool {
    let is_plain = |inner: InstId| func[inner].op.is_pure() || matches!(func[inner].op, Op::Load | Op::Store | Op::If);
    func.is_counted(inst)
        && outermost_loops(func, func.body_of(inst)).is_empty()
        && func.walk(func.body_of(inst)).all(is_plain)
        && func[func.body_of(inst)].insts.iter().any(|&inner| func[inner].op == Op::Load)
}

pub fn batch_loads(func: &mut Function, inst: InstId, rounds: i32) -> Outcome<InstId> {
    if !can_batch(func, inst) {
        return Err(refusal(func, inst, "it is not a counted loop that only loads, computes and stores"));
    }
    let unrolled = unroll_by(func, inst, rounds)?;
    let (body, mut ranges) = (func.body_of(unrolled), Ranges::at(func, unrolled));
    ranges.enter(func, body);
    let mut place = |inst: InstId| -> Vec<Linear> {
        let (array, args) = (func[inst].args[0], &func[inst].args[1..]);
        args[..func.shape(array).len()].iter().map(|&index| ranges.sum(func, index)).collect()
    };
    let (mut early, mut stored) = (IdSet::default(), Vec::<(ValueId, Vec<Linear>)>::new());
    for &inner in &func[body].insts {
        let is_ready =
            |arg: &ValueId| func.def_inst(*arg).is_none_or(|def| func[def].parent != body || early.contains(&def));
        let can_move = match func[inner].op {
            Op::Load => {
                let own = place(inner);
                let differs = |other: &[Linear]| {
                    own.iter().zip(other).any(|(a, b)| (a - b).as_const().is_some_and(|gap| gap != 0))
                };
                stored.iter().all(|(array, other)| *array != func[inner].args[0] || differs(other))
            }
            // What computes on the loaded values stays behind, so that no load waits for another.
            ref op => op.is_pure() && func.ty(func[inner].results[0]) == Scalar::I32,
        };
        if can_move && func[inner].args.iter().all(is_ready) {
            early.insert(inner);
        }
        let stores = func.walk_insts(&[inner]).filter(|&store| func[store].op == Op::Store);
        stored.extend(stores.map(|store| (func[store].args[0], place(store))));
    }
    func[body].insts.sort_by_key(|inner| !early.contains(inner));
    Ok(unrolled)
}
