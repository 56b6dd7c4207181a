//! Moves a fork out of the sequential loop around it: `for k { fork x { … } }` becomes `fork x { for k { … } }`.
//!
//! That holds where no two `x` touch one element in any two rounds. It makes one kernel of many.

use crate::analysis::dependence::conflicts;
use crate::analysis::nests::{counts, sole_inner_loop};
use crate::ir::*;
use crate::passes::forks::forkify::dependence;
use crate::passes::forks::reshape::plain_fork;
use crate::passes::{Outcome, refusal};

/// Gives the new fork, and the loop in it.
pub fn interchange(func: &mut Function, outer: InstId) -> Outcome<[InstId; 2]> {
    let is_plain = func.is_counted(outer) && func[outer].results.is_empty();
    let inner = sole_inner_loop(func, outer).filter(|&inner| is_plain && func[inner].results.is_empty());
    let inner = inner.ok_or_else(|| refusal(func, outer, "it does more than repeat one fork"))?;
    let fork = plain_fork(func, inner)?;
    for &index in &func[func.body_of(inner)].params {
        if let Some(&conflict) = conflicts(func, outer, index).first() {
            return Err(dependence(func, outer, conflict));
        }
    }
    let (mut moved, body) = (outer, func.body_of(outer));
    func.replace(outer, |b| {
        b.origin = b.func[inner].origin.clone();
        b.fork(fork, &counts(b.func, inner), &[], |b, indices| {
            b.push(outer);
            b.func[body].insts.pop();
            let inner_body = b.func.body_of(inner);
            Builder::new(b.func, body).adopt(inner_body, indices)
        });
        moved = b.last();
        Values::new()
    });
    Ok([moved, outer])
}
