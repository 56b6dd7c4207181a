//! Gives each iteration of a fork a block of adjacent ones, unrolled, so that they share loads and make wide accesses.
//!
//! Whole blocks keep so far from the borders that their clamps and guards fold away, and share the loops inside them.
//! The others run a loop. Each column at the sides is a block of its own, so that no lane keeps a subgroup waiting long.

use crate::analysis::margins::margins;
use crate::analysis::nests::{as_fork, counts, prefixes};
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, redimension};
use crate::passes::scalar::mem2reg::const_indices;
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
        let shifted = |b: &mut Builder, starts: &[ValueId], offsets: &[ValueId]| -> Values {
            starts.iter().zip(offsets).map(|(&start, &offset)| b.add(start, offset)).collect()
        };
        let unrolled = |b: &mut Builder| {
            let offsets = const_indices(b, &sizes.iter().map(|&size| size as usize).collect::<Vec<_>>());
            let indices: Vec<Values> = offsets.iter().map(|offsets| shifted(b, &starts, offsets)).collect();
            let terms = jam(b, old, &indices, &mut vec![ValueMap::default(); indices.len()]);
            terms.iter().fold(identities.clone(), |so_far, terms| b.combine(&reduces, &so_far, terms))
        };
        b.if_else(is_whole, unrolled, |b| {
            let (starts, rounds): (Values, Values) = cuts.iter().zip(at).map(|(cut, &cell)| cut.span(b, cell)).unzip();
            b.for_nest_carrying(&rounds, &identities, |b, offsets, so_far| {
                let indices = shifted(b, &starts, offsets);
                let terms = b.splice(old, &indices, &mut ValueMap::default());
                b.combine(&reduces, so_far, &terms)
            })
        })
    });
    Ok(())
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
        let start = b.binary_const(Binary::Mul, cell, self.size);
        if let Some(blocks) = self.blocks {
            return (b.binary_const(Binary::Add, start, self.first()), b.lt(cell, blocks));
        }
        let (least, most) = (b.i32(self.margin), b.binary_const(Binary::Sub, self.count, self.size + self.margin));
        let (has_begun, goes_on) = (b.le(least, start), b.le(start, most));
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
        let column = b.select(is_left, side, right);
        (b.select(is_block, start, column), b.select(is_block, size, one))
    }
}

/// Appends a copy of a region for each list of arguments, and gives what each yields. The copies must be independent.
///
/// A loop that is equally long in all of them becomes one loop, in which they can share loads.
fn jam(b: &mut Builder, region: RegionId, args: &[Values], maps: &mut [ValueMap]) -> Vec<Values> {
    let old = b.func[region].clone();
    maps.iter_mut().zip(args).for_each(|(map, args)| map.set_all(&old.params, args));
    if !old.insts.iter().any(|&inst| b.func[inst].op.is_loop()) {
        // One copy after another keeps few values alive.
        return maps.iter_mut().zip(args).map(|(map, args)| b.splice(region, args, map)).collect();
    }
    for inst in old.insts {
        let are_common = |values: &[ValueId]| maps.iter().all(|map| map.get_all(values) == maps[0].get_all(values));
        let is_plain_loop =
            b.func.is_counted(inst) || as_fork(b.func, inst).is_some() && prefixes(b.func, inst).is_empty();
        if is_plain_loop && are_common(&counts(b.func, inst)) {
            jam_loop(b, inst, maps);
        } else if b.func[inst].op.is_pure() && are_common(&b.func[inst].args) {
            let copy = b.copy_inst(inst, &mut maps[0]);
            maps.iter_mut().for_each(|map| map.set_all(&b.func[inst].results, &b.func[copy].results));
        } else {
            maps.iter_mut().for_each(|map| _ = b.copy_inst(inst, map));
        }
    }
    maps.iter().map(|map| map.get_all(&old.yields)).collect()
}

fn jam_loop(b: &mut Builder, inst: InstId, maps: &mut [ValueMap]) {
    let (body, counts, old) = (b.func.body_of(inst), maps[0].get_all(&counts(b.func, inst)), b.func[inst].clone());
    let initial: Values = maps.iter().flat_map(|map| map.get_all(&old.args[counts.len()..])).collect();
    let each = |all: &[ValueId], copy: usize| Values::from(&all[copy * old.results.len()..][..old.results.len()]);
    let results = match &old.op {
        Op::Fork(fork) => {
            let fork = Fork { reduces: fork.reduces.repeat(maps.len()).into(), ..fork.clone() };
            b.fork(fork, &counts, &initial, |b, at| {
                jam(b, body, &vec![at.into(); maps.len()], maps).into_iter().flatten().collect()
            })
        }
        _ => b.for_loop(counts[0], &initial, |b, index, carried| {
            let args: Vec<Values> =
                (0..maps.len()).map(|copy| [index].into_iter().chain(each(carried, copy)).collect()).collect();
            jam(b, body, &args, maps).into_iter().flat_map(|yields| yields.into_iter().skip(1)).collect()
        }),
    };
    maps.iter_mut().enumerate().for_each(|(copy, map)| map.set_all(&old.results, &each(&results, copy)));
}
