//! Folds into a stage the stores that then overwrite a few of its elements: a border, ghost cells, a point source.
//!
//! The stage then leaves its array as the next step reads it, so steps can be fused. Where a patch copies from another
//! row or column, the stage computes that one in its place.

use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{as_fork, counts, is_settled};
use crate::analysis::ranges::Ranges;
use crate::analysis::stage::{Axis, Field, whole_stores};
use crate::analysis::stage_graph::{Users, users};
use crate::ir::*;
use crate::passes::forks::reshape::{is_index, redimension};

/// How many instructions may stand between a stage and its patch.
const MAX_DISTANCE: usize = 64;
/// How many stores one stage takes in.
const MAX_STORES: usize = 16;
/// How far from the border a patch may lie that copies from elsewhere. Its test must fold in the interior.
const MAX_BORDER: i128 = 16;

/// A store, or a fork of stores, that changes what `stage` wrote.
struct Patch {
    inst: InstId,
    stage: InstId,
    /// All that stands after the stage, up to the patch and in it.
    later: FastSet<InstId>,
    /// The checks between the two, on which the patch may rely, and what they need.
    checks: Vec<InstId>,
    stores: Vec<Store>,
}

struct Store {
    inst: InstId,
    /// The stage's own field.
    field: Field,
    /// For each of the stage's dimensions.
    spans: Vec<Span>,
    /// The load of the patched array from which the value follows, and for each dimension its index, if that differs.
    source: Option<(InstId, Vec<Option<ValueId>>)>,
}

#[derive(Clone, Copy)]
enum Span {
    At(ValueId),
    /// This dimension of the patch, from a constant on.
    Along(usize, i32),
}

pub fn fold_patches(func: &mut Function) -> bool {
    let (users, mut taken) = (users(func), FastMap::<InstId, usize>::default());
    let is_steered = |&inst: &InstId| !func.ancestors(inst).any(|outer| func[outer].op.is_parallel());
    let candidates = func.walk(func.body).filter(|&inst| matches!(func[inst].op, Op::Store | Op::Fork(_)));
    for inst in candidates.filter(is_steered).collect::<Vec<_>>() {
        let has_room = |patch: &Patch| taken.get(&patch.stage).unwrap_or(&0) + patch.stores.len() <= MAX_STORES;
        if let Some(patch) = find(func, inst, &users).filter(has_room) {
            for &check in &patch.checks {
                func.remove(check);
                func.insert_before(patch.stage, |b| b.push(check));
            }
            patch.stores.iter().for_each(|store| fold(func, &patch, store));
            *taken.entry(patch.stage).or_default() += patch.stores.len();
            // Nothing uses them now, and they would stand in the way of the next patch.
            for (load, _) in patch.stores.iter().flat_map(|store| &store.source) {
                func.replace(*load, |b| [b.int(b.func.ty(b.func[*load].results[0]), 0)][..].into());
            }
            func.remove(inst);
        }
    }
    !taken.is_empty()
}

fn find(func: &Function, inst: InstId, users: &Users) -> Option<Patch> {
    let stores: Vec<InstId> = func.walk_insts(&[inst]).filter(|&inner| func[inner].op == Op::Store).collect();
    let array = func[*stores.first()?].args[0];
    let is_fixed = |(&index, &length): (&ValueId, &ValueId)| {
        !func.is_defined_in(index, inst) && func.as_int(length).is_none_or(|length| length > MAX_BORDER)
    };
    func[stores[0]].args[1..].iter().zip(func.shape(array)).any(is_fixed).then_some(())?;
    let is_plain = |inner: InstId| func[inner].op.is_pure() || matches!(func[inner].op, Op::Load | Op::Store);
    let is_simple =
        func[inst].regions.iter().all(|&body| func.walk(body).all(is_plain)) && func[inst].results.is_empty();
    (is_simple && !is_settled(func, inst) && written_by(func, inst).len() == 1).then_some(())?;

    let (stage, produced, between) = find_stage(func, inst, array, users)?;
    let fields: Vec<Field> = whole_stores(func, stage)?.into_iter().map(|store| store.1).collect();
    let later = between.iter().copied().chain(func.walk_insts(&[inst])).collect();
    let mut patch = Patch { inst, stage, later, checks: movable_checks(func, &between)?, stores: Vec::new() };
    let changed: FastSet<ValueId> = between.iter().chain([&stage]).flat_map(|&other| written_by(func, other)).collect();
    for store in stores {
        let field = fields.iter().find(|field| field.array == produced && has_channel(func, field, store))?;
        let needed = patch.needed_by(func, store);
        let (own, others): (Vec<InstId>, Vec<InstId>) =
            needed.iter().filter(|&&part| func[part].op == Op::Load).partition(|&&load| func[load].args[0] == array);
        let is_steady = needed.iter().all(|&part| is_plain(part))
            && others.iter().all(|&load| !changed.contains(&func[load].args[0]));
        let spans = spans(func, inst, store, field).filter(|_| is_steady)?;
        let source = match own[..] {
            [] => None,
            [load] => Some((load, patch.source(func, [load, store], field, &spans, fields.len(), &needed)?)),
            _ => return None,
        };
        patch.stores.push(Store { inst: store, field: field.clone(), spans, source });
    }
    let is_source =
        |load: InstId| patch.stores.iter().any(|store| store.source.as_ref().is_some_and(|it| it.0 == load));
    let sees_it = |&inst: &InstId| func[inst].op == Op::Load && func[inst].args[0] == array;
    between.into_iter().filter(sees_it).all(is_source).then_some(patch)
}

