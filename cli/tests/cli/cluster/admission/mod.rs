//! What nyl says offline, beside what a real API server says of the same objects.

mod defaults;
mod expressions;
mod policies;
mod rules;
mod syntax;
mod updates;

use std::sync::OnceLock;
use std::time::Duration;

use nyl_host::retry::{Attempt, Backoff};
use nyl_yaml::{Dialect, Value};
use serde_json::json;

use crate::api_server::ApiServer;
use crate::sandbox::Sandbox;

/// What the server does with an object, and what nyl says of it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Expected {
    Admitted,
    Refused,
    /// nyl leaves it unchecked, whatever the server does.
    Open,
}

const POD: &str = "{containers: [{name: web, image: 'web:1'}]}";

/// Policies hold for a whole cluster, so these tests have a server apart from the others.
fn server() -> &'static ApiServer {
    static SERVER: OnceLock<ApiServer> = OnceLock::new();
    SERVER.get_or_init(|| ApiServer::start().unwrap())
}

#[track_caller]
fn yaml(text: &str) -> Value {
    let documents = nyl_yaml::read(text, Dialect::Foreign);
    documents
        .unwrap_or_else(|error| panic!("{error} in {text}"))
        .remove(0)
        .value
}

fn stream(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{}", nyl_yaml::to_string(object)))
        .collect()
}

/// Applies a JSON merge patch.
fn patched(mut value: Value, patch: &Value) -> Value {
    let (Some(entries), Some(changes)) = (value.as_object_mut(), patch.as_object()) else {
        return patch.clone();
    };
    for (key, change) in changes {
        let old = entries.remove(key).unwrap_or_default();
        if !change.is_null() {
            entries.insert(key.clone(), patched(old, change));
        }
    }
    value
}

/// Returns a small valid object of a kind, with the entries of a flow mapping merged into it. `$POD` is a Pod's `spec`.
fn sample(kind: &str, more: &str) -> Value {
    let workload = "spec: {selector: {matchLabels: {app: a}}, template: {metadata: {labels: {app: a}}, spec: $POD}}";
    let job = "spec: {template: {spec: {restartPolicy: Never, containers: [{name: web, image: 'web:1'}]}}}";
    let cron = format!("spec: {{schedule: '@daily', jobTemplate: {{{job}}}}}");
    let (api_version, base) = match kind {
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => ("apps/v1", workload),
        "Job" => ("batch/v1", job),
        "CronJob" => ("batch/v1", &*cron),
        "Pod" => ("v1", "spec: $POD"),
        "Service" => ("v1", "spec: {ports: [{port: 80}]}"),
        "PersistentVolumeClaim" => (
            "v1",
            "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}",
        ),
        "PersistentVolume" => (
            "v1",
            "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /a}}",
        ),
        "ClusterRole" | "Role" => ("rbac.authorization.k8s.io/v1", ""),
        "ClusterRoleBinding" | "RoleBinding" => (
            "rbac.authorization.k8s.io/v1",
            "roleRef: {kind: ClusterRole, name: a}",
        ),
        "HorizontalPodAutoscaler" => (
            "autoscaling/v2",
            "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}",
        ),
        "Ingress" => (
            "networking.k8s.io/v1",
            "spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}",
        ),
        "IngressClass" => ("networking.k8s.io/v1", "spec: {controller: example.test/a}"),
        "NetworkPolicy" => ("networking.k8s.io/v1", "spec: {podSelector: {}}"),
        "PodDisruptionBudget" => ("policy/v1", "spec: {minAvailable: 1}"),
        "PriorityClass" => ("scheduling.k8s.io/v1", "value: 1"),
        "RuntimeClass" => ("node.k8s.io/v1", "handler: a"),
        "StorageClass" => ("storage.k8s.io/v1", "provisioner: example.test/a"),
        "CSIDriver" => ("storage.k8s.io/v1", "spec: {}"),
        "EndpointSlice" => ("discovery.k8s.io/v1", "addressType: IPv4"),
        "Lease" => ("coordination.k8s.io/v1", ""),
        _ => ("v1", ""),
    };
    let entries = |text: &str| yaml(&format!("{{{}}}", text.replace("$POD", POD)));
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "default"}});
    patched(patched(object, &entries(base)), &entries(more))
}

