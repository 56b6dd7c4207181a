//! What an entry takes and gives.

use serde::{Deserialize, Serialize};

use super::Expr;
use crate::{Array, Scalar};

/// In the lengths of a signature, `Expr::Var(k)` is the size at place `k`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    pub name: String,
    pub sizes: Vec<Size>,
    pub params: Vec<Param>,
    pub results: Vec<ValueType>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub name: String,
    /// Whether the size was declared `const`.
    pub is_const: bool,
    /// The value that was compiled in, which a call must match.
    pub fixed: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub ty: ValueType,
    pub default: Option<Array>,
}

/// A scalar or a vector if it has no axes, else an array of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ValueType {
    pub scalar: Scalar,
    /// 1 for a scalar.
    pub lanes: u8,
    pub axes: Vec<Expr>,
}
