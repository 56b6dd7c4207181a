//! Makes packed dot products of sums of the bytes of a word: `a + ((b + (c << 2)) << 1)` is `(a, b, c) · (1, 2, 8)`.
//!
//! Shifts and constant factors are distributed over sums, and over a widened sum only if it cannot have wrapped.

use super::fields::source_of;
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::fusion::factor::linear_parts;

/// The most values that are looked at for one sum.
const MAX_STEPS: usize = 512;

pub(super) fn is_linear(func: &Function, inst: InstId) -> bool {
    func[inst]
        .results
        .first()
        .is_some_and(|&result| func.ty(result).bits() <= 32 && linear_parts(func, result).is_some())
}

/// Another way to compute a sum, if part of it is a dot product.
pub(super) fn as_dots(b: &mut Builder, sum: ValueId, ranges: &mut Ranges) -> Option<ValueId> {
    let (ty, terms) = (b.func.ty(sum), terms(b.func, sum, ranges)?);
    // The terms that one dot product could take, by their words and signs, each with its byte's place.
    let mut groups: FastMap<_, Vec<(ValueId, u32)>> = FastMap::default();
    for (&term, &weight) in &terms {
        if let Some((bytes, place)) = byte(b.func, term) {
            groups.entry((bytes, None)).or_default().push((term, place));
        } else if let Some((Op::Binary(Binary::Mul), &[x, y])) = b.func.def_op(term)
            && let (Some((x, place)), Some((y, same))) = (byte(b.func, x), byte(b.func, y))
            && place == same
            && b.func.ty(term).bits() >= ty.bits()
        {
            groups.entry((x.min(y), Some((x.max(y), weight)))).or_default().push((term, place));
        }
    }
    groups.retain(|_, members| members.len() > 1);
    let (mut rest, mut parts) = (terms.clone(), Vec::new());
    for ((bytes, other), members) in groups {
        let mut weights = [0; 4];
        members.iter().for_each(|&(term, place)| weights[place as usize] += terms[&term]);
        let factors = match other {
            Some((other, weight)) => (weights == [weight; 4]).then_some((other, weight)),
            None => pack_weights(b, weights),
        };
        if let Some((other, scale)) = factors {
            parts.push((dot(b, bytes, other), scale));
            members.iter().for_each(|(term, _)| rest[term] = 0);
        }
    }
    if parts.is_empty() {
        return None;
    }
    parts.extend(rest.into_iter().filter(|&(_, weight)| weight != 0));
    let parts: Values = parts.into_iter().map(|(value, weight)| scaled(b, value, weight, ty)).collect();
    parts.into_iter().reduce(|total, part| b.add(total, part))
}

fn scaled(b: &mut Builder, value: ValueId, weight: i128, ty: Scalar) -> ValueId {
    let value = b.cast(value, ty);
    if weight == 1 { value } else { b.binary_const(Binary::Mul, value, weight) }
}

/// Values whose weighted sum has the same low bits as `sum`.
fn terms(func: &Function, sum: ValueId, ranges: &mut Ranges) -> Option<FastMap<ValueId, i128>> {
    let (ty, mut pending, mut terms) = (func.ty(sum), vec![(sum, 1)], FastMap::default());
    for _ in 0..MAX_STEPS {
        let Some((value, weight)) = pending.pop() else { return Some(terms) };
        let parts = match func.def_op(value) {
            _ if byte(func, value).is_some() && func.ty(value).bytes() == 1 => None,
            Some((Op::Cast, &[x])) if func.ty(x).is_int() => Some(vec![(x, 1)]),
            _ => linear_parts(func, value),
        };
        match parts.filter(|parts| func.ty(value).bits() >= ty.bits() || is_exact(func, value, parts, ranges)) {
            Some(parts) => {
                pending.extend(parts.iter().map(|&(part, by)| (part, Scalar::I32.wrap(by.wrapping_mul(weight)))))
            }
            None => *terms.entry(value).or_default() += weight,
        }
    }
    None
}

/// Whether a value is the weighted sum of its parts, with no wrapping.
fn is_exact(func: &Function, value: ValueId, parts: &[(ValueId, i128)], ranges: &mut Ranges) -> bool {
    let (low, high) = parts.iter().fold((0, 0), |(low, high), &(part, weight)| {
        let (least, most) = ranges.interval(func, part);
        (low + (least * weight).min(most * weight), high + (least * weight).max(most * weight))
    });
    let (least, most) = func.ty(value).int_range();
    least <= low && high <= most
}

/// A word, and whether its bytes are signed.
type Bytes = (ValueId, bool);

/// The word from which a value was taken and perhaps widened, and its place there.
fn byte(func: &Function, value: ValueId) -> Option<(Bytes, u32)> {
    let ty = func.ty(value);
    match func.def_op(value).filter(|_| ty.is_int())? {
        (Op::Cast, &[x]) if ty.bytes() > func.ty(x).bytes() && (ty.is_signed() || !func.ty(x).is_signed()) => {
            byte(func, x)
        }
        _ => {
            let (word, shift) = source_of(func, value).filter(|&(_, shift)| ty.bytes() == 1 && shift % 8 == 0)?;
            Some(((word, ty.is_signed()), shift / 8))
        }
    }
}

/// The weights as bytes, and the power of two that had to be taken out of them.
fn pack_weights(b: &mut Builder, weights: [i128; 4]) -> Option<(Bytes, i128)> {
    let ty = if weights.iter().any(|&weight| weight < 0) { Scalar::I8 } else { Scalar::U8 };
    let fits = |shift: &u32| weights.iter().all(|weight| ty.wrap(weight >> shift) << shift == *weight);
    let shift = (0..24).find(fits)?;
    let word = u32::from_le_bytes(weights.map(|weight| (weight >> shift) as u8));
    Some(((b.int(Scalar::U32, word.into()), ty.is_signed()), 1 << shift))
}

fn dot(b: &mut Builder, x: Bytes, y: Bytes) -> ValueId {
    let (native, args, ty) = match (x.1, y.1) {
        (false, false) => (Native::DotUnsigned, [x.0, y.0], Scalar::U32),
        (true, true) => (Native::DotSigned, [x.0, y.0], Scalar::I32),
        (true, false) => (Native::DotMixed, [x.0, y.0], Scalar::I32),
        (false, true) => (Native::DotMixed, [y.0, x.0], Scalar::I32),
    };
    b.value(Op::Native(native), &args, ty)
}
