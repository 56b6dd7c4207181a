//! Runs plans made by the Tine compiler on Vulkan devices.
//!
//! Open a [`Device`], load a [`plan::Plan`] or a [`plan::Bundle`] on it, and call the [`Program`]. All of them are
//! `Send + Sync`, and calls from several threads are safe.
//!
//! ```no_run
//! use tine_vulkan::{Argument, Device, plan::Bundle};
//!
//! let device = Device::best()?;
//! let blur = device.load_best(Bundle::load("blur")?)?;
//! let pixels = vec![0.5f32; 480 * 640];
//! let once = blur.call_on_device(&[("input", Argument::slice(&pixels, &[480, 640])?)])?;
//! let twice = blur.call(&[("input", (&once[0]).into())])?;
//! assert_eq!(twice[0].shape(), [480, 640]);
//! # Ok::<(), tine_vulkan::Error>(())
//! ```
//!
//! A plan is trusted code. Damage to its files is detected, but a kernel can do whatever the driver lets it.

mod argument;
mod array;
mod device;
mod error;
mod file;
mod interop;
mod layout;
pub mod plan;
mod program;
mod scalar;
mod scratch;
mod trace;
mod typed;

pub use argument::Argument;
pub use array::{Array, Element};
pub use ash;
pub use device::{
    Device, DeviceArray, DeviceInfo, DeviceKind, DeviceOptions, DriverReport, MemoryUse, RawDevice, Selection,
    Statistic,
};
pub use error::{Error, Result};
pub use half::f16;
pub use program::{Benchmark, CommandTime, Embedded, KernelTime, Pending, Program, Recorded};
pub use scalar::Scalar;
pub use trace::{KernelUse, MemoryLimits, Summary};
pub use typed::{OnDevice, Results, View};
