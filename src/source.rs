//! Source files, and places in them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::diagnostic::Diagnostic;

/// The most bytes in one source file.
pub const MAX_SOURCE_BYTES: usize = 4 << 20;

/// A range of bytes in one of a program's files. The default is no place at all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub file: FileId,
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span { end: last.end, ..self }
    }
}

/// Counts from 1, so that the default is no file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileId(u32);

#[derive(Clone, Debug)]
pub struct SourceFile {
    /// The path, as messages show it.
    pub name: String,
    pub text: String,
    line_starts: Vec<u32>,
}

/// The files of a program and of its schedule.
#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<SourceFile>,
}

/// Lines and columns count from 1, columns in characters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
}

impl std::fmt::Display for Position<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

impl SourceFile {
    /// The whole lines that these bytes touch: the number of the first, its offset, and their text.
    pub(crate) fn lines_around(&self, start: u32, end: u32) -> (usize, usize, &str) {
        let first = self.line_starts.partition_point(|&line| line <= start);
        let after = self.line_starts.partition_point(|&line| line <= end);
        let from = self.line_starts[first - 1] as usize;
        let to = self.line_starts.get(after).map_or(self.text.len(), |&next| next as usize);
        (first, from, &self.text[from..to])
    }
}

impl Sources {
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        let mut text: String = text.into();
        // A lone CR ends a line too, and must end a comment. Offsets stay as they are.
        if text.contains('\r') {
            text = text.split("\r\n").map(|line| line.replace('\r', "\n")).collect::<Vec<_>>().join("\r\n");
        }
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        self.files.push(SourceFile { name: name.into(), text, line_starts });
        FileId(self.files.len() as u32)
    }

    /// Adds a file in UTF-8, or in UTF-16 with a byte order mark, under the name `path`.
    pub fn read(&mut self, path: impl AsRef<Path>) -> Result<FileId, Diagnostic> {
        let name = path.as_ref().display().to_string();
        let refusal = |reason: &str| Diagnostic::error(format!("cannot read `{name}`: {reason}"));
        let mut bytes = Vec::new();
        File::open(&path)
            .and_then(|file| file.take(MAX_SOURCE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| refusal(&error.to_string()))?;
        if bytes.len() > MAX_SOURCE_BYTES {
            return Err(refusal(&format!("a source file may hold at most {} MiB", MAX_SOURCE_BYTES >> 20)));
        }
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        if is_malformed || text.contains('\0') {
            return Err(refusal("it is not text in UTF-8 or UTF-16")
                .help("if this is the source file that you meant, save it as UTF-8"));
        }
        Ok(self.add(name, text))
    }

    /// The text of a span, which is empty if the span is no place.
    pub fn text(&self, span: Span) -> &str {
        self.file(span.file).and_then(|file| file.text.get(span.start as usize..span.end as usize)).unwrap_or("")
    }

    pub fn files(&self) -> impl Iterator<Item = &SourceFile> {
        self.files.iter()
    }

    pub fn file(&self, id: FileId) -> Option<&SourceFile> {
        self.files.get((id.0 as usize).checked_sub(1)?)
    }

    pub fn position(&self, span: Span) -> Option<Position<'_>> {
        let file = self.file(span.file)?;
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        let before = file.text.get(file.line_starts[line - 1] as usize..span.start as usize)?;
        Some(Position { file: &file.name, line: line as u32, column: before.chars().count() as u32 + 1 })
    }
}
