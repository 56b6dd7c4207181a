//! A simulation whose state stays on the device from frame to frame.

use tine_vulkan::{Device, OnDevice, View};

mod life {
    include!(concat!(env!("OUT_DIR"), "/life.rs"));
}

const SIDE: usize = 32;
/// A glider moves one cell in four generations, which is two frames.
const LAP: usize = 2 * SIDE;

fn main() -> tine_vulkan::Result<()> {
    let mut glider = vec![0u8; SIDE * SIDE];
    for (y, x) in [(0, 1), (1, 2), (2, 0), (2, 1), (2, 2)] {
        glider[y * SIDE + x] = 1;
    }
    let device = Device::best()?;
    let mut board = OnDevice::upload(&device, View::new(&glider, [SIDE, SIDE])?)?;

    // One number comes back in each frame. The old board's memory goes to a later one.
    for _ in 0..LAP {
        board = life::advance(&device, &board)?;
        assert_eq!(life::population(&device, &board)?, 5);
    }
    assert_eq!(board.to_vec()?, glider);

    // The same lap with no wait between frames, which leaves the host free for other work.
    let advance = life::advance::PLANS.on(&device)?;
    let mut pending = advance.start(&[("board", (&board).into())])?;
    for _ in 1..LAP {
        pending = pending.then(|results| advance.start(&[("board", results[0].clone())]))?;
    }
    assert_eq!(pending.wait()?[0].to_vec::<u8>()?, glider);

    println!("the glider went round the board twice on {}", device.info().name);
    Ok(())
}
