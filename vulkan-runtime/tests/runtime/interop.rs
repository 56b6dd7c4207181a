//! Working on the caller's device, in its buffers and its command buffer.

use tine_vulkan::ash::{self, vk};
use tine_vulkan::plan::{Feature, Plan};
use tine_vulkan::{Device, DeviceArray, Error, RawDevice, Scalar};

use crate::plans::*;
use crate::spy::LOADER;
use crate::{assert_fails, kernels, open, options};

tests![
    calls_on_the_callers_buffers,
    copies_the_callers_buffers_for_large_arrays,
    records_into_the_callers_command_buffer
];

const BUFFER_BYTES: u64 = 512;
/// Where the result lies. The argument lies at the start.
const RESULT_WORD: usize = 64;

/// An application with a device and one mapped buffer.
struct Host {
    instance: ash::Instance,
    physical_device: vk::PhysicalDevice,
    device: ash::Device,
    queue: vk::Queue,
    queue_family: u32,
    pool: vk::CommandPool,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    words: *mut [u32; 6],
    features: Vec<Feature>,
}

impl Host {
    /// The device has no optional features, or else those for large arrays.
    fn new(has_addresses: bool) -> ash::prelude::VkResult<Host> {
        use vk::{BufferUsageFlags as Usage, MemoryPropertyFlags as Memory};
        // SAFETY: each call gets valid structures, and handles that were just made.
        unsafe {
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance =
                LOADER.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None)?;
            let physical_device = instance.enumerate_physical_devices()?[0];
            let families = instance.get_physical_device_queue_family_properties(physical_device);
            let queue_family =
                families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::COMPUTE)).unwrap() as u32;
            let queues =
                [vk::DeviceQueueCreateInfo::default().queue_family_index(queue_family).queue_priorities(&[1.0])];
            let core = vk::PhysicalDeviceFeatures::default().shader_int64(has_addresses);
            let mut v12 = vk::PhysicalDeviceVulkan12Features::default().buffer_device_address(has_addresses);
            let info = vk::DeviceCreateInfo::default().queue_create_infos(&queues).enabled_features(&core);
            let device = instance.create_device(physical_device, &info.push_next(&mut v12), None)?;
            let features = if has_addresses { kernels::add_by_address().features } else { Vec::new() };
            let pool = device
                .create_command_pool(&vk::CommandPoolCreateInfo::default().queue_family_index(queue_family), None)?;
            let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
            let buffer =
                device.create_buffer(&vk::BufferCreateInfo::default().size(BUFFER_BYTES).usage(usage), None)?;
            let types = instance.get_physical_device_memory_properties(physical_device).memory_types;
            let ty = types.iter().position(|ty| ty.property_flags.contains(Memory::HOST_COHERENT)).unwrap() as u32;
            let size = device.get_buffer_memory_requirements(buffer).size;
            let memory = device.allocate_memory(
                &vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(ty),
                None,
            )?;
            device.bind_buffer_memory(buffer, memory, 0)?;
            let words = device.map_memory(memory, 0, BUFFER_BYTES, Default::default())?.cast();
            let queue = device.get_device_queue(queue_family, 0);
            Ok(Host { instance, physical_device, device, queue, queue_family, pool, buffer, memory, words, features })
        }
    }

    /// The device, the argument and the result, which must be dropped before the host.
    fn adopt(&self) -> (Device, DeviceArray, [DeviceArray; 1]) {
        let Host { physical_device, queue, queue_family, .. } = *self;
        let (instance, device) = (self.instance.clone(), self.device.clone());
        let raw = RawDevice {
            instance,
            physical_device,
            device,
            queue,
            queue_family,
            features: self.features.clone(),
            subgroups: false,
        };
        // SAFETY: the handles belong together, and the ranges lie apart within the buffer.
        unsafe {
            let device = Device::adopt(raw, options()).unwrap();
            let adopt = |range| device.adopt_buffer(self.buffer, range, Scalar::U32, &[2, 3]);
            assert_fails(adopt(0..24), "needs 32 bytes");
            assert_fails(adopt(2..64), "at a multiple of");
            (device.clone(), adopt(0..32).unwrap(), [adopt(4 * RESULT_WORD as u64..BUFFER_BYTES).unwrap()])
        }
    }

    fn write(&self, argument: [u32; 6]) {
        // SAFETY: the memory is mapped, and the device is idle.
        unsafe { self.words.write(argument) }
    }

    fn result(&self) -> [u32; 6] {
        // SAFETY: the memory is mapped, and the device is idle.
        unsafe { self.words.byte_add(4 * RESULT_WORD).read() }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        // SAFETY: the device is idle, and all that adopted it is gone.
        unsafe {
            self.device.destroy_command_pool(self.pool, None);
            self.device.destroy_buffer(self.buffer, None);
            self.device.free_memory(self.memory, None);
            self.device.destroy_device(None);
            self.instance.destroy_instance(None);
        }
    }
}

