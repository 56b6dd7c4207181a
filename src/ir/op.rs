//! The operations. Each doc gives the operands in parentheses, and then the meaning.

use std::sync::Arc;

use smallvec::SmallVec;
use tine_vulkan::Array;
use tine_vulkan::plan::Expr;

use super::{FuncId, MatrixOp, MatrixRole, Native};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    /// `(x)`
    Unary(Unary),
    /// `(a, b)` of the result's type.
    Binary(Binary),
    /// `(a, b)` of one type. Only `Ne` holds of NaN.
    Compare(Compare),
    /// `(test, a, b)`
    Select,
    /// `(x)`: the language's `as`, to the result's type.
    Cast,
    /// `(x)`: the same bits in the result's type, which is as wide.
    Bitcast,
    /// `(a, b, c)`: `a * b + c`, rounded once or twice.
    Fma,
    /// `(sizes…)`: the `i32` that `Expr::Length` gives, with operand `k` for `Expr::Var(k)`. Only the host runs it.
    Length(Arc<Expr>),
    /// `(operands…)`: one result that depends on the operands alone.
    Native(Native),

    /// `(lengths…)`: declares an array variable, which lives to the end of the region. No two arrays overlap, unless
    /// both are only read.
    Array(ArrayDecl),
    /// `(array, indices…)`. Indices are `i32`, and in bounds: a `Check` or a proof comes first.
    Load,
    /// `(array, indices…, value)`
    Store,
    /// `(array, indices…, value)`: combines the element with the value by an associative operator. Iterations of a
    /// fork, and invocations, may update one element in any order.
    Update(Binary),
    /// `(array, value)`: stores the value in every element.
    Fill,
    /// `(to, indices…, from, indices…)`: copies a sub-array to one of equal shape. `to` and `from` differ.
    Copy,
    /// Fails the call unless the condition holds.
    Check(Check),

    /// `(test)`: runs its first region or its second, and gives what that yields.
    If,
    /// `(count, initial…)`, with a region `(index, carried…)` that yields `(again, carried…)`: runs the region for
    /// each `i32` index in `0..count` while `again` holds, and gives the carried values.
    For,
    /// `(initial…)`, with a region `(carried…)` that yields `(again, carried…)`: runs it until `again` is false.
    While,
    /// `(counts…, initial…)`, with a region `(indices…)` that yields a term for each reduce: runs the region for each
    /// tuple of indices, and gives each initial value combined with its terms.
    ///
    /// A fork is a proof that the order does not matter: no iteration touches an element that another stores to, and
    /// one that several update is only updated, by one operator. With no dimension it has one iteration.
    Fork(Fork),
    /// `(term)`, directly in a fork of one dimension: the terms of all earlier iterations combined, from the identity.
    Prefix(Binary),
    /// `(scalars…, arrays…)`: gives nothing. A function's results are arrays that it writes.
    Call(FuncId),

    /// `(groups)`, with a region `(group, invocation)` of two `i32`s: a dispatch. Invocations `k * size..(k + 1) * size`
    /// of a group are a subgroup of the pinned size. Outside kernels, code that has any is run by the host.
    Kernel(Kernel),
    /// `()`: waits for the whole group, and orders its accesses to shared and global arrays.
    Barrier,
    /// `(x)`: combined over the subgroup, all of which is running.
    SubgroupReduce(Binary),
    /// `(x)`: combined over this lane and the lower ones.
    SubgroupScan(Binary),
    /// `(x, lane)`: that lane's `x`. The lane is an `i32` below the subgroup's size.
    Shuffle,
    /// `(matrix, …)`: gives nothing.
    Matrix(MatrixOp),
    /// `(array, offset)`: 1, 2 or 4 adjacent values of the results' type, from an array of any element type. The `i32`
    /// offset counts units of that many values from the start of the array as stored, padding included.
    Read,
    /// `(array, offset, values…)`: the inverse of `Read`.
    Write,
    /// `(array, offset, value)`, addressed as by `Read`: updates atomically, and gives the old value. `Or` with the
    /// constant 0 is an atomic load, which writes nothing.
    Atomic(Binary),
    /// `(array, offset, expected, value)`: stores atomically if the bits are as expected, and gives the old value.
    CompareExchange,
    /// The operands of the check: records that it failed, unless a failure is already recorded, and goes on.
    Report(Check),
    /// `()`: whether a failure is recorded. One of the same dispatch may or may not be seen.
    Failed,
    /// `(array)` of no axes, on the host: waits for the device and gives the element, an integer or a `bool`.
    Fetch,
    /// `()`, on the host: ends a submission.
    Submit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    /// Of an integer or a `bool`.
    Not,
    Abs,
    Sqrt,
    Rsqrt,
    Exp,
    Exp2,
    Log,
    Log2,
    Sin,
    Cos,
    Tan,
    Tanh,
    Floor,
    Ceil,
    Round,
    Trunc,
    CountOnes,
    LeadingZeros,
    TrailingZeros,
    ReverseBits,
}

