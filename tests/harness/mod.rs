//! Checks one test program against its header.

mod header;
mod naga;
mod schedules;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tine::check::{self, Checked, Request};
use tine::interpret::Options;
use tine::ir::{self, Module};
use tine::plan::Plan;
use tine::source::Sources;
use tine::values::parse_literal;
use tine::{Argument, Array, Compiler, Device, ErrorKind, Program, Stage, Target, vulkan};
use tine_testing::checks::{interpret_bound, validate, well_formed};
use tine_testing::values::{Given, compare_results};

use self::header::{Bound, Call, Claim, Expected, Line, Point, SUBGROUP_TARGET, Shape};
use crate::common::{Outcome, is_device_required};

/// Ends a program that a wrong pass has made endless.
const FUEL: u64 = 1 << 30;

type Arguments<'a> = &'a [(&'a str, Argument<'a>)];
/// The results, or the text of the failure with its position.
type Ending = Result<Vec<Array>, String>;

pub struct Case {
    path: PathBuf,
    source: String,
    lines: Vec<Line>,
    schedule: Option<String>,
    program: Program,
}

/// The profiles that every program is lowered for.
fn targets() -> [Target; 2] {
    [Target::named(SUBGROUP_TARGET).unwrap(), Target::portable()]
}

fn compiler(schedule: Option<&str>) -> Compiler {
    schedule.into_iter().fold(Compiler::new(), |compiler, text| compiler.schedule_source("header.sch", text))
}

impl Case {
    /// A case for each schedule of the file. `header` stands in for the file's own.
    pub fn read(path: &Path, header: Option<&str>) -> Outcome<Vec<Case>> {
        let source = std::fs::read_to_string(path)?;
        let lines = header::parse(header.unwrap_or(&source))?;
        if !lines.iter().any(|line| matches!(line.claim, Claim::Call(_))) {
            return Err("the header has no `run` or `fails` line".into());
        }
        let mut cases: Vec<Case> = Vec::new();
        for line in lines {
            if cases.last().is_none_or(|case| case.schedule != line.schedule) {
                let (path, source, schedule) = (path.to_owned(), source.clone(), line.schedule.clone());
                let program = compiler(schedule.as_deref()).load(&path)?;
                cases.push(Case { path, source, lines: Vec::new(), schedule, program });
            }
            cases.last_mut().unwrap().lines.push(line);
        }
        Ok(cases)
    }

    /// As the checker gives it, and as `--device cpu` runs it.
    pub fn run_plain(&self) -> Outcome {
        self.each_call(false, |call, arguments| {
            let (checked, sources) = self.check(arguments)?;
            well_formed(&checked.module)?;
            if !matches!(call.expected, Expected::Reference) {
                let ending = self.interpret(&checked.module, &sources, arguments, Options::checked(0));
                self.expect("unoptimised", call, arguments, ending)?;
            }
            let ending = self.program.call(&Device::Interpreter, arguments).map_err(|error| error.to_string());
            self.expect("on the interpreter", call, arguments, ending)
        })
    }

    /// As kernels, on the interpreter that looks for races; and then the claims about those kernels.
    pub fn run_lowered(&self) -> Outcome {
        let named = self.lines.iter().filter_map(|line| match &line.claim {
            Claim::Target(target) => Some(target.clone()),
            _ => None,
        });
        for target in targets().into_iter().chain(named) {
            let last = RefCell::new(None::<(tine::plan::Signature, Rc<Module>)>);
            self.each_call(false, |call, arguments| {
                let (Checked { module, signature }, sources) = self.check(arguments)?;
                let known = last.take().filter(|(other, _)| *other == signature).map(|(_, module)| module);
                let lowered = known
                    .map_or_else(|| lower(module, &sources, &target, self.schedule.as_deref()).map(Rc::new), Ok)?;
                let ending = self.interpret(&lowered, &sources, arguments, Options::checked(1));
                last.replace(Some((signature, lowered)));
                self.expect(&format!("lowered for {}", target.name), call, arguments, ending)
            })?;
        }
        self.each_line(|claim, arguments| match claim {
            Claim::Shape(Some(target), shape) => self.expect_shape(shape, target, arguments),
            Claim::Shape(None, shape) => {
                let count = if let Shape::Parallel = shape { 2 } else { 1 };
                targets()[..count].iter().try_for_each(|target| self.expect_shape(shape, target, arguments))
            }
            Claim::Call(_) | Claim::Target(_) => Ok(()),
        })
    }

