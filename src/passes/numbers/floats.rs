//! Float arithmetic: what is one instruction stays, and most of the rest is the prelude's.

use super::integers::shift;
use super::{Lowering, native, prelude, word_type};
use crate::ir::*;

impl Lowering {
    pub(super) fn float_unary(&mut self, b: &mut Builder, op: Unary, x: ValueId) -> Option<ValueId> {
        let name = match op {
            Unary::Sqrt => "square_root",
            Unary::Rsqrt => "reciprocal_root",
            Unary::Exp => "exponential",
            Unary::Exp2 => "exponential_2",
            Unary::Log => "logarithm",
            Unary::Log2 => "logarithm_2",
            Unary::Sin => "sine",
            Unary::Cos => "cosine",
            Unary::Tan => "tangent",
            Unary::Tanh => "hyperbolic_tangent",
            Unary::Round => "round_away",
            Unary::Trunc if b.func.ty(x) == Scalar::F64 => "round_toward_zero",
            _ => return None,
        };
        Some(prelude::call(b, name, &[x], self.traits))
    }

    pub(super) fn float_binary(&mut self, b: &mut Builder, op: Binary, x: ValueId, y: ValueId) -> Option<ValueId> {
        let constant = b.func.as_const(y).and_then(Const::as_float);
        let is_moderate = constant.is_some_and(|divisor| (2f64.powi(-32)..=2f64.powi(32)).contains(&divisor));
        let name = match op {
            Binary::Min | Binary::Max => return Some(self.extremum(b, op, x, y)),
            Binary::Div if is_moderate && is_whole(b.func, x) => "divide_moderate",
            Binary::Div => "divide",
            Binary::Rem => "remainder",
            Binary::Pow if constant == Some(2.0) => return Some(b.mul(x, x)),
            Binary::Pow => "power",
            Binary::Atan2 => "angle",
            _ => return None,
        };
        Some(prelude::call(b, name, &[x, y], self.traits))
    }

    fn is_number(&self, func: &Function, x: ValueId) -> bool {
        let constant = func.as_const(x).and_then(Const::as_float);
        constant.is_some_and(|x| !x.is_nan()) || self.numbers.contains(&x) || is_whole(func, x)
    }

    /// `Min` or `Max`, which give the other operand for NaN.
    pub(super) fn extremum(&mut self, b: &mut Builder, op: Binary, x: ValueId, y: ValueId) -> ValueId {
        if self.traits.native_min_max {
            return native(b, if op == Binary::Min { Native::Min } else { Native::Max }, &[x, y]);
        }
        let (x, fallback) = if self.is_number(b.func, x) { (y, x) } else { (x, y) };
        let mut wins = if op == Binary::Min { b.lt(x, fallback) } else { b.lt(fallback, x) };
        let is_number = self.is_number(b.func, fallback);
        if !is_number {
            let is_nan = b.compare(Compare::Ne, fallback, fallback);
            wins = b.or(wins, is_nan);
        }
        let extremum = b.select(wins, x, fallback);
        self.numbers.extend(is_number.then_some(extremum));
        extremum
    }
}

/// Whether the float was converted from an integer.
fn is_whole(func: &Function, x: ValueId) -> bool {
    matches!(func.def_op(x), Some((Op::Cast, &[from])) if func.ty(from).is_int())
}

/// Finds the least or greatest of floats by way of `combine`, which finds that of signed integers in the same order.
///
/// NaN becomes the integer that loses to all others, which turns back into a NaN.
pub(super) fn by_order_keys(
    b: &mut Builder,
    by: Binary,
    x: ValueId,
    combine: impl FnOnce(&mut Builder, ValueId) -> ValueId,
) -> ValueId {
    let (ty, key_type) = (b.func.ty(x), word_type(b.func.ty(x), true));
    let flip_negatives = |b: &mut Builder, bits| {
        let sign = shift(b, Native::Shr, bits, ty.bits() - 1);
        let flips = b.binary_const(Binary::And, sign, key_type.int_range().1);
        b.binary(Binary::Xor, bits, flips)
    };
    let (bits, is_nan) = (b.bitcast(x, key_type), b.compare(Compare::Ne, x, x));
    let (key, loser) = (flip_negatives(b, bits), b.constant(Const::identity(by, key_type)));
    let key = b.select(is_nan, loser, key);
    let winner = combine(b, key);
    let bits = flip_negatives(b, winner);
    b.bitcast(bits, ty)
}
