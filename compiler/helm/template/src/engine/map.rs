//! Go's maps, kept as sorted vectors in the heap, because a template always walks them in order.

use std::cell::{Ref, RefCell};
use std::cmp::Ordering;

use bumpalo::Bump;
use bumpalo::collections::Vec;

use crate::{KeyWatch, Value};

/// A Go map with string keys: shared, and mutable through every reference. It iterates in byte
/// order.
pub struct Map<'a> {
    entries: RefCell<Vec<'a, MapEntry<'a>>>,
    watch: &'a KeyWatch,
    nil: bool,
}

/// A key and its value, with the key's [`prefix`] at hand for searching.
#[derive(Clone, Copy)]
struct MapEntry<'a> {
    prefix: u64,
    key: &'a [u8],
    value: Value<'a>,
}

/// Returns the first eight bytes as a number that sorts like them, so that a search rarely has to
/// look at a key.
pub(crate) fn prefix(key: &[u8]) -> u64 {
    match key.first_chunk() {
        Some(first) => u64::from_be_bytes(*first),
        None => key
            .iter()
            .zip((0..8).rev())
            .fold(0, |prefix, (&byte, place)| {
                prefix | u64::from(byte) << (place * 8)
            }),
    }
}

#[inline]
fn search(entries: &[MapEntry<'_>], prefix: u64, key: &[u8]) -> Result<usize, usize> {
    entries.binary_search_by(|entry| match entry.prefix.cmp(&prefix) {
        Ordering::Equal if entry.key.len() <= 8 && key.len() <= 8 => {
            entry.key.len().cmp(&key.len())
        }
        Ordering::Equal => entry.key.cmp(key),
        unequal => unequal,
    })
}

impl<'a> Map<'a> {
    pub(crate) fn new(bump: &'a Bump, watch: &'a KeyWatch, capacity: usize, nil: bool) -> &'a Self {
        bump.alloc(Self {
            entries: RefCell::new(Vec::with_capacity_in(capacity, bump)),
            watch,
            nil,
        })
    }

    /// A nil map reads as an empty one, but is `null` in JSON and cannot be written to.
    pub fn is_nil(&self) -> bool {
        self.nil
    }

    /// Returns the number of entries. That is no read of them, so a template must not learn it from here alone.
    pub fn len(&self) -> usize {
        self.entries.borrow().len()
    }

    pub fn is_empty(&self) -> bool {
        let entries = self.entries.borrow();
        let keys = entries.iter().map(|entry| entry.key);
        self.watch.note_test(std::ptr::from_ref(self).addr(), keys);
        entries.is_empty()
    }

    /// Counts every key as read.
    pub fn read_all(&self) {
        let entries = self.entries.borrow();
        self.watch.note(entries.iter().map(|entry| entry.key));
    }

    pub fn get(&self, key: impl AsRef<[u8]>) -> Option<Value<'a>> {
        self.find(prefix(key.as_ref()), key.as_ref())
    }

    /// Looks up a key whose [`prefix`] is already known.
    #[inline]
    pub(crate) fn find(&self, prefix: u64, key: &[u8]) -> Option<Value<'a>> {
        let entries = self.entries.borrow();
        let entry = &entries[search(&entries, prefix, key).ok()?];
        self.watch.note([entry.key]);
        Some(entry.value)
    }

    pub fn insert(&self, key: &'a (impl AsRef<[u8]> + ?Sized), value: Value<'a>) {
        let entry = MapEntry {
            prefix: prefix(key.as_ref()),
            key: key.as_ref(),
            value,
        };
        let mut entries = self.entries.borrow_mut();
        if entries.last().is_none_or(|last| last.prefix < entry.prefix) {
            return entries.push(entry);
        }
        match search(&entries, entry.prefix, entry.key) {
            Ok(at) => entries[at] = entry,
            Err(at) => entries.insert(at, entry),
        }
    }

    pub fn remove(&self, key: impl AsRef<[u8]>) {
        let mut entries = self.entries.borrow_mut();
        if let Ok(at) = search(&entries, prefix(key.as_ref()), key.as_ref()) {
            entries.remove(at);
        }
    }

    /// Removes the entries whose value `keep` refuses. `keep` must not look at this map.
    pub fn retain(&self, mut keep: impl FnMut(Value<'a>) -> bool) {
        self.entries.borrow_mut().retain(|entry| keep(entry.value));
    }

    /// Walks the entries in order. It holds no borrow between them, so the map may change
    /// meanwhile.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        self.read_all();
        self.iter_to_copy()
    }

    /// Walks the entries without reading them, for a function that only puts them into another map.
    pub fn iter_to_copy(&self) -> impl Iterator<Item = (&'a [u8], Value<'a>)> {
        (0..self.len()).map_while(|at| {
            Ref::filter_map(self.entries.borrow(), |entries| entries.get(at))
                .ok()
                .map(|entry| (entry.key, entry.value))
        })
    }
}
