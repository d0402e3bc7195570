use serde_json::json;

use crate::sandbox::{Sandbox, config_map, files, release};

const SETTINGS: &str = "../out/dev/apps/web/configmap/settings.yaml";

#[test]
fn a_target_says_what_the_next_render_does_without_doing_it() {
    let sandbox = Sandbox::new();
    sandbox.write("apps/db.yaml", release("db", ""));
    let explain = || {
        sandbox
            .nyl(&["explain", "--target", "dev"])
            .succeeds()
            .stdout
    };
    assert!(explain().starts_with("dev would be rebuilt: nothing is stored for it\n"));
    sandbox.render(&[]).succeeds();
    assert_eq!(explain(), "dev would be reused whole (2 Releases)\n");

    sandbox.edit("gitops.yaml", "red", "blue");
    let cache = files(&sandbox.path(".nyl"));
    let expected = "\
dev would be rebuilt: the DeploymentTarget dev changed
  Release apps/web.yaml: the value values.color changed
  1 Release would be reused
";
    assert_eq!(explain(), expected);
    assert_eq!(files(&sandbox.path(".nyl")), cache);
    assert_eq!(
        sandbox.render(&[]).statistic("Release renders"),
        "1 reused · 1 rendered"
    );

    sandbox.append("apps/db.yaml", &config_map("more", ""));
    let report = sandbox.nyl(&["explain", "-o", "json"]).json();
    let stale = json!([{"subject": "apps/db.yaml", "reason": "the file apps/db.yaml changed"}]);
    assert_eq!(
        (
            &report["targets"][0]["releases"],
            &report["targets"][0]["reusedReleases"]
        ),
        (&stale, &json!(1))
    );
    sandbox
        .nyl(&["explain", "--target", "deb"])
        .fails("NYL-REFERENCE-UNKNOWN")
        .says("`dev`");
}

#[test]
fn a_rendered_file_names_its_source_values_and_inputs() {
    let sandbox = Sandbox::new();
    let inputs =
        "spec:\n  inputs:\n    tag: {type: string}\n    tier: {type: string, default: low}\n";
    let data =
        "a: '{{ values.color }}{{ values.zone }}{{ inputs.tag }}{{ values.absent | default(1) }}'";
    sandbox.write(
        "apps/web.yaml",
        release("web", &(inputs.to_owned() + &config_map("settings", data))),
    );
    sandbox.write("tags.json", r#"{"web": "v1"}"#).edit(
        "gitops.yaml",
        "  destination:",
        "  values: {zone: a}\n  destination:",
    );
    let binding = "  releaseInputs: {apps/web: {tag: {fromFile: {path: tags.json, pointer: /web}}}}\n  publication:";
    sandbox
        .edit("gitops.yaml", "  publication:", binding)
        .render(&[])
        .succeeds();
    let expected = r#"ConfigMap settings
  Target          dev
  Release         apps/web in apps/web.yaml
  Source          apps/web.yaml:12
  Values          values.color = "red" (DeploymentTarget dev in gitops.yaml)
                  values.zone = "a" (Cluster dev in gitops.yaml)
                  values.absent (undefined)
  Inputs          tag (/web of tags.json)
                  tier = "low" (its default)
  Reads           the file apps/web.yaml
                  the file tags.json
"#;
    assert_eq!(
        sandbox.nyl(&["explain", SETTINGS]).succeeds().stdout,
        expected
    );

    let application = "../out/dev/_nyl/catalog/application.argoproj.io/argocd/web.yaml";
    sandbox
        .nyl(&["explain", application])
        .succeeds()
        .says("apps/web in apps/web.yaml")
        .says("ApplicationGroup apps in");
    sandbox
        .edit("gitops.yaml", "red", "blue")
        .nyl(&["explain", SETTINGS])
        .says("differs from what the project renders");
    sandbox
        .edit("apps/web.yaml", "settings", "other")
        .nyl(&["explain", SETTINGS])
        .exits(1)
        .says("no longer renders");
    sandbox
        .nyl(&["explain", "../out/dev/_nyl/index.json"])
        .fails("NYL-USAGE");
}

#[test]
fn a_source_file_names_the_targets_and_releases_that_read_it() {
    let sandbox = Sandbox::new();
    sandbox
        .write(
            "apps/db/release.yaml",
            release("db", "spec: {include: [more.yaml]}\n"),
        )
        .write("notes.txt", "");
    sandbox.write("apps/db/more.yaml", config_map("more", ""));
    let readers = |path: &str| {
        sandbox
            .nyl(&["explain", path, "-o", "json"])
            .succeeds()
            .json()["readers"]
            .take()
    };
    let releases = |path: &str| -> Vec<_> {
        readers(path)[0]["releases"]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["release"].clone())
            .collect()
    };
    assert_eq!(releases("apps/db/more.yaml"), ["db"]);
    assert_eq!(releases("apps"), ["db", "web"]);
    assert_eq!(releases("nyl.toml"), ["db", "web"]);
    assert_eq!(readers("notes.txt"), json!([]));
    let expected = "\
gitops.yaml is read by 1 target
  dev
    the DeploymentTarget dev
    the Cluster dev
    the ApplicationGroup apps
    Release apps/web in apps/web.yaml: the value values.color
