//! The logical device, and the ownership of the handles made from it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ash::prelude::VkResult;
use ash::vk;
use gpu_allocator::vulkan::{Allocator, AllocatorCreateDesc};
use gpu_allocator::{AllocationError, AllocationSizes};

use super::info::Physical;
use super::instance::Instance;
use crate::plan::Feature;
use crate::{Error, Result};

/// Smaller buffers share blocks of this size, so that the driver's 4,096 allocations suffice.
const BLOCK_BYTES: u64 = 32 << 20;

pub(crate) struct Context {
    // Fields drop in order, so the allocator frees its blocks while the device lives.
    pub allocator: Mutex<Allocator>,
    pub device: Logical,
    pub physical: Physical,
    pub queue: Mutex<vk::Queue>,
    is_lost: AtomicBool,
}

pub(crate) struct Logical {
    pub raw: ash::Device,
    pub instance: Arc<Instance>,
    /// Whether the device is ours to destroy.
    pub is_owned: bool,
}

impl Drop for Logical {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: every object of the device, and every submission, holds the context that holds this.
            unsafe { self.raw.destroy_device(None) }
        }
    }
}

impl Context {
    /// Creates a device on `physical`, which was probed on `instance`.
    pub fn open(instance: Arc<Instance>, physical: Physical) -> Result<Arc<Context>> {
        let queues =
            [vk::DeviceQueueCreateInfo::default().queue_family_index(physical.queue_family).queue_priorities(&[1.0])];
        let extensions: Vec<_> = physical.extensions.iter().map(|name| name.as_ptr()).collect();
        let mut request = physical.switches.request();
        let mut features = request.chain(&physical.extensions);
        let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_extension_names(&extensions);
        // SAFETY: probing found the queue family, the extensions and the features on this device.
        let raw = unsafe { instance.raw.create_device(physical.raw, &info.push_next(&mut features), None) };
        let raw = raw.map_err(|result| translate(result, "opening the device"))?;
        // SAFETY: the device was made with this queue.
        let queue = unsafe { raw.get_device_queue(physical.queue_family, 0) };
        Context::new(Logical { raw, instance, is_owned: true }, physical, queue)
    }

    pub fn new(device: Logical, physical: Physical, queue: vk::Queue) -> Result<Arc<Context>> {
        let allocator = Allocator::new(&AllocatorCreateDesc {
            instance: device.instance.raw.clone(),
            device: device.raw.clone(),
            physical_device: physical.raw,
            debug_settings: Default::default(),
            buffer_device_address: physical.info.capabilities.has(Feature::DeviceAddress),
            allocation_sizes: AllocationSizes::new(BLOCK_BYTES, BLOCK_BYTES),
        });
        let allocator = Mutex::new(allocator.map_err(allocation_error)?);
        Ok(Arc::new(Context { allocator, device, physical, queue: Mutex::new(queue), is_lost: false.into() }))
    }

    pub fn raw(&self) -> &ash::Device {
        &self.device.raw
    }

    /// Turns the driver's answer into ours, and remembers a lost device.
    pub fn check<T>(&self, result: VkResult<T>, action: &'static str) -> Result<T> {
        self.is_lost.fetch_or(matches!(result, Err(vk::Result::ERROR_DEVICE_LOST)), Ordering::Relaxed);
        result.map_err(|result| translate(result, action))
    }

    pub fn ensure_alive(&self) -> Result<()> {
        if self.is_lost.load(Ordering::Relaxed) { Err(Error::DeviceLost) } else { Ok(()) }
    }

    /// Takes the handle that a `create` call on this device just gave.
    pub fn own<H: Handle>(self: &Arc<Self>, created: VkResult<H>, action: &'static str) -> Result<Owned<H>> {
        Ok(Owned { raw: self.check(created, action)?, context: self.clone() })
    }
}

pub(super) fn translate(result: vk::Result, action: &'static str) -> Error {
    match result {
        vk::Result::ERROR_DEVICE_LOST => Error::DeviceLost,
        vk::Result::ERROR_OUT_OF_HOST_MEMORY | vk::Result::ERROR_OUT_OF_DEVICE_MEMORY => {
            Error::OutOfMemory(action.into())
        }
        result => Error::Driver { action, result },
    }
}

pub(super) fn allocation_error(error: AllocationError) -> Error {
    match error {
        AllocationError::NoCompatibleMemoryTypeFound => {
            Error::Unsupported("the device has no memory for buffers".into())
        }
        // The allocator gives the driver's other refusals, of host memory and of mappings, only as text.
        _ => Error::OutOfMemory("allocating device memory".into()),
    }
}

/// The one owner of a handle. Whatever the device may still be using is kept alive by its submission.
pub(crate) struct Owned<H: Handle> {
    pub raw: H,
    pub context: Arc<Context>,
}

impl<H: Handle> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: we alone own the handle, no pending submission uses it, and the context keeps its device alive.
        unsafe { self.raw.destroy(self.context.raw()) }
    }
}

pub(crate) trait Handle: Copy {
    /// # Safety
    /// The handle must be of this device, and must not be used again.
    unsafe fn destroy(self, device: &ash::Device);
}

macro_rules! handles {
    ($($handle:ident => $destroy:ident,)*) => {$(
        impl Handle for vk::$handle {
            unsafe fn destroy(self, device: &ash::Device) {
                // SAFETY: the caller promises it.
                unsafe { device.$destroy(self, None) }
            }
        }
    )*};
}

handles! {
    Buffer => destroy_buffer,
    CommandPool => destroy_command_pool,
    DescriptorPool => destroy_descriptor_pool,
    DescriptorSetLayout => destroy_descriptor_set_layout,
    Fence => destroy_fence,
    Pipeline => destroy_pipeline,
    PipelineCache => destroy_pipeline_cache,
    PipelineLayout => destroy_pipeline_layout,
    QueryPool => destroy_query_pool,
    ShaderModule => destroy_shader_module,
}

/// A number that is never given twice. Drivers reuse handles, so those cannot tell objects apart over time.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// No lock here guards an invariant that a panic could break, and destructors must be able to take them.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
