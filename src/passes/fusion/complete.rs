//! Makes a fork store each element of its arrays exactly once, so that it is a stage like any other.
//!
//! It may have skipped the borders, stored under branches, or added into an element several times. Where it stored
//! nothing it now stores what is there, so a fill or a copy before it can go.

use smallvec::SmallVec;

use super::borders::delay_borders;
use crate::analysis::effects::{Access, all_accesses, written_by};
use crate::analysis::nests::{counts, is_settled, outermost_forks, outermost_loops};
use crate::analysis::ranges::Ranges;
use crate::analysis::stage::{Axis, Field, whole_stores};
use crate::analysis::stage_graph::{Users, users};
use crate::ir::*;
use crate::passes::forks::reshape::{is_index, plain_fork, redimension};

/// A wider border would add more iterations than the fill costs.
const MAX_BORDER: i128 = 64;

/// For each of a fork's indices, the constant that an access adds to it, and the length of that axis.
type Spans = SmallVec<(i32, ValueId), 4>;

struct Completion {
    spans: Spans,
    has_border: bool,
    /// The loads and the stores of each element that an iteration may store.
    elements: FastMap<Field, Vec<InstId>>,
    /// The loads of other elements of those arrays, which no iteration stored to before.
    neighbours: Vec<InstId>,
}

pub fn complete_domains(func: &mut Function) -> bool {
    let (has_moved, users) = (delay_borders(func), users(func));
    let planned = |fork: InstId| Some((fork, plan(func, fork, &users)?));
    let plans: Vec<_> = outermost_forks(func, func.body).into_iter().filter_map(planned).collect();
    plans.iter().for_each(|(fork, completion)| complete(func, *fork, completion));
    has_moved || !plans.is_empty()
}

fn plan(func: &Function, fork: InstId, users: &Users) -> Option<Completion> {
    let (body, written) = (func.body_of(fork), written_by(func, fork));
    (plain_fork(func, fork).is_ok() && !written.is_empty() && !is_settled(func, fork)).then_some(())?;
    whole_stores(func, fork).is_none().then_some(())?;
    let completion = survey(func, fork, &written)?;
    let is_helped = |&array: &ValueId| {
        let own = || completion.elements.iter().filter(|(field, _)| field.array == array);
        let is_sparse = own().any(|(_, accesses)| !always_stores(func, body, accesses));
        let is_stencil = completion.neighbours.iter().any(|&load| func[load].args[0] == array);
        // Otherwise loading and storing the skipped elements might cost more than it saves.
        let is_worth_it =
            || follows_reset(func, fork, array) || (is_stencil || !is_sparse) && outermost_loops(func, body).is_empty();
        !is_sparse && !completion.has_border || is_worth_it() && is_defined(func, fork, &users[&array])
    };
    written.iter().all(is_helped).then_some(completion)
}

fn survey(func: &Function, fork: InstId, written: &FastSet<ValueId>) -> Option<Completion> {
    let mut ranges = Ranges::at(func, fork);
    ranges.enter(func, func.body_of(fork));
    let accesses: Vec<Access> = all_accesses(func, &[fork]).filter(|access| written.contains(&access.array)).collect();
    let spans = placement(func, &mut ranges, fork, accesses.iter().find(|access| access.mode.writes())?)?.1;
    let (mut elements, mut neighbours) = (FastMap::<Field, Vec<InstId>>::default(), Vec::new());
    let mut stored = FastSet::default();
    for access in accesses {
        let is_direct = func.ancestors(access.inst).find(|&outer| func[outer].op != Op::If) == Some(fork);
        let own = placement(func, &mut ranges, fork, &access).filter(|found| found.1 == spans);
        match (&func[access.inst].op, own) {
            (Op::Load, Some((field, _))) => elements.entry(field).or_default().push(access.inst),
            (Op::Store, Some((field, _))) if is_direct => {
                stored.insert(access.array);
                elements.entry(field).or_default().push(access.inst)
            }
            (Op::Load, None) if !stored.contains(&access.array) => neighbours.push(access.inst),
            _ => return None,
        }
    }
    let mut has_border = false;
    for (&(_, length), count) in spans.iter().zip(counts(func, fork)) {
        let border = (&ranges.sum(func, length) - &ranges.sum(func, count)).as_const();
        has_border |= border.filter(|border| (0..=MAX_BORDER).contains(border))? > 0;
    }
    let is_alike = |field: &Field| elements.keys().all(|other| other.array != field.array || other.is_sibling(field));
    elements.keys().all(is_alike).then_some(())?;
    let firsts: FastMap<ValueId, Field> = elements.keys().map(|field| (field.array, field.clone())).collect();
    for field in firsts.values() {
        let (channels, own) =
            (field.channels(func)?, elements.keys().filter(|other| other.array == field.array).count());
        // A channel that is left alone, as alpha often is, moves with the others.
        (2 * own > channels).then_some(())?;
        siblings(func, field).into_iter().for_each(|sibling| _ = elements.entry(sibling).or_default());
    }
    Some(Completion { spans, has_border, elements, neighbours })
}

