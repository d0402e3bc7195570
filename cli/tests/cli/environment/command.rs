//! The Command driver, and how tools are run and stopped.

use super::*;

fn shell(script: &str) -> Value {
    json!({"command": ["sh", "-c", script], "outputs": null})
}

fn with(mut unit: Value, more: Value) -> Value {
    unit.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    unit
}

#[test]
fn a_tool_sees_only_the_stated_environment_and_gets_its_arguments_without_a_shell() {
    let env = json!({"command": ["env"], "outputs": null, "env": {"passthrough": ["REGION"]}});
    let mut dev = Dev::initialised(
        json!({"a": env, "b": {"command": ["echo", "$HOME; *"], "outputs": null}}),
    );
    dev.run("reconcile")
        .exits(3)
        .says("error[NYL-UNIT-ENV]: a: the variable REGION is missing")
        .says("[dev/b] $HOME; *");
    dev.sandbox.env.extend([
        ("REGION".into(), "north".into()),
        ("OTHER".into(), "x".into()),
    ]);
    let run = dev.run("reconcile").succeeds();
    let seen: BTreeMap<_, _> = run
        .stderr
        .lines()
        .filter_map(|line| line.strip_prefix("[dev/a] ")?.split_once('='))
        .collect();
    let names = "HOME NYL_ENVIRONMENT NYL_INPUTS NYL_OPERATION NYL_OUTPUTS NYL_UNIT PATH REGION";
    assert_eq!(seen.keys().copied().collect::<Vec<_>>().join(" "), names);
    assert_eq!(
        [
            seen["NYL_ENVIRONMENT"],
            seen["NYL_UNIT"],
            seen["NYL_OPERATION"],
            seen["REGION"]
        ],
        ["dev", "a", "apply", "north"]
    );
    assert!(!Path::new(seen["HOME"]).exists());
}

#[test]
fn each_tool_gets_a_clean_private_checkout_and_a_fresh_home() {
    let spoil = "test \"$(cat same-size link)\" = oldold && test -x ../unit.sh && test -z \"$(ls -A ~)\" && \
        test \"$(ls | tr '\\n' ' ')\" = 'folder link same-size ' && test -f folder/file && \
        printf new > same-size && chmod -x ../unit.sh && rm -r folder link && ln -s / folder && mkdir junk && touch junk/x ~/x";
    let unit = with(
        shell(spoil),
        json!({"workingDir": "work", "teardown": null}),
    );
    let dev = Dev::declared(json!({}));
    dev.write("work/same-size", "old")
        .write("work/folder/file", "");
    std::os::unix::fs::symlink("same-size", dev.path("work/link")).unwrap();
    dev.declare(json!({"a": unit, "b": unit, "c": unit}));
    dev.run("state init").succeeds();
    dev.expect(
        "reconcile --concurrency 1",
        0,
        "a:executed b:executed c:executed",
    );
    assert_eq!(dev.git(&["status", "--porcelain"]), "");
}

