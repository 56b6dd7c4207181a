//! Changes the dimensions of a fork and not its iterations: merging, tiling and splitting.

use std::sync::Arc;

use tine_vulkan::plan::{Expr, Operator};

use crate::analysis::nests::{as_fork, prefixes};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// The product of these counts, each taken as at least zero. The host fails the call if it is past the greatest length.
pub fn checked_product(b: &mut Builder, counts: &[ValueId]) -> ValueId {
    if let [count] = *counts {
        return count;
    }
    let factors = (0..counts.len() as u32).map(|place| Expr::binary(Operator::Max, Expr::Var(place), Expr::Const(0)));
    let Some(product) = factors.reduce(|a, b| Expr::binary(Operator::Mul, a, b)) else { return b.i32(1) };
    let total = b.value(Op::Length(Arc::new(product)), counts, Scalar::I32);
    b.effect(Op::Check(Check::Length("the number of rounds of this loop nest".into())), &[total]);
    total
}

/// The indices, in row-major order, of the iteration at this place among those of a nest with these counts.
pub fn unflatten(b: &mut Builder, mut place: ValueId, counts: &[ValueId]) -> Values {
    let mut indices = Values::new();
    for &count in counts.iter().skip(1).rev() {
        let outer = b.div(place, count);
        let whole = b.mul(outer, count);
        indices.push(b.sub(place, whole));
        place = outer;
    }
    indices.extend(counts.first().map(|_| place));
    indices.reverse();
    indices
}

pub const NOT_A_FORK: &str = "it is a sequential loop, not a fork";

pub fn require_fork(func: &Function, inst: InstId) -> Outcome<&Fork> {
    as_fork(func, inst).ok_or_else(|| refusal(func, inst, NOT_A_FORK))
}

/// Refuses a fork whose iterations cannot be renumbered.
pub fn plain_fork(func: &Function, inst: InstId) -> Outcome<Fork> {
    let fork = require_fork(func, inst)?;
    if !prefixes(func, inst).is_empty() {
        return Err(refusal(func, inst, "it is a scan, whose iterations must keep their order"));
    }
    Ok(fork.clone())
}

/// Gives a fork new counts. `build` takes the new indices and the old region, and gives the terms.
pub fn redimension(
    func: &mut Function,
    inst: InstId,
    counts: &[ValueId],
    build: impl FnOnce(&mut Builder, &[ValueId], RegionId) -> Values,
) {
    let (old, initial) = (func.body_of(inst), func.fork_args(inst).1);
    let mut b = Builder { origin: Origin { labels: Vec::new(), ..func[inst].origin.clone() }, region: old, func };
    let body = b.region(&b.func.types(counts), |b, indices| build(b, indices, old));
    func[body].owner = Some(inst);
    func[inst].regions[0] = body;
    func[inst].args = counts.iter().copied().chain(initial).collect();
}

/// Runs what `build` appends where `test` holds, and elsewhere gives each of the fork's identities.
pub fn guarded(b: &mut Builder, fork: InstId, test: ValueId, build: impl FnOnce(&mut Builder) -> Values) -> Values {
    let reduces = as_fork(b.func, fork).expect("it is a fork").reduces.clone();
    let identities = b.identities(&reduces, &b.func[fork].results.clone());
    b.if_else(test, build, |_| identities)
}

/// `[a, b, …]` becomes `[a * b * …]`.
pub fn merge_dimensions(func: &mut Function, inst: InstId) -> Outcome<bool> {
    plain_fork(func, inst)?;
    let counts = func.fork_args(inst).0;
    if counts.len() < 2 {
        return Ok(false);
    }
    let known = counts.iter().try_fold(1i32, |all, &count| all.checked_mul(func.as_int(count)?.max(0) as i32));
    let total =
        func.insert_before(inst, |b| known.map(|all| b.i32(all)).unwrap_or_else(|| checked_product(b, &counts)));
    redimension(func, inst, &[total], |b, place, old| {
        let indices = unflatten(b, place[0], &counts);
        b.adopt(old, &indices)
    });
    Ok(true)
}

