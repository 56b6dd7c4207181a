//! Facts about the IR, in tables beside it. Each is stale after an edit to what it describes.

pub mod affine;
pub mod dependence;
pub mod effects;
pub mod host;
pub mod margins;
pub mod nests;
pub mod probe;
pub mod ranges;
pub mod reach;
pub mod reduction;
pub mod separable;
pub mod slice;
pub mod stage;
pub mod stage_graph;
pub mod uniformity;
