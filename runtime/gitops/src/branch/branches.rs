//! Where each publication branch stands. A head is fetched once in a run, into a bare repository in the cache.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use nyl_cache::Digest;
use nyl_compiler::db::place::below;
use nyl_compiler::db::world::{Bytes, Seen};
use nyl_compiler::project::control::Published;
use nyl_diagnostic::{Diagnostic, Diagnostics, codes, without_credentials};
use nyl_host::files::private_folder;
use nyl_host::git::{self, CommitOrder, Depth, Hash, Mode, Oid, Repository};
use nyl_host::once::Once;
use tempfile::TempDir;

use super::Prefix;
use super::known::KnownObjects;
use super::trees::TreeHeading;
use crate::Project;
use crate::cache::{CacheMode, MIRRORS, cache_root, ignore};
use crate::project::require_within;
use crate::sources::{Operation, Subject, Tally};

/// Which head a run may read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    #[default]
    Current,
    /// The current one, or the last one that was seen if the remote does not answer.
    CurrentOrCached,
    Cached,
}

/// A branch of a repository, with URLs that work from any folder.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Branch {
    pub read_url: String,
    pub push_url: String,
    pub name: String,
}

impl Branch {
    pub(super) fn full_name(&self) -> String {
        format!("refs/heads/{}", self.name)
    }

    /// Returns the ref where a mirror keeps the last head that it saw. It is a digest, because `a` and `a/b` cannot
    /// both be refs.
    fn local_name(&self) -> String {
        format!("refs/published/{:.32}", Digest::of(self.name.as_bytes()))
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the branch `{}` of {}",
            self.name,
            without_credentials(&self.push_url)
        )
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A branch at one moment.
pub struct Head {
    pub branch: Branch,
    /// It has the commit and its files, and no history.
    pub mirror: Repository,
    /// `None` until the branch exists.
    pub commit: Option<Oid>,
    pub(super) prefixes: Once<String, Result<Arc<Prefix>, Diagnostic>>,
    pub(super) objects: Arc<KnownObjects>,
    pub(super) trees: OnceLock<Result<Vec<TreeHeading>, Diagnostic>>,
}

impl Head {
    /// Returns what is below a target's prefix, checked against its index.
    pub fn prefix(&self, path: &str) -> Result<Arc<Prefix>, Diagnostic> {
        self.prefixes
            .get(&path.to_owned(), || Prefix::read(self, path).map(Arc::new))
    }

    /// Reads every file of the prefixes that were asked for. Git may have failed on one that nothing here had to read.
    pub(super) fn read_in_full(&self) -> Result<(), Diagnostic> {
        self.objects.forget_intact();
        for path in self.prefixes.keys() {
            if let Err(lost) = Prefix::read(self, &path)
                && lost.code == codes::CACHE_DAMAGED
            {
                return Err(lost);
            }
        }
        Ok(())
    }

    /// Returns what messages call a path on this branch.
    pub(super) fn name(&self, path: &str) -> String {
        format!("{}:{path}", self.branch.name)
    }

    /// See [`KnownObjects::lost`].
    pub(super) fn lost(&self, error: Diagnostic) -> Diagnostic {
        self.objects.lost(error)
    }

    /// Returns the regular file at `path` in this head's commit.
    fn read_file(&self, path: &str) -> Seen<Bytes> {
        let Some(commit) = self.commit else {
            return Ok(None);
        };
        let Some(entry) = self.mirror.entry(commit, path)? else {
            return Ok(None);
        };
        let name = self.name(path);
        if !matches!(entry.mode, Mode::File | Mode::Executable) {
            return Err(Diagnostic::error(
                codes::INPUT,
                format!("{name} is not a regular file"),
            ));
        }
        require_within(
            nyl_yaml::MAX_BYTES as u64,
            &name,
            self.mirror.size(entry.id)?,
        )?;
        Ok(Some(self.mirror.blob(entry.id)?.into()))
    }

    fn is_lost(&self) -> bool {
        self.mirror.is_discarded()
    }

