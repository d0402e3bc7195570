//! `_nyl/index.json`: which files of a folder are a target's, and where they came from. Nyl 0.5.9 refuses an index with
//! any other key, so version 2 gets none.

use std::collections::BTreeMap;

use nyl_cache::Sha256;
use serde::{Deserialize, Serialize};

use super::{CATALOG, Tree};
use crate::document::RelativePath;
use crate::place::is_within;
use crate::selection::TREE_MARK;
use crate::{Diagnostic, codes};

pub const INDEX: &str = "_nyl/index.json";
const VERSION: u64 = 2;

/// The state of the source that a tree was rendered from. It is no dependency of the tree, but stamped on afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceState {
    pub commit: Option<String>,
    pub dirty: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    version: u64,
    pub target: String,
    pub cluster: String,
    pub publication: IndexPublication,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_commit: Option<String>,
    #[serde(default)]
    pub dirty: bool,
    #[serde(default)]
    pub inputs: BTreeMap<String, Sha256>,
    /// By path below the prefix. The index does not list itself.
    pub files: BTreeMap<String, Sha256>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexPublication {
    pub repository: String,
    pub revision: String,
    pub path_prefix: String,
}

impl Index {
    pub fn of(tree: &Tree, source: &SourceState) -> Self {
        let published = tree.published.clone();
        Self {
            version: VERSION,
            target: tree.target.clone(),
            cluster: tree.cluster.clone(),
            publication: IndexPublication {
                repository: published.name,
                revision: published.revision,
                path_prefix: published.prefix,
            },
            source_commit: source.commit.clone(),
            dirty: source.dirty,
            inputs: tree.inputs.clone(),
            files: tree.files.iter().map(|file| (file.path.clone(), file.packed.sha256)).collect(),
        }
    }

    /// `name` is what messages call it.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let refuse = |why: String| Diagnostic::error(codes::INDEX, format!("{name} {why}"));
        let index = serde_json::from_slice::<Self>(bytes);
        let version = index
            .as_ref()
            .map(|index| index.version)
            .or_else(|_| serde_json::from_slice(bytes).map(|Versioned { version }| version));
        if let Some(version) = version.ok().filter(|version| *version != VERSION) {
            return Err(refuse(format!("has version {version}, and this nyl reads version {VERSION}")));
        }
        let index = index.map_err(|error| refuse(format!("cannot be read: {error}")))?;
        match index.files.keys().find(|path| !Self::may_own(path)) {
            Some(path) => Err(refuse(format!("lists {path:?}, which no tree can own"))),
            None => Ok(index),
        }
    }

    /// Whether a path from an index is safe to replace or delete.
    pub fn may_own(path: &str) -> bool {
        // The slow check is for the few paths that could fail it.
        let is_plain = path.split('/').all(|part| !part.is_empty() && !part.starts_with('.')) && !path.contains('\\');
        path != INDEX
            && (is_plain
                || RelativePath::try_from(path.to_owned()).is_ok_and(|clean| *clean == *path && !path.is_empty()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec_pretty(self).expect("an index is plain data");
        bytes.push(b'\n');
        bytes
    }

    /// Refuses to let `tree` replace what this index owns, unless it is the same target's.
    pub fn require_owner(&self, name: &str, tree: &Tree) -> Result<(), Diagnostic> {
        let pairs = [
            ("target", &self.target, &tree.target),
            ("Cluster", &self.cluster, &tree.cluster),
            ("repository", &self.publication.repository, &tree.published.name),
        ];
        pairs.into_iter().find(|(_, theirs, ours)| theirs != ours).map_or(Ok(()), |(what, theirs, ours)| {
            Err(Diagnostic::error(
                codes::TREE_OWNER,
                format!("{name} belongs to the {what} `{theirs}`, not to `{ours}`"),
            ))
        })
    }

    /// Refuses to let `tree` take the last Releases away.
    pub fn require_releases(&self, tree: &Tree) -> Result<(), Diagnostic> {
        let is_application =
            |path: &&String| path.strip_prefix(CATALOG).is_some_and(|rest| rest.starts_with("/application"));
        // A Release without objects has no folder, but it does have an Application beside the catalog's.
        let had_releases = || {
            self.files.keys().any(|path| !is_within(path, TREE_MARK))
                || self.files.keys().filter(is_application).count() > 1
        };
        if tree.releases.is_empty() && had_releases() {
            let message = format!("the target `{}` had Releases and now has none", tree.target);
            return Err(Diagnostic::error(codes::TREE_EMPTY, message));
        }
        Ok(())
    }

    /// Whether the files are laid out as Nyl 0.5.9 does it.
    pub fn has_older_layout(&self) -> bool {
        let catalog = self.files.keys().filter_map(|path| path.strip_prefix(CATALOG));
        catalog.into_iter().any(|rest| rest.starts_with("/applications/") || rest.starts_with("/projects/"))
    }
}
