//! The changes to a built-in kind that the API server refuses, because a field is fixed once the object exists.

use std::collections::BTreeSet;

use nyl_diagnostic::codes;
use nyl_kubernetes::cel::Undecided;
use nyl_yaml::Value;

use super::defaults::UNKNOWN;
use super::finding::{Finding, Judge, Part, Remarks, Unchecked, field_name};
use super::stored::quantity;

/// The fields that never change, by kind.
const FIXED: &[(&str, &str)] = &[
    ("CSIDriver", "spec.attachRequired spec.volumeLifecycleModes"),
    ("ClusterRoleBinding", "roleRef"),
    ("CustomResourceDefinition", "spec.scope spec.names.kind"),
    ("DaemonSet", "spec.selector"),
    ("Deployment", "spec.selector"),
    ("EndpointSlice", "addressType"),
    ("IngressClass", "spec.controller"),
    (
        "Job",
        "spec.selector spec.template spec.completionMode spec.podFailurePolicy spec.backoffLimitPerIndex spec.managedBy spec.successPolicy",
    ),
    ("PersistentVolume", "spec"),
    ("PersistentVolumeClaim", "spec"),
    ("Pod", "spec"),
    ("PriorityClass", "value preemptionPolicy"),
    ("ReplicaSet", "spec.selector"),
    ("ResourceQuota", "spec.scopes"),
    ("RoleBinding", "roleRef"),
    ("RuntimeClass", "handler"),
    ("Secret", "type"),
    ("StatefulSet", "spec"),
    (
        "StorageClass",
        "provisioner parameters reclaimPolicy volumeBindingMode",
    ),
    ("VolumeAttributesClass", "driverName parameters"),
];

/// What may change below a field that is otherwise fixed, as far as no rule of its own says more. `*` is any item.
const FREE: &[(&str, &str)] = &[
    (
        "PersistentVolume",
        "spec.accessModes spec.capacity spec.claimRef spec.mountOptions \
        spec.persistentVolumeReclaimPolicy spec.storageClassName spec.volumeAttributesClassName",
    ),
    (
        "PersistentVolumeClaim",
        "spec.dataSource spec.dataSourceRef spec.resources.requests spec.volumeAttributesClassName",
    ),
    (
        "Pod",
        "spec.containers.*.image spec.initContainers.*.image spec.activeDeadlineSeconds \
        spec.tolerations spec.schedulingGates",
    ),
    (
        "StatefulSet",
        "spec.minReadySeconds spec.ordinals spec.persistentVolumeClaimRetentionPolicy spec.replicas \
        spec.revisionHistoryLimit spec.template spec.updateStrategy",
    ),
];
const FREE_WHILE_SUSPENDED: &str = "spec.template.metadata spec.template.spec.nodeSelector \
    spec.template.spec.affinity.nodeAffinity spec.template.spec.tolerations spec.template.spec.schedulingGates";
/// What may be set once.
const FREE_WHILE_UNSET: &[(&str, &str)] = &[
    (
        "PersistentVolume",
        "spec.csi.controllerExpandSecretRef spec.nodeAffinity",
    ),
    ("PersistentVolumeClaim", "spec.volumeName"),
];

/// How Argo CD brings an object up to date. That decides what becomes of the defaults that the server filled in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum SyncMethod {
    ServerSideApply,
    ClientSideApply,
    Replace,
}

/// One field before and after, as the server holds it.
#[derive(Clone, Copy)]
pub(super) struct Change<'c> {
    pub before: &'c Value,
    pub after: &'c Value,
    /// The same field as the two trees have it, without defaults.
    pub written: [&'c Value; 2],
}

impl<'c> Change<'c> {
    fn below(&self, part: Part<'_>) -> Self {
        let get = |value: &'c Value| match part {
            Part::Key(key) => &value[key],
            Part::Index(at) => &value[at],
        };
        Self {
            before: get(self.before),
            after: get(self.after),
            written: self.written.map(get),
        }
    }

    fn at(&self, path: &str) -> Self {
        parts(path)
            .into_iter()
            .fold(*self, |change, part| change.below(part))
    }

    fn both(&self, test: impl Fn(&Value) -> bool) -> bool {
        test(self.before) && test(self.after)
    }
}

/// The search for what the server has against one update.
struct UpdateCheck<'c> {
    kind: &'c str,
    object: Change<'c>,
    free: Vec<&'static str>,
    remarks: Remarks,
}

