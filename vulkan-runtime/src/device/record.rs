//! Writes a batch of commands into a command buffer.
//!
//! Each recording ends by filling a receipt that the host reads: the status, a fetched value, and last a mark, since
//! waiting on a lost device may report success.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ash::vk;

use super::context::{Context, Owned};
use super::memory::{Memory, Place, Pool, Span};
use super::pipeline::{Pipeline, descriptor_type};
use crate::Result;
use crate::array::little_endian;
use crate::plan::{Access, GRID_WIDTH, STATUS_WORDS, UNIFORM_BYTES};
use crate::scratch::Scratch;
use crate::trace::{Barrier, Command, Slot, Stages, place_barriers};

const FETCHED_AT: usize = (4 * STATUS_WORDS).next_multiple_of(8);
const MARK_AT: usize = FETCHED_AT + 8;
const MARK: u32 = u32::from_le_bytes(*b"done");
/// The most bytes that one `vkCmdUpdateBuffer` takes.
const UPDATE_BYTES: usize = 65_536;
/// Rows are copied this many to a command, to bound the memory that describes them.
const REGIONS_PER_COPY: usize = 4096;

/// The pipelines of a plan's kernels, each created before its first dispatch.
pub(crate) type Pipelines = Vec<OnceLock<Pipeline>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Timing {
    #[default]
    None,
    /// A timestamp before the first command and one after the last.
    Whole,
    /// Commands run one at a time, with a timestamp before the first and after each.
    EachCommand,
}

/// All that decides what a recording holds, so that equal batches can share one.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Batch {
    /// Tells apart the programs whose kernels the commands name.
    pub program: u64,
    /// By slot.
    pub spans: Scratch<Option<Span>>,
    pub status: Option<Slot>,
    pub fetch: Option<Slot>,
    pub timing: Timing,
    pub commands: Scratch<Command>,
}

impl Batch {
    pub fn new(commands: Scratch<Command>, spans: Scratch<Option<Span>>) -> Batch {
        Batch { program: 0, spans, status: None, fetch: None, timing: Timing::None, commands }
    }

    fn span(&self, slot: Slot) -> Span {
        self.spans[slot.index()].expect("each slot in use has memory")
    }

    fn timestamps(&self) -> u32 {
        match self.timing {
            Timing::None => 0,
            Timing::Whole => 2,
            Timing::EachCommand => self.commands.len() as u32 + 1,
        }
    }
}

/// What a finished batch tells the host. Parts that the batch did not ask for are zero.
#[derive(Default)]
pub(crate) struct Receipt {
    pub status: [u32; STATUS_WORDS],
    pub fetched: u64,
    pub ticks: Vec<u64>,
}

/// The objects that one recording needs, which a later recording may take over.
pub(crate) struct Recorder {
    context: Arc<Context>,
    receipt: Memory,
    /// With the number of sets, and of descriptors of each type, that it has room for.
    descriptors: Option<(Owned<vk::DescriptorPool>, u32)>,
    queries: Option<Owned<vk::QueryPool>>,
}

impl Recorder {
    pub fn new(context: &Arc<Context>, pool: &Arc<Pool>) -> Result<Recorder> {
        let receipt = pool.take(Place::Host, MARK_AT as u64 + 4)?;
        Ok(Recorder { context: context.clone(), receipt, descriptors: None, queries: None })
    }

    /// Call this before each run of the recording.
    pub fn clear_receipt(&mut self) {
        self.receipt.mapped_mut().expect("host memory is mapped").fill(0);
    }

    /// Gives `None` if the batch did not run to its end. It must not be running.
    pub fn read_receipt(&self, batch: &Batch) -> Result<Option<Receipt>> {
        let bytes = self.receipt.mapped().expect("host memory is mapped");
        let word = |offset: usize| little_endian(&bytes[offset..][..4]) as u32;
        if word(MARK_AT) != MARK {
            return Ok(None);
        }
        let mut ticks = vec![0; batch.timestamps() as usize];
        if let Some(queries) = &self.queries {
            let flags = vk::QueryResultFlags::TYPE_64 | vk::QueryResultFlags::WAIT;
            // SAFETY: the batch has finished, and wrote each of these queries.
            let read = unsafe { self.context.raw().get_query_pool_results(queries.raw, 0, &mut ticks, flags) };
            self.context.check(read, "reading timestamps")?;
        }
        let status = std::array::from_fn(|place| word(4 * place));
        Ok(Some(Receipt { status, fetched: little_endian(&bytes[FETCHED_AT..][..8]), ticks }))
    }

