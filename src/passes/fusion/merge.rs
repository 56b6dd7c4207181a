//! Makes one fork of two whose iterations pair up, each needing of the other's only what its partner wrote.
//!
//! If one has more dimensions, those become a fork inside. Value numbering then hands stored values straight on, and an
//! array that nothing else reads goes as dead code.

use super::gather::{self, gather, joint_origin};
use crate::analysis::effects::all_accesses;
use crate::analysis::nests::{as_fork, counts};
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, split_off};
use crate::passes::{Outcome, refusal};

/// How many dimensions the merged fork would have.
pub fn can_merge(func: &Function, first: InstId, second: InstId) -> Outcome<usize> {
    let forks = [first, second];
    let is_free = forks.iter().all(|&fork| plain_fork(func, fork).is_ok_and(|fork| fork.mapping == Mapping::Undecided));
    let rank = if is_free { counts(func, first).len().min(counts(func, second).len()) } else { 0 };
    if rank == 0 || func[first].args[..rank] != func[second].args[..rank] {
        return Err(refusal(func, second, "the two are not forks with the same iterations"));
    }
    let (ours, theirs) = (uses(func, first, rank), uses(func, second, rank));
    for (&array, (ours, theirs)) in ours.iter().filter_map(|(array, ours)| Some((array, (ours, theirs.get(array)?)))) {
        if (ours.writes || theirs.writes) && (ours.axes.is_none() || ours.axes != theirs.axes) {
            let name = &func.array(array).expect("it is an array").name;
            let why = format!("an iteration may need elements of `{name}` from other iterations");
            return Err(refusal(func, second, &why));
        }
    }
    gather::plan(func, &forks).map(|_| rank)
}

struct Use {
    writes: bool,
    /// The axes at which every access has the fork's first indices, if they all agree.
    axes: Option<Vec<usize>>,
}

fn uses(func: &Function, fork: InstId, rank: usize) -> FastMap<ValueId, Use> {
    let (indices, mut uses) = (&func[func.body_of(fork)].params[..rank], FastMap::<ValueId, Use>::default());
    for access in all_accesses(func, &[fork]) {
        let axes: Option<Vec<usize>> =
            indices.iter().map(|index| access.indices.iter().position(|at| at == index)).collect();
        let found = uses.entry(access.array).or_insert_with(|| Use { writes: false, axes: axes.clone() });
        found.writes |= access.mode.writes();
        found.axes.take_if(|earlier| Some(&*earlier) != axes.as_ref());
    }
    uses
}

/// The second fork takes in the first, and keeps its id.
pub fn merge(func: &mut Function, first: InstId, second: InstId) -> Outcome {
    let rank = can_merge(func, first, second)?;
    gather(func, &[first, second])?;
    for fork in [first, second] {
        if counts(func, fork).len() > rank {
            split_off(func, fork, rank)?;
        }
    }
    let (body, earlier, reduces) =
        (func.body_of(second), func.body_of(first), as_fork(func, first).expect("it is a fork").reduces.clone());
    let (rest, indices) = (std::mem::take(&mut func[body].insts), func[body].params.clone());
    let (initial, results) = (func.fork_args(first).1, func[first].results.clone());
    let terms = Builder::new(func, body).adopt(earlier, &indices);
    func[body].insts.extend(rest);
    func[body].yields.extend(terms);
    results.iter().for_each(|&result| func[result].def = Def::Result(second));
    func[second].origin = joint_origin(func, &[first, second]);
    let merged = &mut func[second];
    merged.args.extend(initial);
    merged.results.extend(results);
    if let Op::Fork(fork) = &mut merged.op {
        fork.reduces.extend(reduces);
    }
    func.remove(first);
    Ok(())
}
