//! The next commit of a publication branch, and every reason why it may not be made.

use std::sync::Arc;

use nyl_compiler::RenderedTree;
use nyl_compiler::compare::StoredTree;
use nyl_compiler::db::place::below;
use nyl_compiler::project::control::Published;
use nyl_compiler::target::{INDEX, Index, IndexOwner, SourceState};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_host::git::{CommitTree, Edit, Mode, Oid, TreeEntry};
use rayon::prelude::*;

use super::{Head, Prefix};
use crate::ownership::{self, Claims, Damage, Destination, Found};

#[derive(Clone, Copy, Debug, Default)]
pub struct Permission {
    /// Repair owned files that were edited or deleted on the branch.
    pub force: bool,
    /// Let a target lose its last Release.
    pub allow_empty: bool,
    /// Take over a tree of Nyl 0.5.9 although its objects change.
    pub accept_changes: bool,
}

/// The paths that changed below one target's prefix.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Written {
    pub written: Vec<String>,
    pub removed: Vec<String>,
}

pub struct Draft {
    pub(super) head: Arc<Head>,
    permission: Permission,
    edits: Vec<Edit>,
    /// Whether files are taken out of a tree, which leaves the damage to its others as it is.
    takes_out: bool,
    /// The index of each prefix that changes, with what changes there.
    pub(crate) changed: Vec<(Index, Written)>,
    pub warnings: Diagnostics,
}

