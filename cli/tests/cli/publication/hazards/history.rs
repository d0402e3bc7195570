//! The hazards that only the repositories can tell: an older commit, and a tree that is left behind.

use super::*;
use crate::publication::SETTINGS;

#[test]
fn an_older_commit_is_refused_from_any_clone_and_a_newer_one_is_not() {
    let site = Site::published();
    site.edit("gitops.yaml", URL, &site.path(URL).display().to_string());
    site.commit("Name the repository from anywhere");
    site.git(&["-C", URL, "update-ref", "-d", "refs/heads/deploy"]);
    site.git(&["branch", "old"]);
    let origin = format!("file://{}", site.path("").display());
    site.git(&["clone", "-q", &origin, "../stale"]);
    site.recolor("red", "green");
    site.recolor("green", "blue");
    site.publish(&[]).succeeds();
    site.recolor("blue", "black");
    site.recolor("black", "white");

    site.git(&["clone", "-q", "-b", "old", &origin, "../whole"]);
    site.git(&[
        "clone",
        "-q",
        "-b",
        "old",
        "--depth=1",
        &origin,
        "../shallow",
    ]);
    for clone in ["../whole", "../shallow", "../stale"] {
        site.publish(&[clone])
            .fails("NYL-HAZARD-OLDER")
            .says("which is newer than");
    }
    site.git(&["config", "uploadpack.allowFilter", "true"]);
    site.publish(&["../shallow", "--no-cache"])
        .fails("NYL-HAZARD-OLDER")
        .says("which is newer than");
    site.git(&["-C", "../shallow", "remote", "set-url", "origin", "../gone"]);
    site.publish(&["../shallow"])
        .fails("NYL-HAZARD-OLDER")
        .says("may be newer");

    site.git(&["clone", "-q", "--depth=1", &origin, "../newest"]);
    site.publish(&["../newest"]).succeeds().never_says("OLDER");
    site.publish(&["../whole", "--accept", "NYL-HAZARD-OLDER"])
        .succeeds();
    assert!(site.show(SETTINGS).contains("red"));
}

#[test]
fn a_new_prefix_needs_the_old_tree_removed_and_is_compared_with_it() {
    let site = Site::with_db(&claim(""));
    site.put("dev/README.md", "Not nyl's.");
    site.edit(
        "gitops.yaml",
        "revision: deploy",
        "revision: deploy\n    pathPrefix: clusters/dev",
    );
    assert_eq!(site.hazards(), ["STRANDED dev"]);
    site.refuses("NYL-HAZARD-STRANDED")
        .says("--remove-prefix dev");
    site.publish(&["--remove-prefix", "deev"])
        .fails("NYL-USAGE")
        .says("did you mean `dev`");

    let text = site.read(DB);
    site.remove(DB).commit("Remove");
    site.publish(&["--remove-prefix", "dev"])
        .fails("NYL-HAZARD-DATA");
    site.write(DB, text).commit("Restore");
    site.publish(&["--remove-prefix", "dev/"]).succeeds();
    let branch = site.branch();
    let left: Vec<_> = branch
        .keys()
        .filter(|path| !path.starts_with("clusters/dev/"))
        .collect();
    assert_eq!(left, ["dev/README.md"]);
    assert_eq!(site.hazards(), [""; 0]);
}

#[test]
fn a_commit_is_refused_after_its_revert_even_if_that_changed_no_file() {
    type Change = fn(&Site);
    let revert: Change = |site| _ = site.git(&["revert", "--no-edit", "HEAD"]);
    let recolor: Change = |site| _ = site.recolor("red", "green");
    let add: Change = |site| _ = site.write(DB, release("db", "")).commit("Add");
    let by_hand: Change = |site| _ = site.recolor("green", "'red'");
    let exclude: Change = |site| {
        let source = "source: {path: apps, exclude: [db.yaml]}";
        site.edit("gitops.yaml", "source: {path: apps}", source)
            .commit("Exclude");
    };
    for (change, undo, depth) in [
        (add, exclude, "--depth=9"),
        (recolor, revert, "--depth=1"),
        (add, revert, "--depth=9"),
        (recolor, by_hand, "--depth=1"),
    ] {
        let site = Site::new();
        site.edit("gitops.yaml", URL, &site.path(URL).display().to_string());
        site.commit("Name the repository from anywhere");
        site.publish(&[]).succeeds();
        let origin = format!("file://{}", site.path("").display());
        let clone = |name| site.git(&["clone", "-q", depth, &origin, name]);

        // Commits that take nothing back need no record.
        for text in ["first", "second", "third"] {
            site.write("README.md", text).commit("Explain");
        }
        clone("../idle");
        site.publish(&["../idle"])
            .succeeds()
            .says("already published");

        change(&site);
        clone("../late");
        undo(&site);
        clone("../revert");
        site.publish(&["../revert"])
            .succeeds()
            .says("0 files written");
        site.publish(&["../late"]).fails("NYL-HAZARD-OLDER");
        // An older commit with the same tree does not take the record back.
        for clone in ["../idle", "../revert"] {
            site.publish(&[clone]).succeeds().says("already published");
        }
        assert_eq!(site.commits(), 2);
    }
}

#[test]
fn a_revert_for_one_target_is_recorded_while_another_changes() {
    let site = Site::new();
    site.add_target("prod", "deploy");
    site.commit("Add a target");
    site.publish(&["--all-targets"]).succeeds();
    site.edit("prod.yaml", "color: red", "color: green");
    let bad = site.recolor("red", "green");
    site.edit("prod.yaml", "color: green", "color: red")
        .commit("Spare production");
    site.publish(&["--all-targets"]).succeeds();
    site.git(&["checkout", "-q", &bad]);
    site.publish(&["--all-targets"]).fails("NYL-HAZARD-OLDER");
}

#[test]
fn an_equal_tree_from_a_side_branch_leaves_the_record_alone() {
    let site = Site::published();
    let fork = site.git(&["rev-parse", "HEAD"]);
    let bad = site.recolor("red", "green");
    site.recolor("green", "red");
    site.publish(&[]).succeeds();
    site.git(&["checkout", "-q", &fork]);
    site.write("README.md", "").commit("Explain");
    site.publish(&[]).succeeds().says("already published");
    site.git(&["checkout", "-q", &bad]);
    site.publish(&[]).fails("NYL-HAZARD-OLDER");
}
