//! An environment's state in Git: two branches of documents, and the refs through which runs take turns.
//!
//! Every push that changes anything but a run's own checkpoints also moves the lease to a new commit, atomically and by
//! compare-and-swap, or removes it together with the state. The lease is therefore the one fence: whoever still finds it where they left it knows that nobody
//! else has written.

mod archive;
mod census;
mod ci;
mod documents;
mod fence;
mod held_lease;
mod history;
mod journal;
mod lease;
mod location;
mod neighbours;
mod sharing;
mod transition;

use std::collections::{BTreeMap, BTreeSet};

use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::Name;
use nyl_environment::plan::{Imported, import};
use nyl_environment::state::{Change, State};
use nyl_host::git::{Depth, Identity, Oid, Refs, Repository, Result, Throwaway};
use serde::{Deserialize, Serialize};

pub use census::{ListedState, census, stray_branches};
pub use held_lease::{HeldLease, LeaseLoss, Pushed, Unwritten};
pub use history::{PastResult, PastRun};
pub use lease::{Lease, LeaseStanding, LeaseState};
pub use location::StateLocation;
use location::lease_owner;
pub use neighbours::Neighbours;
pub use sharing::Producers;
pub use transition::Transition;

/// One environment's state, reached through a throw-away repository that holds only the tips of its refs.
pub struct StateStore {
    pub location: StateLocation,
    author: Identity,
    repository: Throwaway,
}

/// The state's refs at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StateSnapshot {
    pub heads: StateHeads,
    pub lease: Option<Lease>,
    /// Whether the state has no branches any more, so that `heads` come from the archive.
    is_archived: bool,
    lease_commit: Option<Oid>,
    runs: BTreeMap<String, Oid>,
    signals: BTreeMap<String, Oid>,
}

/// The commits of the two state branches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StateHeads {
    #[serde(with = "documents::commit")]
    pub desired: Option<Oid>,
    #[serde(with = "documents::commit")]
    pub observed: Option<Oid>,
}

impl StateSnapshot {
    /// Returns the lease, unless it was released.
    pub fn holder(&self) -> Option<&Lease> {
        self.lease
            .as_ref()
            .filter(|lease| lease.state != LeaseState::Released)
    }

    /// Returns whether a takeover has anything to clear away.
    pub fn has_leftovers(&self) -> bool {
        self.holder().is_some() || !self.runs.is_empty() || !self.signals.is_empty()
    }
}

impl StateStore {
    /// Opens the store without fetching anything. It uses the credentials of `checkout`.
    pub fn open(
        location: StateLocation,
        author: Identity,
        checkout: Option<&Repository>,
    ) -> Result<Self> {
        Ok(Self {
            location,
            author,
            repository: Throwaway::new("nyl-state-", checkout)?,
        })
    }

    /// Fetches the refs. Git lists refs one by one, also in the middle of an atomic push. The lease names the branches
    /// that it was written with; where they differ, only a second look tells a torn listing from somebody else's
    /// commit.
    pub fn snapshot(&self) -> Result<StateSnapshot> {
        let mut seen = self.look(Depth::Tip)?;
        while !seen.is_archived
            && seen
                .lease
                .as_ref()
                .map(|lease| lease.heads)
                .unwrap_or_default()
                != seen.heads
        {
            let again = self.look(Depth::Tip)?;
            if again.heads == seen.heads {
                return Ok(again);
            }
            seen = again;
        }
        Ok(seen)
    }

    fn look(&self, depth: Depth) -> Result<StateSnapshot> {
        let StateLocation {
            url,
            desired,
            observed,
            coordination,
            ..
        } = &self.location;
        // A pattern, unlike a name, may match nothing.
        let patterns = [desired, observed, coordination].map(|start| format!("{start}*"));
        let refs = fetch_matching(&self.repository, url, &patterns, depth)?;
        let below = |folder: &str| -> Refs {
            let prefix = format!("{coordination}{folder}/");
            refs.iter()
                .filter_map(|(name, id)| Some((name.strip_prefix(&prefix)?.into(), *id)))
                .collect()
        };
        let lease_commit = refs.get(&self.location.lease()).copied();
        let branches = StateHeads {
            desired: refs.get(desired).copied(),
            observed: refs.get(observed).copied(),
        };
        // Branches that are gone while their lease is there were not removed by nyl, or the listing is torn.
        let archived = if branches == StateHeads::default() && lease_commit.is_none() {
            self.archived_heads(depth)?
        } else {
            None
        };
        Ok(StateSnapshot {
            heads: archived.unwrap_or(branches),
            is_archived: archived.is_some(),
            lease: lease_commit
                .map(|commit| self.read_lease(commit))
                .transpose()?,
            lease_commit,
            runs: below("runs"),
            signals: below("signals"),
        })
    }

