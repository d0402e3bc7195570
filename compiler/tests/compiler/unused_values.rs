//! Values that a chart does not use.

use nyl_compiler::Compiler;
use nyl_diagnostic::{Diagnostic, codes};

use crate::project::{CHART_YAML, Project, helm_chart, kustomization, options, places, render};

/// Returns a project with a chart that has these defaults, and whose template holds `actions` in a comment.
fn project(defaults: &str, actions: &str) -> Project {
    let project = Project::new();
    project.world.write("c/Chart.yaml", CHART_YAML);
    project.world.write("c/values.yaml", defaults);
    let template = format!(
        "{{{{ define \"t\" }}}}{actions}{{{{ end }}}}# {{{{ include \"t\" . | sha1sum }}}}\n"
    );
    project.world.write("c/templates/t.yaml", template);
    project
}

fn warnings(project: &mut Project) -> Vec<Diagnostic> {
    let (_, mut warnings) = project.render().unwrap();
    warnings.retain(|it| it.code == codes::HELM_VALUE_UNUSED);
    warnings
}

/// Returns each unused key of these values, with `>` and the one that is suggested.
fn unused(project: &mut Project, values: &str) -> String {
    project.write_release("web", &helm_chart("web", "name: ./c", values));
    let quoted = |text: &str| text.split('`').nth(1).map(String::from);
    let found = warnings(project).into_iter().map(|it| {
        let names = [quoted(&it.message), quoted(it.advice())];
        Vec::from_iter(names.into_iter().flatten()).join(">")
    });
    Vec::from_iter(found).join(" ")
}

#[test]
fn a_slip_is_found_at_any_depth_with_the_name_that_was_meant() {
    let defaults = "db: {user: app, pool: {size: 1}}\nhosts: []\nimage: {tag: a}";
    let actions = "{{ .Values.db.user }}{{ .Values.db.pool.size }}{{ .Values.image.tag }}{{ .Values.optional }}\
        {{ range .Values.hosts }}{{ .name }}{{ end }}";
    let project = &mut project(defaults, actions);
    for (values, expected) in [
        ("db: {user: x}, optional: 1", ""),
        ("db: {usr: x}", "db.usr>db.user"),
        ("db: {pool: {sise: 2} }", "db.pool.sise>db.pool.size"),
        ("imgae: {tag: b, other: c}", "imgae>image"),
        ("optionl: 1", "optionl>optional"),
        ("tag: b", "tag>image.tag"),
        (
            "hosts: [{name: a}, {name: b, nothing: c}]",
            "hosts[1].nothing",
        ),
        ("wholly: {other: 1}", "wholly"),
        ("former: null, imagee: null", "imagee>image"),
    ] {
        assert_eq!(unused(project, values), expected, "{values}");
    }
}

#[test]
fn no_way_of_reading_a_key_is_missed() {
    for action in [
        "toYaml $m",
        "toJson $m",
        "toToml $m",
        "$m",
        "printf \"%v\" $m",
        "len $m",
        "keys $m",
        "values $m",
        "empty $m",
        "not $m",
        "default 1 $m",
        "coalesce $m 1",
        "compact (list $m) | len",
        "deepEqual $m dict",
        "has dict (list $m)",
        "hasKey $m $k",
        "get $m $k",
        "index $m $k",
        "pluck $k $m",
        "dig $k 1 $m",
        "toYaml (deepCopy $m)",
        "toYaml (pick $m $k)",
        "toYaml (omit $m \"a\")",
        "toYaml (merge dict $m)",
        "get (merge (dict $k 0) $m) $k",
        "get (mergeOverwrite (dict $k 2) $m) $k",
        "get (merge $m (dict $k 2)) $k",
        "tpl (print \"{{ .\" $k \" }}\") $m",
        "$.Values.PathValue (print \"m.\" $k)",
        "if $m }}x{{ end",
        "with $m }}x{{ end",
        "range $m }}x{{ end",
        "toYaml $.Values",
    ] {
        let actions = format!(
            "{{{{ $m := .Values.m }}}}{{{{ $k := print \"k\" \"ey\" }}}}{{{{ {action} }}}}"
        );
        assert_eq!(
            unused(&mut project("m: {}", &actions), "m: {key: 1}"),
            "",
            "{action}"
        );
    }
}

