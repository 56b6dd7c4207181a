//! The name of each operation, and the spelling of constants.

use tine_vulkan::plan::Operator;

use crate::ir::*;

/// An enum whose variants are spelled by one word each.
pub(super) trait Named: Sized {
    fn name(&self) -> &'static str;
    fn named(name: &str) -> Option<Self>;
}

macro_rules! names {
    ($ty:ident: $($variant:ident $name:literal),* $(,)?) => {
        impl Named for $ty {
            fn name(&self) -> &'static str {
                match self { $($ty::$variant => $name),* }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some($ty::$variant),)* _ => None }
            }
        }
    };
}

names!(Unary:
    Neg "neg", Not "not", Abs "abs", Sqrt "sqrt", Rsqrt "rsqrt", Exp "exp", Exp2 "exp2", Log "log", Log2 "log2",
    Sin "sin", Cos "cos", Tan "tan", Tanh "tanh", Floor "floor", Ceil "ceil", Round "round", Trunc "trunc",
    CountOnes "count_ones", LeadingZeros "leading_zeros", TrailingZeros "trailing_zeros", ReverseBits "reverse_bits",
);
names!(Binary:
    Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", Min "min", Max "max", And "and", Or "or", Xor "xor",
    Shl "shl", Shr "shr", SaturatingAdd "saturating_add", SaturatingSub "saturating_sub", Pow "pow", Atan2 "atan2",
);
names!(Compare: Eq "eq", Ne "ne", Lt "lt", Le "le");
names!(MatrixRole: Left "left", Right "right", Total "total");
names!(Operator:
    Add "add", Sub "sub", Mul "mul", Div "div", Rem "rem", Shl "shl", Shr "shr", Min "min", Max "max", And "and",
    Or "or", Xor "xor", Eq "eq", Lt "lt",
);

impl Op {
    /// The word that the text form gives it. An array goes by its storage.
    pub fn name(&self) -> &'static str {
        match self {
            Op::Unary(op) => op.name(),
            Op::Binary(op) => op.name(),
            Op::Compare(op) => op.name(),
            Op::Native(_) => "native",
            Op::Array(decl) => match decl.storage {
                Storage::Input(_) => "input",
                Storage::Output(_) => "output",
                Storage::Local => "local",
                Storage::Shared => "shared",
                Storage::Matrix(_) => "matrix",
                Storage::Table(_) => "table",
            },
            Op::Select => "select",
            Op::Cast => "cast",
            Op::Bitcast => "bitcast",
            Op::Fma => "fma",
            Op::Length(_) => "length",
            Op::Load => "load",
            Op::Store => "store",
            Op::Update(_) => "update",
            Op::Fill => "fill",
            Op::Copy => "copy",
            Op::Check(_) => "check",
            Op::If => "if",
            Op::For => "for",
            Op::While => "while",
            Op::Fork(_) => "fork",
            Op::Prefix(_) => "prefix",
            Op::Call(_) => "call",
            Op::Kernel(_) => "kernel",
            Op::Barrier => "barrier",
            Op::SubgroupReduce(_) => "subgroup_reduce",
            Op::SubgroupScan(_) => "subgroup_scan",
            Op::Shuffle => "shuffle",
            Op::Matrix(MatrixOp::Clear) => "matrix_clear",
            Op::Matrix(MatrixOp::Load(_)) => "matrix_load",
            Op::Matrix(MatrixOp::Store(_)) => "matrix_store",
            Op::Matrix(MatrixOp::MultiplyAdd) => "matrix_multiply_add",
            Op::Read => "read",
            Op::Write => "write",
            Op::Atomic(_) => "atomic",
            Op::CompareExchange => "compare_exchange",
            Op::Report(_) => "report",
            Op::Failed => "failed",
            Op::Fetch => "fetch",
            Op::Submit => "submit",
        }
    }
}

impl std::fmt::Display for Const {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self.as_float() {
            None if self.ty == Scalar::Bool => write!(f, "{}", self.bits != 0)?,
            None => write!(f, "{}", self.ty.wrap(self.bits.into()))?,
            Some(x) if x.is_nan() && *self != Const::float(self.ty, f64::NAN) => {
                return write!(f, "{:#x}:{}", self.bits, self.ty);
            }
            Some(x) if self.ty == Scalar::F64 => write!(f, "{x:?}")?,
            Some(x) => write!(f, "{:?}", x as f32)?,
        }
        if matches!(self.ty, Scalar::Bool | Scalar::I32 | Scalar::F32) { Ok(()) } else { write!(f, ":{}", self.ty) }
    }
}

pub(super) fn read_const(text: &str) -> Option<Const> {
    let (number, ty) = match text.split_once(':') {
        Some((number, ty)) => (number, Scalar::from_name(ty)?),
        None if matches!(text, "true" | "false") => return Some(Const::int(Scalar::Bool, (text == "true").into())),
        None => (text, if text.parse::<i128>().is_ok() { Scalar::I32 } else { Scalar::F32 }),
    };
    if let Some(hex) = number.strip_prefix("0x") {
        return Some(Const::from_bits(ty, u64::from_str_radix(hex, 16).ok()?));
    }
    match ty {
        Scalar::F64 => Some(Const::float(ty, number.parse().ok()?)),
        Scalar::F16 | Scalar::F32 => Some(Const::float(ty, number.parse::<f32>().ok()?.into())),
        _ => number.parse().ok().filter(|&value| ty.wrap(value) == value).map(|value| Const::int(ty, value)),
    }
}
