//! A DeploymentTarget's tree on its branch, with other units' outputs as its inputs.

mod catalog;
mod clashes;
mod key;
mod look;
mod teardown;
mod wait;

use catalog::Catalog;
use nyl_compiler::project::control::{DeploymentTarget, PUBLICATION, Published, UnitTarget};
use nyl_compiler::target::{Index, IndexOwner};
use nyl_diagnostic::{Code, Diagnostic, Diagnostics, Outcome, codes, without_credentials};
use nyl_environment::plan::{DriftCheck, Job};
use nyl_environment::state::{Deployment, Operation, UnitTraits, Wait};
use nyl_environment::{Period, Unit};
use nyl_gitops::Renderer;
use nyl_gitops::publication::{Permission, Publication, PublishRequest};
use nyl_host::git::Result;
use nyl_yaml::{Map, Value};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Driver, Forecast, JobContext, JobFailure, JobSuccess, PreparedJob, RunContext, SourceResolver,
    UnitSource, recorded,
};

/// The driver of the kind `KubernetesPublication`.
pub struct PublicationDriver;

/// The fields of a KubernetesPublication unit.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct PublicationSpec {
    target: PublicationTarget,
    #[serde(default)]
    teardown_wait: TeardownWait,
    #[serde(default)]
    force: bool,
    #[serde(default)]
    allow_empty: bool,
    #[serde(default)]
    accept_changes: bool,
}

/// The field `target`, as the compiler has rewritten it.
#[derive(Deserialize)]
struct PublicationTarget {
    inline: Option<DeploymentTarget>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct TeardownWait {
    strategy: WaitStrategy,
    duration: Option<Period>,
}

/// How a teardown learns that Argo CD has removed the workloads.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum WaitStrategy {
    #[default]
    Manual,
    Delay,
    Observe,
}

/// What a publication's teardown needs, since it renders nothing. It is stored in the unit's desired document.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct TeardownRecord {
    published: Published,
    /// The `live.context` of the Cluster that Argo CD runs on.
    context: Option<String>,
    /// The name of that Cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    argo_cluster: Option<String>,
    /// The build of nyl that made the digest in the unit's execution key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keyed_by: Option<String>,
    #[serde(flatten)]
    catalog: Catalog,
}

impl PublicationSpec {
    fn permission(&self, job: &Job) -> Permission {
        Permission {
            force: self.force || job.repairs,
            allow_empty: self.allow_empty,
            accept_changes: self.accept_changes,
        }
    }
}

