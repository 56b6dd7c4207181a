//! Runs each program in `tests/programs` as its header says. `docs/testing.md` describes the headers.

mod common;
mod harness;

use libtest_mimic::Trial;

use self::harness::Case;

fn main() -> std::process::ExitCode {
    let mut trials = Vec::new();
    for path in common::files("tests/programs", "tn") {
        let name = path.strip_prefix("tests/programs").unwrap().with_extension("").display().to_string();
        // Such a file is only `use`d by others.
        if name.ends_with("_lib") {
            continue;
        }
        let case = move || Case::read(&path);
        let (plain, lowered) = (case.clone(), case.clone());
        trials.push(Trial::test(&name, move || plain()?.run_plain()).with_kind("plain"));
        trials.push(Trial::test(&name, move || lowered()?.run_lowered()).with_kind("lowered"));
        trials.push(common::vulkan_trial(name, move |device| case()?.run_on(device)));
    }
    common::run_trials(trials)
}
