//! Moves a branch by compare-and-swap, and builds again whenever somebody else moved it first.

use std::time::Duration;

use nyl_compiler::project::control::Published;
use nyl_compiler::target::IndexOwner;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_host::git::{Identity, Oid, RefUpdate, Repository};
use nyl_host::retry::{Attempt, Backoff};

use super::{Branch, Branches, Description, Draft, Freshness, Head, Permission, Written};
use crate::cache::is_cache_damage;

/// Each lost race is somebody else's success, so as many publishers can start at once as there are attempts.
const LOST_RACE: Backoff = Backoff {
    attempts: 64,
    first_pause: Duration::from_millis(10),
    longest_pause: Duration::from_millis(500),
    jitter: true,
};

/// The looks at a branch after a failed push. A rival that holds the ref's lock has not moved it yet.
const SETTLING: Backoff = Backoff::new(3, Duration::from_millis(333));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// The branch already held it all.
    Unchanged,
    /// A dry run built the commit.
    Prepared,
    Pushed,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Publication {
    pub branch: Branch,
    pub state: State,
    /// The new commit, or else the head that needed none. `None` if there is still no branch.
    pub commit: Option<Oid>,
    /// The targets whose prefix changes.
    pub changed: Vec<(String, Written)>,
    pub warnings: Diagnostics,
}

impl Branches {
    /// Commits what `build` drafts on [`Self::head`], which is a new one for each call.
    pub fn publish(
        &self,
        branch: &Branch,
        dry_run: bool,
        mut build: impl FnMut() -> Outcome<(Draft, Description)>,
    ) -> Outcome<Publication> {
        if self.freshness != Freshness::Current && !dry_run {
            let problem = Diagnostic::error(codes::USAGE, "nothing can be published offline");
            return Err(problem.fix("leave out --offline, or add --dry-run").into());
        }
        let mut was_damaged = false;
        let published = LOST_RACE.run(|| {
            self.look_again(branch);
            let tried = build()
                .and_then(|(draft, description)| self.try_once(draft, &description, dry_run));
            match &tried {
                Ok(None) => tracing::debug!("{branch} has moved: building on its new head"),
                Err(problems) if !was_damaged && is_cache_damage(problems) => was_damaged = true,
                _ => return Attempt::Final(tried),
            }
            Attempt::Again(tried)
        })?;
        published.ok_or_else(|| {
            let message = format!("{branch} moved {} times in a row", LOST_RACE.attempts);
            Diagnostic::error(codes::PUBLICATION_BUSY, message).into()
        })
    }

    /// Publishes the tree that `owner` has there without the files that `leaves` picks, by their path below the prefix.
    pub fn withdraw(
        &self,
        published: &Published,
        owner: &IndexOwner,
        description: &Description,
        leaves: impl Fn(&str) -> bool,
    ) -> Outcome<Publication> {
        self.change(published, description, |draft| {
            draft.withdraw(&published.prefix, Some(owner), &leaves)
        })
    }

    /// Removes the index that `owner` has there, and exactly the files that it lists.
    pub fn remove(
        &self,
        published: &Published,
        owner: &IndexOwner,
        description: &Description,
    ) -> Outcome<Publication> {
        self.change(published, description, |draft| {
            draft.remove(&published.prefix, Some(owner))
        })
    }

    fn change(
        &self,
        published: &Published,
        description: &Description,
        change: impl Fn(&mut Draft) -> Outcome<()>,
    ) -> Outcome<Publication> {
        let branch = self.branch(published)?;
        self.publish(&branch, false, || {
            let mut draft = Draft::on(self.head(&branch)?, Permission::default());
            change(&mut draft).map(|()| (draft, description.clone()))
        })
    }

    /// `None` if the race was lost.
    fn try_once(
        &self,
        mut draft: Draft,
        description: &Description,
        dry_run: bool,
    ) -> Outcome<Option<Publication>> {
        let head = draft.head.clone();
        let (state, commit) = match draft.write_tree()? {
            None => (State::Unchanged, head.commit),
            Some(tree) => {
                let origin = self
                    .checkout
                    .as_ref()
                    .and_then(|checkout| checkout.remote_url("origin"));
                let mut indexes: Vec<_> = draft.changed.iter().map(|(index, _)| index).collect();
                // A target whose old prefix is removed changes two.
                indexes.sort_by_key(|index| &index.target);
                indexes.dedup_by_key(|index| &index.target);
                let message = description.message(origin.as_deref(), &indexes);
                let [author, committer] =
                    identities(self.checkout.as_ref().unwrap_or(&head.mirror));
                let commit =
                    head.mirror
                        .write_commit_as(tree, head.commit, &author, &committer, &message);
                let commit = commit.map_err(|error| head.lost(error))?;
                if !dry_run {
                    if !self.push(&head, commit)? {
                        return Ok(None);
                    }
                    draft.note_intact(commit);
                }
                (
                    if dry_run {
                        State::Prepared
                    } else {
                        State::Pushed
                    },
                    Some(commit),
                )
            }
        };
        let changed = draft
            .changed
            .into_iter()
            .map(|(index, change)| (index.target, change))
            .collect();
        Ok(Some(Publication {
            branch: head.branch.clone(),
            state,
            commit,
            changed,
            warnings: draft.warnings,
        }))
    }

    /// Whether the branch took `commit`. Only where the branch stands afterwards tells a race from a refusal, and both
    /// from an answer that was lost on its way.
    fn push(&self, head: &Head, commit: Oid) -> Result<bool, Diagnostic> {
        let branch = &head.branch;
        let update = RefUpdate {
            name: branch.full_name(),
            from: head.commit,
            to: Some(commit),
        };
        let Err(failure) = head.mirror.push(&branch.push_url, &[update]) else {
            head.remember(commit);
            self.look_again(branch);
            return Ok(true);
        };
        if !head.mirror.has_commit(commit) {
            return Err(head.lost(failure));
        }
        head.read_in_full()?;
        let in_its_words = |code, message: String| {
            let words = if failure.notes.is_empty() {
                std::slice::from_ref(&failure.message)
            } else {
                &failure.notes
            };
            words
                .iter()
                .fold(Diagnostic::error(code, message), Diagnostic::note)
        };
        let now = SETTLING.run(|| {
            self.look_again(branch);
            match self.head(branch).map(|now| now.commit) {
                Ok(now) if now == head.commit => Attempt::Again(Ok(now)),
                moved => Attempt::Final(moved),
            }
        });
        match now {
            Ok(now) if now != head.commit => Ok(now == Some(commit)),
            Ok(_) => Err(in_its_words(
                codes::PUBLICATION_REJECTED,
                format!("the push to {branch} was rejected"),
            )),
            Err(_) => Err(in_its_words(
                codes::PUBLICATION_UNREACHABLE,
                format!("cannot tell whether {branch} took {commit}"),
            )),
        }
    }
}

/// The author and the committer, as `git commit` would have them. A CI job often has neither.
fn identities(repository: &Repository) -> [Identity; 2] {
    let author = repository.author();
    let committer = repository.committer();
    let own = || Identity::new("nyl", "nyl@localhost").expect("it has a name and an address");
    [
        author.clone().or(committer.clone()).unwrap_or_else(own),
        committer.or(author).unwrap_or_else(own),
    ]
}
