//! `tine explain`.

mod html;
mod lanes;
mod listing;
mod page;

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Serialize, Serializer};
use tine::diagnostic::Diagnostic;
use tine::plan::{MatrixShape, Param};
use tine::source::Position;
use tine::target::Optimisation;
use tine::vulkan::{DriverReport, KernelUse, Statistic};
use tine::{Argument, Compiled, Counts, Decision, PrivateArray, Result, SequentialLoop, Target};

use super::options::{Call, Placement};
use super::outputs::Output;
use super::refusal;
use super::terminal::{self, bytes, count};

#[derive(Args)]
pub struct Detail {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Also write a page that shows the source beside the kernels and the arrays between them
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Add the driver's machine code
    #[arg(long)]
    assembly: bool,
    /// Add estimates of each kernel's memory traffic and arithmetic, from interpreting a few workgroups
    #[arg(long)]
    counts: bool,
    /// Leave out these optimisations, to see what they gain
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', value_parser = optimisation_parser())]
    without: Vec<Optimisation>,
}

fn optimisation_parser() -> impl TypedValueParser<Value = Optimisation> {
    let named = |name: String| Optimisation::ALL.into_iter().find(|each| each.name() == name).expect("it is listed");
    PossibleValuesParser::new(Optimisation::ALL.map(Optimisation::name)).map(named)
}

#[derive(Serialize)]
struct Report<'a> {
    entry: String,
    target: &'a str,
    device: Option<&'a str>,
    /// The integers and bools that were left out, any of which may steer the plan.
    #[serde(skip)]
    assumed: Vec<&'a str>,
    dispatches: u64,
    /// Whether the host steers by values from the device, so that `dispatches` counts one round of such a loop.
    depends_on_data: bool,
    device_bytes: u64,
    sequential: Vec<Sequential<'a>>,
    fusion: Vec<Fusion<'a>>,
    kernels: Vec<Kernel<'a>>,
}

#[derive(Serialize)]
struct Fusion<'a> {
    fused: bool,
    loops: Vec<Position<'a>>,
    note: &'a str,
    #[serde(skip)]
    array: Option<&'a str>,
}

#[derive(Serialize)]
struct Sequential<'a> {
    #[serde(flatten)]
    at: Position<'a>,
    reason: String,
    rounds: Option<u64>,
    /// The places that the reason speaks of.
    places: Vec<Place<'a>>,
}

#[derive(Serialize)]
struct Place<'a> {
    #[serde(flatten)]
    at: Position<'a>,
    note: String,
}

#[derive(Serialize)]
struct Kernel<'a> {
    /// In the plan.
    #[serde(skip)]
    place: usize,
    name: &'a str,
    dispatches: u64,
    workgroup_size: [u32; 3],
    /// Of its largest dispatch, as are the invocations.
    workgroups: u32,
    invocations: u64,
    subgroup_size: Option<u32>,
    matrices: &'a [MatrixShape],
    shared_bytes: u32,
    private_array_bytes: u32,
    private_arrays: Vec<Private<'a>>,
    checks: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    counts: Option<Counts>,
    #[serde(serialize_with = "as_object")]
    driver: Vec<(String, Statistic)>,
    #[serde(serialize_with = "as_object", skip_serializing_if = "Vec::is_empty")]
    assembly: Vec<(String, String)>,
}

#[derive(Serialize)]
struct Private<'a> {
    name: &'a str,
    #[serde(flatten)]
    at: Position<'a>,
    words: usize,
    promoted: bool,
    /// Why not.
    reason: Option<&'a str>,
}

impl<'a> Private<'a> {
    fn new(compiled: &'a Compiled, PrivateArray { name, span, words, obstacle }: &'a PrivateArray) -> Self {
        let at = compiled.sources().position(*span).unwrap_or_default();
        Private { name, at, words: *words, promoted: obstacle.is_none(), reason: obstacle.as_deref() }
    }
}

fn as_object<S: Serializer>(pairs: &[(String, impl Serialize)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(key, value)| (key, value)))
}

