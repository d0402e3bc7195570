use super::terminal::Terminal;
use super::*;

const APPLY: &str = "--worktree -- apply -auto-approve -no-color";

/// The commands of the manual's example, one after the other.
#[test]
#[ignore = "needs tofu, terraform and script"]
fn a_backend_is_moved_at_a_terminal_and_the_next_execution_needs_its_digest() {
    for kind in ["OpenTofu", "Terraform"] {
        let dev = Dev::with_module();
        dev.native("database", kind, json!({}))
            .apply(0, "database:executed");
        let type_in = |line: &str| Terminal::run(&dev, line);
        type_in("nyl hold -e dev --unit database --reason 'repair native state'")
            .finish()
            .succeeds();
        let list = "nyl exec -e dev --unit database --reason 'inspect state' -- state list";
        type_in(list)
            .finish()
            .succeeds()
            .says("terraform_data.server");

        dev.native(
            "database",
            kind,
            json!({"backend": {"path": dev.world("new/database.tfstate")}}),
        );
        let migrate = "nyl exec -e dev --unit database --worktree --reason 'move backend' -- init -migrate-state";
        type_in(migrate)
            .answer("Enter a value", "yes\n")
            .finish()
            .succeeds();
        let audit = dev.marker()["audit"].clone();
        assert_eq!(
            (&audit["changedFields"], &audit["source"]["dirty"]),
            (&json!(["backend.path"]), &json!(true))
        );
        fs::remove_dir_all(dev.world("state")).unwrap();
        assert_eq!(
            dev.exec("--worktree -- state list").succeeds().stdout,
            "terraform_data.server\n"
        );

        dev.commit("Move the backend");
        type_in("nyl resume -e dev --unit database")
            .finish()
            .succeeds();
        let plan = dev
            .nyl(&["plan", "-e", "dev", "--unit", "database", "-o", "json"])
            .succeeds()
            .json();
        assert_eq!(
            plan["units"]["database"]["changes"],
            json!({"resources": {}, "outputs": {}})
        );
        let digest = plan["units"]["database"]["digest"].as_str().unwrap();
        type_in(&format!(
            "nyl reconcile -e dev --unit database --approve database={digest}"
        ))
        .finish()
        .succeeds();
        assert_eq!(
            (dev.marker(), dev.resources()),
            (Value::Null, "database".into())
        );
    }
}

#[test]
#[ignore = "needs tofu"]
fn a_teardown_that_its_recorded_module_refuses_is_finished_by_hand_with_a_piped_answer() {
    let dev = Dev::with_module();
    dev.edit(
        "infra/db/main.tf",
        "  input ",
        "  lifecycle { prevent_destroy = true }\n  input ",
    );
    dev.native("database", "OpenTofu", json!({}))
        .apply(0, "database:executed");
    dev.edit("infra/db/main.tf", "prevent_destroy = true", "")
        .commit("Allow it");
    dev.expect("teardown --all", 3, "database:failed");

    dev.run("hold --unit database --reason stuck").succeeds();
    dev.exec("--worktree -- destroy").exits(1);
    assert_eq!(dev.resources(), "database");
    let yes = fs::File::open(dev.write("../answer", "yes\n").path("../answer")).unwrap();
    Run::of(
        dev.exec_command("--worktree --writable ../world/resources -- destroy")
            .stdin(yes),
    )
    .succeeds();
    dev.run("resume --unit database").succeeds();
    dev.expect("teardown --all", 0, "database:removed");
    assert_eq!(dev.resources(), "");
}

