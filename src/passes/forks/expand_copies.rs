//! Makes forks of all fills, and of the copies that the host cannot do by letting two names share one buffer.

use crate::analysis::effects::{accesses, const_count};
use crate::analysis::nests::{is_in_fork, is_in_kernel};
use crate::ir::*;
use crate::passes::kernel::sharing::shareable_copies;
use crate::passes::scalar::mem2reg::const_indices;

pub fn expand_copies(func: &mut Function) -> bool {
    let shared = shareable_copies(func);
    expand(func, |inst| !shared.contains(&inst))
}

/// Only those that forks hold or that store one row, of arrays whose size is not constant.
pub fn expand_inner_copies(func: &mut Function) -> bool {
    let is_wanted = |&inst: &InstId| {
        let to = accesses(func, inst)[0];
        let is_row = !to.indices.is_empty() && to.indices.len() + 1 == func.shape(to.array).len();
        const_count(func, to.array, to.indices.len()).is_none()
            && (is_row || is_in_fork(func, inst))
            && !is_in_kernel(func, inst)
    };
    let all = func.walk(func.body).filter(|&inst| matches!(func[inst].op, Op::Fill | Op::Copy));
    let wanted: IdSet<InstId> = all.filter(is_wanted).collect();
    for &inst in wanted.iter() {
        bypassing_temporary(func, inst).into_iter().for_each(|args| func[inst].args = args);
    }
    expand(func, |inst| wanted.contains(&inst))
}

/// The operands with which a copy reads the source of the one just before it. Unlike a copy, the fork that it becomes
/// may have one array on both sides: two of its sub-arrays of equal shape are the same or do not overlap.
fn bypassing_temporary(func: &Function, copy: InstId) -> Option<Values> {
    let before = func[func[copy].parent].insts[func.place_of(copy).checked_sub(1)?];
    (func[before].op == Op::Copy && func[copy].op == Op::Copy).then_some(())?;
    let [[temporary, source], [to, from]] = [before, copy].map(|inst| [0, 1].map(|side| accesses(func, inst)[side]));
    (temporary.array == from.array && temporary.indices.is_empty() && from.indices.is_empty())
        .then(|| [&[to.array], to.indices, &[source.array], source.indices].concat().into())
}

fn expand(func: &mut Function, is_wanted: impl Fn(InstId) -> bool) -> bool {
    func.rewrite(|b, inst| {
        let is_expanded = matches!(b.func[inst].op, Op::Fill | Op::Copy) && is_wanted(inst);
        is_expanded.then(|| {
            let places: Vec<_> = accesses(b.func, inst).iter().map(|at| (at.array, at.indices.to_vec())).collect();
            let (to, value) = (&places[0], b.func[inst].args[1]);
            let counts = b.func.shape(to.0)[to.1.len()..].to_vec();
            // The lanes of a vector are one iteration's, so that its accesses can be wide.
            let is_element =
                |axis: &usize| const_count(b.func, to.0, to.1.len() + axis).is_some_and(|count| count <= 16);
            let (counts, lanes) = counts.split_at((1..counts.len()).find(is_element).unwrap_or(counts.len()));
            let lanes: Vec<usize> =
                lanes.iter().filter_map(|&length| Some(b.func.as_int(length)?.max(0) as usize)).collect();
            let store = |b: &mut Builder, at: &[ValueId]| {
                for lane in const_indices(b, &lanes) {
                    let value = places.get(1).map_or(value, |from| b.load(from.0, &[&from.1, at, &lane].concat()));
                    b.store(to.0, &[&to.1, at, &lane].concat(), value);
                }
                Values::new()
            };
            if counts.is_empty() { store(b, &[]) } else { b.fork(Fork::default(), counts, &[], store) }
        })
    })
}
