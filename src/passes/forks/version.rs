//! Gives a fork two copies, of which the host picks one by the sizes, so that each can be scheduled for its case.

use super::reshape::require_fork;
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{counts, outermost_loops};
use crate::ir::*;
use crate::passes::Outcome;

/// The product of these counts, each taken as at least zero, or the greatest `i32` if that is less.
pub fn saturating_product(b: &mut Builder, counts: &[ValueId]) -> ValueId {
    let positive: Values = counts.iter().map(|&count| b.binary_const(Binary::Max, count, 0)).collect();
    let product = positive.into_iter().reduce(|x, y| {
        let (x, y) = (b.cast(x, Scalar::I64), b.cast(y, Scalar::I64));
        let exact = b.mul(x, y);
        let capped = b.binary_const(Binary::Min, exact, i32::MAX);
        b.cast(capped, Scalar::I32)
    });
    product.unwrap_or_else(|| b.i32(1))
}

/// Puts an instruction on one side of a branch and a copy on the other, and gives the copy, which runs if `test` holds.
pub fn duplicate(func: &mut Function, inst: InstId, test: impl FnOnce(&mut Builder) -> ValueId) -> InstId {
    let mut copy = inst;
    func.replace(inst, |b| {
        let test = test(b);
        let then = |b: &mut Builder| {
            copy = b.copy_inst(inst, &mut ValueMap::default());
            b.func[copy].results.clone()
        };
        b.if_else(test, then, |b| {
            b.push(inst);
            b.func[inst].results.clone()
        })
    });
    copy
}

/// The counts of the outermost loops in a fork that the host knows.
pub fn known_inner_counts(func: &Function, fork: InstId) -> Vec<Values> {
    let all = outermost_loops(func, func.body_of(fork)).into_iter().map(|inner| counts(func, inner));
    all.filter(|counts| !counts.is_empty() && counts.iter().all(|&count| is_known_to_host(func, count, fork))).collect()
}

/// Gives a copy that runs where the fork has fewer than `outer` iterations and a loop in it has `inner` or more.
///
/// Inner loops whose lengths come from data count as long enough.
pub fn version_by_size(func: &mut Function, fork: InstId, outer: i32, inner: i32) -> Outcome<InstId> {
    require_fork(func, fork)?;
    let (own, known) = (counts(func, fork), known_inner_counts(func, fork));
    Ok(duplicate(func, fork, |b| {
        let iterations = saturating_product(b, &own);
        let are_few = b.compare_const(Compare::Lt, iterations, outer);
        let lengths: Values = known.iter().map(|counts| saturating_product(b, counts)).collect();
        let Some(longest) = lengths.into_iter().reduce(|x, y| b.max(x, y)) else { return are_few };
        let least = b.i32(inner);
        let is_long = b.le(least, longest);
        b.and(are_few, is_long)
    }))
}
