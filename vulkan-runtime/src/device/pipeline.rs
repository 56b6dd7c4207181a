//! A kernel compiled by the driver, and what the driver says of it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use ash::prelude::VkResult;
use ash::{khr, vk};

use super::cache::CacheFile;
use super::context::{Context, Owned};
use super::info::text;
use crate::Result;
use crate::plan::{Access, Kernel};

pub(crate) struct Pipeline {
    pub handle: Owned<vk::Pipeline>,
    pub layout: Owned<vk::PipelineLayout>,
    pub set_layout: Owned<vk::DescriptorSetLayout>,
    /// Whether its storage buffers are passed as addresses.
    pub takes_addresses: bool,
}

/// What the driver's own compiler says of a kernel. It is empty where the driver says nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DriverReport {
    /// Under the driver's names, in its order.
    pub statistics: Vec<(String, Statistic)>,
    /// The name and text of each form of the code that the driver shows, such as its machine code.
    pub listings: Vec<(String, String)>,
}

/// It serialises as the bare value.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(untagged)]
pub enum Statistic {
    Bool(bool),
    Int(i64),
    Float(f64),
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Statistic::Bool(value) => value.fmt(f),
            Statistic::Int(value) => value.fmt(f),
            Statistic::Float(value) => value.fmt(f),
        }
    }
}

impl Pipeline {
    /// `kernel` must be of a valid plan that fits the device.
    pub fn new(context: &Arc<Context>, kernel: &Kernel, cache_folder: Option<&Path>) -> Result<Pipeline> {
        let (device, flags) = (context.raw(), vk::PipelineCreateFlags::empty());
        let Some(folder) = cache_folder else { return Pipeline::create(context, kernel, flags, Default::default()) };
        let file = CacheFile::new(folder, &context.physical.cache_key, &kernel.spirv);
        let old = file.read();
        let info = vk::PipelineCacheCreateInfo::default().initial_data(&old);
        // SAFETY: the checksum shows that the data is what this driver gave.
        let cache = context.own(unsafe { device.create_pipeline_cache(&info, None) }, "reading the pipeline cache")?;
        let pipeline = Pipeline::create(context, kernel, flags, cache.raw)?;
        // SAFETY: the cache is of this device.
        let new = unsafe { device.get_pipeline_cache_data(cache.raw) };
        if let Some(new) = new.ok().filter(|new| new.len() != old.len()) {
            let _ = file.write(&new);
        }
        Ok(pipeline)
    }

    /// Compiles `kernel` afresh, which must be of a valid plan that fits the device, and asks the driver about it.
    pub fn report(context: &Arc<Context>, kernel: &Kernel, with_listings: bool) -> Result<DriverReport> {
        use vk::PipelineCreateFlags as Flags;
        let can_report = context.physical.switches.statistics;
        let flags = match (can_report, with_listings) {
            (false, _) => Flags::empty(),
            (true, false) => Flags::CAPTURE_STATISTICS_KHR,
            (true, true) => Flags::CAPTURE_STATISTICS_KHR | Flags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR,
        };
        let pipeline = Pipeline::create(context, kernel, flags, Default::default())?;
        if !can_report {
            return Ok(DriverReport::default());
        }
        let api = khr::pipeline_executable_properties::Device::new(&context.device.instance.raw, context.raw());
        // SAFETY: the feature is enabled, and the pipeline captured what is asked for.
        context.check(unsafe { read_report(&api, pipeline.handle.raw, with_listings) }, "asking about a kernel")
    }

