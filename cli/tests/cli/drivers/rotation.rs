//! A secret that was rotated, and that only the tool's state still holds.

use super::*;

/// Nothing marks the password, and `url` is known only after the apply.
const UNMARKED: &str = r#"
terraform {
  backend "local" {}
}
variable "password" { default = "" }
resource "terraform_data" "host" {}
resource "terraform_data" "login" {
  input = {
    url    = "db://${var.password}@${terraform_data.host.id}"
    policy = jsonencode({ secret = var.password })
  }
  provisioner "local-exec" {
    when    = destroy
    command = "echo '${self.input.url}'"
  }
}
resource "terraform_data" "keyed" {
  for_each = toset([var.password])
  input    = upper("harmless")
}
"#;
const EMPTY: &str = "terraform {\n  backend \"local\" {}\n}\n";
const SECRETS: &str = "  env: {secrets: {TF_VAR_password: password}}\n";

fn rotated(kind: &str) -> Dev {
    let dev = Dev::initialised(json!({}));
    let spec = json!({
        "source": {"path": "infra/db"},
        "backend": {"path": dev.world("state/db.tfstate")},
        "approval": {"mode": "manual", "bind": "plan"},
    });
    dev.write(".gitignore", "secrets.json\n")
        .write("nyl-secrets.yaml", "type: file\npath: secrets.json\n")
        .write("secrets.json", r#"{"password": "planted<old"}"#)
        .write("infra/db/main.tf", UNMARKED);
    dev.unit("db", kind, spec, json!({}))
        .append("units/db.yaml", SECRETS);
    dev.commit("Add");
    dev.run("reconcile --approve db").succeeds();
    dev.edit("secrets.json", "planted<old", "planted<new");
    dev
}

/// Runs each command with a folder for logs, and returns those. No secret may be anywhere.
#[track_caller]
fn logs_of(dev: &Dev, commands: &[&str]) -> String {
    let folder = dev.world("logs");
    let mut logs = String::new();
    for command in commands {
        let run = dev.run(&format!("{command} --unit-log-dir {}", folder.display()));
        run.succeeds().never_says("planted");
        logs.extend(files(&folder).into_values());
    }
    assert!(!logs.contains("planted"), "{logs}");
    assert!(!dev.all_state().contains("planted"));
    logs
}

const REAPPLY: [&str; 3] = [
    "plan --unit db --reapply -o json",
    "plan --unit db --reapply --changes",
    "reconcile --unit db --reapply --approve db",
];

#[test]
#[ignore = "needs tofu and terraform"]
fn an_earlier_secret_is_hidden_when_it_is_replaced_and_nothing_else_is() {
    for kind in ["OpenTofu", "Terraform"] {
        let dev = rotated(kind);
        dev.run("detect-drift").exits(3).never_says("planted");
        let logs = logs_of(&dev, &REAPPLY);
        assert!(
            logs.contains("db://***@") && logs.contains("HARMLESS"),
            "{logs}"
        );
    }
}

#[test]
#[ignore = "needs tofu"]
fn an_earlier_secret_is_hidden_when_nothing_takes_its_place() {
    let teardown = ["plan --teardown -o json", "teardown --all --approve db"];
    assert!(logs_of(&rotated("OpenTofu"), &teardown).contains("db://***@"));

    let dev = rotated("OpenTofu");
    dev.write("infra/db/main.tf", EMPTY)
        .edit("units/db.yaml", SECRETS, "");
    dev.commit("Remove the login with its secret");
    let logs = logs_of(&dev, &["plan -o json", "reconcile --approve db"]);
    assert!(logs.contains("db://***@"), "{logs}");
}

#[test]
#[ignore = "needs tofu"]
fn a_secret_that_only_a_failed_apply_has_stored_is_hidden_too() {
    let dev = rotated("OpenTofu");
    let failing = "resource \"terraform_data\" \"last\" {\n  depends_on = [terraform_data.login]\n  \
                   provisioner \"local-exec\" { command = \"false\" }\n}\n";
    dev.write("infra/db/last.tf", failing).commit("Fail");
    dev.run("reconcile --approve db")
        .exits(3)
        .never_says("planted");
    dev.write("infra/db/last.tf", "").commit("Repair");
    dev.edit("secrets.json", "planted<new", "planted<third");
    assert!(logs_of(&dev, &REAPPLY).contains("Apply complete"));
}

#[test]
#[ignore = "needs tofu"]
fn an_earlier_secret_is_hidden_in_the_errors_and_the_record_of_an_exec() {
    let dev = rotated("OpenTofu");
    dev.run("hold --unit db --reason repair").succeeds();
    dev.append(
        "infra/db/main.tf",
        "output \"bad\" { value = tonumber(\"planted<old\") }\n",
    );
    for line in [
        "-- taint terraform_data.missing[\"planted<old\"]",
        "--worktree -- plan",
        "--worktree -- apply",
    ] {
        let run = dev
            .run_as_is(&format!("exec -e dev --unit db {line}"))
            .exits(1);
        assert!(
            run.stderr.contains("***") && !run.stderr.contains("planted"),
            "{run}"
        );
    }
    assert!(!dev.all_state().contains("planted"));
}

#[test]
#[ignore = "needs tofu"]
fn a_password_that_has_lost_its_mark_reaches_no_record() {
    for (input, is_refused) in [
        ("{ value = var.dsn }", true),
        (
            r#"{ password = sensitive(lower("PLANTED-IN-STATE")) }"#,
            true,
        ),
        (r#"{ value = sensitive("vpc-0123456789") }"#, false),
    ] {
        let mut dev = Dev::initialised(json!({}));
        dev.sandbox
            .env
            .insert("TF_VAR_dsn".into(), "planted-by-runner".into());
        let module = format!(
            "{EMPTY}variable \"dsn\" {{ sensitive = true }}\n\
             resource \"terraform_data\" \"a\" {{ input = {input} }}\n\
             output \"copy\" {{ value = join(\"\", values(terraform_data.a.output)) }}\n"
        );
        let spec = json!({
            "source": {"path": "infra/db"},
            "backend": {"path": dev.world("state/db.tfstate")},
            "outputs": {"copy": {"type": "string"}},
        });
        dev.write("infra/db/main.tf", module);
        dev.unit("db", "OpenTofu", spec, json!({}))
            .append("units/db.yaml", "  env: {passthrough: [TF_VAR_dsn]}\n");
        dev.commit("Add");
        let run = dev.run("reconcile").never_says("planted-by-runner");
        if is_refused {
            run.exits(3).says("the output `copy` holds a secret");
            dev.run("get output db/copy").never_says("planted");
        } else {
            run.succeeds();
            assert_eq!(dev.output("db/copy"), "vpc-0123456789");
        }
    }
}
