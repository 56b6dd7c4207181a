//! Calls functions that `build.rs` compiled. The executable holds their kernels, and no compiler.

use tine_vulkan::Device;

mod signal {
    include!(concat!(env!("OUT_DIR"), "/signal.rs"));
}

fn main() -> tine_vulkan::Result<()> {
    let device = Device::best()?;
    // `None` takes the parameter's default. The result stays on the device.
    let smooth = signal::moving_average(&device, &[0.0, 3.0, 9.0, 3.0, 6.0], None)?;
    let (least, greatest) = signal::extremes(&device, &smooth)?;
    println!("{:?} runs from {least} to {greatest}", smooth.to_vec()?);
    assert_eq!((least.round(), greatest.round()), (4.0, 6.0));
    Ok(())
}
