//! Which arrays have padded rows.
//!
//! With rows that start at multiples of four elements, wide accesses are legal at any row length, and no two rows of
//! narrow elements share a word.

use tine_vulkan::plan::ROW_MULTIPLE;

use crate::ir::*;

/// Trailing constant axes with at most this many scalars, such as a vector's lanes, count as one element.
const ELEMENT_SCALARS: i128 = 16;
/// A constant shape of at most this many scalars, such as a filter's, stays dense.
const SMALL_SCALARS: i128 = 256;

/// Pads each array that is declared outside forks and kernels, and is not padded yet.
pub fn pad_rows(func: &mut Function) {
    let mut pending = vec![func.body];
    while let Some(region) = pending.pop() {
        for inst in func[region].insts.clone() {
            match func[inst].op {
                Op::Fork(_) | Op::Kernel(_) => {}
                Op::Array(_) => pad_array(func, func[inst].results[0]),
                _ => pending.extend(&func[inst].regions),
            }
        }
    }
}

/// Gives an array the padding of [`padded_axis`], unless it has some.
pub fn pad_array(func: &mut Function, array: ValueId) {
    let axis = padded_axis(func, func.shape(array));
    let declaration = func.def_inst(array).expect("an array has a declaration");
    if let Op::Array(decl) = &mut func[declaration].op {
        decl.padded_axis = decl.padded_axis.or(axis);
    }
}

/// The axis to pad in an array of this shape, or `None` if it is best left dense.
pub fn padded_axis(func: &Function, shape: &[ValueId]) -> Option<u8> {
    let has_at_most = |axes: &[ValueId], limit| {
        let count = axes.iter().try_fold(1i128, |count, &length| count.checked_mul(func.as_int(length)?));
        count.is_some_and(|count| count <= limit)
    };
    if has_at_most(shape, SMALL_SCALARS) {
        return None;
    }
    let axis = (0..shape.len()).rfind(|&axis| !has_at_most(&shape[axis..], ELEMENT_SCALARS))?;
    let is_aligned = func.as_int(shape[axis]).is_some_and(|length| length % ROW_MULTIPLE as i128 == 0);
    (!is_aligned).then_some(axis as u8)
}

/// The length of an axis as stored, if it is a constant.
pub fn stored_length(func: &Function, array: ValueId, axis: usize) -> Option<usize> {
    let length = usize::try_from(func.as_int(func.shape(array)[axis])?).ok()?;
    Some(if is_padded(func, array, axis) { length.next_multiple_of(ROW_MULTIPLE) } else { length })
}

/// How many elements an array takes, padding included, if its shape is constant.
pub fn stored_count(func: &Function, array: ValueId) -> Option<usize> {
    (0..func.shape(array).len()).try_fold(1usize, |count, axis| count.checked_mul(stored_length(func, array, axis)?))
}

pub fn is_padded(func: &Function, array: ValueId, axis: usize) -> bool {
    func.array(array).and_then(|decl| decl.padded_axis).map(usize::from) == Some(axis)
}
