//! What a physical device offers.

use std::ffi::CStr;
use std::fmt;

use ash::{ext, khr, vk};

use super::context::translate;
use super::features::Switches;
use super::instance::offers;
use super::matrices::matrix_shapes;
use crate::plan::{BINDING_BYTES, Capabilities, Feature, MatrixShape, UNIFORM_BINDINGS, list};
use crate::{MemoryLimits, Result};

const PREFERRED_SUBGROUP_SIZE: u32 = 32;
/// The earliest Mesa whose llvmpipe is known to run long loops to their end.
const MESA_WITH_WHOLE_LOOPS: (u32, u32) = (26, 2);

/// Kinds of device, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum DeviceKind {
    Discrete,
    Integrated,
    Virtual,
    Other,
    Software,
}

/// A device that has Vulkan 1.2 and a compute queue. `Display` describes it in a few lines.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// Its place in [`crate::Device::list`].
    pub index: usize,
    pub name: String,
    pub kind: DeviceKind,
    /// The PCI id of the vendor, or the one that Khronos gave it.
    pub vendor_id: u32,
    pub device_id: u32,
    /// The driver's name and version.
    pub driver: String,
    /// The major and minor version of Vulkan.
    pub vulkan_version: (u32, u32),
    pub capabilities: Capabilities,
    pub limits: MemoryLimits,
}

impl DeviceInfo {
    /// The word with which the names of the vendor's targets start, if it has any.
    pub fn vendor(&self) -> Option<&'static str> {
        match self.vendor_id {
            0x10de => Some("nvidia"),
            0x1002 => Some("amd"),
            0x8086 => Some("intel"),
            _ => None,
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let DeviceInfo { index, name, driver, vulkan_version: (major, minor), capabilities, limits, .. } = self;
        let or_none = |items: String| if items.is_empty() { "none".into() } else { items };
        let features = capabilities.features.iter().map(|feature| format!("{feature:?}"));
        writeln!(f, "{index}: {name}")?;
        writeln!(f, "   kind        {}", format!("{:?}", self.kind).to_lowercase())?;
        writeln!(f, "   driver      {driver}, Vulkan {major}.{minor}")?;
        writeln!(f, "   memory      {} MiB, {} MiB an array", limits.total_bytes >> 20, limits.buffer_bytes >> 20)?;
        let (invocations, shared) = (capabilities.max_group_size, capabilities.shared_bytes >> 10);
        writeln!(f, "   workgroups  {invocations} invocations, {shared} KiB shared")?;
        writeln!(f, "   subgroups   {}", or_none(list(&capabilities.subgroup_sizes)))?;
        write!(f, "   features    {}", or_none(list(features)))?;
        capabilities.matrices.iter().try_for_each(|shape| write!(f, "\n   matrices    {shape}"))?;
        if capabilities.cuts_loops {
            write!(f, "\n   note        this driver cuts long loops short, so Tine splits them or reports an error")?;
        }
        Ok(())
    }
}

/// A physical device, with what the runtime must know of it.
pub(crate) struct Physical {
    pub raw: vk::PhysicalDevice,
    pub info: DeviceInfo,
    pub switches: Switches,
    /// The extensions to enable.
    pub extensions: Vec<&'static CStr>,
    pub queue_family: u32,
    /// Whether a subgroup size has to be asked for, because the device has several.
    pub pins_subgroups: bool,
    pub timestamp_bits: u32,
    pub nanoseconds_per_tick: f64,
    pub offset_alignment: u64,
    /// The largest allocation that the driver promises. Some give more.
    pub allocation_bytes: u64,
    /// Tells apart drivers whose pipeline caches differ.
    pub cache_key: Vec<u8>,
}

