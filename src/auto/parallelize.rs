//! Works on the loops that are not forks as they stand, with the cheapest remedies first.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::{is_in_fork, outermost_loops, sole_inner_loop};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::schedule::Driver;

pub fn parallelize(driver: &mut Driver) -> Outcome {
    within(driver, driver.entry().body)
}

fn within(driver: &mut Driver, region: RegionId) -> Outcome {
    outermost_loops(driver.entry(), region).into_iter().try_for_each(|inst| nest(driver, inst))
}

/// Makes what forks it can of one nest.
pub fn nest(driver: &mut Driver, inst: InstId) -> Outcome {
    if driver.entry()[inst].op == Op::For
        && let Some(made) = remedy(driver, inst)?
    {
        return made.into_iter().try_for_each(|inst| nest(driver, inst));
    }
    let func = driver.entry();
    let body = func.body_of(inst);
    if !matches!(func[inst].op, Op::Fork(_)) {
        return if is_in_fork(func, inst) { Ok(()) } else { within(driver, body) };
    }
    for inner in outermost_loops(func, body) {
        let func = driver.entry();
        if matches!(func[inner].op, Op::Fork(_)) {
            nest(driver, inner)?;
        } else if let Ok(moved) = driver.on_loops("interchange", &[], &[inner]) {
            settle(driver, &moved)?;
            nest(driver, moved[0])?;
        } else if driver.on_loops("carry-stores", &[], &[inner]).is_ok() {
            // It is now a plain recurrence, or a scan that a group can share if the fork has few iterations.
        } else if sole_inner_loop(driver.entry(), inst) == Some(inner) && shares_with_other_rounds(driver.entry(), inst)
        {
            // The outer fork already pays for atomics or a scan, so the inner loop may as well join it.
            let _ = driver.on_loops("forkify-shared", &[], &[inner]).map(|_| nest(driver, inner));
        }
    }
    Ok(())
}

/// Makes forks of what a remedy has freed.
fn settle(driver: &mut Driver, loops: &[InstId]) -> Outcome {
    driver.on_all(&["promote-elements"])?;
    driver.on_loops("forkify", &[], loops).map(drop)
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
        "loop-fission",
        "forkify-shared",
        "order-scatter",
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