/// All channels of a field's array.
fn siblings(func: &Function, field: &Field) -> Vec<Field> {
    let mut all = vec![field.clone()];
    for (place, &length) in func.shape(field.array).iter().enumerate() {
        if let (Axis::Const(_), Some(length)) = (field.axes[place], func.as_int(length)) {
            let with = |mut sibling: Field, channel: i32| {
                sibling.axes[place] = Axis::Const(channel);
                sibling
            };
            all = all.iter().flat_map(|field| (0..length as i32).map(|channel| with(field.clone(), channel))).collect();
        }
    }
    all
}

/// The field of an access that has each of the fork's indices plus a constant, and is in bounds in every iteration.
fn placement(func: &Function, ranges: &mut Ranges, fork: InstId, access: &Access) -> Option<(Field, Spans)> {
    let (indices, mut spans) = (&func[func.body_of(fork)].params, Spans::new());
    let mut axis = |(&at, &length): (&ValueId, &ValueId)| {
        ranges.in_bounds(func, at, length).then_some(())?;
        if let Some(channel) = func.as_int(at) {
            return Some(Axis::Const(channel as i32));
        }
        let start = (&ranges.sum(func, at) - &ranges.sum(func, *indices.get(spans.len())?)).as_const();
        spans.push((start.filter(|start| (0..=MAX_BORDER).contains(start))? as i32, length));
        Some(Axis::Index(spans.len() - 1))
    };
    let axes = access.indices.iter().zip(func.shape(access.array)).map(&mut axis).collect::<Option<_>>()?;
    (spans.len() == indices.len() && !spans.is_empty()).then_some((Field { array: access.array, axes }, spans))
}

fn always_stores(func: &Function, region: RegionId, accesses: &[InstId]) -> bool {
    func[region].insts.iter().any(|inst| stores(func, *inst, accesses))
}

fn stores(func: &Function, inst: InstId, accesses: &[InstId]) -> bool {
    match func[inst].op {
        Op::Store => accesses.contains(&inst),
        Op::If => func[inst].regions.iter().all(|&side| always_stores(func, side, accesses)),
        _ => false,
    }
}

/// Whether one of the loads may come before all of the stores.
fn loads_first(func: &Function, region: RegionId, accesses: &[InstId]) -> bool {
    for inst in &func[region].insts {
        let is_load = func[*inst].op == Op::Load && accesses.contains(inst);
        if is_load || func[*inst].regions.iter().any(|&inner| loads_first(func, inner, accesses)) {
            return true;
        } else if stores(func, *inst, accesses) {
            break;
        }
    }
    false
}

fn is_reset(func: &Function, inst: InstId, array: ValueId) -> bool {
    let is_whole = || all_accesses(func, &[inst]).next().is_some_and(|to| to.array == array && to.indices.is_empty());
    matches!(func[inst].op, Op::Fill | Op::Copy) && is_whole()
}

