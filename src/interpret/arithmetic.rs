//! The one definition of all arithmetic, on the bits of scalars with zeros above their width.
//!
//! The functions are inlined, so that a caller which names the operation and the type gets only that case.

use half::f16;
use libm::Libm;

use crate::ir::{Binary, Compare, Const, Native, Op, Scalar, Unary};

/// The result, of type `ty`, of an operation that depends on its operands alone.
///
/// Gives `None` for any other operation, and for a [`Native`] one outside its domain.
pub fn fold(op: &Op, args: &[Const], ty: Scalar) -> Option<Const> {
    let bits = match (op, args) {
        (Op::Unary(op), [x]) => unary(*op, ty, x.bits),
        (Op::Binary(op), [a, b]) => binary(*op, ty, a.bits, b.bits),
        (Op::Compare(op), [a, b]) => compare(*op, a.ty, a.bits, b.bits).into(),
        (Op::Select, [test, a, b]) => if test.bits != 0 { a } else { b }.bits,
        (Op::Cast, [x]) => cast(x.ty, ty, x.bits),
        (Op::Bitcast, [x]) => x.bits,
        (Op::Fma, [a, b, c]) => fma(ty, a.bits, b.bits, c.bits),
        (Op::Length(length), sizes) => {
            let sizes: Option<Vec<i128>> = sizes.iter().map(|size| size.as_int()).collect();
            length.eval_length(&sizes?) as u64
        }
        (Op::Native(op), [a, rest @ ..]) => native(*op, a.ty, ty, a.bits, rest.first().map_or(0, |b| b.bits))?,
        _ => return None,
    };
    Some(Const::from_bits(ty, bits))
}

#[inline(always)]
fn wrap(ty: Scalar, bits: u64) -> u64 {
    bits & (u64::MAX >> (64 - ty.bits()))
}

/// The bits of a signed integer, as an `i64`.
#[inline(always)]
fn extend(ty: Scalar, bits: u64) -> i64 {
    let unused = 64 - ty.bits();
    (bits as i64) << unused >> unused
}

/// The value of an integer or a `bool`.
#[inline(always)]
pub(super) fn whole(ty: Scalar, bits: u64) -> i128 {
    if ty.is_signed() { extend(ty, bits).into() } else { bits.into() }
}

#[inline(always)]
fn saturate(ty: Scalar, value: i128) -> u64 {
    let (least, greatest) = ty.int_range();
    wrap(ty, value.clamp(least, greatest) as u64)
}

#[inline(always)]
fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

/// The value of a float.
#[inline(always)]
pub(super) fn real(ty: Scalar, bits: u64) -> f64 {
    match ty {
        Scalar::F16 => f16::from_bits(bits as u16).to_f64_const(),
        Scalar::F32 => single(bits).into(),
        _ => f64::from_bits(bits),
    }
}

