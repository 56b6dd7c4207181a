//! Schedules: their notation, the commands, and the driver that applies them.

mod command;
mod driver;
mod evaluate;
mod gpu;
mod listing;
mod selection;
mod syntax;
pub mod table;

pub use self::command::{Argument, Command};
pub use self::driver::Driver;
pub use self::listing::listing;
pub use self::syntax::{Script, parse};
use crate::diagnostic::Diagnostic;
use crate::ir::Module;
use crate::passes::Outcome;
use crate::passes::scalar::mem2reg;
use crate::target::Target;

/// A schedule, with the features that it sees. The default leaves all to the automatic scheduler.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    pub script: Script,
    pub features: Vec<String>,
}

/// What a schedule says as it runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Remark {
    Warning(Diagnostic),
    /// The IR, from a `print` command.
    Printed(String),
}

impl Schedule {
    /// Says whether anything is left for the automatic scheduler.
    pub fn run(&self, driver: &mut Driver) -> Outcome<bool> {
        let labels = selection::qualify_labels(driver.module);
        driver.module.functions.ids().for_each(|id| _ = mem2reg::promote(&mut driver.module.functions[id]));
        evaluate::evaluate(driver, &self.script, &self.features, labels)?;
        let is_partial = !(driver.has_inlined_all && driver.is_entry_placed);
        if !driver.gpu_steps.is_empty() {
            driver.on_all(&["place-gpu"])?;
        }
        selection::restore_labels(driver.module);
        Ok(is_partial)
    }
}

pub fn command_names() -> impl Iterator<Item = &'static str> {
    table::all().map(|entry| entry.name)
}

/// Applies a command that takes no arguments to every function.
pub fn run_pass(name: &str, module: &mut Module, target: &Target) -> Outcome {
    let mut driver = Driver::new(module, target);
    driver.on_all(&[table::find(name)?.name])?;
    selection::restore_labels(module);
    Ok(())
}
