//! Decides which forks run as one, so that what passes between them is never stored.

use super::decisions::Decisions;
use super::mapping::runs_along_rows;
use super::time_steps::unroll_time_steps;
use super::{resampling, stencils};
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{as_fork, cost, counts, is_in_fork, is_settled, outermost_forks, outermost_loops};
use crate::analysis::stage_graph::{Users, add_users, users};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::forks::distribute::is_recurrence;
use crate::passes::fusion::inline_stage::inlinable_loads;
use crate::passes::fusion::merge::{can_merge, merge};
use crate::passes::shapes::contraction::contraction;
use crate::schedule::Driver;

/// A fork this cheap is a conversion or a change of layout, which costs less to repeat than to store.
const TRIVIAL_COST: u32 = 4;
/// One this cheap may be repeated a few times, as upsampling does.
const LIGHT_COST: u32 = 64;
/// A fork of more instructions is bound by them and not by memory. The limit also keeps merging linear.
const MAX_MERGED_COST: u32 = 4096;
/// A fork at the end of a chain of so many merges waits for the next sweep. Long chains then merge as a tree, and not
/// by taking in one fork after another, each of which would have all the earlier ones read again.
const MERGES_A_SWEEP: u32 = 16;
/// How many later forks are tried as partners of one, which keeps the search linear.
const NEIGHBOURS: usize = 8;

pub fn fuse(driver: &mut Driver, decisions: &mut Decisions) -> Outcome {
    for region in host_regions(driver.entry(), driver.entry().body) {
        merge_into_consumers(driver, decisions, region)?;
        resampling::inline_resampled(driver, decisions, region)?;
    }
    merge_within_forks(driver)?;
    driver.on_all(&["clean-up"])?;
    if unroll_time_steps(driver, decisions)? {
        driver.on_all(&["rename-arrays", "remove-copies", "clean-up", "hoist"])?;
    }
    for region in host_regions(driver.entry(), driver.entry().body) {
        stencils::fuse_stencils(driver, decisions, region)?;
        merge_neighbours(driver, decisions, region);
    }
    driver.on_all(&["clean-up", "hoist"])
}

/// This region and those in it that the host runs.
pub fn host_regions(func: &Function, region: RegionId) -> Vec<RegionId> {
    let steering =
        func[region].insts.iter().filter(|&&inst| !func[inst].op.is_parallel() && func.holds(inst, Op::is_parallel));
    steering
        .flat_map(|&inst| &func[inst].regions)
        .flat_map(|&inner| host_regions(func, inner))
        .chain([region])
        .collect()
}

pub fn forks_of(func: &Function, region: RegionId) -> Vec<InstId> {
    let is_free = |&inst: &InstId| as_fork(func, inst).is_some_and(|fork| fork.mapping == Mapping::Undecided);
    func[region].insts.iter().copied().filter(is_free).collect()
}

/// Moves each fork into its only consumer if their iterations pair up, or into all of them if it is cheap enough.
pub fn merge_into_consumers(driver: &mut Driver, decisions: &mut Decisions, region: RegionId) -> Outcome {
    let mut forks = forks_of(driver.entry(), region);
    while !forks.is_empty() {
        forks = sweep_into_consumers(driver, decisions, forks)?;
    }
    Ok(())
}

/// Gives the forks that must wait.
fn sweep_into_consumers(driver: &mut Driver, decisions: &mut Decisions, forks: Vec<InstId>) -> Outcome<Vec<InstId>> {
    let (mut users, mut merges, mut waiting) = (users(driver.entry()), SideTable::<InstId, u32>::default(), Vec::new());
    for fork in forks {
        if merges[fork] == MERGES_A_SWEEP {
            waiting.push(fork);
            continue;
        }
        let func = driver.entry();
        let others = other_users(func, fork, &users);
        let sole = others.first().copied().flatten().filter(|_| others.len() == 1);
        if sole.is_some_and(|consumer| prolongs(func, fork, consumer)) {
            continue;
        }
        if let Some(consumer) = sole.filter(|&consumer| should_merge(func, fork, consumer)) {
            decisions.fuse(driver, "fork-fuse", &[], &[fork, consumer])?;
            merges[consumer] = merges[consumer].max(merges[fork] + 1);
        } else if should_inline(func, fork, &users) {
            inline(driver, decisions, fork, &mut users)?;
        }
    }
    Ok(waiting)
}

