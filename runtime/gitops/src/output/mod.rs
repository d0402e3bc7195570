//! Writes trees into a folder. Only files that an index owns are replaced or removed, and nothing changes until every
//! tree is known to fit.

mod apply;
mod cursor;
mod plan;
mod site;
mod survey;

use std::path::Path;
use std::{fs, io};

use cap_std::fs::Dir;
use nyl_cache::FileMemo;
use nyl_compiler::RenderedTree;
use nyl_compiler::db::place::is_within;
use nyl_compiler::target::{Index, SourceState};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, gather};
use nyl_host::files::io_problem;
use rayon::iter::Either;
use rayon::prelude::*;

pub use survey::Survey;

/// These two exist only during a write, and after one that was killed.
const JOURNAL: &str = "_nyl/journal.json";
const STAGING: &str = "_nyl/staging";

#[derive(Clone, Copy, Debug, Default)]
pub struct Permission {
    /// Repair owned files that were edited or deleted.
    pub force: bool,
    /// Let a target lose its last Release.
    pub allow_empty: bool,
}

/// Returns its warnings. `surveys` are in the order of the trees, or left out. `source` is asked only once the folder has been looked at, so that the two can overlap.
pub fn write(
    folder: &Path,
    trees: &[RenderedTree],
    surveys: &[Option<Survey>],
    source: impl FnOnce() -> Result<SourceState, Diagnostic>,
    permission: Permission,
    memo: &FileMemo,
) -> Outcome<Diagnostics> {
    require_apart(trees)?;
    let failed = || io_problem("write to", folder.display());
    let turn = fs::create_dir_all(folder)
        .and_then(|()| fs::File::open(folder))
        .map_err(failed())?;
    turn.lock().map_err(io_problem("lock", folder.display()))?;
    let root = Dir::from_std_file(turn);

    let survey = |at: usize| surveys.get(at)?.as_ref();
    let plans = trees
        .par_iter()
        .enumerate()
        .map(|(at, tree)| plan::plan(&root, folder, tree, survey(at), permission, memo));
    let plans = gather(Vec::from_par_iter(plans))?;
    let source = source()?;
    let staged = stage_all(&root, &plans, &source).map_err(failed())?;
    staged
        .into_par_iter()
        .try_for_each(apply::Staged::commit)
        .map_err(failed())?;
    Ok(plans
        .iter()
        .flat_map(|plan| plan.warnings.clone())
        .collect())
}

/// Stages each plan that changes anything. If one fails, none stays staged.
fn stage_all<'p>(
    root: &Dir,
    plans: &'p [plan::Plan<'p>],
    source: &SourceState,
) -> io::Result<Vec<apply::Staged<'p>>> {
    let stage = |plan: &'p plan::Plan<'p>| {
        let is_current = plan.journal.files.is_empty()
            && !plan.unfinished
            && plan.indexed_source.as_ref() == Some(source);
        let index = || Index::of(&plan.rendered.tree, source).to_bytes();
        (!is_current).then(|| apply::stage(root, plan, &index()))
    };
    let (staged, errors): (Vec<_>, Vec<_>) = plans
        .par_iter()
        .filter_map(stage)
        .partition_map(|outcome| outcome.map_or_else(Either::Right, Either::Left));
    let Some(error) = errors.into_iter().next() else {
        return Ok(staged);
    };
    for one in staged {
        // The error that matters is the first.
        _ = one.discard();
    }
    Err(error)
}

/// Returns a file below a prefix of an output folder, which need not exist yet. It follows no link below the folder.
pub(crate) fn read(folder: &Path, prefix: &str, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
    let root = match Dir::open_ambient_dir(folder, cap_std::ambient_authority()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        root => root.map_err(io_problem("read", folder.display()))?,
    };
    let site = site::Site {
        root: &root,
        shown: folder,
        prefix,
        memo: &FileMemo::default(),
    };
    site.read(path)
}

/// Targets on different branches may have the same prefix, and then cannot share a folder.
fn require_apart(trees: &[RenderedTree]) -> Result<(), Diagnostic> {
    let pairs = trees
        .iter()
        .flat_map(|one| trees.iter().map(move |other| (&one.tree, &other.tree)));
    let mut nested = pairs.filter(|(one, other)| {
        one.target != other.target && is_within(&one.published.prefix, &other.published.prefix)
    });
    nested.next().map_or(Ok(()), |(one, other)| {
        let message = format!(
            "the targets `{}` and `{}` would overlap in one output folder",
            other.target, one.target
        );
        Err(Diagnostic::error(codes::PREFIX_OVERLAP, message)
            .fix("render each into a checkout of its own branch"))
    })
}
