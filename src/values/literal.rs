//! Values as text: `0.1`, `true`, `[[1, 2], [3, 4]]`.

use tine_vulkan::{Array, Scalar};

use super::{ValueError, convert_one, exactly, push, refuse, spell};
use crate::ir::Const;

/// Six axes, and one for a vector's lanes.
const MAX_AXES: usize = 7;
/// An array of more elements than this is abridged, to a few items at each end of each axis.
const MOST_SHOWN: usize = 1000;
const SHOWN_AT_EACH_END: usize = 3;

/// Reads a number, a `bool`, or nested lists of them, as elements of this type.
///
/// ```
/// let array = tine::values::parse_literal("[[1, 2, 3], [4, 5, 6]]", tine::Scalar::U8)?;
/// assert_eq!(array.shape(), [2, 3]);
/// # Ok::<(), tine::values::ValueError>(())
/// ```
pub fn parse_literal(text: &str, scalar: Scalar) -> Result<Array, ValueError> {
    let mut reader = Reader { rest: text, scalar, bytes: Vec::new() };
    let shape = reader.item(0)?;
    if !reader.rest.trim().is_empty() {
        return refuse("there is more text after the value; a list is written as `[1,2,3]`");
    }
    Ok(Array::from_bytes(scalar, shape, reader.bytes).expect("all rows have one shape"))
}

struct Reader<'t> {
    rest: &'t str,
    scalar: Scalar,
    bytes: Vec<u8>,
}

impl Reader<'_> {
    /// Appends the elements of one item, and gives its shape.
    fn item(&mut self, depth: usize) -> Result<Vec<usize>, ValueError> {
        if !self.eat('[') {
            let (word, rest) = self.rest.split_at(self.rest.find([',', ']']).unwrap_or(self.rest.len()));
            push(&mut self.bytes, element(word.trim(), self.scalar)?);
            self.rest = rest;
            return Ok(Vec::new());
        }
        if depth == MAX_AXES {
            return refuse(format!("lists nest at most {MAX_AXES} deep"));
        }
        let (mut length, mut inner) = (0, Vec::new());
        while !self.eat(']') {
            let shape = self.item(depth + 1)?;
            if length > 0 && shape != inner {
                return refuse("its rows differ in length");
            }
            (length, inner) = (length + 1, shape);
            if !self.eat(',') && !self.rest.starts_with(']') {
                return refuse("a `,` or a `]` is missing");
            }
        }
        Ok([vec![length], inner].concat())
    }

    fn eat(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }
}

fn element(word: &str, scalar: Scalar) -> Result<Const, ValueError> {
    let plain = word.replace('_', "").to_lowercase();
    if scalar == Scalar::Bool {
        return match plain.as_str() {
            "true" | "1" => Ok(Const::int(scalar, 1)),
            "false" | "0" => Ok(Const::int(scalar, 0)),
            _ => refuse(format!("`{word}` is neither `true` nor `false`")),
        };
    }
    let value = match (plain.parse::<i128>(), plain.parse::<f64>()) {
        (Ok(whole), _) if scalar.is_int() => exactly(whole, scalar),
        // Digits that overflow are not a way to spell infinity.
        (_, Ok(x)) if x.is_infinite() && !plain.contains("inf") => None,
        (_, Ok(x)) => convert_one(Const::float(Scalar::F64, x), scalar),
        _ if word.is_empty() => return refuse("a number is missing"),
        _ => return refuse(format!("`{word}` is not a number")),
    };
    value.map_or_else(|| refuse(format!("{word} does not fit in `{scalar}`")), Ok)
}

/// Writes an array as a literal, a row to a line. A long one is abridged with `...`.
pub fn format_literal(array: &Array) -> String {
    let is_long = array.shape().iter().fold(1usize, |count, &length| count.saturating_mul(length.max(1))) > MOST_SHOWN;
    format_from(array, 0, 0, is_long)
}

/// Formats the sub-array that is the `place`th of those below `axis`.
fn format_from(array: &Array, axis: usize, place: usize, is_long: bool) -> String {
    let Some(&length) = array.shape().get(axis) else {
        return spell(Const::from_bits(array.scalar(), array.bits_at(place)));
    };
    let item = |index| format_from(array, axis + 1, place.wrapping_mul(length).wrapping_add(index), is_long);
    let items: Vec<String> = if is_long && length > 2 * SHOWN_AT_EACH_END {
        let last = (length - SHOWN_AT_EACH_END..length).map(item);
        (0..SHOWN_AT_EACH_END).map(item).chain(["...".into()]).chain(last).collect()
    } else {
        (0..length).map(item).collect()
    };
    let gap = if axis + 1 == array.shape().len() { ", ".into() } else { format!(",\n{}", " ".repeat(axis + 1)) };
    format!("[{}]", items.join(&gap))
}

#[cfg(test)]
mod tests {
    use Scalar::*;

    use super::*;

    #[test]
    fn literals_read_as_the_type_asks() {
        let read = |text, scalar| format_literal(&parse_literal(text, scalar).unwrap());
        assert_eq!(read(" [ [1,2] , [3,4,], ] ", F32), "[[1.0, 2.0],\n [3.0, 4.0]]");
        assert_eq!(read("[1e-3, NaN, -inf, +.5, -0]", F64), "[0.001, nan, -inf, 0.5, -0.0]");
        assert_eq!(read("[1e3, 1_000, 18446744073709551615]", U64), "[1000, 1000, 18446744073709551615]");
        assert_eq!(read("[True, 0]", Bool), "[true, false]");
        assert_eq!(parse_literal("[[], []]", I8).unwrap().shape(), [2, 0]);
    }

    #[test]
    fn bad_literals_name_the_cause() {
        let cases = [
            ("256", U8, "256 does not fit in `u8`"),
            ("1.5", I32, "1.5 does not fit in `i32`"),
            ("1e999", F64, "does not fit"),
            ("0,5", F32, "more text after the value"),
            ("[1 2]", F32, "`1 2` is not a number"),
            ("[[1], 2]", F32, "rows differ"),
            ("[1, 2", F32, "is missing"),
            ("[", F32, "is missing"),
            ("yes", Bool, "neither"),
            ("[[[[[[[[[[", F32, "nest at most"),
        ];
        for (text, scalar, words) in cases {
            let error = parse_literal(text, scalar).unwrap_err().to_string();
            assert!(error.contains(words), "{text}: {error}");
        }
    }

    #[test]
    fn long_arrays_are_abridged() {
        let array = Array::from_slice(&(0..2000).collect::<Vec<i32>>(), &[2, 1000]).unwrap();
        let text = "[[0, 1, 2, ..., 997, 998, 999],\n [1000, 1001, 1002, ..., 1997, 1998, 1999]]";
        assert_eq!(format_literal(&array), text);
    }
}
