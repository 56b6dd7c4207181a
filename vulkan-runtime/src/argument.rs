//! What a caller passes for a parameter or a size.

use smallvec::SmallVec;

use crate::array::dense_bytes;
use crate::{Array, DeviceArray, Element, Error, Result, Scalar};

/// A value for a parameter or a size. Numbers, vectors such as `[f32; 3]`, slices and references to arrays convert
/// into one, and arrays are not copied. A size takes an integer of any type.
#[derive(Clone, Debug)]
pub struct Argument<'a> {
    pub(crate) scalar: Scalar,
    pub(crate) shape: SmallVec<usize, 4>,
    pub(crate) contents: Contents<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum Contents<'a> {
    Owned(SmallVec<u8, 16>),
    Borrowed(&'a [u8]),
    Device(&'a DeviceArray),
    Absent,
}

impl<'a> Argument<'a> {
    /// A dense row-major array. A vector's lanes are one more trailing axis.
    pub fn slice<T: Element>(elements: &'a [T], shape: &[usize]) -> Result<Self> {
        if dense_bytes(T::SCALAR, shape) != size_of_val(elements) {
            let length = elements.len();
            return Err(Error::Argument(format!("a slice of length {length} does not have the shape {shape:?}")));
        }
        Ok(Argument { shape: shape.into(), ..elements.into() })
    }

    /// An array without contents, which is enough to bind sizes but not to call.
    pub fn shape_only(scalar: Scalar, shape: &[usize]) -> Self {
        Argument { scalar, shape: shape.into(), contents: Contents::Absent }
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The elements in row-major order, if the host holds them.
    pub fn bytes(&self) -> Option<&[u8]> {
        match &self.contents {
            Contents::Owned(bytes) => Some(bytes),
            Contents::Borrowed(bytes) => Some(bytes),
            _ => None,
        }
    }

    pub(crate) fn on_device(&self) -> Option<&'a DeviceArray> {
        if let Contents::Device(array) = self.contents { Some(array) } else { None }
    }

    /// A copy of the argument, if the host holds it.
    pub fn to_array(&self) -> Option<Array> {
        Array::from_bytes(self.scalar, self.shape.to_vec(), self.bytes()?.to_vec())
    }
}

impl<T: Element> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        Argument { shape: SmallVec::new(), ..[value].into() }
    }
}

impl<T: Element, const LANES: usize> From<[T; LANES]> for Argument<'_> {
    fn from(lanes: [T; LANES]) -> Self {
        let contents = Contents::Owned(bytemuck::cast_slice(&lanes).into());
        Argument { contents, ..Argument::shape_only(T::SCALAR, &[LANES]) }
    }
}

impl<'a, T: Element> From<&'a [T]> for Argument<'a> {
    fn from(elements: &'a [T]) -> Self {
        let contents = Contents::Borrowed(bytemuck::cast_slice(elements));
        Argument { contents, ..Argument::shape_only(T::SCALAR, &[elements.len()]) }
    }
}

impl<'a> From<&'a Array> for Argument<'a> {
    fn from(array: &'a Array) -> Self {
        Argument { contents: Contents::Borrowed(array.bytes()), ..Argument::shape_only(array.scalar(), array.shape()) }
    }
}

impl<'a> From<&'a DeviceArray> for Argument<'a> {
    fn from(array: &'a DeviceArray) -> Self {
        Argument { contents: Contents::Device(array), ..Argument::shape_only(array.scalar(), array.shape()) }
    }
}
