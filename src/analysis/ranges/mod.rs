//! What is known of integers at a point of a function: symbolic in the sizes, and aware of wrapping.
//!
//! A walk calls [`Ranges::enter`] and [`Ranges::leave`] around each region and [`Ranges::pass`] after each instruction;
//! [`walk_with_ranges`] and [`Ranges::at`] do that. Answers hold where the walk stands, for the values visible there.

mod floats;
mod linear;
mod solver;
mod values;

use tine_vulkan::plan::MAX_LENGTH;

pub use self::linear::{AtomId, Linear};
pub use self::solver::{Atom, Interval, Solver};
use crate::ir::*;

/// [`Ranges::at`] learns this many lengths of sizes whether it needs them or not. All would take quadratic time.
const FIRST_LENGTHS: usize = 32;
const MOST_USED_VALUES: usize = 256;

/// A value as a sum, and bounds on it that may be tighter than those of the sum's terms.
#[derive(Clone, Debug)]
struct Known {
    sum: Linear,
    interval: Interval,
}

#[derive(Default)]
pub struct Ranges {
    pub solver: Solver,
    /// These may rest on facts, so they are cut back when a region is left.
    known: FastMap<ValueId, Known>,
    truths: FastMap<ValueId, bool>,
    /// For a value that may have wrapped, what it would be if it had not.
    congruent: FastMap<ValueId, Linear>,
    loop_depth: u32,
    recursion: u32,
    /// What is known without entering any region, for the operands of shuffles.
    any_lane: Option<Box<Ranges>>,
    is_for_any_lane: bool,
}

/// What was known before a region was entered.
pub struct Mark {
    solver: usize,
    known: usize,
    truths: usize,
    congruent: usize,
    loop_depth: u32,
}

/// Shows every instruction to `visit`, before those that it holds, with what is known there.
pub fn walk_with_ranges(func: &Function, mut visit: impl FnMut(&mut Ranges, InstId)) {
    Ranges::new(func).walk(func, func.body, &mut visit);
}

impl Ranges {
    /// What is known at the start of the function.
    pub fn new(func: &Function) -> Ranges {
        let mut ranges = Ranges::default();
        for (place, &param) in func[func.body].params.iter().enumerate().filter(|(_, param)| func.ty(**param).is_int())
        {
            let known = if place < func.size_count { (0, MAX_LENGTH.into()) } else { func.ty(param).int_range() };
            ranges.solver.intern(Atom::Value(param), known);
        }
        ranges
    }

    /// What is known just before this instruction. Of the lengths, it learns the first few and those that it uses.
    pub fn at(func: &Function, inst: InstId) -> Ranges {
        let mut ranges = Ranges::new(func);
        let path: Vec<InstId> = std::iter::once(inst).chain(func.ancestors(inst)).collect();
        let (mut lengths, mut used) = (0, None);
        let mut is_wanted = |&other: &InstId| {
            let Op::Check(Check::Length(_)) = func[other].op else { return true };
            let is_of_sizes = is_of_sizes(func, func[other].args[0]);
            lengths += usize::from(is_of_sizes);
            is_of_sizes && lengths <= FIRST_LENGTHS
                || used.get_or_insert_with(|| used_values(func, &path)).contains(&func[other].args[0])
        };
        for &step in path.iter().rev() {
            let region = func[step].parent;
            if func[region].owner.is_some() {
                ranges.enter(func, region);
            }
            let earlier = func[region].insts.iter().copied().take_while(|&other| other != step);
            let checks = earlier.filter(|&other| matches!(func[other].op, Op::Check(_)));
            checks.filter(&mut is_wanted).for_each(|other| ranges.pass(func, other));
        }
        ranges
    }

    /// Goes on from the start of a region that was just entered.
    pub fn walk(&mut self, func: &Function, region: RegionId, visit: &mut impl FnMut(&mut Ranges, InstId)) {
        for &inst in &func[region].insts {
            visit(self, inst);
            for &inner in &func[inst].regions {
                let mark = self.enter(func, inner);
                self.walk(func, inner, visit);
                self.leave(mark);
            }
            self.pass(func, inst);
        }
    }

