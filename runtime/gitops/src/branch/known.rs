//! What is known of one head's Git objects. The targets of a fleet share most of their files and folders.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use nyl_cache::{Digest, Sha256};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::git::{CommitTree, Mode, Oid, Repository, TreeEntry};
use nyl_host::once::Once;

use super::Branch;

/// The folder of a mirror that has a file for each prefix, with the id of its last tree that matched its index.
const INTACT: &str = "nyl-intact-1";

/// Reads each blob and each tree of one head once. What cannot be read is damage to the cache.
pub(super) struct KnownObjects {
    pub(super) mirror: Repository,
    branch: Branch,
    /// `None` until the branch exists.
    commit: Option<CommitTree>,
    digests: Once<Oid, Result<Sha256, Diagnostic>>,
    listings: Once<Oid, Result<Arc<[TreeEntry]>, Diagnostic>>,
}

impl KnownObjects {
    pub(super) fn new(mirror: &Repository, branch: &Branch, commit: Option<Oid>) -> Self {
        Self {
            mirror: mirror.clone(),
            branch: branch.clone(),
            commit: commit.map(|commit| CommitTree::new(mirror, commit)),
            digests: Once::default(),
            listings: Once::default(),
        }
    }

    /// Turns an error of Git into damage to the cache, and gives up the mirror so that the branch is fetched again. A
    /// fetched commit is complete, so what cannot be read was lost.
    pub(super) fn lost(&self, error: Diagnostic) -> Diagnostic {
        if error.code != codes::GIT {
            return error;
        }
        self.mirror.discard();
        Diagnostic::error(codes::CACHE_DAMAGED, format!("cannot read {}", self.branch))
            .note(error.message)
    }

    /// Returns what is at a path from the branch's root, following no link.
    pub(super) fn entry(&self, path: &str) -> Result<Option<(Mode, Oid)>, Diagnostic> {
        let found = self.commit.as_ref().map_or(Ok(None), |it| it.entry(path));
        found.map_err(|error| self.lost(error))
    }

    pub(super) fn blob(&self, id: Oid) -> Result<Vec<u8>, Diagnostic> {
        self.mirror.blob(id).map_err(|error| self.lost(error))
    }

    /// Returns the digest of a blob's bytes. `repository` is this thread's handle on the mirror.
    pub(super) fn digest(
        &self,
        repository: &gix::Repository,
        blob: Oid,
    ) -> Result<Sha256, Diagnostic> {
        let unreadable = |error| {
            let message = format!("cannot read blob {blob}: {error}");
            self.lost(Diagnostic::error(codes::GIT, message))
        };
        self.digests.get(&blob, || {
            Ok(Sha256::of(
                &repository.find_blob(blob).map_err(unreadable)?.data,
            ))
        })
    }

    /// As [`Repository::files`], for all of a tree.
    pub(super) fn files(&self, tree: Oid) -> Result<Vec<TreeEntry>, Diagnostic> {
        let files = self.mirror.files_listed_by(tree, "", |tree| {
            self.listings
                .get(&tree, || self.mirror.listing(tree).map(Arc::from))
        });
        files.map_err(|error| self.lost(error))
    }

    /// Returns whether an earlier run found that this tree's files match its index. The id covers both.
    pub(super) fn is_intact(&self, prefix: &str, tree: Oid) -> bool {
        fs::read(self.intact_file(prefix)).is_ok_and(|id| id == tree.as_bytes())
    }

    /// Notes that this tree's files match its index. If that fails, the next run checks them again.
    pub(super) fn note_intact(&self, prefix: &str, tree: Oid) {
        let file = self.intact_file(prefix);
        let write = || fs::write(&file, tree.as_bytes());
        _ = write().or_else(|_| fs::create_dir(self.intact_folder()).and_then(|()| write()));
    }

    /// Has every tree of this mirror read in full the next time.
    pub(super) fn forget_intact(&self) {
        _ = fs::remove_dir_all(self.intact_folder());
    }

    fn intact_folder(&self) -> PathBuf {
        self.mirror.git_dir().join(INTACT)
    }

    fn intact_file(&self, prefix: &str) -> PathBuf {
        let name = Digest::of_value(&(&self.branch.name, prefix));
        self.intact_folder().join(format!("{name:.32}"))
    }
}