impl Physical {
    /// Gives `None` for a device below Vulkan 1.2, or one that cannot compute in `family` or else in any family.
    /// Without the instance's `loader` it finds no cooperative matrices.
    ///
    /// # Safety
    /// `raw` must belong to `instance`, which must have asked for Vulkan 1.2 or later.
    pub unsafe fn probe(
        instance: &ash::Instance,
        loader: Option<&ash::Entry>,
        raw: vk::PhysicalDevice,
        family: Option<u32>,
    ) -> Result<Option<Self>> {
        // SAFETY: `raw` belongs to `instance`.
        let (core, families, memory, offered) = unsafe {
            (
                instance.get_physical_device_properties(raw),
                instance.get_physical_device_queue_family_properties(raw),
                instance.get_physical_device_memory_properties(raw),
                instance.enumerate_device_extension_properties(raw),
            )
        };
        let computes = |&(place, offer): &(u32, &vk::QueueFamilyProperties)| {
            offer.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.is_none_or(|family| family == place)
        };
        let queue = (0..).zip(&families).find(computes).filter(|_| core.api_version >= vk::API_VERSION_1_2);
        let Some((queue_family, queue)) = queue else { return Ok(None) };
        let offered = offered.map_err(|result| translate(result, "listing a device's extensions"))?;
        let wanted = [
            ext::subgroup_size_control::NAME,
            ext::shader_atomic_float::NAME,
            khr::shader_integer_dot_product::NAME,
            khr::shader_subgroup_uniform_control_flow::NAME,
            khr::pipeline_executable_properties::NAME,
            khr::cooperative_matrix::NAME,
            khr::maintenance4::NAME,
            khr::portability_subset::NAME,
        ];
        let extensions: Vec<_> = wanted.into_iter().filter(|name| offers(&offered, name)).collect();
        // SAFETY: the device has Vulkan 1.2 and these extensions.
        let (properties, mut switches) =
            unsafe { (Properties::read(instance, raw, &extensions), Switches::read(instance, raw, &extensions)) };
        let has_matrices = switches.features.contains(&Feature::CooperativeMatrix)
            && properties.matrices.cooperative_matrix_supported_stages.contains(vk::ShaderStageFlags::COMPUTE);
        let matrices = match loader.filter(|_| has_matrices) {
            // SAFETY: the loader made the instance, and a device with the feature has the extension.
            Some(loader) => unsafe { matrix_shapes(loader, instance, raw, &properties.v12) }?,
            None => Vec::new(),
        };
        switches.features.retain(|&feature| feature != Feature::CooperativeMatrix || !matrices.is_empty());
        let ids = [core.vendor_id, core.device_id, core.driver_version];
        Ok(Some(Physical {
            raw,
            info: describe(&core, &properties, &switches, &memory, matrices),
            switches,
            extensions,
            queue_family,
            pins_subgroups: properties.sizes.min_subgroup_size != properties.sizes.max_subgroup_size,
            timestamp_bits: queue.timestamp_valid_bits,
            nanoseconds_per_tick: core.limits.timestamp_period.into(),
            offset_alignment: (core.limits.min_storage_buffer_offset_alignment)
                .max(core.limits.min_uniform_buffer_offset_alignment)
                .max(4),
            allocation_bytes: properties.v11.max_memory_allocation_size,
            cache_key: [bytemuck::cast_slice(&ids), &core.pipeline_cache_uuid[..]].concat(),
        }))
    }
}

#[derive(Default)]
struct Properties {
    v11: vk::PhysicalDeviceVulkan11Properties<'static>,
    v12: vk::PhysicalDeviceVulkan12Properties<'static>,
    sizes: vk::PhysicalDeviceSubgroupSizeControlProperties<'static>,
    matrices: vk::PhysicalDeviceCooperativeMatrixPropertiesKHR<'static>,
    buffers: vk::PhysicalDeviceMaintenance4Properties<'static>,
}

impl Properties {
    /// # Safety
    /// `raw` must belong to `instance`, and have Vulkan 1.2 and the `extensions`.
    unsafe fn read(instance: &ash::Instance, raw: vk::PhysicalDevice, extensions: &[&CStr]) -> Properties {
        let mut all = Properties::default();
        let mut chain = vk::PhysicalDeviceProperties2::default().push_next(&mut all.v11).push_next(&mut all.v12);
        if extensions.contains(&ext::subgroup_size_control::NAME) {
            chain = chain.push_next(&mut all.sizes);
        }
        if extensions.contains(&khr::cooperative_matrix::NAME) {
            chain = chain.push_next(&mut all.matrices);
        }
        if extensions.contains(&khr::maintenance4::NAME) {
            chain = chain.push_next(&mut all.buffers);
        }
        // SAFETY: the chain holds only structures that the device knows.
        unsafe { instance.get_physical_device_properties2(raw, &mut chain) };
        all
    }

    fn subgroup_sizes(&self, switches: &Switches, max_group_size: u32) -> Vec<u32> {
        use vk::SubgroupFeatureFlags as Ops;
        let compute = vk::ShaderStageFlags::COMPUTE;
        let ops = Ops::BASIC | Ops::VOTE | Ops::ARITHMETIC | Ops::BALLOT | Ops::SHUFFLE | Ops::SHUFFLE_RELATIVE;
        let is_usable = switches.full_subgroups
            && switches.wide_subgroups
            && self.v11.subgroup_supported_stages.contains(compute)
            && self.v11.subgroup_supported_operations.contains(ops);
        let (least, most) = (self.sizes.min_subgroup_size, self.sizes.max_subgroup_size);
        let can_pin = |size: u32| {
            switches.pinned_subgroups
                && self.sizes.required_subgroup_size_stages.contains(compute)
                && size.saturating_mul(self.sizes.max_compute_workgroup_subgroups) >= max_group_size
        };
        let is_offered = |&size: &u32| is_usable && (least..=most).contains(&size) && (least == most || can_pin(size));
        [PREFERRED_SUBGROUP_SIZE, 64, 16, 8, 4, 128].into_iter().filter(is_offered).collect()
    }

