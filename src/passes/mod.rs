//! Transformations of the IR, one a file.

pub mod memory;
pub mod numbers;
pub mod scalar;
