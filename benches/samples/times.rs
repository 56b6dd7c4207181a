//! Times a case on the best device, in each way that it can be called.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use tine::plan::Bundle;
use tine::vulkan::{self, Device, DeviceKind, DeviceOptions, Selection};
use tine::{Argument, Array, Program};

use crate::cases::Case;
use crate::{Outcome, Row, Speeds};

/// Sixteen independent chains of multiply-adds, which touch next to no memory.
const LOAD: &str = "pub fn load<n>(rounds: i32, gain: f32) -> f32[n] {
    [for i in 0..n => {
        let mut a = f32x4(0.0, 1.0, 2.0, 3.0) + i as f32;
        let (mut b, mut c, mut d) = (a + 4.0, a + 8.0, a + 12.0);
        for _ in 0..rounds, _ in 0..8 {
            (a, b, c, d) = (a * gain + 1.0, b * gain + 1.0, c * gain + 1.0, d * gain + 1.0);
        }
        sum(a + b + c + d)
    }]
}";
const LOAD_ROUNDS: u32 = 64;
const OPERATIONS_OF_A_ROUND: u32 = 16 * 8;
/// A GPU lowers its clock unless the load is heavy, and needs about this long to raise it.
const WARM_UP: Duration = Duration::from_millis(500);

pub const COLUMNS: &[&str] = &[
    "floor set by",
    "device µs",
    "clock",
    "library: compile ms",
    "first ms",
    "warm µs",
    "built: compile ms",
    "first ms",
    "warm µs",
    "command: compile ms",
    "first ms",
    "warm ms",
];

pub struct Bench {
    load: vulkan::Program,
    speeds: Speeds,
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, f64), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1e3))
}

/// With none of the pipelines that an earlier call made.
fn fresh_device() -> Outcome<Device> {
    Ok(Device::open(&Selection::Best, DeviceOptions { pipeline_cache: None, ..DeviceOptions::default() })?)
}

/// Operations a microsecond, after this long under load.
fn arithmetic_speed(load: &vulkan::Program, warm_up: Duration) -> Outcome<f64> {
    let n: u32 = if load.device().info().kind == DeviceKind::Software { 1 << 12 } else { 1 << 22 };
    let arguments = [("n", n.into()), ("rounds", (LOAD_ROUNDS as i32).into()), ("gain", 0.5f32.into())];
    let operations = f64::from(n) * f64::from(LOAD_ROUNDS * OPERATIONS_OF_A_ROUND);
    Ok(operations / load.benchmark_after(warm_up, &arguments)?.device_us)
}

impl Bench {
    pub fn new() -> Outcome<Bench> {
        let device = fresh_device()?;
        let load = Program::from_source(LOAD)?.on(&device, &[])?;
        let operations = arithmetic_speed(&load, WARM_UP)?;
        let copy_speed = tine::copy_speed(&device, WARM_UP)?;
        let (name, peak) = (&device.info().name, operations / 1e3);
        println!("{name}: copies at {copy_speed:.1} GB/s, and does {peak:.1} G multiply-adds a second\n");
        Ok(Bench { load, speeds: Speeds { bytes: copy_speed * 1e3, operations } })
    }

    pub fn row(&self, case: &Case) -> Outcome<Row> {
        let (program, checking_ms) = timed(|| Program::load(case.path()))?;
        let inputs = case.inputs(program.signature())?;
        let arguments: Vec<_> = inputs.iter().map(|(name, array)| (name.as_str(), array.into())).collect();
        let (device, folder) = (fresh_device()?, tempfile::tempdir()?);

        let (_, compile_ms) = timed(|| program.compile(&program.target(Some(&device)), &arguments))?;
        let library = self.calls(|| Ok(program.on(&device, &arguments)?), &arguments)?;

        let (plan, device) = (folder.path().join("plan"), fresh_device()?);
        let (_, build_ms) = timed(|| output(tine(folder.path()).arg("build").arg(case.path()).arg("-o").arg(&plan)))?;
        let built = self.calls(|| Ok(device.load_best(Bundle::load(&plan)?)?), &arguments)?;

        let (floor_us, limit) = case.floor(program.signature())?.us(self.speeds);
        let clock = format!("{:.0}%", 100.0 * library.clock.min(built.clock));
        let times = [
            [checking_ms + compile_ms, library.first_ms, library.call_us],
            [build_ms, built.first_ms, built.call_us],
            through_the_command(case, &inputs, program.signature().results.len(), folder.path())?,
        ];
        let mut cells = vec![limit.into(), format!("{:.1}", library.device_us), clock];
        cells.extend(times.as_flattened().iter().map(|time| format!("{time:.1}")));
        Ok(Row { distance: library.device_us / floor_us, cells })
    }

    /// The warm calls come between two timings of a heavy load, which raises the clock and shows whether it held.
    fn calls(&self, load: impl Fn() -> Outcome<vulkan::Program>, arguments: &[(&str, Argument)]) -> Outcome<Calls> {
        let (program, load_ms) = timed(load)?;
        let (_, call_ms) = timed(|| program.call(arguments))?;
        let before = arithmetic_speed(&self.load, WARM_UP)?;
        let vulkan::Benchmark { device_us, call_us, .. } = program.benchmark_after(WARM_UP / 5, arguments)?;
        let clock = before.min(arithmetic_speed(&self.load, Duration::ZERO)?) / self.speeds.operations;
        Ok(Calls { first_ms: load_ms + call_ms, device_us, call_us, clock })
    }
}

struct Calls {
    /// From and to the host's memory, with the driver's compiler.
    first_ms: f64,
    device_us: f64,
    call_us: f64,
    /// The load's speed, as a share of its speed at the start.
    clock: f64,
}

/// The command, with a pipeline cache in this folder.
fn tine(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tine"));
    command.env("XDG_CACHE_HOME", folder.join("cache"));
    command
}

fn output(command: &mut Command) -> Outcome<Vec<u8>> {
    let output = command.output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

/// The milliseconds to compile, and those of a first and a second whole run from files to files.
fn through_the_command(case: &Case, inputs: &[(String, Array)], results: usize, folder: &Path) -> Outcome<[f64; 3]> {
    let mut words = vec![case.path().display().to_string()];
    for (name, array) in inputs {
        let path = folder.join(name).with_extension("npy");
        tine::values::npy::write(array, File::create(&path)?)?;
        let value =
            if array.shape().is_empty() { tine::values::format_literal(array) } else { path.display().to_string() };
        words.push(format!("{name}={value}"));
    }
    let mut run = tine(folder);
    run.args(["run", "--device", "vulkan"]).args(&words);
    for place in 0..results {
        run.arg("-o").arg(folder.join(format!("{place}.npy")));
    }
    let (first_ms, warm_ms) = (timed(|| output(&mut run))?.1, timed(|| output(&mut run))?.1);
    let report: serde_json::Value =
        serde_json::from_slice(&output(tine(folder).args(["bench", "--json"]).args(&words))?)?;
    Ok([report["compile_ms"].as_f64().ok_or("`tine bench` gave no compile time")?, first_ms, warm_ms])
}
