//! One target's part of a publication branch.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_compiler::compare::{StoredTree, TreeView};
use nyl_compiler::db::place::below;
use nyl_compiler::target::{INDEX, Index};
use nyl_diagnostic::{Diagnostic, Diagnostics, codes};
use nyl_host::git::{Mode, TreeEntry};

use super::Head;
use super::known::KnownObjects;
use crate::ownership::{Damage, Destination, Found, folders_above};

/// The fewest files that are worth starting a thread to check.
const FEWEST_FOR_A_THREAD: usize = 32;

/// What one head holds below a target's prefix. It is read once for each head, and checked against its index unless
/// an earlier run has done that.
pub struct Prefix {
    pub path: String,
    /// `None` before the first publication.
    pub index: Option<Index>,
    /// The owned files that are not as the index says, with what was done to each.
    damaged: BTreeMap<String, Damage>,
    /// What keeps the prefix itself from being a folder, if anything does.
    obstacle: Option<Found>,
    /// What messages call the branch's root.
    shown: String,
    objects: Arc<KnownObjects>,
}

fn is_file(mode: Mode) -> bool {
    matches!(mode, Mode::File | Mode::Executable)
}

impl Prefix {
    pub(super) fn read(head: &Head, path: &str) -> Result<Self, Diagnostic> {
        let mut prefix = Self {
            path: path.into(),
            index: None,
            damaged: BTreeMap::new(),
            obstacle: None,
            shown: head.name(""),
            objects: head.objects.clone(),
        };
        let objects = &head.objects;
        prefix.obstacle = prefix.blocking_among(folders_above(path).chain([path]))?;
        if prefix.obstacle.is_some() {
            return Ok(prefix);
        }
        if let Some((_, tree)) = objects.entry(path)?
            && let Some(bytes) = prefix.bytes(INDEX)?
        {
            let index = Index::parse(&prefix.name(INDEX), &bytes)?;
            if !objects.is_intact(path, tree) {
                prefix.damaged = prefix.find_damage(&index, &objects.files(tree)?)?;
                if prefix.damaged.is_empty() {
                    objects.note_intact(path, tree);
                }
            }
            prefix.index = Some(index);
        }
        Ok(prefix)
    }

