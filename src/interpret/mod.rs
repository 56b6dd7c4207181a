//! What the IR means: the constant folder's arithmetic, the device of last resort, and a checker of kernels.

mod arithmetic;

pub use self::arithmetic::fold;
