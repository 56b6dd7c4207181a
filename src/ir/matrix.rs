//! Cooperative matrices: arrays that a subgroup holds and works on together.

use super::{Function, ValueId};

/// The whole subgroup runs it, with the same operands. Each doc gives those in parentheses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixOp {
    /// `(total)`: stores the identity of addition in every element.
    Clear,
    /// `(matrix, shared, start)`: takes the matrix's bytes from lines of an array of 32-bit elements.
    Load(Lines),
    /// `(matrix, shared, start)`: the inverse of `Load`.
    Store(Lines),
    /// `(total, left, right)`: adds the product to the total, in the total's type and in any order.
    MultiplyAdd,
}

/// The part that a matrix can play in a product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MatrixRole {
    Left,
    Right,
    Total,
}

/// How a matrix lies in an array. The pitch and the `i32` start count [units](Lines::unit_bytes), and no other access
/// to the array is wider than one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lines {
    /// From the start of one line to that of the next.
    pub pitch: u32,
    /// Whether the lines are columns, or else rows.
    pub are_columns: bool,
}

impl Lines {
    /// The alignment that Vulkan wants of lines of so many bytes.
    pub fn unit_bytes(line_bytes: usize) -> usize {
        line_bytes.min(16)
    }

    /// The bytes in each line of this matrix.
    pub fn bytes(self, func: &Function, matrix: ValueId) -> usize {
        let shape = func.const_shape(matrix).expect("a kernel's arrays have constant lengths");
        shape[usize::from(!self.are_columns)] * func.ty(matrix).bytes()
    }
}
