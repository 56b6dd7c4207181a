//! Backward slices: all that must run for some values and effects to come out the same.

use super::effects::{accesses, all_accesses};
use crate::ir::*;

/// How many operations may stand between a slice and a check that it relies on.
const GUARD_DEPTH: u32 = 6;

/// A growing set of instructions and values within one region. Values from outside it are noted and not followed.
pub struct Slice<'f> {
    func: &'f Function,
    scope: RegionId,
    inside: IdSet<InstId>,
    writers: FastMap<ValueId, Vec<InstId>>,
    insts: IdSet<InstId>,
    values: IdSet<ValueId>,
    read: FastSet<ValueId>,
    pending: Vec<Item>,
}

enum Item {
    Inst(InstId),
    Value(ValueId),
}

impl<'f> Slice<'f> {
    pub fn new(func: &'f Function, scope: RegionId) -> Slice<'f> {
        let mut writers: FastMap<ValueId, Vec<InstId>> = FastMap::default();
        for access in all_accesses(func, &func[scope].insts).filter(|access| access.mode.writes()) {
            writers.entry(access.array).or_default().push(access.inst);
        }
        let (insts, values, read, pending) = Default::default();
        Slice { func, scope, inside: func.walk(scope).collect(), writers, insts, values, read, pending }
    }

    pub fn add_value(&mut self, value: ValueId) {
        self.close(Item::Value(value));
    }

    pub fn add_inst(&mut self, inst: InstId) {
        self.close(Item::Inst(inst));
    }

    /// Adds what writes this array.
    pub fn add_writers(&mut self, array: ValueId) {
        for inst in self.writers.get(&array).cloned().unwrap_or_default() {
            self.add_inst(inst);
        }
    }

    /// Adds what can fail the call or steer the device, whatever becomes of its results.
    pub fn add_checks(&mut self) {
        for inst in self.func.walk(self.scope) {
            if matches!(self.func[inst].op, Op::Check(_) | Op::Report(_) | Op::Barrier | Op::Submit | Op::Call(_)) {
                self.add_inst(inst);
            }
        }
    }

    /// For a slice of a sequential loop's body, adds the next value of each carried one that it uses.
    pub fn add_carried(&mut self, inst: InstId) {
        let mut unused = self.func.all_carried(inst);
        while let Some(place) = unused.iter().position(|carried| self.has_value(carried.param)) {
            self.add_value(unused.swap_remove(place).next);
        }
    }

    /// Adds the checks that may keep the slice's own accesses in bounds.
    ///
    /// An access may rely on any earlier check of a related value, or on one that has moved under a branch of its own.
    pub fn add_guards(&mut self) {
        let (func, mut is_needed) = (self.func, false);
        // Backwards, since what a check adds has guards of its own.
        for inst in func.walk(self.scope).collect::<Vec<_>>().into_iter().rev() {
            match func[inst].op {
                Op::Check(Check::Divisor) => {}
                Op::Check(_) if is_needed => {
                    let mut around =
                        func.ancestors(inst).take_while(|&outer| self.inside.contains(&outer) && !self.has_inst(outer));
                    let is_related = |inst: InstId| self.determines(func[inst].args[0], GUARD_DEPTH);
                    if is_related(inst) && around.all(|outer| func[outer].op == Op::If && is_related(outer)) {
                        self.add_inst(inst);
                    }
                }
                ref op => {
                    is_needed |= self.has_inst(inst) && (matches!(op, Op::Array(_)) || !accesses(func, inst).is_empty())
                }
            }
        }
    }

    /// Whether a few pure operations give the value from those of the slice and those from outside the region.
    fn determines(&self, value: ValueId, depth: u32) -> bool {
        let func = self.func;
        self.has_value(value)
            || match func[value].def {
                Def::Result(inst) if self.inside.contains(&inst) => {
                    depth > 0
                        && func[inst].op.is_pure()
                        && func[inst].args.iter().all(|&arg| self.determines(arg, depth - 1))
                }
                Def::Param(region) => {
                    region != self.scope && func[region].owner.is_none_or(|owner| !self.inside.contains(&owner))
                }
                _ => true,
            }
    }

    /// Adds all that is seen from outside the region, but for what it yields.
    pub fn add_effects(&mut self) {
        self.add_checks();
        for array in self.writers.keys().copied().collect::<Vec<_>>() {
            if !self.is_private(array) {
                self.add_writers(array);
            }
        }
    }

    pub fn has_value(&self, value: ValueId) -> bool {
        self.values.contains(&value)
    }

    pub fn has_inst(&self, inst: InstId) -> bool {
        self.insts.contains(&inst)
    }

    pub fn insts(&self) -> impl Iterator<Item = InstId> + '_ {
        self.insts.iter().copied()
    }

    pub fn values(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.values.iter().copied()
    }

