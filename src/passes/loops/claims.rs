//! Frees a loop whose rounds claim elements, as a search of a graph does: `if level[v] < 0 { level[v] = depth }`.
//!
//! Every claim stores the same values, so a second claim of one element changes nothing. The loop can then only mark
//! what it claims, and a later loop stores. Its other reads of the array must not tell a claimed element from its old value.

use crate::analysis::dependence::conflicts;
use crate::analysis::effects::{Access, all_accesses};
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::passes::{Outcome, refusal};

/// A branch that only stores, at one place, to the array and to others of its shape.
struct Claim {
    branch: InstId,
    stores: Vec<InstId>,
}

/// Gives the loop that stores.
pub fn defer_claims(func: &mut Function, inst: InstId) -> Outcome<InstId> {
    let claims = find_claims(func, inst).ok_or_else(|| refusal(func, inst, "its rounds do not just claim elements"))?;
    let stored = claims[0].stored(func);
    let trusted: Values = stored.iter().map(|&(array, _)| array).collect();
    prove(func, inst, Allowed { trusted: &trusted, ..Allowed::default() })?;

    let shape = func.shape(trusted[0]).to_vec();
    let (mut marks, mut storing) = (trusted[0], inst);
    func.replace(inst, |b| {
        marks = b.array("claimed", Storage::Local, Scalar::Bool, &shape);
        let no = b.bool(false);
        b.effect(Op::Fill, &[marks, no]);
        b.push(inst);
        b.for_nest(&shape, |b, at| {
            let is_claimed = b.load(marks, at);
            b.if_then(is_claimed, |b| stored.iter().for_each(|&(array, value)| b.store(array, at, value)));
        });
        storing = b.last();
        b.func[inst].results.clone()
    });
    for Claim { stores, .. } in claims {
        let (mark, yes) = (stores[0], func.constant(Const::int(Scalar::Bool, 1)));
        (func[mark].op, func[mark].args[0], func[mark].args[1 + shape.len()]) = (Op::Update(Binary::Or), marks, yes);
        stores[1..].iter().for_each(|&store| func.remove(store));
    }
    Ok(storing)
}

impl Claim {
    fn around(func: &Function, store: InstId) -> Option<Claim> {
        let branch = func.ancestors(store).next().filter(|&branch| func[branch].op == Op::If)?;
        let claim = Claim { branch, stores: func[func[store].parent].insts.clone() };
        let is_alike = |&other: &InstId| {
            func[other].op == Op::Store
                && place(func, other) == place(func, claim.stores[0])
                && func.shape(func[other].args[0]) == func.shape(func[store].args[0])
        };
        let has_one_side = func[branch].regions.iter().any(|&side| func[side].insts.is_empty());
        (has_one_side && func[branch].results.is_empty() && claim.stores.iter().all(is_alike)).then_some(claim)
    }

    /// Each array, with its new value.
    fn stored(&self, func: &Function) -> Vec<(ValueId, ValueId)> {
        self.stores.iter().map(|&store| (func[store].args[0], func[store].args[func[store].args.len() - 1])).collect()
    }

    /// Whether `inst` runs whenever the branch does, and ors in whether the claim is made. Gives its other operand.
    fn raises(&self, func: &Function, inst: InstId) -> Option<ValueId> {
        let (Inst { op, args, parent, .. }, branch) = (&func[inst], &func[self.branch]);
        let is_made = |value: ValueId| match func[self.stores[0]].parent == branch.regions[0] {
            true => value == branch.args[0],
            false => func.def_op(value) == Some((&Op::Unary(Unary::Not), &branch.args[..])),
        };
        (*op == Op::Binary(Binary::Or) && *parent == branch.parent).then_some(())?;
        args.iter().position(|&arg| is_made(arg)).map(|term| args[1 - term])
    }
}

fn place(func: &Function, store: InstId) -> &[ValueId] {
    &func[store].args[1..func[store].args.len() - 1]
}

fn find_claims(func: &Function, inst: InstId) -> Option<Vec<Claim>> {
    let index = func.is_counted(inst).then(|| func[func.body_of(inst)].params[0])?;
    let accesses: Vec<Access> = all_accesses(func, &[inst]).collect();
    conflicts(func, inst, index).into_iter().find_map(|conflict| {
        let writes = accesses.iter().filter(|access| access.array == conflict.array && access.mode.writes());
        let claims = writes.map(|write| Claim::around(func, write.inst)).collect::<Option<Vec<_>>>()?;
        let mut users: FastMap<ValueId, Vec<InstId>> = FastMap::default();
        for user in func.walk_insts(&[inst]) {
            func.uses(user).for_each(|value| users.entry(value).or_default().push(user));
        }
        let scope = Scope { func, inst, users, claims };
        scope.can_defer(conflict.array, &accesses).then_some(scope.claims)
    })
}

struct Scope<'f> {
    func: &'f Function,
    inst: InstId,
    users: FastMap<ValueId, Vec<InstId>>,
    claims: Vec<Claim>,
}

