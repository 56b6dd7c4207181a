//! Unrolls loops and forks of constant length, whole.

use super::clean_up;
use super::mem2reg::const_indices;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{as_fork, is_settled, sole_inner_loop};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// The most instructions that unrolling one loop may give.
pub const MAX_INSTRUCTIONS: usize = 1 << 16;

/// The lengths of a counted loop or a fork, if they are constants.
pub fn const_counts(func: &Function, inst: InstId) -> Option<Vec<usize>> {
    let Inst { op, args, results, .. } = &func[inst];
    let is_plain_fork = matches!(op, Op::Fork(_)) && !func.holds(inst, |op| matches!(op, Op::Prefix(_)));
    let counts = (is_plain_fork || func.is_counted(inst)).then(|| &args[..args.len() - results.len()])?;
    counts.iter().map(|&count| Some(func.as_int(count)?.max(0) as usize)).collect()
}

/// How many instructions unrolling would give.
pub fn unrolled_size(func: &Function, inst: InstId) -> Option<usize> {
    let counts = const_counts(func, inst)?;
    Some(counts.into_iter().fold(func.walk(func.body_of(inst)).count().max(1), usize::saturating_mul))
}

/// Appends the rounds of a loop for which [`const_counts`] gives lengths, and gives its results.
pub fn unroll(b: &mut Builder, inst: InstId) -> Values {
    let counts = const_counts(b.func, inst).expect("the loop has a constant length");
    let (body, mut carried) = (b.func.body_of(inst), Values::from(&b.func[inst].args[counts.len()..]));
    let mut map = ValueMap::default();
    for mut args in const_indices(b, &counts) {
        carried = if let Op::Fork(fork) = b.func[inst].op.clone() {
            let terms = b.splice(body, &args, &mut map);
            b.combine(&fork.reduces, &carried, &terms)
        } else {
            args.extend(carried);
            b.splice(body, &args, &mut map)[1..].into()
        };
    }
    carried
}

/// Refuses a loop whose body is too long to be repeated so many times.
pub fn check_copies(func: &Function, inst: InstId, copies: usize) -> Outcome {
    if func.walk(func.body_of(inst)).count().max(1).saturating_mul(copies) <= MAX_INSTRUCTIONS {
        return Ok(());
    }
    Err(refusal(func, inst, &format!("unrolled, it would be past the limit of {MAX_INSTRUCTIONS} instructions")))
}

pub fn unroll_loop(func: &mut Function, inst: InstId) -> Outcome {
    let counts =
        const_counts(func, inst).ok_or_else(|| refusal(func, inst, "unrolling needs a fixed number of rounds"))?;
    check_copies(func, inst, counts.into_iter().fold(1, usize::saturating_mul))?;
    func.replace(inst, |b| unroll(b, inst));
    Ok(())
}

/// Unrolls the loops over windows and channels, and those of a few rounds that each run whole nests.
pub fn unroll_short_loops(func: &mut Function) -> bool {
    let mut changed = false;
    // A count may become a constant only when the loop around it is unrolled.
    for _ in 0..3 {
        let mut budget = MAX_INSTRUCTIONS;
        let unrolled = func.rewrite(|b, inst| {
            let size = unrolled_size(b.func, inst).filter(|&size| is_short(b.func, inst, size))?;
            budget = budget.checked_sub(size)?;
            Some(unroll(b, inst))
        });
        if !unrolled {
            break;
        }
        clean_up(func);
        changed = true;
    }
    changed
}

fn is_short(func: &Function, inst: InstId, size: usize) -> bool {
    // A fork of several dimensions is as short as the loops that it was made of.
    let rounds = const_counts(func, inst).and_then(|counts| counts.into_iter().max()).unwrap_or(usize::MAX);
    let is_mapped = as_fork(func, inst).is_some_and(|fork| fork.mapping != Mapping::Undecided);
    let holds_loops = func.walk(func.body_of(inst)).any(|inner| func[inner].op.is_loop());
    let is_nested = func.ancestors(inst).any(|outer| func[outer].op.is_loop());
    match (holds_loops, is_nested) {
        _ if is_mapped || is_settled(func, inst) => false,
        (false, true) => rounds <= 32 && size <= 2048,
        (false, false) => rounds <= 16 && size <= 512,
        // Levels of a pyramid, say. A loop over planes is better left to become a dimension of the forks.
        (true, _) => {
            rounds <= 8
                && size <= 4096
                && sole_inner_loop(func, inst).is_none()
                && (is_nested || !is_over_planes(func, inst))
        }
    }
}

/// Whether each round writes only a part of its own of each array from outside.
fn is_over_planes(func: &Function, inst: InstId) -> bool {
    let (index, written) = (func[func.body_of(inst)].params.first(), written_by(func, inst));
    let mut accesses = all_accesses(func, &[inst]).filter(|access| written.contains(&access.array));
    func[inst].results.is_empty() && accesses.all(|access| access.indices.first() == index)
}