    /// Notes where the branch has gone, unless another process has seen something newer.
    pub(super) fn remember(&self, pushed: Oid) {
        let from = self.commit.unwrap_or_else(|| no_branch(&self.mirror));
        _ = self
            .mirror
            .swap_ref(&self.branch.local_name(), Some(from), pushed);
        self.mirror.tidy();
    }
}

/// Returns what a mirror's ref points at when the branch was last seen not to exist.
fn no_branch(mirror: &Repository) -> Oid {
    Oid::empty_blob(mirror.hash())
}

/// How a branch's head is asked for, and the answer once there is one.
#[derive(Clone, Default)]
struct HeadLookup {
    /// A commit builds on what the push URL has, even where the other URL lags behind it.
    to_push: bool,
    /// Unlike a value of [`Once`], it is replaced after a push and when its mirror is lost.
    head: Arc<OnceLock<Result<Arc<Head>, Diagnostic>>>,
}

/// The publication branches that one run reads. The renderers of a run share it, and so see the same heads.
pub struct Branches {
    root: PathBuf,
    pub(super) checkout: Option<Repository>,
    /// The folder of the mirrors. `None` keeps them in a temporary one.
    cache: Option<PathBuf>,
    temporary: OnceLock<Result<TempDir, Diagnostic>>,
    pub(crate) freshness: Freshness,
    /// The counts, which are shared with the remote sources of the run.
    pub(crate) tally: Arc<Tally>,
    counted: Mutex<HashSet<PathBuf>>,
    lookups: Mutex<HashMap<Branch, HeadLookup>>,
    warnings: Mutex<Diagnostics>,
    /// How a source commit stands to a published one, which most targets ask of the same two.
    orders: Mutex<HashMap<[Oid; 2], Result<CommitOrder, Diagnostic>>>,
}

impl Branches {
    /// Returns a value that touches nothing until a branch is asked for.
    pub fn new(project: &Project, cache: CacheMode, freshness: Freshness) -> Self {
        Self {
            root: project.root.clone(),
            checkout: project.repository.clone(),
            cache: (cache != CacheMode::Off).then(|| cache_root(&project.root).join(MIRRORS)),
            temporary: OnceLock::new(),
            freshness,
            tally: Arc::default(),
            counted: Mutex::default(),
            lookups: Mutex::default(),
            warnings: Mutex::default(),
            orders: Mutex::default(),
        }
    }

    /// Returns the branch that a target publishes to, and refuses a revision that is no branch.
    pub fn branch(&self, published: &Published) -> Result<Branch, Diagnostic> {
        let absolute = |url: &str| git::located(&self.root, url);
        let repository = &published.repository;
        let name = published.branch();
        let branch = Branch {
            read_url: absolute(&repository.repo_url),
            push_url: absolute(repository.push_url()),
            name: name.into(),
        };
        // Argo CD would follow another ref than the branch of such a name.
        let is_other = name == "HEAD" || name.starts_with("refs/") || name.parse::<Oid>().is_ok();
        if is_other || !git::is_ref_name(&branch.full_name()) {
            let message = format!(
                "the publication revision `{}` is not a branch",
                published.revision
            );
            return Err(Diagnostic::error(codes::FIELD_INVALID, message)
                .fix("set `publication.revision` to a branch"));
        }
        Ok(branch)
    }

    /// Returns a branch's head, which is the same for the whole run until something is published.
    pub fn head(&self, branch: &Branch) -> Result<Arc<Head>, Diagnostic> {
        let lookup = {
            let mut lookups = locked(&self.lookups);
            let lookup = lookups.entry(branch.clone()).or_default();
            if lookup
                .head
                .get()
                .is_some_and(|head| head.as_ref().is_ok_and(|head| head.is_lost()))
            {
                lookup.head = Arc::default();
            }
            lookup.clone()
        };
        let url = if lookup.to_push {
            &branch.push_url
        } else {
            &branch.read_url
        };
        lookup
            .head
            .get_or_init(|| self.lookup(branch, url).map(Arc::new))
            .clone()
    }

    /// Has the next question about this branch ask its push URL.
    pub(super) fn look_again(&self, branch: &Branch) {
        locked(&self.lookups).insert(
            branch.clone(),
            HeadLookup {
                to_push: true,
                head: Arc::default(),
            },
        );
    }

    /// Returns a file below a target's published prefix, for [`nyl_compiler::World::published_file`].
    pub fn file(&self, published: &Published, path: &str) -> Seen<Bytes> {
        let branch = self.branch(published)?;
        let path = below(&published.prefix, path);
        match self.read_file(&branch, &path) {
            // The damaged mirror has been given up, so this fetches the branch again.
            Err(error) if error.code == codes::CACHE_DAMAGED => self.read_file(&branch, &path),
            read => read,
        }
    }

