use super::terminal::Terminal;
use super::*;
use crate::environment::summary;
use crate::sandbox::{CONTROL, config_map, release};

const APPLICATION: &str = "dev/_nyl/catalog/application.argoproj.io/argocd/web.yaml";
const SETTINGS: &str = "dev/apps/web/configmap/settings.yaml";
pub const WAITING: &str = "db:pending-teardown kubernetes:tearing-down";
const PENDING: &str = "db:pending-teardown kubernetes:pending-teardown";
pub const GONE: &str = "db:removed kubernetes:removed";

impl Dev {
    /// The Command `db`, and `kubernetes`, which publishes the target `dev` with its `id` to `deploy.git`. Not deployed.
    pub(super) fn publishing(changes: Value) -> Self {
        let dev = Self::initialised(json!({"db": {}}));
        dev.git(&["init", "-q", "--bare", "../deploy.git"]);
        let target = "  catalogApplication: {syncPolicy: {automated: {prune: true}}}\n  \
                      releaseInputs: {apps/web: {id: {fromUnit: {unit: db, output: id}}}}\n  publication:";
        dev.write(
            "gitops.yaml",
            format!("{CONTROL}  namespace: {{deletePolicy: Automatic}}\n"),
        );
        dev.edit("gitops.yaml", "  publication:", target);
        dev.edit(
            "gitops.yaml",
            "https://git.example.test/deploy.git",
            dev.root().join("deploy.git").to_str().unwrap(),
        );
        let manifests = config_map(
            "settings",
            "id: '{{ inputs.id }}', color: '{{ values.color }}'",
        );
        dev.write(
            "apps/web.yaml",
            release(
                "web",
                &format!("spec:\n  inputs: {{id: {{type: string}}}}\n{manifests}"),
            ),
        );
        dev.unit(
            "kubernetes",
            "KubernetesPublication",
            json!({"target": "dev"}),
            changes,
        )
        .commit("Publish");
        dev
    }

    fn published(changes: Value) -> Self {
        let dev = Self::publishing(changes);
        dev.expect("reconcile", 0, "db:executed kubernetes:executed");
        dev
    }

    #[track_caller]
    pub(super) fn deploy(&self, arguments: &[&str]) -> String {
        self.git(&[&["--git-dir", "../deploy.git"], arguments].concat())
    }

    fn on_branch(&self) -> Vec<String> {
        self.deploy(&["ls-tree", "-r", "--name-only", "deploy"])
            .lines()
            .map(Into::into)
            .collect()
    }

    /// Somebody else's commit to the branch.
    pub(super) fn push_file(&self, path: &str, edit: impl Fn(String) -> String) {
        let clone = Sandbox::empty();
        clone.git(&[
            "clone",
            "-q",
            "-b",
            "deploy",
            self.root().join("deploy.git").to_str().unwrap(),
            ".",
        ]);
        clone
            .write(
                path,
                edit(fs::read_to_string(clone.path(path)).unwrap_or_default()),
            )
            .commit("Edit");
        clone.git(&["push", "-q"]);
    }

    fn until_a_run_waits(&self) {
        let lease = || self.state_git(&["show", "refs/nyl/dev/lease:lease.yaml"]);
        eventually("a run to wait", || lease().contains("awaits"));
    }
}

