//! The claims about schedules: those of a header, and those that hold of every program.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use tine::analysis::nests::outermost_loops;
use tine::interpret::Options;
use tine::ir::Module;
use tine::schedule::table::{self, Param};
use tine::schedule::{self, Driver, Schedule};
use tine::source::Sources;
use tine::{Remark, Target, emit, pipeline};
use tine_testing::checks::well_formed;

use super::{Arguments, Case, compiler, targets};
use crate::common::{Outcome, Random};

/// Also gives the sources, with the schedule among them.
pub fn parse(text: &str, sources: &Sources) -> Outcome<(Schedule, Sources)> {
    let mut sources = sources.clone();
    let file = sources.add("header.sch", text);
    let script = schedule::parse(&sources, file).map_err(|error| error.render(&sources, false))?;
    Ok((Schedule { script, features: Vec::new() }, sources))
}

impl Case {
    pub(super) fn expect_groups(&self, wanted: &[u32], target: &Target, arguments: Arguments) -> Outcome {
        let compiled = self.program.compile(target, arguments)?;
        let sizes: Vec<u32> = compiled.plan().kernels.iter().map(|kernel| kernel.group_size).collect();
        if sizes == wanted { Ok(()) } else { Err(format!("the groups have the sizes {sizes:?}").into()) }
    }

    pub(super) fn expect_refusal(&self, words: &str, target: &Target, arguments: Arguments) -> Outcome {
        let message = self.program.compile(target, arguments).err().ok_or("the schedule is accepted")?.to_string();
        let lines = self.source.lines().filter(|line| line.ends_with("// refused here"));
        let mut lines = lines.map(str::trim).peekable();
        let shows_source = lines.peek().is_none() || lines.any(|line| message.contains(line));
        let is_right = message.contains(words) && message.contains("header.sch:") && shows_source;
        if is_right { Ok(()) } else { Err(format!("the refusal is:\n{message}").into()) }
    }

    pub(super) fn expect_warning(&self, words: &str, target: &Target, arguments: Arguments) -> Outcome {
        let heard = Arc::new(Mutex::new(String::new()));
        let listener = heard.clone();
        let compiler = compiler(self.schedule.as_deref()).on_remark(move |remark, sources| {
            if let Remark::Warning(warning) = remark {
                *listener.lock().unwrap() += &warning.render(sources, false);
            }
        });
        compiler.load(&self.path)?.compile(target, arguments)?;
        let heard = heard.lock().unwrap();
        if heard.contains(words) { Ok(()) } else { Err(format!("the warnings are:\n{heard}").into()) }
    }

    /// What `tine schedule` prints gives the same plan, SPIR-V included.
    pub fn replay_its_schedule(&self) -> Outcome {
        self.on_first_call(|_, arguments| {
            let target = &targets()[self.source.len() % 2];
            let compiled = self.program.compile(target, arguments)?;
            let text = compiled.schedule();
            let again = compiler(Some(&text)).load(&self.path)?.compile(target, arguments)?;
            if again.plan() == compiled.plan() { Ok(()) } else { Err(format!("another plan comes of:\n{text}").into()) }
        })
    }

    /// Any schedule is refused, or keeps the result. `TINE_CASES` and `TINE_SEED` choose others.
    pub fn run_random_schedules(&self) -> Outcome {
        self.on_first_call(|call, arguments| {
            let (checked, sources) = self.check(arguments)?;
            crate::common::seeds(1).try_for_each(|seed| {
                let mut random = Random(seed << 32 | self.source.len() as u64);
                let (target, mut text) = (&targets()[below(&mut random, 2)], self.schedule.clone().unwrap_or_default());
                let outcome = catch_unwind(AssertUnwindSafe(|| {
                    extend_at_random(&mut text, &checked.module, &sources, target, &mut random)?;
                    let (schedule, sources) = parse(&text, &sources)?;
                    let compiled = pipeline::compile_with(checked.module.clone(), target, &schedule, &mut Vec::new());
                    let module = compiled.map_err(|error| error.render(&sources, false))?.module;
                    well_formed(&module)?;
                    // A schedule may ask for more than the target has.
                    let _ = emit::emit(&module, &checked.signature, &sources, target);
                    let ending = self.interpret(&module, &sources, arguments, Options::checked(seed));
                    self.expect("lowered", call, arguments, ending)
                }));
                outcome.unwrap_or_else(|_| Err("a pass panicked".into())).map_err(|fault| {
                    format!("TINE_SEED={seed}, for {}: {}, with\n{text}", target.name, fault.message().unwrap_or(""))
                        .into()
                })
            })
        })
    }

