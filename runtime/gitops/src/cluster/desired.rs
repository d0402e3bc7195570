//! What a file asks a cluster to hold.

use std::sync::Arc;

use http::Method;
use nyl_compiler::RenderedFile;
use nyl_compiler::project::document::{as_mapping, mapping_at};
use nyl_compiler::release::{Identity, Object, may_replace};
use nyl_diagnostic::{Diagnostic, Diagnostics, codes};
use nyl_yaml::{Dialect, Value};

use super::hook::other_occasions;
use super::object::{MANAGER, as_sent};
use super::prune::RESOURCE_POLICY;
use super::{Connection, ObjectKey, ReleaseName, RequestFailure, ServedKind};
use crate::mask::{Masker, without_secrets};

/// How an apply treats the Release's earlier revisions.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tracking {
    /// Objects that earlier revisions had and this one lacks are pruned.
    Replace,
    /// The new revision keeps the objects of the earlier ones.
    Append,
    /// No revision is read or written.
    Off,
}

/// The objects that a cluster should hold as one Release. It comes from a rendered file, or from a revision on a
/// rollback.
pub struct DesiredRelease {
    /// The Release's namespace is also that of every object that names none.
    pub release: ReleaseName,
    pub tracking: Tracking,
    /// Namespaces besides the Release's own that are created if they are missing.
    pub namespaces: Vec<String>,
    pub objects: Vec<Value>,
    pub is_rollback: bool,
    /// Knows the secrets that the objects hold outside Secrets.
    pub masker: Arc<Masker>,
}

impl DesiredRelease {
    /// Returns the values of these objects, and a note for each that is left out.
    pub fn objects_of(
        file: &RenderedFile,
        objects: &[&Object],
    ) -> Result<(Vec<Value>, Diagnostics), Diagnostic> {
        let mut values = Vec::new();
        let mut notes = Vec::new();
        for object in objects {
            let lost = |error| {
                Diagnostic::error(
                    codes::CACHE_DAMAGED,
                    format!("cannot read {} again: {error}", object.identity),
                )
            };
            for document in nyl_yaml::read(
                &String::from_utf8_lossy(file.bytes(object)?),
                Dialect::Foreign,
            )
            .map_err(lost)?
            {
                // Such a Job may well wipe what the Release keeps, and applying it would run it.
                if let Some(events) = other_occasions(&document.value) {
                    let message = format!("{} is left out, as a `{events}` hook", object.identity);
                    notes.push(Diagnostic::info(codes::HOOK_LEFT_OUT, message));
                    continue;
                }
                let mut value = document.value;
                // Helm never deletes these. Only the object can say so once the chart no longer has it.
                if object.template.as_deref().is_some_and(is_in_crds_folder) {
                    let metadata = mapping_at(as_mapping(&mut value), "metadata");
                    mapping_at(metadata, "annotations")
                        .insert(RESOURCE_POLICY.into(), "keep".into());
                }
                values.push(value);
            }
        }
        Ok((values, notes))
    }
}

/// Returns whether a path such as `top/charts/sub/crds/a.yaml` is in the `crds/` of a chart or subchart.
fn is_in_crds_folder(template: &str) -> bool {
    let mut folders = template.split('/').skip(1).step_by(2);
    folders.find(|folder| *folder != "charts") == Some("crds")
}

/// An object with its namespace settled.
#[derive(Clone)]
pub(super) struct DesiredObject {
    pub(super) key: ObjectKey,
    pub(super) value: Value,
    /// The server makes up its name, so it is created anew each time.
    pub(super) generated: bool,
    /// The namespace that a cluster-scoped object was written with.
    ignored_namespace: Option<String>,
    pub(super) masker: Arc<Masker>,
}

impl DesiredObject {
    /// Returns a refusal of this object without the values of a Secret, which the server may quote.
    pub(super) fn concealed(&self, failure: RequestFailure) -> RequestFailure {
        let message = without_secrets(&failure.message, &as_sent(&self.value));
        RequestFailure {
            message: without_secrets(&message, &self.value),
            ..failure
        }
    }

    /// A revision keeps an ignored namespace. Nyl 0.5.9 compares keys with it, and would otherwise prune what it has
    /// just applied.
    pub(super) fn recorded_key(&self) -> ObjectKey {
        let mut key = self.key.clone();
        key.namespace = key.namespace.or_else(|| self.ignored_namespace.clone());
        key
    }

    pub(super) fn recorded_value(&self) -> Value {
        in_namespace(self.value.clone(), self.recorded_key().namespace.as_deref())
    }
}

