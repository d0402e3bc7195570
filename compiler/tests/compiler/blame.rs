//! Where one field of a rendered object came from.

use nyl_compiler::explain::{FieldOrigin, FieldValue, ValueEffect};
use nyl_diagnostic::Outcome;
use serde_json::json;

use crate::project::{CHART_YAML, CONTROL, Project, config_map, helm_chart, kustomization};

const DEPLOYMENT: &str = "\
{{- $tag := .Values.image.tag | default .Chart.Version }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels:
    {{- include \"labels\" . | nindent 4 }}
  annotations:
    sum: {{ .Values.password | sha1sum | quote }}
spec:
  {{- if not .Values.scales }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  template:
    spec:
      containers:
      - name: web
        image: \"{{ .Values.image.name }}:{{ $tag }}\"
        env: {{- toYaml .Values.env | nindent 8 }}
---
apiVersion: v1
kind: Secret
metadata: {name: web}
stringData:
  password: {{ .Values.password }}
";
const DEFAULTS: &str = "\
replicas: 1
scales: false
image:
  name: nginx
  tag: ''
team: a
password: hunter22
env:
- {name: A, value: one}
- {name: B, value: two}
";
const WEB: &str = "deployment.apps/web.yaml";

fn project() -> Project {
    let project = Project::new();
    project.world.write("c/Chart.yaml", CHART_YAML);
    project.world.write("c/values.yaml", DEFAULTS);
    project.world.write("c/templates/web.yaml", DEPLOYMENT);
    let helpers = "{{ define \"labels\" -}}\napp: web\nteam: {{ .Values.team }}\n{{- end }}";
    project.world.write("c/templates/_helpers.tpl", helpers);
    project
}

fn origin(project: &mut Project, file: &str, field: &str) -> Outcome<FieldOrigin> {
    project.render().unwrap();
    let compiler = &project.observed.compiler;
    let (trees, _) = compiler.trees(&["dev".into()]).unwrap();
    let file = trees[0].tree.file(&format!("apps/web/{file}")).unwrap();
    compiler.field_origin(&trees[0], file, field)
}

fn described(fed: &FieldValue) -> String {
    let mark = if fed.effect == ValueEffect::Removes {
        "?"
    } else {
        "="
    };
    let value = fed
        .value
        .as_ref()
        .map_or("hidden".into(), |it| it.to_string());
    let mut words = vec![format!("{}{mark}{value}", fed.name)];
    words.extend(
        fed.set_at
            .iter()
            .chain(&fed.overrides)
            .map(|it| it.to_string()),
    );
    words.extend(fed.values.iter().map(|it| format!("({})", described(it))));
    words.join(" ")
}

/// Returns the field's lines, values and changes, each on a line.
fn blame(project: &mut Project, file: &str, field: &str) -> Vec<String> {
    let origin = origin(project, file, field).unwrap();
    let lines = origin.source.iter().chain(&origin.called_from);
    let changes = origin.changes.iter().map(|it| {
        let at = it.at.as_ref().map(|it| it.to_string()).unwrap_or_default();
        format!("{} {at} {}>{}", it.by, json!(it.before), json!(it.after))
    });
    let lines = lines.map(|it| it.to_string());
    lines
        .chain(origin.values.iter().map(described))
        .chain(changes)
        .collect()
}

#[test]
fn a_charts_field_names_its_line_and_the_values_that_change_it() {
    let project = &mut project();
    project.world.write("v.yaml", "team: b\nreplicas: 2\n");
    let chart = helm_chart(
        "web",
        "name: ./c",
        "replicas: {{ values.size }}, other: {{ values.color }}",
    );
    project.write_release("web", &(chart + "  valuesFrom: [{file: /v.yaml}]\n"));
    assert_eq!(
        blame(project, WEB, "/spec/replicas"),
        [
            "c/templates/web.yaml:12",
            "replicas=1 apps/web.yaml:12 v.yaml:2 c/values.yaml:1 (values.size=1 gitops.yaml:14)",
            "scales?false c/values.yaml:2",
        ]
    );
    assert_eq!(
        blame(project, WEB, "/metadata/labels/team"),
        [
            "c/templates/_helpers.tpl:3",
            "c/templates/web.yaml:7",
            "team=\"b\" v.yaml:1 c/values.yaml:6"
        ]
    );
    assert_eq!(
        blame(project, WEB, "/spec/template/spec/containers/0/image"),
        [
            "c/templates/web.yaml:18",
            "image.name=\"nginx\" c/values.yaml:4",
            "image.tag=\"\" c/values.yaml:5"
        ]
    );
    assert_eq!(
        blame(project, WEB, "/spec/template/spec/containers/0/env/1/value"),
        [
            "c/templates/web.yaml:19",
            "env[1].value=\"two\" c/values.yaml:10"
        ]
    );
    assert_eq!(blame(project, WEB, "/kind"), ["c/templates/web.yaml:3"]);
}

#[test]
fn only_the_patches_that_change_the_field_are_named() {
    let project = &mut project();
    let patch = |operation: &str| {
        format!("  - {{target: {{kind: Deployment}}, patch: '- {{{operation}}}'}}\n")
    };
    let patches = [
        patch(
            "op: add, path: /spec/template/spec/containers/0, value: {name: first, image: other} ",
        ),
        patch("op: replace, path: /spec/replicas, value: 5"),
    ];
    let spec = format!(
        "spec:\n  patches:\n{}  images: [{{name: nginx, newTag: v2}}]\n",
        patches.concat()
    );
    project.write_release("web", &(spec + &helm_chart("web", "name: ./c", "")));
    let replicas = blame(project, WEB, "/spec/replicas");
    assert_eq!(
        replicas[3..],
        ["patches[1] of the Release apps/web.yaml:9 1>5"]
    );
    let moved = blame(project, WEB, "/spec/template/spec/containers/1/image");
    assert_eq!(moved[0], "c/templates/web.yaml:18");
    assert_eq!(
        moved[3..],
        ["images[0] of the Release apps/web.yaml:10 \"nginx:1.0.0\">\"nginx:v2\""]
    );
    let added = blame(project, WEB, "/spec/template/spec/containers/0/image");
    assert_eq!(
        added,
        ["patches[0] of the Release apps/web.yaml:8 null>\"other\""]
    );
}

#[test]
fn a_plain_manifest_names_what_its_expressions_read() {
    let project = &mut Project::new();
    let control = CONTROL.replace(
        "  destination:",
        "  valuesFrom: [{file: v.yaml}]\n  destination:",
    );
    project.world.write("gitops.yaml", control);
    project
        .world
        .write("v.yaml", "color: blue\nweb:\n  a: x\n  b: z\n");
    let rest = "spec: {inputs: {tag: {type: string, default: v1} } }\n\
        {% set shade = values.color %}\n{% if false %}\n\n{% endif %}\n---\napiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n\
        \x20 labels: {{ values.web | tojson }}\ndata:\n  a: {{ shade }}-{{ inputs.tag }}\n  b: plain\n";
    project.write_release("web", rest);
    assert_eq!(
        blame(project, "configmap/c.yaml", "/data/a"),
        [
            "apps/web.yaml:18",
            "inputs.tag=\"v1\" apps/web.yaml:6",
            "values.color=\"red\" gitops.yaml:15 v.yaml:1"
        ]
    );
    assert_eq!(
        blame(project, "configmap/c.yaml", "/data/b"),
        ["apps/web.yaml:19"]
    );
    assert_eq!(
        blame(project, "configmap/c.yaml", "/metadata/labels/b"),
        ["apps/web.yaml:16", "values.web.b=\"z\" v.yaml:4"]
    );
}

#[test]
fn a_kustomization_names_the_base_and_each_step() {
    let project = &mut project();
    project.world.write(
        "k/base/kustomization.yaml",
        "resources: [c.yaml]\nnamePrefix: a-\n",
    );
    project.world.write(
        "k/base/c.yaml",
        config_map("other", "x: o") + &config_map("c", "x: one"),
    );
    project.world.write("k/p.yaml", config_map("c", "x: two"));
    project.world.write(
        "k/kustomization.yaml",
        "resources: [base]\npatches:\n- path: p.yaml\n",
    );
    project.write_release("web", &kustomization("path: k, edit: {nameSuffix: -z}"));
    let file = "configmap/a-c-z.yaml";
    assert_eq!(
        blame(project, file, "/data/x"),
        [
            "k/base/c.yaml:12",
            "patches[0] k/kustomization.yaml:3 \"one\">\"two\""
        ]
    );
    assert_eq!(
        origin(project, file, "/data/x").unwrap().changes[0]
            .file
            .as_deref(),
        Some("k/p.yaml")
    );
    assert_eq!(
        blame(project, file, "/metadata/name"),
        [
            "k/base/c.yaml:11",
            "namePrefix k/base/kustomization.yaml:2 \"c\">\"a-c\"",
            "edit.nameSuffix apps/web.yaml:10 \"a-c\">\"a-c-z\"",
        ]
    );

    let file =
        "helmGlobals: {chartHome: .}\nhelmCharts:\n- name: c\n  valuesInline:\n    replicas: 3\n";
    project.world.write("kustomization.yaml", file);
    project.write_release("web", &kustomization("path: ."));
    assert_eq!(
        blame(project, WEB, "/spec/replicas"),
        [
            "c/templates/web.yaml:12",
            "replicas=3 kustomization.yaml:5 c/values.yaml:1",
            "scales?false c/values.yaml:2"
        ]
    );
}

#[test]
fn a_value_is_followed_through_a_chart_that_yields_a_chart() {
    let project = &mut project();
    project.world.write("outer/Chart.yaml", CHART_YAML);
    let inner = helm_chart("web", "name: ./c", "replicas: {{ .Values.count }}");
    project.world.write("outer/templates/t.yaml", inner);
    project.write_release("web", &helm_chart("web", "name: ./outer", "count: 4"));
    assert_eq!(
        blame(project, WEB, "/spec/replicas")[1],
        "replicas=4 outer/templates/t.yaml:7 c/values.yaml:1 (count=4 apps/web.yaml:12)"
    );
}

#[test]
fn no_secret_is_shown_in_any_form() {
    let project = &mut project();
    let whole = |project: &mut Project, file, field| {
        json!(origin(project, file, field).unwrap()).to_string()
    };
    project.write_release(
        "web",
        &helm_chart("web", "name: ./c", "password: swordfish"),
    );
    for (file, field) in [
        ("secret/web.yaml", "/stringData/password"),
        ("secret/web.yaml", "/stringData"),
        (WEB, "/metadata/annotations/sum"),
    ] {
        let shown = whole(project, file, field);
        assert!(
            shown.contains("\"name\":\"password\"") && !shown.contains("swordfish"),
            "{shown}"
        );
    }

    let encrypted = "team: ENC[AES256_GCM,data:eA==,type:str]\nsops: {mac: 'ENC[x]'}\n";
    project
        .world
        .write_encrypted("s.yaml", encrypted, json!({"team": "classified"}));
    project.write_release(
        "web",
        &(helm_chart("web", "name: ./c", "") + "  valuesFrom: [{file: /s.yaml}]\n"),
    );
    assert_eq!(
        blame(project, WEB, "/metadata/labels/team")[2],
        "team=hidden s.yaml:1 c/values.yaml:6"
    );
    assert!(!whole(project, WEB, "/metadata").contains("classified"));
}

#[test]
fn a_field_that_is_not_there_gets_the_nearest_name() {
    let project = &mut project();
    project.write_release("web", &helm_chart("web", "name: ./c", ""));
    for (field, advice) in [
        ("/spec/replcas", "did you mean `replicas`?"),
        ("/spek/replicas", "did you mean `spec`?"),
        (
            "/spec/template/spec/containers/1",
            "give a position below 1",
        ),
        (
            "spec.replicas",
            "start the pointer with `/`, as in `/image/tag`",
        ),
    ] {
        assert_eq!(origin(project, WEB, field).unwrap_err()[0].advice(), advice);
    }
}

#[test]
fn a_value_that_reaches_a_secret_in_disguise_is_hidden_with_what_it_feeds() {
    let project = &mut project();
    let template = DEPLOYMENT
        .replace(
            "password: {{ .Values.password }}",
            "password: {{ htpasswd \"u\" .Values.password | quote }}",
        )
        .replace("sha1sum", "b64enc");
    project.world.write("c/templates/web.yaml", template);
    project.write_release(
        "web",
        &helm_chart("web", "name: ./c", "password: swordfish"),
    );
    let found = origin(project, WEB, "/metadata/annotations/sum").unwrap();
    assert_eq!((&found.value, &found.values[0].value), (&None, &None));
    assert_eq!(
        origin(project, WEB, "/spec/replicas").unwrap().value,
        Some(1.into())
    );
}

#[test]
fn a_patch_that_pins_a_field_to_its_value_is_named() {
    let project = &mut project();
    let spec = "spec:\n  patches:\n  - {target: {kind: Deployment}, patch: '- {op: replace, path: /spec/replicas, value: 1}'}\n";
    project.write_release(
        "web",
        &(spec.to_owned() + &helm_chart("web", "name: ./c", "")),
    );
    assert_eq!(
        blame(project, WEB, "/spec/replicas")[3..],
        ["patches[0] of the Release apps/web.yaml:8 1>1"]
    );
    assert_eq!(blame(project, WEB, "/kind").len(), 1);
}
