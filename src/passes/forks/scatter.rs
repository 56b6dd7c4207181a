//! Makes a fork of a loop whose rounds store to elements that they may share, so that the last store still wins.
//!
//! An earlier loop finds for each element the greatest index that stores to it, and only that round then stores. A
//! perfect nest takes one such loop for each of its levels.

use super::forkify::{self, Allowed};
use crate::analysis::dependence::conflicts;
use crate::analysis::effects::all_accesses;
use crate::analysis::nests::sole_inner_loop;
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// Gives the new loops, which are still to be made forks.
pub fn order_scatter(func: &mut Function, inst: InstId, allowed: Allowed) -> Outcome<Vec<InstId>> {
    let array = scattered_array(func, inst).ok_or_else(|| refusal(func, inst, "it is not a scatter"))?;
    let axes = moving_axes(func, inst, array);
    let is_repeated = func.ancestors(inst).any(|outer| func[outer].op.is_loop());
    if is_repeated && !axes.is_empty() && !has_moving_place(func, inst, array) {
        // The winners of a whole array would be cleared again and again for the sake of those few.
        return Err(refusal(func, inst, "every round stores to the same few elements"));
    }
    let allowed = Allowed { trusted: &[array], ..allowed };
    forkify::prove(func, inst, allowed)?;
    let mut levels = vec![inst];
    while let Some(inner) = sole_inner_loop(func, levels[levels.len() - 1]).filter(|&inner| func.is_counted(inner)) {
        if forkify::prove(func, inner, allowed).is_err() {
            break;
        }
        levels.push(inner);
    }
    let mut searches = Vec::new();
    for &level in &levels {
        let (winners, search) = find_winners(func, inst, array, &axes, func[func.body_of(level)].params[0]);
        searches.push(search);
        for store in stores(func, inst, array) {
            func.replace(store, |b| {
                let (args, index) = (b.func[store].args.clone(), b.func[b.func.body_of(level)].params[0]);
                let winner = b.load(winners, &along(&axes, &args[1..]));
                let wins = b.eq(winner, index);
                b.if_then(wins, |b| b.push(store));
                Values::new()
            });
        }
    }
    for &level in &levels {
        forkify::forkify(func, level, allowed)?;
    }
    Ok(searches)
}

fn stores(func: &Function, inst: InstId, array: ValueId) -> Vec<InstId> {
    all_accesses(func, &[inst]).filter(|access| access.array == array).map(|access| access.inst).collect()
}

/// The axes on which the loop's stores differ. The others pick one part of the array, such as a row, for the whole loop.
fn moving_axes(func: &Function, inst: InstId, array: ValueId) -> Vec<usize> {
    let stores = stores(func, inst, array);
    let moves = |&axis: &usize| {
        let first = func[stores[0]].args[1 + axis];
        func.is_defined_in(first, inst) || stores.iter().any(|&store| func[store].args[1 + axis] != first)
    };
    (0..func.shape(array).len()).filter(moves).collect()
}

/// Whether the place of a store depends on the round of this loop, or of one inside it.
fn has_moving_place(func: &Function, inst: InstId, array: ValueId) -> bool {
    let (body, mut slice) = (func.body_of(inst), Slice::new(func, func.body_of(inst)));
    for store in stores(func, inst, array) {
        func[store].args[1..func[store].args.len() - 1].iter().for_each(|&index| slice.add_value(index));
    }
    let inner = func.walk(body).flat_map(|inner| func[inner].regions.iter().copied());
    inner.chain([body]).flat_map(|region| &func[region].params).any(|&param| slice.has_value(param))
}

fn along(axes: &[usize], values: &[ValueId]) -> Values {
    axes.iter().map(|&axis| values[axis]).collect()
}

/// An array with a conflict that the loop only stores to, at places that depend on nothing that the loop writes.
fn scattered_array(func: &Function, inst: InstId) -> Option<ValueId> {
    let index = func.is_counted(inst).then(|| func[func.body_of(inst)].params[0])?;
    conflicts(func, inst, index).into_iter().map(|conflict| conflict.array).find(|&array| {
        let is_stored = stores(func, inst, array).iter().all(|&store| func[store].op == Op::Store);
        is_stored && places(func, inst, array).reads_of_written().next().is_none()
    })
}

/// What decides whether and where the loop stores to the array.
fn places(func: &Function, inst: InstId, array: ValueId) -> Slice<'_> {
    let mut slice = Slice::new(func, func.body_of(inst));
    for store in stores(func, inst, array) {
        func[store].args[1..func[store].args.len() - 1].iter().for_each(|&index| slice.add_value(index));
        func.ancestors(store).take(1).for_each(|holder| slice.add_inst(holder));
    }
    slice.add_carried(inst);
    slice.add_guards();
    slice
}

/// Puts before the loop one that finds, for each element, the greatest `index` that stores to it.
fn find_winners(
    func: &mut Function,
    inst: InstId,
    array: ValueId,
    axes: &[usize],
    index: ValueId,
) -> (ValueId, InstId) {
    let (winners, search, index) = func.insert_before(inst, |b| {
        let winners = b.array("winners", Storage::Local, Scalar::I32, &along(axes, &b.shape(array)));
        let none = b.i32(-1);
        b.effect(Op::Fill, &[winners, none]);
        let mut map = ValueMap::default();
        (winners, b.copy_inst(inst, &mut map), map.get(index))
    });
    let updates = stores(func, search, array);
    for &store in &updates {
        let args = [winners].into_iter().chain(along(axes, &func[store].args[1..])).chain([index]).collect();
        (func[store].op, func[store].args) = (Op::Update(Binary::Max), args);
    }
    let mut slice = Slice::new(func, func.body_of(search));
    slice.add_writers(winners);
    slice.add_carried(search);
    slice.add_guards();
    slice.finish().prune_loop(func, search);
    (winners, search)
}
