//! Commands that give a fork its shape as a kernel.

use super::*;
use crate::passes::forks::reshape::require_fork;
use crate::passes::kernel::spread;
use crate::passes::{loops, shapes, tuning};
use crate::target::Optimisation;

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("vectorize", &[Int("rows", 1, 16), Int("columns", 1, 16)], "Gives each iteration of a fork a block of adjacent ones, which share loads and inner loops and make wide accesses.",
        Loop(|func, inst, call| shapes::vectorize::vectorize(func, inst, &[call.int(0), call.int(1)]).map(|()| vec![inst]))),
    command("vectorize-planes", &[Int("planes", 1, 8), Int("rows", 1, 8), Int("columns", 1, 8)], "Likewise, over the last three dimensions.",
        Loop(|func, inst, call| shapes::vectorize::vectorize(func, inst, &[0, 1, 2].map(|place| call.int(place))).map(|()| vec![inst]))),
    command("batch-loads", &[Int("rounds", 2, 32)], "Unrolls a recurrence, and makes the loads of so many rounds before any of their stores.",
        Loop(|func, inst, call| loops::batches::batch_loads(func, inst, call.int(0)).map(|unrolled| vec![unrolled]))),
    command("keep-rows", &[Int("least", 1, MANY), Int("size", 1, 1024), Int("blocks", 1, 16)],
        "Gives a fork a version for rows of at least `least` elements that a group of this size holds in registers, so many blocks of four each.",
        Loop(|func, inst, call| {
            group_size(func, inst, call.int(1), call)?;
            shapes::rows::keep_rows(func, inst, [0, 1, 2].map(|place| call.int(place)), call.target).map(|()| vec![inst])
        })).after_inlining(),
    command("tile-contraction", &[Int("side", 4, 8), Int("tiles", 1, MANY)],
        "Gives a fork like a matrix product a version, for at least so many tiles, in which an invocation has `side * side` results.",
        Loop(|func, inst, call| shapes::contraction::tile_contraction(func, inst, call.int(0), call.int(1), call.target).map(|()| vec![inst]))).after_inlining(),
    command("tile-matrices", &[Int("side", 4, 8), Int("tiles", 1, MANY)],
        "As `tile-contraction`, with the device's cooperative matrices, for a sum of products of `f16`s or of 8-bit integers.",
        Loop(|func, inst, call| shapes::contraction::tile_matrices(func, inst, call.int(0), call.int(1), call.target).map(|()| vec![inst]))).after_inlining(),
    command("map-invocations", &[Int("width", 1, 1024), Int("height", 1, 1024)],
        "Makes a fork's iterations invocations, in groups that span `width` of its last dimension and `height` of the others.",
        Loop(|func, inst, call| {
            let [width, height] = [0, 1].map(|place| call.int(place) as u32);
            if !group_size(func, inst, call.int(0) * call.int(1), call)?.is_power_of_two() {
                return Err(refusal(func, inst, "a group's width and height must be powers of two"));
            }
            set_mapping(func, inst, Mapping::Invocations { width, height })
        })).across_calls(),
    command("map-groups", &[Int("size", 1, 1024)], "Makes a fork's iterations groups, whose invocations share the forks inside it.",
        Loop(|func, inst, call| set_mapping(func, inst, Mapping::Groups { size: group_size(func, inst, call.int(0), call)? }))).across_calls(),
    command("map-rest", &[], "Gives the outermost forks that have no mapping the usual one.",
        Whole(|func, call| spread::map_rest(func, call.target))).after_inlining(),
    command("private-arrays", ON, "Keeps in registers the small arrays that an invocation indexes by data. It is on unless switched off, as are the next four.",
        Loop(|func, inst, call| switch(func, inst, Optimisation::PrivateArrays, call))).across_calls(),
    command("uniform-branches", ON, "Takes branches on uniform tests out of loops, and predicates short divergent ones.",
        Loop(|func, inst, call| switch(func, inst, Optimisation::Branches, call))).across_calls(),
    command("unroll-exits", ON, "Unrolls short loops that invocations leave in different rounds, with one exit for four rounds.",
        Loop(|func, inst, call| switch(func, inst, Optimisation::Exits, call))).across_calls(),
    command("masks", ON, "Compares, selects and computes on all the bytes or halves of a word at once.",
        Loop(|func, inst, call| switch(func, inst, Optimisation::Masks, call))).across_calls(),
    command("widening", ON, "Computes widened sums of bytes as packed dot products, or in two 16-bit lanes.",
        Loop(|func, inst, call| switch(func, inst, Optimisation::Widening, call))).across_calls(),
];

const ON: &[Param] = &[Bool("on")];

fn switch(func: &mut Function, inst: InstId, optimisation: Optimisation, call: &Call) -> Outcome<Vec<InstId>> {
    tuning::switch(func, inst, optimisation, call.bool(0));
    Ok(vec![inst])
}

fn set_mapping(func: &mut Function, inst: InstId, mapping: Mapping) -> Outcome<Vec<InstId>> {
    let fork = require_fork(func, inst)?;
    func[inst].op = Op::Fork(Fork { mapping, ..fork.clone() });
    Ok(vec![inst])
}
