//! The compiler's [`World`] on this machine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use nyl_cache::{Digest, Record, Records, Sha256};
use nyl_compiler::World;
use nyl_compiler::db::source::SourceRequest;
use nyl_compiler::db::world::{
    Blob, Bytes, Destination, DigestedFile, Event, Files, FolderEntry, HelmArguments, Layer,
    Relevance, Rotation, Seen,
};
use nyl_compiler::project::control::Published;
use nyl_diagnostic::{Diagnostic, Redactor};
use nyl_yaml::Value;

use crate::baseline::Baseline;
use crate::branch::Branches;
use crate::cache::{CacheMode, RenderCache};
use crate::helm::Helm;
use crate::project::Project;
use crate::setup::Observer;
use crate::sources::{self, Sources};
use crate::statistics::Statistics;

const VARIABLE_PREFIX: &str = "NYL_";
/// A secret of nyl's own, which no template is shown.
const RANDOM_SEED: &str = "NYL_RANDOM_SEED";
/// A shorter value gives nothing away, and occurs everywhere.
const SHORTEST_TOKEN: usize = 4;

/// The real files, sources, tools and cache of one project. It lives as long as its renderer.
pub struct SystemWorld {
    pub project: Project,
    pub cache: RenderCache,
    pub sources: Sources,
    pub branches: Arc<Branches>,
    pub(crate) cache_mode: CacheMode,
    pub(crate) helm: Helm,
    /// A command sets this before it renders a tree.
    pub(crate) baseline: Mutex<Baseline>,
    pub(crate) rotations: Vec<Rotation>,
    pub(crate) statistics: Mutex<Statistics>,
    /// The variables that templates may read, once one has asked for them.
    pub(crate) variables: OnceLock<Vec<(String, String)>>,
    pub(crate) observer: Option<Observer>,
}

impl SystemWorld {
    pub(crate) fn current_baseline(&self) -> Baseline {
        self.baseline
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// Removes the temporary files, as dropping this would.
    pub fn clean_up(&self) {
        self.helm.clean_up();
        self.sources.clean_up();
        self.branches.clean_up();
    }

    /// Counts an event, and passes it on to the observer.
    pub(crate) fn observe(&self, event: &Event) {
        self.statistics
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .count(event);
        if let Some(observer) = &self.observer {
            observer(event);
        }
    }

    /// Returns the variables that a template may have put into the address of a source. Records name their sources,
    /// and such a value may be a token.
    fn variables_in_addresses(&self) -> Vec<&(String, String)> {
        let variables = self.variables.get().into_iter().flatten();
        let is_in_address = |value: &str| self.sources.has_address_with(value);
        variables
            .filter(|(_, value)| value.len() >= SHORTEST_TOKEN && is_in_address(value))
            .collect()
    }

    /// Returns the values of the variables that templates may have read.
    fn private_variables(&self) -> Redactor {
        let mut private = Redactor::default();
        for (_, value) in self.variables.get().into_iter().flatten() {
            if value.len() >= SHORTEST_TOKEN {
                private.add(value);
            }
        }
        private
    }

    /// Returns what has happened to sources since this was last asked, without the variables in their addresses.
    pub fn take_source_statistics(&self) -> sources::Statistics {
        let private = self.private_variables();
        let mut statistics = self.sources.take_statistics();
        for mut moving in std::mem::take(&mut statistics.moving) {
            moving.request = moving.request.at(private.address(moving.request.address()));
            statistics.moving.insert(moving);
        }
        statistics
    }

    fn fingerprint_of(&self, value: &str) -> Digest {
        self.cache.fingerprint(Digest::of(value.as_bytes()))
    }

    fn log(&self, event: &Event) {
        let layer = |layer: &Layer| match layer {
            Layer::Tree => "target tree",
            Layer::Release => "Release",
            Layer::Helm => "Helm render",
        };
        match event {
            Event::Reused {
                layer: of, subject, ..
            } => tracing::debug!("reused {} {subject}", layer(of)),
            Event::Computed {
                layer: of, subject, ..
            } if self.cache.is_on() => {
                tracing::debug!("stored {} {subject}", layer(of))
            }
            Event::Missed {
                layer: of,
                subject,
                reason,
            } => {
                let reason = match self.cache_mode {
                    CacheMode::Off => "the cache is off".into(),
                    CacheMode::Refresh => "refreshing".into(),
                    CacheMode::Use => reason.to_string(),
                };
                tracing::debug!("missed {} {subject}: {reason}", layer(of));
            }
            Event::KustomizationBuilt(folder) => {
                tracing::debug!("built the kustomization {folder}")
            }
            _ => {}
        }
    }
}

fn template_variables() -> Vec<(String, String)> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    all.filter(|(name, _)| name.starts_with(VARIABLE_PREFIX) && name != RANDOM_SEED)
        .collect()
}

