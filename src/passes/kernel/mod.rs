//! From forks to kernels. These passes decide nothing: the mappings of the forks say what to do.

pub mod checks;
pub mod collectives;
pub mod groups;
pub mod isolate;
pub mod resume;
pub mod sharing;
pub mod sink;
pub mod spread;
