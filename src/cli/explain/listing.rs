//! The source on the page, and the lines of it that belong to each step.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use tine::FlowStep;
use tine::source::{Position, SourceFile, Sources};

use super::html::Text;

/// Why a line is shown while a step is selected.
#[derive(Clone, Copy, PartialEq)]
enum Bond {
    Own,
    /// It opens a block around one of the step's own lines.
    Around,
}

struct Line<'a> {
    text: &'a str,
    /// The place of the nearest line above that is indented less.
    opener: Option<usize>,
    steps: BTreeMap<usize, Bond>,
}

pub struct Listing<'a> {
    files: Vec<(&'a str, Vec<Line<'a>>)>,
}

fn lines(file: &SourceFile) -> Vec<Line<'_>> {
    let mut open: Vec<(usize, usize)> = Vec::new();
    let line = |(place, text): (usize, _)| {
        let code = str::trim_start(text);
        let indent = str::len(text) - code.len();
        // The line that ends a long signature stands for the one that began it.
        let is_closer = code.starts_with(')');
        open.truncate(open.partition_point(|&(outer, _)| code.is_empty() || outer < indent + usize::from(is_closer)));
        let opener = open.last().map(|&(_, opener)| opener);
        open.extend((!code.is_empty() && !is_closer).then_some((indent, place)));
        Line { text, opener, steps: BTreeMap::new() }
    };
    file.text.lines().enumerate().map(line).collect()
}

impl<'a> Listing<'a> {
    pub fn new(sources: &'a Sources, steps: &[FlowStep]) -> Self {
        let mut files: Vec<_> = sources.files().map(|file| (file.name.as_str(), lines(file))).collect();
        for (number, step) in steps.iter().enumerate() {
            for at in step.spans.iter().filter_map(|&span| sources.position(span)) {
                let Some((_, lines)) = files.iter_mut().find(|(name, _)| *name == at.file) else { continue };
                let Some(own) = lines.get_mut(at.line as usize - 1) else { continue };
                own.steps.insert(number, Bond::Own);
                let mut opener = own.opener;
                while let Some(line) = opener.map(|at| &mut lines[at]).filter(|line| !line.steps.contains_key(&number))
                {
                    line.steps.insert(number, Bond::Around);
                    opener = line.opener;
                }
            }
        }
        // The first file is the program's. The others matter only if code came from them.
        let others = files.split_off(1).into_iter();
        files.extend(others.filter(|(_, lines)| lines.iter().any(|line| !line.steps.is_empty())));
        Listing { files }
    }

    pub fn main_file(&self) -> &str {
        self.files[0].0
    }

    /// Whether this place is shown while the step is selected.
    pub fn shows(&self, step: usize, at: &Position) -> bool {
        let lines = self.files.iter().find(|(name, _)| *name == at.file).map(|(_, lines)| lines);
        lines.and_then(|lines| lines.get(at.line as usize - 1)).is_some_and(|line| line.steps.contains_key(&step))
    }

    pub fn write(&self, page: &mut String) -> fmt::Result {
        for (name, lines) in &self.files {
            writeln!(page, "<h3>{}</h3><div class=\"file\">", Text(name))?;
            for (number, Line { text, steps, .. }) in (1..).zip(lines) {
                let class = |(step, &bond)| format!(" {}{step}", if bond == Bond::Own { "own" } else { "around" });
                let classes: String = steps.iter().map(class).collect();
                writeln!(
                    page,
                    "<div class=\"line{classes}\" data-number=\"{number}\"><span>{}</span></div>",
                    Text(text)
                )?;
            }
            page.push_str("</div>\n");
        }
        Ok(())
    }
}
