//! Describes each object that differs between two trees, for a report and its diff.

use std::collections::{BTreeMap, HashSet};

use nyl_compiler::check::hazards::Hazard;
use nyl_compiler::check::schemas::{RefusedUpdate, RefusedUpdates};
use nyl_compiler::compare::{Comparison, HeldObject, ObjectPair, Verb, is_in_catalog};
use nyl_diagnostic::codes;
use nyl_yaml::Value;
use rayon::prelude::*;
use serde::Serialize;

use super::images::{self, ImageChange};
use super::{ApplicationChanges, FilePatch, ReviewRequest, Substance};
use crate::mask::Masker;

/// The kinds whose deletion takes other things with it, by API group, the gravest first.
const GRAVE: [(&str, &str); 5] = [
    ("argoproj.io", "Application"),
    ("", "Namespace"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("", "PersistentVolumeClaim"),
    ("", "PersistentVolume"),
];

/// The labels in which charts record their own version, and their application's.
const VERSION_LABELS: [&str; 3] = ["helm.sh/chart", "chart", "app.kubernetes.io/version"];

/// One line of a report.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectChange {
    pub change: Verb,
    pub api_version: String,
    pub kind: String,
    /// The one that it ends up in.
    pub namespace: Option<String>,
    pub name: String,
    pub application: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moved_from: Option<String>,
    /// Below the prefix.
    pub path: String,
    pub version_labels_only: bool,
    /// Why the API server would refuse to make the change to the object that it has.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub must_recreate: Vec<String>,
    /// The rules about changes that could not be evaluated for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecided: Vec<String>,
    /// That of its diff, if it has one.
    #[serde(skip)]
    pub substance: Option<Substance>,
}

impl ObjectChange {
    /// Its rank among the kinds that are dangerous to delete.
    pub fn gravity(&self) -> Option<usize> {
        let group = self
            .api_version
            .rsplit_once('/')
            .map_or("", |(group, _)| group);
        GRAVE.iter().position(|grave| *grave == (group, &self.kind))
    }

    /// Returns words such as "Deployment shop/web".
    pub fn title(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{} {namespace}/{}", self.kind, self.name),
            None => format!("{} {}", self.kind, self.name),
        }
    }

    pub fn is_crd(&self) -> bool {
        self.kind == "CustomResourceDefinition" && self.gravity().is_some()
    }
}

/// Returns the changes of each Application that `request` selects, and their diffs.
pub(super) fn describe_all(
    comparison: &Comparison<'_>,
    hazards: &[Hazard],
    refused: &RefusedUpdates,
    request: &ReviewRequest,
    masker: &Masker,
    folder: &str,
) -> (Vec<ApplicationChanges>, Vec<FilePatch>) {
    let of_data = hazards
        .iter()
        .filter(|hazard| hazard.problem.code == codes::HAZARD_DATA);
    let lost: HashSet<_> = of_data.map(|hazard| hazard.problem.subject()).collect();
    let mut selected = Vec::new();
    for pair in &comparison.pairs {
        let [before, after] = pair.sides();
        let sides = [(before, &comparison.before), (after, &comparison.after)];
        if !sides.iter().any(|(object, tree)| {
            object.is_some_and(|object| request.selection.includes(tree, &object.path))
        }) {
            continue;
        }
        match pair {
            // It would be deleted and made again, which is no move.
            ObjectPair::Both { before, after } if lost.contains(&*before.subject()) => {
                selected.extend([
                    (Verb::Removed, before, [Some(before), None]),
                    (Verb::Added, after, [None, Some(after)]),
                ]);
            }
            _ => selected.push((pair.verb(), pair.latest(), pair.sides())),
        }
    }
    let described: Vec<_> = selected
        .into_par_iter()
        .map(|(verb, shown, sides)| {
            let refused = refused.of(shown).filter(|_| sides[0].is_some());
            describe(
                verb,
                shown,
                sides,
                refused,
                masker,
                request.show_secrets,
                folder,
            )
        })
        .collect();

    let mut applications = BTreeMap::new();
    let mut patches = Vec::new();
    for (object, images, patch) in described {
        let name = object.application.clone();
        let catalog = is_in_catalog(&object.path);
        let empty = ApplicationChanges {
            name: name.clone(),
            catalog,
            objects: Vec::new(),
            images: Vec::new(),
        };
        let changes = applications.entry((!catalog, name)).or_insert(empty);
        changes.objects.push(object);
        changes.images.extend(images);
        patches.extend(patch);
    }
    for changes in applications.values_mut() {
        changes.objects.sort_by_key(|object| object.change);
        changes.images.sort();
        changes.images.dedup();
    }
    patches.sort_by(|a, b| (&a.path, a.change).cmp(&(&b.path, b.change)));
    (applications.into_values().collect(), patches)
}

/// `shown` is the one of the two `sides` that the report names.
fn describe(
    change: Verb,
    shown: &HeldObject,
    sides: [Option<&HeldObject>; 2],
    refused: Option<&RefusedUpdate>,
    masker: &Masker,
    show_secrets: bool,
    folder: &str,
) -> (ObjectChange, Vec<ImageChange>, Option<FilePatch>) {
    let values = sides.map(|object| object.map(|object| &object.value));
    let path = shown.own_path();
    let moved = sides[0].filter(|_| change == Verb::Moved);
    let RefusedUpdate { reasons, undecided } = refused.cloned().unwrap_or_default();
    let mut object = ObjectChange {
        change,
        api_version: shown.identity.api_version.clone(),
        kind: shown.identity.kind.clone(),
        namespace: shown.namespace.clone(),
        name: shown.identity.name.clone(),
        application: shown
            .application
            .as_ref()
            .map(|application| application.name.clone()),
        moved_from: moved.and_then(HeldObject::home).map(String::from),
        path: path.clone(),
        version_labels_only: match values {
            [Some(before), Some(after)] => {
                change == Verb::Changed
                    && reasons.is_empty()
                    && differ_only_in_version(before, after, "")
            }
            _ => false,
        },
        must_recreate: masked_texts(reasons, masker),
        undecided: masked_texts(undecided, masker),
        substance: None,
    };
    let masked = masker.both(values);
    let masked = masked.each_ref().map(Option::as_ref);
    let shown = if show_secrets { values } else { masked };
    let renamed_from = moved.map(HeldObject::own_path).filter(|old| *old != path);
    let patch = (values[0] != values[1] || renamed_from.is_some())
        .then(|| FilePatch::of_object(folder, path, renamed_from, shown));
    object.substance = patch.as_ref().map(|patch| patch.substance);
    (object, images::changes(masked), patch)
}

fn masked_texts(texts: Vec<String>, masker: &Masker) -> Vec<String> {
    let [_, masked] = masker.both([None, Some(&texts.into())]);
    masked
        .and_then(|list| serde_json::from_value(list).ok())
        .unwrap_or_default()
}

/// Whether two values differ in nothing but a chart's version labels. `key` is what both are the value of.
fn differ_only_in_version(before: &Value, after: &Value, key: &str) -> bool {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            let is_version = |name: &str| key == "labels" && VERSION_LABELS.contains(&name);
            let mut entries = before.iter().zip(after.values());
            before.keys().eq(after.keys())
                && entries.all(|((name, old), new)| {
                    is_version(name) || differ_only_in_version(old, new, name)
                })
        }
        (Value::Array(before), Value::Array(after)) => {
            before.len() == after.len()
                && before
                    .iter()
                    .zip(after)
                    .all(|(old, new)| differ_only_in_version(old, new, ""))
        }
        _ => before == after,
    }
}
