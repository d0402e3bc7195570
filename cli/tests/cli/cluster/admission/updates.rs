//! Changes that cannot be applied.

use nyl_yaml::Value;
use serde_json::json;

use super::{
    Expected, bound_policy, crd, expanded, install, named, patched, sample, server, stream, table,
    yaml,
};
use crate::sandbox::{Run, Sandbox, release};

const SCHEMA: &str = "properties:
  fixed: {type: string, default: a, x-kubernetes-validations: [{rule: self == oldSelf}]}
  once: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
  grows: {type: integer, x-kubernetes-validations: [{rule: self >= oldSelf}]}
  free: {type: integer}
  set: {type: array, maxItems: 9, x-kubernetes-list-type: set, items: {type: integer}, x-kubernetes-validations: [{rule: self == oldSelf}]}
  keyed:
    type: array
    maxItems: 9
    x-kubernetes-list-type: map
    x-kubernetes-list-map-keys: [k]
    items: {type: object, required: [k], properties: {k: {type: integer}, v: {type: integer, x-kubernetes-validations: [{rule: self == oldSelf}]}}}
x-kubernetes-validations: [{rule: '!has(oldSelf.once) || has(self.once)'}]";

/// The kind, the object's fields, a merge patch, and the `spec` of a policy for it.
const CASES: &str = r#"
- Deployment |  | spec: {selector: {matchLabels: {app: b}}, template: {metadata: {labels: {app: b}}}}
+ Deployment |  | spec: {replicas: 3, selector: {matchExpressions: []}, template: {metadata: {labels: {more: b}}}}
- Deployment |  | spec: {strategy: {type: Recreate}}
- Deployment | spec: {strategy: {type: RollingUpdate}} | spec: {strategy: {type: Recreate}}
+ Deployment | spec: {strategy: {rollingUpdate: {maxSurge: 1}}} | spec: {strategy: {type: Recreate, rollingUpdate: null}}
+ Deployment | spec: {strategy: {type: Recreate}} | spec: {replicas: 2}
+ Deployment | spec: {strategy: {type: Recreate}} | spec: {strategy: null}
- StatefulSet |  | spec: {updateStrategy: {type: OnDelete}}
+ StatefulSet | spec: {updateStrategy: {type: RollingUpdate}} | spec: {updateStrategy: {type: OnDelete}}
+ StatefulSet |  | spec: {minReadySeconds: 1, ordinals: {start: 1}, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}
+ DaemonSet |  | spec: {updateStrategy: {type: OnDelete}}
- DaemonSet |  | spec: {selector: {matchLabels: {b: b}}, template: {metadata: {labels: {b: b}}}}
- ReplicaSet |  | spec: {selector: {matchLabels: {b: b}}, template: {metadata: {labels: {b: b}}}}
- StatefulSet |  | spec: {serviceName: b}
- StatefulSet | spec: {podManagementPolicy: Parallel} | spec: {podManagementPolicy: null}
+ StatefulSet |  | spec: {podManagementPolicy: OrderedReady, replicas: 2, revisionHistoryLimit: 2, template: {spec: {hostname: a}}}
- StatefulSet |  | spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: $CLAIM}]}
- StatefulSet | spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: $CLAIM}]} | spec: {volumeClaimTemplates: [{metadata: {name: a, labels: {chart: b}}, spec: $CLAIM}]}
- StatefulSet | spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: $CLAIM}]} | spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 2Gi}}}}]}
+ StatefulSet | spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: $CLAIM}]} | spec: {volumeClaimTemplates: [{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: a, annotations: {}}, spec: {volumeMode: Filesystem, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1073741824}}}}]}
- Job |  | spec: {template: {spec: {containers: [{name: web, image: 'web:2'}]}}}
- Job |  | spec: {template: {metadata: {labels: {a: b}}}}
- Job |  | spec: {completions: 2}
+ Job |  | spec: {parallelism: 2}
- Job | spec: {parallelism: 2} | spec: {parallelism: null}
+ Job |  | spec: {backoffLimit: 1, completions: 1, parallelism: 2, template: {spec: {containers: [{name: web, image: 'web:1', imagePullPolicy: IfNotPresent, env: []}]}}}
+ Job | spec: {completionMode: Indexed, completions: 1, parallelism: 1} | spec: {completions: 2, parallelism: 2}
+ Job | spec: {suspend: true} | spec: {template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}}}}
+ Job | spec: {suspend: true} | spec: {template: {spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}}}}}
- Job | spec: {suspend: true} | spec: {template: {spec: {hostname: a}}}
+ CronJob |  | spec: {jobTemplate: {spec: {template: {spec: {hostname: a}}}}}
+ Pod |  | spec: {activeDeadlineSeconds: 9, containers: [{name: web, image: 'web:2'}]}
- Pod |  | spec: {containers: [{name: web, image: 'web:1', args: [a]}]}
+ Pod |  | spec: {containers: [{name: web, image: 'web:latest'}]}
- Pod | spec: {tolerations: [{key: a, operator: Exists}]} | spec: {tolerations: [{key: b, operator: Exists}]}
+ Pod | spec: {tolerations: [{key: a, operator: Exists}]} | spec: {tolerations: [{key: b, operator: Exists}, {key: a, operator: Exists}]}
- Pod |  | spec: {schedulingGates: [{name: a}]}
+ Pod | spec: {schedulingGates: [{name: a}]} | spec: {schedulingGates: null}
- Pod | spec: {activeDeadlineSeconds: 9} | spec: {activeDeadlineSeconds: 10}
- Service |  | spec: {clusterIP: None}
? Service |  | spec: {clusterIP: 10.96.0.23}
- Service | spec: {clusterIP: None} | spec: {clusterIP: null, type: LoadBalancer}
- Service | spec: {clusterIP: None} | spec: {clusterIP: null, type: NodePort}
+ Service | spec: {clusterIP: None} | spec: {clusterIP: null}
- Service | spec: {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30001} | spec: {healthCheckNodePort: 30002}
+ Service | spec: {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30003} | spec: {healthCheckNodePort: null}
+ Service | spec: {type: LoadBalancer} | spec: {externalTrafficPolicy: Local, healthCheckNodePort: 30004}
- Service | spec: {clusterIP: 10.96.0.20} | spec: {clusterIP: 10.96.0.21}
+ Service | spec: {clusterIP: 10.96.0.22} | spec: {clusterIP: null}
+ Service |  | spec: {type: NodePort, selector: {a: b}}
+ Service | spec: {type: ExternalName, externalName: a.test} | spec: {type: ClusterIP, externalName: null, clusterIP: None}
- Service | spec: {type: LoadBalancer} | spec: {loadBalancerClass: a.test/b}
- PersistentVolumeClaim |  | spec: {accessModes: [ReadWriteMany]}
- PersistentVolumeClaim |  | spec: {resources: {requests: {storage: 1Gi}}}
+ PersistentVolumeClaim |  | spec: {resources: {requests: {storage: 2048Mi}}, volumeName: a}
- PersistentVolumeClaim | spec: {storageClassName: a} | spec: {storageClassName: b}
- PersistentVolumeClaim | spec: {storageClassName: a} | spec: {storageClassName: null}
? PersistentVolumeClaim |  | spec: {storageClassName: b}
- PersistentVolumeClaim | spec: {volumeName: a} | spec: {volumeName: b}
- PersistentVolumeClaim |  | spec: {dataSource: $SOURCE}
- PersistentVolumeClaim | spec: {dataSource: $SOURCE} | spec: {dataSource: {name: b}}
+ PersistentVolumeClaim | spec: {dataSource: $SOURCE} | spec: {dataSource: null}
+ PersistentVolumeClaim | spec: {dataSource: $SOURCE} | spec: {dataSource: null, dataSourceRef: $SOURCE}
- PersistentVolumeClaim | spec: {dataSource: $SOURCE, dataSourceRef: $SOURCE} | spec: {dataSource: null, dataSourceRef: null}
+ PersistentVolumeClaim |  | spec: {dataSource: {apiGroup: a.test, kind: Other, name: a}}
- PersistentVolume | spec: {hostPath: null, awsElasticBlockStore: {volumeID: a}} | spec: {awsElasticBlockStore: {volumeID: b}}
- PersistentVolume | spec: {hostPath: null, csi: {driver: a, volumeHandle: a}} | spec: {csi: {nodeStageSecretRef: {name: a, namespace: a}}}
+ PersistentVolume | spec: {hostPath: null, csi: {driver: a, volumeHandle: a}} | spec: {csi: {controllerExpandSecretRef: {name: a, namespace: a}}}
+ PersistentVolume |  | spec: {accessModes: [ReadWriteMany], claimRef: {name: a}, persistentVolumeReclaimPolicy: Delete, storageClassName: a}
- PersistentVolume |  | spec: {hostPath: {path: /b}}
+ PersistentVolume |  | spec: {capacity: {storage: 2Gi}}
+ ConfigMap | data: {a: b} | data: {a: c}, immutable: true
- ConfigMap | data: {a: b}, immutable: true | data: {a: c}
- ConfigMap | immutable: true | immutable: false
+ ConfigMap | data: {a: b}, immutable: true | metadata: {labels: {a: b}}
- Secret |  | type: example.test/a
+ Secret |  | type: Opaque
- Secret | stringData: {a: b}, immutable: true | stringData: {a: c}
+ Secret | stringData: {a: b}, immutable: true | stringData: null, data: {a: Yg==}
- RoleBinding |  | roleRef: {name: b}
+ RoleBinding |  | roleRef: {apiGroup: rbac.authorization.k8s.io}, subjects: [{kind: User, name: a}]
- ClusterRoleBinding |  | roleRef: {name: b}
- StorageClass |  | parameters: {a: b}
- StorageClass |  | volumeBindingMode: WaitForFirstConsumer
+ StorageClass |  | reclaimPolicy: Delete, allowVolumeExpansion: true
- PriorityClass |  | value: 2
- IngressClass |  | spec: {controller: example.test/b}
- RuntimeClass |  | handler: b
- CSIDriver |  | spec: {attachRequired: false}
+ CSIDriver |  | spec: {attachRequired: true, podInfoOnMount: true}
- EndpointSlice |  | addressType: IPv6
- ResourceQuota |  | spec: {scopes: [BestEffort]}
- Disk | spec: {} | spec: {fixed: b}
+ Disk | spec: {} | spec: {fixed: a, once: a, free: 1}
- Disk | spec: {fixed: b} | spec: {fixed: null}
- Disk | spec: {once: a} | spec: {once: b}
- Disk | spec: {once: a} | spec: {once: null}
+ Disk | spec: {grows: 1} | spec: {grows: 2}
- Disk | spec: {grows: 2} | spec: {grows: 1}
+ Disk | spec: {set: [1, 2]} | spec: {set: [2, 1]}
- Disk | spec: {set: [1, 2]} | spec: {set: [2, 3]}
+ Disk | spec: {keyed: [{k: 1, v: 1}]} | spec: {keyed: [{k: 2, v: 2}, {k: 1, v: 1}]}
- Disk | spec: {keyed: [{k: 1, v: 1}]} | spec: {keyed: [{k: 2, v: 1}, {k: 1, v: 2}]}
- Disk | spec: {once: a} | apiVersion: updates.example.test/v2, spec: {once: b}
+ Disk | spec: {once: a} | apiVersion: updates.example.test/v2, spec: {free: 1}
# Policies
- ConfigMap | data: {a: b} | data: {a: c} | $KEEPS
+ ConfigMap | data: {a: b} | data: {b: c} | $KEEPS
- Disk | spec: {free: 1} | spec: {free: 2} | validations: [{expression: 'oldObject == null || object.spec == oldObject.spec'}]
+ Deployment |  | spec: {replicas: 1, paused: true} | validations: [{expression: 'oldObject == null || object.spec.replicas == oldObject.spec.replicas'}]
- ConfigMap |  | data: {a: b} | validations: [{expression: "request.operation == 'CREATE'"}]
- ConfigMap |  | data: {a: b} | $ON_UPDATE, validations: [{expression: 'false'}]
- ConfigMap |  | metadata: {labels: {case: other}} | $ON_UPDATE, validations: [{expression: 'false'}]
+ Secret |  | stringData: {a: b} | $ON_UPDATE, validations: [{expression: 'false'}]
? ConfigMap |  | data: {a: b} | $ON_UPDATE, validations: [{expression: "request.userInfo.username == 'a'"}]
"#;

