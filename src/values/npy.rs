//! NumPy's `.npy` files: a header that is a Python dictionary, and then the elements.

use std::io::{self, Read, Write};

use tine_vulkan::{Array, Scalar};

use super::{ValueError, convert, refuse, transpose};

/// The bytes with which every such file starts.
pub const MAGIC: &[u8] = b"\x93NUMPY";

const MAX_HEADER_BYTES: u64 = 1 << 16;
/// The elements start at a multiple of this many bytes.
const ALIGNMENT: usize = 64;
/// So many bytes of a file are held at a time, beside the array that they become.
const PIECE_BYTES: u64 = 1 << 18;

/// Reads an array of numbers or bools, in either order, byte order and any version of the format.
///
/// ```
/// let array = tine::Array::from_slice(&[1u8, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
/// let mut file = Vec::new();
/// tine::values::npy::write(&array, &mut file)?;
/// assert_eq!(tine::values::npy::read(&file[..])?, array);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn read(mut file: impl Read) -> Result<Array, ValueError> {
    let header = read_header(&mut file)?;
    read_elements(file, header.scalar, header)
}

/// As [`read`] and then [`convert`], but the array is never held in the type of the file.
pub fn read_as(mut file: impl Read, to: Scalar) -> Result<Array, ValueError> {
    let header = read_header(&mut file)?;
    read_elements(file, to, header)
}

fn read_header(mut file: impl Read) -> Result<Header, ValueError> {
    let start = take(&mut file, 0, MAGIC.len() as u64 + 2, "its header")?;
    let length_bytes = match start.strip_prefix(MAGIC) {
        Some([1, _]) => 2,
        Some([2 | 3, _]) => 4,
        Some(version) => return refuse(format!("version {} of the `.npy` format is not known", version[0])),
        None if start.starts_with(b"PK") => return refuse("it is an archive; save one array with `numpy.save`"),
        None => return refuse("it is not a `.npy` file"),
    };
    let length =
        take(&mut file, 0, length_bytes, "its header")?.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    if length > MAX_HEADER_BYTES {
        return refuse("its header is too long");
    }
    Header::parse(&String::from_utf8_lossy(&take(&mut file, 0, length, "its header")?))
}

/// Memory grows with what is read, never with what the header claims.
fn read_elements(mut file: impl Read, to: Scalar, header: Header) -> Result<Array, ValueError> {
    let Header { scalar, is_big_endian, is_column_major, shape } = header;
    let total = shape.iter().fold(scalar.bytes() as u64, |total, &length| total.saturating_mul(length as u64));
    let (purpose, mut bytes) = (format!("its shape {shape:?}"), Vec::new());
    for start in (0..total).step_by(PIECE_BYTES as usize) {
        let mut piece = take(&mut file, start, total, &purpose)?;
        if is_big_endian {
            piece.chunks_exact_mut(scalar.bytes()).for_each(<[u8]>::reverse);
        }
        if scalar == Scalar::Bool {
            piece.iter_mut().for_each(|byte| *byte = (*byte).min(1));
        }
        let piece =
            Array::from_bytes(scalar, vec![piece.len() / scalar.bytes()], piece).expect("a piece is whole elements");
        let piece = convert(piece, to)?;
        bytes.try_reserve(piece.bytes().len()).or_else(|_| refuse(format!("{purpose} does not fit in memory")))?;
        bytes.extend(piece.bytes());
    }
    if is_column_major {
        transpose(&mut bytes, &shape.iter().rev().copied().collect::<Vec<_>>(), to.bytes());
    }
    Ok(Array::from_bytes(to, shape, bytes).expect("the shape gave the number of bytes"))
}

/// Writes version 1 of the format.
pub fn write(array: &Array, mut file: impl Write) -> io::Result<()> {
    let lengths: String = array.shape().iter().map(|length| format!("{length}, ")).collect();
    let (code, lengths) = (type_code(array.scalar()), lengths.trim_end());
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({lengths}), }}");
    let before = MAGIC.len() + 4;
    let width = (before + header.len() + 1).next_multiple_of(ALIGNMENT) - before - 1;
    let length = u16::try_from(width + 1).map_err(io::Error::other)?;
    file.write_all(&[MAGIC, &[1, 0], &length.to_le_bytes()].concat())?;
    writeln!(file, "{header:width$}")?;
    file.write_all(array.bytes())
}

/// Reads the next piece of something `total` bytes long, of which `start` are read.
fn take(file: &mut impl Read, start: u64, total: u64, purpose: &str) -> Result<Vec<u8>, ValueError> {
    let count = PIECE_BYTES.min(total - start);
    let mut bytes = Vec::with_capacity(count as usize);
    match file.take(count).read_to_end(&mut bytes).map(|found| start + found as u64) {
        Ok(found) if found == start + count => Ok(bytes),
        Ok(found) => refuse(format!("it is cut short: {purpose} needs {total} bytes, and there are {found}")),
        Err(error) => refuse(error.to_string()),
    }
}

