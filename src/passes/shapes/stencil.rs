//! Makes one kernel of a graph of stencil stages.
//!
//! Subgroups slide down the interior as strips, which need no border rule at all. The frame around the interior is cut
//! into tiles, whose groups run each stage's own code through shared memory, so every stage keeps whatever rule it has.
//! Without strips the whole image is tiles.

pub use super::strips::StripShape;
use super::strips::Strips;
use super::tiles::{Rect, Tiles};
use crate::analysis::nests::{as_fork, is_in_fork};
use crate::analysis::stage::Stage;
use crate::analysis::stage_graph::{StageGraph, users_of_temporaries};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::forks::fission::split_off_reduce;
use crate::passes::forks::reshape::{checked_product, unflatten};
use crate::passes::fusion::gather::{self, gather, replace_all};
use crate::passes::kernel::groups::make_kernel;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// About how many instructions a position takes in this shape, halo included, if the target has room for it.
pub fn cost_of_shape(func: &Function, graph: &StageGraph, shape: Option<StripShape>, target: &Target) -> Option<f64> {
    let Some(shape) = shape else { return Tiles::for_image(func, graph, target)?.cost() };
    let strips = Strips::new(func, graph, shape, target)?;
    strips.cost(target).filter(|_| Tiles::for_frame(func, graph, strips.frame(), target).is_some())
}

/// Reads the forks as a graph of stages that can be brought together, and hands that to `fuse`.
pub fn with_graph<T>(
    func: &mut Function,
    forks: &[InstId],
    fuse: impl FnOnce(&mut Function, &StageGraph) -> Outcome<T>,
) -> Outcome<T> {
    let last = *forks.last().ok_or_else(|| Diagnostic::error("no loop is selected"))?;
    let stage = |&fork: &InstId| {
        Stage::of(func, fork).ok_or_else(|| {
            refusal(func, fork, "it is not a fork over an image that writes whole arrays and has no checks")
        })
    };
    let stages: Vec<Stage> = forks.iter().map(stage).collect::<Outcome<_>>()?;
    gather::plan(func, forks)?;
    let graph = StageGraph::new(func, stages.iter().collect(), &users_of_temporaries(func, forks))
        .filter(|_| !is_in_fork(func, last));
    let graph =
        graph.ok_or_else(|| refusal(func, last, "the stages do not read each other only near their own positions"))?;
    fuse(func, &graph)
}

/// Gives the fork that combines the kernel's reductions, if it has any.
pub fn fuse_stencils(
    func: &mut Function,
    forks: &[InstId],
    shape: Option<StripShape>,
    target: &Target,
) -> Outcome<Option<InstId>> {
    with_graph(func, forks, |func, graph| fuse_graph(func, forks, graph, shape, target))
}

fn fuse_graph(
    func: &mut Function,
    forks: &[InstId],
    graph: &StageGraph,
    shape: Option<StripShape>,
    target: &Target,
) -> Outcome<Option<InstId>> {
    let last = forks[forks.len() - 1];
    let strips = shape
        .map(|shape| {
            Strips::new(func, graph, shape, target)
                .ok_or_else(|| refusal(func, last, "the halo is too wide for a subgroup"))
        })
        .transpose()?;
    let tiles = strips.as_ref().map_or_else(
        || Tiles::for_image(func, graph, target),
        |strips| Tiles::for_frame(func, graph, strips.frame(), target),
    );
    let tiles = tiles.ok_or_else(|| refusal(func, last, "the halo is too wide for shared memory"))?;

    gather(func, forks)?;
    let (size, mut fused) = (target.group_size(if strips.is_some() { 128 } else { 256 }), last);
    let reduces = forks.iter().flat_map(|&fork| as_fork(func, fork).expect("it is a fork").reduces.clone()).collect();
    let initial: Values = forks.iter().flat_map(|&fork| func.fork_args(fork).1).collect();
    replace_all(func, forks, |b| {
        let fork = Fork { reduces, mapping: Mapping::Groups { size } };
        let results = append_fork(b, fork, &initial, graph, (&tiles, strips.as_ref()), target);
        fused = b.last();
        results
    });
    let combiner = (!initial.is_empty()).then(|| split_off_reduce(func, fused)).transpose()?;
    if strips.is_some() {
        // Shuffles have no meaning in a fork.
        make_kernel(func, fused, target);
    }
    Ok(combiner)
}

