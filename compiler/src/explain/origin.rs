//! Where one file of a tree came from.

use std::sync::Arc;

use nyl_diagnostic::Outcome;
use nyl_yaml::{Dialect, Value};
use serde::Serialize;

use crate::db::place::{Place, below, is_within};
use crate::db::{Db, Fact, FilePath, Scope, ScopeKey};
use crate::project::control::{self, Kind, Role, Target};
use crate::project::document::{Document, text_at};
use crate::project::files;
use crate::project::template::{self, ContextValue, reads_secret};
use crate::project::values::{self, ChartValue};
use crate::release::{self, Identity, Object};
use crate::target::{CATALOG, RenderedTree, TreeFile, TreeRelease};

/// Where one file of a tree came from, as `nyl explain` shows it.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Origin {
    pub target: String,
    pub path: String,
    pub object: String,
    /// The document that it is or grew from, as `file:line`. An object that nyl makes itself has none.
    pub source: Option<String>,
    /// The HelmCharts, Components, Kustomizations and RemoteManifests on the way, outermost first.
    pub generators: Vec<String>,
    pub chart_template: Option<String>,
    /// The file of a kustomization that holds or generates it.
    pub kustomize_file: Option<String>,
    /// The patches that were applied to it, in their order.
    pub patches: Vec<String>,
    /// What the outermost chart was given. It is left out if the Release reads a secret.
    pub chart_values: Option<Value>,
    /// The control resources that decide an object that nyl makes itself.
    pub resources: Vec<String>,
    pub release: Option<ReleaseOrigin>,
}

/// What a Release read, for any of its objects.
#[derive(Debug, PartialEq, Serialize)]
pub struct ReleaseOrigin {
    pub name: String,
    pub group: Option<String>,
    pub file: String,
    pub values: Vec<Supplied>,
    pub inputs: Vec<Supplied>,
    /// Files, chart folders and remote sources, in words.
    pub reads: Vec<String>,
}

/// A template value or an input, with where it comes from.
#[derive(Debug, PartialEq, Serialize)]
pub struct Supplied {
    pub name: String,
    /// The value, or `None` if it is secret, undefined or read from elsewhere.
    pub value: Option<Value>,
    pub from: String,
}

/// The object in one file of a tree, with what its Release's bundle knows of it.
pub(super) struct FileObject<'f> {
    pub(super) value: Value,
    /// The object's kind and name, as messages have them.
    pub(super) name: String,
    pub(super) release: Option<&'f TreeRelease>,
    /// Its position in the bundle and its summary there. An object that nyl makes itself has none.
    pub(super) object: Option<(usize, &'f Object)>,
}

impl<'f> FileObject<'f> {
    pub(super) fn find(
        db: &'f dyn Db,
        rendered: &'f RenderedTree,
        file: &TreeFile,
    ) -> Outcome<Self> {
        let tree = &rendered.tree;
        let text = String::from_utf8_lossy(rendered.bytes(file)?);
        let value = nyl_yaml::documents(&text, Dialect::Foreign)
            .flatten()
            .next()
            .map(|read| read.value)
            .unwrap_or_default();
        let is_its_release = |release: &&TreeRelease| match is_within(&file.path, CATALOG) {
            true => {
                text_at(&value, &["spec", "source", "path"])
                    == below(&tree.published.prefix, &release.folder)
            }
            false => is_within(&file.path, &release.folder),
        };
        let release = tree.releases.iter().find(is_its_release);
        let identity = Identity::of(&value).ok();
        let scope = Scope::target(&tree.target);
        let bundle = release.and_then(|release| {
            release::bundle(db, &scope, &release.entry)
                .value
                .as_ref()
                .ok()
        });
        // A Namespace is written again with its group's policy, so it is known by its names and not by its bytes.
        let is_this = |(_, object): &(usize, &Object)| {
            object.packed == file.packed
                || object.namespace.is_some() && identity.as_ref() == Some(&object.identity)
        };
        Ok(Self {
            object: bundle.and_then(|bundle| bundle.objects.iter().enumerate().rfind(is_this)),
            name: identity.map(|it| it.to_string()).unwrap_or_default(),
            value,
            release,
        })
    }
}

