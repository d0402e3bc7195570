//! `plan --changes`, from a tool's plan to the manifests that read its outputs.

use super::state_server::StateServer;
use super::*;
use crate::sandbox::{CONTROL, config_map, release};

/// Another `engine` replaces the server. `host` is then known beforehand, and `id` is not.
pub const DATABASE: &str = r#"
terraform {
  backend "local" {}
}
variable "engine" { default = "15" }
variable "upstream" { default = "" }
variable "password" {
  default   = "planted-one"
  sensitive = true
}
resource "terraform_data" "server" {
  triggers_replace = [var.engine, var.upstream]
}
resource "terraform_data" "login" {
  input = var.password
}
output "host" { value = "pg${var.engine}.db" }
output "id" { value = terraform_data.server.id }
output "port" { value = 5432 }
"#;

impl Dev {
    /// Writes a unit of [`DATABASE`].
    pub(super) fn database(&self, name: &str, kind: &str, variables: Value) -> &Self {
        let text = json!({"type": "string"});
        let spec = json!({
            "source": {"path": "infra/database"},
            "backend": {"path": self.world(&format!("state/{name}.tfstate"))},
            "variables": variables,
            "outputs": {"host": text, "id": text, "port": {"type": "integer"}},
        });
        self.write("infra/database/main.tf", DATABASE);
        self.unit(name, kind, spec, json!({}))
    }
}

fn from_db(output: &str) -> Value {
    json!({"upstream": {"fromUnit": {"unit": "db", "output": output}}})
}

/// Returns each planned action of a unit, with its address.
fn actions(report: &Value, unit: &str) -> String {
    let resources = report["units"][unit]["plan"]["resources"]
        .as_array()
        .unwrap();
    let action = |one: &Value| {
        format!(
            "{} {}",
            one["action"].as_str().unwrap(),
            one["address"].as_str().unwrap()
        )
    };
    Vec::from_iter(resources.iter().map(action)).join(", ")
}

#[test]
#[ignore = "needs tofu and terraform"]
fn known_outputs_flow_on_and_unknown_ones_are_marked_and_nothing_is_written() {
    for kind in ["OpenTofu", "Terraform"] {
        let dev = Dev::initialised(json!({}));
        dev.database("db", kind, json!({}));
        for output in ["host", "id", "port"] {
            dev.database(&format!("reads-{output}"), kind, from_db(output));
        }
        dev.commit("Add units");
        let all_new = "db:create reads-host:create reads-id:create reads-port:create";
        let report = dev.expect("plan --changes", 0, all_new);
        assert_eq!(
            actions(&report, "reads-host"),
            "add terraform_data.login, add terraform_data.server"
        );
        let unplanned = &report["units"]["reads-id"]["plan"];
        assert_eq!(unplanned["unknownInputs"], json!(["db/id"]));
        assert!(unplanned["unplanned"].is_string() && actions(&report, "reads-id").is_empty());
        assert!(!dev.world("state").exists() || files(&dev.world("state")).is_empty());
        dev.run("reconcile").succeeds();

        dev.database("db", kind, json!({"engine": "16"}))
            .commit("Upgrade");
        let before = (dev.heads(), files(&dev.world("state")));
        let report = dev.expect(
            "plan --changes",
            0,
            "db:update reads-host:update reads-id:may-update reads-port:current",
        );
        assert_eq!(actions(&report, "db"), "replace terraform_data.server");
        let reader = &report["units"]["reads-host"];
        assert_eq!(
            reader["plan"]["resources"][0]["attributes"][0],
            json!({"path": "triggers_replace[1]", "before": "\"pg15.db\"", "after": "\"pg16.db\"", "forcesReplacement": true})
        );
        assert_eq!(
            report["units"]["reads-id"]["plan"]["unknownInputs"],
            json!(["db/id"])
        );
        assert_eq!((dev.heads(), files(&dev.world("state"))), before);

        // What was planned from a known output is what then runs.
        let digest = reader["digest"].as_str().unwrap();
        dev.expect(
            &format!("reconcile --approve reads-host={digest}"),
            0,
            "db:executed reads-host:executed reads-id:executed reads-port:current",
        );
    }
}

