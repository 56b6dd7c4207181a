//! Tiles for sums of products of `f16`s or of bytes, in which each subgroup keeps a patch of the results in cooperative
//! matrices.
//!
//! The matrices touch only shared memory, so the operands may be computed, and have any layout and any lengths. Nothing
//! says which lane holds which element of a matrix, so the totals pass through shared memory too.

use std::cmp::Reverse;

use tine_vulkan::plan::{Feature, MatrixShape};

use super::tile::{BLOCK, Sizes, Tile, add_version};
use super::{Contraction, Operand, require_contraction};
use crate::analysis::nests::as_fork;
use crate::ir::*;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// The bytes of one operand's terms in a slice, the best first, and the registers that fetching so many takes.
const SLICE_BYTES: [(i32, u32); 2] = [(64, 96), (32, 0)];
/// After each line in shared memory, so that the lines of a matrix start in different banks.
const GAP_BYTES: i32 = 16;

/// As [`super::tile_contraction`], with cooperative matrices.
pub fn tile_matrices(func: &mut Function, fork: InstId, side: i32, least_tiles: i32, target: &Target) -> Outcome {
    let found = require_contraction(func, fork)?;
    let refuse = |reason| refusal(func, fork, reason);
    let operands =
        factors(func, &found).ok_or_else(|| refuse("it is not a sum of products of `f16`s or of 8-bit integers"))?;
    let types = operands.map(|operand| func.ty(operand.value));
    let mut shapes =
        Vec::from_iter(target.capabilities.matrices.iter().copied().filter(|shape| shape.operands == types));
    // Kernels for naga keep memory in single words, and a matrix reads its lines in wider units.
    let has_matrices = target.has(Feature::CooperativeMatrix) && !shapes.is_empty() && !target.is_for_naga;
    let subgroup = target.subgroup_size().filter(|_| has_matrices);
    let subgroup = subgroup.ok_or_else(|| refuse("the device has no cooperative matrices for its types"))? as i32;
    shapes.sort_by_key(|shape| Reverse((shape.rows * shape.columns, shape.depth)));
    let sizes = SLICE_BYTES.map(|(bytes, registers)| {
        Sizes::new(side, bytes / types[0].bytes() as i32, target).filter(|_| registers <= target.registers)
    });
    let mut layouts =
        shapes.iter().flat_map(|&shape| sizes.iter().flatten().map(move |&sizes| Layout { shape, sizes, subgroup }));
    let layout = layouts.find(|layout| layout.fits(&operands, target));
    let layout =
        layout.ok_or_else(|| refuse("tiles of that size do not suit the device's matrices and shared memory"))?;
    add_version(func, &found, layout.sizes, least_tiles, target, |b, tile| {
        let operands = factors(b.func, tile.shape).expect("it is a copy");
        Tiler::new(b, tile, layout, operands).append(b);
    });
    Ok(())
}

/// The two narrow values of which each term is the product, the one that ignores the column first.
fn factors(func: &Function, found: &Contraction) -> Option<[Operand; 2]> {
    let (&[Binary::Add], &[term]) =
        (&as_fork(func, found.inner)?.reduces[..], &func[func.body_of(found.inner)].yields[..])
    else {
        return None;
    };
    let (Op::Binary(Binary::Mul), wide) = func.def_op(term)? else { return None };
    let narrow = |side| {
        let operand = found.operands.iter().find(|operand| operand.side == side && wide.contains(&operand.value))?;
        let value = if let Some((Op::Cast, &[value])) = func.def_op(operand.value) { value } else { operand.value };
        // Integers wrap, so the low bits of a 32-bit total are a narrower one.
        let is_exact = match func.ty(value) {
            Scalar::F16 => func.ty(term).is_float(),
            Scalar::I8 | Scalar::U8 => func.ty(term).is_int(),
            _ => false,
        };
        (is_exact && func.ty(term).bits() <= 32).then_some(Operand { value, ..*operand })
    };
    Some([narrow(0)?, narrow(1)?])
}

#[derive(Clone, Copy)]
struct Layout {
    shape: MatrixShape,
    sizes: Sizes,
    subgroup: i32,
}

impl Layout {
    /// The rows, the columns and the terms of one product.
    fn matrix(&self) -> [i32; 3] {
        [self.shape.rows, self.shape.columns, self.shape.depth].map(|length| length as i32)
    }

    /// The rows and the columns of a subgroup's results.
    fn patch(&self) -> [i32; 2] {
        let results = self.sizes.side.pow(2) * self.subgroup;
        let columns = 1 << (results.ilog2() / 2);
        [results / columns, columns]
    }

    fn element_bytes(&self) -> i32 {
        self.shape.operands[0].bytes() as i32
    }

    /// The halves, the lines and the words of an operand's shared array. Its lines lie as they do in its buffer.
    fn slices(&self, operand: &Operand) -> [i32; 3] {
        let [lines, length] = operand.in_lines([self.sizes.tile[operand.side], self.sizes.depth]);
        [2, lines, (length * self.element_bytes() + GAP_BYTES) / 4]
    }

