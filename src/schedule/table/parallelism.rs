//! Commands that find parallelism where plain forks do not.

use super::*;
use crate::passes::forks::forkify::{Allowed, forkify};
use crate::passes::forks::split_reduce::Sharing;
use crate::passes::forks::*;
use crate::passes::loops;

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("expand-copies", &[], "Makes forks of fills, and of the copies that cannot share a buffer.",
        Whole(|func, _| expand_copies::expand_copies(func))).after_inlining(),
    command("expand-inner-copies", &[], "Makes forks of the long fills and copies inside forks, and of copies to one row.",
        Whole(|func, _| expand_copies::expand_inner_copies(func))).after_inlining(),
    command("forkify-shared", &[], "Makes a fork of a loop that has running totals, or accumulates into elements that rounds share.",
        Loop(|func, inst, call| forkify(func, inst, Allowed::all(call.target)).map(|()| vec![inst]))),
    command("pull-updates", &[], "Makes each element pull the terms that a nest adds into it from fixed distances, or from a block.",
        Whole(|func, _| loops::pull::pull_updates(func))),
    command("order-scatter", &[], "Makes a fork of a loop whose stores may collide, after a loop that finds the last store to each element.",
        Loop(|func, inst, call| scatter::order_scatter(func, inst, Allowed::all(call.target)))),
    command("defer-claims", &[], "Makes a loop only mark the elements that it tests and then stores one value to, for a later loop to store.",
        Loop(|func, inst, _| loops::claims::defer_claims(func, inst).map(|storing| vec![inst, storing]))),
    command("carry-stores", &[], "Carries as a value what one round stores and the next loads.",
        Loop(|func, inst, _| loops::carry::carry_stores(func, inst).map(|()| vec![inst]))),
    command("split-picks", &[], "Finds with a second loop the round whose values a loop keeps, such as the place of a maximum.",
        Loop(|func, inst, _| loops::picks::split_picks(func, inst).map(|search| vec![inst, search]))),
    command("split-search", &[], "Finds with a first loop where a loop ends early, and makes that a counted loop.",
        Loop(|func, inst, _| loops::searches::split_search(func, inst).map(Vec::from))),
    command("loop-fission", &[], "Moves one independent part of a loop to a loop of its own.",
        Loop(|func, inst, _| loops::fission::split_off_part(func, inst).map(|front| vec![front, inst]))),
    command("split-at-pivot", &[], "Splits a loop at the one round that writes what all the others read.",
        Loop(|func, inst, _| loops::pivots::split_at_pivot(func, inst).map(Vec::from))),
    command("store-running", &[], "Stores in a first nest the values that run along the rows of one that also has a recurrence down its columns.",
        Loop(|func, inst, _| loops::running::store_running_values(func, inst).map(|front| vec![front, inst]))).after_inlining(),
    command("skew", &[Int("least", 1, MANY)], "Gives two loops whose rounds need their neighbours a version that runs a diagonal at a time, for when each has `least` rounds.",
        Loop(|func, inst, call| loops::wavefronts::skew(func, inst, call.int(0)).map(|fork| vec![fork]))).after_inlining(),
    command("store-products", &[Int("terms", 1, 1024)],
        "Gives a fork that computes rows of matrix products a version in which each is a fork of its own, for when one has so many terms, twice as many columns and four times as many rows.",
        Loop(|func, inst, call| products::store_products(func, inst, call.int(0)))).after_inlining(),
    command("interchange", &[], "Moves a fork out of the sequential loop around it.",
        Loop(|func, inst, _| loops::interchange::interchange(func, inst).map(Vec::from))),
    command("store-terms", &[], "Makes a fork store its terms, for a second one to reduce.",
        Loop(|func, inst, _| fission::split_off_reduce(func, inst).map(|bottom| vec![inst, bottom]))).after_inlining(),
    command("split-reduce", &[Int("wanted", 1, MANY), Int("least", 1, MANY), Bool("interleaved")],
        "Cuts the reduction inside a fork into shares of at least `least` terms, to give about `wanted` iterations.",
        Loop(|func, inst, call| {
            let sharing = Sharing { wanted: call.int(0), least_terms: call.int(1), is_interleaved: call.bool(2) };
            split_reduce::split_reduce(func, inst, sharing).map(|first| vec![first, inst])
        })).after_inlining(),
    command("split-scan", &[Int("size", 1, 1024)], "Cuts a scan into runs for groups of this size.",
        Loop(|func, inst, call| {
            let size = group_size(func, inst, call.int(0), call)?;
            split_scan::split_into_runs(func, inst, size).map(|first| vec![first, inst])
        })).after_inlining(),
    command("scan-separately", &[], "Makes a scan store its terms, for a second fork to scan.",
        Loop(|func, inst, _| split_scan::scan_separately(func, inst).map(|[terms, scan]| vec![terms, scan, inst]))).after_inlining(),
    command("version-by-size", &[Int("outer", 1, MANY), Int("inner", 0, MANY)],
        "Gives a fork a copy for when it has fewer than `outer` iterations and a loop in it has at least `inner`.",
        Loop(|func, inst, call| version::version_by_size(func, inst, call.int(0), call.int(1)).map(|copy| vec![copy, inst]))),
    command("privatize", &[], "Gives each group its own copy, in shared memory, of the small arrays that a fork only updates or looks up.",
        Loop(|func, inst, call| privatize::privatize(func, inst, call.target).map(Vec::from_iter))).after_inlining(),
];
