//! From source files to the IR: names, types and sizes, then lowering.

use std::path::PathBuf;

use tine_vulkan::plan::Signature;

use crate::diagnostic::Diagnostic;
use crate::ir::Module;
use crate::source::{FileId, Sources};

#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Needed only where the file has several entries and none is named like the file.
    pub entry: Option<String>,
    /// Values for the entry's `const` sizes. One that is not given is treated like a plain size.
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
pub fn check(_sources: &mut Sources, _main: FileId, _request: &Request) -> Result<Checked, Vec<Diagnostic>> {
    Err(vec![Diagnostic::error("the checker is not built yet")])
}

/// Checks a whole program without choosing an entry, and gives the names of its entries.
pub fn check_all(_sources: &mut Sources, _main: FileId, _request: &Request) -> Result<Vec<String>, Vec<Diagnostic>> {
    Err(vec![Diagnostic::error("the checker is not built yet")])
}
