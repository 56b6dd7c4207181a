//! Gives each iteration all the planes of its position, in the forks that exchange arrays with one that mixes planes.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::{as_fork, cost, counts, is_settled, outermost_forks, outermost_loops};
use crate::ir::*;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;

const MAX_CHANNELS: i128 = 4;
const MAX_COST: u32 = 512;

/// Says whether any fork changed.
pub fn unroll_channels(driver: &mut Driver) -> bool {
    let func = driver.entry();
    let (forks, is_short) =
        (outermost_forks(func, func.body), |length| func.as_int(length).is_some_and(|length| length <= MAX_CHANNELS));
    // The axes that some fork indexes by constants, and those that each fork indexes by its first dimension.
    let (mut mixed, mut indexed) = (FastSet::default(), FastMap::<InstId, Vec<(ValueId, usize)>>::default());
    for &fork in &forks {
        let (body, counts) = (func.body_of(fork), counts(func, fork));
        let is_free =
            as_fork(func, fork).is_some_and(|fork| fork.mapping == Mapping::Undecided) && !is_settled(func, fork);
        let can_unroll =
            counts.len() > 2 && is_free && outermost_loops(func, body).is_empty() && cost(func, fork) <= MAX_COST;
        for access in all_accesses(func, &[fork])
            .filter(|access| func.const_shape(access.array).is_none_or(|shape| shape.len() > 2))
        {
            for (axis, index) in
                access.indices.iter().enumerate().filter(|(axis, _)| is_short(func.shape(access.array)[*axis]))
            {
                match func[body].params.iter().position(|param| param == index) {
                    Some(0) if can_unroll && is_short(counts[0]) => {
                        indexed.entry(fork).or_default().push((access.array, axis))
                    }
                    _ => mixed.extend(func.as_const(*index).map(|_| (access.array, axis))),
                }
            }
        }
    }
    let (mut chosen, mut next) = (Vec::new(), 0);
    while let Some(&axis) = mixed.get_index(next) {
        indexed.retain(|&fork, axes| {
            let is_touched = axes.contains(&axis);
            if is_touched {
                chosen.push(fork);
                mixed.extend(axes.iter().copied());
            }
            !is_touched
        });
        next += 1;
    }
    chosen.into_iter().filter(|&fork| driver.on_loops("unroll-dimension", &[Int(0)], &[fork]).is_ok()).count() > 0
}