#[test]
fn a_large_checkout_is_kept_between_runs_without_anything_that_a_tool_did_to_it() {
    let mut dev = Dev::initialised(json!({}));
    let temporary = dev.world("tmp");
    fs::create_dir(&temporary).unwrap();
    dev.sandbox
        .env
        .insert("TMPDIR".into(), temporary.display().to_string());
    for number in 0..1000 {
        dev.write(&format!("many/{}/{number}", number % 10), "old");
    }
    dev.write("one/file", "");
    let mark = dev.world("mark");
    // It lists the files that were written since the last run, and then spoils some.
    let script = format!(
        "find many -type f -cnewer {mark:?} | sort | xargs grep -H . >{:?}; \
         printf spoilt >many/1/1; rm many/2/2; chmod +x many/3/3; printf spoilt >many/junk; \
         find one -perm -002 | grep . && exit 1; chmod 777 one; \
         sleep 0.05; touch {mark:?}; sleep 0.05",
        dev.world("written")
    );
    fs::write(&mark, "").unwrap();
    dev.declare(json!({"a": shell(&script)}));
    let written = || {
        dev.expect("reconcile --unit a --reapply", 0, "a:executed");
        dev.read("../world/written")
    };
    assert_eq!(written().lines().count(), 1000);
    let kept = crate::sandbox::files(&temporary);
    assert!(kept.len() > 990 && !kept.values().any(|text| text == "spoilt"));
    dev.write("many/4/4", "new")
        .remove("many/5/5")
        .commit("Edit");
    assert_eq!(
        written(),
        "many/1/1:old\nmany/2/2:old\nmany/3/3:old\nmany/4/4:new\n"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_process_that_a_tool_left_running_does_not_share_a_checkout_with_the_next() {
    let dev = Dev::initialised(json!({}));
    let [go, done] = ["go", "done"].map(|name| dev.world(name));
    let until = |file| format!("until test -e {file:?}; do sleep 0.02; done");
    let first = format!("({}; touch late {done:?}) >/dev/null 2>&1 &", until(&go));
    let second = format!("touch {go:?}; {}; test ! -e late", until(&done));
    dev.declare(
        json!({"a": shell(&first), "b": with(shell(&second), json!({"dependsOn": ["a"]}))}),
    );
    dev.expect("reconcile", 0, "a:executed b:executed");
}

#[test]
fn missing_mistyped_malformed_and_oversized_outputs_fail_the_unit() {
    let unit = |script: &str| json!({"command": ["sh", "-c", format!("{script} > $NYL_OUTPUTS")]});
    let dev = Dev::initialised(json!({
        "missing": unit("true"), "mistyped": unit("echo '{\"id\": 1}'"), "list": unit("echo '[1]'"),
        "large": unit("head -c 1048577 /dev/zero"), "windows": unit("printf '\\357\\273\\277{\"id\": \"x\"}\\r\\n'"),
    }));
    let report = dev.expect(
        "reconcile",
        3,
        "large:failed list:failed missing:failed mistyped:failed windows:executed",
    );
    for (unit, cause) in [
        ("missing", "`id` is missing"),
        ("mistyped", "type string"),
        ("list", "one JSON object"),
        ("large", "1 MiB"),
    ] {
        assert!(
            report["units"][unit]["detail"]
                .as_str()
                .unwrap()
                .contains(cause),
            "{report:#}"
        );
    }
}

#[test]
fn a_program_or_folder_that_is_not_there_fails_without_leaving_state() {
    let dev = Dev::declared(json!({}));
    std::os::unix::fs::symlink(dev.root(), dev.path("outside")).unwrap();
    dev.declare(
        json!({"a": {"command": ["./nyl.toml"]}, "b": {"command": ["echo hello"]}, "c": {"workingDir": "outside"}}),
    );
    dev.run("state init").succeeds();
    dev.run("reconcile")
        .exits(3)
        .says("no executable `./nyl.toml`")
        .says("`echo hello` on PATH")
        .says("`outside` is no folder");
    assert_eq!(dev.files_on("desired"), "environment.yaml");
}

#[test]
fn a_script_that_could_not_be_started_is_named_before_anything_is_created() {
    for (text, cause) in [
        (Some("#!/bin/sh\r\ntrue\r\n"), "has CRLF line endings"),
        (
            Some("\u{feff}#!/bin/sh\ntrue\n"),
            "starts with a byte-order mark",
        ),
        (None, "no executable `./step.sh`"),
    ] {
        let dev = Dev::initialised(json!({}));
        text.iter().for_each(|text| dev.script("step.sh", text));
        dev.declare(json!({"a": {"command": ["./step.sh"], "outputs": null}, "b": {"teardown": ["./step.sh"]}}));
        let report = dev.expect("reconcile", 3, "a:failed b:failed");
        assert!(["a", "b"].iter().all(|unit| {
            report["units"][unit]["detail"]
                .as_str()
                .unwrap()
                .contains(cause)
        }));
        assert_eq!(dev.resources(), "");
        dev.script("step.sh", "#!/bin/sh\n");
        dev.commit("Repair the script");
        dev.expect("reconcile", 0, "a:executed b:executed");
    }
}

#[test]
fn an_output_comes_back_from_the_state_as_it_was_or_is_refused() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!([inner]));
    let awkward = json!([
        "0644", "on", "1e3", "0x1F", "null", "~", "", " a ", "a\r\nb\n\n", " \n", "\u{0}\u{85}\u{2028}\u{feff}", "!tag", "- a",
        1.0, 1e300, u64::MAX, i64::MIN, null, {"<<": {"a": 1}, "1": {}, "true": [], "": 1, "!x": 1}, nested(90),
    ]);
    let gives = |file| json!({"command": ["sh", "-c", format!("cp {file} $NYL_OUTPUTS")], "outputs": {"id": {"type": "array"}}});
    let dev = Dev::initialised(json!({}));
    dev.write("awkward.json", json!({"id": awkward}).to_string())
        .write("deep.json", json!({"id": nested(126)}).to_string());
    dev.declare(json!({
        "awkward": gives("awkward.json"), "reader": {"uses": ["awkward"]},
        "deep": gives("deep.json"), "deep-spec": {"values": {"a": nested(126)}},
    }));
    let failed = "deep:failed deep-spec:failed";
    dev.expect(
        "reconcile",
        3,
        &format!("awkward:executed {failed} reader:executed"),
    );
    let report = dev.expect(
        "reconcile",
        3,
        &format!("awkward:current {failed} reader:current"),
    );
    assert!(["deep", "deep-spec"].iter().all(|unit| {
        report["units"][unit]["detail"]
            .as_str()
            .unwrap()
            .contains("100 levels")
    }));
    assert_eq!(
        dev.run("get output awkward/id -o json").succeeds().json(),
        awkward
    );
}

