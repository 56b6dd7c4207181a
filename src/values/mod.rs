//! Arrays as users keep them: literals, `.npy` files, and conversion between element types.

mod literal;
pub mod npy;

use tine_vulkan::{Array, Scalar};

pub use self::literal::{format_literal, parse_literal};
use crate::ir::Const;

/// Why some text, a file or an array does not give the value that was asked for.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ValueError(String);

fn refuse<T>(message: impl Into<String>) -> Result<T, ValueError> {
    Err(ValueError(message.into()))
}

/// Changes the element type, provided that every value survives. A float may round to a narrower float.
///
/// ```
/// use tine::{Array, Scalar, values::convert};
///
/// let whole = Array::from_slice(&[1.0, 255.0], &[2]).unwrap();
/// assert_eq!(convert(whole.clone(), Scalar::U8)?.to_vec(), Some(vec![1u8, 255]));
/// assert!(convert(whole, Scalar::I8).is_err());
/// # Ok::<(), tine::values::ValueError>(())
/// ```
pub fn convert(array: Array, to: Scalar) -> Result<Array, ValueError> {
    let from = array.scalar();
    if from == to {
        return Ok(array);
    }
    let mut bytes = Vec::with_capacity(array.element_count() * to.bytes());
    for place in 0..array.element_count() {
        let value = Const::from_bits(from, array.bits_at(place));
        let Some(converted) = convert_one(value, to) else {
            return refuse(format!("it holds `{from}` values, and {} does not fit in `{to}`", spell(value)));
        };
        push(&mut bytes, converted);
    }
    Ok(Array::from_bytes(to, array.shape().to_vec(), bytes).expect("every element was converted"))
}

/// Reverses the order of the axes of an array whose elements are `width` bytes each, with one more bit for each.
///
/// ```
/// let mut matrix = *b"abcdef";
/// tine::values::transpose(&mut matrix, &[2, 3], 1);
/// assert_eq!(&matrix, b"adbecf");
/// ```
pub fn transpose(bytes: &mut [u8], shape: &[usize], width: usize) {
    let axes: Vec<usize> = shape.iter().copied().filter(|&length| length != 1).collect();
    let Some((inner, outer @ [_, ..])) = axes.split_last() else { return };
    // The digits of the place, read backwards.
    let source_of = |place: usize| {
        let digit = |(rest, from): (usize, usize), &length: &usize| (rest / length, from * length + rest % length);
        let (last, from) = outer.iter().fold((place, 0), digit);
        from * inner + last
    };
    let count = bytes.len() / width;
    let mut is_placed = vec![0u64; count.div_ceil(64)];
    for start in 0..count {
        if is_placed[start / 64] >> (start % 64) & 1 == 1 {
            continue;
        }
        // The element that was at the start moves along the cycle, until it is the one that is wanted.
        let (mut place, mut source) = (start, source_of(start));
        while source != start {
            (0..width).for_each(|byte| bytes.swap(place * width + byte, source * width + byte));
            is_placed[source / 64] |= 1 << (source % 64);
            (place, source) = (source, source_of(source));
        }
    }
}

fn convert_one(value: Const, to: Scalar) -> Option<Const> {
    match value.as_float() {
        Some(x) if to.is_float() => {
            Some(Const::float(to, x)).filter(|rounded| rounded.as_float().is_some_and(f64::is_finite) == x.is_finite())
        }
        _ => exactly(whole_number(value)?, to),
    }
}

fn exactly(number: i128, to: Scalar) -> Option<Const> {
    Some(Const::int(to, number)).filter(|&converted| whole_number(converted) == Some(number))
}

fn whole_number(value: Const) -> Option<i128> {
    let is_whole = |x: &f64| x.fract() == 0.0 && x.abs() < i128::MAX as f64;
    value.as_int().or_else(|| value.as_float().filter(is_whole).map(|x| x as i128))
}

fn push(bytes: &mut Vec<u8>, value: Const) {
    bytes.extend(&value.bits.to_le_bytes()[..value.ty.bytes()]);
}

/// A value as a literal: the IR's spelling, without the type.
fn spell(value: Const) -> String {
    match value.as_float() {
        Some(x) if x.is_nan() => "nan".into(),
        _ => value.to_string().chars().take_while(|&c| c != ':').collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn converted(literal: &str, from: Scalar, to: Scalar) -> Option<String> {
        convert(parse_literal(literal, from).unwrap(), to).ok().map(|array| format_literal(&array))
    }

    #[test]
    fn transposing_reverses_the_axes() {
        for [a, b, c] in [[2, 3, 4], [5, 1, 7], [1, 1, 3], [3, 3, 3], [4, 0, 2], [7, 16, 1]] {
            let mut elements: Vec<u16> = (0..a * b * c).collect();
            transpose(bytemuck::cast_slice_mut(&mut elements), &[a, b, c].map(usize::from), 2);
            let wanted = (0..c).flat_map(|z| (0..b).flat_map(move |y| (0..a).map(move |x| (x * b + y) * c + z)));
            assert_eq!(elements, wanted.collect::<Vec<_>>());
        }
    }

    #[test]
    fn values_convert_only_where_they_survive() {
        use Scalar::*;
        assert_eq!(converted("[0.1, nan, -inf]", F64, F32).unwrap(), "[0.1, nan, -inf]");
        assert_eq!(converted("[0, 1]", I64, Bool).unwrap(), "[false, true]");
        assert_eq!(converted("[true]", Bool, F16).unwrap(), "[1.0]");
        assert_eq!(converted("-0.0", F32, U8).unwrap(), "0");
        assert_eq!(converted("16777216", I32, F32).unwrap(), "16777216.0");
        let lost = [("16777217", I32, F32), ("2", U8, Bool), ("-1", I8, U64), ("0.5", F32, I32), ("nan", F32, I32)];
        let too_large = [("1e39", F64, F32), ("70000", I32, F16), ("inf", F64, I64), ("1e300", F64, U64)];
        for (literal, from, to) in lost.into_iter().chain(too_large) {
            assert_eq!(converted(literal, from, to), None, "{literal} as {to}");
        }
    }
}
