//! `image` buffers as arguments and results.

use std::ops::Deref;

use image::{ImageBuffer, Luma, LumaA, Pixel, Rgb, Rgba};

use crate::{Argument, Array, Element, View};

/// Borrows the image as `[height, width]` if it is grey, and else as `[height, width, channels]`, which also fits an
/// array of vectors such as `u8x3[n, m]`. Values are not scaled.
impl<'a, P: Pixel<Subpixel: Element>, C: Deref<Target = [P::Subpixel]>> From<&'a ImageBuffer<P, C>> for Argument<'a> {
    fn from(image: &'a ImageBuffer<P, C>) -> Self {
        let shape = [image.height() as usize, image.width() as usize, P::CHANNEL_COUNT.into()];
        // The container may be longer than the image.
        let elements = &image.as_raw()[..shape.iter().product()];
        Argument { shape: shape[..axes::<P>()].into(), ..elements.into() }
    }
}

fn axes<P: Pixel>() -> usize {
    if P::CHANNEL_COUNT == 1 { 2 } else { 3 }
}

macro_rules! views {
    ($($pixel:ident => $axes:literal),*) => {$(
        impl<'a, T: Element, C: Deref<Target = [T]>> From<&'a ImageBuffer<$pixel<T>, C>> for View<'a, T, $axes>
        where
            $pixel<T>: Pixel<Subpixel = T>,
        {
            fn from(image: &'a ImageBuffer<$pixel<T>, C>) -> Self {
                View::of(image)
            }
        }
    )*};
}

views!(Luma => 2, LumaA => 3, Rgb => 3, Rgba => 3);

impl Array {
    /// A copy as an image, or `None` if it has another element type or number of channels.
    ///
    /// ```
    /// use image::{Luma, Rgb, RgbImage, Rgba};
    /// use tine_vulkan::Argument;
    ///
    /// let picture = RgbImage::from_fn(4, 2, |x, y| Rgb([x as u8, y as u8, 9]));
    /// let array = Argument::from(&picture).to_array().unwrap();
    /// assert_eq!(array.shape(), [2, 4, 3]);
    /// assert_eq!(array.to_image(), Some(picture));
    /// assert!(array.to_image::<Luma<u8>>().is_none() && array.to_image::<Rgba<u8>>().is_none());
    /// ```
    pub fn to_image<P: Pixel<Subpixel: Element>>(&self) -> Option<ImageBuffer<P, Vec<P::Subpixel>>> {
        let &[height, width, ..] = self.shape() else { return None };
        if *self.shape() != [height, width, P::CHANNEL_COUNT.into()][..axes::<P>()] {
            return None;
        }
        ImageBuffer::from_raw(width.try_into().ok()?, height.try_into().ok()?, self.to_vec()?)
    }
}
