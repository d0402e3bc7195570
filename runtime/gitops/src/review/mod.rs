//! How a target's render differs from what is published, or from the render of another commit.

mod baseline;
mod changes;
mod departed;
mod images;
mod patch;
mod substance;
mod upgrades;

use std::collections::BTreeSet;

use nyl_compiler::check::hazards::Hazard;
use nyl_compiler::check::{Acceptances, RenderedPolicies};
use nyl_compiler::compare::{Comparison, TreeView, is_in_catalog};
use nyl_compiler::target::{IndexOwner, SourceState};
use nyl_compiler::{Compiled, RenderedTree, side_by_side};
use nyl_diagnostic::{
    Diagnostic, Diagnostics, Outcome, codes, distinct, gather, gather_targets, of_targets,
    suggestion,
};
use nyl_yaml::Value;
use serde::Serialize;

use crate::baseline::Baseline as KeptValues;
use crate::mask::Masker;
use crate::quotes;
use crate::renderer::Renderer;

pub use baseline::{Against, Baseline, BaselineKind};
pub use changes::ObjectChange;
pub use images::ImageChange;
pub use nyl_compiler::compare::Verb;
pub use patch::FilePatch;
pub use substance::Substance;

/// What to compare, and how to show it.
#[derive(Clone, Debug)]
pub struct ReviewRequest {
    pub against: Against,
    /// The unit that would publish the trees, if a unit would.
    pub owner: Option<IndexOwner>,
    pub selection: Selection,
    /// Compare the bytes of files, and not the values of objects.
    pub raw: bool,
    pub show_secrets: bool,
    /// Whether files that were edited on the branch are compared as they are, and not refused.
    pub repairs: bool,
    /// Whether there may be several targets. Each path in the diff then starts with the name of its own.
    pub is_of_fleet: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    Everything,
    Catalog,
    /// Every Application but the catalog's, each with its objects.
    Workloads,
    /// These Applications, as `namespace/name`, each with its objects.
    Applications(Vec<String>),
}

/// How one target's render differs from its baseline. Its diffs are masked already.
pub struct Review {
    pub rendered: RenderedTree,
    pub source: SourceState,
    pub baseline: Baseline,
    /// Those of the whole tree, accepted or not.
    pub hazards: Vec<Hazard>,
    /// The catalog first, and then by name.
    pub applications: Vec<ApplicationChanges>,
    /// Together they are the unified diff.
    pub patches: Vec<FilePatch>,
}

/// The changes in what one Application deploys.
#[derive(Clone, Debug, Serialize)]
pub struct ApplicationChanges {
    /// `namespace/name`. `None` for a catalog that has no Application of its own.
    pub name: Option<String>,
    /// Its objects are the other Applications, and the AppProjects.
    pub catalog: bool,
    pub objects: Vec<ObjectChange>,
    pub images: Vec<ImageChange>,
}

impl Review {
    pub fn has_changes(&self) -> bool {
        !self.patches.is_empty() || !self.applications.is_empty()
    }

    pub fn objects(&self) -> impl Iterator<Item = &ObjectChange> {
        self.applications
            .iter()
            .flat_map(|application| &application.objects)
    }

    /// Returns what is removed, starting with what takes the most with it.
    pub fn deleted(&self) -> Vec<&ObjectChange> {
        let mut deleted: Vec<_> = self
            .objects()
            .filter(|object| object.change == Verb::Removed)
            .collect();
        deleted.sort_by_key(|object| object.gravity().unwrap_or(usize::MAX));
        deleted
    }
}

/// One target's review, with what must be joined with that of the others.
struct ReviewedTree {
    review: Review,
    warnings: Diagnostics,
    acceptances: Acceptances,
    /// The names of the Applications on either side.
    applications: BTreeSet<String>,
}

