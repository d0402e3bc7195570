//! Where the render cache is, and what a run may do with it.

pub mod gc;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::thread::JoinHandle;
use std::{fs, io};

use nyl_cache::{Digest, FileMemo, Record, Records, Store, private_folder};
use nyl_compiler::db::world::Blob;
use nyl_diagnostic::{Diagnostic, codes};

use crate::cache::gc::CacheHold;

pub(crate) const RENDERS: &str = "gitops/v1";
pub(crate) const SOURCES: &str = "sources/v1";
pub(crate) const MIRRORS: &str = "publication/v1";
const LOCAL: &str = ".nyl";
/// A record of this size, as a tree's is, takes milliseconds to store. The render goes on meanwhile.
const LARGE_RECORD: usize = 32 << 10;

/// What a run may do with the caches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CacheMode {
    #[default]
    Use,
    /// The cache is written without being read.
    Refresh,
    Off,
}

/// Returns the folder that holds every cache of a project.
pub fn cache_root(project_root: &Path) -> PathBuf {
    named_root().unwrap_or_else(|| local_folder(project_root).join("cache"))
}

/// Returns the folder that the environment chooses for every project.
pub fn named_root() -> Option<PathBuf> {
    std::env::var_os("NYL_CACHE_DIR")
        .filter(|folder| !folder.is_empty())
        .map(PathBuf::from)
}

/// Returns the folder for what nyl keeps inside a project.
pub fn local_folder(project_root: &Path) -> PathBuf {
    project_root.join(LOCAL)
}

/// Has Git ignore a folder and all that is in it.
pub(crate) fn ignore(folder: &Path) -> io::Result<()> {
    let file = folder.join(".gitignore");
    if fs::metadata(&file).is_ok_and(|file| file.len() > 0) {
        return Ok(());
    }
    private_folder(folder).and_then(|()| fs::write(file, "*\n"))
}

/// The compiler's stored results on disk. It lives as long as its renderer. A read that fails is a miss, and a write
/// that fails loses only time.
pub struct RenderCache {
    store: Option<Arc<Store>>,
    /// The large records that are being stored, by key.
    storing: Mutex<Vec<(Digest, JoinHandle<()>)>>,
    /// The blobs that are in memory.
    loaded: Mutex<HashMap<Digest, Weak<Vec<u8>>>>,
    /// The folder that Git is to ignore.
    own: PathBuf,
    /// The lock against clean-up. It is `None` where the cache cannot be written, and so is never cleaned up either.
    hold: Option<Arc<CacheHold>>,
    reads: bool,
    /// This program's identity. What another build stored is never found.
    build: &'static str,
    /// The digests of the project's files.
    pub inputs: FileMemo,
    /// The relevance of the YAML files that were searched for control resources.
    pub searched: FileMemo,
    /// The SHA-256 digests of rendered files. A fleet has many, so they are loaded only when they are needed.
    outputs: OnceLock<FileMemo>,
}

impl RenderCache {
    /// Returns a cache that finds nothing and stores nothing.
    pub fn off() -> Self {
        Self {
            store: None,
            storing: Mutex::default(),
            loaded: Mutex::default(),
            own: PathBuf::new(),
            hold: None,
            reads: false,
            build: "",
            inputs: FileMemo::default(),
            searched: FileMemo::default(),
            outputs: OnceLock::new(),
        }
    }

    pub fn open(project_root: &Path, mode: CacheMode, build: &'static str) -> io::Result<Self> {
        if mode == CacheMode::Off {
            return Ok(Self::off());
        }
        let root = cache_root(project_root);
        let local = local_folder(project_root);
        let own = if root.starts_with(&local) {
            local
        } else {
            root.join(RENDERS)
        };
        ignore(&own)?;
        let store = Store::open(&root.join(RENDERS))?;
        let hold = CacheHold::take(&root).ok();
        let reads = mode == CacheMode::Use;
        let memo = |name: &str| memo(Some(&store).filter(|_| reads), name);
        let inputs = memo("inputs");
        // Another build may know other kinds.
        let searched = memo(&format!("searched-{:.16}", Digest::of(build.as_bytes())));
        Ok(Self {
            inputs,
            searched,
            outputs: OnceLock::new(),
            store: Some(store.into()),
            storing: Mutex::default(),
            loaded: Mutex::default(),
            own,
            hold,
            reads,
            build,
        })
    }

    pub fn outputs(&self) -> &FileMemo {
        self.outputs
            .get_or_init(|| memo(self.readable(), "outputs"))
    }

