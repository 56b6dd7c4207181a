//! Applies commands to a module, and keeps a list of those that the automatic scheduler gave.

use super::selection::{self, Part, Pick, Root, path_to};
use super::table::{self, Action, Call, Entry, Needs};
use super::{Argument, Command, Remark};
use crate::analysis::nests::{as_fork, is_in_fork, is_settled, outermost_among};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::passes::forks::reshape::NOT_A_FORK;
use crate::passes::{Outcome, refusal};
use crate::pipeline::debug_verify;
use crate::source::Span;
use crate::target::Target;

pub struct Driver<'a> {
    pub(super) module: &'a mut Module,
    pub target: &'a Target,
    pub applied: Vec<Command>,
    /// What has been said and not yet handed on.
    pub remarks: Vec<Remark>,
    /// Where the command that is running stands in its schedule.
    pub(super) step: Span,
    /// Where each `gpu` command stands.
    pub(super) gpu_steps: Vec<Span>,
    pub(super) has_inlined_all: bool,
    pub(super) is_entry_placed: bool,
}

/// What a command did.
#[derive(Default)]
pub struct Effect {
    /// Whether the selection held anything of the kind that the command works on.
    pub found: bool,
    pub changed: bool,
    /// The loops that each use of the pass gave.
    pub loops: Vec<(FuncId, Vec<InstId>)>,
    /// Each new function, after the one that it was taken from.
    pub functions: Vec<(FuncId, FuncId)>,
}

impl Effect {
    pub fn of(changed: bool) -> Effect {
        Effect { found: true, changed, ..Effect::default() }
    }
}

impl<'a> Driver<'a> {
    pub fn new(module: &'a mut Module, target: &'a Target) -> Driver<'a> {
        let (applied, remarks, step, gpu_steps, has_inlined_all, is_entry_placed) = Default::default();
        Driver { module, target, applied, remarks, step, gpu_steps, has_inlined_all, is_entry_placed }
    }

    pub fn module(&self) -> &Module {
        self.module
    }

    pub fn entry(&self) -> &Function {
        &self.module.functions[self.module.entry]
    }

    /// Applies these commands, which take no arguments, to everything.
    pub fn on_all(&mut self, names: &[&'static str]) -> Outcome {
        names.iter().try_for_each(|&name| self.apply(Command::on_all(name)).map(drop))
    }

    /// Applies one such command, and says whether it changed anything.
    pub fn changes(&mut self, name: &'static str) -> Outcome<bool> {
        let before = self.applied.len();
        self.on_all(&[name])?;
        Ok(self.applied.get(before).is_some_and(|command| !command.was_idle))
    }

    /// Applies a command to loops of the entry, and gives the loops that it made. If it is refused, nothing changes.
    pub fn on_loops(&mut self, name: &'static str, arguments: &[Argument], loops: &[InstId]) -> Outcome<Vec<InstId>> {
        let func = self.entry();
        let pick = |&inst: &InstId| Pick { root: Root::Function(func.name.clone()), path: path_to(func, inst) };
        let selection = loops.iter().map(pick).collect();
        let parts = Vec::from_iter(Part::of(self.module, self.module.entry, loops.iter().copied().collect(), false));
        self.apply_to(Command { arguments: arguments.to_vec(), selection, ..Command::on_all(name) }, &parts)
    }

    pub fn apply(&mut self, command: Command) -> Outcome<Vec<InstId>> {
        let parts = selection::resolve(self.module, &command.selection)?;
        self.apply_to(command, &parts)
    }

    /// `parts` are what the command's selection picks.
    fn apply_to(&mut self, command: Command, parts: &[Part]) -> Outcome<Vec<InstId>> {
        let entry = table::find(command.name)?;
        entry.check_arguments(&command.arguments)?;
        let before = self.may_stop_halfway(entry, parts).then(|| self.module.clone());
        let effect = self.run(entry, &command.arguments, parts);
        let effect = effect.inspect_err(|_| before.into_iter().for_each(|before| *self.module = before))?;
        // A pass that finds nothing may still have renumbered what it looked at, so it is part of the record.
        if effect.changed || matches!(entry.action, Action::Function(_)) {
            self.applied.push(Command { was_idle: !effect.changed, ..command });
        }
        Ok(effect.loops.into_iter().flat_map(|(_, loops)| loops).collect())
    }

    /// Whether a command can be refused after it has done a part of its work.
    fn may_stop_halfway(&self, entry: &Entry, parts: &[Part]) -> bool {
        let count = |wanted: fn(&Op) -> bool| -> usize {
            let within = |part: &Part| outermost_among(&self.module.functions[part.function], &part.insts, &wanted);
            parts.iter().map(|part| within(part).len()).sum()
        };
        match entry.action {
            Action::Function(_) | Action::EveryLoop(_) => false,
            Action::Loop(_) => count(Op::is_loop) > 1,
            Action::Fork(_) => count(|op| matches!(op, Op::Fork(_))) > 1,
            Action::Loops(_) => parts.len() > 1 || !entry.refuses_at_once && count(Op::is_loop) > 2,
            Action::Module(_) | Action::Each(..) | Action::EveryFork(_) => true,
        }
    }

    pub(super) fn run(&mut self, entry: &Entry, arguments: &[Argument], parts: &[Part]) -> Outcome<Effect> {
        if entry.needs == Needs::Inlining && self.module.functions.count() > 1 {
            let error = Diagnostic::error("it needs the whole program in one function");
            return Err(error.help("put `inline(*);` before it. Names and labels still select what was inlined"));
        }
        let mut effect = Effect::default();
        if let Action::Module(run) = entry.action {
            effect = run(self, parts)?;
        } else {
            let call = Call { arguments, target: self.target };
            for part in parts {
                let mut task = Task { func: &mut self.module.functions[part.function], part, entry, call: &call };
                task.run(&mut effect)?;
            }
            if !effect.found && matches!(entry.action, Action::Fork(_) | Action::EveryFork(_)) {
                self.refuse_sequential(entry, parts)?;
            }
        }
        if effect.changed {
            debug_verify(self.module, entry.name);
        }
        Ok(effect)
    }

    /// A command for forks was given none. If it was given loops, says why the first is no fork.
    fn refuse_sequential(&self, entry: &Entry, parts: &[Part]) -> Outcome {
        let first_loop = |part: &Part| {
            let func = &self.module.functions[part.function];
            Some((func, *outermost_among(func, &part.insts, &Op::is_loop).first()?))
        };
        let Some((func, inst)) = parts.iter().find_map(first_loop).filter(|_| !entry.accepts_loops) else {
            return Ok(());
        };
        Err(match prove(func, inst, Allowed::default()) {
            Err(why) => Diagnostic { message: format!("{NOT_A_FORK}: {}", why.message), ..why },
            Ok(_) => refusal(func, inst, NOT_A_FORK).help("`forkify` makes a fork of it"),
        })
    }
}