#[test]
#[ignore = "needs tofu"]
fn stdout_is_the_tools_to_the_byte_and_the_record_holds_none_of_it() {
    let mut dev = Dev::with_module();
    dev.sandbox
        .env
        .insert("API_TOKEN".into(), "planted-token".into());
    dev.append(
        "infra/db/main.tf",
        "resource \"terraform_data\" \"note\" { input = \"planted-token ü planted-content\" }\n",
    );
    dev.native(
        "database",
        "OpenTofu",
        json!({"env": {"passthrough": ["API_TOKEN"]}}),
    );
    dev.declare(
        json!({"app": {"values": {"host": {"fromUnit": {"unit": "database", "output": "host"}}}}}),
    );
    dev.expect("reconcile --unit database", 0, "database:executed");
    dev.run("hold --unit database --reason repair").succeeds();

    let desired = dev.state_git(&["rev-parse", "nyl/dev/desired"]);
    let backup = dev.path("../backup");
    let mut pull =
        dev.exec_command("--reason backup --author Operator<operator@example.test> -- state pull");
    Run::of(pull.stdout(fs::File::create(&backup).unwrap())).succeeds();
    fs::copy(
        dev.world("state/database.tfstate"),
        dev.world("terraform.tfstate"),
    )
    .unwrap();
    let direct = dev
        .command("tofu")
        .current_dir(dev.world(""))
        .args(["state", "pull"])
        .output()
        .unwrap()
        .stdout;
    assert!(
        fs::read(&backup).unwrap() == direct
            && fs::read_to_string(&backup)
                .unwrap()
                .contains("planted-token")
    );

    let commits = dev.state_git(&["log", "-2", "--format=%an %s", "nyl/dev/observed"]);
    assert_eq!(
        commits,
        "Operator exec dev: 1 held\nOperator exec dev: 1 held"
    );
    assert_eq!(dev.state_git(&["rev-parse", "nyl/dev/desired"]), desired);
    assert_eq!(
        (
            &dev.trailers("observed")["Nyl-Operation"][0],
            &dev.trailers("observed")["Nyl-Reason"][0]
        ),
        (&"exec".into(), &"backup".into())
    );
    let marker = dev.marker();
    let source = json!({"mode": "deployed", "commit": dev.git(&["rev-parse", "HEAD"])});
    assert_eq!(
        (&marker["by"], &marker["reason"]),
        (&json!("Operator <operator@example.test>"), &json!("backup"))
    );
    let audit = &marker["audit"];
    assert_eq!(
        (&audit["status"], &audit["arguments"], &audit["source"]),
        (&json!(0), &json!(["state", "pull"]), &source)
    );
    assert!(audit["specDigest"].as_str().unwrap().starts_with("sha256:"));

    dev.write("infra/db/notes.txt", "planted-content");
    dev.exec("--worktree -- state show planted-token").exits(1);
    assert_eq!(
        dev.marker()["audit"]["arguments"],
        json!(["state", "show", "***"])
    );
    assert!(!dev.all_state().contains("planted"));

    dev.expect("reconcile", 0, "app:executed database:held");
    dev.run("resume --unit database").succeeds();
    dev.expect(
        "reconcile --unit database --approve database --approve-all",
        2,
        "database:awaiting-approval",
    );
}

#[test]
#[ignore = "needs tofu"]
fn only_the_worktree_has_uncommitted_files_and_never_ignored_ones() {
    let dev = Dev::with_module();
    dev.write(".gitignore", "*.log\nbuild/\n")
        .write("infra/db/edited", "old")
        .write("infra/db/deleted", "");
    dev.write("infra/db/build/tracked", "")
        .git(&["add", "-f", "infra/db/build/tracked"]);
    dev.declare(json!({"network": {}}));
    dev.native("database", "OpenTofu", json!({}))
        .apply(0, "database:executed network:executed");
    dev.run("hold --unit database --reason repair").succeeds();

    dev.write("infra/db/edited", "new")
        .remove("infra/db/deleted")
        .write("infra/db/untracked", "");
    dev.write("infra/db/ignored.log", "")
        .write("infra/db/build/ignored", "")
        .write("../outside", "");
    dev.script("infra/db/program", "");
    let links = [
        ("edited", "inner"),
        ("ignored.log", "dangling"),
        ("..", "parent"),
        ("../../../outside", "outer"),
        ("parent/../../outside", "roundabout"),
    ];
    links.iter().for_each(|(to, name)| {
        std::os::unix::fs::symlink(to, dev.path("infra/db").join(name)).unwrap()
    });
    dev.native(
        "database",
        "OpenTofu",
        json!({"variables": {"size": {"fromUnit": {"unit": "network", "output": "id"}}}}),
    );
    dev.provision(
        "echo \"@$(LC_ALL=C ls -dF build/* [d-u]* | xargs) $(cat edited) $(readlink inner)@\"",
    );
    let seen = "@build/tracked dangling@ edited extra.tf.json inner@ main.tf parent@ program* untracked new edited@";
    let host = format!("host = \"{}.db\"", dev.output("network/id"));
    dev.exec(APPLY)
        .succeeds()
        .says(seen)
        .says(&host)
        .says("NYL-EXEC-LINK")
        .says("infra/db/outer")
        .says("infra/db/roundabout");

    let mut console = dev.exec_command("-- console");
    dev.write(
        "../question",
        "join(\" \", concat([file(\"edited\")], tolist(fileset(\".\", \"[d-mu]*\"))))\n",
    );
    let answer = Run::of(console.stdin(fs::File::open(dev.path("../question")).unwrap()))
        .succeeds()
        .stdout;
    assert_eq!(answer, "\"old deleted edited main.tf\"\n");

    dev.native(
        "database",
        "OpenTofu",
        json!({"source": {"path": "infra/db/parent/db"}}),
    );
    dev.exec("--worktree -- version")
        .exits(125)
        .says("passes through the symbolic link infra/db/parent");
}

