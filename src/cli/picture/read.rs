//! Decodes an image into the type that a parameter asks for.

use std::io::Cursor;

use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, ImageResult, Limits};
use tine::plan::ValueType;
use tine::{Array, Scalar, values};

use super::{ChannelAxis, LAYOUTS, Layout, transpose};

/// A header can claim any size, and the decoders allocate before they read.
const MAX_DECODED_BYTES: u64 = 2 << 30;

pub fn read(file: Vec<u8>, ty: &ValueType) -> Result<Array, String> {
    let image = decode(file).map_err(|error| match error {
        ImageError::Limits(_) => format!("the image is too large: the limit is {} GiB", MAX_DECODED_BYTES >> 30),
        error => format!("the image is damaged or of a kind that cannot be read: {error}"),
    })?;
    let own_channels = if image.has_alpha() { 4 } else { image.color().channel_count().into() };
    let layout = Layout::of(ty, own_channels).ok_or_else(|| format!("it is an image, and {LAYOUTS}"))?;
    let shape = layout.shape(image.height() as usize, image.width() as usize);
    let stored = if ty.scalar.is_float() { Scalar::F32 } else { ty.scalar };
    let mut bytes = match (stored, layout.channels) {
        (Scalar::U8, 1) => image.into_luma8().into_raw(),
        (Scalar::U8, 3) => image.into_rgb8().into_raw(),
        (Scalar::U8, _) => image.into_rgba8().into_raw(),
        (Scalar::U16, 1) => bytemuck::cast_slice(&image.into_luma16()).to_vec(),
        (Scalar::U16, 3) => bytemuck::cast_slice(&image.into_rgb16()).to_vec(),
        (Scalar::U16, _) => bytemuck::cast_slice(&image.into_rgba16()).to_vec(),
        (Scalar::F32, 1) => bytemuck::cast_slice(&{ image }.to_luma32f()).to_vec(),
        (Scalar::F32, 3) => bytemuck::cast_slice(&image.into_rgb32f()).to_vec(),
        (Scalar::F32, _) => bytemuck::cast_slice(&image.into_rgba32f()).to_vec(),
        _ => return Err("it is an image, which can be read as `u8`, `u16` or floats".into()),
    };
    if layout.axis == ChannelAxis::First {
        bytes = transpose(&bytes, layout.channels, stored.bytes());
    }
    let array = Array::from_bytes(stored, shape, bytes).expect("an image has a value for each channel of each pixel");
    values::convert(array, ty.scalar).map_err(|error| error.to_string())
}

/// Gives the image the way up that a viewer shows it.
fn decode(file: Vec<u8>) -> ImageResult<DynamicImage> {
    let mut limits = Limits::default();
    limits.max_alloc = Some(MAX_DECODED_BYTES);
    let mut reader = ImageReader::new(Cursor::new(file)).with_guessed_format()?;
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image)
}
