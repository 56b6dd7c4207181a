//! Unrolls the loops that only repeat a graph of stages, so that several steps can share one pass over memory.

use super::decisions::Decisions;
use super::fusion::{forks_of, host_regions};
use super::stencils::traffic;
use crate::analysis::effects::{all_accesses, is_constant};
use crate::analysis::nests::{as_fork, is_settled};
use crate::analysis::stage::Stage;
use crate::analysis::stage_graph::{StageGraph, Users, users};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::fusion::time_steps::repeated_loop;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;

/// How many instructions the unrolled steps may take together, or more if their traffic would still take half as long.
const WORK: f64 = 256.0;

/// Says whether there were any.
pub fn unroll_time_steps(driver: &mut Driver, decisions: &mut Decisions) -> Outcome<bool> {
    let (func, users) = (driver.entry(), users(driver.entry()));
    let loops = host_regions(func, func.body).into_iter().filter_map(|region| func[region].owner);
    let chosen: Vec<(InstId, i32)> =
        loops.filter_map(|inst| Some((inst, affordable_steps(func, inst, &users)?))).collect();
    for &(mut inst, steps) in &chosen {
        let outer = driver.entry().ancestors(inst).next();
        if let Some(outer) = outer.filter(|&outer| repeated_loop(driver.entry(), outer) == Some(inst)) {
            inst = driver.on_loops("collapse", &[], &[outer])?[0];
        }
        let rounds = driver.entry().as_int(driver.entry()[inst].args[0]).unwrap_or(i128::MAX);
        if let Some(factor) = [8, 4, 2].into_iter().find(|&factor| factor <= steps && i128::from(factor) <= rounds) {
            decisions.fuse(driver, "unroll-by", &[Int(factor)], &[inst])?;
        }
    }
    Ok(!chosen.is_empty())
}

/// How many rounds of a loop one kernel should run, if that is several.
fn affordable_steps(func: &Function, inst: InstId, users: &Users) -> Option<i32> {
    let is_step = |&inst: &InstId| {
        func[inst].op.is_pure()
            || matches!(func[inst].op, Op::Array(_) | Op::Copy)
            || func[inst].op == Op::Load && func.array(func[inst].args[0]).is_some_and(is_constant)
            || as_fork(func, inst).is_some_and(|fork| fork.reduces.is_empty())
    };
    (func.is_counted(inst) && !is_settled(func, inst) && func[func.body_of(inst)].insts.iter().all(is_step))
        .then_some(())?;
    let stages: Vec<Stage> =
        forks_of(func, func.body_of(inst)).into_iter().map(|fork| Stage::of(func, fork)).collect::<Option<_>>()?;
    let graph = StageGraph::new(func, stages.iter().collect(), users)?;
    // A step that reads the last one far from its own position could not share its kernel.
    let carried: FastSet<ValueId> = func[func.body_of(inst)]
        .insts
        .iter()
        .filter(|&&copy| func[copy].op == Op::Copy)
        .map(|&copy| func[copy].args[0])
        .collect();
    let is_near = |stage: &Stage| {
        all_accesses(func, &[stage.fork])
            .all(|at| at.mode.writes() || !carried.contains(&at.array) || stage.reach.extents.contains_key(&at.array))
    };
    stages.iter().all(is_near).then_some(())?;
    let work: u32 = stages.iter().map(|stage| stage.cost + 8).sum();
    Some((WORK.max(2.0 * traffic(func, &graph)) / f64::from(work)) as i32).filter(|&steps| steps > 1)
}
