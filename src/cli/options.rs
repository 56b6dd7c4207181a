//! The options that several commands share.

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use tine::diagnostic::Diagnostic;
use tine::plan::Bundle;
use tine::vulkan::{DeviceOptions, Selection};
use tine::{Compiler, Device, Program, Result, Target, vulkan};

use super::inputs::Inputs;
use super::{refusal, terminal};

#[derive(Args)]
pub struct Source {
    /// The program's file
    pub program: PathBuf,
    /// The `pub fn` to use, where there are several and none is named like the file
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,
    /// A .sch file that says how to compile. What it leaves open is decided automatically
    #[arg(long, value_name = "FILE")]
    pub schedule: Option<PathBuf>,
    /// Makes `feature("NAME")` true in the schedule; may be repeated
    #[arg(long = "feature", value_name = "NAME", value_delimiter = ',', requires = "schedule")]
    pub features: Vec<String>,
}

impl Source {
    pub fn compiler(&self, target: Option<&Target>) -> Compiler {
        let compiler = self.entry.iter().fold(Compiler::new(), Compiler::entry);
        let compiler = self.schedule.iter().fold(compiler, Compiler::schedule).on_remark(terminal::listener());
        let compiler = self.features.iter().fold(compiler, Compiler::feature);
        target.cloned().into_iter().fold(compiler, Compiler::target)
    }
}

#[derive(Args)]
pub struct Call {
    #[command(flatten)]
    pub source: Source,
    /// An argument or a size: theta=0.1, flag=true, k=[[1,2],[3,4]], input=a.npy, input=photo.png
    #[arg(value_name = "NAME=VALUE")]
    pub arguments: Vec<OsString>,
}

impl Call {
    pub fn load(&self, target: Option<&Target>) -> Result<(Program, Inputs)> {
        let program = self.source.compiler(target).load(&self.source.program)?;
        let inputs = Inputs::read(&self.arguments, program.signature()).map_err(refusal)?;
        Ok((program, inputs))
    }

    /// Reads a folder that `build` wrote, and keeps only the plans for `target` if there is one.
    pub fn load_built(&self, target: Option<&Target>) -> Result<(Bundle, Inputs)> {
        let (mut bundle, folder) = (Bundle::load(&self.source.program)?, self.source.program.display());
        let name = &bundle.signature().name;
        if self.source.schedule.is_some() {
            let error = Diagnostic::error(format!("`{folder}` is already compiled, so it takes no schedule"));
            return Err(refusal(error.help("give the schedule to `tine build`")));
        }
        if let Some(entry) = self.source.entry.as_ref().filter(|&entry| entry != name) {
            return Err(refusal(Diagnostic::error(format!("`{folder}` holds `{name}`, not `{entry}`"))));
        }
        if let Some(target) = target {
            let plans: Vec<_> = bundle.plans().iter().filter(|plan| plan.target == target.name).cloned().collect();
            if plans.is_empty() {
                return Err(refusal(Diagnostic::error(format!("`{folder}` holds no plan for `{}`", target.name))));
            }
            bundle = Bundle::new(plans)?;
        }
        let inputs = Inputs::read(&self.arguments, bundle.signature()).map_err(refusal)?;
        Ok((bundle, inputs))
    }
}

#[derive(Args)]
pub struct Placement {
    /// auto, vulkan, cpu, or the index or part of the name of a device. `auto` falls back to the interpreter, `cpu`
    #[arg(long, default_value = "auto", value_parser = parse_device)]
    device: Choice,
    /// Compile for this profile, and not for the device at hand
    #[arg(long, value_name = "NAME", value_parser = target_parser())]
    pub target: Option<Target>,
}

#[derive(Clone)]
enum Choice {
    Auto,
    Interpreter,
    Vulkan(Selection),
}

fn parse_device(word: &str) -> Result<Choice, Infallible> {
    Ok(match word.to_lowercase().as_str() {
        "auto" => Choice::Auto,
        "cpu" => Choice::Interpreter,
        "vulkan" => Choice::Vulkan(Selection::Best),
        _ => Choice::Vulkan(word.parse().map_or_else(|_| Selection::Name(word.into()), Selection::Index)),
    })
}

pub fn target_parser() -> impl TypedValueParser<Value = Target> {
    PossibleValuesParser::new(Target::NAMES).map(|name| Target::named(&name).expect("every listed name is a target"))
}

impl Placement {
    pub fn device_to_run(&self) -> Result<Device> {
        Ok(self.open("running on the built-in interpreter, which is slow")?.map_or(Device::Interpreter, Device::Vulkan))
    }

    /// For a command that runs nothing. With `--target` it needs no device, and uses one only if asked to.
    pub fn device_to_describe(&self) -> Result<Option<vulkan::Device>> {
        match (&self.device, &self.target) {
            (Choice::Auto, Some(_)) => Ok(None),
            _ => self.open("compiling for the `portable` target"),
        }
    }

    /// For a job that the interpreter cannot do.
    pub fn vulkan_device(&self, job: &str) -> Result<vulkan::Device> {
        match &self.device {
            Choice::Auto => Ok(vulkan::Device::best()?),
            Choice::Vulkan(selection) => Ok(vulkan::Device::open(selection, DeviceOptions::default())?),
            Choice::Interpreter => Err(refusal(Diagnostic::error(format!("{job} needs a Vulkan device, not `cpu`")))),
        }
    }

    fn open(&self, fallback: &str) -> Result<Option<vulkan::Device>> {
        match &self.device {
            Choice::Interpreter => Ok(None),
            Choice::Vulkan(selection) => Ok(Some(vulkan::Device::open(selection, DeviceOptions::default())?)),
            Choice::Auto => {
                let warn = |error: &_| terminal::warn(Diagnostic::warning(format!("{error}; {fallback}")));
                Ok(vulkan::Device::best().inspect_err(warn).ok())
            }
        }
    }
}