    /// Whatever is submitted to the same queue after this recording is ordered after its commands.
    ///
    /// # Safety
    /// `buffer` must be recording on this device, and no earlier recording of this recorder may be pending. The batch
    /// must come from the tracer or stay within its spans, and the pipelines that it dispatches must exist.
    pub unsafe fn record(&mut self, buffer: vk::CommandBuffer, batch: &Batch, pipelines: &Pipelines) -> Result<()> {
        let pipeline = |kernel: u32| pipelines[kernel as usize].get().expect("pipelines are created before recording");
        // SAFETY: no earlier recording is pending.
        let sets = unsafe { self.write_descriptors(batch, pipeline) }?;
        self.queries = self.create_queries(batch.timestamps())?;
        let encoder = Encoder { device: self.context.raw(), buffer, batch };
        let queries = self.queries.as_ref().map(|queries| queries.raw);
        let one_at_a_time = batch.timing == Timing::EachCommand;
        let barriers = place_barriers(&batch.commands, batch.spans.len());
        // SAFETY: the caller promises what the commands need, and the query pool has a query for each timestamp.
        unsafe {
            if let Some(queries) = queries {
                encoder.device.cmd_reset_query_pool(buffer, queries, 0, batch.timestamps());
            }
            encoder.timestamp(queries, 0);
            for (place, (command, barrier)) in batch.commands.iter().zip(barriers).enumerate() {
                if let Some(Barrier { from, to }) = barrier {
                    encoder.barrier(from.into(), to.into());
                } else if one_at_a_time && place > 0 {
                    encoder.barrier(Stages::BOTH.into(), Stages::BOTH.into());
                }
                encoder.command(command, sets[place], pipeline);
                encoder.timestamp(queries.filter(|_| one_at_a_time), place as u32 + 1);
            }
            encoder.timestamp(queries.filter(|_| !one_at_a_time), 1);
            encoder.fill_receipt(self.receipt.span.buffer);
        }
        Ok(())
    }

    fn create_queries(&self, count: u32) -> Result<Option<Owned<vk::QueryPool>>> {
        let info = vk::QueryPoolCreateInfo::default().query_type(vk::QueryType::TIMESTAMP).query_count(count);
        // SAFETY: the count is positive.
        let create = || self.context.own(unsafe { self.context.raw().create_query_pool(&info, None) }, "timing a call");
        (count > 0).then(create).transpose()
    }

