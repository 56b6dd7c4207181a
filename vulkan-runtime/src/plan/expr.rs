//! Integer expressions that the host evaluates exactly.

use serde::{Deserialize, Serialize};

use crate::Scalar;

/// The greatest size, and the greatest length of an axis.
pub const MAX_LENGTH: i32 = 1 << 30;
/// What [`Expr::Length`] gives for a length below zero.
pub const NEGATIVE_LENGTH: i32 = -1;
/// What [`Expr::Length`] gives for a length that divides by zero.
pub const UNDEFINED_LENGTH: i32 = -2;
/// What [`Expr::Length`] gives for a length past [`MAX_LENGTH`].
pub const EXCESSIVE_LENGTH: i32 = MAX_LENGTH + 1;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Expr {
    Const(i64),
    Var(u32),
    Binary(Operator, Box<Expr>, Box<Expr>),
    /// The second operand where the first is not zero, else the third.
    Select(Box<Expr>, Box<Expr>, Box<Expr>),
    /// The low bits of the operand, read as this type.
    Wrap(Scalar, Box<Expr>),
    /// The operand where it is a valid length, else a value that says why it is not.
    Length(Box<Expr>),
}

/// Quotients round toward zero, and comparisons give 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    Min,
    Max,
    And,
    Or,
    Xor,
    Eq,
    Lt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ArithmeticError {
    DivisionByZero,
    /// A result needs more than 128 bits, or a shift count is negative.
    Overflow,
}

impl Expr {
    pub fn binary(operator: Operator, a: Expr, b: Expr) -> Expr {
        Expr::Binary(operator, Box::new(a), Box::new(b))
    }

    pub fn eval(&self, vars: &[i128]) -> Result<i128, ArithmeticError> {
        Ok(match self {
            Expr::Const(value) => i128::from(*value),
            Expr::Var(var) => vars[*var as usize],
            Expr::Binary(operator, a, b) => operator.apply(a.eval(vars)?, b.eval(vars)?)?,
            Expr::Select(test, a, b) => if test.eval(vars)? != 0 { a } else { b }.eval(vars)?,
            Expr::Wrap(scalar, value) => scalar.wrap(value.eval(vars)?),
            Expr::Length(length) => length.eval_length(vars).into(),
        })
    }

    /// Whether `test` holds for any variable that this expression names.
    pub fn any_var(&self, test: &impl Fn(u32) -> bool) -> bool {
        match self {
            Expr::Const(_) => false,
            Expr::Var(var) => test(*var),
            Expr::Binary(_, a, b) => a.any_var(test) || b.any_var(test),
            Expr::Select(condition, a, b) => condition.any_var(test) || a.any_var(test) || b.any_var(test),
            Expr::Wrap(_, value) | Expr::Length(value) => value.any_var(test),
        }
    }

    /// Evaluates this expression as the operand of [`Expr::Length`].
    pub fn eval_length(&self, vars: &[i128]) -> i32 {
        match self.eval(vars) {
            Ok(length) => length.clamp(NEGATIVE_LENGTH.into(), EXCESSIVE_LENGTH.into()) as i32,
            Err(ArithmeticError::DivisionByZero) => UNDEFINED_LENGTH,
            Err(ArithmeticError::Overflow) => EXCESSIVE_LENGTH,
        }
    }
}

impl Operator {
    pub fn apply(self, a: i128, b: i128) -> Result<i128, ArithmeticError> {
        let shift = || u32::try_from(b).ok();
        match self {
            Operator::Div | Operator::Rem if b == 0 => return Err(ArithmeticError::DivisionByZero),
            Operator::Add => a.checked_add(b),
            Operator::Sub => a.checked_sub(b),
            Operator::Mul => a.checked_mul(b),
            Operator::Div => a.checked_div(b),
            Operator::Rem => a.checked_rem(b),
            Operator::Shl => shift().and_then(|by| a.checked_mul(2i128.checked_pow(by)?)),
            Operator::Shr => shift().map(|by| a >> by.min(127)),
            Operator::Min => Some(a.min(b)),
            Operator::Max => Some(a.max(b)),
            Operator::And => Some(a & b),
            Operator::Or => Some(a | b),
            Operator::Xor => Some(a ^ b),
            Operator::Eq => Some((a == b).into()),
            Operator::Lt => Some((a < b).into()),
        }
        .ok_or(ArithmeticError::Overflow)
    }
}
