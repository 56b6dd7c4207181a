//! The settings with which programs are loaded.

use std::path::Path;
use std::sync::Arc;

use super::{Error, ErrorKind, Program, Result, with_deep_stack};
use crate::check::{self, Checked, Request};
use crate::diagnostic::Diagnostic;
use crate::ir::{self, Module};
use crate::source::{FileId, Sources, Span};
use crate::target::Target;
use crate::{pipeline, schedule};

/// Loads programs with settings other than the defaults of [`Program::load`].
///
/// ```
/// use tine::{Compiler, Device};
///
/// let source = "pub fn one() -> i32 { 1 }  pub fn two() -> i32 { 2 }";
/// let program = Compiler::new().entry("two").load_source("numbers.tn", source)?;
/// assert_eq!(program.call(&Device::Interpreter, &[])?[0].to_scalar(), Some(2));
/// # Ok::<(), tine::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Compiler {
    entry: Option<String>,
    pub(super) target: Option<Target>,
}

/// A point in compiling at which the IR can be shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Stage<'a> {
    /// After just these passes, in order.
    After(&'a [String]),
    /// With all of the schedule applied, and parallel loops still forks.
    Scheduled,
    /// As it is emitted.
    Lowered,
}

impl Stage<'_> {
    /// The names of the scheduler's commands. [`Stage::After`] takes those that need no arguments.
    pub fn pass_names() -> impl Iterator<Item = &'static str> {
        schedule::command_names()
    }
}

impl Compiler {
    pub fn new() -> Compiler {
        Compiler::default()
    }

    /// Chooses the `pub fn` to call. It is needed only where there are several, and none is named like the file.
    pub fn entry(mut self, name: impl Into<String>) -> Compiler {
        self.entry = Some(name.into());
        self
    }

    /// Compiles for this profile, and not for the device that a call is given.
    pub fn target(mut self, target: Target) -> Compiler {
        self.target = Some(target);
        self
    }

    /// Reads and checks a file. `use` finds other files in its folder.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<Program> {
        Program::new(self.clone(), self.read(path.as_ref())?)
    }

    /// Checks a program that `use`s no other. Messages call it `name`.
    pub fn load_source(&self, name: impl Into<String>, text: impl Into<String>) -> Result<Program> {
        let mut sources = Sources::default();
        let main = sources.add(name, text);
        let request = Request { entry: self.entry.clone(), ..Request::default() };
        Program::new(self.clone(), Unit { sources, main, request })
    }

    /// Checks a file that may have any number of entries, and gives their names.
    pub fn check(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let Unit { mut sources, main, request } = self.read(path.as_ref())?;
        check::check_all(&mut sources, main, &request)
            .map_err(|errors| Error::located(ErrorKind::Program, errors, &Arc::new(sources)))
    }

    /// As [`Program::ir`], from a file that holds the IR's text form.
    pub fn transform_ir(&self, path: impl AsRef<Path>, stage: Stage) -> Result<String> {
        let Unit { sources, main, .. } = self.read(path.as_ref())?;
        let sources = Arc::new(sources);
        with_deep_stack(|| {
            let file = sources.file(main).expect("it was just read");
            let module = ir::parse(&file.text).map_err(|ir::ParseError { bytes, message }| {
                let span = Span { file: main, start: bytes.start as u32, end: bytes.end as u32 };
                Error::in_program(Diagnostic::error(message).label(span, ""), &sources)
            })?;
            let invalid = |fault| Diagnostic::error(format!("`{}` is not valid IR: {fault}", file.name));
            ir::verify(&module).map_err(|fault| Error::in_program(invalid(fault), &sources))?;
            self.print_ir(module, stage, &sources)
        })
    }

    pub(super) fn print_ir(&self, mut module: Module, stage: Stage, sources: &Arc<Sources>) -> Result<String> {
        let target = self.target.clone().unwrap_or_else(Target::portable);
        let text = match stage {
            Stage::After(passes) => {
                let done = passes.iter().try_for_each(|pass| schedule::run_pass(pass, &mut module, &target));
                done.map(|()| module.to_string())
            }
            Stage::Scheduled => pipeline::compile(module, &target).map(|compiled| compiled.scheduled.to_string()),
            Stage::Lowered => pipeline::compile(module, &target).map(|compiled| compiled.module.to_string()),
        };
        text.map_err(|error| Error::in_program(error, sources))
    }

    fn read(&self, path: &Path) -> Result<Unit> {
        let mut sources = Sources::default();
        let main = sources.read(path).map_err(|error| Error::new(ErrorKind::Program, error))?;
        let request =
            Request { entry: self.entry.clone(), folder: path.parent().map(Path::to_owned), ..Request::default() };
        Ok(Unit { sources, main, request })
    }
}

/// A program's text, and what to make of it.
pub(super) struct Unit {
    sources: Sources,
    main: FileId,
    request: Request,
}

impl Unit {
    /// Also gives the sources, to which checking adds the files that are `use`d.
    pub fn check(&self, fixed_sizes: &[(String, u32)]) -> Result<(Checked, Arc<Sources>)> {
        let mut sources = self.sources.clone();
        let request = Request { fixed_sizes: fixed_sizes.to_vec(), ..self.request.clone() };
        let outcome = check::check(&mut sources, self.main, &request);
        let sources = Arc::new(sources);
        let checked = outcome.map_err(|errors| Error::located(ErrorKind::Program, errors, &sources))?;
        Ok((checked, sources))
    }
}
