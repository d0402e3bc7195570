//! Where a render fans out over the cores. rayon inside a query would corrupt salsa's stack, so the slow queries are
//! run side by side from here, and the query that gathers them then finds them done.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use nyl_diagnostic::Outcome;
use rayon::prelude::*;

use super::Compiler;
use crate::db::world::Event;
use crate::db::{self, Database, PlaceKey, Scope, options};
use crate::project::{control, document, files, relevance};
use crate::release::{self, Forecast, ReleaseFile};
use crate::target::RenderedTree;

/// A Release whose bundle is still to be made.
struct PendingRelease<'e> {
    entry: &'e ReleaseFile,
    forecast: Forecast,
    /// A guess at how long its charts take.
    weight: u64,
}

/// Returns what `work` makes of each item, in their order. Each item goes to whichever core is free, and each core has a
/// clone of `shared`. It must not be called from a query.
pub fn side_by_side<S: Clone + Send, I: Sync, T: Send>(
    shared: &S,
    items: &[I],
    work: impl Fn(&S, &I) -> T + Sync,
) -> Vec<T> {
    let next = AtomicUsize::new(0);
    let workers = (0..rayon::current_num_threads().min(items.len()))
        .into_par_iter()
        .with_max_len(1);
    let shares = workers.map_with(shared.clone(), |shared, _| {
        let numbers = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(numbers.map_while(|at| Some((at, work(shared, items.get(at)?)))))
    });
    let mut results: Vec<_> = shares.flatten_iter().collect();
    results.sort_by_key(|(at, _)| *at);
    results.into_iter().map(|(_, result)| result).collect()
}

impl Compiler {
    /// Reads the project's files on all cores, for the questions that follow.
    pub fn discover(&self) {
        let files = control::yaml_files(self.db()).unwrap_or_default();
        files
            .par_iter()
            .with_min_len(16)
            .for_each_with(self.db.clone(), |db, selected| {
                if relevance::is_only_release(db, &selected.file) {
                    _ = files::bytes(db, &selected.file);
                } else if control::is_related(db, &selected.file) {
                    document::declarations(db, PlaceKey::new(db, selected.file.clone()));
                }
            });
    }

    /// Returns the tree of each target. The first is made alone, so that the others find what they share with it.
    pub(super) fn rendered_trees(&self, names: &[String]) -> Vec<Outcome<RenderedTree>> {
        let [first, others @ ..] = names else {
            return Vec::new();
        };
        let is_fleet = !others.is_empty();
        if is_fleet {
            self.world().report(Event::TargetsQueued(names.len()));
        }
        let _sharing = is_fleet.then(|| db::share(self.db()));
        let render = |compiler: &Self, name: &String| {
            let rendered = compiler.rendered_tree(name);
            if is_fleet {
                compiler.world().report(Event::TargetFinished);
            }
            rendered
        };
        let mut trees = vec![render(self, first)];
        trees.extend(side_by_side(self, others, render));
        trees
    }

    /// Makes the bundles of these Releases on all cores.
    pub(super) fn warm(&self, scope: &Scope, entries: &[&ReleaseFile]) {
        // A folder's build has no work to spread, and most take less time than starting the threads.
        if options(self.db()).expansion.kustomization.is_some() {
            return;
        }
        let world = self.world();
        world.report(Event::ReleasesQueued(entries.len()));
        let mut pending: Vec<_> = entries
            .par_iter()
            .map_with(self.db.clone(), |db, entry| {
                PendingRelease::new(db, scope, entry)
            })
            .collect();
        let sources: HashSet<_> = pending
            .iter()
            .flat_map(|release| release.forecast.sources.iter().cloned())
            .collect();
        world.prefetch(&Vec::from_iter(sources));

        // The slowest go first, each to whichever core is free, so that none is left to run alone at the end.
        pending.sort_by_key(|release| Reverse(release.weight));
        let started = AtomicUsize::new(0);
        side_by_side(&self.db, &pending, |db, release| {
            world.report(Event::ReleaseStarted {
                target: scope.target.clone(),
                file: release.entry.file.to_string(),
                number: started.fetch_add(1, Ordering::Relaxed) + 1,
                total: pending.len(),
            });
            release.make_bundle(db, scope);
            world.report(Event::ReleaseFinished);
        });
    }

    /// Renders again, on all cores, the charts of these Releases that were denied an API which the Releases define.
    pub(super) fn warm_denials(&self, scope: &Scope, entries: &[&ReleaseFile]) {
        let mut releases = Vec::new();
        for entry in entries {
            if let Ok(bundle) = &release::bundle(self.db(), scope, entry).value {
                releases.push((*entry, &**bundle));
            }
        }
        let denials = release::WrongDenial::all_in(&releases)
            .into_par_iter()
            .with_max_len(1);
        denials.for_each_with(self.db.clone(), |db, denial| {
            denial.matters(db);
        });
    }
}

impl<'e> PendingRelease<'e> {
    fn new(db: &Database, scope: &Scope, entry: &'e ReleaseFile) -> Self {
        let forecast = release::forecast(db, scope.clone(), entry.clone()).clone();
        let weight = forecast.calls.iter().map(|call| call.weight(db)).sum();
        Self {
            entry,
            forecast,
            weight,
        }
    }

    /// Renders the Release's charts side by side, and then its bundle.
    fn make_bundle(&self, db: &Database, scope: &Scope) {
        let entry = self.entry;
        (0..self.forecast.calls.len())
            .into_par_iter()
            .for_each_with(db.clone(), |db, at| {
                release::prepare(db, scope.clone(), entry.clone(), at);
            });
        release::bundle(db, scope, entry);
    }
}
