//! Files that fit the path of an optional values file, and that no target reads.

use nyl_compiler::testing::ObservedCompiler;
use nyl_diagnostic::codes;

use crate::project::{CHART_YAML, CONTROL, Project, config_map, options, render};

const BY_TARGET: &str = "{file: '/values/{{ target.metadata.name }}.yaml', optional: true}";

/// Returns a project with the targets `dev` and `prod`, whose Release `web` has these entries.
fn project(sources: &str) -> Project {
    let project = Project::new();
    let prod = CONTROL
        .split("---\n")
        .take(2)
        .collect::<Vec<_>>()
        .join("---\n");
    let prod = prod
        .replace("name: dev", "name: prod")
        .replace("red", "blue");
    project.world.write("prod.yaml", prod);
    project.world.write("chart/Chart.yaml", CHART_YAML);
    project
        .world
        .write("chart/templates/c.yaml", config_map("c", "a: b"));
    project.world.write("chart/values.yaml", "a: 0");
    project.write_release("web", &chart("web", sources));
    project
}

fn chart(name: &str, sources: &str) -> String {
    format!(
        "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {{name: c, namespace: {name}}}\n\
         spec:\n  chart: {{name: ./chart}}\n  valuesFrom: [{sources}]\n"
    )
}

/// Returns the files that are refused. They must be the same for one target and for all, and from the cache.
#[track_caller]
fn refused(project: &mut Project) -> Vec<String> {
    let stored = ObservedCompiler::new(&project.world, options());
    let verdicts = [
        project.render().err(),
        render(&stored.compiler, &["dev"]).err(),
        render(&stored.compiler, &["dev", "prod"]).err(),
        stored.compiler.file("apps/web.yaml", Some("dev")).err(),
    ];
    let [first, others @ ..] = verdicts.map(|problems| {
        let problems = problems.unwrap_or_default();
        assert!(
            problems.iter().all(|it| it.code == codes::VALUES_UNREAD),
            "{problems:?}"
        );
        Vec::from_iter(problems.iter().map(|it| it.subject().to_owned()))
    });
    assert!(
        others.iter().all(|other| *other == first),
        "{first:?} {others:?}"
    );
    first
}

#[test]
fn a_misspelt_file_is_refused_however_its_path_is_written() {
    for (path, meant, slip) in [
        (
            "'/values/{{ target.metadata.name }}.yaml'",
            "values/prod.yaml",
            "values/prdo.yaml",
        ),
        (
            "\"./v/{{values.color}}.yaml\"",
            "apps/v/blue.yaml",
            "apps/v/bleu.yml",
        ),
        (
            "../v/{{ cluster.metadata.name }}/values.yaml",
            "v/prod/values.yaml",
            "v/pord/values.yaml",
        ),
        (
            "/v/{{ release.metadata.name }}-{{ values.color }}.yaml",
            "v/web-blue.yaml",
            "v/wbe-blue.yaml",
        ),
        (
            "'{% set own = values.color %}{{ own }}.yaml'",
            "apps/blue.yaml",
            "apps/bleu.yaml",
        ),
    ] {
        let mut project = project(&format!("{{file: {path} , optional: true}}"));
        project.world.write(meant, "a: 1\n");
        assert_eq!(refused(&mut project), [""; 0], "{path}");
        project.world.write(slip, "a: 1\n");
        assert_eq!(refused(&mut project), [slip], "{path}");
        project.world.remove(slip);
        project.render().unwrap();
        assert_eq!(project.computed_releases(), [""; 0]);
    }
}

#[test]
fn an_entry_of_a_target_or_in_a_snippet_counts_too() {
    let mut of_snippet = project("{% include '/entry.j2' %}");
    of_snippet.world.write("entry.j2", BY_TARGET);
    let mut of_target = project("");
    let entry = format!("  valuesFrom: [{BY_TARGET}]\n  publication:");
    of_target
        .world
        .write("gitops.yaml", CONTROL.replace("  publication:", &entry));
    for project in [&mut of_snippet, &mut of_target] {
        project.world.write("values/dve.yaml", "a: 1\n");
        assert_eq!(refused(project), ["values/dve.yaml"]);
    }
}

#[test]
fn a_file_stays_while_anything_reads_it_or_it_is_accepted() {
    let mut project = project(&format!("{{file: /values/common.yaml}}, {BY_TARGET}"));
    for name in ["common", "prod", "large", ".hidden", "later"] {
        project
            .world
            .write(&format!("values/{name}.yaml"), "a: 1\n");
    }
    project
        .world
        .write("values/object.yaml", config_map("a", ""));
    let only_in_prod = chart("db", "{file: /values/large.yaml}");
    project.write_release(
        "db",
        &format!("{{% if values.color == 'blue' %}}\n{only_in_prod}{{% endif %}}\n"),
    );
    assert_eq!(refused(&mut project), ["values/later.yaml"]);
    let accept =
        "[[accept]]\ncode = 'NYL-VALUES-UNREAD'\nsubject = 'values/later.yaml'\nreason = 'soon'\n";
    project.world.write("nyl.toml", accept);
    assert_eq!(refused(&mut project), [""; 0]);
    assert_eq!(project.observed.compiler.validate().unwrap().1, []);

    project.world.remove("prod.yaml");
    assert_eq!(project.render().unwrap_err().len(), 2);
}

#[test]
fn a_file_stays_while_its_chart_is_switched_off_for_its_target() {
    let mut project = project("");
    let chart = chart("web", BY_TARGET);
    project.write_release(
        "web",
        &format!("{{% if values.color == 'red' %}}\n{chart}{{% endif %}}\n"),
    );
    project.world.write("values/prod.yaml", "a: 1\n");
    project.world.write("values/prdo.yaml", "a: 1\n");
    assert_eq!(refused(&mut project), ["values/prdo.yaml"]);
}

#[test]
fn an_entry_that_is_written_out_fits_no_other_file() {
    let mut project = project("");
    let lookalike = config_map("names", "a: '{{ values.color }}.yaml'");
    project.write_release(
        "web",
        &(chart("web", "{file: own.yaml, optional: true}") + &lookalike),
    );
    project.world.write("apps/notes.yaml", "a: 1\n");
    assert_eq!(refused(&mut project), [""; 0]);
}

#[test]
fn a_file_may_be_for_the_inline_target_of_a_unit() {
    let mut project = project(BY_TARGET);
    let unit = "apiVersion: units.gitops.nyl/v1\nkind: KubernetesPublication\nmetadata: {name: apps}\n\
                spec: {target: {inline: {}}}\n";
    project.world.write("unit.yaml", unit);
    project.world.write("values/pr-7-apps.yaml", "a: 1\n");
    project.world.write("values/prdo.yaml", "a: 1\n");
    assert_eq!(refused(&mut project), ["values/prdo.yaml"]);
}