/// Returns a finding for each fixed field that differs between two objects of a kind.
pub(super) fn remarks(kind: &str, object: Change<'_>, method: SyncMethod) -> Remarks {
    let unset = listed(FREE_WHILE_UNSET, kind).filter(|field| object.at(field).before.is_null());
    let mut check = UpdateCheck {
        kind,
        object,
        free: listed(FREE, kind).chain(unset).collect(),
        remarks: Remarks::default(),
    };
    if kind == "Job" && object.before["spec"]["suspend"] == true {
        check.free.extend(FREE_WHILE_SUSPENDED.split(' '));
    }
    for field in listed(FIXED, kind) {
        check.fixed(field);
    }
    match kind {
        "ConfigMap" | "Secret" if object.before["immutable"] == true => {
            for field in ["immutable", "data", "binaryData"] {
                check.fixed(field);
            }
        }
        "Deployment" if method == SyncMethod::ServerSideApply => {
            check.strategy("spec.strategy", "Recreate")
        }
        "Job"
            if !object
                .at("spec.completionMode")
                .both(|mode| mode == "Indexed") =>
        {
            check.fixed("spec.completions")
        }
        "PersistentVolumeClaim" => check.claim(),
        "Pod" => check.pod(),
        "Service" => check.service(),
        "StatefulSet" => {
            let field = "spec.updateStrategy";
            let is_nulled = object.at(field).written[1].get("rollingUpdate").is_some();
            if method == SyncMethod::ServerSideApply
                || method == SyncMethod::ClientSideApply && !is_nulled
            {
                check.strategy(field, "OnDelete");
            }
        }
        _ => {}
    }
    check.remarks
}

fn listed(
    table: &'static [(&str, &str)],
    kind: &str,
) -> impl Iterator<Item = &'static str> + use<> {
    let row = table.iter().find(|(listed, _)| *listed == kind);
    row.into_iter().flat_map(|(_, fields)| fields.split(' '))
}

