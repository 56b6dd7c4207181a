//! The schedule that a program was loaded with.

use std::fmt;
use std::sync::Arc;

use super::{Error, Remark, Result, with_deep_stack};
use crate::check::Checked;
use crate::ir::Module;
use crate::plan::Plan;
use crate::schedule::{self, Command, Driver, Schedule};
use crate::source::{FileId, Sources};
use crate::target::Target;
use crate::{emit, pipeline};

type Listen = dyn Fn(&Remark, &Sources) + Send + Sync;

#[derive(Clone, Default)]
pub(super) struct Listener(Option<Arc<Listen>>);

impl Listener {
    pub fn new(listen: impl Fn(&Remark, &Sources) + Send + Sync + 'static) -> Listener {
        Listener(Some(Arc::new(listen)))
    }

    fn tell(&self, remarks: &[Remark], sources: &Sources) {
        self.0.iter().for_each(|listen| remarks.iter().for_each(|remark| listen(remark, sources)));
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Listener")
    }
}

pub(super) struct Scheduling {
    file: Option<FileId>,
    schedule: Schedule,
    listener: Listener,
}

impl Scheduling {
    pub fn read(
        sources: &Sources,
        file: Option<FileId>,
        features: &[String],
        listener: &Listener,
    ) -> Result<Scheduling> {
        let located = |error| Error::in_program(error, &Arc::new(sources.clone()));
        let script =
            file.map(|file| with_deep_stack(|| schedule::parse(sources, file).map_err(located))).transpose()?;
        let schedule = Schedule { script: script.unwrap_or_default(), features: features.to_vec() };
        Ok(Scheduling { file, schedule, listener: listener.clone() })
    }

    pub fn compile(&self, module: Module, target: &Target, sources: &Arc<Sources>) -> Result<pipeline::Compiled> {
        let mut remarks = Vec::new();
        let compiled = pipeline::compile_with(module, target, &self.schedule, &mut remarks);
        self.listener.tell(&remarks, sources);
        compiled.map_err(|error| Error::in_program(error, sources))
    }

    /// Runs the schedule, if there is one, and leaves it unfinished.
    pub fn run_alone(&self, module: &mut Module, target: &Target, sources: &Arc<Sources>) -> Result<()> {
        let mut driver = Driver::new(module, target);
        let outcome = self.file.map(|_| self.schedule.run(&mut driver)).transpose();
        self.listener.tell(&driver.remarks, sources);
        outcome.map(drop).map_err(|error| Error::in_program(error, sources))
    }

    /// The schedule's own text and then these commands, or as few of them as still give this plan.
    pub fn listing(
        &self,
        commands: &[Command],
        checked: &Checked,
        sources: &Sources,
        target: &Target,
        plan: &Plan,
    ) -> String {
        let given = self.file.and_then(|file| sources.file(file)).map(|file| file.text.trim_end());
        if let Some(given) = given.filter(|_| commands.iter().all(|command| command.name == "place-gpu")) {
            return format!("{given}\n");
        }
        let given = given.map(|given| format!("{given}\n\n// The automatic scheduler goes on:\n")).unwrap_or_default();
        let plan_of = |rest: &str| {
            let mut sources = sources.clone();
            let file = sources.add("", given.clone() + rest);
            let schedule =
                Schedule { script: schedule::parse(&sources, file)?, features: self.schedule.features.clone() };
            let compiled = pipeline::compile_with(checked.module.clone(), target, &schedule, &mut Vec::new())?;
            emit::emit(&compiled.module, &checked.signature, &sources, target)
        };
        let gives_the_same = |rest: &str| with_deep_stack(|| Ok(plan_of(rest).is_ok_and(|other| other == *plan)));
        let rest = schedule::listing(commands, |rest| gives_the_same(rest).unwrap_or(false));
        given + &rest
    }
}
