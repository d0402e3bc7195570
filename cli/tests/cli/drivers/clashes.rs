//! What the publications of several environments must not share.

use super::*;
use crate::sandbox::{CONTROL, config_map, release};

#[test]
fn two_environments_do_not_put_one_application_into_one_argo_cd() {
    let dev = Dev::of_template(json!({}));
    dev.git(&["init", "-q", "--bare", "../deploy.git"]);
    let documents = Vec::from_iter(CONTROL.split("---\n"));
    dev.write("gitops.yaml", [documents[0], documents[2]].join("---\n"))
        .write(
            "apps/web.yaml",
            release("web", &config_map("settings", "a: b")),
        );
    let publication = json!({
        "repository": {"repoURL": dev.root().join("deploy.git")},
        "revision": "deploy",
        "pathPrefix": "{{ environment.name }}",
    });
    let target = json!({"inline": {"clusterRef": {"name": "dev"}, "publication": publication}});
    dev.unit(
        "kubernetes",
        "KubernetesPublication",
        json!({"target": target}),
        json!({}),
    )
    .commit("Publish");
    let create = |name| dev.run_as_is(&format!("reconcile --template preview -e {name}"));
    create("one").succeeds();
    create("two")
        .exits(3)
        .says("the unit kubernetes of one also makes the Application argocd/web");
    assert_eq!(dev.deploy(&["ls-tree", "--name-only", "deploy"]), "one");

    let accept = "[[accept]]\ncode = \"NYL-CATALOG-NAME\"\nsubject = \"dev\"\nreason = \"Each has its own Argo CD.\"\n";
    dev.write("nyl.toml", accept).commit("Accept");
    create("two").succeeds();
    dev.run_as_is("validate").never_says("ACCEPT");

    let own_names =
        "  applicationNameTemplate: '{{ target.metadata.name }}-{{ release.metadata.name }}'\n";
    dev.write("nyl.toml", "")
        .append("gitops.yaml", own_names)
        .commit("Tell them apart");
    create("three").succeeds();
}
