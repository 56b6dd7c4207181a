//! Measures how fast a device moves memory.

use std::time::Duration;

use super::{Program, Result};
use crate::vulkan::{Device, DeviceKind};

/// A plain copy would be no kernel at all.
const COPY: &str = "pub fn copy<n>(x: u32[n]) -> u32[n] { [for i in 0..n => x[i] + 1] }";
/// Well past the caches of a GPU, and of a processor.
const GPU_BYTES: u64 = 256 << 20;
const SOFTWARE_BYTES: u64 = 32 << 20;

/// The bytes that a kernel which only copies reads and writes in a second, in GB, after this long under load.
pub fn copy_speed(device: &Device, warm_up: Duration) -> Result<f64> {
    let info = device.info();
    let wanted = if info.kind == DeviceKind::Software { SOFTWARE_BYTES } else { GPU_BYTES };
    // Several calls may be queued, each with its result.
    let bytes = wanted.min(info.limits.binding_bytes).min(info.limits.total_bytes / 8);
    let words: Vec<u32> = (0..bytes as u32 / 4).collect();
    let copy = Program::from_source(COPY)?.on(device, &[])?;
    Ok(2.0 * bytes as f64 / copy.benchmark_after(warm_up, &[("x", words[..].into())])?.device_us / 1e3)
}