/// The stage that last wrote the array, under which name, and what stands between. That is at most one copy of it.
fn find_stage(func: &Function, patch: InstId, array: ValueId, users: &Users) -> Option<(InstId, ValueId, Vec<InstId>)> {
    let (mut produced, mut between) = (array, Vec::new());
    for &inst in func[func[patch].parent].insts[..func.place_of(patch)].iter().rev().take(MAX_DISTANCE) {
        let touches = all_accesses(func, &[inst]).any(|access| access.array == produced);
        match (&func[inst].op, &func[inst].args[..]) {
            (Op::Copy, &[to, from]) if to == array && produced == array => produced = from,
            (Op::Load, &[from, ..]) if from == array => (produced == array).then_some(())?,
            _ if touches => {
                let is_own = |&user: &InstId| between.contains(&user) || !func.holds(user, |op| *op != Op::Store);
                let is_temporary = || {
                    func.array(produced).is_some_and(|decl| decl.storage == Storage::Local)
                        && users[&produced].iter().all(is_own)
                };
                let is_simple = |op: &Op| op.is_pure() || matches!(op, Op::Load | Op::Store | Op::If);
                let written = written_by(func, inst);
                let is_stage = as_fork(func, inst).is_some_and(|fork| *fork == Fork::default())
                    && !is_settled(func, inst)
                    && func.walk(func.body_of(inst)).all(|inner| is_simple(&func[inner].op))
                    && all_accesses(func, &[inst])
                        .all(|access| access.mode.writes() || !written.contains(&access.array));
                return (is_stage && (produced == array || is_temporary())).then_some((inst, produced, between));
            }
            _ if func.holds(inst, |op| matches!(op, Op::Call(_))) => return None,
            _ => {}
        }
        between.push(inst);
    }
    None
}

/// Of these instructions, which come latest first, the checks and what they need, in order. They must read no array.
fn movable_checks(func: &Function, between: &[InstId]) -> Option<Vec<InstId>> {
    let (mut moved, mut needed) = (Vec::new(), FastSet::default());
    for &inst in between {
        let is_needed = func[inst].results.iter().any(|result| needed.contains(result));
        if is_needed || func.holds(inst, |op| matches!(op, Op::Check(_))) {
            (!func.holds(inst, |op| !op.is_pure() && !matches!(op, Op::Check(_) | Op::If))).then_some(())?;
            needed.extend(func.free_values(inst));
            moved.push(inst);
        }
    }
    moved.reverse();
    Some(moved)
}

fn has_channel(func: &Function, field: &Field, access: InstId) -> bool {
    let fits = |(axis, &index): (&Axis, &ValueId)| match *axis {
        Axis::Const(channel) => func.as_int(index) == Some(channel.into()),
        Axis::Index(_) => true,
    };
    field.axes.iter().zip(&func[access].args[1..]).all(fits)
}

/// Where a store lies in each dimension of the stage, if no two iterations of the patch share an element.
fn spans(func: &Function, patch: InstId, store: InstId, field: &Field) -> Option<Vec<Span>> {
    let params: &[ValueId] = func[patch].regions.first().map_or(&[], |&body| &func[body].params);
    let mut dimensions = 0..;
    let span = |(_, &index): (&Axis, &ValueId)| {
        let (moving, start) = match func.def_op(index) {
            _ if !func.is_defined_in(index, patch) => return Some(Span::At(index)),
            Some((Op::Binary(Binary::Add), &[moving, start])) => (moving, func.as_int(start)? as i32),
            _ => (index, 0),
        };
        dimensions.next().filter(|&next| params.get(next) == Some(&moving)).map(|next| Span::Along(next, start))
    };
    let axes = field.axes.iter().zip(&func[store].args[1..]).filter(|(axis, _)| matches!(axis, Axis::Index(_)));
    let spans: Vec<Span> = axes.map(span).collect::<Option<_>>()?;
    (dimensions.start == params.len() && spans.len() > params.len()).then_some(spans)
}

impl Patch {
    /// The instructions after the stage that a store's operands need, each after its own.
    fn needed_by(&self, func: &Function, store: InstId) -> Vec<InstId> {
        let mut needed = FastSet::default();
        let counts = if self.inst == store { Values::new() } else { counts(func, self.inst) };
        func[store].args[1..].iter().chain(&counts).for_each(|&value| self.add_needed(func, value, &mut needed));
        needed.into_iter().collect()
    }

