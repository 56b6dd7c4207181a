//! Rewrites of single operations. Each gives a simpler expression, so rewriting ends.

use super::Simplifier;
use crate::analysis::ranges::Atom;
use crate::interpret::fold;
use crate::ir::*;

/// Puts the operands of a commutative operation in one order, a constant last.
pub(super) fn order_operands(func: &mut Function, inst: InstId) {
    let commutes = match func[inst].op {
        Op::Binary(op) => op.is_associative() || op == Binary::SaturatingAdd,
        Op::Compare(op) => matches!(op, Compare::Eq | Compare::Ne),
        Op::Fma => true,
        _ => false,
    };
    let rank = |place: usize| (func.as_const(func[inst].args[place]).is_some(), func[inst].args[place]);
    if commutes && rank(0) > rank(1) {
        func[inst].args.swap(0, 1);
    }
}

impl Simplifier {
    /// A value that can stand for the instruction's result.
    pub(super) fn fold(&mut self, b: &mut Builder, inst: InstId) -> Option<ValueId> {
        let (args, result) = (b.func[inst].args.clone(), b.func[inst].results[0]);
        let ty = b.func.ty(result);
        let constants: Option<smallvec::SmallVec<Const, 3>> = args.iter().map(|&arg| b.func.as_const(arg)).collect();
        if let Some(folded) = constants.and_then(|constants| fold(&b.func[inst].op, &constants, ty)) {
            return Some(b.constant(folded));
        }
        let simpler = match b.func[inst].op {
            Op::Unary(op) => self.unary(b, inst, op, args[0]),
            Op::Binary(op) if ty.is_float() => self.float_binary(b, inst, op, args[0], args[1]),
            Op::Binary(op) => self.int_binary(b, inst, op, args[0], args[1]),
            Op::Compare(_) => Some(self.decided(b.func, result)).filter(|&value| value != result),
            Op::Select => self.select(b, inst, args[0], args[1], args[2]),
            Op::Cast | Op::Bitcast => self.conversion(b, inst, args[0], ty),
            _ => None,
        };
        simpler
            .or_else(|| (ty.is_int() && !matches!(b.func[inst].op, Op::Length(_))).then(|| self.by_range(b, result))?)
    }

    /// A constant or an earlier value that range analysis finds equal to this one.
    fn by_range(&mut self, b: &mut Builder, value: ValueId) -> Option<ValueId> {
        let (ty, (low, high)) = (b.func.ty(value), self.ranges.interval(b.func, value));
        if low == high {
            return Some(b.int(ty, low));
        }
        let sum = self.ranges.sum(b.func, value);
        match sum.as_atom().map(|atom| self.ranges.solver.atom(atom)) {
            Some(&Atom::Value(same)) if b.func.ty(same) == ty => Some(same),
            _ => Some(*self.by_sum.entry((sum, ty)).or_insert(value)),
        }
        .filter(|&same| same != value)
    }

    fn unary(&mut self, b: &mut Builder, inst: InstId, op: Unary, x: ValueId) -> Option<ValueId> {
        match (op, b.func.def_op(x)) {
            (Unary::Not | Unary::Neg, Some((&Op::Unary(inner), &[y]))) if inner == op => Some(y),
            (Unary::Not, Some((&Op::Compare(inner), &[p, q]))) if !b.func.ty(p).is_float() => {
                let (opposite, args) = inner.opposite(p, q);
                Some(self.make(b, inst, Op::Compare(opposite), &args, Scalar::Bool))
            }
            (Unary::Abs, _) if b.func.ty(x).is_int() => self.ranges.at_least(b.func, x, 0).then_some(x),
            _ => None,
        }
    }

    /// Only what is exact for every operand: `x + 0.0` changes `-0.0`, and `x * 0.0` keeps NaN.
    fn float_binary(&mut self, b: &mut Builder, inst: InstId, op: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
        let (ty, constant) = (b.func.ty(x), b.func.as_const(y)?.as_float()?);
        let is_power_of_two =
            constant.to_bits() << 12 == 0 && (2f64.powi(-14)..=2f64.powi(14)).contains(&constant.abs());
        match op {
            Binary::Add if constant == 0.0 && constant.is_sign_negative() => Some(x),
            Binary::Sub if constant == 0.0 && constant.is_sign_positive() => Some(x),
            Binary::Mul | Binary::Div if constant == 1.0 => Some(x),
            Binary::Mul if constant == -1.0 => Some(self.make(b, inst, Op::Unary(Unary::Neg), &[x], ty)),
            Binary::Min | Binary::Max if constant.is_nan() => Some(x),
            Binary::Div if is_power_of_two => {
                let reciprocal = b.constant(Const::float(ty, 1.0 / constant));
                Some(self.make(b, inst, Op::Binary(Binary::Mul), &[x, reciprocal], ty))
            }
            _ => None,
        }
    }

