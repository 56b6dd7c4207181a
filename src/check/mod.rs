//! From source files to the IR: names, types and sizes, then lowering.
//!
//! `items` checks each item when it is first needed, since a type may need a constant and a constant a function. For
//! each instance of a function, `typing` turns the syntax into a typed `tree`, and `lower` turns that into the IR.

mod constant;
mod entry;
mod inference;
mod items;
mod lower;
mod program;
mod size;
mod tree;
mod types;
mod typing;

use std::path::PathBuf;

use bumpalo::Bump;
use tine_vulkan::plan::Signature;

use self::items::{Checker, Reported};
use self::program::Program;
use crate::diagnostic::Diagnostic;
use crate::ir::Module;
use crate::source::{FileId, Sources};
use crate::syntax::MAX_ERRORS;

/// Holds the deepest recursion that the limits on nesting allow, even in a build with no optimisation.
const STACK_BYTES: usize = 128 << 20;

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Needed only where the file has several entries and none is named like the file.
    pub entry: Option<String>,
    /// Sizes of the entry to compile in. A `const` size that is not given is treated like a plain one.
    pub fixed_sizes: Vec<(String, u32)>,
    /// Where `use` finds files. Without it, `use` is an error.
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Checked {
    pub module: Module,
    pub signature: Signature,
}

/// Checks a whole program, and lowers one entry with all that it calls.
pub fn check(sources: &mut Sources, main: FileId, request: &Request) -> Result<Checked, Vec<Diagnostic>> {
    with_checker(sources, main, request, |checker| {
        let entry = checker.choose_entry(request);
        checker.check_items(entry.as_ref().ok());
        checker.lower_entry(&entry?)
    })
}

/// Checks a whole program, which may have any number of entries, and gives their names.
pub fn check_all(sources: &mut Sources, main: FileId, request: &Request) -> Result<Vec<String>, Vec<Diagnostic>> {
    with_checker(sources, main, request, |checker| {
        let needs_entry = request.entry.is_some() || !request.fixed_sizes.is_empty();
        let entry = needs_entry.then(|| checker.choose_entry(request).ok()).flatten();
        checker.check_items(entry.as_ref());
        Ok(checker.program.entry_names().into_iter().map(String::from).collect())
    })
}

fn with_checker<T: Send>(
    sources: &mut Sources,
    main: FileId,
    request: &Request,
    work: impl FnOnce(&mut Checker) -> Result<T, Reported> + Send,
) -> Result<T, Vec<Diagnostic>> {
    let run = || {
        let bump = Bump::new();
        let program = Program::load(&bump, sources, main, request.folder.as_deref())?;
        let mut checker = Checker::new(&program, sources);
        work(&mut checker).ok().filter(|_| checker.errors.is_empty()).ok_or(checker.errors)
    };
    let outcome = std::thread::scope(|scope| {
        match std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, run) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => Err(vec![Diagnostic::error(format!("cannot start a thread for the checker: {error}"))]),
        }
    });
    outcome.map_err(|mut errors| {
        errors.truncate(MAX_ERRORS);
        errors.sort_by_key(|error| error.labels.first().map(|&(span, _)| span));
        errors
    })
}
