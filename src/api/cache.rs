//! A small table of things that are costly to make, shared between threads.

use std::sync::{Mutex, MutexGuard, PoisonError};

use super::Result;

pub(super) struct Cache<K, V>(Mutex<Vec<(K, V)>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Cache(Mutex::default())
    }
}

impl<K: Clone + PartialEq, V: Clone> Cache<K, V> {
    /// No lock is held while `make` runs, so threads that race may each make a value. All get the one that is kept.
    pub fn get_or_make(&self, key: &K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let find = |entries: &[(K, V)]| entries.iter().find(|(other, _)| other == key).map(|(_, value)| value.clone());
        if let Some(known) = find(&self.entries()) {
            return Ok(known);
        }
        let made = make()?;
        let mut entries = self.entries();
        Ok(find(&entries).unwrap_or_else(|| {
            entries.push((key.clone(), made.clone()));
            made
        }))
    }

    fn entries(&self) -> MutexGuard<'_, Vec<(K, V)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
