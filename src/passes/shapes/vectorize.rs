//! Gives each iteration of a fork a block of adjacent ones, unrolled, so that their accesses can be combined into wide
//! ones. The blocks that the edge cuts short run a loop instead.

use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, redimension};
use crate::passes::scalar::mem2reg::const_indices;
use crate::passes::scalar::unroll::check_copies;
use crate::passes::{Outcome, refusal};

/// The block spans `columns` of the last dimension and `rows` of the one before.
pub fn vectorize(func: &mut Function, inst: InstId, rows: i32, columns: i32) -> Outcome {
    let (reduces, (counts, initial)) = (plain_fork(func, inst)?.reduces, func.fork_args(inst));
    let block = if rows > 1 { &[rows, columns][..] } else { &[columns] };
    let outer =
        counts.len().checked_sub(block.len()).ok_or_else(|| refusal(func, inst, "it has too few dimensions"))?;
    check_copies(func, inst, (rows * columns) as usize)?;
    let (sizes, blocks): (Values, Values) = func.insert_before(inst, |b| {
        let blocks_along = |(&count, &size): (&ValueId, &i32)| {
            let size = b.i32(size);
            (size, b.div_ceil(count, size))
        };
        counts[outer..].iter().zip(block).map(blocks_along).unzip()
    });
    redimension(func, inst, &[&counts[..outer], &blocks].concat(), |b, at, old| {
        let starts: Values = at[outer..].iter().zip(&sizes).map(|(&at, &size)| b.mul(at, size)).collect();
        let left: Values = counts[outer..].iter().zip(&starts).map(|(&count, &start)| b.sub(count, start)).collect();
        let fits: Values = sizes.iter().zip(&left).map(|(&size, &left)| b.le(size, left)).collect();
        let (is_whole, identities) = (
            fits.into_iter().reduce(|x, y| b.and(x, y)).expect("a block has a dimension"),
            b.identities(&reduces, &initial),
        );
        let iteration = |b: &mut Builder, offsets: &[ValueId], so_far: &[ValueId]| {
            let indices: Values = at[..outer]
                .iter()
                .copied()
                .chain(starts.iter().zip(offsets).map(|(&start, &offset)| b.add(start, offset)))
                .collect();
            let terms = b.splice(old, &indices, &mut ValueMap::default());
            b.combine(&reduces, so_far, &terms)
        };
        let unrolled = |b: &mut Builder| {
            let offsets = const_indices(b, &block.iter().map(|&size| size as usize).collect::<Vec<_>>());
            offsets.iter().fold(identities.clone(), |so_far, offsets| iteration(b, offsets, &so_far))
        };
        b.if_else(is_whole, unrolled, |b| {
            let rounds: Values = left.iter().zip(&sizes).map(|(&left, &size)| b.min(left, size)).collect();
            b.for_nest_carrying(&rounds, &identities, iteration)
        })
    });
    Ok(())
}
