//! Every command: its name, its parameters, what it does, and the pass that does it.

mod clean_ups;
mod forks;
mod functions;
mod fusion;
mod kernels;
mod parallelism;

use self::Action::{Each, EveryFork, EveryLoop, Function as Whole, Loop};
use self::Param::{Bool, Int};
use super::driver::Effect;
use super::selection::Part;
use super::{Argument, Driver};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

#[derive(Debug)]
pub struct Entry {
    pub name: &'static str,
    pub params: &'static [Param],
    pub summary: &'static str,
    pub action: Action,
    pub needs: Needs,
    /// Whether a command for forks may be given only sequential loops.
    pub(super) accepts_loops: bool,
    /// Whether a `Loops` action is refused, if at all, before it changes anything.
    pub(super) refuses_at_once: bool,
    /// The names of the loops that it gives, unless they are numbered.
    fields: &'static [&'static str],
}

/// A name, and for a number its least and greatest values.
#[derive(Debug)]
pub enum Param {
    Int(&'static str, i32, i32),
    Bool(&'static str),
    /// A selection, which narrows the command's own. It is the only parameter.
    Fork(&'static str),
}

/// What a pass assumes. The driver refuses the command where it does not hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Needs {
    Nothing,
    /// No call stands in a loop that a `Loop`, `Loops` or `Fork` action is given.
    NoCalls,
    /// The entry is the only function, and no fork holds such a loop. For passes that make kernels or choose layouts.
    Inlining,
}

/// No action on loops is given one that is or holds a finished kernel.
#[derive(Clone, Copy, Debug)]
pub enum Action {
    Module(fn(&mut Driver, &[Part]) -> Outcome<Effect>),
    /// On each function that holds any of the selection.
    Function(fn(&mut Function, &Call) -> bool),
    /// On each selected instruction with such an operation.
    Each(fn(&Op) -> bool, fn(&mut Function, InstId) -> Outcome),
    /// On each selected loop and all in it, inner ones first. It passes over those to which it does not apply.
    EveryLoop(fn(&mut Function, InstId, &Call) -> bool),
    /// On each selected fork, inner ones first.
    EveryFork(fn(&mut Function, InstId, &Call) -> Outcome),
    /// On each outermost selected loop. It gives the loops that it made.
    Loop(fn(&mut Function, InstId, &Call) -> Outcome<Vec<InstId>>),
    /// Likewise on each outermost selected fork.
    Fork(fn(&mut Function, InstId, &Call) -> Outcome<Vec<InstId>>),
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

impl Param {
    pub fn name(&self) -> &'static str {
        let (Int(name, ..) | Bool(name) | Param::Fork(name)) = self;
        name
    }

    pub(super) fn admits(&self, argument: Argument) -> bool {
        match (self, argument) {
            (&Int(_, least, most), Argument::Int(value)) => (least..=most).contains(&value),
            (param, argument) => matches!((param, argument), (Bool(_), Argument::Bool(_))),
        }
    }
}

impl Entry {
    pub(super) fn check_arguments(&self, arguments: &[Argument]) -> Outcome {
        let literals = || self.params.iter().filter(|param| !matches!(param, Param::Fork(_)));
        let mut pairs = literals().zip(arguments);
        let fits = literals().count() == arguments.len() && pairs.all(|(param, &argument)| param.admits(argument));
        if fits { Ok(()) } else { Err(self.misuse()) }
    }

    pub(super) fn misuse(&self) -> Diagnostic {
        let describe = |param: &Param| match param {
            Int(name, least, most) => format!("`{name}` from {least} to {most}"),
            Bool(name) => format!("`{name}`, true or false"),
            Param::Fork(name) => format!("`{name}`, a selection"),
        };
        let wanted: Vec<String> = self.params.iter().map(describe).collect();
        let wanted = if wanted.is_empty() { "no arguments".into() } else { wanted.join("; ") };
        Diagnostic::error(format!("`{}` takes in square brackets {wanted}", self.name))
    }

    /// The name of the loop at this place among those that the command gives.
    pub(super) fn field(&self, place: usize) -> String {
        self.fields.get(place).map_or_else(|| format!("fj{place}"), |name| name.to_string())
    }

    const fn across_calls(self) -> Entry {
        Entry { needs: Needs::Nothing, ..self }
    }

    const fn after_inlining(self) -> Entry {
        Entry { needs: Needs::Inlining, ..self }
    }

    const fn accepting_loops(self) -> Entry {
        Entry { accepts_loops: true, ..self }
    }

    const fn refusing_at_once(self) -> Entry {
        Entry { refuses_at_once: true, ..self }
    }

    const fn giving(self, fields: &'static [&'static str]) -> Entry {
        Entry { fields, ..self }
    }
}

/// The commands, under the headings that they have in the manual.
pub const SUBJECTS: &[(&str, &[Entry])] = &[
    ("Functions", functions::COMMANDS),
    ("Clean-ups", clean_ups::COMMANDS),
    ("Forks", forks::COMMANDS),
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
    Entry {
        name,
        params,
        summary,
        action,
        needs: Needs::NoCalls,
        accepts_loops: false,
        refuses_at_once: false,
        fields: &[],
    }
}

const MANY: i32 = i32::MAX;

fn group_size(func: &Function, inst: InstId, size: i32, call: &Call) -> Outcome<u32> {
    let most = call.target.capabilities.max_group_size;
    let refused = || refusal(func, inst, &format!("a group of {size} is more than the {most} that the device allows"));
    Some(size as u32).filter(|&size| size <= most).ok_or_else(refused)
}
