//! A compiler gives up what the project no longer uses.

use crate::project::{CHART_YAML, Project, chart_template, helm_chart, render, serve_chart};

#[test]
fn old_versions_of_a_chart_are_given_up() {
    let mut project = Project::new();
    for patch in 0..100 {
        let version = format!("1.0.{patch}");
        let chart = serve_chart(&project.world, &version, &version);
        project.write_release("web", &helm_chart("web", &chart, "text: a"));
        assert_eq!(
            project.object("apps/web/configmap/web.yaml")["data"]["text"],
            format!("{version}-a")
        );
    }
    // The bound is 32, and it is applied before a render adds one more.
    let held = project.world.sources_in_memory();
    assert!((1..=33).contains(&held), "{held} versions are in memory");
}

#[test]
fn a_project_with_more_charts_than_the_bound_loads_none_again_for_an_unrelated_edit() {
    let mut project = Project::new();
    for patch in 0..40 {
        let name = format!("app{patch}");
        let chart = serve_chart(&project.world, &format!("1.0.{patch}"), &name);
        project.write_release(&name, &helm_chart(&name, &chart, "text: a"));
    }
    project.render().unwrap();
    project.write_release("plain", "");
    project.render().unwrap();
    let executed = project.observed.take_executed();
    for query in ["source_files", "load_chart", "shared_output"] {
        assert!(!executed.iter().any(|name| name == query), "{query} ran");
    }
    assert_eq!(project.computed_releases(), ["apps/plain.yaml"]);
}

#[test]
fn a_first_render_frees_large_charts_and_an_edit_reads_them_again() {
    const CHARTS: usize = 6;
    let mut project = Project::new();
    let write_releases = |project: &Project, values: &str| {
        for chart in 0..CHARTS {
            let name = format!("app{chart}");
            let place = format!("name: ./chart{chart}");
            project.write_release(&name, &helm_chart(&name, &place, values));
        }
    };
    let path = |chart: usize, name: &str| format!("chart{chart}/{name}");
    for chart in 0..CHARTS {
        let world = &project.world;
        world.write(&path(chart, "Chart.yaml"), CHART_YAML);
        world.write(&path(chart, "templates/a.yaml"), chart_template("large"));
        world.write(&path(chart, "README.md"), vec![b'x'; 3 << 20]);
    }
    write_releases(&project, "text: a");
    render(&project.observed.compiler, &["dev"]).unwrap();

    let mut held = 0;
    for chart in 0..CHARTS {
        let readme = project.world.remove(&path(chart, "README.md")).unwrap();
        held += usize::from(std::sync::Arc::strong_count(&readme) > 1);
        project.world.write(&path(chart, "README.md"), readme);
    }
    assert_eq!(held, 2, "the latest, and one within the budget");

    write_releases(&project, "text: b");
    let (files, _) = project.render().unwrap();
    let edited = files.values().filter(|text| text.contains("large-b"));
    assert_eq!(edited.count(), CHARTS);
}
