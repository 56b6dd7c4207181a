//! Reads the files of a program, and gathers their items by name.

use std::path::Path;

use bumpalo::Bump;
use indexmap::{IndexMap, IndexSet};

use super::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::source::{FileId, Sources};
use crate::syntax::ast::{self, Item, Name};
use crate::syntax::{MAX_ERRORS, parse};

const PRELUDE: &str = include_str!("prelude.tn");

/// An item's place in its table is its id. Those of the main file come first, and those of the prelude last.
#[derive(Default)]
pub struct Program<'a> {
    pub functions: IndexMap<&'a str, &'a ast::Function<'a>>,
    pub constants: IndexMap<&'a str, &'a ast::Const<'a>>,
    pub structs: IndexMap<&'a str, &'a ast::Struct<'a>>,
    pub main: FileId,
    prelude: FileId,
}

impl<'a> Program<'a> {
    /// Any error here ends the run, since an item that is missing would cause errors that are not the user's.
    pub fn load(
        bump: &'a Bump,
        sources: &mut Sources,
        main: FileId,
        folder: Option<&Path>,
    ) -> Result<Program<'a>, Vec<Diagnostic>> {
        let mut program = Program { main, ..Program::default() };
        let mut errors = Vec::new();
        let main_name = sources.file(main).and_then(|file| Path::new(&file.name).file_name()?.to_str());
        let mut seen: IndexSet<String> = main_name.map(String::from).into_iter().collect();
        let mut pending = vec![main];
        while let Some(file) = pending.pop()
            && errors.len() < MAX_ERRORS
        {
            let (items, faults) = parse(bump, &sources.file(file).expect("the file is a source").text, file);
            errors.extend(faults);
            for item in items {
                let outcome = match item {
                    Item::Function(item) => define(&mut program.functions, item, |item| item.name),
                    Item::Const(item) => define(&mut program.constants, item, |item| item.name),
                    Item::Struct(item) if Ty::built_in(item.name.text).is_some() => {
                        Err(Diagnostic::error(format!("`{}` is a built-in type", item.name.text))
                            .label(item.name.span, "choose another name"))
                    }
                    Item::Struct(item) => define(&mut program.structs, item, |item| item.name),
                    Item::Use(name) if !seen.insert(format!("{}.tn", name.text)) => Ok(()),
                    Item::Use(name) => read_used(sources, folder, name).map(|file| pending.push(file)),
                };
                errors.extend(outcome.err());
            }
        }
        program.add_prelude(bump, sources);
        if errors.is_empty() { Ok(program) } else { Err(errors) }
    }

    fn add_prelude(&mut self, bump: &'a Bump, sources: &mut Sources) {
        self.prelude = sources.add("prelude", PRELUDE);
        for item in parse(bump, PRELUDE, self.prelude).0 {
            if let Item::Function(item) = item {
                self.functions.entry(item.name.text).or_insert(item);
            }
        }
    }

    /// The function that a call of this name means, unless it means a built-in.
    pub fn callee(&self, name: Name) -> Option<usize> {
        self.functions.get_index_of(name.text).filter(|_| name.span.file != self.prelude)
    }

    pub fn is_in_prelude(&self, function: usize) -> bool {
        self.functions[function].name.span.file == self.prelude
    }

    pub fn is_entry(&self, function: usize) -> bool {
        self.functions[function].is_pub && self.is_in_main(function)
    }

    pub fn is_in_main(&self, function: usize) -> bool {
        self.functions[function].name.span.file == self.main
    }

    pub fn entry_names(&self) -> Vec<&'a str> {
        self.functions.keys().enumerate().filter(|&(id, _)| self.is_entry(id)).map(|(_, &name)| name).collect()
    }
}

fn define<'a, T: Copy>(
    table: &mut IndexMap<&'a str, T>,
    item: T,
    name_of: fn(T) -> Name<'a>,
) -> Result<(), Diagnostic> {
    match table.insert(name_of(item).text, item) {
        Some(first) => Err(defined_twice(name_of(item), name_of(first))),
        None => Ok(()),
    }
}

pub fn defined_twice(second: Name, first: Name) -> Diagnostic {
    Diagnostic::error(format!("`{}` is defined twice", second.text))
        .label(second.span, "rename this one")
        .label(first.span, "first defined here")
}

fn read_used(sources: &mut Sources, folder: Option<&Path>, name: Name) -> Result<FileId, Diagnostic> {
    let file_name = format!("{}.tn", name.text);
    let read = match folder {
        Some(folder) => sources.read(folder.join(&file_name)),
        None => Err(Diagnostic::error(format!("cannot read `{file_name}`: this program was not loaded from a folder"))),
    };
    read.map_err(|error| error.label(name.span, format!("this needs `{file_name}` beside the program")))
}
