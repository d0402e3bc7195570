//! Compares a tree with what its folder holds, and decides what to change or why nothing may be.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use cap_std::fs::Dir;
use nyl_cache::{FileMemo, Sha256};
use nyl_compiler::diagnostic::distinct;
use nyl_compiler::place::below;
use nyl_compiler::tree::{INDEX, Index, Objects, TreeFile, takeover_notice};
use nyl_compiler::{Diagnostic, Diagnostics, Outcome, RenderedTree, codes};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::cursor::{Cursor, Found};
use super::{JOURNAL, Permission, STAGING};
use crate::project::io_problem;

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

pub(super) struct Plan<'t> {
    pub(super) rendered: &'t RenderedTree,
    pub(super) writes: Vec<(&'t str, &'t [u8])>,
    /// With whether the file is still there. Its folders go either way, if they are empty.
    pub(super) removals: Vec<(String, bool)>,
    pub(super) journal: Journal,
    pub(super) old_index: Option<Vec<u8>>,
    /// An earlier write left its journal or its staging folder.
    pub(super) unfinished: bool,
    pub(super) warnings: Diagnostics,
}

/// One target's part of the output folder.
struct Site<'s> {
    root: &'s Dir,
    shown: &'s Path,
    prefix: &'s str,
}

impl Site<'_> {
    fn name(&self, path: &str) -> String {
        self.shown.join(below(self.prefix, path)).display().to_string()
    }

    fn link(&self, link: &str) -> Diagnostic {
        Diagnostic::error(codes::TREE_LINK, format!("{} is a symbolic link", self.shown.join(link).display()))
    }

    fn in_the_way(&self, path: &str) -> Diagnostic {
        Diagnostic::error(
            codes::TREE_UNOWNED,
            format!("{} is in the way, and is not nyl's", self.shown.join(path).display()),
        )
    }

    fn read(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
        match Cursor::new(self.root).read(&below(self.prefix, path)).map_err(io_problem("read", self.name(path)))? {
            Ok(bytes) => Ok(Some(bytes)),
            Err(Found::Link(link)) => Err(self.link(&link)),
            Err(Found::Blocked(start)) => Err(self.in_the_way(&start)),
            Err(Found::Other) => Err(self.in_the_way(&below(self.prefix, path))),
            Err(_) => Ok(None),
        }
    }

    fn look(&self, paths: &[&str], memo: &FileMemo) -> Result<Vec<Found>, Diagnostic> {
        let chunks = paths.par_chunks(CHUNK).map(|chunk| {
            let mut cursor = Cursor::new(self.root);
            let look = |path: &&str| {
                cursor.look(&below(self.prefix, path), memo).map_err(|error| io_problem("read", self.name(path))(error))
            };
            chunk.iter().map(look).collect::<Result<Vec<_>, _>>()
        });
        Ok(chunks.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn journal(&self) -> Result<Option<Journal>, Diagnostic> {
        let parse = |bytes: Vec<u8>| {
            let journal =
                serde_json::from_slice::<Journal>(&bytes).ok().filter(|journal| journal.version == JOURNAL_VERSION);
            journal.filter(|journal| journal.files.keys().all(|path| Index::may_own(path))).ok_or_else(|| {
                Diagnostic::error(codes::INDEX, format!("{} cannot be read", self.name(JOURNAL)))
                    .fix("delete it, and pass --force")
            })
        };
        self.read(JOURNAL)?.map(parse).transpose()
    }

    /// Refuses to write inside the tree of an environment's unit, be it above this prefix or below it.
    fn require_unfenced(&self, writes: &[(&str, &[u8])]) -> Result<(), Diagnostic> {
        let paths: Vec<_> = writes.iter().map(|(path, _)| below(self.prefix, path)).collect();
        let folders = paths.iter().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]).chain([""]));
        BTreeSet::from_iter(folders).into_iter().filter(|folder| *folder != self.prefix).try_for_each(|prefix| {
            let other = Site { prefix, ..*self };
            let index = other.read(INDEX).ok().flatten().and_then(|bytes| Index::parse("", &bytes).ok());
            index.map_or(Ok(()), |index| index.require_held_by(&other.name(""), None))
        })
    }

    /// What changes in a tree that Nyl 0.5.9 wrote.
    fn takeover(&self, old: &Index, rendered: &RenderedTree) -> Result<Option<Diagnostic>, Diagnostic> {
        let (mut before, mut after) = (Objects::default(), Objects::default());
        for path in old.files.keys() {
            // What cannot be read is being repaired, which has its own warning.
            _ = self.read(path)?.map(|bytes| before.add(path, &bytes));
        }
        rendered.tree.files.iter().try_for_each(|file| after.add(&file.path, rendered.bytes(file)?))?;
        Ok(takeover_notice(&rendered.tree.target, &before.changes_to(after)))
    }
}

/// All that is known of one path.
#[derive(Clone, Copy, Default)]
struct Claim<'c> {
    indexed: Option<Sha256>,
    journaled: Option<&'c [Sha256]>,
    wanted: Option<usize>,
}

