//! Whether a device can run a plan.

use super::{Access, Capabilities, Feature, Kernel, Plan, UNIFORM_BINDINGS};
use crate::{Error, Result};

const OP_LOOP_MERGE: u16 = 246;

impl Feature {
    /// What the feature is for, and what Vulkan calls it.
    pub fn description(self) -> &'static str {
        match self {
            Feature::Int64 => "the 64-bit integers `i64` and `u64` (shaderInt64)",
            Feature::Float64 => "the 64-bit floats `f64` (shaderFloat64)",
            Feature::Storage8 => "8-bit storage (storageBuffer8BitAccess)",
            Feature::Storage16 => "16-bit storage (storageBuffer16BitAccess)",
            Feature::Int64Atomics => "64-bit atomics (shaderBufferInt64Atomics)",
            Feature::BufferFloatAdd => "atomic float addition in buffers (shaderBufferFloat32AtomicAdd)",
            Feature::SharedFloatAdd => "atomic float addition in shared memory (shaderSharedFloat32AtomicAdd)",
            Feature::PackedDot => "packed dot products (shaderIntegerDotProduct)",
            Feature::PreserveNan32 => "`f32` that keeps NaN and infinity (shaderSignedZeroInfNanPreserveFloat32)",
            Feature::PreserveNan64 => "`f64` that keeps NaN and infinity (shaderSignedZeroInfNanPreserveFloat64)",
            Feature::RoundToEven => "rounding to even (shaderRoundingModeRTEFloat32)",
            Feature::CooperativeMatrix => "cooperative matrices (cooperativeMatrix)",
            Feature::DeviceAddress => "device addresses, for very large arrays (bufferDeviceAddress)",
            Feature::Reconvergence => "subgroups that reconverge (shaderSubgroupUniformControlFlow)",
        }
    }
}

impl Plan {
    /// Whether no array has to fit a binding, since every kernel reaches its arrays by their addresses.
    pub fn takes_large_arrays(&self) -> bool {
        self.kernels.iter().all(|kernel| kernel.is_by_address(Access::Read))
    }

    /// Refuses, by name, the first thing that the plan needs and the device called `device` lacks.
    pub fn check_fit(&self, capabilities: &Capabilities, device: &str) -> Result<()> {
        let features = self.kernels.iter().flat_map(|kernel| &kernel.features);
        let missing = features.filter(|&&feature| !capabilities.has(feature)).min();
        let need = missing.map(|feature| format!("the feature of {}", feature.description()));
        let need = need.or_else(|| self.kernels.iter().find_map(|kernel| self.unmet_limit(kernel, capabilities)));
        let Some(need) = need else { return Ok(()) };
        let Plan { signature, target, .. } = self;
        Err(Error::Unsupported(format!(
            "`{}`, compiled for `{target}`, needs {need}, which {device} lacks",
            signature.name
        )))
    }

    fn unmet_limit(&self, kernel: &Kernel, capabilities: &Capabilities) -> Option<String> {
        if let Some(size) = kernel.subgroup_size.filter(|size| !capabilities.subgroup_sizes.contains(size)) {
            return Some(format!("full subgroups of {size} invocations"));
        }
        if let Some(shape) = kernel.matrices.iter().find(|shape| !capabilities.matrices.contains(shape)) {
            return Some(format!("cooperative matrices for `{shape}`"));
        }
        if capabilities.cuts_loops && !self.cuts_loops && kernel.opcodes().any(|opcode| opcode == Some(OP_LOOP_MERGE)) {
            return Some("a driver that runs long loops to their end".into());
        }
        let uniforms = kernel.bindings.iter().filter(|&&access| access == Access::Uniform).count() as u32;
        let addresses = kernel.bindings.iter().filter(|&&access| kernel.is_by_address(access)).count() as u32;
        let pushed_bytes = kernel.push_constant_words.saturating_mul(4).saturating_add(8 * addresses);
        let storage_buffers = kernel.bindings.len() as u32 - uniforms - addresses;
        let limits = [
            (uniforms, UNIFORM_BINDINGS as u32, "uniform buffers in a kernel"),
            (kernel.group_size, capabilities.max_group_size, "invocations in a workgroup"),
            (kernel.shared_bytes, capabilities.shared_bytes, "bytes of shared memory"),
            (pushed_bytes, capabilities.push_constant_bytes, "bytes of push constants"),
            (storage_buffers, capabilities.storage_buffers, "storage buffers in a kernel"),
        ];
        let (needed, available, unit) = limits.into_iter().find(|(needed, available, _)| needed > available)?;
        Some(format!("{needed} {unit} rather than {available}"))
    }
}

impl Kernel {
    /// Whether such a binding has no descriptor, but an address that follows the push constants.
    pub fn is_by_address(&self, access: Access) -> bool {
        access != Access::Uniform && self.features.contains(&Feature::DeviceAddress)
    }

    /// The opcode of each instruction, ending with `None` at one that is cut short.
    pub(super) fn opcodes(&self) -> impl Iterator<Item = Option<u16>> {
        let mut rest = self.spirv.get(5..).unwrap_or_default();
        std::iter::from_fn(move || {
            let first = *rest.first()?;
            let next = rest.get((first >> 16) as usize..).filter(|next| next.len() < rest.len());
            rest = next.unwrap_or_default();
            Some(next.map(|_| first as u16))
        })
    }
}
