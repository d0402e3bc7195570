//! Comparing a unit's render with its branch, for `plan --changes` and to find drift.

use std::collections::BTreeSet;
use std::sync::Arc;

use nyl_compiler::check::entry_for;
use nyl_compiler::db::Fact;
use nyl_compiler::db::Selection as FileSelection;
use nyl_compiler::db::place::Place;
use nyl_compiler::project::control::UnitTarget;
use nyl_compiler::target::{Index, RenderedTree};
use nyl_diagnostic::{Outcome, codes};
use nyl_environment::plan::{DriftCheck, Expectation, Job, RepairRisk};
use nyl_environment::state::Operation;
use nyl_environment::{Admitted, ReferenceTarget, Unit};
use nyl_gitops::Renderer;
use nyl_gitops::branch::{Head, Prefix};
use nyl_gitops::review::{Against, ObjectChange, Review, ReviewRequest, Selection, Verb};
use nyl_host::git::{Result, TreeEntry};
use nyl_yaml::{Map, Value};
use serde_json::json;

use super::{
    PublicationDriver, PublicationSpec, TeardownRecord, artifact, first, open_renderer, owner,
    place,
};
use crate::changes::{Action, PlannedHazard, ResourceChange, UnitChanges, some_of};
use crate::driver::{Driver, Forecast, JobContext, UnitSource, recorded};

/// The files that Argo CD reads in an Application's folder.
const MANIFEST_ENDINGS: [&str; 4] = [".yaml", ".yml", ".json", ".jsonnet"];

/// Returns the job without the variables that it admits. Only the wait of a teardown reads them, and a pipeline that
/// merely looks should not need the cluster's credentials.
pub(super) fn without_variables(job: &Job) -> Job {
    let mut job = job.clone();
    Arc::make_mut(&mut job.deployment).settings.env = Admitted::default();
    job
}

pub(super) fn forecast(context: &JobContext<'_>) -> Result<Forecast> {
    let job = &context.job;
    if job.operation == Operation::Teardown {
        return Ok(removal(&recorded(&job.deployment.traits.driver)?).into());
    }
    let spec: PublicationSpec = recorded(&job.deployment.spec)?;
    let (mut renderer, target) = open_renderer(context)?;
    let published = renderer.compiler.target(&target.name);
    let published = published
        .map_err(|problems| first(context, problems))?
        .published
        .clone();
    let branches = &renderer.world.branches;
    let head = branches.head(&branches.branch(&published)?)?;
    let damage = head.prefix(&published.prefix)?.damage();
    let changes = if spec.permission(job).force && !damage.is_empty() {
        // An edit may hold anything, so only an operator who asks for the repair is shown it.
        let shown = job
            .repairs
            .then(|| review(context, &mut renderer, &target.name).ok());
        let edits = Vec::from_iter(damage.into_iter().map(|problem| problem.message));
        match shown.flatten() {
            Some(review) => changes_of(&review),
            None => UnitChanges::unplanned(format!("it overwrites edits: {}", some_of(&edits))),
        }
    } else {
        changes_of(&review(context, &mut renderer, &target.name)?)
    };
    let mut expectation = Expectation::new(
        job,
        Map::new(),
        Map::from_iter([("tree".into(), artifact(&published))]),
    );
    let tree = ReferenceTarget::Artifact("tree".into());
    expectation.leave_open(&tree, &json!({"commit": true}));
    // A job with marks has no record, and would never be published as it is.
    let is_real = !job.deployment.traits.driver.is_null();
    let is_refused = changes.hazards.iter().any(|one| one.accepted.is_none());
    let failure = (is_real && !is_refused).then(|| PublicationDriver.prepare(context).err());
    Ok(Forecast {
        expectation: Some(expectation),
        failure: failure.flatten(),
        ..changes.into()
    })
}

/// Compares the unit's render with what it has published.
fn review(context: &JobContext<'_>, renderer: &mut Renderer, target: &str) -> Result<Review> {
    let request = ReviewRequest {
        against: Against::Published,
        owner: Some(owner(context)),
        selection: Selection::Everything,
        raw: false,
        show_secrets: false,
        repairs: context.job.repairs,
        is_of_fleet: false,
    };
    let reviewed = renderer.attempt(|renderer| renderer.review(&[target.into()], &request));
    let (mut reviews, _) = reviewed.map_err(|problems| first(context, problems))?;
    let mut review = reviews.remove(0);
    // An operator who names a commit means to go back to it.
    if context.shared.sources.is_named() {
        review
            .hazards
            .retain(|one| one.problem.code != codes::HAZARD_OLDER);
    }
    Ok(review)
}

fn changes_of(review: &Review) -> UnitChanges {
    let others = review.objects().filter(|one| one.change != Verb::Removed);
    let objects = review.deleted().into_iter().chain(others);
    let mut resources = Vec::from_iter(objects.map(object_change));
    resources.sort_by_key(|resource| resource.action);
    let mut hazards = vec![];
    for hazard in &review.hazards {
        let problem = &hazard.problem;
        hazards.push(PlannedHazard {
            code: problem.code.to_string(),
            message: problem.message.clone(),
            fix: problem.advice().into(),
            accepted: hazard.accepted.clone(),
            entry: entry_for(problem, &[&review.rendered.tree.target]),
        });
    }
    UnitChanges {
        resources,
        diffs: review.patches.iter().map(|one| one.text.clone()).collect(),
        hazards,
        ..UnitChanges::default()
    }
}

fn object_change(object: &ObjectChange) -> ResourceChange {
    ResourceChange {
        action: match object.change {
            Verb::Removed => Action::Destroy,
            Verb::Added => Action::Add,
            Verb::Changed => Action::Change,
            Verb::Moved => Action::Move,
        },
        address: object.title(),
        note: object
            .moved_from
            .as_ref()
            .map(|old| format!("moved from {old}")),
        attributes: vec![],
    }
}