#[test]
fn a_targets_bindings_are_dependencies_and_the_key_follows_what_the_render_read() {
    let dev = Dev::publishing(json!({}));
    dev.nyl(&["validate"]).succeeds().says("reads units");
    assert_eq!(
        dev.expect("plan", 0, "db:create kubernetes:create")["waves"],
        json!([["db"], ["kubernetes"]])
    );
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    let settings = || dev.deploy(&["show", &format!("deploy:{SETTINGS}")]);
    assert!(settings().contains(&dev.output("db/id")));
    let tree = json!({
        "repository": dev.root().join("deploy.git"), "branch": "deploy", "pathPrefix": "dev",
        "commit": dev.deploy(&["rev-parse", "deploy"]),
    });
    assert_eq!(
        dev.document("observed", "kubernetes")["receipt"]["artifacts"],
        json!({"tree": tree})
    );

    // Another clone has another path, and a cache with another key.
    dev.write("README.md", "")
        .append("gitops.yaml", "# A comment\n")
        .commit("Edit what is not read");
    dev.git(&["clone", "-q", ".", "../elsewhere"]);
    dev.expect("reconcile ../elsewhere", 0, "db:current kubernetes:current");
    dev.expect("reconcile", 0, "db:current kubernetes:current");

    for (file, old, new) in [
        ("gitops.yaml", "red", "blue"),
        ("apps/web.yaml", "color:", "colour:"),
    ] {
        dev.edit(file, old, new);
        dev.apply(0, "db:current kubernetes:executed");
        assert!(settings().contains(new));
    }
    dev.declare(json!({"db": {"version": "v2"}}));
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    assert!(settings().contains(&dev.output("db/id")) && settings().contains("v2"));
}

#[test]
fn generated_values_are_kept_and_are_no_part_of_the_key() {
    let dev = Dev::publishing(json!({}));
    let chart = "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {name: db, namespace: db}\n\
        spec: {chart: {name: ./chart}}\n";
    let template = config_map(
        "install",
        "id: {{ uuidv4 }}, version: v{{ .Chart.Version }}",
    );
    dev.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    )
    .write("chart/templates/install.yaml", template)
    .write("apps/db.yaml", release("db", chart));
    dev.apply(0, "db:executed kubernetes:executed");
    let install = || dev.deploy(&["show", "deploy:dev/apps/db/configmap/install.yaml"]);
    let first = install();

    dev.git(&["clone", "-q", ".", "../elsewhere"]);
    dev.expect("reconcile ../elsewhere", 0, "db:current kubernetes:current");
    dev.expect("reconcile", 0, "db:current kubernetes:current");
    dev.edit("chart/Chart.yaml", "1.0.0", "2.0.0");
    dev.apply(0, "db:current kubernetes:executed");
    assert_eq!(install(), first.replace("v1.0.0", "v2.0.0"));
}

#[test]
fn nobody_else_writes_an_owned_tree_and_its_owner_does_not_abandon_it() {
    let dev = Dev::published(json!({}));
    let index: Value =
        serde_json::from_str(&dev.deploy(&["show", "deploy:dev/_nyl/index.json"])).unwrap();
    let uid = dev.document("desired", "kubernetes")["uid"].clone();
    assert_eq!(
        (&index["version"], &index["owner"]),
        (
            &json!(3),
            &json!({"environment": "dev", "unit": "kubernetes", "uid": uid})
        )
    );
    let head = dev.deploy(&["rev-parse", "deploy"]);
    let commit = dev.git(&["rev-parse", "HEAD"]);
    let undo = || {
        dev.git(&["restore", "--source", &commit, "."]);
        dev.commit("Undo");
    };

    dev.edit(
        "gitops.yaml",
        "{fromUnit: {unit: db, output: id}}",
        "{value: mine}",
    )
    .commit("Bind a value");
    dev.nyl(&["publish-tree", "--force"])
        .fails("NYL-TREE-OWNER");
    undo();
    dev.unit(
        "second",
        "KubernetesPublication",
        json!({"target": "dev"}),
        json!({}),
    );
    assert_code(
        &dev.apply(2, "db:current kubernetes:current second:blocked"),
        "NYL-UNIT-SCOPE-CONFLICT",
    );
    undo();
    dev.edit(
        "gitops.yaml",
        "revision: deploy",
        "revision: deploy\n    pathPrefix: moved",
    );
    assert_code(
        &dev.apply(3, "db:current kubernetes:failed"),
        "NYL-UNIT-MOVED",
    );
    undo();
    assert_eq!(dev.deploy(&["rev-parse", "deploy"]), head);
    dev.run("state forget --unit kubernetes").succeeds();
    dev.push_file("dev/_nyl/index.json", |index| {
        index.replace(uid.as_str().unwrap(), "of-a-copy")
    });
    let head = dev.deploy(&["rev-parse", "deploy"]);
    assert_code(
        &dev.expect("reconcile", 3, "db:current kubernetes:failed"),
        "NYL-TREE-OWNER",
    );
    assert_eq!(dev.deploy(&["rev-parse", "deploy"]), head);
    dev.expect(
        "reconcile --adopt kubernetes",
        0,
        "db:current kubernetes:executed",
    );
    dev.run("state forget --unit kubernetes").succeeds();

    dev.push_file("dev/_nyl/index.json", |_| {
        let mut index = index.clone();
        merge(&mut index, json!({"version": 2, "owner": null}));
        index.to_string()
    });
    dev.expect("reconcile", 0, "db:current kubernetes:executed");
    dev.push_file("dev/_nyl/index.json", |index| {
        index.replace("\"environment\": \"dev\"", "\"environment\": \"theirs\"")
    });
    assert_code(
        &dev.expect("teardown --all", 3, "db:pending-teardown kubernetes:failed"),
        "NYL-TREE-OWNER",
    );
}

