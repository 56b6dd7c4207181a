//! One step of a schedule, as a value that prints as a schedule spells it.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Command {
    pub name: &'static str,
    pub arguments: Vec<Argument>,
    pub selection: Selection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    Int(i32),
    Bool(bool),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    All,
    /// Each path picks a nest among the function's outermost ones, then one among the outermost in that, and so on.
    Nests {
        function: Arc<str>,
        paths: Vec<Vec<usize>>,
    },
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let spell = |argument: &Argument| match argument {
            Argument::Int(value) => value.to_string(),
            Argument::Bool(value) => value.to_string(),
        };
        f.write_str(self.name)?;
        if !self.arguments.is_empty() {
            write!(f, "[{}]", self.arguments.iter().map(spell).collect::<Vec<_>>().join(", "))?;
        }
        let Selection::Nests { function, paths } = &self.selection else { return f.write_str("(*);") };
        let nest = |path: &Vec<usize>| path.iter().fold(function.to_string(), |text, place| format!("{text}#{place}"));
        write!(f, "({});", paths.iter().map(nest).collect::<Vec<_>>().join(", "))
    }
}
