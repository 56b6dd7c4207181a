//! Arrays in a device's memory, and transfers to and from them.

use std::fmt;
use std::ops::Range;

use ash::vk;
use smallvec::SmallVec;

use super::{Batch, Device, Memory, Place, Submission};
use crate::array::dense_bytes;
use crate::layout::{Layout, buffer_bytes};
use crate::plan::{Access, Plan};
use crate::scratch::Scratch;
use crate::trace::{self, Command, Slot};
use crate::{Argument, Array, Element, Error, Result, Scalar};

/// Transfers go through two staging buffers of this size, so that the host and the device copy at once.
const CHUNK_BYTES: u64 = 4 << 20;

/// An array that stays on its device, to go from one call into the next with no transfer.
pub struct DeviceArray {
    pub(crate) device: Device,
    pub(crate) memory: Memory,
    pub(crate) scalar: Scalar,
    pub(crate) shape: SmallVec<usize, 4>,
    pub(crate) layout: Layout,
}

impl DeviceArray {
    pub fn scalar(&self) -> Scalar {
        self.scalar
    }

    /// A vector's lanes are one more trailing axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Copies the array to the host.
    pub fn download(&self) -> Result<Array> {
        let mut bytes = zeroed(dense_bytes(self.scalar, &self.shape))?;
        self.device.read(&self.memory, self.layout, &mut bytes)?;
        Ok(Array::from_bytes(self.scalar, self.shape.to_vec(), bytes).expect("the bytes fill the shape"))
    }

    /// Copies the elements to the host in row-major order. For `bool`, use [`DeviceArray::download`].
    pub fn to_vec<T: Element + bytemuck::Pod>(&self) -> Result<Vec<T>> {
        let mut elements = zeroed(dense_bytes(Scalar::U8, &self.shape))?;
        self.read_into(&mut elements)?;
        Ok(elements)
    }

    /// Copies the elements in row-major order into a slice of the same type and length.
    pub fn read_into<T: Element + bytemuck::Pod>(&self, elements: &mut [T]) -> Result<()> {
        if T::SCALAR != self.scalar || size_of_val(elements) != dense_bytes(self.scalar, &self.shape) {
            let (scalar, length) = (T::SCALAR, elements.len());
            return Err(Error::Argument(format!(
                "cannot read `{self:?}` into a slice of `{scalar}` of length {length}"
            )));
        }
        self.device.read(&self.memory, self.layout, bytemuck::cast_slice_mut(elements))
    }

    /// Whether the plan's kernels can use the array where it lies. An adopted buffer has no address.
    pub(crate) fn is_in_reach_of(&self, plan: &Plan) -> bool {
        self.memory.span.address.is_some() || !plan.kernels.iter().any(|kernel| kernel.is_by_address(Access::Read))
    }
}

impl fmt::Debug for DeviceArray {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{:?}", self.scalar, self.shape)
    }
}

fn zeroed<T: bytemuck::Zeroable>(length: usize) -> Result<Vec<T>> {
    let refusal = |()| Error::OutOfMemory(format!("copying {} bytes to the host", length * size_of::<T>()));
    bytemuck::try_zeroed_vec(length).map_err(refusal)
}

