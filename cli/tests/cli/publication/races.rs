//! Other publishers, servers that refuse, and clones as CI systems make them.

use std::process::Stdio;

use nyl_host::git::{Hash, Repository};

use super::{SETTINGS, Site};
use crate::sandbox::Run;
use crate::sources::server::basic;

#[test]
fn eight_publishers_at_once_lose_nothing() {
    // With one cache between them on a branch that is new, and with a cache each on one that exists.
    for over_http in [false, true] {
        let site = Site::new();
        let _server = over_http.then(|| site.serve());
        let names: Vec<_> = (0..8).map(|number| format!("t{number}")).collect();
        names
            .iter()
            .for_each(|name| site.add_target(name, "deploy"));
        site.commit("Add targets");
        let mut expected = site.fresh_tree(
            &names
                .iter()
                .flat_map(|name| ["--target", name])
                .collect::<Vec<_>>(),
        );
        if over_http {
            site.put("README", "Ours");
            expected.insert("README".into(), "Ours".into());
        }
        let start = |name: &String| {
            let mut command = site.nyl_command(&["publish-tree", "--target", name]);
            command.envs(over_http.then(|| ("NYL_CACHE_DIR", site.root().join(name))));
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap()
        };
        let children: Vec<_> = names.iter().map(start).collect();
        let runs: Vec<Run> = children
            .into_iter()
            .map(|child| child.wait_with_output().unwrap().into())
            .collect();
        runs.into_iter()
            .for_each(|run| _ = run.succeeds().says("published deployment target"));
        assert_eq!(site.branch(), expected);
        assert_eq!(site.commits(), 8 + usize::from(over_http));
        site.remote(&["fsck", "--strict"]);
    }
}

#[test]
fn a_lost_race_is_checked_and_built_again_on_the_new_head() {
    let site = Site::published();
    site.recolor("red", "blue");
    site.overtake_with("README", "Theirs");
    site.publish(&[]).succeeds();
    assert_eq!(
        site.remote(&["rev-parse", "deploy~1"]),
        site.remote(&["rev-parse", "rival"])
    );
    assert!(site.show("README") == "Theirs" && site.show(SETTINGS).contains("blue"));

    site.recolor("blue", "green");
    site.overtake_with(SETTINGS, "A hotfix");
    site.publish(&[]).fails("NYL-TREE-EDITED");
    assert_eq!(site.show(SETTINGS), "A hotfix");
}

#[test]
fn a_refusal_is_reported_in_the_servers_words_and_is_not_retried() {
    for over_http in [false, true] {
        let site = Site::new();
        let _server = over_http.then(|| site.serve());
        // Its words are those of a lost race, and must not be taken for one.
        site.hook(
            "pre-receive",
            "echo push >> ../pushes; echo 'stale info: deployments are frozen' >&2; exit 1",
        );
        site.publish(&[])
            .fails("NYL-PUBLICATION-REJECTED")
            .says("remote: stale info: deployments are frozen");
        assert_eq!((&*site.read("../pushes"), &*site.head()), ("push\n", ""));
    }
}

#[test]
fn a_push_whose_answer_is_lost_has_still_happened() {
    let site = Site::new();
    site.hook(
        "reference-transaction",
        "if [ \"$1\" = committed ]; then touch ../cut; kill -9 $PPID; fi",
    );
    site.publish(&[])
        .succeeds()
        .says("published deployment target")
        .says(&site.head());
    assert!(site.path("../cut").exists() && site.commits() == 1);
}

#[test]
fn a_branch_that_was_rewritten_or_deleted_is_followed() {
    let site = Site::published();
    site.recolor("red", "blue");
    site.publish(&[]).succeeds();
    for rewrite in [
        &["update-ref", "refs/heads/deploy", "deploy~1"][..],
        &["branch", "-D", "deploy"],
    ] {
        site.remote(rewrite);
        site.publish(&[])
            .succeeds()
            .says("published deployment target");
        assert_eq!(site.branch(), site.fresh_tree(&[]));
    }
    assert_eq!(site.commits(), 1);
}

