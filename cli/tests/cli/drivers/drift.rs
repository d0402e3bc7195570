//! Drift of modules and trees, made with the real tools.

use super::*;

impl Dev {
    /// Runs `tofu` on a unit's state, behind nyl's back.
    pub(super) fn tofu_by_hand(&self, unit: &str, subcommand: &str, address: &str) {
        let state = self.world(&format!("state/{unit}.tfstate"));
        let mut tofu = self.command("tofu");
        tofu.current_dir(self.world("")).args(subcommand.split(' '));
        Run::of(tofu.arg(format!("-state={}", state.display())).arg(address)).succeeds();
    }
}

#[test]
#[ignore = "needs tofu and terraform"]
fn a_module_is_checked_at_its_own_commit_and_a_repair_that_destroys_waits_for_an_approval() {
    let dev = Dev::initialised(json!({}));
    dev.database("a", "OpenTofu", json!({}))
        .database("b", "Terraform", json!({}))
        .apply(0, "a:executed b:executed");
    dev.edit("infra/database/main.tf", "\"15\"", "\"16\"")
        .commit("Not deployed");
    dev.expect("detect-drift", 0, "a:clean b:clean");
    dev.git(&["revert", "--no-edit", "HEAD"]);

    dev.tofu_by_hand("a", "state rm", "terraform_data.login");
    dev.tofu_by_hand("b", "taint", "terraform_data.server");
    let report = dev.expect("detect-drift", 3, "a:drifted b:drifted");
    assert_eq!(
        report["units"]["a"]["detail"],
        "a repair would add terraform_data.login"
    );
    assert!(!dev.all_state().contains("planted"));
    let id = dev.output("b/id");
    dev.expect(
        "reconcile --detect-drift",
        2,
        "a:executed b:awaiting-approval",
    );
    dev.expect("status", 0, "a:active b:drifted");
    dev.run("plan --changes --unit b --reapply")
        .succeeds()
        .says("replace terraform_data.server (it is tainted)");
    assert_eq!(dev.output("b/id"), id);
    dev.expect(
        "reconcile --detect-drift --approve b",
        0,
        "a:current b:executed",
    );
    assert_ne!(dev.output("b/id"), id);
    dev.expect("detect-drift", 0, "a:clean b:clean");

    fs::remove_file(dev.world("state/a.tfstate")).unwrap();
    assert_code(
        &dev.expect("detect-drift", 2, "a:unknown b:clean"),
        "NYL-DRIFT-UNKNOWN",
    );
    dev.expect("reconcile --detect-drift", 2, "a:unknown b:current");
    assert!(!dev.world("state/a.tfstate").exists());
}

