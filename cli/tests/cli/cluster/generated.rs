//! A diff and an apply keep the generated values that the cluster has.

use super::Live;

const TEMPLATE: &str = r#"{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {encoded: {{ $password | b64enc }}}
stringData: {plain: {{ randAlpha 20 }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings, namespace: {{ .Release.Namespace }}}
data:
  url: postgres://app:{{ $password }}@db
  token: {{ randAlpha 24 }}
  note: {{ .Values.note }}
"#;

#[test]
#[ignore = "needs kube-apiserver"]
fn no_cache_and_no_change_of_values_draws_a_password_anew() {
    let live = Live::new("drawn");
    live.sandbox
        .write(
            "chart/Chart.yaml",
            "apiVersion: v2\nname: c\nversion: 1.0.0\n",
        )
        .write("chart/templates/all.yaml", TEMPLATE);
    let with_note = |note: &str| {
        let spec = format!(
            "  namespace: drawn\nspec: {{chart: {{name: ./chart}}, values: {{note: {note} }} }}"
        );
        live.holding(&[super::object("k8s.nyl/v1", "HelmChart", "db", &spec)])
    };
    let values = || {
        [
            live.get("secret/login", ".data"),
            live.get("configmap/settings", ".data.url"),
            live.get("configmap/settings", ".data.token"),
        ]
    };
    with_note("first")
        .apply(&[])
        .succeeds()
        .never_says("NYL-HELM-RANDOM");
    let first = values();
    live.diff(&["--no-cache", "--exit-code"]).succeeds();
    for (note, more) in [
        ("second", &[][..]),
        ("third", &["--no-cache", "--no-release"]),
        ("first", &[]),
    ] {
        with_note(note).apply(more).succeeds().never_says("warning");
        assert_eq!(live.get("configmap/settings", ".data.note"), note);
        assert_eq!(values(), first, "{note}");
    }

    live.server
        .kubectl(
            &[
                "delete",
                "-n",
                "drawn",
                "secret/login",
                "configmap/settings",
            ],
            "",
        )
        .succeeds();
    live.apply(&["--no-cache"]).succeeds();
    let anew = values();
    assert_ne!(anew, first);
    live.apply(&[]).succeeds();
    assert_eq!(values(), anew);
}
