//! Reads what one target's part of the output folder holds.

use std::collections::BTreeMap;
use std::path::Path;

use cap_std::fs::Dir;
use nyl_cache::{FileMemo, Sha256};
use nyl_compiler::RenderedTree;
use nyl_compiler::compare::{Comparison, StoredTree, TreeView};
use nyl_compiler::db::place::below;
use nyl_compiler::target::{INDEX, Index};
use nyl_diagnostic::{Diagnostic, Diagnostics, codes};
use nyl_host::files::io_problem;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::JOURNAL;
use super::cursor::Cursor;
use crate::ownership::{Damage, Destination, Found};

/// Enough that opening a chunk's folders is a small part of looking at it.
pub(super) const CHUNK: usize = 128;
const JOURNAL_VERSION: u64 = 1;

/// What an unfinished write was changing. Each of these paths is the tree's, and may be missing or have any of these
/// digests.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u64,
    pub(super) files: BTreeMap<String, Vec<Sha256>>,
}

impl Default for Journal {
    fn default() -> Self {
        Self {
            version: JOURNAL_VERSION,
            files: BTreeMap::new(),
        }
    }
}

/// One target's prefix in the output folder.
pub(super) struct Site<'s> {
    pub(super) root: &'s Dir,
    pub(super) shown: &'s Path,
    pub(super) prefix: &'s str,
    /// Remembers the digests of unchanged files.
    pub(super) memo: &'s FileMemo,
}

impl Destination for Site<'_> {
    const MAY_IGNORE_CASE: bool = true;

    fn prefix(&self) -> &str {
        self.prefix
    }

    fn show(&self, path: &str) -> String {
        self.shown.join(path).display().to_string()
    }

    fn look(&self, paths: &[&str]) -> Result<Vec<Found>, Diagnostic> {
        let chunks = paths.par_chunks(CHUNK).map(|chunk| {
            let mut cursor = Cursor::new(self.root);
            let look = |path: &&str| {
                cursor
                    .look(&below(self.prefix, path), self.memo)
                    .map_err(|error| io_problem("read", self.name(path))(error))
            };
            chunk.iter().map(look).collect::<Result<Vec<_>, _>>()
        });
        Ok(chunks.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn index_in(&self, folder: &str) -> Option<Index> {
        let bytes = Site {
            prefix: folder,
            ..*self
        }
        .read(INDEX)
        .ok()??;
        Index::parse(INDEX, &bytes).ok()
    }

    fn damaged(&self, path: &str, damage: Damage) -> Diagnostic {
        Diagnostic::error(
            codes::TREE_EDITED,
            format!("{} was {damage}", self.name(path)),
        )
    }
}

impl Site<'_> {
    /// Returns the regular file at a path below the prefix. Anything else there is an error.
    pub(super) fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        let read = Cursor::new(self.root).read(&below(self.prefix, path));
        match read.map_err(io_problem("read", self.name(path)))? {
            Ok(bytes) => Ok(Some(bytes)),
            Err(Found::Nothing) => Ok(None),
            Err(found) => Err(self.obstacle(path, &found)),
        }
    }

    pub(super) fn journal(&self) -> Result<Option<Journal>, Diagnostic> {
        let parse = |bytes: Vec<u8>| {
            let journal = serde_json::from_slice::<Journal>(&bytes)
                .ok()
                .filter(|journal| journal.version == JOURNAL_VERSION);
            journal
                .filter(|journal| journal.files.keys().all(|path| Index::may_own(path)))
                .ok_or_else(|| {
                    Diagnostic::error(
                        codes::INDEX,
                        format!("{} cannot be read", self.name(JOURNAL)),
                    )
                    .fix("delete it, and pass --force")
                })
        };
        self.read(JOURNAL)?.map(parse).transpose()
    }

    /// Returns the notes on what a write does to the tree that has the index `old`: which Applications it removes
    /// and, in a tree of Nyl 0.5.9, which objects it changes.
    pub(super) fn consequences(
        &self,
        old: &Index,
        rendered: &RenderedTree,
    ) -> Result<Diagnostics, Diagnostic> {
        let target = &rendered.tree.target;
        let after = TreeView::rendered(rendered)?;
        let before = TreeView::stored(old, self, &after)?;
        let mut notes = before.removal_notes(&after, target);
        if old.has_older_layout() {
            notes.extend(Comparison::new(before, after, &[])?.takeover_notice(target));
        }
        Ok(notes)
    }
}

impl StoredTree for Site<'_> {
    fn owned_file(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        // What cannot be read is being repaired or removed, which has its own warning.
        Ok(self.read(path).unwrap_or_default())
    }
}
