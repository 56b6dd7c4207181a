//! One step of the automatic scheduler, as a value that prints as a schedule spells it.

use std::fmt;

use super::selection::{Pick, Root};

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: &'static str,
    pub arguments: Vec<Argument>,
    pub selection: Vec<Pick>,
    /// Whether it has run, and said that it changed nothing.
    pub was_idle: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    Int(i32),
    Bool(bool),
}

impl Command {
    /// A command with no arguments, on everything.
    pub fn on_all(name: &'static str) -> Command {
        Command { name, arguments: Vec::new(), selection: vec![Root::All.into()], was_idle: false }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let argument = |argument: &Argument| match argument {
            Argument::Int(value) => value.to_string(),
            Argument::Bool(value) => value.to_string(),
        };
        let pick = |Pick { root, path }: &Pick| {
            let root = if let Root::Function(name) | Root::Label(name) = root { name } else { "*" };
            path.iter().fold(root.to_string(), |text, place| format!("{text}#{place}"))
        };
        f.write_str(self.name)?;
        if !self.arguments.is_empty() {
            write!(f, "[{}]", self.arguments.iter().map(argument).collect::<Vec<_>>().join(", "))?;
        }
        write!(f, "({});", self.selection.iter().map(pick).collect::<Vec<_>>().join(", "))
    }
}