    /// Compiled for the device, and for the portable profile.
    pub fn run_on(&self, device: &Device) -> Outcome {
        let portable = compiler(self.schedule.as_deref()).target(Target::portable()).load(&self.path)?;
        let validated = RefCell::new(Vec::new());
        self.each_call(true, |call, arguments| {
            if is_device_required() && self.program.signature().bind(arguments).is_ok() {
                for target in targets().iter().chain([&self.program.target(device.as_vulkan())]) {
                    validate(self.program.compile(target, arguments)?.plan(), &mut validated.borrow_mut())?;
                }
            }
            for (how, program) in [("for the device", &self.program), ("for portable", &portable)] {
                match program.call(device, arguments) {
                    Err(error) if error.kind() == ErrorKind::Unsupported && !is_device_required() => {
                        eprintln!("{} is not run {how}: {error}", self.path.display());
                    }
                    ending => self.expect(how, call, arguments, ending.map_err(|error| error.to_string()))?,
                }
            }
            Ok(())
        })
    }

    /// Compiled for wgpu, and then through its translator. With no device, it need only be translated.
    pub fn run_through_naga(&self, device: Option<&Device>) -> Outcome {
        let loaded = RefCell::new(None::<(Plan, vulkan::Program)>);
        self.each_call(true, |call, arguments| {
            if self.program.signature().bind(arguments).is_err() {
                return Ok(());
            }
            let compiled = match self.program.compile(&Target::wgpu(), arguments) {
                // Only a program that names a 64-bit type may be refused.
                Err(error) if error.kind() == ErrorKind::Unsupported && self.source.contains("64") => return Ok(()),
                compiled => compiled?,
            };
            let Some(device) = device.map(|device| device.as_vulkan().unwrap()) else {
                return naga::translate(compiled.plan()).map(drop);
            };
            let program = match loaded.take().filter(|(plan, _)| plan == compiled.plan()) {
                Some((_, program)) => program,
                None => device.load(naga::translate(compiled.plan())?)?,
            };
            let ending = program.call(arguments);
            loaded.replace(Some((compiled.plan().clone(), program)));
            self.expect("through naga", call, arguments, ending.map_err(|error| error.to_string()))
        })
    }

    fn each_line(&self, test: impl Fn(&Claim, Arguments) -> Outcome) -> Outcome {
        self.lines.iter().try_for_each(|Line { number, arguments, claim, .. }| {
            let given = Given::new(arguments, self.program.signature());
            let outcome = given.map_err(Into::into).and_then(|given| test(claim, &given.arguments()));
            outcome
                .map_err(|fault| format!("{}:{number}: {}", self.path.display(), fault.message().unwrap_or("")).into())
        })
    }

    fn each_call(&self, is_on_device: bool, test: impl Fn(&Call, Arguments) -> Outcome) -> Outcome {
        self.each_line(|claim, arguments| match claim {
            Claim::Call(call) if is_on_device || !call.is_for_device_only => test(call, arguments),
            _ => Ok(()),
        })
    }

    /// With the `const` sizes that these arguments settle.
    fn check(&self, arguments: Arguments) -> Outcome<(Checked, Sources)> {
        let signature = self.program.signature();
        let sizes = signature.sizes.iter().zip(signature.infer_sizes(arguments).unwrap_or_default());
        let fixed =
            sizes.filter(|(size, _)| size.is_const).filter_map(|(size, value)| Some((size.name.clone(), value?)));
        let request =
            Request { entry: None, fixed_sizes: fixed.collect(), folder: self.path.parent().map(Path::to_owned) };
        let mut sources = Sources::default();
        let main = sources.read(&self.path).map_err(|error| error.message)?;
        let checked = check::check(&mut sources, main, &request).map_err(|errors| errors[0].render(&sources, false))?;
        Ok((checked, sources))
    }

    fn interpret(&self, module: &Module, sources: &Sources, arguments: Arguments, options: Options) -> Ending {
        let signature = self.program.signature();
        let binding = signature.bind(arguments).map_err(|error| error.to_string())?;
        let outcome = interpret_bound(module, signature, &binding, &Options { fuel: Some(FUEL), ..options });
        let place = |span| sources.position(span).map(|position| position.to_string()).unwrap_or_default();
        outcome.map_err(|fault| format!("{}: {fault}", place(fault.span)))
    }

