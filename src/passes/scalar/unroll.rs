//! Unrolls loops and forks of constant length, whole.

use super::mem2reg::const_indices;
use crate::ir::*;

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
    let size = func.walk(func.body_of(inst)).count().max(1);
    Some(const_counts(func, inst)?.into_iter().fold(size, usize::saturating_mul))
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
