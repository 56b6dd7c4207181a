//! Turns indices into offsets.
//!
//! `a[y + 1, 4 * t + 2]` is a base that its neighbours share, `y * pitch + 4 * t`, and constants: one row and two
//! columns further. The host computes the pitches.
//!
//! Offsets wrap in 32 bits, which `BINDING_BYTES` allows. Those into an array that may be larger have 64.

use smallvec::SmallVec;
use tine_vulkan::plan::{BINDING_BYTES, MAX_LENGTH, ROW_MULTIPLE};

use super::layout::{is_padded, stored_count, stored_length};
use super::sums::{MAX_CONSTANT, Sum, Sums, Terms};
use crate::analysis::effects::all_accesses;
use crate::ir::*;
use crate::target::Target;

/// The part of an address that is not constant.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Base {
    array: ValueId,
    is_large: bool,
    /// The index on each leading axis that has a pitch.
    rows: Vec<Terms>,
    /// The offset along the other axes, whose strides are small constants.
    column: Terms,
}

/// Two addresses with one base are of the same element only if they are equal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    pub base: usize,
    pub rows: SmallVec<i32, 4>,
    pub column: i32,
}

/// How many low bits of the two parts of a base's offset are surely zero.
#[derive(Clone, Copy)]
struct Zeros {
    rows: u32,
    column: u32,
}

/// The addresses of one kernel.
pub(super) struct Addresses {
    kernel: InstId,
    bases: FastMap<Base, Zeros>,
    of_inst: FastMap<InstId, Address>,
    /// By array, first axis and unit.
    pitches: FastMap<(ValueId, usize, u32), ValueId>,
    /// What now stands for each load, which may be a term of a base.
    pub loaded: ValueMap,
    /// Whether to keep offsets inside arrays even if the kernel's indices are garbage.
    pub clamps: bool,
    takes_addresses: bool,
}

impl Addresses {
    pub fn of(func: &Function, kernel: InstId, sums: &Sums, target: &Target) -> Addresses {
        let (mut bases, mut of_inst) = (FastMap::default(), FastMap::default());
        let is_indexed = |inst: InstId| matches!(func[inst].op, Op::Load | Op::Store | Op::Update(_));
        for access in all_accesses(func, &[kernel]).filter(|access| is_indexed(access.inst)) {
            let (mut base_rows, mut rows, mut column) = (Vec::new(), SmallVec::new(), Sum::default());
            let (mut row_zeros, is_large) = (32, target.large_arrays && may_be_large(func, access.array));
            for (axis, &index) in access.indices.iter().enumerate() {
                let (sum, stride) = (sums.sum(func, index), Stride::of(func, access.array, axis + 1));
                let length = stored_length(func, access.array, axis).map_or(MAX_LENGTH as u64, |length| length as u64);
                let may_overflow = is_large && length.saturating_mul(stride.factor) > MAX_LENGTH as u64;
                if stride.lengths.is_empty() && stride.factor <= MAX_CONSTANT.into() && !may_overflow {
                    column = column.plus_scaled(stride.factor as i32, &sum);
                } else {
                    base_rows.push(sum.terms);
                    rows.push(sum.constant);
                    row_zeros = stride.factor.trailing_zeros().min(row_zeros);
                }
            }
            let zeros = Zeros { rows: row_zeros, column: sums.zeros_of_terms(func, &column.terms) };
            let (base, _) =
                bases.insert_full(Base { array: access.array, is_large, rows: base_rows, column: column.terms }, zeros);
            of_inst.insert(access.inst, Address { base, rows, column: column.constant });
        }
        Addresses {
            kernel,
            bases,
            of_inst,
            pitches: FastMap::default(),
            loaded: ValueMap::default(),
            clamps: false,
            takes_addresses: target.large_arrays,
        }
    }

    /// The address of a `Load`, a `Store` or an `Update`.
    pub fn get(&self, inst: InstId) -> Option<&Address> {
        self.of_inst.get(&inst)
    }

    pub fn array(&self, address: &Address) -> ValueId {
        self.base(address).array
    }

    /// The greatest power of two, up to `limit`, that surely divides the offset of the address less its column.
    pub fn alignment(&self, address: &Address, limit: u32) -> u32 {
        let zeros = self.bases[address.base];
        1 << zeros.rows.min(zeros.column).min(limit.ilog2())
    }

