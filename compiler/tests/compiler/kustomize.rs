//! The Kustomization generator. What a build yields is tested in `nyl-kustomize`, against the real program.

use nyl_compiler::db::source::SourceRequest;
use nyl_compiler::db::world::Event;
use serde_json::json;

use crate::project::{CHART_YAML, Project, chart_template, config_map, kustomization, serve_chart};

const REPOSITORY: &str = "https://git.example.test/bases.git";

/// Returns a project in which the Releases `one` and `two` each deploy their overlay of one base.
fn project() -> Project {
    let project = Project::new();
    project
        .world
        .write("base/kustomization.yaml", "resources: [map.yaml]");
    project
        .world
        .write("base/map.yaml", config_map("map", "text: '{{ raw }}'"));
    for name in ["one", "two"] {
        project.world.write(
            &format!("{name}/kustomization.yaml"),
            format!("resources: [../base]\nnamespace: {name}\n"),
        );
        project.write_release(name, &kustomization(&format!("path: ./{name}")));
    }
    project
}

/// Returns the folders whose layers the last render built.
fn built_layers(project: &Project) -> Vec<String> {
    let mut folders = Vec::new();
    for event in project.world.take_events() {
        if let Event::KustomizationBuilt(folder) = event {
            folders.push(folder);
        }
    }
    folders.sort();
    folders
}

#[test]
fn a_base_is_built_once_and_an_edit_builds_only_the_layers_above_it() {
    let mut project = project();
    project.render().unwrap();
    assert_eq!(built_layers(&project), ["base", "one", "two"]);
    project.world.write(
        "one/kustomization.yaml",
        "resources: [../base]\nnameSuffix: -a\n",
    );
    project.render().unwrap();
    assert_eq!(built_layers(&project), ["one"]);
    project.world.write("base/unused.yaml", "");
    project.render().unwrap();
    assert_eq!(built_layers(&project), [""; 0]);
    project.world.write("base/map.yaml", config_map("map", ""));
    project.render().unwrap();
    assert_eq!(built_layers(&project), ["base", "one", "two"]);
}

#[test]
fn a_file_names_its_source_and_its_patches_and_is_no_template() {
    let mut project = project();
    project
        .world
        .write("one/add.yaml", "- {op: add, path: /data/more, value: x}");
    let patches = "[{path: add.yaml, target: {}}, {target: {}, patch: '- {op: add, path: /immutable, value: true}'}]";
    project.world.write(
        "one/kustomization.yaml",
        format!("resources: [../base]\npatches: {patches}"),
    );
    let own = "spec: {patches: [{target: {}, patch: '- {op: remove, path: /immutable}'}]}\n";
    project.write_release("one", &format!("{own}{}", kustomization("path: one")));
    assert_eq!(
        project.render().unwrap().0["dev/apps/one/configmap/map.yaml"],
        "# Nyl-Provenance: Source: apps/one.yaml (document 2)\n\
         # Nyl-Provenance: Resource: k8s.nyl/v1 Kustomization built (path: one)\n\
         # Nyl-Provenance: File: base/map.yaml\n\
         # Nyl-Provenance: Patch: one/add.yaml\n\
         # Nyl-Provenance: Patch: one/kustomization.yaml (patches[1])\n\
         # Nyl-Provenance: Patch: apps/one.yaml (patches[0])\n\
         apiVersion: v1\ndata:\n  more: x\n  text: \"{{ raw }}\"\nkind: ConfigMap\nmetadata:\n  name: map\n"
    );
}

#[test]
fn each_refusal_has_its_code_and_points_at_its_entry_and_a_repair_is_noticed() {
    let mut project = project();
    project.world.write(
        "one/pointer",
        "version https://git-lfs.github.com/spec/v1\n",
    );
    project.world.write(".git/config", "token");
    let good = "resources: [../base]";
    let files = |path: &str| format!("configMapGenerator: [{{name: a, files: [{path}]}}]");
    for (field, code) in [
        ("resources: [absent]".into(), "NYL-KUSTOMIZE"),
        ("resources: [.]".into(), "NYL-KUSTOMIZE"),
        ("resources: [../base/map.yaml]".into(), "NYL-KUSTOMIZE-PATH"),
        ("resources: [../../elsewhere]".into(), "NYL-KUSTOMIZE-PATH"),
        ("resources: [/base]".into(), "NYL-KUSTOMIZE-PATH"),
        (files("../.git/config"), "NYL-KUSTOMIZE-PATH"),
        (files("pointer"), "NYL-LFS-OBJECT"),
        (
            "resources: ['https://a:b@git.example.test/r.git']".into(),
            "NYL-SOURCE-ADDRESS",
        ),
        (
            "resources: ['https://a:b@files.example.test/r.yaml']".into(),
            "NYL-SOURCE-ADDRESS",
        ),
        (
            r#"generators: ["apiVersion: a/v1\nkind: Exec\nmetadata: {name: a}"]"#.into(),
            "NYL-KUSTOMIZE-PLUGIN",
        ),
    ] {
        project.world.write(
            "one/kustomization.yaml",
            format!("\u{feff}namespace: one\r\n{field}"),
        );
        let problems = project.render().unwrap_err();
        assert_eq!(problems[0].code.to_string(), code, "{field}: {problems:?}");
        let places = Vec::from_iter(
            problems[0]
                .labels
                .iter()
                .map(|label| label.span.to_string()),
        );
        assert!(
            places.ends_with(&["one/kustomization.yaml:2".into(), "apps/one.yaml:8".into()]),
            "{places:?}"
        );
        project.world.write("one/kustomization.yaml", good);
        project.render().unwrap();
    }
}

