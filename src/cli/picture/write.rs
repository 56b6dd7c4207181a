//! Encodes a result as an image, once it is known that the format can hold it.

use std::io::{self, Seek, Write};

use bytemuck::pod_read_unaligned;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::pnm::{PnmEncoder, PnmSubtype, SampleEncoding};
use image::{ExtendedColorType, ImageEncoder, ImageFormat, ImageResult};
use tine::plan::ValueType;
use tine::{Array, Scalar, f16, values};

use super::{ChannelAxis, LAYOUTS, Layout};

const JPEG_QUALITY: u8 = 95;
const PNG_CHUNK_BYTES: usize = 1 << 20;

/// What a kind of file can hold.
#[derive(Debug)]
struct Format {
    extensions: &'static [&'static str],
    codec: ImageFormat,
    channels: &'static [usize],
    has_16_bits: bool,
    longest_side: usize,
}

const ANY_SIDE: usize = i32::MAX as usize;

const FORMATS: &[Format] = &[
    Format { has_16_bits: true, ..Format::new(&["png"], ImageFormat::Png, &[1, 3, 4], ANY_SIDE) },
    Format::new(&["jpg", "jpeg"], ImageFormat::Jpeg, &[1, 3], 65_535),
    Format { has_16_bits: true, ..Format::new(&["tif", "tiff"], ImageFormat::Tiff, &[1, 3, 4], ANY_SIDE) },
    Format::new(&["bmp"], ImageFormat::Bmp, &[1, 3, 4], 65_535),
    Format::new(&["webp"], ImageFormat::WebP, &[1, 3, 4], 16_384),
    Format::new(&["pgm"], ImageFormat::Pnm, &[1], ANY_SIDE),
    Format::new(&["ppm"], ImageFormat::Pnm, &[3], ANY_SIDE),
    Format::new(&["pnm"], ImageFormat::Pnm, &[1, 3], ANY_SIDE),
];

impl Format {
    const fn new(extensions: &'static [&str], codec: ImageFormat, channels: &'static [usize], longest: usize) -> Self {
        Format { extensions, codec, channels, has_16_bits: false, longest_side: longest }
    }
}

/// How one result becomes one image.
#[derive(Debug)]
pub struct Encoding {
    format: &'static Format,
    layout: Layout,
    height: usize,
    width: usize,
    has_16_bits: bool,
}

impl Encoding {
    /// Says why not, if a file with this lower-case extension cannot hold such a result.
    pub fn new(extension: &str, ty: &ValueType, shape: &[usize]) -> Result<Encoding, String> {
        let Some(format) = FORMATS.iter().find(|format| format.extensions.contains(&extension)) else {
            let known: Vec<&str> = FORMATS.iter().flat_map(|format| format.extensions).copied().collect();
            return Err(format!("its name must end in one of .npy, .{}", known.join(", .")));
        };
        let layout = Layout::of(ty, shape.last().copied().unwrap_or(0)).ok_or(LAYOUTS)?;
        let first = usize::from(layout.axis == ChannelAxis::First);
        let (height, width) = (shape[first], shape[first + 1]);
        let has_16_bits = match ty.scalar {
            Scalar::U8 | Scalar::Bool => false,
            Scalar::U16 if format.has_16_bits => true,
            Scalar::U16 => return Err(format!("a .{extension} file holds 8 bits a channel; .png and .tif hold 16")),
            float if float.is_float() => format.codec == ImageFormat::Tiff,
            _ => return Err("a picture holds `u8`, `u16`, `bool`, or floats from 0 to 1".into()),
        };
        if !format.channels.contains(&layout.channels) {
            let kind = ["grey", "", "colour", "colour and transparency"][layout.channels - 1];
            return Err(format!("a .{extension} file cannot hold {kind}; a .png can"));
        }
        if height.min(width) == 0 || height.max(width) > format.longest_side {
            let longest = format.longest_side;
            return Err(format!("it is {height} by {width}, and each side of a .{extension} is from 1 to {longest}"));
        }
        Ok(Encoding { format, layout, height, width, has_16_bits })
    }

    /// Gives how many floats lay outside 0 to 1, and so were clipped.
    pub fn write(&self, array: Array, file: &mut (impl Write + Seek)) -> ImageResult<usize> {
        let (mut bytes, clipped) = self.samples(array);
        if self.layout.axis == ChannelAxis::First {
            values::transpose(&mut bytes, &[self.layout.channels, self.height * self.width], self.depth());
        }
        let colour = match (self.layout.channels, self.has_16_bits) {
            (1, false) => ExtendedColorType::L8,
            (1, true) => ExtendedColorType::L16,
            (3, false) => ExtendedColorType::Rgb8,
            (3, true) => ExtendedColorType::Rgb16,
            (_, false) => ExtendedColorType::Rgba8,
            (_, true) => ExtendedColorType::Rgba16,
        };
        let (width, height) = (self.width as u32, self.height as u32);
        match self.format.codec {
            ImageFormat::Png => Ok(self.write_png(bytes, file)?),
            ImageFormat::Jpeg => {
                JpegEncoder::new_with_quality(file, JPEG_QUALITY).write_image(&bytes, width, height, colour)
            }
            ImageFormat::Pnm => {
                let subtype = if self.layout.channels == 1 { PnmSubtype::Graymap } else { PnmSubtype::Pixmap };
                let encoder = PnmEncoder::new(file).with_subtype(subtype(SampleEncoding::Binary));
                encoder.write_image(&bytes, width, height, colour)
            }
            codec => image::write_buffer_with_format(file, &bytes, width, height, colour, codec),
        }
        .map(|()| clipped)
    }

