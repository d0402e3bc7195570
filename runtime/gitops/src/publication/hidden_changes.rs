//! How a checkout can differ from its commit although Git calls it clean.

use std::collections::{BTreeSet, HashSet};

use gix::index::entry::Flags;
use nyl_compiler::RenderedTree;
use nyl_compiler::db::Fact;
use nyl_compiler::db::place::{Place, below};
use rayon::prelude::*;

use crate::Renderer;

/// How many ignored files are named.
const NAMED: usize = 3;

/// Each reason, in words, why these trees may not be those of the checkout's commit.
pub(super) fn reasons(renderer: &Renderer, trees: &[RenderedTree]) -> Vec<String> {
    let project = renderer.project();
    let checkout = project
        .repository
        .as_ref()
        .filter(|_| project.commit.is_none());
    let Some(index) = checkout.and_then(|own| own.gix().try_index().ok()?) else {
        return vec![];
    };
    let mut reasons = vec![];
    // A Release that is only missing from a sparse checkout must not leave the branch.
    if index.entries().iter().any(|entry| {
        entry
            .flags
            .intersects(Flags::SKIP_WORKTREE | Flags::ASSUME_VALID)
    }) {
        reasons.push("Git does not watch some files here: see `git sparse-checkout list` and `git ls-files -v`".into());
    }
    let root = Place::local(&project.folder_in_repository());
    let is_ignored = |path: &String| {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let entries = || {
            project
                .files
                .listing(folder)
                .ok()
                .flatten()
                .unwrap_or_default()
        };
        index
            .entry_by_path((*root.join(path).path).into())
            .is_none()
            && entries()
                .iter()
                .any(|entry| entry.name == name && !entry.visible)
    };
    let ignored: Vec<_> = files_read(renderer, trees)
        .into_iter()
        .filter(is_ignored)
        .collect();
    reasons.extend(
        ignored
            .iter()
            .take(NAMED)
            .map(|path| format!("the render read {path}, which Git ignores")),
    );
    reasons.extend(
        (ignored.len() > NAMED)
            .then(|| format!("and {} more ignored files", ignored.len() - NAMED)),
    );
    reasons
}

pub(super) fn files_read(renderer: &Renderer, trees: &[RenderedTree]) -> BTreeSet<String> {
    let world = &renderer.world;
    let paths = |fact: &Fact| match fact {
        Fact::File(path) => vec![path.to_string()],
        Fact::Folder(chart) => {
            let files = world.project.files.digests(chart, &world.cache.inputs);
            files
                .into_iter()
                .flatten()
                .flatten()
                .map(|file| below(chart, &file.path))
                .collect()
        }
        _ => vec![],
    };
    let facts = trees.iter().flat_map(|tree| tree.trace.iter());
    let distinct: HashSet<_> = facts.map(|(fact, _)| fact).collect();
    distinct.into_par_iter().flat_map_iter(paths).collect()
}
