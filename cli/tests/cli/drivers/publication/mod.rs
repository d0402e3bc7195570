mod teardown;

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