impl Scope<'_> {
    fn users(&self, value: ValueId) -> &[InstId] {
        self.users.get(&value).map_or(&[], Vec::as_slice)
    }

    fn is_fixed(&self, value: ValueId) -> bool {
        !self.func.is_defined_in(value, self.inst)
    }

    fn can_defer(&self, array: ValueId, accesses: &[Access]) -> bool {
        let (func, stored) = (self.func, self.claims[0].stored(self.func));
        let values: FastMap<ValueId, ValueId> = stored.iter().copied().collect();
        let stores: FastSet<InstId> = self.claims.iter().flat_map(|claim| claim.stores.clone()).collect();
        let loads =
            accesses.iter().filter(|access| values.contains_key(&access.array) && !stores.contains(&access.inst));
        let are_alike = values.len() == stored.len()
            && stored.iter().all(|&(array, value)| self.is_fixed(array) && self.is_fixed(value))
            && self.claims.iter().all(|claim| claim.stored(func) == stored)
            && loads.clone().all(|load| load.array == array && func[load.inst].op == Op::Load);
        if !are_alike || func.shape(array).is_empty() {
            return false;
        }
        let (raising, mut others): (_, Vec<&Access>) = (self.flag_raisers(), loads.collect());
        let own_load = |claim: &Claim| {
            let is_own = |load: &&Access| {
                load.indices == place(func, claim.stores[0])
                    && self.only_decides(func[load.inst].results[0], claim, &raising, 4)
            };
            Some(func[others.remove(others.iter().position(is_own)?).inst].results[0])
        };
        let Some(olds) = self.claims.iter().map(own_load).collect::<Option<Values>>() else { return false };
        self.claims.iter().zip(olds).all(|(claim, old)| {
            let mut ranges = Ranges::at(func, claim.stores[0]);
            others.iter().all(|load| self.is_blind(&mut ranges, load.inst, [old, values[&array]]))
        })
    }

    /// Whether a value does nothing but decide the claim, and raise flags where that is made.
    fn only_decides(&self, value: ValueId, claim: &Claim, raising: &FastSet<InstId>, depth: u32) -> bool {
        let func = self.func;
        self.users(value).iter().all(|&user| {
            user == claim.branch
                || raising.contains(&user) && claim.raises(func, user).is_some_and(|flag| flag != value)
                || func[user].op.is_pure()
                    && depth > 0
                    && self.only_decides(func[user].results[0], claim, raising, depth - 1)
        })
    }

    /// What sets the carried values that every claim sets, and that nothing else changes.
    fn flag_raisers(&self) -> FastSet<InstId> {
        let of_flag = |flag: Carried| {
            let mut found = Vec::new();
            let start = self.trace(flag.next, self.func.body_of(self.inst), &mut found)?;
            let sets = |claim: &Claim| found.iter().any(|&inst| claim.raises(self.func, inst).is_some());
            (start == flag.param && self.claims.iter().all(sets)).then_some(found)
        };
        self.func.all_carried(self.inst).into_iter().filter_map(of_flag).flatten().collect()
    }

    /// Follows a flag back to its value at the start of a region, noting what raises it.
    fn trace(&self, mut flag: ValueId, region: RegionId, found: &mut Vec<InstId>) -> Option<ValueId> {
        let func = self.func;
        while let Some(inst) = func.def_inst(flag).filter(|&inst| func[inst].parent == region) {
            flag = match func[inst].op {
                Op::If => {
                    let place = func.result_place(flag);
                    let [a, b] = [0, 1]
                        .map(|side| func[inst].regions[side])
                        .map(|side| self.trace(func[side].yields[place], side, found));
                    a.filter(|_| a == b)?
                }
                Op::For | Op::While => {
                    let carried = func.carried(inst, func.result_place(flag));
                    (self.trace(carried.next, func.body_of(inst), found)? == carried.param)
                        .then_some(carried.initial)?
                }
                _ => {
                    found.push(inst);
                    self.claims.iter().find_map(|claim| claim.raises(func, inst))?
                }
            };
        }
        Some(flag)
    }

    /// Whether a load is only compared, with the same outcome for both of these values.
    fn is_blind(&self, ranges: &mut Ranges, load: InstId, values: [ValueId; 2]) -> bool {
        let (func, seen) = (self.func, self.func[load].results[0]);
        self.users(seen).iter().all(|&user| {
            let Inst { op: Op::Compare(op), args, .. } = &func[user] else { return false };
            let limit = args[usize::from(args[0] == seen)];
            let side = |value| match () {
                () if ranges.ordered(func, value, limit, 1) => Some(false),
                () => ranges.ordered(func, limit, value, 1).then_some(true),
            };
            func.ty(seen).is_int()
                && self.is_fixed(limit)
                && matches!(values.map(side), [Some(a), Some(b)] if a == b || matches!(op, Compare::Eq | Compare::Ne))
        })
    }
}
