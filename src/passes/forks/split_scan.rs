//! Lets several workgroups share a scan, none of which waits for another.
//!
//! The iterations are cut into runs. A first fork totals each run; in the second, each group adds up the totals before
//! its own and then scans its run. Iterations that hold loops store their terms instead, to be scanned on their own.

use super::fission::array_for_iterations;
use super::reshape::redimension;
use crate::analysis::nests::{as_fork, prefixes};
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// Few enough that every group can afford to add up all earlier totals.
const MAX_RUNS: i32 = 1024;

struct Scans {
    insts: Vec<InstId>,
    fork: Fork,
    terms: Values,
    slice: Kept,
}

fn scans(func: &Function, inst: InstId) -> Outcome<Scans> {
    let insts = as_fork(func, inst).map(|_| prefixes(func, inst)).filter(|insts| !insts.is_empty());
    let insts = insts.ok_or_else(|| refusal(func, inst, "it is not a scan"))?;
    let terms: Values = insts.iter().map(|&scan| func[scan].args[0]).collect();
    let reduces =
        insts.iter().filter_map(|&scan| if let Op::Prefix(op) = func[scan].op { Some(op) } else { None }).collect();
    let mut slice = Slice::new(func, func.body_of(inst));
    terms.iter().for_each(|&term| slice.add_value(term));
    slice.add_guards();
    Ok(Scans { insts, fork: Fork { reduces, mapping: Mapping::Undecided }, terms, slice: slice.finish() })
}

impl Scans {
    fn append_terms(&self, b: &mut Builder, body: RegionId, index: ValueId) -> Values {
        let mut map = ValueMap::default();
        self.slice.splice(b, body, &[index], &mut map);
        map.get_all(&self.terms)
    }

    fn arrays(&self, b: &mut Builder, name: &str, count: ValueId) -> Values {
        b.func.types(&self.terms).iter().map(|&ty| array_for_iterations(b, name, ty, &[count], &[])).collect()
    }
}

/// Cuts the scan into runs for groups of this size, and gives the fork that totals them.
///
/// The old fork stays after it with an iteration for each run, and keeps its reduces.
pub fn split_into_runs(func: &mut Function, inst: InstId, group_size: u32) -> Outcome<InstId> {
    let (scans, body, count) = (scans(func, inst)?, func.body_of(inst), func[inst].args[0]);
    let mapping = Mapping::Groups { size: group_size };
    let extent = |b: &mut Builder, run: ValueId, length: ValueId| {
        let start = b.mul(run, length);
        let left = b.sub(count, start);
        (start, b.min(left, length))
    };
    let (first, totals, runs, length) = func.insert_before(inst, |b| {
        let (most, size) = (b.i32(MAX_RUNS), b.i32(group_size as i32));
        let length = b.div_ceil(count, most);
        let rounds = b.div_ceil(length, size);
        let rounds = b.binary_const(Binary::Max, rounds, 4);
        let length = b.mul(rounds, size);
        let runs = b.div_ceil(count, length);
        let totals = scans.arrays(b, "totals", runs);
        b.fork(Fork { mapping, ..Fork::default() }, &[runs], &[], |b, run| {
            let ((start, own), identities) =
                (extent(b, run[0], length), b.identities(&scans.fork.reduces, &scans.terms));
            let sums = b.fork(scans.fork.clone(), &[own], &identities, |b, place| {
                let index = b.add(start, place[0]);
                scans.append_terms(b, body, index)
            });
            totals.iter().zip(sums).for_each(|(&array, sum)| b.store(array, run, sum));
            Values::new()
        });
        (b.last(), totals, runs, length)
    });
    let (fork, initial) = (as_fork(func, inst).expect("it is a fork").clone(), func.fork_args(inst).1);
    redimension(func, inst, &[runs], |b, run, old| {
        let ((start, own), identities) = (extent(b, run[0], length), b.identities(&scans.fork.reduces, &scans.terms));
        let before = b.fork(scans.fork.clone(), run, &identities, |b, at| {
            totals.iter().map(|&array| b.load(array, at)).collect()
        });
        let identities = b.identities(&fork.reduces, &initial);
        let results = b.fork(fork, &[own], &identities, |b, place| {
            let index = b.add(start, place[0]);
            b.adopt(old, &[index])
        });
        for ((&scan, &op), before) in scans.insts.iter().zip(&scans.fork.reduces).zip(before) {
            b.func.replace(scan, |b| {
                b.push(scan);
                [b.binary(op, before, b.func[scan].results[0])][..].into()
            });
        }
        results
    });
    Ok(first)
}

/// Makes the fork load its running values, which two new forks compute: one stores the terms, and one scans them.
pub fn scan_separately(func: &mut Function, inst: InstId) -> Outcome<[InstId; 2]> {
    let (scans, body, count) = (scans(func, inst)?, func.body_of(inst), func[inst].args[0]);
    let (forks, running) = func.insert_before(inst, |b| {
        let (terms, running) = (scans.arrays(b, "terms", count), scans.arrays(b, "running", count));
        b.fork(Fork::default(), &[count], &[], |b, at| {
            let values = scans.append_terms(b, body, at[0]);
            terms.iter().zip(values).for_each(|(&array, value)| b.store(array, at, value));
            Values::new()
        });
        let first = b.last();
        b.fork(Fork::default(), &[count], &[], |b, at| {
            let scan = |(&from, &op): (&ValueId, &Binary)| {
                let term = b.load(from, at);
                b.value(Op::Prefix(op), &[term], b.func.ty(term))
            };
            // Nothing may be stored before the last prefix.
            let earlier: Values = terms.iter().zip(&scans.fork.reduces).map(scan).collect();
            running.iter().zip(earlier).for_each(|(&array, value)| b.store(array, at, value));
            Values::new()
        });
        ([first, b.last()], running)
    });
    let index = func[body].params.clone();
    for (&scan, &array) in scans.insts.iter().zip(&running) {
        func.replace(scan, |b| [b.load(array, &index)][..].into());
    }
    Ok(forks)
}
