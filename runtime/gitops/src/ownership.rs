//! Decides which files nyl may replace or remove, for an output folder and a publication branch alike.
//!
//! A file is nyl's if the index below its prefix lists it. Nothing else is ever overwritten or removed, and an owned
//! file that somebody has edited or deleted is touched only under `--force`.

use std::collections::{BTreeMap, BTreeSet};

use nyl_cache::Sha256;
use nyl_compiler::compare::by_path;
use nyl_compiler::db::place::{below, is_within};
use nyl_compiler::target::Index;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, distinct};

/// What a destination holds at one path. The paths inside start at the destination's root.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Found {
    Nothing,
    File(Sha256),
    /// A folder that exists only through these files, as in Git.
    FolderOf(Vec<String>),
    /// A folder on a disk, a submodule, a pipe or a device.
    Other,
    /// The path, or this start of it, is a symbolic link.
    Link(String),
    /// This start of the path is no folder.
    Blocked(String),
}

/// What somebody did to an owned file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Damage {
    Edited,
    Deleted,
}

impl std::fmt::Display for Damage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Edited => "edited",
            Self::Deleted => "deleted",
        })
    }
}

/// One target's prefix, in an output folder or on a branch.
pub(crate) trait Destination {
    /// Whether two names that differ only in case may be one file.
    const MAY_IGNORE_CASE: bool;

    fn prefix(&self) -> &str;

    /// Returns what messages call a path from the root.
    fn show(&self, path: &str) -> String;

    /// Returns what is at each of these paths below the prefix.
    fn look(&self, paths: &[&str]) -> Result<Vec<Found>, Diagnostic>;

    /// Returns the index of the tree in a folder from the root, if it has one that can be read.
    fn index_in(&self, folder: &str) -> Option<Index>;

    /// Returns the error for a damaged file, by its path below the prefix.
    fn damaged(&self, path: &str, damage: Damage) -> Diagnostic;

    /// Returns what messages call a path below the prefix.
    fn name(&self, path: &str) -> String {
        self.show(&below(self.prefix(), path))
    }

    /// Returns the error for what stands where a file belongs, by that file's path below the prefix.
    fn obstacle(&self, path: &str, found: &Found) -> Diagnostic {
        let name = match found {
            Found::Link(link) => {
                return Diagnostic::error(
                    codes::TREE_LINK,
                    format!("{} is a symbolic link", self.show(link)),
                );
            }
            Found::Blocked(start) => self.show(start),
            _ => self.name(path),
        };
        Diagnostic::error(
            codes::TREE_UNOWNED,
            format!("{name} is in the way, and is not nyl's"),
        )
    }
}

/// All that is known of one path below the prefix, before it is looked at.
#[derive(Clone, Copy, Default)]
pub(crate) struct Claim<'c> {
    /// The digest that the old index gives it.
    pub indexed: Option<Sha256>,
    /// An unfinished write was changing it, so it may be missing or have any of these digests.
    pub journaled: Option<&'c [Sha256]>,
    /// The digest that it is to have. `None` if it is to leave.
    pub wanted: Option<Sha256>,
}

impl Claim<'_> {
    fn is_owned(&self) -> bool {
        self.indexed.is_some() || self.journaled.is_some()
    }
}

pub(crate) type Claims<'c> = BTreeMap<&'c str, Claim<'c>>;

/// Returns the claims of a change from the files of the index `old` to the `wanted` ones, which are sorted by path. A
/// file that stays as it is, and that `is_intact`, needs no claim.
pub(crate) fn claims<'c>(
    old: Option<&'c Index>,
    wanted: impl Iterator<Item = (&'c str, Sha256)>,
    is_intact: impl Fn(&str) -> bool,
) -> Claims<'c> {
    let old = old.into_iter().flat_map(|old| &old.files);
    let old = old.map(|(path, digest)| (&**path, *digest));
    let mut claims = Vec::new();
    for (path, [indexed, wanted]) in by_path(old, wanted) {
        if indexed != wanted || !is_intact(path) {
            let claim = Claim {
                indexed,
                journaled: None,
                wanted,
            };
            claims.push((path, claim));
        }
    }
    claims.into_iter().collect()
}

/// A path that is to be written or removed.
pub(crate) struct FileChange<'c> {
    pub path: &'c str,
    /// The digest of the owned file that is there now.
    pub held: Option<Sha256>,
    /// `None` for a removal.
    pub wanted: Option<Sha256>,
}

