//! Scalar constants.

use half::f16;

use super::{Binary, Scalar};

/// The bits of a scalar, with zeros above its width.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Const {
    pub ty: Scalar,
    pub bits: u64,
}

impl Const {
    /// Keeps as many of the low bits as the type has.
    pub fn from_bits(ty: Scalar, bits: u64) -> Const {
        Const { ty, bits: bits & (u64::MAX >> (64 - ty.bits())) }
    }

    /// This whole number in any type: wrapped into an integer, rounded into a float.
    pub fn int(ty: Scalar, value: i128) -> Const {
        if ty.is_float() { Const::float(ty, value as f64) } else { Const::from_bits(ty, value as u64) }
    }

    pub fn float(ty: Scalar, value: f64) -> Const {
        let bits = match ty {
            Scalar::F16 => f16::from_f64_const(value).to_bits().into(),
            Scalar::F32 => (value as f32).to_bits().into(),
            Scalar::F64 => value.to_bits(),
            _ => panic!("{ty} is not a float"),
        };
        Const { ty, bits }
    }

    /// The value of an integer or a `bool`.
    pub fn as_int(self) -> Option<i128> {
        (!self.ty.is_float()).then(|| self.ty.wrap(self.bits.into()))
    }

    pub fn as_float(self) -> Option<f64> {
        match self.ty {
            Scalar::F16 => Some(f16::from_bits(self.bits as u16).to_f64()),
            Scalar::F32 => Some(f32::from_bits(self.bits as u32).into()),
            Scalar::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }

    /// The value that an associative operator ignores. For the least or greatest of floats that is NaN.
    pub fn identity(op: Binary, ty: Scalar) -> Const {
        match op {
            Binary::Add if ty.is_float() => Const::float(ty, -0.0),
            Binary::Min | Binary::Max if ty.is_float() => Const::float(ty, f64::NAN),
            Binary::Add | Binary::Or | Binary::Xor => Const::int(ty, 0),
            Binary::Mul => Const::int(ty, 1),
            Binary::And => Const::int(ty, -1),
            Binary::Min => Const::int(ty, ty.int_range().1),
            Binary::Max => Const::int(ty, ty.int_range().0),
            _ => panic!("{op:?} is not associative"),
        }
    }
}
