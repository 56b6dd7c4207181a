//! Tiles a reduction whose operands each ignore one of two parallel axes, as those of a matrix product do.
//!
//! A group computes a tile of the results, and an invocation a square of them in registers. The operands pass through
//! shared memory a slice of terms at a time, and the next slice is fetched while the present one is used. What makes a
//! term of the operands, and what combines the terms, can be anything.

use crate::analysis::effects::written_by;
use crate::analysis::nests::{as_fork, is_in_fork, outermost_loops};
use crate::ir::*;
use crate::passes::forks::reshape::plain_fork;
use crate::passes::forks::version::{duplicate, saturating_product};
use crate::passes::kernel::groups::append_kernel;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// Elements that are fetched or read together.
const BLOCK: i32 = 4;
/// The invocations across a tile.
const ACROSS: i32 = 16;
/// Bits that say which of the row, the column and the term's index a value depends on.
const SIDES: [u8; 2] = [1, 2];
const DEPTH: u8 = 4;
const LOADED: u8 = 8;

pub struct Contraction {
    outer: InstId,
    inner: InstId,
    operands: Vec<Operand>,
}

struct Operand {
    value: ValueId,
    /// 0 if it ignores the column, 1 if the row.
    side: usize,
    /// Whether neighbouring terms, and not neighbouring results, have their operands side by side in memory.
    is_along_terms: bool,
}

pub fn contraction(func: &Function, outer: InstId) -> Option<Contraction> {
    let body = plain_fork(func, outer).ok().filter(|fork| fork.reduces.is_empty()).map(|_| func.body_of(outer))?;
    let ([inner], [.., row, column]) = (&outermost_loops(func, body)[..], &func[body].params[..]) else { return None };
    let (inner, terms) = (*inner, func.body_of(*inner));
    let is_plain = |inst: InstId| {
        inst == inner || func[inst].op.is_pure() || matches!(func[inst].op, Op::Load | Op::Store | Op::If)
    };
    let [index] = func[terms].params[..] else { return None };
    let is_fixed =
        as_fork(func, inner).is_some() && func[inner].parent == body && !func.is_defined_in(func[inner].args[0], outer);
    (is_fixed && !is_in_fork(func, outer) && func.walk(body).all(is_plain) && written_by(func, inner).is_empty())
        .then_some(())?;

    let mut depends = FastMap::from_iter([(*row, SIDES[0]), (*column, SIDES[1]), (index, DEPTH)]);
    for inst in func.walk(body).filter(|&inst| inst != inner) {
        let used = func.walk_insts(&[inst]).flat_map(|part| func.uses(part)).filter_map(|value| depends.get(&value));
        let bits =
            used.fold(if func.holds(inst, |op| *op == Op::Load) { LOADED } else { 0 }, |bits, other| bits | other);
        depends.extend(func[inst].results.iter().map(|&result| (result, bits)));
    }
    let (written, mut operands) = (written_by(func, outer), Vec::new());
    let (mut pending, mut seen) =
        (func[terms].yields.iter().map(|&term| (term, false)).collect::<Vec<_>>(), FastSet::default());
    while let Some((value, is_in_operand)) = pending.pop() {
        let Some(inst) =
            func.def_inst(value).filter(|_| func.is_defined_in(value, outer) && seen.insert((value, is_in_operand)))
        else {
            continue;
        };
        let bits = depends[&value];
        let is_operand = !is_in_operand && bits & (DEPTH | LOADED) == DEPTH | LOADED && bits & 3 != 3;
        let loads = || func.walk_insts(&[inst]).filter(|&part| func[part].op == Op::Load);
        let has_effects =
            func.holds(inst, |op| *op == Op::Store) || loads().any(|load| written.contains(&func[load].args[0]));
        (!has_effects && (bits & 7 != 7 || loads().next().is_none())).then_some(())?;
        if is_operand {
            operands.push(Operand { value, side: usize::from(bits & SIDES[1] != 0), is_along_terms: false });
        }
        if let (Some(load), Some(operand), true) = (loads().next(), operands.last_mut(), is_operand || is_in_operand) {
            let along = func[load].args[1..].iter().rfind(|&&at| func.as_const(at).is_none());
            operand.is_along_terms |= along.and_then(|at| depends.get(at)).is_some_and(|bits| bits & DEPTH != 0);
        }
        pending.extend(func.free_values(inst).into_iter().map(|used| (used, is_in_operand || is_operand)));
    }
    let has_both = (0..2).all(|side| operands.iter().any(|operand| operand.side == side));
    (has_both && operands.len() <= 4).then_some(Contraction { outer, inner, operands })
}

impl Contraction {
    /// The words of registers that one result takes.
    pub fn words(&self, func: &Function) -> u32 {
        func[self.inner].results.iter().map(|&result| func.ty(result).bytes().div_ceil(4) as u32).sum()
    }
}

