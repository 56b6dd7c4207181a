//! Arrays as a device stores them: bytes, with padding.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use tine_vulkan::Array;
use tine_vulkan::plan::{BUFFER_MULTIPLE, ROW_MULTIPLE};

use super::Input;
use super::decode::Register;
use super::fault::Cause;
use super::races::History;
use crate::ir::{ArrayDecl, Scalar};
use crate::source::Span;

/// A *place* counts elements from the start of the bytes. A *rank* counts them as if there were no padding.
#[derive(Default)]
pub(super) struct Buffer<'a> {
    pub name: Option<Arc<str>>,
    pub span: Span,
    pub space: Space,
    ty: Option<Scalar>,
    /// Of one element, in bytes.
    pub width: usize,
    lengths: Vec<usize>,
    stored_lengths: Vec<usize>,
    /// Each `pitch` places hold `run` elements and then padding.
    run: usize,
    pitch: usize,
    place_count: usize,
    /// Borrowed only for an input, which is never written.
    pub bytes: Cow<'a, [u8]>,
    /// In the checked mode, one for each place of an array that may be written.
    pub histories: Vec<History>,
    /// For a shared array, the group for which it was last declared.
    pub group: u64,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Space {
    #[default]
    Global,
    Shared,
    Private,
}

impl<'a> Buffer<'a> {
    /// Gives the buffer a shape and unspecified contents. It keeps its memory if the shape is the one that it had.
    pub fn declare(
        &mut self,
        array: &ArrayDecl,
        ty: Scalar,
        lengths: &[Register],
        registers: &[u64],
    ) -> Result<(), Cause> {
        let lengths = lengths.iter().map(|&length| (registers[length as usize] as i32).max(0) as usize);
        if self.ty.is_some() && lengths.clone().eq(self.lengths.iter().copied()) {
            return Ok(());
        }
        (self.name, self.ty, self.width) = (Some(array.name.clone()), Some(ty), ty.bytes());
        self.lengths = lengths.collect();
        self.stored_lengths.clone_from(&self.lengths);
        let axis = array.padded_axis.map_or(0, usize::from);
        if array.padded_axis.is_some() {
            self.stored_lengths[axis] = self.lengths[axis].next_multiple_of(ROW_MULTIPLE);
        }
        let product = |lengths: &[usize]| lengths.iter().fold(1, |all: usize, &length| all.saturating_mul(length));
        (self.run, self.pitch) = (product(&self.lengths[axis..]), product(&self.stored_lengths[axis..]));
        self.place_count = product(&self.stored_lengths);

        // The old memory goes first. The new is zeroed by the system, so pages that are never touched cost nothing.
        self.bytes = Cow::default();
        let bytes = self.place_count.saturating_mul(self.width).max(1).checked_next_multiple_of(BUFFER_MULTIPLE);
        let bytes = bytes.and_then(|bytes| bytemuck::allocation::try_zeroed_vec(bytes).ok());
        self.bytes = bytes.ok_or_else(|| self.too_large())?.into();
        Ok(())
    }

    pub fn too_large(&self) -> Cause {
        let bytes = self.stored_lengths.iter().fold(self.width as u128, |all, &by| all.saturating_mul(by as u128));
        Cause::TooLarge { array: self.name(), bytes }
    }

    pub fn name(&self) -> Arc<str> {
        self.name.clone().unwrap_or_default()
    }

    pub fn lengths(&self) -> &[usize] {
        &self.lengths
    }

    pub fn place_count(&self) -> usize {
        self.place_count
    }

    /// The elements of a sub-array that this many indices select.
    pub fn element_count(&self, indexed: usize) -> usize {
        self.lengths[indexed..].iter().fold(1, |all, &length| all.saturating_mul(length))
    }

    pub fn is_padding(&self, place: usize) -> bool {
        place >= self.place_count || self.run < self.pitch && place % self.pitch >= self.run
    }

    /// The place of an element, which may be padding.
    #[inline]
    pub fn place(&self, indices: &[Register], registers: &[u64]) -> Option<usize> {
        locate(&self.stored_lengths, indices, registers)
    }

    /// The rank of the first element of a sub-array.
    pub fn first_rank(&self, indices: &[Register], registers: &[u64]) -> Option<usize> {
        Some(locate(&self.lengths, indices, registers)?.saturating_mul(self.element_count(indices.len())))
    }

    #[cold]
    pub fn out_of_range(&self, indices: &[Register], registers: &[u64]) -> Cause {
        let indices = indices.iter().map(|&index| registers[index as usize] as i32).collect();
        Cause::OutOfRange { array: self.name(), indices, lengths: self.lengths.clone() }
    }

