//! Buffers, and the pool that lends them.

use std::sync::{Arc, Mutex};

use ash::vk;
use gpu_allocator::MemoryLocation;
use gpu_allocator::vulkan::{Allocation, AllocationCreateDesc, AllocationScheme};

use super::context::{Context, Owned, allocation_error, lock, unique_id};
use super::info::Physical;
use crate::plan::{BUFFER_MULTIPLE, Feature};
use crate::{Error, Result};

/// Idle buffers are freed, the oldest first, once they hold more than this beyond the most that was ever in use.
const SPARE_BYTES: u64 = 32 << 20;
const SPARE_BUFFERS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Place {
    Device,
    /// Coherent memory that the host reads and writes, cached where the device offers that.
    Host,
}

/// The memory that a device holds in buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct MemoryUse {
    /// Bytes held by arrays, programs and calls.
    pub used_bytes: u64,
    /// Bytes kept for later calls.
    pub idle_bytes: u64,
    /// How many buffers have been created so far.
    pub allocations: u64,
}

/// A range of a Vulkan buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub id: u64,
    pub buffer: vk::Buffer,
    pub offset: u64,
    pub bytes: u64,
    /// `None` for a buffer of the caller's, and on a device without addresses.
    pub address: Option<u64>,
}

/// A buffer on loan from the pool, or one of the caller's. Clones share it, and the last gives it back.
#[derive(Clone)]
pub(crate) struct Memory {
    pub span: Span,
    loan: Option<(Arc<Buffer>, Arc<Pool>)>,
}

impl Memory {
    pub fn foreign(buffer: vk::Buffer, offset: u64, bytes: u64) -> Memory {
        Memory { span: Span { id: unique_id(), buffer, offset, bytes, address: None }, loan: None }
    }

    /// The contents, if the host can reach them at the speed of its own memory or they are in [`Place::Host`].
    pub fn mapped(&self) -> Option<&[u8]> {
        let (buffer, _) = self.loan.as_ref().filter(|(buffer, _)| buffer.is_for_host())?;
        buffer.allocation.mapped_slice()
    }

    /// As [`Memory::mapped`], and only while it has no clone.
    pub fn mapped_mut(&mut self) -> Option<&mut [u8]> {
        let (buffer, _) = self.loan.as_mut().filter(|(buffer, _)| buffer.is_for_host())?;
        Arc::get_mut(buffer)?.allocation.mapped_slice_mut()
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Some((buffer, pool)) = self.loan.take() {
            pool.give_back(buffer);
        }
    }
}

/// Ordered so that the same requests get the same buffers, which lets a repeated call reuse its recording.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    place: Place,
    bytes: u64,
    id: u64,
}

struct Buffer {
    key: Key,
    handle: Owned<vk::Buffer>,
    allocation: Allocation,
    address: Option<u64>,
}

impl Buffer {
    fn new(context: &Arc<Context>, place: Place, bytes: u64) -> Result<Buffer> {
        use vk::BufferUsageFlags as Usage;
        let has_address = context.physical.info.capabilities.has(Feature::DeviceAddress);
        let usage = Usage::STORAGE_BUFFER | Usage::UNIFORM_BUFFER | Usage::TRANSFER_SRC | Usage::TRANSFER_DST;
        let usage = if has_address { usage | Usage::SHADER_DEVICE_ADDRESS } else { usage };
        let (device, info) = (context.raw(), vk::BufferCreateInfo::default().size(bytes).usage(usage));
        // SAFETY: the size is positive.
        let handle = context.own(unsafe { device.create_buffer(&info, None) }, "creating a buffer")?;
        // SAFETY: the buffer is of this device.
        let needs = unsafe { device.get_buffer_memory_requirements(handle.raw) };
        let allocation = lock(&context.allocator).allocate(&AllocationCreateDesc {
            name: "",
            // Through an address, an access must be aligned to its own size.
            requirements: needs.alignment(needs.alignment.max(BUFFER_MULTIPLE as u64)),
            location: if place == Place::Device { MemoryLocation::GpuOnly } else { MemoryLocation::GpuToCpu },
            linear: true,
            allocation_scheme: AllocationScheme::GpuAllocatorManaged,
        });
        let key = Key { place, bytes, id: unique_id() };
        let mut buffer = Buffer { key, handle, allocation: allocation.map_err(allocation_error)?, address: None };
        let Buffer { handle, allocation, .. } = &buffer;
        // SAFETY: the allocation meets the buffer's requirements, and lives as long as the buffer.
        let bound = unsafe { device.bind_buffer_memory(handle.raw, allocation.memory(), allocation.offset()) };
        context.check(bound, "binding memory")?;
        let info = vk::BufferDeviceAddressInfo::default().buffer(handle.raw);
        // SAFETY: the feature is enabled, and the buffer has the usage and is bound.
        buffer.address = has_address.then(|| unsafe { device.get_buffer_device_address(&info) });
        Ok(buffer)
    }

