//! Makes a fork of each stage of a fork that runs a whole pipeline on each row or image, so that the stages can be fused.

use super::fission::split_at;
use super::forkify::{Allowed, prove};
use super::reshape::plain_fork;
use crate::analysis::effects::{is_constant, written_by};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{as_fork, counts};
use crate::ir::*;
use crate::passes::loops::picks::find_picks;
use crate::passes::scalar::unroll::const_counts;
use crate::passes::{Outcome, refusal};

/// The last instruction of each stage of a fork, if it does no more than run forks that reduce nothing. Beside a fork
/// along a row, the stores to the row's ends are a stage too, as is a recurrence that no group could share.
pub fn stages(func: &Function, fork: InstId) -> Option<Vec<InstId>> {
    let insts = &func[func.body_of(fork)].insts;
    let is_known = |inst: InstId| counts(func, inst).iter().all(|&count| is_known_to_host(func, count, fork));
    (as_fork(func, fork)?.reduces.is_empty() && is_known(fork)).then_some(())?;
    let rows = insts.iter().filter(|&&inst| as_fork(func, inst).is_some() && const_counts(func, inst).is_none());
    let row_arrays: FastSet<ValueId> = rows.flat_map(|&inst| written_by(func, inst)).collect();
    let mut stages = Vec::<InstId>::new();
    for &inst in insts {
        let is_allowed = match &func[inst].op {
            Op::Fork(_) => plain_fork(func, inst).is_ok() && func[inst].results.is_empty() && is_known(inst),
            Op::Store => row_arrays.contains(&func[inst].args[0]),
            Op::For => !row_arrays.is_empty() && is_recurrence(func, inst),
            Op::Array(decl) => {
                !is_constant(decl) && func[inst].args.iter().all(|&length| is_known_to_host(func, length, fork))
            }
            op => op.is_pure() || *op == Op::Load,
        };
        is_allowed.then_some(())?;
        if func[inst].op == Op::Store {
            stages.pop_if(|last| func[*last].op == Op::Store);
        }
        stages.extend(matches!(func[inst].op, Op::Fork(_) | Op::Store | Op::For).then_some(inst));
    }
    Some(stages).filter(|stages| stages.len() > 1)
}

/// Whether this is a long loop that only computes values, and must do so in order.
pub fn is_recurrence(func: &Function, inst: InstId) -> bool {
    func[inst].op == Op::For
        && func.as_int(func[inst].args[0]).is_none()
        && written_by(func, inst).is_empty()
        && !func.holds(inst, |op| op.is_parallel() || matches!(op, Op::Check(_)))
        && prove(func, inst, Allowed { scans: true, ..Allowed::default() }).is_err()
        && find_picks(func, inst).is_none()
}

/// Gives the forks, of which the last is the old one.
pub fn distribute(func: &mut Function, fork: InstId) -> Outcome<Vec<InstId>> {
    let stages = stages(func, fork)
        .ok_or_else(|| refusal(func, fork, "it does more than run several forks that reduce nothing"))?;
    let front = |&stage: &InstId| split_at(func, fork, func.place_of(stage) + 1);
    Ok(stages[..stages.len() - 1].iter().map(front).chain([fork]).collect())
}
