//! `_nyl/index.json`: which files of a folder are a target's, and where they came from. Nyl 0.5.9 refuses an index with
//! any other key, so version 2 gets none. Version 3 is version 2 with an `owner`, and so fences off 0.5.9 too.

use std::collections::BTreeMap;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, codes};
use serde::{Deserialize, Serialize};

use super::{CATALOG, Tree};
use crate::db::place::is_within;
use crate::db::repository::Published;
use crate::nyl_0_5_9;
use crate::project::document::RelativePath;
use crate::project::selection::TREE_MARK;

pub const INDEX: &str = "_nyl/index.json";
const VERSION: u64 = 2;
const OWNED_VERSION: u64 = 3;

/// The state of the source that a tree was rendered from. It is no dependency of the tree, but stamped on afterwards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceState {
    pub commit: Option<String>,
    pub dirty: bool,
}

/// The list of the files that a tree owns in its folder. It is written with the tree, and read before the next one
/// replaces it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Index {
    version: u64,
    pub target: String,
    pub cluster: String,
    pub publication: IndexPublication,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<IndexOwner>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source_commit: Option<String>,
    #[serde(default)]
    pub dirty: bool,
    #[serde(default)]
    pub inputs: BTreeMap<String, Sha256>,
    /// The digest of each file by its path below the prefix. The index does not list itself.
    pub files: BTreeMap<String, Sha256>,
}

/// Where a tree is published, as its index records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexPublication {
    pub repository: String,
    pub revision: String,
    pub path_prefix: String,
}

/// The unit of an environment that alone may write a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct IndexOwner {
    pub environment: String,
    pub unit: String,
    /// This tells the unit from an earlier one of the same name.
    pub uid: String,
}

impl IndexPublication {
    fn of(published: &Published) -> Self {
        Self {
            repository: published.name.clone(),
            revision: published.revision.clone(),
            path_prefix: published.prefix.clone(),
        }
    }
}

impl Index {
    pub fn of(tree: &Tree, source: &SourceState) -> Self {
        Self {
            version: VERSION,
            target: tree.target.clone(),
            cluster: tree.cluster.clone(),
            publication: IndexPublication::of(&tree.published),
            owner: None,
            source_commit: source.commit.clone(),
            dirty: source.dirty,
            inputs: tree.inputs.clone(),
            files: tree
                .files
                .iter()
                .map(|file| (file.path.clone(), file.packed.sha256))
                .collect(),
        }
    }

    /// Returns the index with this owner, in the version that can record it.
    pub fn owned_by(self, owner: Option<&IndexOwner>) -> Self {
        Self {
            version: if owner.is_some() {
                OWNED_VERSION
            } else {
                VERSION
            },
            owner: owner.cloned(),
            ..self
        }
    }