fn in_namespace(mut object: Value, namespace: Option<&str>) -> Value {
    let metadata = mapping_at(as_mapping(&mut object), "metadata");
    metadata.remove("namespace");
    metadata.extend(namespace.map(|namespace| ("namespace".into(), namespace.into())));
    object
}

impl Connection {
    /// Returns the Release's objects in the order in which they are applied.
    pub(super) fn wanted(
        &self,
        desired: &DesiredRelease,
    ) -> Result<Vec<DesiredObject>, Diagnostic> {
        let mut wanted: Vec<DesiredObject> = Vec::new();
        for value in &desired.objects {
            let nameless = |field| {
                Diagnostic::error(
                    codes::OBJECT_INVALID,
                    format!("an object needs `{field}`, as text"),
                )
            };
            let identity = Identity::of(value).map_err(nameless)?;
            let mut key = ObjectKey::of(&identity);
            let crd = desired
                .objects
                .iter()
                .find(|crd| crd["kind"] == "CustomResourceDefinition" && key.is_defined_by(crd));
            let is_namespaced = match crd {
                Some(crd) => crd["spec"]["scope"] != "Cluster",
                None => (self.resource(&identity.api_version, &identity.kind))
                    .map_err(|failure| {
                        failure.while_trying(format_args!("look up {}", identity.api_version))
                    })?
                    .is_none_or(|resource| resource.namespaced),
            };
            let ignored_namespace = identity.namespace.clone().filter(|_| !is_namespaced);
            key.namespace = is_namespaced.then(|| {
                identity
                    .namespace
                    .unwrap_or_else(|| desired.release.namespace.clone())
            });
            let value = in_namespace(value.clone(), key.namespace.as_deref());
            let twin = wanted.iter().position(|earlier| {
                !earlier.generated && !identity.generated && earlier.key.is_same(&key)
            });
            if let Some(at) = twin {
                if !may_replace(&value, &wanted[at].value) {
                    continue;
                }
                wanted.remove(at);
            }
            wanted.push(DesiredObject {
                key,
                value,
                generated: identity.generated,
                ignored_namespace,
                masker: desired.masker.clone(),
            });
        }
        wanted.sort_by_key(|object| object.key.turn());
        Ok(wanted)
    }

    /// Returns the object as the cluster has it now, if it does.
    pub(super) fn live(&self, object: &DesiredObject) -> Result<Option<Value>, RequestFailure> {
        let DesiredObject { key, generated, .. } = object;
        let resource = self
            .resource(&key.api_version(), key.kind())?
            .filter(|_| !generated);
        resource.map_or(Ok(None), |resource| {
            self.get(&resource, key.namespace.as_deref(), &key.name)
        })
    }

    fn kind_of(&self, object: &DesiredObject) -> Result<ServedKind, RequestFailure> {
        let key = &object.key;
        self.resource(&key.api_version(), key.kind())?
            .ok_or_else(|| RequestFailure {
                status: Some(404),
                message: format!(
                    "the cluster does not serve {} in {}",
                    key.kind(),
                    key.api_version()
                ),
            })
    }

    pub(super) fn path_of(&self, object: &DesiredObject) -> Result<String, RequestFailure> {
        Ok(self
            .kind_of(object)?
            .path(object.key.namespace.as_deref(), &object.key.name))
    }

    /// Sends a server-side apply, and returns the object as it then is, or as it would be after a dry run.
    pub(super) fn put(
        &self,
        object: &DesiredObject,
        dry_run: bool,
    ) -> Result<Value, RequestFailure> {
        if object.generated {
            return self.create(object, dry_run);
        }
        let path = format!(
            "{}?force=true&{}",
            self.path_of(object)?,
            write_options(dry_run)
        );
        self.send(Method::PATCH, &path, Some(&as_sent(&object.value)))
            .map_err(|failure| object.concealed(failure))
    }

    /// Succeeds if the server would take the object, were the live one not there. It looks at the name last.
    pub(super) fn dry_run_anew(&self, object: &DesiredObject) -> Result<(), RequestFailure> {
        match self.create(object, true) {
            Err(failure) if !failure.is_conflict() => Err(failure),
            _ => Ok(()),
        }
    }

    fn create(&self, object: &DesiredObject, dry_run: bool) -> Result<Value, RequestFailure> {
        let collection = self
            .kind_of(object)?
            .collection(object.key.namespace.as_deref());
        let path = format!("{collection}?{}", write_options(dry_run));
        self.send(Method::POST, &path, Some(&as_sent(&object.value)))
            .map_err(|failure| object.concealed(failure))
    }
}

fn write_options(dry_run: bool) -> String {
    let dry_run = if dry_run { "&dryRun=All" } else { "" };
    format!("fieldManager={MANAGER}&fieldValidation=Strict{dry_run}")
}
