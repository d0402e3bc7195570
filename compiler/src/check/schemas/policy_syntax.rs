//! What the API server demands of an admission policy and of its binding, beyond their schemas.

use nyl_diagnostic::codes;
use nyl_kubernetes::cel::Expression;
use nyl_yaml::Value;

use super::finding::Finding;
use super::syntax::{Field, SyntaxCheck, is_blank, root};
use crate::check::policies::{BINDING, POLICY};

/// The variables of a policy's expressions. The last exists only with a `paramKind`.
const VARIABLES: [&str; 7] = [
    "authorizer",
    "namespaceObject",
    "object",
    "oldObject",
    "request",
    "variables",
    "params",
];

/// Returns the findings for an object of a built-in kind, if it is a policy or a binding.
pub(super) fn of(kind: &str, object: &Value) -> Vec<Finding> {
    let mut check = SyntaxCheck::default();
    match kind {
        POLICY => check.policy(&root(object).get("spec")),
        BINDING => check.binding(&root(object).get("spec")),
        _ => {}
    }
    check.0
}

fn lists(field: &Field<'_>, item: &str) -> bool {
    field
        .value
        .as_array()
        .is_some_and(|items| items.iter().any(|listed| listed == item))
}

impl SyntaxCheck {
    fn policy(&mut self, spec: &Field<'_>) {
        let constraints = spec.get("matchConstraints");
        self.require_items(&constraints.get("resourceRules"));
        self.constraints(&constraints);
        if spec.value["auditAnnotations"][0].is_null() {
            self.require_items(&spec.get("validations"));
        }
        let kind = spec.get("paramKind");
        let mut variables = &VARIABLES[..];
        if kind.value.is_null() {
            variables = &VARIABLES[..VARIABLES.len() - 1];
        } else {
            self.require_text(&kind.get("apiVersion"));
            self.require_text(&kind.get("kind"));
        }
        for (list, key) in [
            ("matchConditions", "expression"),
            ("variables", "expression"),
            ("validations", "expression"),
            ("validations", "messageExpression"),
            ("auditAnnotations", "valueExpression"),
        ] {
            for field in spec.get(list).items().map(|entry| entry.get(key)) {
                let source = field
                    .value
                    .as_str()
                    .filter(|source| key != "messageExpression" || !source.is_empty());
                if let Some(flaw) =
                    source.and_then(|source| Expression::shared(source).flaw(variables))
                {
                    self.report(&field, codes::SCHEMA_SYNTAX, &flaw);
                }
            }
        }
    }

    fn binding(&mut self, spec: &Field<'_>) {
        self.require_text(&spec.get("policyName"));
        let actions = spec.get("validationActions");
        self.require_items(&actions);
        if lists(&actions, "Deny") && lists(&actions, "Warn") {
            self.report(
                &actions,
                codes::SCHEMA_VALUE,
                "must not have both `Deny` and `Warn`",
            );
        }
        self.constraints(&spec.get("matchResources"));
        let reference = spec.get("paramRef");
        if reference.value.is_object() {
            if is_blank(&reference.value["name"]) == reference.value["selector"].is_null() {
                self.report(
                    &reference,
                    codes::SCHEMA_VALUE,
                    "must have either `name` or `selector`",
                );
            }
            self.label_selector(&reference.get("selector"));
            self.require_text(&reference.get("parameterNotFoundAction"));
        }
    }

    fn constraints(&mut self, constraints: &Field<'_>) {
        self.label_selector(&constraints.get("namespaceSelector"));
        self.label_selector(&constraints.get("objectSelector"));
        for list in ["resourceRules", "excludeResourceRules"] {
            for rule in constraints.get(list).items() {
                self.require_items(&rule.get("resources"));
                for field in ["apiGroups", "apiVersions", "operations"].map(|key| rule.get(key)) {
                    self.require_items(&field);
                    if lists(&field, "*") && !field.value[1].is_null() {
                        self.report(&field, codes::SCHEMA_VALUE, "must have nothing beside `*`");
                    }
                }
                let scope = rule.get("scope");
                if scope
                    .value
                    .as_str()
                    .is_some_and(|scope| !["*", "Cluster", "Namespaced"].contains(&scope))
                {
                    self.report(
                        &scope,
                        codes::SCHEMA_VALUE,
                        "must be `Cluster`, `Namespaced` or `*`",
                    );
                }
            }
        }
    }

    fn require_items(&mut self, field: &Field<'_>) {
        if field.value.is_null() || field.value.as_array().is_some_and(Vec::is_empty) {
            self.report(field, codes::SCHEMA_REQUIRED, "must list something");
        }
    }

    fn require_text(&mut self, field: &Field<'_>) {
        if is_blank(field.value) {
            self.report(field, codes::SCHEMA_REQUIRED, "is required");
        }
    }
}