/// The bits of the nearest float.
#[inline(always)]
pub(super) fn nearest(ty: Scalar, value: f64) -> u64 {
    match ty {
        Scalar::F16 => nearest_half(value),
        Scalar::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

fn nearest_half(value: f64) -> u64 {
    // `half` looks at the high word alone, so the low one must leave a trace there to break a tie.
    let sticky = u64::from(value.to_bits() as u32 != 0) << 32;
    f16::from_f64_const(f64::from_bits(value.to_bits() | sticky)).to_bits().into()
}

/// Computes in the float type `$ty`, which `$float` names. An `f16` goes by way of `f64`.
macro_rules! in_float {
    ($ty:expr, $float:ident, |$($x:ident),*| $body:expr) => {
        if $ty == Scalar::F32 {
            type $float = f32;
            $(let $x: $float = single($x);)*
            u64::from(f32::to_bits($body))
        } else {
            type $float = f64;
            $(let $x: $float = real($ty, $x);)*
            nearest($ty, $body)
        }
    };
}

#[inline(always)]
pub(super) fn unary(op: Unary, ty: Scalar, x: u64) -> u64 {
    if ty.is_float() { float_unary(op, ty, x) } else { wrap(ty, int_unary(op, ty, x)) }
}

#[inline(always)]
fn int_unary(op: Unary, ty: Scalar, x: u64) -> u64 {
    let unused = 64 - ty.bits();
    match op {
        Unary::Neg => x.wrapping_neg(),
        Unary::Not => !x,
        Unary::Abs => whole(ty, x).unsigned_abs() as u64,
        Unary::CountOnes => x.count_ones().into(),
        Unary::LeadingZeros => (x.leading_zeros() - unused).into(),
        Unary::TrailingZeros => x.trailing_zeros().min(ty.bits()).into(),
        Unary::ReverseBits => x.reverse_bits() >> unused,
        _ => panic!("{op:?} does not take {ty}"),
    }
}

#[inline(always)]
fn float_unary(op: Unary, ty: Scalar, x: u64) -> u64 {
    let sign = 1 << (ty.bits() - 1);
    match op {
        Unary::Neg => x ^ sign,
        Unary::Abs => x & !sign,
        Unary::Rsqrt => nearest(ty, 1.0 / real(ty, x).sqrt()),
        _ => in_float!(ty, F, |x| match op {
            Unary::Sqrt => x.sqrt(),
            Unary::Exp => Libm::<F>::exp(x),
            Unary::Exp2 => Libm::<F>::exp2(x),
            Unary::Log => Libm::<F>::log(x),
            Unary::Log2 => Libm::<F>::log2(x),
            Unary::Sin => Libm::<F>::sin(x),
            Unary::Cos => Libm::<F>::cos(x),
            Unary::Tan => Libm::<F>::tan(x),
            Unary::Tanh => Libm::<F>::tanh(x),
            Unary::Floor => x.floor(),
            Unary::Ceil => x.ceil(),
            Unary::Round => x.round(),
            Unary::Trunc => x.trunc(),
            _ => panic!("{op:?} does not take {ty}"),
        }),
    }
}

#[inline(always)]
pub(super) fn binary(op: Binary, ty: Scalar, a: u64, b: u64) -> u64 {
    if ty.is_float() { float_binary(op, ty, a, b) } else { wrap(ty, int_binary(op, ty, a, b)) }
}

#[inline(always)]
fn int_binary(op: Binary, ty: Scalar, a: u64, b: u64) -> u64 {
    let divisor = if b == 0 { 1 } else { b };
    let count = b & u64::from(ty.bits() - 1);
    match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::Div if ty.is_signed() => extend(ty, a).wrapping_div(extend(ty, divisor)) as u64,
        Binary::Rem if ty.is_signed() => extend(ty, a).wrapping_rem(extend(ty, divisor)) as u64,
        Binary::Div => a / divisor,
        Binary::Rem => a % divisor,
        Binary::Min if compare(Compare::Lt, ty, b, a) => b,
        Binary::Max if compare(Compare::Lt, ty, a, b) => b,
        Binary::Min | Binary::Max => a,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Shl => a << count,
        Binary::Shr if ty.is_signed() => (extend(ty, a) >> count) as u64,
        Binary::Shr => a >> count,
        Binary::SaturatingAdd => saturate(ty, whole(ty, a) + whole(ty, b)),
        Binary::SaturatingSub => saturate(ty, whole(ty, a) - whole(ty, b)),
        Binary::Pow | Binary::Atan2 => panic!("{op:?} does not take {ty}"),
    }
}

#[inline(always)]
fn float_binary(op: Binary, ty: Scalar, a: u64, b: u64) -> u64 {
    in_float!(ty, F, |a, b| match op {
        Binary::Add => a + b,
        Binary::Sub => a - b,
        Binary::Mul => a * b,
        Binary::Div => a / b,
        Binary::Rem => Libm::<F>::fmod(a, b),
        Binary::Min if b < a || a.is_nan() => b,
        Binary::Max if a < b || a.is_nan() => b,
        Binary::Min | Binary::Max => a,
        Binary::Pow => Libm::<F>::pow(a, b),
        Binary::Atan2 => Libm::<F>::atan2(a, b),
        _ => panic!("{op:?} does not take {ty}"),
    })
}

/// Rounds once.
#[inline(always)]
pub(super) fn fma(ty: Scalar, a: u64, b: u64, c: u64) -> u64 {
    in_float!(ty, F, |a, b, c| F::mul_add(a, b, c))
}

#[inline(always)]
pub(super) fn compare(op: Compare, ty: Scalar, a: u64, b: u64) -> bool {
    #[inline(always)]
    fn holds<T: PartialOrd>(op: Compare, a: T, b: T) -> bool {
        match op {
            Compare::Eq => a == b,
            Compare::Ne => a != b,
            Compare::Lt => a < b,
            Compare::Le => a <= b,
        }
    }
    match ty {
        Scalar::F32 => holds(op, single(a), single(b)),
        _ if ty.is_float() => holds(op, real(ty, a), real(ty, b)),
        _ if ty.is_signed() => holds(op, extend(ty, a), extend(ty, b)),
        _ => holds(op, a, b),
    }
}

#[inline(always)]
pub(super) fn cast(from: Scalar, to: Scalar, x: u64) -> u64 {
    match (from.is_float(), to.is_float()) {
        (true, true) => nearest(to, real(from, x)),
        (true, false) if to.is_signed() => saturate(to, (real(from, x) as i64).into()),
        (true, false) => saturate(to, (real(from, x) as u64).into()),
        // By way of `f64`, a 64-bit integer would be rounded twice.
        (false, true) if to == Scalar::F32 => {
            if from.is_signed() { extend(from, x) as f32 } else { x as f32 }.to_bits().into()
        }
        (false, true) => nearest(to, if from.is_signed() { extend(from, x) as f64 } else { x as f64 }),
        (false, false) => wrap(to, whole(from, x) as u64),
    }
}

/// The best result that a driver may give, or `None` outside the domain. With one operand, `b` is ignored.
pub(super) fn native(op: Native, from: Scalar, to: Scalar, a: u64, b: u64) -> Option<u64> {
    let dot = |left: Scalar, right: Scalar| {
        let byte = |ty, word: u64, k: u32| whole(ty, (word >> (8 * k)) & 0xff);
        wrap(to, (0..4).map(|k| byte(left, a, k) * byte(right, b, k)).sum::<i128>() as u64)
    };
    let (least, greatest) = to.int_range();
    Some(match op {
        Native::Div | Native::Rem if b == 0 => return None,
        Native::Div if whole(to, a) == least && whole(to, b) == -1 => return None,
        Native::Shl | Native::Shr if b >= to.bits().into() => return None,
        Native::ToInt if !real(from, a).is_finite() => return None,
        Native::ToInt if !(least..=greatest).contains(&(real(from, a) as i128)) => return None,
        Native::Div | Native::FloatDiv => binary(Binary::Div, to, a, b),
        Native::Rem => binary(Binary::Rem, to, a, b),
        Native::Shl => binary(Binary::Shl, to, a, b),
        Native::Shr => binary(Binary::Shr, to, a, b),
        Native::FindMsb | Native::FindLsb if a == 0 => u32::MAX.into(),
        Native::FindMsb => a.ilog2().into(),
        Native::FindLsb => a.trailing_zeros().into(),
        Native::DotUnsigned => dot(Scalar::U8, Scalar::U8),
        Native::DotSigned => dot(Scalar::I8, Scalar::I8),
        Native::DotMixed => dot(Scalar::I8, Scalar::U8),
        Native::ToInt => cast(from, to, a),
        Native::Sqrt => unary(Unary::Sqrt, to, a),
        Native::Rsqrt => unary(Unary::Rsqrt, to, a),
        Native::Exp2 => unary(Unary::Exp2, to, a),
        Native::Log2 => unary(Unary::Log2, to, a),
        Native::Min => binary(Binary::Min, to, a, b),
        Native::Max => binary(Binary::Max, to, a, b),
        Native::PackHalf => cast(from, Scalar::F16, a) | cast(from, Scalar::F16, b) << 16,
        Native::UnpackHalf => cast(Scalar::F16, to, a & 0xffff),
    })
}