    fn readable(&self) -> Option<&Store> {
        self.store.as_deref().filter(|_| self.reads)
    }

    /// Returns whether it was written.
    fn write(&self, write: impl FnOnce(&Store) -> io::Result<()>) -> bool {
        let store = self.store.as_ref();
        store.is_some_and(|store| write(store).inspect_err(log_write_failure).is_ok())
    }

    /// Waits for the threads that are storing a record under a `wanted` key.
    fn await_storing(&self, wanted: impl Fn(Digest) -> bool) {
        let mut storing = self.storing.lock().unwrap_or_else(PoisonError::into_inner);
        for (_, thread) in storing.extract_if(.., |(key, _)| wanted(*key)) {
            let _ = thread.join();
        }
    }

    /// Waits until every record is stored.
    pub(crate) fn finish(&self) {
        self.await_storing(|_| true);
    }

    pub fn is_on(&self) -> bool {
        self.store.is_some()
    }

    /// Returns the key under which this build stores a result.
    fn key(&self, key: Digest) -> Digest {
        Digest::of(&[self.build.as_bytes(), &key.0].concat())
    }

    pub fn records(&self, key: Digest) -> Records {
        self.await_storing(|other| other == key);
        self.readable()
            .map(|store| store.records(self.key(key)))
            .unwrap_or_default()
    }

    /// Stores a record. A large one is stored on a thread of its own.
    pub fn remember(&self, key: Digest, record: Record) {
        self.await_storing(|other| other == key);
        let Some(store) = self.store.clone() else {
            return;
        };
        let name = self.key(key);
        let is_small = record.size() < LARGE_RECORD;
        let add = move || {
            _ = store
                .add_record(name, record)
                .inspect_err(log_write_failure)
        };
        if is_small {
            return add();
        }
        let thread = std::thread::spawn(add);
        self.storing
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push((key, thread));
    }

    /// Returns a blob. While it is in use, everyone who asks gets the same copy.
    pub fn blob(&self, digest: Digest) -> Option<Blob> {
        let loaded = || self.loaded.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(blob) = loaded().get(&digest).and_then(Weak::upgrade) {
            return Some(blob);
        }
        // A blob is checked against its digest, so even a refresh may read it.
        let blob = Blob::new(self.store.as_ref()?.blob(digest)?);
        let mut loaded = loaded();
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, blob| blob.strong_count() > 0);
        }
        loaded.insert(digest, Arc::downgrade(&blob));
        Some(blob)
    }

    /// Stores a blob, and returns whether that worked.
    pub fn keep_blob(&self, digest: Digest, bytes: &[u8]) -> bool {
        if let Some(hold) = &self.hold {
            hold.count(bytes.len());
        }
        // A blob may hold Secrets, and `git clean` may have taken the folder away under a running watch.
        self.write(|store| ignore(&self.own).and_then(|()| store.put_blob(digest, bytes)))
    }

    pub fn fingerprint(&self, digest: Digest) -> Digest {
        self.store
            .as_ref()
            .map_or(digest, |store| store.fingerprint(digest))
    }

    /// Returns the small answer that is stored under `name`, or else asks for it and stores it. The answer must stay
    /// true for as long as `name` does.
    pub fn remembered<E>(
        &self,
        name: &str,
        ask: impl FnOnce() -> Result<String, E>,
    ) -> Result<String, E> {
        if let Some(answer) = self
            .readable()
            .and_then(|store| String::from_utf8(store.read(name)?).ok())
        {
            return Ok(answer);
        }
        ask().inspect(|answer| _ = self.write(|store| store.write(name, answer.as_bytes())))
    }

    /// Keeps the file digests that this run has learnt.
    pub fn save(&self) {
        for memo in [&self.inputs, &self.searched]
            .into_iter()
            .chain(self.outputs.get())
        {
            self.write(|store| memo.save(store));
        }
        self.finish();
    }
}

impl Drop for RenderCache {
    fn drop(&mut self) {
        self.finish();
    }
}

fn memo(readable: Option<&Store>, name: &str) -> FileMemo {
    readable.map_or_else(
        || FileMemo::empty(name),
        |store| FileMemo::load(store, name),
    )
}

/// Logs a failed write. The cache is free to lose anything, so it fails nothing else.
fn log_write_failure(error: &io::Error) {
    tracing::debug!("cannot write to the cache: {error}");
}

/// Returns whether the cache has lost something, so that the same work may succeed if it is done again.
pub(crate) fn is_cache_damage(problems: &[Diagnostic]) -> bool {
    problems
        .iter()
        .any(|problem| problem.code == codes::CACHE_DAMAGED)
}
