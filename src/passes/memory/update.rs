//! Lowers `Update`: to a native atomic where there is one, else to a loop around a compare-exchange.

use tine_vulkan::plan::Feature;

use super::Space;
use super::access::{Lowering, from_piece, read_atomically, to_piece};
use super::address::Address;
use crate::ir::Binary::{Add, And, Mul, Or, Xor};
use crate::ir::Scalar::{F32, U32, U64};
use crate::ir::*;
use crate::target::Target;

/// Whether invocations can `Update` one element of a shared array, or else of a buffer, at the same time.
pub fn can_update_atomically(op: Binary, ty: Scalar, shared: bool, target: &Target) -> bool {
    let splits_into_halves = ty.is_int() && matches!(op, Add | And | Or | Xor);
    ty.bytes() <= 4 || !shared && (target.has(Feature::Int64Atomics) || splits_into_halves)
}

impl Lowering<'_> {
    pub fn update(&mut self, b: &mut Builder, address: &Address, op: Binary, value: ValueId) {
        let (array, stored) = (self.addresses.array(address), self.stored(address));
        let (ty, is_shared) = (stored.element, stored.space == Space::Shared);
        if stored.space == Space::Private {
            let old = self.load_alone(b, address);
            let new = b.binary(op, old, value);
            return self.write(b, address, &[new]);
        }
        assert!(can_update_atomically(op, ty, is_shared, self.target), "no atomic {op:?} of {ty} on this target");
        if stored.element_bytes() < 4 {
            return self.update_field(b, address, op, value);
        }
        let offset = self.addresses.offset(b, address, 1);
        if ty.bytes() == 8 && !self.target.has(Feature::Int64Atomics) {
            return update_halves(b, array, offset, op, value);
        }
        let is_native = match ty {
            // A shared array is of floats or of integers, and a compare-exchange needs integers.
            F32 if is_shared => stored.only_sums && self.target.has(Feature::SharedFloatAdd),
            F32 => op == Add && self.target.has(Feature::BufferFloatAdd),
            // naga would compare the words as unsigned.
            _ if self.target.is_for_naga && ty.is_signed() && matches!(op, Binary::Min | Binary::Max) => false,
            // A narrow element's sum would spill into the rest of its word.
            _ => !ty.is_float() && op != Mul && (op != Add || ty.bytes() >= 4),
        };
        if is_native {
            let piece = to_piece(b, value, stored.held_as());
            b.value(Op::Atomic(op), &[array, offset, piece], stored.held_as());
            return;
        }
        let piece = if ty.is_int() { stored.held_as() } else { [U32, U64][ty.bytes() / 8] };
        exchange_until_unchanged(b, array, offset, piece, |b, old| {
            let old = from_piece(b, old, ty);
            let new = b.binary(op, old, value);
            to_piece(b, new, piece)
        });
    }

    /// Updates a narrow element of a buffer through its word.
    fn update_field(&mut self, b: &mut Builder, address: &Address, op: Binary, value: ValueId) {
        let (field, ty) = (self.field(b, address, 1), b.func.ty(value));
        let placed = |b: &mut Builder, value| {
            let bits = to_piece(b, value, U32);
            field.place(b, bits)
        };
        let hole = field.hole(b);
        if let And | Or | Xor = op {
            let bits = placed(b, value);
            let operand = if op == And { b.or(bits, hole) } else { bits };
            b.value(Op::Atomic(op), &[field.array, field.offset, operand], U32);
            return;
        }
        exchange_until_unchanged(b, field.array, field.offset, U32, |b, word| {
            let old = field.get(b, word);
            let old = from_piece(b, old, ty);
            let new = b.binary(op, old, value);
            let (rest, new) = (b.and(word, hole), placed(b, new));
            b.or(rest, new)
        });
    }
}

/// Updates the two words of a 64-bit integer. A sum carries from each addition to the low word, so its total is right.
fn update_halves(b: &mut Builder, array: ValueId, offset: ValueId, op: Binary, value: ValueId) {
    let low_offset = b.binary_const(Mul, offset, 2);
    let high_offset = b.binary_const(Add, low_offset, 1);
    let shifted = b.binary_const(Binary::Shr, value, 32);
    let (low, mut high) = (b.cast(value, U32), b.cast(shifted, U32));
    let old = b.value(Op::Atomic(op), &[array, low_offset, low], U32);
    if op == Add {
        let sum = b.add(old, low);
        let wrapped = b.lt(sum, low);
        let carry = b.cast(wrapped, U32);
        high = b.add(high, carry);
    }
    b.value(Op::Atomic(op), &[array, high_offset, high], U32);
}

/// Replaces a piece by what `change` makes of it, and tries again if another invocation came between.
fn exchange_until_unchanged(
    b: &mut Builder,
    array: ValueId,
    offset: ValueId,
    piece: Scalar,
    change: impl FnOnce(&mut Builder, ValueId) -> ValueId,
) {
    let first = read_atomically(b, array, offset, piece);
    let round = b.region(&[piece], |b, params| {
        let (old, new) = (params[0], change(b, params[0]));
        // Most updates of a least or greatest value change nothing.
        let changes = b.compare(Compare::Ne, new, old);
        let exchange = |b: &mut Builder| [b.value(Op::CompareExchange, &[array, offset, old, new], piece)].into();
        let seen = b.if_else(changes, exchange, |_| [old].into())[0];
        [b.compare(Compare::Ne, seen, old), seen].into()
    });
    b.emit(Op::While, &[first], &[round], &[piece]);
}
