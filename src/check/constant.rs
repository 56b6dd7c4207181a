//! Evaluates constants, by running their code in the interpreter.

use std::sync::Arc;

use tine_vulkan::Array;

use super::items::{Checker, Reported, Typed};
use super::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::interpret::{self, Cause, Options};
use crate::ir::{Const, Function};
use crate::syntax::ast::Name;

/// The work that one constant may take, in rounds of loops, calls, and elements filled or copied.
const FUEL: u64 = 5_000_000;

pub struct Constant {
    pub name: String,
    pub ty: Ty,
    /// The contents of each slot of the type.
    pub slots: Vec<Arc<Array>>,
}

impl Constant {
    pub fn as_int(&self) -> Option<i128> {
        let Ty::Scalar(scalar) = self.ty else { return None };
        Const::from_bits(scalar, self.slots[0].bits_at(0)).as_int().filter(|_| scalar.is_int())
    }
}

impl Checker<'_> {
    /// `function` takes nothing, and gives the value.
    pub fn evaluate(&mut self, name: Name, ty: Ty, function: Function) -> Typed<Constant> {
        if self.is_out_of_fuel {
            return Err(Reported);
        }
        let options = Options { fuel: Some(FUEL), ..Options::default() };
        match interpret::run(&self.module(function), &[], &[], &options) {
            Ok(outputs) => {
                Ok(Constant { name: name.text.into(), ty, slots: outputs.into_iter().map(Arc::new).collect() })
            }
            Err(fault) => {
                self.is_out_of_fuel = fault.cause == Cause::OutOfFuel;
                let mut error = Diagnostic::error(format!("cannot evaluate `{}`: {fault}", name.text));
                if self.is_out_of_fuel {
                    error = error.help(format!("a constant may take {FUEL} steps; compute a larger value with `let`"));
                }
                Err(self.report(error.label(fault.span, "").label(name.span, "evaluated when compiling")))
            }
        }
    }
}
