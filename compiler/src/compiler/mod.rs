//! The front door: every question that the runtime and the command line ask of a project.

mod catalog;
mod charts;
mod checks;
mod explanations;
mod parallel;
mod redaction;

use std::collections::BTreeSet;
use std::sync::Arc;

use nyl_cache::{Digest, Sha256};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, distinct};

use crate::answers::{ANSWERS, answer};
use crate::check::Acceptances;
use crate::db::place::Place;
use crate::db::world::World;
use crate::db::{
    self, Database, Db, EventListener, Fact, Options, Scope, ScopeKey, Tracer, Watched,
};
use crate::project::control::{self, GitRepository, Kind, Overview, Reference, Target};
use crate::project::{settings, source_locks};
use crate::release;
use crate::target::{self, Placed, Reach, RenderedFile, RenderedTree, Rendering, Scopes};

pub use parallel::side_by_side;

/// A result with its warnings, or errors with the warnings that were found on the way.
pub type Compiled<T> = Outcome<(T, Diagnostics)>;

/// The query database of one project, under one set of options. It lives for a command or a whole watch, and remembers
/// what it has computed. A clone shares the database, and is how another thread asks it.
#[derive(Clone)]
pub struct Compiler {
    db: Database,
}

impl Compiler {
    pub fn new(world: Arc<dyn World>, options: Options) -> Self {
        Self::with_listener(world, options, None)
    }

    /// Returns a compiler that tells `listener` of salsa's events, from which tests learn which queries ran.
    pub(crate) fn with_listener(
        world: Arc<dyn World>,
        options: Options,
        listener: Option<EventListener>,
    ) -> Self {
        Self {
            db: Database::new(world, options, ANSWERS, listener),
        }
    }

    /// Returns the database, for the crates that add queries to it.
    pub fn db(&self) -> &dyn Db {
        &self.db
    }

    /// Makes the next question look again at whatever may have changed. It waits until every clone is gone.
    pub fn refresh(&mut self, may_have_changed: impl Fn(&Watched) -> bool) {
        db::refresh(&mut self.db, may_have_changed);
    }

    /// Unwinds whatever the clones are asking, up to their [`unless_cancelled`]. It waits until they are gone.
    pub fn cancel(&mut self) {
        self.db.trigger_cancellation();
    }

    /// Returns everything outside that a query has looked at.
    pub fn watched(&self) -> Vec<Watched> {
        db::watched(self.db())
    }

    /// Returns every resource that could be found, whether or not it is sound.
    pub fn inventory(&self) -> &control::Inventory {
        control::inventory(self.db())
    }

    /// Returns what Clusters and targets have unless they say otherwise.
    pub fn defaults(&self) -> &control::Defaults {
        control::project_defaults(self.db())
    }

    /// Returns every target in the order of their names, once the control resources are sound.
    pub fn targets(&self) -> Outcome<&[Target]> {
        control::checked_targets(self.db())
            .as_deref()
            .map_err(Clone::clone)
    }

    /// Returns the target of this name, once the control resources are sound.
    pub fn target(&self, name: &str) -> Outcome<&Target> {
        control::checked_target(self.db(), name)
    }

    /// Returns a table of the control resources of a kind, or of the one with this name.
    pub fn overview(&self, kind: Kind, name: Option<&str>) -> Outcome<Overview> {
        control::overview(self.db(), kind, name)
    }

    /// Returns every locked commit, or those of one group.
    pub fn source_locks(&self, group: Option<&str>) -> Outcome<Vec<source_locks::SourceLock>> {
        source_locks::find(self.db(), group)
    }

    /// Returns the repository that a field names or holds.
    pub fn repository(
        &self,
        inline: Option<&GitRepository>,
        named: Option<&Reference>,
    ) -> Outcome<Option<GitRepository>> {
        Tracer::new(self.db(), Scope::default()).repository(inline, named)
    }

    /// Returns the kubeconfig context of a Cluster.
    pub fn live_context(&self, cluster: &str) -> Option<String> {
        control::live_context(self.db(), cluster)
    }