/// The words that the table uses for its longer parts.
const WORDS: [(&str, &str); 4] = [
    (
        "$CLAIM",
        "{accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}",
    ),
    ("$SOURCE", "{kind: PersistentVolumeClaim, name: a}"),
    (
        "$KEEPS",
        "validations: [{expression: 'oldObject == null || object.data.a == oldObject.data.a'}]",
    ),
    (
        "$ON_UPDATE",
        "matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [UPDATE], resources: [configmaps]}]}",
    ),
];

#[test]
#[ignore = "needs kube-apiserver"]
fn the_report_marks_the_changes_that_the_server_refuses() {
    let rows = table(CASES);
    let mut before = Vec::new();
    let mut after = Vec::new();
    let mut crd = crd("updates.example.test", "Disk", yaml(SCHEMA));
    let first = crd["spec"]["versions"][0].clone();
    crd["spec"]["versions"] = json!([
        first,
        patched(first.clone(), &json!({"name": "v2", "storage": false}))
    ]);
    let mut installed = vec![crd];
    for (at, (.., [kind, fields, patch, policy])) in rows.iter().enumerate() {
        let name = format!("update-{at}");
        let entries = |text| yaml(&format!("{{{}}}", expanded(text, &WORDS)));
        let mut object = named(&name, sample(kind, &expanded(fields, &WORDS)));
        if *kind == "Disk" {
            object["apiVersion"] = "updates.example.test/v1".into();
        }
        if !policy.is_empty() {
            installed.extend(bound_policy(&name, &entries(policy), &json!({})));
        }
        after.push(patched(object.clone(), &entries(patch)));
        before.push(object);
    }
    install("update", &installed);
    server().apply(&stream(&before));
    let arguments = [
        "apply",
        "--server-side",
        "--force-conflicts",
        "--dry-run=server",
        "-o=name",
        "-f=-",
    ];
    let Run {
        stdout: admitted,
        stderr: said,
        ..
    } = server().kubectl(&arguments, &stream(&after));

    let sandbox = Sandbox::new();
    let write = |objects: &[Value]| {
        sandbox.write(
            "apps/default.yaml",
            release("default", &(stream(&installed) + &stream(objects))),
        )
    };
    write(&before).commit("Before");
    let run = write(&after).nyl(&[
        "diff-tree",
        "--against=source",
        "--source-ref=HEAD",
        "--stats-output=json:../report.json",
    ]);
    run.succeeds();
    let report: Value = serde_json::from_str(&sandbox.read("../report.json")).unwrap();
    let changes = report["comparison"]["applications"][0]["objects"]
        .as_array()
        .unwrap();

    let mut disagreements = String::new();
    for ((expected, line, _), object) in rows.iter().zip(&after) {
        let name = &object["metadata"]["name"];
        let ours = changes
            .iter()
            .find(|change| change["name"] == *name)
            .unwrap();
        let is_admitted = admitted.contains(&format!("/{}\n", name.as_str().unwrap()));
        let said_here = ["mustRecreate", "undecided"].map(|key| !ours[key].is_null());
        let agrees = match expected {
            Expected::Admitted => is_admitted && said_here == [false, false],
            Expected::Refused => !is_admitted && said_here[0],
            Expected::Open => said_here == [false, true],
        };
        if !agrees {
            let why = said
                .lines()
                .find(|line| line.contains(&name.to_string()))
                .unwrap_or_default();
            disagreements +=
                &format!("{line}\n  server admits it: {is_admitted} {why}\n  nyl: {ours}\n");
        }
    }
    assert!(disagreements.is_empty(), "{disagreements}");
}

