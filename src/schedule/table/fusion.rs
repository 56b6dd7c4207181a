//! Commands that make one kernel of several stages.

use super::*;
use crate::passes::shapes::stencil::StripShape;
use crate::passes::{fusion, shapes};

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("complete-domains", &[], "Makes a fork that skips the borders, stores under branches or adds into its elements store each element once.",
        Whole(|func, _| fusion::complete::complete_domains(func))),
    command("unroll-dimension", &[Int("dimension", 0, 5)], "Moves a dimension of constant length into the fork's body, as channels.",
        Loop(|func, inst, call| fusion::channels::unroll_dimension(func, inst, call.int(0) as usize).map(|()| vec![inst]))),
    command("rename-arrays", &[], "Gives each version of an array that is overwritten whole a variable of its own.",
        Whole(|func, _| fusion::rename::rename_arrays(func))).after_inlining(),
    command("fold-patches", &[], "Folds into a stage the stores that then overwrite a border or a point of its array.",
        Whole(|func, _| fusion::patches::fold_patches(func))).after_inlining(),
    command("factor-filters", &[], "Splits a constant integer filter that is a column times a row, or the least or greatest of a window, into a stage for each.",
        Whole(|func, _| fusion::factor::factor_filters(func))).after_inlining(),
    command("fork-fuse", &[], "Makes one fork of several whose iterations pair up.",
        Action::Loops(|func, forks, _| {
            forks.windows(2).try_for_each(|pair| fusion::merge::merge(func, pair[0], pair[1]))?;
            Ok(forks.last().copied().into_iter().collect())
        })),
    command("inline-stage", &[], "Computes each element of a fork's arrays where it is loaded.",
        Loop(|func, inst, _| fusion::inline_stage::inline_stage(func, inst).map(|()| Vec::new()))),
    command("recompute", &[], "Runs the first selected fork a second time for the other selected loops.",
        Action::Loops(|func, loops, _| {
            loops.split_first().into_iter().map(|(&fork, consumers)| fusion::recompute::recompute_for(func, fork, consumers)).collect()
        })),
    command("collapse", &[], "Makes one counted loop of two that are directly nested. Together they may have as many rounds as one loop.",
        Loop(|func, inst, _| fusion::time_steps::collapse(func, inst).map(|collapsed| vec![collapsed]))).after_inlining(),
    command("unroll-by", &[Int("factor", 2, 64)], "Unrolls a counted loop by a factor, so that the forks of several rounds can be fused.",
        Loop(|func, inst, call| fusion::time_steps::unroll_by(func, inst, call.int(0)).map(|unrolled| vec![unrolled]))).across_calls(),
    command("fuse-strips", &[Int("columns", 1, 4), Bool("keep"), Int("rows", 0, 1024)],
        "Makes one kernel of stencil stages, in which lanes of so many columns slide down the rows, and may `keep` their neighbours' values. A strip is about so many `rows` long, or with 0 as long as suits the sizes.",
        Action::Loops(|func, forks, call| {
            let shape = StripShape { columns: 1 << call.int(0).ilog2(), keeps_neighbours: call.bool(1), rows: call.int(2) };
            shapes::stencil::fuse_stencils(func, forks, Some(shape), call.target).map(Vec::from_iter)
        })).after_inlining().refusing_at_once(),
    command("fuse-bands", &[], "Makes one kernel of separable stencil stages, in which whole groups slide down the rows.",
        Action::Loops(|func, forks, call| shapes::bands::fuse_bands(func, forks, call.target).map(|()| Vec::new()))).after_inlining().refusing_at_once(),
    command("fuse-tiles", &[], "Makes one fork of stencil stages, in which each group runs them on a tile in shared memory.",
        Action::Loops(|func, forks, call| shapes::stencil::fuse_stencils(func, forks, None, call.target).map(Vec::from_iter))).after_inlining().refusing_at_once(),
];
