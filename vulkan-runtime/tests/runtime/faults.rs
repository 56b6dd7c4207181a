//! Every failure that Vulkan may give becomes a typed error, and leaks no handle.

use std::process::Command;

use tine_vulkan::ash::vk;
use tine_vulkan::{Device, DeviceOptions, Error, Program, Result, Selection};

use crate::plans::*;
use crate::spy::{self, Fault};
use crate::{assert_fails, open};

tests![
    runs_out_of_memory_at_each_call_in_turn,
    frees_idle_memory_before_giving_up,
    says_how_much_memory_it_was_refused,
    loses_the_device_at_each_submission_and_wait,
    notices_a_lost_device_that_reports_success,
    retries_a_pipeline_that_failed,
    opens_a_good_device_beside_a_broken_one,
    reports_that_there_is_no_device,
];

/// With this set, the test program only prints what listing the devices gives.
pub const REPORT_DEVICES: &str = "TINE_TEST_REPORT_DEVICES";

fn fail(prefix: &'static str, after: usize, times: usize, result: vk::Result) -> Fault {
    Fault::Fail { prefix, after, times, result }
}

/// Staging, a status buffer, two kernels and two pieces.
fn load(options: DeviceOptions) -> Result<Program> {
    let mut plan = checked_add();
    plan.steps.insert(2, tine_vulkan::plan::Step::Submit);
    Device::open(&Selection::Best, DeviceOptions { always_stage: true, ..options })?.load(plan)
}

/// Fails or gives the right values.
fn call(program: &Program) -> Result<()> {
    program.call(&[("x", (&ramp([2, 3], 0)).into())]).map(|results| assert_eq!(results, [ramp([2, 3], 1)]))
}

fn runs_out_of_memory_at_each_call_in_turn() {
    let (before, folder) = (spy::live_handles(), tempfile::tempdir().unwrap());
    let options = || DeviceOptions { pipeline_cache: Some(folder.path().into()), ..spy::options() };
    for after in 0.. {
        let mut program = None;
        let fault = fail("vk", after, usize::MAX, vk::Result::ERROR_OUT_OF_HOST_MEMORY);
        let (outcome, has_struck) = spy::inject(fault, || call(program.insert(load(options())?)));
        if !has_struck {
            assert!(outcome.is_ok() && after > 60, "{outcome:?} after {after} calls");
            break;
        }
        assert!(matches!(outcome, Err(Error::OutOfMemory(_))), "{outcome:?} after {after} calls");
        program.into_iter().for_each(|program| call(&program).unwrap());
        assert_eq!(spy::live_handles(), before, "after {after} calls");
    }
}

fn frees_idle_memory_before_giving_up() {
    let device = open(spy::options());
    drop(device.upload(&ramp([2, 3], 0)).unwrap());
    let fault = fail("vkCreateBuffer", 0, 1, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    let (array, has_struck) = spy::inject(fault, || device.upload(&ramp([20, 30], 0)).unwrap());
    assert!(has_struck);
    assert_eq!(array.download().unwrap(), ramp([20, 30], 0));
}

fn says_how_much_memory_it_was_refused() {
    let device = open(spy::options());
    let _held = device.upload(&ramp([16, 16], 0)).unwrap();
    device.trim();
    let fault = fail("vkCreateBuffer", 0, 1, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY);
    let (outcome, _) = spy::inject(fault, || device.upload(&ramp([32, 32], 0)));
    let total = device.info().limits.total_bytes;
    assert_fails(outcome, &format!("allocating 4096 bytes, with 1024 of the device's {total} held"));
}

fn assert_is_lost(program: Program, outcome: Result<()>) {
    assert!(matches!(outcome, Err(Error::DeviceLost)), "{outcome:?}");
    assert!(matches!(call(&program), Err(Error::DeviceLost)));
    assert!(matches!(program.device().upload(1u32), Err(Error::DeviceLost)));
}

fn loses_the_device_at_each_submission_and_wait() {
    let before = spy::live_handles();
    for function in ["vkQueueSubmit", "vkGetFenceStatus"] {
        // A call writes its argument and its status, runs two pieces, and reads its result.
        for after in 0..5 {
            let program = load(spy::options()).unwrap();
            let (outcome, _) = spy::inject(fail(function, after, 1, vk::Result::ERROR_DEVICE_LOST), || call(&program));
            assert_is_lost(program, outcome);
            assert_eq!(spy::live_handles(), before);
        }
    }
    call(&load(spy::options()).unwrap()).unwrap();
}

fn notices_a_lost_device_that_reports_success() {
    let program = open(spy::options()).load(add()).unwrap();
    let x = program.upload("x", &ramp([2, 3], 0)).unwrap();
    let run = || program.call_on_device(&[("x", (&x).into())]).map(drop);
    run().unwrap();
    let (outcome, _) = spy::inject(Fault::SkipWork, run);
    assert!(matches!(x.download(), Err(Error::DeviceLost)));
    assert_is_lost(program, outcome);
}

fn retries_a_pipeline_that_failed() {
    let before = spy::live_handles();
    let program = load(spy::options()).unwrap();
    let (outcome, _) =
        spy::inject(fail("vkCreateComputePipelines", 1, 1, vk::Result::ERROR_UNKNOWN), || call(&program));
    assert_fails(outcome, "failed with ERROR_UNKNOWN while compiling a kernel");
    call(&program).unwrap();
    drop(program);
    assert_eq!(spy::live_handles(), before);
}

fn opens_a_good_device_beside_a_broken_one() {
    let (program, has_struck) = spy::inject(Fault::Devices(2), || load(spy::options()).unwrap());
    assert!(has_struck && program.device().info().index == 1);
    call(&program).unwrap();
}

fn reports_that_there_is_no_device() {
    let before = spy::live_handles();
    for fault in [Fault::Devices(0), fail("vkCreateInstance", 0, 1, vk::Result::ERROR_INCOMPATIBLE_DRIVER)] {
        assert!(matches!(spy::inject(fault, || load(spy::options())).0, Err(Error::NoDevice(_))));
        assert_eq!(spy::live_handles(), before);
    }
    if cfg!(target_os = "linux") {
        // A library that does not load is as good as none.
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("libvulkan.so.1"), "").unwrap();
        let mut child = Command::new(std::env::current_exe().unwrap());
        let output = child.env(REPORT_DEVICES, "1").env("LD_LIBRARY_PATH", folder.path()).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("NoDevice(\"the Vulkan loader is not installed"), "{printed}");
    }
}
