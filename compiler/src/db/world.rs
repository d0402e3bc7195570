//! The one door through which the compiler sees anything outside itself.
//!
//! Paths are relative to the project root, use `/`, and are normalised: the root is `""`, and `..` appears only at the
//! start.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_cache::{Digest, Record, Records, Sha256};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use crate::db::repository::Published;
use crate::db::source::SourceRequest;

/// The most that a chart's files may take together.
pub const MAX_CHART_BYTES: u64 = 100 << 20;

/// What a repository's snapshot holds as `<submodule>/.git`, so that the missing files cannot pass for an empty folder.
pub const SUBMODULE_MARK: &[u8] = b"This submodule was not fetched.\n";

/// What a repository's snapshot holds in the place of a link that leaves it or leads in a circle. Such a link is an
/// error only where it is read.
pub const BROKEN_LINK_MARK: &[u8] = b"This link leaves its repository or leads in a circle.\n";

/// Returns whether a file holds a Git LFS pointer in place of its content.
pub fn is_lfs_pointer(bytes: &[u8]) -> bool {
    bytes.len() < 1024 && bytes.starts_with(b"version https://git-lfs.github.com/spec/")
}

pub type Bytes = Arc<[u8]>;

/// Bytes that the cache knows by their digest.
pub type Blob = Arc<Vec<u8>>;

/// Files in memory, by their path below some root.
pub type Files = BTreeMap<String, Bytes>;

/// What was found, `None` if nothing is there, or why it could not be looked at.
pub type Seen<T> = Result<Option<T>, Diagnostic>;

/// One file of a chart's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DigestedFile {
    /// The path below the folder.
    pub path: String,
    pub digest: Digest,
    pub size: u64,
}

impl DigestedFile {
    pub fn of(path: impl Into<String>, bytes: &[u8]) -> Self {
        Self {
            path: path.into(),
            digest: Digest::of(bytes),
            size: bytes.len() as u64,
        }
    }
}

/// One name in the listing of a folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct FolderEntry {
    pub name: String,
    pub kind: EntryKind,
    /// Whether Git tracks it, or would offer to. Outside Git everything is visible.
    pub visible: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    /// The `.git` of a submodule whose files are not here: it is read from a commit, or was not checked out.
    Submodule,
}

impl FolderEntry {
    /// Returns the only entry in the listing of a submodule whose files are not here.
    pub fn submodule_mark() -> Self {
        Self {
            name: ".git".into(),
            kind: EntryKind::Submodule,
            visible: false,
        }
    }
}

/// What a path leads to. The paths here have no link in them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub enum Destination {
    File(Arc<str>),
    Folder(Arc<str>),
    /// It leaves the Git repository that the project is in.
    Outside,
}

/// What the search for control resources has to do with a path. Most YAML files of a large repository are other tools'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relevance {
    /// It declares nothing, or is no file at all.
    Unrelated,
    /// It may declare something, or stands in for a file that may, and has to be read.
    Related,
    /// It is text that declares a Release and no other resource, so the search need not parse it.
    Release,
    /// It cannot be looked into, and would not be at a second try.
    Inaccessible,
}

/// Returns the error for reading a submodule whose files are not here.
pub fn absent_submodule(path: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(
        codes::GIT,
        format!("{path} is a submodule whose files are not here"),
    )
    .note("submodules are read only in a checkout, never from a commit or a remote source")
    .fix("in a checkout, run `git submodule update --init`; otherwise commit the files themselves")
}

/// Everything that `helm template` is told, apart from the chart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct HelmArguments {
    pub name: String,
    pub namespace: String,
    /// The values as a YAML document, or an empty text for none.
    pub values: String,
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    pub include_crds: bool,
    pub skip_schema_validation: bool,
}

/// What a chart asks the baseline for: the objects of one kind and name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct EarlierName {
    pub kind: String,
    /// The namespace that the object names, or else that of its Release.
    pub namespace: String,
    pub name: String,
    /// Whether `name` is only the start of one, because the rest is generated.
    pub is_start: bool,
}

