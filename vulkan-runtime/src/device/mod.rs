//! Finding, opening and sharing a Vulkan device.

mod array;
mod cache;
mod context;
mod features;
mod info;
mod instance;
mod matrices;
mod memory;
mod pipeline;
mod record;
mod submit;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use ash::vk;
use etcetera::BaseStrategy;

pub use self::array::DeviceArray;
use self::context::{Context, Logical};
pub(crate) use self::context::{lock, unique_id};
use self::info::Physical;
pub use self::info::{DeviceInfo, DeviceKind};
use self::instance::Instance;
pub use self::memory::MemoryUse;
use self::memory::Pool;
pub(crate) use self::memory::{Memory, Place};
pub(crate) use self::pipeline::Pipeline;
pub use self::pipeline::{DriverReport, Statistic};
pub(crate) use self::record::{Batch, Encoder, Pipelines, Receipt, Recorder, Scope, Timing};
use self::submit::Frame;
pub(crate) use self::submit::Submission;
use crate::layout::Layout;
use crate::plan::{Capabilities, Feature, Kernel, STATUS_WORDS, list};
use crate::program::{Large, Loaded};
use crate::{Error, Result};

/// An open Vulkan device. Clones share it, and it closes when the last clone, program and array are gone.
#[derive(Clone)]
pub struct Device {
    shared: Arc<Shared>,
}

struct Shared {
    context: Arc<Context>,
    pool: Arc<Pool>,
    /// Recordings that are not running, the most recently used last.
    frames: Mutex<Vec<Frame>>,
    /// Status buffers that hold zeros. A call that succeeds leaves its own so, which saves the next one a fill.
    statuses: Mutex<Vec<Memory>>,
    embedded: Mutex<EmbeddedPlans>,
    pipeline_cache: Option<PathBuf>,
    always_stage: bool,
}

/// By the address and the count of their files.
type EmbeddedPlans = BTreeMap<(usize, usize), (Arc<Loaded>, Option<Arc<Large>>)>;

/// Which device to open.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Selection {
    /// The first in [`Device::list`] that opens.
    #[default]
    Best,
    /// By its place in [`Device::list`].
    Index(usize),
    /// The best whose name holds this text, in any case.
    Name(String),
}

#[derive(Clone)]
pub struct DeviceOptions {
    /// The folder that keeps compiled pipelines between runs: by default `tine/pipelines` in the user's cache folder.
    pub pipeline_cache: Option<PathBuf>,
    /// Sends transfers through staging buffers even where the host can reach the device's memory.
    pub always_stage: bool,
    /// A Vulkan loader to use in place of the system's.
    pub loader: Option<ash::Entry>,
}

impl Default for DeviceOptions {
    fn default() -> Self {
        let folders = etcetera::choose_base_strategy().ok();
        let pipeline_cache = folders.map(|folders| folders.cache_dir().join("tine").join("pipelines"));
        DeviceOptions { pipeline_cache, always_stage: false, loader: None }
    }
}

/// The caller's own device, for [`Device::adopt`].
pub struct RawDevice {
    pub instance: ash::Instance,
    pub physical_device: vk::PhysicalDevice,
    pub device: ash::Device,
    /// A queue of a family that can compute.
    pub queue: vk::Queue,
    pub queue_family: u32,
    /// The features that the device was created with. Float modes need no enabling, and need not be listed.
    pub features: Vec<Feature>,
    /// Whether the device was created with `subgroupSizeControl`, `computeFullSubgroups` and
    /// `shaderSubgroupExtendedTypes`.
    pub subgroups: bool,
}

impl Device {
    /// The devices that have Vulkan 1.2, the best first. Where there is none, the error says why.
    pub fn list() -> Result<Vec<DeviceInfo>> {
        Ok(probe_all(&*Instance::new(None)?)?.into_iter().map(|physical| physical.info).collect())
    }

    /// Opens the best device: a discrete one, else an integrated one, else one in software.
    pub fn best() -> Result<Device> {
        Device::open(&Selection::Best, DeviceOptions::default())
    }

    pub fn open(selection: &Selection, options: DeviceOptions) -> Result<Device> {
        let instance = Instance::new(options.loader.as_ref())?;
        let (selected, others): (Vec<_>, Vec<_>) =
            probe_all(&instance)?.into_iter().partition(|Physical { info, .. }| match selection {
                Selection::Best => true,
                Selection::Index(index) => info.index == *index,
                Selection::Name(name) => info.name.to_lowercase().contains(&name.to_lowercase()),
            });
        let mut first_error = None;
        for physical in selected {
            match Context::open(instance.clone(), physical) {
                Ok(context) => return Ok(Device::new(context, options)),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| {
            let names = list(others.iter().map(|Physical { info, .. }| format!("{} ({})", info.index, info.name)));
            let wanted = match selection {
                Selection::Index(index) => format!("has the index {index}"),
                Selection::Name(name) => format!("is named `{name}`"),
                Selection::Best => unreachable!("every device is selected"),
            };
            Error::NoDevice(format!("none {wanted}; the devices are {names}"))
        }))
    }

