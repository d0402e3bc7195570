//! Finds the charts that were told an API is missing although the same target defines it. Such a chart quietly leaves
//! out objects, such as its ServiceMonitor.
//!
//! A bundle records what its charts were denied and what its CRDs define. Only where the two meet is a chart rendered
//! again, with the other answer.

use std::collections::BTreeSet;
use std::sync::Arc;

use nyl_diagnostic::{Class, Diagnostic, Diagnostics, Outcome, codes};
use nyl_helm::Manifest;
use nyl_helm::generated::ObjectName;
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use super::chart::{self, Chart, ChartCall, ChartOutput, RandomOwner};
use super::{Bundle, Hooks, ReleaseFile};
use crate::db::place::Place;
use crate::db::source::SourceRequest;
use crate::db::world::{EarlierName, HelmArguments, Layer};
use crate::db::{Db, Fact, Pack, ResultStore, Scope, Standing, Stored, Tracer};
use crate::project::document::text_at;

/// One render of a chart that asked for custom APIs which its Cluster does not list.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeniedApis {
    #[serde(with = "StoredChart")]
    chart: Chart,
    arguments: Arc<HelmArguments>,
    hooks: Hooks,
    /// Each is `group/version` or `group/version/Kind`.
    pub names: BTreeSet<String>,
    /// Which of the Release's documents the chart is, or grew from.
    document: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Chart")]
enum StoredChart {
    Folder(Place),
    Archive(Place),
    Remote(Arc<SourceRequest>),
}

impl DeniedApis {
    /// Returns `None` if no CRD could define any of the APIs that are missing.
    pub(super) fn of(
        call: &ChartCall,
        hooks: Hooks,
        missing: &BTreeSet<String>,
        document: usize,
    ) -> Option<Self> {
        let names: BTreeSet<_> = missing
            .iter()
            .filter(|name| group_of(name).contains('.'))
            .cloned()
            .collect();
        (!names.is_empty()).then(|| Self {
            chart: call.chart.clone(),
            arguments: call.arguments.clone(),
            hooks,
            names,
            document,
        })
    }
}

fn group_of(api: &str) -> &str {
    api.split('/').next().unwrap_or(api)
}

/// Returns what a CRD adds to a cluster's API versions, as charts ask for them.
pub(super) fn defined_by(crd: &Value) -> Vec<String> {
    let group = text_at(crd, &["spec", "group"]);
    let kind = text_at(crd, &["spec", "names", "kind"]);
    let mut names = Vec::new();
    for version in crd["spec"]["versions"].as_array().into_iter().flatten() {
        if version["served"] != false {
            let api_version = format!("{group}/{}", text_at(version, &["name"]));
            names.push(format!("{api_version}/{kind}"));
            names.push(api_version);
        }
    }
    names
}

/// A chart that was denied APIs which its target defines.
pub(crate) struct WrongDenial<'b> {
    entry: &'b ReleaseFile,
    denied: &'b DeniedApis,
    wrong: Vec<&'b str>,
    /// What it is told of when it is rendered again.
    added: Vec<String>,
}

impl<'b> WrongDenial<'b> {
    pub(crate) fn all_in(releases: &[(&'b ReleaseFile, &'b Bundle)]) -> Vec<Self> {
        let defined: BTreeSet<_> = releases
            .iter()
            .flat_map(|(_, bundle)| &bundle.defined_apis)
            .collect();
        let mut denials = Vec::new();
        for (entry, bundle) in releases {
            for denied in &bundle.denied_apis {
                let wrong = denied.names.iter().filter(|name| defined.contains(name));
                let wrong: Vec<_> = wrong.map(String::as_str).collect();
                if wrong.is_empty() {
                    continue;
                }
                // A chart that is told of a group may go on to ask for its kinds.
                let is_related =
                    |name: &&String| wrong.iter().any(|wrong| group_of(wrong) == group_of(name));
                let added = defined
                    .iter()
                    .copied()
                    .filter(is_related)
                    .cloned()
                    .collect();
                denials.push(Self {
                    entry,
                    denied,
                    wrong,
                    added,
                });
            }
        }
        denials
    }

    /// Returns whether the chart prints something else when it is told of those APIs.
    pub(crate) fn matters<'db>(&self, db: &'db dyn Db) -> &'db Outcome<bool> {
        changes_output(db, self.denied.clone(), self.added.clone())
    }
}

/// Returns a refusal for each chart of these Releases whose output would change if it were told of their CRDs.
pub(crate) fn misled_charts(
    tracer: &mut Tracer<'_>,
    releases: &[(&ReleaseFile, &Bundle)],
) -> Diagnostics {
    let mut problems = Vec::new();
    for denial in WrongDenial::all_in(releases) {
        // The answer follows from the chart and its arguments, whose facts the bundle has brought into the trace.
        match tracer.read(Fact::HelmEngine, |db, _| denial.matters(db)) {
            Ok(false) => {}
            Ok(true) => problems.push(refusal(tracer, denial.entry, denial.denied, &denial.wrong)),
            Err(more) => problems.extend(more.iter().cloned()),
        }
    }
    problems
}

