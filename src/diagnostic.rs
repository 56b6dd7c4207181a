//! Errors and warnings as values: what, where, and the way out.

use std::borrow::Cow;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use indexmap::IndexSet;

use crate::source::{FileId, Sources, Span};

/// Messages quote names from the source, which may be of any length.
const MAX_MESSAGE_CHARS: usize = 600;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The first is where the fault lies; the others explain it.
    pub labels: Vec<(Span, String)>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, message: message.into(), labels: Vec::new(), help: None }
    }

    pub fn warning(message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..Diagnostic::error(message) }
    }

    pub fn label(mut self, span: Span, text: impl Into<String>) -> Diagnostic {
        self.labels.push((span, text.into()));
        self
    }

    pub fn help(mut self, text: impl Into<String>) -> Diagnostic {
        self.help = Some(text.into());
        self
    }

    /// Suggests the candidate that `name` most likely misspells, if there is one.
    pub fn suggest<S: AsRef<str>>(self, name: &str, candidates: impl IntoIterator<Item = S>) -> Diagnostic {
        match nearest_name(name, candidates) {
            Some(nearest) => self.help(format!("did you mean `{}`?", nearest.as_ref())),
            None => self,
        }
    }

    /// The text for a terminal, with the source lines and no final newline.
    pub fn render(&self, sources: &Sources, colour: bool) -> String {
        let level = match self.severity {
            Severity::Error => Level::ERROR,
            Severity::Warning => Level::WARNING,
        };
        let files: IndexSet<FileId> = self.labels.iter().map(|(span, _)| span.file).collect();
        let group = Group::with_title(level.primary_title(abridged(&self.message)))
            .elements(files.into_iter().filter_map(|file| self.snippet(sources, file)))
            .elements(self.help.as_deref().map(|help| Level::HELP.message(abridged(help))));
        if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
    }

    fn snippet<'a>(&'a self, sources: &'a Sources, id: FileId) -> Option<Snippet<'a, Annotation<'a>>> {
        let file = sources.file(id)?;
        let labels = || self.labels.iter().enumerate().filter(|(_, (span, _))| span.file == id);
        let start = labels().map(|(_, (span, _))| span.start).min()?;
        let end = labels().map(|(_, (span, _))| span.end).max()?;
        let (first_line, offset, lines) = file.lines_around(start, end);
        let annotations = labels().map(|(place, (span, text))| {
            let kind = if place == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
            let label = (!text.is_empty()).then(|| abridged(text));
            kind.span(span.start as usize - offset..span.end as usize - offset).label(label)
        });
        Some(Snippet::source(lines).path(&file.name).line_start(first_line).annotations(annotations))
    }
}

fn abridged(text: &str) -> Cow<'_, str> {
    match text.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

/// The candidate that `name` most likely misspells: the first of those that are fewest edits away, and few enough.
pub fn nearest_name<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    const LONGEST_NAME: usize = 100;
    if name.len() > LONGEST_NAME {
        return None;
    }
    let most_edits = (name.len() + 1) / 3;
    let lowercase = name.to_lowercase();
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len().abs_diff(name.len()) <= most_edits)
        .map(|candidate| (strsim::osa_distance(&lowercase, &candidate.as_ref().to_lowercase()), candidate))
        .filter(|(edits, _)| *edits <= most_edits)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}