    /// Returns the environments that have a lease where this one's would be, if it had their name.
    pub fn siblings(&self) -> Result<Vec<Name>> {
        if self.location.is_missing() {
            return Ok(vec![]);
        }
        let own = self.location.environment.as_str();
        let pattern = self.location.lease().replace(own, "*");
        let refs = self.repository.ls_remote(&self.location.url, &[&pattern])?;
        let names = refs.keys().filter_map(|name| lease_owner(name));
        Ok(BTreeSet::from_iter(names).into_iter().collect())
    }

    /// Returns the state with all that its runs have announced, for somebody who decides by it without its lease.
    pub fn known_state(&self) -> Result<Option<State>> {
        // A listing that a run's last push has torn still shows its lease, and no longer its checkpoints.
        let is_torn = |seen: &StateSnapshot| {
            seen.holder()
                .is_some_and(|lease| !seen.runs.contains_key(&lease.run))
        };
        let mut snapshot = self.snapshot()?;
        while is_torn(&snapshot) {
            let again = self.snapshot()?;
            if again == snapshot {
                break;
            }
            snapshot = again;
        }
        let Some(mut state) = self.read_state(snapshot.heads)? else {
            return Ok(None);
        };
        self.replay(&snapshot, &mut state)?;
        Ok(Some(state))
    }

    /// Returns the committed state, which must exist and not be deleted.
    pub fn state(&self, snapshot: &StateSnapshot) -> Result<State> {
        let StateLocation { environment, .. } = &self.location;
        let state = self
            .read_state(snapshot.heads)?
            .ok_or_else(|| self.missing())?;
        match &state.environment.deleted {
            Some(mark) => {
                let message = format!("the state of {environment} was deleted {}", mark.describe());
                Err(Diagnostic::error(codes::STATE_DELETED, message))
            }
            None => Ok(state),
        }
    }

    fn missing(&self) -> Diagnostic {
        let environment = &self.location.environment;
        Diagnostic::error(
            codes::STATE_MISSING,
            format!("{environment} has no state in {}", self.location),
        )
        .fix(format!(
            "check `spec.state`; for a new environment, run `nyl state init -e {environment}`"
        ))
    }

    /// Adds to `state` what the lease's holder has checkpointed and was told, and the results that earlier runs
    /// reported after they were taken over.
    pub fn replay(&self, snapshot: &StateSnapshot, state: &mut State) -> Result<Imported> {
        let mut imported = Imported::default();
        let holder = snapshot.holder().map(|lease| &lease.run);
        if let Some(run) = holder {
            for tip in [snapshot.runs.get(run), snapshot.signals.get(run)]
                .into_iter()
                .flatten()
            {
                import(
                    state,
                    self.read_journal(*tip)?.concat(),
                    false,
                    &mut imported,
                );
            }
            import(state, vec![Change::EndRun], false, &mut imported);
        }
        for (_, tip) in snapshot.runs.iter().filter(|(run, _)| Some(*run) != holder) {
            import(
                state,
                self.read_journal(*tip)?.concat(),
                true,
                &mut imported,
            );
        }
        Ok(imported)
    }
}

/// Fetches the refs that match any of the patterns, under their own names. If there are some, that takes one fetch.
fn fetch_matching(
    repository: &Throwaway,
    url: &str,
    patterns: &[String],
    depth: Depth,
) -> Result<Refs> {
    if location::is_missing(url) {
        return Ok(Refs::new());
    }
    let refspecs = Vec::from_iter(
        patterns
            .iter()
            .map(|pattern| format!("+{pattern}:{pattern}")),
    );
    let refspecs = Vec::from_iter(refspecs.iter().map(String::as_str));
    let fetch = || {
        repository
            .fetch(url, &refspecs, depth)
            .and_then(|()| repository.refs("refs/"))
    };
    // A shallow fetch fails if nothing matches at all, and may if a ref moves between being listed and being sent.
    // It also fails if the remote uses another hash, which the listing then tells.
    match fetch() {
        Ok(refs) if !refs.is_empty() => Ok(refs),
        _ => {
            let patterns = Vec::from_iter(patterns.iter().map(String::as_str));
            if repository.adapt_to(url, &patterns)?.is_empty() {
                return Ok(Refs::new());
            }
            fetch()
        }
    }
}