/// One command's work on one function.
struct Task<'t> {
    func: &'t mut Function,
    part: &'t Part,
    entry: &'t Entry,
    call: &'t Call<'t>,
}

impl Task<'_> {
    fn run(&mut self, effect: &mut Effect) -> Outcome {
        let outermost = |wanted: &dyn Fn(&Op) -> bool| outermost_among(self.func, &self.part.insts, &wanted);
        let is_fork = |op: &Op| matches!(op, Op::Fork(_));
        let insts = match self.entry.action {
            Action::Module(_) => unreachable!("the driver runs it"),
            Action::Function(run) => {
                effect.found = true;
                effect.changed |= run(self.func, self.call);
                return Ok(());
            }
            Action::Each(wanted, _) => {
                self.func.walk_insts(&self.part.insts).filter(|&inst| wanted(&self.func[inst].op)).collect()
            }
            Action::EveryLoop(_) => self.innermost_first(&outermost(&Op::is_loop)),
            Action::EveryFork(_) => {
                let loops = self.innermost_first(&outermost(&is_fork));
                loops.into_iter().filter(|&inst| as_fork(self.func, inst).is_some()).collect()
            }
            Action::Fork(_) => outermost(&is_fork),
            Action::Loop(_) | Action::Loops(_) => outermost(&Op::is_loop),
        };
        effect.found |= !insts.is_empty();
        let mut note = |loops: Vec<InstId>| effect.loops.push((self.part.function, loops));
        match self.entry.action {
            Action::Module(_) | Action::Function(_) => {}
            Action::Each(_, run) => insts.iter().try_for_each(|&inst| run(self.func, inst))?,
            Action::EveryFork(run) => insts.iter().try_for_each(|&inst| run(self.func, inst, self.call))?,
            Action::EveryLoop(run) => {
                insts.iter().for_each(|&inst| effect.changed |= run(self.func, inst, self.call));
                return Ok(());
            }
            Action::Loop(run) | Action::Fork(run) => {
                for &inst in &insts {
                    self.admit(inst)?;
                    note(run(self.func, inst, self.call)?);
                }
            }
            Action::Loops(_) if insts.is_empty() => {}
            Action::Loops(run) => {
                insts.iter().try_for_each(|&inst| self.admit(inst))?;
                note(run(self.func, &insts, self.call)?);
            }
        }
        effect.changed |= !insts.is_empty();
        Ok(())
    }

    /// These loops and all in them, but for those that are settled, each after those that it holds.
    fn innermost_first(&self, nests: &[InstId]) -> Vec<InstId> {
        let within = |&nest: &InstId| {
            let inner = outermost_among(self.func, &self.func[self.func.body_of(nest)].insts, &Op::is_loop);
            self.innermost_first(&inner).into_iter().chain((!is_settled(self.func, nest)).then_some(nest))
        };
        nests.iter().rev().flat_map(within).collect()
    }

    /// Refuses a loop that does not stand where the pass assumes.
    fn admit(&self, inst: InstId) -> Outcome {
        let func = &*self.func;
        let stands = |inst: InstId| func[func[inst].parent].insts.contains(&inst);
        let why = if !std::iter::once(inst).chain(func.ancestors(inst)).all(stands) {
            "the work on an earlier loop of the selection replaced it"
        } else if is_settled(func, inst) {
            "it is or holds a finished kernel"
        } else if self.entry.needs != Needs::Nothing && func.holds(inst, |op| matches!(op, Op::Call(_))) {
            return Err(refusal(func, inst, "it holds a call").help("`inline` it first"));
        } else if self.entry.needs == Needs::Inlining && is_in_fork(func, inst) {
            "it is inside a fork"
        } else {
            return Ok(());
        };
        Err(refusal(func, inst, why))
    }
}
