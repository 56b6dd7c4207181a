//! Splits a fork in two, with arrays to carry each iteration's values from the first part to the second.

use crate::analysis::nests::{as_fork, prefixes};
use crate::ir::*;
use crate::passes::memory::padded_axis;
use crate::passes::{Outcome, refusal};

/// An array with an element for each iteration of a fork with these counts.
pub fn array_for_iterations(
    b: &mut Builder,
    name: &str,
    ty: Scalar,
    counts: &[ValueId],
    trailing: &[ValueId],
) -> ValueId {
    let mut shape: Values = counts.iter().map(|&count| b.binary_const(Binary::Max, count, 0)).collect();
    shape.extend(trailing);
    let decl = ArrayDecl { name: name.into(), storage: Storage::Local, padded_axis: padded_axis(b.func, &shape) };
    b.value(Op::Array(decl), &shape, ty)
}

/// Makes the fork store its terms, and puts after it one that reduces them, which is returned.
pub fn split_off_reduce(func: &mut Function, inst: InstId) -> Outcome<InstId> {
    let fork = as_fork(func, inst).filter(|fork| !fork.reduces.is_empty()).cloned();
    let fork = fork.ok_or_else(|| refusal(func, inst, "it is not a fork that reduces"))?;
    let (body, (counts, initial)) = (func.body_of(inst), func.fork_args(inst));
    let mut bottom = inst;
    func.replace(inst, |b| {
        let types = b.func.types(&initial);
        let arrays: Values = types.iter().map(|&ty| array_for_iterations(b, "terms", ty, &counts, &[])).collect();
        let Region { params: indices, yields: terms, .. } = b.func[body].clone();
        let mut inside =
            Builder { func: b.func, region: body, origin: Origin { labels: Vec::new(), ..b.origin.clone() } };
        arrays.iter().zip(terms).for_each(|(&array, term)| inside.store(array, &indices, term));
        b.func.retain_results(inst, &vec![false; arrays.len()]);
        b.push(inst);
        let fork = Fork { mapping: Mapping::Undecided, ..fork };
        let results = b.fork(fork, &counts, &initial, |b, at| arrays.iter().map(|&array| b.load(array, at)).collect());
        bottom = b.last();
        results
    });
    Ok(bottom)
}

/// Moves the instructions before `place` to a new fork in front, which is returned.
///
/// Pure ones are repeated in both. An array that both use gains the fork's dimensions, and `Prefix`es must stay behind.
pub fn split_at(func: &mut Function, inst: InstId, place: usize) -> InstId {
    let (body, counts) = (func.body_of(inst), func.fork_args(inst).0);
    debug_assert!(prefixes(func, inst).iter().all(|&scan| func.place_of(scan) >= place));
    let later = func[body].insts[place..].to_vec();
    let mut needed: FastSet<ValueId> = func.walk_insts(&later).flat_map(|user| func.uses(user)).collect();
    needed.extend(func[body].yields.iter().copied());
    let (mut repeated, mut saved) = (Vec::new(), Vec::new());
    for earlier in func[body].insts[..place].iter().copied().rev().collect::<Vec<_>>() {
        let wanted: Values = func[earlier].results.iter().copied().filter(|result| needed.contains(result)).collect();
        if wanted.is_empty() {
            continue;
        }
        if matches!(func[earlier].op, Op::Array(_)) {
            expand_array(func, inst, wanted[0]);
        } else if func[earlier].op.is_pure() {
            needed.extend(func[earlier].args.iter().copied());
            repeated.push(earlier);
        } else {
            saved.extend(wanted);
        }
    }
    let earlier: Vec<InstId> =
        func[body].insts.iter().copied().take_while(|first| later.first() != Some(first)).collect();
    let (indices, mapping) = (func[body].params.clone(), as_fork(func, inst).expect("it is a fork").mapping);
    let (first, arrays) = func.insert_before(inst, |b| {
        let arrays: Values =
            saved.iter().map(|&value| array_for_iterations(b, "saved", b.func.ty(value), &counts, &[])).collect();
        b.fork(Fork { mapping, ..Fork::default() }, &counts, &[], |b, at| {
            let mut map = ValueMap::default();
            map.set_all(&indices, at);
            earlier.iter().for_each(|&inst| _ = b.copy_inst(inst, &mut map));
            arrays.iter().zip(&saved).for_each(|(&array, &value)| b.store(array, at, map.get(value)));
            Values::new()
        });
        (b.last(), arrays)
    });
    func[body].insts.clear();
    let (mut b, mut map) = (Builder { origin: func[first].origin.clone(), func, region: body }, ValueMap::default());
    arrays.iter().zip(&saved).for_each(|(&array, &value)| map.set(value, b.load(array, &indices)));
    let rest: Vec<InstId> = repeated.into_iter().rev().chain(later).collect();
    rest.iter().for_each(|&inst| b.push(inst));
    func.substitute(&rest, &map);
    map.apply(&mut func[body].yields);
    first
}

/// Moves an iteration's own array out of the fork, with a part for each iteration.
pub fn expand_array(func: &mut Function, fork: InstId, old: ValueId) {
    let (counts, indices) = (func.fork_args(fork).0, func[func.body_of(fork)].params.clone());
    let new = func.insert_before(fork, |b| {
        let (name, shape) = (b.func.array(old).expect("it is an array").name.clone(), valid_shape(b, old, fork));
        array_for_iterations(b, &name, b.func.ty(old), &counts, &shape)
    });
    func.remove(func.def_inst(old).expect("an array has a declaration"));
    redirect(func, fork, old, |rest| [&[new], &indices[..], rest].concat());
}

/// The lengths of a fork's own array, computed before the fork, with 0 for one whose check in the fork will fail.
pub fn valid_shape(b: &mut Builder, array: ValueId, fork: InstId) -> Values {
    let (shape, mut map) = (b.shape(array), ValueMap::default());
    let valid = |&length: &ValueId| {
        let length = computed_outside(b, length, fork, &mut map);
        let (positive, zero) = (b.binary_const(Binary::Max, length, 0), b.i32(0));
        let fits = b.compare_const(Compare::Le, length, tine_vulkan::plan::MAX_LENGTH);
        b.select(fits, positive, zero)
    };
    shape.iter().map(valid).collect()
}

/// Repeats the pure operations in a fork that give a value which is the same in all its iterations.
fn computed_outside(b: &mut Builder, value: ValueId, fork: InstId, map: &mut ValueMap) -> ValueId {
    if b.func.is_defined_in(value, fork) && !map.contains(value) {
        let inst = b.func.def_inst(value).expect("the lengths in a fork follow from the parameters");
        b.func[inst].args.clone().into_iter().for_each(|arg| _ = computed_outside(b, arg, fork, map));
        b.copy_inst(inst, map);
    }
    map.get(value)
}

/// Changes each load, store and update of an array. `place` takes the indices, and gives an array and indices.
pub fn redirect(func: &mut Function, within: InstId, array: ValueId, place: impl Fn(&[ValueId]) -> Vec<ValueId>) {
    let rank = func.shape(array).len();
    for inst in func.walk_insts(&[within]).filter(|&inst| func[inst].args.first() == Some(&array)).collect::<Vec<_>>() {
        let (indices, value) = func[inst].args[1..].split_at(rank);
        func[inst].args = [&place(indices), value].concat().into();
    }
}
