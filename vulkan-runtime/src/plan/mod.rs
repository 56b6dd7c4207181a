//! A compiled program as data: kernels, and a small program for the host that dispatches them.
//!
//! The host's state is integer variables and buffer names. A call starts with the sizes in the first variables, and
//! after them the bits of each lane of each parameter that has no axes. Each parameter that has axes is held by its
//! name in [`Plan::inputs`], and is never written.

mod bind;
mod bundle;
mod capabilities;
mod display;
mod expr;
mod failure;
mod needs;
mod signature;
mod validate;

use serde::{Deserialize, Serialize};

pub use self::bind::Binding;
pub use self::bundle::{Bundle, FORMAT_VERSION};
pub use self::capabilities::{Capabilities, Feature, MatrixShape};
pub(crate) use self::display::list;
pub use self::expr::{
    ArithmeticError, EXCESSIVE_LENGTH, Expr, MAX_LENGTH, NEGATIVE_LENGTH, Operator, UNDEFINED_LENGTH,
};
pub use self::signature::{Param, Signature, Size, ValueType};
use crate::Scalar;

/// A padded axis is stored as if its length were rounded up to a multiple of this.
pub const ROW_MULTIPLE: usize = 4;
/// Every buffer's size is rounded up to a positive multiple of this many bytes.
pub const BUFFER_MULTIPLE: usize = 16;
/// A dispatch of `n` groups is launched as `[min(n, GRID_WIDTH), ceil(n / GRID_WIDTH), 1]`; kernels skip the excess.
pub const GRID_WIDTH: u32 = 65_535;
/// The most bytes in a buffer that is bound, so that a kernel's 32-bit offsets, less their constants, never overflow.
pub const BINDING_BYTES: u64 = (1 << 31) - (1 << 27);
/// The most bytes that a uniform binding shows.
pub const UNIFORM_BYTES: usize = 16 << 10;
/// The most uniform bindings in one kernel, which is what every device allows.
pub const UNIFORM_BINDINGS: usize = 12;
/// The words of the status buffer: the failure's place plus one, then the low and high words of two values.
pub const STATUS_WORDS: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub signature: Signature,
    /// The profile that the plan was compiled for.
    pub target: String,
    /// That profile's [`Capabilities::cuts_loops`]. Only a plan that has it may run loops on a driver that has it.
    pub cuts_loops: bool,
    pub var_count: u32,
    pub buffer_count: u32,
    /// One for each parameter that has axes.
    pub inputs: Vec<Port>,
    /// One for each result. The steps allocate them; in the end one may name an input's memory or another result's.
    pub outputs: Vec<Port>,
    /// Buffers with constant contents, never written.
    pub tables: Vec<Table>,
    /// Zeroed before each call, and read before the host trusts anything that kernels wrote.
    pub status: Option<Buffer>,
    pub kernels: Vec<Kernel>,
    pub failures: Vec<Failure>,
    pub steps: Vec<Step>,
}

/// A name for device memory. Memory lives for as long as any name holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Buffer(pub u32);

/// Where an argument or a result lies, and how.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Port {
    pub buffer: Buffer,
    pub padded_axis: Option<u8>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub buffer: Buffer,
    pub bytes: Vec<u8>,
}

/// A SPIR-V 1.5 compute module whose entry point is `main`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    #[serde(skip)]
    pub spirv: Vec<u32>,
    pub group_size: u32,
    /// The size of the full subgroups that the kernel needs, if it uses any.
    pub subgroup_size: Option<u32>,
    pub features: Vec<Feature>,
    /// The products of cooperative matrices in its code.
    #[serde(default)]
    pub matrices: Vec<MatrixShape>,
    pub shared_bytes: u32,
    /// Bytes of arrays that each invocation keeps in memory of its own.
    pub private_array_bytes: u32,
    /// Run-time checks left in the code.
    pub checks: u32,
    /// The buffers of descriptor set 0, by binding.
    pub bindings: Vec<Access>,
    /// The bindings that it both reads and writes.
    #[serde(default)]
    pub updated: Vec<u32>,
    pub push_constant_words: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Read,
    /// Written, and perhaps read.
    Write,
    /// Read, and bound as a uniform buffer: the kernel sees at most the first [`UNIFORM_BYTES`].
    Uniform,
}

/// A way in which a call can fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub file: String,
    pub line: u32,
    pub column: u32,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// Its values are an index of this type and a length.
    OutOfBounds(Scalar),
    DivisionByZero,
    /// Its value is what [`Expr::Length`] gave for the length so spelled.
    BadLength(String),
    Message(String),
}

/// Steps mean what running them in order gives. The runtime places the barriers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Set {
        var: u32,
        value: Expr,
    },
    /// Ends the call with the failure at this place in [`Plan::failures`].
    Fail {
        failure: u32,
        values: Vec<Expr>,
    },
    /// Makes `buffer` name new memory with unspecified contents. Messages call it `name`.
    Allocate {
        buffer: Buffer,
        bytes: Expr,
        name: String,
    },
    /// Makes `buffer` name the memory that `from` names.
    Share {
        buffer: Buffer,
        from: Buffer,
    },
    /// Makes `buffer` name nothing.
    Release {
        buffer: Buffer,
    },
    /// Does nothing unless `groups` is positive. Each of `constants` gives the low 32 bits of its value.
    Dispatch {
        kernel: u32,
        groups: Expr,
        bindings: Vec<Buffer>,
        constants: Vec<Expr>,
    },
    /// Offsets and the length are in bytes.
    Copy {
        to: Buffer,
        to_offset: Expr,
        from: Buffer,
        from_offset: Expr,
        bytes: Expr,
    },
    /// Writes the low 32 bits of each value, from the start of `buffer`.
    Upload {
        buffer: Buffer,
        words: Vec<Expr>,
    },
    /// Waits for the device, and reads the first element of `buffer`.
    Fetch {
        var: u32,
        buffer: Buffer,
        scalar: Scalar,
    },
    /// Ends a submission, so that long work does not trip a watchdog.
    Submit,
    If {
        test: Expr,
        then: Vec<Step>,
        otherwise: Vec<Step>,
    },
    /// Runs `body`, and repeats it for as long as `again` is not zero afterwards.
    Loop {
        body: Vec<Step>,
        again: Expr,
    },
}

impl Step {
    /// Visits each of these steps, and each step within them.
    pub fn walk<'a>(steps: &'a [Step], visit: &mut impl FnMut(&'a Step)) {
        for step in steps {
            visit(step);
            match step {
                Step::If { then, otherwise, .. } => {
                    Step::walk(then, visit);
                    Step::walk(otherwise, visit);
                }
                Step::Loop { body, .. } => Step::walk(body, visit),
                _ => {}
            }
        }
    }
}
