//! What commits hold and change, told from their folders alone and so without any file's content.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use tempfile::TempDir;

use super::{Mode, Oid, Repository, Result, TreeEntry};
use crate::files::private_folder;

/// Some commits of a remote with their folders, in a repository that goes when this is dropped.
pub struct Outline {
    repository: Repository,
    _folder: TempDir,
}

impl Deref for Outline {
    type Target = Repository;

    fn deref(&self) -> &Repository {
        &self.repository
    }
}

/// What one commit changes against its first parent.
pub struct CommitStep {
    pub parent: Oid,
    pub changes: Vec<FileChange>,
}

/// A file with its content before and after a commit. `None` is a file that does not exist.
pub struct FileChange {
    pub path: String,
    pub before: Option<Oid>,
    pub after: Option<Oid>,
}

impl Repository {
    /// Fetches the last `depth` commits of a refspec. It uses this repository's hash, and reaches `url` as it does.
    pub fn outline(&self, url: &str, refspec: &str, depth: usize) -> Result<Outline> {
        let folder = private_folder("nyl-outline-")?;
        let empty = Self::bare_for(&folder.path().join("objects.git"), self.hash())?;
        let empty = empty.with_access_of(self);
        empty.fetch_partly(
            url,
            &["--filter=blob:none", &format!("--depth={depth}")],
            &[refspec],
        )?;
        Ok(Outline {
            repository: Self::open(&empty.git_dir())?,
            _folder: folder,
        })
    }

    /// Follows first parents back from `tip` until it has met all of `earliest`, for at most `most` steps. The newest
    /// step comes first. It fails if a commit on the way is not here.
    pub fn steps_before(
        &self,
        tip: Oid,
        earliest: &BTreeSet<Oid>,
        most: usize,
    ) -> Result<Vec<CommitStep>> {
        let mut unmet = earliest.clone();
        let mut steps = Vec::new();
        let mut commit = self.commit(tip)?;
        while let Some(&parent) = commit.parents.first()
            && !unmet.is_empty()
            && steps.len() < most
        {
            let earlier = self.commit(parent)?;
            let changes = self.changes(earlier.tree, commit.tree)?;
            steps.push(CommitStep { parent, changes });
            unmet.remove(&parent);
            commit = earlier;
        }
        Ok(steps)
    }

    fn changes(&self, before: Oid, after: Oid) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        let mut open = vec![(String::new(), [Some(before), Some(after)])];
        while let Some((folder, trees)) = open.pop() {
            let mut entries = BTreeMap::<_, [Option<TreeEntry>; 2]>::new();
            for (side, tree) in trees.into_iter().enumerate() {
                for entry in tree
                    .map(|it| self.listing(it))
                    .transpose()?
                    .unwrap_or_default()
                {
                    let name = entry.path.clone();
                    entries.entry(name).or_default()[side] = Some(entry);
                }
            }
            for (name, sides) in entries {
                let ids = |is_folder: bool| {
                    sides.each_ref().map(|entry| {
                        let entry = entry.as_ref()?;
                        ((entry.mode == Mode::Folder) == is_folder).then_some(entry.id)
                    })
                };
                let folders = ids(true);
                if folders[0] != folders[1] {
                    open.push((format!("{folder}{name}/"), folders));
                }
                let [before, after] = ids(false);
                if before != after {
                    let path = format!("{folder}{name}");
                    changes.push(FileChange {
                        path,
                        before,
                        after,
                    });
                }
            }
        }
        Ok(changes)
    }
}
