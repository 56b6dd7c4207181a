//! Refusals in place of the parts of the compiler that do not exist yet.

use crate::diagnostic::Diagnostic;
use crate::ir::{Const, Module};
use crate::target::Target;

fn refuse<T>() -> Result<T, Diagnostic> {
    Err(Diagnostic::error("only the interpreter works so far").help("use `--device cpu`"))
}

pub mod pipeline {
    use super::*;

    pub struct Compiled {
        pub module: Module,
        pub scheduled: Module,
        pub commands: Vec<String>,
    }

    pub fn compile(_: Module, _: &Target) -> Result<Compiled, Diagnostic> {
        refuse()
    }

    pub fn for_interpreter(_: &mut Module) -> Result<(), Diagnostic> {
        Ok(())
    }
}

pub mod schedule {
    use super::*;

    pub fn run_pass(_: &str, _: &mut Module, _: &Target) -> Result<(), Diagnostic> {
        refuse()
    }
}

pub mod report {
    use super::*;

    pub fn sequential_loops(_: &pipeline::Compiled, _: &Target, _: &[Const]) -> Vec<crate::SequentialLoop> {
        Vec::new()
    }
}