    /// Returns the first of these paths from the branch's root that is there and is no folder.
    fn blocking_among<'p>(
        &self,
        folders: impl Iterator<Item = &'p str>,
    ) -> Result<Option<Found>, Diagnostic> {
        for folder in folders {
            match self.objects.entry(folder)? {
                None => break,
                Some((Mode::Folder, _)) => {}
                Some((Mode::Link, _)) => return Ok(Some(Found::Link(folder.into()))),
                Some(_) => return Ok(Some(Found::Blocked(folder.into()))),
            }
        }
        Ok(None)
    }

    /// Checks the files on threads of their own. rayon's cannot be used, because all of them may be rendering charts
    /// that wait for this very prefix as their baseline.
    fn find_damage(
        &self,
        index: &Index,
        entries: &[TreeEntry],
    ) -> Result<BTreeMap<String, Damage>, Diagnostic> {
        let files = Vec::from_iter(&index.files);
        let share = files.len().div_ceil(rayon::current_num_threads());
        std::thread::scope(|scope| {
            let shares = files.chunks(share.max(FEWEST_FOR_A_THREAD));
            let threads = Vec::from_iter(
                shares.map(|files| scope.spawn(|| self.damage_among(files, entries))),
            );
            let mut damaged = BTreeMap::new();
            for thread in threads {
                let found = thread
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                damaged.extend(found?);
            }
            Ok(damaged)
        })
    }

    /// `entries` has everything below the prefix, sorted by path.
    fn damage_among(
        &self,
        files: &[(&String, &Sha256)],
        entries: &[TreeEntry],
    ) -> Result<Vec<(String, Damage)>, Diagnostic> {
        let repository = self.objects.mirror.gix();
        let mut damaged = Vec::new();
        for &(path, digest) in files {
            let found = entries.binary_search_by(|entry| entry.path.cmp(path));
            let entry = found.ok().map(|at| &entries[at]);
            let damage = match entry.filter(|entry| is_file(entry.mode)) {
                Some(entry) if self.objects.digest(&repository, entry.id)? == *digest => continue,
                Some(_) => Damage::Edited,
                None => Damage::Deleted,
            };
            damaged.push((path.clone(), damage));
        }
        Ok(damaged)
    }

    /// Returns what messages call a path below the prefix.
    pub fn name(&self, path: &str) -> String {
        Destination::name(self, path)
    }

    /// Returns the regular file at a path below the prefix.
    pub fn bytes(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        self.bytes_at(&below(&self.path, path))
    }

    /// Returns the regular file at a path from the branch's root.
    fn bytes_at(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        let file = self.objects.entry(path)?.filter(|(mode, _)| is_file(*mode));
        file.map(|(_, id)| self.objects.blob(id)).transpose()
    }

    /// Returns its tree, which is empty before the first publication. See [`TreeView::stored`].
    pub fn view(&self, next: &TreeView<'_>) -> Result<TreeView<'_>, Diagnostic> {
        self.index
            .as_ref()
            .map_or(Ok(TreeView::default()), |index| {
                TreeView::stored(index, self, next)
            })
    }

    /// Returns it as if what was done to its files had been published, to show what a repair would undo. It
    /// refuses an edited Secret, which may no longer look like one and so would not be masked.
    pub fn as_edited(&self) -> Result<Self, Diagnostic> {
        let mut index = self.index.clone();
        if let Some(index) = &mut index {
            for (path, damage) in &self.damaged {
                match self.bytes(path)? {
                    Some(_) if path.contains("/secret/") => return Err(self.damaged(path, *damage)),
                    Some(bytes) => index.files.insert(path.clone(), Sha256::of(&bytes)),
                    None => index.files.remove(path),
                };
            }
        }
        Ok(Self {
            path: self.path.clone(),
            index,
            damaged: BTreeMap::new(),
            obstacle: None,
            shown: self.shown.clone(),
            objects: self.objects.clone(),
        })
    }

    /// Returns what was done to an owned file, if anything was.
    pub(super) fn damage_of(&self, path: &str) -> Option<Damage> {
        self.damaged.get(path).copied()
    }

    pub fn owns(&self, path: &str) -> bool {
        self.index
            .as_ref()
            .is_some_and(|index| index.files.contains_key(path))
    }

    /// Returns an error for each owned file that is not as the index says.
    pub fn damage(&self) -> Diagnostics {
        self.damaged
            .iter()
            .map(|(path, damage)| self.damaged(path, *damage))
            .collect()
    }

    pub(super) fn found_at(&self, path: &str) -> Result<Found, Diagnostic> {
        if let Some(obstacle) = &self.obstacle {
            return Ok(obstacle.clone());
        }
        let indexed = self.index.as_ref().and_then(|index| index.files.get(path));
        if let Some(digest) = indexed.filter(|_| !self.damaged.contains_key(path)) {
            return Ok(Found::File(*digest));
        }
        let path = below(&self.path, path);
        if let Some(blocking) = self.blocking_among(folders_above(&path))? {
            return Ok(blocking);
        }
        Ok(match self.objects.entry(&path)? {
            None => Found::Nothing,
            Some((Mode::File | Mode::Executable, id)) => {
                Found::File(self.objects.digest(&self.objects.mirror.gix(), id)?)
            }
            Some((Mode::Link, _)) => Found::Link(path),
            Some((Mode::Submodule, _)) => Found::Other,
            Some((Mode::Folder, id)) => {
                let files = self.objects.files(id)?.into_iter();
                Found::FolderOf(files.map(|file| below(&path, &file.path)).collect())
            }
        })
    }
}

impl StoredTree for Prefix {
    fn owned_file(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        self.bytes(path)
    }

    fn is_intact(&self, path: &str) -> bool {
        self.damage_of(path).is_none()
    }
}

impl Destination for Prefix {
    const MAY_IGNORE_CASE: bool = false;

    fn prefix(&self) -> &str {
        &self.path
    }

    fn show(&self, path: &str) -> String {
        format!("{}{path}", self.shown)
    }

    fn look(&self, paths: &[&str]) -> Result<Vec<Found>, Diagnostic> {
        paths.iter().map(|path| self.found_at(path)).collect()
    }

    fn index_in(&self, folder: &str) -> Option<Index> {
        Index::parse(INDEX, &self.bytes_at(&below(folder, INDEX)).ok()??).ok()
    }

    fn damaged(&self, path: &str, damage: Damage) -> Diagnostic {
        Diagnostic::error(codes::TREE_EDITED, format!("{} was {damage} on the branch", self.name(path)))
            .fix("carry the change over to the source, then repair the branch with `nyl publish-tree --force`")
    }
}