#[test]
#[ignore = "needs tofu"]
fn a_pinned_source_is_read_at_its_commit_by_every_command() {
    let dev = Dev::with_module();
    let modules = Sandbox::empty();
    modules
        .write("infra/db/main.tf", MODULE.replace(".db\"", ".pinned\""))
        .git(&["init", "-q", "-b", "main"]);
    let commit = modules.commit("Add a module");
    modules
        .write("infra/db/main.tf", "broken {")
        .commit("Break it");
    let repository = json!({
        "apiVersion": "gitops.nyl/v1", "kind": "GitRepository", "metadata": {"name": "modules"},
        "spec": {"repoURL": modules.project},
    });
    dev.write("modules.yaml", nyl_yaml::to_string(&repository));
    let pin = |commit: &str| json!({"source": {"repositoryRef": {"name": "modules"}, "revision": "main", "commit": commit}});
    assert_code(
        &dev.native("database", "OpenTofu", pin(&"1".repeat(40)))
            .apply(3, "database:failed"),
        "NYL-SOURCE-UNAVAILABLE",
    );
    dev.native("database", "OpenTofu", pin(&commit))
        .apply(0, "database:executed");
    assert_eq!(dev.output("database/host"), "small.pinned");

    dev.run("hold --unit database --reason repair").succeeds();
    dev.write("infra/db/main.tf", "broken {");
    dev.exec("--worktree -- plan -detailed-exitcode").succeeds();
    dev.run("resume --unit database").succeeds();
    dev.remove("modules.yaml")
        .remove(".git/nyl")
        .commit("Forget the repository");
    dev.expect("teardown --all", 0, "database:removed");
}

