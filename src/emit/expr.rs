//! The host's arithmetic, as exact expressions that wrap where the IR does.
//!
//! A variable holds an integer's value, 0 or 1 for a `bool`, and the bits of a float.

use tine_vulkan::plan::{Expr, MAX_LENGTH, Operator};

use crate::ir::*;

/// Builds expressions with the operator's name between the operands.
pub(super) trait Arithmetic {
    fn with(self, operator: Operator, other: impl Into<Operand>) -> Expr;
    fn wrapped(self, ty: Scalar) -> Expr;
    /// The least multiple of `multiple` that is no smaller.
    fn rounded_up(self, multiple: usize) -> Expr;
}

pub(super) struct Operand(Expr);

impl From<Expr> for Operand {
    fn from(expr: Expr) -> Operand {
        Operand(expr)
    }
}

impl From<i64> for Operand {
    fn from(constant: i64) -> Operand {
        Operand(Expr::Const(constant))
    }
}

impl Arithmetic for Expr {
    fn with(self, operator: Operator, other: impl Into<Operand>) -> Expr {
        let expr = Expr::binary(operator, self, other.into().0);
        let constant = if expr.any_var(&|_| true) { None } else { expr.eval(&[]).ok() };
        constant.and_then(|value| value.try_into().ok()).map_or(expr, Expr::Const)
    }

    fn wrapped(self, ty: Scalar) -> Expr {
        Expr::Wrap(ty, Box::new(self))
    }

    fn rounded_up(self, multiple: usize) -> Expr {
        assert!(multiple.is_power_of_two());
        self.with(Operator::Add, multiple as i64 - 1).with(Operator::And, -(multiple as i64))
    }
}

pub(super) fn constant(constant: Const) -> Expr {
    let value = constant.ty.wrap(constant.bits.into());
    value.try_into().map_or_else(|_| Expr::Const(value as i64).wrapped(constant.ty), Expr::Const)
}

/// The result of a pure operation, which has type `ty`.
pub(super) fn operation(op: &Op, operands: &[Expr], ty: Scalar) -> Expr {
    let operand = |place: usize| operands[place].clone();
    match op {
        Op::Unary(op) => unary(*op, operand(0), ty).wrapped(ty),
        Op::Binary(op) => binary(*op, operand(0), operand(1), ty).wrapped(ty),
        Op::Compare(Compare::Eq) => operand(0).with(Operator::Eq, operand(1)),
        Op::Compare(Compare::Ne) => not(operand(0).with(Operator::Eq, operand(1))),
        Op::Compare(Compare::Lt) => operand(0).with(Operator::Lt, operand(1)),
        Op::Compare(Compare::Le) => not(operand(1).with(Operator::Lt, operand(0))),
        Op::Select => select(operand(0), operand(1), operand(2)),
        Op::Cast | Op::Bitcast => operand(0).wrapped(ty),
        Op::Length(length) => Expr::Length(Box::new(substitute(length, operands))),
        _ => panic!("the host cannot run {op:?}"),
    }
}

/// Whether a check fails.
pub(super) fn fails(check: &Check, operands: &[Expr]) -> Expr {
    let first = operands[0].clone();
    let outside =
        |end: Expr| first.clone().with(Operator::Lt, 0).with(Operator::Or, not(first.clone().with(Operator::Lt, end)));
    match check {
        Check::Bounds => outside(operands[1].clone()),
        Check::Length(_) => outside(Expr::Const(i64::from(MAX_LENGTH) + 1)),
        Check::Divisor | Check::Assert(_) => not(first),
    }
}

fn not(test: Expr) -> Expr {
    test.with(Operator::Eq, 0)
}

fn select(test: Expr, a: Expr, b: Expr) -> Expr {
    Expr::Select(Box::new(test), Box::new(a), Box::new(b))
}

fn unary(op: Unary, x: Expr, ty: Scalar) -> Expr {
    let width = i64::from(ty.bits());
    let negated = || Expr::Const(0).with(Operator::Sub, x.clone());
    let from = |place: i64| x.clone().with(Operator::Shr, place);
    let bit = |place: i64| from(place).with(Operator::And, 1);
    match op {
        Unary::Neg => negated(),
        Unary::Not => x.with(Operator::Xor, -1),
        Unary::Abs => negated().with(Operator::Max, x),
        Unary::CountOnes => sum(0, width, &bit),
        // A negative number has ones above every place.
        Unary::LeadingZeros => sum(0, width, &|place| not(from(place))),
        Unary::TrailingZeros => sum(0, width, &|place| not(x.clone().with(Operator::Shl, place).wrapped(ty))),
        Unary::ReverseBits => sum(0, width, &|place| bit(place).with(Operator::Shl, width - 1 - place)),
        _ => panic!("the host cannot run {op:?}"),
    }
}

/// Adds a term for each of `start..end`, as a shallow tree.
fn sum(start: i64, end: i64, term: &impl Fn(i64) -> Expr) -> Expr {
    let middle = start.midpoint(end);
    if middle == start { term(start) } else { sum(start, middle, term).with(Operator::Add, sum(middle, end, term)) }
}

fn binary(op: Binary, a: Expr, b: Expr, ty: Scalar) -> Expr {
    let divisor = || match b {
        Expr::Const(divisor) if divisor != 0 => b.clone(),
        _ => select(b.clone(), b.clone(), Expr::Const(1)),
    };
    let count = || b.clone().with(Operator::And, i64::from(ty.bits()) - 1);
    let saturated = |exact: Expr| {
        let [least, greatest] = <[i128; 2]>::from(ty.int_range()).map(|end| constant(Const::int(ty, end)));
        exact.with(Operator::Max, least).with(Operator::Min, greatest)
    };
    match op {
        Binary::Add => a.with(Operator::Add, b),
        Binary::Sub => a.with(Operator::Sub, b),
        // The product of two `u64`s can pass 127 bits, and has the same low bits as this one.
        Binary::Mul if ty == Scalar::U64 => a.wrapped(Scalar::I64).with(Operator::Mul, b.wrapped(Scalar::I64)),
        Binary::Mul => a.with(Operator::Mul, b),
        Binary::Div => a.with(Operator::Div, divisor()),
        Binary::Rem => a.with(Operator::Rem, divisor()),
        Binary::Min => a.with(Operator::Min, b),
        Binary::Max => a.with(Operator::Max, b),
        Binary::And => a.with(Operator::And, b),
        Binary::Or => a.with(Operator::Or, b),
        Binary::Xor => a.with(Operator::Xor, b),
        Binary::Shl => a.with(Operator::Shl, count()),
        Binary::Shr => a.with(Operator::Shr, count()),
        Binary::SaturatingAdd => saturated(a.with(Operator::Add, b)),
        Binary::SaturatingSub => saturated(a.with(Operator::Sub, b)),
        Binary::Pow | Binary::Atan2 => panic!("the host cannot run {op:?}"),
    }
}

fn substitute(expr: &Expr, vars: &[Expr]) -> Expr {
    let inner = |expr| Box::new(substitute(expr, vars));
    match expr {
        Expr::Const(_) => expr.clone(),
        Expr::Var(var) => vars[*var as usize].clone(),
        Expr::Binary(operator, a, b) => Expr::Binary(*operator, inner(a), inner(b)),
        Expr::Select(test, a, b) => Expr::Select(inner(test), inner(a), inner(b)),
        Expr::Wrap(ty, value) => Expr::Wrap(*ty, inner(value)),
        Expr::Length(length) => Expr::Length(inner(length)),
    }
}
