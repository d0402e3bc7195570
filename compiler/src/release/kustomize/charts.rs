//! Renders the `helmCharts` of one Release's kustomization, through the queries that a HelmChart uses.

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome};
use nyl_helm::generated::ObjectName;
use nyl_kustomize::{ChartSource, Origin, Site};
use nyl_yaml::Value;

use super::files::place_of;
use crate::db::world::{Bytes, HelmArguments};
use crate::db::{Capabilities, Fact, Tracer, options};
use crate::release::chart::{self, Chart, ChartCall, GeneratedValues, RandomOwner};
use crate::release::generator::helm_chart::values_text;
use crate::release::value_setters::unused_value;
use crate::release::{ChartReference, DeniedApis, Hooks, ReleaseFile, generated_fields};

/// The charts of one build, and what rendering them has brought to light. It lives for one run of a generator.
pub(in crate::release) struct ReleaseCharts {
    entry: ReleaseFile,
    owner: RandomOwner,
    /// The position of the generator among the Release's documents.
    document: usize,
    generated: Vec<PrintedObject>,
    /// Each render so far, if the build is to tell how it made its objects.
    pub(in crate::release) calls: Option<Vec<RecordedCall>>,
    pub(in crate::release) renders: usize,
    pub(in crate::release) denied_apis: Vec<DeniedApis>,
    pub(in crate::release) warnings: Diagnostics,
    pub(in crate::release) unkept_warnings: Diagnostics,
}

/// A render, with where its values are written and the objects that it gave.
pub(in crate::release) struct RecordedCall {
    call: ChartCall,
    layers: Vec<Site>,
    objects: Vec<ObjectName>,
}

/// An object that holds generated values, as its chart printed it.
pub(in crate::release) struct PrintedObject {
    name: ObjectName,
    value: Arc<Value>,
    values: GeneratedValues,
}

impl ReleaseCharts {
    pub(in crate::release) fn new(
        entry: &ReleaseFile,
        owner: RandomOwner,
        document: usize,
    ) -> Self {
        Self {
            entry: entry.clone(),
            owner,
            document,
            generated: Vec::new(),
            calls: None,
            renders: 0,
            denied_apis: Vec::new(),
            warnings: Vec::new(),
            unkept_warnings: Vec::new(),
        }
    }

    fn chart(&self, source: &ChartSource) -> Result<Chart, Diagnostic> {
        match source {
            ChartSource::Folder(folder) => place_of(folder).map(Chart::Folder),
            ChartSource::Remote {
                repository,
                name,
                version,
            } => {
                let reference = ChartReference {
                    name: Some(name.clone()),
                    repository: None,
                    version: version.clone(),
                };
                Ok(Chart::Remote(Arc::new(chart::remote(
                    &self.entry,
                    repository,
                    &reference,
                )?)))
            }
        }
    }

    /// Returns a chart's own `values.yaml`.
    pub(super) fn default_values(
        &self,
        tracer: &mut Tracer<'_>,
        source: &ChartSource,
    ) -> Result<Bytes, Diagnostic> {
        const FILE: &str = "values.yaml";
        let found = match self.chart(source)? {
            Chart::Remote(request) => tracer.source_files(&request)?.get(FILE),
            Chart::Folder(place) | Chart::Archive(place) => tracer.file(&place.join(FILE))?,
        };
        Ok(found.cloned().unwrap_or_default())
    }

