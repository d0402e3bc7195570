//! The HelmChart generator, which yields what a chart prints.

use std::fmt;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes, gather};
use nyl_helm::Manifest;
use nyl_helm::generated::ObjectName;
use nyl_yaml::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Generator, GeneratorJob, GeneratorMetadata, Locate};
use crate::db::Tracer;
use crate::db::source::SourceRequest;
use crate::db::world::HelmArguments;
use crate::project::document::{decode, steps, yaml_problem};
use crate::project::values::ValuesSource;
use crate::release::chart::{
    self, Chart, ChartCall, ChartOutput, ChartValues, ChartWarning, OwnBaseline, RandomOwner,
};
use crate::release::chart_values::refuse_unresolved;
use crate::release::expand::Expander;
use crate::release::lineage::Lineage;
use crate::release::{DeniedApis, ReleaseFile};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct HelmChart {
    pub chart: ChartReference,
    /// Layers of values, each over those before it and all below `values`.
    #[serde(default)]
    pub values_from: Vec<ValuesSource>,
    pub values: Option<Map>,
    /// By default the chart's `crds/` are included.
    pub include_crds: Option<bool>,
    /// Whether the values go unchecked against each `values.schema.json` of the chart and its subcharts.
    #[serde(default)]
    pub skip_schema_validation: bool,
    #[serde(default)]
    pub hooks: Hooks,
    /// The Kubernetes version that the chart sees, in place of its Cluster's.
    pub kube_version: Option<String>,
    /// The API versions that the chart sees, in place of its Cluster's.
    pub api_versions: Option<Vec<String>>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartReference {
    /// `./folder` from the project root, a name in the search paths, or a name or folder in `repository`.
    pub name: Option<String>,
    /// A Helm repository's URL, `oci://…` or `git+…`.
    pub repository: Option<String>,
    /// A version, a range, or a Git revision.
    pub version: Option<String>,
}

impl fmt::Display for ChartReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self
            .repository
            .iter()
            .chain(&self.name)
            .map(String::as_str)
            .collect();
        f.write_str(&parts.join("#"))?;
        self.version
            .iter()
            .try_for_each(|version| write!(f, "@{version}"))
    }
}

/// Which of a chart's hooks are kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Hooks {
    #[default]
    All,
    SkipTests,
    None,
}

impl Hooks {
    pub(crate) fn keep(self, object: &Value) -> bool {
        match (
            self,
            object["metadata"]["annotations"]["helm.sh/hook"].as_str(),
        ) {
            (Self::All, _) | (_, None) => true,
            (Self::SkipTests, Some(events)) => !events
                .split(',')
                .all(|event| event.trim().starts_with("test")),
            (Self::None, Some(_)) => false,
        }
    }
}

/// The render of a chart that a HelmChart or a Component asks for.
pub(super) struct ChartJob {
    call: ChartCall,
    hooks: Hooks,
    /// The chart as a HelmChart wrote it. A Component has none, since its kind names the chart.
    reference: Option<ChartReference>,
    names_namespace: bool,
}

pub(super) fn read(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    document: &Value,
    locate: Locate<'_>,
) -> Outcome<ChartJob> {
    let settings = &tracer.settings(&entry.home)?.project;
    refuse_unresolved(document, locate)?;
    let Generator::<HelmChart> { metadata, spec, .. } = decode(document, locate)?;
    let chart = chart::locate(tracer, entry, settings, &spec.chart)
        .map_err(|problem| problem.at(locate(&steps("spec.chart.name"))))?;
    let include_crds = spec.include_crds.unwrap_or(true);
    let mut job = ChartJob::new(tracer, chart, &metadata, spec.values, include_crds)?;
    let arguments = Arc::make_mut(&mut job.call.arguments);
    arguments.skip_schema_validation = spec.skip_schema_validation;
    arguments.kube_version = spec.kube_version.or(arguments.kube_version.take());
    if let Some(api_versions) = spec.api_versions {
        arguments.api_versions = api_versions;
    }
    Ok(ChartJob {
        hooks: spec.hooks,
        reference: Some(spec.chart),
        ..job
    })
}

impl ChartJob {
    /// Returns a job that renders `chart` for the target's Cluster, and keeps all of its hooks.
    pub(super) fn new(
        tracer: &mut Tracer<'_>,
        chart: Chart,
        metadata: &GeneratorMetadata,
        values: Option<Map>,
        include_crds: bool,
    ) -> Outcome<Self> {
        let capabilities = tracer.capabilities()?;
        let arguments = Arc::new(HelmArguments {
            name: metadata.name.clone(),
            namespace: metadata.namespace.as_deref().unwrap_or("default").into(),
            values: values_text(values.unwrap_or_default()),
            kube_version: capabilities.kube_version.clone(),
            api_versions: capabilities.api_versions.clone(),
            include_crds,
            skip_schema_validation: false,
        });
        Ok(Self {
            call: ChartCall { chart, arguments },
            hooks: Hooks::All,
            reference: None,
            names_namespace: metadata.namespace.is_some(),
        })
    }

    /// Warns if the chart is rendered for `default` only because the generator left its namespace out.
    fn warn_of_default_namespace(&self, expander: &mut Expander<'_, '_, '_>, own: &Lineage<'_>) {
        let Some(release) = expander.release else {
            return;
        };
        let namespace = &*release.metadata.namespace;
        if !self.names_namespace && namespace != "default" {
            let message =
                format!("the chart is rendered for the namespace `default`, not for `{namespace}`");
            let warning = Diagnostic::warning(codes::CHART_NAMESPACE, message)
                .at(own.span(&steps("metadata")));
            expander.warn(warning, own);
        }
    }