    /// Gives the set of each command that binds buffers. Equal bindings share one, as they do in a host loop.
    ///
    /// # Safety
    /// No earlier recording of this recorder may be pending.
    unsafe fn write_descriptors<'a>(
        &mut self,
        batch: &Batch,
        pipeline: impl Fn(u32) -> &'a Pipeline,
    ) -> Result<Vec<Option<vk::DescriptorSet>>> {
        let (mut places, mut distinct) = (HashMap::new(), Vec::new());
        let place_of = |command| match command {
            &Command::Dispatch { kernel, ref bindings, .. } if !bindings.is_empty() => {
                Some(*places.entry((kernel, bindings)).or_insert_with_key(|key| {
                    distinct.push(*key);
                    distinct.len() - 1
                }))
            }
            _ => None,
        };
        let places: Vec<Option<usize>> = batch.commands.iter().map(place_of).collect();
        if distinct.is_empty() {
            return Ok(vec![None; places.len()]);
        }
        // SAFETY: no earlier recording is pending.
        let pool =
            unsafe { self.empty_descriptor_pool(distinct.iter().map(|(_, bindings)| bindings.len() as u32).sum()) }?;
        let device = self.context.raw();
        let layouts: Vec<_> = distinct.iter().map(|&(kernel, _)| pipeline(kernel).set_layout.raw).collect();
        let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(pool).set_layouts(&layouts);
        // SAFETY: the pool is ours alone, and the layouts are alive.
        let sets = self.context.check(unsafe { device.allocate_descriptor_sets(&info) }, "binding buffers")?;
        for (&set, &(kernel, bindings)) in sets.iter().zip(&distinct) {
            let describe = |&(slot, access): &(Slot, Access)| {
                let Span { buffer, offset, bytes, .. } = batch.span(slot);
                let range = if access == Access::Uniform { bytes.min(UNIFORM_BYTES as u64) } else { bytes };
                (descriptor_type(access), [vk::DescriptorBufferInfo { buffer, offset, range }])
            };
            let buffers: Vec<_> = bindings.iter().map(describe).collect();
            let write = vk::WriteDescriptorSet::default().dst_set(set);
            let writes = (0..)
                .zip(&buffers)
                .filter(|&(at, _)| pipeline(kernel).has_descriptor(bindings[at as usize].1))
                .map(|(at, (ty, info))| write.dst_binding(at).descriptor_type(*ty).buffer_info(info));
            let writes: Vec<_> = writes.collect();
            // SAFETY: the set is new, and each span is aligned and within the range of its type.
            unsafe { device.update_descriptor_sets(&writes, &[]) };
        }
        Ok(places.into_iter().map(|place| Some(sets[place?])).collect())
    }

    /// # Safety
    /// No earlier recording of this recorder may be pending.
    unsafe fn empty_descriptor_pool(&mut self, descriptors: u32) -> Result<vk::DescriptorPool> {
        let device = self.context.raw();
        if let Some((pool, _)) = self.descriptors.as_ref().filter(|(_, room)| *room >= descriptors) {
            // SAFETY: nothing pending uses the pool's sets.
            let reset = unsafe { device.reset_descriptor_pool(pool.raw, Default::default()) };
            return self.context.check(reset, "binding buffers").map(|()| pool.raw);
        }
        let room = descriptors.next_power_of_two();
        let size = |access| vk::DescriptorPoolSize { ty: descriptor_type(access), descriptor_count: room };
        let sizes = [Access::Read, Access::Uniform].map(size);
        let info = vk::DescriptorPoolCreateInfo::default().max_sets(room).pool_sizes(&sizes);
        // SAFETY: the counts are positive.
        let pool = self.context.own(unsafe { device.create_descriptor_pool(&info, None) }, "binding buffers")?;
        Ok(self.descriptors.insert((pool, room)).0.raw)
    }
}

/// One side of a barrier.
#[derive(Clone, Copy)]
pub(crate) struct Scope(vk::PipelineStageFlags, vk::AccessFlags);

impl Scope {
    const HOST: Scope = Scope(vk::PipelineStageFlags::HOST, vk::AccessFlags::HOST_READ);
    pub const EVERYTHING: Scope = Scope(
        vk::PipelineStageFlags::ALL_COMMANDS,
        vk::AccessFlags::from_raw(vk::AccessFlags::MEMORY_READ.as_raw() | vk::AccessFlags::MEMORY_WRITE.as_raw()),
    );
}

impl From<Stages> for Scope {
    fn from(stages: Stages) -> Scope {
        let mut scope = Scope(Default::default(), Default::default());
        if stages.compute {
            scope.0 |= vk::PipelineStageFlags::COMPUTE_SHADER;
            scope.1 |= vk::AccessFlags::SHADER_READ | vk::AccessFlags::UNIFORM_READ | vk::AccessFlags::SHADER_WRITE;
        }
        if stages.transfer {
            scope.0 |= vk::PipelineStageFlags::TRANSFER;
            scope.1 |= vk::AccessFlags::TRANSFER_READ | vk::AccessFlags::TRANSFER_WRITE;
        }
        scope
    }
}

/// Each method is safe to call under the conditions of [`Recorder::record`].
pub(crate) struct Encoder<'a> {
    pub device: &'a ash::Device,
    pub buffer: vk::CommandBuffer,
    pub batch: &'a Batch,
}

