//! `ndarray` arrays as arguments and results.

use ndarray::{ArrayBase, ArrayView, Data, Dim, Dimension, IxDyn};

use crate::argument::Contents;
use crate::{Argument, Array, Element, View};

/// An array in row-major order is borrowed, and any other is copied.
impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for Argument<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        let contents = match array.to_slice() {
            Some(elements) => Contents::Borrowed(bytemuck::cast_slice(elements)),
            None => Contents::Owned(array.iter().flat_map(bytemuck::bytes_of).copied().collect()),
        };
        Argument { contents, ..Argument::shape_only(T::SCALAR, array.shape()) }
    }
}

impl<'a, T: Element, S: Data<Elem = T>, D: Dimension> From<&'a ArrayBase<S, D>> for Argument<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        array.view().into()
    }
}

impl<'a, T: Element, const AXES: usize> From<ArrayView<'a, T, Dim<[usize; AXES]>>> for View<'a, T, AXES>
where
    Dim<[usize; AXES]>: Dimension,
{
    fn from(array: ArrayView<'a, T, Dim<[usize; AXES]>>) -> Self {
        View::of(array)
    }
}

impl<'a, T: Element, S: Data<Elem = T>, const AXES: usize> From<&'a ArrayBase<S, Dim<[usize; AXES]>>>
    for View<'a, T, AXES>
where
    Dim<[usize; AXES]>: Dimension,
{
    fn from(array: &'a ArrayBase<S, Dim<[usize; AXES]>>) -> Self {
        View::of(array)
    }
}

impl Array {
    /// A copy as an `ndarray` array, or `None` if it has another element type or number of axes.
    ///
    /// ```
    /// use ndarray::{Array2, Ix1, array, s};
    /// use tine_vulkan::Argument;
    ///
    /// let table = array![[1u16, 2, 3], [4, 5, 6]];
    /// for view in [table.view(), table.t(), table.slice(s![..;-1, 1..]), table.slice(s![..0, ..])] {
    ///     let array = Argument::from(view).to_array().unwrap();
    ///     let back: Array2<u16> = array.to_ndarray().unwrap();
    ///     assert_eq!(back, view);
    ///     assert_eq!(array.to_ndarray::<u16, Ix1>(), None);
    /// }
    /// ```
    pub fn to_ndarray<T: Element, D: Dimension>(&self) -> Option<ndarray::Array<T, D>> {
        ndarray::Array::from_shape_vec(IxDyn(self.shape()), self.to_vec()?).ok()?.into_dimensionality().ok()
    }
}
