//! What a device offers, and what a plan needs.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Scalar;

/// An optional feature of Vulkan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Feature {
    Int64,
    Float64,
    /// 8-bit loads and stores in storage buffers.
    Storage8,
    /// 16-bit loads and stores in storage buffers.
    Storage16,
    /// 64-bit integer atomics in storage buffers.
    Int64Atomics,
    /// Atomic `f32` addition in storage buffers.
    BufferFloatAdd,
    /// Atomic `f32` addition in shared memory.
    SharedFloatAdd,
    /// Dot products of four bytes packed in a word.
    PackedDot,
    /// The `SignedZeroInfNanPreserve` mode for `f32`.
    PreserveNan32,
    /// The `SignedZeroInfNanPreserve` mode for `f64`.
    PreserveNan64,
    /// The `RoundingModeRTE` mode for `f32` and `f64`.
    RoundToEven,
    /// Buffers that are reached by their addresses, and so may be larger than a binding.
    DeviceAddress,
    /// The `SubgroupUniformControlFlowKHR` mode.
    Reconvergence,
    /// Matrices that a subgroup holds and multiplies together, with the types and the memory model that they need.
    CooperativeMatrix,
}

/// A product of cooperative matrices: `rows` by `depth` times `depth` by `columns`, added to a total that wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MatrixShape {
    pub operands: [Scalar; 2],
    pub total: Scalar,
    pub rows: u32,
    pub columns: u32,
    pub depth: u32,
}

impl fmt::Display for MatrixShape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let MatrixShape { operands: [left, right], total, rows, columns, depth } = self;
        write!(f, "{total} += {left}[{rows}, {depth}] * {right}[{depth}, {columns}]")
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capabilities {
    pub features: Vec<Feature>,
    /// The sizes at which kernels can be given full subgroups with arithmetic and shuffles, the preferred one first.
    pub subgroup_sizes: Vec<u32>,
    /// What [`Feature::CooperativeMatrix`] can multiply.
    pub matrices: Vec<MatrixShape>,
    /// Invocations in a one-dimensional workgroup.
    pub max_group_size: u32,
    pub shared_bytes: u32,
    pub push_constant_bytes: u32,
    /// Storage buffers that one kernel may bind.
    pub storage_buffers: u32,
    /// Whether the driver ends loops silently once a subgroup has run 65,535 rounds in all.
    pub cuts_loops: bool,
}

impl Capabilities {
    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }
}
