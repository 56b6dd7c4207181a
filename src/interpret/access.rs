//! Declares and accesses arrays, checking and counting each access if the run is watched.

use std::ops::Range;

use super::decode::{Block, Declaration, Offset, Place};
use super::fault::{Cause, Run};
use super::machine::Machine;
use super::memory::{Buffer, Space};
use super::order::noise;
use super::races::{Access, History};
use crate::ir::Storage;
use crate::source::Span;

impl<'a> Machine<'a> {
    /// Gives the number of the buffer.
    pub(super) fn declare(
        &mut self,
        declaration: &Declaration,
        invocation: usize,
        registers: &[u64],
        span: Span,
    ) -> Run<usize> {
        let Declaration { array, ty, lengths, sharers, .. } = declaration;
        let number = declaration.buffer + sharers.map_or(0, |sharers| invocation / sharers);
        let buffer = &mut self.buffers[number];
        let is_ready = match array.storage {
            Storage::Table(_) => buffer.name.is_some(),
            Storage::Shared => std::mem::replace(&mut buffer.group, self.group_serial) == self.group_serial,
            // The first lane declares it, and nothing uses it until all have come.
            Storage::Matrix(_) => sharers.is_some_and(|sharers| !invocation.is_multiple_of(sharers)),
            _ => false,
        };
        if is_ready {
            return Ok(number);
        }
        buffer.declare(array, *ty, lengths, registers).map_err(|cause| cause.at(span))?;
        buffer.span = span;
        buffer.space = match array.storage {
            Storage::Shared => Space::Shared,
            _ if sharers.is_some() => Space::Private,
            _ => Space::Global,
        };
        if let Some(seed) = self.options.checked {
            buffer.scramble(noise(seed, number as u64));
            buffer.histories.clear();
            if !matches!(array.storage, Storage::Input(_) | Storage::Table(_)) {
                buffer.histories.try_reserve(buffer.place_count()).map_err(|_| buffer.too_large().at(span))?;
                buffer.histories.resize(buffer.place_count(), History::default());
            }
        }
        let filled = match (&array.storage, self.inputs) {
            (Storage::Table(table), _) => buffer.set_contents((&**table).into()),
            (&Storage::Input(place), Some(inputs)) => match inputs.get(place as usize) {
                // Kernels may read past the last element, to the end of its word.
                Some(&input) if self.has_kernels => buffer.set_contents(input),
                Some(&input) => buffer.borrow_contents(input),
                None => Err(Cause::Arguments(format!("the argument `{}` is missing", array.name))),
            },
            (&Storage::Output(place), _) => {
                self.outputs.insert(place, number);
                Ok(())
            }
            _ => Ok(()),
        };
        filled.map(|()| number).map_err(|cause| cause.at(span))
    }

    /// The buffer of an element that is being accessed, and its first byte there.
    #[inline(always)]
    pub(super) fn element(
        &mut self,
        at: &Place,
        access: Access,
        registers: &[u64],
        block: &Block,
    ) -> Run<(&mut Buffer<'a>, usize)> {
        let number = registers[at.array as usize] as usize;
        let buffer = &self.buffers[number];
        let Some(place) = buffer.place(&at.indices, registers) else {
            return Err(buffer.out_of_range(&at.indices, registers).at(block.span));
        };
        let (byte, width) = (place * buffer.width, buffer.width);
        if self.is_watched {
            self.watch(number, byte..byte + width, width, access, registers, block)?;
        }
        Ok((&mut self.buffers[number], byte))
    }

    /// Likewise, for `count` adjacent values.
    pub(super) fn values(
        &mut self,
        at: &Offset,
        count: usize,
        access: Access,
        registers: &[u64],
        block: &Block,
    ) -> Run<(&mut Buffer<'a>, usize)> {
        let (number, offset) = (registers[at.array as usize] as usize, registers[at.offset as usize] as usize);
        let (buffer, unit) = (&self.buffers[number], count * at.ty.bytes());
        if offset >= buffer.bytes.len() / unit {
            let (indices, lengths) = (vec![offset as i32], vec![buffer.bytes.len() / unit]);
            return Err(Cause::OutOfRange { array: buffer.name(), indices, lengths }.at(block.span));
        }
        if self.is_watched {
            self.watch(number, offset * unit..(offset + 1) * unit, at.ty.bytes(), access, registers, block)?;
        }
        Ok((&mut self.buffers[number], offset * unit))
    }

