//! `tine bench`.

use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Value, json};
use tine::Result;
use tine::vulkan::{Benchmark, CommandTime, Device, KernelTime};

use super::inputs::Inputs;
use super::options::{Call, Placement};
use super::outputs::Output;
use super::refusal;
use super::terminal::{self, bytes, count};

/// The program's own calls may have been too light to raise the device's clock.
const COPY_WARM_UP: Duration = Duration::from_millis(300);

#[derive(Serialize)]
struct Report {
    device: String,
    device_us: f64,
    call_us: f64,
    /// From the source to SPIR-V, without the driver's own compiler. A built folder has none.
    compile_ms: Option<f64>,
    copy_gb_per_s: f64,
    kernels: Vec<Kernel>,
    #[serde(skip)]
    timeline: Vec<CommandTime>,
}

#[derive(Serialize)]
struct Kernel {
    #[serde(skip)]
    place: u32,
    name: String,
    us: f64,
    dispatches: u64,
    bytes: u64,
    /// `None` if it took less than a tick of the device's clock.
    share_of_copy: Option<f64>,
}

pub fn bench(call: &Call, placement: &Placement, json: bool, trace: Option<&Path>) -> Result<String> {
    let trace = trace.map(Output::for_report).transpose().map_err(refusal)?;
    let report = if call.source.program.is_dir() { of_built(call, placement) } else { of_source(call, placement) }?;
    if let Some(trace) = trace {
        trace.write_text(&report.trace().to_string()).map_err(refusal)?;
    }
    Ok(if json { terminal::json(&report) } else { report.text() })
}

fn of_built(call: &Call, placement: &Placement) -> Result<Report> {
    let (bundle, inputs) = call.load_built(placement.target.as_ref())?;
    let device = placement.vulkan_device("`bench`")?;
    let times = device.load_best(bundle)?.benchmark(&inputs.arguments())?;
    Report::new(&device, times, None)
}

fn of_source(call: &Call, placement: &Placement) -> Result<Report> {
    let start = Instant::now();
    let program = call.source.compiler(placement.target.as_ref()).load(&call.source.program)?;
    let checking = start.elapsed();
    let inputs = Inputs::read(&call.arguments, program.signature()).map_err(refusal)?;
    let arguments = inputs.arguments();
    program.signature().bind(&arguments)?;
    let device = placement.vulkan_device("`bench`")?;

    let start = Instant::now();
    let compiled = program.compile(&program.target(Some(&device)), &arguments)?;
    let compile_ms = (checking + start.elapsed()).as_secs_f64() * 1e3;

    let times = program.on(&device, &arguments)?.benchmark(&arguments).map_err(|error| compiled.locate(error))?;
    Report::new(&device, times, Some(compile_ms))
}

fn share_of_copy(bytes: u64, us: f64, copy_gb_per_s: f64) -> Option<f64> {
    (us > 0.0).then(|| bytes as f64 / us / 1e3 / copy_gb_per_s)
}

impl Report {
    fn new(device: &Device, times: Benchmark, compile_ms: Option<f64>) -> Result<Report> {
        let Benchmark { device_us, call_us, kernels, timeline } = times;
        let copy_gb_per_s = tine::copy_speed(device, COPY_WARM_UP)?;
        let kernel = |KernelTime { kernel: place, name, dispatches, us, bytes }| {
            let share_of_copy = share_of_copy(bytes, us, copy_gb_per_s);
            Kernel { place, name, us, dispatches, bytes, share_of_copy }
        };
        let (device, kernels) = (device.info().name.clone(), kernels.into_iter().map(kernel).collect());
        Ok(Report { device, device_us, call_us, compile_ms, copy_gb_per_s, kernels, timeline })
    }

    fn text(&self) -> String {
        let mut text = format!("{}, which copies at {:.1} GB/s\n", self.device, self.copy_gb_per_s);
        text += &format!("{:>12.1} us  a call, on the device\n", self.device_us);
        for kernel @ Kernel { name, us, .. } in &self.kernels {
            let share = kernel.share_of_copy.map_or("-".into(), |share| format!("{:.0}%", 100.0 * share));
            let (bytes, dispatches) = (bytes(kernel.bytes), count(kernel.dispatches, "dispatch"));
            text += &format!("{us:>12.1} us    {bytes:>10} at {share:>4} of that speed  {name} ({dispatches})\n");
        }
        text += &format!("{:>12.1} us  a call, on the host's clock\n", self.call_us);
        text + &self.compile_ms.map_or_else(String::new, |ms| format!("{ms:>12.1} ms  to compile\n"))
    }

    /// In the Trace Event Format. Each command ends by an event of its own, since rounded durations could overlap.
    fn trace(&self) -> Value {
        let name = |kind, name: &str| json!({"ph": "M", "pid": 1, "tid": 1, "name": kind, "args": {"name": name}});
        let mut events = vec![name("process_name", &self.device), name("thread_name", "one command at a time")];
        let mut end_us = 0f64;
        for &CommandTime { kernel, bytes, start_us, us } in &self.timeline {
            let kernel = self.kernels.iter().find(|other| Some(other.place) == kernel);
            let (category, name) = kernel.map_or(("copy", "copy"), |kernel| ("kernel", &kernel.name));
            let args = json!({"bytes": bytes, "share_of_copy": share_of_copy(bytes, us, self.copy_gb_per_s)});
            let start_us = start_us.max(end_us);
            end_us = start_us + us;
            events.push(
                json!({"ph": "B", "pid": 1, "tid": 1, "ts": start_us, "cat": category, "name": name, "args": args}),
            );
            events.push(json!({"ph": "E", "pid": 1, "tid": 1, "ts": end_us}));
        }
        json!({"traceEvents": events, "displayTimeUnit": "ns"})
    }
}
