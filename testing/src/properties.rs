//! What must hold of every program: compiled in any way, it ends as it does unoptimised on the interpreter.

use std::collections::BTreeSet;

use tine::check::{self, Checked, Request};
use tine::interpret::{Cause, Fault, Options};
use tine::ir::Module;
use tine::plan::{Plan, Reason};
use tine::schedule::{self, Command, Driver, Schedule};
use tine::source::Sources;
use tine::{Array, Target, auto, emit, pipeline, vulkan};

use crate::checks::{interpret_bound, validate, well_formed};
use crate::choices::{CHUNK, Choices};
use crate::generate::{Generated, MUST_FAIL, generate};
use crate::values::{Given, compare_results};
use crate::{Outcome, commands, targets};

/// A program that needs more when it is unoptimised is passed over.
const REFERENCE_FUEL: u64 = 400_000;
/// Ends a program that a wrong pass has made endless.
const FUEL: u64 = 1 << 28;

/// The input's first chunk gives the target and the commands, and the rest the program.
pub struct Case<'a> {
    choose: Choices<'a>,
    program: Generated,
    /// As a test's header spells it.
    target_words: Vec<String>,
    /// The schedule that the compiler is given.
    script: String,
    /// Those of the script and then of the automatic scheduler, as far as the property got.
    commands: Vec<Command>,
    subject: Option<Subject>,
}

/// A checked program, with how it must end.
struct Subject {
    checked: Checked,
    sources: Sources,
    source: String,
    given: Given,
    target: Target,
    wanted: Result<Vec<Array>, Fault>,
}

/// How a call ended: with results, or a failed check.
type Ending = Result<Vec<Array>, String>;

impl<'a> Case<'a> {
    pub fn new(bytes: &'a [u8]) -> Case<'a> {
        let (first, rest) = bytes.split_at(bytes.len().min(CHUNK));
        let mut choose = Choices::new(first);
        let target_words = targets::choose(&mut choose);
        Case {
            choose,
            program: generate(rest),
            target_words,
            script: String::new(),
            commands: Vec::new(),
            subject: None,
        }
    }

    /// A program of one's own, for the first profile.
    pub fn of(program: Generated) -> Case<'a> {
        Case { program, ..Case::new(&[]) }
    }

    /// Random commands keep the result, wherever they break into the automatic schedule and whoever finishes it.
    pub fn passes(&mut self) -> Outcome {
        self.prepare()?;
        let (Some(subject), choose) = (&self.subject, &mut self.choose) else { return Ok(()) };
        let (seed, mut module) = (choose.below(256) as u64, subject.start());
        let mut automatic = Driver::new(&mut module, &subject.target);
        auto::schedule(&mut automatic).map_err(|error| error.message)?;
        let (automatic, mut module) = (automatic.applied, subject.start());

        let mut driver = Driver::new(&mut module, &subject.target);
        let (prefix, is_complete) = (commands::break_point(&automatic, choose), choose.one_in(2));
        for command in &automatic[..prefix] {
            driver.apply(command.clone()).map_err(|error| error.message)?;
        }
        let outcome = commands::apply_random(&mut driver, choose, |applied| self.script = spell(applied));
        self.commands = driver.applied;
        outcome?;
        if is_complete {
            self.commands.extend(["inline", "gpu"].map(Command::on_all));
        }
        self.script = spell(&self.commands);
        self.scheduled(seed)
    }

    /// Any text is refused as a schedule, or keeps the result.
    pub fn schedule_text(&mut self, text: &str) -> Outcome {
        self.script = text.into();
        self.prepare()?;
        self.scheduled(0)
    }

    fn scheduled(&mut self, seed: u64) -> Outcome {
        let Some(subject) = &self.subject else { return Ok(()) };
        let mut sources = subject.sources.clone();
        let file = sources.add("case.sch", &self.script);
        let compiled = schedule::parse(&sources, file).and_then(|script| {
            let schedule = Schedule { script, features: Vec::new() };
            pipeline::compile_with(subject.checked.module.clone(), &subject.target, &schedule, &mut Vec::new())
        });
        let compiled = match compiled {
            Ok(compiled) => compiled,
            Err(error) if error.render(&sources, false).is_empty() => return Err("a refusal has no message".into()),
            Err(_) => return Ok(()),
        };
        self.commands.extend(compiled.commands);
        subject.expect_of(&compiled.module, seed).map_err(|fault| subject.blame(&self.commands, seed, fault))?;
        // A schedule may ask for more than the target has, so only a panic counts.
        let _ = subject.emit(&compiled.module);
        Ok(())
    }