#[test]
#[ignore = "needs tofu"]
fn every_refusal_exits_125_and_leaves_no_marker() {
    let mut dev = Dev::held(json!({}));
    dev.declare(json!({"script": {}}));
    dev.native("other", "OpenTofu", json!({}))
        .native("gone", "OpenTofu", json!({}))
        .commit("Add");
    dev.run("reconcile --unit other,script").succeeds();
    dev.run("hold --unit script,gone --reason repair")
        .succeeds();
    let heads = dev.heads();
    let refused = |run: Run, said: &str| assert_eq!(run.exits(125).says(said).stdout, "");
    let units = [
        ("other", "EXEC-NOT-HELD"),
        ("script", "EXEC-UNSUPPORTED"),
        ("gone", "EXEC-NOT-DEPLOYED"),
        ("x", "UNIT-UNKNOWN"),
    ];
    for (unit, code) in units {
        refused(
            dev.nyl(&["exec", "-e", "dev", "--unit", unit, "--", "version"]),
            &format!("error[NYL-{code}]"),
        );
    }
    refused(
        dev.nyl(&["exec", "-e", "prod", "--unit", "database", "--", "version"]),
        "NYL-ENVIRONMENT-UNKNOWN",
    );
    refused(dev.exec("--timeout soon -- version"), "not a duration");
    refused(dev.exec("--worktree"), "required");
    for (changes, code) in [
        (
            json!({"backend": {"path": dev.world("state/../state/other.tfstate")}}),
            "NYL-EXEC-SCOPE-CONFLICT",
        ),
        (json!({"env": {"passthrough": ["ABSENT"]}}), "NYL-UNIT-ENV"),
        (
            json!({"backend": {"no_such_setting": 1}}),
            "`tofu init` exited with status 1",
        ),
    ] {
        dev.native("database", "OpenTofu", changes);
        refused(dev.exec("--worktree -- state list"), code);
    }
    assert_eq!(dev.heads(), heads);

    // The marker cannot be committed, so the tool must not start.
    let ran = dev.world("state/ran");
    shim(
        &mut dev.sandbox,
        "tofu",
        &format!("[ $1 = init ] || touch {ran:?}"),
    );
    dev.script(
        "../state.git/hooks/update",
        "#!/bin/sh\n[ $1 != refs/heads/nyl/dev/observed ]\n",
    );
    refused(dev.exec("-- version"), "NYL-GIT");
    refused(dev.exec("-- version"), "NYL-LEASE-BROKEN");
    assert_eq!((dev.heads(), ran.exists()), (heads, false));
}

/// Starts an apply whose provisioner notes the tool's id and its own, and sleeps.
fn start_sleeper(dev: &Dev, flags: &str) -> (Child, std::path::PathBuf) {
    let ids = dev.world("state/ids");
    _ = fs::remove_file(&ids);
    dev.provision(&format!(
        "echo $PPID $$ >{ids:?}.new; mv {ids:?}.new {ids:?}; exec sleep 120"
    ));
    let child =
        piped(&mut dev.exec_command(&format!("{flags}{APPLY} -replace=terraform_data.extra")));
    eventually("the provisioner", || ids.exists());
    (child, ids)
}

#[test]
#[ignore = "needs tofu"]
fn killing_nyl_during_the_tool_leaves_the_marker_and_no_process() {
    let dev = Dev::held(json!({}));
    let (nyl, ids) = start_sleeper(&dev, "");
    dev.exec("-- version").exits(125).says("NYL-LEASE-HELD");
    signal(&nyl, "KILL");
    assert_eq!(finish(nyl).status, None);
    eventually("the tool to stop", || !any_alive(&ids));
    let audit = dev.marker()["audit"].clone();
    assert_eq!(
        (&audit["arguments"][0], &audit["status"]),
        (&json!("apply"), &Value::Null)
    );

    dev.run("lease break --reason killed").succeeds();
    dev.run("recover --reason killed").succeeds();
    dev.run("resume --unit database").succeeds();
    dev.expect("reconcile", 2, "database:awaiting-approval");
}

#[test]
#[ignore = "needs tofu"]
fn the_status_is_the_tools_or_128_plus_its_signal() {
    let mut dev = Dev::held(json!({}));
    let (nyl, ids) = start_sleeper(&dev, "");
    signal(&nyl, "TERM");
    finish(nyl).exits(1).says("the tool was cancelled");
    assert!(!any_alive(&ids));

    dev.native(
        "database",
        "OpenTofu",
        json!({"variables": {"size": "large"}}),
    );
    dev.exec("--worktree -- plan -detailed-exitcode").exits(2);
    dev.provision("kill -s KILL $PPID");
    dev.exec(APPLY).exits(137);
    assert_eq!(dev.marker()["audit"]["status"], 137);

    shim(
        &mut dev.sandbox,
        "tofu",
        "[ $1 = apply ] && exec sleep 120\nreal \"$@\"",
    );
    dev.exec("--timeout 2s -- apply")
        .exits(130)
        .says("timed out after 2s");
}

