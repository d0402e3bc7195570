//! An object's place in a cluster, what can happen to it there, and what must not be shown of it.

use std::fmt;

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_compiler::project::document::{as_mapping, mapping_at};
use nyl_compiler::release::Identity;
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use crate::mask::{Masker, is_secret};
use crate::review::FilePatch;

/// The field manager of everything that nyl applies, as of Nyl 0.5.9.
pub(super) const MANAGER: &str = "nyl";

/// Kinds that others need to be there first, in turns. Custom kinds come after all the rest, and [`LAST`] after them.
const FIRST: &[&[&str]] = &[
    &["Namespace", "CustomResourceDefinition"],
    &[
        "ClusterRole",
        "IngressClass",
        "LimitRange",
        "NetworkPolicy",
        "PriorityClass",
        "ResourceQuota",
        "Role",
        "RuntimeClass",
        "ServiceAccount",
        "StorageClass",
    ],
    &[
        "ClusterRoleBinding",
        "ConfigMap",
        "PersistentVolume",
        "PersistentVolumeClaim",
        "RoleBinding",
        "Secret",
        "Service",
    ],
];

/// Kinds that are applied last. They send requests to Pods that may not run yet, and so could shut out the rest of
/// their own Release.
const LAST: &[&str] = &[
    "APIService",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicyBinding",
    "ValidatingWebhookConfiguration",
];

/// What identifies an object in a cluster. Revisions store these keys, so that a later apply knows what to prune.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectKey {
    gvk: Kind,
    /// This is `None` for a cluster-scoped kind, except in a revision, which keeps the namespace that the object was
    /// written with.
    pub namespace: Option<String>,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kind {
    group: String,
    version: String,
    kind: String,
}

impl ObjectKey {
    pub(super) fn of(identity: &Identity) -> Self {
        let version = identity.api_version.rsplit('/').next().unwrap_or_default();
        let gvk = Kind {
            group: identity.group().into(),
            version: version.into(),
            kind: identity.kind.clone(),
        };
        Self {
            gvk,
            namespace: identity.namespace.clone(),
            name: identity.name.clone(),
        }
    }

    pub(super) fn group(&self) -> &str {
        &self.gvk.group
    }

    pub(super) fn kind(&self) -> &str {
        &self.gvk.kind
    }

    pub(super) fn api_version(&self) -> String {
        nyl_compiler::db::place::below(&self.gvk.group, &self.gvk.version)
    }

    /// Returns whether two keys name one object. An API version is only a view of an object, so it is not compared.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.is_namesake(other) && self.namespace == other.namespace
    }

    /// Returns whether two keys are the same apart from their namespaces. For a cluster-scoped kind, they then name one
    /// object.
    pub(super) fn is_namesake(&self, other: &Self) -> bool {
        (&self.name, self.kind(), self.group()) == (&other.name, other.kind(), other.group())
    }

    pub(super) fn is_namespace(&self) -> bool {
        (self.group(), self.kind()) == ("", "Namespace")
    }

    pub(super) fn is_crd(&self) -> bool {
        (self.group(), self.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    pub(super) fn is_defined_by(&self, crd: &Value) -> bool {
        crd["spec"]["group"] == self.group() && crd["spec"]["names"]["kind"] == self.kind()
    }

    /// Returns the object's turn. Objects are applied in rising turns and deleted in falling ones.
    pub(super) fn turn(&self) -> usize {
        let group = self.group();
        let is_built_in =
            !group.contains('.') || group.ends_with(".k8s.io") && !group.starts_with("gateway.");
        match FIRST.iter().position(|kinds| kinds.contains(&self.kind())) {
            _ if !is_built_in => FIRST.len() + 1,
            Some(turn) => turn,
            None if LAST.contains(&self.kind()) => FIRST.len() + 2,
            None => FIRST.len(),
        }
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let within = self
            .namespace
            .as_ref()
            .map(|namespace| format!("{namespace}/"))
            .unwrap_or_default();
        write!(f, "{} {within}{}", self.kind(), self.name)
    }
}

/// What happened to an object or, in a diff, what would.
#[derive(Clone, Debug, PartialEq)]
pub enum ObjectAction {
    Created,
    /// The object changed, as this unified diff says. No value of a Secret shows in it.
    Updated(String),
    /// A hook was deleted and created anew, with the changes in this unified diff.
    Replaced(String),
    /// A hook that has not changed was deleted and created anew, so that it runs.
    RunAgain,
    /// A hook is for another occasion, so it was neither created nor changed.
    NotDue,
    Unchanged,
    Deleted,
    /// The Release no longer has it, and this is why it stays.
    Kept(String),
    Failed(String),
    /// Its turn did not come, because something before it failed.
    NotTried,
}

/// One object, and what an operation did or would do to it.
#[derive(Clone, Debug, PartialEq)]
pub struct ObjectChange {
    pub key: ObjectKey,
    pub action: ObjectAction,
}

impl ObjectChange {
    /// Returns whether the cluster is not already as it should be for this object.
    pub fn is_difference(&self) -> bool {
        !matches!(
            self.action,
            ObjectAction::Unchanged
                | ObjectAction::RunAgain
                | ObjectAction::NotDue
                | ObjectAction::Kept(_)
        )
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.action, ObjectAction::Failed(_))
    }
}

