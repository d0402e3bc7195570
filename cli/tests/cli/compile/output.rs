//! Writing a tree: only owned files change, and a kill at any moment does no harm.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Stdio;
use std::time::{Duration, Instant};

use super::add_target;
use crate::sandbox::{Sandbox, config_map, files, release};

const SETTINGS: &str = "../out/dev/apps/web/configmap/settings.yaml";

fn rendered() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.render(&[]).succeeds();
    sandbox
}

fn index(sandbox: &Sandbox, path: &str) -> serde_json::Value {
    serde_json::from_str(&sandbox.read(&format!("{path}/_nyl/index.json"))).unwrap()
}

#[test]
fn a_tree_has_one_file_for_each_object_with_its_provenance() {
    insta::assert_snapshot!(
        rendered()
            .tree()
            .iter()
            .map(|(path, text)| format!("=== {path}\n{text}"))
            .collect::<String>()
    );
}

#[test]
fn an_edited_or_deleted_file_stops_the_write_until_it_is_forced() {
    for damage in ["edited", "deleted"] {
        let sandbox = rendered();
        if damage == "edited" {
            sandbox.append(SETTINGS, "# Mine.\n")
        } else {
            sandbox.remove(SETTINGS)
        };
        let damaged = sandbox.write("apps/api.yaml", release("api", "")).tree();
        sandbox
            .render(&[])
            .fails("NYL-TREE-EDITED")
            .says(&format!("settings.yaml was {damage}"))
            .says("--force");
        sandbox.render(&["--check"]).succeeds();
        assert_eq!(sandbox.tree(), damaged);
        sandbox
            .render(&["--force"])
            .succeeds()
            .says("warning[NYL-TREE-EDITED]: repaired");
        assert_eq!(sandbox.tree(), sandbox.fresh_tree(&[]));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn an_edit_that_is_made_during_a_render_is_not_overwritten() {
    for source in [
        release("web", &config_map("settings", "other: value")),
        release("web", ""),
    ] {
        let sandbox = rendered();
        let turn = fs::File::open(&sandbox.out).unwrap();
        turn.lock().unwrap();
        let render = sandbox
            .write("apps/web.yaml", source)
            .render_command(&[])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let waits =
            |lock: &str| lock.contains("->") && lock.contains(&format!(" {} ", render.id()));
        let started = Instant::now();
        while !fs::read_to_string("/proc/locks")
            .unwrap()
            .lines()
            .any(waits)
        {
            assert!(
                started.elapsed() < Duration::from_secs(120),
                "the render never asked for the folder's lock"
            );
            std::thread::sleep(Duration::from_millis(5));
        }
        let edited = sandbox.append(SETTINGS, "# Mine.\n").tree();
        turn.unlock().unwrap();
        assert!(
            String::from_utf8(render.wait_with_output().unwrap().stderr)
                .unwrap()
                .contains("NYL-TREE-EDITED")
        );
        assert_eq!(sandbox.tree(), edited);
    }
}

#[test]
fn unowned_files_stay_and_are_never_overwritten() {
    let sandbox = rendered();
    sandbox
        .write("../out/dev/apps/web/README.md", "mine")
        .write("apps/web.yaml", release("other", ""))
        .render(&[])
        .succeeds();
    let left: Vec<_> = sandbox
        .tree()
        .into_keys()
        .filter(|path| path.starts_with("dev/apps/web"))
        .collect();
    assert_eq!(left, ["dev/apps/web/README.md"]);

    sandbox.write("apps/api.yaml", release("api", &config_map("c", "")));
    for in_the_way in [
        "api/configmap/c.yaml",
        "api/configmap/c.yaml/inside",
        "api/configmap",
    ] {
        let before = sandbox
            .write(&format!("../out/dev/apps/{in_the_way}"), "mine")
            .tree();
        sandbox.render(&["--force"]).fails("NYL-TREE-UNOWNED");
        assert_eq!(sandbox.tree(), before);
        sandbox.remove("../out/dev/apps/api");
    }
}

#[test]
fn a_link_below_the_output_folder_is_never_followed() {
    for path in [
        "dev",
        "dev/_nyl",
        "dev/_nyl/index.json",
        "dev/apps/web",
        "dev/apps/web/configmap/settings.yaml",
    ] {
        let sandbox = rendered();
        let link = sandbox.out.join(path);
        let elsewhere = sandbox.root().join("elsewhere");
        fs::create_dir(&elsewhere).unwrap();
        fs::rename(&link, elsewhere.join("moved")).unwrap();
        symlink(elsewhere.join("moved"), link).unwrap();
        let before = files(&elsewhere);
        sandbox
            .edit("gitops.yaml", "red", "green")
            .render(&["--force"])
            .fails("NYL-TREE-LINK")
            .says(path);
        assert_eq!(files(&elsewhere), before);
    }
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.root().join("real")).unwrap();
    symlink("real", &sandbox.out).unwrap();
    sandbox.render(&[]).succeeds();
}

#[test]
fn a_link_is_found_among_files_that_are_remembered_and_stay() {
    let sandbox = rendered();
    for path in [
        "dev/apps",
        "dev/apps/web",
        "dev/apps/web/configmap",
        "dev/apps/web/configmap/settings.yaml",
    ] {
        // Only what is older than a tick of the clock is remembered.
        std::thread::sleep(Duration::from_millis(50));
        sandbox.render(&[]).succeeds();
        let link = sandbox.out.join(path);
        let moved = sandbox.root().join("moved");
        fs::rename(&link, &moved).unwrap();
        symlink(&moved, &link).unwrap();
        for _ in 0..2 {
            sandbox.render(&[]).fails("NYL-TREE-LINK").says(path);
            std::thread::sleep(Duration::from_millis(50));
        }
        fs::remove_file(&link).unwrap();
        fs::rename(&moved, &link).unwrap();
    }
}

#[test]
fn an_index_cannot_claim_what_is_outside_its_tree_or_another_targets() {
    for (old, new, code) in [
        ("apps/web/configmap", "../..", "NYL-INDEX"),
        ("apps/web/configmap", "/tmp", "NYL-INDEX"),
        ("apps/web/configmap", ".git", "NYL-INDEX"),
        ("\"version\": 2", "\"version\": 9", "NYL-INDEX"),
        ("\"files\"", "<<<<<<< ours", "NYL-INDEX"),
        (
            "\"target\": \"dev\"",
            "\"target\": \"prod\"",
            "NYL-TREE-OWNER",
        ),
        (
            "\"cluster\": \"dev\"",
            "\"cluster\": \"prod\"",
            "NYL-TREE-OWNER",
        ),
    ] {
        rendered()
            .edit("../out/dev/_nyl/index.json", old, new)
            .render(&["--force"])
            .fails(code);
    }
}

#[test]
fn losing_the_last_release_needs_permission() {
    let sandbox = rendered();
    sandbox
        .remove("apps/web.yaml")
        .render(&["--force"])
        .fails("NYL-TREE-EMPTY")
        .says("--allow-empty");
    sandbox.render(&["--allow-empty"]).succeeds();
    assert_eq!(sandbox.tree(), sandbox.fresh_tree(&[]));
    sandbox.render(&[]).succeeds();
}

#[test]
fn no_target_is_written_while_another_cannot_be() {
    let sandbox = Sandbox::new();
    add_target(&sandbox);
    sandbox
        .render(&["--target", "dev", "--target", "prod"])
        .succeeds();
    let before = sandbox
        .edit("apps/web.yaml", "color:", "shade:")
        .append(&SETTINGS.replace("dev", "prod"), "#")
        .tree();
    sandbox.render(&["--all-targets"]).fails("NYL-TREE-EDITED");
    assert_eq!(sandbox.tree(), before);
}

#[test]
fn the_index_names_the_commit_and_its_own_output_never_makes_it_dirty() {
    let sandbox = Sandbox::new();
    let commit = sandbox.commit("Start");
    for output in ["build/tree", "build/tree", "."] {
        sandbox
            .nyl(&["render-tree", "--output-dir", output])
            .succeeds();
        let index = index(&sandbox, &format!("{output}/dev"));
        assert_eq!(
            (index["sourceCommit"].as_str(), &index["dirty"]),
            (Some(&*commit), &false.into()),
            "{output}"
        );
        sandbox
            .nyl(&["render-tree", "--output-dir", output])
            .succeeds();
        sandbox.remove(if output == "." { "dev" } else { "build" });
    }
    let changes: [&dyn Fn(); 3] = [
        &|| _ = sandbox.write("new/untracked.txt", ""),
        &|| _ = sandbox.append("nyl.toml", "\n"),
        &|| _ = sandbox.append("nyl.toml", "\n").git(&["add", "-A"]),
    ];
    for change in changes {
        sandbox.commit("Settle");
        change();
        sandbox.render(&[]).succeeds();
        assert_eq!(index(&sandbox, "../out/dev")["dirty"], true);
    }
    sandbox.remove(".git").render(&[]).succeeds();
    assert_eq!(index(&sandbox, "../out/dev").get("sourceCommit"), None);
}

/// Each round changes, adds and removes files, and folders with them.
fn write_round(sandbox: &Sandbox, round: usize) {
    for app in 0..6 {
        let objects: String = (0..8)
            .map(|at| {
                config_map(
                    &format!("c{}", at + round % 3),
                    &format!("round: '{round}'"),
                )
            })
            .collect();
        sandbox.write(
            &format!("apps/app{app}.yaml"),
            release(&format!("app{app}-{}", round * app % 2), &objects),
        );
    }
}

#[test]
fn after_a_kill_at_any_point_the_next_render_completes_with_nothing_stray() {
    let sandbox = Sandbox::new();
    let marks = ["dev/_nyl/staging", "dev/_nyl/journal.json"].map(|path| sandbox.out.join(path));
    let mut interrupted = [0; 2];
    for round in 0..60 {
        // Kills follow one another too, and now and then hit the very first write.
        if round % 15 == 14 {
            fs::remove_dir_all(&sandbox.out).unwrap();
        }
        write_round(&sandbox, round * 2);
        let mark = &marks[round % 2];
        let was_left = marks[round % 2].exists();
        let mut render = sandbox
            .render_command(&[])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        while !was_left && !mark.exists() && render.try_wait().unwrap().is_none() {}
        let seen = Instant::now();
        while seen.elapsed() < Duration::from_micros(round as u64 % 10 * 150) {}
        render.kill().unwrap();
        render.wait().unwrap();
        interrupted[round % 2] += usize::from(mark.exists());
        if round % 5 != 0 {
            write_round(&sandbox, round * 2 + 1);
            sandbox.render(&[]).succeeds().never_says("warning");
            assert_eq!(sandbox.tree(), sandbox.fresh_tree(&[]), "round {round}");
        }
    }
    assert!(
        interrupted.iter().all(|count| *count >= 3),
        "too few kills landed inside a write: {interrupted:?}"
    );
}
