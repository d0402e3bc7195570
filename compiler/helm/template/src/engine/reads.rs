//! Which keys of its maps a render has read.
//!
//! A map borrows its keys, and a copy or a merge passes them on as they are. The address of a key
//! therefore tells which document it came from, wherever it has been moved to.

use std::cell::{OnceCell, RefCell};

use rustc_hash::{FxHashMap, FxHashSet};

/// One key of one document, for as long as that document lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct KeyId(usize);

impl KeyId {
    pub fn of(key: &(impl AsRef<[u8]> + ?Sized)) -> Self {
        Self(key.as_ref().as_ptr().addr())
    }
}

pub type KeySet = FxHashSet<KeyId>;

/// Takes note of reads for the maps of one heap. It does nothing until it is started.
#[derive(Default)]
pub struct KeyWatch(OnceCell<RefCell<ReadLog>>);

#[derive(Default)]
struct ReadLog {
    is_read: FxHashMap<KeyId, bool>,
    /// The keys of each map that was asked whether it is empty, by its address, length and first key.
    tested: FxHashMap<(usize, usize, KeyId), Vec<KeyId>>,
}

impl KeyWatch {
    /// Takes note from now on of which of these keys are read.
    pub fn start(&self, keys: impl IntoIterator<Item = KeyId>) {
        let log = &mut *self.0.get_or_init(RefCell::default).borrow_mut();
        log.is_read.extend(keys.into_iter().map(|key| (key, false)));
    }

    /// Returns the keys that were read. If a map's only use was that it is not empty, all its keys count.
    pub fn read_keys(&self) -> KeySet {
        let Some(log) = self.0.get().map(RefCell::borrow) else {
            return KeySet::default();
        };
        let read = log.is_read.iter().filter(|(_, is_read)| **is_read);
        let mut keys: KeySet = read.map(|(key, _)| *key).collect();
        for tested in log.tested.values() {
            if tested.iter().all(|key| !log.is_read[key]) {
                keys.extend(tested);
            }
        }
        keys
    }

    /// Counts these keys as read.
    #[inline]
    pub fn note<'k>(&self, keys: impl IntoIterator<Item = &'k [u8]>) {
        if let Some(log) = self.0.get() {
            let is_read = &mut log.borrow_mut().is_read;
            for key in keys {
                if let Some(is_read) = is_read.get_mut(&KeyId::of(key)) {
                    *is_read = true;
                }
            }
        }
    }

    /// Notes that the map at `address`, which has these keys, was asked whether it is empty.
    #[inline]
    pub(super) fn note_test<'k>(
        &self,
        address: usize,
        keys: impl ExactSizeIterator<Item = &'k [u8]> + Clone,
    ) {
        let (Some(log), Some(first)) = (self.0.get(), keys.clone().next()) else {
            return;
        };
        let log = &mut *log.borrow_mut();
        let name = (address, keys.len(), KeyId::of(first));
        let keys = keys.map(KeyId::of);
        if log.is_read.get(&name.2) != Some(&false) || log.tested.contains_key(&name) {
            return;
        }
        // A key that is not watched keeps the map from being empty, whatever becomes of the others.
        let is_watched = keys.clone().all(|key| log.is_read.contains_key(&key));
        let deciding = keys.filter(|_| is_watched).collect();
        log.tested.insert(name, deciding);
    }
}