#[test]
#[ignore = "needs tofu"]
fn a_rotated_secret_shows_as_drift_and_reapply_carries_it_to_its_unit() {
    let dev = Dev::initialised(json!({}));
    dev.write(".gitignore", "secrets.json\n")
        .write("nyl-secrets.yaml", "type: file\npath: secrets.json\n")
        .write("secrets.json", r#"{"password": "planted-old"}"#);
    dev.database("db", "OpenTofu", json!({})).append(
        "units/db.yaml",
        "  env: {secrets: {TF_VAR_password: password}}\n",
    );
    dev.apply(0, "db:executed");
    dev.edit("secrets.json", "planted-old", "planted-new");
    dev.expect("reconcile", 0, "db:current");
    dev.run("detect-drift")
        .exits(3)
        .says("change terraform_data.login")
        .never_says("planted-new");
    dev.expect("reconcile --unit db --reapply", 0, "db:executed");
    assert!(
        dev.read("../world/state/db.tfstate")
            .contains("planted-new")
    );
    dev.expect("detect-drift", 0, "db:clean");
    assert!(!dev.all_state().contains("planted"));
}

#[test]
fn a_tree_that_was_edited_or_removed_is_put_back_only_when_asked() {
    const SETTINGS: &str = "dev/apps/web/configmap/settings.yaml";
    let dev = Dev::publishing(json!({}));
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    let settings = || dev.deploy(&["show", &format!("deploy:{SETTINGS}")]);
    let published = settings();
    dev.push_file("README.md", |_| "Not nyl's\n".into());
    dev.expect("detect-drift", 0, "db:unsupported kubernetes:clean");

    dev.push_file(SETTINGS, |text| text.replace("red", "green"));
    let report = dev.expect("detect-drift", 3, "db:unsupported kubernetes:drifted");
    assert!(
        report["units"]["kubernetes"]["detail"]
            .as_str()
            .unwrap()
            .contains(SETTINGS)
    );
    dev.expect("reconcile", 0, "db:current kubernetes:current");
    assert_ne!(settings(), published);
    dev.run("plan --changes --unit kubernetes --reapply")
        .succeeds()
        .says("-  color: green")
        .says("+  color: red")
        .never_says("repaired");
    dev.expect(
        "reconcile --detect-drift",
        0,
        "db:current kubernetes:executed",
    );
    assert_eq!(settings(), published);

    dev.deploy(&["update-ref", "-d", "refs/heads/deploy"]);
    dev.expect("detect-drift", 3, "db:unsupported kubernetes:drifted");
    dev.expect(
        "reconcile --unit kubernetes --reapply",
        0,
        "kubernetes:executed",
    );
    assert_eq!(settings(), published);
    dev.expect("detect-drift", 0, "db:unsupported kubernetes:clean");
}

#[test]
#[ignore = "needs tofu"]
fn a_repair_that_gives_a_consumer_another_value_waits_for_an_approval() {
    let dev = Dev::initialised(json!({}));
    let upstream = json!({"upstream": {"fromUnit": {"unit": "net", "output": "id"}}});
    dev.database("net", "OpenTofu", json!({}))
        .database("db", "OpenTofu", upstream)
        .apply(0, "db:executed net:executed");
    let repair = "reconcile --detect-drift";
    dev.tofu_by_hand("net", "state rm", "terraform_data.login");
    dev.expect(repair, 0, "db:current net:executed");
    dev.tofu_by_hand("db", "state rm", "terraform_data.server");
    dev.expect(repair, 0, "db:executed net:current");

    let id = dev.output("db/id");
    dev.tofu_by_hand("net", "state rm", "terraform_data.server");
    dev.expect(repair, 2, "db:blocked net:awaiting-approval");
    dev.run("plan --changes --unit net --reapply")
        .says("its outputs change for db");
    dev.run("reconcile").succeeds();
    assert_eq!(dev.output("db/id"), id);

    dev.database("net", "OpenTofu", json!({"engine": "16"}))
        .commit("Edit");
    dev.run("plan")
        .says("net has drifted, and running it undoes that");
}

#[test]
fn a_manifest_that_was_added_to_an_applications_folder_is_drift() {
    let dev = Dev::publishing(json!({}));
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    for harmless in ["dev/notes.yaml", "dev/apps/web/README.md"] {
        dev.push_file(harmless, |_| "a: b\n".into());
    }
    dev.expect("detect-drift", 0, "db:unsupported kubernetes:clean");
    dev.push_file("dev/apps/web/configmap/by-hand.yaml", |_| "a: b\n".into());
    dev.run("detect-drift")
        .exits(3)
        .says("configmap/by-hand.yaml");
    dev.expect(
        "reconcile --detect-drift",
        2,
        "db:current kubernetes:awaiting-approval",
    );
}

#[test]
fn the_plan_of_a_repair_shows_nothing_of_a_secret_however_it_was_edited() {
    let dev = Dev::publishing(json!({}));
    let secret = "---\napiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData: {a: planted-one}\n";
    dev.append("apps/web.yaml", secret).commit("Add a Secret");
    dev.run("reconcile").succeeds();
    let file = "dev/apps/web/secret/login.yaml";
    let published = dev.deploy(&["show", &format!("deploy:{file}")]);
    for (old, new) in [
        ("planted-one", "planted-two"),
        ("planted-one", "[planted-three"),
        ("kind: Secret\n", ""),
        ("kind: Secret", "kind: Secrets"),
    ] {
        dev.push_file(file, |_| published.replace(old, new));
        dev.run("plan --changes --unit kubernetes --reapply")
            .succeeds()
            .never_says("planted");
    }
}
