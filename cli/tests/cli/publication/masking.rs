//! Diffs and reports show no admitted secret and no generated one, wherever it stands.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{Site, object};
use crate::sandbox::{Run, config_map, release};

const ALLOW: &str = "--allow-secret-inputs";

#[test]
fn an_admitted_secret_is_masked_in_every_place_and_form_and_so_is_the_one_that_it_replaces() {
    let mut site = Site::new();
    let data = r#"data:
  plain: "{{ env.NYL_TOKEN }}"
  url: "postgres://app:{{ env.NYL_TOKEN }}@db/{{ values.color }}"
  encoded: "{{ env.NYL_TOKEN | b64encode }}"
  login: "Basic {{ ('app:' ~ env.NYL_TOKEN) | b64encode }}"
  "{{ env.NYL_TOKEN }}": key
  config: |
    stage = staging
    token = {{ env.NYL_TOKEN }}"#;
    site.write(
        "apps/db.yaml",
        release("db", &object("v1", "ConfigMap", "c", data)),
    )
    .commit("Add");
    site.env.insert("NYL_UNREAD".into(), "staging".into());
    let check = |site: &Site, shown: &[&str], secrets: &[&str]| {
        for raw in [&[][..], &["--raw"]] {
            let flags = [
                &[
                    ALLOW,
                    "--stats-patch",
                    "--stats-output",
                    "markdown:../report.md",
                ],
                raw,
            ]
            .concat();
            let run = site.diff(&flags).succeeds();
            let all = [run.stdout, run.stderr, site.read("../report.md")].concat();
            for secret in secrets {
                for form in [
                    secret.to_string(),
                    BASE64_STANDARD.encode(secret),
                    BASE64_STANDARD.encode(format!("app:{secret}")),
                ] {
                    assert!(!all.contains(&form), "{form} in {all}");
                }
            }
            for text in shown {
                assert!(all.contains(text), "no {text} in {all}");
            }
        }
    };
    site.env.insert("NYL_TOKEN".into(), "first-secret".into());
    check(
        &site,
        &["postgres://app:***@db/red", "stage = staging"],
        &["first-secret"],
    );
    site.diff(&[ALLOW, "--show-secrets"])
        .succeeds()
        .says("first-secret");

    site.publish(&[ALLOW]).succeeds();
    site.env.insert("NYL_TOKEN".into(), "second-secret".into());
    check(
        &site,
        &[
            r#"plain: "*** (before)""#,
            r#"plain: "*** (after)""#,
            "stage = staging",
        ],
        &["first-secret", "second-secret"],
    );
}

#[test]
fn a_secret_stays_masked_when_its_last_reader_is_removed() {
    let mut site = Site::new();
    site.env
        .insert("NYL_TOKEN".into(), "from-the-environment".into());
    let data = "data: {a: 'x {{ env.NYL_TOKEN }}', b: 'y {{ secrets.token }}'}";
    site.write("nyl-secrets.yaml", "type: file\npath: ../secrets.yaml\n")
        .write("../secrets.yaml", "token: from-the-file\n")
        .write(
            "apps/db.yaml",
            release("db", &object("v1", "ConfigMap", "c", data)),
        )
        .commit("Add");
    site.publish(&[ALLOW]).succeeds();
    site.remove("apps/db.yaml");
    site.diff(&[ALLOW])
        .succeeds()
        .says("a: x ***")
        .says("b: y ***")
        .never_says("from-the");
}

#[test]
#[ignore = "needs sops and age"]
fn a_secret_stays_masked_when_it_leaves_the_secrets_along_with_its_reader() {
    let mut site = Site::new();
    let key = site.path("../key.txt");
    Run::of(site.command("age-keygen").arg("-o").arg(&key)).succeeds();
    let recipient = Run::of(site.command("age-keygen").arg("-y").arg(&key)).stdout;
    site.env
        .insert("SOPS_AGE_KEY_FILE".into(), key.display().to_string());
    let encrypt = |text: &str| {
        let arguments = [
            "--encrypt",
            "--in-place",
            "--age",
            recipient.trim(),
            "enc.yaml",
        ];
        Run::of(site.write("enc.yaml", text).command("sops").args(arguments)).succeeds();
    };
    encrypt("token: from-the-file\n");
    let reader = config_map("c", "a: 'x {{ secrets.token }}'");
    site.write("nyl-secrets.yaml", "type: sops\npath: enc.yaml\n")
        .write("apps/db.yaml", release("db", &reader))
        .commit("Add");
    site.publish(&[ALLOW]).succeeds();

    let is_masked = || {
        for more in [&[][..], &["--against", "source", "--source-ref", "HEAD"]] {
            let run = site.diff(&[&[ALLOW], more].concat()).succeeds();
            run.says("a: x ***").never_says("from-the");
        }
    };
    site.remove("apps/db.yaml");
    encrypt("other: something-else\n");
    is_masked();
    site.remove("enc.yaml").remove("nyl-secrets.yaml");
    is_masked();
}

/// A chart whose password stands in a Secret and in a variable, and whose token stands only in a configuration file.
const CHART: &str = r#"{{- $password := randAlphaNum 20 }}
apiVersion: v1
kind: Secret
metadata: {name: login}
data: {password: {{ $password | b64enc }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data:
  url: postgres://app:{{ $password }}@db/{{ .Values.color }}
  config: |
    color = {{ .Values.color }}
    token = {{ randAlphaNum 24 }}
  plain: {{ .Values.color }}
"#;

impl Site {
    pub(super) fn with_drawing_chart(template: &str) -> Self {
        let site = Self::new();
        let spec = "  namespace: db\nspec: {chart: {name: ./chart}, values: {color: '{{ values.color }}'}}";
        site.write(
            "chart/Chart.yaml",
            "apiVersion: v2\nname: c\nversion: 1.0.0\n",
        )
        .write("chart/templates/all.yaml", template)
        .write(
            "apps/db.yaml",
            release("db", &object("k8s.nyl/v1", "HelmChart", "db", spec)),
        )
        .commit("Add a chart");
        site
    }
}

#[test]
fn a_generated_value_is_masked_wherever_it_stands() {
    let site = Site::with_drawing_chart(CHART);
    let random_words = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
        words
            .filter(|word| {
                [20, 24].contains(&word.len())
                    && word.contains(char::is_uppercase)
                    && !word.contains('=')
            })
            .count()
    };
    let diff = |more: &[&str]| {
        site.diff(&[&["--application", "db"], more].concat())
            .succeeds()
            .stdout
    };
    assert_eq!(random_words(&diff(&["--show-secrets"])), 2);
    assert_eq!(random_words(&diff(&[])), 0);

    site.publish(&["--accept", "NYL-HAZARD-SECRET"]).succeeds();
    site.recolor("red", "blue");
    for flags in [
        &[][..],
        &["--raw"],
        &["--rotate", "Secret/db/login"],
        &["--against", "source", "--source-ref", "HEAD~1"],
    ] {
        let shown = diff(flags);
        assert!(
            random_words(&shown) == 0 && shown.contains("+  plain: blue"),
            "{shown}"
        );
    }
    site.remove("apps/db.yaml");
    let shown = diff(&[]);
    assert!(
        random_words(&shown) == 0 && shown.contains("-  url: \"***\""),
        "{shown}"
    );
}
