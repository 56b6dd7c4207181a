//! Arrays in the host's memory.

use serde::{Deserialize, Serialize};

use crate::{DeviceArray, Result, Scalar};

/// A Rust type that is one of the element types.
pub trait Element: bytemuck::NoUninit + sealed::Sealed {
    const SCALAR: Scalar;
}

mod sealed {
    pub trait Sealed: Sized {
        fn read(bytes: &[u8]) -> Self;
        fn download(array: &crate::DeviceArray) -> crate::Result<Vec<Self>>;
    }
}

macro_rules! numbers {
    ($($number:ty => $scalar:ident),*) => {$(
        impl Element for $number {
            const SCALAR: Scalar = Scalar::$scalar;
        }

        impl sealed::Sealed for $number {
            fn read(bytes: &[u8]) -> Self {
                bytemuck::pod_read_unaligned(bytes)
            }

            fn download(array: &DeviceArray) -> Result<Vec<Self>> {
                array.to_vec()
            }
        }
    )*};
}

numbers!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
numbers!(half::f16 => F16, f32 => F32, f64 => F64);

impl Element for bool {
    const SCALAR: Scalar = Scalar::Bool;
}

impl sealed::Sealed for bool {
    fn read(bytes: &[u8]) -> Self {
        bytes[0] != 0
    }

    fn download(array: &DeviceArray) -> Result<Vec<Self>> {
        Ok(array.download()?.bytes.into_iter().map(|byte| byte != 0).collect())
    }
}

/// A dense row-major array. A scalar has no axes, and a vector's lanes are one more trailing axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Array {
    scalar: Scalar,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    /// Gives `None` unless `bytes` holds exactly the elements of `shape`.
    pub fn from_bytes(scalar: Scalar, shape: Vec<usize>, bytes: Vec<u8>) -> Option<Array> {
        (dense_bytes(scalar, &shape) == bytes.len()).then_some(Array { scalar, shape, bytes })
    }

    /// Gives `None` unless `elements` holds exactly the elements of `shape`.
    ///
    /// ```
    /// let array = tine_vulkan::Array::from_slice(&[1u8, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    /// assert_eq!(array.to_vec::<u8>().unwrap()[4], 5);
    /// assert_eq!(array.to_vec::<f32>(), None);
    /// ```
    pub fn from_slice<T: Element>(elements: &[T], shape: &[usize]) -> Option<Array> {
        Array::from_bytes(T::SCALAR, shape.to_vec(), bytemuck::cast_slice(elements).to_vec())
    }

    /// An array with no axes.
    pub fn from_scalar<T: Element>(value: T) -> Array {
        Array { scalar: T::SCALAR, shape: Vec::new(), bytes: bytemuck::bytes_of(&value).to_vec() }
    }

    /// The elements in row-major order, or `None` if they are of another type.
    pub fn to_vec<T: Element>(&self) -> Option<Vec<T>> {
        (self.scalar == T::SCALAR).then(|| self.bytes.chunks_exact(size_of::<T>()).map(T::read).collect())
    }

    /// The value of an array with no axes, or `None` if it has axes or another type.
    pub fn to_scalar<T: Element>(&self) -> Option<T> {
        (self.scalar == T::SCALAR && self.shape.is_empty()).then(|| T::read(&self.bytes))
    }

    pub fn element_count(&self) -> usize {
        self.bytes.len() / self.scalar.bytes()
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bits of the element at this place in row-major order.
    pub fn bits_at(&self, place: usize) -> u64 {
        let width = self.scalar.bytes();
        little_endian(&self.bytes[place * width..][..width])
    }
}

/// The bytes that a dense array takes, or `usize::MAX` if they are more.
pub(crate) fn dense_bytes(scalar: Scalar, shape: &[usize]) -> usize {
    shape.iter().fold(scalar.bytes(), |total, &length| total.saturating_mul(length))
}

/// Reads at most eight bytes as a number.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}
