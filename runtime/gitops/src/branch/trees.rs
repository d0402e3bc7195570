//! Finding the trees that a branch has of one target, wherever they lie.

use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_compiler::check::hazards::AbandonedTree;
use nyl_compiler::db::place::{below, is_within};
use nyl_compiler::project::control::Published;
use nyl_compiler::target::{INDEX, IndexOwner, IndexPublication, Tree};
use nyl_diagnostic::Diagnostic;
use nyl_host::git::{Mode, Oid};
use serde::Deserialize;

use super::{Head, Prefix};

/// The part of an index that says whose tree it is.
#[derive(Clone, Deserialize)]
struct IndexHeading {
    target: String,
    cluster: String,
    publication: IndexPublication,
    owner: Option<IndexOwner>,
}

/// One tree of a branch.
#[derive(Clone)]
pub(super) struct TreeHeading {
    prefix: String,
    /// It is `None` for an index that cannot be read.
    index: Option<IndexHeading>,
}

impl Head {
    /// Returns the tree that a target's next one replaces: the one under its prefix or, while there is none, the one
    /// that it has under an earlier prefix.
    pub fn predecessor(
        &self,
        target: &str,
        published: &Published,
        owner: Option<&IndexOwner>,
    ) -> Result<Arc<Prefix>, Diagnostic> {
        let own = self.prefix(&published.prefix)?;
        if own.index.is_some() {
            return Ok(own);
        }
        let others = self.other_prefixes(target, published, owner)?;
        others.first().map_or(Ok(own), |other| self.prefix(other))
    }

    /// Returns the prefixes, other than its own, under which the branch has a tree of a target, in order.
    pub fn other_prefixes(
        &self,
        target: &str,
        published: &Published,
        owner: Option<&IndexOwner>,
    ) -> Result<Vec<String>, Diagnostic> {
        let is_ours = |index: &IndexHeading| {
            index.target == target || published.moved_from.as_ref() == Some(&index.target)
        };
        self.prefixes_where(published, owner, is_ours)
    }

    /// Returns the other trees that were rendered from some of the same files as `tree`, and whose target and Cluster
    /// pass a test.
    pub fn abandoned_trees(
        &self,
        tree: &Tree,
        owner: Option<&IndexOwner>,
        is_abandoned: impl Fn(&str, &str) -> bool,
    ) -> Result<Vec<AbandonedTree>, Diagnostic> {
        let is_candidate = |index: &IndexHeading| is_abandoned(&index.target, &index.cluster);
        let is_shared = |(path, digest): (&String, &Sha256)| {
            path != "nyl.toml" && tree.inputs.get(path) == Some(digest)
        };
        let mut found = Vec::new();
        for prefix in self.prefixes_where(&tree.published, owner, is_candidate)? {
            if let Some(index) = &self.prefix(&prefix)?.index
                && index.inputs.iter().any(is_shared)
            {
                let target = index.target.clone();
                found.push(AbandonedTree { prefix, target });
            }
        }
        Ok(found)
    }

    /// Returns the prefixes of `owner`'s other trees that pass a test, in order.
    fn prefixes_where(
        &self,
        published: &Published,
        owner: Option<&IndexOwner>,
        test: impl Fn(&IndexHeading) -> bool,
    ) -> Result<Vec<String>, Diagnostic> {
        // A copy of a tree, such as a test's fixture, names the prefix of its original.
        let is_wanted = |prefix: &str, index: &IndexHeading| {
            index.owner.as_ref() == owner && index.publication.path_prefix == prefix && test(index)
        };
        let own = &published.prefix;
        let outer = self.trees.get_or_init(|| self.headings(None));
        let outer = outer.as_ref().map_err(Clone::clone)?;
        let nested;
        let trees = if outer
            .iter()
            .any(|tree| tree.prefix != *own && is_within(own, &tree.prefix))
        {
            nested = self.headings(Some(own))?;
            &nested
        } else {
            outer
        };
        let wanted = trees.iter().filter(|TreeHeading { prefix, index }| {
            prefix != own && index.as_ref().is_some_and(|index| is_wanted(prefix, index))
        });
        let mut prefixes = Vec::from_iter(wanted.map(|tree| tree.prefix.clone()));
        prefixes.sort();
        Ok(prefixes)
    }

    /// Returns the trees of the branch. Trees do not nest, so none is entered unless the prefix `own` lies in it.
    fn headings(&self, own: Option<&str>) -> Result<Vec<TreeHeading>, Diagnostic> {
        let mut trees = Vec::new();
        let mut open = Vec::from_iter(self.commit.map(|commit| (String::new(), commit)));
        let lost = |error| self.lost(error);
        while let Some((prefix, id)) = open.pop() {
            let index = self.mirror.entry(id, INDEX).map_err(lost)?;
            let index = index.filter(|entry| entry.mode == Mode::File);
            if index.is_none() || own.is_some_and(|own| prefix != own && is_within(own, &prefix)) {
                let inner = self.mirror.listing(id).map_err(lost)?.into_iter();
                let folders = inner.filter(|entry| entry.mode == Mode::Folder);
                open.extend(folders.map(|entry| (below(&prefix, &entry.path), entry.id)));
            }
            if let Some(index) = index {
                let index = self.heading(&prefix, index.id)?;
                trees.push(TreeHeading { prefix, index });
            }
        }
        Ok(trees)
    }

    /// Returns the heading of a prefix's index, which is the blob `id`. An index is large, so none is read twice.
    fn heading(&self, prefix: &str, id: Oid) -> Result<Option<IndexHeading>, Diagnostic> {
        if self.prefixes.has(&prefix.into())
            && let Ok(known) = self.prefix(prefix)
            && let Some(index) = &known.index
        {
            return Ok(Some(IndexHeading {
                target: index.target.clone(),
                cluster: index.cluster.clone(),
                publication: index.publication.clone(),
                owner: index.owner.clone(),
            }));
        }
        Ok(serde_json::from_slice(&self.objects.blob(id)?).ok())
    }
}
