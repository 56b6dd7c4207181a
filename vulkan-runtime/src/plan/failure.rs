//! The words for a failed check.

use super::{MAX_LENGTH, NEGATIVE_LENGTH, Reason, UNDEFINED_LENGTH};
use crate::Scalar;

impl Reason {
    /// Says what went wrong. Only the low bits of `values` count, so they may be sign-extended or not.
    pub fn message(&self, values: &[i128]) -> String {
        let value = |place: usize, scalar: Scalar| scalar.wrap(values.get(place).copied().unwrap_or(0));
        match self {
            Reason::OutOfBounds(index) => {
                format!("index {} is out of bounds for length {}", value(0, *index), value(1, Scalar::I32))
            }
            Reason::DivisionByZero => "division by zero".into(),
            Reason::BadLength(length) => {
                format!("the length `{length}` {}", length_fault(value(0, Scalar::I32) as i32))
            }
            Reason::Message(message) => message.clone(),
        }
    }
}

/// Ends a sentence about a length for which [`super::Expr::eval_length`] gave this invalid value.
pub(super) fn length_fault(length: i32) -> String {
    match length {
        UNDEFINED_LENGTH => "has a division by zero".into(),
        ..=NEGATIVE_LENGTH => "is negative".into(),
        _ => format!("is too large: a length is at most {MAX_LENGTH}"),
    }
}