    /// The shape of the shared array that takes one matrix of totals from each subgroup.
    fn exit(&self) -> [i32; 3] {
        [self.sizes.group / self.subgroup, self.matrix()[0], self.matrix()[1]]
    }

    fn fits(&self, operands: &[Operand; 2], target: &Target) -> bool {
        let (matrix, patch) = (self.matrix(), self.patch());
        let divides = |parts: &[i32], wholes: &[i32]| parts.iter().zip(wholes).all(|(part, whole)| whole % part == 0);
        let arrays = [self.slices(&operands[0]), self.slices(&operands[1]), self.exit()];
        let words: i32 = arrays.iter().map(|shape| shape.iter().product::<i32>()).sum();
        matrix.iter().all(|&length| length >= BLOCK)
            && divides(&matrix, &[patch[0], patch[1], self.sizes.depth])
            && divides(&patch, &self.sizes.tile)
            && matrix[0] * matrix[1] % (BLOCK * self.subgroup) == 0
            && 4 * words as u32 <= target.capabilities.shared_bytes
    }
}

impl Operand {
    /// Turns a place along its side and among the terms into a line and a place in that.
    fn in_lines<T>(&self, [index, term]: [T; 2]) -> [T; 2] {
        if self.is_along_terms { [index, term] } else { [term, index] }
    }
}

struct Tiler<'a> {
    tile: &'a Tile<'a>,
    layout: Layout,
    operands: [Operand; 2],
    slices: [ValueId; 2],
    exit: ValueId,
    /// The subgroup's place in the group, and that of its patch in the tile.
    subgroup: ValueId,
    corner: [ValueId; 2],
}

fn declare(b: &mut Builder, name: &str, storage: Storage, ty: Scalar, shape: &[i32]) -> ValueId {
    let shape: Values = shape.iter().map(|&length| b.i32(length)).collect();
    b.array(name, storage, ty, &shape)
}

impl<'a> Tiler<'a> {
    fn new(b: &mut Builder, tile: &'a Tile, layout: Layout, operands: [Operand; 2]) -> Self {
        let slices =
            operands.map(|operand| declare(b, "operands", Storage::Shared, Scalar::U32, &layout.slices(&operand)));
        let exit = declare(b, "totals", Storage::Shared, layout.shape.total, &layout.exit());
        let (subgroup, patch) = (b.binary_const(Binary::Div, tile.lane, layout.subgroup), layout.patch());
        let corner = [(Binary::Div, patch[0]), (Binary::Rem, patch[1])].map(|(op, extent)| {
            let place = b.binary_const(op, subgroup, layout.sizes.tile[1] / patch[1]);
            b.binary_const(Binary::Mul, place, extent)
        });
        Tiler { tile, layout, operands, slices, exit, subgroup, corner }
    }

    /// The place in the patch of each matrix along this axis.
    fn steps(&self, axis: usize) -> impl Iterator<Item = i32> + use<> {
        (0..self.layout.patch()[axis]).step_by(self.layout.matrix()[axis] as usize)
    }

    fn append(&self, b: &mut Builder) {
        let places: Vec<[i32; 2]> =
            self.steps(0).flat_map(|row| self.steps(1).map(move |column| [row, column])).collect();
        let cleared = |_| {
            let total = declare(
                b,
                "total",
                Storage::Matrix(MatrixRole::Total),
                self.layout.shape.total,
                &self.layout.matrix()[..2],
            );
            b.effect(Op::Matrix(MatrixOp::Clear), &[total]);
            total
        };
        let totals: Values = places.iter().map(cleared).collect();
        let (zero, depth) = (b.i32(0), b.i32(self.layout.sizes.depth));
        let (first, slices) = (self.fetch(b, zero), b.div_ceil(self.tile.lengths[2], depth));
        self.stash(b, zero, first);
        b.for_nest(&[slices], |b, slice| {
            let (half, next) = (b.binary_const(Binary::And, slice[0], 1), b.mul_add(slice[0], depth, depth));
            let fetched = self.fetch(b, next);
            for term in (0..self.layout.sizes.depth).step_by(self.layout.shape.depth as usize) {
                let [lefts, rights] = [0, 1]
                    .map(|side| self.steps(side).map(|at| self.load(b, side, half, [at, term])).collect::<Values>());
                let pairs = lefts.iter().flat_map(|&left| rights.iter().map(move |&right| (left, right)));
                for (&total, (left, right)) in totals.iter().zip(pairs) {
                    b.effect(Op::Matrix(MatrixOp::MultiplyAdd), &[total, left, right]);
                }
            }
            let other_half = b.binary_const(Binary::Xor, half, 1);
            self.stash(b, other_half, fetched);
        });
        totals.iter().zip(places).for_each(|(&total, place)| self.finish(b, total, place));
    }

