//! The optional features of Vulkan that a kernel needs.

use tine_spirv::{self as spirv, Capability, Type};
use tine_vulkan::plan::Feature;

use super::memory::Memories;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::target::Target;

/// Refuses a kernel that computes with a 64-bit type that the target lacks.
pub(super) fn check_types(func: &Function, kernel: InstId, target: &Target) -> Result<(), Diagnostic> {
    // Floats come first: their routines use 64-bit integers that the source does not.
    let wide_types: [(&[Scalar], _, _); 2] = [
        (&[Scalar::F64], Feature::Float64, "shaderFloat64"),
        (&[Scalar::I64, Scalar::U64], Feature::Int64, "shaderInt64"),
    ];
    for (types, _, name) in wide_types.into_iter().filter(|wide| !target.has(wide.1)) {
        for inst in func.walk(func.body_of(kernel)) {
            let values = func.uses(inst).chain(func[inst].results.iter().copied());
            let mut scalars = values.filter(|&value| func.array(value).is_none()).map(|value| func.ty(value));
            if let Some(ty) = scalars.find(|ty| types.contains(ty)) {
                let message = format!("`{ty}` needs the Vulkan feature `{name}`, which the device lacks");
                let diagnostic = Diagnostic::error(message).label(func[inst].origin.span, format!("this uses `{ty}`"));
                return Err(diagnostic.help("use a 32-bit type, or another device"));
            }
        }
    }
    Ok(())
}

/// Asks for the strictest modes that the target has, ends the module, and gives it with the features that it needs.
pub(super) fn finish(
    mut spirv: spirv::Builder,
    kernel: &Kernel,
    memories: &Memories,
    target: &Target,
) -> (spirv::Module, Vec<Feature>) {
    let mut uses = Vec::new();
    // The subgroups of one group may take different paths, and each then shuffles after a branch of its lanes.
    if kernel.subgroup_size.is_some() && target.has(Feature::Reconvergence) {
        spirv.reconverge_subgroups();
        uses.push((true, Feature::Reconvergence));
    }
    for (ty, feature) in [(Type::F32, Feature::PreserveNan32), (Type::F64, Feature::PreserveNan64)] {
        if spirv.uses(ty) && target.has(feature) {
            spirv.preserve_nan(ty);
            uses.push((true, feature));
        }
        if spirv.uses(ty) && target.has(Feature::RoundToEven) {
            spirv.round_to_even(ty);
        }
    }
    // Only matrices hold this type, and a device is said to have those only if it can.
    if spirv.uses(Type::F16) {
        spirv.preserve_nan(Type::F16);
    }
    let module = spirv.finish();
    let has = |capability| module.capabilities.contains(&capability);
    uses.extend([
        (has(Capability::Int64), Feature::Int64),
        (has(Capability::Float64), Feature::Float64),
        (has(Capability::StorageBuffer8BitAccess), Feature::Storage8),
        (has(Capability::StorageBuffer16BitAccess), Feature::Storage16),
        (has(Capability::Int64Atomics), Feature::Int64Atomics),
        (memories.adds_floats_in_buffers, Feature::BufferFloatAdd),
        (memories.adds_floats_in_shared, Feature::SharedFloatAdd),
        (has(Capability::DotProduct), Feature::PackedDot),
        (has(Capability::RoundingModeRTE), Feature::RoundToEven),
        (has(Capability::CooperativeMatrixKHR), Feature::CooperativeMatrix),
        (target.large_arrays, Feature::DeviceAddress),
    ]);
    (module, uses.into_iter().filter_map(|(is_used, feature)| is_used.then_some(feature)).collect())
}
