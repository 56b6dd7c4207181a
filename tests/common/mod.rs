//! What the test binaries share: the Vulkan device, files, and random numbers.

// Each binary uses its own part of this.
#![allow(dead_code)]

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use libtest_mimic::{Arguments, Failed, Trial};
use tine::Device;

pub type Outcome<T = ()> = Result<T, Failed>;

/// Test functions of one type, each with its name.
#[macro_export]
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        [$((stringify!($test), $test as fn(&_) -> $crate::common::Outcome)),*]
    };
}

static VULKAN: LazyLock<tine::Result<Device>> = LazyLock::new(Device::vulkan);

pub fn is_device_required() -> bool {
    std::env::var_os("TINE_REQUIRE_DEVICE").is_some_and(|value| value == "1")
}

/// A test that is ignored where there is no Vulkan device, unless one is required.
pub fn vulkan_trial(name: impl Into<String>, test: impl FnOnce(&Device) -> Outcome + Send + 'static) -> Trial {
    let is_ignored = VULKAN.is_err() && !is_device_required();
    Trial::test(name, || test(VULKAN.as_ref()?)).with_kind("vulkan").with_ignored_flag(is_ignored)
}

pub fn run_trials(trials: Vec<Trial>) -> std::process::ExitCode {
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

/// Runs `spirv-val`, which only CI must have.
pub fn validate_spirv(words: &[u32]) -> Result<(), String> {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytemuck::cast_slice(words)).unwrap();
    match Command::new("spirv-val").args(["--target-env", "vulkan1.2"]).arg(file.path()).output() {
        Ok(output) if !output.status.success() => Err(String::from_utf8_lossy(&output.stderr).into()),
        Err(error) if is_device_required() => Err(format!("cannot run spirv-val: {error}")),
        _ => Ok(()),
    }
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

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// From 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}
