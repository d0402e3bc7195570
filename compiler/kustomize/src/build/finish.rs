//! What happens once, to the root's objects: hashes, references, vars, and their order.

use std::sync::Arc;

use nyl_yaml::{Node, Value};

use super::graph;
use crate::defaults::CONFIG;
use crate::hash::add_hashes;
use crate::object::{CHART_MARK, Id, Object, metadata_mut, turn_into_text};
use crate::objects::Objects;
use crate::order::Order;
use crate::patch::{NOTE_PREFIX, NOTES};
use crate::{
    Error, Host, Layer, LayerRequest, LoadRestriction, Location, Origin, Position, Result,
    Revision, Site, Warning, references, vars,
};

/// Annotations that Kustomize keeps notes in, and removes from its output whoever wrote them.
const OTHER_NOTES: [&str; 10] = [
    CHART_MARK,
    "config.kubernetes.io/path",
    "config.kubernetes.io/index",
    "config.kubernetes.io/origin",
    "config.k8s.io/id",
    "alpha.config.kubernetes.io/transformations",
    "internal.config.kubernetes.io/path",
    "internal.config.kubernetes.io/index",
    "internal.config.kubernetes.io/id",
    "internal.config.kubernetes.io/seqindent",
];

/// What `kustomize build` prints.
#[derive(Debug, PartialEq, Eq)]
pub struct Built {
    pub objects: Vec<BuiltObject>,
    pub warnings: Vec<Warning>,
}

/// A finished object, which shares its content with its layer. What Kustomize refuses only when it
/// prints, such as a repeated key, is found when the object is read or written.
#[derive(Debug, PartialEq, Eq)]
pub struct BuiltObject {
    root: Node,
    id: Id,
    /// The file that an error in its content points at.
    blamed: Location,
    pub origin: Origin,
    /// The patches that were applied to it, in their order: a file, or a place in a kustomization.
    pub patches: Vec<Arc<str>>,
    pub revisions: Vec<Revision>,
    /// About how many bytes it takes as text, without indentation.
    pub weight: usize,
}

impl BuiltObject {
    pub fn value(&self) -> Result<Value> {
        self.root.to_value().map_err(|why| self.blame(why))
    }

    /// Returns the top `levels` of collections of [`Self::value`], with null for each below.
    pub fn outline(&self, levels: usize) -> Result<Value> {
        self.root.to_outline(levels).map_err(|why| self.blame(why))
    }

    /// Appends [`Self::value`] as YAML, without making that value.
    pub fn write(&self, out: &mut String) -> Result<()> {
        self.root.write(out).map_err(|why| self.blame(why))
    }

    fn blame(&self, why: impl Into<Error>) -> Error {
        why.into().about(&self.id).at(&self.blamed, Position::Start)
    }
}

/// Builds the kustomization in a folder, whose links must be resolved.
pub fn build(
    host: &mut dyn Host,
    folder: &Location,
    restriction: LoadRestriction,
) -> Result<Built> {
    graph::check(host, folder, restriction)?;
    let layer = host.layer(&LayerRequest {
        folder: folder.clone(),
        restriction,
        schema: Default::default(),
        namespace: Some("".into()),
    })?;
    finish(&layer, folder).map_err(|error| error.at(&layer.file, Position::Start))
}

