//! What the names of values mean at one place in a function.

use std::collections::HashMap;
use std::rc::Rc;

use super::{Dependence, Role, Typer, Variable, habits};
use crate::check::constant::Constant;
use crate::check::items::{Reported, Typed};
use crate::check::size::Size;
use crate::check::tree::LocalId;
use crate::check::types::Ty;
use crate::diagnostic::{Diagnostic, nearest_name};
use crate::syntax::ast::Name;

#[derive(Clone)]
pub enum Meaning {
    Variable(LocalId),
    /// A generic size, by its place, and its value if that is compiled in.
    Size(usize, Option<i64>),
    Constant(Rc<Constant>),
    /// A local `const` that depends on sizes. Its value is computed at run time, and it may name a length.
    Derived(LocalId, Dependence, Option<Size>),
}

#[derive(Default)]
pub struct Scope<'a> {
    /// For each name, the innermost meaning is the last.
    meanings: HashMap<&'a str, Vec<Meaning>>,
    defined: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    pub fn define(&mut self, name: &'a str, meaning: Meaning) {
        if name != "_" {
            self.meanings.entry(name).or_default().push(meaning);
            self.defined.push(name);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Meaning> {
        self.meanings.get(name)?.last()
    }
}

impl<'a> Typer<'_, 'a> {
    /// Runs `check`, and then forgets the names that it defined.
    pub(super) fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.scope.defined.len();
        let result = check(self);
        for name in self.scope.defined.drain(outer..) {
            self.scope.meanings.entry(name).or_default().pop();
        }
        result
    }

    pub(super) fn declare(&mut self, name: Name<'a>, ty: Ty, role: Role) -> LocalId {
        self.scope.define(name.text, Meaning::Variable(self.variables.len()));
        self.variables.push(Variable { name, ty, role });
        self.variables.len() - 1
    }

    pub(super) fn size_dependence(&self, place: usize) -> Dependence {
        if self.is_const_size[place] { Dependence::ConstSize } else { Dependence::PlainSize }
    }

    /// Also notes what the meaning depends on.
    pub(super) fn look_up(&mut self, name: Name<'a>) -> Typed<Meaning> {
        let Some(meaning) = self.scope.get(name.text).cloned() else {
            return match self.checker.program.constants.get_index_of(name.text) {
                Some(id) => self.checker.constant(id, name.span).map(Meaning::Constant),
                None => Err(self.unknown_value(name)),
            };
        };
        match meaning {
            Meaning::Size(place, None) => self.dependence = self.dependence.max(self.size_dependence(place)),
            Meaning::Derived(_, dependence, _) => self.dependence = self.dependence.max(dependence),
            Meaning::Variable(local) if matches!(self.variables[local].ty, Ty::Error) => return Err(Reported),
            _ => {}
        }
        Ok(meaning)
    }

    pub(super) fn nearest_value(&self, name: &str) -> Option<&'a str> {
        let names = self.scope.defined.iter().rev().chain(self.checker.program.constants.keys());
        if self.checker.has_enough_errors() { None } else { nearest_name(name, names.copied()) }
    }

    fn unknown_value(&mut self, name: Name) -> Reported {
        let (program, text) = (self.checker.program, name.text);
        let error = Diagnostic::error(format!("cannot find `{text}`")).label(name.span, "");
        let error = match habits::for_value(text) {
            Some(help) => error.help(help),
            None if program.functions.contains_key(text) => {
                error.help(format!("to call the function, write `{text}(…)`"))
            }
            None if self.is_type_name(text) => error.help(format!("`{text}` is a type, and a value is needed here")),
            None => error.suggest(text, self.nearest_value(text)),
        };
        self.report(error)
    }
}
