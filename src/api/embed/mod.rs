//! Compiling in a build script.

mod names;
mod rust;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Compiler, Error, ErrorKind, Program, Result};
use crate::diagnostic::Diagnostic;
use crate::plan::{Bundle, Size};
use crate::{Argument, Target};

/// Compiles a file in `build.rs`, and writes a Rust function for each of its entries to `NAME.rs` in `OUT_DIR`.
///
/// The functions hold their plans, and need only the `tine-vulkan` crate. On an error this prints the source line and
/// ends the build script with a failure. [`Embedding`] has the settings.
///
/// ```no_run
/// // In build.rs. The crate then has `include!(concat!(env!("OUT_DIR"), "/filters.rs"));`.
/// tine::embed("src/filters.tn");
/// ```
pub fn embed(path: impl Into<PathBuf>) {
    Embedding::new(path).write();
}

/// [`embed()`], with settings other than its defaults.
///
/// ```
/// let embedding = tine::Embedding::new("samples/softmax.tn").target(tine::Target::portable());
/// assert!(embedding.to_rust()?.contains("pub fn softmax"));
/// # Ok::<(), tine::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing is compiled until `write`"]
pub struct Embedding {
    path: PathBuf,
    output: PathBuf,
    compiler: Compiler,
    sizes: Vec<(String, u32)>,
    targets: Vec<Target>,
}

impl Embedding {
    pub fn new(path: impl Into<PathBuf>) -> Embedding {
        let path = path.into();
        let output = Path::new(path.file_name().unwrap_or_default()).with_extension("rs");
        Embedding { path, output, compiler: Compiler::new(), sizes: Vec::new(), targets: Vec::new() }
    }

    /// Compiles in this value for each entry that has a size of this name. A `const` size needs one.
    pub fn size(mut self, name: impl Into<String>, value: u32) -> Embedding {
        self.sizes.push((name.into(), value));
        self
    }

    /// Adds a profile to compile for. With none, they are those of [`Program::default_targets`].
    pub fn target(mut self, target: Target) -> Embedding {
        self.targets.push(target);
        self
    }

    /// Gives the schedule, or the only entry to compile.
    pub fn compiler(self, compiler: Compiler) -> Embedding {
        Embedding { compiler, ..self }
    }

    /// Names the file in `OUT_DIR`.
    pub fn output(self, name: impl Into<PathBuf>) -> Embedding {
        Embedding { output: name.into(), ..self }
    }

    /// The Rust code, for use outside a build script.
    pub fn to_rust(&self) -> Result<String> {
        self.generate(&self.load()?)
    }

    /// Does as [`embed()`] does.
    pub fn write(&self) {
        if let Err(error) = self.try_write() {
            eprintln!("{error}");
            std::process::exit(1);
        }
    }

    fn try_write(&self) -> Result<()> {
        static WRITTEN: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
        let folder = std::env::var_os("OUT_DIR");
        let folder = folder.ok_or_else(|| refusal("`OUT_DIR` is not set".into(), "call this from a build script"))?;
        let output = Path::new(&folder).join(&self.output);
        let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
        if written.contains(&output) {
            let message = format!("`{}` is written twice", self.output.display());
            return Err(refusal(message, "give one another name with `Embedding::output`"));
        }
        written.push(output.clone());
        drop(written);
        let programs = self.load()?;
        for file in programs[0].sources().files().filter(|file| Path::new(&file.name).is_file()) {
            // Cargo would read what follows a line break as another instruction.
            if file.name.contains(['\n', '\r']) {
                return Err(refusal(format!("the path {:?} has a line break", file.name), "rename the file"));
            }
            println!("cargo::rerun-if-changed={}", file.name);
        }
        let saved = std::fs::write(&output, self.generate(&programs)?);
        saved.map_err(|cause| crate::vulkan::Error::Io { path: output, cause }.into())
    }

    /// One program for each entry, of which there is at least one.
    fn load(&self) -> Result<Vec<Program>> {
        let entries = self.compiler.check(&self.path)?;
        let programs = if self.compiler.entry.is_some() || entries.is_empty() {
            vec![self.compiler.load(&self.path)?]
        } else {
            entries.iter().map(|entry| self.compiler.clone().entry(entry).load(&self.path)).collect::<Result<_>>()?
        };
        let known = || programs.iter().flat_map(|program| &program.signature().sizes).map(|size| &size.name);
        if let Some((name, _)) = self.sizes.iter().find(|(name, _)| known().all(|other| other != name)) {
            let error = Diagnostic::error(format!("no entry of `{}` has a size `{name}`", self.path.display()));
            return Err(Error::new(ErrorKind::Argument, error.suggest(name, known())));
        }
        Ok(programs)
    }

    fn generate(&self, programs: &[Program]) -> Result<String> {
        Ok(rust::generate(&programs.iter().map(|program| self.build(program)).collect::<Result<Vec<_>>>()?))
    }

    fn build(&self, program: &Program) -> Result<Bundle> {
        let signature = program.signature();
        let own = self.sizes.iter().filter(|(name, _)| signature.sizes.iter().any(|size| size.name == *name));
        let sizes: Vec<(&str, Argument)> = own.map(|(name, value)| (name.as_str(), (*value).into())).collect();
        let mut values = signature.sizes.iter().zip(signature.infer_sizes(&sizes)?);
        if let Some((Size { name, .. }, _)) = values.find(|(size, value)| size.is_const && value.is_none()) {
            let message = format!("the `const` size `{name}` of `{}` has no value", signature.name);
            let path = &self.path;
            return Err(refusal(message, &format!("use `tine::Embedding::new({path:?}).size({name:?}, 3).write()`")));
        }
        let targets: Vec<Target> = self.targets.iter().chain(&self.compiler.target).cloned().collect();
        let targets = if targets.is_empty() { program.default_targets(&sizes, |_, _| ())? } else { targets };
        program.build(&targets, &sizes)
    }
}

fn refusal(message: String, help: &str) -> Error {
    Error::new(ErrorKind::Argument, Diagnostic::error(message).help(help))
}
