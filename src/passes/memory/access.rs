//! Lowers loads and stores.
//!
//! Memory is moved in pieces: an element of 32 bits or more is its own piece, and narrower ones share a `u32`.

use tine_vulkan::plan::Feature;

use super::Stored;
use super::address::{Address, Addresses};
use super::combine::Runs;
use crate::ir::Scalar::{Bool, U8, U16, U32};
use crate::ir::*;
use crate::target::Target;

pub(super) struct Lowering<'a> {
    pub target: &'a Target,
    pub arrays: FastMap<ValueId, Stored>,
    pub addresses: Addresses,
    pub runs: Runs,
}

/// Some bytes of a word in a buffer.
pub(super) struct Field {
    pub array: ValueId,
    /// The word's offset.
    pub offset: ValueId,
    /// The place of the field's lowest bit.
    pub shift: ValueId,
    bytes: u32,
}

impl Field {
    /// The field in the low bits, under whatever lies above it.
    pub fn get(&self, b: &mut Builder, word: ValueId) -> ValueId {
        b.binary(Binary::Shr, word, self.shift)
    }

    /// These bits in the field, and zeros around it.
    pub fn place(&self, b: &mut Builder, bits: ValueId) -> ValueId {
        b.binary(Binary::Shl, bits, self.shift)
    }

    /// Zeros in the field, and ones around it.
    pub fn hole(&self, b: &mut Builder) -> ValueId {
        let ones = b.int(U32, (1 << (8 * self.bytes)) - 1);
        let mask = self.place(b, ones);
        b.not(mask)
    }
}

impl Lowering<'_> {
    pub fn lower(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        let address = self.addresses.get(inst)?.clone();
        let last = *b.func[inst].args.last()?;
        match b.func[inst].op {
            Op::Store => self.store(b, inst, &address, last),
            Op::Update(op) => self.update(b, &address, op, last),
            _ => {
                let value = self.load(b, inst, &address);
                self.addresses.loaded.set(b.func[inst].results[0], value);
                return Some([value].into());
            }
        }
        Some(Values::new())
    }

    pub fn stored(&self, address: &Address) -> Stored {
        self.arrays[&self.addresses.array(address)]
    }

    /// Where `count` narrow elements lie that take less than a word.
    pub fn field(&mut self, b: &mut Builder, start: &Address, count: u32) -> Field {
        let bytes = self.stored(start).element_bytes();
        let offset = self.addresses.offset(b, start, 4 / bytes);
        let place = self.addresses.place_in_unit(b, start, 4 / bytes);
        let place = b.bitcast(place, U32);
        let shift = b.binary_const(Binary::Mul, place, 8 * bytes);
        Field { array: self.addresses.array(start), offset, shift, bytes: bytes * count }
    }

    pub fn load_alone(&mut self, b: &mut Builder, address: &Address) -> ValueId {
        let pieces = self.read(b, address, 1);
        unpack(b, &self.stored(address), &pieces, 0)
    }

    fn load(&mut self, b: &mut Builder, inst: InstId, address: &Address) -> ValueId {
        let Some(run) = self.runs.get(inst) else { return self.load_alone(b, address) };
        let (start, count) = (run.start.clone(), run.count);
        let mut pieces: Values = run.values.iter().flatten().copied().collect();
        if pieces.is_empty() {
            pieces = self.read(b, &start, count);
            self.runs.get(inst).expect("it has a run").values.extend(pieces.iter().copied().map(Some));
        }
        unpack(b, &self.stored(address), &pieces, (address.column - start.column) as u32)
    }

    fn store(&mut self, b: &mut Builder, inst: InstId, address: &Address, value: ValueId) {
        let Some(run) = self.runs.get(inst) else { return self.write(b, address, &[value]) };
        run.values.resize(run.count as usize, None);
        run.values[(address.column - run.start.column) as usize] = Some(value);
        if run.members.last() == Some(&inst) {
            let (start, values): (_, Values) = (run.start.clone(), run.values.iter().flatten().copied().collect());
            self.write(b, &start, &values);
        }
    }

    /// The pieces that hold `count` elements.
    fn read(&mut self, b: &mut Builder, start: &Address, count: u32) -> Values {
        let (array, stored) = (self.addresses.array(start), self.stored(start));
        let bytes = count * stored.element_bytes();
        if bytes >= 4 {
            let ty = if stored.element_bytes() < 4 { U32 } else { stored.held_as() };
            let offset = self.addresses.offset(b, start, count);
            return b.emit(Op::Read, &[array, offset], &[], &vec![ty; bytes as usize / ty.bytes()]);
        }
        // That needs no unpacking, and the rest of the word may be another invocation's to write.
        if let Some(ty) = self.narrow_type(&stored, bytes) {
            let offset = self.addresses.offset(b, start, count);
            let bits = b.value(Op::Read, &[array, offset], ty);
            return [b.cast(bits, U32)].into();
        }
        let field = self.field(b, start, count);
        let word = match stored.is_written {
            true => read_atomically(b, array, field.offset, U32),
            false => b.value(Op::Read, &[array, field.offset], U32),
        };
        [field.get(b, word)].into()
    }

    pub fn write(&mut self, b: &mut Builder, start: &Address, values: &[ValueId]) {
        let (array, stored, count) = (self.addresses.array(start), self.stored(start), values.len() as u32);
        let bytes = count * stored.element_bytes();
        let mut pieces = pack(b, &stored, values);
        if bytes < 4 {
            let Some(ty) = self.narrow_type(&stored, bytes) else {
                let field = self.field(b, start, count);
                let (hole, bits) = (field.hole(b), field.place(b, pieces[0]));
                b.value(Op::Atomic(Binary::And), &[array, field.offset, hole], U32);
                b.value(Op::Atomic(Binary::Or), &[array, field.offset, bits], U32);
                return;
            };
            pieces[0] = b.cast(pieces[0], ty);
        }
        let offset = self.addresses.offset(b, start, count);
        b.effect(Op::Write, &[&[array, offset], &pieces[..]].concat());
    }

    /// The type by which to access so few bytes, if the target has one and no atomic of a whole word can race with it.
    fn narrow_type(&self, stored: &Stored, bytes: u32) -> Option<Scalar> {
        let (ty, feature) = if bytes == 1 { (U8, Feature::Storage8) } else { (U16, Feature::Storage16) };
        let has_all = self.target.has(feature) && (stored.element_bytes() > 1 || self.target.has(Feature::Storage8));
        (has_all && !stored.is_updated).then_some(ty)
    }
}

