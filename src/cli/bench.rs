//! `tine bench`.

use std::time::Instant;

use serde::Serialize;
use tine::Result;

use super::inputs::Inputs;
use super::options::{Call, Placement};
use super::{refusal, terminal};

#[derive(Serialize)]
struct Report {
    device: String,
    device_us: f64,
    call_us: f64,
    /// From the source to SPIR-V, without the driver's own compiler.
    compile_ms: f64,
    kernels: Vec<Kernel>,
}

#[derive(Serialize)]
struct Kernel {
    name: String,
    us: f64,
    dispatches: u64,
}

pub fn bench(call: &Call, placement: &Placement, json: bool) -> Result<String> {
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
    let kernels =
        times.kernels.into_iter().map(|time| Kernel { name: time.name, us: time.us, dispatches: time.dispatches });
    let report = Report {
        device: device.info().name.clone(),
        device_us: times.device_us,
        call_us: times.call_us,
        compile_ms,
        kernels: kernels.collect(),
    };
    Ok(if json { terminal::json(&report) } else { report.text() })
}

impl Report {
    fn text(&self) -> String {
        let mut text = format!("{}\n{:>12.1} us  a call, on the device\n", self.device, self.device_us);
        for Kernel { name, us, dispatches } in &self.kernels {
            text += &format!("{us:>12.1} us    {name} ({})\n", terminal::count(*dispatches, "dispatch"));
        }
        text + &format!(
            "{:>12.1} us  a call, on the host's clock\n{:>12.1} ms  to compile\n",
            self.call_us, self.compile_ms
        )
    }
}
