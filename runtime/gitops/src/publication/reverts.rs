//! Records the commit of a revert whose tree is the published one.
//!
//! A late job is refused because the index names a newer commit. If a change is taken back before its own job has run, the
//! revert changes no file, and without a record that job would still publish the change.

use std::collections::{BTreeSet, HashMap, HashSet};

use nyl_compiler::RenderedTree;
use nyl_compiler::db::place::Place;
use nyl_compiler::target::SourceState;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::git::{CommitOrder, CommitStep, Oid, Repository};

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
        let (Some(checkout), Some(ours), false) = (&self.project().repository, ours, source.dirty)
        else {
            return Ok(());
        };
        let parent = checkout.commit(ours)?.parents.first().copied();
        let mut behind = Vec::new();
        for rendered in trees {
            let prefix = head.prefix(&rendered.tree.published.prefix)?;
            let named = prefix
                .index
                .as_ref()
                .and_then(|it| it.source_commit.as_ref()?.parse::<Oid>().ok());
            let named = named.filter(|it| *it != ours && Some(*it) != parent);
            behind.extend(named.map(|published| (rendered, published)));
        }
        if behind.is_empty() {
            return Ok(());
        }
        let steps = self.steps_before(checkout, ours, &behind.iter().map(|it| it.1).collect());
        for (rendered, published) in behind {
            let is_needed = match steps.iter().position(|step| step.parent == published) {
                Some(last) => takes_back(&steps[..=last], || self.paths_read(rendered)),
                None => {
                    self.world.branches.order_of(checkout, ours, published)
                        == Ok(CommitOrder::NotOlder)
                }
            };
            if is_needed {
                draft.restamp(rendered, source)?;
                let message = format!(
                    "the tree of `{}` is unchanged, and its index now names {ours}, since a commit before that may render otherwise",
                    rendered.tree.target
                );
                let note = Diagnostic::info(codes::PUBLICATION_OLDER, message);
                draft
                    .warnings
                    .push(note.fix("nothing to do: a late job of such a commit is now refused"));
            }
        }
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
            let outline = checkout
                .outline(&url, Some(checkout), &[&refspec], MOST_STEPS + 1)
                .ok()?;
            outline.steps_before(ours, earliest, MOST_STEPS).ok()
        };
        let own = checkout.steps_before(ours, earliest, MOST_STEPS);
        own.ok().or_else(from_origin).unwrap_or_default()
    }

    /// Returns the files that a tree was rendered from, from the root of the repository.
    fn paths_read(&self, rendered: &RenderedTree) -> HashSet<String> {
        let root = Place::local(&self.project().folder_in_repository());
        let read = files_read(self, std::slice::from_ref(rendered));
        let all = read.iter().chain(rendered.tree.inputs.keys());
        all.map(|path| root.join(path).path.to_string()).collect()
    }
}

/// Returns whether a step may undo an earlier one: it gives a file a content that it had before, or changes one again
/// that the render has `read`.
fn takes_back(steps: &[CommitStep], read: impl FnOnce() -> HashSet<String>) -> bool {
    let mut earlier = HashMap::<&str, Vec<Option<Oid>>>::new();
    for change in steps.iter().rev().flat_map(|step| &step.changes) {
        let contents = earlier.entry(&change.path).or_default();
        if contents.contains(&change.after) {
            return true;
        }
        contents.push(change.before);
    }
    earlier.retain(|_, contents| contents.len() > 1);
    !earlier.is_empty() && read().iter().any(|path| earlier.contains_key(&**path))
}
