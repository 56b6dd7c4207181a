//! One group's tile, whatever combines its terms: fetching its operands, and finishing its results.

use super::{Contraction, Operand, contraction};
use crate::analysis::nests::as_fork;
use crate::ir::*;
use crate::passes::forks::version::{duplicate, saturating_product};
use crate::passes::kernel::groups::append_kernel;
use crate::target::Target;

/// Elements that are fetched or read together.
pub const BLOCK: i32 = 4;
/// The invocations across a tile.
const ACROSS: i32 = 16;
/// A version is used only where there are at least so many terms.
const LEAST_TERMS: i32 = 16;

#[derive(Clone, Copy)]
pub struct Sizes {
    /// The invocations of a group, each of which has `side * side` results.
    pub group: i32,
    pub side: i32,
    /// The rows and the columns of a tile.
    pub tile: [i32; 2],
    /// The terms in a slice.
    pub depth: i32,
}

impl Sizes {
    /// Gives `None` unless the invocations can share out a slice in whole blocks.
    pub fn new(side: i32, depth: i32, target: &Target) -> Option<Sizes> {
        let group = target.group_size(256) as i32;
        let tile = [group / ACROSS * side, ACROSS * side];
        (side % BLOCK == 0 && tile[0] * depth % (group * BLOCK) == 0).then_some(Sizes { group, side, tile, depth })
    }
}

pub struct Tile<'a> {
    pub shape: &'a Contraction,
    pub sizes: Sizes,
    image: &'a [ValueId],
    /// Of the rows, the columns and the terms.
    pub lengths: [ValueId; 3],
    pub start: [ValueId; 2],
    pub lane: ValueId,
}

/// Gives the fork a version, for when it has at least so many tiles, as the kernel that `build` fills.
pub fn add_version(
    func: &mut Function,
    found: &Contraction,
    sizes: Sizes,
    least_tiles: i32,
    target: &Target,
    build: impl FnOnce(&mut Builder, &Tile),
) {
    let (fork, tile) = (found.outer, sizes.tile);
    let (mut counts, terms) = (func.fork_args(fork).0, func[found.inner].args[0]);
    let images = counts.len() - 2;
    let lengths = [counts[images], counts[images + 1], terms];
    let fork = duplicate(func, fork, |b| {
        for axis in 0..2 {
            let extent = b.i32(tile[axis]);
            counts[images + axis] = b.div_ceil(lengths[axis], extent);
        }
        let tiles = saturating_product(b, &counts);
        let wanted = [(least_tiles, tiles), (tile[0] / 4, lengths[0]), (tile[1] / 4, lengths[1]), (LEAST_TERMS, terms)]
            .map(|(least, count)| {
                let least = b.i32(least);
                b.le(least, count)
            });
        wanted.into_iter().reduce(|x, y| b.and(x, y)).expect("there are conditions")
    });
    let shape = contraction(func, fork).expect("it is a copy");
    func.replace(fork, |b| {
        append_kernel(b, &counts, sizes.group as u32, target, |b, at, group| {
            let start = [0, 1].map(|axis| b.binary_const(Binary::Mul, at[images + axis], tile[axis]));
            build(b, &Tile { shape: &shape, sizes, image: &at[..images], lengths, start, lane: group.lane });
        })
    });
}