pub(super) fn plan<'t>(
    root: &Dir,
    shown: &Path,
    rendered: &'t RenderedTree,
    permission: Permission,
    memo: &FileMemo,
) -> Outcome<Plan<'t>> {
    let tree = &*rendered.tree;
    let site = Site { root, shown, prefix: &tree.published.prefix };
    let old_index = site.read(INDEX)?;
    let old = old_index.as_deref().map(|bytes| Index::parse(&site.name(INDEX), bytes)).transpose()?;
    if let Some(old) = &old {
        old.require_owner(&site.name(""), tree)?;
        if !permission.allow_empty {
            old.require_releases(tree)?;
        }
    }
    let journal = site.journal()?;
    let staging = site.look(&[STAGING], memo)?;
    let unfinished = journal.is_some() || staging != [Found::Nothing];
    let journal = journal.unwrap_or(Journal { version: JOURNAL_VERSION, files: BTreeMap::new() });

    let mut claims: BTreeMap<&str, Claim<'_>> = (tree.files.iter().enumerate())
        .map(|(at, file)| (&*file.path, Claim { wanted: Some(at), ..Claim::default() }))
        .collect();
    old.iter()
        .flat_map(|old| &old.files)
        .for_each(|(path, digest)| claims.entry(path).or_default().indexed = Some(*digest));
    journal.files.iter().for_each(|(path, digests)| claims.entry(path).or_default().journaled = Some(digests));
    let found = site.look(&claims.keys().copied().collect::<Vec<_>>(), memo)?;

    let mut plan = Plan {
        rendered,
        writes: Vec::new(),
        removals: Vec::new(),
        journal: journal.clone(),
        old_index,
        unfinished,
        warnings: Vec::new(),
    };
    let mut problems = Vec::new();
    for ((path, claim), found) in claims.iter().zip(found) {
        let wanted = claim.wanted.map(|at| &tree.files[at]);
        match judge(&site, &claims, path, found, wanted) {
            Ok((Some(damage), _)) if !permission.force => {
                problems.push(Diagnostic::error(codes::TREE_EDITED, format!("{} was {damage}", site.name(path))))
            }
            Ok((damage, held)) => {
                let repaired = damage.map(|damage| format!("repaired {}, which was {damage}", site.name(path)));
                plan.warnings.extend(repaired.map(|message| {
                    Diagnostic::warning(codes::TREE_EDITED, message).fix("make lasting changes in the source")
                }));
                plan.settle(path, held, wanted)?;
            }
            Err(problem) => problems.push(problem),
        }
    }
    if !problems.is_empty() {
        return Err(distinct(problems));
    }
    site.require_unfenced(&plan.writes)?;
    if let Some(old) = old.filter(|old| old.has_older_layout() && journal.files.is_empty()) {
        plan.warnings.extend(site.takeover(&old, rendered)?);
    }
    Ok(plan)
}

/// What the user did to an owned file, and the digest of the file that is there.
fn judge(
    site: &Site<'_>,
    claims: &BTreeMap<&str, Claim<'_>>,
    path: &str,
    found: Found,
    wanted: Option<&TreeFile>,
) -> Result<(Option<&'static str>, Option<Sha256>), Diagnostic> {
    let Claim { indexed, journaled, .. } = claims[path];
    let is_leaving = |claim: &Claim<'_>| claim.wanted.is_none();
    let deleted = (indexed.is_some() && journaled.is_none()).then_some("deleted");
    match found {
        Found::Link(link) => Err(site.link(&link)),
        Found::Blocked(start)
            if wanted.is_some()
                && !claims.iter().any(|(path, claim)| is_leaving(claim) && below(site.prefix, path) == start) =>
        {
            Err(site.in_the_way(&start))
        }
        Found::Other if wanted.is_some() => Err(site.in_the_way(&below(site.prefix, path))),
        Found::Nothing | Found::Blocked(_) | Found::Other => Ok((deleted, None)),
        Found::File(digest) if indexed.is_none() && journaled.is_none() => {
            // Where case does not count, this is an owned file under its new spelling.
            let is_twin = |(other, claim): (&&str, &Claim<'_>)| {
                is_leaving(claim) && claim.indexed == Some(digest) && other.eq_ignore_ascii_case(path)
            };
            if claims.iter().any(is_twin) { Ok((None, None)) } else { Err(site.in_the_way(&below(site.prefix, path))) }
        }
        Found::File(digest) => {
            let is_ours = indexed == Some(digest) || journaled.is_some_and(|digests| digests.contains(&digest));
            Ok(((!is_ours).then_some("edited"), Some(digest)))
        }
    }
}

impl<'t> Plan<'t> {
    fn settle(&mut self, path: &str, held: Option<Sha256>, wanted: Option<&'t TreeFile>) -> Result<(), Diagnostic> {
        match wanted {
            Some(file) if held == Some(file.packed.sha256) => return Ok(()),
            Some(file) => self.writes.push((&file.path, self.rendered.bytes(file)?)),
            None => self.removals.push((path.into(), held.is_some())),
        }
        let digests = self.journal.files.entry(path.into()).or_default();
        digests.extend(held.into_iter().chain(wanted.map(|file| file.packed.sha256)));
        Ok(())
    }
}
