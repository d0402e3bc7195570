//! `valuesFrom` on charts, Clusters and targets.

use nyl_diagnostic::codes;
use serde_json::{Value, json};

use crate::project::{CHART_YAML, CONTROL, Project, config_map, places, release, serve_group};

const ENCRYPTED: &str = "user: admin\npassword: ENC[AES256_GCM,data:eA==,type:str]\nsops: {mac: 'ENC[x]', version: 3.10}\n";

/// Returns a project whose chart, which is also the Component `Echo`, prints its values.
fn project() -> Project {
    let project = Project::new();
    let template = config_map("c", "values: {{ toJson .Values | quote }}");
    project
        .world
        .write("components/Echo/Chart.yaml", CHART_YAML);
    project
        .world
        .write("components/Echo/templates/c.yaml", template);
    project
}

/// Returns a HelmChart whose `valuesFrom` is on line 12 of a Release without a `spec`.
fn chart(sources: &str) -> String {
    format!(
        "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {{name: c, namespace: web}}\n\
         spec:\n  chart: {{name: ./components/Echo}}\n  valuesFrom: [{sources}]\n"
    )
}

fn seen(project: &mut Project) -> Value {
    let object = project.object("apps/web/configmap/c.yaml");
    serde_json::from_str(object["data"]["values"].as_str().unwrap()).unwrap()
}

#[test]
fn a_charts_layers_merge_in_order_below_its_inline_values() {
    let mut project = project();
    project.world.write(
        "apps/a.yaml",
        "map: {a: 1, b: 1}\nlist: [1, 2]\ntext: '{{ x }}'\n",
    );
    project.world.write(
        "shared/b.json",
        r#"{"web": {"map": {"b": 2}, "list": [3]}}"#,
    );
    project.world.write("shared/list.yaml", "- x\n");
    project
        .world
        .write("apps/values/dev.yaml", "map: {c: 3}\n---\nmap: {d: 4}\n");
    project
        .world
        .write("apps/values/prod.json", "map: {c: 30}\n");
    project.world.write("apps/empty.yaml", "# nothing\n");
    let sources = "{file: a.yaml}, {file: /shared/b.json, pointer: /web}, {file: ../shared/list.yaml, key: a.b}, \
        {file: 'values/{{ target.metadata.name }}.yaml', optional: true}, {file: absent.yaml, optional: true}, \
        {file: a.yaml, pointer: /absent, optional: true}, {file: empty.yaml}, {file: empty.yaml, key: map}, \
        {input: extra, pointer: /in, key: input}";
    let inputs = "spec: {inputs: {extra: {type: object, default: {in: 5} } } }\n";
    let expected = json!({
        "map": {"a": 1, "b": 2, "c": 3, "d": 40}, "list": [3], "text": "{{ x }}", "a.b": ["x"], "input": 5,
    });
    let component = format!(
        "---\napiVersion: components.k8s.nyl/v1\nkind: Echo\nmetadata: {{name: c, namespace: web}}\n\
         spec:\n  valuesFrom: [{sources}]\n  map: {{d: 40}}\n"
    );
    let aliased = component.replace("components.k8s.nyl/v1", "example.test/v1");
    project.world.write(
        "nyl.toml",
        "[project.aliases]\n'example.test/v1/Echo' = 'Echo'\n",
    );
    for document in [
        chart(sources) + "  values: {map: {d: 40} }\n",
        component,
        aliased,
    ] {
        project.write_release("web", &format!("{inputs}{document}"));
        assert_eq!(seen(&mut project), expected, "{document}");
        // Another target's values file is no stray one.
        assert_eq!(project.render().unwrap().1, []);
    }
}

#[test]
fn an_optional_file_with_a_slip_in_its_name_is_not_passed_over() {
    let source = "{file: /values/dev.yaml, optional: true}";
    for (of_target, of_chart) in [(source, ""), ("", source)] {
        let mut project = project();
        project
            .world
            .write("gitops.yaml", layered_control(of_target, ""));
        project.write_release("web", &chart(of_chart));
        project.world.write("values/dev2.yaml", "a: 1\n");
        for name in ["dev.yml", "Dev.yaml", "dev.YAML", "dev", "dev.yaml.yaml"] {
            // The cache has a result from before the file was there.
            project.render().unwrap();
            project.world.write(&format!("values/{name}"), "a: 1\n");
            let problem = project.problem();
            assert_eq!(problem.code, codes::PATH);
            assert!(problem.message.contains(&format!("`{name}`")), "{name}");
            project.world.remove(&format!("values/{name}"));
        }
    }
}