impl World for SystemWorld {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        self.project.files.file(path, limit)
    }

    fn relevance(&self, path: &str) -> Seen<Relevance> {
        self.project.files.relevance(path, &self.cache.searched)
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        self.project.files.destination(path)
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        self.project.files.listing(folder)
    }

    fn digests(&self, folder: &str) -> Seen<Vec<DigestedFile>> {
        self.project.files.digests(folder, &self.cache.inputs)
    }

    fn variables(&self) -> Result<Arc<Value>, Diagnostic> {
        let variables = self.variables.get_or_init(template_variables);
        Ok(Arc::new(variables.iter().cloned().collect()))
    }

    fn secrets(&self) -> Result<Arc<Value>, Diagnostic> {
        crate::secrets::read(&self.project).map(Arc::new)
    }

    fn decrypt(&self, path: &str, encrypted: &[u8]) -> Result<Value, Diagnostic> {
        crate::secrets::decrypt(&self.project, path, encrypted)
    }

    fn folder_in_repository(&self) -> String {
        self.project.folder_in_repository()
    }

    fn source(&self, request: &SourceRequest) -> Result<Digest, Diagnostic> {
        self.sources.digest(request)
    }

    fn source_files(&self, request: &SourceRequest, _: Digest) -> Result<Arc<Files>, Diagnostic> {
        self.sources.files(request)
    }

    fn prefetch(&self, requests: &[Arc<SourceRequest>]) {
        self.sources.prefetch(requests);
    }

    fn published_file(&self, published: &Published, path: &str) -> Seen<Bytes> {
        self.branches.file(published, path)
    }

    fn baseline(&self, target: &str, published: &Published) -> Seen<BTreeMap<String, Sha256>> {
        self.current_baseline()
            .files(&self.branches, target, published)
    }

    fn baseline_file(&self, target: &str, published: &Published, path: &str) -> Seen<Bytes> {
        self.current_baseline()
            .file(&self.branches, target, published, path)
    }

    fn rotations(&self) -> Vec<Rotation> {
        self.rotations.clone()
    }

    fn random_seed(&self) -> Option<Digest> {
        std::env::var_os(RANDOM_SEED)
            .filter(|seed| !seed.is_empty())
            .map(|seed| Digest::of(seed.as_encoded_bytes()))
    }

    fn now(&self) -> std::time::SystemTime {
        std::time::SystemTime::now()
    }

    fn helm_version(&self) -> Result<String, Diagnostic> {
        self.helm.version(&self.cache)
    }

    fn helm_template(
        &self,
        identity: Digest,
        chart: &Files,
        arguments: &HelmArguments,
    ) -> Result<String, Diagnostic> {
        self.helm.template(identity, chart, arguments)
    }

    fn records(&self, key: Digest) -> Records {
        self.cache.records(key).restored(|variable, fingerprint| {
            let value = std::env::var(variable).ok()?;
            (self.fingerprint_of(&value) == fingerprint).then_some(value)
        })
    }

    fn remember(&self, key: Digest, mut record: Record) {
        // Only a variable's own value can be put back, so a record that holds another form of it is not kept.
        let private = self.private_variables();
        if !private.is_empty() {
            let asked = self.sources.asked();
            let mut disguises = asked
                .iter()
                .flat_map(|it| private.disguises_in(it.address()));
            if disguises.any(|disguise| record.holds(disguise)) {
                return;
            }
        }
        for (name, value) in self.variables_in_addresses() {
            record.cut_out(name, value, self.fingerprint_of(value));
        }
        self.cache.remember(key, record);
    }

    fn blob(&self, digest: Digest) -> Option<Blob> {
        self.cache.blob(digest)
    }

    fn keep_blob(&self, digest: Digest, bytes: &[u8]) -> bool {
        self.cache.keep_blob(digest, bytes)
    }

    fn fingerprint(&self, digest: Digest) -> Digest {
        self.cache.fingerprint(digest)
    }

    fn report(&self, event: Event) {
        self.log(&event);
        self.observe(&event);
    }
}