    /// The arrays from outside the region that the slice reads and the region writes. Their writers are not added.
    pub fn reads_of_written(&self) -> impl Iterator<Item = ValueId> + '_ {
        self.read.iter().copied().filter(|&array| !self.is_private(array) && self.writers.contains_key(&array))
    }

    /// What is left when the borrow of the function must end.
    pub fn finish(self) -> Kept {
        Kept { insts: self.insts, values: self.values }
    }

    fn is_private(&self, array: ValueId) -> bool {
        self.func.def_inst(array).is_some_and(|decl| self.inside.contains(&decl))
            && !matches!(self.func.array(array), Some(ArrayDecl { storage: Storage::Output(_), .. }))
    }

    fn close(&mut self, first: Item) {
        self.pending.push(first);
        while let Some(item) = self.pending.pop() {
            match item {
                Item::Inst(inst) if self.inside.contains(&inst) && self.insts.insert(inst) => self.follow_inst(inst),
                Item::Value(value) if self.values.insert(value) => self.follow_value(value),
                _ => {}
            }
        }
    }

    fn follow_inst(&mut self, inst: InstId) {
        let func = self.func;
        self.pending.extend(func[func[inst].parent].owner.map(Item::Inst));
        let steering = match func[inst].op {
            Op::For => &func[inst].args[..1],
            Op::While => &[],
            Op::Fork(_) => &func[inst].args[..func[func.body_of(inst)].params.len()],
            _ => &func[inst].args[..],
        };
        self.pending.extend(steering.iter().copied().map(Item::Value));
        if matches!(func[inst].op, Op::For | Op::While) {
            self.pending.push(Item::Value(func[func.body_of(inst)].yields[0]));
        }
        for access in accesses(func, inst) {
            if access.mode.reads() && self.read.insert(access.array) && self.is_private(access.array) {
                self.pending.extend(self.writers.get(&access.array).into_iter().flatten().copied().map(Item::Inst));
            }
        }
    }

    fn follow_value(&mut self, value: ValueId) {
        let func = self.func;
        let (inst, place) = match func[value].def {
            Def::Result(inst) if self.inside.contains(&inst) => (inst, Some(func.result_place(value))),
            Def::Const(_) | Def::Result(_) => return,
            Def::Param(region) => {
                let Some(owner) = func[region].owner.filter(|_| region != self.scope) else { return };
                let place = func[region].params.iter().position(|&param| param == value).expect("it is a parameter");
                (owner, (place + func[owner].results.len()).checked_sub(func[region].params.len()))
            }
        };
        if !self.inside.contains(&inst) {
            return;
        }
        self.pending.push(Item::Inst(inst));
        let Some(place) = place else { return };
        let needed: Values = match func[inst].op {
            Op::If => func.choice(value).expect("an `If` gives it")[1..].into(),
            Op::For | Op::While => {
                let Carried { initial, param, next, result } = func.carried(inst, place);
                [initial, param, next, result].into()
            }
            Op::Fork(_) if func.def_inst(value).is_some() => {
                [func.fork_args(inst).1[place], func[func.body_of(inst)].yields[place]][..].into()
            }
            _ => return,
        };
        self.pending.extend(needed.into_iter().map(Item::Value));
    }
}

/// The members of a slice.
pub struct Kept {
    insts: IdSet<InstId>,
    values: IdSet<ValueId>,
}

impl Kept {
    /// Takes all else out of the region, and says whether there was any.
    pub fn prune(&self, func: &mut Function, region: RegionId) -> bool {
        let before = func[region].insts.len();
        func[region].insts.retain(|inst| self.insts.contains(inst));
        let mut changed = func[region].insts.len() != before;
        for inst in func[region].insts.clone() {
            for inner in func[inst].regions.clone() {
                changed |= self.prune(func, inner);
            }
            changed |= self.prune_results(func, inst, inst);
        }
        changed
    }

    /// Cuts a sequential loop down to a slice of its body, and says which results it still has.
    pub fn prune_loop(&self, func: &mut Function, inst: InstId) -> Vec<bool> {
        let keep: Vec<bool> =
            func.all_carried(inst).iter().map(|carried| self.values.contains(&carried.param)).collect();
        self.prune(func, func.body_of(inst));
        func.retain_results(inst, &keep);
        keep
    }

    /// Like [`Builder::splice`] for the slice alone. `map` then has the copy of each of its values.
    pub fn splice(&self, b: &mut Builder, region: RegionId, args: &[ValueId], map: &mut ValueMap) {
        map.set_all(&b.func[region].params, args);
        for inst in b.func[region].insts.clone() {
            if !self.insts.contains(&inst) {
                continue;
            }
            let old = b.func[inst].clone();
            let copy_region = |&inner: &RegionId| {
                b.region(&b.func.types(&b.func[inner].params), |b, params| {
                    self.splice(b, inner, params, map);
                    map.get_all(&b.func[inner].yields)
                })
            };
            let regions: Vec<RegionId> = old.regions.iter().map(copy_region).collect();
            let types = b.func.types(&old.results);
            let copy = b.push_like(old, &types, &regions, map);
            self.prune_results(b.func, inst, copy);
        }
    }

    fn prune_results(&self, func: &mut Function, original: InstId, inst: InstId) -> bool {
        if func[inst].regions.is_empty() {
            return false;
        }
        let keep: Vec<bool> = func[original].results.iter().map(|result| self.values.contains(result)).collect();
        func.retain_results(inst, &keep);
        keep.contains(&false)
    }
}
