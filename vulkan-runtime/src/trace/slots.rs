//! Gives each allocation of a call a slot, and reuses the slots that no name holds.

use super::Slot;
use crate::layout::buffer_bytes;
use crate::scratch::Scratch;
use crate::{Error, Result};

/// What a refusal calls [`MemoryLimits::binding_bytes`], where the device could hold the array by address.
const BINDING_LIMIT: &str = "the limit for a plan that was not built for large arrays";
/// Free slots that fit no allocation are given up once they pass either of these.
const SPARE_BYTES: u64 = 1 << 30;
const SPARE_SLOTS: usize = 256;

/// What one call may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryLimits {
    /// The bytes of the largest array.
    pub buffer_bytes: u64,
    /// The bytes of the largest array that a kernel can bind. A larger one needs a plan for large arrays.
    pub binding_bytes: u64,
    /// The bytes of the device's memory.
    pub total_bytes: u64,
}

impl MemoryLimits {
    pub(crate) const NONE: MemoryLimits =
        MemoryLimits { buffer_bytes: u64::MAX >> 16, binding_bytes: u64::MAX >> 16, total_bytes: u64::MAX >> 1 };

    /// The limits for arrays that are not bound.
    pub(crate) fn unbound(self) -> MemoryLimits {
        MemoryLimits { binding_bytes: self.buffer_bytes, ..self }
    }

    /// Gives the size of a buffer for `bytes`, or refuses it.
    pub(crate) fn admit(self, bytes: u128, what: impl Fn() -> String) -> Result<u64> {
        let needed = buffer_bytes(bytes);
        within(needed, self.buffer_bytes, "bytes", "the device's limit for one array", &what)?;
        within(needed, self.binding_bytes, "bytes", BINDING_LIMIT, what)
    }
}

impl Error {
    /// Whether a plan for large arrays would get further.
    pub(crate) fn is_past_binding(&self) -> bool {
        matches!(self, Error::TooLarge { limit: BINDING_LIMIT, .. })
    }
}

pub(super) fn within(
    needed: u128,
    available: u64,
    unit: &'static str,
    limit: &'static str,
    what: impl FnOnce() -> String,
) -> Result<u64> {
    if needed > available.into() {
        return Err(Error::TooLarge { what: what(), needed, available, unit, limit });
    }
    Ok(needed as u64)
}

pub(super) struct Slots {
    pub limits: MemoryLimits,
    /// The size of each slot. One that was given up has size 0.
    pub sizes: Scratch<u64>,
    holders: Scratch<u32>,
    /// The slots before this one are the caller's arrays and the plan's tables, which are never written or reused.
    pub constant: usize,
    /// In order, each with its size.
    free: Scratch<(u64, Slot)>,
    free_bytes: u64,
    vacant: Scratch<Slot>,
    held_bytes: u64,
    pub peak_bytes: u64,
}

impl Slots {
    pub fn new(limits: MemoryLimits) -> Slots {
        Slots {
            limits,
            sizes: Scratch::default(),
            holders: Scratch::default(),
            constant: 0,
            free: Scratch::default(),
            free_bytes: 0,
            vacant: Scratch::default(),
            held_bytes: 0,
            peak_bytes: 0,
        }
    }

    /// Takes a free slot that wastes at most half of itself.
    pub fn reuse(&mut self, bytes: u64) -> Option<Slot> {
        let place = self.free.partition_point(|&(size, _)| size < bytes);
        let &(size, slot) = self.free.get(place).filter(|&&(size, _)| size <= 2 * bytes)?;
        self.free.remove(place);
        self.free_bytes -= size;
        self.hold(slot);
        Some(slot)
    }

    /// Whether the free slots should be given up before a slot of this size is added.
    pub fn is_crowded(&self, bytes: u64) -> bool {
        let overfull = self.free_bytes > 0 && self.held_bytes + bytes > self.limits.total_bytes;
        overfull || self.free_bytes > SPARE_BYTES || self.free.len() > SPARE_SLOTS
    }

    pub fn vacate_free(&mut self) -> impl Iterator<Item = Slot> {
        self.held_bytes -= std::mem::take(&mut self.free_bytes);
        self.free.drain(..).map(|(_, slot)| {
            self.sizes[slot.index()] = 0;
            self.vacant.push(slot);
            slot
        })
    }

    pub fn add(&mut self, bytes: u64, what: impl FnOnce() -> String) -> Result<Slot> {
        let needed = u128::from(self.held_bytes) + u128::from(bytes);
        let what = || format!("{}, with the other arrays of the call,", what());
        self.held_bytes = within(needed, self.limits.total_bytes, "bytes", "the device's memory", what)?;
        self.peak_bytes = self.peak_bytes.max(self.held_bytes);
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.sizes.push(0);
            self.holders.push(0);
            Slot(self.sizes.len() as u32 - 1)
        });
        self.sizes[slot.index()] = bytes;
        self.hold(slot);
        Ok(slot)
    }

    pub fn hold(&mut self, slot: Slot) {
        self.holders[slot.index()] += 1;
    }

    pub fn release(&mut self, slot: Slot) {
        self.holders[slot.index()] -= 1;
        if self.holders[slot.index()] == 0 {
            let entry = (self.sizes[slot.index()], slot);
            let place = self.free.partition_point(|&other| other < entry);
            self.free.insert(place, entry);
            self.free_bytes += self.sizes[slot.index()];
        }
    }
}
