//! `tine tune`: changes the parameters of a schedule one command at a time, and keeps each change that is faster.

use std::path::Path;
use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use tine::ir::Const;
use tine::vulkan::Device;
use tine::{Argument, Array, Compiler, Program, Result};

use super::options::{Call, Placement};
use super::outputs::Output;
use super::refusal;

/// A change must win by this much, and twice, so that noise does not pass for a gain.
const MARGIN: f64 = 0.97;
/// The device is kept busy between candidates, so each needs only a short start.
const WARM_UP: Duration = Duration::from_millis(100);
/// How far a float may move when a sum is regrouped, as a share of the greatest in its array.
const TOLERANCE: f64 = 1e-3;

/// A command, the place of one of its parameters, and the values to try for it and for those that follow it.
const CHOICES: &[(&str, usize, &[&str])] = &[
    ("fuse-strips", 2, &["12", "24", "48", "72", "144"]),
    ("fuse-strips", 0, &["4, true", "4, false", "2, true", "2, false", "1, true"]),
    ("vectorize", 0, &["1, 1", "1, 4", "2, 4", "4, 4", "1, 8", "1, 16"]),
    ("map-invocations", 0, &["32, 4", "32, 8", "64, 4", "128, 1", "16, 16", "8, 16", "64, 8"]),
    ("map-groups", 0, &["64", "128", "256", "512", "1024"]),
    ("keep-rows", 1, &["64, 4", "128, 4", "128, 8", "256, 4", "512, 2", "512, 4"]),
    ("tile-contraction", 0, &["4", "8"]),
    ("tile-matrices", 0, &["4", "8"]),
];

pub fn tune(call: &Call, placement: &Placement, budget: Duration, output: &Path) -> Result<String> {
    let (start, output) = (Instant::now(), Output::for_schedule(output).map_err(refusal)?);
    let (program, inputs) = call.load(placement.target.as_ref())?;
    let (arguments, device) = (inputs.arguments(), placement.vulkan_device("`tune`")?);
    let (name, target) = (program.signature().name.clone(), program.target(Some(&device)));
    let schedule = program.compile(&target, &arguments)?.schedule();
    let wanted = program.call(&tine::Device::Vulkan(device.clone()), &arguments)?;
    let first_us = program.on(&device, &arguments)?.benchmark(&arguments)?.device_us;
    let compiler = call.source.features.iter().fold(Compiler::new().entry(&name).target(target), Compiler::feature);
    let judge = Judge { compiler, path: &call.source.program, device, arguments, wanted };

    let mut lines: Vec<String> = schedule.lines().map(String::from).collect();
    let (mut best, mut best_us, mut tried) = (program, first_us, 0);
    let changes: Vec<_> = CHOICES.iter().flat_map(|choice| changes(&lines, choice)).collect();
    let progress = ProgressBar::new(changes.len() as u64);
    for (place, first, values) in progress.wrap_iter(changes.into_iter()).take_while(|_| start.elapsed() < budget) {
        let mut candidate = lines.clone();
        candidate[place] = with_arguments(&lines[place], first, values);
        let Some(program) = judge.admit(&candidate.join("\n"), &best) else { continue };
        tried += 1;
        if judge.time(&program)? < MARGIN * best_us {
            let (old_us, new_us) = (judge.time(&best)?, judge.time(&program)?);
            if new_us < MARGIN * old_us {
                (lines, best, best_us) = (candidate, program, best_us * new_us / old_us);
            }
        }
    }
    progress.finish_and_clear();
    // A device's name is the driver's text, and must not end the comment.
    let summary =
        format!("{best_us:.1} us on {}, from {first_us:.1} us; {tried} timed", judge.device.info().name.escape_debug());
    let text = format!("// Tuned for `{name}`: {summary}.\n{}\n", lines.join("\n"));
    output.write_text(&text).map_err(refusal)?;
    Ok(summary + "\n")
}

