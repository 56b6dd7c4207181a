//! Arithmetic as plain functions, one for each operation and type, so that running one decides nothing.

use super::arithmetic::{binary, cast, compare, fma, nearest, real, unary, whole};
use super::order::noise;
use crate::ir::{Binary, Check, Compare, Native, Op, Scalar, Unary};

/// Takes three operands, of which it may ignore some.
pub(super) type Formula = fn(u64, u64, u64) -> u64;

pub(super) const COPY: Formula = |x, _, _| x;

/// Expands `$body` once for each variant, with `$name` a constant.
macro_rules! specialise {
    ($value:expr, $name:ident: $kind:ident[$($variant:ident)*], $body:expr) => {
        match $value {$(
            $kind::$variant => {
                const $name: $kind = $kind::$variant;
                $body
            }
        )*}
    };
}

macro_rules! for_type {
    ($ty:expr, $name:ident, $body:expr) => {
        specialise!($ty, $name: Scalar[Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 F32 F64], $body)
    };
}

/// The formula of an operation whose first operand has type `from`, if it is plain arithmetic.
pub(super) fn formula(op: &Op, from: Scalar, to: Scalar, unfused: bool) -> Option<Formula> {
    Some(match op {
        Op::Unary(op) => specialise!(
            op,
            OP: Unary[Neg Not Abs Sqrt Rsqrt Exp Exp2 Log Log2 Sin Cos Tan Tanh Floor Ceil Round Trunc CountOnes
                LeadingZeros TrailingZeros ReverseBits],
            for_type!(to, TY, |x, _, _| unary(OP, TY, x))
        ),
        Op::Binary(op) => binary_formula(*op, to),
        Op::Compare(op) => {
            specialise!(op, OP: Compare[Eq Ne Lt Le], for_type!(from, TY, |a, b, _| compare(OP, TY, a, b).into()))
        }
        Op::Select => |test, a, b| if test != 0 { a } else { b },
        Op::Cast => for_type!(from, FROM, for_type!(to, TO, |x, _, _| cast(FROM, TO, x))),
        Op::Bitcast => COPY,
        Op::Fma if unfused => for_type!(to, TY, |a, b, c| binary(Binary::Add, TY, binary(Binary::Mul, TY, a, b), c)),
        Op::Fma => for_type!(to, TY, |a, b, c| fma(TY, a, b, c)),
        _ => return None,
    })
}

pub(super) fn binary_formula(op: Binary, ty: Scalar) -> Formula {
    specialise!(
        op,
        OP: Binary[Add Sub Mul Div Rem Min Max And Or Xor Shl Shr SaturatingAdd SaturatingSub Pow Atan2],
        for_type!(ty, TY, |a, b, _| binary(OP, TY, a, b))
    )
}

/// Gives zero where the check, whose first operand has this type, fails.
pub(super) fn check_formula(check: &Check, ty: Scalar) -> Formula {
    match check {
        Check::Bounds => {
            for_type!(ty, TY, |index, length, _| (0..whole(Scalar::I32, length)).contains(&whole(TY, index)).into())
        }
        Check::Length(_) => |length, _, _| (length <= tine_vulkan::plan::MAX_LENGTH as u64).into(),
        Check::Divisor | Check::Assert(_) => COPY,
    }
}

/// Makes a subnormal a zero of the same sign.
pub(super) fn flush_formula(ty: Scalar) -> Formula {
    match ty {
        Scalar::F32 => |x, _, _| if f32::from_bits(x as u32).is_subnormal() { x & 1 << 31 } else { x },
        Scalar::F64 => |x, _, _| if f64::from_bits(x).is_subnormal() { x & 1 << 63 } else { x },
        _ => COPY,
    }
}

/// A result of a native instruction that is as far from `best` as Vulkan allows, in a direction drawn from the seed.
pub(super) fn worsen(native: Native, ty: Scalar, [a, b]: [u64; 2], best: u64, seed: u64) -> u64 {
    if !matches!(native, Native::FloatDiv | Native::Sqrt | Native::Rsqrt | Native::Exp2 | Native::Log2) {
        return best;
    }
    let draw = noise(noise(seed, a), b);
    let (x, exact) = (real(ty, a), real(ty, best));
    let least_normal = if ty == Scalar::F32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
    let divisor = real(ty, b).abs();
    let undefined = match native {
        Native::FloatDiv => {
            divisor > 0.0 && divisor.is_finite() && !(least_normal..=1.0 / least_normal).contains(&divisor)
        }
        Native::Sqrt => x < 0.0,
        Native::Rsqrt | Native::Log2 => x <= 0.0,
        _ => false,
    };
    if undefined {
        return nearest(ty, (draw % 64) as f64);
    }
    // Even in `f64` a unit is one of `f32`. Rounding adds up to half a unit to the error.
    let unit = libm::ldexp(1.0, libm::frexp(exact).1 - 24);
    let error = match native {
        Native::Log2 if (0.5..=2.0).contains(&x) => libm::ldexp(0.9, -21),
        _ if exact == 0.0 => 0.0,
        Native::Exp2 => unit * (2.0 + 2.0 * x.abs()),
        Native::Rsqrt => unit,
        _ => unit * 2.0,
    };
    let worse = nearest(ty, exact + error * ((draw % 5) as f64 / 2.0 - 1.0));
    if exact.is_finite() && exact != 0.0 && real(ty, worse).is_finite() { worse } else { best }
}
