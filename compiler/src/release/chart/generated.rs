//! The generated values of a Release's objects, and the baseline as one chart of a Release sees it.

use std::sync::Arc;

use nyl_diagnostic::Diagnostic;
use nyl_helm::compare::{FieldStep, Path};
use nyl_helm::generated::{
    Baseline, Fate, GeneratedField, GeneratedObject, ObjectName, Obstacle, varying_passwords,
};
use nyl_yaml::{Map, Value};
use serde::{Deserialize, Serialize};

use super::RandomOwner;
use super::baseline::EarlierObject;
use crate::db::Tracer;
use crate::db::world::EarlierName;
use crate::project::control::ApplicationGroup;

/// The fields of one object that a chart generated, and what became of their published values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeneratedValues {
    pub fields: Vec<GeneratedField>,
    /// The name that the object has in the baseline, if that is generated and has changed.
    pub earlier_name: Option<String>,
    /// Whether this is a Secret of which nyl cannot tell what is generated: the `helm` program printed it for a chart
    /// that may draw, or its chart was given generated values by another. `fields` then has all its keys. None is
    /// marked as secret, and each that changes is a rotation. In another kind that the program printed, they are the
    /// fields that differ between two of its runs.
    pub is_untraced: bool,
}

impl GeneratedValues {
    /// Takes note that the baseline now has these very values.
    pub(crate) fn mark_kept(&mut self) {
        self.earlier_name = None;
        for field in &mut self.fields {
            field.fate = Fate::Kept;
        }
    }
}

/// The generated values of a chart's objects, each with the object's names.
pub(crate) type ChartValues = Vec<(ObjectName, GeneratedValues)>;

pub(super) fn traced(objects: Vec<GeneratedObject>) -> ChartValues {
    let split = |object: GeneratedObject| {
        let values = GeneratedValues {
            fields: object.fields,
            earlier_name: object.earlier_name,
            is_untraced: false,
        };
        (object.name, values)
    };
    objects.into_iter().map(split).collect()
}

/// Answers the engine's questions for one render. The engine cannot fail on the baseline's behalf, so the first
/// problem is kept for [`Self::finish`].
pub(crate) struct OwnBaseline<'b, 'db> {
    tracer: &'b mut Tracer<'db>,
    owner: &'b RandomOwner,
    problem: Option<Diagnostic>,
}

impl<'b, 'db> OwnBaseline<'b, 'db> {
    pub(crate) fn new(tracer: &'b mut Tracer<'db>, owner: &'b RandomOwner) -> Self {
        Self {
            tracer,
            owner,
            problem: None,
        }
    }

    /// Fails if some of the baseline could not be read, since its values would then be drawn anew.
    pub(crate) fn finish(self) -> Result<(), Diagnostic> {
        self.problem.map_or(Ok(()), Err)
    }

    /// Compares each key of a Secret with the baseline's. It returns `None` for any other object.
    pub(crate) fn untraced(&mut self, object: &Value) -> Option<GeneratedValues> {
        let name = ObjectName::of(object);
        if name.kind != "Secret" || !name.group.is_empty() || self.omits(object) {
            return None;
        }
        let mut paths = Vec::new();
        for section in ["data", "stringData"] {
            for key in object[section].as_object().into_iter().flat_map(Map::keys) {
                paths.push(Path(
                    [section, key].map(|key| FieldStep::Key(key.into())).into(),
                ));
            }
        }
        Some(self.compared(object, paths, false))
    }

    /// Compares the fields with the baseline's in which `object` differs from `again`, which is a second render of it.
    /// It returns `None` if none of them can be a password.
    pub(super) fn varying(&mut self, object: &Value, again: &Value) -> Option<GeneratedValues> {
        let paths = varying_passwords(object, again, self.tracer.now());
        (!paths.is_empty() && !self.omits(object)).then(|| self.compared(object, paths, true))
    }

    fn compared(&mut self, object: &Value, paths: Vec<Path>, is_secret: bool) -> GeneratedValues {
        let name = ObjectName::of(object);
        let earlier = self.objects(&name).pop().unwrap_or_default();
        let is_rotated = self.is_rotated(&name, None);
        let mut fields = Vec::new();
        for path in paths {
            let published = path
                .follow(object, &earlier)
                .and_then(|it| it.get(&earlier));
            let fate = match published.unwrap_or(&Value::Null) {
                same if path.get(object) == Some(same) => Fate::Kept,
                Value::Null => Fate::New,
                _ if is_rotated => Fate::Requested,
                _ => Fate::Rotated {
                    why: Obstacle::Untraced,
                },
            };
            fields.push(GeneratedField {
                path,
                is_secret,
                fate,
                expires: None,
            });
        }
        GeneratedValues {
            fields,
            earlier_name: None,
            is_untraced: true,
        }
    }

