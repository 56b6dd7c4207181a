//! Runs a fork a second time for some of its consumers, so that each copy can be fused with its own and none be stored.

use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::stage::whole_stores;
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// Gives the copy, which stands just after the fork and writes arrays of its own.
pub fn recompute_for(func: &mut Function, fork: InstId, consumers: &[InstId]) -> Outcome<InstId> {
    let is_later = |&consumer: &InstId| {
        func[consumer].parent == func[fork].parent && func.place_of(consumer) > func.place_of(fork)
    };
    if whole_stores(func, fork).is_none() || !consumers.iter().all(is_later) {
        return Err(refusal(func, fork, "it does not write whole arrays for later loops of its block"));
    }
    let (written, end) =
        (written_by(func, fork), consumers.iter().map(|&consumer| func.place_of(consumer)).max().unwrap_or(0));
    let after = func[func[fork].parent].insts.get(func.place_of(fork) + 1..=end).unwrap_or_default();
    let reads_own = all_accesses(func, &[fork]).any(|access| access.mode.reads() && written.contains(&access.array));
    if reads_own || all_accesses(func, after).any(|access| access.mode.writes() && written.contains(&access.array)) {
        return Err(refusal(func, fork, "its arrays hold more than what it computes"));
    }
    let (mut copy, mut arrays) = (fork, ValueMap::default());
    func.replace(fork, |b| {
        b.push(fork);
        written.into_iter().for_each(|array| arrays.set(array, b.array_like(array)));
        copy = b.copy_inst(fork, &mut arrays.clone());
        b.func[fork].results.clone()
    });
    func.retain_results(copy, &vec![false; func[copy].results.len()]);
    func.substitute(consumers, &arrays);
    Ok(copy)
}
