//! Computes a stage inside the forks that sample it up or down, where their blocks then repeat little of it.

use super::decisions::Decisions;
use super::fusion::{forks_of, inline};
use super::stencils::INSTRUCTIONS_A_BYTE;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{cost, outermost_loops};
use crate::analysis::probe::Probe;
use crate::analysis::stage_graph::{Users, users};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::fusion::inline_stage::inlinable_loads;
use crate::schedule::Driver;

/// The block that a consumer is taken to get.
const BLOCK: [i32; 2] = [2, 4];
/// A consumer of more instructions would not get it.
const MAX_INLINED_COST: u32 = 640;

pub fn inline_resampled(driver: &mut Driver, decisions: &mut Decisions, region: RegionId) -> Outcome {
    let mut users = users(driver.entry());
    // From the last, since a stage that moves into a resampling fork makes that resample its sources.
    for fork in forks_of(driver.entry(), region).into_iter().rev() {
        if pays(driver.entry(), fork, &users) == Some(true) {
            inline(driver, decisions, fork, &mut users)?;
        }
    }
    Ok(())
}

/// The fork of the same region as `fork` that holds an access.
fn holder(func: &Function, fork: InstId, access: InstId) -> Option<InstId> {
    func.ancestors(access)
        .find(|&outer| func[outer].parent == func[fork].parent && matches!(func[outer].op, Op::Fork(_)))
}

fn pays(func: &Function, fork: InstId, users: &Users) -> Option<bool> {
    let (mut probe, written) = (Probe::new(func), written_by(func, fork));
    let iterations = probe.iterations(fork)?;
    let mut scale = |access: InstId| Some(probe.iterations(holder(func, fork, access)?)? / iterations);
    let is_same_size = |scale: f64| (0.75..1.5).contains(&scale);
    let mut accesses = written.iter().flat_map(|array| &users[array]);
    accesses.any(|&access| scale(access).is_some_and(|scale| !is_same_size(scale))).then_some(())?;

    // A source that this fork could have been fused with is stored in its place.
    let sources: FastSet<ValueId> =
        all_accesses(func, &[fork]).filter(|at| at.mode.reads()).map(|at| at.array).collect();
    let mut is_fusible = |array: &&ValueId| {
        func.array(**array).is_some_and(|decl| decl.storage == Storage::Local)
            && users[*array].iter().all(|&access| scale(access).is_some_and(is_same_size))
    };
    let bytes = |array: &ValueId| func.ty(*array).bytes() as f64;
    let stored: f64 = all_accesses(func, &[fork]).filter(|at| at.mode.writes()).map(|at| bytes(&at.array)).sum();
    let saved =
        2.0 * INSTRUCTIONS_A_BYTE * (stored - sources.iter().filter(&mut is_fusible).map(bytes).sum::<f64>()).max(0.0);

    let mut consumers = FastMap::<InstId, Vec<InstId>>::default();
    for (load, ..) in inlinable_loads(func, fork, users)? {
        consumers.entry(holder(func, fork, load)?).or_default().push(load);
    }
    let channels = all_accesses(func, &[fork]).filter(|at| at.mode.writes()).count().max(1) as u32;
    // Blocks share their index arithmetic, so only the rest counts.
    let is_on_data = |&inst: &InstId| {
        func[inst].results.first().is_some_and(|&value| func.ty(value) != Scalar::I32) || func[inst].op == Op::Load
    };
    let work: u32 = func.walk(func.body_of(fork)).filter(is_on_data).map(|inst| func[inst].op.cost()).sum();
    let mut repeats = 0.0;
    for (consumer, loads) in consumers {
        let inlined = cost(func, consumer) + loads.len() as u32 * work / channels;
        (inlined <= MAX_INLINED_COST && outermost_loops(func, func.body_of(consumer)).is_empty()).then_some(())?;
        let each = probe.distinct(consumer, &loads, &BLOCK);
        repeats += each * probe.iterations(consumer)? / iterations / f64::from(channels);
    }
    Some((repeats - 1.0) * f64::from(work) <= saved)
}