impl Renderer {
    /// Returns the review of each target. Each branch is fetched once.
    pub fn review(&self, targets: &[String], request: &ReviewRequest) -> Compiled<Vec<Review>> {
        let declared =
            gather(targets.iter().map(|name| self.compiler.target(name))).map_err(distinct)?;
        let branches = &self.world.branches;
        // Another commit is rendered first, because the checkout's render keeps its generated values.
        let of_source = match &request.against {
            Against::Published => None,
            Against::Source {
                revision,
                repository,
            } => Some(baseline::of_source(
                self,
                targets,
                revision,
                repository.as_deref(),
            )),
        };
        self.keep_values_of(match &of_source {
            None => KeptValues::Published(request.owner.clone()),
            Some(before) => {
                let rendered = before
                    .iter()
                    .flatten()
                    .filter_map(|before| before.rendered());
                KeptValues::Rendered(rendered.cloned().collect())
            }
        });
        let ((trees, mut warnings), source) = std::thread::scope(|scope| {
            // It needs nothing from the render. What the fetch finds is kept, and so is its error.
            if request.against == Against::Published {
                scope.spawn(|| {
                    for target in &declared {
                        _ = baseline::prefix(branches, &target.published);
                    }
                });
            }
            self.beside_status(None, |source| Ok((self.kept_trees(targets)?, source())))
        })?;
        self.require_rotated(&trees)?;
        let source = source?;
        let of_source = of_source.transpose()?;
        let policies = RenderedPolicies::of(&trees);
        let numbered = Vec::from_iter(trees.iter().enumerate());
        let outcomes = side_by_side(self, &numbered, |renderer, &(at, rendered)| {
            let of_source = of_source.as_ref().map(|all| &all[at]);
            renderer.review_tree(rendered, of_source, &source, &policies, request)
        });

        let mut reviews = Vec::new();
        let mut found = Vec::new();
        let mut known = BTreeSet::new();
        let mut acceptances = self.compiler.acceptances();
        for (name, reviewed) in targets.iter().zip(gather_targets(targets, outcomes)?) {
            reviews.push(reviewed.review);
            found.push((&**name, reviewed.warnings));
            known.extend(reviewed.applications);
            acceptances.merge(&reviewed.acceptances);
        }
        request.selection.require_among(&known)?;
        warnings.extend(of_targets(found));
        if request.is_of_fleet {
            let of_source = of_source.as_ref().and_then(|all| all.first());
            warnings.extend(self.departed_targets(&trees, of_source)?);
        }
        let names = Vec::from_iter(targets.iter().map(String::as_str));
        warnings.extend(self.compiler.unused_acceptances(&acceptances, &names));
        Ok((reviews, warnings))
    }

    /// Compares one tree with the render of another commit, or else with what is published.
    fn review_tree(
        &self,
        rendered: &RenderedTree,
        of_source: Option<&baseline::BaselineTree>,
        source: &SourceState,
        policies: &RenderedPolicies<'_>,
        request: &ReviewRequest,
    ) -> Outcome<ReviewedTree> {
        let target = &rendered.tree.target;
        let mut warnings = Vec::new();
        let published;
        let before = match of_source {
            Some(before) => before,
            None => {
                published =
                    baseline::published(self, &rendered.tree, source, request, &mut warnings)?;
                &published
            }
        };
        let comparison = self.compare(|after| before.view(after), rendered)?;
        let sides = [&comparison.before, &comparison.after].into_iter();
        let known = BTreeSet::from_iter(
            sides
                .flat_map(TreeView::applications)
                .map(|it| it.name.clone()),
        );
        let request = &ReviewRequest {
            selection: request.selection.with_full_names(&known)?,
            ..request.clone()
        };
        let folder = if request.is_of_fleet { target } else { "" };

        // Hazards stop the whole publication, so no selection narrows them.
        let mut acceptances = self.compiler.acceptances();
        let hazards = self.hazards(
            &comparison,
            &rendered.tree,
            before.index(),
            &before.findings,
            &mut acceptances,
        )?;

        let masker = self.masker_for(&comparison, rendered, before)?;
        let mut refused =
            self.compiler
                .refused_updates(&comparison, target, policies, &|quote| {
                    Ok(quotes::masked(&masker, &quote))
                })?;
        warnings.append(&mut refused.warnings);
        let (applications, mut patches) =
            changes::describe_all(&comparison, &hazards, &refused, request, &masker, folder);
        for object in applications.iter().flat_map(|changes| &changes.objects) {
            for why in &object.undecided {
                let message = format!("{} {}: cannot evaluate {why}", object.kind, object.name);
                warnings.push(
                    Diagnostic::warning(codes::CHANGE_UNCHECKED, message).about(&*object.path),
                );
            }
        }
        if request.raw {
            patches = patch::of_files(&comparison, request, &masker, folder)?;
        }
        if before.awaits_takeover() && comparison.takeover_notice(target).is_some() {
            let message =
                format!("Nyl 0.5.9 published `{target}`, so these changes need --accept-changes");
            warnings.push(
                Diagnostic::warning(codes::TREE_TAKEOVER, message)
                    .fix("if they are as intended, run `nyl publish-tree --accept-changes` once"),
            );
        }
        let review = Review {
            rendered: rendered.clone(),
            source: source.clone(),
            baseline: before.described.clone(),
            hazards,
            applications,
            patches,
        };
        Ok(ReviewedTree {
            review,
            warnings,
            acceptances,
            applications: known,
        })
    }

