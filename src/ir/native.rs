//! Instructions as Vulkan has them, with all that they leave undefined.
//!
//! After `numbers::lower` a kernel's values are `bool`, `i32`, `u32`, `f32`, `i64`, `u64` or `f64`. Its pure operations
//! are the [`Native`]s and the following, each one instruction of SPIR-V or GLSL.std.450:
//!
//! | Operation | Types |
//! |---|---|
//! | `Add`, `Sub`, `Mul`, `Neg` | integers and floats |
//! | `Abs` | signed integers and floats |
//! | `Min`, `Max` | integers |
//! | `And`, `Or`, `Xor`, `Not` | integers and `bool` |
//! | `CountOnes`, `ReverseBits` | 32-bit integers |
//! | `Floor`, `Ceil`, `Trunc`, `Fma` | floats |
//! | `Compare` | integers and floats; `Eq` and `Ne` also of `bool` |
//! | `Select` | any |
//! | `Bitcast` | between numbers of one width |
//! | `Cast` | `i32` and `i64`, `u32` and `u64`, `f32` and `f64`, each way; any integer to a float |
//!
//! `Shuffle` takes any of those types. `SubgroupReduce` and `SubgroupScan` take integers, and floats only by `Add` and
//! `Mul`. A narrow type is left in just these places:
//! - A `Read` of one `u8` or `u16`, which only a `Cast` to `u32` uses.
//! - A `Write` of one `u8` or `u16`, which is a `Cast` from `u32`.
//! - An integer of the host, which a `Cast` takes to `i32` if it is signed and else to `u32`.
//! - An `f16` of the host, which a `Bitcast` takes to `u16` and a `Cast` from there to `u32`.

use super::Scalar;

/// Unless its doc says otherwise, all operands have the type of the result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Native {
    /// `(a, b)`, `OpSDiv` or `OpUDiv`: undefined behaviour for a divisor of 0 and for `MIN / -1`.
    Div,
    /// `(a, b)` unsigned, `OpUMod`: undefined behaviour for a divisor of 0.
    Rem,
    /// `(x, count)`, `OpShiftLeftLogical`: the count is below the width.
    Shl,
    /// `(x, count)`, `OpShiftRightArithmetic` if signed and else `OpShiftRightLogical`: the count is below the width.
    Shr,
    /// `(x)` of 32 bits, `FindUMsb`: the place of the highest one, or all ones for 0.
    FindMsb,
    /// `(x)` of 32 bits, `FindILsb`: the place of the lowest one, or all ones for 0.
    FindLsb,
    /// `(a, b)` of `u32`, `OpUDot`: the `u32` dot product of four unsigned bytes with four more.
    DotUnsigned,
    /// `(a, b)` of `u32`, `OpSDot`: the `i32` dot product of four signed bytes with four more.
    DotSigned,
    /// `(a, b)` of `u32`, `OpSUDot`: the `i32` dot product of four signed bytes with four unsigned ones.
    DotMixed,
    /// `(x)`, `OpConvertFToS` or `OpConvertFToU`: a float toward zero, to an integer of any type that can hold that.
    ToInt,
    /// `(a, b)`, `OpFDiv`: within 2.5 units of `f32`, and only if the divisor's reciprocal is normal.
    FloatDiv,
    /// `(x)`, `Sqrt`: as good as the reciprocal of `Rsqrt`. Undefined below 0.
    Sqrt,
    /// `(x)`, `InverseSqrt`: within 2 units of `f32`. Undefined at 0 and below.
    Rsqrt,
    /// `(x)` of `f32`, `Exp2`: within `3 + 2 * |x|` units.
    Exp2,
    /// `(x)` of `f32`, `Log2`: within 3 units, but only within 2^-21 from 0.5 to 2. Undefined at 0 and below.
    Log2,
    /// `(a, b)` of floats, `NMin`: a driver may assume that neither is NaN.
    Min,
    /// `(a, b)` of floats, `NMax`: likewise.
    Max,
    /// `(low, high)` of `f32`, `PackHalf2x16` of the pair: a `u32` of two `f16`s, rounded in either direction.
    PackHalf,
    /// `(word)` of `u32`, the first component of `UnpackHalf2x16`: the `f16` in the low half, as an `f32`.
    UnpackHalf,
}

use Native::*;

impl Native {
    #[rustfmt::skip]
    pub const ALL: [Native; 19] = [
        Div, Rem, Shl, Shr, FindMsb, FindLsb, DotUnsigned, DotSigned, DotMixed, ToInt, FloatDiv, Sqrt, Rsqrt, Exp2,
        Log2, Min, Max, PackHalf, UnpackHalf,
    ];

    /// How the text form spells it.
    pub fn name(self) -> &'static str {
        match self {
            Div => "div",
            Rem => "rem",
            Shl => "shl",
            Shr => "shr",
            FindMsb => "find_msb",
            FindLsb => "find_lsb",
            DotUnsigned => "dot_unsigned",
            DotSigned => "dot_signed",
            DotMixed => "dot_mixed",
            ToInt => "to_int",
            FloatDiv => "float_div",
            Sqrt => "sqrt",
            Rsqrt => "rsqrt",
            Exp2 => "exp2",
            Log2 => "log2",
            Min => "min",
            Max => "max",
            PackHalf => "pack_half",
            UnpackHalf => "unpack_half",
        }
    }

    pub fn arity(self) -> usize {
        match self {
            FindMsb | FindLsb | ToInt | Sqrt | Rsqrt | Exp2 | Log2 | UnpackHalf => 1,
            Div | Rem | Shl | Shr | DotUnsigned | DotSigned | DotMixed | FloatDiv | Min | Max | PackHalf => 2,
        }
    }

    /// Whether it takes operands of these types and gives a result of that one.
    pub fn accepts(self, operands: &[Scalar], result: Scalar) -> bool {
        use Scalar::*;
        if operands.len() != self.arity() || operands.iter().any(|&ty| ty != operands[0]) {
            return false;
        }
        let types = (operands[0], result);
        let same = operands[0] == result;
        match self {
            Div | Shl | Shr => same && matches!(result, I32 | U32 | I64 | U64),
            Rem => same && matches!(result, U32 | U64),
            FindMsb | FindLsb => same && matches!(result, I32 | U32),
            DotUnsigned => types == (U32, U32),
            DotSigned | DotMixed => types == (U32, I32),
            ToInt => matches!(types, (F32 | F64, I32 | U32 | I64 | U64)),
            FloatDiv | Sqrt | Rsqrt | Min | Max => same && matches!(result, F32 | F64),
            Exp2 | Log2 => types == (F32, F32),
            PackHalf => types == (F32, U32),
            UnpackHalf => types == (U32, F32),
        }
    }

    /// Whether it may be run on any operands, though the result may be meaningless.
    pub fn is_pure(self) -> bool {
        !matches!(self, Div | Rem | Shl | Shr | ToInt)
    }
}