    fn on_first_call(&self, test: impl Fn(&super::Call, Arguments) -> Outcome) -> Outcome {
        let is_done = Cell::new(false);
        self.each_call(false, |call, arguments| {
            let is_first = self.program.signature().bind(arguments).is_ok() && !is_done.replace(true);
            if is_first { test(call, arguments) } else { Ok(()) }
        })
    }
}

fn size(module: &Module) -> usize {
    module.functions.iter().map(|(_, func)| func.walk(func.body).count()).sum()
}

fn below(random: &mut Random, limit: usize) -> usize {
    (random.bits() % limit as u64) as usize
}

/// Adds the random commands that are accepted. While one is tried it ends the text, so that a panic shows it.
fn extend_at_random(
    text: &mut String,
    start: &Module,
    sources: &Sources,
    target: &Target,
    random: &mut Random,
) -> Outcome {
    const OPENINGS: [&str; 4] = [
        "",
        "ccp(*); dce(*); forkify(*);\n",
        "clean-up(*); forkify(*); hoist(*); fork-coalesce(*);\n",
        "inline(*); clean-up(*); remove-copies(*); unroll-short(*); hoist(*); forkify(*); fork-coalesce(*); remove-fills(*);\n",
    ];
    let run = |text: &str| -> Outcome<Option<Module>> {
        let (mut module, schedule) = (start.clone(), parse(text, sources)?.0);
        let is_accepted = schedule.run(&mut Driver::new(&mut module, target)).is_ok();
        Ok(is_accepted.then_some(module))
    };
    let (commands, mut module): (Vec<_>, _) = (table::all().collect(), start.clone());
    for step in 0..40 {
        let (accepted, entry) = (text.len(), commands[below(random, commands.len())]);
        let name = if below(random, 16) == 0 { ["gpu", "outline"][below(random, 2)] } else { entry.name };
        let params = table::find(name).map_err(|error| error.message)?.params;
        let arguments: Vec<String> = params.iter().map(|param| argument(param, &module, random)).collect();
        let selections: Vec<String> = (0..1 + below(random, 4) / 3).map(|_| selection(&module, random)).collect();
        *text += &match step {
            0 => OPENINGS[below(random, OPENINGS.len())].into(),
            _ => format!("{name}[{}]({});\n", arguments.join(", "), selections.join(", ")),
        };
        // Unrolling what is unrolled soon makes a test slow.
        match run(text)?.filter(|scheduled| size(scheduled) <= size(&module).max(4 * size(start) + 300)) {
            Some(scheduled) => module = scheduled,
            None => text.truncate(accepted),
        }
    }
    Ok(())
}

fn argument(param: &Param, module: &Module, random: &mut Random) -> String {
    match *param {
        Param::Bool(_) => (below(random, 2) == 0).to_string(),
        Param::Int(_, least, most) => [0, 0, 1, 2, 3, 4, 8, 32][below(random, 8)].clamp(least, most).to_string(),
        Param::Fork(_) => selection(module, random),
    }
}

fn selection(module: &Module, random: &mut Random) -> String {
    let (_, func) = module.functions.iter().nth(below(random, module.functions.count())).unwrap();
    let (mut text, mut nests) = (func.name.to_string(), outermost_loops(func, func.body));
    while !nests.is_empty() && below(random, 5) < if text.contains('#') { 2 } else { 4 } {
        let place = below(random, nests.len());
        text += &format!("#{place}");
        nests = outermost_loops(func, func.body_of(nests[place]));
    }
    if below(random, 8) == 0 { "*".into() } else { text }
}
