//! `tine bench`.

use std::time::Instant;

use serde::Serialize;
use tine::Result;
use tine::vulkan::{Benchmark, Device};

use super::inputs::Inputs;
use super::options::{Call, Placement};
use super::{refusal, terminal};

#[derive(Serialize)]
struct Report {
    device: String,
    device_us: f64,
    call_us: f64,
    /// From the source to SPIR-V, without the driver's own compiler. A built folder has none.
    compile_ms: Option<f64>,
    kernels: Vec<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    us: f64,
    dispatches: u64,
}

pub fn bench(call: &Call, placement: &Placement, json: bool) -> Result<String> {
    let report = if call.source.program.is_dir() { of_built(call, placement) } else { of_source(call, placement) }?;
    Ok(if json { terminal::json(&report) } else { report.text() })
}

fn of_built(call: &Call, placement: &Placement) -> Result<Report> {
    let (bundle, inputs) = call.load_built(placement.target.as_ref())?;
    let device = placement.vulkan_device("`bench`")?;
    Ok(Report::new(&device, device.load_best(bundle)?.benchmark(&inputs.arguments())?, None))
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
    Ok(Report::new(&device, times, Some(compile_ms)))
}

impl Report {
    fn new(device: &Device, Benchmark { device_us, call_us, kernels }: Benchmark, compile_ms: Option<f64>) -> Report {
        let kernels =
            kernels.into_iter().map(|time| Kernel { name: time.name, us: time.us, dispatches: time.dispatches });
        Report { device: device.info().name.clone(), device_us, call_us, compile_ms, kernels: kernels.collect() }
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n{:>12.1} us  a call, on the device\n", self.device, self.device_us);
        for Kernel { name, us, dispatches } in &self.kernels {
            text += &format!("{us:>12.1} us    {name} ({})\n", terminal::count(*dispatches, "dispatch"));
        }
        text += &format!("{:>12.1} us  a call, on the host's clock\n", self.call_us);
        text + &self.compile_ms.map_or_else(String::new, |ms| format!("{ms:>12.1} ms  to compile\n"))
    }
}