    /// The whole compiler keeps the result, in kernels that have no race and can be emitted.
    pub fn pipeline(&mut self) -> Outcome {
        self.prepare()?;
        let seed = self.choose.below(256) as u64;
        let (Some(module), Some(subject)) = (self.compile()?, &self.subject) else { return Ok(()) };
        subject.expect_of(&module, seed).map_err(|fault| subject.blame(&self.commands, seed, fault))?;
        well_formed(&module)?;
        subject.emit(&module)?;
        let mut module = subject.checked.module.clone();
        pipeline::for_interpreter(&mut module);
        subject.expect_of(&module, seed).map_err(|fault| format!("as the interpreter runs it, {fault}").into())
    }

    /// The kernels give the result on a device, and are valid SPIR-V if `spirv-val` is at hand to say so.
    pub fn vulkan(&mut self, device: &vulkan::Device) -> Outcome {
        self.prepare()?;
        let Some(subject) = &mut self.subject else { return Ok(()) };
        let (random, info) = (&subject.target, device.info());
        let mut target = Target::for_device(info.vendor_id, info.capabilities.clone());
        (target.busy_invocations, target.registers) = (random.busy_invocations, random.registers);
        let (ours, theirs) = (&mut target.capabilities, &random.capabilities);
        ours.features.retain(|&feature| theirs.has(feature));
        ours.subgroup_sizes.retain(|_| !theirs.subgroup_sizes.is_empty());
        ours.max_group_size = ours.max_group_size.min(theirs.max_group_size);
        ours.storage_buffers = ours.storage_buffers.min(theirs.storage_buffers);
        ours.cuts_loops |= theirs.cuts_loops;
        subject.target = target;

        let (Some(module), Some(subject)) = (self.compile()?, &self.subject) else { return Ok(()) };
        let Some(plan) = subject.emit(&module)? else { return Ok(()) };
        validate(&plan, &mut Vec::new())?;
        subject.expect(match device.load(plan)?.call(&subject.given.arguments()) {
            Err(error @ vulkan::Error::Failed { .. }) => Err(error.to_string()),
            results => Ok(results?),
        })
    }

    /// Whether the program was quick enough to be tested.
    pub fn was_tested(&self) -> bool {
        self.subject.is_some()
    }

    /// The commands that changed the IR, on their own or as a part of another.
    pub fn fired(&self) -> BTreeSet<&'static str> {
        let Some(subject) = &self.subject else { return BTreeSet::new() };
        let summary = |module: &Module| (module.to_string(), module.functions.count());
        let (mut fired, mut before) = (BTreeSet::new(), summary(&subject.start()));
        // Every schedule starts with it.
        fired.extend((before != summary(&subject.checked.module)).then_some("mem2reg"));
        for (command, after) in subject.replay(&self.commands) {
            let after = summary(&after);
            fired.extend((before != after).then_some(command.name));
            // Nothing else drops a function, and `inline(*)` ends with it.
            fired.extend((after.1 < before.1).then_some("delete-uncalled"));
            before = after;
        }
        fired
    }

    /// The case as a file for `tests/programs`.
    pub fn file_test(&self) -> String {
        let claim = match self.subject.as_ref().map(|subject| &subject.wanted) {
            Some(Err(fault)) => format!("fails: \"{fault}\""),
            _ => "run:".into(),
        };
        let (arguments, target) = (self.program.arguments.join(" "), self.target_words.join(" "));
        let keys = ["schedule"].into_iter().chain(std::iter::repeat("then"));
        let schedule: String = keys.zip(self.script.lines()).map(|(key, line)| format!("// {key}: {line}\n")).collect();
        format!("{schedule}// {claim} {arguments}\n// target: {target}\n{}", self.program.source)
    }

    fn prepare(&mut self) -> Outcome {
        let mut sources = Sources::default();
        let main = sources.add("case.tn", &self.program.source);
        let is_fixed = |(name, _): &(&str, &str)| self.program.source.contains(&format!("const {name}"));
        let fixed = self.program.arguments.iter().filter_map(|word| word.split_once('=')).filter(is_fixed);
        let fixed_sizes = fixed.map(|(name, size)| Ok((name.into(), size.parse()?))).collect::<Outcome<_>>()?;
        let checked = check::check(&mut sources, main, &Request { fixed_sizes, ..Request::default() })
            .map_err(|errors| format!("the program is refused: {}", errors[0].render(&sources, false)))?;
        let given = Given::new(&self.program.arguments, &checked.signature)?;
        let target = targets::parse(&self.target_words).ok_or("the target does not read back")?;
        let source = self.program.source.clone();
        let mut subject = Subject { checked, sources, source, given, target, wanted: Ok(Vec::new()) };
        subject.wanted =
            subject.run(&subject.checked.module, Options { fuel: Some(REFERENCE_FUEL), ..Options::default() })?;
        match &subject.wanted {
            Err(Fault { cause: Cause::OutOfFuel, .. }) => {}
            Ok(_) | Err(Fault { cause: Cause::Failed { .. }, .. }) => self.subject = Some(subject),
            Err(fault) => return Err(format!("unoptimised, {fault}").into()),
        }
        Ok(())
    }

    fn compile(&mut self) -> Outcome<Option<Module>> {
        let Some(subject) = &self.subject else { return Ok(None) };
        let compiled = pipeline::compile(subject.checked.module.clone(), &subject.target)
            .map_err(|error| format!("compiling fails: {}", error.render(&subject.sources, false)))?;
        self.commands = compiled.commands;
        Ok(Some(compiled.module))
    }
}

