//! Changes to sequential loops that let more of them become forks.

pub mod batches;
pub mod carry;
pub mod claims;
pub mod elements;
pub mod fills;
pub mod fission;
pub mod inductions;
pub mod interchange;
mod lags;
pub mod picks;
pub mod pivots;
pub mod pull;
pub mod running;
pub mod searches;
mod untile;
pub mod usual_sizes;
pub mod wavefronts;
pub mod windows;
