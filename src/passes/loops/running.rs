//! Splits a nest that has one recurrence along its rows and another down its columns, as a summed-area table does.
//!
//! A first nest stores the values that run along each row. Its rows are then independent, as are the second's columns.

use crate::analysis::dependence::conflicts;
use crate::analysis::effects::all_accesses;
use crate::analysis::nests::sole_inner_loop;
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::forks::fission::array_for_iterations;
use crate::passes::{Outcome, refusal};

/// Gives the first nest.
pub fn store_running_values(func: &mut Function, outer: InstId) -> Outcome<InstId> {
    let inner = find_rows(func, outer)
        .ok_or_else(|| refusal(func, outer, "it is not a pair of loops with a recurrence along each"))?;
    let (counts, carried) = ([outer, inner].map(|inst| func[inst].args[0]), func.all_carried(inner));
    let position = [outer, inner].map(|inst| func[func.body_of(inst)].params[0]);
    let (arrays, front) = func.insert_before(outer, |b| {
        let array = |value: &Carried| array_for_iterations(b, "running values", b.func.ty(value.param), &counts, &[]);
        let (arrays, mut map): (Values, _) = (carried.iter().map(array).collect(), ValueMap::default());
        let front = b.copy_inst(outer, &mut map);
        let Def::Param(row) = b.func[map.get(position[1])].def else { unreachable!("an index is a parameter") };
        let mut inside =
            Builder { func: b.func, region: row, origin: Origin { labels: Vec::new(), ..b.origin.clone() } };
        let at = map.get_all(&position);
        arrays.iter().zip(&carried).for_each(|(&array, value)| inside.store(array, &at, map.get(value.param)));
        (arrays, front)
    });
    let mut slice = Slice::new(func, func.body_of(front));
    arrays.iter().for_each(|&array| slice.add_writers(array));
    slice.finish().prune_loop(func, front);

    let (row, mut map) = (func.body_of(inner), ValueMap::default());
    let rest = std::mem::take(&mut func[row].insts);
    let mut b = Builder { origin: Origin { labels: Vec::new(), ..func[inner].origin.clone() }, func, region: row };
    arrays.iter().zip(&carried).for_each(|(&array, value)| map.set(value.param, b.load(array, &position)));
    func.substitute(&rest, &map);
    func[row].insts.extend(rest);
    func.retain_results(inner, &vec![false; carried.len()]);
    Ok(front)
}

fn find_rows(func: &Function, outer: InstId) -> Option<InstId> {
    let inner = (func.is_counted(outer) && func[outer].results.is_empty()).then(|| sole_inner_loop(func, outer))??;
    let has_checks = func.holds(outer, |op| matches!(op, Op::Check(_)));
    (func.is_counted(inner) && !func[inner].results.is_empty() && !has_checks).then_some(())?;
    let mut running = Slice::new(func, func.body_of(outer));
    func[inner].results.iter().for_each(|&result| running.add_value(result));
    let collides = |inst: InstId| !conflicts(func, outer, func[func.body_of(inst)].params[0]).is_empty();
    // The new arrays are then no larger than one that there is.
    let spans_nest = |array: ValueId| func.shape(array).starts_with(&[outer, inner].map(|inst| func[inst].args[0]));
    let is_worth_it = all_accesses(func, &[outer]).any(|access| spans_nest(access.array)) && collides(outer);
    (is_worth_it && running.reads_of_written().next().is_none() && !collides(inner)).then_some(inner)
}
