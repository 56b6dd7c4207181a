//! The order of the passes.

use crate::auto;
use crate::diagnostic::Diagnostic;
use crate::ir::{FastMap, Function, InstId, Module, verify};
use crate::passes::forks::expand_copies::expand_copies;
use crate::passes::kernel::*;
use crate::passes::scalar::{clean_up, copies, dce, hoist, inline, mem2reg, strength};
use crate::passes::tuning::private_arrays::{PrivateArray, promote_private_arrays};
use crate::passes::tuning::{exits, predicate, unswitch};
use crate::passes::{lanes, memory, numbers};
use crate::schedule::{Command, Driver, Remark, Schedule};
use crate::target::Target;

pub struct Compiled {
    /// Ready for the emitter.
    pub module: Module,
    /// As the schedule left it, with forks and no kernels.
    pub scheduled: Module,
    /// What was applied after the given schedule.
    pub commands: Vec<Command>,
    /// By kernel.
    pub private_arrays: FastMap<InstId, Vec<PrivateArray>>,
    pub decisions: Vec<auto::Decision>,
}

type Step = (&'static str, fn(&mut Function, &Target));

/// What makes kernels of scheduled code, whoever scheduled it.
#[rustfmt::skip]
const TO_KERNELS: &[Step] = &[
    ("expand-copies", |func, _| _ = expand_copies(func)),
    ("settle-mappings", spread::settle_mappings),
    ("isolate", |func, _| isolate::isolate_device_code(func)),
    ("dce", |func, _| _ = dce::remove_dead_code(func)),
    // Lengths must be outside the forks, and so must counts for the host to know them.
    ("hoist", |func, _| _ = hoist::hoist_invariants(func)),
    ("resume", resume::resume_long_loops),
    // Before the checks, so that a load whose check failed in an earlier kernel is guarded.
    ("sink", |func, _| sink::sink_into_forks(func)),
    ("checks", |func, _| checks::lower_checks(func)),
    ("spread", spread::spread_forks),
    ("sink", |func, _| sink::sink_into_forks(func)),
    ("dce", |func, _| _ = dce::remove_dead_code(func)),
    ("merge", |func, _| sink::merge_single_groups(func)),
    ("groups", groups::make_kernels),
    ("clean-up", |func, _| _ = clean_up(func)),
];

/// What brings kernels down to the instructions that the emitter takes, once their private arrays are settled.
#[rustfmt::skip]
const IN_KERNELS: &[Step] = &[
    // Before the accesses are combined, since a branch keeps them apart.
    ("branches", |func, target| {
        _ = (unswitch::unswitch(func, target) | predicate::predicate_divergent(func, target)) && clean_up(func);
    }),
    ("exits", |func, target| _ = exits::unroll_exits(func, target)),
    ("memory", memory::lower),
    ("clean-up", |func, _| _ = clean_up(func)),
    ("lanes", lanes::pack_lanes),
    ("hoist", |func, _| _ = hoist::hoist_invariants(func)),
    ("strength", |func, _| _ = strength::reduce_strength(func)),
    ("numbers", numbers::lower),
];

/// Makes a module quicker to interpret. No check goes unless it is proved to pass, and no float is regrouped.
pub fn for_interpreter(module: &mut Module) {
    // A program that is too large to inline still runs.
    if inline::inline_all(module, |func| _ = mem2reg::promote(func)).is_ok() {
        let func = &mut module.functions[module.entry];
        clean_up(func);
        copies::remove_copies(func);
        hoist::hoist_invariants(func);
    }
}

/// Compiles with the automatic schedule.
pub fn compile(module: Module, target: &Target) -> Result<Compiled, Diagnostic> {
    compile_with(module, target, &Schedule::default(), &mut Vec::new())
}

/// The automatic scheduler finishes what the schedule leaves. What that says is added to `remarks`, even if it fails.
pub fn compile_with(
    mut module: Module,
    target: &Target,
    schedule: &Schedule,
    remarks: &mut Vec<Remark>,
) -> Result<Compiled, Diagnostic> {
    let mut driver = Driver::new(&mut module, target);
    let is_partial = schedule.run(&mut driver);
    remarks.append(&mut driver.remarks);
    let mut decisions = Vec::new();
    if is_partial? {
        decisions = auto::schedule(&mut driver)?;
        driver.on_all(&["map-rest"])?;
    }
    let (commands, scheduled) = (driver.applied, module.clone());
    let private_arrays = lower(&mut module, target);
    Ok(Compiled { module, scheduled, commands, decisions, private_arrays })
}

/// Needs all calls inlined. Says what became of each kernel's private arrays.
pub fn lower(module: &mut Module, target: &Target) -> FastMap<InstId, Vec<PrivateArray>> {
    run_steps(module, TO_KERNELS, target);
    let private_arrays = promote_private_arrays(&mut module.functions[module.entry], target);
    debug_verify(module, "private-arrays");
    run_steps(module, IN_KERNELS, target);
    private_arrays
}

fn run_steps(module: &mut Module, steps: &[Step], target: &Target) {
    for (name, pass) in steps {
        pass(&mut module.functions[module.entry], target);
        debug_verify(module, name);
    }
}

/// In a build with debug assertions or for fuzzing, panics if a pass broke an invariant.
pub fn debug_verify(module: &Module, pass: &str) {
    if cfg!(any(debug_assertions, fuzzing))
        && let Err(fault) = verify(module)
    {
        panic!("after `{pass}`: {fault}\n{module}");
    }
}
