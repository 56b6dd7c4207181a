//! Finds data races and reads of unwritten memory, whatever order the run happened to take.
//!
//! Time advances with each iteration of a fork, each group and each barrier. An earlier access is unordered with the
//! present one if it was made by another iteration or group of what is still running, or at the present time by another
//! invocation. Of the accesses of one kind to an element, it is enough to remember one that is unordered, if any is.
//!
//! A word of narrow elements is often accessed for the sake of just one. So a read of such a word is at fault only if
//! it is for every element, and is not remembered; and an atomic on it may cover unwritten elements.

use std::ops::Range;

use super::fault::Cause;
use super::memory::Buffer;
use crate::ir::Binary;
use crate::source::Span;

#[derive(Clone, Copy, Default)]
pub(super) struct History {
    pub is_written: bool,
    /// That of the remembered update. Atomics have none, and mix freely.
    operator: Option<Binary>,
    read: Stamp,
    atomic_read: Stamp,
    write: Stamp,
    update: Stamp,
}

/// The default is before all time.
#[derive(Clone, Copy, Default)]
struct Stamp {
    time: u64,
    invocation: u32,
    span: Span,
}

/// In a stamp, stands for more than one invocation.
const SEVERAL: u32 = u32::MAX;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Access {
    Read,
    /// A read by a `Copy`, which may carry an unwritten element along.
    Carry,
    /// It races with a write, and not with an atomic.
    AtomicRead,
    Write,
    Update(Option<Binary>),
}

impl Access {
    pub fn writes(self) -> bool {
        matches!(self, Access::Write | Access::Update(_))
    }
}

#[derive(Default)]
pub(super) struct Clock {
    now: u64,
    pub invocation: u32,
    /// For each running fork and dispatch, the times of its earlier iterations or groups.
    siblings: Vec<Range<u64>>,
}

impl Clock {
    /// Orders all that is to come in this iteration or group after all that has been in it.
    pub fn tick(&mut self) {
        self.now += 1;
    }

    pub fn enter(&mut self) {
        self.tick();
        self.siblings.push(self.now..self.now);
    }

    /// Begins an iteration or a group.
    pub fn begin(&mut self) {
        self.tick();
        self.siblings.last_mut().expect("something was entered").end = self.now;
    }

    pub fn leave(&mut self) {
        self.tick();
        self.siblings.pop();
        self.invocation = 0;
    }

    fn is_unordered(&self, stamp: &Stamp) -> bool {
        let is_other_invocation = stamp.time == self.now && stamp.invocation != self.invocation;
        is_other_invocation || self.siblings.iter().any(|times| times.contains(&stamp.time))
    }

    /// Checks and remembers the access of one value, which lies over these places.
    pub fn access(&self, buffer: &mut Buffer, places: Range<usize>, access: Access, span: Span) -> Result<(), Cause> {
        if buffer.histories.is_empty() {
            return Ok(());
        }
        let covers = places.len() > 1;
        let mut complaint = None;
        for place in places {
            if buffer.is_padding(place) {
                continue;
            }
            let history = &buffer.histories[place];
            let needs_value =
                access == Access::Read || matches!(access, Access::Update(_) | Access::AtomicRead) && !covers;
            let fault = match self.rival(history, access) {
                Some(rival) => Some(Cause::Race { array: buffer.name(), element: place, other: rival.span }),
                None if needs_value && !history.is_written => {
                    Some(Cause::Unwritten { array: buffer.name(), element: place })
                }
                None => None,
            };
            match (fault, covers && access == Access::Read) {
                (None, true) => return Ok(()),
                (None, false) => self.remember(&mut buffer.histories[place], access, span),
                (Some(fault), true) => complaint = complaint.or(Some(fault)),
                (Some(fault), false) => return Err(fault),
            }
        }
        complaint.map_or(Ok(()), Err)
    }

    /// An earlier access that this one races with.
    fn rival(&self, history: &History, access: Access) -> Option<Stamp> {
        let commutes = access == Access::Update(history.operator) || access == Access::AtomicRead;
        let rival = |conflicts: bool, stamp: &Stamp| (conflicts && self.is_unordered(stamp)).then_some(*stamp);
        rival(true, &history.write)
            .or_else(|| rival(access.writes(), &history.read))
            .or_else(|| rival(access == Access::Write, &history.atomic_read))
            .or_else(|| rival(!commutes, &history.update))
    }

    fn remember(&self, history: &mut History, access: Access, span: Span) {
        let stamp = match access {
            Access::Read | Access::Carry => &mut history.read,
            Access::AtomicRead => &mut history.atomic_read,
            Access::Write => {
                history.is_written = true;
                &mut history.write
            }
            Access::Update(operator) => {
                (history.is_written, history.operator) = (true, operator);
                &mut history.update
            }
        };
        if !self.is_unordered(stamp) {
            *stamp = Stamp { time: self.now, invocation: self.invocation, span };
        } else if stamp.time == self.now {
            stamp.invocation = SEVERAL;
        }
    }
}
