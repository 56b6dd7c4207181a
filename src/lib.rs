//! Tine compiles plain sequential loops over arrays into fused Vulkan kernels.
//!
//! Load a [`Program`], open a [`Device`], and call the one on the other with named [`Argument`]s:
//!
//! ```
//! use tine::{Argument, Device, Program};
//!
//! let program = Program::from_source(
//!     "pub fn row_sums<n, m>(a: f32[n, m], gain: f32 = 1.0) -> f32[n] {
//!         [for y in 0..n => gain * sum(a[y])]
//!     }",
//! )?;
//! let a = Argument::slice(&[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let results = program.call(&Device::auto(), &[("a", a), ("gain", 10f32.into())])?;
//! assert_eq!(results[0].to_vec(), Some(vec![30f32, 70.0]));
//! # Ok::<(), tine::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | choose an entry, a [`Target`] or a schedule | [`Compiler`] |
//! | keep arrays on the device, or call without waiting | [`Program::on`], which gives a [`vulkan::Program`] |
//! | get a typed Rust function for each entry, from `build.rs` | [`embed()`] |
//! | ship kernels without the compiler | [`Program::build`], and the `tine-vulkan` crate |
//! | see the kernels, and the loops that stay sequential | [`Program::compile`] |
//! | read and write `.npy` files | [`values`] |
//!
//! The default feature `cli` builds the command. A library has no need of it. The features `ndarray` and `image` let
//! the arrays of those crates be arguments and results.

#![forbid(unsafe_code)]

mod api;
pub mod diagnostic;
pub mod source;
pub mod target;
pub mod values;

pub use self::auto::Decision;
pub use tine_vulkan::{self as vulkan, Argument, Array, Element, Scalar, f16, plan};

pub use self::api::*;
pub use self::target::Target;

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
pub mod report;
#[doc(hidden)]
pub mod schedule;
#[doc(hidden)]
pub mod syntax;

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryGuide;
