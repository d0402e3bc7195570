//! Several targets in one command.

use serde_json::Value;

use super::{Site, URL};
use crate::sandbox::{config_map, release};

/// Returns a site that has, beside `dev`, the targets `t0` to `t{count - 1}`. The odd ones have the label `tier=odd`.
fn fleet(count: usize) -> Site {
    let site = Site::new();
    for number in 0..count {
        let tier = ["even", "odd"][number % 2];
        let target = format!(
            "apiVersion: k8s.gitops.nyl/v1
kind: Cluster
metadata: {{name: t{number}}}
spec:
  destination: {{server: 'https://kubernetes.default.svc'}}
  kubernetes: {{kubeVersion: 1.31.0, apiVersions: [v1]}}
---
apiVersion: k8s.gitops.nyl/v1
kind: DeploymentTarget
metadata: {{name: t{number}, labels: {{tier: {tier}, fleet: main}}}}
spec:
  values: {{color: red}}
  publication: {{repository: {{repoURL: {URL}}}, revision: deploy}}
"
        );
        site.write(&format!("config/t{number}.yaml"), target);
    }
    site.commit("Add a fleet");
    site
}

#[test]
fn labels_choose_targets_in_every_command_that_takes_several() {
    let site = fleet(4);
    site.write("nyl.toml", "[vendor]\nmode = 'preferred'\n")
        .commit("Vendor");
    for command in [
        &["render-tree", "--check"][..],
        &["publish-tree", "--dry-run"],
        &["diff-tree"],
        &["explain"],
        &["vendor"],
    ] {
        let with = |flags: &[&str]| site.nyl(&[command, flags].concat());
        for flags in [
            &["-l", "tier=odd,fleet=main"][..],
            &["-l", "tier=odd", "-l", "fleet=main"],
        ] {
            let run = with(flags).succeeds().never_says("t0").never_says("t2");
            if command != ["vendor"] {
                run.says("t1").says("t3");
            }
        }
        with(&["-l", "tier=od"]).fails("NYL-USAGE").says("tier=odd");
        with(&["-l", "tier=odd,tier=even"]).fails("NYL-USAGE");
        for wrong in [
            &["-l", "tier"][..],
            &["-l", "tier!=odd"],
            &["-l", ""],
            &["-l", "tier=odd", "--target", "t0"],
        ] {
            with(wrong).exits(2);
        }
    }
}

#[test]
fn a_diagnostic_appears_once_and_names_its_targets() {
    let site = fleet(4);
    for name in ["config/t1.yaml", "config/t3.yaml"] {
        site.edit(name, "color: red", "colour: red");
    }
    site.commit("Misspell");
    for command in [
        &["validate"][..],
        &["render-tree", "--check"],
        &["publish-tree", "--all-targets"],
        &["diff-tree", "--all-targets"],
    ] {
        let run = site.nyl(command).exits(1).says("in 2 of 5 targets: t1, t3");
        assert_eq!(run.stderr.matches("error[").count(), 1, "{run}");
    }
}

#[test]
fn a_review_shows_a_shared_change_once_and_the_odd_one_first() {
    let site = fleet(6);
    site.write(
        "apps/data.yaml",
        release(
            "data",
            "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: disk}\n",
        ),
    );
    site.commit("Add data");
    site.nyl(&["publish-tree", "--all-targets"]).succeeds();
    let diff = |more: &[&str]| {
        site.nyl(&[&["diff-tree", "--all-targets", "--progress", "off"], more].concat())
    };
    diff(&["--fail-on-diff"])
        .succeeds()
        .says("no changes on 7 targets");

    site.write("apps/data.yaml", release("data", &config_map("other", "")));
    site.edit("config/t4.yaml", "color: red", "color: blue");
    let outputs = [
        "--stats-output",
        "json:../report.json",
        "--stats-output",
        "markdown:../report.md",
        "--stats-patch",
    ];
    for against in [&[][..], &["--against", "source", "--source-ref", "HEAD"]] {
        let run = diff(&[&outputs, against, &["--fail-on-diff"]].concat()).exits(1);
        assert!(
            run.stdout
                .contains("+++ b/t4/apps/web/configmap/settings.yaml"),
            "{run}"
        );
        assert_eq!(run.stdout.matches("diff --git").count(), 7 * 2 + 1);
        let page = site.read("../report.md");
        for report in [&run.stderr, &page] {
            assert_eq!(
                report
                    .matches("1 added, 1 removed (on all 7 targets)")
                    .count(),
                1,
                "{report}"
            );
            let places = [
                "NYL-HAZARD-DATA",
                "1 changed (only on ",
                "1 added, 1 removed",
            ]
            .map(|it| report.find(it).unwrap());
            assert!(places.is_sorted(), "{report}");
        }
        let json: Value = serde_json::from_str(&site.read("../report.json")).unwrap();
        let own = site.nyl(
            &[
                &[
                    "diff-tree",
                    "--target",
                    "t4",
                    "-o",
                    "/dev/null",
                    "--stats-output",
                    "json:-",
                ],
                against,
            ]
            .concat(),
        );
        assert_eq!(json["targets"][5]["target"], "t4");
        assert_eq!(json["targets"][5]["comparison"], own.json()["comparison"]);
    }
    diff(&["--application", "web"])
        .succeeds()
        .says("changes on 1 of 7");
    diff(&["--application", "wbe"]).fails("NYL-USAGE");

    // One target's hazard stops the commit for all of them.
    site.commit("Lose the claim");
    let run = site
        .nyl(&["publish-tree", "--all-targets"])
        .fails("NYL-HAZARD-DATA");
    assert_eq!(run.stderr.matches("error[").count(), 1, "{run}");
    diff(&outputs).succeeds().says("changes on 7 of 7");

    let page = site.read("../report.md");
    let entries = page.split_once("```toml\n").unwrap().1;
    let entries = entries.split_once("```").unwrap().0;
    assert_eq!(entries.matches("[[accept]]").count(), 1, "{page}");
    site.write("nyl.toml", entries).commit("Accept it");
    site.nyl(&["publish-tree", "--all-targets"]).succeeds();
}