    /// Returns a masker that knows the secrets of both trees.
    fn masker_for(
        &self,
        comparison: &Comparison<'_>,
        rendered: &RenderedTree,
        before: &baseline::BaselineTree,
    ) -> Outcome<Masker> {
        let mut secrets = self.compiler.secrets_behind_any(&rendered.trace);
        before.add_former_secrets(self, &rendered.tree, &mut secrets);
        let mut masker = Masker::new(secrets);
        for rendered in [rendered].into_iter().chain(before.rendered()) {
            masker.add_tree(rendered)?;
        }
        for pair in &comparison.pairs {
            if let [Some(before), after] = pair.sides() {
                let file = comparison.before.bytes(&before.path)?;
                masker.add_published(&file.unwrap_or_default(), &before.value);
                masker.add_secret(
                    &before.value,
                    after.map_or(&Value::Null, |after| &after.value),
                );
            }
        }
        Ok(masker)
    }
}

/// Returns whether `name` is an Application's `namespace/name`, or its name alone.
fn is_called(application: &str, name: &str) -> bool {
    application == name
        || application
            .split_once('/')
            .is_some_and(|(_, bare)| bare == name)
}

impl Selection {
    /// Returns the selection with full names, and without those that are not among the `known`.
    fn with_full_names(&self, known: &BTreeSet<String>) -> Result<Self, Diagnostic> {
        let Self::Applications(names) = self else {
            return Ok(self.clone());
        };
        let mut full_names = Vec::new();
        for name in names {
            let mut meant = known.iter().filter(|known| is_called(known, name));
            full_names.extend(meant.next().cloned());
            if meant.next().is_some() {
                let message = format!("several Applications are named `{name}`");
                return Err(
                    Diagnostic::error(codes::USAGE, message).fix("write it as NAMESPACE/NAME")
                );
            }
        }
        Ok(Self::Applications(full_names))
    }

    /// Refuses a name that no target has. A misspelt one would pass for an Application without changes.
    fn require_among(&self, known: &BTreeSet<String>) -> Result<(), Diagnostic> {
        let Self::Applications(names) = self else {
            return Ok(());
        };
        match names
            .iter()
            .find(|name| !known.iter().any(|known| is_called(known, name)))
        {
            None => Ok(()),
            Some(name) => Err(Diagnostic::error(
                codes::USAGE,
                format!("neither side has an Application `{name}`"),
            )
            .fix(suggestion(name, known.iter().map(String::as_str)))),
        }
    }

    fn includes(&self, side: &TreeView<'_>, path: &str) -> bool {
        // An Application's own file is in the catalog, and counts with its objects too.
        let mut involved = [side.application_of(path), side.defined_by(path)]
            .into_iter()
            .flatten();
        match self {
            Self::Everything => true,
            Self::Catalog => is_in_catalog(path),
            Self::Workloads => involved.any(|application| !application.is_catalog()),
            Self::Applications(names) => {
                involved.any(|application| names.contains(&application.name))
            }
        }
    }
}