impl Encoder<'_> {
    pub unsafe fn barrier(&self, from: Scope, to: Scope) {
        let memory = [vk::MemoryBarrier::default().src_access_mask(from.1).dst_access_mask(to.1)];
        // SAFETY: each scope's accesses are those of its stages.
        unsafe { self.device.cmd_pipeline_barrier(self.buffer, from.0, to.0, Default::default(), &memory, &[], &[]) }
    }

    unsafe fn timestamp(&self, queries: Option<vk::QueryPool>, query: u32) {
        if let Some(queries) = queries {
            // SAFETY: the query was reset, and only a queue that has timestamps is timed.
            unsafe {
                self.device.cmd_write_timestamp(self.buffer, vk::PipelineStageFlags::BOTTOM_OF_PIPE, queries, query)
            }
        }
    }

    unsafe fn command<'a>(
        &self,
        command: &Command,
        set: Option<vk::DescriptorSet>,
        pipeline: impl Fn(u32) -> &'a Pipeline,
    ) {
        let Encoder { device, buffer, batch } = *self;
        match command {
            // SAFETY: the set and the constants match the pipeline's layout, and every device allows this grid.
            Command::Dispatch { kernel, groups, bindings, constants } => unsafe {
                let (pipeline, point) = (pipeline(*kernel), vk::PipelineBindPoint::COMPUTE);
                let (Pipeline { handle, layout, .. }, mut constants) = (pipeline, constants.clone());
                for &(slot, _) in bindings.iter().filter(|&&(_, access)| !pipeline.has_descriptor(access)) {
                    let address = batch.span(slot).address.expect("a buffer without an address was copied");
                    constants.extend([address as u32, (address >> 32) as u32]);
                }
                device.cmd_bind_pipeline(buffer, point, handle.raw);
                if let Some(set) = set {
                    device.cmd_bind_descriptor_sets(buffer, point, layout.raw, 0, &[set], &[]);
                }
                if !constants.is_empty() {
                    let bytes = bytemuck::cast_slice(&constants);
                    device.cmd_push_constants(buffer, layout.raw, vk::ShaderStageFlags::COMPUTE, 0, bytes);
                }
                device.cmd_dispatch(buffer, GRID_WIDTH.min(*groups), groups.div_ceil(GRID_WIDTH), 1);
            },
            Command::Copy { to, from, rows, row_bytes } => {
                let (target, source) = (batch.span(to.slot), batch.span(from.slot));
                let region = |row: u64| vk::BufferCopy {
                    src_offset: source.offset + from.offset + row * from.pitch,
                    dst_offset: target.offset + to.offset + row * to.pitch,
                    size: *row_bytes,
                };
                for first in (0..*rows).step_by(REGIONS_PER_COPY) {
                    let regions: Vec<_> = (first..*rows).take(REGIONS_PER_COPY).map(region).collect();
                    // SAFETY: the regions are not empty, lie within the spans, and do not overlap.
                    unsafe { device.cmd_copy_buffer(buffer, source.buffer, target.buffer, &regions) }
                }
            }
            Command::Upload { to, words } => {
                let target = batch.span(*to);
                let chunks = bytemuck::cast_slice::<u32, u8>(words).chunks(UPDATE_BYTES);
                for (offset, chunk) in (target.offset..).step_by(UPDATE_BYTES).zip(chunks) {
                    // SAFETY: the chunk is whole words, at an aligned offset within the span.
                    unsafe { device.cmd_update_buffer(buffer, target.buffer, offset, chunk) }
                }
            }
        }
    }

    unsafe fn fill_receipt(&self, receipt: vk::Buffer) {
        let parts = [(self.batch.status, 0, 4 * STATUS_WORDS), (self.batch.fetch, FETCHED_AT, 8)];
        // SAFETY: the status buffer holds its words, any buffer holds eight bytes, and the receipt has room for both.
        unsafe {
            self.barrier(Stages::BOTH.into(), Stages::BOTH.into());
            for (slot, at, bytes) in parts {
                let Some(source) = slot.map(|slot| self.batch.span(slot)) else { continue };
                let region = vk::BufferCopy { src_offset: source.offset, dst_offset: at as u64, size: bytes as u64 };
                self.device.cmd_copy_buffer(self.buffer, source.buffer, receipt, &[region]);
            }
            self.device.cmd_fill_buffer(self.buffer, receipt, MARK_AT as u64, 4, MARK);
            self.barrier(Stages::BOTH.into(), Scope::HOST);
        }
    }
}