#[test]
fn a_released_forgotten_or_renamed_publication_comes_back_to_its_tree() {
    let dev = Dev::published(json!({"deletionPolicy": "Retain"}));
    let files = dev.on_branch();
    dev.expect("teardown --all", 0, "db:removed kubernetes:released");
    dev.run("resume --unit db,kubernetes").succeeds();
    dev.expect("reconcile", 0, "db:executed kubernetes:executed");
    dev.run("state forget --unit kubernetes").succeeds();
    dev.expect("reconcile", 0, "db:current kubernetes:executed");
    dev.remove("units/kubernetes.yaml");
    dev.unit(
        "apps",
        "KubernetesPublication",
        json!({"target": "dev"}),
        json!({"movedFrom": "kubernetes"}),
    );
    dev.apply(0, "apps:current db:current");
    assert_eq!(dev.on_branch(), files);
    dev.expect("teardown --unit apps", 2, "apps:tearing-down");
    dev.run("teardown --unit apps --withdraw")
        .fails("NYL-WITHDRAWAL-REJECTED");
    dev.expect("teardown --unit apps --confirm-removed", 0, "apps:removed");
    assert_eq!(dev.on_branch(), [""; 0]);
}

#[test]
fn a_commit_that_is_named_rolls_a_tree_back() {
    let dev = Dev::published(json!({}));
    let settings = || dev.deploy(&["show", &format!("deploy:{SETTINGS}")]);
    let first = settings();
    dev.edit("apps/web.yaml", "color:", "colour:");
    dev.apply(0, "db:current kubernetes:executed");
    dev.expect(
        "reconcile --source HEAD~",
        0,
        "db:current kubernetes:executed",
    );
    assert_eq!(settings(), first);
}

#[test]
fn readiness_and_what_is_left_behind_go_by_every_object() {
    let dev = Dev::publishing(json!({}));
    for (name, annotation) in [
        (
            "guarded",
            "argocd.argoproj.io/sync-options: 'Validate=false, Delete=confirm'",
        ),
        ("spared", "argocd.argoproj.io/sync-options: Delete=false"),
        ("kept", "helm.sh/resource-policy: keep"),
    ] {
        let object = format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, annotations: {{{annotation}}}}}\n"
        );
        dev.append("apps/web.yaml", &object);
    }
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.example.test"},
        "spec": {"group": "example.test", "scope": "Cluster", "names": {"kind": "Thing", "plural": "things"}, "versions": [version]},
    });
    dev.append(
        "apps/web.yaml",
        &format!("---\n{}", nyl_yaml::to_string(&definition)),
    );
    dev.apply(0, "db:executed kubernetes:executed");
    dev.run("teardown --all")
        .exits(2)
        .says("NYL-TEARDOWN-INCOMPLETE")
        .says("ConfigMap guarded");
    let report = dev.expect("teardown --all --allow-incomplete", 0, GONE);
    let left = report["units"]["kubernetes"]["leftBehind"]
        .as_array()
        .unwrap()
        .iter();
    let left: Vec<_> = left
        .filter(|one| one.as_str().unwrap().starts_with('C'))
        .collect();
    assert_eq!(
        left,
        [
            "ConfigMap kept",
            "ConfigMap spared",
            "CustomResourceDefinition things.example.test"
        ]
    );
}

