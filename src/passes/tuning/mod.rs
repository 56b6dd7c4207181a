//! Optimisations of whole kernels, each of which a schedule or a target can switch off.

pub mod exits;
pub mod predicate;
pub mod private_arrays;
pub mod unswitch;

use crate::analysis::nests::launches;
use crate::ir::*;
use crate::target::{Optimisation, Target};

/// The label of code for which an optimisation is off. No label of a program has a hyphen.
fn off_label(optimisation: Optimisation) -> String {
    format!("no-{}", optimisation.name())
}

/// Switches an optimisation on or off for the kernels that any part of this loop ends up in.
pub fn switch(func: &mut Function, nest: InstId, optimisation: Optimisation, is_on: bool) {
    let label = off_label(optimisation);
    for inst in func.walk_insts(&[nest]).collect::<Vec<_>>() {
        let labels = &mut func[inst].origin.labels;
        labels.retain(|other| **other != *label);
        labels.extend((!is_on).then(|| label.as_str().into()));
    }
}

pub fn is_on(func: &Function, kernel: InstId, optimisation: Optimisation, target: &Target) -> bool {
    let label = off_label(optimisation);
    let is_off = |inst: InstId| func[inst].origin.labels.iter().any(|other| **other == *label);
    !target.skipped.contains(&optimisation) && !func.walk_insts(&[kernel]).any(is_off)
}

/// The kernels for which an optimisation is on.
pub fn kernels_with(func: &Function, optimisation: Optimisation, target: &Target) -> Vec<InstId> {
    launches(func, func.body).into_iter().filter(|&kernel| is_on(func, kernel, optimisation, target)).collect()
}