    /// Counts and checks one instruction's access to values of this width.
    #[inline(never)]
    pub(super) fn watch(
        &mut self,
        number: usize,
        bytes: Range<usize>,
        width: usize,
        access: Access,
        registers: &[u64],
        block: &Block,
    ) -> Run<()> {
        let buffer = &mut self.buffers[number];
        if let Some(tally) = &mut self.tally {
            tally.counts.atomics += u64::from(matches!(access, Access::Update(_) | Access::AtomicRead));
            tally.counts.shared_accesses += u64::from(buffer.space == Space::Shared);
            if buffer.space == Space::Global {
                tally.counts.global_bytes_read += if access == Access::Write { 0 } else { bytes.len() as u64 };
                tally.counts.global_bytes_written += if access.writes() { bytes.len() as u64 } else { 0 };
                let rounds = block.rounds.iter().map(|&round| registers[round as usize]);
                tally.touch(rounds.fold(std::ptr::from_ref(block).addr() as u64, noise), bytes.clone());
            }
        }
        // Once a failure is recorded, kernels only wind down, and what they compute is never used.
        if self.failure.is_none() {
            for byte in bytes.step_by(width) {
                let places = byte / buffer.width..(byte + width).div_ceil(buffer.width);
                self.clock.access(buffer, places, access, block.span).map_err(|cause| cause.at(block.span))?;
            }
        }
        Ok(())
    }

    /// Checks an access to each of these places.
    pub(super) fn watch_elements(
        &mut self,
        number: usize,
        mut places: Range<usize>,
        access: Access,
        span: Span,
    ) -> Run<()> {
        let buffer = &mut self.buffers[number];
        if buffer.histories.is_empty() || self.failure.is_some() {
            return Ok(());
        }
        places.try_for_each(|at| self.clock.access(buffer, at..at + 1, access, span)).map_err(|cause| cause.at(span))
    }

    pub(super) fn copy(&mut self, to: &Place, from: &Place, registers: &[u64], span: Span) -> Run<()> {
        let start = |at: &Place| -> Run<_> {
            let number = registers[at.array as usize] as usize;
            let rank = self.buffers[number].first_rank(&at.indices, registers);
            Ok((number, rank.ok_or_else(|| self.buffers[number].out_of_range(&at.indices, registers).at(span))?))
        };
        let ((target, target_rank), (source, source_rank)) = (start(to)?, start(from)?);
        let count = self.buffers[target].element_count(to.indices.len());
        assert_eq!(count, self.buffers[source].element_count(from.indices.len()), "a copy keeps the shape");
        // A sample's arrays mean nothing, and copying a large one would cost more than all of its kernels.
        if self.sampled_groups.is_some() && count > 1 {
            return Ok(());
        }
        self.burn(count, span)?;
        let mut done = 0;
        while done < count {
            let most = self.buffers[source].stretch(source_rank + done, count - done).len();
            let to = self.buffers[target].stretch(target_rank + done, most);
            let from = self.buffers[source].stretch(source_rank + done, to.len());
            done += to.len();
            self.watch_elements(source, from.clone(), Access::Carry, span)?;
            self.watch_elements(target, to.clone(), Access::Write, span)?;
            let [target, source] = self.buffers.get_disjoint_mut([target, source]).expect("a copy's arrays differ");
            if !source.histories.is_empty() {
                let histories = target.histories[to.clone()].iter_mut().zip(&source.histories[from.clone()]);
                histories.for_each(|(to, from)| to.is_written = from.is_written);
            }
            let to = target.bytes_of(to);
            target.bytes.to_mut()[to].copy_from_slice(&source.bytes[source.bytes_of(from)]);
        }
        Ok(())
    }
}
