//! The optional features that the runtime turns on: reading which are offered, and asking for them.

use std::ffi::CStr;

use ash::{ext, khr, vk};

use crate::plan::Feature;

/// The features of a device that must be enabled before use.
#[derive(Clone, Debug, Default)]
pub(crate) struct Switches {
    pub features: Vec<Feature>,
    pub full_subgroups: bool,
    pub pinned_subgroups: bool,
    /// Subgroup operations on types of any width.
    pub wide_subgroups: bool,
    pub statistics: bool,
    pub robust_access: bool,
}

impl Switches {
    /// # Safety
    /// `raw` must belong to `instance`, and have Vulkan 1.2 and the `extensions`.
    pub unsafe fn read(instance: &ash::Instance, raw: vk::PhysicalDevice, extensions: &[&CStr]) -> Switches {
        let mut offered = Structures::default();
        let mut chain = offered.chain(extensions);
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.get_physical_device_features2(raw, &mut chain) };
        offered.core = chain.features;
        let flags = offered.features().map(|(feature, flag)| (feature, *flag != 0));
        let features =
            flags.chunk_by(|a, b| a.0 == b.0).filter(|all| all.iter().all(|flag| flag.1)).map(|all| all[0].0);
        Switches {
            features: features.collect(),
            full_subgroups: offered.sizes.compute_full_subgroups != 0,
            pinned_subgroups: offered.sizes.subgroup_size_control != 0,
            wide_subgroups: offered.v12.shader_subgroup_extended_types != 0,
            statistics: offered.executables.pipeline_executable_info != 0,
            robust_access: offered.core.robust_buffer_access != 0,
        }
    }

    /// The structures that enable these features and no others.
    pub fn request(&self) -> Structures {
        let mut request = Structures::default();
        for (feature, flag) in request.features() {
            *flag = self.features.contains(&feature).into();
        }
        request.sizes.compute_full_subgroups = self.full_subgroups.into();
        request.sizes.subgroup_size_control = self.pinned_subgroups.into();
        request.executables.pipeline_executable_info = self.statistics.into();
        request.v12.shader_subgroup_extended_types = self.wide_subgroups.into();
        request.core.robust_buffer_access = self.robust_access.into();
        request
    }
}

#[derive(Default)]
pub(crate) struct Structures {
    core: vk::PhysicalDeviceFeatures,
    v11: vk::PhysicalDeviceVulkan11Features<'static>,
    v12: vk::PhysicalDeviceVulkan12Features<'static>,
    sizes: vk::PhysicalDeviceSubgroupSizeControlFeatures<'static>,
    float_atomics: vk::PhysicalDeviceShaderAtomicFloatFeaturesEXT<'static>,
    dot: vk::PhysicalDeviceShaderIntegerDotProductFeatures<'static>,
    flow: vk::PhysicalDeviceShaderSubgroupUniformControlFlowFeaturesKHR<'static>,
    matrices: vk::PhysicalDeviceCooperativeMatrixFeaturesKHR<'static>,
    executables: vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR<'static>,
}

impl Structures {
    /// A feature needs all of its flags, which stand together.
    fn features(&mut self) -> [(Feature, &mut vk::Bool32); 15] {
        [
            (Feature::Int64, &mut self.core.shader_int64),
            (Feature::Float64, &mut self.core.shader_float64),
            (Feature::Storage8, &mut self.v12.storage_buffer8_bit_access),
            (Feature::Storage16, &mut self.v11.storage_buffer16_bit_access),
            (Feature::Int64Atomics, &mut self.v12.shader_buffer_int64_atomics),
            (Feature::BufferFloatAdd, &mut self.float_atomics.shader_buffer_float32_atomic_add),
            (Feature::SharedFloatAdd, &mut self.float_atomics.shader_shared_float32_atomic_add),
            (Feature::PackedDot, &mut self.dot.shader_integer_dot_product),
            (Feature::DeviceAddress, &mut self.v12.buffer_device_address),
            (Feature::Reconvergence, &mut self.flow.shader_subgroup_uniform_control_flow),
            (Feature::CooperativeMatrix, &mut self.matrices.cooperative_matrix),
            (Feature::CooperativeMatrix, &mut self.v12.shader_float16),
            (Feature::CooperativeMatrix, &mut self.v12.shader_int8),
            (Feature::CooperativeMatrix, &mut self.v12.vulkan_memory_model),
            // With the model on, no kernel may have atomics of the device's scope without this.
            (Feature::CooperativeMatrix, &mut self.v12.vulkan_memory_model_device_scope),
        ]
    }

    /// Links the structures of Vulkan 1.2 and of these extensions. It may be called only once.
    pub fn chain(&mut self, extensions: &[&CStr]) -> vk::PhysicalDeviceFeatures2<'_> {
        let optional: [(&CStr, &mut dyn vk::ExtendsPhysicalDeviceFeatures2); 6] = [
            (ext::subgroup_size_control::NAME, &mut self.sizes),
            (ext::shader_atomic_float::NAME, &mut self.float_atomics),
            (khr::shader_integer_dot_product::NAME, &mut self.dot),
            (khr::shader_subgroup_uniform_control_flow::NAME, &mut self.flow),
            (khr::cooperative_matrix::NAME, &mut self.matrices),
            (khr::pipeline_executable_properties::NAME, &mut self.executables),
        ];
        let head = vk::PhysicalDeviceFeatures2::default().features(self.core);
        let present = optional.into_iter().filter(|(name, _)| extensions.contains(name));
        present.fold(head.push_next(&mut self.v11).push_next(&mut self.v12), |chain, (_, next)| chain.push_next(next))
    }
}