#[test]
#[ignore = "needs tofu"]
fn a_unit_with_an_unknown_input_still_shows_what_its_own_edit_destroys_and_promises_no_output() {
    let dev = Dev::initialised(json!({"db": {}}));
    let reads_mid = json!({"upstream": {"fromUnit": {"unit": "mid", "output": "host"}}});
    dev.database("mid", "OpenTofu", from_db("id"))
        .database("top", "OpenTofu", reads_mid)
        .apply(0, "db:executed mid:executed top:executed");
    dev.edit(
        "units/mid.yaml",
        "variables:\n",
        "variables:\n    engine: '16'\n",
    );
    dev.declare(json!({"db": {"version": "v2"}}));
    let report = dev.expect("plan --changes", 0, "db:update mid:update top:may-update");
    assert_eq!(actions(&report, "mid"), "replace terraform_data.server");
    assert_eq!(
        report["units"]["top"]["plan"]["unknownInputs"],
        json!(["mid/host"])
    );
    dev.run("plan --changes")
        .says("mid: 1 to replace, and perhaps more; known after apply: db/id")
        .says("3 units with changes that are not known yet");
}

#[test]
#[ignore = "needs tofu"]
fn the_comment_leads_with_destruction_reaches_the_manifests_and_holds_no_secret() {
    let dev = Dev::publishing(json!({}));
    let both = "id: {fromUnit: {unit: db, output: id}}, host: {fromUnit: {unit: db, output: host}}";
    dev.edit(
        "gitops.yaml",
        "id: {fromUnit: {unit: db, output: id}}",
        both,
    )
    .edit(
        "apps/web.yaml",
        "id: {type: string}",
        "id: {type: string}, host: {type: string}",
    )
    .edit(
        "apps/web.yaml",
        "color:",
        "host: '{{ inputs.host }}', color:",
    );
    dev.database("db", "OpenTofu", json!({}))
        .commit("Read a database");
    let report = dev.expect("plan --changes", 0, "db:create kubernetes:create");
    assert!(actions(&report, "kubernetes").contains("add ConfigMap web/settings"));
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    let published = dev.deploy(&["rev-parse", "deploy"]);

    dev.edit("infra/database/main.tf", "\"15\"", "\"16\"")
        .edit("infra/database/main.tf", "planted-one", "planted-two")
        .commit("Upgrade");
    let page = dev.run("plan --changes -o markdown").succeeds().stdout;
    let expected = [
        "## Plan of `dev`: 1 to replace, 2 to change",
        "- `db`: **replace** `terraform_data.server, because of triggers_replace[0]`",
        "input: (sensitive) → (sensitive)",
        "known after apply: db/id",
        "+  host: pg16.db",
        "+  id: (known after apply)",
    ];
    let places = expected.map(|text| {
        page.find(text)
            .unwrap_or_else(|| panic!("no {text} in {page}"))
    });
    assert!(places.is_sorted(), "{page}");
    for format in ["markdown", "json", "table"] {
        let report = dev
            .run(&format!("plan --changes -o {format}"))
            .succeeds()
            .stdout;
        assert!(!report.contains("planted"), "{report}");
    }
    assert_eq!(dev.deploy(&["rev-parse", "deploy"]), published);

    let report = dev.expect(
        "plan --changes --teardown",
        0,
        "db:teardown kubernetes:teardown",
    );
    assert_eq!(
        actions(&report, "db"),
        "destroy terraform_data.login, destroy terraform_data.server"
    );
    assert!(actions(&report, "kubernetes").starts_with("destroy Application argocd/web"));
}