    fn create(
        context: &Arc<Context>,
        kernel: &Kernel,
        flags: vk::PipelineCreateFlags,
        cache: vk::PipelineCache,
    ) -> Result<Pipeline> {
        const ACTION: &str = "compiling a kernel";
        context.ensure_alive()?;
        let (device, compute) = (context.raw(), vk::ShaderStageFlags::COMPUTE);
        let one = vk::DescriptorSetLayoutBinding::default().descriptor_count(1).stage_flags(compute);
        let binding = |(at, &access)| one.binding(at).descriptor_type(descriptor_type(access));
        let described = (0..).zip(&kernel.bindings).filter(|&(_, &access)| !kernel.is_by_address(access));
        let bindings: Vec<_> = described.map(binding).collect();
        let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
        // SAFETY: the bindings are distinct, and within the device's limit.
        let set_layout = context.own(unsafe { device.create_descriptor_set_layout(&info, None) }, ACTION)?;

        let words = kernel.push_constant_words + 2 * (kernel.bindings.len() - bindings.len()) as u32;
        let constants = vk::PushConstantRange::default().stage_flags(compute).size(4 * words);
        let (sets, constants) = ([set_layout.raw], (constants.size > 0).then_some(constants));
        let info =
            vk::PipelineLayoutCreateInfo::default().set_layouts(&sets).push_constant_ranges(constants.as_slice());
        // SAFETY: the push constants are within the device's limit.
        let layout = context.own(unsafe { device.create_pipeline_layout(&info, None) }, ACTION)?;

        let info = vk::ShaderModuleCreateInfo::default().code(&kernel.spirv);
        // SAFETY: a plan's modules are trusted to be valid, and the features that they use are enabled.
        let module = context.own(unsafe { device.create_shader_module(&info, None) }, ACTION)?;

        let mut stage = vk::PipelineShaderStageCreateInfo::default().stage(compute).module(module.raw).name(c"main");
        let mut pin = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default();
        if let Some(size) = kernel.subgroup_size {
            stage = stage.flags(vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS);
            // Pinning caps the subgroups in a workgroup, so a device with one size is not asked for it.
            if context.physical.pins_subgroups {
                pin.required_subgroup_size = size;
                stage = stage.push_next(&mut pin);
            }
        }
        let info = [vk::ComputePipelineCreateInfo::default().flags(flags).stage(stage).layout(layout.raw)];
        // SAFETY: the layout is the one that the plan gives for the module, and the subgroup size is one on offer.
        let created = unsafe { device.create_compute_pipelines(cache, &info, None) };
        let handle = context.own(created.map(|pipelines| pipelines[0]).map_err(|(_, result)| result), ACTION)?;
        Ok(Pipeline { handle, layout, set_layout, takes_addresses: kernel.is_by_address(Access::Read) })
    }

    pub fn has_descriptor(&self, access: Access) -> bool {
        access == Access::Uniform || !self.takes_addresses
    }
}

pub(super) fn descriptor_type(access: Access) -> vk::DescriptorType {
    if access == Access::Uniform { vk::DescriptorType::UNIFORM_BUFFER } else { vk::DescriptorType::STORAGE_BUFFER }
}

type ReportApi = khr::pipeline_executable_properties::Device;

/// # Safety
/// The pipeline must have captured statistics, and internal representations too if `with_listings`.
unsafe fn read_report(api: &ReportApi, pipeline: vk::Pipeline, with_listings: bool) -> VkResult<DriverReport> {
    use vk::PipelineExecutableStatisticFormatKHR as Format;
    let mut report = DriverReport::default();
    // SAFETY: the caller promises what the queries need, and each value is read in the format that comes with it.
    unsafe {
        let executables = api.get_pipeline_executable_properties(&vk::PipelineInfoKHR::default().pipeline(pipeline))?;
        // A compute pipeline has one stage, and so one executable.
        let Some(executable) = executables.first() else { return Ok(report) };
        let info = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
        report.statistics.push(("Subgroup size".into(), Statistic::Int(executable.subgroup_size.into())));
        for statistic in api.get_pipeline_executable_statistics(&info)? {
            let value = match statistic.format {
                Format::BOOL32 => Statistic::Bool(statistic.value.b32 != 0),
                Format::FLOAT64 => Statistic::Float(statistic.value.f64),
                _ => Statistic::Int(statistic.value.i64),
            };
            report.statistics.push((text(statistic.name_as_c_str()), value));
        }
        if !with_listings {
            return Ok(report);
        }
        // The first query gives the sizes, and the second fills buffers of those sizes.
        let mut forms = api.get_pipeline_executable_internal_representations(&info)?;
        let mut buffers: Vec<Vec<u8>> = forms.iter().map(|form| vec![0; form.data_size]).collect();
        for (form, buffer) in forms.iter_mut().zip(&mut buffers) {
            form.p_data = buffer.as_mut_ptr().cast();
        }
        let query = api.fp().get_pipeline_executable_internal_representations_khr;
        query(api.device(), &info, &mut (forms.len() as u32), forms.as_mut_ptr()).result()?;
        for (form, buffer) in forms.iter().zip(&buffers).filter(|(form, _)| form.is_text != 0) {
            let listing = String::from_utf8_lossy(buffer).trim_end_matches('\0').to_owned();
            report.listings.push((text(form.name_as_c_str()), listing));
        }
    }
    Ok(report)
}
