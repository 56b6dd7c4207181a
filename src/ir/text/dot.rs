//! Draws the IR in Graphviz's language: a box for each function and region, and an arrow for each operand.

use super::print::print_insts;
use crate::ir::*;

pub fn print_dot(module: &Module) -> String {
    let mut text = String::from("digraph ir {\n  node [shape=box, fontname=monospace]\n");
    for (id, func) in module.functions.iter() {
        let mut drawing = Drawing { func, id, lines: print_insts(func), text: &mut text };
        drawing.region(func.body, &func.name);
        drawing.arrows();
    }
    text + "}\n"
}

struct Drawing<'d> {
    func: &'d Function,
    id: FuncId,
    lines: SideTable<InstId, String>,
    text: &'d mut String,
}

impl Drawing<'_> {
    /// The oval in a region's box stands for its parameters and for what it yields.
    fn region(&mut self, region: RegionId, title: &str) {
        let id = self.id;
        *self.text += &format!("  subgraph cluster_{id:?}_{region:?} {{\n");
        *self.text += &format!("  {id:?}_{region:?} [shape=oval, label={}]\n", quoted(title));
        for &inst in &self.func[region].insts {
            *self.text += &format!("  {id:?}_{inst:?} [label={}]\n", quoted(&self.lines[inst]));
            let titles = if self.func[inst].op == Op::If { ["then", "else"] } else { ["body"; 2] };
            self.func[inst].regions.iter().zip(titles).for_each(|(&inner, title)| self.region(inner, title));
        }
        *self.text += "  }\n";
    }

    fn arrows(&mut self) {
        let (func, id) = (self.func, self.id);
        let mut arrow = |value: ValueId, to: &str| match func[value].def {
            Def::Const(_) => {}
            Def::Result(inst) => *self.text += &format!("  {id:?}_{inst:?} -> {id:?}_{to}\n"),
            Def::Param(region) => *self.text += &format!("  {id:?}_{region:?} -> {id:?}_{to}\n"),
        };
        let mut owners = String::new();
        for inst in func.walk(func.body) {
            func[inst].args.iter().for_each(|&arg| arrow(arg, &format!("{inst:?}")));
            for &region in &func[inst].regions {
                let back = format!("{region:?} [style=dotted, constraint=false]");
                func[region].yields.iter().for_each(|&value| arrow(value, &back));
                owners += &format!("  {id:?}_{inst:?} -> {id:?}_{region:?} [style=bold]\n");
            }
        }
        *self.text += &owners;
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
