//! Drops a test that only skips a fork when it has no iterations: `if n > 0 { fork n { … } }` becomes `fork n { … }`.

use crate::analysis::nests::as_fork;
use crate::analysis::ranges::Ranges;
use crate::ir::*;

pub fn remove_guards(func: &mut Function) -> bool {
    let branches = func.walk(func.body).filter(|&inst| func[inst].op == Op::If);
    let guards: FastMap<InstId, RegionId> =
        branches.filter_map(|inst| Some((inst, (0..2).find_map(|side| guarded_side(func, inst, side))?))).collect();
    func.rewrite(|b, inst| guards.get(&inst).map(|&arm| b.adopt(arm, &[])))
}

/// This side of a branch, if it would do just what the other does wherever the other is taken.
fn guarded_side(func: &Function, branch: InstId, side: usize) -> Option<RegionId> {
    let (arm, other) = (func[branch].regions[side], func[branch].regions[1 - side]);
    let mut effects = func[arm].insts.iter().copied().filter(|&inst| !func[inst].op.is_pure());
    let fork = effects.next().filter(|&fork| as_fork(func, fork).is_some())?;
    (effects.next().is_none() && func[other].insts.is_empty()).then_some(())?;
    let ((counts, initial), mut when_empty) = (func.fork_args(fork), ValueMap::default());
    when_empty.set_all(&func[fork].results, &initial);
    (when_empty.get_all(&func[arm].yields) == func[other].yields).then_some(())?;
    let mut ranges = Ranges::at(func, branch);
    ranges.enter(func, other);
    counts.iter().any(|&count| ranges.at_most(func, count, 0)).then_some(arm)
}