#[test]
fn a_copy_or_a_test_for_emptiness_hides_no_slip() {
    for action in [
        "(deepCopy .Values.m).port",
        "(merge dict .Values.m).port",
        "(mergeOverwrite (dict \"port\" 1) .Values.m).port",
        "(omit .Values.m \"a\").port",
        "with .Values.m }}{{ .port }}{{ end",
    ] {
        let project = &mut project("m: {}", &format!("{{{{ {action} }}}}"));
        assert_eq!(
            unused(project, "m: {port: 1, nothing: 2}"),
            "m.nothing",
            "{action}"
        );
    }
}

#[test]
fn a_part_that_is_switched_off_keeps_its_values() {
    let defaults = "web: {enabled: false, labels: {}, tls: {secretName: a}}";
    let actions = "{{ if .Values.web.enabled }}{{ .Values.web.class }}{{ toYaml .Values.web.labels }}\
        {{ with .Values.web }}{{ .port }}{{ end }}{{ end }}";
    let project = &mut project(defaults, actions);
    assert_eq!(
        unused(project, "web: {class: a, port: 1, labels: {a: b} }"),
        ""
    );
    let slip = "web.tls.secretNme>web.tls.secretName";
    assert_eq!(unused(project, "web: {tls: {secretNme: b} }"), slip);
}

#[test]
fn a_schema_declares_keys_too() {
    let project = &mut project("", "{{ .Values.a.x }}{{ .Values.free.x }}");
    let schema = r##"{"properties": {"a": {"$ref": "#/$defs/a"}, "free": {"additionalProperties": {"type": "number"}}},
        "$defs": {"a": {"allOf": [{"properties": {"later": {}}}], "required": ["must"]}}}"##;
    project.world.write("c/values.schema.json", schema);
    let values = "a: {later: 1, must: 1, latr: 1}, free: {any: 1}";
    assert_eq!(unused(project, values), "a.latr>a.later");
}

#[test]
fn subcharts_have_their_values_globals_switches_and_imports() {
    let project = &mut project("", "");
    let dependencies = "dependencies:\n\
        - {name: db, version: 1.0.0, alias: main, condition: 'use.db', import-values: [{child: out, parent: got}]}\n\
        - {name: db, version: 1.0.0, alias: spare, tags: [extra]}\n";
    project
        .world
        .write("c/Chart.yaml", format!("{CHART_YAML}{dependencies}"));
    project
        .world
        .write("c/charts/db/Chart.yaml", CHART_YAML.replace("note", "db"));
    project.world.write(
        "c/charts/db/values.yaml",
        "size: 1\nout: {port: 1}\nglobal: {zone: a}",
    );
    let template = "# {{ .Values.size }} {{ toJson .Values.global.labels }} {{ get .Values (print \"f\" \"ree\") }}";
    project
        .world
        .write("c/charts/db/templates/t.yaml", template);
    for (values, expected) in [
        (
            "use: {db: true}, tags: {extra: false}, got: {port: 2}, main: {free: 1}, spare: {free: 1}",
            "",
        ),
        (
            "global: {zone: b, labels: {a: b} }, main: {global: {labels: {c: d} } }",
            "",
        ),
        ("main: {sise: 2}", "main.sise>main.size"),
        (
            "tags: {extra: false}, spare: {sise: 2}",
            "spare.sise>spare.size",
        ),
        ("global: {zoen: b}", "global.zoen>global.zone"),
        ("db: {size: 2}, size: 2", "db size"),
    ] {
        assert_eq!(unused(project, values), expected, "{values}");
    }
}

