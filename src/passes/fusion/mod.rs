//! Making one fork of several, and what prepares for that.

mod borders;
pub mod channels;
pub mod complete;
pub mod factor;
pub mod gather;
pub mod inline_stage;
pub mod merge;
pub mod patches;
pub mod recompute;
pub mod rename;
pub mod time_steps;
