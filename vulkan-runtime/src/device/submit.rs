//! Submits batches and waits for them, reusing a command buffer that already holds the same batch.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ash::prelude::VkResult;
use ash::vk;

use super::context::{Context, Owned, lock};
use super::record::{Batch, Pipelines, Receipt, Recorder};
use super::{Device, DeviceKind, Memory};
use crate::Result;
use crate::scratch::Scratch;

/// How many recordings a device keeps.
const IDLE_FRAMES: usize = 32;
/// Polling sees a short call end sooner than a blocking wait wakes up.
const POLL: Duration = Duration::from_millis(1);
/// A software device needs the processor for itself.
const SOFTWARE_POLL: Duration = Duration::from_micros(100);

/// A command buffer with a pool of its own, so that threads record without a lock.
pub(super) struct Frame {
    pool: Owned<vk::CommandPool>,
    buffer: vk::CommandBuffer,
    fence: Owned<vk::Fence>,
    recorder: Recorder,
    /// What the command buffer holds.
    batch: Batch,
}

impl Frame {
    fn new(device: &Device) -> Result<Frame> {
        const ACTION: &str = "creating a command buffer";
        let context = device.context();
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(context.physical.queue_family);
        // SAFETY: the family is that of the device's queue, and the new pool is ours alone.
        let (pool, buffers, fence) = unsafe {
            let pool = context.own(context.raw().create_command_pool(&info, None), ACTION)?;
            let info = vk::CommandBufferAllocateInfo::default().command_pool(pool.raw).command_buffer_count(1);
            let buffers = context.check(context.raw().allocate_command_buffers(&info), ACTION)?;
            (pool, buffers, context.own(context.raw().create_fence(&Default::default(), None), ACTION)?)
        };
        Ok(Frame { pool, buffer: buffers[0], fence, recorder: device.recorder()?, batch: Batch::default() })
    }

    /// # Safety
    /// As for [`Device::submit`].
    unsafe fn record(mut self, batch: Batch, pipelines: &Pipelines) -> Result<Frame> {
        const ACTION: &str = "recording commands";
        let context = &self.pool.context;
        // SAFETY: a frame is pending only while a submission owns it.
        unsafe {
            context.check(context.raw().reset_command_pool(self.pool.raw, Default::default()), ACTION)?;
            context.check(context.raw().begin_command_buffer(self.buffer, &Default::default()), ACTION)?;
            self.recorder.record(self.buffer, &batch, pipelines)?;
            context.check(context.raw().end_command_buffer(self.buffer), ACTION)?;
        }
        Ok(Frame { batch, ..self })
    }
}

/// Work that the device may still be doing, and all that it uses. Dropping it waits.
pub(crate) struct Submission {
    frame: Option<Frame>,
    device: Device,
    _uses: (Scratch<Memory>, Option<Arc<Pipelines>>),
}

impl Device {
    /// # Safety
    /// `memory` must hold every span of the batch. The batch must come from the tracer or stay within its spans, and
    /// the pipelines that it dispatches must exist.
    pub(crate) unsafe fn submit(
        &self,
        batch: Batch,
        memory: Scratch<Memory>,
        pipelines: Option<Arc<Pipelines>>,
    ) -> Result<Submission> {
        let context = self.context();
        context.ensure_alive()?;
        let mut idle = lock(&self.shared.frames);
        let mut frame = if let Some(place) = idle.iter().rposition(|frame| frame.batch == batch) {
            let frame = idle.remove(place);
            drop(idle);
            frame
        } else {
            let oldest = (idle.len() >= IDLE_FRAMES).then(|| idle.remove(0));
            drop(idle);
            let frame = oldest.map_or_else(|| Frame::new(self), Ok)?;
            // SAFETY: the caller promises it.
            unsafe { frame.record(batch, pipelines.as_deref().unwrap_or(&Vec::new())) }?
        };
        frame.recorder.clear_receipt();
        let buffers = [frame.buffer];
        let submits = [vk::SubmitInfo::default().command_buffers(&buffers)];
        // SAFETY: the frame is not pending. Ids are never reused, so a recording of an equal batch names only buffers
        // and pipelines that are still alive, and the submission keeps them so. The queue is locked.
        let submitted = unsafe {
            let reset = context.raw().reset_fences(&[frame.fence.raw]);
            reset.and_then(|()| context.raw().queue_submit(*lock(&context.queue), &submits, frame.fence.raw))
        };
        context.check(submitted.inspect_err(|_| drain(context)), "submitting work")?;
        Ok(Submission { frame: Some(frame), device: self.clone(), _uses: (memory, pipelines) })
    }
}

impl Submission {
    /// Whether [`Submission::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        // SAFETY: the fence is of this device.
        let status = |frame: &Frame| unsafe { self.device.context().raw().get_fence_status(frame.fence.raw) };
        self.frame.as_ref().is_none_or(|frame| status(frame) != Ok(false))
    }

    pub fn wait(mut self) -> Result<Receipt> {
        self.finish()
    }

    fn finish(&mut self) -> Result<Receipt> {
        let Some(frame) = self.frame.take() else { return Ok(Receipt::default()) };
        let context = self.device.context();
        context.check(wait_for(&frame.fence).inspect_err(|_| drain(context)), "waiting for the device")?;
        let receipt = frame.recorder.read_receipt(&frame.batch)?;
        let receipt = context.check(receipt.ok_or(vk::Result::ERROR_DEVICE_LOST), "waiting for the device")?;
        context.ensure_alive()?;
        lock(&self.device.shared.frames).push(frame);
        Ok(receipt)
    }
}

impl Drop for Submission {
    fn drop(&mut self) {
        // Nobody wants the outcome, and a lost device is remembered.
        let _ = self.finish();
    }
}

fn wait_for(Owned { raw: fence, context }: &Owned<vk::Fence>) -> VkResult<()> {
    let is_software = context.physical.info.kind == DeviceKind::Software;
    let deadline = Instant::now() + if is_software { SOFTWARE_POLL } else { POLL };
    // SAFETY: the fence is of this device, and was submitted.
    unsafe {
        while !context.raw().get_fence_status(*fence)? {
            if Instant::now() > deadline {
                return context.raw().wait_for_fences(&[*fence], true, u64::MAX);
            } else if is_software {
                std::thread::yield_now();
            }
        }
    }
    Ok(())
}

/// After a failed submit or wait the work may still be running, and its memory is about to be freed.
fn drain(context: &Context) {
    // SAFETY: the queue is locked.
    let _ = context.check(unsafe { context.raw().queue_wait_idle(*lock(&context.queue)) }, "waiting for the device");
}