    /// Checks everything that can be checked in a project, and returns the tree of each target.
    pub fn validate(&self) -> Compiled<Vec<RenderedTree>> {
        let mut names = Vec::new();
        let mut skipped = Vec::new();
        for target in self.targets()? {
            let name = &target.control.name;
            if target.reads_units() {
                let message = format!("the target `{name}` reads units, and was not rendered");
                skipped.push(
                    Diagnostic::info(codes::INPUT, message)
                        .fix("`nyl plan` renders it, once those units have receipts"),
                );
            } else {
                names.push(name.to_string());
            }
        }
        let mut acceptances = self.acceptances();
        let (trees, of_trees) = self
            .accepted_trees(&names, &mut acceptances)
            .unwrap_or_else(|problems| (Vec::new(), problems));
        let of_settings = acceptances.filter(settings::check_search_paths(self.db()), None);
        let of_unused =
            acceptances.filter([skipped, control::check_unused(self.db())].concat(), None);
        let of_branches = control::branch_clashes(self.db(), self.targets()?);
        let mut diagnostics = [of_settings, of_trees, of_unused, of_branches].concat();
        // An entry may be meant for a warning of a target that was not rendered.
        let targets = self.target_names();
        let has_units = !self.inventory().orchestration.is_empty();
        if trees.len() == targets.len() {
            let unused = acceptances.unused_in_project(&targets, has_units);
            diagnostics.extend(self.acceptances().filter(unused, None));
        }
        self.conclude(trees, diagnostics)
    }

    /// Returns the trees of these targets, or everything that is wrong with any of them.
    pub fn trees(&self, names: &[String]) -> Compiled<Vec<RenderedTree>> {
        let (trees, diagnostics) = self.accepted_trees(names, &mut self.acceptances())?;
        self.conclude(trees, diagnostics)
    }

    /// Returns the trees of targets whatever warnings and refusals they have, for a commit that is only compared with.
    pub fn past_trees(&self, names: &[String]) -> Outcome<Vec<RenderedTree>> {
        nyl_diagnostic::gather(names.iter().map(|name| self.target(name))).map_err(distinct)?;
        nyl_diagnostic::gather_targets(names, self.rendered_trees(names))
            .map_err(|problems| self.redacted(problems))
    }

    /// Returns the trees that could be made, with every problem that is not accepted.
    fn accepted_trees(
        &self,
        names: &[String],
        acceptances: &mut Acceptances,
    ) -> Compiled<Vec<RenderedTree>> {
        nyl_diagnostic::gather(names.iter().map(|name| self.target(name))).map_err(distinct)?;
        let mut trees = Vec::new();
        let mut found = Vec::new();
        for (name, rendered) in names.iter().zip(self.rendered_trees(names)) {
            let problems = match rendered {
                Ok(rendered) => trees.push_mut(rendered).tree.warnings.clone(),
                Err(problems) => problems,
            };
            found.push((&**name, acceptances.filter(problems, Some(name))));
        }
        let mut diagnostics = nyl_diagnostic::of_targets(found);
        let rendered: Vec<_> = trees.iter().map(|rendered| &*rendered.tree).collect();
        let clashes = target::clashes(self.db(), self.targets()?, &rendered);
        diagnostics.extend(acceptances.filter(clashes, None));
        let ungrouped = control::ungrouped_releases(self.db()).clone();
        diagnostics.extend(acceptances.filter(ungrouped, None));
        let renderings = Vec::from_iter(trees.iter().map(|rendered| {
            let releases = rendered.tree.releases.iter();
            Rendering {
                target: &rendered.tree.target,
                is_whole: true,
                trace: &rendered.trace,
                releases: releases
                    .map(|it| (&it.entry, &*it.values_patterns))
                    .collect(),
            }
        }));
        diagnostics.extend(self.unread_values(&renderings, acceptances));
        Ok((trees, diagnostics))
    }

