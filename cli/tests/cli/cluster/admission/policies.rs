//! Which objects a policy applies to, with its variables and parameters.

use nyl_yaml::Value;
use serde_json::json;

use super::{
    assert_agreement, bound_policy, crd, expanded, install, named, patched, sample, table, yaml,
};

/// The words that the table uses for its longer parts.
const WORDS: [(&str, &str); 7] = [
    ("$NEVER", "validations: [{expression: 'false'}]"),
    (
        "$ANY",
        "apiGroups: ['*'], apiVersions: ['*'], operations: [CREATE]",
    ),
    (
        "$NO_LATEST",
        r#"variables: [{name: pod, expression: "object.kind == 'Pod' ? object.spec : object.spec.template.spec"},
            {name: containers, expression: "variables.pod.containers + variables.pod.?initContainers.orValue([])"}],
        validations: [{expression: "variables.containers.all(c, c.image.matches('[:@][^/]+$') && !c.image.endsWith(':latest'))"}]"#,
    ),
    (
        "$NO_PRIVILEGED",
        r#"validations: [{expression: "object.spec.template.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))"}]"#,
    ),
    (
        "$LIMITED",
        "paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: 'object.spec.replicas <= int(params.data.most)'}]",
    ),
    ("$FOUND", "parameterNotFoundAction: Deny"),
    ("$BOX", "apiVersion: policies.example.test/v1"),
];

