//! How the world gets into the database. A query that looks outside depends on a probe for that one thing; when the
//! thing may have changed, its probe is bumped, the query looks again, and salsa stops there if it saw the same.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use nyl_cache::Digest;
use salsa::{Durability, Setter};

use super::held::RecentlyUsed;
use super::world::World;
use super::{Db, Fact, Options, Scope, Sharing};

/// Something outside that a query has looked at.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Watched {
    /// The bytes of a file.
    File(Arc<str>),
    /// The names in a folder.
    Listing(Arc<str>),
    /// Everything below a folder.
    Folder(Arc<str>),
    /// The secrets that templates may read.
    Secrets,
    /// What sops makes of an encrypted values file. The file itself is watched as any other.
    Encrypted(Arc<str>),
    /// The tree whose generated values are kept.
    Baseline,
    /// Remote sources, variables and tools.
    Elsewhere,
}

/// The input that stands for one [`Watched`] thing. It is made when a query first looks at the thing, and is never
/// removed. Its number means nothing, and is only there to be changed.
#[salsa::input]
struct Probe {
    #[returns(copy)]
    generation: u32,
}

/// The database's one link to the outside. It is set when the database is made, and never changes.
#[salsa::input(singleton)]
struct Outside {
    world: Arc<dyn World>,
    options: Options,
    answers: AnswerTable,
    probes: Arc<Mutex<HashMap<Watched, Probe>>>,
    sharing: Arc<Mutex<Weak<Sharing>>>,
    recently_used: Arc<Mutex<RecentlyUsed>>,
}

/// The function that returns the digest of today's answer to a fact. It names the queries of every stage, so the
/// front door hands it in.
#[derive(Clone, Copy)]
pub(crate) struct AnswerTable(pub(crate) fn(&dyn Db, &Scope, &Fact) -> Digest);

/// A function that salsa tells of everything it does, on whichever thread does it.
pub(crate) type EventListener = Box<dyn Fn(salsa::Event) + Send + Sync>;

/// The salsa database. A clone shares what has been computed, and is how another thread asks.
#[salsa::db]
#[derive(Clone)]
pub(crate) struct Database {
    storage: salsa::Storage<Self>,
}

#[salsa::db]
impl salsa::Database for Database {}

impl Database {
    pub(crate) fn new(
        world: Arc<dyn World>,
        options: Options,
        answers: AnswerTable,
        listener: Option<EventListener>,
    ) -> Self {
        let db = Self {
            storage: salsa::Storage::new(listener),
        };
        // The input is a singleton, so queries find it without a handle.
        let _ = Outside::builder(
            world,
            options,
            answers,
            Arc::default(),
            Arc::default(),
            Arc::default(),
        )
        .durability(Durability::NEVER_CHANGE)
        .new(&db);
        db
    }
}

/// Returns the digest of today's answer to `fact`.
pub(crate) fn answer(db: &dyn Db, scope: &Scope, fact: &Fact) -> Digest {
    let AnswerTable(answer) = Outside::get(db).answers(db);
    answer(db, scope, fact)
}

/// Returns the world, for the cache and for events. To learn anything from it, use [`observe`].
pub(crate) fn world(db: &dyn Db) -> &Arc<dyn World> {
    Outside::get(db).world(db)
}

pub(crate) fn options(db: &dyn Db) -> &Options {
    Outside::get(db).options(db)
}

/// Makes queries share their work until the returned value is dropped.
pub(crate) fn share(db: &dyn Db) -> Arc<Sharing> {
    let sharing = Arc::default();
    let slot = Outside::get(db).sharing(db);
    *slot.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&sharing);
    sharing
}

pub(super) fn sharing(db: &dyn Db) -> Option<Arc<Sharing>> {
    let slot = Outside::get(db).sharing(db);
    slot.lock()
        .unwrap_or_else(PoisonError::into_inner)
        .upgrade()
}

pub(super) fn recently_used(db: &dyn Db) -> MutexGuard<'_, RecentlyUsed> {
    let recent = Outside::get(db).recently_used(db);
    recent.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the world for a query that is about to look at `what`, and makes that query depend on its probe.
pub(crate) fn observe(db: &dyn Db, what: Watched) -> &dyn World {
    let probes = Outside::get(db).probes(db);
    let probe = *probes
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .entry(what)
        .or_insert_with(|| Probe::new(db, 0));
    probe.generation(db);
    &**world(db)
}

fn probes(db: &dyn Db) -> HashMap<Watched, Probe> {
    Outside::get(db)
        .probes(db)
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .clone()
}

/// Returns everything outside that a query has looked at.
pub(crate) fn watched(db: &dyn Db) -> Vec<Watched> {
    probes(db).into_keys().collect()
}

/// Bumps the probe of each thing that may have changed.
pub(crate) fn refresh(db: &mut Database, may_have_changed: impl Fn(&Watched) -> bool) {
    *recently_used(db) = RecentlyUsed::of_watch();
    for (what, probe) in probes(db) {
        if !may_have_changed(&what) {
            continue;
        }
        let next = probe.generation(db).wrapping_add(1);
        probe.set_generation(db).to(next);
    }
}