    /// The places of as many as lie together of the `count` elements from this rank on.
    pub fn stretch(&self, rank: usize, count: usize) -> Range<usize> {
        let start = rank / self.run * self.pitch + rank % self.run;
        start..start + count.min(self.run - rank % self.run)
    }

    /// The places of all elements, in order.
    pub fn rows(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let run = self.run;
        (0..self.place_count).step_by(self.pitch.max(1)).map(move |start| start..start + run)
    }

    pub fn bytes_of(&self, places: Range<usize>) -> Range<usize> {
        places.start * self.width..places.end * self.width
    }

    #[inline]
    pub fn read(&self, byte: usize, width: usize) -> u64 {
        #[inline]
        fn word<const N: usize>(bytes: &[u8]) -> [u8; N] {
            *bytes.first_chunk().expect("the access is in range")
        }
        let bytes = &self.bytes[byte..];
        match width {
            4 => u32::from_le_bytes(word(bytes)).into(),
            1 => bytes[0].into(),
            2 => u16::from_le_bytes(word(bytes)).into(),
            _ => u64::from_le_bytes(word(bytes)),
        }
    }

    #[inline]
    pub fn write(&mut self, byte: usize, width: usize, bits: u64) {
        let (to, from) = (&mut self.bytes.to_mut()[byte..], bits.to_le_bytes());
        // With constant lengths, each copy is one instruction.
        match width {
            4 => to[..4].copy_from_slice(&from[..4]),
            1 => to[0] = from[0],
            2 => to[..2].copy_from_slice(&from[..2]),
            _ => to[..8].copy_from_slice(&from),
        }
    }

    pub fn fill(&mut self, bits: u64) {
        let pattern: [u8; BUFFER_MULTIPLE] = std::array::from_fn(|byte| bits.to_le_bytes()[byte % self.width]);
        self.bytes.to_mut().as_chunks_mut().0.fill(pattern);
    }

    /// Fills the bytes with what no program should rely on.
    pub fn scramble(&mut self, seed: u64) {
        let mask = if self.ty == Some(Scalar::Bool) { 0x0101_0101_0101_0101 } else { u64::MAX };
        for (salt, word) in self.bytes.to_mut().as_chunks_mut().0.iter_mut().enumerate() {
            *word = (super::order::noise(seed, salt as u64) & mask).to_le_bytes();
        }
    }

    /// Takes a dense array's elements in place of its own, if it has no padding.
    pub fn borrow_contents(&mut self, array: Input<'a>) -> Result<(), Cause> {
        if self.run != self.pitch {
            return self.set_contents(array);
        }
        self.check_contents(array)?;
        self.bytes = array.bytes.into();
        Ok(())
    }

    fn check_contents(&self, Input { scalar, bytes }: Input) -> Result<(), Cause> {
        if Some(scalar) == self.ty && bytes.len() == self.element_count(0) * self.width {
            return Ok(());
        }
        let (name, count) = (self.name(), bytes.len() / scalar.bytes());
        Err(Cause::Arguments(format!("`{name}` cannot be {count} values of {scalar} with these sizes")))
    }

    pub fn set_contents(&mut self, array: Input) -> Result<(), Cause> {
        self.check_contents(array)?;
        for (row, from) in self.rows().zip(array.bytes.chunks(self.run.saturating_mul(self.width).max(1))) {
            let row = self.bytes_of(row);
            self.bytes.to_mut()[row].copy_from_slice(from);
        }
        Ok(())
    }

    pub fn into_array(mut self) -> Array {
        let mut end = 0;
        for row in self.rows() {
            let row = self.bytes_of(row);
            if row.start != end {
                self.bytes.to_mut().copy_within(row.clone(), end);
            }
            end += row.len();
        }
        self.bytes.to_mut().truncate(end);
        Array::from_bytes(self.ty.expect("it was declared"), self.lengths, self.bytes.into())
            .expect("the bytes fit the shape")
    }
}

#[inline]
fn locate(lengths: &[usize], indices: &[Register], registers: &[u64]) -> Option<usize> {
    let mut place: usize = 0;
    for (&index, &length) in indices.iter().zip(lengths) {
        // A negative index has 32 bits, and so is past any length.
        let index = registers[index as usize] as usize;
        if index >= length {
            return None;
        }
        place = place.wrapping_mul(length).wrapping_add(index);
    }
    Some(place)
}