fn parts(dotted: &str) -> Vec<Part<'_>> {
    dotted.split('.').map(Part::Key).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl<'c> UpdateCheck<'c> {
    fn refuse(&mut self, path: &[Part<'_>], what: &str) {
        self.remarks
            .findings
            .push(Finding::at(path, codes::CHANGE_IMMUTABLE, what));
    }

    fn fixed(&mut self, field: &'static str) {
        let mut path = parts(field);
        let whole = path.len();
        if self.differs(self.object.at(field), &mut path) {
            // The keys of data are left out, since those of a Secret are masked.
            if self.kind == "Secret" {
                path.truncate(whole);
            }
            self.refuse(&path, "is immutable");
        }
    }

    /// Applying takes away only what was applied before, so a `rollingUpdate` that the server filled in stays.
    fn strategy(&mut self, field: &str, other_type: &str) {
        let strategy = self.object.at(field);
        let rolling = strategy.at("rollingUpdate");
        if strategy.after["type"] == other_type
            && rolling.written[0].is_null()
            && !rolling.before.is_null()
        {
            let what = format!(
                "keeps the default `rollingUpdate`, which `{other_type}` forbids; the sync option `Replace=true` removes it"
            );
            self.refuse(&parts(field), &what);
        }
    }

    fn claim(&mut self) {
        let size = "spec.resources.requests.storage";
        let sizes = self.object.at(size);
        if let (Some(before), Some(after)) = (quantity(sizes.before), quantity(sizes.after))
            && after.nanos < before.nanos
        {
            self.refuse(&parts(size), "cannot shrink");
        }
        let spec = self.object.at("spec");
        // The server copies each of the two fields to the other, so a source is removed only if both were written.
        let is_refused = match (data_source(spec.before), data_source(spec.after)) {
            (_, None) => {
                spec.before["dataSource"].is_object() && spec.before["dataSourceRef"].is_object()
            }
            (before, after) => before != after,
        };
        if is_refused {
            self.refuse(&parts("spec.dataSource"), "is immutable");
        }
    }

    fn pod(&mut self) {
        let tolerations = self.object.at("spec.tolerations");
        let is_alike = |old: &Value, new: &Value| {
            ["key", "operator", "value", "effect"]
                .iter()
                .all(|key| old[key] == new[key])
        };
        if !items(tolerations.before)
            .all(|old| items(tolerations.after).any(|new| is_alike(old, new)))
        {
            self.refuse(&parts("spec.tolerations"), "can only be added to");
        }
        let gates = self.object.at("spec.schedulingGates");
        if !items(gates.after).all(|new| items(gates.before).any(|old| old == new)) {
            self.refuse(&parts("spec.schedulingGates"), "can only be taken from");
        }
        let deadline = self.object.at("spec.activeDeadlineSeconds");
        if deadline
            .before
            .as_i64()
            .is_some_and(|before| deadline.after.as_i64().is_none_or(|after| after > before))
        {
            self.refuse(&parts("spec.activeDeadlineSeconds"), "can only be lowered");
        }
    }

    fn service(&mut self) {
        let spec = self.object.at("spec");
        let address = spec.at("clusterIP");
        if spec.both(|spec| spec["type"] != "ExternalName") {
            if address.before == "None"
                && address.after == UNKNOWN
                && spec.after["type"] != "ClusterIP"
            {
                self.refuse(
                    &parts("spec.clusterIP"),
                    "stays `None`, which only the type `ClusterIP` allows",
                );
            }
            self.fixed("spec.clusterIP");
        }
        if spec.both(|spec| spec["type"] == "LoadBalancer") {
            self.fixed("spec.loadBalancerClass");
            if spec.both(|spec| spec["externalTrafficPolicy"] == "Local") {
                self.fixed("spec.healthCheckNodePort");
            }
        }
    }

    /// Returns whether a field differs, and then leaves the way to the first difference in `path`.
    fn differs(&mut self, change: Change<'c>, path: &mut Vec<Part<'c>>) -> bool {
        // A default stays as the server first filled it in. A Secret's `data` may be written as `stringData`.
        let is_left_alone = change.written.iter().all(|side| side.is_null())
            && !change.before.is_null()
            && self.kind != "Secret";
        if change.before == change.after
            || is_left_alone
            || self.free.iter().any(|free| leads_to(path, free))
        {
            return false;
        }
        let below: Vec<_> = match (change.before, change.after) {
            (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
                (0..before.len()).map(Part::Index).collect()
            }
            _ if change.both(|side| side.is_object() || side.is_null())
                && !change.both(is_empty) =>
            {
                let sides = [change.before, change.after]
                    .into_iter()
                    .filter_map(Value::as_object);
                let keys: BTreeSet<_> = sides.flat_map(|side| side.keys()).collect();
                keys.into_iter().map(|key| Part::Key(key)).collect()
            }
            _ => return self.scalar_differs(change, path),
        };
        for part in below {
            path.push(part);
            if self.differs(change.below(part), path) {
                return true;
            }
            path.pop();
        }
        false
    }

    fn scalar_differs(&mut self, change: Change<'_>, path: &[Part<'_>]) -> bool {
        // The server never chooses to make a Service headless, and it never gives a claim a class again.
        if change.before == UNKNOWN && change.after != "None" {
            self.remarks.undecided.push(Unchecked {
                judge: Judge::Change(field_name(
                    &Finding::at(path, codes::CHANGE_UNCHECKED, "").path,
                )),
                why: Undecided::ServerOnly(
                    "it is refused if the server has chosen another value".into(),
                ),
            });
            return false;
        }
        if change.after == UNKNOWN {
            return leads_to(path, "spec.storageClassName");
        }
        let is_amount = matches!(
            path,
            [.., Part::Key("limits" | "requests"), _] | [.., Part::Key("sizeLimit")]
        );
        let amounts = [change.before, change.after]
            .map(|value| quantity(value).filter(|_| is_amount && !value.is_null()));
        amounts[0].is_none() || amounts[0] != amounts[1]
    }
}

/// Returns the kind and the name of what a claim is filled from. The server drops a `dataSource` of another kind.
fn data_source(spec: &Value) -> Option<[&Value; 2]> {
    let plain = &spec["dataSource"];
    let is_kept = plain["kind"] == "PersistentVolumeClaim" || plain["kind"] == "VolumeSnapshot";
    let source = spec.get("dataSourceRef").or(is_kept.then_some(plain))?;
    Some([&source["kind"], &source["name"]])
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_none_or(|entries| entries.is_empty())
}

fn leads_to(path: &[Part<'_>], dotted: &str) -> bool {
    let steps = path.iter().map(|part| match part {
        Part::Key(key) => *key,
        Part::Index(_) => "*",
    });
    steps.eq(dotted.split('.'))
}
