//! Compares a tree with what its folder holds, and decides what to change or why nothing may be.

use std::path::Path;

use cap_std::fs::Dir;
use nyl_cache::FileMemo;
use nyl_compiler::RenderedTree;
use nyl_compiler::compare::is_in_catalog;
use nyl_compiler::target::{INDEX, Index, SourceState};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome};
use rayon::prelude::*;

use super::site::{CHUNK, Journal, Site};
use super::{Permission, STAGING, Survey};
use crate::ownership::{self, Destination, FileChange, Found};

pub(super) struct Write<'t> {
    pub(super) path: &'t str,
    pub(super) bytes: &'t [u8],
    /// An older version is there.
    pub(super) replaces: bool,
}

pub(super) struct Plan<'t> {
    pub(super) rendered: &'t RenderedTree,
    pub(super) writes: Vec<Write<'t>>,
    /// With whether the file is still there. Its folders go either way, if they are empty.
    pub(super) removals: Vec<(String, bool)>,
    pub(super) journal: Journal,
    /// The source that the folder's index names, if that index is otherwise the tree's own.
    pub(super) indexed_source: Option<SourceState>,
    /// An earlier write left its journal or its staging folder.
    pub(super) unfinished: bool,
    pub(super) warnings: Diagnostics,
}

pub(super) fn plan<'t>(
    root: &Dir,
    shown: &Path,
    rendered: &'t RenderedTree,
    survey: Option<&Survey>,
    permission: Permission,
    memo: &FileMemo,
) -> Outcome<Plan<'t>> {
    let tree = &*rendered.tree;
    let site = Site {
        root,
        shown,
        prefix: &tree.published.prefix,
        memo,
    };
    let old_index = site.read(INDEX)?;
    let survey = survey.filter(|survey| old_index.as_ref() == Some(&survey.bytes));
    let unsurveyed = old_index.as_deref().filter(|_| survey.is_none());
    let parsed = unsurveyed
        .map(|bytes| Index::parse(&site.name(INDEX), bytes))
        .transpose()?;
    let old = survey.map(|survey| &survey.index).or(parsed.as_ref());
    if let Some(old) = old {
        old.require_owner(&site.name(""), tree)?;
        if !permission.allow_empty {
            old.require_releases(tree)?;
        }
    }
    let journal = site.journal()?;
    let staging = site.look(&[STAGING])?;
    let unfinished = journal.is_some() || staging != [Found::Nothing];
    let journal = journal.unwrap_or_default();

    let wanted = tree
        .files
        .iter()
        .map(|file| (&*file.path, file.packed.sha256));
    // Whatever is to change is looked at now, under the lock. An edit of any other file since the survey is not lost,
    // because the next render finds it.
    let is_intact =
        |path: &str| !unfinished && survey.is_some_and(|survey| !survey.doubtful.contains(path));
    let mut claims = ownership::claims(old, wanted, is_intact);
    for (path, digests) in &journal.files {
        claims.entry(path).or_default().journaled = Some(digests);
    }
    let (changes, warnings) = ownership::decide(&site, &claims, permission.force)?;

    let mut plan = Plan {
        rendered,
        writes: Vec::new(),
        removals: Vec::new(),
        journal: journal.clone(),
        indexed_source: old.filter(|old| old.describes(tree)).map(Index::source),
        unfinished,
        warnings,
    };
    // Reading the packs is most of the work of planning a new tree. What fails here fails again below.
    changes.par_iter().with_min_len(CHUNK).for_each(|change| {
        _ = tree.file(change.path).map(|file| rendered.bytes(file));
    });
    for change in changes {
        plan.add(&change)?;
    }
    let touches_catalog = plan.removals.iter().any(|(path, _)| is_in_catalog(path));
    if let Some(old) = old.filter(|_| touches_catalog && journal.files.is_empty()) {
        plan.warnings.extend(site.consequences(old, rendered)?);
    }
    Ok(plan)
}

impl Plan<'_> {
    fn add(&mut self, change: &FileChange<'_>) -> Result<(), Diagnostic> {
        let is_there = change.held.is_some();
        match self.rendered.tree.file(change.path) {
            Some(file) => self.writes.push(Write {
                path: &file.path,
                bytes: self.rendered.bytes(file)?,
                replaces: is_there,
            }),
            None => self.removals.push((change.path.into(), is_there)),
        }
        let digests = self.journal.files.entry(change.path.into()).or_default();
        digests.extend(change.held.into_iter().chain(change.wanted));
        Ok(())
    }
}
