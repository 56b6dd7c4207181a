//! What the test binaries share: the Vulkan device, files, and random numbers.

// Each binary uses its own part of this.
#![allow(dead_code)]

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Failed, Trial};
use tine::Device;
#[allow(unused_imports)]
pub use tine_testing::{
    checks::{is_device_required, validate_spirv},
    values::Random,
};

pub type Outcome<T = ()> = Result<T, Failed>;

/// Test functions of one type, each with its name.
#[macro_export]
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        [$((stringify!($test), $test as fn(&_) -> $crate::common::Outcome)),*]
    };
}

static VULKAN: LazyLock<tine::Result<Device>> = LazyLock::new(Device::vulkan);

/// A test that is ignored where there is no Vulkan device, unless one is required.
pub fn vulkan_trial(name: impl Into<String>, test: impl FnOnce(&Device) -> Outcome + Send + 'static) -> Trial {
    let is_ignored = VULKAN.is_err() && !is_device_required();
    Trial::test(name, || test(VULKAN.as_ref()?)).with_kind("vulkan").with_ignored_flag(is_ignored)
}

/// Each case has a seed of its own, so that it can be run alone.
pub fn seeds(usual_count: u64) -> std::ops::Range<u64> {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse().expect("the setting is a number"));
    let first = setting("TINE_SEED").unwrap_or(0);
    first..first + setting("TINE_CASES").unwrap_or(usual_count)
}

pub fn run_trials(trials: Vec<Trial>) -> std::process::ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// The files with this extension in a folder and those below it, in order.
pub fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let expand = |path: PathBuf| if path.is_dir() { files(path, extension) } else { vec![path] };
    paths.into_iter().flat_map(expand).filter(|path| path.extension().is_some_and(|end| end == extension)).collect()
}

/// The language and the text of each fenced block of a Markdown page.
pub fn code_blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
}
