//! Scheduling commands, and the driver that applies them.

mod command;
mod driver;
pub mod table;

pub use self::command::{Argument, Command, Selection};
pub use self::driver::Driver;
use crate::diagnostic::Diagnostic;
use crate::ir::Module;
use crate::target::Target;

pub fn command_names() -> impl Iterator<Item = &'static str> {
    table::all().map(|entry| entry.name)
}

/// Applies a command that takes no arguments to every function.
pub fn run_pass(name: &str, module: &mut Module, target: &Target) -> Result<(), Diagnostic> {
    let name = table::find(name)?.name;
    Driver::new(module, target).apply(Command { name, arguments: Vec::new(), selection: Selection::All }).map(drop)
}
