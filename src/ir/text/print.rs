//! Prints the IR, numbering values in the order in which they appear. It prints broken IR too.

use std::fmt;

use super::attributes::{self, Attribute, List, node, word};
use crate::ir::*;

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (id, func) in self.functions.iter() {
            let gap = if id.index() > 0 { "\n" } else { "" };
            write!(f, "{gap}{}fn", if id == self.entry { "entry " } else { "" })?;
            if self.functions.count() > 1 {
                write!(f, "[{}]", id.index())?;
            }
            f.write_str(&Printer::print(func, None).text)?;
        }
        Ok(())
    }
}

pub fn print_function(func: &Function) -> String {
    format!("fn{}", Printer::print(func, None).text)
}

/// An instruction without its regions, numbered as in its function's text.
pub(in crate::ir) fn print_inst(func: &Function, inst: InstId) -> String {
    print_insts(func)[inst].clone()
}

/// [`print_inst`] for each instruction.
pub(super) fn print_insts(func: &Function) -> SideTable<InstId, String> {
    Printer::print(func, Some(SideTable::default())).lines.unwrap_or_default()
}

struct Printer<'f> {
    func: &'f Function,
    text: String,
    numbers: SideTable<ValueId, Option<u32>>,
    next_number: u32,
    lines: Option<SideTable<InstId, String>>,
}

impl<'f> Printer<'f> {
    fn print(func: &'f Function, lines: Option<SideTable<InstId, String>>) -> Printer<'f> {
        let sizes = (func.size_count > 0).then(|| node("sizes", [word(func.size_count)]));
        let place = func.place.map(|place| node("place", [word(place)]));
        let settings: Vec<Attribute> = sizes.into_iter().chain(place).collect();
        let text = format!(" {}{}", quoted_if_odd(&func.name), List(&settings));
        let mut printer = Printer { func, text, numbers: SideTable::default(), next_number: 0, lines };
        printer.region(func.body, 0);
        printer.text.push('\n');
        printer
    }

    fn region(&mut self, region: RegionId, depth: usize) {
        let Region { params, insts, yields, .. } = &self.func[region];
        if !params.is_empty() {
            self.text += " (";
            self.values(params, true);
            self.text += ")";
        }
        self.text += " {";
        for &inst in insts {
            self.new_line(depth + 1);
            self.inst(inst, depth + 1);
        }
        if !yields.is_empty() {
            self.new_line(depth + 1);
            self.text += "yield ";
            self.values(yields, false);
        }
        if !insts.is_empty() || !yields.is_empty() {
            self.new_line(depth);
        }
        self.text += "}";
    }

    fn inst(&mut self, inst: InstId, depth: usize) {
        let Inst { op, args, results, regions, origin, .. } = &self.func[inst];
        let start = self.text.len();
        // Schedules select by function only what has a label or a region, so the rest would be noise.
        let is_selectable = !origin.labels.is_empty() || !regions.is_empty();
        if let Some(function) = origin.function.as_ref().filter(|&name| is_selectable && *name != self.func.name) {
            self.text += &format!("#{} ", quoted_if_odd(function));
        }
        for label in &origin.labels {
            self.text += &format!("@{} ", quoted_if_odd(label));
        }
        if !results.is_empty() {
            self.values(results, true);
            self.text += " = ";
        }
        self.text += &format!("{}{}", op.name(), List(&attributes::of_op(op)));
        if !args.is_empty() {
            self.text += " ";
            self.values(args, false);
        }
        if let Some(lines) = &mut self.lines {
            lines[inst] = self.text[start..].into();
        }
        for (place, &region) in regions.iter().enumerate() {
            self.text += if place > 0 { " else" } else { "" };
            self.region(region, depth);
        }
    }

    fn values(&mut self, values: &[ValueId], with_types: bool) {
        for (place, &value) in values.iter().enumerate() {
            self.text += if place > 0 { ", " } else { "" };
            let text = match self.func.as_const(value) {
                Some(constant) => constant.to_string(),
                None if with_types => format!("%{}: {}", self.number(value), self.func.ty(value)),
                None => format!("%{}", self.number(value)),
            };
            self.text += &text;
        }
    }

    fn number(&mut self, value: ValueId) -> u32 {
        *self.numbers[value].get_or_insert_with(|| {
            self.next_number += 1;
            self.next_number - 1
        })
    }

    fn new_line(&mut self, depth: usize) {
        self.text.push('\n');
        self.text.extend(std::iter::repeat_n("  ", depth));
    }
}

fn quoted_if_odd(name: &str) -> String {
    let is_plain = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_plain { name.into() } else { serde_json::Value::from(name).to_string() }
}
