//! The texts of the smallest project.

/// One Cluster, one target `dev`, and one group `apps` whose Releases are in `apps/`.
pub const CONTROL: &str = "\
apiVersion: k8s.gitops.nyl/v1
kind: Cluster
metadata:
  name: dev
spec:
  destination: {server: 'https://kubernetes.default.svc'}
  kubernetes: {kubeVersion: 1.31.0, apiVersions: [v1]}
---
apiVersion: k8s.gitops.nyl/v1
kind: DeploymentTarget
metadata:
  name: dev
spec:
  values: {color: red, size: 1}
  publication:
    repository: {repoURL: 'https://git.example.test/deploy.git'}
    revision: deploy
---
apiVersion: k8s.gitops.nyl/v1
kind: ApplicationGroup
metadata:
  name: apps
spec:
  applicationNamespace: argocd
  source: {path: apps}
";

/// A Release in the namespace of its own name. `rest` continues that document, or starts others.
pub fn release(name: &str, rest: &str) -> String {
    format!(
        "apiVersion: k8s.gitops.nyl/v1\nkind: Release\nmetadata:\n  name: {name}\n  namespace: {name}\n{rest}"
    )
}

/// A further document, with `data` as a flow mapping's entries.
pub fn config_map(name: &str, data: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata: {{ {data} }}\n")
}
