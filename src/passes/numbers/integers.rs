//! Integer and `bool` arithmetic.

use super::{Facts, Lowering, is_narrow, native, wide, word_type};
use crate::analysis::ranges::Interval;
use crate::ir::*;

pub(super) fn is_within((low, high): Interval, (least, most): Interval) -> bool {
    least <= low && high <= most
}

fn may_be((low, high): Interval, value: i128) -> bool {
    (low..=high).contains(&value)
}

impl Lowering {
    /// The value of the narrow type that has the same low bits.
    pub(super) fn wrap(&mut self, b: &mut Builder, x: ValueId, ty: Scalar) -> ValueId {
        let x = self.low_bits(x, ty);
        let wrapped = if ty.is_signed() {
            let raised = shift(b, Native::Shl, x, 32 - ty.bits());
            shift(b, Native::Shr, raised, 32 - ty.bits())
        } else {
            b.binary_const(Binary::And, x, ty.int_range().1)
        };
        self.unwrapped.insert(wrapped, (ty.bits(), x));
        wrapped
    }

    /// A value that may be cheaper, and has the same bits as far as the type goes.
    pub(super) fn low_bits(&self, x: ValueId, ty: Scalar) -> ValueId {
        self.unwrapped.get(&x).filter(|(bits, _)| *bits >= ty.bits()).map_or(x, |&(_, before)| before)
    }

    /// Runs a narrow operation whose exact result lies in these bounds, and whose low bits depend on no higher ones.
    fn modular(&mut self, b: &mut Builder, op: Op, args: &[ValueId], exact: Interval, ty: Scalar) -> ValueId {
        if is_within(exact, ty.int_range()) {
            return b.value(op, args, wide(ty));
        }
        let args: Values = args.iter().map(|&arg| self.low_bits(arg, ty)).collect();
        let value = b.value(op, &args, wide(ty));
        self.wrap(b, value, ty)
    }

    pub(super) fn int_unary(&mut self, b: &mut Builder, op: Unary, x: ValueId, facts: Facts) -> Option<ValueId> {
        let (ty, (low, high)) = (facts.to, facts.bounds[0]);
        Some(match op {
            Unary::Abs if !ty.is_signed() => x,
            Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros | Unary::ReverseBits => {
                if ty.bits() == 64 {
                    bits_of_pair(b, op, x)
                } else {
                    bits_of_word(b, op, x, ty)
                }
            }
            _ if !is_narrow(ty) => return None,
            Unary::Neg => self.modular(b, Op::Unary(op), &[x], (-high, -low), ty),
            Unary::Abs if may_be((low, high), ty.int_range().0) => {
                let magnitude = b.unary(op, x);
                self.wrap(b, magnitude, ty)
            }
            Unary::Not if !ty.is_signed() => b.binary_const(Binary::Xor, x, ty.int_range().1),
            _ => return None,
        })
    }

    pub(super) fn int_binary(
        &mut self,
        b: &mut Builder,
        op: Binary,
        args: [ValueId; 2],
        facts: Facts,
    ) -> Option<ValueId> {
        let (ty, [x, y], [p, q]) = (facts.to, args, facts.bounds);
        Some(match op {
            Binary::Min if ty == Scalar::Bool => b.and(x, y),
            Binary::Max if ty == Scalar::Bool => b.or(x, y),
            Binary::Div | Binary::Rem => {
                let value = divide(b, op, args, facts.bounds);
                let overflows = op == Binary::Div && is_narrow(ty) && may_be(p, ty.int_range().0) && may_be(q, -1);
                if overflows { self.wrap(b, value, ty) } else { value }
            }
            Binary::Shl | Binary::Shr => self.shift_modulo(b, op, args, facts),
            Binary::SaturatingAdd | Binary::SaturatingSub => saturating(b, op == Binary::SaturatingAdd, args, ty),
            _ if !is_narrow(ty) => return None,
            Binary::Add => self.modular(b, Op::Binary(op), &args, (p.0 + q.0, p.1 + q.1), ty),
            Binary::Sub => self.modular(b, Op::Binary(op), &args, (p.0 - q.1, p.1 - q.0), ty),
            Binary::Mul => self.modular(b, Op::Binary(op), &args, product(p, q), ty),
            _ => return None,
        })
    }

