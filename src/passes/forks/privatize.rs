//! Gives each group its own copy of the small arrays that a fork only updates, such as the bins of a histogram.
//!
//! The copies lie in shared memory, where atomics are cheap, and each group updates the real array once at its end.

use super::fission::redirect;
use super::unforkify::unforkify_within;
use super::version::{duplicate, saturating_product};
use crate::analysis::effects::{Mode, all_accesses, const_count, written_by};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{counts, is_in_fork};
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, unflatten};
use crate::passes::kernel::spread::spread;
use crate::passes::memory::can_update_atomically;
use crate::passes::scalar::hoist::hoist_invariants;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// A few for each core of a large device: more would only add to the updates at the end.
const GROUPS: i32 = 512;

/// The arrays that could be copied, each with its operator and the length of its copy.
pub fn candidates(func: &Function, fork: InstId, target: &Target) -> Vec<(ValueId, Binary, usize)> {
    let updated = written_by(func, fork).into_iter().filter_map(|array| {
        let mut modes = all_accesses(func, &[fork]).filter(|access| access.array == array).map(|access| access.mode);
        let Some(first @ Mode::Update(op)) = modes.next() else { return None };
        (modes.all(|mode| mode == first) && can_update_atomically(op, func.ty(array), true, target))
            .then_some((array, op))
    });
    let updated: Vec<(ValueId, Binary)> = updated.collect();
    let bytes_each = (target.capabilities.shared_bytes as usize / 2).min(16 << 10) / updated.len().max(1);
    let sized = |(array, op): (ValueId, Binary)| {
        let room = bytes_each / func.ty(array).bytes().max(4);
        let length = const_count(func, array, 0).unwrap_or(room);
        (1..=room).contains(&length).then_some((array, op, length))
    };
    updated.into_iter().filter_map(sized).collect()
}

/// Where the arrays' lengths are not constants, gives a version of the fork for those that are too long.
pub fn privatize(func: &mut Function, fork: InstId, target: &Target) -> Outcome<Option<InstId>> {
    let (reduces, arrays) = (plain_fork(func, fork)?.reduces, candidates(func, fork, target));
    if arrays.is_empty()
        || is_in_fork(func, fork)
        || !counts(func, fork).iter().all(|&count| is_known_to_host(func, count, fork))
    {
        return Err(refusal(func, fork, "it is not an outermost fork that only updates a small array"));
    }
    hoist_invariants(func);
    let lengths: Values = func.insert_before(fork, |b| {
        arrays.iter().map(|found| saturating_product(b, &b.func.shape(found.0).to_vec())).collect()
    });
    let too_long = arrays.iter().any(|found| const_count(func, found.0, 0).is_none()).then(|| {
        duplicate(func, fork, |b| {
            let fit: Values = arrays
                .iter()
                .zip(&lengths)
                .map(|(found, &length)| b.compare_const(Compare::Le, length, found.2 as i32))
                .collect();
            let all_fit = fit.into_iter().reduce(|x, y| b.and(x, y)).expect("there is an array");
            b.not(all_fit)
        })
    });
    unforkify_within(func, func.body_of(fork));
    let size = target.group_size(512);
    func[fork].op = Op::Fork(Fork {
        reduces,
        mapping: Mapping::Invocations { width: size.min(128), height: size / size.min(128) },
    });
    spread(func, fork, target, Some(GROUPS), |b, work| {
        let copies: Values =
            arrays.iter().zip(&lengths).map(|(&found, &length)| empty_copy(b, found, length)).collect();
        let totals = work(b);
        let lanes = b.last();
        for ((&(array, op, _), &copy), &length) in arrays.iter().zip(&copies).zip(&lengths) {
            update_copy(b.func, lanes, array, copy);
            hand_in(b, array, op, copy, length);
        }
        totals
    });
    Ok(too_long)
}

fn empty_copy(b: &mut Builder, (array, op, room): (ValueId, Binary, usize), length: ValueId) -> ValueId {
    let (ty, room) = (b.func.ty(array), b.i32(room as i32));
    let (copy, identity) = (b.array("bins", Storage::Local, ty, &[room]), b.constant(Const::identity(op, ty)));
    b.fork(Fork::default(), &[length], &[], |b, at| {
        b.store(copy, at, identity);
        Values::new()
    });
    copy
}

fn update_copy(func: &mut Function, within: InstId, array: ValueId, copy: ValueId) {
    let updates: Vec<InstId> =
        all_accesses(func, &[within]).filter(|access| access.array == array).map(|access| access.inst).collect();
    for update in updates {
        let (args, shape) = (func[update].args.clone(), func.shape(array).to_vec());
        let place = func.insert_before(update, |b| {
            let zero = b.i32(0);
            args[1..].iter().zip(shape).fold(zero, |place, (&index, length)| b.mul_add(place, length, index))
        });
        redirect(func, update, array, |_| vec![copy, place]);
    }
}

fn hand_in(b: &mut Builder, array: ValueId, op: Binary, copy: ValueId, length: ValueId) {
    b.fork(Fork::default(), &[length], &[], |b, at| {
        let (total, identity) = (b.load(copy, at), b.constant(Const::identity(op, b.func.ty(array))));
        let was_updated = b.compare(Compare::Ne, total, identity);
        b.if_then(was_updated, |b| {
            let indices = unflatten(b, at[0], &b.func.shape(array).to_vec());
            b.effect(Op::Update(op), &[&[array], &indices[..], &[total]].concat());
        });
        Values::new()
    });
}
