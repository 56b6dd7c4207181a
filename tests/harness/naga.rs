//! Does to a plan's kernels what wgpu does on Vulkan.

use naga::valid::{Capabilities, ValidationFlags, Validator};
use naga::{back, front};
use tine::plan::Plan;

use crate::common::Outcome;

/// Reads each kernel, validates it as for a device with no optional feature, and writes it anew.
pub fn translate(plan: &Plan) -> Outcome<Plan> {
    let mut plan = plan.clone();
    let reading = front::spv::Options { adjust_coordinate_space: false, ..Default::default() };
    // As in the sample host. Kernels write shared memory before they read it.
    let writing = back::spv::Options {
        lang_version: (1, 3),
        zero_initialize_workgroup_memory: back::spv::ZeroInitializeWorkgroupMemoryMode::None,
        ..Default::default()
    };
    for kernel in &mut plan.kernels {
        let refusal = |error: &dyn std::fmt::Debug| format!("naga refuses `{}`: {error:?}", kernel.name);
        let frontend = front::spv::Frontend::new(kernel.spirv.iter().copied(), &reading);
        let module = frontend.parse().map_err(|error| refusal(&error))?;
        let mut validator = Validator::new(ValidationFlags::all(), Capabilities::empty());
        let info = validator.validate(&module).map_err(|error| refusal(&error))?;
        kernel.spirv = back::spv::write_vec(&module, &info, &writing, None).map_err(|error| refusal(&error))?;
    }
    Ok(plan)
}
