//! Recognises narrow values that were taken from a word, and words that were put together from them.

use crate::ir::*;

/// The word whose bits from some place on are the low bits of a value, and that place.
pub(super) fn source_of(func: &Function, value: ValueId) -> Option<(ValueId, u32)> {
    let bits = match (func.def_op(value)?, func.ty(value)) {
        ((Op::Cast, &[bits]), ty) if ty.is_int() && ty.bytes() < 4 => bits,
        ((Op::Compare(Compare::Ne), &[bit, zero]), _) if func.as_int(zero) == Some(0) => {
            with_constant(func, bit, Binary::And).filter(|&(_, mask)| mask == 1)?.0
        }
        _ => return None,
    };
    let (word, shift) = with_constant(func, bits, Binary::Shr).unwrap_or((bits, 0));
    (func.ty(bits) == Scalar::U32 && shift + i128::from(func.ty(value).bits()) <= 32).then_some((word, shift as u32))
}

/// The operands of this operator, if the second is a constant.
pub(super) fn with_constant(func: &Function, value: ValueId, wanted: Binary) -> Option<(ValueId, i128)> {
    let (&Op::Binary(op), &[x, constant]) = func.def_op(value)? else { return None };
    Some((x, func.as_int(constant).filter(|_| op == wanted)?))
}

/// The word whose fields were all put back in their places to make this `u32`.
pub(super) fn reassembled(func: &Function, value: ValueId) -> Option<ValueId> {
    bits_in_place(func, value, 4).filter(|&(_, mask)| mask == u32::MAX).map(|(word, _)| word)
}

/// The word and the mask of which a `u32` is the `&`.
fn bits_in_place(func: &Function, value: ValueId, depth: u32) -> Option<(ValueId, u32)> {
    if let (Op::Binary(Binary::Or), &[x, y]) = func.def_op(value)? {
        let [x, y] = [x, y].map(|part| bits_in_place(func, part, depth.checked_sub(1)?));
        return x.zip(y).filter(|(x, y)| x.0 == y.0).map(|(x, y)| (x.0, x.1 | y.1));
    }
    let (field, to) = with_constant(func, value, Binary::Shl).unwrap_or((value, 0));
    let ((word, from), width) = match func.def_op(field)? {
        (Op::Cast, &[narrow]) if matches!(func.ty(narrow), Scalar::U8 | Scalar::U16) => {
            (source_of(func, narrow)?, func.ty(narrow).bits())
        }
        _ => with_constant(func, field, Binary::Shr).map(|(word, from)| ((word, from as u32), 32))?,
    };
    (from < 32 && i128::from(from) == to).then(|| (word, u32::MAX >> (32 - width) << from))
}

/// Where a byte of a word comes from.
#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Const(u8),
    /// A narrow value or a `bool`, and which of its bytes.
    Of(ValueId, u32),
}

/// The four bytes or the two halves that were put together to make a `u32`, from the lowest.
pub(super) fn lanes_of(b: &mut Builder, word: ValueId) -> Option<Values> {
    let bytes = bytes_of(b.func, word, 16)?;
    let ty =
        bytes.iter().find_map(|byte| if let Byte::Of(value, _) = byte { Some(b.func.ty(*value)) } else { None })?;
    let lane = |bytes: &[Byte]| match *bytes {
        [Byte::Of(value, 0)] if b.func.ty(value).bytes() == 1 => Some(value),
        [Byte::Of(value, 0), Byte::Of(same, 1)] if value == same => Some(value),
        [Byte::Const(low)] => Some(b.int(Scalar::U8, low.into())),
        [Byte::Const(low), Byte::Const(high)] => Some(b.int(Scalar::U16, u16::from_le_bytes([low, high]).into())),
        _ => None,
    };
    bytes.chunks(ty.bytes()).map(lane).collect()
}

fn bytes_of(func: &Function, word: ValueId, depth: u32) -> Option<[Byte; 4]> {
    use Byte::Const;
    if let Some(constant) = func.as_int(word) {
        return Some((constant as u32).to_le_bytes().map(Const));
    }
    let inner = |value| bytes_of(func, value, depth.checked_sub(1)?);
    let mut bytes = [Const(0); 4];
    match func.def_op(word)? {
        (Op::Cast, &[value]) if matches!(func.ty(value), Scalar::Bool | Scalar::U8 | Scalar::U16) => {
            (0..func.ty(value).bytes()).for_each(|place| bytes[place] = Byte::Of(value, place as u32));
        }
        (Op::Binary(Binary::Shl), &[x, count]) => {
            let places = func.as_int(count).filter(|count| [8, 16, 24].contains(count))? as usize / 8;
            bytes[places..].copy_from_slice(&inner(x)?[..4 - places]);
        }
        (&Op::Binary(op @ (Binary::Or | Binary::And)), &[x, y]) if x != y => {
            let neutral = if op == Binary::Or { 0 } else { 0xff };
            for (byte, pair) in bytes.iter_mut().zip(inner(y)?.into_iter().zip(inner(x)?)) {
                *byte = match pair {
                    (Const(constant), other) | (other, Const(constant)) if constant == neutral => other,
                    (Const(constant), _) | (_, Const(constant)) if constant == !neutral => Const(constant),
                    _ => return None,
                };
            }
        }
        _ => return None,
    }
    Some(bytes)
}