pub(crate) fn origin(db: &dyn Db, rendered: &RenderedTree, file: &TreeFile) -> Outcome<Origin> {
    let target = control::checked_target(db, &rendered.tree.target)?;
    let found = FileObject::find(db, rendered, file)?;
    let mut origin = Origin {
        target: rendered.tree.target.clone(),
        path: file.path.clone(),
        object: found.name,
        release: found
            .release
            .map(|release| release_origin(db, target, release)),
        ..Origin::default()
    };
    let text = String::from_utf8_lossy(rendered.bytes(file)?);
    match found.release.zip(found.object) {
        Some((release, (_, object))) => add_source(db, &mut origin, release, object, &text),
        None => origin.resources = resources(db, rendered, found.release),
    }
    Ok(origin)
}

/// Adds to `origin` the document and the generators that an object grew from. `text` is the object's file.
fn add_source(
    db: &dyn Db,
    origin: &mut Origin,
    release: &TreeRelease,
    object: &Object,
    text: &str,
) {
    let scope = Scope::target(&origin.target);
    let manifests = release::read_manifests(db, scope.clone(), release.entry.clone());
    let Some((_, document)) = manifests
        .value
        .as_ref()
        .ok()
        .and_then(|all| all.documents.get(object.document))
    else {
        return;
    };
    let span = document.span("kind");
    origin.source = Some(if span.rendered {
        span.file
    } else {
        span.to_string()
    });
    origin.patches = comments_on(text, "Patch");
    if object.generated {
        origin.generators = comments_on(text, "Resource");
        origin.kustomize_file = object.held_in.clone();
        origin.chart_template = object.template.clone();
        let is_open = !manifests
            .trace
            .iter()
            .any(|(fact, _)| reads_secret(db, &scope, fact));
        origin.chart_values = chart_values(document)
            .filter(|values| is_open && !values.is_null())
            .cloned();
    }
}

/// Returns what the provenance comments at the top of a file say about a topic.
fn comments_on(text: &str, topic: &str) -> Vec<String> {
    let start = format!("# Nyl-Provenance: {topic}: ");
    let comments = text.lines().take_while(|line| line.starts_with('#'));
    comments
        .filter_map(|line| line.strip_prefix(&start))
        .map(String::from)
        .collect()
}

/// Returns what a Release read.
fn release_origin(db: &dyn Db, target: &Target, release: &TreeRelease) -> ReleaseOrigin {
    let scope = Scope::target(&target.control.name);
    let bundle = release::bundle(db, &scope, &release.entry);
    let mut values = Vec::new();
    let mut reads = Vec::new();
    for (fact, _) in bundle.trace.iter() {
        values.extend(supplied_value(db, &scope, target, fact));
        if is_content(db, fact) {
            reads.push(fact.to_string());
        }
    }
    let declared = bundle
        .value
        .as_ref()
        .ok()
        .and_then(|bundle| bundle.release.as_ref());
    ReleaseOrigin {
        name: release.name.clone(),
        group: release.entry.group.as_deref().map(String::from),
        file: release.entry.file.to_string(),
        values,
        inputs: declared.map_or_else(Vec::new, |(own, _)| {
            supplied_inputs(target, release, &own.spec)
        }),
        reads,
    }
}

/// Returns the template value that `fact` is a read of, with the resources that it comes from.
fn supplied_value(db: &dyn Db, scope: &Scope, target: &Target, fact: &Fact) -> Option<Supplied> {
    let Fact::Context { path, .. } = fact else {
        return None;
    };
    let (value, from) = match value_read(db, scope, fact)? {
        _ if reads_secret(db, scope, fact) => (None, "secret".into()),
        None => (None, "undefined".into()),
        Some(value) => {
            let resources: Vec<_> = suppliers(db, target, path)
                .iter()
                .map(|(name, file)| format!("{name} in {file}"))
                .collect();
            (Some(value.clone()), resources.join(", over "))
        }
    };
    Some(Supplied {
        name: path.join("."),
        value,
        from,
    })
}

/// Returns each input that a Release declares, with where its value comes from.
fn supplied_inputs(
    target: &Target,
    release: &TreeRelease,
    spec: &release::ReleaseSpec,
) -> Vec<Supplied> {
    let group = release.entry.group.as_deref().unwrap_or_default();
    let bindings = target
        .control
        .spec
        .release_inputs
        .get(&format!("{group}/{}", release.name));
    let mut inputs = Vec::new();
    for (name, input) in &spec.inputs {
        let (value, from) = match bindings.and_then(|bindings| bindings.get(name)) {
            None => (input.default.clone(), "its default".into()),
            Some(binding) => bound(binding, target),
        };
        inputs.push(Supplied {
            name: name.clone(),
            value,
            from,
        });
    }
    inputs
}