/// `stubborn` counts interrupts and outlasts them, with a child that ignores them.
fn stubborn(more: Value) -> (Dev, PathBuf) {
    let dev = Dev::declared(json!({}));
    let world = dev.world("").display().to_string();
    let script = format!(
        "trap 'echo interrupt >> {world}log' INT; sleep 300 & echo $$ $! > {world}new; mv {world}new {world}ids; while :; do wait; done"
    );
    let stubborn = with(with(shell(&script), json!({"dependsOn": ["first"]})), more);
    dev.declare(json!({"first": {}, "stubborn": stubborn, "last": {"dependsOn": ["stubborn"]}}));
    dev.run("state init").succeeds();
    let ids = dev.world("ids");
    (dev, ids)
}

#[test]
fn a_timeout_interrupts_once_then_kills_the_whole_group() {
    let (dev, ids) = stubborn(json!({"timeout": "1s"}));
    dev.expect(
        "reconcile --kill-grace 500ms",
        4,
        "first:executed last:blocked stubborn:uncertain",
    );
    eventually("the processes to end", || !any_alive(&ids));
    assert_eq!(dev.log(), "apply first, interrupt");
}

#[test]
fn a_cancelled_run_interrupts_once_records_what_finished_and_frees_the_lease() {
    for name in ["INT", "TERM", "HUP"] {
        let (dev, ids) = stubborn(json!({}));
        let run = dev.spawn("reconcile --kill-grace 500ms");
        eventually("the tool", || ids.exists());
        signal(&run, name);
        eventually("the interrupt", || {
            dev.read("../world/log").contains("interrupt")
        });
        signal(&run, name);
        finish(run).exits(4).says("error[NYL-RUN-CANCELLED]");
        eventually("the processes to end", || !any_alive(&ids));
        assert_eq!(dev.log(), "apply first, interrupt");
        assert_eq!(
            dev.expect("status", 0, "first:active stubborn:uncertain")
                .get("lease"),
            None
        );
    }
}

#[test]
fn a_run_under_nohup_outlives_a_hangup() {
    let dev = Dev::initialised(json!({"a": {}}));
    dev.switch("block-apply-a", true);
    let mut command = dev.command("nohup");
    command.args([env!("CARGO_BIN_EXE_nyl"), "reconcile", "-e", "dev"]);
    let run = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the tool", || dev.world("saw-apply-a").exists());
    signal(&run, "HUP");
    dev.switch("block-apply-a", false);
    finish(run).succeeds();
}