#[test]
fn a_wrong_publication_spec_is_named() {
    let dev = Dev::publishing(json!({}));
    let inline = |cluster: &str, input: Value| {
        let publication =
            json!({"repository": {"repoURL": dev.root().join("deploy.git")}, "revision": "other"});
        json!({"target": {"inline": {"clusterRef": {"name": cluster}, "publication": publication, "releaseInputs": {"apps/web": {"id": input}}}}})
    };
    for (changes, message) in [
        (json!({"target": "dve"}), "no DeploymentTarget named `dve`"),
        (json!({"target": {"name": "dev"}}), "or `{inline"),
        (
            json!({"target": {"inline": {"publication": {"revision": "main"}}}}),
            "exactly one of `repository`",
        ),
        (
            inline("dve", json!({"value": "a"})),
            "no Cluster named `dve`",
        ),
        (inline("dev", json!({"value": 1})), "must be a string"),
        (
            inline("dev", json!({"fromUnit": {"unit": "db", "output": "di"}})),
            "declares no output `di`",
        ),
        (
            json!({"teardownWait": {"strategy": "delay"}}),
            "needs a `duration`",
        ),
        (
            json!({"teardownWait": {"strategy": "observe"}}),
            "needs KUBECONFIG",
        ),
    ] {
        dev.unit(
            "kubernetes",
            "KubernetesPublication",
            json!({"target": "dev"}),
            changes,
        )
        .commit("Edit");
        dev.run("plan").says("error[").says(message);
    }
}

#[test]
fn a_manual_wait_lies_between_the_applications_and_the_rest_of_the_tree() {
    let dev = Dev::published(json!({}));
    dev.push_file("dev/apps/NOTES.md", |_| "not nyl's".into());
    dev.run("teardown --unit kubernetes --confirm-removed")
        .fails("NYL-CONFIRMATION-REJECTED");
    let mut expected = dev.on_branch();
    // It renders nothing.
    dev.remove("apps")
        .remove("gitops.yaml")
        .remove("units")
        .commit("Remove everything");

    assert_code(
        &dev.expect("teardown --all", 2, WAITING),
        "NYL-TEARDOWN-WAITING",
    );
    expected.remove(
        expected
            .iter()
            .position(|path| path == APPLICATION)
            .unwrap(),
    );
    let head = dev.deploy(&["rev-parse", "deploy"]);
    dev.expect("teardown --all --approve-all", 2, WAITING);
    assert_eq!(
        (
            dev.on_branch(),
            dev.deploy(&["rev-parse", "deploy"]),
            dev.resources()
        ),
        (expected, head, "db".into())
    );

    let report = dev.expect(
        "teardown --unit kubernetes --confirm-removed --reason gone",
        0,
        "kubernetes:removed",
    );
    let left = json!(["AppProject argocd/apps", "Application argocd/dev-catalog"]);
    assert_eq!(
        (
            &report["units"]["kubernetes"]["leftBehind"],
            dev.on_branch()
        ),
        (&left, vec!["dev/apps/NOTES.md".into()])
    );
    assert!(
        dev.message().contains("confirmed by") && dev.message().contains("dev-catalog"),
        "{}",
        dev.message()
    );
}

