//! The `gpu` command marks code. When the schedule ends, the forks of that code get their mappings.

use std::sync::Arc;

use super::Driver;
use super::driver::Effect;
use super::selection::Part;
use crate::analysis::nests::{PLACED, as_fork, counts, outermost_forks, prefixes};
use crate::ir::*;
use crate::passes::forks::reshape::merge_dimensions;
use crate::passes::kernel::spread::default_mapping;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

/// Starts the label of the `gpu` command whose number follows.
const MARK: &str = "#gpu";

pub fn mark(driver: &mut Driver, parts: &[Part]) -> Outcome<Effect> {
    let label: Arc<str> = format!("{MARK}{}", driver.gpu_steps.len()).into();
    driver.gpu_steps.push(driver.step);
    for part in parts {
        driver.is_entry_placed |= part.is_whole && part.function == driver.module.entry;
        let func = &mut driver.module.functions[part.function];
        for inst in func.walk_insts(&part.insts).collect::<Vec<_>>() {
            let Inst { op, origin, .. } = &mut func[inst];
            if !op.is_pure() && !origin.labels.iter().any(|label| label.starts_with(MARK)) {
                origin.labels.push(label.clone());
            }
        }
    }
    Ok(Effect { found: !parts.is_empty(), ..Effect::of(true) })
}

/// Maps the marked forks of the entry, which has no calls, and labels all its marked loops as placed.
pub fn place(driver: &mut Driver) -> Outcome {
    let func = &mut driver.module.functions[driver.module.entry];
    let step_of = |func: &Function, inst: InstId| {
        let mut labels = std::iter::once(inst).chain(func.ancestors(inst)).flat_map(|at| &func[at].origin.labels);
        labels.find_map(|label| driver.gpu_steps.get(label.strip_prefix(MARK)?.parse::<usize>().ok()?).copied())
    };
    for fork in outermost_forks(func, func.body) {
        // A fork around marked loops cannot be reshaped either.
        let step =
            func.walk_insts(&[fork]).filter(|&inst| func[inst].op.is_loop()).find_map(|inst| step_of(func, inst));
        if let Some(step) = step
            && as_fork(func, fork).is_some_and(|fork| fork.mapping == Mapping::Undecided)
        {
            let mapping = mapping(func, fork, driver.target).map_err(|mut error| {
                error.labels.insert(0, (step, "it is made a kernel here".into()));
                error
            })?;
            func[fork].op = Op::Fork(Fork { mapping, ..as_fork(func, fork).expect("it is a fork").clone() });
        }
    }
    let is_marked = |&inst: &InstId| func[inst].op.is_loop() && step_of(func, inst).is_some();
    for inst in func.walk(func.body).filter(is_marked).collect::<Vec<_>>() {
        func[inst].origin.labels.push(PLACED.into());
    }
    Ok(())
}

fn mapping(func: &mut Function, fork: InstId, target: &Target) -> Outcome<Mapping> {
    let (inner, usual) = (outermost_forks(func, func.body_of(fork)), target.group_size(256));
    if inner.is_empty() && func[fork].results.is_empty() {
        return Ok(default_mapping(func, fork, target));
    }
    let mut size = if inner.is_empty() { usual } else { 1 };
    for inst in inner {
        let mut lengths = counts(func, inst).into_iter().map(|count| func.as_int(count));
        let Some(wanted) = lengths.try_fold(1i128, |all, length| Some(all.saturating_mul(length?.max(0)))) else {
            size = size.max(usual);
            continue;
        };
        let most = target.capabilities.max_group_size;
        if wanted > most.into() {
            let why = format!("a group of {wanted} invocations is more than the {most} that the device allows");
            return Err(refusal(func, inst, &why).help("`fork-tile` and `fork-split` it, or `unforkify` it"));
        }
        // Invocations share only the last dimension.
        if prefixes(func, inst).is_empty() {
            merge_dimensions(func, inst)?;
        }
        size = size.max(wanted as u32);
    }
    Ok(Mapping::Groups { size })
}