pub fn explain(
    call: &Call,
    placement: &Placement,
    Detail { json, html, assembly, counts, without }: Detail,
) -> Result<String> {
    let html = html.as_deref().map(Output::for_report).transpose().map_err(refusal)?;
    let (program, inputs) = call.load(placement.target.as_ref())?;
    let arguments = inputs.arguments();
    let binding = program.signature().bind_partial(&arguments)?;
    let device = placement.device_to_describe()?;
    let compiled = program.compile(&Target { skipped: without, ..program.target(device.as_ref()) }, &arguments)?;
    let plan = compiled.plan();
    let summary = plan.summarize(&binding).map_err(|error| compiled.locate(error))?;
    let reports = match &device {
        Some(device) => device.load(plan.clone())?.driver_reports(assembly)?,
        None => Vec::new(),
    };
    if assembly && !plan.kernels.is_empty() && reports.iter().all(|report| report.listings.is_empty()) {
        let cause = if device.is_some() { "this driver shows none" } else { "it comes from a device's driver" };
        terminal::warn(Diagnostic::warning(format!("there is no machine code to show: {cause}")));
    }
    let counts = if counts { compiled.counts(&binding)? } else { Vec::new() };
    let is_assumed = |(param, argument): &(&Param, &Argument)| {
        param.ty.axes.is_empty() && !param.ty.scalar.is_float() && argument.bytes().is_none()
    };
    let assumed = plan.signature.params.iter().zip(&binding.arguments).filter(is_assumed);
    let report = Report {
        entry: plan.signature.to_string(),
        target: &plan.target,
        device: device.as_ref().map(|device| device.info().name.as_str()),
        assumed: assumed.map(|(param, _)| param.name.as_str()).collect(),
        dispatches: summary.dispatches,
        depends_on_data: summary.fetches,
        device_bytes: summary.peak_bytes,
        sequential: compiled
            .sequential_loops(&binding)?
            .into_iter()
            .map(|found| Sequential::new(&compiled, found))
            .collect(),
        fusion: compiled.decisions().iter().map(|decision| Fusion::new(&compiled, decision)).collect(),
        kernels: summary.kernels.iter().map(|used| Kernel::new(&compiled, used, &reports, &counts)).collect(),
    };
    if let Some(html) = html {
        html.write_text(&page::page(&report, &compiled, compiled.flow(&binding)?)).map_err(refusal)?;
    }
    Ok(if json { terminal::json(&report) } else { report.text() })
}

impl Report<'_> {
    fn overview(&self) -> String {
        let on = self.device.filter(|&name| name != self.target).map(|name| format!(", on {name}")).unwrap_or_default();
        let rounds = if self.depends_on_data { " (with one round of each loop that the data ends)" } else { "" };
        let (dispatches, memory) = (count(self.dispatches, "dispatch"), bytes(self.device_bytes));
        let mut text = format!("target `{}`{on}\n{dispatches}{rounds}, {memory} of device memory\n", self.target);
        text.extend(self.assumed.iter().map(|name| format!("`{name}` was not given, and counts as 0\n")));
        text
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n{}", self.entry, self.overview());
        text.extend((1..).zip(&self.kernels).map(|(number, kernel)| kernel.text(number)));
        for (heading, fused) in [("fused", true), ("kept apart", false)] {
            let lines: String = self.fusion.iter().filter(|fusion| fusion.fused == fused).map(Fusion::text).collect();
            text.extend((!lines.is_empty()).then(|| format!("\n{heading}\n{lines}")));
        }
        text += if self.sequential.is_empty() { "\nno long loop is sequential\n" } else { "\nsequential loops\n" };
        for Sequential { at, reason, rounds, places } in &self.sequential {
            let rounds = rounds.map(|rounds| format!(" ({})", count(rounds, "round"))).unwrap_or_default();
            text += &format!("  {at}{rounds}: {reason}\n");
            text.extend(places.iter().map(|Place { at, note }| format!("    {at}: {note}\n")));
        }
        text
    }
}