#[test]
#[ignore = "needs tofu"]
fn a_failed_audit_write_is_reported_and_the_marker_stays() {
    let dev = Dev::held(json!({}));
    let ran = dev.world("state/ran");
    dev.script(
        "../state.git/hooks/update",
        &format!("#!/bin/sh\n[ ! -e {ran:?} ]\n"),
    );
    dev.provision(&format!("touch {ran:?}"));
    let run = dev.exec(APPLY).succeeds();
    assert!(
        run.stderr.contains("error[NYL-EXEC-AUDIT]") && run.stderr.contains("exited with status 0"),
        "{run}"
    );
    assert_eq!(
        (
            &dev.marker()["audit"]["arguments"][0],
            &dev.marker()["audit"]["status"]
        ),
        (&json!("apply"), &Value::Null)
    );
}

#[test]
#[ignore = "needs tofu"]
fn the_lease_is_renewed_while_the_tool_runs_and_can_be_queued_for() {
    let dev = Dev::held(json!({}));
    dev.append("environment.yaml", "    leaseDuration: 6s\n");
    let (nyl, _) = start_sleeper(&dev, "");
    let lease = || dev.state_git(&["rev-parse", "refs/nyl/dev/lease"]);
    let first = lease();
    let queued = piped(&mut dev.exec_command("--wait-lease 5m -- state list"));
    eventually("a renewal", || lease() != first);
    signal(&nyl, "INT");
    finish(nyl).exits(1);
    finish(queued).succeeds().says("terraform_data.server");
}

#[test]
#[ignore = "needs tofu and script"]
fn the_tool_gets_the_terminal_only_if_stdin_is_one_and_gives_it_back() {
    let dev = Dev::held(json!({}));
    dev.native(
        "database",
        "OpenTofu",
        json!({"variables": {"size": "large"}}),
    );
    let apply = "nyl exec -e dev --unit database --worktree -- apply -no-color";
    Terminal::run(&dev, &format!("{apply} </dev/null"))
        .finish()
        .exits(1);

    // Ctrl-Z does nothing, Ctrl-C reaches the tool alone, and afterwards the shell can read again.
    let terminal = Terminal::run(
        &dev,
        &format!("{apply}; echo status=$?; read -r word; echo got=$word"),
    );
    let run = terminal
        .answer("Enter a value", "\x1a\x03")
        .answer("status=1", "more\n")
        .finish();
    run.succeeds().says("got=more").never_says("was cancelled");
    assert_eq!(dev.marker()["audit"]["status"], 1);

    // A pager further down the pipeline gets the terminal when it asks.
    let pager = "{ read -r _; echo paging; read -r key </dev/tty; echo key=$key; cat >/dev/null; }";
    dev.provision(&format!(
        "until [ -e {:?} ]; do sleep 0.1; done",
        dev.world("go")
    ));
    let terminal = Terminal::run(&dev, &format!("set -m; {apply} -auto-approve | {pager}"));
    let terminal = terminal.answer("paging", "q\n").answer("key=q", "");
    dev.switch("go", true);
    // dash does not notice that the pager was continued, and may give the pipeline the status of a stopped job.
    terminal.finish();
    assert_eq!(dev.marker()["audit"]["status"], 0);
}

#[test]
#[ignore = "needs tofu"]
fn deletion_protection_refuses_every_way_to_say_destroy_and_no_other_repair() {
    let mut dev = Dev::held(json!({"env": {"passthrough": ["TF_CLI_ARGS*"]}}));
    let refuses = |dev: &Dev, line: &str| {
        dev.exec(&format!("-- {line} -auto-approve"))
            .exits(125)
            .says("NYL-TEARDOWN-PROTECTED");
    };
    dev.append("environment.yaml", "  deletionProtection: true\n");
    refuses(&dev, "destroy");
    dev.apply(0, "database:held");
    dev.edit("environment.yaml", "  deletionProtection: true\n", "");
    for line in ["-chdir=. destroy", "apply -destroy", "apply --destroy=true"] {
        refuses(&dev, line);
    }
    dev.exec("-- plan -destroy").succeeds();
    dev.exec("-- apply -auto-approve").succeeds();
    dev.sandbox
        .env
        .insert("TF_CLI_ARGS_apply".into(), "-no-color -destroy".into());
    refuses(&dev, "apply");
    assert_eq!(dev.resources(), "database");
}