#[test]
fn the_warning_is_at_each_line_that_sets_the_key_whatever_is_cached() {
    let project = &mut project("db: {user: app}", "{{ .Values.db.user }}");
    let chart = helm_chart("web", "name: ./c", "db: {usr: a}");
    let sources = "  valuesFrom: [{file: /a.yaml}, {file: /b.yaml, pointer: /web, key: db}]\n";
    project.write_release("web", &(chart + sources));
    project.world.write(
        "a.yaml",
        "\u{feff}x-shared: &a\r\n  user: b\r\ndb:\r\n  <<: *a\r\n  usr: c",
    );
    project.world.write("b.yaml", "other: 1\nweb:\n  usr: d\n");
    let found = warnings(project);
    assert_eq!(found.len(), 1, "the holder of an anchor is no slip");
    assert_eq!(
        places(&found[0]),
        ["apps/web.yaml:12", "b.yaml:3", "a.yaml:5"]
    );

    project
        .world
        .write("b.yaml", "# moved\nother: 1\nweb:\n  usr: d\n");
    let found = warnings(project);
    assert_eq!(places(&found[0])[1], "b.yaml:4");
    for label in &found[0].labels {
        assert_eq!(label.span.excerpt.trim(), "usr:", "no value is shown");
    }
    for world in [project.world.clone(), project.world.without_cache()] {
        let (_, again) = render(&Compiler::new(world, options()), &["dev"]).unwrap();
        assert_eq!(again, found);
    }
}

#[test]
fn a_kustomizations_chart_is_checked_too() {
    let project = &mut project("db: {user: app}", "{{ .Values.db.user }}");
    let file =
        "helmGlobals: {chartHome: .}\nhelmCharts:\n- name: c\n  valuesInline:\n    db: {usr: a}\n";
    project.world.write("kustomization.yaml", file);
    project.write_release("web", &kustomization("path: ."));
    assert_eq!(places(&warnings(project)[0])[0], "kustomization.yaml:5");
}

#[test]
fn a_relative_field_excuses_only_a_key_of_the_mapping_that_was_handed_on() {
    let actions = "{{ .Values.web.port }}{{ with .Values.web.scaler }}{{ .replicas }}{{ end }}\
        {{ if false }}{{ $v := .Values }}{{ $v.host }}{{ with .Values }}{{ .zone }}{{ end }}{{ end }}";
    let project = &mut project("web: {port: 1}", actions);
    assert_eq!(
        unused(project, "web: {replicas: 3}, host: a, zone: b"),
        "web.replicas"
    );
}

#[test]
fn a_key_that_a_template_makes_from_a_secret_is_not_named() {
    let project = &mut project("", "");
    project.world.set_secret("a", "classified");
    let values = "\"{{ secrets.a | reverse }}\": 1, plain: 1";
    project.write_release("web", &helm_chart("web", "name: ./c", values));
    let shown = format!("{:?}", warnings(project));
    assert!(
        shown.contains("`plain`") && !shown.contains("deifissalc"),
        "{shown}"
    );
    assert_eq!(warnings(project).len(), 2);
}

#[test]
fn a_key_in_a_branch_of_a_text_for_tpl_is_no_slip() {
    let branch = "{{ if .Values.tls }}{{ .Values.cert }}{{ .Values.db.ca }}{{ end }}";
    let given = "db: {ca: a, other: b}, cert: c";
    let written = format!("{given}, config: '{{% raw %}}{branch}{{% endraw %}}'");
    for (default, file, values) in [
        ("", "", &*written),
        (branch, "", given),
        ("", branch, given),
    ] {
        let defaults = format!("tls: false\ndb: {{user: a}}\nconfig: '{default}'");
        let actions =
            "{{ .Values.db.user }}{{ tpl .Values.config . }}{{ tpl (.Files.Get \"f\") . }}";
        let project = &mut project(&defaults, actions);
        project.world.write("c/f", file);
        assert_eq!(unused(project, values), "db.other", "{values}");
    }
}
