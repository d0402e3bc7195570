//! Names, labels, keys and selectors.

use super::{Expected, assert_agreement, named, sample, table};

/// `$N` is a name of 52 characters, `$L` one of 63, and `$M` half of a mebibyte.
const CASES: &str = r#"
+ ConfigMap | metadata: {labels: {a.test/B_c: D.e-f, empty: '', none: null, $L: $L}, annotations: {A.Test/b: any thing}}
- ConfigMap | metadata: {labels: {a: 'web"'}}
- ConfigMap | metadata: {labels: {a: 1.2.3+build}}
- ConfigMap | metadata: {labels: {a: $Lx}}
- ConfigMap | metadata: {labels: {a: a-}}
- ConfigMap | metadata: {labels: {A.test/b: c}}
- ConfigMap | metadata: {labels: {a/b/c: d}}
- ConfigMap | metadata: {labels: {/a: d}}
- ConfigMap | metadata: {annotations: {'issuer"': a}}
- ConfigMap | metadata: {annotations: {a.test/$Lx: a}}
+ ConfigMap | data: {.a_B-c: d}
- ConfigMap | data: {a/b: c}
- Secret | stringData: {..a: c}
+ Deployment | metadata: {name: a.$L.$L}
- Service | metadata: {name: 1a}
- Service | metadata: {name: a.b}
- Namespace | metadata: {name: a.b}
- StatefulSet | metadata: {name: a.b}
+ ClusterRole | metadata: {name: 'System:A_b'}
+ CronJob | metadata: {name: $N}
- CronJob | metadata: {name: $Nx}
+ Job | metadata: {name: $L}
- Job | metadata: {name: $Lx}
- Service | spec: {selector: {a: b c}}
- Service | spec: {ports: [{name: HTTP, port: 80}]}
+ Service | spec: {ports: [{name: a-rather-long-port-name, port: 80, targetPort: http}]}
- Service | spec: {ports: [{port: 80, targetPort: '80'}]}
- Pod | spec: {containers: [{name: a_b, image: a}]}
- Pod | spec: {containers: [{name: a, image: a, ports: [{name: a-rather-long-name, containerPort: 80}]}]}
- Pod | spec: {containers: []}
- Pod | spec: {volumes: [{name: a.b}]}
- Pod | spec: {serviceAccountName: A}
- Pod | spec: {nodeSelector: {a: b c}}
- PodDisruptionBudget | spec: {selector: {matchLabels: {a: b c}}}
- NetworkPolicy | spec: {podSelector: {matchLabels: {a: b c}}}
- Deployment | spec: {template: {metadata: {annotations: {a b: c}}}}
- CronJob | spec: {jobTemplate: {spec: {template: {metadata: {labels: {a: b c}}}}}}
- Deployment | spec: {template: {spec: null}}
- Deployment | spec: {selector: {matchLabels: {app: b}}}
- DaemonSet | spec: {selector: {matchLabels: {more: a}}}
- StatefulSet | spec: {selector: {matchLabels: null}}
- ReplicaSet | spec: {template: {metadata: null}}
+ Deployment | spec: {selector: {matchExpressions: [{key: app, operator: In, values: [a, b]}, {key: x, operator: NotIn, values: [a]}]}}
- Deployment | spec: {selector: {matchExpressions: [{key: app, operator: DoesNotExist}]}}
- Deployment | spec: {selector: {matchExpressions: [{key: app, operator: In}]}}
- Deployment | spec: {selector: {matchExpressions: [{key: a b, operator: DoesNotExist}]}}
- Deployment | spec: {template: {spec: {containers: [{name: '', image: a}]}}}
- Deployment | spec: {template: {spec: {initContainers: [{name: web, image: a}]}}}
- Pod | spec: {containers: [{name: a, image: a, ports: [{name: a, containerPort: 1}, {name: a, containerPort: 2}]}]}
+ Pod | spec: {containers: [{name: a, image: a, ports: [{name: a, containerPort: 1}]}, {name: b, image: a, ports: [{name: a, containerPort: 2}]}]}
- DaemonSet | spec: {template: {spec: {initContainers: [{name: a, image: a, volumeMounts: [{name: a, mountPath: /a}]}]}}}
- CronJob | spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: a, image: a, volumeMounts: [{name: a, mountPath: /a}]}]}}}}}
+ Job | spec: {template: {spec: {volumes: [{name: a}], containers: [{name: a, image: a, volumeMounts: [{name: a, mountPath: /a}]}]}}}
- StatefulSet | spec: {serviceName: A_b}
- Service | spec: {ports: [{name: a, port: 1}, {port: 2}]}
- Service | spec: {ports: [{name: a, port: 1}, {name: a, port: 2}]}
- ConfigMap | data: {a: b}, binaryData: {a: Yg==}
+ ConfigMap | data: {a: $M, b: $M}
- ConfigMap | data: {a: $M, b: $Mx}
+ Secret | data: {a: $M, b: $M}, stringData: {a: $M}
- Job | spec: {manualSelector: true, selector: {matchLabels: {a: b}}}
"#;

const SUBDOMAINS: &str = "ConfigMap CronJob DaemonSet Deployment EndpointSlice Endpoints HorizontalPodAutoscaler Ingress \
    IngressClass Job Lease LimitRange NetworkPolicy PersistentVolume PersistentVolumeClaim Pod PriorityClass ReplicaSet \
    ResourceQuota RuntimeClass Secret ServiceAccount StorageClass";

#[test]
#[ignore = "needs kube-apiserver"]
fn a_name_or_a_selector_is_refused_as_on_the_server() {
    let mut cases = Vec::new();
    for (at, (expected, line, [kind, more])) in table(CASES).into_iter().enumerate() {
        let more = more
            .replace("$N", &"n".repeat(52))
            .replace("$L", &"l".repeat(63))
            .replace("$M", &"m".repeat(1 << 19));
        cases.push((
            expected,
            line,
            named(&format!("syntax-{at}"), sample(kind, &more)),
        ));
    }
    for kind in SUBDOMAINS.split(' ') {
        for (expected, name) in [(Expected::Admitted, "1.a-b"), (Expected::Refused, "A_b")] {
            cases.push((
                expected,
                format!("{kind} {name}"),
                named(name, sample(kind, "")),
            ));
        }
    }
    assert_agreement(&cases, &[]);
}