";
    assert_eq!(sandbox.nyl(&["explain", "gitops.yaml"]).stdout, expected);
    assert!(
        sandbox
            .nyl(&["explain", "."])
            .stdout
            .starts_with(". is read by 1 target")
    );
    sandbox.nyl(&["explain", "missing.yaml"]).fails("NYL-IO");
}

#[test]
fn a_code_has_a_meaning_and_a_fix_outside_any_project() {
    let sandbox = Sandbox::empty();
    sandbox
        .nyl(&["explain", "nyl-tree-edited"])
        .succeeds()
        .says("NYL-TREE-EDITED\n")
        .says("--force");
    sandbox
        .nyl(&["explain", "NYL-TREE-EDIT"])
        .fails("NYL-USAGE")
        .says("did you mean `NYL-TREE-EDITED`");
}

#[test]
fn an_object_of_a_chart_names_its_template_and_values_but_no_secret() {
    let mut sandbox = Sandbox::new();
    sandbox.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
    );
    sandbox.write(
        "chart/templates/map.yaml",
        config_map("settings", "a: '{{ .Values.paint }}'"),
    );
    let chart = "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {name: demo, namespace: web}\n\
                 spec: {chart: {name: ./chart}, values: {paint: '{{ values.color }}'}}\n";
    sandbox
        .write("apps/web.yaml", release("web", chart))
        .render(&[])
        .succeeds();
    let origin = sandbox
        .nyl(&["explain", SETTINGS, "-o", "json"])
        .succeeds()
        .json()["origin"]
        .take();
    assert_eq!(
        origin["generators"],
        json!(["k8s.nyl/v1 HelmChart web/demo (chart: ./chart)"])
    );
    assert_eq!(
        (&origin["chartTemplate"], &origin["chartValues"]),
        (&json!("demo/templates/map.yaml"), &json!({"paint": "red"}))
    );
    sandbox
        .nyl(&["explain", "chart/templates/map.yaml"])
        .says("Release apps/web in apps/web.yaml: the chart chart");

    sandbox
        .append("chart/Chart.yaml", "# More\n")
        .nyl(&["explain"])
        .says("chart chart as web/demo: the chart chart changed");
    sandbox
        .edit("gitops.yaml", "red", "blue")
        .nyl(&["explain"])
        .says("nothing is stored for it with these values");

    sandbox.env.insert("NYL_PAINT".into(), "hunter2".into());
    sandbox
        .edit("apps/web.yaml", "values.color", "env.NYL_PAINT")
        .render(&["--allow-secret-inputs"])
        .succeeds();
    for format in ["text", "json"] {
        let run = sandbox.nyl(&["explain", SETTINGS, "--allow-secret-inputs", "-o", format]);
        run.succeeds().says("env.NYL_PAINT").never_says("hunter2");
    }
}

#[test]
fn a_file_of_units_names_their_environments_in_a_project_without_targets() {
    let sandbox = Sandbox::of_fixture("services");
    let declared = |path| {
        sandbox
            .nyl(&["explain", path, "-o", "json"])
            .succeeds()
            .json()["environments"]
            .take()
    };
    let units = declared("units.yaml");
    assert_eq!(
        units[0]["units"],
        json!(["backups", "cache", "database", "worker"])
    );
    assert_eq!(
        (&units[1]["name"], &units[1]["units"]),
        (&json!("preview"), &json!(["cache", "database", "worker"]))
    );
    assert_eq!(
        declared("environments.yaml")[0],
        json!({"kind": "Environment", "name": "dev", "itself": true, "units": []})
    );
    assert_eq!(declared("nyl.toml"), json!([]));
}

#[test]
fn a_target_that_only_an_environment_can_render_does_not_stop_the_answer() {
    let sandbox = Sandbox::new();
    let bound = "releaseInputs: {apps/web: {tag: {fromUnit: {unit: image, output: tag}}}}";
    let publication = "publication: {repository: {repoURL: ../other.git}, revision: deploy}";
    let head = "apiVersion: k8s.gitops.nyl/v1\nkind: DeploymentTarget\nmetadata: {name: bound}";
    sandbox.write(
        "bound.yaml",
        format!("{head}\nspec:\n  clusterRef: {{name: dev}}\n  {bound}\n  {publication}\n"),
    );
    sandbox
        .nyl(&["explain", "apps/web.yaml"])
        .succeeds()
        .says("read by 1 target")
        .says("`bound` reads units");
}

#[test]
fn a_field_is_explained_as_text_and_as_json() {
    let sandbox = Sandbox::new();
    sandbox.render(&[]).succeeds();
    let explain =
        |more: &[&str]| sandbox.nyl(&[&["explain", "--field", "/data/color"], more].concat());
    explain(&[SETTINGS])
        .succeeds()
        .says("Source          apps/web.yaml:")
        .says("values.color = \"red\" (set by the DeploymentTarget dev at gitops.yaml:");
    let report = explain(&[SETTINGS, "-o", "json"]).json();
    assert_eq!(report["field"]["value"], "red");
    assert_eq!(report["field"]["values"][0]["setAt"]["file"], "gitops.yaml");
    explain(&["apps/web.yaml"])
        .fails("NYL-USAGE")
        .says("rendered file");
}