    /// Works on the caller's device, which it never destroys.
    ///
    /// # Safety
    /// The handles must belong together, be as [`RawDevice`] describes them, and outlive this device and all that is
    /// made from it. The instance must have asked for Vulkan 1.2 or later. The caller must not use the queue while
    /// another thread is inside this crate's functions for this device, destructors included.
    pub unsafe fn adopt(raw: RawDevice, options: DeviceOptions) -> Result<Device> {
        // SAFETY: the caller promises it.
        let physical = unsafe { Physical::probe(&raw.instance, None, raw.physical_device, Some(raw.queue_family)) }?;
        let unfit = || Error::NoDevice("the caller's device lacks Vulkan 1.2, or its queue cannot compute".into());
        let mut physical = physical.ok_or_else(unfit)?;
        let (capabilities, switched) = (&mut physical.info.capabilities, &physical.switches.features);
        capabilities.features.retain(|feature| raw.features.contains(feature) || !switched.contains(feature));
        capabilities.subgroup_sizes.retain(|_| raw.subgroups);
        physical.switches.statistics = false;
        let device = Logical { raw: raw.device, instance: Instance::borrowed(raw.instance), is_owned: false };
        Ok(Device::new(Context::new(device, physical, raw.queue)?, options))
    }

    fn new(context: Arc<Context>, DeviceOptions { pipeline_cache, always_stage, .. }: DeviceOptions) -> Device {
        let (pool, (frames, statuses, embedded)) = (Pool::new(context.clone()), Default::default());
        Device { shared: Arc::new(Shared { context, pool, frames, statuses, embedded, pipeline_cache, always_stage }) }
    }

    pub fn info(&self) -> &DeviceInfo {
        &self.context().physical.info
    }

    pub fn capabilities(&self) -> &Capabilities {
        &self.info().capabilities
    }

    pub fn memory_use(&self) -> MemoryUse {
        self.shared.pool.usage()
    }

    /// Frees the memory and recordings that are kept for later calls.
    pub fn trim(&self) {
        lock(&self.shared.frames).clear();
        lock(&self.shared.statuses).clear();
        self.shared.pool.trim();
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.shared.context
    }

    pub(crate) fn embedded(&self) -> &Mutex<EmbeddedPlans> {
        &self.shared.embedded
    }

    pub(crate) fn allocate(&self, place: Place, bytes: u64) -> Result<Memory> {
        self.shared.pool.take(place, bytes)
    }

    pub(crate) fn recorder(&self) -> Result<Recorder> {
        Recorder::new(self.context(), &self.shared.pool)
    }

    /// `kernel` must be of a valid plan that fits the device.
    pub(crate) fn pipeline(&self, kernel: &Kernel) -> Result<Pipeline> {
        Pipeline::new(self.context(), kernel, self.shared.pipeline_cache.as_deref())
    }

    pub(crate) fn take_status(&self) -> Result<Memory> {
        let idle = lock(&self.shared.statuses).pop();
        idle.map_or_else(|| self.write(&[0; 4 * STATUS_WORDS], Layout::dense(4 * STATUS_WORDS as u64)), Ok)
    }

    /// The buffer must hold zeros, and be in use by nothing.
    pub(crate) fn return_status(&self, status: Memory) {
        lock(&self.shared.statuses).push(status);
    }
}

/// Two values are equal if they are clones of one open device.
impl PartialEq for Device {
    fn eq(&self, other: &Device) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Device").field(&self.info().name).finish()
    }
}

/// Gives at least one device, the best first. A device whose driver fails does not hide the others.
fn probe_all(instance: &Instance) -> Result<Vec<Physical>> {
    let mut devices = Vec::new();
    let mut why_none = Error::NoDevice("no driver offers Vulkan 1.2".into());
    for raw in instance.physical_devices()? {
        // SAFETY: the device is of this instance, which asked for Vulkan 1.2.
        match unsafe { Physical::probe(&instance.raw, instance.loader.as_ref(), raw, None) } {
            Ok(physical) => devices.extend(physical),
            Err(error) => why_none = error,
        }
    }
    devices.sort_by_key(|physical| physical.info.kind);
    devices.iter_mut().enumerate().for_each(|(index, physical)| physical.info.index = index);
    if devices.is_empty() { Err(why_none) } else { Ok(devices) }
}
