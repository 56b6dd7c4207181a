//! Gives each version of an array a variable of its own, where a copy or a fork overwrites it whole.
//!
//! Then every stage of a pipeline reads what earlier ones wrote and writes something new, whichever variables the source
//! reused. Buffer assignment reuses the memory again.

use crate::analysis::effects::{Access, accesses, all_accesses};
use crate::analysis::stage::whole_stores;
use crate::ir::*;

pub fn rename_arrays(func: &mut Function) -> bool {
    rename_in(func, func.body)
}

/// Where a round reads an array from before and later overwrites it, lets it write a new one and copy that at its end.
fn separate_rounds(func: &mut Function, body: RegionId) -> bool {
    let (holder, mut read, mut changed) = (func[body].owner.expect("it is a loop's"), FastSet::default(), false);
    for inst in func[body].insts.clone() {
        read.extend(all_accesses(func, &[inst]).filter(|access| access.mode.reads()).map(|access| access.array));
        let is_carried = |array: &ValueId| read.contains(array) && !func.is_defined_in(*array, holder);
        let fork_writes = overwritten(func, inst).into_iter().filter(|_| matches!(func[inst].op, Op::Fork(_)));
        for array in fork_writes.filter(is_carried).collect::<Vec<_>>() {
            let later =
                all_accesses(func, &func[body].insts[func.place_of(inst)..]).filter(|access| access.array == array);
            let is_new =
                |access: &Access| access.mode.writes() || !func.ancestors(access.inst).any(|outer| outer == inst);
            let users: Vec<InstId> = later.filter(is_new).map(|access| access.inst).collect();
            let own = give_own_array(func, body, array, &users);
            Builder { origin: func[inst].origin.clone(), func, region: body }.effect(Op::Copy, &[array, own]);
            changed = true;
        }
    }
    changed
}

fn rename_in(func: &mut Function, region: RegionId) -> bool {
    let is_round = func[region].owner.is_some_and(|owner| func[owner].op != Op::If);
    let separated = is_round && separate_rounds(func, region);
    // For each array whose present version began in this region, the accesses to that version.
    let (mut versions, mut changed) = (FastMap::<ValueId, Vec<InstId>>::default(), separated);
    for inst in func[region].insts.clone() {
        match func[inst].op {
            Op::Array(ArrayDecl { storage: Storage::Local | Storage::Output(_), .. }) => {
                _ = versions.insert(func[inst].results[0], Vec::new())
            }
            Op::If | Op::For | Op::While => {
                func[inst].regions.clone().into_iter().for_each(|inner| changed |= rename_in(func, inner))
            }
            _ => {}
        }
        for array in overwritten(func, inst) {
            let reads = all_accesses(func, &[inst]).filter(|access| access.array == array && access.mode.reads());
            let reads: Vec<InstId> = reads.map(|read| read.inst).collect();
            match versions.insert(array, Vec::new()).filter(|earlier| !earlier.is_empty()) {
                Some(earlier) => {
                    give_own_array(func, region, array, &[earlier, reads].concat());
                    changed = true;
                }
                // It reads a version from outside, which must keep the name.
                None if !reads.is_empty() => _ = versions.swap_remove(&array),
                None => {}
            }
        }
        for access in all_accesses(func, &[inst]) {
            versions.get_mut(&access.array).into_iter().for_each(|users| users.push(access.inst));
        }
    }
    changed
}

/// The arrays that an instruction writes whole, and reads, if at all, only before it writes each element.
fn overwritten(func: &Function, inst: InstId) -> FastSet<ValueId> {
    if matches!(func[inst].op, Op::Copy | Op::Fill) {
        let to = accesses(func, inst)[0];
        return to.indices.is_empty().then_some(to.array).into_iter().collect();
    }
    let reads_first = |&array: &ValueId| {
        let own: Vec<_> = all_accesses(func, &[inst]).filter(|access| access.array == array).collect();
        let are_comparable = |indices: &[ValueId], other: &[ValueId]| {
            indices.iter().zip(other).all(|(&a, &b)| a == b || func.as_const(a).and(func.as_const(b)).is_some())
        };
        own.iter().enumerate().filter(|(_, read)| read.mode.reads()).all(|(place, read)| {
            own[..place].iter().all(|write| {
                !write.mode.writes() || write.indices != read.indices && are_comparable(write.indices, read.indices)
            })
        })
    };
    whole_stores(func, inst).into_iter().flatten().map(|store| store.1.array).filter(reads_first).collect()
}

fn give_own_array(func: &mut Function, region: RegionId, array: ValueId, users: &[InstId]) -> ValueId {
    let first = std::iter::once(users[0]).chain(func.ancestors(users[0])).find(|&inst| func[inst].parent == region);
    let own = func.insert_before(first.expect("the version began in this region"), |b| b.array_like(array));
    for &user in users {
        func[user].args.iter_mut().filter(|arg| **arg == array).for_each(|arg| *arg = own);
    }
    own
}
