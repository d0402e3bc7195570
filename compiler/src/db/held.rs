//! Large values that a query can make again, such as a chart's files. salsa frees nothing during a render, so a memo
//! holds only a [`Held`], and the value goes once others have been used after it.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use super::Db;
use super::host::{recently_used, sharing};

/// How many bytes of values stay after their use, beside the latest. Most projects' charts fit.
const BUDGET: usize = 4 << 20;

/// A value that may have been freed.
pub(crate) struct Held<T> {
    value: Mutex<Hold<T>>,
    bytes: usize,
}

enum Hold<T> {
    /// The value is there while it is in use or among the [`RecentlyUsed`].
    Loose(Weak<T>),
    /// A watch and a fleet come back to every value.
    Firm(Arc<T>),
}

impl<T: Any + Send + Sync> Held<T> {
    /// Holds a value that takes about `bytes`.
    pub(crate) fn new(db: &dyn Db, value: Arc<T>, bytes: usize) -> Self {
        Self {
            value: Mutex::new(Hold::of(db, &value, bytes)),
            bytes,
        }
    }

    /// Returns the value, from `make_again` if it was freed.
    pub(super) fn get<E>(
        &self,
        db: &dyn Db,
        make_again: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        // `make_again` asks queries, so it must not run under the lock.
        let hold = || self.value.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = match &*hold() {
            Hold::Firm(value) => return Ok(value.clone()),
            Hold::Loose(value) => value.upgrade(),
        };
        let value = kept.map_or_else(|| make_again().map(Arc::new), Ok)?;
        *hold() = Hold::of(db, &value, self.bytes);
        Ok(value)
    }
}

impl<T: Any + Send + Sync> Hold<T> {
    fn of(db: &dyn Db, value: &Arc<T>, bytes: usize) -> Self {
        let mut recent = recently_used(db);
        if recent.is_watching || sharing(db).is_some() {
            return Self::Firm(value.clone());
        }
        let freed = recent.add(value.clone(), bytes);
        // Freeing takes time, which the other threads need not wait for.
        drop(recent);
        drop(freed);
        Self::Loose(Arc::downgrade(value))
    }
}

type Weighed = (Arc<dyn Any + Send + Sync>, usize);

/// Keeps the latest loose values of a database alive, oldest first.
#[derive(Default)]
pub(super) struct RecentlyUsed {
    values: VecDeque<Weighed>,
    is_watching: bool,
}

impl RecentlyUsed {
    /// Returns the state for a database that renders more than once.
    pub(super) fn of_watch() -> Self {
        Self {
            values: VecDeque::new(),
            is_watching: true,
        }
    }

    /// Notes a use, and returns the values that no longer fit.
    fn add(&mut self, value: Arc<dyn Any + Send + Sync>, bytes: usize) -> Vec<Weighed> {
        self.values.retain(|(other, _)| !Arc::ptr_eq(other, &value));
        let mut total = 0;
        let too_old = self.values.iter().rposition(|(_, bytes)| {
            total += bytes;
            total > BUDGET
        });
        let freed = Vec::from_iter(self.values.drain(..too_old.map_or(0, |at| at + 1)));
        self.values.push_back((value, bytes));
        freed
    }
}
