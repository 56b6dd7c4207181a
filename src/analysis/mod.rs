//! Facts about the IR, in tables beside it. Each is stale after an edit to what it describes.

pub mod effects;
pub mod ranges;
pub mod slice;