#[test]
fn a_confirmation_never_ends_a_wait_that_its_own_command_begins() {
    let dev = Dev::published(json!({}));
    let publication =
        json!({"repository": {"repoURL": dev.root().join("deploy.git")}, "revision": "other"});
    let inline = json!({
        "clusterRef": {"name": "dev"}, "values": {"color": "green"}, "publication": publication,
        "catalogApplication": {"syncPolicy": {"automated": {"prune": true}}},
        "releaseInputs": {"apps/web": {"id": {"fromUnit": {"unit": "db", "output": "id"}}}},
    });
    dev.unit(
        "other",
        "KubernetesPublication",
        json!({"target": {"inline": inline}}),
        json!({}),
    );
    dev.apply(0, "db:current kubernetes:current other:executed");
    assert!(
        dev.deploy(&["show", "other:dev-other/apps/web/configmap/settings.yaml"])
            .contains(&dev.output("db/id"))
    );

    dev.expect("teardown --unit kubernetes", 2, "kubernetes:tearing-down");
    dev.expect(
        "teardown --all --confirm-removed",
        2,
        "db:pending-teardown kubernetes:removed other:tearing-down",
    );
    dev.expect(
        "teardown --all --confirm-removed",
        0,
        "db:removed kubernetes:held other:removed",
    );
}

#[test]
fn a_delay_counts_from_the_first_phase_and_is_waited_for_within_the_timeout() {
    let dev = Dev::published(
        json!({"teardownWait": {"strategy": "delay", "duration": "3s"}, "timeout": "1s"}),
    );
    let started = std::time::Instant::now();
    // No single run may wait for as long as the delay.
    eventually("the delay to pass", || {
        let run = dev.run("teardown --all");
        assert!(
            run.status == Some(0)
                || (run.status == Some(2) && run.stderr.contains("has 3s to remove argocd/web")),
            "{run}"
        );
        run.status == Some(0)
    });
    assert!(
        started.elapsed().as_secs() >= 3
            && dev.on_branch().is_empty()
            && dev.resources().is_empty()
    );
}

#[test]
fn a_confirmation_is_delivered_to_the_run_that_waits_and_to_no_other() {
    let dev = Dev::published(json!({"teardownWait": {"strategy": "delay", "duration": "1h"}}));
    let waiting = dev.spawn("teardown --all");
    dev.until_a_run_waits();
    dev.run("teardown --unit db --confirm-removed")
        .exits(2)
        .says("NYL-LEASE-HELD");
    dev.switch("block-teardown-db", true);
    dev.run("teardown --unit kubernetes --confirm-removed")
        .succeeds()
        .says("NYL-CONFIRMATION-DELIVERED");
    eventually("the database's teardown", || {
        dev.world("saw-teardown-db").exists()
    });
    dev.run("teardown --all --confirm-removed")
        .exits(2)
        .says("NYL-LEASE-HELD");
    dev.switch("block-teardown-db", false);
    finish(waiting).succeeds();
    assert!(dev.on_branch().is_empty() && dev.resources().is_empty());
}

#[test]
fn a_hold_ends_the_waiting_of_a_run_and_not_the_wait() {
    let dev = Dev::published(json!({"teardownWait": {"strategy": "delay", "duration": "1h"}}));
    let waiting = dev.spawn("teardown --all -o json");
    dev.until_a_run_waits();
    dev.run("hold --unit kubernetes --reason incident")
        .succeeds();
    assert_eq!(
        summary(&finish(waiting).exits(2).json()),
        "db:pending-teardown kubernetes:held"
    );
    dev.run("resume --unit kubernetes").succeeds();
    dev.expect("status", 0, WAITING);
}

#[test]
fn a_change_of_kind_ends_the_old_incarnation_first() {
    let dev = Dev::publishing(json!({}));
    dev.declare(json!({"kubernetes": {}}));
    dev.run("reconcile").succeeds();
    dev.unit(
        "kubernetes",
        "KubernetesPublication",
        json!({"target": "dev"}),
        json!({}),
    );
    assert_code(
        &dev.apply(2, "db:current kubernetes:pending-teardown"),
        "NYL-TEARDOWN-NOT-ALLOWED",
    );
    assert_eq!(
        (dev.resources(), dev.deploy(&["for-each-ref"])),
        ("db kubernetes".into(), String::new())
    );
    let report = dev.expect(
        "reconcile --allow-teardown",
        0,
        "db:current kubernetes:executed",
    );
    assert_eq!(
        report["units"]["kubernetes"]["previousIncarnation"],
        "removed"
    );
    assert!(dev.resources() == "db" && dev.on_branch().contains(&APPLICATION.into()));
}

