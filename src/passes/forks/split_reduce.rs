//! Finds more parallelism in a fork of few iterations that each reduce many terms.
//!
//! `fork p { r = fork j { … }; f(r) }` becomes `fork p, s { part[s, p] = fork j in share s { … } }` and
//! `fork p { r = fork s { part[s, p] }; f(r) }`. The number of shares follows the sizes at run time.

use super::fission::array_for_iterations;
use super::reshape::{guarded, is_index, plain_fork, redimension};
use super::version::saturating_product;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{as_fork, outermost_loops, prefixes};
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

#[derive(Clone, Copy)]
pub struct Sharing {
    /// About how many iterations the new fork should have.
    pub wanted: i32,
    /// The fewest terms that are worth a share.
    pub least_terms: i32,
    /// Whether neighbouring shares take neighbouring terms; otherwise each takes one run.
    pub is_interleaved: bool,
}

const MAX_SHARES: i32 = 2048;

/// The only inner loop of a fork, if it is a fork that just reduces, and what it needs of the instructions before it.
pub fn sole_reduction(func: &Function, outer: InstId) -> Option<(InstId, Kept)> {
    let body = func.body_of(outer);
    let [inner] = outermost_loops(func, body)[..] else { return None };
    let fixed = as_fork(func, inner).is_some()
        && !func.fork_args(inner).0.iter().any(|&count| func.is_defined_in(count, outer));
    if !fixed || func[inner].parent != body || !written_by(func, inner).is_empty() || !prefixes(func, inner).is_empty()
    {
        return None;
    }
    let mut slice = Slice::new(func, body);
    let terms = func[func.body_of(inner)].yields.iter().copied();
    let used = func.walk(func.body_of(inner)).flat_map(|inst| func.uses(inst)).chain(terms);
    used.filter(|&value| !func.is_defined_in(value, inner)).for_each(|value| slice.add_value(value));
    slice.add_guards();
    let written = written_by(func, outer);
    let reads_written = all_accesses(func, &[inner]).any(|access| written.contains(&access.array));
    let reads_own = slice.insts().any(|inst| matches!(func[inst].op, Op::Array(_)));
    (!reads_written && !reads_own && slice.reads_of_written().next().is_none()).then(|| (inner, slice.finish()))
}

/// Gives the new fork. The old one stays after it, and reduces the shares.
pub fn split_reduce(func: &mut Function, outer: InstId, sharing: Sharing) -> Outcome<InstId> {
    plain_fork(func, outer)?;
    let (inner, prelude) =
        sole_reduction(func, outer).ok_or_else(|| refusal(func, outer, "it does not hold just one reduction"))?;
    let (counts, (inner_counts, initial)) = (func.fork_args(outer).0, func.fork_args(inner));
    let (fork, body) = (plain_fork(func, inner)?, func.body_of(outer));
    let (first, parts, shares) = func.insert_before(outer, |b| {
        let (shares, each) = share_out(b, &counts, inner_counts[0], sharing);
        let shape = [&[shares], &counts[..]].concat();
        let parts: Values =
            b.func.types(&initial).iter().map(|&ty| array_for_iterations(b, "shares", ty, &shape, &[])).collect();
        b.fork(Fork::default(), &shape, &[], |b, at| {
            let mut map = ValueMap::default();
            prelude.splice(b, body, &at[1..], &mut map);
            let (identities, counts) = (b.identities(&fork.reduces, &initial), [&[each], &inner_counts[1..]].concat());
            let totals = b.fork(fork.clone(), &counts, &identities, |b, indices| {
                let term = if sharing.is_interleaved {
                    b.mul_add(indices[0], shares, at[0])
                } else {
                    b.mul_add(at[0], each, indices[0])
                };
                let exists = is_index(b, term, inner_counts[0]);
                guarded(b, inner, exists, |b| {
                    b.splice(b.func.body_of(inner), &[&[term], &indices[1..]].concat(), &mut map)
                })
            });
            parts.iter().zip(totals).for_each(|(&part, total)| b.store(part, at, total));
            Values::new()
        });
        (b.last(), parts, shares)
    });
    let indices = func[body].params.clone();
    redimension(func, inner, &[shares], |b, share, _| {
        parts.iter().map(|&part| b.load(part, &[share, &indices].concat())).collect()
    });
    Ok(first)
}

/// How many shares there are, and how many terms each has.
fn share_out(b: &mut Builder, counts: &[ValueId], terms: ValueId, sharing: Sharing) -> (ValueId, ValueId) {
    let (wanted, outer) = (b.i32(sharing.wanted), saturating_product(b, counts));
    let outer = b.binary_const(Binary::Max, outer, 1);
    let (enough, worthwhile) = (b.div_ceil(wanted, outer), b.binary_const(Binary::Div, terms, sharing.least_terms));
    let shares = b.min(enough, worthwhile);
    let shares = b.binary_const(Binary::Min, shares, MAX_SHARES);
    let shares = b.binary_const(Binary::Max, shares, 1);
    (shares, b.div_ceil(terms, shares))
}
