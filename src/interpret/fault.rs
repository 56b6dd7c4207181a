//! The ways in which a run can end without results.

use std::fmt;
use std::sync::Arc;

use tine_vulkan::plan::Reason;

use crate::ir::{Const, Native};
use crate::source::Span;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Fault {
    pub span: Span,
    pub cause: Cause,
}

/// The first four are the program's or the caller's doing. The others mean that the IR is wrong.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A check failed, with the values that its reason speaks of.
    Failed {
        reason: Reason,
        values: Vec<i128>,
    },
    TooLarge {
        array: Arc<str>,
        bytes: u128,
    },
    OutOfFuel,
    /// The arguments are not what the entry declares.
    Arguments(String),
    /// The indices of a `Load` or its like, or the offset of a `Read` or its like, with the bounds on them.
    OutOfRange {
        array: Arc<str>,
        indices: Vec<i32>,
        lengths: Vec<usize>,
    },
    /// `element` counts from the start of the array as stored.
    Unwritten {
        array: Arc<str>,
        element: usize,
    },
    /// Nothing orders this access and the one at `other`.
    Race {
        array: Arc<str>,
        element: usize,
        other: Span,
    },
    /// Not all of the group reached this barrier, or not all of the subgroup this operation, in the same round.
    Divergent,
    OutsideDomain {
        native: Native,
        operands: Vec<Const>,
    },
    /// A shuffle names a lane that the subgroup lacks.
    NoSuchLane(i32),
}

/// The fault is boxed so that success is cheap to return.
pub(super) type Run<T> = Result<T, Box<Fault>>;

impl Cause {
    #[cold]
    pub(super) fn at(self, span: Span) -> Box<Fault> {
        Box::new(Fault { span, cause: self })
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Cause::Failed { reason, values } => f.write_str(&reason.message(values)),
            Cause::TooLarge { array, bytes } => write!(f, "the array `{array}` is too large: it needs {bytes} bytes"),
            Cause::OutOfFuel => f.write_str("this takes too long to evaluate"),
            Cause::Arguments(message) => f.write_str(message),
            Cause::OutOfRange { array, indices, lengths } => {
                write!(f, "an access to `{array}` at {indices:?} is out of the range {lengths:?}")
            }
            Cause::Unwritten { array, element } => write!(f, "element {element} of `{array}` was never written"),
            Cause::Race { array, element, .. } => write!(f, "a data race on element {element} of `{array}`"),
            Cause::Divergent => f.write_str("a barrier or subgroup operation is in divergent flow"),
            Cause::OutsideDomain { native, operands } => {
                write!(f, "the native `{}` is undefined for {operands:?}", native.name())
            }
            Cause::NoSuchLane(lane) => write!(f, "a shuffle reads lane {lane}, which the subgroup lacks"),
        }
    }
}
