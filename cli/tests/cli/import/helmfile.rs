use super::*;
use crate::sandbox::files;

fn import(sandbox: &Sandbox, helmfile: &str) -> Run {
    sandbox.write("helmfile.yaml.gotmpl", helmfile);
    sandbox.nyl(&["import", "helmfile"])
}

#[track_caller]
fn assert_agrees(sandbox: &Sandbox, environment: &str) {
    let mut helmfile = sandbox.command("helmfile");
    let printed = Run::of(helmfile.args(["-e", environment, "template", "--skip-deps"])).succeeds();
    let mut objects = rendered(sandbox, &format!("/{environment}/"));
    objects.retain(|it| it["apiVersion"] != "argoproj.io/v1alpha1");
    assert!(!objects.is_empty());
    assert_eq!(objects, objects_in(&printed.stdout), "{environment}");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn each_environment_has_the_objects_of_helmfile_template() {
    let sandbox = project();
    sandbox.write("environments.yaml", "environments:\n  dev: {values: [{size: 1, tag: '1.10', db: {enabled: false}}]}\n  prod: {values: [{size: 3, tag: '2', db: {enabled: true}}]}\n");
    sandbox
        .write("v/dev.yaml", "env: dev\nearly: file\nown: {a: null}\n")
        .write("v/prod.yaml", "env: prod\nearly: file\n");
    sandbox.write(
        "v/shared.yaml.gotmpl",
        "# A comment\nflag: yes\nfor: {{ .Release.Name }} in {{ .Environment.Name }}\nenv: none\n",
    );
    sandbox.write(
        "v/read.yaml.gotmpl",
        "script: |-\n{{ readFile \"run.sh\" | indent 2 }}\n",
    );
    sandbox.write("v/run.sh", "echo {{ x }}\n");
    sandbox.write("sub/helmfile.yaml", "environments: {dev: {}, prod: {}}\n---\nreleases: [{name: web, namespace: two, chart: ../chart, values: [../v/dev.yaml]}]\n");
    let helmfile = r#"bases: [environments.yaml]
---
helmfiles: [sub/helmfile.yaml]
templates:
  usual: {chart: ./chart, namespace: one, missingFileHandler: Warn}
releases:
- name: web
  inherit: [{template: usual}]
  labels: {team: a}
  needs: [base]
  values:
  - {early: inline, kept: inline}
  - v/shared.yaml.gotmpl
  - v/{{ .Environment.Name }}.yaml
  - v/missing.yaml
  - v/read.yaml.gotmpl
  - {size: {{ .Values.size }}, tag: {{ .Values.tag | quote }}, text: '{{ "{% raw %}" }}'}
  set:
  - {name: 'a\.b.c', value: 'x,y'}
  - {name: list, values: [1, two]}
  - {name: file, file: v/run.sh}
  setString: [{name: s, value: 1}]
- {name: base, inherit: [{template: usual}], createNamespace: false}
- {name: db, inherit: [{template: usual}], condition: db.enabled}
- {name: gone, inherit: [{template: usual}], installed: false}
"#;
    import(&sandbox, helmfile)
        .succeeds()
        .says("imported 7 releases");
    assert_agrees(&sandbox, "dev");
    assert_agrees(&sandbox, "prod");
    let web = sandbox.read("applications/common/one-web.yaml");
    assert!(
        web.contains("/v/{{ target.metadata.name }}.yaml")
            && web.contains(r#"read_file("/v/run.sh")"#),
        "{web}"
    );
    assert!(
        sandbox
            .read("values/dev/shared.yaml")
            .starts_with("# A comment")
    );
    let application = &rendered(&sandbox, "/argocd/one-web.yaml")[0];
    assert_eq!(
        application["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"],
        "1"
    );
    assert_eq!(application["metadata"]["labels"], json!({"team": "a"}));
}

#[test]
#[ignore = "needs helm, helmfile and kustomize"]
fn patches_and_folders_that_are_no_charts_are_carried_over() {
    let sandbox = project();
    let patch =
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, namespace: web}, data: {a: b}}";
    sandbox.write("patch.yaml", patch.replace("a: b", "c: d"));
    sandbox.write(
        "k/kustomization.yaml",
        "configMapGenerator: [{name: made}]\ngeneratorOptions: {disableNameSuffixHash: true}",
    );
    let json = "{target: {version: v1, kind: ConfigMap, name: web}, patch: [{op: remove, path: /data/values}]}";
    let helmfile = format!(
        "releases:\n- {{name: web, namespace: web, chart: ./chart, strategicMergePatches: [{patch}, patch.yaml], jsonPatches: [{json} ] }}\n\
         - {{name: k, namespace: k, chart: ./k}}\n- {{name: plain, namespace: plain, chart: ./plain}}\n"
    );
    sandbox.write("helmfile.yaml", helmfile);
    sandbox.nyl(&["import", "helmfile"]).succeeds();
    assert_eq!(
        names(&rendered(&sandbox, "/default/helmfile/")),
        ["made", "settings", "web"]
    );
    assert_eq!(
        rendered(&sandbox, "/helmfile/web/")[0]["data"],
        json!({"a": "b", "c": "d"})
    );
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_variable_is_read_and_never_written() {
    let mut sandbox = project();
    sandbox.env.insert("PASSWORD".into(), "hunter2".into());
    sandbox.write(
        "v.yaml.gotmpl",
        "url: db://me:{{ requiredEnv \"PASSWORD\" }}@host\n",
    );
    let helmfile = r#"releases:
- {name: inline, namespace: a, chart: ./chart, values: [{p: {{ env "PASSWORD" | quote }} }, v.yaml.gotmpl]}
- {name: encoded, namespace: b, chart: ./chart, set: [{name: p, value: {{ env "PASSWORD" | b64enc }} }]}
"#;
    let run = import(&sandbox, helmfile)
        .fails("NYL-IMPORT-LOSS")
        .never_says("hunter2");
    run.says("env.NYL_PASSWORD")
        .says("`encoded` of `default` is not imported");
    assert!(
        files(&sandbox.project)
            .values()
            .all(|text| !text.contains("hunter2") && !text.contains("aHVudGVy"))
    );
    sandbox.env.insert("NYL_PASSWORD".into(), "123".into());
    let values = values_of(&sandbox, "/helmfile/inline/");
    assert_eq!([&values["p"], &values["url"]], ["123", "db://me:123@host"]);
}

#[test]
#[ignore = "needs helm and helmfile"]
fn what_cannot_be_carried_over_is_listed_with_its_line() {
    let cases = [
        ("atomic: true", true),
        ("hooks: [{events: [presync], command: 'true'}]", true),
        ("values: [{a: {{ env \"UNSET\" | default 1 }} }]", true),
        ("postRenderer: ./x", false),
        ("forceNamespace: x", false),
        ("values: [{a: 'ref+echo://x'}]", false),
        ("values: [missing.yaml.gotmpl]", false),
    ];
    for (field, is_written) in cases {
        let sandbox = project();
        let helmfile = format!(
            "releases:\n- name: good\n  chart: ./chart\n- name: web\n  chart: ./chart\n  {field}\n"
        );
        import(&sandbox, &helmfile)
            .fails("NYL-IMPORT-LOSS")
            .says("helmfile.yaml.gotmpl:6");
        assert_eq!(
            rendered(&sandbox, "/helmfile/").len(),
            1 + usize::from(is_written),
            "{field}"
        );
    }
    let command = "releases:\n- {name: a, chart: ./chart, values: [{a: {{ exec \"echo\" (list \"x\") }} }]}\n";
    import(&project(), command)
        .fails("NYL-IMPORT-LOSS")
        .says("runs a command")
        .says("helmfile.yaml.gotmpl:2");
    import(&project(), "releases: {{ .Nope }}").fails("NYL-IMPORT-HELMFILE");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn no_hook_is_run_wherever_it_is_declared() {
    let sandbox = project();
    let ran = sandbox.root().join("ran");
    let hooks = format!("hooks: [{{events: [prepare, cleanup], command: touch, args: [{ran:?}]}}]");
    sandbox.write("base.yaml", &hooks);
    let nested =
        format!("releases:\n- name: nested\n  chart: ../chart\n  values: [../v.yaml]\n  {hooks}\n");
    sandbox
        .write("sub/helmfile.yaml", nested)
        .write("v.yaml", "a: b\n");
    let helmfile = "bases: [base.yaml]\n---\nhelmfiles: [sub/helmfile.yaml]\n\
                    releases: [{name: web, chart: ./chart, values: [{events: [cleanup]}]}]\n";
    import(&sandbox, helmfile)
        .fails("NYL-IMPORT-LOSS")
        .says("sub/helmfile.yaml:5")
        .says("imported 2 releases");
    assert!(!ran.exists());
    assert_eq!(values_of(&sandbox, "/helmfile/nested/")["a"], "b");
    assert_eq!(
        values_of(&sandbox, "/helmfile/web/")["events"],
        json!(["cleanup"])
    );
}

#[test]
#[ignore = "needs helm and helmfile"]
fn no_command_runs_in_a_file_that_an_address_or_a_link_leads_to() {
    let mut sandbox = project();
    let ran = sandbox.root().join("ran");
    let far = sandbox.root().join("far").display().to_string();
    let command = format!("# {{{{ exec \"touch\" (list {ran:?}) }}}}\n");
    let hook = format!("hooks: [{{events: [prepare], command: touch, args: [{ran:?}]}}]\n");
    let good = "releases: [{name: web, chart: ./chart}]\n";
    sandbox.env.insert("FAR".into(), far.clone());
    sandbox
        .write(
            "../far/h.yaml.gotmpl",
            format!("{command}{hook}releases: [{{name: a, chart: x/y}}]\n"),
        )
        .write("../far/v.yaml.gotmpl", format!("{command}a: b\n"))
        .write(
            "plain.yaml",
            format!("---\r\nhelmfiles:\r\n- path: {far}/h.yaml.gotmpl\r\n"),
        )
        .write(
            "sub/h.yaml",
            format!("{hook}releases: [{{name: a, chart: ../chart}}]\n"),
        );
    for arguments in [
        &["init", "-q", "-b", "main"][..],
        &["add", "."],
        &["commit", "-qm", "Add"],
    ] {
        Run::of(sandbox.command("git").current_dir(&far).args(arguments)).succeeds();
    }
    for head in [
        format!("helmfiles: [{far}/h.yaml.gotmpl]"),
        format!("helmfiles: ['{far}/h*']"),
        format!("helmfiles: ['git::file://{far}@h.yaml.gotmpl?ref=main']"),
        format!("bases: [{far}/h.yaml.gotmpl]"),
        format!("environments: {{default: {{values: [{far}/v.yaml.gotmpl]}}}}"),
        format!("helmfiles: [{{path: sub/h.yaml, values: [{far}/v.yaml.gotmpl]}}]"),
        "helmfiles: [plain.yaml]".into(),
        "{{ $far := env \"FAR\" }}\nhelmfiles:\n- path: {{ print $far \"/h.yaml.gotmpl\" | quote }}".into(),
        format!("values: [{{far: {far}}}]\n---\nbases:\n- '{{{{ .Values.far }}}}/h.yaml.gotmpl'"),
        "environments:\n  default:\n    values: ['{{ env \"FAR\" }}/v.yaml.gotmpl']".into(),
    ] {
        let run = import(&sandbox, &format!("{head}\n---\n{good}"));
        assert!(!ran.exists(), "{head}");
        run.exits(1).says("by a URL or an absolute path");
    }
    for read in [
        &*format!("readFile \"{far}/h.yaml.gotmpl\""),
        &format!("\"{far}/h.yaml.gotmpl\" | readFile"),
        r#"readFile (printf "%s/h.yaml.gotmpl" (env "FAR"))"#,
        r#"list (env "FAR") "h.yaml.gotmpl" | join "/" | readFile"#,
    ] {
        let run = import(
            &sandbox,
            &format!("{{{{ tpl ({read}) . | quote | print \"# \" }}}}\n{good}"),
        );
        assert!(!ran.exists(), "{read}");
        run.exits(1).says("far/h.yaml.gotmpl");
    }
    for (link, target) in [("out", far.as_str()), ("in", "sub")] {
        std::os::unix::fs::symlink(target, sandbox.path(link)).unwrap();
        import(&sandbox, &format!("helmfiles: ['{link}/h*']\n{good}")).exits(1);
        assert!(!ran.exists(), "{link}");
    }
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_computed_path_still_reads_a_file_of_the_repository() {
    let sandbox = project();
    let absolute = sandbox.path("").canonicalize().unwrap();
    sandbox.write("web.txt", "found").write(
        "v.yaml.gotmpl",
        "later: {{ readFile (print .Release.Name \".txt\") }}\n",
    );
    let helmfile = format!(
        "releases:\n- name: web\n  namespace: web\n  chart: ./chart\n  values:\n  - v.yaml.gotmpl\n  \
         - near: {{{{ \"web.txt\" | readFile }}}}\n    far: {{{{ readFile (print {absolute:?} \"/web.txt\") }}}}\n"
    );
    import(&sandbox, &helmfile);
    let values = values_of(&sandbox, "/helmfile/web/");
    for key in ["later", "near", "far"] {
        assert_eq!(values[key], "found", "{key}");
    }
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_part_that_names_other_files_is_rendered_once_and_as_it_is_written() {
    let sandbox = project();
    sandbox.write(
        "sub.yaml",
        "releases: [{name: sub, namespace: sub, chart: ./chart}]\n",
    );
    let helmfile = "values: [{count: 0}]\r\n---\r\n{{- $_ := set .Values \"count\" (add1 .Values.count) }}\r\n\
        {{ define \"name\" }}sub{{ end }}\r\nhelmfiles: ['{{ template \"name\" }}.yaml']\r\n\
        releases:\r\n- name: web\r\n  namespace: web\r\n  chart: ./chart\r\n  values:\r\n  \
        - {count: {{ .Values.count }}, quoted: {{ `a\\b` | quote }}, tick: '``'}";
    import(&sandbox, helmfile).succeeds();
    let values = values_of(&sandbox, "/helmfile/web/");
    assert_eq!(
        json!([values["count"], values["quoted"], values["tick"]]),
        json!([1, "a\\b", "``"])
    );
}

#[test]
#[ignore = "needs helm and helmfile"]
fn nothing_from_outside_git_is_written_and_no_command_is_run() {
    let mut sandbox = project();
    let ran = sandbox.root().join("ran");
    let far = sandbox.root().join("far.txt");
    let command = format!("{{{{ exec \"touch\" (list {ran:?}) }}}}");
    sandbox.env.insert("AWS_SECRET".into(), "hunter2".into());
    sandbox
        .write(".gitignore", "local.*\n")
        .write("local.txt", "hunter2")
        .write("local.yaml", "a: hunter2\nreleases: []\n")
        .write("../far.txt", "hunter2")
        .write("lib/command.txt", &command)
        .write("lib/variable.txt", "{{ requiredEnv \"AWS_SECRET\" }}");
    let reads = [
        r#"readFile "local.txt""#,
        r#"isFile "local.txt""#,
        r#"readFile (print "local" ".txt")"#,
        r#"readFile "../far.txt""#,
        &format!("readFile {far:?}"),
        r#"tpl (readFile "lib/command.txt") ."#,
        r#"tpl (readFile (print "lib/command" ".txt")) ."#,
        r#"tpl (readFile (print "lib/variable" ".txt")) ."#,
    ];
    let mut releases = String::from("releases:\n- {name: good, chart: ./chart}\n");
    for (index, read) in reads.iter().enumerate() {
        sandbox.write(
            &format!("{index}.yaml.gotmpl"),
            format!("a: x{{{{ {read} }}}}\n"),
        );
        releases +=
            &format!("- {{name: r{index}, chart: ./chart, values: [{index}.yaml.gotmpl]}}\n");
    }
    let good = "---\nreleases: [{name: web, chart: ./chart, values: [{a: {{ .Values | get \"a\" 1 }} }]}]\n";
    let hook = format!("hooks: [{{events: [prepare], command: touch, args: [{ran:?}]}}]\n");
    sandbox.write(
        "../hooked.yaml",
        hook + "releases: [{name: a, chart: x/y}]\n",
    );
    for head in [
        "environments: {default: {values: [local.yaml]}}\n",
        "environments: {default: {values: [local.yaml], missingFileHandler: Warn}}\n",
        "missingFileHandler: Warn\nhelmfiles: [../hooked.yaml]\n",
        &format!("# {command}\n"),
    ] {
        import(&sandbox, &format!("{head}{good}"))
            .exits(1)
            .says("the environment `default` is not imported")
            .never_says("hunter2");
    }
    import(&sandbox, &releases)
        .exits(1)
        .says("imported 2 of 9")
        .says("local.txt is ignored by Git")
        .says("lib/command.txt:1")
        .says("env.NYL_AWS_SECRET")
        .never_says("hunter2");
    assert!(!ran.exists());
    let mut holders = files(&sandbox.project);
    holders.retain(|path, text| text.contains("hunter2") && !path.starts_with("local."));
    assert!(holders.is_empty(), "{holders:?}");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_values_file_still_overrides_earlier_inline_values_after_an_edit() {
    let sandbox = project();
    sandbox.write("a.yaml", "a: file\n");
    let helmfile = "releases:\n- {name: web, namespace: web, chart: ./chart, missingFileHandler: Warn,\n   \
                    values: [{a: 'no', b: '1.10', c: 1}, a.yaml, later.yaml]}\n";
    import(&sandbox, helmfile).succeeds();
    sandbox
        .write("a.yaml", "c: 2\n")
        .write("later.yaml", "b: 3\n");
    assert_agrees(&sandbox, "default");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_chart_for_all_releases_takes_the_place_of_their_own() {
    let sandbox = project();
    let helmfile = "chart: ./chart\nreleases: [{name: web, namespace: web, chart: ./plain}]\n";
    import(&sandbox, helmfile).succeeds();
    assert_agrees(&sandbox, "default");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn a_broken_template_costs_only_its_own_release() {
    let sandbox = project();
    sandbox.write("good.yaml.gotmpl", "name: {{ .Release.Name }}\n");
    sandbox.write("bad.yaml.gotmpl", "name: {{ .Nope }}\n");
    let release = |name: &str, file: &str| {
        format!("- {{name: {name}, chart: ./chart, values: [{file}.yaml.gotmpl]}}\n")
    };
    let releases = [
        release("a", "good"),
        release("b", "bad"),
        release("c", "good"),
    ];
    import(&sandbox, &format!("releases:\n{}", releases.concat()))
        .fails("NYL-IMPORT-HELMFILE")
        .says("bad.yaml.gotmpl:1")
        .says("imported 2 of 3");
    assert_eq!(values_of(&sandbox, "/helmfile/c/")["name"], "c");
}

#[test]
#[ignore = "needs helm and helmfile"]
fn files_and_contexts_for_different_clusters_become_targets() {
    let sandbox = project();
    let release = |more: &str| {
        format!("releases: [{{name: web, namespace: web, chart: ../chart, {more}}}]\n")
    };
    sandbox.write("clusters/eu.yaml", release("values: [{at: eu}]"));
    sandbox.write("clusters/all.yaml", "helmfiles: [../nested/us.yaml]\n");
    sandbox.write("nested/us.yaml", release("values: [{at: us}]"));
    sandbox.nyl(&["import", "helmfile", "clusters"]).succeeds();
    sandbox.write(
        "later/asia.yaml",
        release("kubeContext: far, values: [{at: asia}]"),
    );
    sandbox
        .nyl(&["import", "helmfile", "later/asia.yaml"])
        .succeeds();
    for (target, group) in [("eu", "common"), ("us", "common"), ("asia", "asia")] {
        assert_eq!(
            values_of(&sandbox, &format!("/{target}/{group}/"))["at"],
            target
        );
    }
    assert_eq!(rendered(&sandbox, "/configmap/").len(), 3);
    assert!(
        sandbox
            .read("config/clusters/asia.yaml")
            .contains("context: far")
    );
}

#[test]
#[ignore = "needs helm and helmfile"]
fn remote_charts_keep_their_address_and_their_locked_version() {
    let sandbox = project();
    let lock = "version: 1.0.0\ndependencies: [{name: a, repository: 'http://127.0.0.1:1/charts', version: 1.2.3}]\n";
    sandbox.write("helmfile.lock", lock);
    sandbox.write(
        "helmfile.yaml",
        "repositories:\n- {name: web, url: 'http://127.0.0.1:1/charts', username: me, password: hunter2}\n\
         releases:\n- {name: a, chart: web/a, version: ^1}\n\
         - {name: b, chart: 'oci://127.0.0.1:1/b', version: 1.0.0}\n- {name: c, chart: 'http://127.0.0.1:1/c-1.tgz'}\n",
    );
    sandbox
        .nyl(&["import", "helmfile", "--offline"])
        .succeeds()
        .says("the login")
        .never_says("hunter2");
    let chart = |name: &str| {
        objects_in(&sandbox.read(&format!("applications/helmfile/{name}.yaml")))[1]["spec"]["chart"]
            .clone()
    };
    assert_eq!(
        chart("a"),
        json!({"repository": "http://127.0.0.1:1/charts", "name": "a", "version": "1.2.3"})
    );
    assert_eq!(
        chart("b"),
        json!({"repository": "oci://127.0.0.1:1/b", "version": "1.0.0"})
    );
    assert_eq!(
        chart("c"),
        json!({"repository": "http://127.0.0.1:1/c-1.tgz"})
    );
}

#[test]
fn without_helmfile_the_import_says_so() {
    let mut sandbox = project();
    sandbox.env.insert("PATH".into(), "/nonexistent".into());
    import(&sandbox, "releases: []").fails("NYL-IMPORT-NO-HELMFILE");
}
