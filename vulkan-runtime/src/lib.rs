//! Runs plans made by the Tine compiler on Vulkan devices.

mod array;
pub mod plan;
mod scalar;

pub use array::Array;
pub use scalar::Scalar;