/// Returns the object as it is sent to the server.
pub(super) fn as_sent(object: &Value) -> Value {
    let mut object = with_encoded_data(object.clone());
    // A controller fills in the rules of an aggregated role. Even an empty list would take them away until it has.
    if object["kind"] == "ClusterRole"
        && object["aggregationRule"].is_object()
        && is_of_group(&object, "rbac.authorization.k8s.io")
    {
        as_mapping(&mut object).remove("rules");
    }
    // Charts write `rollingUpdate: null` for the sake of kubectl's own merging. To the server, that keeps the old value.
    if let Some(strategy) = strategy_without_rolling(&object) {
        let spec = mapping_at(as_mapping(&mut object), "spec");
        mapping_at(spec, strategy).remove("rollingUpdate");
    }
    object
}

fn is_of_group(object: &Value, group: &str) -> bool {
    Identity::of(object).is_ok_and(|identity| identity.group() == group)
}

/// Returns the field of `spec` that holds a workload's strategy, if that is one which allows no `rollingUpdate`.
pub(super) fn strategy_without_rolling(object: &Value) -> Option<&'static str> {
    let (field, choice) = match object["kind"].as_str()? {
        "Deployment" => ("strategy", "Recreate"),
        "StatefulSet" => ("updateStrategy", "OnDelete"),
        _ => return None,
    };
    let strategy = &object["spec"][field];
    let is_such = strategy["type"] == choice && strategy["rollingUpdate"].is_null();
    (is_such && is_of_group(object, "apps")).then_some(field)
}

/// Moves a Secret's `stringData` into `data`. Otherwise a key that leaves `stringData` would stay in `data` for ever,
/// since a field manager owns only what it sent.
fn with_encoded_data(mut object: Value) -> Value {
    let texts = object["stringData"]
        .as_object()
        .filter(|_| is_secret(&object));
    let encode = |(key, text): (&String, &Value)| {
        let text = if text.is_null() { "" } else { text.as_str()? };
        Some((key.clone(), Value::from(BASE64_STANDARD.encode(text))))
    };
    if let Some(encoded) =
        texts.and_then(|texts| texts.iter().map(encode).collect::<Option<Vec<_>>>())
    {
        as_mapping(&mut object).remove("stringData");
        mapping_at(as_mapping(&mut object), "data").extend(encoded);
    }
    object
}

/// Returns the part of a live object that is not the server's own bookkeeping.
pub(super) fn without_server_fields(object: &Value) -> Value {
    let mut object = object.clone();
    as_mapping(&mut object).remove("status");
    let metadata = mapping_at(as_mapping(&mut object), "metadata");
    metadata.retain(|field, _| {
        !matches!(
            &**field,
            "creationTimestamp" | "generation" | "managedFields" | "resourceVersion" | "uid"
        )
    });
    object
}

/// Returns how `before` becomes `after`, ignoring the fields that the server keeps for itself.
pub(super) fn compared(before: Option<&Value>, after: &Value, masker: &Masker) -> ObjectAction {
    let Some(before) = before else {
        return ObjectAction::Created;
    };
    let [before, after] = [before, after].map(without_server_fields);
    if before == after {
        return ObjectAction::Unchanged;
    }
    let masked = masker.both([Some(&before), Some(&after)]);
    let patch = FilePatch::of_object(
        "",
        String::new(),
        None,
        masked.each_ref().map(Option::as_ref),
    )
    .text;
    ObjectAction::Updated(
        patch
            .split_inclusive('\n')
            .skip_while(|line| !line.starts_with("@@"))
            .collect(),
    )
}
