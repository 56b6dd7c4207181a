//! Chooses among two ways to compute each of some values, by how many instructions stay alive.

use crate::ir::*;

/// Keeps the cheaper of each value and its alternative, which stands before it, and removes what is then unused.
pub(super) fn keep_cheaper(
    func: &mut Function,
    kernel: InstId,
    alternatives: &FastMap<ValueId, ValueId>,
    mut uses: Uses,
) {
    let mut ledger = Ledger { func, kernel, alternatives, taken: FastSet::default(), uses: &mut uses };
    // A word is still taken apart while any one of its users wants scalars, so first they all change at once.
    let roots = || alternatives.keys().copied();
    let mut change: i64 = roots().map(|root| ledger.toggle(root)).sum();
    change += roots().map(|root| ledger.toggle_if(root, |change| change <= 0)).sum::<i64>();
    if change >= 0 {
        ledger.taken.clone().into_iter().for_each(|root| _ = ledger.toggle(root));
    }
    roots().for_each(|root| _ = ledger.toggle_if(root, |change| change < 0));
    let taken = ledger.taken;
    let mut map = ValueMap::default();
    func.rewrite_region(func.body_of(kernel), |b, inst| {
        let result = *b.func[inst].results.first().filter(|_| b.func[inst].op.is_pure())?;
        if taken.contains(&result) {
            map.set(result, map.get(alternatives[&result]));
        }
        (map.contains(result) || uses[result] == 0).then(|| [map.get(result)].into())
    });
}

pub(super) type Uses = SideTable<ValueId, u32>;

pub(super) fn count_uses(func: &Function, kernel: InstId) -> Uses {
    let mut uses = Uses::default();
    func.walk_insts(&[kernel]).flat_map(|inst| func.uses(inst)).for_each(|value| uses[value] += 1);
    uses
}

struct Ledger<'a> {
    func: &'a Function,
    kernel: InstId,
    alternatives: &'a FastMap<ValueId, ValueId>,
    /// The values that are computed by their alternatives.
    taken: FastSet<ValueId>,
    /// By the instructions that are alive.
    uses: &'a mut Uses,
}

impl Ledger<'_> {
    /// Changes to the other way of computing a value, and gives the change in cost.
    fn toggle(&mut self, root: ValueId) -> i64 {
        let (old_cost, old) = self.computation(root);
        if !self.taken.swap_remove(&root) {
            self.taken.insert(root);
        }
        let (new_cost, new) = self.computation(root);
        if self.uses[root] == 0 { 0 } else { new_cost + self.count(new, true) - old_cost - self.count(old, false) }
    }

    fn toggle_if(&mut self, root: ValueId, is_good: impl Fn(i64) -> bool) -> i64 {
        let change = self.toggle(root);
        if is_good(change) { change } else { change + self.toggle(root) }
    }

    /// Adds or takes away a use of each value, and gives the cost of what this brings to life or kills.
    fn count(&mut self, mut pending: Values, adds: bool) -> i64 {
        let mut total = 0;
        while let Some(value) = pending.pop() {
            let before = self.uses[value];
            self.uses[value] = if adds { before + 1 } else { before - 1 };
            if before == 0 || self.uses[value] == 0 {
                let (cost, operands) = self.computation(value);
                total += cost;
                pending.extend(operands);
            }
        }
        total
    }

    /// The cost and the operands of a value, unless it is there whether it is used or not.
    fn computation(&self, value: ValueId) -> (i64, Values) {
        let func = self.func;
        match func.def_inst(value).filter(|&inst| func[inst].op.is_pure() && func.is_defined_in(value, self.kernel)) {
            _ if self.taken.contains(&value) => (0, [self.alternatives[&value]].into()),
            Some(inst) => (cost(func, inst).into(), func[inst].args.clone()),
            None => (0, Values::new()),
        }
    }
}

fn cost(func: &Function, inst: InstId) -> u32 {
    let Inst { op, args, results, .. } = &func[inst];
    let (from, to) = (func.ty(args[0]), func.ty(results[0]));
    match op {
        _ if args.iter().all(|&arg| func.as_const(arg).is_some()) => 0,
        // A GPU takes a field from a word in one instruction, and holds it already widened.
        Op::Cast if from.is_int() && to.is_int() => {
            u32::from(to.bits() < from.bits() && !matches!(func.def_op(args[0]), Some((Op::Binary(Binary::Shr), _))))
        }
        Op::Binary(Binary::SaturatingAdd | Binary::SaturatingSub) => 2,
        _ => op.cost(),
    }
}