impl EarlierName {
    pub(crate) fn admits(&self, name: &str) -> bool {
        name == self.name || self.is_start && name.starts_with(&self.name)
    }
}

/// An object whose generated values are to be drawn anew, as `--rotate` names it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Rotation {
    pub kind: String,
    /// This is `None` for an object that names no namespace.
    pub namespace: Option<String>,
    pub name: String,
}

impl Rotation {
    /// Returns whether this names an object that goes to `namespace`. `is_written` says that the object names that
    /// namespace itself.
    pub fn names(&self, kind: &str, is_written: bool, namespace: &str, name: &str) -> bool {
        let is_there = self
            .namespace
            .as_ref()
            .map_or(!is_written, |own| own == namespace);
        self.kind.eq_ignore_ascii_case(kind) && is_there && self.name == name
    }
}

impl std::str::FromStr for Rotation {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, namespace, name) = match text.split('/').collect::<Vec<_>>()[..] {
            [kind, name] => (kind, "", name),
            [kind, namespace, name] => (kind, namespace, name),
            _ => ("", "", ""),
        };
        if kind.is_empty() || name.is_empty() {
            return Err(
                "write KIND/NAMESPACE/NAME, or KIND/NAME for an object without a namespace",
            );
        }
        Ok(Self {
            kind: kind.into(),
            namespace: (!namespace.is_empty()).then(|| namespace.into()),
            name: name.into(),
        })
    }
}

impl std::fmt::Display for Rotation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{}/{namespace}/{}", self.kind, self.name),
            None => write!(f, "{}/{}", self.kind, self.name),
        }
    }
}

/// The three queries whose results are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Layer {
    Tree,
    Release,
    Helm,
}

/// What the compiler is doing, for progress, statistics and logs. Nothing it computes depends on these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A stored result was reused, with the work that it stands for.
    Reused {
        layer: Layer,
        subject: String,
        releases: usize,
        helm_renders: usize,
    },
    /// No stored result could be reused.
    Missed {
        layer: Layer,
        subject: String,
        reason: Miss,
    },
    /// A query ran, asking for this many Helm renders.
    Computed {
        layer: Layer,
        subject: String,
        helm_renders: usize,
    },
    /// The `helm` program ran beside the built-in engine, or in its place.
    RanHelm {
        chart: String,
        version: String,
        why: String,
    },
    /// A build needs the layer of a kustomization, which may have been built already.
    KustomizationAsked,
    /// The layer of the kustomization in this folder was built.
    KustomizationBuilt(String),
    /// This many targets are about to be rendered side by side. One target alone is not announced.
    TargetsQueued(usize),
    TargetFinished,
    /// This many Releases of one target are about to be looked at.
    ReleasesQueued(usize),
    ReleaseStarted {
        target: Option<Arc<str>>,
        file: String,
        /// Which of the target's Releases it is, from 1.
        number: usize,
        total: usize,
    },
    ReleaseFinished,
}

/// Why no stored result could be reused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Miss {
    NoRecord,
    /// The first dependency whose answer differs, in words.
    Changed(String),
    Damaged,
}

impl std::fmt::Display for Miss {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::NoRecord => f.write_str("nothing is stored for it"),
            Self::Changed(fact) => write!(f, "{fact} changed"),
            Self::Damaged => f.write_str("its cache entry is damaged"),
        }
    }
}

/// Everything that the compiler can learn from outside, and the cache in which it keeps results. One world serves a
/// database for its whole life, from any thread. Tests use `testing::MemoryWorld`.
pub trait World: Send + Sync {
    /// Returns a file's bytes, following links. A file of more than `limit` bytes is refused unread.
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes>;

