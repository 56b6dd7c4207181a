//! Reads an image as the type that a parameter asks for.

use std::io::{BufRead, Seek};

use image::{DynamicImage, ImageBuffer, ImageError, Pixel};
use tine::plan::ValueType;
use tine::{Array, Element, Scalar, values};

use super::decode::{MAX_DECODED_BYTES, decode, with_buffer};
use super::{ChannelAxis, LAYOUTS, Layout};

/// About so many pixels are converted at a time.
const BAND_PIXELS: u32 = 1 << 18;

pub fn read(file: impl BufRead + Seek, ty: &ValueType) -> Result<Array, String> {
    let mut image = decode(file).map_err(|error| match error {
        ImageError::Limits(_) => format!("the image is too large: the limit is {} GiB", MAX_DECODED_BYTES >> 30),
        error => format!("the image is damaged or of a kind that cannot be read: {error}"),
    })?;
    let own_channels = if image.has_alpha() { 4 } else { image.color().channel_count().into() };
    let layout = Layout::of(ty, own_channels).ok_or_else(|| format!("it is an image, and {LAYOUTS}"))?;
    if !ty.scalar.is_float() && !matches!(ty.scalar, Scalar::U8 | Scalar::U16) {
        return Err("it is an image, which can be read as `u8`, `u16` or floats".into());
    }
    let (height, width) = (image.height() as usize, image.width() as usize);
    let planes = if layout.axis == ChannelAxis::First { layout.channels } else { 1 };
    let row_bytes = width * layout.channels / planes * ty.scalar.bytes();
    // A page of it takes memory only once it is written, and by then the image has given up as many rows.
    let mut bytes =
        bytemuck::try_zeroed_vec(planes * height * row_bytes).map_err(|()| "the image does not fit in memory")?;
    while image.height() > 0 {
        let first_row = image.height().saturating_sub(BAND_PIXELS.div_ceil(image.width().max(1)));
        let band = samples(split_off(&mut image, first_row), ty.scalar, layout.channels)?;
        let (pixels, mut band) = (band.element_count() / planes, band.into_bytes());
        values::transpose(&mut band, &[pixels, planes], ty.scalar.bytes());
        for (plane, rows) in band.chunks((band.len() / planes).max(1)).enumerate() {
            bytes[(plane * height + first_row as usize) * row_bytes..][..rows.len()].copy_from_slice(rows);
        }
    }
    Ok(Array::from_bytes(ty.scalar, layout.shape(height, width), bytes)
        .expect("an image has a value for each channel of each pixel"))
}

/// Takes the rows from `row` on out of the image, and frees their memory there.
fn split_off(image: &mut DynamicImage, row: u32) -> DynamicImage {
    fn split<P: Pixel>(image: &mut ImageBuffer<P, Vec<P::Subpixel>>, row: u32) -> ImageBuffer<P, Vec<P::Subpixel>> {
        let ((width, height), mut top) = (image.dimensions(), std::mem::take(image).into_raw());
        let bottom = top.split_off(row as usize * width as usize * usize::from(P::CHANNEL_COUNT));
        top.shrink_to_fit();
        let whole = |rows, samples| ImageBuffer::from_raw(width, rows, samples).expect("it has whole rows");
        *image = whole(row, top);
        whole(height - row, bottom)
    }
    with_buffer!(image, |buffer| split(buffer, row).into())
}

/// The channels of each pixel in turn, as `u8`, `u16` or a float.
fn samples(image: DynamicImage, scalar: Scalar, channels: usize) -> Result<Array, String> {
    fn flat<T: Element>(samples: &[T]) -> Array {
        Array::from_slice(samples, &[samples.len()]).expect("the shape is their number")
    }
    let array = match (scalar, channels) {
        (Scalar::U8, 1) => flat(&image.into_luma8()),
        (Scalar::U8, 3) => flat(&image.into_rgb8()),
        (Scalar::U8, _) => flat(&image.into_rgba8()),
        (Scalar::U16, 1) => flat(&image.into_luma16()),
        (Scalar::U16, 3) => flat(&image.into_rgb16()),
        (Scalar::U16, _) => flat(&image.into_rgba16()),
        (_, 1) => flat(&image.to_luma32f()),
        (_, 3) => flat(&image.into_rgb32f()),
        (_, _) => flat(&image.into_rgba32f()),
    };
    values::convert(array, scalar).map_err(|error| error.to_string())
}

#[cfg(test)]
mod tests {
    use tine::plan::Expr;

    use super::*;

    #[test]
    fn the_bands_of_a_large_image_fall_into_place() {
        let (width, height) = (700, 2 * BAND_PIXELS / 700 + 9);
        let sample = |channel: u32, y: u32, x: u32| (channel * 100 + y * 3 + x + y / 256) as u8;
        let pixels = (0..height).flat_map(|y| (0..width).flat_map(move |x| [0, 1, 2].map(|c| sample(c, y, x))));
        let file: Vec<u8> = format!("P6 {width} {height} 255 ").bytes().chain(pixels).collect();
        let ty = ValueType { scalar: Scalar::U8, lanes: 1, axes: vec![Expr::Const(3), Expr::Var(0), Expr::Var(1)] };
        let planes = (0..3).flat_map(|c| (0..height).flat_map(move |y| (0..width).map(move |x| sample(c, y, x))));
        assert!(read(std::io::Cursor::new(file), &ty).unwrap().into_bytes().into_iter().eq(planes));
    }
}