    fn expect(&self, how: &str, call: &Call, arguments: Arguments, ending: Ending) -> Outcome {
        let (got, wanted) = match (&call.expected, ending) {
            (Expected::Failure(words), ending) => {
                // Arguments that do not fit are refused before any line runs.
                let marked =
                    self.marked_line("// fails here").filter(|_| self.program.signature().bind(arguments).is_ok());
                let place = marked.map(|line| format!(".tn:{line}:")).unwrap_or_default();
                return match ending {
                    Err(message) if message.contains(words) && message.contains(&place) => Ok(()),
                    Err(message) => Err(format!("{how}, wanted \"{words}\" at `{place}`, and got: {message}").into()),
                    Ok(_) => Err(format!("{how}, the call did not fail").into()),
                };
            }
            (_, Err(message)) => return Err(format!("{how}: {message}").into()),
            (Expected::Values(literals), Ok(got)) => {
                let types = &self.program.signature().results;
                let wanted = literals.iter().zip(types.iter().cycle()).map(|(text, ty)| parse_literal(text, ty.scalar));
                (got, wanted.collect::<Result<Vec<_>, _>>()?)
            }
            (Expected::Reference, Ok(got)) => {
                let (checked, sources) = self.check(arguments)?;
                (got, self.interpret(&checked.module, &sources, arguments, Options::default())?)
            }
        };
        compare_results(&got, &wanted, call.within).map_err(|fault| format!("{how}, {fault}").into())
    }

    fn expect_shape(&self, shape: &Shape, target: &Target, arguments: Arguments) -> Outcome {
        match shape {
            Shape::Counts(point, bounds) => return self.expect_counts(point, bounds, target, arguments),
            Shape::Groups(sizes) => return self.expect_groups(sizes, target, arguments),
            Shape::Refused(words) => return self.expect_refusal(words, target, arguments),
            Shape::Warned(words) => return self.expect_warning(words, target, arguments),
            _ => {}
        }
        let binding = self.program.signature().bind_partial(arguments)?;
        let compiled = self.program.compile(target, arguments)?;
        let loops = compiled.sequential_loops(&binding)?;
        let marked = self.marked_line("// sequential here");
        let is_named = |found: &tine::SequentialLoop, words: &str| {
            let line = compiled.sources().position(found.span).map(|position| position.line);
            found.reason.contains(words) && marked.is_none_or(|marked| line == Some(marked))
        };
        match shape {
            Shape::Dispatches(bound) => within(bound, "dispatches", compiled.plan().summarize(&binding)?.dispatches),
            Shape::Parallel if loops.is_empty() => Ok(()),
            Shape::Sequential(words) if loops.iter().any(|found| is_named(found, words)) => Ok(()),
            _ => Err(format!("for {}, the sequential loops are {loops:?}", target.name).into()),
        }
    }

    fn expect_counts(&self, point: &Point, bounds: &[Bound], target: &Target, arguments: Arguments) -> Outcome {
        let stage = match point {
            Point::After(passes) => Stage::After(passes),
            Point::Scheduled => Stage::Scheduled,
            Point::Lowered => Stage::Lowered,
        };
        let text = compiler(self.schedule.as_deref()).target(target.clone()).load(&self.path)?.ir(stage, arguments)?;
        let module = ir::parse(&text)?;
        ir::verify(&module)?;
        bounds.iter().try_for_each(|bound| {
            if !ir::is_op_name(&bound.name) {
                return Err(format!("no operation is named `{}`", bound.name).into());
            }
            let in_function =
                |func: &ir::Function| func.walk(func.body).filter(|&inst| func[inst].op.name() == bound.name).count();
            let count: usize = module.functions.iter().map(|(_, func)| in_function(func)).sum();
            within(bound, &bound.name, count as u64)
                .map_err(|fault| format!("{}, in\n{text}", fault.message().unwrap()).into())
        })
    }

    fn marked_line(&self, mark: &str) -> Option<u32> {
        (1..).zip(self.source.lines()).find(|(_, line)| line.ends_with(mark)).map(|(number, _)| number)
    }
}

fn within(Bound { allowed, .. }: &Bound, what: &str, count: u64) -> Outcome {
    if allowed.contains(&count) {
        Ok(())
    } else {
        Err(format!("the count of `{what}` is {count}, outside {allowed:?}").into())
    }
}

fn lower(module: Module, sources: &Sources, target: &Target, schedule: Option<&str>) -> Outcome<Module> {
    let (schedule, sources) = schedules::parse(schedule.unwrap_or_default(), sources)?;
    let compiled = tine::pipeline::compile_with(module, target, &schedule, &mut Vec::new());
    let compiled = compiled.map_err(|error| error.render(&sources, false))?;
    well_formed(&compiled.scheduled).and(well_formed(&compiled.module))?;
    Ok(compiled.module)
}