/// Returns whether `fact` is a file, chart or source that was read, and not just looked for.
fn is_content(db: &dyn Db, fact: &Fact) -> bool {
    match fact {
        Fact::File(path) => matches!(
            files::file(db, FilePath::new(db, path.clone())),
            Ok(Some(_))
        ),
        Fact::Values(path, pointer) => matches!(
            values::chart_value(db, Place::local(path), pointer.clone()),
            Ok(ChartValue::Plain(_) | ChartValue::Secret(_))
        ),
        Fact::Folder(_) | Fact::Source(_) => true,
        _ => false,
    }
}

/// Returns the control resources of the tree, without the groups that a Release is not in.
pub(super) fn resources(
    db: &dyn Db,
    rendered: &RenderedTree,
    release: Option<&TreeRelease>,
) -> Vec<String> {
    let group = release.and_then(|release| release.entry.group.as_ref());
    let described = rendered.trace.iter().filter_map(|(fact, _)| match fact {
        Fact::Control(Kind::ApplicationGroup, name) if group.is_some_and(|group| group != name) => {
            None
        }
        Fact::Control(kind, name) => {
            let declaration = control::inventory(db).get(*kind, name).ok()?;
            Some(format!("{kind} {name} in {}", declaration.span("kind")))
        }
        _ => None,
    });
    described.collect()
}

fn chart_values(Document { value, .. }: &Document) -> Option<&Value> {
    match release::role(value) {
        Role::HelmChart => Some(&value["spec"]["values"]),
        Role::RemoteManifest | Role::Kustomization => None,
        _ => Some(&value["spec"]),
    }
}

/// Returns the value of a binding if it is written in the target, and where it comes from in words.
pub(super) fn bound(binding: &release::Binding, target: &Target) -> (Option<Value>, String) {
    use release::Binding::*;
    let at = |place: &str, pointer: &str| {
        if pointer.is_empty() {
            place.into()
        } else {
            format!("{pointer} of {place}")
        }
    };
    let from = match binding {
        Value(value) => {
            let control = &target.control;
            return (
                Some(value.clone()),
                format!(
                    "DeploymentTarget {} in {}",
                    control.name, control.resource.file
                ),
            );
        }
        FromFile(from) => at(&from.path, &from.pointer),
        FromGit(from) => at(
            &format!("{} at commit {}", from.path, from.commit),
            &from.pointer,
        ),
        FromPublication(from) => at(
            &format!("{} on the publication branch", from.path),
            &from.pointer,
        ),
        FromUnit(from) => {
            let part = from
                .output
                .as_ref()
                .or(from.artifact.as_ref())
                .map_or("", |part| part);
            at(&format!("{part} of the unit {}", from.unit), &from.pointer)
        }
    };
    (None, from)
}

/// Returns what a template found for `fact`, which is `Some(None)` if it found nothing. It returns `None` for a mapping
/// that the template only passed through.
pub(super) fn value_read<'db>(
    db: &'db dyn Db,
    scope: &Scope,
    fact: &Fact,
) -> Option<Option<&'db Value>> {
    let Fact::Context { path, whole } = fact else {
        return None;
    };
    match template::look_up(db, scope, path, *whole).as_ref().ok()? {
        ContextValue::Value(value) | ContextValue::Secret(value) => Some(Some(value)),
        ContextValue::Nothing => Some(None),
        ContextValue::Mapping => None,
    }
}

/// Returns the resources that a path of the template context comes from, each with its file. The one that wins is
/// first.
pub(super) fn suppliers<'t>(
    db: &'t dyn Db,
    target: &'t Target,
    path: &[Arc<str>],
) -> Vec<(String, &'t Place)> {
    let Target {
        control, cluster, ..
    } = target;
    match path.split_first().map(|(name, keys)| (&**name, keys)) {
        Some(("target", _)) => vec![(
            format!("DeploymentTarget {}", control.name),
            &control.resource.file,
        )],
        Some(("cluster", _)) => vec![(format!("Cluster {}", cluster.name), &cluster.resource.file)],
        Some(("values", keys)) => {
            let layers =
                values::layers_of_target(db, ScopeKey::new(db, Scope::target(&control.name)));
            let layers = values::deciding(layers.value.as_deref().unwrap_or_default(), keys);
            layers
                .into_iter()
                .map(|layer| (layer.owner.clone(), &layer.file))
                .collect()
        }
        _ => Vec::new(),
    }
}