    /// Yields the objects of one manifest. Its warnings are given only if one of the objects is kept.
    fn add_manifest<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        manifest: Manifest,
        (output, number): (&ChartOutput, usize),
        lineage: &Lineage<'m>,
    ) -> Outcome<()> {
        let span = |range| Span {
            rendered: true,
            ..Span::new("the chart's output", &manifest.text, range)
        };
        let mut objects = manifest
            .objects
            .map_err(|error| lineage.explain(yaml_problem(error, span)))?;
        objects.retain(|object| self.hooks.keep(&object.value));
        if !objects.is_empty() {
            warn(expander, output, Some(number), lineage);
        }
        let outcomes = objects
            .into_iter()
            .map(|object| expander.add_yielded(object.value, object.repeated_keys, lineage));
        gather(outcomes).map(drop)
    }
}

impl GeneratorJob for ChartJob {
    fn run<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        own: &Lineage<'m>,
        mut yielded: Lineage<'m>,
    ) -> Outcome<()> {
        expander.expanded.helm_renders += 1;
        self.warn_of_default_namespace(expander, own);
        let owner = expander.random_owner(own, &self.call.arguments.namespace, self.hooks);
        let output = expander.tracer.chart_output(&self.call, &owner);
        let (manifests, output) = output.map_err(|problems| yielded.explain_all(problems))?;
        warn(expander, output, None, &yielded);
        for unused in &output.unused_values.of(&self.call) {
            if let Some(warning) =
                expander
                    .tracer
                    .unused_value(expander.entry, own.root_index, unused)
            {
                expander.warn(warning, &yielded);
            }
        }
        let denied = DeniedApis::of(
            &self.call,
            self.hooks,
            &output.missing_api_versions,
            own.root_index,
        );
        expander.expanded.denied_apis.extend(denied);
        let start = expander.expanded.objects.len();
        let mut outcomes = Vec::new();
        for (number, manifest) in manifests.enumerate() {
            yielded.template =
                Some(manifest.source.to_string()).filter(|source| !source.is_empty());
            outcomes.push(self.add_manifest(expander, manifest, (output, number), &yielded));
        }
        gather(outcomes)?;
        mark_generated(expander, start, &output.generated, &owner, yielded.depth())
            .map_err(|problem| yielded.explain_all(problem))
    }

    fn sources(&self) -> &[Arc<SourceRequest>] {
        match &self.call.chart {
            Chart::Remote(request) => std::slice::from_ref(request),
            Chart::Folder(_) | Chart::Archive(_) => &[],
        }
    }

    fn chart_call(&self) -> Option<&ChartCall> {
        Some(&self.call)
    }

    fn detail(&self) -> String {
        match &self.reference {
            Some(chart) => format!(" (chart: {chart})"),
            None => String::new(),
        }
    }
}

/// Gives the warnings about the manifest with this number, or those about the whole chart for `None`.
fn warn(
    expander: &mut Expander<'_, '_, '_>,
    output: &ChartOutput,
    manifest: Option<usize>,
    lineage: &Lineage<'_>,
) {
    let is_about = |(number, _): &&ChartWarning| *number == manifest;
    for (_, warning) in output.warnings.iter().filter(is_about) {
        expander.warn(warning.clone(), lineage);
    }
    for (_, warning) in output.unkept_warnings.iter().filter(is_about) {
        let warning = lineage.explain(warning.clone());
        expander.expanded.unkept_warnings.push(warning);
    }
}

/// Gives the objects from `start` on their generated values. Those at `depth` are the chart's own.
///
/// A value that the chart hands to a generator of its own is in no object of the baseline as the chart printed it, and
/// so cannot be kept. The Secrets that such generators yield are compared with the baseline's instead.
fn mark_generated(
    expander: &mut Expander<'_, '_, '_>,
    start: usize,
    generated: &ChartValues,
    owner: &RandomOwner,
    depth: usize,
) -> Result<(), Diagnostic> {
    if generated.is_empty() {
        return Ok(());
    }
    let objects = &mut expander.expanded.objects[start..];
    let mut left: Vec<_> = generated.iter().collect();
    for object in objects.iter_mut().filter(|it| it.lineage.depth() == depth) {
        let name = ObjectName::of(&object.value);
        // An item of a typed list has no kind until it is yielded.
        let is_it =
            |known: &ObjectName| *known == name || known.kind.is_empty() && known.name == name.name;
        if let Some(at) = left.iter().position(|(known, _)| is_it(known)) {
            object.values = Some(Box::new(left.remove(at).1.clone()));
        }
    }
    let mut baseline = OwnBaseline::new(expander.tracer, owner);
    for object in objects
        .iter_mut()
        .filter(|it| it.lineage.depth() > depth && !left.is_empty())
    {
        let Some(mut untraced) = baseline.untraced(&object.value) else {
            continue;
        };
        if let Some(own) = object.values.take() {
            untraced
                .fields
                .retain(|field| own.fields.iter().all(|it| it.path != field.path));
            untraced.fields.extend(own.fields);
        }
        object.values = Some(Box::new(untraced));
    }
    baseline.finish()
}

/// Returns values in the form that [`HelmArguments`] has them in.
pub(in crate::release) fn values_text(values: Map) -> String {
    if values.is_empty() {
        return String::new();
    }
    nyl_yaml::to_string(&Value::Object(values))
}