fn refusal(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    denied: &DeniedApis,
    wrong: &[&str],
) -> Diagnostic {
    let names = wrong.join("`, `");
    let message = format!(
        "the chart of `{}` renders differently because it is told that `{names}` is missing, although this target has the CRD",
        denied.arguments.name
    );
    Diagnostic::warning(codes::CHART_API, message)
        .at(tracer.locate_document(entry, denied.document))
        .fix(format!(
            "add `{names}` to the Cluster's `spec.kubernetes.apiVersions`"
        ))
}

/// Whether more APIs change what a chart prints. It is stored, so that a new tree renders and parses nothing for it.
#[derive(Serialize, Deserialize)]
struct ChangesOutput(bool);

impl Stored for ChangesOutput {
    const LAYER: Layer = Layer::Helm;

    fn releases(&self) -> usize {
        0
    }

    fn helm_renders(&self) -> usize {
        0
    }

    fn packs(&self) -> &[Pack] {
        &[]
    }

    fn meet_baseline(&mut self, _: &dyn Db, _: &Scope, _: &[Arc<EarlierName>]) -> Standing {
        Standing::Unbound
    }
}

#[salsa::tracked(lru = 1024)]
fn changes_output(db: &dyn Db, denied: DeniedApis, added: Vec<String>) -> Outcome<bool> {
    let question = (denied, added);
    let subject = format!("{} with more APIs", question.0.chart);
    let store = ResultStore::new(subject, Scope::default(), &("denied APIs", &question));
    let answer = store
        .recall(db)
        .unwrap_or_else(|| store.compute(db, &question, compare_answers));
    answer.value.map(|changes| changes.0)
}

fn compare_answers(
    tracer: &mut Tracer<'_>,
    (denied, added): &(DeniedApis, Vec<String>),
) -> Outcome<ChangesOutput> {
    let mut told_more = HelmArguments::clone(&denied.arguments);
    told_more.api_versions.extend(added.iter().cloned());
    let calls = [denied.arguments.clone(), Arc::new(told_more)].map(|arguments| ChartCall {
        chart: denied.chart.clone(),
        arguments,
    });
    if tracer.prints_alike(&calls[0], &calls[1]) {
        return Ok(ChangesOutput(false));
    }
    let (without, first) = printed(tracer, &calls[0], denied.hooks)?;
    let (with, second) = match printed(tracer, &calls[1], denied.hooks) {
        Ok(printed) => printed,
        Err(problems)
            if problems
                .iter()
                .all(|problem| problem.code.class() == Class::Project) =>
        {
            return Ok(ChangesOutput(true));
        }
        Err(problems) => return Err(problems),
    };
    // The same text needs no parsing.
    let differs = first.packs() != second.packs()
        && steady_objects(without, first, denied.hooks)
            != steady_objects(with, second, denied.hooks);
    Ok(ChangesOutput(differs))
}

/// Returns what the chart prints for a call.
fn printed<'db>(
    tracer: &mut Tracer<'db>,
    call: &ChartCall,
    hooks: Hooks,
) -> Outcome<(impl Iterator<Item = Manifest> + use<'db>, &'db ChartOutput)> {
    let arguments = &call.arguments;
    // An owner without a target has no baseline.
    let owner = RandomOwner {
        target: None,
        release: arguments.name.clone(),
        namespace: arguments.namespace.clone(),
        group: None,
        file: "".into(),
        is_included: false,
        chart_namespace: arguments.namespace.clone(),
        hooks,
    };
    tracer.chart_output(call, &owner)
}

/// Returns the objects of a chart's output, without the values that it generates anew each time.
fn steady_objects(
    manifests: impl Iterator<Item = Manifest>,
    output: &ChartOutput,
    hooks: Hooks,
) -> Vec<Arc<Value>> {
    let mut objects = Vec::new();
    for mut object in manifests.flat_map(|manifest| manifest.objects.unwrap_or_default()) {
        if hooks.keep(&object.value) {
            blank_generated(&mut object.value, &output.generated);
            objects.push(object.value);
        }
    }
    objects
}

fn blank_generated(object: &mut Arc<Value>, generated: &chart::ChartValues) {
    let name = ObjectName::of(object);
    for (_, values) in generated.iter().filter(|(other, _)| *other == name) {
        for field in &values.fields {
            if let Some(value) = field.path.get_mut(Arc::make_mut(object)) {
                *value = Value::Null;
            }
        }
    }
}
