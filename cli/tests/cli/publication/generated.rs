//! Each command that replaces a tree keeps that tree's generated values, and `--rotate` draws them anew.

use super::Site;
use crate::daily::watch::Watching;
use crate::sandbox::{Run, release};

const CHART: &str = "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {name: db, namespace: db}\n\
    spec:\n  chart: {name: ./chart}\n  values: {note: first}\n";
const TEMPLATE: &str = "chart/templates/secret.yaml";
const SECRET: &str = "dev/apps/db/secret/db.yaml";
const ACCEPT: [&str; 2] = ["--accept", "NYL-HAZARD-SECRET"];
const ROTATE: [&str; 2] = ["--rotate", "Secret/db/db"];
const PASSWORD: &str = "randAlphaNum 24";

/// A committed project whose chart prints `pipeline` into a Secret.
fn site(pipeline: &str) -> Site {
    let site = Site::new();
    let secret = format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData:\n  \
         note: {{{{ .Values.note }}}}\n  value: {{{{ {pipeline} | quote }}}}\n"
    );
    site.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: db\nversion: 1.0.0\n",
    )
    .write(TEMPLATE, secret)
    .write("apps/db.yaml", release("db", CHART))
    .commit("Add a chart");
    site
}

fn published(pipeline: &str) -> Site {
    let site = site(pipeline);
    site.publish(&ACCEPT).succeeds();
    site
}

/// Changes the chart's values, and moves its call.
fn upgrade(site: &Site) {
    site.write(
        TEMPLATE,
        format!("{{{{/* A note. */}}}}\n{}", site.read(TEMPLATE)),
    )
    .edit("apps/db.yaml", "note: first", "note: second")
    .commit("Upgrade the chart");
}

fn value(file: &str) -> String {
    file.split_once("  value: ").unwrap().1.trim().into()
}

#[test]
fn a_publication_keeps_the_published_values_with_any_cache_and_seed() {
    let site = published(PASSWORD);
    let first = value(&site.show(SECRET));
    site.diff(&["--no-cache", "--fail-on-diff"]).succeeds();
    site.publish(&["--no-cache"])
        .succeeds()
        .never_says("warning");
    assert_eq!(site.commits(), 1);

    upgrade(&site);
    let mut seeded = site.nyl_command(&["publish-tree", "--progress", "off"]);
    Run::of(seeded.env("NYL_RANDOM_SEED", "a seed")).succeeds();
    assert!(site.show(SECRET).contains("note: second"));
    assert_eq!(value(&site.show(SECRET)), first);
}

/// The branch is read on one thread while the charts wait for it on all the others.
#[test]
fn charts_that_wait_for_the_branch_do_not_keep_it_from_being_read() {
    let site = published(PASSWORD);
    for command in ["diff-tree", "publish-tree", "diff-tree", "publish-tree"] {
        let mut cold = site.nyl_command(&[command, "--no-cache"]);
        Run::of(cold.env("RAYON_NUM_THREADS", "1")).succeeds();
    }
    assert_eq!(site.commits(), 1);
}

#[test]
fn an_output_folder_keeps_its_values() {
    let site = site(PASSWORD);
    site.render(&[]).succeeds().never_says("warning");
    let first = value(&site.tree()[SECRET]);
    assert_eq!(
        site.render(&[]).succeeds().statistic("Target tree"),
        "reused"
    );
    upgrade(&site);
    site.render(&["--no-cache"]).succeeds();
    assert_eq!(value(&site.tree()[SECRET]), first);

    site.render(&ROTATE).succeeds();
    assert_ne!(value(&site.tree()[SECRET]), first);
}

#[test]
fn a_watch_keeps_the_values_that_it_wrote() {
    let site = site(PASSWORD);
    let mut watch = Watching::start(&site, &["--no-cache"]);
    let first = value(&site.tree()[SECRET]);
    site.edit("apps/db.yaml", "note: first", "note: second");
    watch.expect("~ Secret db");
    assert!(site.tree()[SECRET].contains("note: second"));
    assert_eq!(value(&site.tree()[SECRET]), first);
}

