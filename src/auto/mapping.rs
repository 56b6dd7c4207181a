//! Decides what the iterations of each outermost fork become.
//!
//! An invocation for each is best when they are many and the loops in them are short or run across rows. Otherwise a
//! group shares the inner loops, and if groups are few too, the reduction is split among more. Where that depends on the
//! sizes, the fork gets a version for each case.

use super::{blocks, parallelize, shapes};
use crate::analysis::effects::{Access, all_accesses, const_count, written_by};
use crate::analysis::nests::{
    as_fork, cost, counts, follows, outermost_forks, outermost_loops, prefixes, sole_inner_loop,
};
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::passes::forks::reshape::plain_fork;
use crate::passes::forks::split_reduce::sole_reduction;
use crate::passes::forks::version::known_inner_counts;
use crate::passes::loops::batches::can_batch;
use crate::passes::loops::picks::find_picks;
use crate::schedule::Argument::{Bool, Int};
use crate::schedule::Driver;
use crate::target::Optimisation;

/// An inner loop of fewer rounds leaves most of a group idle.
const LEAST_SHARED_ROUNDS: i32 = 64;

pub fn map_forks(driver: &mut Driver) -> Outcome {
    let forks = outermost_forks(driver.entry(), driver.entry().body);
    forks.into_iter().try_for_each(|fork| map(driver, fork))
}

fn group_size(driver: &Driver) -> i32 {
    driver.target.group_size(256) as i32
}

fn map(driver: &mut Driver, fork: InstId) -> Outcome {
    let func = driver.entry();
    if as_fork(func, fork).is_none_or(|fork| fork.mapping != Mapping::Undecided) {
        return Ok(());
    }
    let inner = shareable_loops(driver, fork);
    let split = match (prefixes(func, fork).is_empty(), inner.is_empty()) {
        (false, true) => return map_scan(driver, fork),
        (false, false) => "scan-separately",
        (true, true) => return map_flat(driver, fork),
        (true, false) if func[fork].results.is_empty() => return map_nest(driver, fork, &inner),
        (true, false) => "store-terms",
    };
    driver.on_loops(split, &[], &[fork])?.into_iter().try_for_each(|fork| map(driver, fork))
}

/// The loops in a fork that are, or can be made, forks with enough iterations for a group.
fn shareable_loops(driver: &Driver, fork: InstId) -> Vec<InstId> {
    let func = driver.entry();
    let is_long = |&inst: &InstId| {
        let rounds =
            counts(func, inst).iter().try_fold(1i128, |rounds, &count| rounds.checked_mul(func.as_int(count)?));
        rounds.is_none_or(|rounds| rounds >= LEAST_SHARED_ROUNDS.into())
    };
    let could_be_fork = |&inst: &InstId| {
        let allowed = Allowed::all(driver.target);
        func[inst].op == Op::For && (prove(func, inst, allowed).is_ok() || find_picks(func, inst).is_some())
    };
    let body = func.body_of(fork);
    outermost_forks(func, body)
        .into_iter()
        .chain(outermost_loops(func, body).into_iter().filter(could_be_fork))
        .filter(|inst| is_long(inst) && !fills_small_array(func, fork, *inst))
        .collect()
}

/// Whether an inner loop only fills an array of the iteration's own that is too small to be worth a group.
fn fills_small_array(func: &Function, fork: InstId, inner: InstId) -> bool {
    let &[store] = &func[func.body_of(inner)].insts[..] else { return false };
    let is_small = |array| const_count(func, array, 0).is_some_and(|count| count <= 256);
    func[store].op == Op::Store && func.is_defined_in(func[store].args[0], fork) && is_small(func[store].args[0])
}

fn map_invocations(driver: &mut Driver, fork: InstId) -> Outcome {
    let func = driver.entry();
    // Invocations that leave a loop at different times lose least if they are close together.
    let diverges = func
        .walk(func.body_of(fork))
        .any(|inst| matches!(func[inst].op, Op::For | Op::While) && !func.is_counted(inst));
    let (width, size) = if diverges { (8, 128) } else { (32, group_size(driver)) };
    driver.on_loops("map-invocations", &[Int(width), Int(size / width)], &[fork]).map(drop)
}

pub fn map_groups(driver: &mut Driver, fork: InstId) -> Outcome {
    driver.on_loops("map-groups", &[Int(group_size(driver))], &[fork]).map(drop)
}