#[test]
#[ignore = "needs tofu"]
fn a_planned_output_brings_out_the_hazard_that_the_reconcile_then_refuses() {
    let dev = Dev::publishing(json!({}));
    let claim = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: '{{ inputs.id }}'}\nspec: {}\n";
    dev.edit("gitops.yaml", "output: id", "output: host")
        .append("apps/web.yaml", claim);
    dev.database("db", "OpenTofu", json!({}))
        .apply(0, "db:executed kubernetes:executed");
    dev.database("db", "OpenTofu", json!({"engine": "16"}))
        .commit("Upgrade");
    let report = dev.expect("plan --changes", 0, "db:update kubernetes:update");
    assert_eq!(
        report["units"]["kubernetes"]["plan"]["hazards"][0]["code"],
        "NYL-HAZARD-DATA"
    );
    dev.run("plan --changes -o markdown")
        .says("**destroy** `PersistentVolumeClaim web/pg15.db`")
        .says("[[accept]]");
    assert_code(
        &dev.expect("reconcile", 3, "db:executed kubernetes:failed"),
        "NYL-HAZARD-DATA",
    );
}

#[test]
fn an_input_that_cannot_take_a_mark_keeps_its_present_value_and_says_so() {
    let dev = Dev::publishing(json!({}));
    dev.edit(
        "apps/web.yaml",
        "{type: string}",
        "{type: string, enum: [db-v1, db-v2]}",
    );
    dev.apply(0, "db:executed kubernetes:executed");
    dev.edit("gitops.yaml", "red", "blue");
    dev.declare(json!({"db": {"version": "v2"}}));
    let report = dev.expect("plan --changes", 0, "db:update kubernetes:update");
    let plan = &report["units"]["kubernetes"]["plan"];
    assert_eq!(plan["unknownInputs"], json!(["db/id"]));
    assert!(
        plan["diffs"][0]
            .as_str()
            .unwrap()
            .contains("+  color: blue"),
        "{plan:#}"
    );
}

#[test]
#[ignore = "needs tofu"]
fn a_plan_takes_no_lock_and_one_that_fails_is_an_error_that_hides_no_other() {
    let dev = Dev::with_module();
    let server = StateServer::start();
    let address = &server.address;
    let backend = json!({"path": null, "address": address, "lock_address": address, "unlock_address": address});
    dev.edit("infra/db/main.tf", "\"local\"", "\"http\"");
    dev.native("remote", "OpenTofu", json!({"backend": backend}))
        .apply(0, "remote:executed");
    let locks = server.stored().lock_requests;
    dev.edit("infra/db/main.tf", "small", "large");
    dev.database("broken", "OpenTofu", json!({}))
        .append("infra/database/main.tf", "resource {")
        .commit("Edit");
    let report = dev.expect("plan --changes", 1, "broken:failed remote:update");
    assert_eq!(actions(&report, "remote"), "change terraform_data.server");
    dev.run("plan --changes -o markdown")
        .exits(1)
        .says("## Plan of `dev`: it has errors");
    dev.edit(
        "infra/database/main.tf",
        "resource {",
        "output \"a\" { value = var.missing }",
    )
    .commit("Leave the mistake to the tool");
    let page = dev.run("plan --changes -o markdown").exits(1).stdout;
    assert!(
        page.contains("status 1: Reference to undeclared input variable"),
        "{page}"
    );
    dev.expect("detect-drift", 0, "remote:clean");
    assert_eq!(server.stored().lock_requests, locks);
}