#[test]
fn a_values_file_that_was_meant_as_a_template_is_told_so() {
    let mut project = project();
    project.world.write("a.yaml", "tag: {{ values.color }}\n");
    project.write_release("web", &chart("{file: /a.yaml}"));
    assert!(project.problem().advice().contains("is no template"));
}

#[test]
fn another_tools_values_from_is_left_alone() {
    let mut project = project();
    let object = "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {name: c}\n\
                  spec: {valuesFrom: [{kind: ConfigMap, name: a}]}\n";
    project.write_release("web", object);
    let written = project.object("apps/web/helmrelease.helm.toolkit.fluxcd.io/c.yaml");
    assert_eq!(written["spec"]["valuesFrom"][0]["name"], "a");
}

#[test]
fn a_wrong_entry_is_refused_at_its_line() {
    let mut project = project();
    project.world.write("a.yaml", "list: [1]\n");
    project.world.write("mixed.yaml", "a: 1\n---\n- 1\n");
    project
        .world
        .write("cut.yaml", ENCRYPTED.split("sops:").next().unwrap());
    for (source, code) in [
        ("{}", codes::VALUES),
        ("{file: /a.yaml, input: a}", codes::VALUES),
        ("{input: absent}", codes::VALUES),
        (
            "{file: /a.yaml, pointer: list, optional: true}",
            codes::VALUES,
        ),
        ("{file: /a.yaml, pointer: /lst}", codes::VALUES),
        ("{file: /a.yaml, pointer: /list}", codes::VALUES),
        ("{file: /a.yaml, key: ''}", codes::VALUES),
        ("{file: /mixed.yaml}", codes::VALUES),
        ("{file: /cut.yaml}", codes::CIPHERTEXT),
        ("{file: a.yaml}", codes::PATH),
        ("{file: /components, optional: true}", codes::PATH),
        ("{file: ../../a.yaml, optional: true}", codes::PATH),
        ("{file: /../a.yaml, optional: true}", codes::PATH),
        ("{file: /.git/config, optional: true}", codes::PATH),
        ("{fle: /a.yaml}", codes::FIELD_UNKNOWN),
    ] {
        project.write_release("web", &chart(source));
        let problem = project.problem();
        assert_eq!(problem.code, code, "{source}");
        assert_eq!(
            places(&problem).last().unwrap(),
            "apps/web.yaml:12",
            "{source}"
        );
    }

    project.world.write("a.yaml", "a: 1\n---\nb: 1\nc: d: e\n");
    project.write_release("web", &chart("{file: /a.yaml, optional: true}"));
    assert_eq!(places(&project.problem()), ["a.yaml:4", "apps/web.yaml:12"]);
}

#[test]
fn a_chart_that_a_chart_yields_cannot_read_a_file() {
    let mut project = project();
    project.world.write("a.yaml", "a: 1\n");
    project.world.write("outer/Chart.yaml", CHART_YAML);
    project
        .world
        .write("outer/templates/c.yaml", chart("{file: /a.yaml}"));
    project.write_release("web", &chart("").replace("components/Echo", "outer"));
    assert_eq!(project.problem().code, codes::VALUES);
}

#[test]
fn a_remote_release_reads_its_own_repository_and_no_secret() {
    let mut project = project();
    project.world.write("a.yaml", "from: project\n");
    for (source, refusal) in [
        ("/a.yaml", None),
        ("../a.yaml", None),
        ("../../a.yaml", Some(codes::OUTSIDE_SOURCE)),
        ("/secret.yaml", Some(codes::CIPHERTEXT)),
    ] {
        let text = release("web", &chart(&format!("{{file: {source}}}")));
        let files = [
            ("apps/web.yaml", &*text),
            ("a.yaml", "from: remote\n"),
            ("secret.yaml", ENCRYPTED),
        ];
        project
            .world
            .write("gitops.yaml", serve_group(&project.world, &files));
        match refusal {
            None => assert_eq!(seen(&mut project), json!({"from": "remote"})),
            Some(code) => assert_eq!(project.problem().code, code),
        }
    }
}

fn layered_control(of_cluster: &str, of_target: &str) -> String {
    let cluster = format!(
        "  valuesFrom: [{of_cluster}]\n  values: {{b: cluster, c: cluster}}\n  destination:"
    );
    let target = format!("  valuesFrom: [{of_target}]\n  values: {{d: target}}\n");
    CONTROL
        .replace("  destination:", &cluster)
        .replace("  values: {color: red, size: 1}\n", &target)
}