/// Maps a fork of one dimension whose iterations each run a long recurrence, and says whether it is one.
///
/// They are seldom enough to hide the waits for memory, so they get small groups and load several rounds at a time.
fn map_recurrences(driver: &mut Driver, fork: InstId) -> Outcome<bool> {
    let func = driver.entry();
    let is_long =
        |&inst: &InstId| func.as_int(func[inst].args[0]).is_none() && !func.is_defined_in(func[inst].args[0], fork);
    let mut loops = outermost_loops(func, func.body_of(fork));
    loops.retain(|inst| {
        can_batch(func, *inst) && is_long(inst) && cost(func, *inst) <= 64 && !written_by(func, *inst).is_empty()
    });
    if loops.is_empty() || counts(func, fork).len() != 1 {
        return Ok(false);
    }
    loops.into_iter().try_for_each(|inst| driver.on_loops("batch-loads", &[Int(16)], &[inst]).map(drop))?;
    driver.on_loops("map-invocations", &[Int(32), Int(1)], &[fork]).map(|_| true)
}

fn map_flat(driver: &mut Driver, fork: InstId) -> Outcome {
    if map_recurrences(driver, fork)? {
        return Ok(());
    }
    let block = blocks::choose(driver.entry(), fork, driver.target);
    if outermost_loops(driver.entry(), driver.entry().body_of(fork)).is_empty() {
        blocks::vectorize(driver, fork, block)?;
    } else {
        share_inner_loops(driver, fork, block)?;
    }
    let left = driver.on_loops("privatize", &[], &[fork]).unwrap_or_else(|_| vec![fork]);
    left.into_iter().try_for_each(|fork| map_invocations(driver, fork))
}

/// Gives a fork a version in which a block of iterations shares its loops, for when that still fills the device.
fn share_inner_loops(driver: &mut Driver, fork: InstId, block: blocks::Block) -> Outcome {
    if block == blocks::SINGLE {
        return Ok(());
    }
    let enough = driver.target.busy_invocations / 8 * blocks::size(block);
    let few = driver.on_loops("version-by-size", &[Int(enough.max(1) as i32), Int(0)], &[fork])?[0];
    map_invocations(driver, few)?;
    blocks::vectorize(driver, fork, block)
}

/// Maps to invocations a fork that holds long loops.
fn map_outer(driver: &mut Driver, fork: InstId) -> Outcome {
    share_inner_loops(driver, fork, blocks::choose(driver.entry(), fork, driver.target))?;
    map_invocations(driver, fork)
}

fn map_scan(driver: &mut Driver, fork: InstId) -> Outcome {
    let func = driver.entry();
    if func.as_int(func[fork].args[0]).is_none_or(|count| count > 4096) {
        driver.on_loops("split-scan", &[Int(group_size(driver))], &[fork])?;
        if !driver.entry()[fork].results.is_empty() {
            let bottom = driver.on_loops("store-terms", &[], &[fork])?[1];
            map_groups(driver, bottom)?;
        }
    }
    map_groups(driver, fork)
}

