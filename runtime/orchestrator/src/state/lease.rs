//! The lease document, and what those who do not hold the lease may do with it.

use std::collections::BTreeSet;

use jiff::Timestamp;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::Name;
use nyl_environment::state::{Change, Mark};
use nyl_host::git::{Edit, Oid, RefUpdate, Repository, Result};
use serde::{Deserialize, Serialize};

use super::documents::{decode, encode};
use super::{StateHeads, StateSnapshot, StateStore};

const FILE: &str = "lease.yaml";

/// The document that says which run may write the state. A released lease stays on its ref for as long as the state has
/// branches, so that the ref never returns to a value that somebody has seen before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub state: LeaseState,
    pub run: String,
    pub runner: String,
    pub operation: String,
    pub requested: Mark,
    /// The page of the CI job that it runs in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
    /// Without a renewal, the holder stops its tools before this.
    pub deadline: Timestamp,
    /// The deadline plus the holder's kill grace and clock skew. After this, others may take over.
    pub expires: Timestamp,
    /// The units whose teardown the run is waiting on.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub awaits: BTreeSet<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broken: Option<Mark>,
    pub heads: StateHeads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeaseState {
    Held,
    Broken,
    Released,
}

/// What the lease means for somebody who wants to write the state.
pub enum LeaseStanding<'l> {
    Free,
    Live(&'l Lease),
    /// The lease has expired or was broken, and nobody has taken it over yet.
    Dead(&'l Lease),
}

impl StateSnapshot {
    /// Returns the lease if its run is alive.
    pub fn live_lease(&self) -> Option<&Lease> {
        match self.standing() {
            LeaseStanding::Live(lease) => Some(lease),
            LeaseStanding::Free | LeaseStanding::Dead(_) => None,
        }
    }

    pub fn standing(&self) -> LeaseStanding<'_> {
        match self.holder() {
            None => LeaseStanding::Free,
            Some(lease) if lease.state == LeaseState::Held && Timestamp::now() <= lease.expires => {
                LeaseStanding::Live(lease)
            }
            Some(lease) => LeaseStanding::Dead(lease),
        }
    }
}

impl Lease {
    /// Returns a lease for this process. It counts as released until a [`super::HeldLease`] takes it.
    pub fn new(run: &str, operation: &str, requested: &Mark) -> Self {
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        let now = Timestamp::now();
        Self {
            state: LeaseState::Released,
            run: run.into(),
            runner: format!("{host}, process {}", std::process::id()),
            operation: operation.into(),
            requested: requested.clone(),
            link: super::ci::job_link(|name| std::env::var(name).ok()),
            deadline: now,
            expires: now,
            awaits: BTreeSet::new(),
            broken: None,
            heads: StateHeads::default(),
        }
    }

    /// Reads the lease in a commit of the ref `name`.
    pub(super) fn read(repository: &Repository, commit: Oid, name: &str) -> Result<Self> {
        decode(&repository.file(commit, FILE)?.unwrap_or_default(), &|| {
            name.into()
        })
    }

    pub fn describe(&self) -> String {
        format!(
            "run {} on {} ({} {})",
            self.run,
            self.runner,
            self.operation,
            self.requested.describe()
        )
    }

    pub fn held_problem(&self) -> Diagnostic {
        Diagnostic::error(
            codes::LEASE_HELD,
            format!("the lease is held by {}", self.describe()),
        )
        .note(format!(
            "unless it is renewed, it expires at {:.0}",
            self.expires
        ))
    }

    pub fn dead_problem(&self) -> Diagnostic {
        let end = self.broken.as_ref().map_or("expired".into(), |mark| {
            format!("was broken {}", mark.describe())
        });
        Diagnostic::error(
            codes::LEASE_BROKEN,
            format!("the lease of {} {end}", self.describe()),
        )
    }
}

impl StateStore {
    pub(super) fn read_lease(&self, commit: Oid) -> Result<Lease> {
        Lease::read(&self.repository, commit, &self.location.lease())
    }

    /// Writes a lease as a commit that differs from every other, whatever the lease says. It has no parent, so renewals
    /// leave no history to fetch.
    pub(super) fn write_lease(&self, lease: &Lease) -> Result<Oid> {
        let tree = self.repository.write_tree(
            None,
            [Edit::Write {
                path: FILE.into(),
                bytes: encode(lease)?,
            }],
        )?;
        self.repository.write_commit(
            tree,
            None,
            &self.author,
            &format!("Move the lease\n\n{}\n", uuid::Uuid::now_v7()),
        )
    }

    /// Declares the holder gone. Returns `false` if the lease moved meanwhile.
    pub fn break_lease(
        &self,
        snapshot: &StateSnapshot,
        lease: &Lease,
        mark: &Mark,
    ) -> Result<bool> {
        self.push_once(
            snapshot,
            &Lease {
                state: LeaseState::Broken,
                broken: Some(mark.clone()),
                ..lease.clone()
            },
            &[],
        )
    }

    /// Sends changes to the holder. This moves the lease too, so the holder can neither start a unit nor finish without
    /// reading them. Returns `false` if the lease moved meanwhile.
    pub fn signal(
        &self,
        snapshot: &StateSnapshot,
        lease: &Lease,
        changes: &[Change],
    ) -> Result<bool> {
        let from = snapshot.signals.get(&lease.run).copied();
        let sent = from
            .map(|tip| self.read_journal(tip))
            .transpose()?
            .unwrap_or_default();
        if sent.iter().any(|entry| entry == changes) {
            return Ok(true);
        }
        let to = Some(self.write_journal(from, from, sent.len(), changes)?);
        self.push_once(
            snapshot,
            lease,
            &[RefUpdate {
                name: self.location.signals(&lease.run),
                from,
                to,
            }],
        )
    }
}