    fn float_modes(&self, has_f64: bool) -> impl Iterator<Item = Feature> {
        let v12 = &self.v12;
        let rounds =
            v12.shader_rounding_mode_rte_float32 != 0 && (!has_f64 || v12.shader_rounding_mode_rte_float64 != 0);
        let modes = [
            (Feature::PreserveNan32, v12.shader_signed_zero_inf_nan_preserve_float32 != 0),
            (Feature::PreserveNan64, has_f64 && v12.shader_signed_zero_inf_nan_preserve_float64 != 0),
            (Feature::RoundToEven, rounds),
        ];
        modes.into_iter().filter_map(|(feature, is_offered)| is_offered.then_some(feature))
    }
}

fn describe(
    core: &vk::PhysicalDeviceProperties,
    properties: &Properties,
    switches: &Switches,
    memory: &vk::PhysicalDeviceMemoryProperties,
    matrices: Vec<MatrixShape>,
) -> DeviceInfo {
    let (limits, v12) = (&core.limits, &properties.v12);
    let max_group_size = limits.max_compute_work_group_invocations.min(limits.max_compute_work_group_size[0]);
    let version = text(v12.driver_info_as_c_str());
    let modes = properties.float_modes(switches.features.contains(&Feature::Float64));
    let heaps = memory.memory_heaps_as_slice().iter();
    let local_heaps = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
    // The limit for allocations is soft: one past it succeeds or fails cleanly. That for buffers is hard.
    let allocation_bytes = properties.v11.max_memory_allocation_size;
    let largest_buffer =
        Some(properties.buffers.max_buffer_size).filter(|&bytes| bytes > 0).unwrap_or(allocation_bytes);
    let binding_bytes =
        BINDING_BYTES.min(limits.max_storage_buffer_range.into()).min(largest_buffer).min(allocation_bytes);
    let has_addresses = [Feature::DeviceAddress, Feature::Int64].iter().all(|it| switches.features.contains(it));
    let total_bytes = local_heaps.map(|heap| heap.size).max().unwrap_or(0);
    let buffer_bytes = if has_addresses { largest_buffer.min(total_bytes) } else { binding_bytes };
    DeviceInfo {
        index: 0,
        name: text(core.device_name_as_c_str()),
        kind: match core.device_type {
            vk::PhysicalDeviceType::DISCRETE_GPU => DeviceKind::Discrete,
            vk::PhysicalDeviceType::INTEGRATED_GPU => DeviceKind::Integrated,
            vk::PhysicalDeviceType::VIRTUAL_GPU => DeviceKind::Virtual,
            vk::PhysicalDeviceType::CPU => DeviceKind::Software,
            _ => DeviceKind::Other,
        },
        vendor_id: core.vendor_id,
        device_id: core.device_id,
        driver: format!("{} {version}", text(v12.driver_name_as_c_str())).trim_end().into(),
        vulkan_version: (vk::api_version_major(core.api_version), vk::api_version_minor(core.api_version)),
        capabilities: Capabilities {
            features: switches.features.iter().copied().chain(modes).collect(),
            subgroup_sizes: properties.subgroup_sizes(switches, max_group_size),
            matrices,
            max_group_size,
            shared_bytes: limits.max_compute_shared_memory_size,
            push_constant_bytes: limits.max_push_constants_size,
            storage_buffers: (limits.max_per_stage_descriptor_storage_buffers)
                .min(limits.max_descriptor_set_storage_buffers)
                .min(limits.max_per_stage_resources.saturating_sub(UNIFORM_BINDINGS as u32)),
            cuts_loops: v12.driver_id == vk::DriverId::MESA_LLVMPIPE
                && mesa_version(&version) < Some(MESA_WITH_WHOLE_LOOPS),
        },
        limits: MemoryLimits { buffer_bytes, binding_bytes, total_bytes },
    }
}

/// Reads text such as `Mesa 22.3.6 (LLVM 15.0.6)`. The numeric version that llvmpipe gives is 0.0.1.
fn mesa_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.strip_prefix("Mesa ")?.split('.').map(|number| number.parse().ok());
    Some((numbers.next()??, numbers.next()??))
}

pub(super) fn text<E>(string: Result<&CStr, E>) -> String {
    string.unwrap_or_default().to_string_lossy().into_owned()
}
