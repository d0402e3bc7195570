//! Git without a checkout. gix reads and builds objects; the `git` program fetches and pushes, because it alone knows
//! the user's credential helpers and can move several refs at once. No other module starts `git`.

mod commit_tree;
mod exchange;
mod history;
mod identity;
mod mirror;
mod objects;
mod outline;
mod program;
mod refs;
mod remote;
mod status;
#[cfg(test)]
mod tests;
mod throwaway;

use std::error::Error;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes, without_credentials};

pub use commit_tree::{CommitTree, FolderEntries};
pub use gix::ObjectId as Oid;
pub use gix::hash::Kind as Hash;
pub use history::CommitOrder;
pub use identity::Identity;
pub use objects::{Commit, Edit, Mode, TreeEntry};
pub use outline::{CommitStep, FileChange, Outline};
pub use remote::{Depth, RefUpdate, Refs};
pub use throwaway::Throwaway;

/// How many packs a repository may gain while it is open. Other processes fetch into a mirror too.
const SPARE_PACKS: usize = 512;

pub type Result<T> = std::result::Result<T, Diagnostic>;

/// A repository on this machine. Clones are cheap and share it.
#[derive(Clone)]
pub struct Repository {
    shared: gix::ThreadSafeRepository,
    /// Configuration for the `git` program, on top of what it finds itself.
    settings: Vec<(String, String)>,
    /// What keeps other processes from removing it, if it is a mirror.
    hold: Option<Arc<mirror::MirrorHold>>,
}

impl Repository {
    /// Returns the repository that `path` lies in, if any.
    pub fn discover(path: &Path) -> Result<Option<Self>> {
        let path = std::path::absolute(path).map_err(failed("find the repository"))?;
        Self::root_above(&path).map(Self::open).transpose()
    }

    /// Returns the root of the checkout that an absolute path lies in, if any.
    pub fn root_above(path: &Path) -> Option<&Path> {
        path.ancestors().find(|folder| folder.join(".git").exists())
    }

    pub fn open(path: &Path) -> Result<Self> {
        // Git too verifies the index's checksum only in `fsck`.
        let options = gix::open::Options::default().config_overrides(["index.skipHash=true"]);
        Self::open_with(path, options)
    }

    fn open_with(path: &Path, options: gix::open::Options) -> Result<Self> {
        let shared = gix::ThreadSafeRepository::open_opts(path, options)
            .map_err(failed(format!("open {}", path.display())))?;
        Ok(Self {
            shared,
            settings: vec![],
            hold: None,
        })
    }

    /// Opens the bare SHA-1 repository at `path`, creating it if need be. Several processes may do so at once.
    pub fn bare(path: &Path) -> Result<Self> {
        Self::bare_for(path, Hash::Sha1)
    }

    /// As [`Self::bare`], for objects that are named by `hash`. A repository holds only one sort, so each has a folder
    /// of its own. The user's default for new repositories says nothing about the remote, and plays no part.
    pub fn bare_for(path: &Path, hash: Hash) -> Result<Self> {
        let path = folder_for(path, hash);
        create_bare(&path, hash)?;
        Self::open_bare(&path)
    }

    fn open_bare(path: &Path) -> Result<Self> {
        let slots = gix::odb::store::init::Slots::AsNeededByDiskState {
            multiplier: 2.0,
            minimum: SPARE_PACKS,
        };
        // What is written here is pushed at once, so it would be compressed, read back, and compressed again.
        let options = gix::open::Options::default().config_overrides(["core.looseCompression=0"]);
        Self::open_with(path, options.object_store_slots(slots))
    }

    /// Returns the hash that names this repository's objects.
    pub fn hash(&self) -> Hash {
        self.gix().object_hash()
    }

    /// Reaches remotes as `checkout` does: CI systems keep their token in the clone's own configuration.
    pub fn with_access_of(mut self, checkout: &Self) -> Self {
        use gix::config::Source;
        let repository = checkout.gix();
        let config = repository.config_snapshot();
        for section in config.plumbing().sections() {
            let header = section.header();
            let meta = section.meta();
            let own = matches!(meta.source, Source::Local | Source::Worktree);
            let name = header.name().to_string().to_lowercase();
            let subsection = header
                .subsection_name()
                .map(|name| format!(".{name}"))
                .unwrap_or_default();
            for (key, value) in section.body() {
                let key = key.to_string().to_lowercase();
                // An include may depend on the clone's folder. A header is never repeated: servers refuse that.
                let unseen = own || (meta.level > 0 && key != "extraheader");
                let access = matches!(&*name, "credential" | "http" | "url" | "ssh" | "protocol")
                    || key == "sshcommand";
                if unseen && access {
                    self.settings
                        .push((format!("{name}{subsection}.{key}"), value.to_string()));
                }
            }
        }
        self
    }