    /// Reads an index, and refuses one that lists a path that no tree can own. `name` is what messages call it.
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
        if let Some(version) = version
            .ok()
            .filter(|version| ![VERSION, OWNED_VERSION].contains(version))
        {
            return Err(refuse(format!(
                "has version {version}, and this nyl reads {VERSION} and {OWNED_VERSION}"
            )));
        }
        let index = index.map_err(|error| refuse(format!("cannot be read: {error}")))?;
        if index.owner.is_some() != (index.version == OWNED_VERSION) {
            return Err(refuse(format!(
                "must have an `owner` if it has version {OWNED_VERSION}, and only then"
            )));
        }
        match index.files.keys().find(|path| !Self::may_own(path)) {
            Some(path) => Err(refuse(format!("lists {path:?}, which no tree can own"))),
            None => Ok(index),
        }
    }

    /// Returns whether a path from an index is safe to replace or delete.
    pub fn may_own(path: &str) -> bool {
        // The slow check is for the few paths that could fail it.
        let is_plain = path
            .split('/')
            .all(|part| !part.is_empty() && !part.starts_with('.'))
            && !path.contains('\\');
        path != INDEX
            && (is_plain
                || RelativePath::try_from(path.to_owned())
                    .is_ok_and(|clean| *clean == *path && !path.is_empty()))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = serde_json::to_vec_pretty(self).expect("an index is plain data");
        bytes.push(b'\n');
        bytes
    }

    /// Refuses to let `tree` replace what this index owns, unless it is the same target's.
    pub fn require_owner(&self, name: &str, tree: &Tree) -> Result<(), Diagnostic> {
        self.require_held_by(name, None)?;
        self.require_names(name, &tree.target, &tree.cluster, &tree.published)
    }

    /// Refuses to let `next` replace this index, unless it is the same target's. A unit may adopt a tree that has no
    /// owner, and never one that has another.
    pub fn require_successor(
        &self,
        name: &str,
        next: &Self,
        published: &Published,
    ) -> Result<(), Diagnostic> {
        if self.owner.is_some() {
            self.require_held_by(name, next.owner.as_ref())?;
        }
        self.require_names(name, &next.target, &next.cluster, published)
    }

    /// Returns whether `owner` owns the tree. A unit keeps its tree when it is renamed, which leaves its uid, and when it
    /// is released and comes back, which leaves its name.
    pub fn is_held_by(&self, owner: Option<&IndexOwner>) -> bool {
        match (&self.owner, owner) {
            (Some(theirs), Some(ours)) => {
                theirs.environment == ours.environment
                    && (theirs.unit == ours.unit || theirs.uid == ours.uid)
            }
            (theirs, ours) => theirs.as_ref() == ours,
        }
    }

    /// Refuses unless `owner` owns the tree.
    pub fn require_held_by(
        &self,
        name: &str,
        owner: Option<&IndexOwner>,
    ) -> Result<(), Diagnostic> {
        let refusal = |whom: String| {
            Diagnostic::error(codes::TREE_OWNER, format!("{name} belongs to {whom}"))
        };
        match &self.owner {
            _ if self.is_held_by(owner) => Ok(()),
            None => Err(refusal(format!("the target `{}`, which no unit publishes", self.target))),
            Some(IndexOwner { environment, unit, uid }) => Err(refusal(format!(
                "the unit `{unit}` of the environment `{environment}` (uid {uid})"
            ))
            .fix("let that unit publish it, or tear the unit down; if it is gone, delete its tree from the branch")),
        }
    }

    /// Returns whether it lists exactly the files of `tree`, with the same content.
    pub fn lists_files_of(&self, tree: &Tree) -> bool {
        let listed = self.files.iter().map(|(path, digest)| (path, *digest));
        listed.eq(tree
            .files
            .iter()
            .map(|file| (&file.path, file.packed.sha256)))
    }

    /// Returns whether it is the index of `tree`, apart from the state of the source.
    pub fn describes(&self, tree: &Tree) -> bool {
        self.owner.is_none()
            && self.target == tree.target
            && self.cluster == tree.cluster
            && self.publication == IndexPublication::of(&tree.published)
            && self.inputs == tree.inputs
            && self.lists_files_of(tree)
    }

    /// Returns the state of the source that the tree was rendered from.
    pub fn source(&self) -> SourceState {
        SourceState {
            commit: self.source_commit.clone(),
            dirty: self.dirty,
        }
    }

    /// Returns whether the two differ at most in what they were rendered from.
    pub fn has_same_tree(&self, other: &Self) -> bool {
        (
            &self.target,
            &self.cluster,
            &self.publication,
            &self.owner,
            &self.files,
        ) == (
            &other.target,
            &other.cluster,
            &other.publication,
            &other.owner,
            &other.files,
        )
    }

    fn require_names(
        &self,
        name: &str,
        target: &str,
        cluster: &str,
        published: &Published,
    ) -> Result<(), Diagnostic> {
        let refusal = |what: &str, theirs: &str, ours: &str| {
            let message = format!("{name} belongs to the {what} `{theirs}`, not to `{ours}`");
            Diagnostic::error(codes::TREE_OWNER, message)
        };
        // A Cluster has its target's name by default, and is then renamed along with it.
        let is_earlier = |theirs: &String| published.moved_from.as_ref() == Some(theirs);
        if self.target != target && !is_earlier(&self.target) {
            return Err(refusal("target", &self.target, target).fix(format!(
                "give each target a `pathPrefix` of its own; if you renamed it, set `spec.movedFrom: {}`",
                self.target
            )));
        }
        if self.cluster != cluster && !is_earlier(&self.cluster) {
            return Err(refusal("Cluster", &self.cluster, cluster));
        }
        if self.publication.repository != published.name {
            return Err(refusal(
                "repository",
                &self.publication.repository,
                &published.name,
            ));
        }
        Ok(())
    }

    /// Refuses to let `tree` take the last Releases away.
    pub fn require_releases(&self, tree: &Tree) -> Result<(), Diagnostic> {
        let is_application = |path: &&String| {
            path.strip_prefix(CATALOG)
                .is_some_and(|rest| rest.starts_with("/application"))
        };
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

    /// Returns whether the files are laid out as Nyl 0.5.9 does it.
    pub fn has_older_layout(&self) -> bool {
        self.files
            .keys()
            .filter_map(|path| path.strip_prefix(CATALOG))
            .any(nyl_0_5_9::is_catalog_path)
    }
}
