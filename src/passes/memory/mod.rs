//! Lowers array accesses to offsets and words.