#[test]
fn a_tree_that_moves_to_another_prefix_keeps_its_values() {
    let site = published(PASSWORD);
    let first = value(&site.show(SECRET));
    site.edit(
        "gitops.yaml",
        "revision: deploy",
        "revision: deploy\n    pathPrefix: moved",
    )
    .commit("Move the tree");
    site.publish(&["--no-cache", "--remove-prefix", "dev"])
        .succeeds();
    assert_eq!(value(&site.show("moved/apps/db/secret/db.yaml")), first);
}

#[test]
fn a_rotation_is_shown_published_once_and_then_kept() {
    let site = published(PASSWORD);
    let first = value(&site.show(SECRET));
    site.diff(&[&ROTATE[..], &["--fail-on-diff"]].concat())
        .exits(1);
    site.publish(&ROTATE).succeeds();
    assert_ne!(value(&site.show(SECRET)), first);
    site.publish(&[]).succeeds();
    assert_eq!(site.commits(), 2);
}

#[test]
fn a_rotation_that_names_nothing_generated_is_an_error() {
    let site = published(PASSWORD);
    for name in ["Secret/db/bd", "Secret/web/db", "ConfigMap/web/settings"] {
        let rotate = ["--rotate", name];
        for run in [
            site.publish(&rotate),
            site.diff(&rotate),
            site.render(&rotate),
        ] {
            run.fails("NYL-USAGE").says(name);
        }
    }
    site.publish(&["--rotate", "db"])
        .exits(2)
        .says("KIND/NAMESPACE/NAME");
    assert_eq!(site.commits(), 1);
}

#[test]
fn two_commits_agree_on_generated_values_and_need_no_branch() {
    let site = site(PASSWORD);
    upgrade(&site);
    std::fs::remove_dir_all(site.path("../deploy.git")).unwrap();
    let against = ["--against", "source", "--source-ref", "HEAD~1"];
    site.diff(&[&against[..], &["--no-cache", "--show-secrets"]].concat())
        .succeeds()
        .says("+  note: second")
        .never_says("+  value:");
    site.nyl(&["validate", "--strict", "--no-cache"]).succeeds();
}

#[test]
fn a_harmless_change_in_the_checkout_does_not_stop_a_first_publication() {
    let site = site(PASSWORD);
    site.write("notes.txt", "Not committed.\n");
    site.publish(&["--no-cache"]).fails("NYL-HAZARD-SECRET");
    site.publish(&[&ACCEPT[..], &["--no-cache"]].concat())
        .succeeds();
    site.publish(&[&ROTATE[..], &["--no-cache"]].concat())
        .succeeds();
    assert_eq!(site.commits(), 2);
}

#[test]
fn a_value_that_cannot_be_kept_is_never_changed_silently() {
    let site = published(&format!("printf `token=%s;` ({PASSWORD})"));
    site.render(&[]).succeeds();
    site.edit(
        TEMPLATE,
        "`token=%s;` (randAlphaNum 24)",
        "`<key>%s</key>` (randAlphaNum 30)",
    )
    .commit("Print the token otherwise");
    site.publish(&[]).fails("NYL-HAZARD-ROTATION");
    site.render(&[]).succeeds().says("NYL-HAZARD-ROTATION");
    assert_eq!(site.commits(), 1);
}

#[test]
fn a_kept_certificate_warns_before_it_expires() {
    for (days, warns) in [(10, true), (100, false)] {
        let site = site(&format!(
            "(genCAWithKey `ca` {days} (genPrivateKey `ecdsa`)).Cert"
        ));
        site.render(&[]).succeeds().never_says("warning");
        let run = site.render(&["--no-cache"]).succeeds();
        if warns {
            run.says("NYL-CERTIFICATE-EXPIRES")
                .says("--rotate Secret/db/db");
        } else {
            run.never_says("warning");
        }
    }
}

#[test]
#[ignore = "needs helm"]
fn a_secret_that_the_helm_program_changes_is_a_rotation() {
    let site = site(PASSWORD);
    let external = ["--helm-engine", "external"];
    site.publish(&[&external[..], &ACCEPT].concat()).succeeds();
    site.publish(&external).succeeds();
    site.publish(&[&external[..], &["--no-cache"]].concat())
        .fails("NYL-HAZARD-ROTATION");
    // The built-in engine takes over what the program drew.
    site.publish(&["--no-cache"]).succeeds();
    assert_eq!(site.commits(), 1);
    site.publish(&[external, ROTATE].concat()).succeeds();
    assert_eq!(site.commits(), 2);
}