impl<'a> Fusion<'a> {
    fn new(compiled: &'a Compiled, decision: &'a Decision) -> Self {
        let loops = decision.loops.iter().filter_map(|&span| compiled.sources().position(span)).collect();
        Fusion { fused: decision.is_fused, loops, note: &decision.text, array: decision.array.as_deref() }
    }

    fn places(&self) -> String {
        let spell = |(place, at): (usize, &Position)| match place > 0 && self.loops[place - 1].file == at.file {
            true => format!("{}:{}", at.line, at.column),
            false => at.to_string(),
        };
        self.loops.iter().enumerate().map(spell).collect::<Vec<_>>().join(", ")
    }

    fn text(&self) -> String {
        format!("  {}: {}\n", self.places(), self.note)
    }
}

impl<'a> Sequential<'a> {
    fn new(compiled: &'a Compiled, SequentialLoop { span, reason, rounds, places, .. }: SequentialLoop) -> Self {
        let at = |span| compiled.sources().position(span).unwrap_or_default();
        let places = places.into_iter().map(|(span, note)| Place { at: at(span), note }).collect();
        Sequential { at: at(span), reason, rounds, places }
    }
}

impl<'a> Kernel<'a> {
    fn new(compiled: &'a Compiled, used: &KernelUse, reports: &[DriverReport], counts: &[Option<Counts>]) -> Self {
        let kernel = &compiled.plan().kernels[used.kernel as usize];
        let DriverReport { statistics, listings } = reports.get(used.kernel as usize).cloned().unwrap_or_default();
        let arrays = compiled.private_arrays(used.kernel as usize);
        Kernel {
            place: used.kernel as usize,
            name: &kernel.name,
            dispatches: used.dispatches,
            workgroup_size: [kernel.group_size, 1, 1],
            workgroups: used.groups,
            invocations: u64::from(used.groups) * u64::from(kernel.group_size),
            subgroup_size: kernel.subgroup_size,
            matrices: &kernel.matrices,
            shared_bytes: kernel.shared_bytes,
            private_array_bytes: kernel.private_array_bytes,
            private_arrays: arrays.iter().map(|array| Private::new(compiled, array)).collect(),
            checks: kernel.checks,
            counts: counts.get(used.kernel as usize).cloned().flatten(),
            driver: statistics,
            assembly: listings,
        }
    }

    fn text(&self, number: usize) -> String {
        let (dispatches, groups) = (count(self.dispatches, "dispatch"), count(self.workgroups.into(), "workgroup"));
        let subgroups = self.subgroup_size.map(|size| format!(", in subgroups of {size}")).unwrap_or_default();
        let (shared, private) = (bytes(self.shared_bytes.into()), bytes(self.private_array_bytes.into()));
        let mut text = format!("\nkernel {number}: {}\n", self.name);
        text += &format!("  {dispatches} of {groups} of {}{subgroups}\n", self.workgroup_size[0]);
        text += &format!("  {shared} shared, {private} of private arrays, {}\n", count(self.checks.into(), "check"));
        text.extend(self.matrices.iter().map(|shape| format!("  cooperative matrices: {shape}\n")));
        for Private { name, at, words, reason, .. } in &self.private_arrays {
            let fate = reason.map_or("is in registers".into(), |reason| format!("stays in memory: {reason}"));
            text += &format!("  `{name}` ({at}, {}) {fate}\n", count(*words as u64, "word"));
        }
        if let Ok(serde_json::Value::Object(counts)) = serde_json::to_value(&self.counts) {
            text.extend(counts.iter().map(|(name, count)| format!("  {}: {count}\n", name.replace('_', " "))));
        }
        for (name, value) in &self.driver {
            text += &format!("  {name}: {value}\n");
        }
        for (name, listing) in &self.assembly {
            text += &format!("\n  -- {name}\n{}\n", listing.trim_end());
        }
        text
    }
}
