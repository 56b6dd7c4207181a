//! `tine explain --html`: the source beside the kernels and the arrays between them.
//!
//! The page has no script. Each step is a radio button, and the style sheet folds the source to the one that is chosen.

use std::fmt::{self, Write};

use tine::{ArrayUse, Compiled, Flow, FlowArray, FlowStep, Role, Work};

use super::html::{Text, prose};
use super::lanes::{Lanes, colour};
use super::listing::Listing;
use super::{Fusion, Place, Report, Sequential};
use crate::cli::terminal::count;

const HEAD: &str = r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"#;

const LEGEND: &str = r#"<p class="hint">Each line is an array: ● is written there, and ○ only read.
Select a kernel to see its source, and move on with the arrow keys.</p>"#;

pub fn page(report: &Report, compiled: &Compiled, mut flow: Flow) -> String {
    // The plan knows of more branches that are not taken.
    flow.steps.retain(|step| match step.work {
        Work::Dispatch { kernel, .. } => report.kernels.iter().any(|used| used.place == kernel),
        _ => true,
    });
    let mut text = String::new();
    let page = Page { report, listing: Listing::new(compiled.sources(), &flow.steps), flow: &flow };
    page.write(&mut text, &compiled.plan().signature.name).expect("a string takes any text");
    text
}

struct Page<'a> {
    report: &'a Report<'a>,
    flow: &'a Flow,
    listing: Listing<'a>,
}