#[test]
fn a_tree_with_schema_findings_is_not_published() {
    let dev = Dev::publishing(json!({}));
    let refused = || {
        dev.run("reconcile")
            .exits(3)
            .says("apps/web.yaml:")
            .says("`date`")
            .never_says("pushed")
    };
    dev.write("nyl.toml", "[validation]\nenabled = true\n")
        .edit("apps/web.yaml", "\ndata:", "\ndate:")
        .commit("Misspell");
    refused();
    assert_eq!(dev.deploy(&["for-each-ref"]), "");
    dev.edit("apps/web.yaml", "\ndate:", "\ndata:");
    dev.apply(0, "db:current kubernetes:executed");
    let head = dev.deploy(&["rev-parse", "deploy"]);
    let record = dev.document("desired", "kubernetes");
    dev.edit("apps/web.yaml", "\ndata:", "\ndate:")
        .commit("Misspell again");
    refused();
    assert_eq!(
        (
            dev.deploy(&["rev-parse", "deploy"]),
            dev.document("desired", "kubernetes")
        ),
        (head, record)
    );
}

#[test]
#[ignore = "needs script"]
fn enter_in_a_terminal_confirms() {
    let dev = Dev::published(json!({}));
    Terminal::run(&dev, "nyl teardown -e dev --all")
        .answer("press Enter", "\n")
        .finish()
        .succeeds();
    assert!(dev.on_branch().is_empty() && dev.message().contains("confirmed in the terminal"));
}

#[test]
#[ignore = "needs script"]
fn neither_an_earlier_enter_nor_another_answer_confirms_and_a_background_job_does_not_ask() {
    let dev = Dev::published(json!({"timeout": "2s"}));
    let teardown = "nyl teardown -e dev --all";
    let terminal = Terminal::run(&dev, &format!("echo ready; read -r _; {teardown}"))
        .answer("ready", "\n\n\n");
    terminal
        .answer("press Enter", "no\nnyl state delete\n")
        .finish()
        .exits(2);
    Terminal::run(&dev, &format!("set -m; {teardown} & wait $!"))
        .finish()
        .exits(2)
        .never_says("press Enter");
    assert_eq!(dev.resources(), "db");
}

#[test]
fn a_first_phase_that_was_pushed_but_not_recorded_still_leads_to_a_wait() {
    let mut dev = Dev::published(json!({}));
    dev.wrap_git("real; case \"$*\" in *deploy.git*) kill -s KILL $PPID;; esac");
    assert_eq!(
        (
            dev.run("teardown --all").status,
            dev.on_branch().contains(&APPLICATION.into())
        ),
        (None, false)
    );
    dev.sandbox.env.remove("PATH");
    dev.run("lease break --reason killed").succeeds();
    dev.run("teardown --all")
        .exits(2)
        .says("removal of argocd/web");
    dev.expect("teardown --all --confirm-removed", 0, GONE);
}

#[test]
fn a_producers_result_is_saved_before_the_publication_is_rendered() {
    let mut dev = Dev::publishing(json!({}));
    dev.edit(
        "apps/web.yaml",
        "inputs: {",
        "inputs: {tag: {type: string, default: v1}, ",
    );
    dev.edit(
        "gitops.yaml",
        "apps/web: {",
        "apps/web: {tag: {fromPublication: {path: tag.json}}, ",
    )
    .commit("Edit");
    shim(
        &mut dev.sandbox,
        "git",
        "case \"$*\" in *deploy.git*) kill -s KILL $PPID; exit 1;; esac; real \"$@\"",
    );
    assert_eq!(
        (dev.run("reconcile").status, dev.resources()),
        (None, "db".into())
    );
    dev.expect("status", 0, "db:active");
}

