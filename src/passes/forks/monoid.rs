//! Starts an inner reduction from the identity: `r = fork from s { … }` becomes `r = s ⊕ fork from identity { … }`.

use crate::analysis::nests::as_fork;
use crate::ir::*;

pub fn start_from_identity(func: &mut Function, inst: InstId) -> bool {
    let is_inner = func.ancestors(inst).any(|outer| func[outer].op.is_loop());
    let Some(reduces) = as_fork(func, inst).filter(|_| is_inner).map(|fork| fork.reduces.clone()) else { return false };
    let (counts, initial) = func.fork_args(inst);
    let identities = Builder::new(func, func.body).identities(&reduces, &initial);
    if identities == initial {
        return false;
    }
    func[inst].args[counts.len()..].copy_from_slice(&identities);
    func.replace(inst, |b| {
        b.push(inst);
        let total = |place: usize| {
            let own = b.func[inst].results[place];
            if initial[place] == identities[place] { own } else { b.binary(reduces[place], initial[place], own) }
        };
        (0..reduces.len()).map(total).collect()
    });
    true
}
