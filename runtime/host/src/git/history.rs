//! Telling whether one commit comes before another, also from a clone that lacks the history.

use std::path::Path;

use super::{Oid, Repository, Result};

/// The remote under which a history is fetched. Git fetches with a filter only from a remote that has a name.
const REMOTE: &str = "nyl-history";

/// Where a commit stands in relation to one that is deployed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommitOrder {
    /// It is a proper ancestor of the deployed commit, so deploying it would roll back.
    Older,
    /// It is the deployed commit, a later one, or one of another branch.
    NotOlder,
    /// Neither the clone nor its origin has the deployed commit's history.
    Unknown,
}

impl Repository {
    /// Returns where the commit `ours` stands in relation to `deployed`.
    ///
    /// If the clone cannot tell, the commits behind `deployed` are fetched from its `origin`, without their files, into
    /// the bare repository at the path that `spare` returns. The clone itself is never changed. An error means that
    /// the origin could not be asked.
    pub fn order_of<P: AsRef<Path>>(
        &self,
        ours: Oid,
        deployed: Oid,
        spare: impl FnOnce() -> Result<P>,
    ) -> Result<CommitOrder> {
        if let Some(order) = self.local_order_of(ours, deployed)? {
            return Ok(order);
        }
        let origin = self.remote_url("origin");
        let Some(url) = origin.filter(|_| deployed.kind() == self.hash()) else {
            return Ok(CommitOrder::Unknown);
        };
        let path = spare()?;
        let history = Self::bare_for(path.as_ref(), self.hash())?.with_access_of(self);
        if !history.fetch_commits(&url, deployed)? {
            return Ok(CommitOrder::Unknown);
        }
        let is_older = history.has_commit(ours) && history.is_ancestor(ours, deployed)?;
        Ok(if is_older {
            CommitOrder::Older
        } else {
            CommitOrder::NotOlder
        })
    }

    /// Does what [`Self::order_of`] does without the network, and returns `None` if the clone cannot tell.
    pub fn local_order_of(&self, ours: Oid, deployed: Oid) -> Result<Option<CommitOrder>> {
        // A shallow clone's last commit still names its parents, which settles the usual case.
        if ours == deployed
            || self
                .commit(ours)
                .is_ok_and(|commit| commit.parents.contains(&deployed))
        {
            return Ok(Some(CommitOrder::NotOlder));
        }
        if !self.has_commit(deployed) {
            return Ok(None);
        }
        let repository = self.gix();
        let base = repository.merge_base(ours, deployed).ok().flatten();
        Ok(match base {
            Some(base) if base == ours => Some(CommitOrder::Older),
            Some(base) if base == deployed => Some(CommitOrder::NotOlder),
            _ if self.git_dir().join("shallow").exists() => None,
            _ => Some(CommitOrder::NotOlder),
        })
    }

    /// Makes the history of `tip` present without its files, and says whether the remote has it.
    fn fetch_commits(&self, url: &str, tip: Oid) -> Result<bool> {
        let _turn = self.take_turn()?;
        let fetch = |refspecs: &[&str]| self.fetch_partly(url, &["--filter=tree:0"], refspecs);
        // Some servers hand out only what a ref names, and none tells a missing commit from another failure.
        if fetch(&[&format!("+{tip}:refs/history/deployed")]).is_err() {
            fetch(&[
                "+refs/heads/*:refs/history/heads/*",
                "+refs/tags/*:refs/history/tags/*",
            ])?;
        }
        Ok(Self::open(&self.git_dir())?.has_commit(tip))
    }

    /// Fetches with `options`, among which is a filter. A server that knows no filters sends everything.
    pub(super) fn fetch_partly(
        &self,
        url: &str,
        options: &[&str],
        refspecs: &[&str],
    ) -> Result<()> {
        let mut named = self.clone();
        named
            .settings
            .push((format!("remote.{REMOTE}.url"), url.into()));
        let fetch = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
        ];
        let arguments = [&fetch[..], options, &[REMOTE], refspecs].concat();
        named
            .ask_remote(&format!("fetch the history of {url}"), &arguments)
            .map(drop)
    }
}
