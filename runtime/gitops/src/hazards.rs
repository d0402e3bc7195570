//! Finds out what the hazards of a publication depend on: the branch's other trees, and the history of the source.

use std::cell::OnceCell;
use std::sync::Arc;

use nyl_compiler::RenderedTree;
use nyl_compiler::check::Acceptances;
use nyl_compiler::check::hazards::{BranchFindings, Hazard, PreviousTree, Rollback};
use nyl_compiler::compare::{Comparison, TreeView};
use nyl_compiler::db::place::Place;
use nyl_compiler::target::{Index, IndexOwner, SourceState, Tree};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_host::git::{CommitOrder, Depth, Oid, Repository};

use crate::branch::{Freshness, Head, Prefix};
use crate::renderer::Renderer;

/// What a branch holds of one target.
pub(crate) struct PublishedTree {
    /// The tree that the next one replaces. After a change of prefix, that is the tree under the old one.
    pub prefix: Arc<Prefix>,
    pub findings: BranchFindings,
    pub warnings: Diagnostics,
}

impl Renderer {
    /// Returns what `head` holds of a target whose next tree is rendered from `source`.
    pub(crate) fn published_tree(
        &self,
        head: &Head,
        tree: &Tree,
        source: &SourceState,
        owner: Option<&IndexOwner>,
    ) -> Result<PublishedTree, Diagnostic> {
        let mut published = PublishedTree {
            prefix: head.predecessor(&tree.target, &tree.published, owner)?,
            findings: BranchFindings {
                rollback: None,
                stranded: head.other_prefixes(&tree.target, &tree.published, owner)?,
                abandoned: Vec::new(),
            },
            warnings: Vec::new(),
        };
        if published.prefix.index.is_none() {
            // Such a tree may be this target's, under an earlier name.
            let is_abandoned = |target: &str, cluster: &str| {
                cluster == tree.cluster && self.compiler.target(target).is_err()
            };
            published.findings.abandoned = head.abandoned_trees(tree, owner, is_abandoned)?;
        }
        // A commit that yields the published files rolls nothing back.
        let prefix = published.prefix.clone();
        if let Some(index) = prefix
            .index
            .as_ref()
            .filter(|index| !index.lists_files_of(tree))
            && let Some(theirs) = commit_named(index.source_commit.as_deref())
            && let Some(ours) = commit_named(source.commit.as_deref())
        {
            self.order_commits(ours, theirs, &mut published);
        }
        Ok(published)
    }

    fn order_commits(&self, ours: Oid, theirs: Oid, published: &mut PublishedTree) {
        let project = self.project();
        let branches = &self.world.branches;
        let Some(checkout) = &project.repository else {
            return;
        };
        let order = branches.order_of(checkout, ours, theirs);
        let rollback = |doubt| Rollback {
            ours: ours.to_string(),
            published: theirs.to_string(),
            doubt,
        };
        match order {
            Ok(CommitOrder::NotOlder) => {}
            Ok(CommitOrder::Older) => published.findings.rollback = Some(rollback(None)),
            Err(failure) => published.findings.rollback = Some(rollback(Some(failure))),
            Ok(CommitOrder::Unknown) => published.warnings.push(Diagnostic::warning(
                codes::PUBLICATION_OLDER,
                format!("cannot tell whether {ours} is older than {theirs}, which the published tree came from"),
            )),
        }
    }

    /// Compares a render with the tree that it replaces, whose view `before` makes beside the render's.
    pub(crate) fn compare<'t>(
        &self,
        before: impl FnOnce(&TreeView<'_>) -> Result<TreeView<'t>, Diagnostic>,
        rendered: &'t RenderedTree,
    ) -> Outcome<Comparison<'t>> {
        let kubernetes = &self
            .compiler
            .target(&rendered.tree.target)?
            .cluster
            .spec
            .kubernetes;
        let after = TreeView::rendered(rendered)?;
        Ok(Comparison::new(
            before(&after)?,
            after,
            &kubernetes.cluster_scoped_kinds,
        )?)
    }

    /// Returns the hazards of publishing `tree` over the tree that has `index`.
    pub(crate) fn hazards(
        &self,
        comparison: &Comparison<'_>,
        tree: &Tree,
        index: Option<&Index>,
        findings: &BranchFindings,
        acceptances: &mut Acceptances,
    ) -> Outcome<Vec<Hazard>> {
        let source = OnceCell::new();
        let was_there = |path: &str| {
            let source = source.get_or_init(|| self.source_of(index?));
            let path = Place::local(&self.project().folder_in_repository())
                .join(path)
                .path;
            source.as_ref().is_some_and(|(repository, commit)| {
                matches!(repository.entry(*commit, &path), Ok(Some(_)))
            })
        };
        let previous = PreviousTree {
            index,
            was_there: &was_there,
            branch: findings,
        };
        self.compiler
            .hazards(comparison, tree, &previous, acceptances)
    }

    /// Returns the commit that a tree was rendered from, if the clone or its origin has it.
    pub(crate) fn source_of(&self, index: &Index) -> Option<(Repository, Oid)> {
        self.source_named(index.source_commit.as_deref())
    }

    pub(crate) fn source_named(&self, id: Option<&str>) -> Option<(Repository, Oid)> {
        let commit = commit_named(id)?;
        let checkout = self.project().repository.as_ref()?;
        if checkout.has_commit(commit) {
            return Some((checkout.clone(), commit));
        }
        let branches = &self.world.branches;
        let url = checkout
            .remote_url("origin")
            .filter(|_| branches.freshness != Freshness::Cached)?;
        let mirror = branches.mirror(&url, commit.kind()).ok()?;
        mirror
            .fetch_commit(&url, commit, Depth::Tip)
            .ok()?
            .then_some((mirror, commit))
    }
}

fn commit_named(id: Option<&str>) -> Option<Oid> {
    id?.parse().ok()
}
