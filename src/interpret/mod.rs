//! What the IR means: the constant folder's arithmetic, the device of last resort, and a checker of kernels.
//!
//! A function is decoded once into blocks over a flat file of registers. Forks run as loops. A dispatch runs its groups
//! one after another, and in a group each invocation up to its next barrier or subgroup operation.

mod access;
mod arithmetic;
mod counts;
mod decode;
mod dispatch;
mod fault;
mod machine;
mod matrices;
mod memory;
mod operation;
mod order;
mod races;
#[cfg(test)]
mod tests;

use tine_vulkan::Array;

pub use self::arithmetic::fold;
pub use self::counts::Counts;
pub use self::fault::{Cause, Fault};
use self::machine::Machine;
use crate::ir::{Const, Module, Scalar};

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// A bound on the work: the rounds of loops, calls, invocations, and elements that are filled or copied.
    pub fuel: Option<u64>,
    /// Runs forks and kernels in an order drawn from this seed, with noise in unwritten memory, and reports whatever a
    /// device could get wrong.
    pub checked: Option<u64>,
    /// Flushes subnormal results, and makes native float instructions as inexact as Vulkan lets them be.
    pub worst_floats: bool,
    /// Makes `Fma` round twice.
    pub unfused: bool,
}

impl Options {
    pub fn checked(seed: u64) -> Options {
        Options { checked: Some(seed), ..Options::default() }
    }
}

/// The elements of an argument, in row-major order.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub scalar: Scalar,
    pub bytes: &'a [u8],
}

impl<'a> From<&'a Array> for Input<'a> {
    fn from(array: &'a Array) -> Self {
        Input { scalar: array.scalar(), bytes: array.bytes() }
    }
}

/// Runs the entry, given its scalar parameters and those that have axes, and gives its results in order.
pub fn run(module: &Module, scalars: &[Const], inputs: &[&Array], options: &Options) -> Result<Vec<Array>, Fault> {
    run_on(module, scalars, &inputs.iter().copied().map(Input::from).collect::<Vec<_>>(), options)
}

/// As [`run`], on elements that lie anywhere.
pub fn run_on(module: &Module, scalars: &[Const], inputs: &[Input], options: &Options) -> Result<Vec<Array>, Fault> {
    let mut machine = Machine::new(module, Some(inputs), *options, None);
    machine.run_entry(scalars).map_err(|fault| *fault)?;
    machine.take_outputs().map_err(|fault| *fault)
}

/// Estimates what each kernel does from at most `groups` groups of each dispatch, on input arrays that are all zeros.
///
/// The scalars give the inputs' shapes. Checks that fail in kernels are ignored, since the data means nothing.
pub fn sample_counts(module: &Module, scalars: &[Const], groups: u32, fuel: Option<u64>) -> Result<Vec<Counts>, Fault> {
    let mut machine = Machine::new(module, None, Options { fuel, ..Options::default() }, Some(groups.max(1)));
    machine.run_entry(scalars).map_err(|fault| *fault)?;
    Ok(machine.into_counts())
}
