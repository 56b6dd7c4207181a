//! Tine compiles plain sequential loops over arrays into fused Vulkan kernels.

#![forbid(unsafe_code)]

pub mod diagnostic;
pub mod source;
pub mod target;
pub mod values;

pub use tine_vulkan::{Argument, Array, Element, Scalar, f16};

// The compiler's insides are open to its own tests and fuzz targets, and may change in any release.
#[doc(hidden)]
pub mod analysis;
#[doc(hidden)]
pub mod auto;
#[doc(hidden)]
pub mod check;
#[doc(hidden)]
pub mod emit;
#[doc(hidden)]
pub mod interpret;
#[doc(hidden)]
pub mod ir;
#[doc(hidden)]
pub mod passes;
#[doc(hidden)]
pub mod pipeline;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod syntax;
