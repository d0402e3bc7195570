//! A tree is one that Argo CD syncs as it was meant.

use nyl_compiler::check::schemas::CheckRequest;
use nyl_compiler::db::source::SourceRequest;
use nyl_diagnostic::codes;
use serde_json::json;

use crate::project::{CONTROL, Project, config_map, release};

const APPLICATIONS: &str = "_nyl/catalog/application.argoproj.io/argocd";
const PROJECT: &str = "_nyl/catalog/appproject.argoproj.io/argocd/apps.yaml";
const OWN_FIELDS: &str =
    "spec: {argocd: {applicationName: old, applicationDeletionPolicy: Orphan}}\n";

#[test]
fn a_release_keeps_its_applications_name_and_sets_its_own_deletion_policy() {
    let mut project = Project::new();
    let control =
        format!("{CONTROL}  applicationNameTemplate: 'dev-${{ release.metadata.name }}'\n");
    project.world.write("gitops.yaml", control);
    project.write_release("web", OWN_FIELDS);
    project.write_release("db", "");

    let kept = project.object(&format!("{APPLICATIONS}/old.yaml"));
    assert_eq!(kept["spec"]["source"]["path"], "dev/apps/web");
    assert_eq!(kept["metadata"].get("finalizers"), None);
    let other = project.object(&format!("{APPLICATIONS}/dev-db.yaml"));
    assert_eq!(
        other["metadata"]["finalizers"],
        json!(["resources-finalizer.argocd.argoproj.io"])
    );

    for name in ["old", "Not_A_Name"] {
        project.write_release(
            "db",
            &format!("spec: {{argocd: {{applicationName: {name}}}}}\n"),
        );
        let problem = project.render().unwrap_err().remove(0);
        assert_eq!(problem.code, codes::CATALOG_NAME);
        assert!(problem.labels[0].span.excerpt.contains("applicationName"));
    }
}

#[test]
fn a_remote_release_does_so_only_where_its_group_admits_it() {
    let mut project = Project::new();
    let commit = "a".repeat(40);
    let request = SourceRequest::GitTree {
        repository: "https://git.example.test/team.git".into(),
        revision: "main".into(),
        commit: commit.clone(),
    };
    project
        .world
        .serve(request, &[("apps/web.yaml", &release("web", OWN_FIELDS))]);
    let source = format!(
        "{{path: apps, repository: {{repoURL: 'https://git.example.test/team.git'}}, revision: main, commit: {commit}}}"
    );
    let control = CONTROL.replace("{path: apps}", &source);
    for (rules, refusals) in [
        ("allowedPaths: ['**']", 2),
        ("allowApplicationName: true", 1),
        ("allowApplicationDeletionPolicy: true", 1),
        (
            "allowApplicationName: true, allowApplicationDeletionPolicy: true",
            0,
        ),
    ] {
        project.world.write(
            "gitops.yaml",
            format!("{control}  releaseCustomization: {{{rules}}}\n"),
        );
        let problems = project.render().err().unwrap_or_default();
        let found: Vec<_> = problems.iter().map(|problem| problem.code).collect();
        assert_eq!(found, vec![codes::OVERRIDE; refusals], "{rules}");
    }
    project.object(&format!("{APPLICATIONS}/old.yaml"));
}

#[test]
fn a_project_outlives_its_applications_but_never_waits_for_the_catalogs() {
    let mut project = Project::new();
    project.write_release("web", "");
    let metadata = project.object(PROJECT)["metadata"].take();
    assert_eq!(
        metadata["annotations"]["argocd.argoproj.io/sync-wave"],
        "-1"
    );
    assert_eq!(
        metadata["finalizers"],
        json!(["resources-finalizer.argocd.argoproj.io"])
    );

    let control = CONTROL.replace(
        "  publication:",
        "  catalogApplication: {project: apps}\n  publication:",
    );
    project.world.write(
        "gitops.yaml",
        control + "  annotations: {argocd.argoproj.io/sync-wave: '-5'}\n",
    );
    let metadata = project.object(PROJECT)["metadata"].take();
    assert_eq!(
        metadata["annotations"]["argocd.argoproj.io/sync-wave"],
        "-6"
    );
    assert_eq!(metadata.get("finalizers"), None);
}

#[test]
fn a_generated_project_admits_each_namespace_that_its_releases_use() {
    let mut project = Project::new();
    project.world.write(
        "gitops.yaml",
        format!("{CONTROL}  destinationNamespace: shop\n"),
    );
    project.write_release("web", "spec: {additionalNamespaces: [kube-system]}\n");
    let destinations = project.object(PROJECT)["spec"]["destinations"].take();
    let namespaces: Vec<_> = destinations
        .as_array()
        .unwrap()
        .iter()
        .map(|one| &one["namespace"])
        .collect();
    assert_eq!(namespaces, ["kube-system", "shop"]);
}