/// The lines that use a command, each with every choice of values.
fn changes(
    lines: &[String],
    &(command, first, values): &(&str, usize, &[&'static str]),
) -> Vec<(usize, usize, &'static str)> {
    let places =
        (0..lines.len()).filter(|&place| lines[place].split_once('[').is_some_and(|(name, _)| name.trim() == command));
    places.flat_map(|place| values.iter().map(move |&values| (place, first, values))).collect()
}

fn with_arguments(line: &str, first: usize, values: &str) -> String {
    let Some((name, (old, rest))) = line.split_once('[').and_then(|(name, rest)| Some((name, rest.split_once(']')?)))
    else {
        return line.into();
    };
    let mut arguments: Vec<&str> = old.split(',').map(str::trim).collect();
    arguments.iter_mut().skip(first).zip(values.split(", ")).for_each(|(argument, value)| *argument = value);
    format!("{name}[{}]{rest}", arguments.join(", "))
}

struct Judge<'a> {
    compiler: Compiler,
    path: &'a Path,
    device: Device,
    arguments: Vec<(&'a str, Argument<'a>)>,
    wanted: Vec<Array>,
}

impl Judge<'_> {
    /// The program under this schedule, if the schedule is legal, changes what these arguments run, and gives their result.
    fn admit(&self, schedule: &str, best: &Program) -> Option<Program> {
        let program = self.compiler.clone().schedule_source("tuned.sch", schedule).load(self.path).ok()?;
        (self.dispatched(&program).ok()? != self.dispatched(best).ok()?).then_some(())?;
        let results = program.on(&self.device, &self.arguments).ok()?.call(&self.arguments).ok()?;
        results.iter().zip(&self.wanted).all(|(got, wanted)| agrees(got, wanted)).then_some(program)
    }

    /// The code and the group count of each kernel that a call runs.
    fn dispatched(&self, program: &Program) -> Result<Vec<(Vec<u32>, u32)>> {
        let compiled = program.compile(&program.target(Some(&self.device)), &self.arguments)?;
        let summary = compiled.plan().summarize(&program.signature().bind(&self.arguments)?)?;
        Ok(summary
            .kernels
            .iter()
            .map(|used| (compiled.plan().kernels[used.kernel as usize].spirv.clone(), used.groups))
            .collect())
    }

    fn time(&self, program: &Program) -> Result<f64> {
        Ok(program.on(&self.device, &self.arguments)?.benchmark_after(WARM_UP, &self.arguments)?.device_us)
    }
}

fn agrees(got: &Array, wanted: &Array) -> bool {
    let floats = |array: &Array| -> Vec<f64> {
        let places = 0..array.bytes().len() / array.scalar().bytes();
        places.filter_map(|place| Const::from_bits(array.scalar(), array.bits_at(place)).as_float()).collect()
    };
    got == wanted
        || wanted.scalar().is_float() && {
            let wanted = floats(wanted);
            let slack = TOLERANCE
                * wanted.iter().filter(|value| value.is_finite()).fold(0f64, |most, value| most.max(value.abs()));
            floats(got)
                .into_iter()
                .zip(wanted)
                .all(|(got, wanted)| got == wanted || (got - wanted).abs() <= slack || got.is_nan() && wanted.is_nan())
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_choice_replaces_only_its_own_arguments() {
        assert_eq!(with_arguments("keep-rows[48, 64, 1](f#0);", 1, "128, 8"), "keep-rows[48, 128, 8](f#0);");
        assert_eq!(
            with_arguments("fuse-strips[4, true, 0](f#0, f#1);", 0, "2, false"),
            "fuse-strips[2, false, 0](f#0, f#1);"
        );
    }

    #[test]
    fn only_floats_may_differ_and_only_a_little() {
        let floats = |values: [f32; 2]| {
            Array::from_bytes(tine::Scalar::F32, vec![2], bytemuck::cast_slice(&values).to_vec()).unwrap()
        };
        let bytes = |values: [u8; 2]| Array::from_bytes(tine::Scalar::U8, vec![2], values.to_vec()).unwrap();
        assert!(agrees(&floats([100.01, f32::NAN]), &floats([100.0, f32::NAN])));
        assert!(!agrees(&floats([101.0, 1.0]), &floats([100.0, 1.0])));
        assert!(!agrees(&floats([100.0, f32::NAN]), &floats([100.0, 1.0])));
        assert!(!agrees(&bytes([255, 1]), &bytes([255, 2])));
    }
}
