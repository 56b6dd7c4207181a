//! What each operation says of its result.

use tine_vulkan::plan::{EXCESSIVE_LENGTH, Expr, MAX_LENGTH, Operator, UNDEFINED_LENGTH};

use super::floats::truncated;
use super::solver::multiply;
use super::{Atom, Interval, Known, Linear, Ranges, nearest_implied_tests};
use crate::ir::*;

/// How far a question about one value is followed through values that nothing has asked about yet.
const MAX_RECURSION: u32 = 48;
/// Every sum is tested for overflow, and the proofs that exist are short.
const OVERFLOW_EFFORT: u32 = 24;
/// How many of the tests that hold on one side of a choice are kept with that side's value.
const TESTS_OF_A_CASE: usize = 8;

/// An exact result before it wraps. The sum is lacking where none describes it.
type Exact = (Option<Linear>, Interval);

impl Ranges {
    pub(super) fn known(&mut self, func: &Function, value: ValueId) -> Known {
        if let Some(constant) = func.as_int(value) {
            return Known { sum: Linear::constant(constant), interval: (constant, constant) };
        }
        let known = match self.known.get(&value) {
            Some(known) => known.clone(),
            None => {
                self.recursion += 1;
                let known = self.derive(func, value);
                self.recursion -= 1;
                // More is known of a length once its check has passed.
                if !matches!(func.def_op(value), Some((Op::Length(_), _))) {
                    self.known.insert(value, known.clone());
                }
                known
            }
        };
        Known { interval: meet(known.interval, self.solver.interval(&known.sum)), sum: known.sum }
    }

    fn derive(&mut self, func: &Function, value: ValueId) -> Known {
        let whole = func.ty(value).int_range();
        if let Some(sum) = self.congruent_sum(func, value) {
            let interval = self.solver.interval(&sum);
            if self.fits(&sum, interval, whole) {
                return Known { sum, interval: meet(interval, whole) };
            }
            self.congruent.insert(value, sum);
        }
        let follows = func.ty(value).is_int() || matches!(func.def_op(value), Some((Op::Cast, _)));
        let exact = if follows && self.recursion <= MAX_RECURSION { self.exact(func, value) } else { None };
        let (sum, interval) = exact.unwrap_or((None, whole));
        if let Some(sum) = sum.filter(Linear::is_tame) {
            if self.fits(&sum, interval, whole) {
                return Known { sum, interval: meet(interval, whole) };
            }
            // An unsigned `x - 1` is `x + MAX`, which wraps exactly once unless `x` is 0.
            let turn = whole.1 - whole.0 + 1;
            let (wrapped, lower) =
                (sum.clone() + -turn, (interval.0.saturating_sub(turn), interval.1.saturating_sub(turn)));
            if whole.0 == 0
                && func.ty(value).is_int()
                && sum.constant > whole.1 / 2
                && self.fits(&wrapped, lower, whole)
            {
                return Known { sum: wrapped, interval: meet(lower, whole) };
            }
            self.congruent.entry(value).or_insert(sum);
        } else if meet(interval, whole) == interval {
            let atom = self.solver.intern(Atom::Value(value), whole);
            self.solver.narrow(atom, interval);
            self.relate(func, value, &Linear::atom(atom));
            return Known { sum: Linear::atom(atom), interval };
        }
        Known { sum: Linear::atom(self.solver.intern(Atom::Value(value), whole)), interval: whole }
    }

    /// A sum or a difference with an operand that may have wrapped, as if none had. If that fits, the wraps cancel.
    fn congruent_sum(&mut self, func: &Function, value: ValueId) -> Option<Linear> {
        let (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) = func.def_op(value)? else { return None };
        (self.recursion <= MAX_RECURSION).then_some(())?;
        let [x, y] = [a, b].map(|operand| self.sum(func, operand));
        let [p, q] = [a, b].map(|operand| self.congruent.get(&operand));
        p.or(q)?;
        Some(p.unwrap_or(&x).plus_scaled(if *op == Binary::Add { 1 } else { -1 }, q.unwrap_or(&y)))
            .filter(Linear::is_tame)
    }

    fn fits(&mut self, sum: &Linear, interval: Interval, (least, most): Interval) -> bool {
        (interval.0 >= least || self.solver.proves_within(&(sum.clone() + -least), OVERFLOW_EFFORT))
            && (interval.1 <= most || self.solver.proves_within(&(-sum + most), OVERFLOW_EFFORT))
    }

