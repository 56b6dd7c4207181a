//! Makes the index that runs along rows a fork's last, so that neighbouring invocations touch neighbouring elements.
//!
//! A dimension that stores backwards is turned around.

use super::reshape::{plain_fork, redimension};
use crate::analysis::effects::{Access, all_accesses};
use crate::analysis::nests::{counts, follows, is_settled};
use crate::ir::*;

/// Puts the dimensions in the order of the axes of an array that the fork writes, if more accesses then run along rows.
pub fn order_dimensions(func: &mut Function, fork: InstId) -> bool {
    let is_free =
        plain_fork(func, fork).is_ok_and(|plain| plain.mapping == Mapping::Undecided) && !is_settled(func, fork);
    is_free && turn_around(func, fork) | reorder(func, fork)
}

fn turn_around(func: &mut Function, fork: InstId) -> bool {
    let stored: FastSet<ValueId> =
        all_accesses(func, &[fork]).filter(|at| at.mode.writes()).flat_map(|at| at.indices).copied().collect();
    let falls = |index: &ValueId| {
        !stored.contains(index) && stored.iter().any(|&at| matches!(func.def_op(at), Some((Op::Binary(Binary::Sub), &[from, by])) if by == *index && !func.is_defined_in(from, fork)))
    };
    let backwards: Vec<bool> = func[func.body_of(fork)].params.iter().map(falls).collect();
    if !backwards.contains(&true) {
        return false;
    }
    let counts = counts(func, fork);
    redimension(func, fork, &counts, |b, indices, old| {
        let mut indices = Values::from(indices);
        for dimension in (0..indices.len()).filter(|&dimension| backwards[dimension]) {
            let last = b.binary_const(Binary::Sub, counts[dimension], 1);
            indices[dimension] = b.sub(last, indices[dimension]);
        }
        b.adopt(old, &indices)
    });
    true
}

fn reorder(func: &mut Function, fork: InstId) -> bool {
    let Some(order) = better_order(func, fork) else { return false };
    let old_counts = counts(func, fork);
    let counts: Values = order.iter().map(|&dimension| old_counts[dimension]).collect();
    redimension(func, fork, &counts, |b, indices, old| {
        let mut old_indices = Values::from(indices);
        order.iter().zip(indices).for_each(|(&dimension, &index)| old_indices[dimension] = index);
        b.adopt(old, &old_indices)
    });
    true
}

fn better_order(func: &Function, fork: InstId) -> Option<Vec<usize>> {
    let indices = &func[func.body_of(fork)].params;
    (indices.len() > 1).then_some(())?;
    let accesses = || all_accesses(func, &[fork]).filter(|access| !func.is_defined_in(access.array, fork));
    let order_of = |access: Access| {
        let axis = |&index: &ValueId| access.indices.iter().position(|&at| follows(func, at, index, 6));
        let axes: Vec<usize> = indices.iter().map(axis).collect::<Option<_>>()?;
        let mut order: Vec<usize> = (0..indices.len()).collect();
        order.sort_by_key(|&dimension| axes[dimension]);
        Some(order)
    };
    let order = accesses().filter(|access| access.mode.writes()).find_map(order_of)?;
    // A list that is indexed by one dimension alone is cheap to read in any order.
    let along_rows = |dimension: usize| {
        let moving = |at: &&ValueId| func.as_const(**at).is_none();
        let rows = accesses().filter_map(|access| access.indices.iter().filter(moving).skip(1).last().copied());
        rows.filter(|&at| follows(func, at, indices[dimension], 6)).count()
    };
    (along_rows(order[order.len() - 1]) > along_rows(indices.len() - 1)).then_some(order)
}
