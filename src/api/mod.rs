//! The public interface, which `lib.rs` exports.

mod cache;
mod compiled;
mod compiler;
mod device;
mod embed;
mod error;
mod program;
mod scheduling;
mod speed;

pub use self::compiled::Compiled;
pub use self::compiler::{Compiler, Stage};
pub use self::device::Device;
pub use self::embed::{Embedding, embed};
pub use self::error::{Error, ErrorKind, Result};
pub use self::program::Program;
pub use self::speed::copy_speed;
use crate::Scalar;
use crate::diagnostic::Diagnostic;
pub use crate::interpret::Counts;
use crate::ir::{self, Const};
pub use crate::passes::tuning::private_arrays::PrivateArray;
use crate::plan::{Binding, Signature};
pub use crate::report::{ArrayUse, Flow, FlowArray, FlowStep, Role, SequentialLoop, Work};
pub use crate::schedule::Remark;

/// Passes and the interpreter recurse into regions. This holds the deepest nesting that the limits allow.
const STACK_BYTES: usize = 256 << 20;

/// Runs `work` on a thread of its own, so that no program overflows the caller's stack.
#[doc(hidden)]
pub fn with_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work) {
        Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        Err(cause) => {
            Err(Error::new(ErrorKind::TooLarge, Diagnostic::error(format!("cannot start a thread: {cause}"))))
        }
    })
}

/// Draws the IR, as [`Program::ir`] gives it, for Graphviz: a box for each region and an arrow for each operand.
pub fn ir_to_dot(text: &str) -> Result<String> {
    let invalid = |fault: String| Error::new(ErrorKind::Program, Diagnostic::error(format!("this is not IR: {fault}")));
    with_deep_stack(|| ir::parse(text).map(|module| ir::print_dot(&module)).map_err(|error| invalid(error.message)))
}

/// The scalar parameters of the entry's IR.
#[doc(hidden)]
pub fn entry_scalars(signature: &Signature, binding: &Binding) -> Vec<Const> {
    let sizes = binding.sizes.iter().map(|&size| Const::int(Scalar::I32, size.into()));
    let without_axes = signature.params.iter().map(|param| &param.ty).filter(|ty| ty.axes.is_empty());
    let lanes = without_axes.flat_map(|ty| std::iter::repeat_n(ty.scalar, ty.lanes.into()));
    sizes.chain(lanes.zip(&binding.scalars).map(|(ty, &bits)| Const::from_bits(ty, bits))).collect()
}