    pub fn mark(&self) -> Mark {
        let (known, truths) = (self.known.len(), self.truths.len());
        Mark { solver: self.solver.mark(), known, truths, congruent: self.congruent.len(), loop_depth: self.loop_depth }
    }

    /// Learns what holds within a region.
    pub fn enter(&mut self, func: &Function, region: RegionId) -> Mark {
        let mark = self.mark();
        let owner = &func[func[region].owner.expect("the outermost region is not entered")];
        let params = &func[region].params;
        self.loop_depth += u32::from(owner.op != Op::If);
        match &owner.op {
            Op::If => self.assume(func, owner.args[0], region == owner.regions[0]),
            Op::For | Op::Fork(_) | Op::Kernel(_) => {
                let indices = if matches!(owner.op, Op::Fork(_)) { params.len() } else { 1 };
                let counts: Vec<Linear> = owner.args[..indices].iter().map(|&count| self.sum(func, count)).collect();
                params.iter().zip(counts).for_each(|(&index, count)| self.assume_index(index, count));
                if let Op::Kernel(kernel) = &owner.op {
                    self.assume_index(params[1], Linear::constant(kernel.group_size.into()));
                }
            }
            _ => {}
        }
        mark
    }

    /// Learns that a value lies in `0..count`.
    pub fn assume_index(&mut self, index: ValueId, count: Linear) {
        let index = self.solver.intern(Atom::Value(index), Scalar::I32.int_range());
        self.solver.narrow(index, (0, i128::from(i32::MAX) - 1));
        let index = Linear::atom(index);
        self.solver.assume(count.clone() + -1);
        self.solver.assume(&count - &index + -1);
    }

    pub fn leave(&mut self, mark: Mark) {
        self.solver.rewind(mark.solver);
        self.known.truncate(mark.known);
        self.truths.truncate(mark.truths);
        self.congruent.truncate(mark.congruent);
        self.loop_depth = mark.loop_depth;
    }

    /// Learns what holds after an instruction.
    ///
    /// Within loops only checks of lengths teach anything. A pass may then run part of a loop's body by itself, with
    /// only the checks on the indices that this part uses.
    pub fn pass(&mut self, func: &Function, inst: InstId) {
        let (Op::Check(check), args) = (&func[inst].op, &func[inst].args) else { return };
        match check {
            Check::Assert(_) if self.loop_depth == 0 => self.assume(func, args[0], true),
            Check::Divisor if self.loop_depth == 0 => {
                let divisor = self.sum(func, args[0]);
                self.assume_not_zero(&divisor);
            }
            Check::Bounds if self.loop_depth > 0 => {}
            Check::Bounds | Check::Length(_) => {
                for fact in self.conditions(func, inst).into_iter().flatten() {
                    self.solver.assume(fact);
                }
            }
            _ => {}
        }
    }

    /// The two sums that a check of bounds or of a length wants not to be negative.
    fn conditions(&mut self, func: &Function, check: InstId) -> Option<[Linear; 2]> {
        let args = &func[check].args;
        let (value, limit) = match (&func[check].op, func.def_op(args[0])) {
            (Op::Check(Check::Bounds), _) => (self.sum(func, args[0]), self.sum(func, args[1]) + -1),
            (_, Some((Op::Length(length), sizes))) => {
                (self.exact_length(func, length, sizes)?, Linear::constant(MAX_LENGTH.into()))
            }
            _ => (self.sum(func, args[0]), Linear::constant(MAX_LENGTH.into())),
        };
        Some([&limit - &value, value])
    }

