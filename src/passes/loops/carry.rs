//! Carries what one round stores and the next loads: in `for i { a[i] = a[i - 1] + x }` the load becomes a value. A
//! running total in the array is then a scan like any other.

use crate::analysis::effects::{Access, all_accesses, written_by};
use crate::analysis::ranges::{Atom, Ranges};
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

pub fn carry_stores(func: &mut Function, inst: InstId) -> Outcome {
    let mut found = Err(refusal(func, inst, "no round loads just what the one before stored"));
    while let Some((load, store, first)) = handover(func, inst) {
        let (body, loaded) = (func.body_of(inst), func[load].results[0]);
        let initial = func.insert_before(inst, |b| {
            let (zero, unused) = (b.i32(0), b.int(b.func.ty(loaded), 0));
            let runs = b.lt(zero, b.func[inst].args[0]);
            let then = |b: &mut Builder| {
                let (mut args, mut map) = (b.func[inst].args.clone(), ValueMap::default());
                args[0] = zero;
                first.splice(b, body, &args, &mut map);
                [map.get(loaded)][..].into()
            };
            b.if_else(runs, then, |_| [unused][..].into())[0]
        });
        let carried = func.add_carried(inst, initial);
        *func[body].yields.last_mut().expect("it was just added") =
            *func[store].args.last().expect("a store has a value");
        func.replace(load, |_| [carried.param][..].into());
        found = Ok(());
    }
    found
}

/// A load of what the only store to its array wrote a round earlier, that store, and what computes the load.
fn handover(func: &Function, inst: InstId) -> Option<(InstId, InstId, Kept)> {
    let body = func.is_counted(inst).then(|| func.body_of(inst))?;
    let mut ranges = Ranges::at(func, inst);
    ranges.enter(func, body);
    let round = ranges.solver.intern(Atom::Value(func[body].params[0]), Scalar::I32.int_range());
    let mut follows = |load: &Access, store: &Access| {
        load.indices.iter().zip(store.indices).all(|(&read, &written)| {
            let (read, written) = (ranges.sum(func, read), ranges.sum(func, written));
            let is_fixed = |&(atom, _): &(_, i64)| {
                atom == round
                    || matches!(ranges.solver.atom(atom), Atom::Value(value) if !func.is_defined_in(*value, inst))
            };
            written.terms.iter().all(is_fixed)
                && (&written - &read).as_const() == Some(written.coefficient(round).into())
        })
    };
    for array in written_by(func, inst) {
        let all: Vec<Access> = all_accesses(func, &[inst]).filter(|access| access.array == array).collect();
        let is_direct = |access: &Access, op: Op| func[access.inst].op == op && func[access.inst].parent == body;
        let [store] = all.iter().filter(|access| access.mode.writes()).collect::<Vec<_>>()[..] else { continue };
        let earlier = all.iter().take_while(|access| access.inst != store.inst);
        for load in
            earlier.filter(|load| is_direct(load, Op::Load) && is_direct(store, Op::Store) && follows(load, store))
        {
            let mut first = Slice::new(func, body);
            first.add_inst(load.inst);
            first.add_guards();
            if first.reads_of_written().all(|read| read == array) {
                return Some((load.inst, store.inst, first.finish()));
            }
        }
    }
    None
}