    fn is_for_host(&self) -> bool {
        let fast = vk::MemoryPropertyFlags::HOST_COHERENT | vk::MemoryPropertyFlags::HOST_CACHED;
        self.key.place == Place::Host || self.allocation.memory_properties().contains(fast)
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let freed = lock(&self.handle.context.allocator).free(std::mem::take(&mut self.allocation));
        freed.expect("the allocation came from this allocator");
    }
}

pub(crate) struct Pool {
    context: Arc<Context>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// In the order of their keys, each with the time at which it came back. A tree would allocate as they come and go.
    idle: Vec<(u64, Arc<Buffer>)>,
    clock: u64,
    usage: MemoryUse,
    peak_used_bytes: u64,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Arc<Pool> {
        Arc::new(Pool { context, state: Mutex::default() })
    }

    /// Lends a buffer with unspecified contents. `bytes` is positive, and within the device's limit.
    pub fn take(self: &Arc<Self>, place: Place, bytes: u64) -> Result<Memory> {
        let class = size_class(bytes).min(self.context.physical.info.limits.buffer_bytes).max(bytes);
        let mut state = lock(&self.state);
        let first = state.idle.get(state.place_of(Key { place, bytes: class, id: 0 })).map(|(_, buffer)| buffer.key);
        let buffer = match first.filter(|key| (key.place, key.bytes) == (place, class)) {
            Some(key) => state.remove(key),
            None => Arc::new(self.create(&mut state, place, class)?),
        };
        state.usage.used_bytes += class;
        state.peak_used_bytes = state.peak_used_bytes.max(state.usage.used_bytes);
        let span = Span { id: buffer.key.id, buffer: buffer.handle.raw, offset: 0, bytes, address: buffer.address };
        Ok(Memory { span, loan: Some((buffer, self.clone())) })
    }

    fn create(&self, state: &mut State, place: Place, bytes: u64) -> Result<Buffer> {
        let room = self.context.physical.info.limits.total_bytes.saturating_sub(state.usage.used_bytes + bytes);
        state.shrink_to(room.min(state.peak_used_bytes + SPARE_BYTES));
        let mut created = Buffer::new(&self.context, place, bytes);
        if matches!(created, Err(Error::OutOfMemory(_))) && !state.idle.is_empty() {
            state.shrink_to(0);
            created = Buffer::new(&self.context, place, bytes);
        }
        if let Err(Error::OutOfMemory(action)) = &mut created {
            *action = self.describe_request(state, place, bytes);
        }
        state.usage.allocations += u64::from(created.is_ok());
        created
    }

    /// A call that fits the device can still be refused, since other arrays and other programs hold memory too.
    fn describe_request(&self, state: &State, place: Place, bytes: u64) -> String {
        let Physical { allocation_bytes, info, .. } = &self.context.physical;
        let (held, total) = (state.usage.used_bytes, info.limits.total_bytes);
        match place {
            Place::Host => format!("allocating {bytes} bytes on the host for transfers"),
            _ if bytes > *allocation_bytes => {
                format!("allocating {bytes} bytes, where the driver promises only {allocation_bytes} in one piece")
            }
            _ => format!("allocating {bytes} bytes, with {held} of the device's {total} held by this process"),
        }
    }

    fn give_back(&self, buffer: Arc<Buffer>) {
        let state = &mut *lock(&self.state);
        if Arc::strong_count(&buffer) > 1 {
            // Under the lock, so that of two holders that let go at once, one finds itself the last.
            return drop(buffer);
        }
        state.usage.used_bytes -= buffer.key.bytes;
        state.usage.idle_bytes += buffer.key.bytes;
        state.clock += 1;
        state.idle.insert(state.place_of(buffer.key), (state.clock, buffer));
    }

    pub fn trim(&self) {
        let mut state = lock(&self.state);
        state.shrink_to(0);
        state.peak_used_bytes = state.usage.used_bytes;
    }

    pub fn usage(&self) -> MemoryUse {
        lock(&self.state).usage
    }
}

impl State {
    fn place_of(&self, key: Key) -> usize {
        self.idle.partition_point(|(_, buffer)| buffer.key < key)
    }

    fn remove(&mut self, key: Key) -> Arc<Buffer> {
        self.usage.idle_bytes -= key.bytes;
        self.idle.remove(self.place_of(key)).1
    }

    fn shrink_to(&mut self, idle_bytes: u64) {
        if self.usage.idle_bytes <= idle_bytes && self.idle.len() <= SPARE_BUFFERS {
            return;
        }
        let mut by_age: Vec<(u64, Key)> = self.idle.iter().map(|(time, buffer)| (*time, buffer.key)).collect();
        by_age.sort_unstable();
        for (_, key) in by_age {
            if self.usage.idle_bytes > idle_bytes || self.idle.len() > SPARE_BUFFERS {
                self.remove(key);
            }
        }
    }
}

/// Rounds up by at most an eighth, so that arrays of nearly one size share buffers.
fn size_class(bytes: u64) -> u64 {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(256, 16 << 20))
}