/// A few commands to a line.
fn spell(commands: &[Command]) -> String {
    commands.chunks(4).map(|line| line.iter().map(Command::to_string).collect::<Vec<_>>().join(" ") + "\n").collect()
}

impl Subject {
    /// The module as every schedule finds it.
    fn start(&self) -> Module {
        let mut module = self.checked.module.clone();
        Schedule::default().run(&mut Driver::new(&mut module, &self.target)).expect("it has no command");
        module
    }

    fn run(&self, module: &Module, options: Options) -> Outcome<Result<Vec<Array>, Fault>> {
        let arguments = self.given.arguments();
        let binding = self.checked.signature.bind(&arguments)?;
        Ok(interpret_bound(module, &self.checked.signature, &binding, &options))
    }

    /// Runs a module on the interpreter that looks for races.
    fn expect_of(&self, module: &Module, seed: u64) -> Outcome {
        self.expect(match self.run(module, Options { fuel: Some(FUEL), ..Options::checked(seed) })? {
            Err(fault @ Fault { cause: Cause::Failed { .. }, .. }) => Err(fault.to_string()),
            results => Ok(results?),
        })
    }

    fn expect(&self, ending: Ending) -> Outcome {
        match (ending, &self.wanted) {
            (Ok(got), Ok(wanted)) => Ok(compare_results(&got, wanted, 0.0)?),
            (Err(failure), Ok(_)) => Err(format!("a check fails that must pass: {failure}").into()),
            (Ok(_), Err(fault)) if self.is_binding(fault) => Err(format!("a failure is dropped: {fault}").into()),
            (_, Err(_)) => Ok(()),
        }
    }

    /// Whether the failure is of an `assert`, or of a check on a value that is known to reach a result.
    fn is_binding(&self, fault: &Fault) -> bool {
        let line = self.sources.position(fault.span).and_then(|at| self.source.lines().nth(at.line as usize - 1));
        matches!(fault.cause, Cause::Failed { reason: Reason::Message(_), .. })
            || line.is_some_and(|line| line.ends_with(MUST_FAIL))
    }

    fn has_wide_type(&self) -> bool {
        ["i64", "u64", "f64"].iter().any(|ty| self.source.contains(ty))
    }

    /// Gives nothing where the target lacks a type that the program uses.
    fn emit(&self, module: &Module) -> Outcome<Option<Plan>> {
        match emit::emit(module, &self.checked.signature, &self.sources, &self.target) {
            Err(error) if error.message.contains("needs the Vulkan feature") && self.has_wide_type() => Ok(None),
            plan => Ok(Some(plan.map_err(|error| format!("emitting fails: {}", error.message))?)),
        }
    }

    /// The module after each command.
    fn replay<'s>(&self, schedule: &'s [Command]) -> Vec<(&'s Command, Module)> {
        let mut module = self.start();
        let mut driver = Driver::new(&mut module, &self.target);
        let step =
            |command: &'s Command| driver.apply(command.clone()).ok().map(|_| (command, driver.module().clone()));
        schedule.iter().map_while(step).collect()
    }

    /// Names the first command after which the result is wrong.
    fn blame(&self, schedule: &[Command], seed: u64, fault: Box<dyn std::error::Error>) -> String {
        let steps = self.replay(schedule);
        let sound = steps.partition_point(|(_, module)| self.expect_of(module, seed).is_ok());
        let step = steps.get(sound).map_or("lowering".into(), |(command, _)| format!("`{}`", command.name));
        format!("after {step}, {fault}")
    }
}