    /// Whether the aligned block of `count` elements around an address that is in bounds lies within the stored array.
    pub fn holds_block(&self, func: &Function, address: &Address, count: u32) -> bool {
        let base = self.base(address);
        let is_fixed = base.rows.is_empty() && base.column.is_empty();
        let block_end = (address.column as u32 / count * count) as usize + count as usize;
        Stride::of(func, base.array, 0).factor.is_multiple_of(count.into())
            || is_fixed && stored_count(func, base.array).is_some_and(|stored| block_end <= stored)
    }

    /// Which unit of `unit` elements holds the element at this address. `unit` is a power of two.
    pub fn offset(&mut self, b: &mut Builder, address: &Address, unit: u32) -> ValueId {
        let offset = self.unclamped_offset(b, address, unit);
        let array = self.array(address);
        // A binding is guarded by the driver.
        let is_guarded = !self.takes_addresses && !b.func.is_defined_in(array, self.kernel);
        if !self.clamps || is_guarded {
            return offset;
        }
        let (ty, base) = (b.func.ty(offset), self.base(address).clone());
        let unsigned = if base.is_large { Scalar::U64 } else { Scalar::U32 };
        let last = match stored_count(b.func, array) {
            Some(count) => b.int(unsigned, (count.saturating_sub(1) / unit as usize) as i128),
            None => {
                let count = self.pitch(b.func, &base, 0, 1);
                let count = b.binary_const(Binary::Max, count, 1);
                let last = b.binary_const(Binary::Sub, count, 1);
                let last = b.binary_const(Binary::Shr, last, unit.ilog2());
                b.bitcast(last, unsigned)
            }
        };
        let offset = b.bitcast(offset, unsigned);
        let clamped = b.binary(Binary::Min, offset, last);
        b.bitcast(clamped, ty)
    }

    /// The element's place in its unit of `unit` elements.
    pub fn place_in_unit(&mut self, b: &mut Builder, address: &Address, unit: u32) -> ValueId {
        let offset = if self.alignment(address, unit) == unit {
            return b.i32(address.column.rem_euclid(unit as i32));
        } else if self.bases[address.base].rows >= unit.ilog2() {
            let terms = self.terms_value(b, &self.base(address).column);
            plus(b, terms, address.column)
        } else {
            let offset = self.unclamped_offset(b, address, 1);
            b.cast(offset, Scalar::I32)
        };
        b.binary_const(Binary::And, offset, unit - 1)
    }

    fn base(&self, address: &Address) -> &Base {
        self.bases.get_index(address.base).expect("the base was interned").0
    }

    fn unclamped_offset(&mut self, b: &mut Builder, address: &Address, unit: u32) -> ValueId {
        let (base, zeros, shift) = (self.base(address).clone(), self.bases[address.base], unit.ilog2());
        if zeros.rows < shift {
            let offset = self.unclamped_offset(b, address, 1);
            return b.binary_const(Binary::Shr, offset, shift);
        }
        // The terms are not divided one by one, since their sum may be right only by wrapping.
        let mut column = self.terms_value(b, &base.column);
        let mut constant = address.column >> shift;
        if zeros.column < shift {
            (column, constant) = (Some(plus(b, column, address.column)), 0);
        }
        if shift > 0 {
            column = column.map(|column| b.binary_const(Binary::Shr, column, shift));
        }
        if base.is_large {
            let column = plus(b, column, constant);
            return self.long_offset(b, address, column, unit);
        }
        let mut parts = Vec::from_iter(column.map(|column| (self.depth_of_terms(b.func, &base.column), column)));
        for (axis, (terms, &distance)) in base.rows.iter().zip(&address.rows).enumerate() {
            let pitch = self.pitch(b.func, &base, axis + 1, unit);
            if let Some(row) = self.terms_value(b, terms) {
                parts.push((self.depth_of_terms(b.func, terms), b.mul(row, pitch)));
            }
            match b.func.as_int(pitch) {
                Some(pitch) => constant = constant.wrapping_add(distance.wrapping_mul(pitch as i32)),
                None if distance != 0 => parts.push((usize::MAX, times(b, pitch, distance))),
                None => {}
            }
        }
        let shared = add_outermost_first(b, parts);
        plus(b, shared, constant)
    }