    /// Learns how a value that no sum describes compares with its operands.
    fn relate(&mut self, func: &Function, value: ValueId, atom: &Linear) {
        let Some((&Op::Binary(op), &[a, b])) = func.def_op(value) else { return };
        let limits = match op {
            _ if self.recursion > MAX_RECURSION => return,
            Binary::Rem if self.at_least(func, b, 1) => {
                let most = self.sum(func, b) + -1;
                self.solver.assume(atom + &most);
                [Some(most), None]
            }
            Binary::And => [a, b].map(|side| self.at_least(func, side, 0).then(|| self.sum(func, side))),
            Binary::Div | Binary::Shr if self.at_least(func, a, 0) => [Some(self.sum(func, a)), None],
            _ => return,
        };
        limits.into_iter().flatten().for_each(|limit| self.solver.assume(&limit - atom));
    }

    fn exact(&mut self, func: &Function, value: ValueId) -> Option<Exact> {
        let ty = func.ty(value);
        if let Some(choice) = func.choice(value) {
            return Some(self.exact_choice(func, value, choice));
        }
        Some(match func.def_op(value)? {
            (Op::Cast | Op::Bitcast, &[x]) if !func.ty(x).is_float() => self.known(func, x).into(),
            (Op::Shuffle, &[x, _]) => (None, self.interval_in_any_lane(func, x)),
            (Op::Cast, &[x]) => (None, saturated(truncated(func, x), ty.int_range())),
            (Op::Unary(op @ (Unary::Neg | Unary::Not | Unary::Abs)), &[x]) => {
                let x = self.known(func, x);
                let offset = if *op != Unary::Not { 0 } else { ty.int_range().0 + ty.int_range().1 };
                let negated = Known { sum: -&x.sum + offset, interval: (offset - x.interval.1, offset - x.interval.0) };
                if *op != Unary::Abs {
                    return Some(negated.into());
                }
                let magnitude = self.extremum(Binary::Max, x, negated);
                (Some(magnitude.sum), (magnitude.interval.0.max(0), magnitude.interval.1))
            }
            (Op::Unary(Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros), _) => {
                (None, (0, ty.bits().into()))
            }
            (&Op::Binary(op), &[a, b]) => {
                let (a, b) = (self.known(func, a), self.known(func, b));
                self.exact_binary(op, ty, a, b)?
            }
            (Op::Length(length), sizes) => {
                let valid = (0, MAX_LENGTH.into());
                let exact = self.exact_length(func, length, sizes);
                match exact.filter(|sum| self.fits(sum, self.solver.interval(sum), valid)) {
                    Some(sum) => (Some(sum), valid),
                    None => (None, (UNDEFINED_LENGTH.into(), EXCESSIVE_LENGTH.into())),
                }
            }
            (Op::Load, &[array, ..]) => {
                let Storage::Table(table) = &func.array(array)?.storage else { return None };
                let count = table.bytes().len() / ty.bytes();
                let elements = (0..count).map(|place| ty.wrap(table.bits_at(place).into()));
                (None, elements.map(|element| (element, element)).reduce(hull).filter(|_| count <= 4096)?)
            }
            _ => return None,
        })
    }

    /// Bounds that rest on no branch's test, which need not hold in another lane.
    fn interval_in_any_lane(&mut self, func: &Function, value: ValueId) -> Interval {
        if self.is_for_any_lane {
            return self.interval(func, value);
        }
        let fresh = || Box::new(Ranges { is_for_any_lane: true, ..Ranges::new(func) });
        self.any_lane.get_or_insert_with(fresh).interval(func, value)
    }

    fn exact_choice(&mut self, func: &Function, value: ValueId, [test, a, b]: [ValueId; 3]) -> Exact {
        let arms = [(a, true), (b, false)].map(|(arm, truth)| {
            let tests = nearest_implied_tests(func, test, truth, TESTS_OF_A_CASE).into_iter().take(TESTS_OF_A_CASE);
            (
                self.known(func, arm),
                tests.flat_map(|(test, truth)| self.facts_of(func, test, truth)).collect::<Vec<_>>(),
            )
        });
        let interval = hull(arms[0].0.interval, arms[1].0.interval);
        let cases = Atom::Cases(value, Box::new(arms.map(|(arm, facts)| (arm.sum, facts))));
        (Some(self.solver.intern_within(cases, interval)), interval)
    }

