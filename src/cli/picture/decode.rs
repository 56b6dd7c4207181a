//! Decodes an image and turns it upright, without the second copy that `image` makes of some.

use std::io::{BufRead, Seek};

use image::error::DecodingError;
use image::metadata::Orientation;
use image::{
    DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader, ImageResult, Limits, Pixel,
};
use tine::values;

/// A header can claim any size, and the decoders allocate before they read.
pub const MAX_DECODED_BYTES: u64 = 2 << 30;
/// A larger image is turned in place, which is slower.
const MAX_COPIED_BYTES: usize = 128 << 20;

/// Evaluates an expression for the buffer of an image, whatever its kind of pixel.
macro_rules! with_buffer {
    ($image:expr, |$buffer:ident| $body:expr) => {
        with_buffer!($image, $buffer, $body, ImageLuma8 ImageLumaA8 ImageRgb8 ImageRgba8 ImageLuma16 ImageLumaA16
            ImageRgb16 ImageRgba16 ImageRgb32F ImageRgba32F)
    };
    ($image:expr, $buffer:ident, $body:expr, $($kind:ident)*) => {
        match $image {
            $(DynamicImage::$kind($buffer) => $body,)*
            other => unreachable!("no decoder gives {:?}", other.color()),
        }
    };
}
pub(super) use with_buffer;

/// Gives the image the way up that a viewer shows it.
pub fn decode(mut file: impl BufRead + Seek) -> ImageResult<DynamicImage> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::new(&mut file).with_guessed_format()?;
    reader.limits(limits.clone());
    let (format, mut decoder) = (reader.format(), reader.into_decoder()?);
    limits.reserve(decoder.total_bytes())?;
    let (orientation, (width, height), colour) = (decoder.orientation()?, decoder.dimensions(), decoder.color_type());
    let mut image;
    if format == Some(ImageFormat::Tiff) && decoder.original_color_type() == colour.into() {
        drop(decoder);
        image = DynamicImage::new(width, height, colour);
        read_tiff(file, &mut image)
            .map_err(|cause| ImageError::Decoding(DecodingError::new(ImageFormat::Tiff.into(), cause)))?;
    } else {
        image = DynamicImage::from_decoder(decoder)?;
    }
    if image.as_bytes().len() > MAX_COPIED_BYTES {
        turn_in_place(&mut image, orientation);
    } else {
        image.apply_orientation(orientation);
    }
    Ok(image)
}

/// Fills an image from a file that has the same kind of pixel.
fn read_tiff(mut file: impl BufRead + Seek, image: &mut DynamicImage) -> tiff::TiffResult<()> {
    file.rewind()?;
    let mut limits = tiff::decoder::Limits::default();
    limits.intermediate_buffer_size = MAX_DECODED_BYTES as usize;
    let mut decoder = tiff::decoder::Decoder::new(file)?.with_limits(limits);
    let (channels, pixel_bytes) = (image.color().channel_count().into(), usize::from(image.color().bytes_per_pixel()));
    let bytes: &mut [u8] = with_buffer!(image, |buffer| bytemuck::cast_slice_mut(buffer));
    decoder.read_image_bytes(bytes)?;
    if decoder.image_buffer_layout()?.planes > 1 {
        values::transpose(bytes, &[channels, bytes.len() / pixel_bytes], pixel_bytes / channels);
    }
    Ok(())
}

/// A quarter turn is a transposition and a flip.
fn turn_in_place(image: &mut DynamicImage, orientation: Orientation) {
    fn transpose<P: Pixel<Subpixel: bytemuck::Pod>>(image: &mut ImageBuffer<P, Vec<P::Subpixel>>) {
        let ((width, height), mut samples) = (image.dimensions(), std::mem::take(image).into_raw());
        let pixel_bytes = size_of::<P>();
        values::transpose(bytemuck::cast_slice_mut(&mut samples), &[height as usize, width as usize], pixel_bytes);
        *image = ImageBuffer::from_raw(height, width, samples).expect("it has as many pixels");
    }
    let flip = match orientation {
        Orientation::Rotate90 => Orientation::FlipHorizontal,
        Orientation::Rotate270 => Orientation::FlipVertical,
        Orientation::Rotate90FlipH => Orientation::NoTransforms,
        Orientation::Rotate270FlipH => Orientation::Rotate180,
        flip => return image.apply_orientation(flip),
    };
    with_buffer!(&mut *image, |buffer| transpose(buffer));
    image.apply_orientation(flip);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turning_in_place_gives_what_turning_a_copy_does() {
        let image = DynamicImage::from(ImageBuffer::from_fn(5, 3, |x, y| image::Rgb([x as u16, y as u16, 999])));
        for orientation in (1..=8).map(|tag| Orientation::from_exif(tag).unwrap()) {
            let (mut ours, mut theirs) = (image.clone(), image.clone());
            turn_in_place(&mut ours, orientation);
            theirs.apply_orientation(orientation);
            assert_eq!(ours, theirs, "{orientation:?}");
        }
    }
}
