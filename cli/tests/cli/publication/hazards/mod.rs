//! What `publish-tree` refuses, what `diff-tree` says of it first, and the ways through.

mod acceptance;
mod history;

use super::{Site, URL, object};
use crate::sandbox::{Run, config_map, release};

const DB: &str = "apps/db.yaml";
const DB_APPLICATION: &str = "dev/_nyl/catalog/application.argoproj.io/argocd/db.yaml";

pub(super) fn claim(annotations: &str) -> String {
    object(
        "v1",
        "PersistentVolumeClaim",
        "data",
        &format!("  annotations: {{{annotations}}}"),
    )
}

impl Site {
    /// With the Release `db` published beside `web`.
    fn with_db(rest: &str) -> Self {
        let site = Self::new();
        site.write(DB, release("db", rest)).commit("Add a database");
        site.publish(&[]).succeeds();
        site
    }

    /// Commits, and returns each hazard of the review as its code without the prefix, and its subject.
    #[track_caller]
    pub(super) fn hazards(&self) -> Vec<String> {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", "Change"]);
        let report = self.report("json", &[]).succeeds().json();
        let hazards = report["comparison"]["hazards"].as_array().unwrap().iter();
        let text = |value: &nyl_yaml::Value| value.as_str().unwrap().replace("NYL-HAZARD-", "");
        hazards
            .map(|hazard| format!("{} {}", text(&hazard["code"]), text(&hazard["subject"])))
            .collect()
    }

    /// Checks that a publication is refused with this code, and leaves the branch alone.
    #[track_caller]
    pub(super) fn refuses(&self, code: &str) -> Run {
        let head = self.head();
        let run = self.publish(&[]).fails(code);
        assert_eq!(self.head(), head);
        run
    }
}

#[test]
fn deleting_the_file_of_a_release_without_data_is_only_named() {
    let site = Site::with_db(&config_map("c", "a: b"));
    site.render(&[]).succeeds();
    site.remove(DB);
    assert_eq!(site.hazards(), [""; 0]);
    let named = "the Application argocd/db is removed";
    site.render(&[]).succeeds().says(named);
    site.publish(&[]).succeeds().says(named);
    assert!(!site.branch().contains_key(DB_APPLICATION));
}

#[test]
fn an_application_does_not_leave_while_its_release_is_anywhere_in_the_project() {
    let site = Site::with_db(&config_map("c", "a: b"));
    let base = site.git(&["rev-parse", "HEAD"]);
    let text = site.read(DB);
    let slips: [(&dyn Fn(), &str); 7] = [
        (
            &|| _ = site.remove(DB).write("attic/db.txt", &text),
            "now in attic/db.txt",
        ),
        (&|| _ = site.write(DB, ""), "apps/db.yaml is still there"),
        (
            &|| {
                _ = site.write(
                    DB,
                    format!("{{% if values.databse %}}\n{text}{{% endif %}}\n"),
                )
            },
            "is still there",
        ),
        (
            &|| _ = site.edit(DB, "name: db\n", "name: database\n"),
            "applicationName: db",
        ),
        (
            &|| _ = site.remove(DB).write("attic/db.yaml", &text),
            "now in attic/db.yaml",
        ),
        (
            &|| _ = site.remove(DB).write("apps/db.ymal", &text),
            "now in apps/db.ymal",
        ),
        (
            &|| {
                _ = site.edit(
                    "gitops.yaml",
                    "{path: apps}",
                    "{path: apps, exclude: [db.yaml]}",
                )
            },
            "is still there",
        ),
    ];
    for (slip, said) in slips {
        site.git(&["reset", "-q", "--hard", &base]);
        slip();
        assert_eq!(site.hazards(), ["REMOVAL Application/argocd/db"], "{said}");
        site.refuses("NYL-HAZARD-REMOVAL").says(said);
    }
}

#[test]
fn another_release_of_the_same_name_or_a_file_that_was_included_is_no_hazard() {
    let site = Site::new();
    site.write("elsewhere/db.yaml", release("db", ""));
    site.write(
        "apps/db/db.yaml",
        release("db", "spec: {include: [more.yaml]}\n"),
    );
    site.write("apps/db/more.yaml", config_map("c", "a: b"))
        .commit("Add");
    site.publish(&[]).succeeds();
    site.remove("apps/db/db.yaml");
    assert_eq!(site.hazards(), [""; 0]);
}

