//! Works on the loops that are not forks as they stand, with the cheapest remedies first.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::{is_in_fork, is_settled, outermost_forks, outermost_loops, sole_inner_loop};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::forks::distribute;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::passes::forks::products::find_products;
use crate::passes::loops::wavefronts::find_wavefront;
use crate::passes::scalar::unroll::const_counts;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;

/// A dispatch for each shorter diagonal would take longer than its rounds do in order.
const LEAST_DIAGONAL: i32 = 64;
/// With fewer, tiles do not repay storing a product.
const LEAST_TERMS: i32 = 16;

pub fn parallelize(driver: &mut Driver) -> Outcome {
    within(driver, driver.entry().body)
}

fn within(driver: &mut Driver, region: RegionId) -> Outcome {
    outermost_loops(driver.entry(), region).into_iter().try_for_each(|inst| nest(driver, inst))
}

/// Makes what forks it can of one nest.
pub fn nest(driver: &mut Driver, inst: InstId) -> Outcome {
    open_window(driver, inst);
    if driver.entry()[inst].op == Op::For
        && let Some(made) = remedy(driver, inst)?
    {
        return made.into_iter().try_for_each(|inst| nest(driver, inst));
    }
    let func = driver.entry();
    let body = func.body_of(inst);
    if !matches!(func[inst].op, Op::Fork(_)) {
        if is_in_fork(func, inst) {
            return Ok(());
        }
        if find_wavefront(func, inst).is_some() {
            // A diagonal has too few elements to fill the device, so each gets an invocation.
            let diagonal = driver.on_loops("skew", &[Int(LEAST_DIAGONAL)], &[inst])?;
            driver.on_loops("map-invocations", &[Int(32), Int(1)], &diagonal)?;
        }
        let func = driver.entry();
        let held_fork = sole_inner_loop(func, inst).is_some_and(|inner| func[inner].op.is_parallel());
        within(driver, body)?;
        // The loop inside may have handed its fork outward.
        if !held_fork && let Ok(moved) = driver.on_loops("interchange", &[], &[inst]) {
            settle(driver, &moved)?;
            nest(driver, moved[0])?;
        }
        return Ok(());
    }
    for inner in outermost_loops(func, body) {
        open_window(driver, inner);
        if matches!(driver.entry()[inner].op, Op::Fork(_)) {
            nest(driver, inner)?;
        } else if let Ok(moved) = driver.on_loops("interchange", &[], &[inner]) {
            settle(driver, &moved)?;
            nest(driver, moved[0])?;
        } else if let Ok(parts) = driver.on_loops("split-at-pivot", &[], &[inner]) {
            settle(driver, &parts)?;
        } else if driver.on_loops("carry-stores", &[], &[inner]).is_ok() {
            // It is now a plain recurrence, or a scan that a group can share if the fork has few iterations.
        } else if sole_inner_loop(driver.entry(), inst) == Some(inner)
            && (shares_with_other_rounds(driver.entry(), inst) || is_short(driver.entry(), inst))
        {
            // The outer fork already pays for atomics or a scan, or cannot fill the device alone.
            let _ = driver.on_loops("forkify-shared", &[], &[inner]).map(|_| nest(driver, inner));
        }
    }
    Ok(())
}

/// In a nest of short loops around a fork, moves the fork out of all but the first, before any is run with atomics.
fn open_window(driver: &mut Driver, inst: InstId) {
    let func = driver.entry();
    let is_short =
        |&inst: &InstId| func[inst].op == Op::For && func.as_int(func[inst].args[0]).is_some_and(|count| count <= 32);
    let nest = std::iter::successors(Some(inst), |&outer| sole_inner_loop(func, outer));
    for inner in nest.take_while(is_short).skip(1).collect::<Vec<_>>().into_iter().rev() {
        let _ = driver.on_loops("interchange", &[], &[inner]);
    }
}

/// Makes forks of what a remedy has freed.
fn settle(driver: &mut Driver, loops: &[InstId]) -> Outcome {
    driver.on_all(&["promote-elements"])?;
    driver.on_loops("forkify", &[], loops).map(drop)
}

fn is_short(func: &Function, fork: InstId) -> bool {
    const_counts(func, fork).is_some_and(|counts| counts.into_iter().fold(1, usize::saturating_mul) <= 64)
        && !is_in_fork(func, fork)
}

fn shares_with_other_rounds(func: &Function, fork: InstId) -> bool {
    func.holds(fork, |op| matches!(op, Op::Update(_) | Op::Prefix(_)))
}

/// Applies the first remedy that fits, and gives the loops to look at again.
fn remedy(driver: &mut Driver, inst: InstId) -> Outcome<Option<Vec<InstId>>> {
    let region = driver.entry()[inst].parent;
    let before: IdSet<InstId> = outermost_loops(driver.entry(), region).into_iter().collect();
    for name in [
        "interchange",
        "split-search",
        "split-picks",
        "carry-stores",
        "defer-claims",
        "store-running",
        "loop-fission",
        "forkify-shared",
        "order-scatter",
        "split-at-pivot",
    ] {
        if name == "loop-fission" && is_better_whole(driver, inst) {
            continue;
        }
        if driver.on_loops(name, &[], &[inst]).is_ok() {
            let mut made = outermost_loops(driver.entry(), region);
            made.retain(|other| *other == inst || !before.contains(other));
            return settle(driver, &made).map(|()| Some(made));
        }
    }
    Ok(None)
}

/// Whether the loop can be one fork with a scan or with atomics that its parts would need too.
fn is_better_whole(driver: &Driver, inst: InstId) -> bool {
    let func = driver.entry();
    let allowed = Allowed::all(driver.target);
    let mut writes = all_accesses(func, &[inst]).filter(|access| access.mode.writes());
    let is_regular = |index: &ValueId| func.def_inst(*index).is_none();
    prove(func, inst, allowed).is_ok()
        && (!func[inst].results.is_empty() || writes.all(|access| !access.indices.iter().all(is_regular)))
}

/// Takes the matrix products out of the forks that compute them a row at a time.
pub fn store_products(driver: &mut Driver) -> Outcome {
    let func = driver.entry();
    let mut forks = outermost_forks(func, func.body);
    forks.retain(|&fork| !is_settled(func, fork) && !find_products(func, fork, LEAST_TERMS).is_empty());
    forks.iter().try_for_each(|&fork| driver.on_loops("store-products", &[Int(LEAST_TERMS)], &[fork]).map(drop))?;
    if forks.is_empty() { Ok(()) } else { driver.on_all(&["clean-up", "fork-coalesce"]) }
}

/// Splits the forks that run a pipeline on each row or image into their stages.
pub fn distribute(driver: &mut Driver) -> Outcome {
    loop {
        let func = driver.entry();
        let mut forks = outermost_forks(func, func.body);
        forks.retain(|&fork| !is_settled(func, fork) && distribute::stages(func, fork).is_some());
        if forks.is_empty() {
            return Ok(());
        }
        forks.into_iter().try_for_each(|fork| driver.on_loops("distribute", &[], &[fork]).map(drop))?;
        driver.on_all(&["clean-up", "fork-coalesce"])?;
    }
}
