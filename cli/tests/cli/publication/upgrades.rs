//! What the report says when a chart's version changes.

use serde_json::json;

use super::Site;
use crate::sandbox::release;

const CHART: &str = "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {name: db, namespace: db}\n\
    spec:\n  chart: {name: ./chart}\n  values: {user: me, size: 9, pool: {old: 1, kept: 1} }\n";
const TEMPLATE: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: db}\n\
    data: {a: '{{ .Values.user }} {{ .Values.size }} {{ .Values.tag }} {{ .Values.pool.old }} {{ .Values.pool.kept }}'}\n\
    {{ if .Values.metrics }}# {{ .Values.port }}{{ end }}\n\
    ---\napiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {word: {{ .Values.word }} }\n";

#[test]
fn a_new_version_lists_the_values_that_it_drops_and_the_defaults_that_matter() {
    let site = Site::new();
    site.write("apps/db.yaml", release("db", CHART))
        .write(
            "chart/Chart.yaml",
            "apiVersion: v2\nname: db\nversion: 1.0.0\n",
        )
        .write(
            "chart/values.yaml",
            "user: a\nsize: 1\ntag: v1\nport: 1\nword: first-word\n",
        )
        .write("chart/templates/all.yaml", TEMPLATE)
        .commit("Add a chart");
    site.publish(&[]).succeeds();
    site.write(
        "chart/values.yaml",
        "user: a\nsize: 2\ntag: v2\nport: 2\nword: second-word\n",
    )
    .edit("chart/templates/all.yaml", ".Values.user", ".Values.login")
    .edit(
        "chart/templates/all.yaml",
        ".Values.pool.old",
        ".Values.pool.new",
    );
    assert_eq!(
        site.report("json", &[]).json()["comparison"]["upgrades"],
        json!([])
    );

    site.edit("chart/Chart.yaml", "1.0.0", "2.0.0");
    let expected = json!([{
        "release": "db/db", "chart": "db", "before": "1.0.0", "after": "2.0.0",
        "noLongerRead": ["pool.old", "user"],
        "changedDefaults": [
            {"name": "tag", "before": "v1", "after": "v2", "hidden": false},
            {"name": "word", "before": null, "after": null, "hidden": true},
        ],
        "notCompared": null, "appVersions": null,
    }]);
    for against in [&[][..], &["--against", "source", "--source-ref", "HEAD"]] {
        assert_eq!(
            site.report("json", against).json()["comparison"]["upgrades"],
            expected
        );
    }
    site.report("text", &[])
        .says("Chart db of db/db: 1.0.0 → 2.0.0\n  no longer reads your value pool.old\n")
        .never_says("-word");
    site.report("markdown", &[])
        .says("### Chart versions")
        .says("\n  - default `tag`: `\"v1\"` → `\"v2\"`\n");
}

#[test]
fn a_default_counts_if_it_is_needed_or_acts_only_with_another() {
    let site = Site::new();
    let template = "apiVersion: v1\nkind: Secret\nmetadata: {name: db, labels: {a: '{{ or .Values.x .Values.z }}'} }\n\
        data: {word: {{ .Values.word | b64enc }} }\n";
    site.write("apps/db.yaml", release("db", CHART))
        .write(
            "chart/Chart.yaml",
            "apiVersion: v2\nname: db\nversion: 1.0.0\nappVersion: '16'\n",
        )
        .write(
            "chart/values.yaml",
            "x: false\nz: false\nword: first-word\n",
        )
        .write("chart/templates/all.yaml", template)
        .commit("Add a chart");
    site.publish(&[]).succeeds();
    site.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 2.0.0\nappVersion: '17'\n",
    )
    .write("chart/values.yaml", "x: true\nz: true\nroot: second-word\n")
    .edit("chart/templates/all.yaml", ".Values.word", ".Values.root");
    site.report("text", &[])
        .says("  appVersion: 16 → 17\n  default root: changed, and may reach a Secret\n")
        .says("  default x: false → true\n  default z: false → true\n")
        .never_says("-word");
}
