//! Arrays whose element type and number of axes are part of their Rust type.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use crate::scratch::Scratch;
use crate::{Argument, Device, DeviceArray, Element, Error, Result, Scalar};

/// An array argument with `AXES` axes, on the host or the device. A vector's lanes are one more trailing axis.
#[derive(Clone, Debug)]
pub struct View<'a, T, const AXES: usize>(Argument<'a>, PhantomData<T>);

impl<'a, T: Element, const AXES: usize> View<'a, T, AXES> {
    /// A dense row-major array.
    pub fn new(elements: &'a [T], shape: [usize; AXES]) -> Result<Self> {
        Argument::slice(elements, &shape).map(View::of)
    }

    /// The argument must have this type and these axes.
    pub(crate) fn of(argument: impl Into<Argument<'a>>) -> Self {
        View(argument.into(), PhantomData)
    }
}

impl<'a, T: Element> From<&'a [T]> for View<'a, T, 1> {
    fn from(elements: &'a [T]) -> Self {
        View::of(elements)
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for View<'a, T, 1> {
    fn from(elements: &'a Vec<T>) -> Self {
        elements[..].into()
    }
}

impl<'a, T: Element, const LENGTH: usize> From<&'a [T; LENGTH]> for View<'a, T, 1> {
    fn from(elements: &'a [T; LENGTH]) -> Self {
        elements[..].into()
    }
}

impl<'a, T: Element, const AXES: usize> From<&'a OnDevice<T, AXES>> for View<'a, T, AXES> {
    fn from(array: &'a OnDevice<T, AXES>) -> Self {
        View::of(array)
    }
}

impl<'a, T, const AXES: usize> From<View<'a, T, AXES>> for Argument<'a> {
    fn from(view: View<'a, T, AXES>) -> Self {
        view.0
    }
}

/// A [`DeviceArray`] that is known to hold `T` along `AXES` axes.
pub struct OnDevice<T, const AXES: usize>(DeviceArray, PhantomData<T>);

impl<T: Element, const AXES: usize> OnDevice<T, AXES> {
    pub fn upload<'a>(device: &Device, array: impl Into<View<'a, T, AXES>>) -> Result<Self> {
        device.upload(array.into())?.try_into()
    }

    pub fn shape(&self) -> [usize; AXES] {
        std::array::from_fn(|axis| self.0.shape[axis])
    }

    /// Copies the elements to the host in row-major order.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        T::download(&self.0)
    }
}

impl<T: Element, const AXES: usize> TryFrom<DeviceArray> for OnDevice<T, AXES> {
    type Error = Error;

    fn try_from(array: DeviceArray) -> Result<Self> {
        if (array.scalar, array.shape.len()) != (T::SCALAR, AXES) {
            return Err(Error::Argument(format!("`{array:?}` is not an array of `{}` of rank {AXES}", T::SCALAR)));
        }
        Ok(OnDevice(array, PhantomData))
    }
}

impl<T, const AXES: usize> From<OnDevice<T, AXES>> for DeviceArray {
    fn from(array: OnDevice<T, AXES>) -> Self {
        array.0
    }
}

impl<'a, T, const AXES: usize> From<&'a OnDevice<T, AXES>> for Argument<'a> {
    fn from(array: &'a OnDevice<T, AXES>) -> Self {
        (&array.0).into()
    }
}

impl<T, const AXES: usize> Deref for OnDevice<T, AXES> {
    type Target = DeviceArray;

    fn deref(&self) -> &DeviceArray {
        &self.0
    }
}

impl<T, const AXES: usize> fmt::Debug for OnDevice<T, AXES> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The results of a call, which a generated function takes in order.
#[doc(hidden)]
pub struct Results {
    reversed: Scratch<DeviceArray>,
}

impl Results {
    pub(crate) fn new(mut results: Scratch<DeviceArray>) -> Results {
        results.reverse();
        Results { reversed: results }
    }

    pub fn array<T: Element, const AXES: usize>(&mut self) -> Result<OnDevice<T, AXES>> {
        self.reversed.pop().ok_or_else(|| Error::Argument("the entry has no more results".into()))?.try_into()
    }

    pub fn scalar<T: Element>(&mut self) -> Result<T> {
        read_lanes(&self.array::<T, 0>()?).map(|[value]| value)
    }

    pub fn vector<T: Element, const LANES: usize>(&mut self) -> Result<[T; LANES]> {
        read_lanes(&self.array::<T, 1>()?)
    }
}

fn read_lanes<T: Element, const AXES: usize, const LANES: usize>(array: &OnDevice<T, AXES>) -> Result<[T; LANES]> {
    let mut room = [0u64; LANES];
    let bytes = &mut bytemuck::cast_slice_mut(&mut room)[..LANES * size_of::<T>()];
    if crate::array::dense_bytes(Scalar::U8, &array.0.shape) != LANES {
        return Err(Error::Argument(format!("`{array:?}` does not have {LANES} lanes")));
    }
    array.device.read(&array.memory, array.layout, bytes)?;
    Ok(std::array::from_fn(|lane| T::read(&bytes[lane * size_of::<T>()..][..size_of::<T>()])))
}
