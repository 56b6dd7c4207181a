//! The element types.

use serde::{Deserialize, Serialize};

/// The type of one number. In memory it is little-endian, and a `bool` is a byte that holds 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scalar {
    Bool,
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F16,
    F32,
    F64,
}

use Scalar::*;

impl Scalar {
    pub const ALL: [Scalar; 12] = [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64];

    /// The type as source code spells it.
    pub fn name(self) -> &'static str {
        ["bool", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "f32", "f64"][self as usize]
    }

    pub fn from_name(name: &str) -> Option<Scalar> {
        Self::ALL.into_iter().find(|scalar| scalar.name() == name)
    }

    #[inline]
    pub fn bytes(self) -> usize {
        match self {
            Bool | I8 | U8 => 1,
            I16 | U16 | F16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    /// The width of the value, which for a `bool` is less than it takes in memory.
    #[inline]
    pub fn bits(self) -> u32 {
        if self == Bool { 1 } else { 8 * self.bytes() as u32 }
    }

    #[inline]
    pub fn is_float(self) -> bool {
        matches!(self, F16 | F32 | F64)
    }

    #[inline]
    pub fn is_int(self) -> bool {
        self != Bool && !self.is_float()
    }

    /// Whether this is a signed integer type.
    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The least and greatest values of an integer type or of `bool`.
    #[inline]
    pub fn int_range(self) -> (i128, i128) {
        let count = 1i128 << self.bits();
        if self.is_signed() { (-count / 2, count / 2 - 1) } else { (0, count - 1) }
    }

    /// Reads the low bits of `value` as this type. The bits of a float are read as unsigned.
    #[inline]
    pub fn wrap(self, value: i128) -> i128 {
        let unused = 128 - self.bits();
        if self.is_signed() { value << unused >> unused } else { ((value as u128) << unused >> unused) as i128 }
    }
}

impl std::fmt::Display for Scalar {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}
