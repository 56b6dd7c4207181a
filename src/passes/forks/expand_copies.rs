//! Makes forks of all fills, and of the copies that the host cannot do by letting two names share one buffer.

use crate::analysis::effects::accesses;
use crate::ir::*;
use crate::passes::kernel::sharing::shareable_copies;

pub fn expand_copies(func: &mut Function) -> bool {
    let shared = shareable_copies(func);
    func.rewrite(|b, inst| {
        let is_expanded = b.func[inst].op == Op::Fill || b.func[inst].op == Op::Copy && !shared.contains(&inst);
        is_expanded.then(|| {
            let places: Vec<_> = accesses(b.func, inst).iter().map(|at| (at.array, at.indices.to_vec())).collect();
            let (to, value) = (&places[0], b.func[inst].args[1]);
            let counts = b.func.shape(to.0)[to.1.len()..].to_vec();
            let store = |b: &mut Builder, at: &[ValueId]| {
                let value = places.get(1).map_or(value, |from| b.load(from.0, &[&from.1, at].concat()));
                b.store(to.0, &[&to.1, at].concat(), value);
                Values::new()
            };
            if counts.is_empty() { store(b, &[]) } else { b.fork(Fork::default(), &counts, &[], store) }
        })
    })
}
