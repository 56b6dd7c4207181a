//! The IR as text, one instruction a line: `labels results = name[attributes] operands regions`.
//!
//! ```text
//! entry fn total[sizes[1]] (%0: i32) {
//!   %1: f32 = input[0, "a"] %0
//!   %2: f32 = output[1, "result"]
//!   @sum %3: f32 = for %0, 0.0 (%4: i32, %5: f32) {
//!     %6: f32 = load %1, %4
//!     %7: f32 = add %5, %6
//!     yield true, %7
//!   }
//!   store %2, %3
//! }
//! ```
//!
//! A constant is an `i32`, an `f32` or a `bool` unless it names its type, as `7:u8` does. Spans are not kept.

mod attributes;
mod dot;
mod names;
mod parse;
mod print;
#[cfg(test)]
mod tests;

pub use self::attributes::is_op_name;
pub use self::dot::print_dot;
pub use self::parse::{ParseError, parse};
pub use self::print::print_function;
pub(super) use self::print::print_inst;