/// Gives the fork a version, as a kernel, for when it has at least so many tiles. An invocation has `side * side` results.
pub fn tile_contraction(func: &mut Function, fork: InstId, side: i32, least_tiles: i32, target: &Target) -> Outcome {
    let found = as_fork(func, fork).and_then(|_| contraction(func, fork));
    let found =
        found.ok_or_else(|| refusal(func, fork, "it is not a reduction whose operands each ignore a parallel axis"))?;
    let size = target.group_size(256) as i32;
    let tile = [size / ACROSS * side, ACROSS * side];
    let bytes: usize = found
        .operands
        .iter()
        .map(|operand| 2 * (tile[operand.side] + BLOCK) as usize * func.ty(operand.value).bytes().max(4))
        .sum();
    let fits = |&depth: &i32| {
        bytes * depth as usize <= target.capabilities.shared_bytes as usize && tile[0] * depth % (size * BLOCK) == 0
    };
    let depth = [16, 8].into_iter().find(fits).filter(|_| side % BLOCK == 0);
    let depth =
        depth.ok_or_else(|| refusal(func, fork, "tiles of that size do not suit the device's shared memory"))?;

    let (mut counts, terms) = (func.fork_args(fork).0, func[found.inner].args[0]);
    let images = counts.len() - 2;
    let lengths = [counts[images], counts[images + 1], terms];
    let fork = duplicate(func, fork, |b| {
        for axis in 0..2 {
            let extent = b.i32(tile[axis]);
            counts[images + axis] = b.div_ceil(lengths[axis], extent);
        }
        let tiles = saturating_product(b, &counts);
        let wanted = [(least_tiles, tiles), (tile[0] / 4, lengths[0]), (tile[1] / 4, lengths[1]), (depth, terms)].map(
            |(least, count)| {
                let least = b.i32(least);
                b.le(least, count)
            },
        );
        wanted.into_iter().reduce(|x, y| b.and(x, y)).expect("there are conditions")
    });
    let shape = contraction(func, fork).expect("it is a copy");
    func.replace(fork, |b| {
        append_kernel(b, &counts, size as u32, target, |b, at, group| {
            let start = [0, 1].map(|axis| b.binary_const(Binary::Mul, at[images + axis], tile[axis]));
            let declare = |operand: &Operand| {
                let shape = [2, depth, tile[operand.side] + BLOCK].map(|length| b.i32(length));
                b.array("operands", Storage::Shared, b.func.ty(operand.value), &shape)
            };
            let shared = shape.operands.iter().map(declare).collect();
            let place = place_in_tile(b, group.lane);
            Tiler {
                shape: &shape,
                image: &at[..images],
                lengths,
                tile,
                start,
                side,
                depth,
                size,
                lane: group.lane,
                place,
                shared,
            }
            .append(b);
        })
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
    shape: &'a Contraction,
    image: &'a [ValueId],
    /// Of the rows, the columns and the terms.
    lengths: [ValueId; 3],
    tile: [i32; 2],
    start: [ValueId; 2],
    side: i32,
    depth: i32,
    size: i32,
    lane: ValueId,
    place: [ValueId; 2],
    shared: Values,
}

impl Tiler<'_> {
    fn append(&self, b: &mut Builder) {
        let reduces = as_fork(b.func, self.shape.inner).expect("it is a fork").reduces.clone();
        let identities = b.identities(&reduces, &b.func[self.shape.inner].results.clone());
        let (zero, depth) = (b.i32(0), b.i32(self.depth));
        let (slices, left) = (b.div(self.lengths[2], depth), b.rem(self.lengths[2], depth));
        let first = self.fetch(b, zero);
        self.stash(b, zero, first);
        let totals = b.for_loop(slices, &identities.repeat((self.side * self.side) as usize), |b, slice, totals| {
            let (half, begin) = (b.binary_const(Binary::And, slice, 1), b.mul(slice, depth));
            let (other_half, next) = (b.binary_const(Binary::Xor, half, 1), b.add(begin, depth));
            let fetched = self.fetch(b, next);
            let totals = (0..self.depth).fold(totals.into(), |totals: Values, term| {
                let term = b.i32(term);
                self.accumulate(b, [half, begin, term], &reduces, &totals)
            });
            self.stash(b, other_half, fetched);
            totals
        });
        let (half, begin) = (b.binary_const(Binary::And, slices, 1), b.mul(slices, depth));
        let totals =
            b.for_loop(left, &totals, |b, term, totals| self.accumulate(b, [half, begin, term], &reduces, totals));
        self.finish(b, &reduces, &totals);
    }

    /// The place within the tile of one of the invocation's rows or columns.
    fn own(&self, b: &mut Builder, axis: usize, number: i32) -> ValueId {
        let first = b.binary_const(Binary::Mul, self.place[axis], BLOCK);
        b.binary_const(Binary::Add, first, number / BLOCK * (self.tile[axis] / self.side * BLOCK) + number % BLOCK)
    }

    fn clamped(&self, b: &mut Builder, axis: usize, index: ValueId) -> ValueId {
        let last = b.binary_const(Binary::Sub, self.lengths[axis], 1);
        b.min(index, last)
    }

    fn position(&self, func: &Function, at: [ValueId; 3]) -> ValueMap {
        let mut map = ValueMap::default();
        map.set_all(&func[func.body_of(self.shape.outer)].params, &[self.image, &at[..2]].concat());
        map.set(func[func.body_of(self.shape.inner)].params[0], at[2]);
        map
    }

    /// Appends what computes a value of the fork, but for what the map has already.
    fn evaluate(&self, b: &mut Builder, value: ValueId, map: &mut ValueMap) -> ValueId {
        if let Some(inst) =
            b.func.def_inst(value).filter(|_| !map.contains(value) && b.func.is_defined_in(value, self.shape.outer))
        {
            b.func.free_values(inst).into_iter().for_each(|used| _ = self.evaluate(b, used, map));
            b.copy_inst(inst, map);
        }
        map.get(value)
    }

    /// The places in a slice, along the operand's side and among the terms, of the elements that this invocation fetches.
    fn fetched_places(&self, b: &mut Builder, operand: &Operand) -> Vec<[ValueId; 2]> {
        let extent = self.tile[operand.side];
        let blocks_in_line = if operand.is_along_terms { self.depth } else { extent } / BLOCK;
        let mut places = Vec::new();
        for round in 0..extent * self.depth / BLOCK / self.size {
            let block = b.binary_const(Binary::Add, self.lane, round * self.size);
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

    /// The invocation's share of each operand for the slice that begins at this term.
    fn fetch(&self, b: &mut Builder, begin: ValueId) -> Vec<Values> {
        let fetch = |operand: &Operand| {
            let (axes, starts) = ([operand.side, 2], [self.start[operand.side], begin]);
            let (places, wide) = (self.fetched_places(b, operand), usize::from(operand.is_along_terms));
            let load = |b: &mut Builder, is_whole: bool| -> Values {
                let element = |place: &[ValueId; 2]| {
                    let [index, term] = [0, 1].map(|at| {
                        let index = b.add(starts[at], place[at]);
                        if is_whole && at == wide { index } else { self.clamped(b, axes[at], index) }
                    });
                    self.evaluate(b, operand.value, &mut self.position(b.func, [index, index, term]))
                };
                places.iter().map(element).collect()
            };
            let (extent, left) =
                (b.i32([self.tile[operand.side], self.depth][wide]), b.sub(self.lengths[axes[wide]], starts[wide]));
            let is_whole = b.le(extent, left);
            b.if_else(is_whole, |b| load(b, true), |b| load(b, false))
        };
        self.shape.operands.iter().map(fetch).collect()
    }

    fn stash(&self, b: &mut Builder, half: ValueId, fetched: Vec<Values>) {
        for ((operand, &shared), values) in self.shape.operands.iter().zip(&self.shared).zip(fetched) {
            let places = self.fetched_places(b, operand);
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
        let places = [0, 1].map(|axis| (0..self.side).map(|number| self.own(b, axis, number)).collect::<Values>());
        let indices = [0, 1].map(|axis| {
            let index = |&place: &ValueId| {
                let index = b.add(self.start[axis], place);
                self.clamped(b, axis, index)
            };
            places[axis].iter().map(index).collect::<Values>()
        });
        let read = |(operand, &shared): (&Operand, &ValueId)| {
            places[operand.side].iter().map(|&at| b.load(shared, &[half, term, at])).collect()
        };
        let operands: Vec<Values> = self.shape.operands.iter().zip(&self.shared).map(read).collect();
        let (index, terms) = (b.add(begin, term), b.func[b.func.body_of(self.shape.inner)].yields.clone());
        let mut next = Values::new();
        for (number, totals) in totals.chunks(reduces.len()).enumerate() {
            let at = [number / self.side as usize, number % self.side as usize];
            let mut map = self.position(b.func, [indices[0][at[0]], indices[1][at[1]], index]);
            self.shape
                .operands
                .iter()
                .zip(&operands)
                .for_each(|(operand, values)| map.set(operand.value, values[at[operand.side]]));
            let terms: Values = terms.iter().map(|&term| self.evaluate(b, term, &mut map)).collect();
            next.extend(b.combine(reduces, totals, &terms));
        }
        next
    }

    /// Runs the rest of the fork's body for each of the invocation's results that exists.
    fn finish(&self, b: &mut Builder, reduces: &[Binary], totals: &[ValueId]) {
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
        for (number, block) in (0..).step_by(BLOCK as usize).zip(totals.chunks(BLOCK as usize * reduces.len())) {
            let [row, first] = [(0, number / self.side), (1, number % self.side)].map(|(axis, number)| {
                let place = self.own(b, axis, number);
                b.add(self.start[axis], place)
            });
            let columns: Values = (0..BLOCK).map(|offset| b.binary_const(Binary::Add, first, offset)).collect();
            let each = || columns.iter().copied().zip(block.chunks(reduces.len()));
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
}
