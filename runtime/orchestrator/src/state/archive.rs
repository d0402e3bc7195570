//! Taking a deleted state's refs off its repository. One ref for all such states keeps their histories: its tree has a file
//! with the last commits of each, and those commits are among its ancestors.

use std::sync::{Mutex, PoisonError};

use nyl_environment::Name;
use nyl_host::git::{Depth, Edit, Oid, RefUpdate, Result, TreeEntry};

use super::documents::{ENVIRONMENT, decode, encode};
use super::{StateHeads, StateSnapshot, StateStore, fetch_matching};

/// Keeps the instances that one command ends from racing each other for the archive.
static ARCHIVING: Mutex<()> = Mutex::new(());

/// Returns whether a desired branch with these files holds nothing but one deleted state, and was made for it.
pub(super) fn is_clutter(branch: &str, environment: &Name, files: &[TreeEntry]) -> bool {
    branch.contains(environment.as_str())
        && matches!(files, [only] if only.path.ends_with(ENVIRONMENT))
}

impl StateStore {
    /// Archives a state that is deleted and removes its refs, unless others share its branches. Returns `false` if
    /// another writer came first.
    pub fn archive(&self, snapshot: &StateSnapshot) -> Result<bool> {
        let location = &self.location;
        let heads = snapshot.heads;
        let (Some(desired), Some(observed)) = (heads.desired, heads.observed) else {
            return Ok(true);
        };
        let is_deleted = self
            .read_environment(heads)?
            .is_some_and(|one| one.deleted.is_some());
        if snapshot.is_archived
            || !is_deleted
            || !is_clutter(
                &location.desired,
                &location.environment,
                &self.repository.files(desired, "")?,
            )
            || !location.observed.contains(location.environment.as_str())
            || !self.repository.files(observed, "")?.is_empty()
        {
            return Ok(true);
        }
        let _turn = ARCHIVING.lock().unwrap_or_else(PoisonError::into_inner);
        let tip = self.archive_tip(Depth::Tip)?;
        let mut updates = self.clearing(snapshot);
        updates.extend(self.branch_updates(heads, StateHeads::default()));
        // A writer who saw this lease misses it, and one who sees none can only create the state.
        updates.push(RefUpdate {
            name: location.lease(),
            from: snapshot.lease_commit,
            to: None,
        });
        updates.push(RefUpdate {
            name: location.archive.clone(),
            from: tip,
            to: Some(self.write_archive(tip, heads)?),
        });
        let Err(problem) = self.repository.push(&location.url, &updates) else {
            return Ok(true);
        };
        let lost = self.lost_race(snapshot, &self.snapshot()?, problem);
        if self.archive_tip(Depth::Tip)? == tip {
            lost?;
        }
        Ok(false)
    }

    fn write_archive(&self, tip: Option<Oid>, heads: StateHeads) -> Result<Oid> {
        let entry = Edit::Write {
            path: self.archive_file(),
            bytes: encode(&heads)?,
        };
        self.repository.write_commit_as(
            self.repository.write_tree(tip, [entry])?,
            [tip, heads.desired, heads.observed].into_iter().flatten(),
            &self.author,
            &self.author,
            &format!("Archive the state of {}\n", self.location.environment),
        )
    }

    /// Fetches the last commits of the state's branches, if it was ever archived.
    pub(super) fn archived_heads(&self, depth: Depth) -> Result<Option<StateHeads>> {
        let Some(tip) = self.archive_tip(Depth::Tip)? else {
            return Ok(None);
        };
        let file = self.archive_file();
        let Some(bytes) = self.repository.file(tip, &file)? else {
            return Ok(None);
        };
        let heads: StateHeads = decode(&bytes, &|| format!("{}:{file}", self.location.archive))?;
        let commits = [heads.desired, heads.observed].into_iter().flatten();
        let refspecs = Vec::from_iter(commits.map(|id| format!("+{id}:refs/fetched/{id}")));
        let refspecs = Vec::from_iter(refspecs.iter().map(String::as_str));
        let url = &self.location.url;
        if self.repository.fetch(url, &refspecs, depth).is_err() {
            // Some servers hand out only what a ref names.
            self.archive_tip(Depth::History)?;
        }
        Ok(Some(heads))
    }

    fn archive_tip(&self, depth: Depth) -> Result<Option<Oid>> {
        let name = &self.location.archive;
        let patterns = [format!("{name}*")];
        let refs = fetch_matching(&self.repository, &self.location.url, &patterns, depth)?;
        Ok(refs.get(name).copied())
    }

    fn archive_file(&self) -> String {
        format!("{}.yaml", self.location.environment)
    }

    /// Returns the updates that take the two branches from one pair of commits to another.
    pub(super) fn branch_updates(&self, from: StateHeads, to: StateHeads) -> Vec<RefUpdate> {
        let moves = [(from.desired, to.desired), (from.observed, to.observed)];
        let mut updates = vec![];
        for (name, (from, to)) in self.location.branches().into_iter().zip(moves) {
            if from != to {
                let name = name.into();
                updates.push(RefUpdate { name, from, to });
            }
        }
        updates
    }
}
