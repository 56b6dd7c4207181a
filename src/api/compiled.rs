//! A program compiled for one target, and what can be said of it.

use std::fmt;
use std::sync::Arc;

use super::scheduling::Scheduling;
use super::{Counts, Error, ErrorKind, Flow, PrivateArray, Result, SequentialLoop, entry_scalars, with_deep_stack};
use crate::check::Checked;
use crate::diagnostic::Diagnostic;
use crate::interpret::{Cause, Fault};
use crate::ir::{FastMap, InstId, Op};
use crate::plan::{Binding, Plan};
use crate::source::{Position, Sources};
use crate::target::Target;
use crate::{emit, interpret, pipeline, report, vulkan};

const SAMPLED_GROUPS: u32 = 127;
/// On arrays of zeros, a loop that the data ends may never end.
const SAMPLING_FUEL: u64 = 1 << 30;

/// What [`Program::compile`](crate::Program::compile) gives: a plan, and how it came about.
///
/// ```
/// let program = tine::Program::from_source("pub fn squares<n>() -> i32[n] { [for i in 0..n => i * i] }")?;
/// let compiled = program.compile(&tine::Target::portable(), &[])?;
/// let binding = program.signature().bind(&[("n", 100_000.into())])?;
/// assert_eq!(compiled.plan().summarize(&binding)?.dispatches, 1);
/// assert!(compiled.sequential_loops(&binding)?.is_empty());
/// # Ok::<(), tine::Error>(())
/// ```
pub struct Compiled {
    plan: Plan,
    kernel_places: FastMap<InstId, usize>,
    stages: pipeline::Compiled,
    target: Target,
    sources: Arc<Sources>,
    checked: Arc<Checked>,
    scheduling: Arc<Scheduling>,
}

impl Compiled {
    pub(super) fn new(
        checked: &Arc<Checked>,
        scheduling: &Arc<Scheduling>,
        sources: &Arc<Sources>,
        target: &Target,
    ) -> Result<Compiled> {
        // The emitter makes no decision, and refuses only what the target lacks.
        let unsupported = |error| Error::located(ErrorKind::Unsupported, vec![error], sources);
        with_deep_stack(|| {
            let stages = scheduling.compile(checked.module.clone(), target, sources)?;
            let (plan, kernel_places) =
                emit::emit_with_places(&stages.module, &checked.signature, sources, target).map_err(unsupported)?;
            let (target, sources, checked, scheduling) =
                (target.clone(), sources.clone(), checked.clone(), scheduling.clone());
            Ok(Compiled { plan, kernel_places, stages, target, sources, checked, scheduling })
        })
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// A schedule that gives this plan and leaves nothing undecided: the given one, and the automatic scheduler's commands.
    pub fn schedule(&self) -> String {
        self.scheduling.listing(&self.stages.commands, &self.checked, &self.sources, &self.target, &self.plan)
    }

    /// The loops that stay sequential for these arguments, unless they are known to have at most 1,024 rounds.
    pub fn sequential_loops(&self, binding: &Binding) -> Result<Vec<SequentialLoop>> {
        let scalars = entry_scalars(&self.plan.signature, binding);
        with_deep_stack(|| Ok(report::sequential_loops(&self.stages, &self.target, &scalars)))
    }

    /// The kernels that these arguments run, with their places in the source and the arrays between them.
    pub fn flow(&self, binding: &Binding) -> Result<Flow> {
        let (module, scalars) = (&self.stages.module, entry_scalars(&self.plan.signature, binding));
        with_deep_stack(|| Ok(report::flow(&module.functions[module.entry], &self.kernel_places, &scalars)))
    }

    /// What became of the arrays that each invocation of the plan's kernel at this place indexes by data.
    pub fn private_arrays(&self, kernel: usize) -> &[PrivateArray] {
        let mut kernels = self.stages.private_arrays.iter();
        kernels.find(|(inst, _)| self.kernel_places.get(*inst) == Some(&kernel)).map_or(&[], |(_, arrays)| arrays)
    }

    /// Which loops the automatic scheduler fused, and why it stores the arrays that it does.
    pub fn decisions(&self) -> &[crate::Decision] {
        &self.stages.decisions
    }

    /// Estimates what each kernel of the plan does in one call, by interpreting a few workgroups of each dispatch on
    /// arrays of zeros. A kernel that is not dispatched has `None`.
    pub fn counts(&self, binding: &Binding) -> Result<Vec<Option<Counts>>> {
        let (module, scalars) = (&self.stages.module, entry_scalars(&self.plan.signature, binding));
        let sample = || interpret::sample_counts(module, &scalars, SAMPLED_GROUPS, Some(SAMPLING_FUEL));
        let counts = with_deep_stack(|| sample().map_err(|fault| self.sampling_error(fault)))?;
        let mut by_place = vec![None::<Counts>; self.plan.kernels.len()];
        for counts in counts {
            match &mut by_place[self.kernel_places[&counts.kernel]] {
                Some(total) => total.merge(counts),
                none => *none = Some(counts),
            }
        }
        Ok(by_place)
    }

    fn sampling_error(&self, fault: Fault) -> Error {
        if fault.cause != Cause::OutOfFuel {
            return Error::of_fault(fault, &self.sources);
        }
        let error = Diagnostic::error("cannot count what the kernels do: on arrays of zeros, they run too long");
        Error::located(ErrorKind::TooLarge, vec![error.label(fault.span, "")], &self.sources)
    }

    /// Adds the source line to an error from running this plan, which knows only the position of a failed check.
    pub fn locate(&self, error: vulkan::Error) -> Error {
        let vulkan::Error::Failed { failure, values } = &error else { return error.into() };
        let position = Some(Position { file: &failure.file, line: failure.line, column: failure.column });
        let func = &self.stages.module.functions[self.stages.module.entry];
        let mut checks = func.walk(func.body).map(|inst| &func[inst]).filter(|inst| {
            matches!(inst.op, Op::Check(_) | Op::Report(_)) && self.sources.position(inst.origin.span) == position
        });
        let Some(check) = checks.next() else { return error.into() };
        let diagnostic = Diagnostic::error(failure.reason.message(values)).label(check.origin.span, "");
        Error::located(ErrorKind::Failed, vec![diagnostic], &self.sources)
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Compiled(`{}` for {})", self.plan.signature, self.target.name)
    }
}