#[test]
fn a_plan_names_the_uncommitted_files_of_each_unit_and_no_others() {
    let dev = Dev::publishing(json!({}));
    dev.declare(json!({"db": {"files": ["unit.sh"]}}));
    let image = json!({"context": {"path": "app"}, "repository": "example.test/web"});
    dev.database("module", "OpenTofu", json!({}))
        .write("app/Dockerfile", "FROM scratch\n")
        .write("app/.dockerignore", "*.md\n");
    dev.unit("image", "OciImage", image, json!({}))
        .commit("Add units");
    for unread in [
        "README.md",
        "app/NOTES.md",
        "apps/NOTES.md",
        "apps/.draft.yaml",
    ] {
        dev.write(unread, "");
    }
    dev.run("plan").succeeds().never_says("UNCOMMITTED");
    for (file, unit) in [
        ("infra/database/main.tf", "module"),
        ("infra/database/new.tf", "module"),
        ("unit.sh", "db"),
        ("app/index.html", "image"),
        ("apps/web.yaml", "kubernetes"),
        ("apps/new.yaml", "kubernetes"),
        ("apps/team/new.YML", "kubernetes"),
    ] {
        let text = fs::read_to_string(dev.path(file)).unwrap_or_default();
        dev.write(file, text + "# An edit\n");
        let report = dev.run("plan -o json").succeeds().json();
        let [warning] = &report["diagnostics"].as_array().unwrap()[..] else {
            panic!("{file}: {report:#}");
        };
        assert!(
            warning["message"]
                .as_str()
                .unwrap()
                .contains(&format!("of {unit} "))
        );
        assert_eq!(warning["notes"], json!([file]));
        dev.git(&["add", file]);
        dev.git(&["commit", "-q", "-m", "Edit"]);
    }
    let group = CONTROL.rsplit("---\n").next().unwrap();
    dev.write("more.yaml", group.replace("apps", "more"));
    for (manifests, files) in [
        (config_map("new", "a: b"), "more.yaml, more/new.yaml"),
        (
            config_map("new", "a: '{{ values.nothing }}'"),
            "more/new.yaml",
        ),
    ] {
        dev.write("more/new.yaml", release("new", &manifests));
        dev.run("plan")
            .succeeds()
            .says("files of kubernetes")
            .says(files);
    }
}

#[test]
#[ignore = "needs tofu"]
fn a_planned_output_reaches_the_manifests_of_another_environment() {
    let dev = Dev::publishing(json!({}));
    let only_shared = "spec:\n  unitSelector: {matchLabels: {stage: shared}}\n";
    let all_others =
        "spec:\n  unitSelector: {matchExpressions: [{key: stage, operator: DoesNotExist}]}\n";
    let declared = dev.read("environment.yaml");
    dev.write(
        "shared.yaml",
        declared
            .replace("dev", "shared")
            .replace("spec:\n", only_shared),
    )
    .write("environment.yaml", declared.replace("spec:\n", all_others))
    .edit(
        "gitops.yaml",
        "unit: db, output: id",
        "environment: shared, unit: db, output: host",
    );
    dev.database("db", "OpenTofu", json!({}))
        .edit(
            "units/db.yaml",
            "metadata:\n",
            "metadata:\n  labels: {stage: shared}\n",
        )
        .commit("Share the database");
    dev.run_as_is("state init -e shared").succeeds();
    dev.run("plan --changes -e shared")
        .succeeds()
        .says("+  id: pg15.db");
    dev.run("reconcile -e shared").succeeds();
    dev.edit("infra/database/main.tf", "\"15\"", "\"16\"")
        .commit("Upgrade");
    dev.run("plan --changes -o markdown -e shared")
        .succeeds()
        .says("## Plan of `shared, dev`: 1 to replace, 1 to change")
        .says("- `shared/db`: **replace**")
        .says("+  id: pg16.db");
}

#[test]
fn the_headline_says_no_changes_only_if_every_unit_is_accounted_for() {
    let dev = Dev::initialised(json!({"db": {}, "plain": {"teardown": null}}));
    let headline = || {
        dev.run("plan --changes -o markdown")
            .succeeds()
            .stdout
            .lines()
            .next()
            .unwrap()
            .to_owned()
    };
    dev.run("reconcile").succeeds();
    assert_eq!(headline(), "## Plan of `dev`: no changes");
    dev.declare(json!({"plain": null}));
    assert_eq!(headline(), "## Plan of `dev`: 1 to forget");
    dev.run("reconcile").succeeds();
    dev.declare(json!({"db": null}));
    assert!(headline().ends_with(": 1 unit with changes that are not known yet"));
    dev.run("plan --changes -o markdown")
        .says("- `db`: **tear down** `the whole Command, later");
}

