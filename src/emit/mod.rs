//! Turns lowered IR into a plan: the host's code into steps, and each kernel into a SPIR-V module.
//!
//! It needs `memory::lower` and `numbers::lower` to have run, and changes nothing about what the program computes.

mod buffers;
mod dispatch;
mod expr;
mod host;
mod interface;
mod kernel;

use tine_vulkan::plan::{Failure, Plan, Reason, Signature};

use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::source::{Sources, Span};
use crate::target::Target;

/// Fails only if a kernel computes with a 64-bit type that the target lacks, or is past a limit of SPIR-V.
pub fn emit(module: &Module, signature: &Signature, sources: &Sources, target: &Target) -> Result<Plan, Diagnostic> {
    emit_with_places(module, signature, sources, target).map(|(plan, _)| plan)
}

/// As [`emit`], with the place in the plan of each kernel instruction. Those with the same code share one.
pub fn emit_with_places(
    module: &Module,
    signature: &Signature,
    sources: &Sources,
    target: &Target,
) -> Result<(Plan, FastMap<InstId, usize>), Diagnostic> {
    let func = &module.functions[module.entry];
    let mut host = host::Host::new(func, target);
    let (inputs, outputs) = host.entry(signature)?;
    let plan = Plan {
        signature: signature.clone(),
        target: target.name.clone(),
        cuts_loops: target.capabilities.cuts_loops,
        var_count: host.var_count,
        buffer_count: host.buffers.count,
        inputs,
        outputs,
        status: host.buffers.status,
        tables: host.buffers.into_tables(),
        kernels: host.kernels.into_values().collect(),
        failures: host.failures.locate(sources),
        steps: host.steps,
    };
    Ok((plan, host.kernel_places))
}

/// The ways in which the plan can fail, each once.
#[derive(Default)]
struct Failures(FastSet<(Span, Reason)>);

impl Failures {
    /// Gives the failure's place in the plan.
    fn add(&mut self, span: Span, reason: Reason) -> u32 {
        self.0.insert_full((span, reason)).0 as u32
    }

    /// Adds the failure of a `Check` or a `Report`.
    fn add_check(&mut self, func: &Function, inst: InstId, check: &Check) -> u32 {
        let reason = match check {
            Check::Bounds => Reason::OutOfBounds(func.ty(func[inst].args[0])),
            Check::Divisor => Reason::DivisionByZero,
            Check::Length(spelling) => Reason::BadLength(spelling.to_string()),
            Check::Assert(message) => Reason::Message(message.to_string()),
        };
        self.add(func[inst].origin.span, reason)
    }

    fn locate(self, sources: &Sources) -> Vec<Failure> {
        let locate = |(span, reason)| {
            let (file, line, column) = sources.position(span).map_or(("", 0, 0), |at| (at.file, at.line, at.column));
            Failure { file: file.into(), line, column, reason }
        };
        self.0.into_iter().map(locate).collect()
    }
}

/// The operands of a check that its message shows.
fn shown_operands<'f>(check: &Check, operands: &'f [ValueId]) -> &'f [ValueId] {
    if matches!(check, Check::Bounds | Check::Length(_)) { operands } else { &[] }
}