    fn read_file(&self, branch: &Branch, path: &str) -> Seen<Bytes> {
        let head = self.head(branch)?;
        head.read_file(path).map_err(|error| head.lost(error))
    }

    /// Returns whether `ours` is older than `theirs`. One thread asks at a time, since that may fetch the history.
    pub(crate) fn order_of(
        &self,
        checkout: &Repository,
        ours: Oid,
        theirs: Oid,
    ) -> Result<CommitOrder, Diagnostic> {
        let ask = || match self.freshness {
            Freshness::Cached => Ok(checkout
                .local_order_of(ours, theirs)?
                .unwrap_or(CommitOrder::Unknown)),
            _ => checkout.order_of(ours, theirs, || self.history_folder()),
        };
        locked(&self.orders)
            .entry([ours, theirs])
            .or_insert_with(ask)
            .clone()
    }

    /// Returns a warning for each head that was taken from the cache because the remote did not answer.
    pub fn take_warnings(&self) -> Diagnostics {
        std::mem::take(&mut locked(&self.warnings))
    }

    /// Removes the temporary files, as dropping this would.
    pub fn clean_up(&self) {
        if let Some(Ok(folder)) = self.temporary.get() {
            _ = std::fs::remove_dir_all(folder);
        }
    }

    /// Asks `url` where a branch stands, as far as the freshness allows, and fetches it if it has moved.
    fn lookup(&self, branch: &Branch, url: &str) -> Result<Head, Diagnostic> {
        let mut mirror = self.last_mirror(&branch.read_url)?;
        let local = branch.local_name();
        // It is read first, so that what another process learns in the meantime is not taken for older.
        let mut seen = seen_in(&mirror, &local);
        let listed = match self.freshness {
            Freshness::Cached => Err(Diagnostic::error(codes::PUBLICATION_UNREACHABLE, "")
                .note("--offline was given, and the cache has never seen it")
                .fix("run once without --offline")),
            _ => mirror.list_remote(url, &[&branch.full_name()]),
        };
        if let Ok((_, hash)) = listed
            && hash != mirror.hash()
        {
            mirror = self.replace(&mirror, &branch.read_url, hash)?;
            seen = seen_in(&mirror, &local);
        }
        let listed = listed.map(|(refs, _)| refs.get(&branch.full_name()).copied());
        let cached = seen.map(|seen| Some(seen).filter(|seen| *seen != no_branch(&mirror)));
        if listed.is_ok() {
            self.tally
                .count(Subject::GitRepositories, Operation::RefRefreshed);
        }
        let commit = match (listed, cached) {
            (Ok(listed), Some(cached)) if listed == cached => listed,
            (Ok(None), _) => {
                // Another process may have seen the branch since.
                if let Ok(id) = mirror.write_blob(&[]) {
                    _ = mirror.swap_ref(&local, seen, id);
                }
                None
            }
            (Ok(Some(_)), _) => Some(self.fetch(&mut mirror, branch, url)?),
            (Err(_), Some(cached)) if self.freshness == Freshness::Cached => cached,
            (Err(problem), Some(cached)) if self.freshness == Freshness::CurrentOrCached => {
                let mut warning = unreachable(branch)(problem);
                warning.severity = nyl_diagnostic::Severity::Warning;
                warning.message += ", so its cached head is used";
                locked(&self.warnings).push(warning);
                cached
            }
            (Err(problem), _) => return Err(unreachable(branch)(problem)),
        };
        Ok(Head {
            branch: branch.clone(),
            objects: Arc::new(KnownObjects::new(&mirror, branch, commit)),
            mirror,
            commit,
            prefixes: Once::default(),
            trees: OnceLock::new(),
        })
    }

    /// Fetches a branch's head, in up to three attempts. The first may fail because the branch moves while it is sent.
    /// The remote has just answered, so after a second failure the mirror is taken to be damaged.
    fn fetch(
        &self,
        mirror: &mut Repository,
        branch: &Branch,
        url: &str,
    ) -> Result<Oid, Diagnostic> {
        let local = branch.local_name();
        let once = |mirror: &Repository| {
            mirror
                .fetch(
                    url,
                    &[&format!("+{}:{local}", branch.full_name())],
                    Depth::Tip,
                )
                .map_err(unreachable(branch))?;
            mirror.tidy();
            mirror.resolve(&local).ok_or_else(|| {
                Diagnostic::error(codes::CACHE_DAMAGED, format!("cannot read {branch}"))
            })
        };
        match once(mirror).or_else(|_| once(mirror)) {
            Err(problem) if problem.code != codes::IO => {
                *mirror = self.replace(mirror, &branch.read_url, mirror.hash())?;
                once(mirror)
            }
            fetched => fetched,
        }
    }

