//! Vectors that pass their memory on to the thread's next one, so that a repeated call allocates nothing.

use std::any::Any;
use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// A thread keeps at most this many vectors of one type, each of at most this many bytes.
const SPARE_VECTORS: usize = 8;
const SPARE_BYTES: usize = 4 << 20;

thread_local! {
    /// A `Vec<Vec<T>>` of empty vectors for each `T`.
    static SPARES: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Debug, PartialEq)]
pub(crate) struct Scratch<T: 'static>(Vec<T>);

/// Gives `None` while the thread is ending.
fn with_spares<T: 'static, R>(work: impl FnOnce(&mut Vec<Vec<T>>) -> R) -> Option<R> {
    let of_type = |all: &RefCell<Vec<Box<dyn Any>>>| {
        let mut all = all.borrow_mut();
        if let Some(spares) = all.iter_mut().find_map(|spares| spares.downcast_mut()) {
            return work(spares);
        }
        let mut spares = Vec::with_capacity(SPARE_VECTORS);
        let outcome = work(&mut spares);
        all.push(Box::new(spares));
        outcome
    };
    SPARES.try_with(of_type).ok()
}

impl<T> Default for Scratch<T> {
    fn default() -> Self {
        Scratch(with_spares(Vec::pop).flatten().unwrap_or_default())
    }
}

impl<T> Drop for Scratch<T> {
    fn drop(&mut self) {
        self.0.clear();
        if (1..=SPARE_BYTES).contains(&(self.0.capacity() * size_of::<T>())) {
            with_spares(|spares| spares.extend((spares.len() < SPARE_VECTORS).then(|| std::mem::take(&mut self.0))));
        }
    }
}

impl<T> FromIterator<T> for Scratch<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut scratch = Scratch::default();
        scratch.extend(items);
        scratch
    }
}

impl<T> Deref for Scratch<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}