#[test]
fn a_tree_that_names_no_release_files_is_judged_by_its_objects() {
    let site = Site::with_db(&config_map("c", "a: b"));
    let written = site.show(DB_APPLICATION) + "\n";
    let bare = written.replace("# Nyl-Provenance: Release: apps/db.yaml\n", "");
    let digest = |text: &str| nyl_cache::Sha256::of(text.as_bytes()).to_string();
    assert_ne!(bare, written);
    let index = site
        .show("dev/_nyl/index.json")
        .replace(&digest(&written), &digest(&bare));
    site.put(DB_APPLICATION, &bare);
    site.put("dev/_nyl/index.json", &index);
    site.write(DB, "");
    assert_eq!(site.hazards(), ["REMOVAL Application/argocd/db"]);
}

#[test]
fn an_application_with_delete_hooks_does_not_leave_with_them() {
    for hook in [
        "helm.sh/hook: 'pre-install, post-delete'",
        "argocd.argoproj.io/hook: PreDelete",
    ] {
        let site = Site::with_db(&object(
            "v1",
            "ConfigMap",
            "c",
            &format!("  annotations: {{{hook}}}"),
        ));
        site.remove(DB).commit("Remove");
        site.refuses("NYL-HAZARD-REMOVAL")
            .says("delete hook ConfigMap/db/c");
    }
}

#[test]
fn renaming_the_catalog_would_take_every_application_along() {
    let site = Site::published();
    site.edit(
        "gitops.yaml",
        "  publication:",
        "  catalogApplication: {name: root}\n  publication:",
    );
    assert_eq!(site.hazards(), ["REMOVAL Application/argocd/dev-catalog"]);
}

#[test]
fn each_kind_that_holds_data_is_a_hazard_unless_it_is_protected() {
    let with_option = |kind: &str, name: &str, option: &str| {
        object(
            "v1",
            kind,
            name,
            &format!("  annotations: {{argocd.argoproj.io/sync-options: '{option}'}}"),
        )
    };
    let objects = [
        claim(""),
        object("v1", "PersistentVolume", "disk", ""),
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "as.example.test",
            "",
        ),
        object(
            "apps/v1",
            "StatefulSet",
            "stores",
            "spec: {volumeClaimTemplates: [{metadata: {name: a}}]}",
        ),
        object("apps/v1", "StatefulSet", "stateless", ""),
        object("example.test/v1", "Database", "listed", ""),
        object("other.test/v1", "Database", "unlisted", ""),
        with_option("PersistentVolumeClaim", "unpruned", "Prune=false"),
        with_option("PersistentVolumeClaim", "kept", "Prune=false,Delete=false"),
        with_option(
            "PersistentVolumeClaim",
            "undeleted",
            "Replace=true, Delete=false",
        ),
    ];
    let site = Site::with_db(&objects.concat());
    site.write(
        "nyl.toml",
        "[publication]\nprotect = ['Database.example.test']\n",
    );
    let expected = |claims: &[&str]| {
        let first = [
            "CustomResourceDefinition/as.example.test",
            "Database/db/listed",
            "PersistentVolume/disk",
        ];
        let claims = claims
            .iter()
            .map(|name| format!("PersistentVolumeClaim/db/{name}"));
        let subjects = first
            .map(String::from)
            .into_iter()
            .chain(claims)
            .chain(["StatefulSet/db/stores".into()]);
        subjects
            .map(|subject| format!("DATA {subject}"))
            .collect::<Vec<_>>()
    };
    site.write(DB, release("db", &config_map("c", "a: b")));
    assert_eq!(site.hazards(), expected(&["data", "undeleted", "unpruned"]));
    site.remove(DB);
    assert_eq!(site.hazards(), expected(&["data", "unpruned"]));
    site.refuses("NYL-HAZARD-DATA");
}

#[test]
fn a_claim_that_becomes_a_hook_would_be_made_again() {
    let site = Site::with_db(&claim(""));
    for hook in [
        "helm.sh/hook: pre-install",
        "argocd.argoproj.io/hook: PreSync",
    ] {
        site.write(DB, release("db", &claim(hook)));
        assert_eq!(site.hazards(), ["DATA PersistentVolumeClaim/db/data"]);
    }
}

