//! The kinds of unit that drive other tools, with those tools.

mod argo;
mod changes;
mod clashes;
mod confinement;
mod drift;
mod exec;
mod image;
mod lineage;
mod modules;
mod native;
mod production;
mod publication;
mod rotation;
mod state_server;
mod story;
mod terminal;
mod upgrade;

use std::fs;
use std::process::{Child, Command, Stdio};

use nyl_yaml::Value;
use serde_json::json;

use crate::environment::{Dev, any_alive, assert_code, eventually, finish, signal};
use crate::sandbox::{Run, Sandbox, files};

/// Its resource is the file `world/resources/<name>`.
const MODULE: &str = r#"
terraform {
  backend "local" {}
}
variable "file" { type = string }
variable "size" { default = "small" }
resource "terraform_data" "server" {
  input            = var.size
  triggers_replace = var.file
  provisioner "local-exec" {
    command = "touch ${self.triggers_replace}"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "rm ${self.triggers_replace}"
  }
}
output "host" { value = "${var.size}.db" }
"#;

/// Mappings merge, and `null` removes.
fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
            base.retain(|_, value| !value.is_null());
        }
        (base, over) => *base = over,
    }
}

impl Dev {
    /// Writes a unit, and does not commit it.
    fn unit(&self, name: &str, kind: &str, mut spec: Value, changes: Value) -> &Self {
        merge(&mut spec, changes);
        let unit = json!({"apiVersion": "units.gitops.nyl/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        self.write(&format!("units/{name}.yaml"), nyl_yaml::to_string(&unit));
        self
    }

    /// With [`MODULE`] in `infra/db`, committed, and no unit.
    fn with_module() -> Self {
        let dev = Self::initialised(json!({}));
        dev.write("infra/db/main.tf", MODULE).commit("Add a module");
        dev
    }

    /// A unit of that module, whose state is `world/state/<name>.tfstate`.
    fn native(&self, name: &str, kind: &str, changes: Value) -> &Self {
        let spec = json!({
            "source": {"path": "infra/db"},
            "backend": {"path": self.world(&format!("state/{name}.tfstate"))},
            "variables": {"file": self.world(&format!("resources/{name}"))},
            "outputs": {"host": {"type": "string"}},
        });
        self.unit(name, kind, spec, changes)
    }

    /// Commits, and reconciles as [`Dev::expect`] does.
    #[track_caller]
    fn apply(&self, status: i32, results: &str) -> Value {
        self.commit("Edit");
        self.expect("reconcile", status, results)
    }

    /// With the OpenTofu unit `database` deployed and held.
    fn held(changes: Value) -> Self {
        let dev = Self::with_module();
        dev.native("database", "OpenTofu", changes)
            .apply(0, "database:executed");
        dev.run("hold --unit database --reason repair").succeeds();
        dev
    }

    /// `line` is split at spaces.
    fn exec_command(&self, line: &str) -> Command {
        self.nyl_command(
            &[
                vec!["exec", "-e", "dev", "--unit", "database"],
                line.split(' ').collect(),
            ]
            .concat(),
        )
    }

    fn exec(&self, line: &str) -> Run {
        Run::of(&mut self.exec_command(line))
    }

    /// Makes the checkout's module run a shell command on `apply`.
    fn provision(&self, command: &str) {
        let block =
            json!({"provisioner": {"local-exec": {"command": command.replace("${", "$${")}}});
        self.write(
            "infra/db/extra.tf.json",
            json!({"resource": {"terraform_data": {"extra": block}}}).to_string(),
        );
    }

    fn output(&self, which: &str) -> String {
        self.run(&format!("get output {which}"))
            .succeeds()
            .stdout
            .trim()
            .into()
    }

    /// The content of every object in the state repository.
    fn all_state(&self) -> String {
        self.state_git(&["cat-file", "--batch-all-objects", "--batch"])
    }

    fn marker(&self) -> Value {
        self.document("observed", "database")["repair"].clone()
    }
}

/// Puts a script in front of a program on the sandbox's `PATH`. In it, `real` is the program itself.
fn shim(sandbox: &mut Sandbox, program: &str, text: &str) {
    let path = std::env::var("PATH").unwrap();
    let file = format!("../shims/{program}");
    sandbox.write(
        &file,
        format!("#!/bin/sh\nreal() {{ PATH='{path}' exec {program} \"$@\"; }}\n{text}\n"),
    );
    fs::set_permissions(
        sandbox.path(&file),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    sandbox.env.insert(
        "PATH".into(),
        format!("{}:{path}", sandbox.root().join("shims").display()),
    );
}

/// Ends with the test, however that ends.
struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn piped(command: &mut Command) -> Child {
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}
