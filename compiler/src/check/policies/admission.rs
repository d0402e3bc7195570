//! What the policies say to the request that creates or updates one object.

use nyl_diagnostic::{Diagnostic, codes};
use nyl_kubernetes::cel::{Budget, Data, Expression, Failure, MappingKind, Undecided, Variables};
use nyl_yaml::Value;
use serde_json::json;

use super::matching::{Match, Operation, Resource, plurals, unknown_namespace};
use super::set::{BoundPolicy, PolicySet};
use super::spec::{Action, Policy, is_exempt};
use crate::check::schemas::{
    Finding, Judge, Remarks, StoredObject, Unchecked, field_name, one_line,
};
use crate::release::Identity;

/// The request for one object, while it is judged.
pub(super) struct AdmissionRequest<'r> {
    set: &'r PolicySet,
    resource: Resource<'r>,
}

/// The object that an update replaces.
pub(super) struct Earlier<'e> {
    pub labels: &'e Value,
    /// `None` if only the server can convert it to the new API version.
    pub stored: Option<StoredObject>,
}

/// What the expressions see of a request, as far as it is the same for each policy.
struct Objects {
    operation: Operation,
    new: Data,
    old: Data,
}

/// What one policy has against an object, before it is known whether the policy applies.
enum Objection {
    /// A validation is false.
    Violation {
        last_read: Vec<Value>,
        message: String,
        is_computed: bool,
    },
    /// An expression has no value.
    Failure(String, Failure),
}

impl<'r> AdmissionRequest<'r> {
    /// `plural` is what the object's CRD calls its kind.
    pub fn new(
        set: &'r PolicySet,
        identity: &'r Identity,
        namespace: Option<&'r str>,
        plural: Option<&str>,
    ) -> Self {
        let resource = Resource {
            identity,
            namespace,
            plurals: plurals(&identity.kind, plural),
        };
        Self { set, resource }
    }

    /// Judges its creation. `object` reads the object, which is needed only if a policy is about its kind.
    pub fn create(
        &self,
        object: impl FnOnce() -> Result<StoredObject, Diagnostic>,
    ) -> Result<Remarks, Diagnostic> {
        let mut candidates = Vec::new();
        for bound in &self.set.bound {
            match self.match_rules(bound, Operation::Create) {
                Match::No if self.match_rules(bound, Operation::Update) == Match::No => {}
                Match::No => candidates.push((bound, Match::Maybe(Undecided::OnlyUpdates))),
                matched => candidates.push((bound, matched)),
            }
        }
        if candidates.is_empty() {
            return Ok(Remarks::default());
        }
        Ok(self.judge(candidates, &object()?, None))
    }

    /// Returns what there is against an update, and would not be against creating the object anew.
    pub fn update<'e>(
        &self,
        objects: impl FnOnce() -> Result<(Earlier<'e>, StoredObject), Diagnostic>,
    ) -> Result<Remarks, Diagnostic> {
        let each = self
            .set
            .bound
            .iter()
            .map(|bound| (bound, self.match_rules(bound, Operation::Update)));
        let candidates = Vec::from_iter(each.filter(|(_, matched)| *matched != Match::No));
        if candidates.is_empty() {
            return Ok(Remarks::default());
        }
        let (earlier, stored) = objects()?;
        let mut remarks = self.judge(candidates, &stored, Some(&earlier));
        if remarks != Remarks::default() {
            let anew = self.create(|| Ok(stored))?;
            remarks
                .findings
                .retain(|finding| !anew.findings.contains(finding));
            remarks
                .undecided
                .retain(|unchecked| !anew.undecided.contains(unchecked));
        }
        Ok(remarks)
    }

    fn match_rules(&self, bound: &BoundPolicy, operation: Operation) -> Match {
        if is_exempt(self.resource.identity) {
            return Match::No;
        }
        let [of_policy, of_binding] = bound
            .constraints()
            .map(|it| self.resource.match_rules(it, operation));
        of_policy.min(of_binding)
    }

