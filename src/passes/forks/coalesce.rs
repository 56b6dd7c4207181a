//! Makes one fork of two that are directly nested. What stands before the inner one moves into it.

use crate::analysis::nests::{as_fork, prefixes, sole_inner_loop};
use crate::ir::*;

/// The outer fork keeps its id, and gains the dimensions of the inner one.
pub fn coalesce(func: &mut Function, outer: InstId) -> bool {
    let Some(inner) = partner(func, outer) else { return false };
    let (body, inner_body) = (func.body_of(outer), func.body_of(inner));
    let ((counts, initial), inner_counts) = (func.fork_args(outer), func.fork_args(inner).0);
    let places: Vec<usize> = func[body].yields.iter().map(|&term| func.result_place(term)).collect();
    func[outer].args = counts.into_iter().chain(inner_counts).chain(initial).collect();
    func[body].insts.pop();
    let labels = std::mem::take(&mut func[inner].origin.labels);
    let labels: FastSet<_> = func[outer].origin.labels.drain(..).chain(labels).collect();
    func[outer].origin.labels = labels.into_iter().collect();
    let moved = std::mem::take(&mut func[inner_body]);
    for index in moved.params {
        func[index].def = Def::Param(body);
        func[body].params.push(index);
    }
    moved.insts.into_iter().for_each(|inst| Builder::new(func, body).push(inst));
    func[body].yields = places.into_iter().map(|place| moved.yields[place]).collect();
    true
}

/// The inner fork, if the outer one's terms are just its reductions, begun from the identity.
fn partner(func: &Function, outer: InstId) -> Option<InstId> {
    let (fork, inner) = (as_fork(func, outer)?, sole_inner_loop(func, outer)?);
    let (inner_fork, initial) = (as_fork(func, inner)?, func.fork_args(inner).1);
    let passes_on = |(&term, &op): (&ValueId, &Binary)| {
        func.def_inst(term) == Some(inner) && {
            let place = func.result_place(term);
            inner_fork.reduces[place] == op && func.as_const(initial[place]) == Some(Const::identity(op, func.ty(term)))
        }
    };
    let is_free = fork.mapping == Mapping::Undecided && prefixes(func, inner).is_empty();
    (is_free && func[func.body_of(outer)].yields.iter().zip(&fork.reduces).all(passes_on)).then_some(inner)
}
