//! A [`World`] whose files, sources, secrets and cache are all in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::SystemTime;

use nyl_cache::{Digest, Record, Records, Sha256};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::{Map, Value};

use super::lock;
use crate::db::repository::Published;
use crate::db::source::SourceRequest;
use crate::db::world::{
    Blob, Bytes, Destination, DigestedFile, Event, Files, FolderEntry, HelmArguments, Relevance,
    Rotation, Seen, World,
};
use crate::project::files::{destination_among, entries_of, files_below, folder_digest};
use crate::project::relevance;

/// A world that a test edits between renders. Several compilers can share one, as processes share a cache.
///
/// It has no links, no `helm` or `sops` program and no ignored files, and its clock stands at the epoch.
#[derive(Default)]
pub struct MemoryWorld {
    content: Mutex<Content>,
    records: Mutex<HashMap<Digest, Records>>,
    blobs: Mutex<HashMap<Digest, Blob>>,
    events: Mutex<Vec<Event>>,
    /// Each copy of a source's files that was handed to a compiler.
    handed_out: Mutex<Vec<Weak<Files>>>,
}

/// Everything that a render may depend on.
#[derive(Clone, Default)]
struct Content {
    files: Files,
    sources: BTreeMap<SourceRequest, Files>,
    published: Files,
    /// The files of each target's baseline. It is `None` until a test sets one.
    baselines: Option<BTreeMap<String, Files>>,
    rotations: Vec<Rotation>,
    variables: Map,
    secrets: Map,
    /// What the bytes of each encrypted file stand for.
    plaintexts: HashMap<Vec<u8>, Value>,
}

impl MemoryWorld {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Returns a world with the same content and an empty cache.
    pub fn without_cache(&self) -> Arc<Self> {
        Arc::new(Self {
            content: Mutex::new(lock(&self.content).clone()),
            ..Self::default()
        })
    }

    /// Creates or replaces a file of the project.
    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        lock(&self.content)
            .files
            .insert(path.into(), content.as_ref().into());
    }

    /// Creates or replaces an encrypted file of the project, which is decrypted to `plain`.
    pub fn write_encrypted(&self, path: &str, encrypted: &str, plain: Value) {
        self.write(path, encrypted);
        lock(&self.content)
            .plaintexts
            .insert(encrypted.into(), plain);
    }

    /// Removes a file of the project, and returns its bytes if it was there.
    pub fn remove(&self, path: &str) -> Option<Bytes> {
        lock(&self.content).files.remove(path)
    }

    /// Sets the files, by path and text, that a remote source stands for.
    pub fn serve(&self, request: SourceRequest, files: &[(&str, &str)]) {
        let files = files
            .iter()
            .map(|(path, text)| (path.to_string(), text.as_bytes().into()))
            .collect();
        lock(&self.content).sources.insert(request, files);
    }

    /// Puts a file below a target's prefix on its publication branch.
    pub fn publish(&self, prefix: &str, path: &str, text: &str) {
        lock(&self.content)
            .published
            .insert(format!("{prefix}/{path}"), text.as_bytes().into());
    }

    /// Sets the tree whose generated values the renders of a target keep.
    pub fn set_baseline(&self, target: &str, files: Files) {
        let baselines = &mut lock(&self.content).baselines;
        baselines
            .get_or_insert_default()
            .insert(target.into(), files);
    }

    /// Sets the objects whose generated values are drawn anew.
    pub fn set_rotations(&self, rotations: Vec<Rotation>) {
        lock(&self.content).rotations = rotations;
    }

    /// Sets what templates see as `env.<name>`.
    pub fn set_variable(&self, name: &str, value: &str) {
        lock(&self.content)
            .variables
            .insert(name.into(), value.into());
    }

    /// Sets what templates see as `secrets.<name>`.
    pub fn set_secret(&self, name: &str, value: &str) {
        lock(&self.content)
            .secrets
            .insert(name.into(), value.into());
    }

    /// Returns the events that compilers have reported since the last call.
    pub fn take_events(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.events))
    }

    /// Returns how many copies of a source's files the compilers still hold.
    pub fn sources_in_memory(&self) -> usize {
        lock(&self.handed_out)
            .iter()
            .filter(|files| files.strong_count() > 0)
            .count()
    }

    /// Returns how often `text` is in the cache's blobs.
    pub fn times_stored(&self, text: &str) -> usize {
        let count = |blob: &Blob| memchr::memmem::find_iter(blob, text).count();
        lock(&self.blobs).values().map(count).sum()
    }

    fn served(&self, request: &SourceRequest) -> Result<Files, Diagnostic> {
        let files = lock(&self.content).sources.get(request).cloned();
        files.ok_or_else(|| Diagnostic::error(codes::IO, format!("nothing is served at {request}")))
    }
}

