//! Branches and loops.

use super::Simplifier;
use crate::analysis::effects::is_constant;
use crate::analysis::ranges::implied_tests;
use crate::ir::*;

impl Simplifier {
    pub(super) fn branch(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        if self.rules.control {
            if let Some((Op::Unary(Unary::Not), &[test])) = b.func.def_op(b.func[inst].args[0]) {
                b.func[inst].args[0] = test;
                b.func[inst].regions.reverse();
            }
            if let Some(truth) = self.ranges.decide(b.func, b.func[inst].args[0]) {
                return Some(self.absorb(b, b.func[inst].regions[usize::from(!truth)]));
            }
        }
        let (test, arms) = (b.func[inst].args[0], [b.func[inst].regions[0], b.func[inst].regions[1]]);
        b.push(inst);
        arms.into_iter().for_each(|arm| self.nested(b.func, arm));
        if self.should_predicate(b.func, inst) {
            b.func[b.region].insts.pop();
            // The two sides may now share work, which the next walk finds.
            self.changes.reshaped = true;
            for inner in arms.map(|arm| std::mem::take(&mut b.func[arm].insts)).concat() {
                b.push(inner);
            }
            let yields = b.func[arms[0]].yields.clone().into_iter().zip(b.func[arms[1]].yields.clone());
            return Some(yields.map(|(x, y)| self.make(b, inst, Op::Select, &[test, x, y], b.func.ty(x))).collect());
        }
        let mut keep = Vec::new();
        for result in b.func[inst].results.clone() {
            let [_, x, y] = b.func.choice(result).expect("an `If` gives it");
            let outside = !b.func.is_defined_in(x, inst) && !b.func.is_defined_in(y, inst);
            keep.push(!(outside && (self.rules.predicate.is_some() || self.rules.phis && x == y)));
            if keep.last() == Some(&false) {
                let value = if x == y { x } else { self.make(b, inst, Op::Select, &[test, x, y], b.func.ty(x)) };
                self.map.set(result, value);
                self.changes.any = true;
            }
        }
        b.func.retain_results(inst, &keep);
        None
    }

    fn should_predicate(&mut self, func: &Function, branch: InstId) -> bool {
        let Some(mut budget) = self.rules.predicate else { return false };
        // A test such as `found || a[i] == x` is worth a load, since without its branch it is a reduction.
        let gives_test = func.types(&func[branch].results)[..] == [Scalar::Bool];
        func[branch].regions.iter().flat_map(|&arm| &func[arm].insts).all(|&inst| {
            let Inst { op, args, .. } = &func[inst];
            let is_safe = match op {
                Op::Load => {
                    gives_test
                        && !args.iter().any(|&arg| func.is_defined_in(arg, branch))
                        && self.is_settled(func, args[0], branch)
                        && self.ranges.covers(func, args[0], &args[1..])
                }
                _ => op.is_pure(),
            };
            is_safe && budget.checked_sub(op.cost()).map(|left| budget = left).is_some()
        })
    }

    /// Whether no loop around this instruction writes the array, so that one more load cannot make a dependence.
    fn is_settled(&self, func: &Function, array: ValueId, inst: InstId) -> bool {
        let outermost = func.ancestors(inst).filter(|&outer| func[outer].op != Op::If).last();
        func.array(array).is_some_and(is_constant)
            || outermost.is_some_and(|outer| {
                let last_write = self.writes.get(&array).map_or(0, |writes| writes.last);
                !func.is_defined_in(array, outer) && last_write < self.outermost_loop_start
            })
    }

    pub(super) fn repetition(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        if self.rules.control
            && let Some(values) = self.straighten(b, inst)
        {
            return Some(values);
        }
        let is_sequential = matches!(b.func[inst].op, Op::For | Op::While);
        if is_sequential && self.rules.phis {
            self.drop_steady_values(b.func, inst);
        }
        b.push(inst);
        self.note_writes(b.func, inst);
        if b.func.ancestors(inst).all(|outer| b.func[outer].op == Op::If) {
            self.outermost_loop_start = self.clock;
        }
        let body = b.func.body_of(inst);
        self.nested(b.func, body);
        self.note_writes(b.func, inst);
        if is_sequential {
            let is_steady = |carried: &Carried| carried.next == carried.param || carried.next == carried.initial;
            self.changes.reshaped |= b.func.as_int(b.func[body].yields[0]) == Some(0) && self.runs(b.func, inst)
                || b.func.all_carried(inst).iter().any(|carried| is_steady(carried) && carried.next != carried.initial);
        }
        None
    }

    /// Whether a sequential loop is sure to run its first round.
    fn runs(&mut self, func: &Function, inst: InstId) -> bool {
        func[inst].op == Op::While || self.ranges.at_least(func, func[inst].args[0], 1)
    }

    /// Replaces a loop of no round, or a sequential one of one round.
    fn straighten(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        let Inst { op, args, results, .. } = b.func[inst].clone();
        let (counts, initial) = args.split_at(args.len() - results.len());
        if counts.iter().any(|&count| self.ranges.at_most(b.func, count, 0)) {
            return Some(initial.into());
        }
        let body = b.func.body_of(inst);
        let stops = |b: &Builder| b.func.as_int(b.func[body].yields[0]) == Some(0);
        let once = matches!(op, Op::For | Op::While)
            && (stops(b) || counts.first().is_some_and(|&count| self.ranges.at_most(b.func, count, 1)))
            && self.runs(b.func, inst);
        once.then(|| {
            let first: Values = counts.iter().map(|_| b.i32(0)).chain(initial.iter().copied()).collect();
            self.map.set_all(&b.func[body].params, &first);
            self.absorb(b, body)[1..].into()
        })
    }

    /// Stops carrying what never changes, and reads a flag that changes only as the loop ends as its first value.
    fn drop_steady_values(&mut self, func: &mut Function, inst: InstId) {
        let going_on = implied_tests(func, func[func.body_of(inst)].yields[0], true);
        let mut keep = Vec::new();
        for Carried { initial, param, next, result } in func.all_carried(inst) {
            let is_steady = next == param || self.map.get(next) == initial;
            if is_steady || func.as_int(initial).is_some_and(|first| going_on.contains(&(next, first != 0))) {
                self.map.set(param, initial);
            }
            if is_steady {
                self.map.set(result, initial);
                self.changes.any = true;
            }
            keep.push(!is_steady);
        }
        func.retain_results(inst, &keep);
    }
}