/// Whether the array was last touched by a fill or a copy.
fn follows_reset(func: &Function, fork: InstId, array: ValueId) -> bool {
    let earlier = func[func[fork].parent].insts[..func.place_of(fork)].iter().rev().copied();
    let last = earlier
        .take_while(|&inst| Some(inst) != func.def_inst(array))
        .find(|&inst| all_accesses(func, &[inst]).any(|access| access.array == array));
    last.is_some_and(|last| is_reset(func, last, array))
}

/// Whether the first of these accesses to an array gives all its elements a value before the fork runs.
fn is_defined(func: &Function, fork: InstId, accesses: &[InstId]) -> bool {
    let (first, array) = (accesses[0], func[accesses[0]].args[0]);
    let precedes = |inst: InstId| {
        let mut around = std::iter::once(fork).chain(func.ancestors(fork));
        around.any(|outer| func[outer].parent == func[inst].parent)
    };
    let is_whole_fork = |outer: InstId| whole_stores(func, outer).is_some() && precedes(outer);
    is_reset(func, first, array) && precedes(first)
        || func[first].op == Op::Store && func.ancestors(first).next().is_some_and(is_whole_fork)
}

fn complete(func: &mut Function, fork: InstId, Completion { spans, has_border, elements, neighbours }: &Completion) {
    read_from_copies(func, fork, neighbours);
    let (old_counts, results) = (counts(func, fork), func[fork].results.clone());
    let reduces = plain_fork(func, fork).expect("it was planned").reduces;
    let lengths: Values = spans.iter().map(|span| span.1).collect();
    redimension(func, fork, &lengths, |b, at, old| {
        let (mut indices, mut inside) = (Values::new(), b.bool(true));
        for ((&at, span), &count) in at.iter().zip(spans).zip(&old_counts) {
            indices.push(b.binary_const(Binary::Sub, at, span.0));
            let exists = if *has_border { is_index(b, indices[indices.len() - 1], count) } else { inside };
            inside = b.and(inside, exists);
        }
        let places: Vec<(ValueId, Values)> = elements.keys().map(|field| (field.array, field.indices(b, at))).collect();
        let present = |b: &mut Builder| places.iter().map(|(array, at)| b.load(*array, at)).collect::<Values>();
        let compute = |b: &mut Builder| {
            // Each element is a variable meanwhile, which `mem2reg` makes a value of.
            let mut cells = Values::new();
            for ((array, at), accesses) in places.iter().zip(elements.values()) {
                let cell = b.array("element", Storage::Local, b.func.ty(*array), &[]);
                // Otherwise the array may be unwritten.
                let is_needed = loads_first(b.func, old, accesses) || !always_stores(b.func, old, accesses);
                let value = if is_needed { b.load(*array, at) } else { b.int(b.func.ty(cell), 0) };
                b.store(cell, &[], value);
                for &access in accesses {
                    let stored = b.func[access].args.last().copied().filter(|_| b.func[access].op == Op::Store);
                    b.func[access].args = [cell].into_iter().chain(stored).collect();
                }
                cells.push(cell);
            }
            let terms = b.adopt(old, &indices);
            cells.into_iter().map(|cell| b.load(cell, &[])).chain(terms).collect()
        };
        let values =
            b.if_else(inside, compute, |b| present(b).into_iter().chain(b.identities(&reduces, &results)).collect());
        places.iter().zip(&values).for_each(|((array, at), &value)| b.store(*array, at, value));
        values[places.len()..].into()
    });
}

/// Lets these loads read a copy from before the fork, which is about to store to their elements.
fn read_from_copies(func: &mut Function, fork: InstId, loads: &[InstId]) {
    let mut copies = FastMap::default();
    for &load in loads {
        let array = func[load].args[0];
        func[load].args[0] = *copies.entry(array).or_insert_with(|| {
            func.insert_before(fork, |b| {
                let copy = b.array_like(array);
                b.effect(Op::Copy, &[copy, array]);
                copy
            })
        });
    }
}
