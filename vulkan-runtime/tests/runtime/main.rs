//! The runtime's tests, on plans and kernels that are built by hand.
//!
//! Those that need a device are ignored where there is none, unless `TINE_REQUIRE_DEVICE=1` makes them fail.

/// Lists functions as tests, under their module's name.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub const TESTS: &[crate::Test] = &[$((concat!(module_path!(), "::", stringify!($test)), $test)),*];
    };
}

mod binding;
mod bundles;
mod calls;
mod faults;
mod heap;
mod interop;
mod kernels;
mod plans;
mod spy;
mod summaries;

use libtest_mimic::{Arguments, Trial};
use tine_vulkan::{Device, DeviceOptions, Selection};

type Test = (&'static str, fn());

fn main() {
    if std::env::var_os(faults::REPORT_DEVICES).is_some() {
        return println!("{:?}", Device::list().map(|devices| devices.len()));
    }
    let has_device = Device::list().is_ok() || std::env::var("TINE_REQUIRE_DEVICE").is_ok_and(|value| value == "1");
    let trials = |modules: &[&[Test]], is_ignored| {
        let trial = |(name, test): Test| {
            let run = move || {
                test();
                Ok(())
            };
            Trial::test(name.trim_start_matches("runtime::"), run).with_ignored_flag(is_ignored)
        };
        modules.concat().into_iter().map(trial).collect::<Vec<_>>()
    };
    let mut all = trials(&[binding::TESTS, bundles::TESTS, summaries::TESTS], false);
    all.extend(trials(&[calls::TESTS, faults::TESTS, interop::TESTS], !has_device));
    libtest_mimic::run(&Arguments::from_args(), all).exit();
}

fn options() -> DeviceOptions {
    DeviceOptions { pipeline_cache: None, ..DeviceOptions::default() }
}

fn open(options: DeviceOptions) -> Device {
    Device::open(&Selection::Best, options).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: tine_vulkan::Result<T>, expected: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(expected), "{message:?} does not hold {expected:?}");
}
