//! What Tine's tests and fuzz targets share: random programs, and the properties that must hold of them.

pub mod checks;
mod choices;
mod commands;
pub mod generate;
pub mod parsers;
pub mod properties;
pub mod shrink;
pub mod targets;
pub mod values;

pub use self::choices::CHUNK;
pub use self::commands::NOT_PASSES;

pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;