    /// Returns the relevance of a file of any size, or whether a folder is inaccessible. The answer for a file follows
    /// from its content alone, by `project::relevance`, and so can be remembered.
    fn relevance(&self, path: &str) -> Seen<Relevance>;

    /// Returns what a path leads to, through any links.
    fn destination(&self, path: &str) -> Seen<Destination>;

    /// Returns a folder's entries, sorted by name.
    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>>;

    /// Returns the digest of every file below a folder, following links and sorted by path. A folder of more than
    /// [`MAX_CHART_BYTES`] is refused.
    fn digests(&self, folder: &str) -> Seen<Vec<DigestedFile>>;

    /// Returns the `NYL_*` variables that templates may read, as a mapping.
    fn variables(&self) -> Result<Arc<Value>, Diagnostic>;

    /// Returns the secrets that templates may read, as a mapping.
    fn secrets(&self) -> Result<Arc<Value>, Diagnostic>;

    /// Returns what sops makes of `encrypted`, the bytes of the values file at `path`.
    fn decrypt(&self, path: &str, encrypted: &[u8]) -> Result<Value, Diagnostic>;

    /// Returns the project's path in its repository. It is empty if the project is the whole repository, or in none.
    fn folder_in_repository(&self) -> String;

    /// Returns the digest of what a source stands for now. That is cheap if it is vendored or cached.
    fn source(&self, request: &SourceRequest) -> Result<Digest, Diagnostic>;

    /// Returns the content behind that digest: a chart's files from its `Chart.yaml` down, a repository's files, or a
    /// single file under any name.
    fn source_files(
        &self,
        request: &SourceRequest,
        digest: Digest,
    ) -> Result<Arc<Files>, Diagnostic>;

    /// Says that these sources are about to be asked for, so that they can be fetched together.
    fn prefetch(&self, _requests: &[Arc<SourceRequest>]) {}

    /// Returns a file below a target's prefix, at the head of its publication branch.
    fn published_file(&self, published: &Published, path: &str) -> Seen<Bytes>;

    /// Returns the digest of each file of a target's baseline, which is the tree whose generated values a render keeps.
    /// The paths are below its prefix. It returns `None` if the command has no baseline, and no files if the target has
    /// no tree there yet.
    fn baseline(&self, target: &str, published: &Published) -> Seen<BTreeMap<String, Sha256>>;

    /// Returns one of the files of a target's baseline.
    fn baseline_file(&self, target: &str, published: &Published, path: &str) -> Seen<Bytes>;

    /// Returns the objects whose generated values are to be drawn anew.
    fn rotations(&self) -> Vec<Rotation>;

    /// Returns the digest of the secret that a chart's random values derive from, if one is set.
    fn random_seed(&self) -> Option<Digest>;

    /// Returns the time, for a chart that asks. It is no fact, so a stored result keeps the time at which it was made.
    fn now(&self) -> std::time::SystemTime;

    /// Returns the version of the `helm` program.
    fn helm_version(&self) -> Result<String, Diagnostic>;

    /// Returns what the `helm` program prints for a private copy of `chart`, whose digest is `identity`.
    fn helm_template(
        &self,
        identity: Digest,
        chart: &Files,
        arguments: &HelmArguments,
    ) -> Result<String, Diagnostic>;

    /// Returns the stored results under a key.
    fn records(&self, key: Digest) -> Records;

    /// Offers a result to the cache, which is free to lose it.
    fn remember(&self, key: Digest, record: Record);

    /// Returns the bytes with this digest, if the cache still has them.
    fn blob(&self, digest: Digest) -> Option<Blob>;

    /// Offers bytes to the cache, and returns whether it took them. It is still free to lose them.
    fn keep_blob(&self, digest: Digest, bytes: &[u8]) -> bool;

    /// Returns what stands in a record for the digest of something secret, so that the secret cannot be guessed from
    /// it.
    fn fingerprint(&self, digest: Digest) -> Digest;

    /// Tells the outside what the compiler is doing.
    fn report(&self, event: Event);
}