    fn exact_binary(&mut self, op: Binary, ty: Scalar, a: Known, b: Known) -> Option<Exact> {
        let (x, y) = (a.interval, b.interval);
        let shift = b.sum.as_const().map(|count| 1i128 << count.rem_euclid(ty.bits().into()));
        let constant = |value| Known { sum: Linear::constant(value), interval: (value, value) };
        Some(match op {
            Binary::Add => (Some(&a.sum + &b.sum), (x.0 + y.0, x.1 + y.1)),
            Binary::Sub => (Some(&a.sum - &b.sum), (x.0 - y.1, x.1 - y.0)),
            Binary::Mul => (self.solver.product(&a.sum, &b.sum), multiply(x, y)),
            Binary::Shl if shift.is_none() && 0 <= y.0 && y.0 <= y.1 && y.1 < ty.bits().into() => {
                (None, multiply(x, (1 << y.0, 1 << y.1)))
            }
            Binary::Shl => return self.exact_binary(Binary::Mul, ty, a, constant(shift?)),
            Binary::Shr => match shift {
                Some(divisor) => self.quotient(&a, divisor),
                None => (None, hull(x, (0, 0))),
            },
            Binary::Min | Binary::Max => self.extremum(op, a, b).into(),
            Binary::SaturatingAdd | Binary::SaturatingSub => {
                let plain = if op == Binary::SaturatingAdd { Binary::Add } else { Binary::Sub };
                let (sum, interval) = self.exact_binary(plain, ty, a, b)?;
                let plain = Known { sum: sum.filter(Linear::is_tame)?, interval };
                let below_top = self.extremum(Binary::Min, plain, constant(ty.int_range().1));
                self.extremum(Binary::Max, below_top, constant(ty.int_range().0)).into()
            }
            Binary::Div | Binary::Rem => self.exact_division(op, a, b)?,
            Binary::And if y.0 == y.1 && y.0 >= 0 && (y.0 + 1) & y.0 == 0 => self.remainder(&a, y.0 + 1),
            Binary::And if x.0 >= 0 || y.0 >= 0 => (None, (0, [x, y].iter().filter(|z| z.0 >= 0).map(|z| z.1).min()?)),
            Binary::Or | Binary::Xor if x.0 >= 0 && y.0 >= 0 => {
                (None, (0, (x.1.max(y.1) as u128 + 1).next_power_of_two() as i128 - 1))
            }
            _ => return None,
        })
    }

    fn exact_division(&mut self, op: Binary, a: Known, b: Known) -> Option<Exact> {
        let (x, y) = (a.interval, b.interval);
        let natural = x.0 >= 0 || self.solver.proves(&a.sum);
        let a = if natural { Known { interval: (x.0.max(0), x.1), ..a } } else { a };
        let least = a.interval.0;
        Some(match (op, b.sum.as_const()) {
            (Binary::Div, Some(divisor @ 1..)) if natural => self.quotient(&a, divisor),
            (Binary::Rem, Some(divisor @ 1..)) if natural => self.remainder(&a, divisor),
            (Binary::Div, Some(divisor @ 1..)) => {
                // Rounding toward zero is rounding down from zero up, and rounding up below it.
                let raised =
                    Known { sum: a.sum.clone() + (divisor - 1), interval: (x.0 + divisor - 1, x.1 + divisor - 1) };
                let known = |(sum, interval): Exact| Some(Known { sum: sum?, interval });
                let (down, up) = (known(self.quotient(&a, divisor))?, known(self.quotient(&raised, divisor))?);
                let below = self.extremum(Binary::Min, up, Known { sum: Linear::constant(0), interval: (0, 0) });
                self.extremum(Binary::Max, down, below).into()
            }
            (Binary::Div, _) if y.0 >= 0 => (None, hull((least, x.1), (0, 0))),
            (Binary::Div, _) => return None,
            _ => {
                let most = y.0.abs().max(y.1.abs()).max(1) - 1;
                (None, meet(hull((least, x.1), (0, 0)), (-most, most)))
            }
        })
    }