    /// Whether a `Check` or a `Report` is sure to find nothing wrong.
    pub fn passes(&mut self, func: &Function, inst: InstId) -> bool {
        let args = &func[inst].args;
        match func[inst].op {
            Op::Check(Check::Bounds) => self.in_bounds(func, args[0], args[1]),
            Op::Check(Check::Divisor) => self.is_not_zero(func, args[0]),
            Op::Check(Check::Assert(_)) => self.decide(func, args[0]) == Some(true),
            Op::Check(Check::Length(_)) => {
                self.conditions(func, inst).is_some_and(|wanted| wanted.iter().all(|sum| self.solver.proves(sum)))
            }
            _ => false,
        }
    }

    pub fn in_bounds(&mut self, func: &Function, index: ValueId, length: ValueId) -> bool {
        self.at_least(func, index, 0) && self.ordered(func, index, length, 1)
    }

    /// Whether a quotient is sure to be 0 or to be 1, as in the interior of an image whose borders wrap around.
    pub fn turns(&mut self, func: &Function, dividend: ValueId, divisor: ValueId) -> Option<u32> {
        if self.in_bounds(func, dividend, divisor) {
            return Some(0);
        }
        let (dividend, divisor) = (self.sum(func, dividend), self.sum(func, divisor));
        let rest = &dividend - &divisor;
        (self.solver.proves(&rest) && self.solver.proves(&(&divisor - &rest + -1))).then_some(1)
    }

    /// Whether these indices are all in bounds.
    pub fn covers(&mut self, func: &Function, array: ValueId, indices: &[ValueId]) -> bool {
        indices.iter().zip(func.shape(array)).all(|(&index, &length)| self.in_bounds(func, index, length))
    }

    pub fn at_least(&mut self, func: &Function, value: ValueId, least: i128) -> bool {
        let known = self.known(func, value);
        known.interval.0 >= least || known.interval.1 >= least && self.solver.proves(&(known.sum + -least))
    }

    pub fn at_most(&mut self, func: &Function, value: ValueId, most: i128) -> bool {
        let known = self.known(func, value);
        known.interval.1 <= most || known.interval.0 <= most && self.solver.proves(&(-&known.sum + most))
    }

    pub fn is_not_zero(&mut self, func: &Function, value: ValueId) -> bool {
        self.at_least(func, value, 1) || self.at_most(func, value, -1)
    }

    /// Whether `a + gap <= b`.
    pub fn ordered(&mut self, func: &Function, a: ValueId, b: ValueId, gap: i128) -> bool {
        let (a, b) = (self.known(func, a), self.known(func, b));
        a.interval.1 + gap <= b.interval.0
            || a.interval.0 + gap <= b.interval.1 && self.solver.proves(&(&b.sum - &a.sum + -gap))
    }

    /// Bounds on an integer or a `bool`.
    pub fn interval(&mut self, func: &Function, value: ValueId) -> Interval {
        self.known(func, value).interval
    }

    /// An integer as a sum that is exactly equal to it.
    pub fn sum(&mut self, func: &Function, value: ValueId) -> Linear {
        self.known(func, value).sum
    }

    /// The value of a `bool`, if it is known.
    pub fn decide(&mut self, func: &Function, test: ValueId) -> Option<bool> {
        if let Some(known) = func.as_int(test).map(|value| value != 0).or(self.truths.get(&test).copied()) {
            return Some(known);
        }
        let (&Op::Compare(op), &[a, b]) = func.def_op(test)? else { return None };
        if func.ty(a).is_float() {
            return None;
        }
        let gap = i128::from(op == Compare::Lt);
        match op {
            Compare::Lt | Compare::Le if self.ordered(func, a, b, gap) => Some(true),
            Compare::Lt | Compare::Le => self.ordered(func, b, a, 1 - gap).then_some(false),
            _ if self.ordered(func, a, b, 1) || self.ordered(func, b, a, 1) => Some(op == Compare::Ne),
            _ => (self.ordered(func, a, b, 0) && self.ordered(func, b, a, 0)).then_some(op == Compare::Eq),
        }
    }