fn calls_on_the_callers_buffers() {
    let host = Host::new(false).unwrap();
    let (device, x, mut results) = host.adopt();
    host.write([1, 2, 3, 4, 5, 6]);
    for (plan, k) in [(add(), 10), (padded_add(1), 20)] {
        device.load(plan).unwrap().call_into(&[("x", (&x).into()), ("k", k.into())], &mut results).unwrap();
        assert_eq!(host.result(), [1u32, 2, 3, 4, 5, 6].map(|x| x + k));
    }
    assert_eq!(results[0].to_vec::<u32>().unwrap(), host.result());
    let mut wide = add();
    wide.kernels[0].features.push(Feature::Int64);
    assert_fails(device.load(wide), "shaderInt64");
}

fn copies_the_callers_buffers_for_large_arrays() {
    let plan = Plan { kernels: vec![kernels::add_by_address()], ..add() };
    if let Err(error) = open(options()).load(plan.clone()) {
        return assert!(matches!(error, Error::Unsupported(_)), "{error}");
    }
    let host = Host::new(true).unwrap();
    let (device, x, mut results) = host.adopt();
    host.write([1, 2, 3, 4, 5, 6]);
    device.load(plan).unwrap().call_into(&[("x", (&x).into())], &mut results).unwrap();
    assert_eq!(host.result(), [2, 3, 4, 5, 6, 7]);
}

fn records_into_the_callers_command_buffer() {
    let host = Host::new(false).unwrap();
    let (device, x, mut results) = host.adopt();
    let arguments = [("x", (&x).into())];
    // SAFETY: the command buffer is recording when it is written to, and each run is waited for.
    unsafe {
        let info = vk::CommandBufferAllocateInfo::default().command_pool(host.pool).command_buffer_count(1);
        let buffers = host.device.allocate_command_buffers(&info).unwrap();
        host.device.begin_command_buffer(buffers[0], &Default::default()).unwrap();
        let mut record = |plan| device.load(plan).unwrap().record(buffers[0], &arguments, &mut results);
        assert_fails(record(add_until()).map(drop), "cannot be recorded");
        let mut recorded = record(checked_add()).unwrap();
        host.device.end_command_buffer(buffers[0]).unwrap();
        assert_fails(recorded.outcome(), "has not run");
        let mut run = |argument| {
            host.write(argument);
            let submits = [vk::SubmitInfo::default().command_buffers(&buffers)];
            host.device.queue_submit(host.queue, &submits, vk::Fence::null()).unwrap();
            host.device.queue_wait_idle(host.queue).unwrap();
            recorded.outcome().map(|()| host.result())
        };
        assert_eq!(run([1; 6]).unwrap(), [2; 6]);
        assert_fails(run([0, 0, 1234, 0, 0, 0]), "index 1234 is out of bounds");
        assert_eq!(run([7; 6]).unwrap(), [8; 6]);
    }
}