impl Draft {
    pub fn on(head: Arc<Head>, permission: Permission) -> Self {
        Self {
            head,
            permission,
            edits: Vec::new(),
            takes_out: false,
            changed: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Takes in the changes of another draft on the same head.
    pub fn append(&mut self, other: Self) {
        self.edits.extend(other.edits);
        self.takes_out |= other.takes_out;
        self.changed.extend(other.changed);
        self.warnings.extend(other.warnings);
    }

    /// Makes a target's prefix hold its tree.
    pub fn put_tree(
        &mut self,
        rendered: &RenderedTree,
        source: &SourceState,
        owner: Option<&IndexOwner>,
    ) -> Outcome<()> {
        let tree = &*rendered.tree;
        let prefix = self.head.prefix(&tree.published.prefix)?;
        let index = Index::of(tree, source).owned_by(owner);
        if let Some(old) = &prefix.index {
            old.require_successor(&prefix.name(""), &index, &tree.published)?;
            if !self.permission.allow_empty {
                old.require_releases(tree)?;
            }
        }
        self.put(index, &tree.published, |path| {
            rendered.bytes(
                tree.file(path)
                    .expect("an index lists the files of its tree"),
            )
        })
    }

    /// Makes the prefix of `index` hold the files that it lists. `bytes` is asked only for those that differ.
    pub fn put<'b>(
        &mut self,
        index: Index,
        published: &Published,
        bytes: impl Fn(&str) -> Result<&'b [u8], Diagnostic> + Sync,
    ) -> Outcome<()> {
        let prefix = self.head.prefix(&index.publication.path_prefix)?;
        if let Some(old) = &prefix.index {
            old.require_successor(&prefix.name(""), &index, published)?;
        }
        let wanted = index.files.iter().map(|(path, digest)| (&**path, *digest));
        let is_intact = |path: &str| prefix.is_intact(path);
        let claims = ownership::claims(prefix.index.as_ref(), wanted, is_intact);
        let Written { written, removed } = self.decide(&prefix, &claims)?;
        match prefix.found_at(INDEX)? {
            Found::Nothing | Found::File(_) => {}
            found => return Err(prefix.obstacle(INDEX, &found).into()),
        }
        // Where it came from is no reason for a commit.
        if written.is_empty()
            && prefix
                .index
                .as_ref()
                .is_some_and(|old| old.has_same_tree(&index))
        {
            return Ok(());
        }
        let blobs = written.par_iter().map_init(
            || self.head.mirror.gix(),
            |repository, path| {
                let unwritten = |error| {
                    let message = format!("cannot store {path}: {error}");
                    self.head
                        .mirror
                        .unless_full(Diagnostic::error(codes::GIT, message))
                };
                let id = repository
                    .write_blob(bytes(path)?)
                    .map_err(unwritten)?
                    .detach();
                Ok(Edit::Put(TreeEntry {
                    path: below(&prefix.path, path),
                    mode: Mode::File,
                    id,
                }))
            },
        );
        let blobs = blobs
            .collect::<Result<Vec<_>, Diagnostic>>()
            .map_err(|error| self.head.lost(error))?;
        self.record(&prefix, index, Written { written, removed }, true)?;
        self.edits.extend(blobs);
        Ok(())
    }

    /// Has the index of a tree that is published as it is name `source`.
    pub(crate) fn restamp(
        &mut self,
        rendered: &RenderedTree,
        source: &SourceState,
    ) -> Result<(), Diagnostic> {
        let prefix = self.head.prefix(&rendered.tree.published.prefix)?;
        self.record(
            &prefix,
            Index::of(&rendered.tree, source),
            Written::default(),
            true,
        )
    }

    /// Takes the files that `leaves` picks out of `owner`'s tree, and out of its index.
    pub fn withdraw(
        &mut self,
        prefix: &str,
        owner: Option<&IndexOwner>,
        leaves: impl Fn(&str) -> bool,
    ) -> Outcome<()> {
        self.take_out(prefix, owner, leaves, true)
    }

    /// Removes `owner`'s index and exactly the files that it lists. Where there is no index, that has been done.
    pub fn remove(&mut self, prefix: &str, owner: Option<&IndexOwner>) -> Outcome<()> {
        self.take_out(prefix, owner, |_| true, false)
    }

    fn take_out(
        &mut self,
        prefix: &str,
        owner: Option<&IndexOwner>,
        leaves: impl Fn(&str) -> bool,
        keep_index: bool,
    ) -> Outcome<()> {
        let prefix = self.head.prefix(prefix)?;
        let Some(old) = &prefix.index else {
            return Ok(());
        };
        old.require_held_by(&prefix.name(""), owner)?;
        // An edit that would go with its file is somebody's work. Any other damage stays as it is.
        let mut claims = ownership::claims(Some(old), std::iter::empty(), |_| false);
        claims.retain(|path, _| leaves(path) && prefix.damage_of(path) != Some(Damage::Deleted));
        let change = self.decide(&prefix, &claims)?;
        let mut index = old.clone();
        index.files.retain(|path, _| !leaves(path));
        if index != *old || !keep_index {
            self.record(&prefix, index, change, keep_index)?;
            self.takes_out = true;
        }
        Ok(())
    }

    fn decide(&mut self, prefix: &Prefix, claims: &Claims<'_>) -> Outcome<Written> {
        let (changes, warnings) = ownership::decide(prefix, claims, self.permission.force)?;
        self.warnings.extend(warnings);
        let mut paths = Written::default();
        for change in changes {
            if change.wanted.is_some() {
                paths.written.push(change.path.into());
            } else if change.held.is_some() {
                paths.removed.push(change.path.into());
            }
        }
        Ok(paths)
    }

    fn record(
        &mut self,
        prefix: &Prefix,
        index: Index,
        change: Written,
        keep_index: bool,
    ) -> Result<(), Diagnostic> {
        let path = below(&prefix.path, INDEX);
        self.edits
            .extend(change.removed.iter().map(|path| Edit::Remove {
                path: below(&prefix.path, path),
            }));
        self.edits.push(if keep_index {
            let id = self.head.mirror.write_blob(&index.to_bytes());
            Edit::Put(TreeEntry {
                path,
                mode: Mode::File,
                id: id.map_err(|error| self.head.lost(error))?,
            })
        } else {
            Edit::Remove { path }
        });
        self.changed.push((index, change));
        Ok(())
    }

    /// Spares later runs the check of the trees that this draft has put into `commit`.
    pub(super) fn note_intact(&self, commit: Oid) {
        let written = CommitTree::new(&self.head.mirror, commit);
        for (index, _) in self.changed.iter().filter(|_| !self.takes_out) {
            let prefix = &index.publication.path_prefix;
            if let Ok(Some((_, tree))) = written.entry(prefix) {
                self.head.objects.note_intact(prefix, tree);
            }
        }
    }

    /// `None` if nothing changes.
    pub(super) fn write_tree(&mut self) -> Result<Option<Oid>, Diagnostic> {
        let head = &self.head;
        let edits = std::mem::take(&mut self.edits);
        let write = || {
            head.mirror
                .write_tree(head.commit, edits)
                .map_err(|error| head.lost(error))
        };
        (!self.changed.is_empty()).then(write).transpose()
    }
}
