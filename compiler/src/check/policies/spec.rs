//! A policy and a binding, read from their objects. What the server would refuse in one is reported elsewhere, so
//! reading never fails.

use nyl_kubernetes::LabelSelector;
use nyl_yaml::Value;

use crate::project::document::text_at;
use crate::release::Identity;

pub(super) const GROUP: &str = "admissionregistration.k8s.io";
pub(in crate::check) const POLICY: &str = "ValidatingAdmissionPolicy";
pub(in crate::check) const BINDING: &str = "ValidatingAdmissionPolicyBinding";

/// Returns whether an object is of this kind of the admission API.
pub(super) fn is_a(object: &Identity, kind: &str) -> bool {
    object.kind == kind && object.group() == GROUP
}

pub(super) fn is_policy_or_binding(object: &Identity) -> bool {
    is_a(object, POLICY) || is_a(object, BINDING)
}

/// Returns whether the server applies no policy to this object.
pub(super) fn is_exempt(object: &Identity) -> bool {
    is_policy_or_binding(object)
        || is_a(object, "MutatingAdmissionPolicy")
        || is_a(object, "MutatingAdmissionPolicyBinding")
}

pub(super) struct Policy {
    pub name: String,
    pub constraints: Constraints,
    pub param_kind: Option<ParamKind>,
    /// The name and the expression of each.
    pub variables: Vec<(String, String)>,
    pub conditions: Vec<String>,
    pub validations: Vec<Validation>,
    pub ignores_failures: bool,
}

pub(super) struct ParamKind {
    pub group: String,
    pub kind: String,
    api_version: String,
}

pub(super) struct Validation {
    pub expression: String,
    pub message: Option<String>,
    pub message_expression: Option<String>,
}

pub(super) struct Binding {
    pub name: String,
    pub policy_name: String,
    pub constraints: Constraints,
    pub param_ref: Option<ParamRef>,
    /// `None` if it only audits.
    pub action: Option<Action>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Deny,
    Warn,
}

pub(super) struct ParamRef {
    pub name: Option<String>,
    pub namespace: Option<String>,
    pub selector: Option<LabelSelector>,
}

/// A policy's `matchConstraints`, or a binding's `matchResources`.
pub(super) struct Constraints {
    /// With none, every resource is taken in.
    pub rules: Vec<Rule>,
    pub excluded: Vec<Rule>,
    pub is_exact: bool,
    /// Each selector is `None` if it is not valid.
    pub object_selector: Option<LabelSelector>,
    pub namespace_selector: Option<LabelSelector>,
}

pub(super) struct Rule {
    pub groups: Vec<String>,
    pub versions: Vec<String>,
    pub operations: Vec<String>,
    pub resources: Vec<String>,
    pub names: Vec<String>,
    /// Whether it is only for kinds with a namespace, or only for those without.
    pub is_namespaced: Option<bool>,
}

fn each<T>(list: &Value, read: impl Fn(&Value) -> T) -> Vec<T> {
    list.as_array().into_iter().flatten().map(read).collect()
}

fn text(value: &Value) -> String {
    text_at(value, &[]).into()
}

fn optional_text(value: &Value) -> Option<String> {
    Some(text(value)).filter(|text| !text.is_empty())
}

impl Policy {
    pub fn read(object: &Value) -> Self {
        let spec = &object["spec"];
        Self {
            name: text(&object["metadata"]["name"]),
            constraints: Constraints::read(&spec["matchConstraints"]),
            param_kind: ParamKind::of(object),
            variables: each(&spec["variables"], |it| {
                (text(&it["name"]), text(&it["expression"]))
            }),
            conditions: each(&spec["matchConditions"], |it| text(&it["expression"])),
            validations: each(&spec["validations"], |it| Validation {
                expression: text(&it["expression"]),
                message: optional_text(&it["message"]),
                message_expression: optional_text(&it["messageExpression"]),
            }),
            ignores_failures: spec["failurePolicy"] == "Ignore",
        }
    }
}

impl ParamKind {
    pub fn of(policy: &Value) -> Option<Self> {
        let written = &policy["spec"]["paramKind"];
        let api_version = text(&written["apiVersion"]);
        Some(Self {
            group: api_version
                .rsplit_once('/')
                .map_or("", |(group, _)| group)
                .into(),
            kind: optional_text(&written["kind"])?,
            api_version,
        })
    }

    pub fn is_of(&self, object: &Identity) -> bool {
        self.kind == object.kind && self.api_version == object.api_version
    }
}

impl Binding {
    pub fn read(object: &Value) -> Self {
        let spec = &object["spec"];
        let actions = each(&spec["validationActions"], text);
        let does = |name: &str| actions.iter().any(|action| action == name);
        let reference = &spec["paramRef"];
        Self {
            name: text(&object["metadata"]["name"]),
            policy_name: text(&spec["policyName"]),
            constraints: Constraints::read(&spec["matchResources"]),
            param_ref: reference.is_object().then(|| ParamRef {
                name: optional_text(&reference["name"]),
                namespace: optional_text(&reference["namespace"]),
                selector: LabelSelector::read(&reference["selector"]),
            }),
            action: does("Deny")
                .then_some(Action::Deny)
                .or(does("Warn").then_some(Action::Warn)),
        }
    }
}

impl Constraints {
    fn read(written: &Value) -> Self {
        Self {
            rules: each(&written["resourceRules"], Rule::read),
            excluded: each(&written["excludeResourceRules"], Rule::read),
            is_exact: written["matchPolicy"] == "Exact",
            object_selector: LabelSelector::read(&written["objectSelector"]),
            namespace_selector: LabelSelector::read(&written["namespaceSelector"]),
        }
    }
}

impl Rule {
    fn read(written: &Value) -> Self {
        Self {
            groups: each(&written["apiGroups"], text),
            versions: each(&written["apiVersions"], text),
            operations: each(&written["operations"], text),
            resources: each(&written["resources"], text),
            names: each(&written["resourceNames"], text),
            is_namespaced: match written["scope"].as_str() {
                Some("Cluster") => Some(false),
                Some("Namespaced") => Some(true),
                _ => None,
            },
        }
    }
}

/// Returns whether a list of a rule has this name, or `*`.
pub(super) fn lists(list: &[String], wanted: &str) -> bool {
    list.iter().any(|listed| listed == "*" || listed == wanted)
}