/// Returns the CRD of `Kind` in `<group>/v1`, with this schema for its `spec`.
fn crd(group: &str, kind: &str, spec: Value) -> Value {
    let plural = format!("{}es", kind.to_lowercase());
    let schema = json!({"type": "object", "properties": {"spec": patched(json!({"type": "object"}), &spec)}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

/// Returns a policy of this `spec` and a binding that denies, for the objects whose label `case` is `name`.
fn bound_policy(name: &str, spec: &Value, binding: &Value) -> [Value; 2] {
    let everything = json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": ["CREATE", "UPDATE"]});
    let own = json!({"policyName": name, "validationActions": ["Deny"], "matchResources": {"objectSelector": {"matchLabels": {"case": name}}}});
    let object = |kind, spec| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    [
        object(
            "ValidatingAdmissionPolicy",
            patched(
                json!({"matchConstraints": {"resourceRules": [everything]}}),
                spec,
            ),
        ),
        object("ValidatingAdmissionPolicyBinding", patched(own, binding)),
    ]
}

/// Gives an object this name unless it has one, and this label `case`.
fn named(name: &str, object: Value) -> Value {
    patched(
        json!({"metadata": {"name": name, "labels": {"case": name}}}),
        &object,
    )
}

/// Returns the objects that a dry run admits, as the server would store them, and what it says of the others.
fn dry_run(objects: &[Value]) -> (Vec<Value>, String) {
    let run = server().kubectl(
        &["create", "--dry-run=server", "-o=json", "-f=-"],
        &stream(objects),
    );
    let printed = serde_json::Deserializer::from_str(&run.stdout)
        .into_iter::<Value>()
        .map(Result::unwrap);
    let each = printed.flat_map(|value| value["items"].as_array().cloned().unwrap_or(vec![value]));
    (each.collect(), run.stderr)
}

fn is_among(admitted: &[Value], object: &Value) -> bool {
    admitted.iter().any(|one| {
        one["kind"] == object["kind"] && one["metadata"]["name"] == object["metadata"]["name"]
    })
}

/// Applies CRDs, policies and what they read, and waits until they are in force.
fn install(name: &str, objects: &[Value]) {
    let name = format!("{name}-last");
    let last = bound_policy(
        &name,
        &json!({"validations": [{"expression": "false"}]}),
        &json!({}),
    );
    server().apply(&stream(&[objects, &last].concat()));
    let probe = [named(&name, sample("ConfigMap", ""))];
    let is_in_force = Backoff::polling(Duration::from_millis(300), Duration::from_secs(120)).run(
        || match dry_run(&probe).0[..] {
            [] => Attempt::Final(true),
            _ => Attempt::Again(false),
        },
    );
    assert!(is_in_force);
    if objects
        .iter()
        .any(|object| object["kind"] == "CustomResourceDefinition")
    {
        server()
            .kubectl(&["wait", "--for=condition=Established", "crd", "--all"], "")
            .succeeds();
    }
}

/// Returns nyl's report on each of `objects`, when they are rendered beside `others`.
fn validated(objects: &[Value], others: &[Value]) -> Vec<Value> {
    let sandbox = Sandbox::empty();
    let text = format!(
        "{{% raw %}}\n{}{}{{% endraw %}}\n",
        stream(objects),
        stream(others)
    );
    let run = sandbox.write("cases.yaml", text).nyl(&[
        "render",
        "cases.yaml",
        "--validation-output",
        "json:report.json",
    ]);
    assert!(sandbox.path("report.json").exists(), "{run}");
    let report: Value = serde_json::from_str(&sandbox.read("report.json")).unwrap();
    report["resources"].as_array().unwrap()[..objects.len()].to_vec()
}

/// Asserts that the server and nyl both do what each case expects. Each has a text that names it in a failure.
fn assert_agreement(cases: &[(Expected, String, Value)], installed: &[Value]) {
    let objects = Vec::from_iter(cases.iter().map(|(.., object)| object.clone()));
    let (admitted, said) = dry_run(&objects);
    let mut disagreements = String::new();
    for ((expected, text, object), ours) in cases.iter().zip(validated(&objects, installed)) {
        let is_admitted = is_among(&admitted, object);
        let agrees = match expected {
            Expected::Admitted => is_admitted && ours["status"] == "valid",
            Expected::Refused => !is_admitted && ours["status"] == "invalid",
            Expected::Open => ours["status"] == "notChecked" && ours["undecided"][0].is_string(),
        };
        if !agrees {
            let name = object["metadata"]["name"].to_string();
            let why = said
                .lines()
                .find(|line| line.contains(&name))
                .unwrap_or("admitted");
            let [status, found, open] = ["status", "findings", "undecided"].map(|key| &ours[key]);
            disagreements += &format!(
                "{text}: expected {expected:?}\n  server: {why}\n  nyl: {status} {} {open}\n",
                found[0]["message"]
            );
        }
    }
    assert!(disagreements.is_empty(), "{disagreements}");
}

/// Replaces each of a table's words by its meaning.
fn expanded(text: &str, words: &[(&str, &str)]) -> String {
    words.iter().fold(text.to_owned(), |text, (word, meaning)| {
        text.replace(word, meaning)
    })
}

/// Reads a table whose lines start with `+` for admitted, `-` for refused or `?` for open, and have ` | ` between cells.
fn table<const N: usize>(text: &str) -> Vec<(Expected, String, [&str; N])> {
    let mut rows = Vec::new();
    for line in text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        let expected = match &line[..2] {
            "+ " => Expected::Admitted,
            "- " => Expected::Refused,
            "? " => Expected::Open,
            _ => panic!("{line}"),
        };
        let mut cells = line[2..].split(" | ").map(str::trim);
        rows.push((
            expected,
            line.into(),
            [(); N].map(|()| cells.next().unwrap_or_default()),
        ));
    }
    rows
}
