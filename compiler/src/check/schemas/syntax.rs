//! What the API server checks beyond a schema: the syntax of names, labels and keys, and that a workload's selector
//! finds its Pods. A value of the wrong type is passed over, since the schema check reports it.

use std::collections::HashSet;

use nyl_diagnostic::{Code, codes};
use nyl_kubernetes::{LabelSelector, NameSyntax};
use nyl_yaml::Value;

use super::finding::{Finding, Part};
use crate::release::Identity;

const MOST_ANNOTATION_BYTES: usize = 256 << 10;
const MOST_DATA_BYTES: usize = 1 << 20;
/// From this minor version on, the `serviceName` of a StatefulSet is checked.
const CHECKED_SERVICE_NAME: u32 = 34;
/// From this minor version on, the name of a Service may start with a digit.
const RELAXED_SERVICE_NAMES: u32 = 36;

/// The built-in kinds whose name is a DNS subdomain, as that of every custom kind is. Of the others, only what they all
/// have in common is checked.
const SUBDOMAIN_KINDS: &str = "ConfigMap CronJob CustomResourceDefinition DaemonSet Deployment EndpointSlice Endpoints \
    HorizontalPodAutoscaler Ingress IngressClass Job Lease LimitRange MutatingWebhookConfiguration NetworkPolicy Node \
    PersistentVolume PersistentVolumeClaim Pod PodTemplate PriorityClass ReplicaSet ReplicationController ResourceQuota \
    RuntimeClass Secret ServiceAccount StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
    ValidatingWebhookConfiguration";

/// A field of the object, with the way to it.
#[derive(Clone)]
pub(super) struct Field<'f> {
    pub value: &'f Value,
    path: Vec<Part<'f>>,
}

impl<'f> Field<'f> {
    pub fn get(&self, key: &'f str) -> Self {
        Self {
            value: &self.value[key],
            path: [&self.path[..], &[Part::Key(key)]].concat(),
        }
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let items = self.value.as_array().into_iter().flatten().enumerate();
        items.map(move |(at, value)| Self {
            value,
            path: [&self.path[..], &[Part::Index(at)]].concat(),
        })
    }

    fn entries(self) -> impl Iterator<Item = (&'f str, Self)> {
        let keys = self.value.as_object().into_iter().flatten();
        keys.map(move |(key, _)| (&**key, self.get(key)))
    }
}

#[derive(Default)]
pub(super) struct SyntaxCheck(pub Vec<Finding>);

/// Returns the findings for an object of a custom kind.
pub(super) fn of_custom(object: &Value) -> Vec<Finding> {
    let mut check = SyntaxCheck::default();
    let metadata = root(object).get("metadata");
    check.text(&metadata.get("name"), NameSyntax::Subdomain);
    check.labels_and_annotations(&metadata);
    check.0
}

/// Returns the findings that hold for every kind, for an object whose kind is not known.
pub(super) fn of_any(object: &Value) -> Vec<Finding> {
    let mut check = SyntaxCheck::default();
    let metadata = root(object).get("metadata");
    check.text(&metadata.get("name"), NameSyntax::PathSegment);
    check.labels_and_annotations(&metadata);
    check.0
}

/// Returns the findings for an object of a built-in kind, on Kubernetes 1.`minor`.
pub(super) fn of_built_in(identity: &Identity, minor: u32, object: &Value) -> Vec<Finding> {
    let mut check = SyntaxCheck::default();
    let root = root(object);
    let spec = root.get("spec");
    check.name(&identity.kind, minor, &root);
    check.labels_and_annotations(&root.get("metadata"));
    match &*identity.kind {
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => {
            check.selector(&spec);
            check.template(&spec.get("template"));
            if identity.kind != "StatefulSet" {
                check.mounts(&spec.get("template").get("spec"));
            } else if minor >= CHECKED_SERVICE_NAME {
                check.text(&spec.get("serviceName"), NameSyntax::Label);
            }
        }
        "Job" => {
            if spec.value["manualSelector"] == true {
                check.selector(&spec);
            }
            check.template(&spec.get("template"));
            check.mounts(&spec.get("template").get("spec"));
        }
        "CronJob" => {
            let template = spec.get("jobTemplate").get("spec").get("template");
            check.template(&template);
            check.mounts(&template.get("spec"));
        }
        "ReplicationController" => check.template(&spec.get("template")),
        "PodTemplate" => check.template(&root.get("template")),
        "Pod" => check.pod(&spec),
        "Service" => {
            check.labels(spec.get("selector"));
            check.distinct_names(spec.get("ports").items());
            for port in spec.get("ports").items() {
                if !spec.value["ports"][1].is_null() && is_blank(&port.value["name"]) {
                    check.report(
                        &port.get("name"),
                        codes::SCHEMA_REQUIRED,
                        "is required where there are several ports",
                    );
                }
                check.text(&port.get("name"), NameSyntax::Label);
                check.text(&port.get("targetPort"), NameSyntax::PortName);
            }
        }
        "ConfigMap" | "Secret" => {
            check.data(&root, identity.kind == "Secret");
        }
        "PodDisruptionBudget" => check.labels(spec.get("selector").get("matchLabels")),
        "NetworkPolicy" => check.labels(spec.get("podSelector").get("matchLabels")),
        _ => {}
    }
    check.0
}

