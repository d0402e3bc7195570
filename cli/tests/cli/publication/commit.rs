//! A project that is read from a commit renders as its checkout would.

use std::fs;

use super::{SETTINGS, Site, object};
use crate::sandbox::{Run, config_map, release};

fn against(site: &Site, revision: &str) -> Run {
    site.diff(&["--against", "source", "--source-ref", revision])
}

#[test]
fn the_commits_line_ending_rules_apply() {
    for (attributes, autocrlf) in [("*.yaml text eol=crlf\n", "false"), ("", "true")] {
        let site = Site::new();
        site.git(&["config", "core.autocrlf", autocrlf]);
        site.write(".gitattributes", attributes)
            .commit("Set the rules");
        site.remove("apps").git(&["checkout", "."]);
        assert!(site.read("apps/web.yaml").contains("\r\n"));
        // The index has the digest of each input's exact bytes, and untracked files make it the commit's.
        let expected = site.fresh_tree(&[]);
        site.write("untracked.txt", "");
        site.publish(&[]).succeeds();
        assert_eq!(site.branch(), expected);
    }
}

#[test]
fn each_folders_own_rules_apply_below_it_and_nowhere_else() {
    let site = Site::new();
    site.write("apps/db/db.yaml", release("db", &config_map("db", "a: b")))
        .write("apps/db/.gitattributes", "*.yaml text eol=lf\n")
        .write("apps/.gitattributes", "*.yaml text eol=crlf\n")
        .commit("Set the rules");
    site.remove("apps").git(&["checkout", "."]);
    assert!(
        site.read("apps/web.yaml").contains('\r') && !site.read("apps/db/db.yaml").contains('\r')
    );
    let expected = site.fresh_tree(&[]);
    site.write("untracked.txt", "");
    site.publish(&[]).succeeds();
    assert_eq!(site.branch(), expected);
}

#[test]
fn the_clones_own_filters_apply() {
    let site = Site::new();
    for step in ["clean", "smudge"] {
        site.git(&[
            "config",
            &format!("filter.scramble.{step}"),
            "tr a-z n-za-m",
        ]);
    }
    site.write(".gitattributes", "apps/** filter=scramble\n")
        .git(&["add", "--renormalize", "."]);
    site.commit("Scramble the Releases");
    assert!(
        !site
            .git(&["show", "HEAD:apps/web.yaml"])
            .contains("Release")
    );
    against(&site, "HEAD").succeeds().says("no changes");
}

#[test]
#[ignore = "needs git-lfs"]
fn vendored_artifacts_come_from_the_lfs_store() {
    let site = Site::new();
    site.git(&["lfs", "install", "--local"]);
    site.write("nyl.toml", "[vendor]\nmode = \"required\"\n");
    let upstream = |arguments: &[&str]| site.git(&[&["-C", "../upstream"], arguments].concat());
    let vendor = |mark: &str| {
        site.write(
            "../upstream/apps/db.yaml",
            release("db", &config_map("db", &format!("mark: {mark}"))),
        );
        for step in [
            &["init", "-qb", "main"][..],
            &["add", "-A"],
            &["commit", "-qm", mark],
        ] {
            upstream(step);
        }
        let commit = upstream(&["rev-parse", "HEAD"]);
        let source = format!(
            "{{repository: {{repoURL: ../upstream}}, revision: main, commit: '{commit}', path: apps}}"
        );
        let spec = format!("spec: {{applicationNamespace: argocd, source: {source}}}");
        site.write(
            "remote.yaml",
            object("k8s.gitops.nyl/v1", "ApplicationGroup", "remote", &spec),
        );
        site.nyl(&["vendor", "--prune"]).succeeds();
        site.commit("Vendor the group");
        let listed = site.git(&["lfs", "ls-files", "--long"]);
        format!(
            ".git/lfs/objects/{}/{}/{}",
            &listed[..2],
            &listed[2..4],
            &listed[..64]
        )
    };
    let old = vendor("first");
    let _ = vendor("second");
    site.remove("../upstream").remove(".nyl");
    against(&site, "HEAD~1")
        .succeeds()
        .says("-  mark: first\n+  mark: second\n");

    site.git(&["worktree", "add", "--detach", "../linked"]);
    site.write("../linked/untracked.txt", "");
    site.publish(&["../linked"]).succeeds();
    assert!(
        site.show("dev/remote/db/configmap/db.yaml")
            .contains("second")
            && site.show(SETTINGS).contains("red")
    );

    let mut bytes = fs::read(site.path(&old)).unwrap();
    bytes[20] ^= 1;
    site.remove(&old).write(&old, bytes);
    against(&site, "HEAD~1")
        .fails("NYL-LFS-OBJECT")
        .says("damaged");
    site.remove(&old);
    against(&site, "HEAD~1")
        .fails("NYL-LFS-OBJECT")
        .says("git lfs fetch");
}
