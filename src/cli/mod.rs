//! The command line, on the library's public interface.

mod bench;
mod draft;
mod explain;
mod inputs;
mod options;
mod outputs;
mod picture;
mod run;
mod terminal;
mod tune;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, ValueEnum};
use tine::diagnostic::Diagnostic;
use tine::{Error, ErrorKind, Result, Stage, Target, vulkan};

use self::options::{Call, Placement, Source, target_parser};

/// Compiles plain sequential loops over arrays into fused Vulkan kernels.
#[derive(Parser)]
#[command(name = "tine", version, after_help = "Example:\n  tine run blur.tn input=photo.png -o blurred.png")]
enum Command {
    /// Run an entry of a program, or of a folder that `build` wrote
    Run {
        #[command(flatten)]
        call: Call,
        /// Where a result goes: a .npy file or an image. Give one for each result, or none to print them
        #[arg(short, long = "output", value_name = "PATH")]
        outputs: Vec<PathBuf>,
        #[command(flatten)]
        placement: Placement,
    },
    /// Report the errors in a program, and in its schedule
    Check(Source),
    /// Compile to a folder of plans and kernels that runs without the compiler
    Build {
        #[command(flatten)]
        call: Call,
        /// The folder to write
        #[arg(short, long, value_name = "DIR")]
        output: PathBuf,
        /// A profile to compile for; may be repeated [default: all but wgpu]
        #[arg(long = "target", value_name = "NAME", value_delimiter = ',', value_parser = target_parser())]
        targets: Vec<Target>,
        /// Add plans for arrays that are too large to bind, which is 128 MiB on some devices
        #[arg(long)]
        large_arrays: bool,
    },
    /// Show the kernels, the memory, and the loops that stay sequential. Sizes may stand in for arrays
    Explain {
        #[command(flatten)]
        call: Call,
        #[command(flatten)]
        detail: explain::Detail,
        #[command(flatten)]
        placement: Placement,
    },
    /// Print the automatic schedule, as a file that --schedule takes
    Schedule {
        #[command(flatten)]
        call: Call,
        #[command(flatten)]
        placement: Placement,
    },
    /// Time warm calls with the inputs on the device, in all and by kernel. It takes a built folder too
    Bench {
        #[command(flatten)]
        call: Call,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// Write the dispatches of one call as a trace in JSON, which Perfetto opens
        #[arg(long, value_name = "FILE")]
        trace: Option<PathBuf>,
        #[command(flatten)]
        placement: Placement,
    },
    /// Search the schedule's parameters on the device, and write the fastest schedule
    Tune {
        #[command(flatten)]
        call: Call,
        /// The .sch file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
        /// Start no new candidate after so many seconds
        #[arg(long, value_name = "SECONDS", default_value_t = 60)]
        budget: u64,
        #[command(flatten)]
        placement: Placement,
    },
    /// Print the IR of a program, or of IR text in a .ir file, after some passes
    #[command(after_help = format!("Passes:\n  {}", Stage::pass_names().collect::<Vec<_>>().join("\n  ")))]
    Opt {
        #[command(flatten)]
        call: Call,
        /// The passes to run, in order
        #[arg(long, value_name = "A,B,...", value_delimiter = ',')]
        passes: Vec<String>,
        /// Run the whole compiler up to this point instead
        #[arg(long, conflicts_with = "passes")]
        until: Option<Until>,
        /// Print a picture of it, for Graphviz
        #[arg(long)]
        dot: bool,
        /// The profile to compile for
        #[arg(long, value_name = "NAME", default_value = "portable", value_parser = target_parser())]
        target: Target,
    },
    /// List the Vulkan devices and the features that matter
    Devices,
}

#[derive(Clone, Copy, ValueEnum)]
enum Until {
    Scheduled,
    Lowered,
}

pub fn main() -> ExitCode {
    match Command::parse().perform().and_then(|text| terminal::print(&text)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::report(&error);
            ExitCode::FAILURE
        }
    }
}

impl Command {
    /// Gives the text for standard output.
    fn perform(self) -> Result<String> {
        match self {
            Command::Run { call, outputs, placement } => run::run(&call, &outputs, &placement),
            Command::Check(source) => source.compiler(None).check(&source.program).map(|_| String::new()),
            Command::Build { call, output, targets, large_arrays } => build(&call, &output, targets, large_arrays),
            Command::Explain { call, detail, placement } => explain::explain(&call, &placement, detail),
            Command::Schedule { call, placement } => {
                let (program, inputs) = call.load(placement.target.as_ref())?;
                let target = program.target(placement.device_to_describe()?.as_ref());
                Ok(program.compile(&target, &inputs.arguments())?.schedule())
            }
            Command::Bench { call, json, trace, placement } => bench::bench(&call, &placement, json, trace.as_deref()),
            Command::Tune { call, output, budget, placement } => {
                tune::tune(&call, &placement, Duration::from_secs(budget), &output)
            }
            Command::Opt { call, passes, until, dot, target } => {
                opt(&call, &passes, until, &target).and_then(|text| if dot { tine::ir_to_dot(&text) } else { Ok(text) })
            }
            Command::Devices => Ok(devices()),
        }
    }
}

fn build(call: &Call, folder: &Path, mut targets: Vec<Target>, large_arrays: bool) -> Result<String> {
    let (program, inputs) = call.load(None)?;
    let arguments = inputs.arguments();
    if targets.is_empty() {
        targets = program.default_targets(&arguments, |target, error| {
            terminal::warn(Diagnostic::warning(format!("no plan for {}: {}", target.name, terminal::gist(&error))));
        })?;
    }
    if large_arrays {
        targets.extend(targets.clone().iter().map(Target::for_large_arrays));
    }
    program.build(&targets, &arguments)?.save(folder)?;
    Ok(String::new())
}

fn opt(call: &Call, passes: &[String], until: Option<Until>, target: &Target) -> Result<String> {
    let stage = match until {
        None => Stage::After(passes),
        Some(Until::Scheduled) => Stage::Scheduled,
        Some(Until::Lowered) => Stage::Lowered,
    };
    if call.source.program.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ir")) {
        return call.source.compiler(Some(target)).transform_ir(&call.source.program, stage);
    }
    let (program, inputs) = call.load(Some(target))?;
    program.ir(stage, &inputs.arguments())
}

fn devices() -> String {
    let listed = match vulkan::Device::list() {
        Ok(devices) => devices.iter().map(|device| format!("{}\n", device.to_string().trim_end())).collect(),
        Err(error) => format!("{error}\n"),
    };
    listed + "cpu: the built-in interpreter\n"
}

/// An error in what the command was given.
fn refusal(diagnostic: Diagnostic) -> Error {
    Error::new(ErrorKind::Argument, diagnostic)
}