    /// Learns that a `bool` has this value.
    pub fn assume(&mut self, func: &Function, test: ValueId, truth: bool) {
        for (test, truth) in implied_tests(func, test, truth) {
            self.truths.entry(test).or_insert(truth);
            for fact in self.facts_of(func, test, truth) {
                self.solver.assume(fact);
            }
        }
    }

    /// The sums that are not negative where a comparison has this outcome.
    fn facts_of(&mut self, func: &Function, test: ValueId, truth: bool) -> Vec<Linear> {
        let Some((&Op::Compare(op), &[a, b])) = func.def_op(test) else { return Vec::new() };
        if func.ty(a).is_float() {
            return Vec::new();
        }
        let gap = &self.sum(func, b) - &self.sum(func, a);
        match (op, truth) {
            (Compare::Lt, true) => vec![gap + -1],
            (Compare::Le, true) => vec![gap],
            (Compare::Lt, false) => vec![-&gap],
            (Compare::Le, false) => vec![-&gap + -1],
            (Compare::Eq, true) | (Compare::Ne, false) => vec![-&gap, gap],
            _ => self.beyond_zero(&gap).into_iter().collect(),
        }
    }

    fn assume_not_zero(&mut self, sum: &Linear) {
        if let Some(fact) = self.beyond_zero(sum) {
            self.solver.assume(fact);
        }
    }

    /// What follows from a sum not being zero, if it is known to lie on one side of zero.
    fn beyond_zero(&mut self, sum: &Linear) -> Option<Linear> {
        [sum.clone(), -sum].into_iter().find(|side| self.solver.proves(side)).map(|side| side + -1)
    }
}

/// Whether a length says something of the sizes themselves. The grid of a fused kernel does not, and is slow to learn.
fn is_of_sizes(func: &Function, length: ValueId) -> bool {
    let is_size = |&value: &ValueId| func.def_op(value).is_none_or(|(op, _)| matches!(op, Op::Length(_)));
    func.def_op(length).is_none_or(|(_, operands)| operands.iter().all(is_size))
}

/// The values from which the first instruction of the path is computed, and the operands of the others, nearest first.
fn used_values(func: &Function, path: &[InstId]) -> FastSet<ValueId> {
    let mut used = func.free_values(path[0]);
    used.extend(path.iter().flat_map(|&step| func[step].args.iter().copied()));
    for next in 0..used.len() + MOST_USED_VALUES {
        let Some(&value) = used.get_index(next) else { break };
        used.extend(func.def_inst(value).into_iter().flat_map(|inst| func[inst].args.iter().copied()));
    }
    used
}

/// The `bool`s whose values follow from this one's, itself included.
pub fn implied_tests(func: &Function, test: ValueId, truth: bool) -> Vec<(ValueId, bool)> {
    nearest_implied_tests(func, test, truth, 128)
}

/// As [`implied_tests`], until there are at least `enough`.
fn nearest_implied_tests(func: &Function, test: ValueId, truth: bool, enough: usize) -> Vec<(ValueId, bool)> {
    let mut implied = vec![(test, truth)];
    for next in 0..64 {
        let Some(&(test, truth)) = implied.get(next).filter(|_| implied.len() < enough) else { break };
        match (func.def_op(test), func.choice(test)) {
            (Some((Op::Unary(Unary::Not), &[x])), _) => implied.push((x, !truth)),
            (Some((Op::Binary(op), &[a, b])), _) if *op == if truth { Binary::And } else { Binary::Or } => {
                implied.extend([(a, truth), (b, truth)]);
            }
            (_, Some([inner, a, b])) => {
                let ruled_out = |arm| func.as_int(arm) == Some(i128::from(!truth));
                if ruled_out(b) {
                    implied.extend([(inner, true), (a, truth)]);
                } else if ruled_out(a) {
                    implied.extend([(inner, false), (b, truth)]);
                }
            }
            _ => {}
        }
    }
    implied
}