    /// Returns whether the baseline has `object` as it is, apart from its metadata.
    pub(super) fn has(&mut self, object: &Value) -> bool {
        let is_same = |earlier: &Value| {
            let mut fields = object.as_object().into_iter().flatten();
            fields.all(|(key, value)| match key.as_str() {
                "metadata" => has_same_entries(value, &earlier[key]),
                _ => earlier[key] == *value,
            })
        };
        self.objects(&ObjectName::of(object)).iter().any(is_same)
    }

    fn question(&self, name: &ObjectName, is_start: bool) -> Arc<EarlierName> {
        Arc::new(EarlierName {
            kind: name.kind.clone(),
            namespace: name
                .namespace
                .as_ref()
                .unwrap_or(&self.owner.namespace)
                .clone(),
            name: name.name.clone(),
            is_start,
        })
    }

    fn find(&mut self, name: &ObjectName, is_start: bool) -> Vec<Value> {
        let wanted = self.question(name, is_start);
        let mut found = self
            .tracer
            .earlier_objects(&wanted)
            .unwrap_or_else(|problem| {
                self.problem.get_or_insert(problem);
                Vec::new()
            });
        found.retain(|earlier| {
            ObjectName::of(&earlier.value).group == name.group
                && self.namespace_of(earlier) == wanted.namespace
        });
        if found.iter().any(|earlier| self.is_own(earlier)) {
            found.retain(|earlier| self.is_own(earlier));
        }
        found.into_iter().map(|earlier| earlier.value).collect()
    }

    /// Returns whether an earlier object came from this Release.
    fn is_own(&self, earlier: &EarlierObject) -> bool {
        let owner = self.owner;
        let name = owner.release.rsplit('/').next().unwrap_or_default();
        let is_in_own_folder = earlier.path.split('/').any(|folder| folder == name);
        let is_for_us = match &earlier.generator_namespace {
            Some(namespace) if *namespace != owner.chart_namespace => false,
            Some(namespace) if *namespace == owner.namespace => true,
            _ => !owner.is_included || is_in_own_folder,
        };
        is_for_us && earlier.source.as_deref() == Some(&owner.file)
    }

    /// Returns the namespace that an earlier object went to. Two Releases may each have an object of one name that
    /// names no namespace, and neither must take the other's password.
    fn namespace_of(&self, earlier: &EarlierObject) -> String {
        match ObjectName::of(&earlier.value).namespace {
            Some(written) => written,
            None if self.is_own(earlier) => self.owner.namespace.clone(),
            None => (earlier.generator_namespace.clone()).unwrap_or_else(|| "default".into()),
        }
    }

    /// Returns where the Release's objects go that name no namespace.
    fn destination(&mut self) -> String {
        let group = self.owner.group.as_deref();
        let group = group.and_then(|name| self.tracer.control::<ApplicationGroup>(name).ok());
        let of_group = group.and_then(|group| group.spec.destination_namespace);
        of_group.map_or_else(|| self.owner.namespace.clone(), |name| name.to_string())
    }
}

/// Returns whether two objects' metadata agree. Empty labels and annotations are dropped on the way to a tree.
fn has_same_entries(own: &Value, earlier: &Value) -> bool {
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|it| it.is_empty());
    let mut entries = own.as_object().into_iter().flatten();
    entries.all(|(key, value)| earlier[key] == *value || is_empty(value) && is_empty(&earlier[key]))
}

impl Baseline for OwnBaseline<'_, '_> {
    fn objects(&mut self, name: &ObjectName) -> Vec<Value> {
        self.find(name, false)
    }

    fn objects_starting_with(&mut self, name: &ObjectName) -> Vec<Value> {
        self.find(name, true)
    }

    fn is_rotated(&mut self, name: &ObjectName, generated_from: Option<usize>) -> bool {
        let start = ObjectName {
            name: name.name[..generated_from.unwrap_or(name.name.len())].into(),
            ..name.clone()
        };
        // This is the question that was asked for the object itself, and so is no new fact.
        let wanted = self.question(&start, generated_from.is_some());
        let Ok(found) = self.tracer.candidates(&wanted) else {
            return false;
        };
        found.rotations.iter().any(|rotation| {
            let namespace = name.namespace.clone().unwrap_or_else(|| self.destination());
            rotation.names(&name.kind, name.namespace.is_some(), &namespace, &name.name)
        })
    }

    fn omits(&self, object: &Value) -> bool {
        !self.owner.hooks.keep(object)
    }
}