    /// The quotient by a positive constant, rounded down.
    fn quotient(&mut self, a: &Known, divisor: i128) -> Exact {
        let down = |(low, high): Interval| (low.div_euclid(divisor), high.div_euclid(divisor));
        let Ok(small @ ..=0x4000_0000) = i64::try_from(divisor) else { return (None, down(a.interval)) };
        let (mut whole, mut rest) = (Linear::constant(a.sum.constant.div_euclid(divisor)), Linear::default());
        rest.constant = a.sum.constant.rem_euclid(divisor);
        for &(atom, coefficient) in &a.sum.terms {
            let (part, by) = if coefficient % small == 0 { (&mut whole, small) } else { (&mut rest, 1) };
            part.terms.push((atom, coefficient / by));
        }
        let interval = down(self.solver.interval(&rest));
        let bounded = self.solver.interval(&rest).0 > -(1 << 80) && self.solver.interval(&rest).1 < 1 << 80;
        let part = match rest.as_atom().map(|atom| self.solver.atom(atom).clone()) {
            _ if !bounded => return (None, down(a.interval)),
            _ if interval.0 == interval.1 => Linear::constant(interval.0),
            Some(Atom::Quotient(inner, first)) if first * small <= 1 << 30 => {
                self.solver.intern_within(Atom::Quotient(inner, first * small), interval)
            }
            _ => self.solver.intern_within(Atom::Quotient(rest, small), interval),
        };
        (Some(&whole + &part), down(a.interval))
    }

    /// What [`Ranges::quotient`] leaves.
    fn remainder(&mut self, a: &Known, divisor: i128) -> Exact {
        let sum = self.quotient(a, divisor).0.map(|quotient| a.sum.plus_scaled(-(divisor as i64), &quotient));
        (sum, (0, if a.interval.0 >= 0 { a.interval.1.min(divisor - 1) } else { divisor - 1 }))
    }

    fn extremum(&mut self, op: Binary, a: Known, b: Known) -> Known {
        let pick = if op == Binary::Min { i128::min } else { i128::max };
        let interval = (pick(a.interval.0, b.interval.0), pick(a.interval.1, b.interval.1));
        for (low, high) in [(&a, &b), (&b, &a)] {
            if low.interval.1 <= high.interval.0 || self.solver.proves(&(&high.sum - &low.sum)) {
                return Known { sum: if op == Binary::Min { low } else { high }.sum.clone(), interval };
            }
        }
        let mut arms = [a.sum, b.sum];
        arms.sort_by(|a, b| (&b.terms, b.constant).cmp(&(&a.terms, a.constant)));
        let atom = if op == Binary::Min { Atom::Min(arms) } else { Atom::Max(arms) };
        Known { sum: self.solver.intern_within(atom, interval), interval }
    }

    /// The operand of an `Op::Length` as a sum, if one is exactly equal to it.
    pub(super) fn exact_length(&mut self, func: &Function, length: &Expr, sizes: &[ValueId]) -> Option<Linear> {
        let Expr::Binary(operator, a, b) = length else {
            return match *length {
                Expr::Const(constant) => Some(Linear::constant(constant.into())),
                Expr::Var(size) => Some(self.sum(func, sizes[size as usize])),
                _ => None,
            };
        };
        let (a, b) = (self.exact_length(func, a, sizes)?, self.exact_length(func, b, sizes)?);
        let [a, b] = [a, b].map(|sum| Known { interval: self.solver.interval(&sum), sum });
        let op = match operator {
            Operator::Add => Binary::Add,
            Operator::Sub => Binary::Sub,
            Operator::Mul => Binary::Mul,
            Operator::Min => Binary::Min,
            Operator::Max => Binary::Max,
            Operator::Div => Binary::Div,
            Operator::Rem => Binary::Rem,
            Operator::Shl if (0..31).contains(&b.sum.as_const()?) => Binary::Shl,
            Operator::Shr if (0..31).contains(&b.sum.as_const()?) => Binary::Shr,
            _ => return None,
        };
        self.exact_binary(op, Scalar::I64, a, b)?.0.filter(Linear::is_tame)
    }
}

impl From<Known> for Exact {
    fn from(known: Known) -> Exact {
        (Some(known.sum), known.interval)
    }
}

fn meet(a: Interval, b: Interval) -> Interval {
    (a.0.max(b.0), a.1.min(b.1))
}

/// The interval after a saturating conversion.
fn saturated(a: Interval, (least, most): Interval) -> Interval {
    (a.0.clamp(least, most), a.1.clamp(least, most))
}

fn hull(a: Interval, b: Interval) -> Interval {
    (a.0.min(b.0), a.1.max(b.1))
}