fn append_fork(
    b: &mut Builder,
    fork: Fork,
    initial: &[ValueId],
    graph: &StageGraph,
    (tiles, strips): (&Tiles, Option<&Strips>),
    target: &Target,
) -> Values {
    let Mapping::Groups { size } = fork.mapping else { unreachable!("it is a fork of groups") };
    let (images, zero) = (graph.stages[0].images(), b.i32(0));
    let [rows, columns] = [0, 1].map(|axis| {
        let roots = graph.stages.iter().zip(&graph.is_root).filter(|(_, is_root)| **is_root);
        roots.fold(zero, |most, (stage, _)| {
            let length = stage.domain(b)[axis];
            b.max(most, length)
        })
    });
    let whole = Rect { start: [zero; 2], end: [rows, columns] };
    let layout = strips.map(|strips| strips.lay_out(b, whole, size, target));
    let parts = layout.as_ref().map_or(vec![whole], |layout| whole.around(layout.interior).into());
    let (mut tile_count, mut ends) = (zero, Values::new());
    for (place, &part) in parts.iter().enumerate() {
        let counts = tiles.counts(b, part, place);
        let own = checked_product(b, &counts);
        tile_count = b.add(tile_count, own);
        ends.push(tile_count);
    }
    // The tiles come first, since they take longest to finish.
    let groups = layout.as_ref().map_or(tile_count, |layout| b.add(tile_count, layout.groups));
    let (lanes, identities) =
        (Fork { mapping: Mapping::Undecided, ..fork.clone() }, b.identities(&fork.reduces, initial));
    b.fork(fork, &[images, &[groups]].concat(), initial, |b, at| {
        let (&group, image) = at.split_last().expect("there is a group");
        let run_tile = |b: &mut Builder| {
            let (mut part, mut shape, mut number) = (parts[0], tiles.shape(b, 0), group);
            for (place, (&next, &start)) in parts[1..].iter().zip(&ends).enumerate() {
                let (has_begun, next_shape, next_number) =
                    (b.le(start, group), tiles.shape(b, place + 1), b.sub(group, start));
                let mut pick =
                    |new: [ValueId; 2], old: [ValueId; 2]| [0, 1].map(|axis| b.select(has_begun, new[axis], old[axis]));
                (part, shape) = (
                    Rect { start: pick(next.start, part.start), end: pick(next.end, part.end) },
                    pick(next_shape, shape),
                );
                number = b.select(has_begun, next_number, number);
            }
            let width = b.sub(part.end[1], part.start[1]);
            let across = b.div_ceil(width, shape[1]);
            let at = unflatten(b, number, &[tile_count, across]);
            let start = [0, 1].map(|axis| b.mul_add(at[axis], shape[axis], part.start[axis]));
            let end = [0, 1].map(|axis| {
                let end = b.add(start[axis], shape[axis]);
                b.min(end, part.end[axis])
            });
            tiles.append(b, image, Rect { start, end })
        };
        let (Some(strips), Some(layout)) = (strips, &layout) else { return run_tile(b) };
        let is_tile = b.lt(group, tile_count);
        b.if_else(is_tile, run_tile, |b| {
            let (group, size) = (b.sub(group, tile_count), b.i32(size as i32));
            b.fork(lanes.clone(), &[size], &identities, |b, lane| {
                strips.append(b, layout, image, [group, lane[0]], &lanes.reduces, &identities)
            })
        })
    })
}
