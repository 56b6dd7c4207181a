//! The shapes of kernel that are fast on a GPU. Each is general: it asks for a structure, never for a certain program.

pub mod bands;
pub mod contraction;
mod jam;
pub mod rows;
pub mod stencil;
mod strips;
mod tiles;
pub mod vectorize;
