//! `helmCharts`: works out what Helm is told. The host renders the chart.

use std::sync::Arc;

use nyl_yaml::{Map, Node, Step, Value};

use super::load::{Loader, Source};
use crate::fields::Fields;
use crate::patch::merge;
use crate::schema::BUILT_IN;
use crate::{Error, Location, Position, Result, Site};

/// An item of `helmCharts`.
#[derive(Default)]
pub(crate) struct HelmChart {
    name: String,
    version: String,
    repository: String,
    release_name: String,
    name_template: String,
    pub(crate) namespace: String,
    values_file: String,
    additional_values_files: Vec<String>,
    values_inline: Map,
    values_merge: String,
    include_crds: bool,
    skip_hooks: bool,
    skip_tests: bool,
    api_versions: Vec<String>,
    kube_version: String,
    devel: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ChartSource {
    Folder(Location),
    /// A chart in a Helm repository or an OCI registry. The version may be a range.
    Remote {
        repository: String,
        name: String,
        version: Option<String>,
    },
}

/// The arguments of one `helm template`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChartCall {
    pub chart: ChartSource,
    pub release_name: String,
    pub namespace: Option<String>,
    pub values: Map,
    /// Where the values are written, the layer that wins first.
    pub layers: Vec<Site>,
    pub include_crds: bool,
    pub api_versions: Vec<String>,
    pub kube_version: Option<String>,
}

impl HelmChart {
    pub(crate) fn read(fields: &mut Fields<'_>) -> Result<Self> {
        fields.flag("debug")?;
        Ok(Self {
            name: fields.text("name")?,
            version: fields.text("version")?,
            repository: fields.text("repo")?,
            release_name: fields.text("releaseName")?,
            name_template: fields.text("nameTemplate")?,
            namespace: fields.text("namespace")?,
            values_file: fields.text("valuesFile")?,
            additional_values_files: fields.texts("additionalValuesFiles")?,
            values_inline: values(fields.value("valuesInline").cloned().unwrap_or_default())?,
            values_merge: fields.text("valuesMerge")?,
            include_crds: fields.flag("includeCRDs")?,
            skip_hooks: fields.flag("skipHooks")?,
            skip_tests: fields.flag("skipTests")?,
            api_versions: fields.texts("apiVersions")?,
            kube_version: fields.text("kubeVersion")?,
            devel: fields.flag("devel")?,
        })
    }

    /// Reads an item of the deprecated `helmChartInflationGenerator`, with its `chartHome`.
    pub(crate) fn read_old(fields: &mut Fields<'_>) -> Result<(Self, Option<String>)> {
        for unused in [
            "chartRepoName",
            "helmBin",
            "helmHome",
            "extraArgs",
            "releaseNamespace",
        ] {
            fields.value(unused);
        }
        let chart = Self {
            name: fields.text("chartName")?,
            version: fields.text("chartVersion")?,
            repository: fields.text("chartRepoUrl")?,
            release_name: fields.text("releaseName")?,
            values_file: fields.text("values")?,
            values_inline: values(fields.value("valuesLocal").cloned().unwrap_or_default())?,
            values_merge: fields.text("valuesMerge")?,
            ..Self::default()
        };
        Ok((chart, fields.optional_text("chartHome")?))
    }

    /// Returns the chart's documents. `namespace` is for a chart that names none.
    pub(crate) fn render(
        &self,
        loader: &mut Loader<'_>,
        home: &str,
        namespace: &str,
        site: &Site,
    ) -> Result<Vec<Node>> {
        if self.name_template.contains("{{") {
            return Err(Error::unsupported(
                "`nameTemplate` can only be a plain name",
            ));
        }
        let first_given = |texts: &[&str]| {
            texts
                .iter()
                .find(|text| !text.is_empty())
                .map(|text| text.to_string())
        };
        let chart = self.source(loader, if home.is_empty() { "charts" } else { home })?;
        let call = ChartCall {
            values: self.values(loader, &chart)?,
            layers: self.layers(loader, site)?,
            chart,
            release_name: first_given(&[&self.name_template, &self.release_name])
                .unwrap_or("release-name".into()),
            namespace: first_given(&[&self.namespace, namespace]),
            include_crds: self.include_crds,
            api_versions: self.api_versions.clone(),
            kube_version: first_given(&[&self.kube_version]),
        };
        let output: Arc<str> = loader.host.render_chart(&call)?;
        let mut documents = nyl_yaml::read_nodes(&output)
            .map_err(|error| Error::from(error).about("the chart's output"))?;
        documents.retain(|document| {
            let annotations = document
                .get("metadata")
                .and_then(|metadata| metadata.get("annotations"));
            let hook = annotations.and_then(|annotations| annotations.get("helm.sh/hook"));
            let is_test = |event: &str| matches!(event.trim(), "test" | "test-success");
            !hook.is_some_and(|hook| {
                self.skip_hooks || self.skip_tests && hook.text().split(',').any(is_test)
            })
        });
        Ok(documents)
    }

