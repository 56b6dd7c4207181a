#![no_main]

use std::sync::LazyLock;

use tine::vulkan::Device;

static DEVICE: LazyLock<Device> = LazyLock::new(|| Device::best().expect("this target needs a Vulkan device"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let device = &*DEVICE;
    tine_fuzz::hold(&|case| case.vulkan(device), bytes)
});
