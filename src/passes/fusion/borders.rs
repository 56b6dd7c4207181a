//! Moves the stores to a border behind the fork over the interior, where they can be folded into it.

use crate::analysis::effects::{Access, all_accesses, written_by};
use crate::analysis::nests::{as_fork, counts, is_settled, outermost_forks};
use crate::analysis::ranges::Ranges;
use crate::ir::*;

/// How many instructions before a fork are looked at.
const MAX_DISTANCE: usize = 32;
const MAX_ACCESSES: usize = 32;

pub fn delay_borders(func: &mut Function) -> bool {
    let mut changed = false;
    for fork in outermost_forks(func, func.body) {
        let (borders, region) = (borders_before(func, fork), func[fork].parent);
        for &border in &borders {
            func.remove(border);
            let place = func.place_of(fork);
            func[region].insts.insert(place + 1, border);
        }
        changed |= !borders.is_empty();
    }
    changed
}

/// The stores, and forks of fewer dimensions, that can follow the fork instead. The latest comes first.
fn borders_before(func: &Function, fork: InstId) -> Vec<InstId> {
    let (mut borders, mut read_between) = (Vec::new(), FastSet::default());
    for &inst in func[func[fork].parent].insts[..func.place_of(fork)].iter().rev().take(MAX_DISTANCE) {
        let is_thinner = as_fork(func, inst).is_some_and(|it| *it == Fork::default())
            && counts(func, inst).len() < counts(func, fork).len();
        if func[inst].op == Op::Store || is_thinner {
            let (written, interior) = (written_by(func, inst), written_by(func, fork));
            let is_border = written.iter().all(|array| interior.contains(array) && !read_between.contains(array));
            if !is_border || is_settled(func, inst) || is_settled(func, fork) || !are_apart(func, inst, fork) {
                break;
            }
            borders.push(inst);
        } else if func[inst].op == Op::Load {
            read_between.insert(func[inst].args[0]);
        } else if all_accesses(func, &[inst]).next().is_some() {
            break;
        }
    }
    borders
}

/// Whether on each array that either writes, the border has a fixed index that the fork never reaches.
fn are_apart(func: &Function, border: InstId, fork: InstId) -> bool {
    let (written, ours): (_, Vec<Access>) = (written_by(func, fork), all_accesses(func, &[border]).collect());
    let theirs: Vec<Access> = all_accesses(func, &[fork]).filter(|access| written.contains(&access.array)).collect();
    // What comes later may rely on a check for its own bounds.
    let is_simple =
        ours.len().max(theirs.len()) <= MAX_ACCESSES && !func.holds(border, |op| matches!(op, Op::Check(_)));
    is_simple
        && theirs.iter().all(|other| {
            let mut ranges = Ranges::at(func, other.inst);
            let mut differ = |(&fixed, &moving): (&ValueId, &ValueId)| {
                !func.is_defined_in(fixed, border)
                    && (ranges.ordered(func, fixed, moving, 1) || ranges.ordered(func, moving, fixed, 1))
            };
            let mut rivals =
                ours.iter().filter(|own| own.array == other.array && (own.mode.writes() || other.mode.writes()));
            rivals.all(|own| own.indices.iter().zip(other.indices).any(&mut differ))
        })
}
