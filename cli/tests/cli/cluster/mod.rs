mod admission;
mod adoption;
mod agreement;
mod apply;
mod capture;
mod connection;
mod crds;
mod generated;
mod hooks;
mod policies;
mod release;
mod validation;

use crate::api_server::ApiServer;
use crate::sandbox::{Run, Sandbox};

/// A further document. `rest` continues it.
fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}\n")
}

/// The kind `Widget` in `<group>/v1`, with these entries as the schema of its `spec`.
fn crd(group: &str, scope: &str, spec: &str) -> String {
    let rest = format!(
        "spec:
  group: {group}
  scope: {scope}
  names: {{kind: Widget, plural: widgets}}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {{status: {{}} }}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          status: {{type: object, required: [ready], properties: {{ready: {{type: boolean}} }} }}
          spec: {{type: object, {spec} }}"
    );
    object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
        &rest,
    )
}

/// `spec` and `container` are further entries of flow mappings.
fn deployment(name: &str, spec: &str, container: &str) -> String {
    let pod = format!(
        "{{metadata: {{labels: {{app: a}} }}, spec: {{containers: [{{name: a, image: a, {container} }}]}} }}"
    );
    object(
        "apps/v1",
        "Deployment",
        name,
        &format!("spec: {{selector: {{matchLabels: {{app: a}} }}, template: {pod}, {spec} }}"),
    )
}

/// A project whose `app.yaml` is a Release with a name and a namespace that no other test uses.
struct Live {
    sandbox: Sandbox,
    server: &'static ApiServer,
    name: &'static str,
}

impl Live {
    fn new(name: &'static str) -> Self {
        let mut sandbox = Sandbox::new();
        let server = ApiServer::shared();
        server.serve(&mut sandbox);
        Self {
            sandbox,
            server,
            name,
        }
    }

    fn holding(&self, documents: &[String]) -> &Self {
        self.sandbox.write(
            "app.yaml",
            crate::sandbox::release(self.name, &documents.concat()),
        );
        self
    }

    fn apply(&self, more: &[&str]) -> Run {
        self.sandbox.nyl(&[&["apply", "app.yaml"], more].concat())
    }

    fn diff(&self, more: &[&str]) -> Run {
        self.sandbox.nyl(&[&["diff", "app.yaml"], more].concat())
    }

    fn release(&self, command: &str, more: &[&str]) -> Run {
        self.sandbox
            .nyl(&[&["release", command, self.name, "-n", self.name], more].concat())
    }

    /// What kubectl finds in the Release's namespace, as a JSONPath prints it.
    #[track_caller]
    fn get(&self, what: &str, path: &str) -> String {
        let output = format!("jsonpath={{{path}}}");
        self.server
            .kubectl(&["get", what, "-n", self.name, "-o", &output], "")
            .succeeds()
            .stdout
    }

    fn config_maps(&self) -> String {
        self.get("configmaps", ".items[*].metadata.name")
    }

    /// Newest first.
    fn statuses(&self) -> Vec<String> {
        let history = self.release("history", &["-o", "json"]).succeeds().json();
        history
            .as_array()
            .unwrap()
            .iter()
            .map(|revision| revision["status"].as_str().unwrap().into())
            .collect()
    }
}
