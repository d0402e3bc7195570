//! The Kustomization generator, which yields what `kustomize build` prints for a folder.

use std::rc::Rc;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Severity, codes, gather};
use nyl_kustomize::BuiltObject;
use nyl_yaml::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Generator, GeneratorJob, Locate};
use crate::db::LoadRestrictor;
use crate::db::place::Place;
use crate::db::source::SourceRequest;
use crate::project::control::Labels;
use crate::project::document::{NamespaceName, RepositoryUrl, decode, steps, text_at};
use crate::project::unreadable::refuse_ciphertext;
use crate::release::chart::refuse_local_repository;
use crate::release::expand::Expander;
use crate::release::history::{Kustomized, Maker, Work};
use crate::release::kustomize::{self, ReleaseCharts, diagnose, file_of, location_of};
use crate::release::lineage::Lineage;
use crate::release::{Hooks, ReleaseFile};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Kustomization {
    /// The folder with the kustomization, from the project root or from the root of `repository`.
    pub path: Option<String>,
    /// The URL of a Git repository.
    pub repository: Option<RepositoryUrl>,
    /// A branch, tag or full commit id of `repository`. By default `HEAD`.
    pub revision: Option<String>,
    /// Whether a kustomization's files must be in or below its folder, or may be anywhere in the repository.
    #[serde(default)]
    pub load_restrictor: LoadRestrictor,
    /// Changes to the kustomization itself, as `kustomize edit` makes them. Its file stays as it is.
    #[serde(default)]
    pub edit: KustomizationEdit,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct KustomizationEdit {
    /// Replaces the kustomization's, as the next two do.
    name_prefix: Option<String>,
    name_suffix: Option<String>,
    namespace: Option<String>,
    /// Each replaces the kustomization's entry of its name. A field that is `*` stays as it is there.
    images: Option<Vec<Map>>,
    /// Each replaces the kustomization's entry of its name.
    replicas: Option<Vec<Map>>,
    /// Merged over the kustomization's, as the next is.
    common_labels: Option<Labels>,
    common_annotations: Option<Labels>,
    /// Added to the kustomization's, as the next two are. Paths start at its folder.
    labels: Option<Vec<Map>>,
    patches: Option<Vec<Map>>,
    components: Option<Vec<String>>,
}

/// The build that a Kustomization asks for.
pub(super) struct BuildJob {
    folder: Place,
    /// Whether the document names the repository that the folder is in.
    names_repository: bool,
    restrictor: LoadRestrictor,
    /// The fields of `edit` that are set.
    edit: Map,
    namespace: Option<NamespaceName>,
}

pub(super) fn read(entry: &ReleaseFile, document: &Value, locate: Locate<'_>) -> Outcome<BuildJob> {
    let Generator::<Kustomization> { metadata, spec, .. } = decode(document, locate)?;
    let invalid = |message: &str| {
        Err(Diagnostic::error(codes::FIELD_INVALID, message)
            .at(locate(&steps("spec")))
            .into())
    };
    let path = spec.path.unwrap_or_default();
    let root = match (&spec.repository, spec.revision) {
        (None, Some(_)) => return invalid("`revision` needs a `repository`"),
        (None, None) if path.is_empty() => {
            return invalid("a Kustomization needs a `path` or a `repository`");
        }
        (None, None) => entry.home.clone(),
        (Some(_), Some(revision)) if revision.is_empty() => return invalid("`revision` is empty"),
        (Some(url), revision) => {
            refuse_local_repository(entry, url)
                .map_err(|problem| problem.at(locate(&steps("spec.repository"))))?;
            Place::remote(SourceRequest::GitRevision {
                repository: url.to_string(),
                revision: revision.unwrap_or_else(|| "HEAD".into()),
            })
        }
    };
    let mut edit = json!(spec.edit).as_object().cloned().unwrap_or_default();
    edit.retain(|_, field| !field.is_null());
    Ok(BuildJob {
        edit,
        folder: root.join(&path),
        names_repository: spec.repository.is_some(),
        restrictor: spec.load_restrictor,
        namespace: metadata.namespace,
    })
}

impl GeneratorJob for BuildJob {
    fn run<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        own: &Lineage<'m>,
        yielded: Lineage<'m>,
    ) -> Outcome<()> {
        // The baseline knows a chart's objects by the namespace that their generator names.
        let owner = expander.random_owner(
            own,
            self.namespace.as_deref().unwrap_or("default"),
            Hooks::All,
        );
        let mut charts = ReleaseCharts::new(expander.entry, owner, own.root_index);
        charts.calls = yielded.maker.as_ref().map(|_| Vec::new());
        let built = kustomize::build(
            expander.tracer,
            &mut charts,
            &location_of(&self.folder),
            self.restrictor,
            &self.edit,
        );
        let (built, warnings) = built.map_err(|problems| yielded.explain_all(problems))?;
        for warning in warnings.into_iter().chain(charts.warnings.drain(..)) {
            expander.warn(warning, &yielded);
        }
        let expanded = &mut expander.expanded;
        expanded.helm_renders += charts.renders;
        expanded.denied_apis.append(&mut charts.denied_apis);
        expanded
            .unkept_warnings
            .extend(yielded.explain_all(std::mem::take(&mut charts.unkept_warnings)));
        let objects = built.objects.into_iter().map(|mut object| {
            let mut lineage = yielded.clone();
            if let Some(maker) = &mut lineage.maker {
                let work = Work::Kustomization(Kustomized {
                    root: location_of(&self.folder),
                    chart: charts.call_behind(&object.origin),
                    origin: object.origin.clone(),
                    revisions: std::mem::take(&mut object.revisions),
                });
                let generator = maker.generator.clone();
                *maker = Rc::new(Maker { generator, work });
            }
            add_object(expander, &charts, object, lineage)
        });
        gather(objects).map(drop)
    }

    fn sources(&self) -> &[Arc<SourceRequest>] {
        if self.names_repository {
            self.folder.source.as_slice()
        } else {
            &[]
        }
    }

    fn detail(&self) -> String {
        match self.sources() {
            [source] => format!(" (path: {source}#{})", self.folder.path),
            _ => format!(" (path: {})", Place::local(&self.folder.path)),
        }
    }
}

