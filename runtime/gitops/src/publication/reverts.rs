//! Records the commit of a revert whose tree is the published one.
//!
//! A late job is refused because the index names a newer commit. If a change is taken back before its own job has run, the
//! revert changes no file, and without a record that job would still publish the change.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use nyl_compiler::RenderedTree;
use nyl_compiler::db::place::Place;
use nyl_compiler::project::selection::with_plain_extension;
use nyl_compiler::target::SourceState;
use nyl_diagnostic::{Diagnostic, codes, of_targets};
use nyl_host::git::{CommitOrder, CommitStep, FileChange, Oid, Repository};

use super::hidden_changes::files_read;
use crate::Renderer;
use crate::branch::{Draft, Freshness, Head};

/// How many commits are looked at. A tree that is further behind is recorded without a look.
const MOST_STEPS: usize = 100;

impl Renderer {
    /// Has the index of each unchanged tree name `source`, if a commit since the one that it names may render otherwise.
    pub(super) fn record_reverts(
        &self,
        draft: &mut Draft,
        head: &Head,
        trees: &[RenderedTree],
        source: &SourceState,
    ) -> Result<(), Diagnostic> {
        let ours = source.commit.as_ref().and_then(|it| it.parse::<Oid>().ok());
        let ours = ours.filter(|_| !source.dirty);
        let Some((checkout, ours)) = self.project().repository.as_ref().zip(ours) else {
            return Ok(());
        };
        let parent = checkout.commit(ours)?.parents.first().copied();
        let changed = HashSet::<_>::from_iter(draft.changed.iter().map(|(it, _)| &it.target));
        let mut behind = Vec::new();
        let mut named = Vec::new();
        for rendered in trees.iter().filter(|it| !changed.contains(&it.tree.target)) {
            let prefix = head.prefix(&rendered.tree.published.prefix)?;
            let index = prefix.index.as_ref();
            let published = index.and_then(|it| it.source_commit.as_ref()?.parse::<Oid>().ok());
            if let Some(published) = published.filter(|it| *it != ours && Some(*it) != parent) {
                behind.push(rendered.clone());
                named.push(published);
            }
        }
        if behind.is_empty() {
            return Ok(());
        }
        let earliest = BTreeSet::from_iter(named.iter().copied());
        let steps = self.steps_before(checkout, ours, &earliest);
        let read = LazyCell::new(|| self.paths_read(&behind));
        let is_needed = |published: &Oid| match steps.iter().position(|it| it.parent == *published)
        {
            Some(last) => may_take_back(&steps[..=last], &read),
            // A commit of a side branch must not replace a record.
            None => {
                self.world.branches.order_of(checkout, *published, ours) == Ok(CommitOrder::Older)
            }
        };
        let outdated = BTreeSet::from_iter(earliest.into_iter().filter(is_needed));
        let mut recorded = Vec::new();
        for (rendered, published) in behind.iter().zip(named) {
            if outdated.contains(&published) {
                draft.restamp(rendered, source)?;
                recorded.push((&*rendered.tree.target, vec![record_note(ours)]));
            }
        }
        draft.warnings.extend(of_targets(recorded));
        Ok(())
    }

    /// Returns what the commits up to `ours` change, or nothing if neither the clone nor its origin tells.
    fn steps_before(
        &self,
        checkout: &Repository,
        ours: Oid,
        earliest: &BTreeSet<Oid>,
    ) -> Vec<CommitStep> {
        let from_origin = || {
            let is_online = self.world.branches.freshness != Freshness::Cached;
            let url = checkout.remote_url("origin").filter(|_| is_online)?;
            let refspec = format!("+{ours}:refs/outline");
            let outline = checkout.outline(&url, &refspec, MOST_STEPS + 1).ok()?;
            outline.steps_before(ours, earliest, MOST_STEPS).ok()
        };
        let own = checkout.steps_before(ours, earliest, MOST_STEPS);
        own.ok().or_else(from_origin).unwrap_or_default()
    }

    /// Returns the files that these trees were rendered from, from the root of the repository.
    fn paths_read(&self, trees: &[RenderedTree]) -> HashSet<String> {
        let root = Place::local(&self.project().folder_in_repository());
        let read = files_read(self, trees);
        let inputs = trees.iter().flat_map(|it| it.tree.inputs.keys());
        let all = read.iter().chain(inputs);
        all.map(|path| root.join(path).path.to_string()).collect()
    }
}

fn record_note(commit: Oid) -> Diagnostic {
    let message = format!(
        "the tree is unchanged, and its index now names {commit}, since a commit before that may render otherwise"
    );
    Diagnostic::info(codes::PUBLICATION_OLDER, message)
        .fix("nothing to do: a late job of such a commit is now refused")
}

/// Returns whether a step may undo an earlier one: it gives a file a content that it had before, or both may change
/// the render. A YAML file that comes or goes may do that without being `read` in the end.
fn may_take_back(
    steps: &[CommitStep],
    read: &LazyCell<HashSet<String>, impl FnOnce() -> HashSet<String>>,
) -> bool {
    let mut earlier = HashSet::new();
    for change in steps.iter().rev().flat_map(|step| &step.changes) {
        if earlier.contains(&(&change.path, change.after)) {
            return true;
        }
        earlier.insert((&change.path, change.before));
    }
    let matters = |change: &FileChange| {
        let path = with_plain_extension(&change.path);
        let is_yaml = path.ends_with(".yaml") || path.ends_with(".yml");
        let comes_or_goes = change.before.is_none() || change.after.is_none();
        is_yaml && comes_or_goes || read.contains(&change.path)
    };
    let mut telling = steps.iter().filter(|step| step.changes.iter().any(matters));
    telling.nth(1).is_some()
}