    fn shift_modulo(&mut self, b: &mut Builder, op: Binary, [x, count]: [ValueId; 2], facts: Facts) -> ValueId {
        let (ty, last) = (facts.to, i128::from(facts.to.bits() - 1));
        let (count, counts) = match facts.bounds[1] {
            (low, high) if low == high => (b.int(wide(ty), low & last), (low & last, low & last)),
            counts if is_within(counts, (0, last)) => (count, counts),
            _ => (b.binary_const(Binary::And, count, last), (0, last)),
        };
        if op == Binary::Shl && is_narrow(ty) {
            let exact = product(facts.bounds[0], (1 << counts.0, 1 << counts.1));
            if !is_within(exact, ty.int_range()) {
                let shifted = native(b, Native::Shl, &[self.low_bits(x, ty), count]);
                return self.wrap(b, shifted, ty);
            }
        }
        native(b, if op == Binary::Shl { Native::Shl } else { Native::Shr }, &[x, count])
    }
}

/// Of narrow integers.
fn product(p: Interval, q: Interval) -> Interval {
    let corners = [p.0 * q.0, p.0 * q.1, p.1 * q.0, p.1 * q.1];
    corners.into_iter().fold((i128::MAX, i128::MIN), |(low, high), corner| (low.min(corner), high.max(corner)))
}

pub(super) fn shift(b: &mut Builder, direction: Native, x: ValueId, count: u32) -> ValueId {
    let count = b.int(b.func.ty(x), count.into());
    native(b, direction, &[x, count])
}

/// A quotient or a remainder in the wide type. Signed remainders are left undefined by Vulkan, so none is used.
fn divide(b: &mut Builder, op: Binary, [x, mut y]: [ValueId; 2], [p, q]: [Interval; 2]) -> ValueId {
    let ty = b.func.ty(x);
    if q.0 == q.1 && q.0 > 0 && q.0.count_ones() == 1 {
        return divide_by_power_of_two(b, op, x, q.0.ilog2(), p.0 >= 0);
    }
    if p.0 >= 0 && q.0 >= 0 {
        let y = if q.0 == 0 { b.binary_const(Binary::Max, y, 1) } else { y };
        let args = [x, y].map(|arg| b.bitcast(arg, word_type(ty, false)));
        let value = native(b, if op == Binary::Div { Native::Div } else { Native::Rem }, &args);
        return b.bitcast(value, ty);
    }
    // Dividing by 1 gives the right result in both of the cases that Vulkan leaves undefined.
    let least = ty.int_range().0;
    let is_zero = may_be(q, 0).then(|| b.compare_const(Compare::Eq, y, 0));
    let overflows = (may_be(p, least) && may_be(q, -1)).then(|| {
        let (is_least, is_minus_one) = (b.compare_const(Compare::Eq, x, least), b.compare_const(Compare::Eq, y, -1));
        b.and(is_least, is_minus_one)
    });
    if let Some(is_undefined) = is_zero.into_iter().chain(overflows).reduce(|either, or| b.or(either, or)) {
        let one = b.int(ty, 1);
        y = b.select(is_undefined, one, y);
    }
    let quotient = native(b, Native::Div, &[x, y]);
    if op == Binary::Div {
        return quotient;
    }
    let multiple = b.mul(quotient, y);
    b.sub(x, multiple)
}

fn divide_by_power_of_two(b: &mut Builder, op: Binary, x: ValueId, power: u32, is_natural: bool) -> ValueId {
    let mask = (1i128 << power) - 1;
    // A shift rounds down, so a negative dividend is first raised by almost one divisor.
    let raised = if is_natural {
        x
    } else {
        let sign = shift(b, Native::Shr, x, b.func.ty(x).bits() - 1);
        let bias = b.binary_const(Binary::And, sign, mask);
        b.add(x, bias)
    };
    match op {
        Binary::Div => shift(b, Native::Shr, raised, power),
        _ if is_natural => b.binary_const(Binary::And, x, mask),
        _ => {
            let multiple = b.binary_const(Binary::And, raised, !mask);
            b.sub(x, multiple)
        }
    }
}

