//! Makes sequential loops of a fork, one for each dimension.

use crate::analysis::nests::{as_fork, prefixes};
use crate::ir::*;

pub fn unforkify(func: &mut Function, fork: InstId) {
    func.replace(fork, |b| append_loops(b, fork));
}

/// Makes sequential loops of all forks in a region.
pub fn unforkify_within(func: &mut Function, region: RegionId) {
    func.rewrite_region(region, |b, inst| as_fork(b.func, inst).is_some().then(|| append_loops(b, inst)));
}

/// Appends the loops, which take the fork's instructions for their own.
fn append_loops(b: &mut Builder, fork: InstId) -> Values {
    let (body, (counts, mut initial)) = (b.func.body_of(fork), b.func.fork_args(fork));
    let mut ops = as_fork(b.func, fork).expect("it is a fork").reduces.clone();
    let (results, scans) = (initial.len(), prefixes(b.func, fork));
    for &scan in &scans {
        let Op::Prefix(op) = b.func[scan].op else { unreachable!("it is a prefix") };
        ops.push(op);
        initial.push(b.constant(Const::identity(op, b.func.ty(b.func[scan].args[0]))));
    }
    let mut totals = b.for_nest_carrying(&counts, &initial, |b, indices, carried| {
        let Region { params, mut insts, yields: mut terms, .. } = std::mem::take(&mut b.func[body]);
        let mut map = ValueMap::default();
        map.set_all(&params, indices);
        for (&scan, &earlier) in scans.iter().zip(&carried[results..]) {
            map.set(b.func[scan].results[0], earlier);
            terms.push(b.func[scan].args[0]);
        }
        insts.retain(|inst| !scans.contains(inst));
        b.func.substitute(&insts, &map);
        insts.into_iter().for_each(|inst| b.push(inst));
        b.combine(&ops, carried, &map.get_all(&terms))
    });
    totals.truncate(results);
    totals
}
