//! From text to a tree. Nothing here knows about names or types.

pub mod ast;
mod lexer;
mod literal;
mod parser;

pub use self::parser::{MAX_ERRORS, MAX_NESTING, parse};
