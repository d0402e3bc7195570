//! Which queries an edit runs again, as salsa's own events tell it.

use nyl_compiler::testing::ObservedCompiler;

use crate::project::{
    CHART_YAML, CONTROL, Project, chart_template, config_map, helm_chart, options, render,
    serve_chart,
};

/// The queries that do a render's real work, from loading a chart to assembling the tree.
const COSTLY: [&str; 4] = [
    "load_chart",
    "read_manifests",
    "compute_bundle",
    "compute_tree",
];

/// Returns a rendered project in which `web` reads `values.color`, `api` reads `values.size` and a secret, `db` renders
/// a local chart, and `queue` renders a remote one.
fn rendered_project() -> Project {
    let mut project = Project::new();
    project.world.set_secret("token", "first");
    project.world.write("chart/Chart.yaml", CHART_YAML);
    project
        .world
        .write("chart/templates/note.yaml", chart_template("local"));
    project.write_release("web", &config_map("c", "a: '{{ values.color }}'"));
    project.write_release(
        "api",
        &config_map("c", "a: '{{ values.size }}', b: '{{ secrets.token }}'"),
    );
    project.write_release("db", &helm_chart("db", "name: ./chart", "text: a"));
    let remote = serve_chart(&project.world, "1.0.0", "remote");
    project.write_release("queue", &helm_chart("queue", &remote, "text: a"));
    assert_eq!(costly_runs(&mut project), [2, 4, 4, 1]);
    project
}

/// Renders, and returns how often each of [`COSTLY`] ran.
fn costly_runs(project: &mut Project) -> [usize; 4] {
    project.render().unwrap();
    count_costly(&project.observed)
}

fn count_costly(observed: &ObservedCompiler) -> [usize; 4] {
    let executed = observed.take_executed();
    COSTLY.map(|query| executed.iter().filter(|name| *name == query).count())
}

#[test]
fn without_an_edit_only_the_queries_that_look_outside_run() {
    let mut project = rendered_project();
    project.render().unwrap();
    let mut executed = project.observed.take_executed();
    executed.sort();
    executed.dedup();
    assert_eq!(
        executed,
        [
            "file",
            "folder",
            "listing",
            "relevance",
            "secrets",
            "source"
        ]
    );
}

#[test]
fn a_file_without_a_target_is_rendered_without_a_search_of_the_project() {
    let project = Project::new();
    project.world.write("plain.yaml", config_map("c", "a: b"));
    project.observed.compiler.file("plain.yaml", None).unwrap();
    let executed = project.observed.take_executed();
    assert!(executed.iter().any(|name| name == "read_manifests"));
    assert!(!executed.iter().any(|name| name == "checked_targets"));
}

#[test]
fn a_comment_in_a_control_file_runs_nothing_costly() {
    let mut project = rendered_project();
    project
        .world
        .write("gitops.yaml", format!("# A comment.\n{CONTROL}"));
    assert_eq!(costly_runs(&mut project), [0; 4]);
}

#[test]
fn a_value_runs_only_the_release_that_reads_it() {
    let mut project = rendered_project();
    project.world.write(
        "gitops.yaml",
        CONTROL.replace("size: 1", "size: 1, unread: x"),
    );
    assert_eq!(costly_runs(&mut project), [0, 0, 0, 1]);
    project
        .world
        .write("gitops.yaml", CONTROL.replace("red", "green"));
    assert_eq!(costly_runs(&mut project), [0, 1, 1, 1]);
    assert_eq!(project.computed_releases(), ["apps/web.yaml"]);
}

#[test]
fn a_secret_runs_only_the_release_that_reads_it() {
    let mut project = rendered_project();
    project.world.set_secret("unread", "x");
    assert_eq!(costly_runs(&mut project), [0; 4]);
    project.world.set_secret("token", "second");
    assert_eq!(costly_runs(&mut project), [0, 1, 1, 1]);
    assert_eq!(project.computed_releases(), ["apps/api.yaml"]);
}

#[test]
fn new_values_for_a_chart_do_not_load_or_parse_it_again() {
    let mut project = rendered_project();
    project.write_release("db", &helm_chart("db", "name: ./chart", "text: b"));
    assert_eq!(costly_runs(&mut project), [0, 1, 1, 1]);
    assert_eq!(
        project.object("apps/db/configmap/db.yaml")["data"]["text"],
        "local-b"
    );
}

#[test]
fn a_changed_chart_runs_no_template_and_no_other_release() {
    let mut project = rendered_project();
    project
        .world
        .write("chart/templates/note.yaml", chart_template("edited"));
    assert_eq!(costly_runs(&mut project), [1, 0, 1, 1]);
    assert_eq!(project.computed_releases(), ["apps/db.yaml"]);
    serve_chart(&project.world, "1.0.0", "pushed again");
    assert_eq!(costly_runs(&mut project), [1, 0, 1, 1]);
    assert_eq!(project.computed_releases(), ["apps/queue.yaml"]);
}

#[test]
fn another_process_computes_only_what_the_cache_lacks() {
    let project = rendered_project();
    let runs_in_new_process = || {
        let observed = ObservedCompiler::new(&project.world, options());
        render(&observed.compiler, &["dev"]).unwrap();
        count_costly(&observed)
    };
    assert_eq!(runs_in_new_process(), [0; 4]);
    project.write_release("web", &config_map("c", "a: edited"));
    assert_eq!(runs_in_new_process(), [0, 1, 1, 1]);
}

#[test]
fn a_missing_key_and_every_way_of_reading_a_whole_map_are_dependencies() {
    for read in [
        "values.later | default(0)",
        "values | length",
        "values | tojson | sha256",
        "'later' in values",
        "values | list | last",
    ] {
        let mut project = Project::new();
        project.write_release(
            "web",
            &config_map("c", &format!("read: \"{{{{ {read} }}}}\"")),
        );
        let before = project.object("apps/web/configmap/c.yaml");
        project.world.write(
            "gitops.yaml",
            CONTROL.replace("size: 1", "size: 1, later: 2, zz: 3"),
        );
        // A new compiler has only the stored trace to go by.
        project.observed = ObservedCompiler::new(&project.world, options());
        assert_ne!(
            project.object("apps/web/configmap/c.yaml"),
            before,
            "{read}"
        );
    }
}