    fn add_needed(&self, func: &Function, value: ValueId, needed: &mut FastSet<InstId>) {
        if let Some(inst) = func.def_inst(value).filter(|inst| self.later.contains(inst) && !needed.contains(inst)) {
            func[inst].args.iter().for_each(|&arg| self.add_needed(func, arg, needed));
            needed.insert(inst);
        }
    }

    /// The indices at which the stage must run to give what a load sees, where they are not the store's own.
    fn source(
        &self,
        func: &Function,
        [load, store]: [InstId; 2],
        field: &Field,
        spans: &[Span],
        fields: usize,
        needed: &[InstId],
    ) -> Option<Vec<Option<ValueId>>> {
        let is_current = self.stores.last().is_none_or(|last| {
            func[load].parent == func[last.inst].parent && func.place_of(last.inst) < func.place_of(load)
        });
        (is_current && func[load].parent == func[store].parent && has_channel(func, field, load)).then_some(())?;
        let mut tainted = FastSet::from_iter([func[load].results[0]]);
        for &inst in needed {
            if func[inst].args.iter().any(|arg| tainted.contains(arg)) {
                tainted.extend(func[inst].results.iter().copied());
            }
        }
        // Once the stage is changed, the load sees something else.
        let region = &func[func[load].parent];
        let others = func.walk_insts(&region.insts).filter(|inst| *inst != store && !needed.contains(inst));
        let indices = &func[store].args[..func[store].args.len() - 1];
        let mut uses = others.flat_map(|inst| func.uses(inst)).chain(region.yields.iter().chain(indices).copied());
        (!uses.any(|value| tainted.contains(&value))).then_some(())?;

        let index = |(place, span): (usize, &Span)| {
            let axis = field.axis_of(place);
            let ([from, to], length) =
                ([load, store].map(|inst| func[inst].args[1 + axis]), func.shape(field.array)[axis]);
            if from == to {
                return Some(None);
            }
            let mut ranges = Ranges::at(func, self.inst);
            let (at, length) = (ranges.sum(func, to), ranges.sum(func, length));
            let is_at_border =
                [&length - &at, at].iter().any(|gap| gap.as_const().is_some_and(|gap| gap <= MAX_BORDER));
            let is_fixed = matches!(span, Span::At(_)) && !func.is_defined_in(from, self.inst);
            (is_fixed && is_at_border && fields == 1).then_some(Some(from))
        };
        spans.iter().enumerate().map(index).collect()
    }

    /// Appends what computes a value from after the stage, but for what the map has already.
    fn evaluate(&self, b: &mut Builder, value: ValueId, map: &mut ValueMap) -> ValueId {
        if let Some(inst) = b.func.def_inst(value).filter(|inst| self.later.contains(inst) && !map.contains(value)) {
            b.func[inst].args.clone().into_iter().for_each(|arg| _ = self.evaluate(b, arg, map));
            b.copy_inst(inst, map);
        }
        map.get(value)
    }
}

fn fold(func: &mut Function, patch: &Patch, store: &Store) {
    let stores = whole_stores(func, patch.stage).expect("it is a stage");
    let own = stores.iter().find(|own| own.1 == store.field).expect("it has the field").0;
    redimension(func, patch.stage, &counts(func, patch.stage), |b, at, old| {
        let (mut map, mut is_patched) = (ValueMap::default(), b.bool(true));
        for (&at, span) in at.iter().zip(&store.spans) {
            let is_within = match *span {
                Span::At(index) => {
                    let index = patch.evaluate(b, index, &mut map);
                    b.eq(at, index)
                }
                Span::Along(dimension, start) => {
                    let count = patch.evaluate(b, b.func[patch.inst].args[dimension], &mut map);
                    let index = b.binary_const(Binary::Sub, at, start);
                    map.set(b.func[b.func.body_of(patch.inst)].params[dimension], index);
                    is_index(b, index, count)
                }
            };
            is_patched = b.and(is_patched, is_within);
        }
        let mut position = Values::from(at);
        for (index, from) in position.iter_mut().zip(store.source.iter().flat_map(|source| &source.1)) {
            if let Some(from) = from.map(|from| patch.evaluate(b, from, &mut map)) {
                *index = b.select(is_patched, from, *index);
            }
        }
        b.adopt(old, &position);
        b.func.remove(own);
        let [computed, new] = [own, store.inst].map(|inst| *b.func[inst].args.last().expect("a store has a value"));
        store.source.iter().for_each(|source| map.set(b.func[source.0].results[0], computed));
        let value = b.if_else(is_patched, |b| [patch.evaluate(b, new, &mut map)][..].into(), |_| [computed][..].into());
        let indices = store.field.indices(b, at);
        b.store(store.field.array, &indices, value[0]);
        Values::new()
    });
}