    fn judge(
        &self,
        candidates: Vec<(&BoundPolicy, Match)>,
        stored: &StoredObject,
        earlier: Option<&Earlier<'_>>,
    ) -> Remarks {
        let Resource {
            identity,
            namespace,
            ..
        } = self.resource;
        let objects = Objects {
            operation: earlier.map_or(Operation::Create, |_| Operation::Update),
            new: stored.admitted(identity, namespace),
            old: match earlier.map(|earlier| &earlier.stored) {
                None => Data::json(&Value::Null),
                Some(Some(stored)) => stored.admitted(identity, namespace),
                Some(None) => Data::server_only("only the server can convert `oldObject`"),
            },
        };
        let labels = &stored.value["metadata"]["labels"];
        let earlier_labels = earlier.map(|earlier| earlier.labels);
        let of_namespace = namespace.and_then(|name| Some(&self.set.namespace(name)?.labels));
        let mut remarks = Remarks::default();
        for (bound, by_rules) in candidates {
            let [of_policy, of_binding] = bound.constraints().map(|it| {
                self.resource
                    .match_selectors(it, labels, earlier_labels, of_namespace)
            });
            match by_rules.clone().min(of_policy).min(of_binding) {
                Match::No => {}
                _ if by_rules == Match::Maybe(Undecided::OnlyUpdates) => remarks
                    .undecided
                    .push(unchecked(bound, Undecided::OnlyUpdates)),
                matched => self.apply(bound, &matched, &objects, &mut remarks),
            }
        }
        remarks
    }

    fn apply(
        &self,
        bound: &BoundPolicy,
        matched: &Match,
        objects: &Objects,
        remarks: &mut Remarks,
    ) {
        let found = self.parameters(bound);
        // The cluster may have parameters that nothing here tells of, so `parameterNotFoundAction` decides nothing.
        if found.is_empty() {
            let why = "its parameters are neither rendered nor among the policy files";
            remarks
                .undecided
                .push(unchecked(bound, Undecided::NotSupplied(why.into())));
        }
        for parameters in found {
            let mut variables = self.variables(objects, parameters);
            let budget = &mut Budget::default();
            define_variables(&bound.policy, &mut variables, budget);
            let (applies, mut objections) = conditions(&bound.policy, &variables, budget);
            if applies != Match::No && objections.is_empty() {
                objections = validations(&bound.policy, &objects.new, &variables, budget);
            }
            // An object that meets a policy is admitted whether or not the policy applies to it.
            for objection in objections {
                match (
                    matched.clone().min(applies.clone()),
                    finding(bound, objection),
                ) {
                    (_, Err(why @ Undecided::Mistake(_)))
                    | (Match::Maybe(why), _)
                    | (_, Err(why)) => remarks.undecided.push(unchecked(bound, why)),
                    (_, Ok(finding)) if remarks.findings.contains(&finding) => {}
                    (_, Ok(finding)) => remarks.findings.push(finding),
                }
            }
        }
    }

    /// Returns each value of `params` that the policy is to be evaluated with.
    fn parameters(&self, bound: &BoundPolicy) -> Vec<Data> {
        let (Some(kind), Some(reference)) = (&bound.policy.param_kind, &bound.binding.param_ref)
        else {
            return vec![Data::json(&Value::Null)];
        };
        let namespace = reference.namespace.as_deref().or(self.resource.namespace);
        let mut found = Vec::new();
        for (name, object) in self.set.parameters(kind, namespace.unwrap_or_default()) {
            let is_meant = match (&reference.name, &reference.selector) {
                (Some(named), _) => named == name,
                (None, Some(selector)) => selector.unmet_by(&object.labels).is_none(),
                (None, None) => false,
            };
            found.extend(is_meant.then(|| object.data.clone()));
        }
        found
    }

    fn variables(&self, objects: &Objects, parameters: Data) -> Variables {
        let namespace = match self
            .resource
            .namespace
            .map(|name| (name, self.set.namespace(name)))
        {
            None => Data::json(&Value::Null),
            Some((_, Some(namespace))) => namespace.data.clone(),
            Some((name, None)) => Data::unknown(unknown_namespace(name)),
        };
        let mut variables = Variables::default();
        variables.set("object", objects.new.clone());
        variables.set("oldObject", objects.old.clone());
        variables.set("params", parameters);
        variables.set("namespaceObject", namespace);
        variables.set("request", self.description(objects.operation));
        variables.set(
            "authorizer",
            Data::server_only("only the server can ask `authorizer`"),
        );
        variables
    }

