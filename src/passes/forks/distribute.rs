//! Makes a fork of each stage of a fork that runs a whole pipeline on each row or image, so that the stages can be fused.

use super::fission::split_at;
use super::reshape::plain_fork;
use crate::analysis::effects::is_constant;
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{as_fork, counts, outermost_loops};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// The forks in a fork, if it does no more than run several that reduce nothing.
pub fn stages(func: &Function, fork: InstId) -> Option<Vec<InstId>> {
    let body = func.body_of(fork);
    let is_known = |inst: InstId| counts(func, inst).iter().all(|&count| is_known_to_host(func, count, fork));
    let is_simple = |&inst: &InstId| match &func[inst].op {
        Op::Fork(_) => plain_fork(func, inst).is_ok() && func[inst].results.is_empty() && is_known(inst),
        Op::Array(decl) => {
            !is_constant(decl) && func[inst].args.iter().all(|&length| is_known_to_host(func, length, fork))
        }
        op => op.is_pure() || *op == Op::Load,
    };
    let is_plain = as_fork(func, fork)?.reduces.is_empty() && is_known(fork) && func[body].insts.iter().all(is_simple);
    Some(outermost_loops(func, body)).filter(|stages| is_plain && stages.len() > 1)
}

/// Gives the forks, of which the last is the old one.
pub fn distribute(func: &mut Function, fork: InstId) -> Outcome<Vec<InstId>> {
    let stages = stages(func, fork)
        .ok_or_else(|| refusal(func, fork, "it does more than run several forks that reduce nothing"))?;
    let front = |&stage: &InstId| split_at(func, fork, func.place_of(stage) + 1);
    Ok(stages[..stages.len() - 1].iter().map(front).chain([fork]).collect())
}