#[test]
fn an_edit_on_the_branch_is_not_overwritten_unasked() {
    let dev = Dev::published(json!({}));
    dev.push_file(SETTINGS, |text| text + "# a hot fix\n");
    dev.edit("gitops.yaml", "red", "blue").commit("Edit");
    dev.run("reconcile")
        .exits(3)
        .says("NYL-TREE-EDITED")
        .says("`force: true`");
    dev.unit(
        "kubernetes",
        "KubernetesPublication",
        json!({"target": "dev"}),
        json!({"force": true}),
    );
    dev.apply(0, "db:current kubernetes:executed");
}

#[test]
fn an_edit_on_the_branch_does_not_keep_a_teardown_from_finishing() {
    let dev = Dev::published(json!({}));
    [APPLICATION, SETTINGS]
        .iter()
        .for_each(|file| dev.push_file(file, |text| text + "# a hot fix\n"));
    dev.run("teardown --all")
        .exits(2)
        .says("warning[NYL-TREE-EDITED]")
        .says(APPLICATION);
    dev.run("teardown --all --confirm-removed")
        .succeeds()
        .says("warning[NYL-TREE-EDITED]")
        .says(SETTINGS);
    assert!(dev.on_branch().is_empty());
}

#[test]
fn unready_settings_are_warned_of_before_anything_exists() {
    let dev = Dev::publishing(json!({}));
    let group = "  namespace: {deletePolicy: Automatic}";
    let ready = dev.read("gitops.yaml");
    dev.run("plan")
        .succeeds()
        .never_says("NYL-TEARDOWN-INCOMPLETE");
    for (old, new, reason) in [
        (
            "{prune: true}",
            "{prune: false}",
            "does not prune automatically",
        ),
        (
            "{prune: true}",
            "{prune: true, enabled: false}",
            "does not prune automatically",
        ),
        (
            "{syncPolicy:",
            "{enabled: false, syncPolicy:",
            "no catalog Application",
        ),
        (
            group,
            &format!("{group}\n  applicationDeletionPolicy: Orphan"),
            "orphan their resources",
        ),
        (group, "", "Namespace needs a confirmation"),
    ] {
        dev.write("gitops.yaml", &ready)
            .edit("gitops.yaml", old, new)
            .commit("Edit");
        dev.run("plan")
            .succeeds()
            .says("NYL-TEARDOWN-INCOMPLETE")
            .says(reason);
    }
}

/// Deployed with a catalog that does not prune, which the source has since put right.
fn unready() -> Dev {
    let dev = Dev::publishing(json!({}));
    dev.edit("gitops.yaml", "{prune: true}", "{prune: false}")
        .commit("Edit");
    assert_code(
        &dev.expect("reconcile", 0, "db:executed kubernetes:executed"),
        "NYL-TEARDOWN-INCOMPLETE",
    );
    dev.git(&["revert", "--no-edit", "HEAD"]);
    dev
}

#[test]
fn what_was_deployed_unready_stops_the_teardown_unless_allowed_even_after_a_failed_update() {
    let dev = unready();
    dev.script("../deploy.git/hooks/update", "#!/bin/sh\nexit 1\n");
    dev.expect("reconcile", 3, "db:current kubernetes:failed");
    dev.remove("../deploy.git/hooks/update");
    assert_code(
        &dev.expect("teardown --all", 2, PENDING),
        "NYL-TEARDOWN-INCOMPLETE",
    );
    assert!(dev.on_branch().contains(&APPLICATION.into()));
    dev.expect("teardown --all --allow-incomplete", 0, GONE);
    assert!(
        dev.message().contains("does not prune") && dev.message().contains("may remain"),
        "{}",
        dev.message()
    );
}

