//! Runs each program in `tests/programs` as its header says. `docs/testing.md` describes the headers.

mod common;
mod harness;

use std::path::PathBuf;

use libtest_mimic::Trial;

use self::harness::Case;

/// The samples are for reading, so their headers stand here. `tests/samples.rs` has their true values.
const SAMPLES: &[(&str, &[&str])] = &[
    ("edge_detection", &["run: input=random[21, 38]:0..1", "parallel: n=4096 m=4096", "count: report=0"]),
    ("equalize", &["run: input=random[37, 70]", "parallel: n=4096 m=4096", "count: report=0"]),
    ("harris", &["run: input=random[3, 21, 38]", "parallel: n=4096 m=4096", "count: report=0"]),
    ("heat", &["run: input=random[21, 38] steps=11", "parallel: n=4096 m=4096 steps=2000", "count: report=0"]),
    ("mandelbrot", &["run: rows=9 cols=38 step=0.0625 max_iter=4", "parallel: rows=4096 cols=4096"]),
    ("matmul", &["run: a=random[21, 17] b=random[17, 38]", "parallel: n=4096 k=4096 m=4096", "count: report=0"]),
    ("scene", &["run: rows=3 cols=4", "parallel: rows=512 cols=512"]),
    ("sobel_u8", &["run: input=random[21, 38]", "parallel: n=4096 m=4096", "count: report=0"]),
    ("softmax", &["run: input=random[5, 301]", "parallel: n=16384 m=4096", "count: report=0"]),
    ("wavelet_denoise", &["run: input=random[13, 21, 4] threshold=0", "parallel: n=4096 m=4096"]),
];

/// These need floats that are not regrouped, which naga does not promise.
const NOT_FOR_WGPU: &[&str] = &["numbers/compensated_sum"];
/// A software driver takes long to compile these, so naga's version of them runs only on request.
const SLOW_TO_LOAD: &[&str] = &["fusion/", "loops/", "shapes/"];

fn main() -> std::process::ExitCode {
    let mut trials = Vec::new();
    for path in common::files("tests/programs", "tn") {
        let name = path.strip_prefix("tests/programs").unwrap().with_extension("").display().to_string();
        // Such a file is only `use`d by others.
        if !name.ends_with("_lib") {
            trials.extend(trials_of(name, path, None));
        }
    }
    for (name, lines) in SAMPLES {
        let header = lines.iter().map(|line| format!("// {line}\n")).collect();
        trials.extend(trials_of(format!("samples/{name}"), format!("samples/{name}.tn").into(), Some(header)));
    }
    common::run_trials(trials)
}

fn trials_of(name: String, path: PathBuf, header: Option<String>) -> impl Iterator<Item = Trial> {
    let cases = move || Case::read(&path, header.as_deref());
    let trial = |kind: &str, test: fn(&Case) -> common::Outcome| {
        let cases = cases.clone();
        Trial::test(&name, move || cases()?.iter().try_for_each(test)).with_kind(kind)
    };
    let is_asked = std::env::var_os("TINE_CASES").is_some();
    let is_run = is_asked || !SLOW_TO_LOAD.iter().any(|folder| name.starts_with(folder));
    let for_wgpu = (!NOT_FOR_WGPU.contains(&&*name)).then(|| {
        let cases = cases.clone();
        common::vulkan_trial(format!("{name} for wgpu"), move |device| {
            cases()?.iter().try_for_each(|case| case.run_through_naga(is_run.then_some(device)))
        })
    });
    // These take longer than the other kinds together, so most programs have them only on request.
    let replayed = (is_asked || name.starts_with("samples/")).then(|| trial("replayed", Case::replay_its_schedule));
    let random = (is_asked || name.starts_with("schedules/")).then(|| trial("random", Case::run_random_schedules));
    [
        trial("plain", Case::run_plain),
        trial("lowered", Case::run_lowered),
        common::vulkan_trial(name, move |device| cases()?.iter().try_for_each(|case| case.run_on(device))),
    ]
    .into_iter()
    .chain([for_wgpu, replayed, random].into_iter().flatten())
}