    /// As [`Self::with_access_of`], for a repository that may be a stranger's. A header that names no URL was meant for
    /// the clone's own server, and goes to no other.
    pub fn with_access_to(self, url: &str, checkout: &Self) -> Self {
        let server = |url: &str| reqwest::Url::parse(url).ok().map(|url| url.origin());
        let is_home = checkout
            .remote_url("origin")
            .is_some_and(|origin| server(&origin) == server(url));
        let mut repository = self.with_access_of(checkout);
        repository
            .settings
            .retain(|(key, _)| is_home || key != "http.extraheader");
        repository
    }

    /// Returns the folder that holds the objects and branches, also from a linked worktree.
    pub fn git_dir(&self) -> PathBuf {
        self.gix().common_dir().into()
    }

    /// Returns the root of the checkout, unless the repository is bare.
    pub fn work_dir(&self) -> Option<&Path> {
        self.shared.work_dir()
    }

    /// Returns the URL of a remote as configured, with a relative path made absolute.
    pub fn remote_url(&self, remote: &str) -> Option<String> {
        let url = self
            .gix()
            .config_snapshot()
            .string(&*format!("remote.{remote}.url"))?
            .to_string();
        Some(match self.work_dir() {
            Some(root) if local_path(&url).is_some_and(Path::is_relative) => {
                root.join(url).display().to_string()
            }
            _ => url,
        })
    }

    /// Returns a handle for this thread, for whatever this module does not wrap.
    pub fn gix(&self) -> gix::Repository {
        self.shared.to_thread_local()
    }
}

/// Returns where the bare repository for `hash` is kept, of those that go by `path`.
pub fn folder_for(path: &Path, hash: Hash) -> PathBuf {
    match hash {
        Hash::Sha1 => path.into(),
        other => path.with_added_extension(other.to_string()),
    }
}

/// Creates a bare repository unless one is there. It appears whole or not at all.
fn create_bare(path: &Path, hash: Hash) -> Result<()> {
    let exists = || path.join("HEAD").exists();
    if exists() {
        return Ok(());
    }
    let parent = path.parent().unwrap_or(path);
    let action = || format!("create a repository at {}", path.display());
    let staging = std::fs::create_dir_all(parent).and_then(|()| tempfile::tempdir_in(parent));
    let staging = staging.map_err(|error| program::unless_full(parent, failed(action())(error)))?;
    let create = || -> std::result::Result<(), Box<dyn Error + Send + Sync>> {
        let staged = staging.path().join("repository");
        let options = gix::create::Options {
            object_hash: Some(hash),
            ..Default::default()
        };
        gix::create::into(&staged, gix::create::Kind::Bare, options)?;
        match std::fs::rename(staged, path) {
            Err(_) if exists() => Ok(()),
            renamed => Ok(renamed?),
        }
    };
    create().map_err(|error| program::unless_full(parent, failed(action())(error)))
}

/// Returns the folder that a URL names, if it is on this machine.
pub fn local_path(url: &str) -> Option<&Path> {
    match url.strip_prefix("file://") {
        Some(path) => Some(Path::new(path)),
        // As for Git, a colon before the first slash makes it a host.
        None => (!url.split('/').next().unwrap_or(url).contains(':')).then(|| Path::new(url)),
    }
}

/// Returns a URL that works from any folder: a relative path starts at `root`.
pub fn located(root: &Path, url: &str) -> String {
    match local_path(url).filter(|path| path.is_relative()) {
        Some(path) => root
            .join(path)
            .components()
            .collect::<PathBuf>()
            .display()
            .to_string(),
        None => url.into(),
    }
}

/// Returns whether Git accepts `name` as a ref's full name.
pub fn is_ref_name(name: &str) -> bool {
    name.starts_with("refs/") && gix::validate::reference::name(name.into()).is_ok()
}

fn failed<E: Into<Box<dyn Error + Send + Sync>>>(
    action: impl Display,
) -> impl FnOnce(E) -> Diagnostic {
    move |error| {
        let error: Box<dyn Error + Send + Sync> = error.into();
        let causes = std::iter::successors(Some(&*error as &dyn Error), |&cause| cause.source());
        let is_full = causes
            .clone()
            .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
            .any(|cause| crate::files::is_full(cause.kind()));
        let mut causes: Vec<_> = causes.map(ToString::to_string).collect();
        causes.dedup();
        Diagnostic::error(
            if is_full { codes::IO } else { codes::GIT },
            without_credentials(&format!("cannot {action}: {}", causes.join(": "))),
        )
    }
}
