//! Where elements lie in memory, and how kernels reach them.

mod layout;

use tine_vulkan::plan::Feature;

pub use self::layout::{is_padded, pad_array, pad_rows, padded_axis, stored_count, stored_length};
use crate::ir::*;
use crate::target::Target;

/// Whether invocations can `Update` one element of a shared array, or else of a buffer, at the same time.
pub fn can_update_atomically(op: Binary, ty: Scalar, shared: bool, target: &Target) -> bool {
    ty.bytes() <= 4 || !shared && (target.has(Feature::Int64Atomics) || splits_into_halves(op, ty))
}

/// Whether a 64-bit update can be made as two of 32 bits.
fn splits_into_halves(op: Binary, ty: Scalar) -> bool {
    ty.is_int() && matches!(op, Binary::Add | Binary::And | Binary::Or | Binary::Xor)
}
