//! Facts about the IR, in tables beside it.
