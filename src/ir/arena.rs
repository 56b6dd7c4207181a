//! Typed ids, the arenas that hand them out, and tables that live beside an arena.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut};

pub trait Id: Copy {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;
}

/// Defines a `u32` newtype that prints after this prefix.
macro_rules! define_id {
    ($name:ident, $prefix:literal) => {
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl $crate::ir::Id for $name {
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }
    };
}
pub(crate) use define_id;

#[derive(Clone, Debug)]
pub struct Arena<K, V> {
    items: Vec<V>,
    key: PhantomData<K>,
}

impl<K, V> Default for Arena<K, V> {
    fn default() -> Self {
        Arena { items: Vec::new(), key: PhantomData }
    }
}

impl<K: Id, V> Arena<K, V> {
    pub fn push(&mut self, item: V) -> K {
        self.items.push(item);
        K::new(self.items.len() - 1)
    }

    pub fn count(&self) -> usize {
        self.items.len()
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = K> + use<K, V> {
        (0..self.items.len()).map(K::new)
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.ids().zip(&self.items)
    }
}

impl<K: Id, V> Index<K> for Arena<K, V> {
    type Output = V;

    fn index(&self, id: K) -> &V {
        &self.items[id.index()]
    }
}

impl<K: Id, V> IndexMut<K> for Arena<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        &mut self.items[id.index()]
    }
}

/// A value for every id, the default until it is written.
#[derive(Clone, Debug)]
pub struct SideTable<K, V> {
    items: Vec<V>,
    default: V,
    key: PhantomData<K>,
}

impl<K, V: Default> Default for SideTable<K, V> {
    fn default() -> Self {
        SideTable { items: Vec::new(), default: V::default(), key: PhantomData }
    }
}

impl<K: Id, V> Index<K> for SideTable<K, V> {
    type Output = V;

    fn index(&self, id: K) -> &V {
        self.items.get(id.index()).unwrap_or(&self.default)
    }
}

impl<K: Id, V: Default> IndexMut<K> for SideTable<K, V> {
    fn index_mut(&mut self, id: K) -> &mut V {
        if id.index() >= self.items.len() {
            self.items.resize_with(id.index() + 1, V::default);
        }
        &mut self.items[id.index()]
    }
}

/// A set of ids that keeps their order, and takes a bit for each id up to its greatest.
#[derive(Clone, Debug)]
pub struct IdSet<K> {
    bits: Vec<u64>,
    members: Vec<K>,
}

impl<K> Default for IdSet<K> {
    fn default() -> Self {
        IdSet { bits: Vec::new(), members: Vec::new() }
    }
}

impl<K: Id> IdSet<K> {
    pub fn contains(&self, id: &K) -> bool {
        self.bits.get(id.index() / 64).is_some_and(|word| word >> (id.index() % 64) & 1 == 1)
    }

    /// Says whether it is new.
    pub fn insert(&mut self, id: K) -> bool {
        if self.contains(&id) {
            return false;
        }
        self.bits.resize(self.bits.len().max(id.index() / 64 + 1), 0);
        self.bits[id.index() / 64] |= 1 << (id.index() % 64);
        self.members.push(id);
        true
    }

    pub fn iter(&self) -> impl Iterator<Item = &K> {
        self.members.iter()
    }
}

impl<K: Id> FromIterator<K> for IdSet<K> {
    fn from_iter<I: IntoIterator<Item = K>>(ids: I) -> Self {
        let mut set = IdSet::default();
        ids.into_iter().for_each(|id| _ = set.insert(id));
        set
    }
}