impl Driver for PublicationDriver {
    fn kind(&self) -> &'static str {
        PUBLICATION
    }

    fn artifacts(&self) -> &'static [&'static str] {
        &["tree"]
    }

    fn describe(&self, unit: &Unit, spec: &Value) -> Outcome<UnitTraits> {
        let PublicationSpec {
            target,
            teardown_wait: wait,
            ..
        } = unit.decode(spec)?;
        let env = &unit.settings.env;
        let has_kubeconfig =
            env.passes(wait::KUBECONFIG) || env.secrets.contains_key(wait::KUBECONFIG);
        let (path, rule) = match target
            .inline
            .as_ref()
            .map(nyl_compiler::project::control::Spec::check)
        {
            Some(Err((path, rule))) => (path.replacen("spec", "spec.target.inline", 1), rule),
            _ if (wait.strategy == WaitStrategy::Delay) != wait.duration.is_some() => (
                "spec.teardownWait".into(),
                "the strategy `delay` needs a `duration`, and no other takes one",
            ),
            _ if wait.strategy == WaitStrategy::Observe && !has_kubeconfig => (
                "spec.teardownWait.strategy".into(),
                "`observe` needs KUBECONFIG in `env.passthrough`",
            ),
            _ if !unit.settings.outputs.is_empty() => (
                "spec.outputs".into(),
                "a KubernetesPublication has no outputs; refer to its artifact `tree`",
            ),
            _ => {
                return Ok(UnitTraits {
                    tears_down: true,
                    converges: true,
                    ..UnitTraits::default()
                });
            }
        };
        Err(Diagnostic::error(codes::FIELD_INVALID, rule)
            .at(unit.span(&path))
            .into())
    }

    fn inspects_heavily(&self) -> bool {
        true
    }

    fn inspect(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        traits: &mut UnitTraits,
    ) -> Outcome<()> {
        let strategy = unit.decode::<PublicationSpec>(spec)?.teardown_wait.strategy;
        let target = UnitTarget::new(
            origin.environment.as_str(),
            unit.name.as_str(),
            &spec["target"],
        );
        let name = target.name.clone();
        let mut renderer = origin.sources.renderer(origin.tree, target.clone())?;
        let inspected = renderer.attempt(|renderer| inspect_tree(renderer, &name, strategy));
        let InspectedTree {
            digest,
            unready,
            mut record,
            is_settled,
        } = inspected.map_err(errors)?;
        let deployed = origin.state.deployment(&unit.name);
        let deployed = deployed.filter(|deployed| is_settled && deployed.spec == *spec);
        match deployed.filter(|deployed| key::is_outdated_only(deployed, &digest, origin, target)) {
            Some(deployed) => traits.content.clone_from(&deployed.traits.content),
            None => {
                traits.content = digest;
                record.keyed_by = Some(origin.sources.build().into());
            }
        }
        traits.unready = unready;
        traits
            .scopes
            .insert(format!("the tree {}", place(&artifact(&record.published))));
        traits.driver = json!(record);
        Ok(())
    }

    fn require_sources(&self, _: &Deployment, _: &SourceResolver) -> Result<()> {
        Ok(())
    }

    fn prepare<'c>(&self, context: &'c JobContext<'_>) -> Result<Box<dyn PreparedJob + 'c>> {
        let deployment = &context.job.deployment;
        let spec: PublicationSpec = recorded(&deployment.spec)?;
        let record: TeardownRecord = recorded(&deployment.traits.driver)?;
        if context.job.operation == Operation::Teardown {
            return Ok(Box::new(teardown::PreparedTeardown::prepare(
                context, spec, record,
            )?));
        }
        let (renderer, target) = open_renderer(context)?;
        let name = target.name.clone();
        let mut publish = PreparedPublication {
            context,
            renderer,
            name,
            permission: spec.permission(&context.job),
            published: record.published.clone(),
        };
        publish.require_same_place()?;
        publish.require_own_tree()?;
        let dry_run = match publish.attempt(true) {
            Err(problem)
                if problem.code == codes::HAZARD_OLDER && context.shared.sources.is_named() =>
            {
                publish.accept_rollback(target)?;
                publish.attempt(true)
            }
            dry_run => dry_run,
        };
        let dry_run = dry_run?;
        publish.require_own_applications(&record, &dry_run)?;
        for warning in &dry_run.warnings {
            // A plan lists the edits that would be overwritten, and repairs none.
            if !(context.is_read_only && warning.code == codes::TREE_EDITED) {
                context.shared.console.notice(warning);
            }
        }
        Ok(Box::new(publish))
    }

    fn forecast(&self, shared: &RunContext<'_>, job: &Job) -> Result<Forecast> {
        JobContext::looking(shared, look::without_variables(job), look::forecast)
    }

    fn takes_marks(&self) -> bool {
        true
    }

    fn check_drift(&self, shared: &RunContext<'_>, job: &Job) -> Result<DriftCheck> {
        JobContext::looking(shared, look::without_variables(job), look::check_drift)
    }

    fn files_among<'p>(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        paths: &'p [String],
    ) -> Outcome<Vec<&'p String>> {
        Ok(super::paths_within(
            paths,
            &look::inputs(unit, spec, origin, paths)?,
        ))
    }

    fn wait(&self, context: &JobContext<'_>, wait: &Wait) -> std::result::Result<String, String> {
        wait::wait(context, wait).unwrap_or_else(|problem| {
            Err([vec![problem.message], problem.notes].concat().join(": "))
        })
    }
}

/// Returns a renderer for a job's commit, and the target that it is to render.
fn open_renderer(context: &JobContext<'_>) -> Result<(Renderer, UnitTarget)> {
    let job = &context.job;
    let environment = context.shared.environment.as_str();
    let target = UnitTarget::new(
        environment,
        job.unit.as_str(),
        &job.deployment.spec["target"],
    );
    let sources = context.shared.sources;
    let renderer = sources.renderer(&*context.source()?, target.clone());
    Ok((
        renderer.map_err(|problems| first(context, problems))?,
        target,
    ))
}

/// What a render of the unit's target shows.
struct InspectedTree {
    digest: String,
    /// The reasons why a teardown could leave resources behind.
    unready: Vec<String>,
    record: TeardownRecord,
    /// Whether the commit settles all that the render read.
    is_settled: bool,
}

