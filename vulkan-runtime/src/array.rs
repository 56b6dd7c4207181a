//! Arrays in the host's memory.

use serde::{Deserialize, Serialize};

use crate::Scalar;

/// A dense row-major array. A scalar has no axes, and a vector's lanes are one more trailing axis.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Array {
    scalar: Scalar,
    shape: Vec<usize>,
    bytes: Vec<u8>,
}

impl Array {
    /// Gives `None` unless `bytes` holds exactly the elements of `shape`.
    pub fn from_bytes(scalar: Scalar, shape: Vec<usize>, bytes: Vec<u8>) -> Option<Array> {
        let wanted = shape.iter().fold(scalar.bytes(), |total, &length| total.saturating_mul(length));
        (wanted == bytes.len()).then_some(Array { scalar, shape, bytes })
    }

    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The bits of the element at this place in row-major order.
    pub fn bits_at(&self, place: usize) -> u64 {
        let width = self.scalar.bytes();
        let mut word = [0; 8];
        word[..width].copy_from_slice(&self.bytes[place * width..][..width]);
        u64::from_le_bytes(word)
    }
}