pub(super) fn root(value: &Value) -> Field<'_> {
    Field {
        value,
        path: Vec::new(),
    }
}

pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || value == ""
}

fn containers<'f>(pod: &Field<'f>) -> impl Iterator<Item = Field<'f>> + use<'f> {
    pod.get("containers")
        .items()
        .chain(pod.get("initContainers").items())
}

impl SyntaxCheck {
    pub fn report(&mut self, field: &Field<'_>, code: Code, what: &str) {
        self.0.push(Finding::at(&field.path, code, what));
    }

    /// An empty text is as good as none.
    fn text(&mut self, field: &Field<'_>, syntax: NameSyntax) {
        if field
            .value
            .as_str()
            .is_some_and(|text| !text.is_empty() && !syntax.admits(text))
        {
            self.report(
                field,
                codes::SCHEMA_SYNTAX,
                &format!("must be {}", syntax.description()),
            );
        }
    }

    fn key(&mut self, key: &str, entry: &Field<'_>, syntax: NameSyntax) {
        if !syntax.admits(key) {
            let what = format!("has a key that must be {}", syntax.description());
            self.report(entry, codes::SCHEMA_SYNTAX, &what);
        }
    }

    fn name(&mut self, kind: &str, minor: u32, root: &Field<'_>) {
        let name = root.get("metadata").get("name");
        let syntax = match kind {
            "Service" if minor < RELAXED_SERVICE_NAMES => NameSyntax::LetterLabel,
            "Namespace" | "Service" | "StatefulSet" => NameSyntax::Label,
            _ if SUBDOMAIN_KINDS.split(' ').any(|known| known == kind) => NameSyntax::Subdomain,
            _ => NameSyntax::PathSegment,
        };
        self.text(&name, syntax);
        // These names become labels, and a CronJob adds 11 characters to its own for each Job.
        let longest = match kind {
            "CronJob" => 52,
            "Job" if root.value["spec"]["manualSelector"] != true => 63,
            _ => return,
        };
        if name.value.as_str().is_some_and(|name| name.len() > longest) {
            self.report(
                &name,
                codes::SCHEMA_SYNTAX,
                &format!("must have at most {longest} characters"),
            );
        }
    }