/// The policy's `spec`, the binding's, and the object's kind and fields.
const CASES: &str = r#"
+ $NO_LATEST |  | Deployment
- $NO_LATEST |  | Deployment | spec: {template: {spec: {containers: [{name: a, image: 'a:latest'}]}}}
- $NO_LATEST |  | Pod | spec: {initContainers: [{name: a, image: 'registry.test:5000/a'}]}
+ $NO_PRIVILEGED |  | DaemonSet
+ $NO_PRIVILEGED |  | Job | spec: {template: {spec: {containers: [{name: a, image: a, securityContext: {privileged: false}}]}}}
- $NO_PRIVILEGED |  | StatefulSet | spec: {template: {spec: {containers: [{name: a, image: a, securityContext: {privileged: true}}]}}}
- $NO_PRIVILEGED |  | CronJob
? $NO_PRIVILEGED, failurePolicy: Ignore |  | CronJob
- $NEVER, failurePolicy: Ignore |  | ConfigMap
+ $NEVER | validationActions: [Warn, Audit] | ConfigMap
+ $NEVER | policyName: another | ConfigMap
# Rules
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [networkpolicies]}]} |  | NetworkPolicy
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [ingresses]}]} |  | Ingress
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [endpoints]}]} |  | Endpoints
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['pods/*']}]} |  | Pod
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*/*']}]} |  | Pod
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [pods/exec]}]} |  | Pod
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [pods, deployment]}]} |  | Deployment
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [cratees]}]} |  | Crate | $BOX
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: [crates]}]} |  | Crate | $BOX
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*'], scope: Cluster}]} |  | Role
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*'], scope: Cluster}]} |  | ClusterRole
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*'], scope: Namespaced}]} |  | Namespace
+ $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*'], resourceNames: [a]}]} |  | Secret
- $NEVER, matchConstraints: {resourceRules: [{$ANY, resources: ['*'], resourceNames: [a]}]} |  | Secret | metadata: {name: a}
+ $NEVER, matchConstraints: {excludeResourceRules: [{apiGroups: [''], apiVersions: [v1], operations: ['*'], resources: [secrets]}]} |  | Secret
? $NEVER, matchConstraints: {excludeResourceRules: [{$ANY, resources: [secrets]}]} |  | Secret
+ $NEVER | matchResources: {resourceRules: [{$ANY, resources: [pods]}]} | Secret
+ $NEVER, matchConstraints: {resourceRules: [{apiGroups: [apps], apiVersions: ['*'], operations: ['*'], resources: ['*']}]} |  | Secret
+ $NEVER, matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [DELETE], resources: ['*']}]} |  | Secret
? $NEVER, matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: ['*']}]} |  | Secret
? $NEVER, matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: [v1], operations: ['*'], resources: ['*']}]} |  | HorizontalPodAutoscaler
+ $NEVER, matchConstraints: {matchPolicy: Exact, resourceRules: [{apiGroups: ['*'], apiVersions: [v1], operations: ['*'], resources: ['*']}]} |  | HorizontalPodAutoscaler
# Selectors
- $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: gold}}} | Secret | metadata: {namespace: gold}
+ $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | Secret | metadata: {namespace: gold}
- $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | ClusterRole
+ $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | Namespace
- $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | Namespace | metadata: {labels: {tier: tin}}
? $NEVER | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | Secret
+ $NO_LATEST | matchResources: {namespaceSelector: {matchLabels: {tier: tin}}} | Pod
+ $NEVER | matchResources: {namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [default]}]}} | Secret
- $NEVER | matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: gold}}} | Secret | metadata: {namespace: gold}
+ $NEVER, matchConstraints: {objectSelector: {matchExpressions: [{key: a, operator: Exists}]}} |  | Secret
- $NEVER, matchConstraints: {objectSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}} |  | Secret
+ validations: [{expression: "namespaceObject.metadata.labels.tier == 'gold'"}] |  | Secret | metadata: {namespace: gold}
+ validations: [{expression: "namespaceObject == null && !has(object.metadata.namespace)"}] |  | ClusterRole
# Conditions and variables
+ $NEVER, matchConditions: [{name: a, expression: 'object.nothing == 1'}, {name: b, expression: 'false'}] |  | Secret
- $NEVER, matchConditions: [{name: a, expression: "object.type == 'Opaque'"}] |  | Secret
- validations: [{expression: 'true'}], matchConditions: [{name: a, expression: 'object.nothing == 1'}] |  | Secret
? $NEVER, matchConditions: [{name: a, expression: "request.userInfo.username != 'a'"}] |  | Secret
+ variables: [{name: a, expression: object.nothing}], validations: [{expression: 'true || variables.a == 1'}] |  | Secret
- variables: [{name: a, expression: object.nothing}], validations: [{expression: 'variables.a == 1'}] |  | Secret
+ validations: [{expression: "object.data.a == 'Yg==' && !has(object.stringData)"}] |  | Secret | stringData: {a: b}
+ validations: [{expression: 'object.spec.size == 3'}] |  | Crate | $BOX, spec: {}
? validations: [{expression: 'has(object.spec.leaseTransitions)'}] |  | Lease | spec: {}
# Parameters
+ $LIMITED | paramRef: {name: two, namespace: gold, $FOUND} | Deployment | spec: {replicas: 2}
- $LIMITED | paramRef: {name: two, namespace: gold, $FOUND} | Deployment | spec: {replicas: 3}
- $LIMITED | paramRef: {name: two, $FOUND} | Deployment | metadata: {namespace: gold}, spec: {replicas: 3}
+ $LIMITED | paramRef: {selector: {matchLabels: {case: five}}, namespace: gold, $FOUND} | Deployment | spec: {replicas: 3}
- $LIMITED | paramRef: {selector: {}, namespace: gold, $FOUND} | Deployment | spec: {replicas: 3}
? $LIMITED | paramRef: {name: two, $FOUND} | Deployment
"#;

/// A policy's `spec` or a binding's, as a merge patch on a sound one.
const OWN_CASES: &str = r#"
+ policy
- policy | validations: null
+ policy | validations: null, auditAnnotations: [{key: a, valueExpression: "'a'"}]
- policy | auditAnnotations: [{key: a, valueExpression: "'a"}]
- policy | matchConstraints: null
- policy | matchConstraints: {resourceRules: [{$ANY}]}
- policy | matchConstraints: {resourceRules: [{apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
- policy | matchConstraints: {resourceRules: [{apiGroups: [''], operations: [CREATE], resources: [pods]}]}
- policy | matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], resources: [pods]}]}
- policy | matchConstraints: {resourceRules: [{apiGroups: ['*', apps], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}
- policy | matchConstraints: {excludeResourceRules: [{$ANY, resources: [pods], scope: cluster}]}
- policy | matchConstraints: {objectSelector: {matchExpressions: [{key: a, operator: In}]}}
- policy | validations: [{expression: 'size(object.spec > 1'}]
- policy | validations: [{expression: ''}]
- policy | validations: [{expression: 'object.spec.list.all(x, c.a)'}]
- policy | validations: [{expression: 'false', messageExpression: 'objekt.kind'}]
+ policy | validations: [{expression: 'type(object.a) == string', messageExpression: ''}]
- policy | variables: [{name: a, expression: '1 +'}]
- policy | matchConditions: [{name: a, expression: 'params == null'}]
+ policy | paramKind: {apiVersion: v1, kind: ConfigMap}, matchConditions: [{name: a, expression: 'params == null'}]
- policy | paramKind: {kind: ConfigMap}
+ binding
- binding | policyName: null
- binding | validationActions: []
- binding | validationActions: [Deny, Warn]
- binding | paramRef: {name: a}
- binding | paramRef: {$FOUND}
- binding | paramRef: {name: a, selector: {}, $FOUND}
- binding | matchResources: {resourceRules: [{resources: [pods]}]}
"#;

fn entries(text: &str) -> Value {
    yaml(&format!("{{{}}}", expanded(text, &WORDS)))
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_policy_itself_is_refused_as_on_the_server() {
    let mut cases = Vec::new();
    for (at, (expected, line, [which, spec])) in table(OWN_CASES).into_iter().enumerate() {
        let [policy, binding] = bound_policy(&format!("own-{at}"), &entries("$NEVER"), &json!({}));
        let object = if which == "policy" { policy } else { binding };
        cases.push((
            expected,
            line,
            patched(object, &json!({"spec": entries(spec)})),
        ));
    }
    assert_agreement(&cases, &[]);
}

#[test]
#[ignore = "needs kube-apiserver"]
fn a_policy_denies_what_it_denies_on_the_server() {
    let limit = |name, most: &str| {
        patched(
            named(name, sample("ConfigMap", "metadata: {namespace: gold}")),
            &json!({"data": {"most": most}}),
        )
    };
    let mut installed = vec![
        named(
            "gold",
            sample(
                "Namespace",
                "metadata: {namespace: null, labels: {tier: gold}}",
            ),
        ),
        limit("two", "2"),
        limit("five", "5"),
        crd(
            "policies.example.test",
            "Crate",
            yaml("properties: {size: {type: integer, default: 3}}"),
        ),
    ];
    let mut cases = Vec::new();
    for (at, (expected, line, [policy, binding, kind, more])) in
        table(CASES).into_iter().enumerate()
    {
        let name = format!("policy-{at}");
        installed.extend(bound_policy(&name, &entries(policy), &entries(binding)));
        cases.push((
            expected,
            line,
            named(&name, sample(kind, &expanded(more, &WORDS))),
        ));
    }
    install("policy", &installed);
    assert_agreement(&cases, &installed);
}