#[test]
fn a_renamed_key_of_a_generated_secret_is_a_rotation() {
    let template = |key: &str| {
        object(
            "v1",
            "Secret",
            "login",
            &format!("stringData:\n  {key}: {{{{ randAlpha 20 }}}}"),
        )
    };
    let site = Site::with_drawing_chart(&template("password"));
    site.publish(&["--accept", "NYL-HAZARD-SECRET"]).succeeds();
    site.write("chart/templates/all.yaml", template("db-password"))
        .commit("Rename");
    site.publish(&["--accept", "NYL-HAZARD-SECRET"])
        .fails("NYL-HAZARD-ROTATION")
        .says("`password` is gone");
}

#[test]
fn an_encrypted_release_file_is_an_error_whatever_is_accepted() {
    let site = Site::with_db("");
    for text in [
        "$ANSIBLE_VAULT;1.1;AES256\n3132\n",
        "-----BEGIN AGE ENCRYPTED FILE-----\nYWdl\n",
    ] {
        site.write(DB, text).commit("Encrypt");
        site.publish(&["--accept", "NYL-HAZARD-REMOVAL"])
            .exits(1)
            .says("apps/db.yaml is encrypted");
    }
}

#[test]
fn a_namespace_is_a_hazard_only_where_nobody_would_be_asked() {
    let site = Site::new();
    let policy = "  namespace: {prunePolicy: Automatic, deletePolicy: Automatic}\n";
    site.append("gitops.yaml", policy)
        .write(DB, release("db", ""))
        .commit("Add");
    site.publish(&[]).succeeds();
    site.remove(DB);
    assert_eq!(site.hazards(), ["DATA Namespace/db"]);
}

#[test]
fn a_claim_that_would_not_survive_a_rename_or_a_move_is_never_reported_as_moved() {
    let site = Site::with_db(&[claim(""), config_map("c", "a: b")].concat());
    let verbs = |kind: &str| {
        let report = site.report("json", &[]).succeeds().json();
        let applications = report["comparison"]["applications"]
            .as_array()
            .unwrap()
            .iter();
        let objects =
            applications.flat_map(|application| application["objects"].as_array().unwrap());
        let of_kind = objects.filter(|object| object["kind"] == kind);
        let mut verbs: Vec<_> = of_kind
            .map(|object| object["change"].as_str().unwrap().to_owned())
            .collect();
        verbs.sort();
        verbs
    };
    site.edit(DB, "name: db\n", "name: database\n");
    assert_eq!(
        site.hazards(),
        [
            "DATA PersistentVolumeClaim/db/data",
            "REMOVAL Application/argocd/db"
        ]
    );
    assert_eq!(verbs("PersistentVolumeClaim"), ["added", "removed"]);
    assert_eq!(verbs("ConfigMap"), ["moved"]);
}

#[test]
fn the_safe_routes_that_a_refusal_names_need_no_acceptance() {
    let renamed = |spec: &str| {
        release("db", &format!("{spec}{}", claim(""))).replacen("name: db\n", "name: database\n", 1)
    };
    let site = Site::with_db(&claim(""));
    site.write(DB, renamed("spec: {argocd: {applicationName: db}}\n"));
    assert_eq!(site.hazards(), [""; 0]);

    let orphan = "spec: {argocd: {applicationDeletionPolicy: Orphan}}\n";
    site.write(DB, renamed(orphan));
    assert_eq!(
        site.hazards().len(),
        2,
        "a policy protects only once it is published"
    );
    site.write(DB, release("db", &format!("{orphan}{}", claim(""))))
        .commit("Orphan");
    site.publish(&[]).succeeds();
    site.write(DB, "");
    assert_eq!(site.hazards(), ["REMOVAL Application/argocd/db"]);
    site.remove(DB);
    assert_eq!(site.hazards(), [""; 0]);
    site.write(DB, renamed(""));
    assert_eq!(site.hazards(), [""; 0]);
    site.diff(&[])
        .succeeds()
        .says("moved    PersistentVolumeClaim db/data");
}