#[test]
fn a_value_that_each_target_has_of_its_own_hides_no_odd_change() {
    let site = fleet(8);
    let write = |version: &str, odd: &str| {
        let own = format!("{{name: '{version}-{{{{ target.metadata.name }}}}', a: {odd}}}");
        let objects = [("same", format!("{{v: {version}}}")), ("own", own)].map(|(name, data)| {
            format!(
                "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {data}\n"
            )
        });
        site.write("apps/data.yaml", release("data", &objects.concat()));
    };
    write("old", "kept");
    site.commit("Add data");
    site.nyl(&["publish-tree", "--all-targets"]).succeeds();
    write(
        "new",
        "{{ 'odd' if target.metadata.name == 't7' else 'kept' }}",
    );

    let markdown = ["--stats-output", "markdown:../report.md", "--stats-patch"];
    let run = site
        .nyl(&[&["diff-tree", "--all-targets"][..], &markdown].concat())
        .succeeds();
    let parts = [
        "1 changed (only on t7)\n",
        "1 changed (on all but t7), with values that differ among them\n",
        "1 changed (on all 9 targets)\n",
    ];
    assert!(
        parts.map(|it| run.stderr.find(it).unwrap()).is_sorted(),
        "{run}"
    );
    let page = site.read("../report.md");
    assert_eq!(page.matches("diff --git").count(), 3, "{page}");
    assert!(
        page.contains("# (only on `t7`)\ndiff --git a/t7/"),
        "{page}"
    );
}

#[test]
fn a_review_of_all_targets_names_one_that_has_left() {
    let site = fleet(2);
    site.nyl(&["publish-tree", "--all-targets"]).succeeds();
    std::fs::remove_file(site.path("config/t1.yaml")).unwrap();
    for against in [&[][..], &["--against", "source", "--source-ref", "HEAD"]] {
        let diff = |choice: &[&str]| site.nyl(&[&["diff-tree"], choice, against].concat());
        diff(&["--all-targets"])
            .succeeds()
            .says("NYL-TARGET-DEPARTED")
            .says("`t1`")
            .never_says("`t0`");
        diff(&["-l", "tier=even"]).succeeds().never_says("t1");
    }
}

#[test]
fn diagnostics_past_a_screenful_are_counted_and_none_is_lost() {
    let site = Site::new();
    let stray = |number| {
        format!(
            "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{number}, namespace: other}}\n"
        )
    };
    site.write(
        "apps/data.yaml",
        release("data", &String::from_iter((0..25).map(stray))),
    );
    let run = site
        .nyl(&["validate"])
        .exits(1)
        .says("15 more of NYL-")
        .says("25 errors");
    assert_eq!(run.stderr.matches("error[").count(), 10, "{run}");
    let run = site
        .nyl(&["validate", "--verbose"])
        .exits(1)
        .never_says("more of");
    assert_eq!(run.stderr.matches("error[").count(), 25, "{run}");
    let report = site
        .nyl(&["diff-tree", "-o", "/dev/null", "--stats-output", "json:-"])
        .exits(1)
        .json();
    assert_eq!(report["diagnostics"].as_array().unwrap().len(), 25);
}