impl Device {
    /// Copies an array to the device, dense. [`crate::Program::upload`] lays it out as one parameter wants it.
    pub fn upload<'a>(&self, array: impl Into<Argument<'a>>) -> Result<DeviceArray> {
        self.upload_as(&array.into(), None, "the array")
    }

    /// Uses part of the caller's buffer as a dense array, with no copy. `range` is aligned for storage and
    /// uniform bindings (256 always is), and holds the array rounded up to a positive multiple of 16 bytes.
    ///
    /// # Safety
    /// The buffer must be of this device and usable on its queue, have memory bound and the `STORAGE_BUFFER`,
    /// `UNIFORM_BUFFER`, `TRANSFER_SRC` and `TRANSFER_DST` usages, and hold `range`. It must outlive the array and
    /// every call that uses it. The caller must order its own accesses with those calls, and no other array of a call
    /// may overlap a result.
    pub unsafe fn adopt_buffer(
        &self,
        buffer: vk::Buffer,
        range: Range<u64>,
        scalar: Scalar,
        shape: &[usize],
    ) -> Result<DeviceArray> {
        let layout = trace::admit(scalar, shape, None, self.info().limits.unbound(), || "the buffer".into())?;
        let (bytes, alignment) = (buffer_bytes(layout.bytes()) as u64, self.context().physical.offset_alignment);
        if !range.start.is_multiple_of(alignment) || range.end.saturating_sub(range.start) < bytes {
            return Err(Error::Argument(format!(
                "a buffer for `{scalar}{shape:?}` needs {bytes} bytes at a multiple of {alignment}, but has {range:?}"
            )));
        }
        let memory = Memory::foreign(buffer, range.start, bytes);
        Ok(DeviceArray { device: self.clone(), memory, scalar, shape: shape.into(), layout })
    }

    pub(crate) fn upload_as(&self, array: &Argument, padded_axis: Option<u8>, what: &str) -> Result<DeviceArray> {
        let layout =
            trace::admit(array.scalar, &array.shape, padded_axis, self.info().limits.unbound(), || what.into())?;
        let bytes = array.bytes().ok_or_else(|| Error::Argument(format!("{what} has no contents on the host")))?;
        let memory = self.write(bytes, layout)?;
        Ok(DeviceArray { device: self.clone(), memory, scalar: array.scalar, shape: array.shape.clone(), layout })
    }

    /// Lays out dense bytes in new device memory. The layout must be within the device's limits.
    pub(crate) fn write(&self, dense: &[u8], layout: Layout) -> Result<Memory> {
        self.context().ensure_alive()?;
        let fill = |target: &mut [u8], range: Range<u64>| {
            layout.runs(range).for_each(|(at, run)| target[at..][..run.len()].copy_from_slice(&dense[run]));
        };
        let mut memory = self.allocate(Place::Device, buffer_bytes(layout.bytes()) as u64)?;
        if let Some(target) = memory.mapped_mut().filter(|_| !self.shared.always_stage) {
            fill(target, 0..layout.bytes() as u64);
            return Ok(memory);
        }
        let mut previous = None;
        for range in chunks(layout) {
            let mut staging = self.allocate(Place::Host, range.end - range.start)?;
            fill(staging.mapped_mut().expect("host memory is mapped"), range.clone());
            let copy = self.start_copy((&memory, range.start), (&staging, 0), range.end - range.start)?;
            previous.replace(copy).map(Submission::wait).transpose()?;
        }
        previous.map(Submission::wait).transpose()?;
        Ok(memory)
    }

    pub(crate) fn read(&self, memory: &Memory, layout: Layout, dense: &mut [u8]) -> Result<()> {
        self.context().ensure_alive()?;
        let mut take = |source: &[u8], range: Range<u64>| {
            layout.runs(range).for_each(|(at, run)| dense[run.clone()].copy_from_slice(&source[at..][..run.len()]));
        };
        if let Some(source) = memory.mapped().filter(|_| !self.shared.always_stage) {
            take(source, 0..layout.bytes() as u64);
            return Ok(());
        }
        let start = |range: Range<u64>| {
            let staging = self.allocate(Place::Host, range.end - range.start)?;
            Ok((self.start_copy((&staging, 0), (memory, range.start), range.end - range.start)?, staging, range))
        };
        let mut copies = chunks(layout).map(start);
        let mut next: Option<Result<_>> = copies.next();
        while let Some((copy, staging, range)) = next.transpose()? {
            next = copies.next();
            copy.wait()?;
            take(staging.mapped().expect("host memory is mapped"), range);
        }
        Ok(())
    }

    fn start_copy(&self, to: (&Memory, u64), from: (&Memory, u64), bytes: u64) -> Result<Submission> {
        assert!(to.1 + bytes <= to.0.span.bytes && from.1 + bytes <= from.0.span.bytes);
        let commands = Scratch::from_iter([Command::copy((Slot(0), to.1), (Slot(1), from.1), bytes)]);
        let batch = Batch::new(commands, Scratch::from_iter([Some(to.0.span), Some(from.0.span)]));
        // SAFETY: the copy was just found to stay within the two spans, whose memory is given.
        unsafe { self.submit(batch, Scratch::from_iter([to.0.clone(), from.0.clone()]), None) }
    }
}

fn chunks(layout: Layout) -> impl Iterator<Item = Range<u64>> {
    let bytes = layout.bytes() as u64;
    (0..bytes).step_by(CHUNK_BYTES as usize).map(move |start| start..bytes.min(start + CHUNK_BYTES))
}
