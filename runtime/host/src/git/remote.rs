//! Listing, fetching and pushing. A URL is anything that Git takes, a local path included.

use std::collections::BTreeMap;

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, codes, without_credentials};

use super::{Hash, Oid, Repository, Result, failed, is_ref_name};

/// Commits by the full name of their ref.
pub type Refs = BTreeMap<String, Oid>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The named commits without their history.
    Tip,
    History,
}

/// A compare-and-swap of one ref. `None` is a ref that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    pub name: String,
    pub from: Option<Oid>,
    pub to: Option<Oid>,
}

impl Repository {
    /// Returns the remote's refs that match a pattern as `git ls-remote` reads it (all, without one), with tags peeled.
    pub fn ls_remote(&self, url: &str, patterns: &[&str]) -> Result<Refs> {
        self.list_remote(url, patterns).map(|(refs, _)| refs)
    }

    /// As [`Self::ls_remote`], and also returns the hash that the remote uses, which need not be this repository's.
    pub fn list_remote(&self, url: &str, patterns: &[&str]) -> Result<(Refs, Hash)> {
        let peeled: Vec<_> = patterns
            .iter()
            .map(|pattern| format!("{pattern}^{{}}"))
            .collect();
        let mut arguments = [&["ls-remote", "--", url], patterns].concat();
        arguments.extend(peeled.iter().map(String::as_str));
        let (listed, announced) = self.ask_remote(&format!("read {url}"), &arguments)?;
        let refs = parse_refs(&listed).map_err(failed(format!("read {url}")))?;
        let hash = refs.values().next().map_or(announced, Oid::kind);
        Ok((refs, hash))
    }

    /// Returns the full name of the branch that the remote's `HEAD` stands on.
    pub fn default_branch(&self, url: &str) -> Result<Option<String>> {
        let (listed, _) = self.ask_remote(
            &format!("read {url}"),
            &["ls-remote", "--symref", "--", url, "HEAD"],
        )?;
        Ok(listed
            .lines()
            .find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"))
            .map(Into::into))
    }

    /// Fetches by refspecs. Refs that a pattern no longer matches on the remote are removed here.
    pub fn fetch(&self, url: &str, refspecs: &[&str], depth: Depth) -> Result<()> {
        let _turn = self.take_turn()?;
        let mut arguments = vec![
            "fetch",
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-write-fetch-head",
        ];
        arguments.extend(["--no-recurse-submodules", "--no-auto-gc"]);
        match depth {
            Depth::Tip => arguments.push("--depth=1"),
            Depth::History if self.shared.git_dir().join("shallow").exists() => {
                arguments.push("--depth=2147483647")
            }
            Depth::History => {}
        }
        self.ask_remote(
            &format!("fetch {url}"),
            &[&arguments[..], &["--", url], refspecs].concat(),
        )
        .map(drop)
    }

    /// Fetches what a branch, a tag, a full ref, `HEAD` or a commit id names on the remote now. `None` if it names
    /// nothing there. As for Git, a tag wins over a branch.
    pub fn fetch_revision(&self, url: &str, revision: &str, depth: Depth) -> Result<Option<Oid>> {
        if let Ok(id) = revision.parse() {
            return self
                .fetch_commit(url, id, depth)
                .map(|found| found.then_some(id));
        }
        if !is_ref_name(&format!("refs/heads/{revision}")) {
            let message = format!(
                "`{revision}` is not a branch, tag or commit of {}",
                without_credentials(url)
            );
            return Err(
                Diagnostic::error(codes::GIT, message).fix("name a branch, a tag or a commit")
            );
        }
        let names = [
            revision.to_owned(),
            format!("refs/tags/{revision}"),
            format!("refs/heads/{revision}"),
        ];
        let refs = self.ls_remote(url, &names.each_ref().map(String::as_str))?;
        if let Some(name) = names.iter().find(|name| refs.contains_key(*name)) {
            let local = format!("refs/fetched/{:.32}", Digest::of_value(&(url, name)));
            self.fetch(url, &[&format!("+{name}:{local}")], depth)?;
            return Ok(self.resolve(&local));
        }
        if revision.len() < 4 || !revision.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(None);
        }
        self.fetch_everything(url)?;
        Ok(self.resolve(revision))
    }

    /// Makes a commit present, and says whether the remote has it. One that is here already costs no process.
    pub fn fetch_commit(&self, url: &str, id: Oid, depth: Depth) -> Result<bool> {
        if id.kind() != self.hash() {
            return Ok(false);
        }
        // Only a ref proves that a fetch was complete: the commit arrives before its files.
        let local = format!("refs/fetched/{id}");
        if depth == Depth::Tip && self.resolve(&local).is_some() {
            return Ok(true);
        }
        let refspec = format!("+{id}:{local}");
        if self.fetch(url, &[&refspec], depth).is_err() {
            // Some servers hand out only what a ref names.
            self.fetch_everything(url)?;
            if self.has_commit(id) {
                let _turn = self.take_turn()?;
                self.run(
                    &format!("keep commit {id}"),
                    &["update-ref", &local, &id.to_string()],
                )?;
            }
        }
        Ok(self.resolve(&local) == Some(id))
    }

    fn fetch_everything(&self, url: &str) -> Result<()> {
        let local = format!("refs/mirrored/{:.32}", Digest::of(url.as_bytes()));
        let refspecs = ["heads", "tags"].map(|kind| format!("+refs/{kind}/*:{local}/{kind}/*"));
        self.fetch(
            url,
            &refspecs.each_ref().map(String::as_str),
            Depth::History,
        )
    }

    /// Moves all of the refs or none, and each only if it is at `from`. Git does not send a ref that stays where it
    /// is, so such an update checks nothing.
    ///
    /// An error does not mean that nothing moved, since the answer may have been lost: read the refs again.
    pub fn push(&self, url: &str, updates: &[RefUpdate]) -> Result<()> {
        let hex = |id: Option<Oid>| id.map(|id| id.to_string()).unwrap_or_default();
        let leases = updates
            .iter()
            .map(|update| format!("--force-with-lease={}:{}", update.name, hex(update.from)));
        let refspecs = updates
            .iter()
            .map(|update| format!("{}:{}", hex(update.to), update.name));
        let rest: Vec<_> = leases
            .chain(["--".into(), url.into()])
            .chain(refspecs)
            .collect();
        let mut arguments = vec![
            "push",
            "--quiet",
            "--no-verify",
            "--no-follow-tags",
            "--recurse-submodules=no",
        ];
        // A single ref needs no support for transactions from the server.
        arguments.extend((updates.len() > 1).then_some("--atomic"));
        arguments.extend(rest.iter().map(String::as_str));
        if updates.is_empty() {
            return Ok(());
        }
        // Git sorts the versions of a path together, so a short search finds the same deltas.
        let mut sender = self.clone();
        sender.settings.push(("pack.window".into(), "2".into()));
        sender.tell_remote(url, &arguments)
    }
}

/// Reads lines that each hold an id and a ref's name.
pub(super) fn parse_refs(listed: &str) -> gix::Result<Refs> {
    // A tag's commit is listed after the tag, and so replaces it.
    let mut refs = Refs::new();
    for (id, name) in listed
        .lines()
        .filter_map(|line| line.split_once(['\t', ' ']))
    {
        refs.insert(name.trim_end_matches("^{}").into(), id.parse()?);
    }
    Ok(refs)
}