pub(super) fn read_atomically(b: &mut Builder, array: ValueId, offset: ValueId, ty: Scalar) -> ValueId {
    let zero = b.int(ty, 0);
    b.value(Op::Atomic(Binary::Or), &[array, offset, zero], ty)
}

/// The element at this place in the pieces.
fn unpack(b: &mut Builder, stored: &Stored, pieces: &[ValueId], place: u32) -> ValueId {
    let bytes = stored.element_bytes();
    let per_piece = (4 / bytes).max(1);
    let (piece, shift) = (pieces[(place / per_piece) as usize], place % per_piece * 8 * bytes);
    let bits = if shift == 0 { piece } else { b.binary_const(Binary::Shr, piece, shift) };
    from_piece(b, bits, stored.element)
}

fn pack(b: &mut Builder, stored: &Stored, values: &[ValueId]) -> Values {
    let bytes = stored.element_bytes();
    if bytes >= 4 {
        return values.iter().map(|&value| to_piece(b, value, stored.held_as())).collect();
    }
    let pack_word = |values: &[ValueId]| {
        let first = to_piece(b, values[0], U32);
        (1..).zip(&values[1..]).fold(first, |word, (place, &value)| {
            let bits = to_piece(b, value, U32);
            let placed = b.binary_const(Binary::Shl, bits, place * 8 * bytes);
            b.or(word, placed)
        })
    };
    values.chunks(4 / bytes as usize).map(pack_word).collect()
}

/// An element as a piece of this type. A narrow one is sign-extended into an `i32`, and zero-extended into a `u32`.
pub(super) fn to_piece(b: &mut Builder, value: ValueId, piece: Scalar) -> ValueId {
    match b.func.ty(value) {
        ty if ty.bytes() >= 4 => b.bitcast(value, piece),
        ty if ty == Bool || piece.is_signed() => b.cast(value, piece),
        ty => {
            let bits = b.bitcast(value, if ty.bytes() == 1 { U8 } else { U16 });
            b.cast(bits, piece)
        }
    }
}

/// The element in the low bits of a piece.
pub(super) fn from_piece(b: &mut Builder, piece: ValueId, ty: Scalar) -> ValueId {
    match ty {
        Bool => {
            let bit = b.binary_const(Binary::And, piece, 1);
            b.compare_const(Compare::Ne, bit, 0)
        }
        Scalar::F16 => {
            let bits = b.cast(piece, U16);
            b.bitcast(bits, ty)
        }
        _ if ty.bytes() < 4 => b.cast(piece, ty),
        _ => b.bitcast(piece, ty),
    }
}
