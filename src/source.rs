//! Source files, and places in them.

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
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position<'a> {
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
}

impl Sources {
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) -> FileId {
        let text = text.into();
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at as u32 + 1)).collect();
        self.files.push(SourceFile { name: name.into(), text, line_starts });
        FileId(self.files.len() as u32)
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