    /// A chart that is in the chart home already is taken from there.
    fn source(&self, loader: &mut Loader<'_>, home: &str) -> Result<ChartSource> {
        let Self {
            name,
            version,
            repository,
            ..
        } = self;
        if name.is_empty() {
            return Err(Error::invalid("a chart needs a `name`"));
        }
        let path = match version.is_empty() || repository.is_empty() {
            true => format!("{home}/{name}"),
            false => format!("{home}/{name}-{version}/{name}"),
        };
        match loader.host.find(&loader.folder, &path)? {
            Some(found) if found.is_folder => Ok(ChartSource::Folder(found.location)),
            _ if repository.is_empty() => Err(Error::invalid(format!(
                "there is no chart at {path}, and no `repo` to get it from"
            ))),
            _ => Ok(ChartSource::Remote {
                repository: repository.clone(),
                name: name.clone(),
                version: match &**version {
                    "" => self.devel.then(|| ">0.0.0-0".into()),
                    _ => Some(version.clone()),
                },
            }),
        }
    }

    /// Returns where the values are written for the chart that is declared at `site`.
    fn layers(&self, loader: &mut Loader<'_>, site: &Site) -> Result<Vec<Site>> {
        let mut file = |path: &String| {
            Ok::<_, Error>(match loader.source(path)? {
                Source::File(file) => Some(Site {
                    file,
                    position: Position::Start,
                }),
                Source::Url(_) => None,
            })
        };
        let mut layers = Vec::new();
        for path in self.additional_values_files.iter().rev() {
            layers.extend(file(path)?);
        }
        let mut inline_at = layers.len();
        if !self.values_file.is_empty() {
            layers.extend(file(&self.values_file)?);
        }
        if self.values_merge == "merge" {
            inline_at = layers.len();
        }
        let mut inline = site.position.steps();
        inline.push(Step::Key("valuesInline".into()));
        let inline = Site {
            file: site.file.clone(),
            position: Position::Path(inline),
        };
        layers.insert(inline_at, inline);
        Ok(layers)
    }

    fn values(&self, loader: &mut Loader<'_>, chart: &ChartSource) -> Result<Map> {
        let file = match &*self.values_file {
            "" => {
                nyl_yaml::read_first(&String::from_utf8_lossy(&loader.host.chart_values(chart)?))?
            }
            path => loader.file(path)?.value()?,
        };
        let file = Value::Object(values(file)?);
        let inline = Value::Object(self.values_inline.clone());
        let merged = |under: &Value, over: &Value| {
            let mut merged = Node::from(under);
            merge(&mut merged, &over.into(), &BUILT_IN)
                .map_err(|error| error.about("`valuesInline`"))?;
            Ok::<_, Error>(merged.to_value()?)
        };
        let mut all = values(match &*self.values_merge {
            "" | "override" | "merge" | "replace" if self.values_inline.is_empty() => file,
            "" | "override" => merged(&file, &inline)?,
            "merge" => merged(&inline, &file)?,
            "replace" => inline,
            _ => {
                return Err(Error::invalid(
                    "`valuesMerge` must be merge, override or replace",
                ));
            }
        })?;
        for path in &self.additional_values_files {
            lay_over(&mut all, values(loader.file(path)?.value()?)?);
        }
        Ok(all)
    }
}

fn values(value: Value) -> Result<Map> {
    match value {
        Value::Object(entries) => Ok(entries),
        Value::Null => Ok(Map::new()),
        _ => Err(Error::invalid("a chart's values must be a mapping")),
    }
}

/// Combines two values files as Helm does.
fn lay_over(under: &mut Map, over: Map) {
    for (key, value) in over {
        match (under.get_mut(&key), value) {
            (Some(Value::Object(under)), Value::Object(over)) => lay_over(under, over),
            (_, value) => _ = under.insert(key, value),
        }
    }
}