fn finish(layer: &Layer, folder: &Location) -> Result<Built> {
    let mut config = CONFIG.clone();
    for more in &layer.configurations {
        Arc::make_mut(&mut config).extend(more)?;
    }
    let mut objects = Objects::default();
    layer
        .objects
        .iter()
        .try_for_each(|object| objects.push(object.clone()))?;
    let mut warnings = layer.warnings.clone();
    add_hashes(&mut objects)?;
    references::follow(&mut objects, &config.references, &mut warnings)?;
    for warning in &mut warnings[layer.warnings.len()..] {
        warning.site = Some(Site {
            file: layer.file.clone(),
            position: Position::Start,
        });
    }
    warnings.dedup();
    vars::expand(&mut objects, &layer.vars, &config.var_reference)?;
    for index in objects.search(&[], is_local) {
        objects.remove(index);
    }
    objects.require_distinct()?;
    let mut objects = objects.into_vec();
    layer
        .order
        .as_ref()
        .unwrap_or(&Order::default())
        .sort(&mut objects);
    let mut built = Vec::with_capacity(objects.len());
    for mut object in objects {
        remove_notes(&mut object);
        add_build_metadata(&mut object, &layer.build_metadata, folder)
            .map_err(|error| error.about(&object.id))?;
        let blamed = match &object.origin {
            Origin::File(file) if object.patches.is_empty() => file,
            _ => &layer.file,
        };
        built.push(BuiltObject {
            blamed: blamed.clone(),
            root: object.root,
            id: object.id,
            origin: object.origin,
            patches: object.patches,
            revisions: object.revisions,
            weight: object.weight,
        });
    }
    Ok(Built {
        objects: built,
        warnings,
    })
}

/// Returns whether an object is there only for others to take values from.
fn is_local(object: &Object) -> bool {
    let annotations = object.metadata("annotations");
    let mark =
        annotations.and_then(|annotations| annotations.get("config.kubernetes.io/local-config"));
    mark.is_some_and(|mark| mark.text() != "false")
}

fn remove_notes(object: &mut Object) {
    let is_note = |key: &str| {
        OTHER_NOTES.contains(&key)
            || key
                .strip_prefix(NOTE_PREFIX)
                .is_some_and(|name| NOTES.contains(&name))
    };
    if object
        .metadata("annotations")
        .is_some_and(|pairs| pairs.entries().any(|(key, _)| is_note(key)))
    {
        let annotations = metadata_mut(&mut object.root)
            .and_then(|metadata| metadata.get_mut("annotations")?.as_map_mut());
        annotations
            .into_iter()
            .for_each(|annotations| annotations.retain(|key, _| !is_note(key)));
    }
    turn_into_text(&mut object.root, "annotations");
}

fn add_build_metadata(object: &mut Object, options: &[String], root: &Location) -> Result<()> {
    for option in options {
        let (field, key, text) = match &**option {
            "managedByLabel" => (
                "labels",
                "app.kubernetes.io/managed-by",
                "kustomize-v5.8.1".into(),
            ),
            "originAnnotations" => (
                "annotations",
                "config.kubernetes.io/origin",
                origin_note(&object.origin, root)?,
            ),
            "transformerAnnotations" => {
                return Err(Error::unsupported(
                    "`buildMetadata: [transformerAnnotations]` is not supported",
                ));
            }
            _ => {
                return Err(Error::invalid(format!(
                    "`{option}` is no option of `buildMetadata`"
                )));
            }
        };
        let pairs = metadata_mut(&mut object.root)
            .map(|metadata| metadata.get_or_insert_with(field, Node::default));
        if let Some(pairs) = pairs {
            let old = pairs.entries().map(|(key, value)| (key, value.clone()));
            *pairs = nyl_yaml::Mapping::from_iter(old.chain([(key, Node::string(&text))])).into();
        }
    }
    Ok(())
}

fn origin_note(origin: &Origin, root: &Location) -> Result<String> {
    let unknown =
        || Error::unsupported("`originAnnotations` is not supported for a remote file or base");
    let path = |file: &Location| {
        file.relative_to(root)
            .map(|path| nyl_yaml::to_string(&path.into()))
            .ok_or_else(unknown)
    };
    match origin {
        Origin::File(file) => Ok(format!("path: {}", path(file)?)),
        Origin::Generator(kind, file) => Ok(format!(
            "configuredIn: {}configuredBy:\n  apiVersion: builtin\n  kind: {kind}\n",
            path(file)?
        )),
        Origin::Chart { kustomization, .. } => origin_note(
            &Origin::Generator("HelmChartInflationGenerator", kustomization.clone()),
            root,
        ),
        Origin::Url(_) | Origin::Given(_) => Err(unknown()),
    }
}