/// As the language defines them, and total: an integer divisor of 0 acts as 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Min,
    Max,
    And,
    Or,
    Xor,
    Shl,
    Shr,
    SaturatingAdd,
    SaturatingSub,
    Pow,
    Atan2,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Compare {
    Eq,
    Ne,
    Lt,
    Le,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ArrayDecl {
    /// What messages call it.
    pub name: Arc<str>,
    pub storage: Storage,
    /// The axis that is stored with its length rounded up to `ROW_MULTIPLE`. A kernel may load and store the padding,
    /// whose contents are unspecified.
    pub padded_axis: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    /// The array at this place among those passed to the function, only read. Declared in the outermost region.
    Input(u32),
    /// Likewise, but written. An entry's starts unwritten.
    Output(u32),
    /// Starts unwritten. In a kernel each invocation has its own, of constant lengths.
    Local,
    /// In a kernel's outermost region: one for each group, of constant lengths. Starts unwritten.
    Shared,
    /// In a kernel: one for each subgroup, of two constant lengths, which only `Op::Matrix` touches. Starts unwritten.
    Matrix(MatrixRole),
    /// Constant contents.
    Table(Arc<Array>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Check {
    /// `(index, length)`: an integer of any type lies in `0..length`, an `i32`.
    Bounds,
    /// `(divisor)`: an integer is not zero.
    Divisor,
    /// `(length)`: what `Op::Length` gave for the length so spelled is valid.
    Length(Arc<str>),
    /// `(condition)`, with the message for when it is false.
    Assert(Arc<str>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Fork {
    /// The associative operator of each result.
    pub reduces: SmallVec<Binary, 4>,
    pub mapping: Mapping,
}

/// What the iterations of an outermost fork become. It never changes what the fork means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Mapping {
    #[default]
    Undecided,
    /// Invocations, in groups that span `width` of the last dimension and `height` of the others.
    Invocations { width: u32, height: u32 },
    /// Groups of this size, whose invocations share the iterations of the forks inside.
    Groups { size: u32 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub name: Arc<str>,
    pub group_size: u32,
    /// Needed by subgroup operations. It divides the group's size.
    pub subgroup_size: Option<u32>,
}

impl Op {
    /// Whether the results depend on the operands alone, and running it where it is not needed does no harm.
    pub fn is_pure(&self) -> bool {
        use Op::*;
        matches!(self, Unary(_) | Binary(_) | Compare(_) | Select | Cast | Bitcast | Fma | Length(_))
            || matches!(self, Native(native) if native.is_pure())
    }

    /// About how many machine instructions it takes, not counting those in its regions.
    pub fn cost(&self) -> u32 {
        use self::{Binary::*, Unary::*};
        match self {
            Op::Unary(Sqrt | Rsqrt | Exp | Exp2 | Log | Log2) | Op::Binary(Div | Rem) => 8,
            Op::Unary(Sin | Cos | Tan | Tanh) | Op::Binary(Pow | Atan2) => 24,
            Op::Array(_) | Op::Bitcast => 0,
            _ => 1,
        }
    }

    /// Whether its region is run by many invocations, or may be.
    pub fn is_parallel(&self) -> bool {
        matches!(self, Op::Fork(_) | Op::Kernel(_))
    }

    /// Whether a whole subgroup must run it together.
    pub fn is_across_lanes(&self) -> bool {
        matches!(self, Op::SubgroupReduce(_) | Op::SubgroupScan(_) | Op::Shuffle | Op::Matrix(_))
    }

    pub fn is_loop(&self) -> bool {
        matches!(self, Op::For | Op::While | Op::Fork(_))
    }
}

impl Compare {
    /// The comparison of two integers that holds exactly when this one does not.
    pub fn opposite<T>(self, a: T, b: T) -> (Compare, [T; 2]) {
        match self {
            Compare::Eq => (Compare::Ne, [a, b]),
            Compare::Ne => (Compare::Eq, [a, b]),
            Compare::Lt => (Compare::Le, [b, a]),
            Compare::Le => (Compare::Lt, [b, a]),
        }
    }
}

impl Binary {
    /// Whether operands may be regrouped and reordered; for float sums and products, at the price of rounding.
    pub fn is_associative(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | Min | Max | And | Or | Xor)
    }
}
