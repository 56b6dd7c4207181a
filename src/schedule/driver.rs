//! Applies commands to a module, and keeps a list of those that changed it.

use super::table::{self, Action, Call};
use super::{Argument, Command, Selection};
use crate::analysis::nests::{innermost_first, outermost_loops};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::Outcome;
use crate::pipeline::debug_verify;
use crate::target::Target;

pub struct Driver<'a> {
    module: &'a mut Module,
    pub target: &'a Target,
    pub applied: Vec<Command>,
}

impl<'a> Driver<'a> {
    pub fn new(module: &'a mut Module, target: &'a Target) -> Driver<'a> {
        Driver { module, target, applied: Vec::new() }
    }

    pub fn entry(&self) -> &Function {
        &self.module.functions[self.module.entry]
    }

    /// Applies these commands, which take no arguments, to everything.
    pub fn on_all(&mut self, names: &[&'static str]) -> Outcome {
        names.iter().try_for_each(|&name| {
            self.apply(Command { name, arguments: Vec::new(), selection: Selection::All }).map(drop)
        })
    }

    /// Applies a command to loops of the entry, and gives the loops that it made. If it is refused, nothing changes.
    pub fn on_loops(&mut self, name: &'static str, arguments: &[Argument], loops: &[InstId]) -> Outcome<Vec<InstId>> {
        let func = self.entry();
        let selection = Selection::Nests {
            function: func.name.clone(),
            paths: loops.iter().map(|&inst| path_to(func, inst)).collect(),
        };
        self.apply(Command { name, arguments: arguments.to_vec(), selection })
    }

    pub fn apply(&mut self, command: Command) -> Outcome<Vec<InstId>> {
        let entry = table::find(command.name)?;
        entry.check_arguments(&command.arguments)?;
        let (call, mut made, mut changed) =
            (Call { arguments: &command.arguments, target: self.target }, Vec::new(), false);
        if let Action::Module(run) = entry.action {
            changed = run(self.module)?;
        }
        for id in self.module.functions.ids() {
            let func = &mut self.module.functions[id];
            let nests = match &command.selection {
                Selection::All => outermost_loops(func, func.body),
                Selection::Nests { function, .. } if *function != func.name => continue,
                Selection::Nests { paths, .. } => {
                    paths.iter().map(|path| nest_at(func, path)).collect::<Outcome<_>>()?
                }
            };
            match entry.action {
                Action::Module(_) => {}
                Action::Function(run) => changed |= run(func, &call),
                Action::EveryLoop(run) => {
                    innermost_first(func, &nests).into_iter().for_each(|inst| changed |= run(func, inst, &call))
                }
                Action::Loop(run) => {
                    for inst in nests {
                        made.extend(run(func, inst, &call)?);
                        changed = true;
                    }
                }
                Action::Loops(run) => {
                    made.extend(run(func, &nests, &call)?);
                    changed = true;
                }
            }
        }
        debug_verify(self.module, command.name);
        // A pass that finds nothing may still have renumbered what it looked at, so it is part of the record.
        if changed || matches!(entry.action, Action::Function(_)) {
            self.applied.push(command);
        }
        Ok(made)
    }
}

fn path_to(func: &Function, inst: InstId) -> Vec<usize> {
    let nests: Vec<InstId> =
        std::iter::once(inst).chain(func.ancestors(inst).filter(|&outer| func[outer].op.is_loop())).collect();
    let mut region = func.body;
    let step = |&nest: &InstId| {
        let place = outermost_loops(func, region).iter().position(|&other| other == nest);
        region = func.body_of(nest);
        place.expect("the loop stands in the function")
    };
    nests.iter().rev().map(step).collect()
}

fn nest_at(func: &Function, path: &[usize]) -> Outcome<InstId> {
    let mut found = None;
    for &place in path {
        let nests = outermost_loops(func, found.map_or(func.body, |outer| func.body_of(outer)));
        let missing =
            || Diagnostic::error(format!("there is no loop nest {place} there: `{}` has {}", func.name, nests.len()));
        found = Some(*nests.get(place).ok_or_else(missing)?);
    }
    found.ok_or_else(|| Diagnostic::error("a loop nest must be named"))
}