    /// Returns the variable `request`.
    fn description(&self, operation: Operation) -> Data {
        let Resource {
            identity,
            namespace,
            plurals,
        } = &self.resource;
        let version = self.resource.version();
        let kind = json!({"group": identity.group(), "version": version, "kind": identity.kind});
        let resource =
            json!({"group": identity.group(), "version": version, "resource": plurals.first()});
        let mut known = json!({
            "kind": kind, "requestKind": kind, "resource": resource, "requestResource": resource,
            "operation": operation.name(), "dryRun": false,
        });
        if let Some(name) = namespace.or(identity.is_namespace().then_some(&identity.name)) {
            known["namespace"] = name.into();
        }
        if !identity.generated {
            known["name"] = identity.name.as_str().into();
        }
        let known = known.as_object().into_iter().flatten();
        let others = ["userInfo", "options", "uid"].map(|key| {
            (
                key,
                Data::server_only(format!("only the server knows `request.{key}`")),
            )
        });
        let entries = known
            .map(|(key, value)| (&**key, Data::json(value)))
            .chain(others);
        Data::mapping(entries, MappingKind::Plain)
    }
}

/// Sets `variables`. One that fails keeps its failure until it is read, so it is as if each were evaluated on first use.
fn define_variables(policy: &Policy, variables: &mut Variables, budget: &mut Budget) {
    let mut defined = Vec::new();
    for (name, source) in &policy.variables {
        let value = Expression::shared(source).evaluate(variables, budget);
        defined.push((&**name, value.unwrap_or_else(Data::failed)));
        variables.set(
            "variables",
            Data::mapping(defined.clone(), MappingKind::Plain),
        );
    }
}

/// Returns whether the `matchConditions` hold, and the errors among them unless one is false.
fn conditions(
    policy: &Policy,
    variables: &Variables,
    budget: &mut Budget,
) -> (Match, Vec<Objection>) {
    let mut applies = Match::Yes;
    let mut errors = Vec::new();
    for source in &policy.conditions {
        match Expression::shared(source).holds(variables, budget) {
            Ok(true) => {}
            Ok(false) => return (Match::No, Vec::new()),
            Err(Failure::Undecided(why)) => applies = Match::Maybe(why),
            Err(error) => errors.push(Objection::Failure(one_line(source), error)),
        }
    }
    (applies, errors)
}

fn validations(
    policy: &Policy,
    object: &Data,
    variables: &Variables,
    budget: &mut Budget,
) -> Vec<Objection> {
    // A computed message is masked by what its object holds, which does not cover a parameter.
    let may_compute = policy
        .param_kind
        .as_ref()
        .is_none_or(|it| it.kind != "Secret");
    let mut objections = Vec::new();
    for validation in &policy.validations {
        let source = &validation.expression;
        let expression = Expression::shared(source);
        match expression.holds(variables, budget) {
            Ok(true) => {}
            Ok(false) => {
                let computed = validation
                    .message_expression
                    .as_ref()
                    .filter(|_| may_compute);
                let computed = computed
                    .and_then(|source| Expression::shared(source).message(variables, budget));
                let message = computed.as_ref().or(validation.message.as_ref());
                objections.push(Objection::Violation {
                    last_read: expression.last_field_read(variables, object),
                    message: one_line(message.unwrap_or(&format!("`{source}` is false"))),
                    is_computed: computed.is_some(),
                });
            }
            Err(failure) => objections.push(Objection::Failure(one_line(source), failure)),
        }
    }
    objections
}

/// Returns what the server would answer, or why that is left open.
fn finding(bound: &BoundPolicy, objection: Objection) -> Result<Finding, Undecided> {
    let policy = &bound.policy.name;
    let (path, message, computed) = match objection {
        Objection::Violation {
            last_read,
            message,
            is_computed,
        } => {
            let whole = format!(
                "{} breaks the policy `{policy}`: {message}",
                field_name(&last_read)
            );
            (
                last_read,
                whole,
                if is_computed { message.len() } else { 0 },
            )
        }
        Objection::Failure(_, Failure::Undecided(why)) => return Err(why),
        Objection::Failure(_, Failure::Error(why)) if bound.policy.ignores_failures => {
            return Err(Undecided::Mistake(why));
        }
        Objection::Failure(source, Failure::Error(why)) => (
            Vec::new(),
            format!("it makes `{source}` of the policy `{policy}` fail: {why}"),
            0,
        ),
    };
    Ok(Finding {
        code: match bound.binding.action {
            Some(Action::Deny) => codes::POLICY_DENIED,
            _ => codes::POLICY_WARNING,
        },
        path,
        message,
        fix: None,
        policy: Some(policy.clone()),
        computed,
    })
}

fn unchecked(bound: &BoundPolicy, why: Undecided) -> Unchecked {
    Unchecked {
        judge: Judge::Policy(bound.policy.name.clone()),
        why,
    }
}
