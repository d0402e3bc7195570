//! A project in memory, for the tests of this crate and of the crates that add queries to its database.

mod sample;
mod world;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use salsa::{DatabaseKeyIndex, EventKind};

use crate::compiler::Compiler;
use crate::db::Options;

pub use sample::{CONTROL, config_map, release};
pub use world::MemoryWorld;

/// A compiler that keeps a log of the queries that salsa runs, so that a test can assert that one did not.
pub struct ObservedCompiler {
    pub compiler: Compiler,
    executed: Arc<Mutex<Vec<DatabaseKeyIndex>>>,
}

impl ObservedCompiler {
    pub fn new(world: &Arc<MemoryWorld>, options: Options) -> Self {
        let executed = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&executed);
        let listener = Box::new(move |event: salsa::Event| {
            if let EventKind::WillExecute { database_key } = event.kind {
                lock(&log).push(database_key);
            }
        });
        Self {
            compiler: Compiler::with_listener(world.clone(), options, Some(listener)),
            executed,
        }
    }

    /// Returns the function name of each query that has run since the last call, once for each run.
    pub fn take_executed(&self) -> Vec<String> {
        let db = self.compiler.db();
        let keys = std::mem::take(&mut *lock(&self.executed));
        keys.iter()
            .map(|key| {
                db.ingredient_debug_name(key.ingredient_index())
                    .into_owned()
            })
            .collect()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
