//! Runs several iterations of a fork in step, so that they share the loops inside it.

use crate::analysis::nests::{as_fork, counts, prefixes};
use crate::ir::*;

/// Appends a copy of a region for each list of arguments, and gives what each yields. The copies must be independent.
///
/// A loop or a branch that runs alike in all of them becomes one, in which they can share loads.
pub fn jam(b: &mut Builder, region: RegionId, args: &[Values], maps: &mut [ValueMap]) -> Vec<Values> {
    let old = b.func[region].clone();
    maps.iter_mut().zip(args).for_each(|(map, args)| map.set_all(&old.params, args));
    for inst in old.insts {
        let are_common = |values: &[ValueId]| maps.iter().all(|map| map.get_all(values) == maps[0].get_all(values));
        let is_plain_loop =
            b.func.is_counted(inst) || as_fork(b.func, inst).is_some() && prefixes(b.func, inst).is_empty();
        if is_plain_loop && are_common(&counts(b.func, inst)) {
            jam_loop(b, inst, maps);
        } else if b.func[inst].op == Op::If && are_common(&b.func[inst].args) {
            let (old, none) = (b.func[inst].clone(), vec![Values::new(); maps.len()]);
            let sides = [0, 1].map(|side| {
                b.region(&[], |b, _| jam(b, old.regions[side], &none, maps).into_iter().flatten().collect())
            });
            let results =
                b.emit(Op::If, &[maps[0].get(old.args[0])], &sides, &b.func.types(&old.results).repeat(maps.len()));
            share_out(maps, &old.results, &results);
        } else if b.func[inst].op.is_pure() && are_common(&b.func[inst].args) {
            let copy = b.copy_inst(inst, &mut maps[0]);
            maps.iter_mut().for_each(|map| map.set_all(&b.func[inst].results, &b.func[copy].results));
        } else {
            maps.iter_mut().for_each(|map| _ = b.copy_inst(inst, map));
        }
    }
    maps.iter().map(|map| map.get_all(&old.yields)).collect()
}

fn jam_loop(b: &mut Builder, inst: InstId, maps: &mut [ValueMap]) {
    let (body, counts, old) = (b.func.body_of(inst), maps[0].get_all(&counts(b.func, inst)), b.func[inst].clone());
    let initial: Values = maps.iter().flat_map(|map| map.get_all(&old.args[counts.len()..])).collect();
    let each = |all: &[ValueId], copy: usize| Values::from(&all[copy * old.results.len()..][..old.results.len()]);
    let results = match &old.op {
        Op::Fork(fork) => {
            let fork = Fork { reduces: fork.reduces.repeat(maps.len()).into(), ..fork.clone() };
            b.fork(fork, &counts, &initial, |b, at| {
                jam(b, body, &vec![at.into(); maps.len()], maps).into_iter().flatten().collect()
            })
        }
        _ => b.for_loop(counts[0], &initial, |b, index, carried| {
            let args: Vec<Values> =
                (0..maps.len()).map(|copy| [index].into_iter().chain(each(carried, copy)).collect()).collect();
            jam(b, body, &args, maps).into_iter().flat_map(|yields| yields.into_iter().skip(1)).collect()
        }),
    };
    share_out(maps, &old.results, &results);
}

/// Gives each copy its part of the results of a shared instruction.
fn share_out(maps: &mut [ValueMap], old: &[ValueId], all: &[ValueId]) {
    maps.iter_mut().zip(all.chunks(old.len().max(1))).for_each(|(map, own)| map.set_all(old, own));
}