/// Returns what a teardown removes.
fn removal(record: &TeardownRecord) -> UnitChanges {
    let workloads = record.catalog.workloads.iter();
    let mut addresses = Vec::from_iter(workloads.map(|one| format!("Application {one}")));
    addresses.push(format!("the tree {}", place(&artifact(&record.published))));
    let destroyed = |address| ResourceChange {
        action: Action::Destroy,
        address,
        note: None,
        attributes: vec![],
    };
    UnitChanges {
        resources: addresses.into_iter().map(destroyed).collect(),
        ..UnitChanges::default()
    }
}

/// The tree has drifted if it is gone or was edited, or if the deployed commit no longer renders to it.
pub(super) fn check_drift(context: &JobContext<'_>) -> Result<DriftCheck> {
    let record: TeardownRecord = recorded(&context.job.deployment.traits.driver)?;
    let (mut renderer, target) = open_renderer(context)?;
    let branches = &renderer.world.branches;
    let head = branches.head(&branches.branch(&record.published)?)?;
    let prefix = head.prefix(&record.published.prefix)?;
    let name = prefix.name("");
    let Some(index) = &prefix.index else {
        return Ok(DriftCheck::drifted(format!("{name} holds no tree")));
    };
    if !index.is_held_by(Some(&owner(context))) {
        return Ok(DriftCheck::drifted(format!(
            "{name} holds the tree of another owner"
        )));
    }
    let added = added_manifests(&head, &prefix, index)?;
    if !added.is_empty() {
        return Ok(DriftCheck::Drifted {
            summary: format!(
                "Argo CD also deploys {}, which only you can remove",
                some_of(&added)
            ),
            repair: RepairRisk::Grave,
        });
    }
    let edits = Vec::from_iter(prefix.damage().into_iter().map(|problem| problem.message));
    if !edits.is_empty() {
        return Ok(DriftCheck::drifted(some_of(&edits)));
    }
    let changes = changes_of(&review(context, &mut renderer, &target.name)?);
    if changes.is_empty() {
        return Ok(DriftCheck::Clean);
    }
    let objects = Vec::from_iter(changes.resources.iter().map(|one| one.address.clone()));
    Ok(DriftCheck::Drifted {
        summary: format!("{name} differs from the render in {}", some_of(&objects)),
        repair: if changes.destroys() {
            RepairRisk::Grave
        } else {
            RepairRisk::None
        },
    })
}

/// Returns the manifests that are not nyl's in a folder that an Application deploys.
fn added_manifests(head: &Head, prefix: &Prefix, index: &Index) -> Result<Vec<String>> {
    // Such a folder is a group's and then a Release's, or one of nyl's own.
    let folder_of = |path: &'_ str| Some(path[..path.match_indices('/').nth(1)?.0].to_owned());
    let deployed = BTreeSet::from_iter(index.files.keys().filter_map(|path| folder_of(path)));
    let mut added = vec![];
    for commit in head.commit.iter().copied() {
        for TreeEntry { path, .. } in head.mirror.files(commit, &prefix.path)? {
            let is_manifest = MANIFEST_ENDINGS.iter().any(|ending| path.ends_with(ending));
            let is_deployed = folder_of(&path).is_some_and(|folder| deployed.contains(&folder));
            if is_manifest && is_deployed && !prefix.owns(&path) {
                added.push(prefix.name(&path));
            }
        }
    }
    Ok(added)
}

/// Returns the files and folders of the repository that the unit's render reads, and those of `edited` that it would read.
pub(super) fn inputs(
    unit: &Unit,
    spec: &Value,
    origin: &UnitSource<'_>,
    edited: &[String],
) -> Outcome<Vec<String>> {
    let target = UnitTarget::new(
        origin.environment.as_str(),
        unit.name.as_str(),
        &spec["target"],
    );
    let names = [target.name.clone()];
    let render = |mut renderer: Renderer| {
        renderer.attempt(|renderer| Ok(renderer.compiler.trees(&names)?.0.remove(0)))
    };
    let committed = render(origin.sources.renderer(origin.tree, target.clone())?)?;
    let mut inputs = read_by(&committed, origin, edited);
    // A new group, or anything else that no committed file leads to, shows only in a render of the checkout.
    match origin.sources.checkout_renderer(target).and_then(render) {
        Ok(rendered) => inputs.extend(read_by(&rendered, origin, edited)),
        Err(problems) => {
            let labels = problems.iter().flat_map(|problem| &problem.labels);
            inputs.extend(labels.flat_map(|label| origin.tree.path(&label.span.file)));
        }
    }
    Ok(inputs)
}

fn read_by(rendered: &RenderedTree, origin: &UnitSource<'_>, edited: &[String]) -> Vec<String> {
    let mut read = Vec::from_iter(rendered.tree.inputs.keys().map(String::as_str));
    let mut found = Vec::new();
    for (fact, _) in rendered.trace.iter() {
        match fact {
            Fact::File(path) | Fact::Folder(path) | Fact::Values(path, _) => read.push(path),
            Fact::Selection(selection) if selection.folder.source.is_none() => {
                let Ok(folder) = origin.tree.path(&selection.folder.path) else {
                    continue;
                };
                let in_repository = FileSelection {
                    folder: Place::local(&folder),
                    rule: selection.rule.clone(),
                };
                found.extend(
                    edited
                        .iter()
                        .filter(|path| in_repository.may_find(path))
                        .cloned(),
                );
            }
            _ => {}
        }
    }
    let paths = read.into_iter().map(|path| origin.tree.path(path));
    paths.flatten().chain(found).collect()
}
