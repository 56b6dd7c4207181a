//! Casts and bitcasts.

use super::integers::{is_within, shift};
use super::{Facts, Lowering, is_narrow, prelude, wide, word_type};
use crate::interpret::fold;
use crate::ir::*;

pub(super) fn bool_to_number(b: &mut Builder, x: ValueId, ty: Scalar) -> ValueId {
    let (one, zero) = (b.int(ty, 1), b.int(ty, 0));
    b.select(x, one, zero)
}

impl Lowering {
    /// Widens a constant or a value of the host.
    pub(super) fn widen_outer(&mut self, b: &mut Builder, x: ValueId) -> ValueId {
        let ty = b.func.ty(x);
        if let Some(constant) = b.func.as_const(x) {
            let widened = b.constant(fold(&Op::Cast, &[constant], wide(ty)).expect("a cast folds"));
            if ty == Scalar::F16 {
                self.half_bits.insert(widened, b.int(Scalar::U32, constant.bits.into()));
            }
            return widened;
        }
        if ty != Scalar::F16 {
            return b.cast(x, wide(ty));
        }
        let bits = b.bitcast(x, Scalar::U16);
        let bits = b.cast(bits, Scalar::U32);
        self.unpack_half(b, bits)
    }

    pub(super) fn cast(&mut self, b: &mut Builder, x: ValueId, Facts { from, to, bounds }: Facts) -> ValueId {
        match to {
            _ if from == to => x,
            _ if from == Scalar::Bool => {
                let number = bool_to_number(b, x, wide(to));
                self.numbers.insert(number);
                number
            }
            Scalar::F16 => self.round_to_half(b, x),
            Scalar::F32 if from == Scalar::U32 && !self.traits.trusts_edges && bounds[0].1 > i32::MAX.into() => {
                // Both halves and the product are exact, so only the sum rounds.
                let halves = [shift(b, Native::Shr, x, 16), b.binary_const(Binary::And, x, 0xffff)];
                let ([high, low], place) = (halves.map(|half| b.cast(half, to)), b.int(to, 1 << 16));
                b.value(Op::Fma, &[high, place, low], to)
            }
            _ if to.is_float() => b.cast(x, to),
            _ if from.is_float() => self.float_to_int(b, x, to),
            _ => {
                let wraps = is_narrow(to) && !is_within(bounds[0], to.int_range());
                let x = if wraps { self.low_bits(x, to) } else { x };
                let resized = b.cast(x, word_type(to, from.is_signed()));
                let value = b.bitcast(resized, wide(to));
                if wraps { self.wrap(b, value, to) } else { value }
            }
        }
    }

    pub(super) fn bitcast(&mut self, b: &mut Builder, x: ValueId, facts: Facts) -> Option<ValueId> {
        let Facts { from, to, .. } = facts;
        let as_int = |from: Scalar, to| Facts { from, to, bounds: [from.int_range(); 2] };
        Some(match (from, to) {
            _ if from == to => x,
            _ if !is_narrow(to) => return None,
            (Scalar::F16, _) => {
                let bits = self.pack_half(b, x);
                self.cast(b, bits, as_int(Scalar::U16, to))
            }
            (_, Scalar::F16) => {
                let bits = self.cast(b, x, as_int(from, Scalar::U16));
                self.unpack_half(b, bits)
            }
            _ => self.cast(b, x, facts),
        })
    }

    /// Saturates, and makes 0 of NaN.
    fn float_to_int(&mut self, b: &mut Builder, x: ValueId, to: Scalar) -> ValueId {
        let (from, (least, most)) = (b.func.ty(x), to.int_range());
        // The greatest integer may be no float, and then rounds up to one that is out of range.
        let rounded_most = Const::int(from, most);
        let is_inexact = rounded_most.as_float().is_some_and(|rounded| rounded as i128 != most);
        let top = b.constant(Const { bits: rounded_most.bits - u64::from(is_inexact), ..rounded_most });
        let bottom = b.int(from, least);
        let raised = self.extremum(b, Binary::Max, x, bottom);
        let clamped = self.extremum(b, Binary::Min, raised, top);
        let mut value = b.value(Op::Native(Native::ToInt), &[clamped], wide(to));
        if is_inexact {
            let (is_above, most) = (b.lt(top, x), b.int(to, most));
            value = b.select(is_above, most, value);
        }
        if to.is_signed() {
            let (is_number, zero) = (b.eq(x, x), b.int(wide(to), 0));
            value = b.select(is_number, value, zero);
        }
        value
    }

    /// The `f32` that is equal to the nearest `f16`.
    fn round_to_half(&mut self, b: &mut Builder, x: ValueId) -> ValueId {
        if self.halves.contains(&x) {
            return x;
        }
        // An integer that `f32` must round is past every `f16`.
        let float = if b.func.ty(x).is_float() { x } else { b.cast(x, Scalar::F32) };
        let rounded = prelude::call(b, "round_to_half", &[float], self.traits);
        let half = b.cast(rounded, Scalar::F32);
        self.halves.insert(half);
        half
    }

    fn pack_half(&mut self, b: &mut Builder, x: ValueId) -> ValueId {
        if let Some(&bits) = self.half_bits.get(&x) {
            return bits;
        }
        // A driver may round either way, so it is given nothing to round.
        let (half, zero) = (self.round_to_half(b, x), b.int(Scalar::F32, 0));
        let bits = b.value(Op::Native(Native::PackHalf), &[half, zero], Scalar::U32);
        if self.traits.trusts_edges {
            return bits;
        }
        // Where infinity is packed wrongly, every bit of the fraction is set, and some above the half.
        let (magnitude, infinity) = (b.unary(Unary::Abs, half), b.constant(Const::float(Scalar::F32, f64::INFINITY)));
        let is_infinite = b.eq(magnitude, infinity);
        let [without_fraction, whole] = [0xfc00, 0xffff].map(|mask| b.int(Scalar::U32, mask));
        let mask = b.select(is_infinite, without_fraction, whole);
        b.and(bits, mask)
    }

    fn unpack_half(&mut self, b: &mut Builder, bits: ValueId) -> ValueId {
        let word = self.low_bits(bits, Scalar::U16);
        let half = b.value(Op::Native(Native::UnpackHalf), &[word], Scalar::F32);
        self.half_bits.insert(half, bits);
        half
    }
}