/// What else in the fork's region touches the arrays that it writes. `None` stands for all that is outside.
fn other_users(func: &Function, fork: InstId, users: &Users) -> FastSet<Option<InstId>> {
    let accesses = written_by(func, fork).into_iter().flat_map(|array| users[&array].iter().copied());
    let holder = |user: InstId| {
        std::iter::once(user).chain(func.ancestors(user)).find(|&outer| func[outer].parent == func[fork].parent)
    };
    accesses.map(holder).filter(|&other| other != Some(fork)).collect()
}

/// Inlines a stage, and keeps the users of its sources right.
pub fn inline(driver: &mut Driver, decisions: &mut Decisions, fork: InstId, users: &mut Users) -> Outcome {
    let func = driver.entry();
    let consumers = Vec::from_iter(other_users(func, fork, users).into_iter().flatten());
    let old: FastSet<InstId> = all_accesses(func, &consumers).map(|access| access.inst).collect();
    all_accesses(func, &[fork]).for_each(|access| users[&access.array].retain(|&user| user != access.inst));
    decisions.fuse(driver, "inline-stage", &[], &[fork])?;
    add_users(users, all_accesses(driver.entry(), &consumers).filter(|access| !old.contains(&access.inst)));
    Ok(())
}

/// Merges all the forks that share a temporary of one iteration of an outer fork, where that does away with it.
fn merge_within_forks(driver: &mut Driver) -> Outcome {
    let func = driver.entry();
    let outer = outermost_forks(func, func.body).into_iter().filter(|&fork| !is_settled(func, fork));
    let declarations = outer.flat_map(|fork| &func[func.body_of(fork)].insts);
    let is_large =
        |&&inst: &&InstId| matches!(func[inst].op, Op::Array(_)) && func.const_shape(func[inst].results[0]).is_none();
    for declaration in declarations.filter(is_large).copied().collect::<Vec<_>>() {
        let func = driver.entry();
        let array = func[declaration].results[0];
        let touches = |&inst: &InstId| all_accesses(func, &[inst]).any(|access| access.array == array);
        let forks: Vec<InstId> = func[func[declaration].parent].insts.iter().copied().filter(touches).collect();
        let is_flat =
            |&inst: &InstId| as_fork(func, inst).is_some() && func[inst].args.len() == func[inst].results.len() + 1;
        if (2..=NEIGHBOURS).contains(&forks.len())
            && forks.iter().all(is_flat)
            && can_merge(func, forks[0], forks[1]).is_ok()
        {
            // A later pair can be judged only once the earlier ones are merged.
            let mut trial = func.clone();
            if forks.windows(2).all(|pair| merge(&mut trial, pair[0], pair[1]).is_ok()) {
                forks.windows(2).try_for_each(|pair| driver.on_loops("fork-fuse", &[], pair).map(drop))?;
            }
        }
    }
    Ok(())
}

/// Whether moving a fork past others to its consumer would keep more arrays waiting than it saves.
fn prolongs(func: &Function, fork: InstId, consumer: InstId) -> bool {
    let is_temporary = |array: &ValueId| func.array(*array).is_some_and(|decl| decl.storage == Storage::Local);
    let read = all_accesses(func, &[fork]).filter(|access| access.mode.reads()).map(|access| access.array);
    let between =
        || func[func[fork].parent].insts.get(func.place_of(fork) + 1..func.place_of(consumer)).unwrap_or_default();
    read.filter(is_temporary).collect::<FastSet<_>>().len() > written_by(func, fork).len()
        && between().iter().any(|&inst| func[inst].op.is_loop())
}

