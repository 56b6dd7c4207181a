//! Operators and built-in functions, lane by lane.

use smallvec::SmallVec;

use super::Lowerer;
use super::control::Flow;
use super::value::Part;
use crate::check::tree::{BuiltIn, Link};
use crate::check::types::Ty;
use crate::interpret::fold;
use crate::ir::{Binary, Check, Compare, Op, Scalar, Unary, ValueId, Values};
use crate::syntax::ast::Operator;

impl Lowerer<'_> {
    /// Folds constants, so that loops get constant counts and lists of constant expressions become tables.
    pub(super) fn pure(&mut self, op: Op, args: &[ValueId], ty: Scalar) -> ValueId {
        let constants: Option<SmallVec<_, 3>> = args.iter().map(|&arg| self.b.func.as_const(arg)).collect();
        match constants.and_then(|constants| fold(&op, &constants, ty)) {
            Some(constant) => self.b.constant(constant),
            None => self.b.value(op, args, ty),
        }
    }

    pub(super) fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.pure(Op::Binary(op), &[a, b], self.b.func.ty(a))
    }

    /// Applies the operator with a whole number of `a`'s type on the right.
    pub(super) fn binary_int(&mut self, op: Binary, a: ValueId, b: i128) -> ValueId {
        let b = self.b.int(self.b.func.ty(a), b);
        self.binary(op, a, b)
    }

    pub(super) fn compare(&mut self, op: Compare, a: ValueId, b: ValueId) -> ValueId {
        self.pure(Op::Compare(op), &[a, b], Scalar::Bool)
    }

    pub(super) fn not(&mut self, x: ValueId) -> ValueId {
        self.pure(Op::Unary(Unary::Not), &[x], Scalar::Bool)
    }

    pub(super) fn select(&mut self, test: ValueId, a: ValueId, b: ValueId) -> ValueId {
        match self.b.func.as_int(test) {
            Some(0) => b,
            Some(_) => a,
            None => self.b.select(test, a, b),
        }
    }

    pub(super) fn cast(&mut self, x: ValueId, ty: Scalar) -> ValueId {
        if self.b.func.ty(x) == ty { x } else { self.pure(Op::Cast, &[x], ty) }
    }

    fn bitcast(&mut self, x: ValueId, ty: Scalar) -> ValueId {
        if self.b.func.ty(x) == ty { x } else { self.pure(Op::Bitcast, &[x], ty) }
    }

    /// Applies `apply` to each lane. An operand of one lane is repeated.
    fn by_lane(&mut self, args: &[&[ValueId]], mut apply: impl FnMut(&mut Self, &[ValueId]) -> ValueId) -> Values {
        let lanes = args.iter().map(|arg| arg.len()).max().unwrap_or(0);
        (0..lanes).map(|lane| apply(self, &args.iter().map(|arg| arg[lane % arg.len()]).collect::<Values>())).collect()
    }

    pub(super) fn link(&mut self, left: &[ValueId], link: &Link) -> Flow<Values> {
        let right = |lowerer: &mut Self| lowerer.value(&link.operand);
        let settled = |value| move |lowerer: &mut Self| Ok(vec![Part::Lanes([lowerer.b.bool(value)].into())]);
        self.at(link.span, |lowerer| {
            let value = match link.operator {
                Operator::AndThen => lowerer.branch(left[0], &Ty::BOOL, right, settled(false))?,
                Operator::OrElse => lowerer.branch(left[0], &Ty::BOOL, settled(true), right)?,
                operator => {
                    let right = lowerer.lanes(&link.operand)?;
                    return Ok(lowerer.operator(operator, left, &right));
                }
            };
            Ok(value[0].lanes().into())
        })
    }

    pub(super) fn operator(&mut self, operator: Operator, left: &[ValueId], right: &[ValueId]) -> Values {
        if matches!(operator, Operator::Div | Operator::Rem) && self.b.func.ty(right[0]).is_int() {
            for &divisor in right {
                if self.b.func.as_int(divisor).is_none_or(|divisor| divisor == 0) {
                    self.b.effect(Op::Check(Check::Divisor), &[divisor]);
                }
            }
        }
        self.by_lane(&[left, right], |lowerer, args| lowerer.scalar_operator(operator, args[0], args[1]))
    }

    fn scalar_operator(&mut self, operator: Operator, a: ValueId, b: ValueId) -> ValueId {
        let op = match operator {
            Operator::Mul => Binary::Mul,
            Operator::Div => Binary::Div,
            Operator::Rem => Binary::Rem,
            Operator::Add => Binary::Add,
            Operator::Sub => Binary::Sub,
            Operator::Shl => Binary::Shl,
            Operator::Shr => Binary::Shr,
            Operator::And | Operator::AndThen => Binary::And,
            Operator::Xor => Binary::Xor,
            Operator::Or | Operator::OrElse => Binary::Or,
            Operator::Eq => return self.compare(Compare::Eq, a, b),
            Operator::Ne => return self.compare(Compare::Ne, a, b),
            Operator::Lt => return self.order(Compare::Lt, a, b),
            Operator::Le => return self.order(Compare::Le, a, b),
            Operator::Gt => return self.order(Compare::Lt, b, a),
            Operator::Ge => return self.order(Compare::Le, b, a),
        };
        // Only a shift's count can have another type, and its low bits are all that matter.
        let b = self.cast(b, self.b.func.ty(a));
        self.binary(op, a, b)
    }

    fn order(&mut self, op: Compare, a: ValueId, b: ValueId) -> ValueId {
        if self.b.func.ty(a) != Scalar::Bool {
            return self.compare(op, a, b);
        }
        let is_false = self.not(a);
        self.binary(if op == Compare::Lt { Binary::And } else { Binary::Or }, is_false, b)
    }

    /// Combines lanes from the first up.
    pub(super) fn fold_lanes(&mut self, op: Binary, lanes: &[ValueId]) -> Values {
        lanes.iter().copied().reduce(|total, lane| self.binary(op, total, lane)).into_iter().collect()
    }

    pub(super) fn built_in(&mut self, built_in: BuiltIn, args: &[Values], (ty, lanes): (Scalar, usize)) -> Values {
        if built_in == BuiltIn::Bitcast {
            return self.regroup_bits(&args[0], ty);
        }
        let args: Vec<&[ValueId]> = args.iter().map(|arg| &arg[..]).collect();
        let results = self.by_lane(&args, |lowerer, x| match built_in {
            BuiltIn::Unary(Unary::Abs) if ty.is_int() && !ty.is_signed() => x[0],
            BuiltIn::Unary(op) => lowerer.pure(Op::Unary(op), x, ty),
            BuiltIn::Binary(op) => lowerer.binary(op, x[0], x[1]),
            BuiltIn::Cast => lowerer.cast(x[0], ty),
            BuiltIn::Clamp => {
                let raised = lowerer.binary(Binary::Max, x[0], x[1]);
                lowerer.binary(Binary::Min, raised, x[2])
            }
            BuiltIn::Select => lowerer.select(x[0], x[1], x[2]),
            BuiltIn::Fma => lowerer.pure(Op::Fma, x, ty),
            BuiltIn::Mix => {
                let distance = lowerer.binary(Binary::Sub, x[1], x[0]);
                let step = lowerer.binary(Binary::Mul, distance, x[2]);
                lowerer.binary(Binary::Add, x[0], step)
            }
            BuiltIn::IsNan => lowerer.compare(Compare::Ne, x[0], x[0]),
            BuiltIn::Saturate => lowerer.saturate(x[0], ty),
            BuiltIn::Dot => lowerer.binary(Binary::Mul, x[0], x[1]),
            BuiltIn::Bitcast => unreachable!("it does not go by lane"),
        });
        match built_in {
            BuiltIn::Dot => self.fold_lanes(Binary::Add, &results),
            _ => results.iter().copied().cycle().take(lanes).collect(),
        }
    }

    fn saturate(&mut self, mut x: ValueId, ty: Scalar) -> ValueId {
        let (from, to) = (self.b.func.ty(x).int_range(), ty.int_range());
        if from.0 < to.0 {
            x = self.binary_int(Binary::Max, x, to.0);
        }
        if from.1 > to.1 {
            x = self.binary_int(Binary::Min, x, to.1);
        }
        self.cast(x, ty)
    }

    /// The same bits as lanes of another type, with lane 0 lowest.
    fn regroup_bits(&mut self, lanes: &[ValueId], to: Scalar) -> Values {
        let from = self.b.func.ty(lanes[0]);
        if from.bits() == to.bits() {
            return lanes.iter().map(|&lane| self.bitcast(lane, to)).collect();
        }
        let (narrow, wide) = (from.bits().min(to.bits()), from.bits().max(to.bits()));
        let shifts = (0..wide).step_by(narrow as usize).map(i128::from);
        let words: Values = lanes.iter().map(|&lane| self.bitcast(lane, unsigned(from))).collect();
        let mut regrouped = Values::new();
        if from.bits() < to.bits() {
            for group in words.chunks(shifts.clone().count()) {
                let placed = |(&word, shift)| {
                    let widened = self.cast(word, unsigned(to));
                    self.binary_int(Binary::Shl, widened, shift)
                };
                let placed: Values = group.iter().zip(shifts.clone()).map(placed).collect();
                regrouped.extend(self.fold_lanes(Binary::Or, &placed));
            }
        } else {
            for (word, shift) in words.into_iter().flat_map(|word| shifts.clone().map(move |shift| (word, shift))) {
                let lowered = self.binary_int(Binary::Shr, word, shift);
                regrouped.push(self.cast(lowered, unsigned(to)));
            }
        }
        regrouped.into_iter().map(|word| self.bitcast(word, to)).collect()
    }
}

/// The unsigned type that is as wide as this type of numbers.
pub fn unsigned(ty: Scalar) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][ty.bytes().ilog2() as usize]
}