    /// Each index is completed before it is widened, since its terms may be right only by wrapping.
    fn long_offset(&mut self, b: &mut Builder, address: &Address, column: ValueId, unit: u32) -> ValueId {
        let base = self.base(address).clone();
        let mut parts = vec![(self.depth_of_terms(b.func, &base.column), b.cast(column, Scalar::I64))];
        for (axis, (terms, &distance)) in base.rows.iter().zip(&address.rows).enumerate() {
            let (pitch, row) = (self.pitch(b.func, &base, axis + 1, unit), self.terms_value(b, terms));
            let row = plus(b, row, distance);
            let row = b.cast(row, Scalar::I64);
            parts.push((self.depth_of_terms(b.func, terms), b.mul(row, pitch)));
        }
        add_outermost_first(b, parts).expect("there is a column")
    }

    fn terms_value(&self, b: &mut Builder, terms: &Terms) -> Option<ValueId> {
        let part = |&(value, factor): &(ValueId, i32)| {
            let value = self.loaded.get(value);
            (depth(b.func, value), times(b, value, factor))
        };
        let parts = terms.iter().map(part).collect();
        add_outermost_first(b, parts)
    }

    fn depth_of_terms(&self, func: &Function, terms: &Terms) -> usize {
        terms.iter().map(|&(value, _)| depth(func, self.loaded.get(value))).max().unwrap_or(0)
    }

    /// How many units the axes from `first` on take, computed just before the kernel.
    fn pitch(&mut self, func: &mut Function, base: &Base, first: usize, unit: u32) -> ValueId {
        let (array, ty) = (base.array, if base.is_large { Scalar::I64 } else { Scalar::I32 });
        *self.pitches.entry((array, first, unit)).or_insert_with(|| {
            let Stride { factor, lengths } = Stride::of(func, array, first);
            func.insert_before(self.kernel, |b| {
                let mut product = None;
                for axis in lengths {
                    let mut length = b.func.shape(array)[axis];
                    if is_padded(b.func, array, axis) {
                        let rounded = b.binary_const(Binary::Add, length, ROW_MULTIPLE as u32 - 1);
                        length = b.binary_const(Binary::Shr, rounded, ROW_MULTIPLE.ilog2());
                    }
                    let length = b.cast(length, ty);
                    product = Some(product.map_or(length, |product| b.mul(product, length)));
                }
                match (product, factor / u64::from(unit)) {
                    (Some(product), 1) => product,
                    (Some(product), factor) => b.binary_const(Binary::Mul, product, factor),
                    (None, factor) => b.int(ty, factor.into()),
                }
            })
        })
    }
}

fn may_be_large(func: &Function, array: ValueId) -> bool {
    stored_count(func, array).is_none_or(|count| count.saturating_mul(func.ty(array).bytes()) as u64 > BINDING_BYTES)
}

/// The product of some stored lengths.
struct Stride {
    /// The constant lengths, and `ROW_MULTIPLE` for a padded length that is not constant.
    factor: u64,
    /// The axes whose lengths are not constant.
    lengths: SmallVec<usize, 4>,
}

impl Stride {
    /// Of the axes from `first` on.
    fn of(func: &Function, array: ValueId, first: usize) -> Stride {
        let mut stride = Stride { factor: 1, lengths: SmallVec::new() };
        for axis in first..func.shape(array).len() {
            let factor = stored_length(func, array, axis).unwrap_or_else(|| {
                stride.lengths.push(axis);
                if is_padded(func, array, axis) { ROW_MULTIPLE } else { 1 }
            });
            stride.factor = stride.factor.saturating_mul(factor.max(1) as u64);
        }
        stride
    }
}

/// How many instructions hold the definition of a value.
fn depth(func: &Function, value: ValueId) -> usize {
    match func[value].def {
        Def::Const(_) => 0,
        Def::Result(inst) => func.ancestors(inst).count(),
        Def::Param(region) => func[region].owner.map_or(0, |owner| 1 + func.ancestors(owner).count()),
    }
}

/// Adds values in the order of their depths, so that partial sums can leave inner loops.
fn add_outermost_first(b: &mut Builder, mut parts: Vec<(usize, ValueId)>) -> Option<ValueId> {
    parts.sort_by_key(|part| part.0);
    parts.into_iter().map(|part| part.1).reduce(|sum, part| b.add(sum, part))
}

fn plus(b: &mut Builder, value: Option<ValueId>, constant: i32) -> ValueId {
    match value {
        Some(value) if constant == 0 => value,
        Some(value) => b.binary_const(Binary::Add, value, constant),
        None => b.i32(constant),
    }
}

fn times(b: &mut Builder, value: ValueId, factor: i32) -> ValueId {
    if factor == 1 { value } else { b.binary_const(Binary::Mul, value, factor) }
}
