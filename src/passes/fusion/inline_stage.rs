//! Computes each element of a fork's arrays where it is loaded, so that the arrays and the fork can go.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::is_settled;
use crate::analysis::slice::Slice;
use crate::analysis::stage::{Axis, Field, whole_stores};
use crate::analysis::stage_graph::{Users, users_of_temporaries};
use crate::ir::*;
use crate::passes::scalar::unroll::MAX_INSTRUCTIONS;
use crate::passes::{Outcome, refusal};

/// Each load of the fork's arrays, with the store that gives its value and that store's field.
pub fn inlinable_loads(func: &Function, fork: InstId, users: &Users) -> Option<Vec<(InstId, InstId, Field)>> {
    let stores = whole_stores(func, fork).filter(|_| func[fork].results.is_empty())?;
    func.walk(func.body_of(fork))
        .all(|inst| func[inst].op.is_pure() || matches!(func[inst].op, Op::Load | Op::Store | Op::If))
        .then_some(())?;
    let (region, place) = (func[fork].parent, func.place_of(fork));
    let later_place = |inst: InstId| {
        let holder = std::iter::once(inst).chain(func.ancestors(inst)).find(|&outer| func[outer].parent == region)?;
        Some(func.place_of(holder)).filter(|&at| at > place)
    };
    let (mut loads, mut end) = (Vec::new(), place);
    for array in stores.iter().map(|store| store.1.array).collect::<FastSet<_>>() {
        (func.array(array)?.storage == Storage::Local).then_some(())?;
        for &user in users.get(&array)?.iter().filter(|&&user| stores.iter().all(|store| store.0 != user)) {
            end = end.max(later_place(user).filter(|_| func[user].op == Op::Load)?);
            let fits = |(axis, &index): (&Axis, &ValueId)| !matches!(*axis, Axis::Const(channel) if func.as_int(index) != Some(channel.into()));
            let (store, field) = stores
                .iter()
                .find(|(_, field)| field.array == array && field.axes.iter().zip(&func[user].args[1..]).all(fits))?;
            loads.push((user, *store, field.clone()));
        }
    }
    // Along a chain of stages, the copies multiply.
    (func.walk(func.body_of(fork)).count().saturating_mul(loads.len()) <= MAX_INSTRUCTIONS).then_some(())?;
    let holders: FastSet<usize> = loads.iter().filter_map(|load| later_place(load.0)).collect();
    holders.iter().all(|&at| !is_settled(func, func[region].insts[at])).then_some(())?;
    let sources: FastSet<ValueId> =
        all_accesses(func, &[fork]).filter(|access| access.mode.reads()).map(|access| access.array).collect();
    let mut meanwhile = all_accesses(func, &func[region].insts[place..=end]);
    (!meanwhile.any(|access| access.mode.writes() && sources.contains(&access.array))).then_some(loads)
}

pub fn inline_stage(func: &mut Function, fork: InstId) -> Outcome {
    let loads = inlinable_loads(func, fork, &users_of_temporaries(func, &[fork]));
    let why = format!("its elements cannot be computed where they are loaded, within {MAX_INSTRUCTIONS} instructions");
    let loads = loads.ok_or_else(|| refusal(func, fork, &why))?;
    let body = func.body_of(fork);
    for (load, store, field) in loads {
        let (value, mut slice) = (*func[store].args.last().expect("a store has a value"), Slice::new(func, body));
        slice.add_value(value);
        let slice = slice.finish();
        func.replace(load, |b| {
            let position: Values =
                (0..b.func[body].params.len()).map(|place| b.func[load].args[1 + field.axis_of(place)]).collect();
            let mut map = ValueMap::default();
            slice.splice(b, body, &position, &mut map);
            [map.get(value)][..].into()
        });
    }
    func.remove(fork);
    Ok(())
}