#[test]
fn a_run_cannot_be_suspended_while_its_tools_go_on() {
    let dev = Dev::initialised(json!({"a": {}}));
    dev.switch("block-apply-a", true);
    // The kernel suspends no process whose group has no parent outside it.
    let mut command = dev.nyl_with("reconcile", &[]);
    let run = std::os::unix::process::CommandExt::process_group(&mut command, 0);
    let run = run
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the tool", || dev.world("saw-apply-a").exists());
    signal(&run, "TSTP");
    dev.switch("block-apply-a", false);
    eventually("the transition", || {
        dev.files_on("observed") == "units/a.yaml"
    });
    finish(run).succeeds();
}

#[test]
fn tools_are_stopped_when_nyl_itself_is_killed() {
    let (dev, ids) = stubborn(json!({}));
    let mut run = dev.spawn("reconcile --kill-grace 500ms");
    eventually("the tool", || ids.exists());
    run.kill().and_then(|()| run.wait()).unwrap();
    eventually("the processes to end", || !any_alive(&ids));
    assert_eq!(dev.log(), "apply first, interrupt");
}

#[test]
fn a_grandchild_that_holds_the_pipe_does_not_hang_the_run() {
    let dev = Dev::declared(json!({}));
    let block = dev.world("block");
    let ids = dev.world("ids");
    let script = format!(
        "while [ -e {} ]; do sleep 0.05; done & echo $! > {}; printf last",
        block.display(),
        ids.display()
    );
    dev.declare(json!({"a": shell(&script)}));
    dev.switch("block", true);
    dev.run("state init").succeeds();
    dev.run("reconcile").succeeds().says("[dev/a] last\n");
    assert!(any_alive(&ids));
    dev.switch("block", false);
}

#[test]
fn listed_files_have_their_lfs_content_and_neither_a_pointer_nor_a_submodule_passes_for_it() {
    let dev = Dev::initialised(json!({}));
    let id = nyl_cache::Sha256::of(b"content").to_string();
    let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{id}\nsize 7\n");
    dev.write(".gitattributes", "*.bin filter=lfs\n")
        .write("data/large.bin", pointer);
    dev.submodule(".", "library/inner");
    let reads = with(
        shell("test \"$(cat data/large.bin)\" = content"),
        json!({"files": ["data"]}),
    );
    dev.declare(json!({"reads": reads, "nested": {"files": ["library"]}, "other": {}}));
    assert_code(
        &dev.expect("reconcile", 3, "nested:failed other:executed reads:failed"),
        "NYL-LFS-OBJECT",
    );

    dev.write(
        &format!(".git/lfs/objects/{}/{}/{id}", &id[..2], &id[2..4]),
        "content",
    );
    dev.expect("reconcile --unit reads", 0, "reads:executed");
    dev.run("reconcile")
        .exits(3)
        .says("library/inner is a submodule");
    dev.remove(".git/lfs");
    dev.expect("teardown --unit reads", 0, "reads:removed");
}

#[test]
fn an_edit_behind_a_listed_link_runs_the_command_again() {
    let dev = Dev::declared(json!({}));
    dev.write("shared/scripts/run.sh", "one")
        .write("shared/beside", "one");
    for (link, target) in [
        ("file", "shared/scripts/run.sh"),
        ("folder", "shared/scripts"),
        ("chain", "file"),
        ("up", "folder/../beside"),
    ] {
        std::os::unix::fs::symlink(target, dev.path(link)).unwrap();
        dev.declare(json!({link: {"files": [link]}}));
    }
    dev.run("state init").succeeds();
    dev.run("reconcile").succeeds();
    dev.write("shared/scripts/run.sh", "two")
        .commit("Edit the script");
    dev.expect(
        "reconcile",
        0,
        "chain:executed file:executed folder:executed up:current",
    );
    dev.write("shared/beside", "two")
        .commit("Edit its neighbour");
    dev.expect(
        "reconcile",
        0,
        "chain:current file:current folder:current up:executed",
    );
}
