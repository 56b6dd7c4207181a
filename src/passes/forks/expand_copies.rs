//! Makes forks of all fills, and of the copies that the host cannot do by letting two names share one buffer.

use crate::analysis::effects::{accesses, const_count};
use crate::analysis::nests::{is_in_kernel, outermost_forks};
use crate::ir::*;
use crate::passes::kernel::sharing::shareable_copies;
use crate::passes::scalar::mem2reg::const_indices;

pub fn expand_copies(func: &mut Function) -> bool {
    let shared = shareable_copies(func);
    expand(func, |inst| !shared.contains(&inst))
}

/// Only those that forks hold, of arrays whose size is not constant.
pub fn expand_inner_copies(func: &mut Function) -> bool {
    let is_large = |inst: InstId| {
        accesses(func, inst).first().is_some_and(|to| const_count(func, to.array, to.indices.len()).is_none())
    };
    let inner: IdSet<InstId> = func
        .walk_insts(&outermost_forks(func, func.body))
        .filter(|&inst| matches!(func[inst].op, Op::Fill | Op::Copy) && is_large(inst) && !is_in_kernel(func, inst))
        .collect();
    expand(func, |inst| inner.contains(&inst))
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
