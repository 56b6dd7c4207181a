//! Commands that make forks of loops, and change their shape.

use super::*;
use crate::analysis::host::follows_from_sizes;
use crate::analysis::nests::counts;
use crate::passes::forks::forkify::{Allowed, forkify};
use crate::passes::forks::reshape::Tiling;
use crate::passes::forks::*;

/// Each use of `fork-tile` adds one.
const MAX_DIMENSIONS: usize = 32;

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("forkify", &[], "Makes forks of the counted loops whose rounds are proved independent, but for reductions. Others stay as they are.",
        EveryLoop(|func, inst, _| func[inst].op == Op::For && forkify(func, inst, Allowed::default()).is_ok())),
    command("unforkify", &[], "Makes a sequential loop of each dimension of each fork.",
        EveryFork(|func, inst, _| { unforkify::unforkify(func, inst); Ok(()) })).accepting_loops(),
    command("fork-guard-elim", &[], "Drops a test that only skips a fork when it has no iterations.",
        Whole(|func, _| guards::remove_guards(func))),
    command("fork-coalesce", &[], "Makes one fork of directly nested ones.",
        EveryLoop(|func, inst, _| coalesce::coalesce(func, inst))),
    command("distribute", &[], "Makes a fork of each stage of a fork that runs several on each row or image.",
        Action::Fork(|func, inst, _| distribute::distribute(func, inst))).after_inlining(),
    command("order-dimensions", &[], "Reorders a fork's dimensions so that the last runs along the rows of most of its arrays, and turns around those that store backwards.",
        EveryLoop(|func, inst, _| order::order_dimensions(func, inst))),
    command("fork-dim-merge", &[], "Makes each fork's dimensions `[a, b]` into `[a * b]`. A product past 2^30 fails the call.",
        EveryFork(|func, inst, _| {
            if counts(func, inst).len() < 2 {
                return Ok(());
            }
            require_sizes(func, inst)?;
            reshape::merge_dimensions(func, inst).map(drop)
        })),
    command("fork-tile", &[Int("size", 1, 1 << 30), Int("dim", 0, MAX_DIMENSIONS as i32 - 1), Bool("leftover"), Bool("inner")],
        "Makes dimension `[n]` into `[ceil(n / size), size]`, or the reverse if `inner` is false. A partial tile is guarded, or with `leftover` run by a fork of its own.",
        Action::Fork(|func, inst, call| {
            if counts(func, inst).len() >= MAX_DIMENSIONS {
                return Err(refusal(func, inst, &format!("it has {MAX_DIMENSIONS} dimensions, the most that a fork may have")));
            }
            let tiling = Tiling { size: call.int(0), dimension: call.int(1) as usize, has_leftover: call.bool(2), is_inner: call.bool(3) };
            reshape::tile(func, inst, tiling).map(|()| vec![inst])
        })).across_calls(),
    command("fork-split", &[], "Makes a nested fork of each dimension, and gives `fj0`, the outermost, `fj1` and so on.",
        Action::Fork(|func, inst, _| reshape::split(func, inst))).across_calls(),
    command("clean-monoid-reduces", &[], "Starts each inner reduction from the identity, and combines the old start in afterwards.",
        EveryLoop(|func, inst, _| monoid::start_from_identity(func, inst))),
    command("fork-fission", &[Param::Fork("fork")], "Splits that fork into `fj_top`, which writes each iteration's terms to a new array, and `fj_bottom`, which reduces it.",
        Action::Fork(|func, inst, _| {
            require_sizes(func, inst)?;
            fission::split_off_reduce(func, inst).map(|bottom| vec![inst, bottom])
        })).across_calls().giving(&["fj_top", "fj_bottom"]),
    command("infer-schedules", &[], "Has nothing left to do: `forkify` classifies each reduction as it makes the fork.", Whole(|_, _| false)),
];

/// The host computes lengths, wherever the function is inlined.
fn require_sizes(func: &Function, fork: InstId) -> Outcome {
    let are_known = counts(func, fork).iter().all(|&count| follows_from_sizes(func, count));
    are_known
        .then_some(())
        .ok_or_else(|| refusal(func, fork, "its numbers of iterations do not follow from the sizes alone"))
}