    /// Asks `url` which hash it uses, and returns the mirror for that.
    pub(crate) fn matching_mirror(&self, url: &str) -> Result<Repository, Diagnostic> {
        let mirror = self.last_mirror(url)?;
        match mirror.list_remote(url, &["HEAD"])? {
            (_, hash) if hash == mirror.hash() => Ok(mirror),
            (_, hash) => self.replace(&mirror, url, hash),
        }
    }

    /// Returns the mirror for the hash that `url` was last seen to use.
    fn last_mirror(&self, url: &str) -> Result<Repository, Diagnostic> {
        let is_sha256 = git::folder_for(&self.folder_of(url)?, Hash::Sha256).exists();
        self.mirror(url, if is_sha256 { Hash::Sha256 } else { Hash::Sha1 })
    }

    /// Gives up the `old` mirror of `url`, and returns a new one.
    fn replace(&self, old: &Repository, url: &str, hash: Hash) -> Result<Repository, Diagnostic> {
        old.discard();
        self.mirror(url, hash)
    }

    /// Returns the bare repository that objects of `url` with this `hash` are fetched into. It is private, since a tree
    /// may hold Secrets.
    pub fn mirror(&self, url: &str, hash: Hash) -> Result<Repository, Diagnostic> {
        let path = self.folder_of(url)?;
        if locked(&self.counted).insert(path.clone()) {
            self.tally.count(
                Subject::GitRepositories,
                if git::folder_for(&path, hash).exists() {
                    Operation::Reused
                } else {
                    Operation::Fetched
                },
            );
        }
        let mirror = match Repository::mirror(&path, hash)? {
            Some(mirror) => mirror,
            // The cache's is damaged, and stays for as long as another process has it open.
            None => Repository::bare_for(
                &self
                    .temporary()?
                    .join(folder_name(&format!("a stand-in for {url}"))),
                hash,
            )?,
        };
        Ok(match &self.checkout {
            Some(checkout) => mirror.with_access_of(checkout),
            None => mirror,
        })
    }

    /// Returns where the commits of the source's history are fetched to, without their files.
    pub(crate) fn history_folder(&self) -> Result<PathBuf, Diagnostic> {
        let origin = self
            .checkout
            .as_ref()
            .and_then(|checkout| checkout.remote_url("origin"));
        self.folder_of(&format!("the history of {}", origin.unwrap_or_default()))
    }

    fn folder_of(&self, key: &str) -> Result<PathBuf, Diagnostic> {
        let cached = self
            .cache
            .as_deref()
            .filter(|folder| ignore(folder).is_ok());
        let folder = cached.map_or_else(|| self.temporary(), Ok)?;
        Ok(folder.join(folder_name(key)))
    }

    fn temporary(&self) -> Result<&Path, Diagnostic> {
        let created = self
            .temporary
            .get_or_init(|| private_folder("nyl-publication-"));
        created.as_ref().map(TempDir::path).map_err(Clone::clone)
    }
}

fn folder_name(key: &str) -> String {
    format!("{:.32}", Digest::of(key.as_bytes()))
}

/// Returns what a mirror's ref points at, which need not be a commit.
fn seen_in(mirror: &Repository, name: &str) -> Option<Oid> {
    Some(mirror.gix().find_reference(name).ok()?.try_id()?.detach())
}

/// Returns a function that words a problem as a branch that cannot be read. It keeps Git's own words in the notes.
fn unreachable(branch: &Branch) -> impl FnOnce(Diagnostic) -> Diagnostic {
    move |mut problem| {
        // The cause is on this machine, and is not the branch's.
        if problem.code == codes::IO {
            return problem;
        }
        if problem.notes.is_empty() {
            problem.notes.push(problem.message);
        }
        problem.code = codes::PUBLICATION_UNREACHABLE;
        problem.message = format!("cannot read {branch}");
        problem
    }
}