fn type_code(scalar: Scalar) -> String {
    format!("{}{}", &scalar.name()[..1], scalar.bytes())
}

struct Header {
    scalar: Scalar,
    is_big_endian: bool,
    is_column_major: bool,
    shape: Vec<usize>,
}

impl Header {
    fn parse(text: &str) -> Result<Header, ValueError> {
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        let damaged = || ValueError("its header is damaged".into());
        let after = |key: &str| text.split_once(key).map(|(_, value)| value).ok_or_else(damaged);

        let Some((descr, _)) = after("'descr':")?.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) else {
            return refuse("it holds records; save each field as an array of its own");
        };
        let code = descr.trim_start_matches(['<', '>', '|', '=']);
        let Some(scalar) = Scalar::ALL.into_iter().find(|&scalar| type_code(scalar) == code) else {
            let kind = match code.chars().next() {
                Some('O') => "Python objects",
                Some('c') => "complex numbers",
                Some('U' | 'S') => "strings",
                _ => "values",
            };
            return refuse(format!("it holds {kind} of NumPy's type `{descr}`; convert them with `astype`"));
        };
        let is_column_major = match after("'fortran_order':")? {
            order if order.starts_with("True") => true,
            order if order.starts_with("False") => false,
            _ => return Err(damaged()),
        };
        let (lengths, _) = after("'shape':(")?.split_once(')').ok_or_else(damaged)?;
        // Python 2 wrote an `L` after long integers.
        let shape = lengths.split_terminator(',').map(|length| length.trim_end_matches('L').parse());
        let shape = shape.collect::<Result<_, _>>().map_err(|_| damaged())?;
        Ok(Header { scalar, is_big_endian: descr.starts_with('>'), is_column_major, shape })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(version: u8, header: &str, elements: &[u8]) -> Vec<u8> {
        let length = (header.len() as u32).to_le_bytes();
        [MAGIC, &[version, 0], &length[..if version == 1 { 2 } else { 4 }], header.as_bytes(), elements].concat()
    }

    fn simple(descr: &str, shape: &str, elements: &[u8]) -> Vec<u8> {
        file(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}"), elements)
    }

    #[test]
    fn any_order_and_version_gives_row_major_elements() {
        let header = r#"{"shape": (2L, 1L, 3L), "fortran_order": True, "descr": ">i2"}"#;
        let array = read(&file(3, header, &[0, 1, 0, 4, 0, 2, 0, 5, 0, 3, 255, 250])[..]).unwrap();
        assert_eq!(array, Array::from_slice(&[1i16, 2, 3, 4, 5, -6], &[2, 1, 3]).unwrap());
        assert_eq!(read(&simple("'|b1'", "()", &[7])[..]).unwrap(), Array::from_scalar(true));
    }

    #[test]
    fn a_long_file_is_converted_in_pieces() {
        let count = PIECE_BYTES as u32 / 4 + 3;
        let elements: Vec<u8> = (0..count).flat_map(|place| f64::from(place).to_be_bytes()).collect();
        let file = simple("'>f8'", &format!("({count},)"), &elements);
        assert_eq!(read_as(&file[..], Scalar::U32).unwrap().to_vec(), Some((0..count).collect()));
        let error = read(&file[..file.len() - 1]).unwrap_err().to_string();
        assert!(error.ends_with(&format!("needs {} bytes, and there are {}", 8 * count, 8 * count - 1)), "{error}");
    }

    #[test]
    fn a_written_file_is_aligned_and_names_a_tuple() {
        let mut bytes = Vec::new();
        write(&Array::from_slice(&[1.0f32], &[1]).unwrap(), &mut bytes).unwrap();
        assert!(bytes[10..].starts_with(b"{'descr': '<f4', 'fortran_order': False, 'shape': (1,), }"));
        assert_eq!((bytes.len(), bytes[127]), (132, b'\n'));
    }

    #[test]
    fn bad_files_name_the_cause() {
        let cases = [
            (Vec::new(), "cut short"),
            (b"PK\x03\x04 and more".to_vec(), "archive"),
            (file(4, "", &[]), "version 4"),
            (simple("'|O'", "(1,)", &[0; 8]), "Python objects"),
            (simple("[('x', '<f4')]", "(1,)", &[0; 4]), "records"),
            (simple("'<f4'", "(-1,)", &[]), "damaged"),
            (simple("'<f4'", "(999999, 999999)", &[0; 4]), "needs 3999992000004 bytes, and there are 4"),
            (simple("'<f8'", "(9999999999, 9999999999, 9999999999)", &[]), "cut short"),
        ];
        for (bytes, words) in cases {
            let error = read(&bytes[..]).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
