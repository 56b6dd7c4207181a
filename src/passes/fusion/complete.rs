//! Extends a fork that writes all but the borders of a freshly filled or copied array to the whole of it.
//!
//! At the borders it stores what is there. The fill or the copy can then go, and the fork is a stage like any other.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::{as_fork, counts, is_settled, outermost_forks};
use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;
use crate::passes::forks::reshape::{is_index, redimension};

/// A wider border would add more iterations than the fill costs.
const MAX_BORDER: i128 = 64;

pub fn complete_domains(func: &mut Function) -> bool {
    let mut changed = false;
    for fork in outermost_forks(func, func.body) {
        changed |= complete(func, fork).is_some();
    }
    changed
}

fn complete(func: &mut Function, fork: InstId) -> Option<()> {
    let (body, old_counts) = (func.body_of(fork), counts(func, fork));
    let writes =
        all_accesses(func, &[fork]).filter(|access| access.mode.writes() && !func.is_defined_in(access.array, fork));
    let stores: Vec<InstId> = writes.map(|access| access.inst).collect();
    let is_plain = |&store: &InstId| {
        func[store].op == Op::Store && func[store].parent == body && follows_reset(func, fork, func[store].args[0])
    };
    let is_scan = func.holds(fork, |op| matches!(op, Op::Prefix(_)));
    (as_fork(func, fork)?.reduces.is_empty() && !is_scan && !is_settled(func, fork) && stores.iter().all(is_plain))
        .then_some(())?;
    let mut ranges = Ranges::at(func, fork);
    ranges.enter(func, body);
    let placements: Vec<_> =
        stores.iter().map(|&store| placement(func, &mut ranges, fork, store)).collect::<Option<_>>()?;
    let spans = |placement: &Vec<(usize, i32, ValueId)>| {
        placement.iter().map(|&(_, start, length)| (start, length)).collect::<Vec<_>>()
    };
    let shared = spans(placements.first()?);
    let mut borders = shared
        .iter()
        .zip(&old_counts)
        .map(|(&(_, length), &count)| (&ranges.sum(func, length) - &ranges.sum(func, count)).as_const());
    let widest = borders
        .try_fold(0, |widest, border| Some(widest.max(border.filter(|border| (0..=MAX_BORDER).contains(border))?)))?;
    (widest > 0 && placements.iter().all(|placement| spans(placement) == shared)).then_some(())?;

    let lengths: Values = shared.iter().map(|span| span.1).collect();
    redimension(func, fork, &lengths, |b, at, old| {
        let indices: Values =
            at.iter().zip(&shared).map(|(&at, span)| b.binary_const(Binary::Sub, at, span.0)).collect();
        let inside: Values =
            indices.iter().zip(&old_counts).map(|(&index, &count)| is_index(b, index, count)).collect();
        let inside = inside.into_iter().reduce(|x, y| b.and(x, y)).expect("a border needs a dimension");
        let place = |(&store, placement): (&InstId, &Vec<(usize, i32, ValueId)>)| {
            let mut place = Values::from(&b.func[store].args[..b.func[store].args.len() - 1]);
            placement.iter().zip(at).for_each(|(axis, &index)| place[1 + axis.0] = index);
            place
        };
        let places: Vec<Values> = stores.iter().zip(&placements).map(place).collect();
        let compute = |b: &mut Builder| {
            b.adopt(old, &indices);
            stores.iter().for_each(|&store| b.func.remove(store));
            stores.iter().map(|&store| *b.func[store].args.last().expect("a store has a value")).collect()
        };
        let values = b.if_else(inside, compute, |b| places.iter().map(|place| b.load(place[0], &place[1..])).collect());
        places.iter().zip(values).for_each(|(place, value)| b.store(place[0], &place[1..], value));
        Values::new()
    });
    Some(())
}

/// Whether the array was last touched by a fill or a copy, and the fork does not read it.
fn follows_reset(func: &Function, fork: InstId, array: ValueId) -> bool {
    let earlier = func[func[fork].parent].insts[..func.place_of(fork)].iter().rev();
    let last = earlier.copied().find(|&inst| all_accesses(func, &[inst]).any(|access| access.array == array));
    last.is_some_and(|last| matches!(func[last].op, Op::Fill | Op::Copy) && func[last].args[0] == array)
        && all_accesses(func, &[fork]).all(|access| access.array != array || !access.mode.reads())
}

/// For each of the fork's indices, the axis on which a store has it, the constant added to it, and that axis's length.
fn placement(func: &Function, ranges: &mut Ranges, fork: InstId, store: InstId) -> Option<Vec<(usize, i32, ValueId)>> {
    let (args, indices) = (&func[store].args, &func[func.body_of(fork)].params);
    let moving: Vec<(usize, ValueId)> =
        args[1..args.len() - 1].iter().copied().enumerate().filter(|(_, at)| func.as_const(*at).is_none()).collect();
    let place = |((axis, at), &index): (&(usize, ValueId), &ValueId)| {
        let start = Linear::as_const(&(&ranges.sum(func, *at) - &ranges.sum(func, index)))
            .filter(|start| (0..=MAX_BORDER).contains(start))?;
        let length = func.shape(args[0])[*axis];
        ranges.in_bounds(func, *at, length).then_some((*axis, start as i32, length))
    };
    (moving.len() == indices.len()).then(|| moving.iter().zip(indices).map(place).collect())?
}
