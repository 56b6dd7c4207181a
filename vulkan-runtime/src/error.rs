//! What can go wrong in loading or calling a plan.

use std::path::PathBuf;

use ash::vk;

use crate::plan::Failure;

/// An error whose message names the cause in the user's terms.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The arguments do not fit the entry's signature.
    #[error("{0}")]
    Argument(String),
    /// A check in the program failed.
    #[error("{}:{}:{}: {}", failure.file, failure.line, failure.column, failure.reason.message(values))]
    Failed { failure: Failure, values: Vec<i128> },
    /// Something that the call needs is past a limit of the device.
    #[error("{what} is too large: it needs {needed} {unit}, and {limit} is {available}")]
    TooLarge { what: String, needed: u128, available: u64, unit: &'static str, limit: &'static str },
    /// There is no Vulkan loader, no driver, or no device that fits.
    #[error("no Vulkan device: {0}")]
    NoDevice(String),
    /// The plan needs something that the device lacks.
    #[error("{0}")]
    Unsupported(String),
    /// The plan is damaged, or is of another version of the format.
    #[error("invalid plan: {0}")]
    InvalidPlan(String),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: std::io::Error },
    /// The device or the host ran out of memory. The device is still usable.
    #[error("out of memory while {0}")]
    OutOfMemory(String),
    /// The device crashed, hung or was removed. Every later use of it gives this error, but a new one can be opened.
    #[error("the Vulkan device was lost")]
    DeviceLost,
    /// The driver refused a call for another reason.
    #[error("the Vulkan driver failed with {result:?} while {action}")]
    Driver { action: &'static str, result: vk::Result },
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