    /// Reports each item that has the name of an earlier one.
    fn distinct_names<'f>(&mut self, items: impl Iterator<Item = Field<'f>>) {
        let mut names = HashSet::new();
        for item in items {
            let name = &item.value["name"];
            if !is_blank(name) && !names.insert(name) {
                self.report(
                    &item.get("name"),
                    codes::SCHEMA_VALUE,
                    "is the name of another item too",
                );
            }
        }
    }

    fn data(&mut self, root: &Field<'_>, is_secret: bool) {
        let mut bytes = 0;
        for field in ["data", "binaryData", "stringData"] {
            let is_encoded = field == if is_secret { "data" } else { "binaryData" };
            for (key, entry) in root.get(field).entries() {
                self.key(key, &entry, NameSyntax::DataKey);
                if field == "binaryData" && root.value["data"][key].is_string() {
                    self.report(&entry, codes::SCHEMA_VALUE, "is in `data` too");
                }
                let text = entry.value.as_str().unwrap_or_default();
                if !is_encoded {
                    bytes += text.len();
                } else if root.value["stringData"][key].is_null() {
                    bytes += text.bytes().filter(|byte| !b"=\r\n".contains(byte)).count() * 3 / 4;
                }
            }
        }
        if bytes > MOST_DATA_BYTES {
            let what = format!("must have at most {MOST_DATA_BYTES} bytes of data, not {bytes}");
            self.report(root, codes::SCHEMA_VALUE, &what);
        }
    }

    /// This is not for a Pod, which may mount a volume that admission adds, or for a StatefulSet with its claims.
    fn mounts(&mut self, pod: &Field<'_>) {
        let volumes = HashSet::<_>::from_iter(
            pod.get("volumes")
                .items()
                .map(|volume| &volume.value["name"]),
        );
        for mount in containers(pod).flat_map(|container| container.get("volumeMounts").items()) {
            if mount.value["name"].is_string() && !volumes.contains(&mount.value["name"]) {
                self.report(
                    &mount.get("name"),
                    codes::SCHEMA_VALUE,
                    "is the name of no volume",
                );
            }
        }
    }

    fn labels(&mut self, labels: Field<'_>) {
        for (key, label) in labels.entries() {
            self.key(key, &label, NameSyntax::Qualified);
            self.text(&label, NameSyntax::LabelValue);
        }
    }

    fn labels_and_annotations(&mut self, metadata: &Field<'_>) {
        self.labels(metadata.get("labels"));
        let annotations = metadata.get("annotations");
        let mut bytes = 0;
        for (key, annotation) in annotations.clone().entries() {
            self.key(key, &annotation, NameSyntax::AnnotationKey);
            bytes += key.len() + annotation.value.as_str().map_or(0, str::len);
        }
        if bytes > MOST_ANNOTATION_BYTES {
            let what = format!("must have at most {MOST_ANNOTATION_BYTES} bytes, not {bytes}");
            self.report(&annotations, codes::SCHEMA_VALUE, &what);
        }
    }

    fn template(&mut self, template: &Field<'_>) {
        if template.value.is_object() {
            self.labels_and_annotations(&template.get("metadata"));
            if template.value["spec"].is_null() {
                self.report(&template.get("spec"), codes::SCHEMA_REQUIRED, "is required");
            }
            self.pod(&template.get("spec"));
        }
    }

    fn pod(&mut self, spec: &Field<'_>) {
        let main = spec.get("containers");
        if main.value.as_array().is_some_and(Vec::is_empty) {
            self.report(&main, codes::SCHEMA_REQUIRED, "must have a container");
        }
        // The schema check finds a name that one of the two lists has twice.
        let names = HashSet::<_>::from_iter(main.items().map(|container| &container.value["name"]));
        for name in spec
            .get("initContainers")
            .items()
            .map(|container| container.get("name"))
        {
            if !is_blank(name.value) && names.contains(name.value) {
                self.report(&name, codes::SCHEMA_VALUE, "is the name of a container too");
            }
        }
        for container in containers(spec) {
            if container.value["name"] == "" {
                self.report(
                    &container.get("name"),
                    codes::SCHEMA_REQUIRED,
                    "is required",
                );
            }
            self.distinct_names(container.get("ports").items());
            self.text(&container.get("name"), NameSyntax::Label);
            for port in container.get("ports").items() {
                self.text(&port.get("name"), NameSyntax::PortName);
            }
        }
        for volume in spec.get("volumes").items() {
            self.text(&volume.get("name"), NameSyntax::Label);
        }
        self.text(&spec.get("serviceAccountName"), NameSyntax::Subdomain);
        self.labels(spec.get("nodeSelector"));
    }

    pub fn label_selector(&mut self, field: &Field<'_>) -> Option<LabelSelector> {
        let selector = LabelSelector::read(field.value);
        if selector.is_none() {
            let what =
                "must use `In` or `NotIn` with values, or `Exists` or `DoesNotExist` without";
            self.report(&field.get("matchExpressions"), codes::SCHEMA_SELECTOR, what);
        }
        selector
    }

    fn selector(&mut self, spec: &Field<'_>) {
        let field = spec.get("selector");
        for expression in field.get("matchExpressions").items() {
            self.text(&expression.get("key"), NameSyntax::Qualified);
        }
        let labels = &spec.value["template"]["metadata"]["labels"];
        let is_text = |labels: &Value| {
            labels
                .as_object()
                .into_iter()
                .flatten()
                .all(|(_, it)| it.is_string() || it.is_null())
        };
        if !field.value.is_object() || !is_text(labels) || !is_text(&field.value["matchLabels"]) {
            return;
        }
        let Some(selector) = self.label_selector(&field) else {
            return;
        };
        if selector.requirements.is_empty() && spec.value["manualSelector"].is_null() {
            self.report(&field, codes::SCHEMA_SELECTOR, "must not be empty");
        } else if let Some(unmet) = selector.unmet_by(labels) {
            let what = format!(
                "does not match the template in the label `{}`",
                unmet.key.escape_debug()
            );
            self.report(&field, codes::SCHEMA_SELECTOR, &what);
        }
    }
}