    /// Streams the rows, where `image` would hold the whole file.
    fn write_png(&self, mut samples: Vec<u8>, file: impl Write) -> io::Result<()> {
        let mut file = FirstError { file, outcome: Ok(()) };
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, self.height as u32);
        encoder.set_compression(png::Compression::Fast);
        encoder.set_color(match self.layout.channels {
            1 => png::ColorType::Grayscale,
            3 => png::ColorType::Rgb,
            _ => png::ColorType::Rgba,
        });
        if self.has_16_bits {
            encoder.set_depth(png::BitDepth::Sixteen);
            samples.as_chunks_mut().0.iter_mut().for_each(|bytes| *bytes = u16::from_le_bytes(*bytes).to_be_bytes());
        }
        let mut writer = encoder.write_header()?;
        let mut rows = writer.stream_writer_with_size(PNG_CHUNK_BYTES)?;
        rows.write_all(&samples)?;
        rows.finish()?;
        writer.finish()?;
        file.outcome
    }

    /// The bytes of one channel of one pixel.
    fn depth(&self) -> usize {
        1 + usize::from(self.has_16_bits)
    }

    /// The elements as whole numbers of the image's depth, in the array's own memory, and how many were clipped.
    fn samples(&self, array: Array) -> (Vec<u8>, usize) {
        let fraction: fn(&[u8]) -> f64 = match array.scalar() {
            Scalar::Bool => |bytes| bytes[0].into(),
            Scalar::F16 => |bytes| pod_read_unaligned::<f16>(bytes).into(),
            Scalar::F32 => |bytes| pod_read_unaligned::<f32>(bytes).into(),
            Scalar::F64 => pod_read_unaligned,
            _ => return (array.into_bytes(), 0),
        };
        let (white, depth) = (if self.has_16_bits { 65_535.0 } else { 255.0 }, self.depth());
        let (count, width, mut bytes, mut clipped) =
            (array.element_count(), array.scalar().bytes(), array.into_bytes(), 0);
        for place in 0..count {
            // A value that rounds to black or white has lost nothing.
            let level = (fraction(&bytes[place * width..][..width]) * white).round();
            clipped += usize::from(!(0.0..=white).contains(&level));
            bytes[place * depth..][..depth].copy_from_slice(&(level.clamp(0.0, white) as u16).to_le_bytes()[..depth]);
        }
        bytes.truncate(count * depth);
        bytes.shrink_to_fit();
        (bytes, clipped)
    }
}

/// Keeps a file's first error from the PNG encoder, which would drop some errors and panic on others.
struct FirstError<W> {
    file: W,
    outcome: io::Result<()>,
}

impl<W: Write> Write for FirstError<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.outcome.is_ok() {
            self.outcome = self.file.write_all(bytes);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use tine::plan::Expr;

    use super::*;

    #[test]
    fn a_disk_that_fills_at_any_byte_gives_an_error() {
        for format in FORMATS {
            let channels = format.channels[0];
            let axes = vec![Expr::Var(0), Expr::Var(1), Expr::Const(channels as i64)];
            let array = Array::from_bytes(Scalar::U8, vec![2, 3, channels], vec![7; 6 * channels]).unwrap();
            let ty = ValueType { scalar: Scalar::U8, lanes: 1, axes };
            let encoding = Encoding::new(format.extensions[0], &ty, array.shape()).unwrap();
            let mut whole = Cursor::new(Vec::new());
            encoding.write(array.clone(), &mut whole).unwrap();
            for room in 0..whole.get_ref().len() {
                let outcome = encoding.write(array.clone(), &mut Cursor::new(&mut whole.get_mut()[..room]));
                assert!(outcome.is_err(), "{format:?} fits in {room} bytes");
            }
        }
    }

    #[test]
    fn each_format_gives_back_all_that_it_claims_to_hold() {
        for format in FORMATS {
            let depths = [Scalar::U8, Scalar::U16].into_iter().take(1 + usize::from(format.has_16_bits));
            for (scalar, &channels) in depths.flat_map(|depth| format.channels.iter().map(move |c| (depth, c))) {
                let ty = ValueType {
                    scalar,
                    lanes: 1,
                    axes: vec![Expr::Const(channels as i64), Expr::Var(0), Expr::Var(1)],
                };
                let plane = 6 * scalar.bytes();
                let bytes = (0..channels * plane).map(|at| (100 + 30 * (at / plane) + at % plane) as u8).collect();
                let array = Array::from_bytes(scalar, vec![channels, 2, 3], bytes).unwrap();
                let mut file = Cursor::new(Vec::new());
                Encoding::new(format.extensions[0], &ty, array.shape())
                    .unwrap()
                    .write(array.clone(), &mut file)
                    .unwrap();
                let back = super::super::read(Cursor::new(file.into_inner()), &ty).unwrap();
                let slack = if format.codec == ImageFormat::Jpeg { 3 } else { 0 };
                let is_close = back.bytes().iter().zip(array.bytes()).all(|(a, b)| a.abs_diff(*b) <= slack);
                assert!(back.shape() == array.shape() && is_close, "{format:?}: {array:?} became {back:?}");
            }
        }
    }
}