#[test]
fn a_requirement_that_stopped_a_teardown_can_still_be_met_and_no_other_edit_gets_in() {
    let dev = unready();
    dev.expect("teardown --all", 2, PENDING);
    let head = dev.deploy(&["rev-parse", "deploy"]);
    dev.git(&["switch", "-q", "--detach", "HEAD~"]);
    dev.append("environment.yaml", "  allowUnprotectedSource: true\n")
        .edit("gitops.yaml", "red", "blue");
    dev.apply(2, PENDING);
    assert_eq!(dev.deploy(&["rev-parse", "deploy"]), head);

    dev.git(&["switch", "-q", "main"]);
    dev.expect("plan", 0, "db:pending-teardown kubernetes:update");
    dev.expect("reconcile", 2, PENDING);
    assert!(
        dev.deploy(&["diff", &head, "deploy"])
            .contains("prune: true")
    );
    assert!(dev.on_branch().contains(&APPLICATION.into()));
    assert_eq!(
        dev.document("desired", "kubernetes")["incarnation"],
        "deleting"
    );
    dev.expect("teardown --all", 2, WAITING);
    dev.expect("teardown --all --confirm-removed", 0, GONE);
}

#[test]
fn a_unit_with_an_inline_target_is_renamed_along_with_its_target() {
    let dev = Dev::publishing(json!({}));
    let inline = |more: Value| {
        let repository = json!({"repoURL": dev.root().join("deploy.git")});
        let mut inline = json!({
            "clusterRef": {"name": "dev"}, "values": {"color": "green"},
            "publication": {"repository": repository, "revision": "inline"},
            "releaseInputs": {"apps/web": {"id": {"value": "a"}}},
        });
        merge(&mut inline, more);
        json!({"target": {"inline": inline}})
    };
    dev.unit(
        "kubernetes",
        "KubernetesPublication",
        inline(json!({})),
        json!({}),
    )
    .apply(0, "db:executed kubernetes:executed");
    dev.remove("units/kubernetes.yaml");
    let moved = json!({"movedFrom": "kubernetes"});
    dev.unit(
        "apps",
        "KubernetesPublication",
        inline(json!({})),
        moved.clone(),
    )
    .commit("Rename");
    let heads = dev.heads();
    dev.run("reconcile")
        .fails("NYL-UNIT-RENAME")
        .says("movedFrom: {{ environment.name }}-kubernetes");
    assert_eq!(dev.heads(), heads);
    let kept = json!({
        "movedFrom": "dev-kubernetes",
        "publication": {"pathPrefix": "dev-kubernetes"},
        "catalogApplication": {"name": "dev-kubernetes-catalog"},
    });
    dev.unit("apps", "KubernetesPublication", inline(kept), moved)
        .apply(0, "apps:executed db:current");
}

#[test]
fn an_instance_that_ends_takes_its_own_empty_branch_along_and_no_other_branch_goes() {
    for (branch, is_instance, has_readme, stays) in [
        ("previews/dev", true, false, false),
        ("previews/dev", true, true, true),
        ("devices", true, false, true),
        ("deploy/dev", false, false, true),
    ] {
        let dev =
            Dev::publishing(json!({"teardownWait": {"strategy": "delay", "duration": "1ms"}}));
        dev.edit(
            "gitops.yaml",
            "revision: deploy",
            &format!("revision: {branch}"),
        );
        if is_instance {
            dev.run("state delete").succeeds();
            dev.write("environment.yaml", crate::environment::expiry::TEMPLATE);
        }
        dev.commit("Choose the branch");
        if has_readme {
            dev.git(&[
                "push",
                "-q",
                "../deploy.git",
                &format!("HEAD:refs/heads/{branch}"),
            ]);
        }
        let create = if is_instance {
            "reconcile --template preview"
        } else {
            "reconcile"
        };
        dev.run(create).succeeds();
        dev.run("state delete --teardown").succeeds();
        assert_eq!(
            dev.deploy(&["for-each-ref"]).contains(branch),
            stays,
            "{branch}"
        );
        if is_instance {
            dev.run(create).succeeds();
            assert!(dev.deploy(&["ls-tree", branch]).contains("\tdev"));
        }
    }
}