fn saturating(b: &mut Builder, adds: bool, [x, y]: [ValueId; 2], ty: Scalar) -> ValueId {
    let (least, most) = ty.int_range();
    let plain = if adds { Binary::Add } else { Binary::Sub };
    if is_narrow(ty) && ty.is_signed() {
        let exact = b.binary(plain, x, y);
        let raised = b.binary_const(Binary::Max, exact, least);
        return b.binary_const(Binary::Min, raised, most);
    }
    if is_narrow(ty) && adds {
        let exact = b.add(x, y);
        return b.binary_const(Binary::Min, exact, most);
    }
    // Limits the second operand to what cannot take the result out of the type.
    let y = match (ty.is_signed(), adds) {
        (false, true) => {
            let room = b.binary_const(Binary::Xor, x, most);
            b.min(y, room)
        }
        (false, false) => b.min(y, x),
        (true, _) => {
            let pivot = if adds { 0 } else { -1 };
            let (below, above) = (b.binary_const(Binary::Min, x, pivot), b.binary_const(Binary::Max, x, pivot));
            let (least, most) = (b.int(ty, least), b.int(ty, most));
            let (low, high) = if adds {
                (b.sub(least, below), b.sub(most, above))
            } else {
                (b.sub(above, most), b.sub(below, least))
            };
            let raised = b.max(y, low);
            b.min(raised, high)
        }
    };
    b.binary(plain, x, y)
}

/// Counts or reverses the bits of a type of at most 32.
fn bits_of_word(b: &mut Builder, op: Unary, x: ValueId, ty: Scalar) -> ValueId {
    let own_bits = |b: &mut Builder| {
        if is_narrow(ty) && ty.is_signed() { b.binary_const(Binary::And, x, (1 << ty.bits()) - 1) } else { x }
    };
    match op {
        Unary::CountOnes => {
            let bits = own_bits(b);
            b.unary(op, bits)
        }
        Unary::LeadingZeros => {
            let (bits, last) = (own_bits(b), b.int(wide(ty), (ty.bits() - 1).into()));
            let highest = native(b, Native::FindMsb, &[bits]);
            b.sub(last, highest)
        }
        Unary::TrailingZeros => {
            let word = b.bitcast(x, Scalar::U32);
            let lowest = native(b, Native::FindLsb, &[word]);
            let count = b.binary_const(Binary::Min, lowest, ty.bits());
            b.bitcast(count, wide(ty))
        }
        _ => {
            let reversed = b.unary(op, x);
            if is_narrow(ty) { shift(b, Native::Shr, reversed, 32 - ty.bits()) } else { reversed }
        }
    }
}

/// Likewise for 64 bits, which Vulkan's instructions do not take.
fn bits_of_pair(b: &mut Builder, op: Unary, x: ValueId) -> ValueId {
    let pair = b.bitcast(x, Scalar::U64);
    let words = [pair, shift(b, Native::Shr, pair, 32)].map(|word| b.cast(word, Scalar::U32));
    let [low, high] = words.map(|word| bits_of_word(b, op, word, Scalar::U32));
    let count = if op == Unary::ReverseBits {
        let [low, high] = [low, high].map(|word| b.cast(word, Scalar::U64));
        let raised = shift(b, Native::Shl, low, 32);
        b.or(raised, high)
    } else if op == Unary::CountOnes {
        b.add(low, high)
    } else {
        let (first, both) = (if op == Unary::LeadingZeros { high } else { low }, b.add(low, high));
        let goes_on = b.compare_const(Compare::Eq, first, 32);
        b.select(goes_on, both, first)
    };
    let count = b.cast(count, Scalar::U64);
    b.bitcast(count, b.func.ty(x))
}
