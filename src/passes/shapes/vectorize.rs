//! Gives each iteration of a fork a block of adjacent ones, unrolled, so that they share loads and make wide accesses.
//!
//! Whole blocks keep so far from the borders that their clamps and guards fold away, and share the loops inside them.
//! The others run a loop. Each column at the sides is a block of its own, so that no lane keeps a subgroup waiting long.

use super::jam::jam;
use crate::analysis::margins::margins;
use crate::analysis::nests::outermost_loops;
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, redimension};
use crate::passes::scalar::unroll::check_copies;
use crate::passes::{Outcome, refusal};

/// The block spans the last dimensions.
pub fn vectorize(func: &mut Function, inst: InstId, block: &[i32]) -> Outcome {
    let (reduces, (counts, initial)) = (plain_fork(func, inst)?.reduces, func.fork_args(inst));
    let block = &block[block.iter().take_while(|&&size| size == 1).count()..];
    let outer = counts.len().checked_sub(block.len()).filter(|_| !counts.is_empty());
    let outer = outer.ok_or_else(|| refusal(func, inst, "it has too few dimensions"))?;
    check_copies(func, inst, block.iter().product::<i32>() as usize)?;
    let sizes: Vec<i32> = std::iter::repeat_n(1, outer).chain(block.iter().copied()).collect();
    let margins = margins(func, inst);
    let cuts: Vec<Cut> = func.insert_before(inst, |b| {
        (0..counts.len()).map(|at| Cut::new(b, counts[at], sizes[at], margins[at], at + 1 == counts.len())).collect()
    });
    redimension(func, inst, &cuts.iter().map(|cut| cut.cells).collect::<Values>(), |b, at, old| {
        let (starts, fits): (Values, Values) = cuts.iter().zip(at).map(|(cut, &cell)| cut.whole_block(b, cell)).unzip();
        let is_whole = fits.into_iter().reduce(|x, y| b.and(x, y)).expect("a block has a dimension");
        let identities = b.identities(&reduces, &initial);
        let unrolled = |b: &mut Builder| {
            let mut indices = vec![Values::new()];
            for (&start, &size) in starts.iter().zip(&sizes) {
                let along: Values = (0..size).map(|offset| b.binary_const(Binary::Add, start, offset)).collect();
                indices = indices
                    .iter()
                    .flat_map(|outer| along.iter().map(|&at| outer.iter().copied().chain([at]).collect()))
                    .collect();
            }
            let copies = |b: &mut Builder| {
                // Where there is no loop to share, one copy after another keeps few values alive.
                let terms = match outermost_loops(b.func, old).is_empty() {
                    true => indices.iter().map(|at| b.splice(old, at, &mut ValueMap::default())).collect(),
                    false => jam(b, old, &indices, &mut vec![ValueMap::default(); indices.len()]),
                };
                terms.iter().fold(identities.clone(), |so_far, terms| b.combine(&reduces, &so_far, terms))
            };
            let Some((test, slice)) = common_test(b.func, old, &sizes) else { return copies(b) };
            // The branches inside then fold, and the copies can share what was under them.
            let mut map = ValueMap::default();
            slice.splice(b, old, &indices[0], &mut map);
            b.if_else(map.get(test), copies, copies)
        };
        b.if_else(is_whole, unrolled, |b| {
            let (starts, rounds): (Values, Values) = cuts.iter().zip(at).map(|(cut, &cell)| cut.span(b, cell)).unzip();
            b.for_nest_carrying(&rounds, &identities, |b, offsets, so_far| {
                let indices: Values =
                    starts.iter().zip(offsets).map(|(&start, &offset)| b.add(start, offset)).collect();
                let terms = b.splice(old, &indices, &mut ValueMap::default());
                b.combine(&reduces, so_far, &terms)
            })
        })
    });
    Ok(())
}

/// A test that several branches of a body make, and that is the same all over a block, with what computes it.
fn common_test(func: &Function, body: RegionId, sizes: &[i32]) -> Option<(ValueId, Kept)> {
    let mut branches = FastMap::<ValueId, u32>::default();
    for &inst in func[body].insts.iter().filter(|&&inst| func[inst].op == Op::If) {
        *branches.entry(func[inst].args[0]).or_default() += 1;
    }
    let (&test, _) = branches.iter().max_by_key(|branch| branch.1).filter(|branch| *branch.1 > 1)?;
    let mut slice = Slice::new(func, body);
    slice.add_value(test);
    let varies = func[body].params.iter().zip(sizes).any(|(&index, &size)| size > 1 && slice.has_value(index));
    (!varies && slice.insts().all(|inst| func[inst].op.is_pure())).then(|| (test, slice.finish()))
}

/// One dimension, cut into cells.
struct Cut {
    count: ValueId,
    size: i32,
    margin: i32,
    cells: ValueId,
    /// Of the last dimension: how many cells are blocks. The columns to their left and right follow.
    blocks: Option<ValueId>,
}

impl Cut {
    fn new(b: &mut Builder, count: ValueId, size: i32, margin: i32, is_last: bool) -> Cut {
        let (count, step) = (b.binary_const(Binary::Max, count, 0), b.i32(size));
        let mut cut = Cut { count, size, margin, cells: count, blocks: None };
        if is_last && size > 1 {
            let inner = b.binary_const(Binary::Sub, count, cut.first() + margin);
            let inner = b.binary_const(Binary::Max, inner, 0);
            let blocks = b.div(inner, step);
            let merged = b.binary_const(Binary::Mul, blocks, size - 1);
            (cut.cells, cut.blocks) = (b.sub(count, merged), Some(blocks));
        } else if size > 1 {
            cut.cells = b.div_ceil(count, step);
        }
        cut
    }

    /// Where the first block of a row starts, which keeps wide accesses aligned.
    fn first(&self) -> i32 {
        (self.margin + self.size - 1) / self.size * self.size
    }

    /// Where a cell starts if it is a whole block within the margins, and whether it is.
    fn whole_block(&self, b: &mut Builder, cell: ValueId) -> (ValueId, ValueId) {
        let mut start = b.binary_const(Binary::Mul, cell, self.size);
        let has_begun = match self.blocks {
            Some(blocks) => {
                start = b.binary_const(Binary::Add, start, self.first());
                b.lt(cell, blocks)
            }
            None => {
                let least = b.i32(self.margin);
                b.le(least, start)
            }
        };
        // Of a block in a row this is sure, but range analysis needs to be told.
        let most = b.binary_const(Binary::Sub, self.count, self.size + self.margin);
        let goes_on = b.le(start, most);
        (start, b.and(has_begun, goes_on))
    }

    /// Where any cell starts, and how long it is.
    fn span(&self, b: &mut Builder, cell: ValueId) -> (ValueId, ValueId) {
        let ((start, is_block), size, one) = (self.whole_block(b, cell), b.i32(self.size), b.i32(1));
        let Some(blocks) = self.blocks else {
            let left = b.sub(self.count, start);
            return (start, if self.size == 1 { one } else { b.min(left, size) });
        };
        let side = b.sub(cell, blocks);
        let (is_left, right) = (b.compare_const(Compare::Lt, side, self.first()), b.mul_add(blocks, size, side));
        let column = if self.margin == 0 { right } else { b.select(is_left, side, right) };
        (b.select(is_block, start, column), b.select(is_block, size, one))
    }
}
