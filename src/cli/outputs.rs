//! Writes results. What cannot be written is refused before the run, and no old file is touched until all are ready.

use std::error::Error;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tine::Array;
use tine::diagnostic::Diagnostic;
use tine::plan::{Signature, ValueType};
use tine::values::npy;

use super::picture::Encoding;
use super::{draft, terminal};

/// Where one result, or a schedule, goes.
pub struct Output {
    /// As the user wrote it.
    name: PathBuf,
    /// With links followed, so that the rename replaces the file and not a link to it.
    path: PathBuf,
    /// A `.npy` file has none.
    image: Option<Encoding>,
}

/// Checks that each result, of these shapes, can be written to its path.
pub fn prepare(
    paths: &[PathBuf],
    signature: &Signature,
    shapes: &[impl Deref<Target = [usize]>],
) -> Result<Vec<Output>, Diagnostic> {
    if !paths.is_empty() && paths.len() != shapes.len() {
        let (results, given) = (terminal::count(shapes.len() as u64, "result"), paths.len());
        return Err(Diagnostic::error(format!(
            "`{}` has {results}, but the number of `-o` is {given}",
            signature.name
        ))
        .help("give one `-o` for each result, in order, or none to print them"));
    }
    let mut outputs: Vec<Output> = Vec::new();
    for ((name, ty), shape) in paths.iter().zip(&signature.results).zip(shapes) {
        let refusal = |cause| {
            Diagnostic::error(format!("cannot write `{}` to `{}`: {cause}", signature.spell_type(ty), name.display()))
        };
        let output = Output::new(name, ty, shape).map_err(refusal)?;
        if outputs.iter().any(|earlier| earlier.path == output.path) {
            return Err(refusal("an earlier result goes there too".into()));
        }
        outputs.push(output);
    }
    Ok(outputs)
}

pub fn write(outputs: &[Output], results: Vec<Array>) -> Result<(), Diagnostic> {
    draft::remove_on_interrupt();
    let drafts = outputs
        .iter()
        .zip(results)
        .map(|(output, array)| output.draft(array).map_err(|cause| failure(&output.name, cause)));
    let drafts = drafts.collect::<Result<Vec<_>, _>>()?;
    let _until_all_are_renamed = draft::hold_off_interrupts();
    for (output, draft) in outputs.iter().zip(drafts) {
        draft.persist(&output.path).map_err(|cause| failure(&output.name, cause.error.into()))?;
    }
    Ok(())
}

fn failure(name: &Path, cause: Box<dyn Error>) -> Diagnostic {
    Diagnostic::error(format!("cannot write `{}`: {cause}", name.display()))
}

impl Output {
    fn new(name: &Path, ty: &ValueType, shape: &[usize]) -> Result<Output, Box<dyn Error>> {
        let image = match name.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "npy" => None,
            extension => Some(Encoding::new(extension, ty, shape)?),
        };
        Output::at(name, image)
    }

    /// Checks that a schedule can be written to this path.
    pub fn for_schedule(name: &Path) -> Result<Output, Diagnostic> {
        let is_schedule = name.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("sch"));
        let output = if is_schedule { Output::at(name, None) } else { Err("a schedule's name ends in `.sch`".into()) };
        output.map_err(|cause| failure(name, cause))
    }

    /// Checks that a report can be written to this path.
    pub fn for_report(name: &Path) -> Result<Output, Diagnostic> {
        Output::at(name, None).map_err(|cause| failure(name, cause))
    }

    pub fn write_text(&self, text: &str) -> Result<(), Diagnostic> {
        draft::remove_on_interrupt();
        let write = || -> io::Result<File> {
            let mut draft = draft::beside(&self.path)?;
            draft.write_all(text.as_bytes())?;
            draft.as_file().sync_all()?;
            Ok(draft.persist(&self.path)?)
        };
        write().map(drop).map_err(|cause| failure(&self.name, cause.into()))
    }

    fn at(name: &Path, image: Option<Encoding>) -> Result<Output, Box<dyn Error>> {
        if name.exists() && !name.is_file() {
            return Err("it is not an ordinary file".into());
        }
        let absolute = std::path::absolute(name)?;
        let (folder, file) = absolute.parent().zip(absolute.file_name()).ok_or("it names no file")?;
        let folder = folder.canonicalize().map_err(|cause| format!("its folder cannot be opened: {cause}"))?;
        let path = name.canonicalize().unwrap_or_else(|_| folder.join(file));
        draft::beside(&path)?;
        Ok(Output { name: name.into(), path, image })
    }

    fn draft(&self, array: Array) -> Result<NamedTempFile, Box<dyn Error>> {
        let draft = draft::beside(&self.path)?;
        let (total, mut file) = (array.element_count(), BufWriter::new(draft.as_file()));
        let clipped = match &self.image {
            Some(encoding) => encoding.write(array, &mut file)?,
            None => npy::write(&array, &mut file).map(|()| 0)?,
        };
        file.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        if clipped > 0 {
            let name = self.name.display();
            let warning = format!("{clipped} of the {total} values in `{name}` lay outside 0 to 1, and were clipped");
            terminal::warn(Diagnostic::warning(warning).help("scale the result, or write a `.npy` file to keep it"));
        }
        Ok(draft)
    }
}