#[test]
fn every_format_of_the_report_starts_with_the_hazards() {
    let site = Site::with_db(&claim(""));
    site.remove(DB).commit("Remove");
    for format in ["text", "markdown"] {
        let report = site.report(format, &["--catalog"]).succeeds().stdout;
        let at = |text: &str| {
            report
                .find(text)
                .unwrap_or_else(|| panic!("no {text} in {report}"))
        };
        assert!(at("publish-tree will refuse") < at("NYL-HAZARD-DATA"));
        assert!(at("subject = \"PersistentVolumeClaim/db/data\"") < at("Deleted"));
    }
    site.diff(&["--against", "source", "--source-ref", "HEAD~1"])
        .succeeds()
        .says("NYL-HAZARD-DATA");
}

#[test]
fn a_generated_secret_is_a_hazard_once_and_again_when_it_cannot_be_kept() {
    let template = |host: &str| {
        let secret = object(
            "v1",
            "Secret",
            "tls",
            "data: {tls.crt: {{ $c.Cert | b64enc }}, tls.key: {{ $c.Key | b64enc }}}",
        );
        let stamp = object(
            "v1",
            "ConfigMap",
            "stamp",
            "data: {at: {{ now | unixEpoch | quote }}}",
        );
        format!(
            "{{{{- $c := genSignedCert \"{host}\" nil (list \"{host}\") 365 (genCA \"ca\" 365) }}}}\n{secret}{stamp}"
        )
    };
    let site = Site::with_drawing_chart(&template("one.test"));
    assert_eq!(site.hazards(), ["SECRET Secret/db/tls"]);
    site.refuses("NYL-HAZARD-SECRET")
        .says("tls.key")
        .never_says("tls.crt");
    site.publish(&["--accept", "NYL-HAZARD-SECRET=Secret/db/tls"])
        .succeeds();
    site.recolor("red", "blue");
    assert_eq!(site.hazards(), [""; 0]);

    site.write("chart/templates/all.yaml", template("two.test"));
    assert_eq!(site.hazards(), ["ROTATION Secret/db/tls"]);
    site.refuses("NYL-HAZARD-ROTATION")
        .says("--rotate Secret/db/tls");
    site.publish(&["--rotate", "Secret/db/tls"]).succeeds();
}

#[test]
fn an_interrupted_publication_waits_and_says_whether_its_push_landed() {
    for (verdict, said, color) in [
        (1, "NYL-PUBLICATION-REJECTED", "red"),
        (0, "has landed", "blue"),
    ] {
        let site = Site::published();
        site.recolor("red", "blue");
        let waits = "touch ../pushing; until [ -e ../interrupted ]; do sleep 0.05; done";
        site.hook("pre-receive", &format!("{waits}; exit {verdict}"));
        let script = "\"$0\" publish-tree 2>../log & until [ -e ../pushing ]; do sleep 0.05; done; kill -TERM $!; \
            until grep -q waiting ../log; do sleep 0.05; done; touch ../interrupted; wait $!; code=$?; cat ../log; exit $code";
        let mut shell = site.command("timeout");
        shell.args(["120", "sh", "-c", script, env!("CARGO_BIN_EXE_nyl")]);
        Run::of(&mut shell).exits(verdict).says(said);
        assert!(site.show(super::SETTINGS).contains(color));
    }
}

#[test]
fn a_link_to_nothing_in_the_place_of_a_folder_deletes_no_release() {
    let site = Site::new();
    site.write("apps/team/db.yaml", release("db", ""))
        .commit("Add");
    site.publish(&[]).succeeds();
    site.git(&["rm", "-rq", "apps/team"]);
    std::os::unix::fs::symlink("../gone", site.path("apps/team")).unwrap();
    assert_eq!(site.hazards(), ["REMOVAL Application/argocd/db"]);
}

#[test]
fn an_application_that_changes_its_namespace_is_told_to_keep_that() {
    let site = Site::with_db(&claim(""));
    site.edit(
        "gitops.yaml",
        "applicationNamespace: argocd",
        "applicationNamespace: team",
    )
    .commit("Move");
    site.refuses("NYL-HAZARD-DATA")
        .says("`applicationNamespace: argocd`")
        .never_says("applicationName:");
}