/// Returns the changes that fulfil the claims, sorted by path, and a warning for each repair. It fails with every
/// reason why they may not be made.
pub(crate) fn decide<'c>(
    destination: &impl Destination,
    claims: &Claims<'c>,
    force: bool,
) -> Outcome<(Vec<FileChange<'c>>, Diagnostics)> {
    let found = destination.look(&Vec::from_iter(claims.keys().copied()))?;

    let mut changes = Vec::new();
    let mut warnings = Vec::new();
    let mut problems = Vec::new();
    for ((&path, claim), found) in claims.iter().zip(found) {
        let held = match owned_file(destination, claims, path, found) {
            Ok(held) => held,
            Err(problem) => {
                problems.push(problem);
                continue;
            }
        };
        match damage(claim, held) {
            Some(damage) if force => warnings.push(repaired(&destination.name(path), damage)),
            Some(damage) => problems.push(destination.damaged(path, damage)),
            None => {}
        }
        if claim.wanted.is_none() || held != claim.wanted {
            changes.push(FileChange {
                path,
                held,
                wanted: claim.wanted,
            });
        }
    }
    let written = changes.iter().filter(|change| change.wanted.is_some());
    problems.extend(other_trees_entered(
        destination,
        written.map(|change| change.path),
    ));
    if problems.is_empty() {
        Ok((changes, warnings))
    } else {
        Err(distinct(problems))
    }
}

/// Returns the digest of the owned file at `path`, or an error if something that is not nyl's keeps it from being written.
fn owned_file<D: Destination>(
    destination: &D,
    claims: &Claims<'_>,
    path: &str,
    found: Found,
) -> Result<Option<Sha256>, Diagnostic> {
    let claim = &claims[path];
    let leaves = |from_root: &String| {
        let inner = from_root
            .strip_prefix(destination.prefix())
            .map(|rest| rest.trim_start_matches('/'));
        inner
            .and_then(|inner| claims.get(inner))
            .is_some_and(|claim| claim.wanted.is_none())
    };
    let is_free = match &found {
        Found::File(digest) if claim.is_owned() => return Ok(Some(*digest)),
        Found::File(digest) => D::MAY_IGNORE_CASE && is_respelled(claims, path, *digest),
        Found::Nothing => true,
        Found::Blocked(start) => leaves(start),
        Found::FolderOf(files) => files.iter().all(leaves),
        Found::Link(_) | Found::Other => false,
    };
    // Whatever stands in the place of a file that leaves is left alone.
    if is_free || claim.wanted.is_none() {
        Ok(None)
    } else {
        Err(destination.obstacle(path, &found))
    }
}

/// Whether the file at `path` is an owned one that leaves, seen under a name that differs only in case.
fn is_respelled(claims: &Claims<'_>, path: &str, digest: Sha256) -> bool {
    claims.iter().any(|(other, claim)| {
        claim.wanted.is_none() && claim.indexed == Some(digest) && other.eq_ignore_ascii_case(path)
    })
}

fn damage(claim: &Claim<'_>, held: Option<Sha256>) -> Option<Damage> {
    match held {
        None if claim.indexed.is_some() && claim.journaled.is_none() => Some(Damage::Deleted),
        None => None,
        Some(digest)
            if claim.indexed == held
                || claim.journaled.is_some_and(|known| known.contains(&digest)) =>
        {
            None
        }
        Some(_) => Some(Damage::Edited),
    }
}

fn repaired(name: &str, damage: Damage) -> Diagnostic {
    Diagnostic::warning(
        codes::TREE_EDITED,
        format!("repaired {name}, which was {damage}"),
    )
    .fix("make lasting changes in the source")
}

/// Returns an error for each tree that these writes may not enter: any below the prefix, and a unit's above it.
fn other_trees_entered<'p>(
    destination: &impl Destination,
    writes: impl Iterator<Item = &'p str>,
) -> Diagnostics {
    let prefix = destination.prefix();
    let paths: Vec<_> = writes.map(|path| below(prefix, path)).collect();
    let folders: BTreeSet<_> = paths.iter().flat_map(|path| folders_above(path)).collect();
    let mut problems = Vec::new();
    for folder in folders.into_iter().filter(|folder| *folder != prefix) {
        let Some(index) = destination.index_in(folder) else {
            continue;
        };
        let name = destination.show(folder);
        if let Err(fenced) = index.require_held_by(&name, None) {
            problems.push(fenced);
        } else if is_within(folder, prefix) {
            problems.push(Diagnostic::error(
                codes::TREE_OWNER,
                format!("{name} holds another target's tree"),
            ));
        }
    }
    problems
}

/// Returns the folders that hold `path`, from the root `""` down.
pub(crate) fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    [""].into_iter()
        .chain(path.match_indices('/').map(|(at, _)| &path[..at]))
}