#[test]
fn a_base_and_its_overlay_may_change_places_in_one_edit() {
    let mut project = project();
    project.render().unwrap();
    project
        .world
        .write("base/kustomization.yaml", "resources: [map.yaml, ../one]");
    assert!(project.render().unwrap_err()[0].message.contains("cycle"));
    project
        .world
        .write("one/kustomization.yaml", "resources: []");
    project.render().unwrap();
}

#[test]
fn the_load_restriction_is_lifted_only_within_the_repository() {
    let mut project = project();
    project.write_release(
        "one",
        &kustomization("path: one, loadRestrictor: LoadRestrictionsNone"),
    );
    project
        .world
        .write("one/kustomization.yaml", "resources: [../base/map.yaml]");
    assert_eq!(
        project.object("apps/one/configmap/map.yaml")["kind"],
        "ConfigMap"
    );
    project.world.write("../map.yaml", config_map("map", ""));
    project
        .world
        .write("one/kustomization.yaml", "resources: [../../map.yaml]");
    assert!(
        project.render().unwrap_err()[0]
            .message
            .contains("leaves the repository")
    );
}

#[test]
fn an_unmatched_patch_is_a_warning_and_files_beside_the_release_are_claimed() {
    let mut project = Project::new();
    let text = "resources: [map.yaml]\npatches: [{target: {kind: Job}, patch: '- {op: remove, path: /a}'}]";
    project.world.write("apps/web/kustomization.yaml", text);
    project
        .world
        .write("apps/web/map.yaml", config_map("map", ""));
    project.write_release("web", &kustomization("path: apps/web"));
    let (_, warnings) = project.render().unwrap();
    assert_eq!(
        Vec::from_iter(warnings.iter().map(|it| it.code.to_string())),
        ["NYL-PATCH-UNMATCHED"]
    );
}

#[test]
fn ciphertext_is_refused_even_in_a_generated_secret() {
    let mut project = project();
    project
        .world
        .write("one/secret.env", "A=ENC[AES256_GCM,data:abc,type:str]");
    project.world.write(
        "one/kustomization.yaml",
        "secretGenerator: [{name: a, envs: [secret.env]}]",
    );
    assert_eq!(
        project.render().unwrap_err()[0].code.to_string(),
        "NYL-CIPHERTEXT"
    );
}

#[test]
fn a_repository_is_a_source_whose_bases_stay_inside_it() {
    let mut project = project();
    let request = SourceRequest::GitRevision {
        repository: REPOSITORY.into(),
        revision: "v1".into(),
    };
    project.world.serve(
        request,
        &[
            ("base/kustomization.yaml", "resources: [map.yaml]"),
            ("base/map.yaml", &config_map("far", "")),
            ("good/kustomization.yaml", "resources: [../base]"),
            ("above/kustomization.yaml", "resources: [../../base]"),
            (
                "local/kustomization.yaml",
                "resources: ['file:///srv/other//base']",
            ),
        ],
    );
    let remote = |path: &str| {
        kustomization(&format!(
            "repository: '{REPOSITORY}', revision: v1, path: {path}"
        ))
    };
    project.write_release("one", &remote("good"));
    project.world.write(
        "two/kustomization.yaml",
        format!("resources: ['{REPOSITORY}//base?ref=v1']"),
    );
    let (files, _) = project.render().unwrap();
    assert!(
        files["dev/apps/two/configmap/far.yaml"]
            .contains(&format!("File: {REPOSITORY}#base/map.yaml"))
    );
    assert_eq!(
        built_layers(&project),
        [
            format!("{REPOSITORY}#base"),
            format!("{REPOSITORY}#good"),
            "two".into()
        ]
    );
    for path in ["above", "local", "../one"] {
        project.write_release("one", &remote(path));
        assert_eq!(
            project.render().unwrap_err()[0].code.to_string(),
            "NYL-KUSTOMIZE-PATH"
        );
    }
}