#[test]
fn a_project_that_admits_every_namespace_object_names_none() {
    let mut project = Project::new();
    let template =
        "{destinationNamespaces: [web], clusterResourceWhitelist: [{group: '', kind: Namespace}]}";
    project.world.write(
        "gitops.yaml",
        format!("{CONTROL}  projectTemplate: {template}\n"),
    );
    project.write_release("web", "");
    assert_eq!(
        project.object(PROJECT)["spec"]["clusterResourceWhitelist"],
        json!([{"group": "", "kind": "Namespace"}])
    );
}

/// Returns what the schema check finds in the tree of `dev`.
fn findings(project: &mut Project) -> Vec<String> {
    project.render().unwrap();
    let compiler = &project.observed.compiler;
    let (trees, _) = compiler.trees(&["dev".into()]).unwrap();
    let request = CheckRequest {
        by_default: true,
        ..CheckRequest::default()
    };
    let report = compiler
        .check_trees(&trees, request, &|quote| Ok(quote.text.into()))
        .unwrap()
        .unwrap();
    report
        .findings()
        .into_iter()
        .map(|finding| finding.message)
        .collect()
}

#[test]
fn a_release_without_objects_keeps_its_folder() {
    let mut project = Project::new();
    let files_of_default = |project: &mut Project| -> Vec<String> {
        let paths = project.render().unwrap().0.into_keys();
        paths
            .filter(|path| path.starts_with("dev/apps/default/"))
            .collect()
    };
    project.write_release("default", "");
    project
        .world
        .write("apps/other.yaml", release("default-2", ""));
    assert_eq!(
        files_of_default(&mut project),
        ["dev/apps/default/no-objects.txt"]
    );
    assert_eq!(findings(&mut project), [""; 0]);
    project.write_release("default", &config_map("c", ""));
    assert_eq!(
        files_of_default(&mut project),
        ["dev/apps/default/configmap/c.yaml"]
    );
}

#[test]
fn a_folder_past_the_size_that_argo_cd_reads_is_refused() {
    let mut project = Project::new();
    let large = |bytes: usize| config_map("c", &format!("a: {}", "x".repeat(bytes)));
    project.write_release("default", &large(1));
    let overhead = project.render().unwrap().0["dev/apps/default/configmap/c.yaml"].len() - 1;
    project.write_release("default", &large(10_000_000 - overhead));
    project.render().unwrap();
    project.write_release("default", &large(10_000_001 - overhead));
    assert_eq!(project.render().unwrap_err()[0].code, codes::FOLDER_SIZE);
}

#[test]
fn validation_finds_a_list_with_one_key_twice() {
    let mut project = Project::new();
    let pod = |container: &str| {
        format!(
            "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: p}}\nspec: {{containers: [{{name: c, {container}}}]}}\n"
        )
    };
    let widget = "\
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.test}
spec:
  group: example.test
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          tags: {type: array, x-kubernetes-list-type: set, items: {type: string}}
---
apiVersion: example.test/v1
kind: Widget
metadata: {name: w}
tags: [a, b, a]
";
    for (documents, expected) in [
        (
            pod("env: [{name: A, value: a}, {name: A, value: b}]"),
            &["Pod p: `spec.containers[0].env[1]` has the same `name` as item 0"][..],
        ),
        (
            pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: TCP}]"),
            &[
                "Pod p: `spec.containers[0].ports[1]` has the same `containerPort` and `protocol` as item 0",
            ],
        ),
        (
            pod("ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}], args: [a, a]"),
            &[],
        ),
        (widget.into(), &["Widget w: `tags[2]` repeats item 0"]),
    ] {
        project.write_release("web", &documents);
        assert_eq!(findings(&mut project), expected);
    }
}

#[test]
fn no_file_holds_the_marker_that_makes_argo_cd_skip_it() {
    const MARKER: &str = "+argocd:skip-file-rendering";
    let mut project = Project::new();
    let data = json!({"plain": MARKER, "block": format!("a\n# {MARKER}\n"), MARKER: format!("\u{1}{MARKER}\\u0001{MARKER}")});
    let entries = data.to_string();
    project.world.write(
        &format!("apps/{MARKER}.yaml"),
        release("web", &config_map("c", &entries[1..entries.len() - 1])),
    );
    let (files, _) = project.render().unwrap();
    assert!(
        files
            .iter()
            .all(|(path, text)| path == "dev" || !text.contains(MARKER))
    );
    assert_eq!(project.object("apps/web/configmap/c.yaml")["data"], data);
}
