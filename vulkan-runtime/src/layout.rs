//! Where the elements of an array lie in a buffer.

use std::ops::Range;

use crate::Scalar;
use crate::array::dense_bytes;
use crate::plan::{BUFFER_MULTIPLE, ROW_MULTIPLE};

/// Rows that lie `pitch` bytes apart. An array with no padding is one row, so that equal placements compare equal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    pub rows: u64,
    pub row_bytes: u64,
    pub pitch: u64,
}

impl Layout {
    pub fn new(scalar: Scalar, shape: &[usize], padded_axis: Option<u8>) -> Layout {
        let bytes = dense_bytes(scalar, shape) as u64;
        match padded_axis.map(usize::from) {
            Some(axis) if bytes != 0 && !shape[axis].is_multiple_of(ROW_MULTIPLE) => {
                let step = dense_bytes(scalar, &shape[axis + 1..]) as u64;
                Layout {
                    rows: dense_bytes(Scalar::U8, &shape[..axis]) as u64,
                    row_bytes: step.saturating_mul(shape[axis] as u64),
                    pitch: step.saturating_mul(shape[axis].next_multiple_of(ROW_MULTIPLE) as u64),
                }
            }
            _ => Layout::dense(bytes),
        }
    }

    pub fn dense(bytes: u64) -> Layout {
        Layout { rows: 1, row_bytes: bytes, pitch: bytes }
    }

    pub fn is_dense(self) -> bool {
        self.row_bytes == self.pitch
    }

    /// The same elements with no padding.
    pub fn unpadded(self) -> Layout {
        Layout::dense(self.rows.saturating_mul(self.row_bytes))
    }

    /// The bytes that the array takes, padding included.
    pub fn bytes(self) -> u128 {
        u128::from(self.rows) * u128::from(self.pitch)
    }

    /// The runs of elements within this range of the buffer: each one's offset from the start of the range, and its
    /// place in the dense array.
    pub fn runs(self, range: Range<u64>) -> impl Iterator<Item = (usize, Range<usize>)> {
        let pitch = self.pitch.max(1);
        (range.start / pitch..range.end.div_ceil(pitch).min(self.rows)).filter_map(move |row| {
            let (start, end) = (range.start.max(row * pitch), range.end.min(row * pitch + self.row_bytes));
            let dense = |offset: u64| (offset - row * (pitch - self.row_bytes)) as usize;
            (start < end).then(|| ((start - range.start) as usize, dense(start)..dense(end)))
        })
    }
}

/// The size of a buffer that holds this many bytes.
pub(crate) fn buffer_bytes(bytes: u128) -> u128 {
    bytes.max(1).next_multiple_of(BUFFER_MULTIPLE as u128)
}