fn digests_below(files: &Files, folder: &str) -> Vec<DigestedFile> {
    files_below(files, folder)
        .map(|(path, bytes)| DigestedFile::of(path, bytes))
        .collect()
}

fn no_helm() -> Diagnostic {
    Diagnostic::error(codes::HELM, "a world in memory has no `helm` program")
}

impl World for MemoryWorld {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        match lock(&self.content).files.get(path) {
            Some(bytes) if bytes.len() as u64 > limit => Err(Diagnostic::error(
                codes::LIMIT,
                format!("{path} is past the limit of {limit} bytes"),
            )),
            found => Ok(found.cloned()),
        }
    }

    fn relevance(&self, path: &str) -> Seen<Relevance> {
        Ok(lock(&self.content)
            .files
            .get(path)
            .map(|bytes| relevance::of(bytes)))
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        Ok(destination_among(&lock(&self.content).files, &path.into()))
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        Ok(entries_of(&lock(&self.content).files, folder))
    }

    fn digests(&self, folder: &str) -> Seen<Vec<DigestedFile>> {
        let digests = digests_below(&lock(&self.content).files, folder);
        Ok((!digests.is_empty()).then_some(digests))
    }

    fn variables(&self) -> Result<Arc<Value>, Diagnostic> {
        Ok(Arc::new(lock(&self.content).variables.clone().into()))
    }

    fn secrets(&self) -> Result<Arc<Value>, Diagnostic> {
        Ok(Arc::new(lock(&self.content).secrets.clone().into()))
    }

    fn decrypt(&self, path: &str, encrypted: &[u8]) -> Result<Value, Diagnostic> {
        if let Some(plain) = lock(&self.content).plaintexts.get(encrypted) {
            return Ok(plain.clone());
        }
        let message = format!("a world in memory has no `sops` program to decrypt {path}");
        Err(Diagnostic::error(codes::SECRETS, message))
    }

    fn folder_in_repository(&self) -> String {
        String::new()
    }

    fn source(&self, request: &SourceRequest) -> Result<Digest, Diagnostic> {
        Ok(folder_digest(&digests_below(&self.served(request)?, "")))
    }

    fn source_files(
        &self,
        request: &SourceRequest,
        _digest: Digest,
    ) -> Result<Arc<Files>, Diagnostic> {
        let files = Arc::new(self.served(request)?);
        lock(&self.handed_out).push(Arc::downgrade(&files));
        Ok(files)
    }

    fn published_file(&self, published: &Published, path: &str) -> Seen<Bytes> {
        let path = format!("{}/{path}", published.prefix);
        Ok(lock(&self.content).published.get(&path).cloned())
    }

    fn baseline(&self, target: &str, _: &Published) -> Seen<BTreeMap<String, Sha256>> {
        let content = lock(&self.content);
        Ok(content.baselines.as_ref().map(|baselines| {
            let files = baselines.get(target).into_iter().flatten();
            files
                .map(|(path, bytes)| (path.clone(), Sha256::of(bytes)))
                .collect()
        }))
    }

    fn baseline_file(&self, target: &str, _: &Published, path: &str) -> Seen<Bytes> {
        let content = lock(&self.content);
        let files = content.baselines.as_ref().and_then(|all| all.get(target));
        Ok(files.and_then(|files| files.get(path)).cloned())
    }

    fn rotations(&self) -> Vec<Rotation> {
        lock(&self.content).rotations.clone()
    }

    fn random_seed(&self) -> Option<Digest> {
        None
    }

    fn now(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn helm_version(&self) -> Result<String, Diagnostic> {
        Err(no_helm())
    }

    fn helm_template(&self, _: Digest, _: &Files, _: &HelmArguments) -> Result<String, Diagnostic> {
        Err(no_helm())
    }

    fn records(&self, key: Digest) -> Records {
        lock(&self.records).get(&key).cloned().unwrap_or_default()
    }

    fn remember(&self, key: Digest, record: Record) {
        lock(&self.records).entry(key).or_default().add(record);
    }

    fn blob(&self, digest: Digest) -> Option<Blob> {
        lock(&self.blobs).get(&digest).cloned()
    }

    fn keep_blob(&self, digest: Digest, bytes: &[u8]) -> bool {
        lock(&self.blobs).insert(digest, bytes.to_vec().into());
        true
    }

    fn fingerprint(&self, digest: Digest) -> Digest {
        Digest::of_value(&("fingerprint", digest))
    }

    fn report(&self, event: Event) {
        lock(&self.events).push(event);
    }
}
