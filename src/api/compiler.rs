//! The settings with which programs are loaded.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::scheduling::{Listener, Scheduling};
use super::{Error, ErrorKind, Program, Remark, Result, with_deep_stack};
use crate::check::{self, Checked, Request};
use crate::diagnostic::Diagnostic;
use crate::ir::{self, Module};
use crate::schedule;
use crate::source::{FileId, Sources, Span};
use crate::target::Target;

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
    pub(super) entry: Option<String>,
    pub(super) target: Option<Target>,
    schedule: Option<ScheduleSource>,
    features: Vec<String>,
    listener: Listener,
}

#[derive(Clone, Debug)]
enum ScheduleSource {
    File(PathBuf),
    Text { name: String, text: String },
}

/// A point in compiling at which the IR can be shown.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Stage<'a> {
    /// After the schedule, if one is given, and then just these passes, in order.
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

    /// Follows the schedule in this file. The automatic scheduler finishes what it leaves.
    pub fn schedule(mut self, path: impl Into<PathBuf>) -> Compiler {
        self.schedule = Some(ScheduleSource::File(path.into()));
        self
    }

    /// As [`Compiler::schedule`], from text that messages call `name`.
    ///
    /// ```
    /// let compiler = tine::Compiler::new().schedule_source("wide.sch", "forkify(*); map-groups[512](f);");
    /// let program = compiler.load_source("f.tn", "pub fn f<n>(x: f32[n]) -> f32 { sum(x) }")?;
    /// let error = program.compile(&tine::Target::portable(), &[]).unwrap_err();
    /// assert!(error.to_string().contains("a group of 512 is more than the 128"));
    /// # Ok::<(), tine::Error>(())
    /// ```
    pub fn schedule_source(mut self, name: impl Into<String>, text: impl Into<String>) -> Compiler {
        self.schedule = Some(ScheduleSource::Text { name: name.into(), text: text.into() });
        self
    }

    /// Makes `feature("name")` true in the schedule.
    pub fn feature(mut self, name: impl Into<String>) -> Compiler {
        self.features.push(name.into());
        self
    }

    /// Hears the schedule's warnings, and what it prints, each time that it runs. Otherwise they are dropped.
    pub fn on_remark(mut self, listener: impl Fn(&Remark, &Sources) + Send + Sync + 'static) -> Compiler {
        self.listener = Listener::new(listener);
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
        Program::new(self.clone(), self.unit(sources, main, request)?)
    }

    /// Checks a file that may have any number of entries, and gives their names.
    ///
    /// A schedule is for one entry. It is run too, unless that has `const` sizes with no default.
    pub fn check(&self, path: impl AsRef<Path>) -> Result<Vec<String>> {
        let Unit { mut sources, main, request, .. } = self.read(path.as_ref())?;
        let entries = check::check_all(&mut sources, main, &request)
            .map_err(|errors| Error::located(ErrorKind::Program, errors, &Arc::new(sources)))?;
        if self.schedule.is_some() {
            // With no target given, only what the most generous one refuses is sure to be an error.
            let target = self.target.clone().or_else(|| Target::named(Target::NAMES[0]));
            let program = Compiler { target, ..self.clone() }.load(path)?;
            program
                .ir(Stage::Scheduled, &[])
                .err()
                .filter(|error| error.kind() != ErrorKind::Argument)
                .map_or(Ok(()), Err)?;
        }
        Ok(entries)
    }

    /// As [`Program::ir`], from a file that holds the IR's text form.
    pub fn transform_ir(&self, path: impl AsRef<Path>, stage: Stage) -> Result<String> {
        let Unit { sources, main, scheduling, .. } = self.read(path.as_ref())?;
        let sources = Arc::new(sources);
        with_deep_stack(|| {
            let file = sources.file(main).expect("it was just read");
            let module = ir::parse(&file.text).map_err(|ir::ParseError { bytes, message }| {
                let span = Span { file: main, start: bytes.start as u32, end: bytes.end as u32 };
                Error::in_program(Diagnostic::error(message).label(span, ""), &sources)
            })?;
            let invalid = |fault| Diagnostic::error(format!("`{}` is not valid IR: {fault}", file.name));
            ir::verify(&module).map_err(|fault| Error::in_program(invalid(fault), &sources))?;
            self.print_ir(module, stage, &scheduling, &sources)
        })
    }

    pub(super) fn print_ir(
        &self,
        mut module: Module,
        stage: Stage,
        scheduling: &Scheduling,
        sources: &Arc<Sources>,
    ) -> Result<String> {
        let target = self.target.clone().unwrap_or_else(Target::portable);
        let Stage::After(passes) = stage else {
            let compiled = scheduling.compile(module, &target, sources)?;
            return Ok(if matches!(stage, Stage::Scheduled) { compiled.scheduled } else { compiled.module }.to_string());
        };
        scheduling.run_alone(&mut module, &target, sources)?;
        let done = passes.iter().try_for_each(|pass| schedule::run_pass(pass, &mut module, &target));
        done.map(|()| module.to_string()).map_err(|error| Error::in_program(error, sources))
    }

    fn read(&self, path: &Path) -> Result<Unit> {
        let mut sources = Sources::default();
        let main = sources.read(path).map_err(|error| Error::new(ErrorKind::Program, error))?;
        let request =
            Request { entry: self.entry.clone(), folder: path.parent().map(Path::to_owned), ..Request::default() };
        self.unit(sources, main, request)
    }

    fn unit(&self, mut sources: Sources, main: FileId, request: Request) -> Result<Unit> {
        let file = self.schedule.as_ref().map(|source| match source {
            ScheduleSource::File(path) => sources.read(path).map_err(|error| Error::new(ErrorKind::Program, error)),
            ScheduleSource::Text { name, text } => Ok(sources.add(name, text)),
        });
        let scheduling = Scheduling::read(&sources, file.transpose()?, &self.features, &self.listener)?;
        Ok(Unit { sources, main, request, scheduling: Arc::new(scheduling) })
    }
}

/// A program's text, and what to make of it.
pub(super) struct Unit {
    sources: Sources,
    main: FileId,
    request: Request,
    pub scheduling: Arc<Scheduling>,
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