#[test]
#[ignore = "needs helm"]
fn a_token_that_the_helm_program_draws_outside_a_secret_is_guarded_and_masked() {
    let external = ["--helm-engine", "external"];
    let cold = [&external[..], &["--no-cache"]].concat();
    let object = |data: &str| {
        format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: c\n  \
             annotations: {{roll: r{{{{ randAlpha 8 }}}}}}\ndata:\n  {data}\n"
        )
    };
    let site = Site::with_drawing_chart(&object("token: tk{{ randAlphaNum 24 }}"));
    site.publish(&external).fails("NYL-HAZARD-SECRET");
    site.publish(&[&external[..], &ACCEPT].concat()).succeeds();
    site.publish(&external).succeeds();
    site.publish(&cold).fails("NYL-HAZARD-ROTATION");
    site.diff(&cold)
        .succeeds()
        .says("token: ")
        .never_says("token: tk");

    let site = Site::with_drawing_chart(&object("at: '{{ now }}'"));
    for _ in ["first", "again"] {
        site.publish(&cold).succeeds();
    }
}

#[test]
fn a_renamed_target_is_refused_until_it_names_its_earlier_self_and_then_keeps_its_values() {
    let site = published(PASSWORD);
    let first = value(&site.show(SECRET));
    site.edit(
        "gitops.yaml",
        "kind: DeploymentTarget\nmetadata:\n  name: dev\nspec:\n",
        "kind: DeploymentTarget\nmetadata:\n  name: test\nspec:\n  clusterRef: {name: dev}\n  \
         catalogApplication: {name: dev-catalog}\n",
    )
    .commit("Rename the target");
    site.publish(&ACCEPT)
        .fails("NYL-HAZARD-STRANDED")
        .says("movedFrom: dev");

    site.edit(
        "gitops.yaml",
        "  clusterRef",
        "  movedFrom: test\n  clusterRef",
    )
    .commit("Slip");
    site.publish(&[]).fails("NYL-FIELD-INVALID");
    site.edit("gitops.yaml", "movedFrom: test", "movedFrom: dev")
        .commit("Name it");
    let before = site.head();
    site.publish(&[]).fails("NYL-HAZARD-STRANDED");
    site.publish(&["--no-cache", "--remove-prefix", "dev"])
        .succeeds();
    assert_eq!(value(&site.show("test/apps/db/secret/db.yaml")), first);

    site.remote(&["update-ref", "refs/heads/deploy", &before]);
    site.edit(
        "gitops.yaml",
        "revision: deploy",
        "revision: deploy\n    pathPrefix: dev",
    )
    .commit("Keep the prefix");
    site.publish(&["--no-cache"]).succeeds();
    assert_eq!(value(&site.show(SECRET)), first);
    assert!(
        site.show("dev/_nyl/index.json")
            .contains(r#""target": "test""#)
    );
}

#[test]
fn a_generated_token_outside_a_secret_stays_masked_however_it_leaves_the_tree() {
    let template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: db}\ndata:\n  \
                    plain: harmless\n  a/token: {{ randAlphaNum 24 | quote }}\n";
    let edits: [fn(&Site); 3] = [
        |site| _ = site.remove("apps/db.yaml"),
        |site| _ = site.write(TEMPLATE, ""),
        |site| _ = site.write(TEMPLATE, crate::sandbox::config_map("db", "other: text")),
    ];
    for edit in edits {
        let site = site(PASSWORD);
        site.write(TEMPLATE, template)
            .write("apps/other.yaml", release("other", ""))
            .commit("Draw a token");
        site.publish(&ACCEPT).succeeds();
        site.diff(&["--no-cache", "--fail-on-diff"]).succeeds();
        let file = site.show("dev/apps/db/configmap/db.yaml");
        let token = file.split_once("a/token: ").unwrap().1[1..23].to_owned();
        edit(&site);
        for flags in [&[][..], &["--raw"]] {
            site.diff(flags).says("harmless").never_says(&token);
        }
        site.diff(&["--show-secrets"]).says(&token);
    }
}
