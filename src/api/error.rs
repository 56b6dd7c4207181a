//! The one error type of the interface.

use std::fmt;
use std::sync::Arc;

use crate::diagnostic::Diagnostic;
use crate::interpret::{Cause, Fault};
use crate::source::Sources;
use crate::vulkan;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One or more diagnostics, with the source lines that they point to. It displays as the command prints it.
///
/// ```
/// let error = tine::Program::from_source("pub fn half(x: f32) -> f32 { x / 2 }").unwrap_err();
/// assert_eq!(error.kind(), tine::ErrorKind::Program);
/// assert!(error.to_string().contains("program.tn:1:"));
/// ```
#[derive(Clone)]
pub struct Error {
    kind: ErrorKind,
    diagnostics: Vec<Diagnostic>,
    sources: Arc<Sources>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The program, its schedule or its plan cannot be read, or is in error.
    Program,
    /// The arguments do not fit the entry's signature.
    Argument,
    /// An index was out of bounds, a divisor was zero, a length was invalid or an `assert` failed.
    Failed,
    /// The call needs more memory than there is.
    TooLarge,
    /// There is no such Vulkan device.
    NoDevice,
    /// The device lacks something that the program needs.
    Unsupported,
    /// The driver failed, or the device was lost. A device that is opened anew may work.
    Device,
}

impl Error {
    /// An error that points to no source.
    pub fn new(kind: ErrorKind, diagnostic: Diagnostic) -> Error {
        Error::located(kind, vec![diagnostic], &Arc::default())
    }

    pub(super) fn located(kind: ErrorKind, diagnostics: Vec<Diagnostic>, sources: &Arc<Sources>) -> Error {
        Error { kind, diagnostics, sources: sources.clone() }
    }

    pub(super) fn in_program(diagnostic: Diagnostic, sources: &Arc<Sources>) -> Error {
        Error::located(ErrorKind::Program, vec![diagnostic], sources)
    }

    pub(super) fn of_fault(Fault { span, cause }: Fault, sources: &Arc<Sources>) -> Error {
        let kind = if let Cause::TooLarge { .. } = cause { ErrorKind::TooLarge } else { ErrorKind::Failed };
        Error::located(kind, vec![Diagnostic::error(cause.to_string()).label(span, "")], sources)
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// There is at least one.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The files that the diagnostics point into.
    pub fn sources(&self) -> &Sources {
        &self.sources
    }

    /// The text for a terminal, with no final newline.
    pub fn render(&self, colour: bool) -> String {
        let rendered = self.diagnostics.iter().map(|diagnostic| diagnostic.render(&self.sources, colour));
        rendered.collect::<Vec<_>>().join("\n\n")
    }
}

impl From<vulkan::Error> for Error {
    fn from(error: vulkan::Error) -> Error {
        let kind = match error {
            vulkan::Error::Argument(_) => ErrorKind::Argument,
            vulkan::Error::Failed { .. } => ErrorKind::Failed,
            vulkan::Error::TooLarge { .. } | vulkan::Error::OutOfMemory(_) => ErrorKind::TooLarge,
            vulkan::Error::NoDevice(_) => ErrorKind::NoDevice,
            vulkan::Error::Unsupported(_) => ErrorKind::Unsupported,
            vulkan::Error::InvalidPlan(_) | vulkan::Error::Io { .. } => ErrorKind::Program,
            _ => ErrorKind::Device,
        };
        Error::new(kind, Diagnostic::error(error.to_string()))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

/// Shows the rendered text, since this is what `unwrap` and a `main` that fails print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}\n{self}", self.kind)
    }
}

impl std::error::Error for Error {}