fn inspect_tree(renderer: &Renderer, name: &str, strategy: WaitStrategy) -> Outcome<InspectedTree> {
    let compiler = &renderer.compiler;
    let rendered = compiler.trees(&[name.into()])?.0.remove(0);
    let target = compiler.target(name)?;
    renderer.world.branches.branch(&target.published)?;
    let mut files = vec![];
    for file in &rendered.tree.files {
        files.push((&*file.path, rendered.bytes(file)?));
    }
    let (catalog, unready) = Catalog::survey(files, strategy);
    Ok(InspectedTree {
        digest: compiler.content_digest(&rendered),
        unready,
        is_settled: key::is_settled(&rendered),
        record: TeardownRecord {
            keyed_by: None,
            published: target.published.clone(),
            context: compiler.live_context(&target.argo.cluster),
            argo_cluster: Some(target.argo.cluster.to_string()),
            catalog,
        },
    })
}

/// A publication whose dry run has succeeded.
struct PreparedPublication<'c, 'r> {
    context: &'c JobContext<'r>,
    renderer: Renderer,
    name: String,
    permission: Permission,
    published: Published,
}

impl PreparedPublication<'_, '_> {
    /// Refuses to publish at another place than before, where the old tree would stay deployed with no unit to tear it
    /// down. A renamed repository is fine.
    fn require_same_place(&self) -> Result<()> {
        let old = self
            .context
            .job
            .receipt
            .as_ref()
            .and_then(|receipt| receipt.artifacts.get("tree"))
            .map(place);
        let new = place(&artifact(&self.published));
        let branches = &self.renderer.world.branches;
        let Some(old) = old.filter(|old| *old != new) else {
            return Ok(());
        };
        let there = branches
            .head(&branches.branch(&self.published)?)?
            .prefix(&self.published.prefix)?;
        if there
            .index
            .as_ref()
            .is_some_and(|index| index.is_held_by(Some(&owner(self.context))))
        {
            return Ok(());
        }
        Err(Diagnostic::error(
            codes::UNIT_MOVED,
            format!("it would publish to {new}, and leave its tree at {old}"),
        ))
    }

    /// Refuses the tree of another incarnation of this name, unless this environment released it. It may be that of a
    /// copy of the project.
    fn require_own_tree(&self) -> Result<()> {
        let job = &self.context.job;
        let branches = &self.renderer.world.branches;
        let there = branches
            .head(&branches.branch(&self.published)?)?
            .prefix(&self.published.prefix)?;
        let namesake = there
            .index
            .as_ref()
            .and_then(|index| namesake(self.context, index));
        match namesake.filter(|uid| !job.adopts && job.released_uid.as_ref() != Some(uid)) {
            Some(uid) => Err(namesake_problem(&there.name(""), uid).fix(format!(
                "if that was an earlier life of this unit, pass --adopt {}",
                job.unit
            ))),
            None => Ok(()),
        }
    }

    /// Lets the tree go back to an older commit, which is what an operator means who names that commit.
    fn accept_rollback(&mut self, target: UnitTarget) -> Result<()> {
        let context = self.context;
        let acceptance = codes::HAZARD_OLDER.to_string().parse().ok();
        self.renderer = context
            .shared
            .sources
            .renderer_accepting(&*context.source()?, target, acceptance)
            .map_err(|problems| first(context, problems))?;
        Ok(())
    }

    fn attempt(&mut self, dry_run: bool) -> Result<Publication> {
        let context = self.context;
        let permission = self.permission;
        let request = PublishRequest {
            permission,
            dry_run,
            owner: Some(owner(context)),
            trailers: trailers(context),
            ..PublishRequest::default()
        };
        let mut result = self
            .renderer
            .publish(std::slice::from_ref(&self.name), &request);
        for unused in &result.unused_acceptances {
            context.shared.console.notice(unused);
        }
        result
            .done
            .pop()
            .map(|(_, publication)| publication)
            .ok_or_else(|| first(context, result.problems))
    }
}

impl PreparedJob for PreparedPublication<'_, '_> {
    fn execute(mut self: Box<Self>) -> std::result::Result<JobSuccess, JobFailure> {
        let publication = self
            .attempt(false)
            .map_err(|problem| failure(self.context, problem))?;
        report(self.context, &publication);
        let mut tree = artifact(&self.published);
        tree["commit"] = json!(publication.commit.map(|commit| commit.to_string()));
        Ok(JobSuccess::Applied {
            secret_places: None,
            outputs: Map::new(),
            artifacts: Map::from_iter([("tree".into(), tree)]),
        })
    }
}

