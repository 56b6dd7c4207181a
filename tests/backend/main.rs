//! Memory lowering and the emitter, on kernels that are written as IR.
//!
//! Each test runs twice: on the interpreter that checks kernels, and on a Vulkan device if there is one.

/// Lists functions as tests.
macro_rules! listed {
    ($($test:ident),*) => { pub const LIST: &[(&str, fn(&crate::Bench))] = &[$((stringify!($test), $test)),*]; };
}

mod accesses;
mod case;
mod plans;
mod updates;

use std::sync::LazyLock;

use libtest_mimic::{Arguments, Trial};
use tine::target::Target;
use tine_vulkan::{Device, DeviceOptions, Selection};

/// Where lowered programs run, and for which targets they are lowered.
pub struct Bench {
    device: Option<Device>,
    targets: [Target; 2],
}

static INTERPRETER: LazyLock<Bench> = LazyLock::new(|| Bench { device: None, targets: [nvidia(), Target::portable()] });

static VULKAN: LazyLock<Bench> = LazyLock::new(|| {
    let options = DeviceOptions { pipeline_cache: None, ..DeviceOptions::default() };
    let device = Device::open(&Selection::Best, options).unwrap();
    let own = Target::for_device(device.info().vendor_id, device.capabilities().clone());
    let mut least = Target::portable();
    least.capabilities.features.retain(|&feature| own.has(feature));
    Bench { device: Some(device), targets: [own, least] }
});

fn nvidia() -> Target {
    Target::named("nvidia").unwrap()
}

fn is_ci() -> bool {
    std::env::var("TINE_REQUIRE_DEVICE").is_ok_and(|value| value == "1")
}

fn main() {
    let benches = [("interpreter", &INTERPRETER, true), ("vulkan", &VULKAN, is_ci() || Device::list().is_ok())];
    let mut trials = Vec::new();
    for (name, test) in [accesses::LIST, updates::LIST, plans::LIST].concat() {
        trials.extend(benches.map(|(place, bench, is_there)| {
            let run = move || {
                test(bench);
                Ok(())
            };
            Trial::test(format!("{place}::{name}"), run).with_ignored_flag(!is_there)
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