    /// The invocation's words of each operand for the slice that begins at this term.
    fn fetch(&self, b: &mut Builder, begin: ValueId) -> [Values; 2] {
        let width = self.layout.element_bytes();
        self.operands.map(|operand| {
            // A term that does not exist is -0 times 0, which changes no total.
            let absent = if width == 2 && operand.side == 0 { 0x8000 } else { 0 };
            self.tile.fetch(b, &operand, begin, |b, elements, terms| {
                let mut words = Values::new();
                for (place, &element) in elements.iter().enumerate() {
                    let bits = b.bitcast(element, if width == 2 { Scalar::U16 } else { Scalar::U8 });
                    let mut bits = b.cast(bits, Scalar::U32);
                    if let Some(terms) = &terms {
                        let (exists, absent) = (b.lt(terms[place], self.tile.lengths[2]), b.int(Scalar::U32, absent));
                        bits = b.select(exists, bits, absent);
                    }
                    let shift = 8 * (place as i32 * width % 4);
                    if let Some(lower) = (shift > 0).then(|| words.pop()).flatten() {
                        let upper = b.binary_const(Binary::Shl, bits, shift);
                        bits = b.binary(Binary::Or, lower, upper);
                    }
                    words.push(bits);
                }
                words
            })
        })
    }

    fn stash(&self, b: &mut Builder, half: ValueId, fetched: [Values; 2]) {
        let in_word = 4 / self.layout.element_bytes();
        for ((operand, slices), words) in self.operands.iter().zip(self.slices).zip(fetched) {
            let blocks = self.tile.fetched_places(b, operand).into_iter().step_by(BLOCK as usize);
            for (place, words) in blocks.zip(words.chunks((BLOCK / in_word) as usize)) {
                let [line, along] = operand.in_lines(place);
                let block = b.binary_const(Binary::Div, along, BLOCK);
                let first = b.binary_const(Binary::Mul, block, BLOCK / in_word);
                for (number, &word) in (0..).zip(words) {
                    let at = b.binary_const(Binary::Add, first, number);
                    b.store(slices, &[half, line, at], word);
                }
            }
        }
        b.effect(Op::Barrier, &[]);
    }

    /// A new matrix of one operand, from this place along the patch's side and among the slice's terms.
    fn load(&self, b: &mut Builder, side: usize, half: ValueId, [index, term]: [i32; 2]) -> ValueId {
        let (operand, [rows, columns, depth], width) =
            (&self.operands[side], self.layout.matrix(), self.layout.element_bytes());
        let (role, shape) = [(MatrixRole::Left, [rows, depth]), (MatrixRole::Right, [depth, columns])][side];
        let matrix = declare(b, "operand", Storage::Matrix(role), self.layout.shape.operands[side], &shape);
        let are_columns = operand.is_along_terms == (role == MatrixRole::Right);
        let unit = Lines::unit_bytes((shape[usize::from(!are_columns)] * width) as usize) as i32;
        let [_, lines, words] = self.layout.slices(operand);
        let place = [b.binary_const(Binary::Add, self.corner[side], index), b.i32(term)];
        let ([line, along], pitch) = (operand.in_lines(place), 4 * words / unit);
        let [count, step] = [lines, pitch].map(|number| b.i32(number));
        let (line, along) = (b.mul_add(half, count, line), b.binary_const(Binary::Div, along, unit / width));
        let start = b.mul_add(line, step, along);
        b.effect(
            Op::Matrix(MatrixOp::Load(Lines { pitch: pitch as u32, are_columns })),
            &[matrix, self.slices[side], start],
        );
        matrix
    }

    /// Shares out the results in one matrix of the patch among the subgroup's lanes.
    fn finish(&self, b: &mut Builder, total: ValueId, place: [i32; 2]) {
        let ([rows, columns, _], lanes) = (self.layout.matrix(), self.layout.subgroup);
        // A block of totals is one unit.
        let (pitch, ty) = (columns / BLOCK, b.func.ty(b.func[self.tile.shape.inner].results[0]));
        let start = b.binary_const(Binary::Mul, self.subgroup, rows * pitch);
        b.effect(
            Op::Matrix(MatrixOp::Store(Lines { pitch: pitch as u32, are_columns: false })),
            &[total, self.exit, start],
        );
        b.effect(Op::Barrier, &[]);
        let (lane, rounds, stride) =
            (b.binary_const(Binary::Rem, self.tile.lane, lanes), b.i32(rows * pitch / lanes), b.i32(lanes));
        b.for_nest(&[rounds], |b, round| {
            let block = b.mul_add(round[0], stride, lane);
            let [row, within] = [Binary::Div, Binary::Rem].map(|op| b.binary_const(op, block, pitch));
            let first = b.binary_const(Binary::Mul, within, BLOCK);
            let read = |offset| {
                let column = b.binary_const(Binary::Add, first, offset);
                let total = b.load(self.exit, &[self.subgroup, row, column]);
                b.cast(total, ty)
            };
            let totals: Values = (0..BLOCK).map(read).collect();
            let at = [0, 1].map(|axis| {
                let matrix = b.binary_const(Binary::Add, self.corner[axis], place[axis]);
                b.add(matrix, [row, first][axis])
            });
            self.tile.finish(b, at, &totals);
        });
        b.effect(Op::Barrier, &[]);
    }
}
