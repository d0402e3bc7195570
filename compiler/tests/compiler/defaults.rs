//! `[defaults]` in `nyl.toml`.

use nyl_diagnostic::codes;

use crate::project::{CONTROL, Project};

const DESTINATION: &str = "  destination: {server: 'https://kubernetes.default.svc'}\n";
const PUBLICATION: &str = "  publication:\n    repository: {repoURL: 'https://git.example.test/deploy.git'}\n    revision: deploy\n";
const DEFAULTS: &str = "[defaults]\ndestination = {server = 'https://kubernetes.default.svc'}\n\
    publication = {repository = {repoURL = 'https://git.example.test/deploy.git'}, revision = 'deploy'}\n";

/// Returns a project that has the defaults, and these lines in place of its own.
fn project(destination: &str, publication: &str) -> Project {
    let project = Project::new();
    let control = CONTROL
        .replace(DESTINATION, destination)
        .replace(PUBLICATION, publication);
    project.world.write("gitops.yaml", control);
    project.world.write("nyl.toml", DEFAULTS);
    project.write_release("web", "");
    project
}

fn application(project: &mut Project) -> nyl_yaml::Value {
    project.object("_nyl/catalog/application.argoproj.io/argocd/web.yaml")["spec"].take()
}

#[test]
fn a_default_gives_the_tree_that_writing_it_out_gives_and_an_edit_to_it_is_seen() {
    let mut short = project("", "");
    assert_eq!(short.render(), project(DESTINATION, PUBLICATION).render());
    short
        .world
        .write("nyl.toml", DEFAULTS.replace("'deploy'", "'live'"));
    assert_eq!(application(&mut short)["source"]["targetRevision"], "live");
    short.world.write("nyl.toml", "");
    assert!(short.problem().message.contains("destination"));
}

#[test]
fn what_a_resource_says_wins_and_the_two_spellings_of_a_field_never_mix() {
    let repository = "---\napiVersion: gitops.nyl/v1\nkind: GitRepository\nmetadata: {name: other}\n\
                      spec: {repoURL: 'https://git.example.test/other.git'}\n";
    let own = format!("  publication: {{repositoryRef: {{name: other}}}}\n{repository}");
    let spec = application(&mut project("  destination: {name: far}\n", &own));
    assert_eq!(
        spec["destination"],
        serde_json::json!({"name": "far", "namespace": "web"})
    );
    assert_eq!(
        spec["source"]["repoURL"],
        "https://git.example.test/other.git"
    );
    assert_eq!(spec["source"]["targetRevision"], "deploy");
}

#[test]
fn a_slip_on_either_side_is_refused() {
    for publication in [
        "  publication: deploy\n",
        "  publication: [a]\n",
        "  publication: {revison: a}\n",
    ] {
        assert!(project("", publication).render().is_err(), "{publication}");
    }
    let mut project = project("", "");
    project
        .world
        .write("nyl.toml", DEFAULTS.replace("revision", "revison"));
    assert_eq!(project.problem().code, codes::SETTINGS);
}
