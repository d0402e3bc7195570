//! Holds an output folder's files against its index, with one `stat` for each file that has not changed.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use cap_std::fs::Dir;
use nyl_cache::{FileMemo, Sha256, Stamp};
use nyl_compiler::target::{INDEX, Index};
use rayon::prelude::*;
use rustix::fs::{AtFlags, FileType, statat};

use super::cursor::{Cursor, split};
use super::site::{CHUNK, Site};
use crate::ownership::folders_above;

/// What the memo holds for a folder that has no link among its entries. No file has this digest.
const NO_LINKS: [u8; 32] = [0; 32];

/// An index held against its files, ahead of a write and without the lock. It counts only if the write finds the same
/// index.
pub struct Survey {
    pub(super) bytes: Vec<u8>,
    pub(super) index: Index,
    /// The paths that may not hold what the index says. The write looks at each of them again.
    pub(super) doubtful: BTreeSet<String>,
}

impl Survey {
    /// `None` if there is no tree or it cannot be read. The write will say why.
    pub fn of(folder: &Path, prefix: &str, memo: &FileMemo) -> Option<Self> {
        let root = Dir::open_ambient_dir(folder, cap_std::ambient_authority()).ok()?;
        let site = Site {
            root: &root,
            shown: folder,
            prefix,
            memo,
        };
        let bytes = site.read(INDEX).ok()??;
        let index = Index::parse(INDEX, &bytes).ok()?;
        let mut cursor = Cursor::new(&root);
        let tree = cursor.existing(prefix).ok()??;
        let files = Vec::from_iter(&index.files);
        let doubtful = files.par_chunks(CHUNK).flat_map_iter(|files| {
            let mut walk = SurveyWalk::new(tree, memo);
            let doubtful = files
                .iter()
                .filter(move |(path, digest)| !walk.finds(path, **digest));
            doubtful.map(|(path, _)| path.to_string())
        });
        Some(Self {
            doubtful: doubtful.collect(),
            bytes,
            index,
        })
    }
}

/// Looks at files in the order of their paths. Opening each folder to prove that it is no link would cost as much as
/// all the files do. A folder's stamp changes with its entries, so the memo can say that none of them is a link.
struct SurveyWalk<'w> {
    tree: &'w Dir,
    memo: &'w FileMemo,
    cursor: Cursor<'w>,
    /// The folders on the way to the last file that were found to have no links, from the top down.
    plain: Vec<&'w str>,
}

impl<'w> SurveyWalk<'w> {
    fn new(tree: &'w Dir, memo: &'w FileMemo) -> Self {
        Self {
            tree,
            memo,
            cursor: Cursor::new(tree),
            plain: Vec::new(),
        }
    }

    /// Returns whether `path` is certainly a regular file with this digest, and is reached through no link.
    fn finds(&mut self, path: &'w str, digest: Sha256) -> bool {
        if !self.is_plain_way_to(split(path).0) {
            return false;
        }
        let Some(stamp) = self.stamp(path, FileType::RegularFile) else {
            return false;
        };
        let read = || match self.cursor.read(path)? {
            Ok(bytes) => Ok(Sha256::of(&bytes).0),
            Err(_) => Err(io::ErrorKind::NotFound.into()),
        };
        self.memo.digest(stamp, read).is_ok_and(|it| it == digest.0)
    }

    /// Returns whether no folder above `folder` has a link.
    fn is_plain_way_to(&mut self, folder: &'w str) -> bool {
        for (depth, above) in folders_above(folder).enumerate() {
            if self.plain.get(depth) != Some(&above) {
                self.plain.truncate(depth);
                if !self.has_no_links(above) {
                    return false;
                }
                self.plain.push(above);
            }
        }
        true
    }

    fn has_no_links(&mut self, folder: &str) -> bool {
        let path = if folder.is_empty() { "." } else { folder };
        let Some(stamp) = self.stamp(path, FileType::Directory) else {
            return false;
        };
        let list = || {
            let folder = self.cursor.existing(folder)?;
            for entry in folder.ok_or(io::ErrorKind::NotFound)?.entries()? {
                let kind = entry?.file_type()?;
                // Some file systems do not tell an entry's type.
                if !kind.is_dir() && !kind.is_file() {
                    return Err(io::ErrorKind::InvalidData.into());
                }
            }
            Ok(NO_LINKS)
        };
        self.memo.digest(stamp, list).is_ok_and(|it| it == NO_LINKS)
    }

    /// Returns the stamp of what is at `path`, if it has this type.
    #[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
    fn stamp(&self, path: &str, kind: FileType) -> Option<Stamp> {
        let found = statat(self.tree, path, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        let times = [
            (found.st_mtime as i64, found.st_mtime_nsec as i64),
            (found.st_ctime as i64, found.st_ctime_nsec as i64),
        ];
        let stamp = Stamp::new(
            found.st_dev as u64,
            found.st_ino as u64,
            found.st_size as u64,
            times,
        );
        (FileType::from_raw_mode(found.st_mode) == kind).then_some(stamp)
    }
}