    /// Returns an error for each values file that is probably misspelt, unless it is accepted.
    fn unread_values(
        &self,
        rendered: &[Rendering<'_>],
        acceptances: &mut Acceptances,
    ) -> Diagnostics {
        // A render without a target must not search the project.
        if rendered.is_empty() {
            return Vec::new();
        }
        let is_accepted = |file: &Place| {
            acceptances
                .clone()
                .covers(codes::VALUES_UNREAD, &file.to_string(), None)
        };
        let targets = self.targets().unwrap_or_default();
        let found = target::unread_values(self.db(), targets, rendered, is_accepted);
        acceptances.filter(found, None)
    }

    fn rendered_tree(&self, name: &str) -> Outcome<RenderedTree> {
        let traced = self.tree(Scope::target(name));
        Ok(RenderedTree {
            tree: traced.value.clone()?,
            trace: traced.trace.clone(),
            world: self.world().clone(),
        })
    }

    /// Returns a digest of all that a tree was made from, apart from the tools and its baseline. It is the same on every machine. It is
    /// unkeyed, and so is only for renders that admit no secret.
    pub fn content_digest(&self, rendered: &RenderedTree) -> String {
        let scope = Scope::target(&rendered.tree.target);
        let facts = rendered
            .trace
            .iter()
            .map(|(fact, _)| fact)
            .filter(|fact| **fact != Fact::HelmVersion && !fact.is_of_baseline());
        let mut answers = BTreeSet::new();
        for fact in facts {
            let unkeyed = answer(self.db(), &scope, fact, |digest| digest);
            answers.insert(Digest::of_value(&(fact, unkeyed)).0);
        }
        format!(
            "sha256:{}",
            Sha256::of(Vec::from_iter(answers).as_flattened())
        )
    }

    /// Returns a target's stored tree if it still holds. Otherwise it makes the bundles on all cores, and assembles them.
    fn tree(&self, scope: Scope) -> &target::TracedTree {
        let db = self.db();
        let key = ScopeKey::new(db, scope.clone());
        if let Some(stored) = target::recall_tree(db, key) {
            return stored;
        }
        self.world()
            .prefetch(&source_locks::locked_sources(db, &scope));
        let groups = &target::find_groups(db, scope.clone(), Reach::Everywhere).value;
        let entries: Vec<_> = groups.entries().map(|(_, entry)| entry).collect();
        self.warm(&scope, &entries);
        self.warm_denials(&scope, &entries);
        target::compute_tree(db, key)
    }

    /// Renders one file and its includes, with a target's values if one is named.
    pub fn file(&self, path: &str, target: Option<&str>) -> Compiled<RenderedFile> {
        let target = target.map(|name| self.target(name)).transpose()?;
        let scope =
            target.map_or_else(Scope::default, |target| Scope::target(&target.control.name));
        let entry = target::entry_for(self.db(), &scope, Place::local(path));
        self.warm(&scope, &[&entry]);
        let traced = release::bundle(self.db(), &scope, &entry);
        let bundle = match &traced.value {
            Ok(bundle) => bundle.clone(),
            Err(problems) => return Err(self.redacted(problems.clone())),
        };
        let destination = bundle
            .release
            .as_ref()
            .map_or("", |(release, _)| &release.metadata.namespace);
        let listed = target.map_or(&[][..], |target| {
            &target.cluster.spec.kubernetes.cluster_scoped_kinds
        });
        let scopes = Scopes::new(&bundle.cluster_scoped_kinds, listed);
        let placed = bundle.objects.iter().map(|object| Placed {
            object,
            namespace: scopes.namespace_of(&object.identity, destination),
        });
        let mut diagnostics = [&bundle.warnings[..], &bundle.unkept_warnings].concat();
        // Kustomize has refused what it takes for a repeat, and prints two versions of one object.
        let kept = match db::options(self.db()).expansion.kustomization {
            Some(_) => placed.collect(),
            None => {
                let tracer = &mut Tracer::new(self.db(), scope);
                target::distinct_objects(tracer, &entry, placed, &mut diagnostics)
            }
        };
        let kept = kept
            .iter()
            .filter_map(|placed| bundle.objects.element_offset(placed.object))
            .collect();
        let name = target.map(|target| &*target.control.name);
        let mut acceptances = self.acceptances();
        let mut diagnostics = acceptances.filter(diagnostics, name);
        let rendering = name.map(|target| Rendering {
            target,
            is_whole: false,
            trace: &traced.trace,
            releases: vec![(&entry, &bundle.values_patterns)],
        });
        diagnostics.extend(self.unread_values(rendering.as_slice(), &mut acceptances));
        self.conclude(
            RenderedFile {
                entry,
                bundle: bundle.clone(),
                trace: traced.trace.clone(),
                kept,
                world: self.world().clone(),
            },
            diagnostics,
        )
    }

    fn world(&self) -> &Arc<dyn World> {
        db::world(self.db())
    }

    /// Returns `value` with its warnings, or all the diagnostics if one is an error. Either way they hold no secret.
    fn conclude<T>(&self, value: T, diagnostics: Diagnostics) -> Compiled<T> {
        let diagnostics = self.redacted(distinct(diagnostics));
        if diagnostics.iter().any(Diagnostic::is_error) {
            Err(diagnostics)
        } else {
            Ok((value, diagnostics))
        }
    }
}

/// Runs `work`, and returns `None` if [`Compiler::cancel`] ended it. The queries that it had finished are kept.
pub fn unless_cancelled<T>(work: impl FnOnce() -> T) -> Option<T> {
    salsa::Cancelled::catch(std::panic::AssertUnwindSafe(work)).ok()
}