#[test]
fn clones_as_ci_systems_make_them_review_and_publish() {
    let site = Site::new();
    let server = site.serve();
    server.want_password();
    site.git(&["config", "uploadpack.allowFilter", "true"]);
    let origin = format!("file://{}", site.project.display());
    let clones = [
        (
            "shallow",
            "clone --depth=1 --single-branch ORIGIN ../shallow",
        ),
        ("partial", "clone --filter=blob:none ORIGIN ../partial"),
        ("linked", "worktree add --detach ../linked"),
    ];
    for (old, (name, making)) in ["red", "shallow", "partial"].into_iter().zip(clones) {
        site.git(&["branch", "-f", "base"]);
        let commit = site.recolor(old, name);
        site.git(
            &making
                .split(' ')
                .map(|word| if word == "ORIGIN" { &origin } else { word })
                .collect::<Vec<_>>(),
        );
        let clone = format!("../{name}");
        site.git(&["-C", &clone, "checkout", "-q", "--detach"]);
        site.publish(&[&clone]).fails("NYL-PUBLICATION-UNREACHABLE");
        // Where actions/checkout leaves its token.
        let header = format!("Authorization: Basic {}", basic());
        site.git(&[
            "-C",
            &clone,
            "config",
            &format!("http.{}/.extraheader", server.url),
            &header,
        ]);

        for base in ["base", &site.git(&["rev-parse", "base"])] {
            let against = site.diff(&[&clone, "--against", "source", "--source-ref", base]);
            against
                .succeeds()
                .says(&format!("-  color: {old}\n+  color: {name}\n"));
        }
        site.write(&format!("{clone}/untracked.txt"), "");
        site.publish(&[&clone, "-v"])
            .succeeds()
            .never_says(&basic());
        assert!(
            site.show(SETTINGS).contains(name)
                && site.show("dev/_nyl/index.json").contains(&commit)
        );
        site.diff(&[&clone, "--fail-on-diff"]).succeeds();
    }
}

#[test]
fn a_mirror_is_neither_removed_nor_packed_under_another_process() {
    let site = Site::published();
    let mirrors = std::fs::read_dir(site.path(".nyl/cache/publication/v1")).unwrap();
    let mirror = mirrors
        .map(|entry| entry.unwrap().path())
        .find(|path| path.is_dir())
        .unwrap();
    let theirs = Repository::mirror(&mirror, Hash::Sha1).unwrap().unwrap();
    let head = site.head().parse().unwrap();
    let pack_eagerly = "[gc]\nautoPackLimit = 1\n[transfer]\nunpackLimit = 1\n";
    site.write("../home/.gitconfig", pack_eagerly);
    let packs = || {
        crate::sandbox::files(&mirror)
            .keys()
            .filter(|path| path.ends_with(".pack"))
            .count()
    };
    for text in ["1", "2", "3"] {
        site.put("README", text);
        site.diff(&[]).succeeds();
    }
    assert_eq!(packs(), 3);

    // What a killed Git leaves behind fails every fetch.
    std::fs::write(mirror.join("shallow.lock"), "").unwrap();
    site.put("README", "4");
    site.recolor("red", "blue");
    site.publish(&[]).succeeds();
    assert!(site.show(SETTINGS).contains("blue"));
    assert!(theirs.file(head, SETTINGS).unwrap().is_some() && mirror.join("shallow.lock").exists());

    drop(theirs);
    for text in ["5", "6", "7"] {
        site.put("README", text);
        site.diff(&[]).succeeds();
    }
    assert!(!mirror.join("shallow.lock").exists());
    // Git may keep what is unreachable in a second pack.
    assert!(packs() <= 2);
}

#[test]
fn any_object_of_the_mirror_may_be_damaged_after_its_tree_was_found_intact() {
    let objects = |site: &Site| {
        let mirrors = site.path(".nyl/cache/publication/v1");
        let mut found = Vec::new();
        for entry in walkdir::WalkDir::new(mirrors).sort_by_file_name() {
            let path = entry.unwrap().into_path();
            if path.is_file() && path.iter().any(|part| part == "objects") {
                found.push(path);
            }
        }
        found
    };
    let count = objects(&Site::published()).len();
    assert!(count > 10);
    for at in 0..count {
        let site = Site::published();
        let object = &objects(&site)[at];
        std::fs::remove_file(object).unwrap();
        if at % 2 == 0 {
            std::fs::write(object, "garbled").unwrap();
        }
        site.recolor("red", "blue");
        if at % 3 == 0 {
            site.diff(&[]).succeeds().says("+  color: blue");
        }
        site.publish(&[]).succeeds();
        assert_eq!(site.branch(), site.fresh_tree(&[]));
    }
}
