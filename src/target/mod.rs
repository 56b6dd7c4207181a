//! A device's limits and costs, as data.

use tine_vulkan::plan::{Capabilities, Feature};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: String,
    pub capabilities: Capabilities,
    /// About how many invocations keep the whole device busy.
    pub busy_invocations: u32,
}

impl Target {
    /// The least that Vulkan 1.2 promises, with floats that keep NaN, and 64-bit types for programs that use them.
    pub fn portable() -> Target {
        let capabilities = Capabilities {
            features: vec![Feature::Int64, Feature::Float64, Feature::PreserveNan32, Feature::PreserveNan64],
            subgroup_sizes: Vec::new(),
            max_group_size: 128,
            shared_bytes: 16 << 10,
            push_constant_bytes: 128,
            storage_buffers: 4,
            cuts_loops: true,
        };
        Target { name: "portable".into(), capabilities, busy_invocations: 1 << 16 }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.capabilities.has(feature)
    }

    /// The size to which kernels pin their subgroups, if they may use any.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.capabilities.subgroup_sizes.first().copied()
    }
}