#[test]
fn a_refused_change_leads_each_report_unless_argo_cd_recreates_the_object() {
    let sandbox = Sandbox::new();
    let write = |image: &str| {
        let template =
            format!("spec: {{template: {{spec: {{containers: [{{name: a, image: {image}}}]}}}}}}");
        let jobs = [
            ("plain", "a: b"),
            ("hook", "helm.sh/hook: pre-upgrade"),
            (
                "forced",
                "argocd.argoproj.io/sync-options: 'Force=true,Replace=true'",
            ),
        ];
        let jobs = jobs.map(|(name, note)| {
            named(
                name,
                sample(
                    "Job",
                    &format!("metadata: {{annotations: {{{note}}}}}, {template}"),
                ),
            )
        });
        let file = named(
            "file",
            sample(
                "ConfigMap",
                &format!(r#"data: {{a.ini: "x\r\n{image}\r\ny\r\n"}}"#),
            ),
        );
        sandbox.write(
            "apps/default.yaml",
            release("default", &(stream(&jobs) + &stream(&[file]))),
        )
    };
    write("old").commit("Before");
    let run = write("new").nyl(&[
        "diff-tree",
        "--against=source",
        "--source-ref=HEAD",
        "--stats-output=markdown:../report.md",
    ]);
    let field = "spec.template.spec.containers[0].image";
    let run = run.succeeds().says(&format!(
        "must be recreated\n  ! Job default/plain\n      `{field}` is immutable\n\n"
    ));
    run.says("-    old␍\n+    new␍\n");
    let section =
        format!("must be recreated\n\n- ⚠️ `Job default/plain`: `'{field}' is immutable`\n\n");
    assert!(sandbox.read("../report.md").contains(&section));
}

#[test]
fn a_default_stands_in_the_way_only_where_the_sync_leaves_it() {
    let sandbox = Sandbox::new();
    let cases = [
        ("Deployment", "A=b", "strategy: {type: Recreate}", true),
        (
            "Deployment",
            "ServerSideApply=false",
            "strategy: {type: Recreate}",
            false,
        ),
        (
            "Deployment",
            "Replace=true",
            "strategy: {type: Recreate}",
            false,
        ),
        (
            "StatefulSet",
            "ServerSideApply=false",
            "updateStrategy: {type: OnDelete}",
            true,
        ),
        (
            "StatefulSet",
            "Replace=true",
            "updateStrategy: {type: OnDelete}",
            false,
        ),
    ];
    let write = |is_changed: bool| {
        let mut objects = Vec::new();
        for (at, (kind, option, spec, _)) in cases.iter().enumerate() {
            let spec = if is_changed { spec } else { "" };
            let more = format!(
                "metadata: {{annotations: {{argocd.argoproj.io/sync-options: {option}}}}}, spec: {{{spec}}}"
            );
            objects.push(named(&format!("case-{at}"), sample(kind, &more)));
        }
        sandbox.write("apps/default.yaml", release("default", &stream(&objects)))
    };
    write(false).commit("Before");
    let run = write(true)
        .nyl(&["diff-tree", "--against=source", "--source-ref=HEAD"])
        .succeeds();
    for (at, (kind, .., is_refused)) in cases.iter().enumerate() {
        assert_eq!(
            run.stderr.contains(&format!("! {kind} default/case-{at}")),
            *is_refused,
            "{at} {run}"
        );
    }
}
