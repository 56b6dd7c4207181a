//! Moves a short dimension of a fork into its body, so that an iteration computes all channels of its position.

use crate::analysis::nests::counts;
use crate::ir::*;
use crate::passes::forks::reshape::{plain_fork, redimension};
use crate::passes::scalar::unroll::check_copies;
use crate::passes::{Outcome, refusal};

pub fn unroll_dimension(func: &mut Function, inst: InstId, dimension: usize) -> Outcome {
    let (reduces, mut counts) = (plain_fork(func, inst)?.reduces, counts(func, inst));
    let length = counts.get(dimension).and_then(|&count| func.as_int(count));
    let length =
        length.ok_or_else(|| refusal(func, inst, &format!("it has no dimension {dimension} of constant length")))?;
    check_copies(func, inst, length.max(0) as usize)?;
    counts.remove(dimension);
    let results = func[inst].results.clone();
    redimension(func, inst, &counts, |b, at, old| {
        (0..length).fold(b.identities(&reduces, &results), |so_far, index| {
            let indices = [&at[..dimension], &[b.int(Scalar::I32, index)], &at[dimension..]].concat();
            let terms = b.splice(old, &indices, &mut ValueMap::default());
            b.combine(&reduces, &so_far, &terms)
        })
    });
    Ok(())
}
