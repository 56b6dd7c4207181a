//! Gives each group its own copy of the small arrays that a fork only updates, as it does the bins of a histogram, or
//! looks up by data.
//!
//! The copies lie in shared memory, where scattered accesses are cheap. A group updates the real bins once, at its end.

use super::fission::redirect;
use super::unforkify::unforkify_within;
use super::updates::is_chosen_by_data;
use super::version::{duplicate, saturating_product};
use crate::analysis::effects::{Mode, all_accesses, const_count};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{counts, is_in_fork};
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, unflatten};
use crate::passes::kernel::spread::spread;
use crate::passes::memory::can_update_atomically;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// A few for each core of a large device: more would only add to the updates at the end.
const GROUPS: i32 = 512;

/// A longer table would take each group more time to copy than its lookups save.
const MAX_TABLE: usize = 1024;

/// An array of which each group gets a copy.
#[derive(Clone, Copy)]
struct Private {
    array: ValueId,
    /// The operator by which it is updated. A table has none.
    op: Option<Binary>,
    room: usize,
}

fn candidates(func: &Function, fork: InstId, target: &Target) -> Vec<Private> {
    let mut modes = FastMap::<ValueId, Option<Mode>>::default();
    let mut looked_up = FastSet::default();
    for access in all_accesses(func, &[fork]).filter(|access| !func.is_defined_in(access.array, fork)) {
        modes
            .entry(access.array)
            .and_modify(|mode| *mode = mode.filter(|&mode| mode == access.mode))
            .or_insert(Some(access.mode));
        let is_table = access.mode == Mode::Read
            && const_count(func, access.array, 0).is_some_and(|count| (17..=MAX_TABLE).contains(&count));
        if is_table && !looked_up.contains(&access.array) && is_chosen_by_data(func, func.body_of(fork), access.indices)
        {
            looked_up.insert(access.array);
        }
    }
    let role = |(array, mode): (ValueId, Option<Mode>)| match mode? {
        Mode::Update(op) => can_update_atomically(op, func.ty(array), true, target).then_some((array, Some(op))),
        Mode::Read => looked_up.contains(&array).then_some((array, None)),
        _ => None,
    };
    let found: Vec<_> = modes.into_iter().filter_map(role).collect();
    let bytes_each = (target.capabilities.shared_bytes as usize / 2).min(16 << 10) / found.len().max(1);
    let sized = |(array, op): (ValueId, Option<Binary>)| {
        let most = bytes_each / func.ty(array).bytes().max(4);
        let room = const_count(func, array, 0).unwrap_or(most);
        (1..=most).contains(&room).then_some(Private { array, op, room })
    };
    found.into_iter().filter_map(sized).collect()
}

/// Where the arrays' lengths are not constants, gives a version of the fork for those that are too long.
pub fn privatize(func: &mut Function, fork: InstId, target: &Target) -> Outcome<Option<InstId>> {
    let (reduces, arrays) = (plain_fork(func, fork)?.reduces, candidates(func, fork, target));
    if arrays.is_empty()
        || is_in_fork(func, fork)
        || !counts(func, fork).iter().all(|&count| is_known_to_host(func, count, fork))
    {
        return Err(refusal(func, fork, "it is not an outermost fork that only updates or looks up a small array"));
    }
    if func.holds(fork, |op| matches!(op, Op::Fill | Op::Copy)) {
        return Err(refusal(func, fork, "it holds a fill or a copy").help("`expand-copies` first"));
    }
    let lengths: Values =
        func.insert_before(fork, |b| arrays.iter().map(|found| saturating_product(b, &b.shape(found.array))).collect());
    let too_long = arrays.iter().any(|found| const_count(func, found.array, 0).is_none()).then(|| {
        duplicate(func, fork, |b| {
            let fit: Values = arrays
                .iter()
                .zip(&lengths)
                .map(|(found, &length)| b.compare_const(Compare::Le, length, found.room as i32))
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
        let copies: Values = arrays.iter().zip(&lengths).map(|(&found, &length)| make_copy(b, found, length)).collect();
        let totals = work(b);
        let lanes = b.last();
        for ((&Private { array, op, .. }, &copy), &length) in arrays.iter().zip(&copies).zip(&lengths) {
            use_copy(b.func, lanes, array, copy);
            op.into_iter().for_each(|op| hand_in(b, array, op, copy, length));
        }
        totals
    });
    Ok(too_long)
}

fn make_copy(b: &mut Builder, Private { array, op, room }: Private, length: ValueId) -> ValueId {
    let (ty, room) = (b.func.ty(array), b.i32(room as i32));
    let copy = b.array("copy", Storage::Local, ty, &[room]);
    b.fork(Fork::default(), &[length], &[], |b, at| {
        let indices = unflatten(b, at[0], &b.shape(array));
        let first = match op {
            Some(op) => b.constant(Const::identity(op, ty)),
            None => b.load(array, &indices),
        };
        b.store(copy, at, first);
        Values::new()
    });
    copy
}

fn use_copy(func: &mut Function, within: InstId, array: ValueId, copy: ValueId) {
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
            let indices = unflatten(b, at[0], &b.shape(array));
            b.effect(Op::Update(op), &[&[array], &indices[..], &[total]].concat());
        });
        Values::new()
    });
}