impl Tile<'_> {
    pub fn clamped(&self, b: &mut Builder, axis: usize, index: ValueId) -> ValueId {
        let last = b.binary_const(Binary::Sub, self.lengths[axis], 1);
        b.min(index, last)
    }

    pub fn position(&self, func: &Function, at: [ValueId; 3]) -> ValueMap {
        let mut map = ValueMap::default();
        map.set_all(&func[func.body_of(self.shape.outer)].params, &[self.image, &at[..2]].concat());
        map.set(func[func.body_of(self.shape.inner)].params[0], at[2]);
        map
    }

    /// Appends what computes a value of the fork, but for what the map has already.
    pub fn evaluate(&self, b: &mut Builder, value: ValueId, map: &mut ValueMap) -> ValueId {
        if let Some(inst) =
            b.func.def_inst(value).filter(|_| !map.contains(value) && b.func.is_defined_in(value, self.shape.outer))
        {
            b.func.free_values(inst).into_iter().for_each(|used| _ = self.evaluate(b, used, map));
            b.copy_inst(inst, map);
        }
        map.get(value)
    }

    /// The places in a slice, along the operand's side and among the terms, of the elements that this invocation fetches.
    pub fn fetched_places(&self, b: &mut Builder, operand: &Operand) -> Vec<[ValueId; 2]> {
        let extent = self.sizes.tile[operand.side];
        let blocks_in_line = if operand.is_along_terms { self.sizes.depth } else { extent } / BLOCK;
        let mut places = Vec::new();
        for round in 0..extent * self.sizes.depth / BLOCK / self.sizes.group {
            let block = b.binary_const(Binary::Add, self.lane, round * self.sizes.group);
            let (line, within) = (
                b.binary_const(Binary::Div, block, blocks_in_line),
                b.binary_const(Binary::Rem, block, blocks_in_line),
            );
            let first = b.binary_const(Binary::Mul, within, BLOCK);
            let along = (0..BLOCK).map(|offset| b.binary_const(Binary::Add, first, offset));
            places.extend(along.map(|along| if operand.is_along_terms { [line, along] } else { [along, line] }));
        }
        places
    }

    /// The invocation's share of an operand for the slice that begins at this term, as `pack` makes it of the elements.
    ///
    /// Past an edge the last element is repeated. `pack` is also given the index of each one's term, unless all exist.
    pub fn fetch(
        &self,
        b: &mut Builder,
        operand: &Operand,
        begin: ValueId,
        pack: impl Fn(&mut Builder, Values, Option<Values>) -> Values,
    ) -> Values {
        let (axes, starts) = ([operand.side, 2], [self.start[operand.side], begin]);
        let (places, wide) = (self.fetched_places(b, operand), usize::from(operand.is_along_terms));
        let load = |b: &mut Builder, is_whole: bool| -> Values {
            let element = |place: &[ValueId; 2]| {
                let wanted = [0, 1].map(|at| b.add(starts[at], place[at]));
                let [index, term] = [0, 1]
                    .map(|at| if is_whole && at >= wide { wanted[at] } else { self.clamped(b, axes[at], wanted[at]) });
                (self.evaluate(b, operand.value, &mut self.position(b.func, [index, index, term])), wanted[1])
            };
            let (elements, terms) = places.iter().map(element).unzip();
            pack(b, elements, (!is_whole).then_some(terms))
        };
        let extents = [self.sizes.tile[operand.side], self.sizes.depth];
        let mut is_whole = b.bool(true);
        for at in wide..2 {
            let (extent, left) = (b.i32(extents[at]), b.sub(self.lengths[axes[at]], starts[at]));
            let fits = b.le(extent, left);
            is_whole = b.and(is_whole, fits);
        }
        b.if_else(is_whole, |b| load(b, true), |b| load(b, false))
    }

    /// Runs the rest of the fork's body for those that exist of a block of results, at this place in the tile.
    pub fn finish(&self, b: &mut Builder, place: [ValueId; 2], totals: &[ValueId]) {
        let reduces = &as_fork(b.func, self.shape.inner).expect("it is a fork").reduces.clone();
        let result = |b: &mut Builder, row: ValueId, column: ValueId, totals: &[ValueId]| {
            let mut map = self.position(b.func, [row, column, row]);
            for inst in b.func[b.func.body_of(self.shape.outer)].insts.clone() {
                if inst == self.shape.inner {
                    let results = b.combine(reduces, &map.get_all(&b.func.fork_args(inst).1), totals);
                    map.set_all(&b.func[inst].results, &results);
                } else {
                    b.copy_inst(inst, &mut map);
                }
            }
        };
        let [row, first] = [0, 1].map(|axis| b.add(self.start[axis], place[axis]));
        let columns: Values = (0..BLOCK).map(|offset| b.binary_const(Binary::Add, first, offset)).collect();
        let each = || columns.iter().copied().zip(totals.chunks(reduces.len()));
        let (has_row, is_whole) = (b.lt(row, self.lengths[0]), b.lt(columns[columns.len() - 1], self.lengths[1]));
        b.if_then(has_row, |b| {
            let all = |b: &mut Builder| {
                each().for_each(|(column, totals)| result(b, row, column, totals));
                Values::new()
            };
            b.if_else(is_whole, all, |b| {
                for (column, totals) in each().take(BLOCK as usize - 1) {
                    let exists = b.lt(column, self.lengths[1]);
                    b.if_then(exists, |b| result(b, row, column, totals));
                }
                Values::new()
            });
        });
    }
}
