//! Runs plans made by the Tine compiler on Vulkan devices.

mod argument;
mod array;
mod error;
mod layout;
pub mod plan;
mod scalar;
mod trace;

pub use argument::Argument;
pub use array::{Array, Element};
pub use error::{Error, Result};
pub use half::f16;
pub use scalar::Scalar;
pub use trace::{KernelUse, MemoryLimits, Summary};