    fn int_binary(&mut self, b: &mut Builder, inst: InstId, op: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
        use Binary::*;
        let ty = b.func.ty(x);
        let (x, y) = (self.decided(b.func, x), self.decided(b.func, y));
        let (x, y) = if ty == Scalar::Bool && b.func.as_const(x).is_some() { (y, x) } else { (x, y) };
        let (constant, ones) = (b.func.as_int(y), ty.wrap(-1));
        match (op, constant) {
            (Add | Sub | Or | Xor | Shl | Shr | SaturatingAdd | SaturatingSub, Some(0)) | (Mul | Div, Some(1)) => {
                Some(x)
            }
            (Mul | And, Some(0)) => Some(y),
            (And | Or, Some(all)) if all == ones => Some(if op == And { x } else { y }),
            (And | Or | Min | Max, _) if x == y => Some(x),
            (SaturatingAdd | SaturatingSub, _) => self.unsaturated(b, inst, op, x, y),
            (Sub | Xor, _) if x == y => Some(b.int(ty, 0)),
            (Sub, Some(constant)) => {
                let negated = b.int(ty, -constant);
                Some(self.make(b, inst, Op::Binary(Add), &[x, negated], ty))
            }
            (Min | Max, _) if self.ranges.ordered(b.func, x, y, 0) => Some(if op == Min { x } else { y }),
            (Min | Max, _) if self.ranges.ordered(b.func, y, x, 0) => Some(if op == Min { y } else { x }),
            (Rem, _) => match self.ranges.turns(b.func, x, y)? {
                0 => Some(x),
                _ => Some(self.make(b, inst, Op::Binary(Sub), &[x, y], ty)),
            },
            (_, Some(_)) if op.is_associative() => {
                let (&Op::Binary(inner), &[z, first]) = b.func.def_op(x)? else { return None };
                (inner == op && b.func.as_const(first).is_some()).then(|| {
                    let both = self.make(b, inst, Op::Binary(op), &[first, y], ty);
                    self.make(b, inst, Op::Binary(op), &[z, both], ty)
                })
            }
            _ => None,
        }
    }

    fn unsaturated(&mut self, b: &mut Builder, inst: InstId, op: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
        let (p, q, ty) = (self.ranges.sum(b.func, x), self.ranges.sum(b.func, y), b.func.ty(x));
        let (plain, exact) = if op == Binary::SaturatingAdd { (Binary::Add, &p + &q) } else { (Binary::Sub, &p - &q) };
        let fits = self.ranges.sum(b.func, b.func[inst].results[0]) == exact;
        fits.then(|| self.make(b, inst, Op::Binary(plain), &[x, y], ty))
    }

    fn select(&mut self, b: &mut Builder, inst: InstId, test: ValueId, x: ValueId, y: ValueId) -> Option<ValueId> {
        let ty = b.func.ty(x);
        if let Some(truth) = self.ranges.decide(b.func, test).or((x == y).then_some(true)) {
            return Some(if truth { x } else { y });
        }
        let same_test = |arm| match b.func.def_op(arm) {
            Some((Op::Select, &[inner, p, q])) if inner == test => Some([p, q]),
            _ => None,
        };
        let (op, args): (Op, &[ValueId]) = match (b.func.def_op(test), same_test(x), same_test(y)) {
            (_, Some([p, _]), _) => (Op::Select, &[test, p, y]),
            (_, _, Some([_, q])) => (Op::Select, &[test, x, q]),
            (Some((Op::Unary(Unary::Not), &[inner])), ..) => (Op::Select, &[inner, y, x]),
            _ if ty == Scalar::Bool => return self.bool_select(b, inst, test, x, y),
            (Some((Op::Compare(op @ (Compare::Lt | Compare::Le)), &[p, q])), ..)
                if ty.is_int() && b.func.ty(p) == ty =>
            {
                (Op::Binary(self.extremum(b.func, *op, [p, q], [x, y])?), &[x, y])
            }
            _ => return None,
        };
        Some(self.make(b, inst, op, args, ty))
    }

    /// The operator that picks `x` where `p < q` or `p <= q`, and else `y`, as in `if i >= n { n - 1 } else { i }`.
    fn extremum(&mut self, func: &Function, op: Compare, [p, q]: [ValueId; 2], [x, y]: [ValueId; 2]) -> Option<Binary> {
        let [p, q, x, y] = [p, q, x, y].map(|value| self.ranges.sum(func, value));
        let margin = &q - &p + -i128::from(op == Compare::Lt);
        let decides = |gap| matches!((&gap - &margin).as_const(), Some(0 | 1));
        if decides(&y - &x) { Some(Binary::Min) } else { decides(&x - &y).then_some(Binary::Max) }
    }

    fn bool_select(&mut self, b: &mut Builder, inst: InstId, test: ValueId, x: ValueId, y: ValueId) -> Option<ValueId> {
        let known = |arm, truth| if arm == test { Some(truth) } else { b.func.as_int(arm).map(|value| value != 0) };
        let (op, negated, other) = match (known(x, true), known(y, false)) {
            (Some(true), _) => (Binary::Or, false, y),
            (_, Some(false)) => (Binary::And, false, x),
            (Some(false), _) => (Binary::And, true, y),
            (_, Some(true)) => (Binary::Or, true, x),
            _ => return None,
        };
        let test = if negated { self.make(b, inst, Op::Unary(Unary::Not), &[test], Scalar::Bool) } else { test };
        Some(self.make(b, inst, Op::Binary(op), &[test, other], Scalar::Bool))
    }

    fn conversion(&mut self, b: &mut Builder, inst: InstId, x: ValueId, ty: Scalar) -> Option<ValueId> {
        match (&b.func[inst].op, b.func.def_op(x)) {
            _ if b.func.ty(x) == ty => Some(x),
            (Op::Bitcast, Some((Op::Bitcast, &[original]))) if b.func.ty(original) == ty => Some(original),
            _ => None,
        }
    }
}
