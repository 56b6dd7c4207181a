//! Decisions drawn from bytes. A byte of 0, or none left, gives the simplest choice, so inputs shrink by zeroing.

use arbitrary::Unstructured;

/// An input is cut into chunks of this many bytes, each for one part of a case, so that a change stays in its part.
pub const CHUNK: usize = 192;

pub struct Choices<'a>(Unstructured<'a>);

impl<'a> Choices<'a> {
    pub fn new(bytes: &'a [u8]) -> Choices<'a> {
        Choices(Unstructured::new(bytes))
    }

    /// From `least` to `most`, both included.
    pub fn between(&mut self, least: usize, most: usize) -> usize {
        self.0.int_in_range(least..=most).unwrap_or(least)
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.between(0, count - 1)
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == count - 1
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Favours the last items.
    pub fn pick_recent<T: Clone>(&mut self, items: &[T]) -> T {
        if self.one_in(2) { self.pick(items) } else { items[items.len() - 1].clone() }
    }
}