    /// Returns what `helm template` prints.
    pub(super) fn render(
        &mut self,
        tracer: &mut Tracer<'_>,
        asked: &nyl_kustomize::ChartCall,
    ) -> Outcome<Arc<str>> {
        let call = ChartCall {
            chart: self.chart(&asked.chart)?,
            arguments: Arc::new(arguments(tracer, asked)?),
        };
        let (manifests, output) = tracer.chart_output(&call, &self.owner)?;
        self.renders += 1;
        self.warnings
            .extend(output.warnings.iter().map(|(_, warning)| warning.clone()));
        self.unkept_warnings.extend(
            output
                .unkept_warnings
                .iter()
                .map(|(_, warning)| warning.clone()),
        );
        for unused in &output.unused_values.of(&call) {
            let keys = tracer.keys_among(&asked.layers, &unused.path);
            self.warnings.extend(unused_value(unused, keys, true));
        }
        if asked.api_versions.is_empty() {
            let missing = &output.missing_api_versions;
            self.denied_apis
                .extend(DeniedApis::of(&call, Hooks::All, missing, self.document));
        }
        let mut text = String::new();
        let mut objects = Vec::new();
        for manifest in manifests {
            text += "---\n";
            text += &manifest.text;
            for object in manifest.objects.into_iter().flatten() {
                let name = ObjectName::of(&object.value);
                objects.extend(self.calls.as_ref().map(|_| name.clone()));
                if let Some((_, values)) = output.generated.iter().find(|(known, _)| *known == name)
                {
                    self.generated.push(PrintedObject {
                        name,
                        value: object.value,
                        values: values.clone(),
                    });
                }
            }
        }
        if let Some(calls) = &mut self.calls {
            calls.push(RecordedCall {
                call,
                layers: asked.layers.clone(),
                objects,
            });
        }
        Ok(text.into())
    }

    /// Returns the render that gave an object, with where its values are written.
    pub(in crate::release) fn call_behind(
        &self,
        origin: &Origin,
    ) -> Option<(ChartCall, Vec<Site>)> {
        let mut calls = self.calls.iter().flatten();
        let found = calls.find(|it| it.objects.iter().any(|name| is_printed_as(origin, name)))?;
        Some((found.call.clone(), found.layers.clone()))
    }

    /// Returns a finished object as its chart printed it, if it holds generated values.
    pub(in crate::release) fn printed(&self, origin: &Origin) -> Option<&PrintedObject> {
        let mut generated = self.generated.iter();
        generated.find(|printed| is_printed_as(origin, &printed.name))
    }
}

/// Returns whether a chart has printed the object that has this origin, and under this name.
fn is_printed_as(origin: &Origin, known: &ObjectName) -> bool {
    let Origin::Chart {
        kind,
        namespace,
        name,
        ..
    } = origin
    else {
        return false;
    };
    known.kind == **kind
        && known.name == **name
        && known.namespace.as_deref().unwrap_or_default() == &**namespace
}

impl PrintedObject {
    /// Returns the generated values in the finished object, or why a tree could not keep them. `namespace` is the
    /// Release's.
    pub(in crate::release) fn values_to_keep(
        &self,
        finished: &Value,
        namespace: &str,
    ) -> Result<GeneratedValues, Diagnostic> {
        generated_fields::follow(&self.values, &self.value, finished, namespace)
    }

    pub(in crate::release) fn values_to_mask(&self, finished: &Value) -> GeneratedValues {
        generated_fields::follow_for_masking(&self.values, &self.value, finished)
    }
}

fn arguments(tracer: &mut Tracer<'_>, asked: &nyl_kustomize::ChartCall) -> Outcome<HelmArguments> {
    let is_complete = asked.kube_version.is_some() && !asked.api_versions.is_empty();
    let cluster = match tracer.scope().target {
        _ if is_complete => &Capabilities::default(),
        Some(_) => tracer.capabilities()?,
        None => tracer.read(Fact::GivenCapabilities, |db, _| &options(db).capabilities),
    };
    Ok(HelmArguments {
        name: asked.release_name.clone(),
        namespace: asked.namespace.as_deref().unwrap_or("default").into(),
        values: values_text(asked.values.clone()),
        kube_version: asked.kube_version.clone().or(cluster.kube_version.clone()),
        api_versions: match &asked.api_versions[..] {
            [] => cluster.api_versions.clone(),
            own => own.into(),
        },
        include_crds: asked.include_crds,
        skip_schema_validation: false,
    })
}
