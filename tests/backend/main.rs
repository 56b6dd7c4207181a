//! Memory lowering and the emitter, on kernels that are written as IR.
//!
//! Each test runs twice: on the interpreter that checks kernels, and on a Vulkan device if there is one.

/// Lists functions as tests.
macro_rules! listed {
    ($($test:ident),*) => { pub const LIST: &[(&str, fn(&crate::Bench))] = &[$((stringify!($test), $test)),*]; };
}

mod accesses;
mod case;
#[path = "../common/mod.rs"]
mod common;
mod plans;
mod updates;

use std::process::ExitCode;

use libtest_mimic::Trial;
use tine::target::Target;
use tine_vulkan::Device;
use tine_vulkan::plan::Feature;

/// Where lowered programs run, and for which targets they are lowered.
pub struct Bench<'a> {
    device: Option<&'a Device>,
    targets: Vec<Target>,
}

impl Bench<'_> {
    fn on(device: &Device) -> Bench<'_> {
        let own = Target::for_device(device.info().vendor_id, device.capabilities().clone());
        let mut least = Target::portable();
        least.capabilities.features.retain(|&feature| own.has(feature));
        let large = own.has(Feature::DeviceAddress) && own.has(Feature::Int64);
        let large = large.then(|| own.for_large_arrays());
        Bench { device: Some(device), targets: [own, least].into_iter().chain(large).collect() }
    }
}

fn nvidia() -> Target {
    Target::named("nvidia").unwrap()
}

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for (name, test) in [accesses::LIST, updates::LIST, plans::LIST].concat() {
        let interpreted = move || {
            test(&Bench {
                device: None,
                targets: vec![nvidia(), Target::portable(), Target::portable().for_large_arrays()],
            });
            Ok(())
        };
        trials.push(Trial::test(name, interpreted).with_kind("lowered"));
        trials.push(common::vulkan_trial(name, move |device| {
            test(&Bench::on(device.as_vulkan().unwrap()));
            Ok(())
        }));
    }
    common::run_trials(trials)
}