#[test]
fn helm_charts_are_rendered_for_the_cluster_and_shared_between_overlays() {
    let mut project = project();
    serve_chart(&project.world, "1.0.0", "far");
    project
        .world
        .write("base/charts/note/Chart.yaml", CHART_YAML);
    project
        .world
        .write("base/charts/note/values.yaml", "text: default");
    project.world.write(
        "base/charts/note/templates/a.yaml",
        chart_template("{{ .Capabilities.KubeVersion.Minor }}"),
    );
    project.world.write(
        "base/kustomization.yaml",
        "helmCharts:\n- {name: note}\n- {name: note, releaseName: own, kubeVersion: 1.29.0}\n\
         - {name: note, releaseName: far, repo: 'https://charts.example.test', version: 1.0.0, valuesInline: {text: inline}}",
    );
    let texts = ["release-name", "own", "far"].map(|name| {
        project.object(&format!("apps/two/configmap/{name}.yaml"))["data"]["text"].take()
    });
    assert_eq!(
        texts,
        [
            json!("31-default"),
            json!("29-default"),
            json!("far-inline")
        ]
    );
    project.world.write(
        "one/kustomization.yaml",
        "resources: [../base]\nnamespace: one\nnamePrefix: a-",
    );
    project.render().unwrap();
    let is_render = |event: &Event| {
        matches!(
            event,
            Event::Computed {
                layer: nyl_compiler::db::world::Layer::Helm,
                ..
            }
        )
    };
    assert!(!project.world.take_events().iter().any(is_render));
}

#[test]
fn a_kustomization_that_would_be_published_as_an_object_is_refused() {
    let mut project = project();
    for (api_version, code) in [
        ("kustomize.config.k8s.io/v1beta1", "NYL-OBJECT-INVALID"),
        ("k8s.nly/v1", "NYL-KIND-UNKNOWN"),
    ] {
        project.write_release(
            "one",
            &kustomization("path: one").replace("k8s.nyl/v1", api_version),
        );
        assert_eq!(project.render().unwrap_err()[0].code.to_string(), code);
    }
}

#[test]
fn a_slip_in_a_kustomization_has_its_line_and_shows_no_literal_of_a_secret() {
    let mut project = project();
    for (text, line, shown) in [
        (
            "secretGenerator: [{name: s, literals: [a=HIDDEN]}]\nnamesPrefix: a",
            2,
            "namesPrefix: a",
        ),
        (
            "images:\n- name: a\n- name: b\n  newTag: 1.10",
            4,
            "  newTag: 1.10",
        ),
        ("commonLabels:\n  a: b\n  c: true", 3, "  c: true"),
        (
            "patches:\n- path: a\n  target:\n    knid: A",
            4,
            "    knid: A",
        ),
        (
            "secretGenerator:\n- name: s\n  literals: [a=HIDDEN, a=HIDDEN]",
            2,
            "- name: s",
        ),
        (
            "secretGenerator:\n- {name: s, literals: [a=HIDDEN, a=HIDDEN]}",
            2,
            "***",
        ),
        (
            "secretGenerator:\n- name: s\n  literals: [a: HIDDEN]",
            3,
            "***",
        ),
        (
            "\u{feff}secretGenerator:\r\n- name: s\r\n  literals:\r\n  - \"a=HIDDEN\\q\"",
            4,
            "***",
        ),
        (
            r#"{"secretGenerator": [{"literals": ["a=HIDDEN"]}]}"#,
            1,
            "***",
        ),
    ] {
        project.world.write("one/kustomization.yaml", text);
        let problems = project.render().unwrap_err();
        let span = &problems[0].labels[0].span;
        assert_eq!((span.line, &*span.excerpt), (line, shown), "{text}");
        assert!(!format!("{problems:?}").contains("HIDDEN"), "{problems:?}");
    }
}

#[test]
fn a_literal_of_a_secret_in_the_list_of_its_files_is_not_shown() {
    let mut project = project();
    for item in [
        "a=HIDDEN",
        "HIDDEN",
        "a=HIDDEN==",
        "=HIDDEN",
        "a=../../HIDDEN",
        "a=/HIDDEN",
        "a=https://HIDDEN.test/x",
    ] {
        for field in ["files", "envs"] {
            for text in [
                format!("secretGenerator:\n- name: s\n  {field}:\n  - {item}\n"),
                format!("secretGenerator:\n- {field}: ['{item}']\n  name: s\n"),
            ] {
                project.world.write("one/kustomization.yaml", &text);
                let shown = format!("{:?}", project.render().unwrap_err());
                assert!(shown.contains(&format!("item 1 of `{field}`")), "{shown}");
                assert!(!shown.to_uppercase().contains("HIDDEN"), "{text}: {shown}");
            }
        }
    }
}