fn add_object<'m>(
    expander: &mut Expander<'m, '_, '_>,
    charts: &ReleaseCharts,
    object: BuiltObject,
    mut lineage: Lineage<'m>,
) -> Outcome<()> {
    lineage.held_in = file_of(&object.origin);
    let value = object
        .value()
        .map_err(|error| lineage.explain_all(diagnose(expander.tracer, error)))?;
    // Without a Release, the output goes to no tree and may well be meant for a tool that decrypts it.
    let subject = format_args!(
        "{} {}",
        text_at(&value, &["kind"]),
        text_at(&value, &["metadata", "name"])
    );
    if let Err(mut problem) = refuse_ciphertext(&value, subject) {
        if expander.release.is_some() {
            return Err(lineage.explain_all(problem));
        }
        problem.severity = Severity::Warning;
        expander.warn(problem, &lineage);
    }
    let values = match (charts.printed(&object.origin), expander.release) {
        (None, _) => None,
        (Some(printed), None) => Some(printed.values_to_mask(&value)),
        (Some(printed), Some(release)) => {
            let kept = printed.values_to_keep(&value, &release.metadata.namespace);
            Some(kept.map_err(|problem| lineage.explain_all(problem))?)
        }
    };
    lineage.patches = object.patches;
    let start = expander.expanded.objects.len();
    expander.add_yielded(value, Vec::new(), &lineage)?;
    if let ([added], Some(values)) = (&mut expander.expanded.objects[start..], values)
        && added.lineage.depth() == lineage.depth()
    {
        added.values = Some(Box::new(values));
    }
    Ok(())
}
