//! The automatic scheduler.