#[derive(Clone, Copy)]
pub struct Tiling {
    pub size: i32,
    pub dimension: usize,
    /// Whether what is left after the whole tiles is run by a fork of its own, and not by a guarded tile.
    pub has_leftover: bool,
    /// Whether the dimension of `size` is the inner one.
    pub is_inner: bool,
}

/// `[n]` becomes `[ceil(n / size), size]` or `[size, ceil(n / size)]`.
pub fn tile(func: &mut Function, inst: InstId, tiling: Tiling) -> Outcome {
    plain_fork(func, inst)?;
    let (mut counts, at) = (func.fork_args(inst).0, tiling.dimension);
    let &count = counts.get(at).ok_or_else(|| refusal(func, inst, &format!("it has no dimension {at}")))?;
    let (size, tiles) = func.insert_before(inst, |b| {
        let (size, positive) = (b.i32(tiling.size), b.binary_const(Binary::Max, count, 0));
        (size, if tiling.has_leftover { b.div(positive, size) } else { b.div_ceil(positive, size) })
    });
    if tiling.has_leftover {
        run_leftover(func, inst, at, tiles, size);
    }
    let (outer, inner) = if tiling.is_inner { (tiles, size) } else { (size, tiles) };
    counts[at] = inner;
    counts.insert(at, outer);
    redimension(func, inst, &counts, |b, indices, old| {
        let mut indices = Values::from(indices);
        let (major, minor) = (indices.remove(at), indices[at]);
        let start = b.mul(major, inner);
        indices[at] = b.add(start, minor);
        if tiling.has_leftover {
            return b.adopt(old, &indices);
        }
        let is_inside = is_index(b, indices[at], count);
        guarded(b, inst, is_inside, |b| b.adopt(old, &indices))
    });
    Ok(())
}

/// Whether `index`, which may have wrapped, lies in `0..count`.
pub fn is_index(b: &mut Builder, index: ValueId, count: ValueId) -> ValueId {
    let zero = b.i32(0);
    let (from_zero, below) = (b.le(zero, index), b.lt(index, count));
    b.and(from_zero, below)
}

/// Puts before a fork a copy that runs the iterations after the whole tiles, and hands its results on.
fn run_leftover(func: &mut Function, inst: InstId, at: usize, tiles: ValueId, size: ValueId) {
    let mut counts = func.fork_args(inst).0;
    let (copy, done) = func.insert_before(inst, |b| {
        let done = b.mul(tiles, size);
        counts[at] = b.sub(counts[at], done);
        (b.copy_inst(inst, &mut ValueMap::default()), done)
    });
    redimension(func, copy, &counts, |b, indices, old| {
        let mut indices = Values::from(indices);
        indices[at] = b.add(indices[at], done);
        b.adopt(old, &indices)
    });
    let results = func[copy].results.clone();
    func[inst].args[counts.len()..].copy_from_slice(&results);
}

/// Keeps the first `kept` dimensions, and makes the others a fork inside, which is returned.
pub fn split_off(func: &mut Function, inst: InstId, kept: usize) -> Outcome<InstId> {
    let fork = Fork { mapping: Mapping::Undecided, ..plain_fork(func, inst)? };
    let (counts, initial) = func.fork_args(inst);
    redimension(func, inst, &counts[..kept], |b, outer, old| {
        let identities = b.identities(&fork.reduces, &initial);
        b.fork(fork, &counts[kept..], &identities, |b, inner| b.adopt(old, &[outer, inner].concat()))
    });
    Ok(func[func.body_of(inst)].insts[0])
}

/// One nested fork for each dimension, outermost first.
pub fn split(func: &mut Function, inst: InstId) -> Outcome<Vec<InstId>> {
    let mut forks = vec![inst];
    for _ in 1..func.fork_args(inst).0.len() {
        forks.push(split_off(func, forks[forks.len() - 1], 1)?);
    }
    Ok(forks)
}