/// Forks of unequal rank merge only if both run along rows, or the wider would lose its parallelism.
fn should_merge(func: &Function, first: InstId, second: InstId) -> bool {
    let along = |fork: InstId, rank: usize| -> FastSet<Values> {
        let extra = Values::from(&counts(func, fork)[rank..]);
        let inner = outermost_loops(func, func.body_of(fork)).into_iter().map(|inner| counts(func, inner));
        if extra.is_empty() { inner.collect() } else { [extra].into_iter().collect() }
    };
    as_fork(func, second).is_some()
        && cost(func, first) + cost(func, second) <= MAX_MERGED_COST
        && can_merge(func, first, second).is_ok_and(|rank| {
            let (ours, theirs) = (along(first, rank), along(second, rank));
            let is_flat = |fork| counts(func, fork).len() == rank;
            // A reduction would keep the other fork's loop from being tiled.
            let reduces = |fork: InstId| !func[fork].results.is_empty();
            // A reduction down the columns is cut into shares, for which it must be alone.
            let runs_down = |fork: InstId| {
                let mut inner = outermost_loops(func, func.body_of(fork)).into_iter();
                inner.any(|inner| {
                    as_fork(func, inner).is_some_and(|_| reduces(inner) && !runs_along_rows(func, fork, inner))
                })
            };
            let suit_each_other =
                || !(is_flat(first) && is_flat(second) && (rank > 1 || runs_down(first) && runs_down(second)));
            // A product that gave up a dimension could not be tiled.
            let stays_tiled = |fork: InstId| contraction(func, fork).is_none();
            // Every invocation that shared the wider fork's row would repeat the other's recurrence.
            let recurs = |fork: InstId| func[func.body_of(fork)].insts.iter().any(|&inner| is_recurrence(func, inner));
            let stays_wide = |fork: InstId, other: InstId| is_flat(fork) || stays_tiled(fork) && !recurs(other);
            ours == theirs
                && (ours.is_empty() || suit_each_other())
                && stays_wide(first, second)
                && stays_wide(second, first)
                || is_flat(first) && is_flat(second) && theirs.is_empty() && !reduces(second)
        })
}

fn should_inline(func: &Function, fork: InstId, users: &Users) -> bool {
    let is_own = |&inst: &InstId| !matches!(func[inst].op, Op::Store);
    let work: u32 = func.walk(func.body_of(fork)).filter(is_own).map(|inst| func[inst].op.cost()).sum();
    let channels = all_accesses(func, &[fork]).filter(|access| access.mode.writes()).count().max(1) as u32;
    let sources = all_accesses(func, &[fork]).filter(|access| access.mode.reads()).count() as u32;
    if work > LIGHT_COST * channels {
        return false;
    }
    inlinable_loads(func, fork, users).is_some_and(|loads| {
        // Within more loops than it has dimensions, a load is probably repeated for each element.
        let depth = |load: InstId| {
            func.ancestors(load)
                .filter(|&outer| func[outer].op.is_loop())
                .map(|outer| counts(func, outer).len().max(1))
                .sum::<usize>()
        };
        let is_once =
            loads.len() as u32 <= channels && loads.iter().all(|load| depth(load.0) <= counts(func, fork).len());
        let is_repeated = |load: InstId| {
            func.ancestors(load)
                .take_while(|&outer| Some(outer) != func[func[fork].parent].owner)
                .any(|outer| matches!(func[outer].op, Op::For | Op::While) && !is_in_fork(func, outer))
        };
        // A table is small, and is looked up far more often than it has elements.
        let is_looked_up = loads.iter().any(|load| func.const_shape(load.2.array).is_some());
        let is_light =
            is_once && work <= LIGHT_COST * channels && !is_looked_up && !loads.iter().any(|load| is_repeated(load.0));
        is_light || work <= TRIVIAL_COST * channels && sources <= channels
    })
}

/// Merges forks that read the same arrays, or each other's, at their own positions.
fn merge_neighbours(driver: &mut Driver, decisions: &mut Decisions, region: RegionId) {
    let forks = forks_of(driver.entry(), region);
    for (place, &fork) in forks.iter().enumerate() {
        let func = driver.entry();
        let is_large =
            |&array: &ValueId| func.const_shape(array).is_none_or(|shape| shape.iter().product::<usize>() > 4096);
        let touched: FastSet<ValueId> =
            all_accesses(func, &[fork]).map(|access| access.array).filter(is_large).collect();
        let is_partner = |&&other: &&InstId| {
            all_accesses(func, &[other]).any(|access| touched.contains(&access.array))
                && should_merge(func, fork, other)
        };
        if let Some(&partner) = forks[place + 1..].iter().take(NEIGHBOURS).find(is_partner) {
            let _ = decisions.fuse(driver, "fork-fuse", &[], &[fork, partner]);
        }
    }
}
