//! Clean-ups.
