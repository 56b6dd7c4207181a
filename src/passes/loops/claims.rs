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

struct Claim {
    array: ValueId,
    /// To the array, and to others of its shape at the same place. They are all that their branch does.
    stores: Vec<InstId>,
}

/// Gives the loop that stores.
pub fn defer_claims(func: &mut Function, inst: InstId) -> Outcome<InstId> {
    let claim = find_claim(func, inst).ok_or_else(|| refusal(func, inst, "its rounds do not just claim elements"))?;
    let trusted: Values = claim.stores.iter().map(|&store| func[store].args[0]).collect();
    prove(func, inst, Allowed { trusted: &trusted, ..Allowed::default() })?;

    let stored: Vec<_> = claim.stores.iter().map(|&store| (func[store].args[0], stored_value(func, store))).collect();
    let shape = func.shape(claim.array).to_vec();
    let (mut marks, mut storing) = (claim.array, inst);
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
    let (&mark, rest) = claim.stores.split_first().expect("a claim stores");
    let (last, yes) = (func[mark].args.len() - 1, func.constant(Const::int(Scalar::Bool, 1)));
    (func[mark].op, func[mark].args[0], func[mark].args[last]) = (Op::Update(Binary::Or), marks, yes);
    rest.iter().for_each(|&store| func.remove(store));
    Ok(storing)
}

fn stored_value(func: &Function, store: InstId) -> ValueId {
    *func[store].args.last().expect("a store has a value")
}

fn find_claim(func: &Function, inst: InstId) -> Option<Claim> {
    let index = func.is_counted(inst).then(|| func[func.body_of(inst)].params[0])?;
    let mut users: FastMap<ValueId, Vec<InstId>> = FastMap::default();
    for user in func.walk_insts(&[inst]) {
        func.uses(user).for_each(|value| users.entry(value).or_default().push(user));
    }
    let scope = Scope { func, inst, users };
    conflicts(func, inst, index).into_iter().find_map(|conflict| scope.claim(conflict.array, conflict.write))
}

struct Scope<'f> {
    func: &'f Function,
    inst: InstId,
    users: FastMap<ValueId, Vec<InstId>>,
}

impl Scope<'_> {
    fn users(&self, value: ValueId) -> &[InstId] {
        self.users.get(&value).map_or(&[], Vec::as_slice)
    }

    fn is_fixed(&self, value: ValueId) -> bool {
        !self.func.is_defined_in(value, self.inst)
    }

    fn claim(&self, array: ValueId, store: InstId) -> Option<Claim> {
        let func = self.func;
        let branch = func.ancestors(store).next().filter(|&branch| func[branch].op == Op::If)?;
        let [then, otherwise] = [0, 1].map(|side| &func[func[branch].regions[side]].insts);
        (func[branch].results.is_empty() && otherwise.is_empty() && !func.shape(array).is_empty()).then_some(())?;

        let accesses: Vec<Access> = all_accesses(func, &[self.inst]).collect();
        let place = accesses.iter().find(|access| access.inst == store)?.indices;
        let is_alike = |&other: &InstId| {
            let Inst { op, args, .. } = &func[other];
            let is_alone = |access: &Access| {
                access.array != args[0] || access.inst == other || other == store && func[access.inst].op == Op::Load
            };
            *op == Op::Store
                && args[1..args.len() - 1] == *place
                && self.is_fixed(args[0])
                && self.is_fixed(stored_value(func, other))
                && func.shape(args[0]) == func.shape(array)
                && accesses.iter().all(is_alone)
        };
        let is_harmless = |load: &Access| {
            let seen = func[load.inst].results[0];
            load.indices == place && self.only_decides(seen, branch)
        };
        then.iter().all(is_alike).then_some(())?;
        let loads = accesses.iter().filter(|access| access.array == array && access.inst != store);
        let (own, others): (Vec<&Access>, Vec<&Access>) = loads.partition(|load| is_harmless(load));
        let old = func[own.first()?.inst].results[0];
        let mut ranges = Ranges::at(func, store);
        let is_blind = |load: &&Access| self.is_blind(&mut ranges, load.inst, [old, stored_value(func, store)]);
        others.iter().all(is_blind).then(|| Claim { array, stores: then.clone() })
    }

    /// Whether a value does nothing but decide the branch, and raise flags where that is taken.
    fn only_decides(&self, mut value: ValueId, branch: InstId) -> bool {
        let func = self.func;
        while value != func[branch].args[0] {
            match *self.users(value) {
                [user] if func[user].op.is_pure() => value = func[user].results[0],
                _ => return false,
            }
        }
        self.users(value).iter().all(|&user| {
            let Inst { op, args, parent, results, .. } = &func[user];
            user == branch
                || *op == Op::Binary(Binary::Or)
                    && *parent == func[branch].parent
                    && self.is_flag(user, args[usize::from(args[0] == value)], results[0])
        })
    }

    /// Whether `before` and `after` are one value that the loop carries, which nothing but `inst` changes.
    fn is_flag(&self, inst: InstId, mut before: ValueId, mut after: ValueId) -> bool {
        let func = self.func;
        for (inner, outer) in std::iter::once(inst).chain(func.ancestors(inst)).zip(func.ancestors(inst)) {
            let step = match func[outer].op {
                Op::If => {
                    let other = func[outer].regions[usize::from(func[outer].regions[0] == func[inner].parent)];
                    let pairs = func[func[inner].parent].yields.iter().zip(&func[other].yields);
                    let found = pairs.zip(&func[outer].results).find(|&(pair, _)| pair == (&after, &before));
                    found.map(|(_, &result)| (before, result))
                }
                Op::For | Op::While => {
                    let found = func.all_carried(outer).into_iter().find(|it| (it.param, it.next) == (before, after));
                    found.map(|carried| (carried.initial, carried.result))
                }
                _ => None,
            };
            match step {
                Some(step) if outer != self.inst => (before, after) = step,
                _ => return step.is_some(),
            }
        }
        false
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