impl Page<'_> {
    fn write(&self, page: &mut String, name: &str) -> fmt::Result {
        let ends = |role, is_written: bool| -> Vec<ArrayUse> {
            let arrays = (0..self.flow.arrays.len()).filter(|&array| self.flow.arrays[array].role == role);
            arrays.map(|array| ArrayUse { array, is_read: !is_written, is_written }).collect()
        };
        let (arguments, results) = (ends(Role::Argument, true), ends(Role::Result, false));
        let steps = self.flow.steps.iter().map(|step| &step.uses[..]);
        let rows: Vec<&[ArrayUse]> = [&arguments[..]].into_iter().chain(steps).chain([&results[..]]).collect();
        let lanes = Lanes::new(&rows, self.flow.arrays.len());

        writeln!(page, "{HEAD}\n<title>{} · tine explain</title>\n<style>\n{}", Text(name), include_str!("page.css"))?;
        writeln!(page, ":root {{ --lanes: {}px }}", lanes.width())?;
        for step in 0..self.flow.steps.len() {
            writeln!(page, "body:has(#step{step}:checked) .own{step} {{ --shown: flex; --ground: var(--mark) }}")?;
            writeln!(page, "body:has(#step{step}:checked) .around{step} {{ --shown: flex }}")?;
        }
        writeln!(page, "</style>\n<header><h1>{}</h1>", Text(&self.report.entry))?;
        let facts: Vec<String> = self.report.overview().lines().map(prose).collect();
        writeln!(page, "<p>{}</p></header>\n<main><section id=\"source\"><h2>Source", facts.join(" · "))?;
        page.push_str("<label><input type=\"radio\" name=\"step\" id=\"all\" checked> all of it</label></h2>\n");
        self.listing.write(page)?;

        writeln!(page, "</section>\n<section><h2>Kernels and arrays</h2>{LEGEND}")?;
        for (row, uses) in rows.iter().enumerate() {
            page.push_str("<div class=\"row\">");
            lanes.write(page, row, uses)?;
            match row.checked_sub(1).filter(|&step| step < self.flow.steps.len()) {
                Some(step) => self.write_step(page, step)?,
                None => {
                    let heading = if row == 0 { "arguments" } else { "results" };
                    write!(page, "<div class=\"end\">{}</div>", self.arrays(heading, uses, |_| true))?;
                }
            }
            page.push_str("</div>\n");
        }
        self.write_lists(page)?;
        page.write_str("</section></main>\n</html>\n")
    }

    /// The arrays of some of these uses after a word, or nothing if there is none.
    fn arrays(&self, word: &str, uses: &[ArrayUse], is_wanted: impl Fn(&&ArrayUse) -> bool) -> String {
        let chip = |used: &ArrayUse| {
            let FlowArray { name, scalar, shape, .. } = &self.flow.arrays[used.array];
            let lengths: Vec<_> = shape.iter().map(|length| length.map_or("?".into(), |it| it.to_string())).collect();
            let axes = if shape.is_empty() { String::new() } else { format!("[{}]", lengths.join(", ")) };
            format!(
                " <code class=\"array c{}\">{} <small>{scalar}{axes}</small></code>",
                colour(used.array),
                Text(name)
            )
        };
        let chips: String = uses.iter().filter(is_wanted).map(chip).collect();
        if chips.is_empty() { chips } else { format!("<span class=\"uses\">{word}{chips}</span>") }
    }

    fn write_step(&self, page: &mut String, number: usize) -> fmt::Result {
        let step @ FlowStep { work, rounds, uses, .. } = &self.flow.steps[number];
        let (title, groups, details) = match *work {
            Work::Dispatch { kernel, groups } => {
                let (place, kernel) =
                    (1..).zip(&self.report.kernels).find(|(_, it)| it.place == kernel).expect("it runs");
                let groups = groups.map_or("workgroups".into(), |groups| count(groups, "workgroup"));
                let groups = format!("{groups} of {}", kernel.workgroup_size[0]);
                (
                    format!("<b>{place}. {}</b>", Text(kernel.name).to_string().replace('+', "+<wbr>")),
                    Some(groups),
                    kernel.text(place),
                )
            }
            Work::Rename => ("a copy, by sharing memory".into(), None, String::new()),
            Work::Fetch => ("the host waits for a value".into(), None, String::new()),
        };
        let repeats = match rounds {
            Some(1) => None,
            Some(rounds) => Some(format!("↻ {}", count(*rounds, "round"))),
            None => Some("↻ in a loop".into()),
        };
        write!(page, "<label class=\"step\"><input type=\"radio\" name=\"step\" id=\"step{number}\"> {title}")?;
        write!(page, " <small>{}</small>", Vec::from_iter(groups.into_iter().chain(repeats)).join(" · "))?;
        page.push_str(&self.arrays("reads", uses, |used| used.is_read));
        page.push_str(&self.arrays("writes", uses, |used| used.is_written));
        if let Work::Dispatch { .. } = work {
            for fusion in self.report.fusion.iter().filter(|fusion| self.concerns(fusion, number, step)) {
                write!(page, "<span class=\"note {}\">{}</span>", kind(fusion.fused), self.note(fusion))?;
            }
            write!(page, "<samp>{}</samp>", Text(details.trim()))?;
        }
        page.write_str("</label>")
    }

    /// Whether the step holds all the loops that were fused, or writes the array that is stored.
    fn concerns(&self, fusion: &Fusion, number: usize, step: &FlowStep) -> bool {
        let is_shown = |at| self.listing.shows(number, at);
        let Some(stored) = fusion.array else { return fusion.loops.iter().all(is_shown) };
        let writes = step.uses.iter().any(|used| used.is_written && *self.flow.arrays[used.array].name == *stored);
        writes && fusion.loops.first().is_some_and(is_shown)
    }

    fn note(&self, fusion: &Fusion) -> String {
        let lines: Vec<String> = fusion.loops.iter().map(|at| at.line.to_string()).collect();
        let places = match fusion.loops.iter().all(|at| at.file == self.listing.main_file()) {
            true => format!("line{} {}", if lines.len() == 1 { "" } else { "s" }, lines.join(", ")),
            false => fusion.places(),
        };
        format!("{} <small>{}</small>", prose(fusion.note), Text(places))
    }

    fn write_lists(&self, page: &mut String) -> fmt::Result {
        let mut list = |heading: &str, items: Vec<String>| match items.is_empty() {
            true => writeln!(page, "<h2>{heading}</h2><p class=\"hint\">None.</p>"),
            false => writeln!(page, "<h2>{heading}</h2><ul><li>{}</ul>", items.join("\n<li>")),
        };
        let sequential = |Sequential { at, reason, rounds, places }: &Sequential| {
            let rounds = rounds.map(|rounds| format!(" ({})", count(rounds, "round"))).unwrap_or_default();
            let place = |Place { at, note }: &Place| format!("<br><small>{}</small> {}", Text(at), prose(note));
            format!(
                "<small>{}{rounds}</small> {}{}",
                Text(at),
                prose(reason),
                String::from_iter(places.iter().map(place))
            )
        };
        list("Long loops that stay sequential", self.report.sequential.iter().map(sequential).collect())?;
        for (heading, fused) in [("Fused", true), ("Kept apart", false)] {
            list(
                heading,
                self.report.fusion.iter().filter(|fusion| fusion.fused == fused).map(|it| self.note(it)).collect(),
            )?;
        }
        Ok(())
    }
}

fn kind(is_fused: bool) -> &'static str {
    if is_fused { "fused" } else { "apart" }
}