fn map_nest(driver: &mut Driver, fork: InstId, inner: &[InstId]) -> Outcome {
    let along_rows = inner.iter().any(|&inst| runs_along_rows(driver.entry(), fork, inst));
    let is_tiled = shapes::tile_contraction(driver, fork);
    if !is_tiled && along_rows {
        shapes::keep_rows(driver, fork)?;
    }
    let (func, busy) = (driver.entry(), (driver.target.busy_invocations as i32).max(group_size(driver)).max(64));
    let is_known = !known_inner_counts(func, fork).is_empty();
    let all_forks = inner.iter().all(|&inst| as_fork(func, inst).is_some());

    let is_splittable = sole_reduction(func, fork).is_some() && prefixes(func, fork).is_empty();
    // Rounds that a group cannot share as they stand, or that are not neighbours in memory, need a stronger reason.
    let enough = match (along_rows && all_forks && is_known, is_splittable && !along_rows) {
        (true, _) => i32::MAX,
        (_, true) => busy / 4,
        _ => busy / 64,
    };
    let few = driver.on_loops("version-by-size", &[Int(enough), Int(LEAST_SHARED_ROUNDS)], &[fork])?[0];
    widen_rows(driver, fork)?;
    // Where the iterations are many, a tiled version has taken them, or groups have unless the inner loops are short.
    if is_tiled || enough == i32::MAX {
        map_invocations(driver, fork)?;
    } else {
        map_outer(driver, fork)?;
    }
    if is_splittable && !along_rows {
        let block = blocks::choose_for_shares(driver.entry(), few, driver.target);
        let wanted = busy.max(busy / 4 * blocks::size(block) as i32);
        let shares = driver.on_loops("split-reduce", &[Int(wanted), Int(16), Bool(true)], &[few])?[0];
        blocks::vectorize(driver, shares, block)?;
        map_invocations(driver, shares)?;
        let long = driver.on_loops("version-by-size", &[Int(busy / 64), Int(LEAST_SHARED_ROUNDS)], &[few])?[0];
        return map_groups(driver, long).and_then(|()| map_invocations(driver, few));
    }
    if is_splittable {
        let (groups, share) = (busy / group_size(driver), 8 * group_size(driver));
        let fewer = driver.on_loops("version-by-size", &[Int((groups / 4).max(1)), Int(2 * share)], &[few])?[0];
        for part in driver.on_loops("split-reduce", &[Int(groups), Int(share), Bool(false)], &[fewer])? {
            map_groups(driver, part)?;
        }
    }
    for inst in outermost_loops(driver.entry(), driver.entry().body_of(few)) {
        parallelize::nest(driver, inst)?;
    }
    spread_updates(driver, few, busy)?;
    map_groups(driver, few)
}

/// Where each invocation runs along a row of its own, lets it take four elements in one access.
fn widen_rows(driver: &mut Driver, fork: InstId) -> Outcome {
    let func = driver.entry();
    let is_along_row = |&inner: &InstId| {
        plain_fork(func, inner).is_ok()
            && outermost_loops(func, func.body_of(inner)).is_empty()
            && matches!(counts(func, inner)[..], [count] if !func.is_defined_in(count, fork))
            && cost(func, inner) <= 128
            && runs_along_rows(func, fork, inner)
    };
    let mut inner: Vec<InstId> = func.walk(func.body_of(fork)).filter(is_along_row).collect();
    inner.retain(|_| !driver.target.skipped.contains(&Optimisation::Vectorize));
    inner.into_iter().try_for_each(|inner| blocks::vectorize(driver, inner, [1, 1, 4]))
}

/// Gives a fork of a few histograms a version in which all their updates are one fork, and not a group for each.
fn spread_updates(driver: &mut Driver, fork: InstId, busy: i32) -> Outcome {
    let func = driver.entry();
    let inner =
        sole_inner_loop(func, fork).filter(|&inner| as_fork(func, inner).is_some() && func[inner].results.is_empty());
    if inner.is_some()
        && func.holds(fork, |op| matches!(op, Op::Update(_)))
        && !func.holds(fork, |op| matches!(op, Op::Prefix(_)))
    {
        let fewer =
            driver.on_loops("version-by-size", &[Int((busy / group_size(driver) / 2).max(1)), Int(0)], &[fork])?[0];
        driver.on_loops("fork-coalesce", &[], &[fewer])?;
        map_flat(driver, fewer)?;
    }
    Ok(())
}

/// Whether more accesses in an inner loop run along rows with its index than with the fork's.
pub fn runs_along_rows(func: &Function, fork: InstId, inner: InstId) -> bool {
    let last_index = |inst: InstId| func[func.body_of(inst)].params[..counts(func, inst).len()].last().copied();
    // What every iteration of the fork reads alike costs least if each is an invocation.
    let is_common = |access: &Access| {
        let mut slice = Slice::new(func, func.body_of(fork));
        access.indices.iter().for_each(|&at| slice.add_value(at));
        let is_own = |&index: &ValueId| slice.has_value(index);
        !func.is_defined_in(access.array, fork) && !func[func.body_of(fork)].params.iter().any(is_own)
    };
    let score = |index: Option<ValueId>| {
        let row_indices = all_accesses(func, &[inner])
            .filter(|access| !is_common(access))
            .filter_map(|access| access.indices.iter().rfind(|&&at| func.as_const(at).is_none()));
        row_indices.filter(|&&at| index.is_some_and(|index| follows(func, at, index, 6))).count()
    };
    score(last_index(inner)) > score(last_index(fork))
}
