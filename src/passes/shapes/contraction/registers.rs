//! Tiles in which each invocation keeps a square of the results in registers. What makes a term of the operands, and
//! what combines the terms, can be anything.

use super::tile::{BLOCK, Sizes, Tile, add_version};
use super::{Operand, require_contraction};
use crate::analysis::nests::as_fork;
use crate::ir::*;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// Gives the fork a version, as a kernel, for when it has at least so many tiles. An invocation has `side * side` results.
pub fn tile_contraction(func: &mut Function, fork: InstId, side: i32, least_tiles: i32, target: &Target) -> Outcome {
    let found = require_contraction(func, fork)?;
    let shape = |sizes: Sizes, operand: &Operand| [2, sizes.depth, sizes.tile[operand.side] + BLOCK];
    let fits = |&sizes: &Sizes| {
        let bytes = |operand: &Operand| {
            shape(sizes, operand).iter().product::<i32>() as usize * func.ty(operand.value).bytes().max(4)
        };
        found.operands.iter().map(bytes).sum::<usize>() <= target.capabilities.shared_bytes as usize
    };
    let sizes = [16, 8].into_iter().filter_map(|depth| Sizes::new(side, depth, target)).find(fits);
    let sizes =
        sizes.ok_or_else(|| refusal(func, fork, "tiles of that size do not suit the device's shared memory"))?;
    add_version(func, &found, sizes, least_tiles, target, |b, tile| {
        let declare = |operand: &Operand| {
            let shape = shape(sizes, operand).map(|length| b.i32(length));
            b.array("operands", Storage::Shared, b.func.ty(operand.value), &shape)
        };
        let shared = tile.shape.operands.iter().map(declare).collect();
        Tiler { tile, place: place_in_tile(b, tile.lane), shared }.append(b);
    });
    Ok(())
}

/// An invocation's row and column among the group's. Any 32 in a row form a patch of 4 by 8, which reads few operands.
fn place_in_tile(b: &mut Builder, lane: ValueId) -> [ValueId; 2] {
    let mut bits = |from: i32, count: i32, to: i32| {
        let shifted = b.binary_const(Binary::Shr, lane, from);
        let field = b.binary_const(Binary::And, shifted, (1 << count) - 1);
        b.binary_const(Binary::Mul, field, 1 << to)
    };
    [[bits(3, 2, 0), bits(6, 4, 2)], [bits(0, 3, 0), bits(5, 1, 3)]].map(|[low, high]| b.add(low, high))
}

struct Tiler<'a> {
    tile: &'a Tile<'a>,
    place: [ValueId; 2],
    shared: Values,
}

impl Tiler<'_> {
    fn append(&self, b: &mut Builder) {
        let reduces = as_fork(b.func, self.tile.shape.inner).expect("it is a fork").reduces.clone();
        let identities = b.identities(&reduces, &b.func[self.tile.shape.inner].results.clone());
        let (zero, depth) = (b.i32(0), b.i32(self.tile.sizes.depth));
        let (slices, left) = (b.div(self.tile.lengths[2], depth), b.rem(self.tile.lengths[2], depth));
        let first = self.fetch(b, zero);
        self.stash(b, zero, first);
        let totals = b.for_loop(
            slices,
            &identities.repeat((self.tile.sizes.side * self.tile.sizes.side) as usize),
            |b, slice, totals| {
                let (half, begin) = (b.binary_const(Binary::And, slice, 1), b.mul(slice, depth));
                let (other_half, next) = (b.binary_const(Binary::Xor, half, 1), b.add(begin, depth));
                let fetched = self.fetch(b, next);
                let totals = (0..self.tile.sizes.depth).fold(totals.into(), |totals: Values, term| {
                    let term = b.i32(term);
                    self.accumulate(b, [half, begin, term], &reduces, &totals)
                });
                self.stash(b, other_half, fetched);
                totals
            },
        );
        let (half, begin) = (b.binary_const(Binary::And, slices, 1), b.mul(slices, depth));
        let totals =
            b.for_loop(left, &totals, |b, term, totals| self.accumulate(b, [half, begin, term], &reduces, totals));
        for (number, block) in (0..).step_by(BLOCK as usize).zip(totals.chunks(BLOCK as usize * reduces.len())) {
            let place = [self.own(b, 0, number / self.tile.sizes.side), self.own(b, 1, number % self.tile.sizes.side)];
            self.tile.finish(b, place, block);
        }
    }

    /// The place within the tile of one of the invocation's rows or columns.
    fn own(&self, b: &mut Builder, axis: usize, number: i32) -> ValueId {
        let first = b.binary_const(Binary::Mul, self.place[axis], BLOCK);
        b.binary_const(
            Binary::Add,
            first,
            number / BLOCK * (self.tile.sizes.tile[axis] / self.tile.sizes.side * BLOCK) + number % BLOCK,
        )
    }

    fn fetch(&self, b: &mut Builder, begin: ValueId) -> Vec<Values> {
        self.tile
            .shape
            .operands
            .iter()
            .map(|operand| self.tile.fetch(b, operand, begin, |_, elements, _| elements))
            .collect()
    }

    fn stash(&self, b: &mut Builder, half: ValueId, fetched: Vec<Values>) {
        for ((operand, &shared), values) in self.tile.shape.operands.iter().zip(&self.shared).zip(fetched) {
            let places = self.tile.fetched_places(b, operand);
            places
                .into_iter()
                .zip(values)
                .for_each(|([index, term], value)| b.store(shared, &[half, term, index], value));
        }
        b.effect(Op::Barrier, &[]);
    }

    /// Combines one term of the slice that lies in this half of shared memory into each of the invocation's results.
    fn accumulate(
        &self,
        b: &mut Builder,
        [half, begin, term]: [ValueId; 3],
        reduces: &[Binary],
        totals: &[ValueId],
    ) -> Values {
        let places =
            [0, 1].map(|axis| (0..self.tile.sizes.side).map(|number| self.own(b, axis, number)).collect::<Values>());
        let indices = [0, 1].map(|axis| {
            let index = |&place: &ValueId| {
                let index = b.add(self.tile.start[axis], place);
                self.tile.clamped(b, axis, index)
            };
            places[axis].iter().map(index).collect::<Values>()
        });
        let read = |(operand, &shared): (&Operand, &ValueId)| {
            places[operand.side].iter().map(|&at| b.load(shared, &[half, term, at])).collect()
        };
        let operands: Vec<Values> = self.tile.shape.operands.iter().zip(&self.shared).map(read).collect();
        let (index, terms) = (b.add(begin, term), b.func[b.func.body_of(self.tile.shape.inner)].yields.clone());
        let mut next = Values::new();
        for (number, totals) in totals.chunks(reduces.len()).enumerate() {
            let at = [number / self.tile.sizes.side as usize, number % self.tile.sizes.side as usize];
            let mut map = self.tile.position(b.func, [indices[0][at[0]], indices[1][at[1]], index]);
            self.tile
                .shape
                .operands
                .iter()
                .zip(&operands)
                .for_each(|(operand, values)| map.set(operand.value, values[at[operand.side]]));
            let terms: Values = terms.iter().map(|&term| self.tile.evaluate(b, term, &mut map)).collect();
            next.extend(b.combine(reduces, totals, &terms));
        }
        next
    }
}
