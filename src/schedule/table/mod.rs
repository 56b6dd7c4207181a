//! Every command: its name, its parameters, what it does, and the pass that does it.

mod clean_ups;
mod fusion;
mod kernels;
mod parallelism;

use self::Action::{EveryLoop, Function as Whole, Loop};
use self::Param::{Bool, Int};
use super::Argument;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

pub struct Entry {
    pub name: &'static str,
    pub params: &'static [Param],
    pub summary: &'static str,
    pub action: Action,
}

/// A name, and for a number its least and greatest values.
pub enum Param {
    Int(&'static str, i32, i32),
    Bool(&'static str),
}

#[derive(Clone, Copy)]
pub enum Action {
    Module(fn(&mut Module) -> Outcome<bool>),
    /// On each function that holds any of the selection.
    Function(fn(&mut Function, &Call) -> bool),
    /// On each selected loop and all in it, inner ones first. It passes over those to which it does not apply.
    EveryLoop(fn(&mut Function, InstId, &Call) -> bool),
    /// On each outermost selected loop. It gives the loops that it made.
    Loop(fn(&mut Function, InstId, &Call) -> Outcome<Vec<InstId>>),
    /// On the outermost selected loops together.
    Loops(fn(&mut Function, &[InstId], &Call) -> Outcome<Vec<InstId>>),
}

pub struct Call<'a> {
    pub arguments: &'a [Argument],
    pub target: &'a Target,
}

impl Call<'_> {
    pub fn int(&self, place: usize) -> i32 {
        if let Argument::Int(value) = self.arguments[place] {
            value
        } else {
            unreachable!("the arguments were checked")
        }
    }

    pub fn bool(&self, place: usize) -> bool {
        self.arguments[place] == Argument::Bool(true)
    }
}

impl Entry {
    pub fn check_arguments(&self, arguments: &[Argument]) -> Outcome {
        let fits = |(param, argument): (&Param, &Argument)| match (param, argument) {
            (Param::Int(_, least, most), Argument::Int(value)) => (least..=most).contains(&value),
            (param, argument) => matches!((param, argument), (Param::Bool(_), Argument::Bool(_))),
        };
        if self.params.len() == arguments.len() && self.params.iter().zip(arguments).all(fits) {
            return Ok(());
        }
        let describe = |param: &Param| match param {
            Param::Int(name, least, most) => format!("`{name}` from {least} to {most}"),
            Param::Bool(name) => format!("`{name}`, true or false"),
        };
        let wanted: Vec<String> = self.params.iter().map(describe).collect();
        let wanted = if wanted.is_empty() { "no arguments".into() } else { wanted.join("; ") };
        Err(Diagnostic::error(format!("`{}` takes {wanted}", self.name)))
    }
}

/// The commands, under the headings that they have in the manual.
pub const SUBJECTS: &[(&str, &[Entry])] = &[
    ("Clean-ups", clean_ups::COMMANDS),
    ("Parallelism", parallelism::COMMANDS),
    ("Fusion", fusion::COMMANDS),
    ("Kernels", kernels::COMMANDS),
];

pub fn all() -> impl Iterator<Item = &'static Entry> {
    SUBJECTS.iter().flat_map(|subject| subject.1)
}

pub fn find(name: &str) -> Outcome<&'static Entry> {
    all().find(|entry| entry.name == name).ok_or_else(|| {
        Diagnostic::error(format!("there is no command `{name}`")).suggest(name, all().map(|entry| entry.name))
    })
}

const fn command(name: &'static str, params: &'static [Param], summary: &'static str, action: Action) -> Entry {
    Entry { name, params, summary, action }
}

const MANY: i32 = i32::MAX;

fn group_size(func: &Function, inst: InstId, size: i32, call: &Call) -> Outcome<u32> {
    let most = call.target.capabilities.max_group_size;
    let refused = || refusal(func, inst, &format!("a group of {size} is more than the {most} that the device allows"));
    Some(size as u32).filter(|&size| size <= most).ok_or_else(refused)
}