#[test]
fn a_report_of_any_size_fits_into_a_comment_and_keeps_what_is_destroyed_on_top() {
    let dev = Dev::publishing(json!({}));
    dev.append("apps/web.yaml", &crate::sandbox::config_map("old", "a: b"));
    dev.apply(0, "db:executed kubernetes:executed");
    let text = format!("a: '``` <b> {}'", "é".repeat(400));
    let many = String::from_iter(
        (0..400).map(|number| crate::sandbox::config_map(&format!("new-{number}"), &text)),
    );
    dev.edit(
        "apps/web.yaml",
        &crate::sandbox::config_map("old", "a: b"),
        &many,
    )
    .commit("Grow");
    let page = dev.run("plan --changes -o markdown").succeeds().stdout;
    assert!(
        page.len() <= 60_000 && page.contains("with no room here"),
        "{}",
        page.len()
    );
    assert!(
        page[..300].contains("**destroy** `ConfigMap web/old`"),
        "{page}"
    );
    let html = pulldown_cmark::Parser::new(&page).filter(|event| {
        matches!(
            event,
            pulldown_cmark::Event::Html(_) | pulldown_cmark::Event::InlineHtml(_)
        )
    });
    assert_eq!(html.count(), 0);
}

#[test]
#[ignore = "needs tofu"]
fn the_comment_does_not_hide_what_a_hold_a_revision_or_an_unknown_input_keeps_out_of_it() {
    let dev = Dev::initialised(json!({}));
    dev.database("db", "OpenTofu", json!({}))
        .database("app", "OpenTofu", from_db("id"))
        .apply(0, "app:executed db:executed");
    let comment = |flags: &str| {
        dev.run(&format!("plan --changes -o markdown{flags}"))
            .succeeds()
    };
    dev.run("hold --unit db --reason incident").succeeds();
    comment("").says("`dev`: no changes");
    dev.expect("reconcile --unit db --reapply", 2, "db:blocked");
    dev.git(&["checkout", "-q", "-b", "proposal"]);
    dev.database("db", "OpenTofu", json!({"engine": "16"}))
        .commit("Replace");
    comment("")
        .says("1 unit with changes that are not known yet")
        .says("wait for");
    dev.run("resume --unit db").succeeds();

    dev.append("environment.yaml", "  source: {revision: main}\n")
        .commit("Follow main");
    comment("")
        .says("`dev`: it is incomplete")
        .says("NYL-SOURCE-NOT-HEAD");
    comment(" --source HEAD")
        .never_says("incomplete")
        .says("`db`: **replace**")
        .says("`app`: **perhaps replace** `what depends on db/id`");
}

#[test]
#[ignore = "needs tofu and terraform"]
fn a_sensitive_value_of_any_type_stays_hidden_where_a_provider_copies_it_without_the_mark() {
    for kind in ["OpenTofu", "Terraform"] {
        let dev = Dev::with_module();
        let input =
            "{ size = var.size, text = sensitive(\"planted\"), list = [1, sensitive(987654321)] }";
        dev.append(
            "infra/db/main.tf",
            &format!("resource \"terraform_data\" \"copy\" {{ input = {input} }}\n"),
        );
        dev.native("db", kind, json!({})).apply(0, "db:executed");
        dev.native("db", kind, json!({"variables": {"size": "large"}}))
            .commit("Edit");
        for line in [
            "plan --changes -o markdown",
            "plan --changes -o json",
            "reconcile",
            "teardown --all",
        ] {
            dev.run(line)
                .succeeds()
                .never_says("planted")
                .never_says("987654321");
        }
    }
}