#[test]
fn a_targets_files_lie_between_its_clusters_values_and_its_own() {
    let mut project = project();
    let of_target =
        "{file: 'values/{{ target.metadata.name }}.yaml'}, {file: absent.yaml, optional: true}";
    project.world.write(
        "gitops.yaml",
        layered_control("{file: base.yaml}", of_target),
    );
    project
        .world
        .write("base.yaml", "{a: base, b: base, c: base, d: base, e: base}");
    project
        .world
        .write("values/dev.yaml", "\u{feff}c: file\r\nd: file\r\ne: null");
    project.write_release(
        "web",
        &config_map("c", "values: {{ values | tojson | tojson }}"),
    );
    assert_eq!(
        seen(&mut project),
        json!({"a": "base", "b": "cluster", "c": "file", "d": "target", "e": null})
    );

    // They are checked although nothing reads them.
    project.write_release("web", "");
    project.world.write("values/dev.yaml", "a: 1\ntag: 1.10\n");
    assert_eq!(
        places(&project.problem()),
        ["values/dev.yaml:2", "gitops.yaml:16"]
    );
    project.world.remove("values/dev.yaml");
    assert_eq!(project.problem().code, codes::PATH);
    project
        .world
        .write("gitops.yaml", layered_control("{input: a}", ""));
    assert_eq!(project.problem().code, codes::VALUES);
}

#[test]
fn only_the_readers_of_a_changed_value_render_again() {
    let mut project = project();
    project
        .world
        .write("gitops.yaml", layered_control("{file: all.yaml}", ""));
    project.write_release("web", &chart("{file: /all.yaml, pointer: /web}"));
    project.write_release("api", &config_map("c", "text: {{ values.api }}"));
    project.write_release("db", "");
    project.world.write("all.yaml", "web: {a: 1}\napi: x\n");
    project.render().unwrap();
    for (text, rendered) in [
        ("web: {a: 1}\napi: x # a comment\nunread: 1\n", &[][..]),
        ("web: {a: 2}\napi: x\n", &["apps/web.yaml"]),
        ("web: {a: 2}\napi: z\n", &["apps/api.yaml"]),
    ] {
        project.world.write("all.yaml", text);
        project.render().unwrap();
        assert_eq!(project.computed_releases(), rendered, "{text}");
    }
}

#[test]
fn an_encrypted_file_is_decrypted_only_for_its_secret_values() {
    let mut project = project();
    project.world.write("secret.yaml", ENCRYPTED);
    project.world.write(
        "gitops.yaml",
        layered_control("{file: secret.yaml, key: db}", ""),
    );
    project.write_release(
        "web",
        &chart("{file: /secret.yaml, pointer: /user, key: {{ values.db.user }} }"),
    );
    assert_eq!(seen(&mut project), json!({"admin": "admin"}));

    // This world has no sops.
    for reader in [chart("{file: /secret.yaml}"), "# {{ values.db }}\n".into()] {
        project.write_release("web", &reader);
        assert_eq!(project.problem().code, codes::SECRETS);
    }
}

#[test]
fn a_later_nyls_reference_is_refused_with_our_spelling() {
    let mut project = project();
    for (reference, spelling) in [
        ("$fromInput", "inputs."),
        ("$input", "inputs."),
        ("$fromUnit", "`fromUnit"),
        ("$file", "valuesFrom"),
        ("$fromGit", "`fromGit`"),
        ("$publication", "`fromPublication`"),
        ("$fromEnvironment", "values."),
        ("$parameter", "parameters."),
        ("$literal", "the value itself"),
        ("fromPromotion", "no promotions"),
    ] {
        let values = format!("  values:\n    a: [{{{reference}: x}}]\n");
        project.write_release("web", &(chart("") + &values));
        let problem = project.problem();
        assert_eq!(problem.code, codes::REFERENCE_SPELLING);
        assert_eq!(places(&problem), ["apps/web.yaml:14"]);
        assert!(problem.advice().contains(spelling), "{reference}");
    }
    project.write_release("web", &config_map("c", "a: {$fromInput: x}"));
    assert_eq!(project.problem().code, codes::REFERENCE_SPELLING);

    let data = "  values: {a: {$ref: x}, b: {$input: x, other: 1} }\n";
    project.world.write("a.yaml", "c: {$literal: 1}\n");
    let foreign = config_map("d", "a: {$literal: x}");
    project.write_release("web", &(chart("{file: /a.yaml}") + data + &foreign));
    assert_eq!(seen(&mut project)["c"], json!({"$literal": 1}));

    let bound = "  releaseInputs: {apps/web: {a: {$fromUnit: x} } }\n  values:";
    project
        .world
        .write("gitops.yaml", CONTROL.replace("  values:", bound));
    assert_eq!(project.problem().code, codes::REFERENCE_SPELLING);
}