fn artifact(published: &Published) -> Value {
    let repository = without_credentials(&published.repository.repo_url);
    json!({"repository": repository, "branch": published.branch(), "pathPrefix": published.prefix})
}

/// Returns where a tree is, as a text that is the same for every spelling of the repository's URL.
fn place(tree: &Value) -> String {
    let [repository, branch, prefix] =
        ["repository", "branch", "pathPrefix"].map(|key| tree[key].as_str().unwrap_or(""));
    let repository = repository
        .trim_start_matches("file://")
        .trim_end_matches('/')
        .trim_end_matches(".git");
    format!("{repository}@{branch}:{prefix}/")
}

fn owner(context: &JobContext<'_>) -> IndexOwner {
    let environment = context.shared.environment.to_string();
    let unit = context.job.unit.to_string();
    IndexOwner {
        environment,
        unit,
        uid: context.job.deployment.uid.clone(),
    }
}

/// Returns the uid of a tree's owner, if that is another incarnation with the unit's name.
fn namesake<'i>(context: &JobContext<'_>, index: &'i Index) -> Option<&'i String> {
    let ours = owner(context);
    let uid = &index.owner.as_ref()?.uid;
    (*uid != ours.uid && index.is_held_by(Some(&ours))).then_some(uid)
}

fn namesake_problem(tree: &str, uid: &str) -> Diagnostic {
    let message = format!("{tree} belongs to another incarnation of this unit (uid {uid})");
    Diagnostic::error(codes::TREE_OWNER, message)
}

fn trailers(context: &JobContext<'_>) -> Vec<(&'static str, String)> {
    let IndexOwner {
        environment, unit, ..
    } = owner(context);
    vec![
        ("Nyl-Environment", environment),
        ("Nyl-Unit", unit),
        ("Nyl-Run-Id", context.shared.run.into()),
    ]
}

fn report(context: &JobContext<'_>, publication: &Publication) {
    let warnings = publication.warnings.iter();
    for removal in warnings.filter(|note| note.code == codes::APPLICATION_REMOVED) {
        context.say(&removal.message);
    }
    context.say(&match (publication.changed.first(), publication.commit) {
        (Some((_, change)), Some(commit)) => {
            let written = change.written.len();
            let removed = change.removed.len();
            format!(
                "pushed {} to {}: {written} written, {removed} removed",
                commit.to_hex_with_len(12),
                publication.branch
            )
        }
        _ => format!("{} needs no change", publication.branch),
    });
}

/// Returns the errors, with the advice that `publish-tree` gives in flags turned into the unit's fields.
fn errors(problems: Diagnostics) -> Diagnostics {
    let mut errors = vec![];
    for problem in problems.into_iter().filter(Diagnostic::is_error) {
        errors.push(match permitting_field(problem.code) {
            Some(field) => problem.fix(format!(
                "undo that, or if it is meant, set `{field}: true` in the unit"
            )),
            None => problem,
        });
    }
    errors
}

/// Returns the field of the spec that lets a publication go ahead despite an error with this code.
fn permitting_field(code: Code) -> Option<&'static str> {
    let fields = [
        (codes::TREE_EDITED, "force"),
        (codes::TREE_EMPTY, "allowEmpty"),
        (codes::TREE_TAKEOVER, "acceptChanges"),
    ];
    let found = fields.into_iter().find(|(refusal, _)| *refusal == code);
    found.map(|(_, field)| field)
}

/// Returns the first error and shows the others at once, since a unit fails for one reason.
fn first(context: &JobContext<'_>, problems: Diagnostics) -> Diagnostic {
    let mut problems = errors(problems).into_iter();
    let first = problems
        .next()
        .unwrap_or_else(|| Diagnostic::error(codes::UNIT_FAILED, "nothing was published"));
    for other in problems {
        context.shared.console.notice(&other);
    }
    first
}

/// Shows a problem and turns it into the job's failure. Git's own words are in the notes, which are shown and not
/// recorded.
fn failure(context: &JobContext<'_>, problem: Diagnostic) -> JobFailure {
    context.shared.console.notice(&problem);
    if problem.code == codes::PUBLICATION_UNREACHABLE {
        JobFailure::Uncertain(problem.message)
    } else {
        JobFailure::Failed(problem.message)
    }
}
