//! Conversions from and to the arrays of other crates, each behind the feature of that name.

#[cfg(feature = "image")]
mod image;
#[cfg(feature = "ndarray")]
mod ndarray;
