use super::*;

#[test]
fn a_unit_in_source_is_replaced_with_a_new_uid_and_its_consumers_keep_their_receipts() {
    let dev = Dev::deployed(stack());
    let old = dev.document("desired", "cache")["uid"].clone();
    let receipt = dev.document("observed", "app");
    dev.expect("teardown --unit cache", 0, "cache:removed");
    assert_eq!(
        (dev.log(), dev.resources()),
        ("teardown cache".into(), "app db".into())
    );
    assert_eq!(
        dev.files_on("desired"),
        "environment.yaml units/app.yaml units/db.yaml"
    );
    assert_eq!(dev.files_on("observed"), "units/app.yaml units/db.yaml");
    dev.expect("reconcile", 0, "app:current cache:executed db:current");
    assert!(old.is_string() && dev.document("desired", "cache")["uid"] != old);
    assert_eq!(dev.document("observed", "app"), receipt);
}

#[test]
fn the_teardown_step_gets_the_stored_values_and_the_receipts_outputs() {
    let dev = Dev::deployed(stack());
    dev.expect("teardown --unit db", 0, "db:removed");
    dev.expect("teardown --unit cache", 0, "cache:removed");
    assert_eq!(
        dev.read("../world/saw-teardown-cache"),
        "v1 {\"outputs\":{\"id\":\"cache-v1\"},\"values\":{\"db\":\"db-v1\"}}\n"
    );
}

#[test]
fn units_are_named_by_repeating_the_flag_or_with_commas_and_go_consumers_first() {
    let dev = Dev::deployed(stack());
    dev.expect(
        "teardown --unit db,app --unit cache",
        0,
        "app:removed cache:removed db:removed",
    );
    assert_eq!(dev.log(), "teardown app, teardown cache, teardown db");
}

#[test]
fn a_unit_pending_teardown_or_retained_is_torn_down_by_name() {
    let dev = Dev::deployed(json!({"left": {}, "kept": {"deletionPolicy": "Retain"}}));
    dev.declare(json!({"left": null, "kept": null}));
    dev.expect("reconcile", 2, "kept:retained left:pending-teardown");
    dev.expect("teardown --unit left,kept", 0, "kept:removed left:removed");
    assert_eq!(
        (
            dev.resources(),
            dev.files_on("desired"),
            dev.files_on("observed")
        ),
        ("".into(), "environment.yaml".into(), "".into())
    );
}

#[test]
fn a_unit_without_a_teardown_step_is_released_and_created_afresh_unless_held() {
    let dev = Dev::deployed(json!({"job": {"teardown": null}}));
    assert_code(
        &dev.expect("teardown --unit job", 0, "job:released"),
        "NYL-UNIT-RELEASED",
    );
    assert_eq!((dev.log(), dev.resources()), ("".into(), "job".into()));
    dev.expect("reconcile", 0, "job:executed");
    dev.expect("teardown --unit job --hold", 0, "job:released");
    dev.expect("reconcile", 0, "job:held");
}

#[test]
fn a_named_unit_waits_for_a_deleting_unit_that_depends_on_it_even_indirectly() {
    let dev = Dev::deployed(json!({"db": {}, "api": {"uses": ["db"]}, "web": {"uses": ["api"]}}));
    dev.declare(json!({"web": null}));
    dev.run("reconcile").exits(2);
    for unit in ["db", "api"] {
        let report = dev.expect(
            &format!("teardown --unit {unit}"),
            2,
            &format!("{unit}:pending-teardown"),
        );
        assert_eq!(report["units"][unit]["waitsFor"], json!(["web"]));
    }
    assert_eq!(dev.log(), "");
    dev.expect(
        "teardown --unit web,api,db",
        0,
        "api:removed db:removed web:removed",
    );
}

#[test]
fn all_tears_down_consumers_first_and_holds_what_is_still_in_source() {
    let dev = Dev::deployed(stack());
    dev.declare(json!({"app": null, "new": {"approval": "manual"}}));
    dev.expect(
        "reconcile",
        2,
        "app:pending-teardown cache:current db:current new:awaiting-approval",
    );
    dev.expect(
        "teardown --all",
        0,
        "app:removed cache:removed db:removed new:held",
    );
    assert_eq!(dev.log(), "teardown app, teardown cache, teardown db");
    assert_eq!(
        dev.files_on("desired"),
        "environment.yaml units/cache.yaml units/db.yaml units/new.yaml"
    );
    let db = dev.document("desired", "db");
    assert_eq!(
        (&db["incarnation"], &db["uid"]),
        (&json!("none"), &Value::Null)
    );
    assert_eq!(
        db["hold"]["reason"],
        "teardown requested; automatic recreation is suspended"
    );
    dev.expect("reconcile --approve-all", 0, "cache:held db:held new:held");
    assert_eq!(dev.log(), "");
}

#[test]
fn all_records_the_reason_in_its_holds_also_for_a_unit_that_was_just_replaced() {
    let dev = Dev::deployed(json!({"a": {}, "b": {}}));
    dev.run("teardown --unit b").succeeds();
    dev.expect("teardown --all --reason closed", 0, "a:removed b:held");
    assert_eq!(
        ["a", "b"].map(|unit| dev.document("desired", unit)["hold"]["reason"].clone()),
        ["closed", "closed"]
    );
}

#[test]
fn a_second_all_does_nothing_and_exits_0() {
    let dev = Dev::deployed(stack());
    dev.run("teardown --all").succeeds();
    let refs = dev.state_git(&["for-each-ref"]);
    let _ = dev.log();
    dev.expect(
        "teardown --all --reason again",
        0,
        "app:held cache:held db:held",
    );
    assert_eq!(
        (dev.state_git(&["for-each-ref"]), dev.log()),
        (refs, "".into())
    );
}

#[test]
fn all_releases_retained_units_and_tombstones_and_the_commit_lists_what_was_left() {
    let retained = json!({"deletionPolicy": "Retain", "uses": ["db"]});
    let dev = Dev::deployed(
        json!({"db": {}, "kept": retained, "tomb": retained, "job": {"teardown": null}}),
    );
    dev.declare(json!({"tomb": null}));
    dev.run("reconcile").succeeds();
    assert_code(
        &dev.expect(
            "teardown --all",
            0,
            "db:removed job:released kept:released tomb:released",
        ),
        "NYL-UNIT-RELEASED",
    );
    assert_eq!(dev.resources(), "job kept tomb");
    for unit in ["job", "kept", "tomb"] {
        assert!(
            dev.message()
                .contains(&format!("- {unit} (Command) released (NYL-UNIT-RELEASED)")),
            "{}",
            dev.message()
        );
        assert!(dev.message().contains(&format!("{{\"id\":\"{unit}-v1\"}}")));
    }
}

#[test]
fn an_unfinished_all_leaves_its_units_deleting_and_the_run_that_completes_one_holds_it() {
    let dev =
        Dev::deployed(json!({"db": {}, "app": {"uses": ["db"], "idempotent": true}, "other": {}}));
    dev.switch("fail-teardown-app", true);
    dev.expect(
        "teardown --all --reason closed",
        3,
        "app:failed db:pending-teardown other:removed",
    );
    let db = dev.document("desired", "db");
    assert_eq!(
        (&db["incarnation"], &db["hold"]),
        (&json!("deleting"), &Value::Null)
    );
    dev.switch("fail-teardown-app", false);
    dev.expect("reconcile", 0, "app:removed db:removed other:held");
    assert_eq!(
        (
            dev.resources(),
            dev.document("desired", "db")["hold"]["reason"].clone()
        ),
        ("".into(), json!("closed"))
    );
}

#[test]
fn a_tombstone_protects_what_it_cites_until_allow_dependents_which_the_commit_records() {
    let dev =
        Dev::deployed(json!({"db": {}, "backup": {"uses": ["db"], "deletionPolicy": "Retain"}}));
    dev.declare(json!({"backup": null}));
    dev.run("reconcile").succeeds();
    assert_code(
        &dev.expect("teardown --unit db", 2, "db:pending-teardown"),
        "NYL-TEARDOWN-HAS-DEPENDENTS",
    );
    assert_eq!(dev.log(), "");
    dev.expect("teardown --unit db --allow-dependents", 0, "db:removed");
    assert!(
        dev.message().contains("allowDependents: [\"backup\"]"),
        "{}",
        dev.message()
    );
}

#[test]
fn forgetting_a_tombstone_frees_what_it_cites() {
    let dev =
        Dev::deployed(json!({"db": {}, "backup": {"uses": ["db"], "deletionPolicy": "Retain"}}));
    dev.declare(json!({"backup": null, "db": null}));
    dev.expect(
        "reconcile --allow-teardown",
        2,
        "backup:retained db:pending-teardown",
    );
    dev.expect("state forget --unit backup", 0, "backup:forgotten");
    dev.expect("teardown --unit db", 0, "db:removed");
    assert_eq!(dev.resources(), "backup");
}

#[test]
fn a_failure_exits_3_stops_only_what_it_depends_on_and_needs_recover_unless_idempotent() {
    let dev = Dev::deployed(json!({"app": {"uses": ["db"]}, "db": {}, "other": {}}));
    dev.switch("fail-teardown-app", true);
    assert_code(
        &dev.expect(
            "teardown --all",
            3,
            "app:failed db:pending-teardown other:removed",
        ),
        "NYL-UNIT-FAILED",
    );
    dev.switch("fail-teardown-app", false);
    dev.log();
    dev.run("teardown --all")
        .exits(3)
        .says("nyl recover -e dev --unit app --retry");
    dev.expect(
        "recover --unit app --retry --reason checked",
        0,
        "app:recovered",
    );
    assert_eq!(dev.log(), "");
    dev.expect("teardown --all", 0, "app:removed db:removed other:held");
}

#[test]
fn an_uncertain_teardown_exits_4_and_the_highest_status_wins() {
    let dev = Dev::deployed(json!({"a": {"uses": ["c"]}, "b": {}, "c": {}}));
    dev.switch("die-teardown-a", true);
    dev.switch("fail-teardown-b", true);
    assert_code(
        &dev.expect(
            "teardown --all",
            4,
            "a:uncertain b:failed c:pending-teardown",
        ),
        "NYL-UNIT-UNCERTAIN",
    );
    dev.expect("status", 0, "a:uncertain b:failed c:pending-teardown");
}

#[test]
fn fail_fast_starts_nothing_after_a_failure_or_an_uncertain_outcome_and_records_what_finished() {
    for (switch, status, result) in [("fail", 3, "failed"), ("die", 4, "uncertain")] {
        let dev = Dev::deployed(json!({"a": {}, "b": {}, "c": {}}));
        dev.switch(&format!("{switch}-teardown-b"), true);
        let results = format!("a:removed b:{result} c:pending-teardown");
        assert_code(
            &dev.expect(
                "teardown --all --fail-fast --concurrency 1",
                status,
                &results,
            ),
            "NYL-RUN-STOPPED",
        );
        assert_eq!(dev.log(), "teardown a, teardown b");
        assert!(
            dev.message().contains("- a (Command) removed")
                && !dev.files_on("observed").contains("a.yaml")
        );
    }
}

#[test]
fn fail_fast_stops_at_an_approval_wait() {
    let dev = Dev::deployed(json!({"a": {"approval": "manual"}, "b": {}}));
    assert_code(
        &dev.expect(
            "teardown --all --fail-fast",
            2,
            "a:awaiting-approval b:pending-teardown",
        ),
        "NYL-RUN-STOPPED",
    );
    dev.expect("teardown --all", 2, "a:awaiting-approval b:removed");
}

#[test]
fn an_unknown_unit_exits_1_before_anything_is_touched() {
    let dev = Dev::deployed(stack());
    let heads = dev.heads();
    dev.run("teardown --unit app,cach")
        .fails("NYL-UNIT-UNKNOWN")
        .says("did you mean `cache`?");
    assert_code(
        &dev.expect("teardown --unit nothing", 1, ""),
        "NYL-UNIT-UNKNOWN",
    );
    assert_eq!((dev.heads(), dev.log()), (heads, "".into()));
}

#[test]
fn a_confirmation_that_no_teardown_waits_for_is_rejected_before_anything_runs() {
    let dev = Dev::deployed(json!({"a": {}}));
    let heads = dev.heads();
    dev.run("teardown --unit a --confirm-removed")
        .fails("NYL-CONFIRMATION-REJECTED");
    dev.run("teardown --all --confirm-removed")
        .fails("NYL-CONFIRMATION-REJECTED");
    assert_eq!((dev.heads(), dev.log()), (heads, "".into()));
}

#[test]
fn a_usage_error_exits_1_since_2_means_waiting() {
    let dev = Dev::declared(json!({}));
    for line in [
        "teardown",
        "teardown --all --unit a",
        "teardown --all --wait-lease 10",
        "teardown --all --author me",
        "hold --unit a",
        "get units --x",
    ] {
        dev.run(line).exits(1).says("--help");
    }
    dev.nyl(&["teardown", "--all"])
        .exits(1)
        .says("--environment");
    dev.nyl(&["teardown", "--help"])
        .succeeds()
        .says("--confirm-removed");
}

#[test]
fn one_commit_on_each_branch_carries_the_author_and_trailers_that_a_reason_cannot_forge() {
    let dev = Dev::deployed(stack());
    let before = dev.heads();
    let flags = [
        "--author",
        "On Call <oncall@example.test>",
        "--reason",
        "incident\n\nNyl-Operation: forged\nNyl-Requested-By: x",
    ];
    let report = Run::of(&mut dev.nyl_with("teardown --all -o json", &flags))
        .succeeds()
        .json();
    assert_eq!(
        dev.state_git(&["rev-parse", "nyl/dev/desired^", "nyl/dev/observed^"]),
        before
    );
    let expected = json!({
        "Nyl-Operation": ["teardown"],
        "Nyl-Run-Id": [report["run"]],
        "Nyl-Environment": ["dev"],
        "Nyl-Source-Commit": [dev.git(&["rev-parse", "HEAD"])],
        "Nyl-Requested-By": ["On Call <oncall@example.test>"],
        "Nyl-Reason": ["incident  Nyl-Operation: forged Nyl-Requested-By: x"],
    });
    for branch in ["desired", "observed"] {
        assert_eq!(json!(dev.trailers(branch)), expected);
        let head = dev.state_git(&[
            "log",
            "-1",
            "--format=%an <%ae> %s",
            &format!("nyl/dev/{branch}"),
        ]);
        assert_eq!(
            head,
            "On Call <oncall@example.test> teardown dev: 3 removed"
        );
    }
}

#[test]
fn the_author_defaults_to_gits_user() {
    let dev = Dev::deployed(json!({"a": {}}));
    dev.git(&["config", "user.name", "Configured"]);
    dev.git(&["config", "user.email", "configured@example.test"]);
    Run::of(
        dev.nyl_with("teardown --all", &[])
            .env_remove("GIT_AUTHOR_NAME")
            .env_remove("GIT_AUTHOR_EMAIL"),
    )
    .succeeds();
    assert_eq!(
        dev.trailers("desired")["Nyl-Requested-By"],
        ["Configured <configured@example.test>"]
    );
}

#[test]
fn the_table_goes_to_stdout_and_the_tools_output_to_stderr() {
    let dev = Dev::deployed(json!({"worker": {}}));
    let run = Run::of(
        dev.nyl_with("teardown --unit worker --hold", &["project/units"])
            .current_dir(dev.root()),
    )
    .succeeds();
    let id = &dev.trailers("desired")["Nyl-Run-Id"][0];
    let heads = dev.heads().replace('\n', "\n  observed: ");
    let table = "UNIT    KIND     RESULT   DETAIL\nworker  Command  removed\n";
    assert_eq!(
        run.stdout,
        format!("{table}\n  run:      {id}\n  desired:  {heads}\n")
    );
    let start = "[dev/worker] starting Command (teardown)\n[dev/worker] removed worker\n[dev/worker] removed in ";
    assert!(run.stderr.starts_with(start), "{run}");
}

#[test]
fn the_json_report_has_the_run_the_commits_and_the_units_in_order() {
    let dev = Dev::deployed(json!({"db": {"teardown": null}, "web": {"uses": ["db"]}}));
    let report = dev.expect("teardown --all", 0, "db:released web:removed");
    assert_eq!(
        format!(
            "{}\n{}",
            report["desired"].as_str().unwrap(),
            report["observed"].as_str().unwrap()
        ),
        dev.heads()
    );
    assert_eq!(report["run"], dev.trailers("desired")["Nyl-Run-Id"][0]);
    assert_eq!(report["unitOrder"], json!(["web", "db"]));
    assert_eq!(
        report["units"]["web"],
        json!({"kind": "Command", "result": "removed", "detail": ""})
    );
    let note = &report["diagnostics"][0];
    assert_eq!(
        (&note["code"], &note["severity"]),
        (&json!("NYL-UNIT-RELEASED"), &json!("note"))
    );
    assert!(note["message"].as_str().unwrap().starts_with("db: ") && note["fix"].is_string());
}

#[test]
fn it_works_from_a_fresh_clone_of_any_kind_after_the_units_and_their_script_were_deleted() {
    for kind in ["--depth=1", "--filter=blob:none", "--filter=tree:0"] {
        let mut dev = Dev::deployed(stack());
        dev.remove("units")
            .remove("unit.sh")
            .commit("Delete everything");
        dev.move_to_clone(&[kind]);
        dev.expect("teardown --all", 0, "app:removed cache:removed db:removed");
        assert_eq!(dev.log(), "teardown app, teardown cache, teardown db");
    }
}

#[test]
fn it_works_while_the_source_is_broken() {
    let dev = Dev::deployed(stack());
    dev.edit("units/db.yaml", "v1", "{{ values.missing | }}")
        .edit("units/app.yaml", "  name: app", "\tname: [app");
    dev.append("environment.yaml", "  unitSelecter: 3\n")
        .write("nyl.toml", "[broken")
        .write("unit.sh", "exit 1")
        .commit("Break it");
    dev.run("reconcile").exits(1);
    dev.run("teardown --all").succeeds().says("warning[NYL-");
    assert_eq!(dev.resources(), "");
}

#[test]
fn it_works_without_a_declaration_or_a_project_given_the_state_repository() {
    let dev = Dev::declared(json!({"a": {}, "b": {}}));
    dev.git(&["clone", "-q", "--bare", ".", "../origin.git"]);
    dev.git(&["remote", "add", "origin", "../origin.git"]);
    dev.run("state init").succeeds();
    dev.run("reconcile").succeeds();
    dev.remove("environment.yaml");
    dev.run("teardown --unit a")
        .fails("NYL-ENVIRONMENT-UNKNOWN")
        .says("--state-repository");
    dev.expect(
        "teardown --unit a --state-repository ../state.git",
        0,
        "a:removed",
    );
    Run::of(
        dev.nyl_with("teardown --all --state-repository state.git", &[])
            .current_dir(dev.root()),
    )
    .succeeds();
    assert_eq!(dev.resources(), "");
}

#[test]
fn an_edit_that_was_never_approved_or_was_blocked_does_not_change_what_is_torn_down() {
    let dev = Dev::deployed(json!({"db": {"approval": "manual"}, "app": {"uses": ["db"]}}));
    dev.script("unit.sh", "#!/bin/sh\nexit 9\n");
    let db = json!({"version": "v2", "approval": "manual"});
    dev.declare(json!({"db": db, "app": {"version": "v2", "dependsOn": ["db"]}}));
    dev.expect("reconcile", 2, "app:blocked db:awaiting-approval");
    dev.expect("teardown --all --approve db", 0, "app:removed db:removed");
    assert!(["app", "db"].iter().all(|unit| {
        dev.read(&format!("../world/saw-teardown-{unit}"))
            .starts_with("v1 ")
    }));
}

#[test]
fn a_source_commit_that_is_gone_fails_before_any_effect_until_source_names_a_stand_in() {
    let dev = Dev::deployed(json!({"a": {}}));
    let recorded = dev.git(&["rev-parse", "HEAD"]);
    dev.remove(".git").git(&["init", "-q", "-b", "main"]);
    let used = dev.commit("Start the history again");
    dev.run("teardown --all")
        .exits(3)
        .says("error[NYL-SOURCE-UNAVAILABLE]")
        .says("--source");
    assert_eq!(
        (
            dev.log(),
            dev.document("observed", "a")["condition"].clone()
        ),
        ("".into(), Value::Null)
    );
    let report = dev.expect("teardown --all --source main", 0, "a:removed");
    assert_code(&report, "NYL-SOURCE-OVERRIDE");
    assert_eq!(
        report["units"]["a"]["sourceOverride"],
        json!({"recorded": recorded, "used": used})
    );
    assert!(
        dev.message()
            .contains(&format!("sourceOverride: {{\"recorded\":\"{recorded}\""))
    );
}

#[test]
fn source_is_not_used_while_the_recorded_commit_is_there() {
    let dev = Dev::deployed(json!({"a": {}}));
    dev.remove("unit.sh").commit("Delete the script");
    let report = dev.expect("teardown --all --source HEAD", 0, "a:removed");
    assert_eq!(report["units"]["a"].get("sourceOverride"), None);
}

#[test]
fn its_plan_shows_the_waves_and_what_each_unit_waits_for_and_writes_nothing() {
    let dev = Dev::deployed(json!({"db": {}, "app": {"uses": ["db"]}, "job": {"teardown": null}}));
    let refs = dev.state_git(&["for-each-ref"]);
    let plan = dev.expect("plan --teardown", 0, "app:teardown db:teardown job:release");
    assert_eq!(
        (&plan["waves"], &plan["units"]["db"]["waitsFor"]),
        (&json!([["app", "job"], ["db"]]), &json!(["app"]))
    );
    assert_eq!(
        plan["units"]["db"]["uid"],
        dev.document("desired", "db")["uid"]
    );
    dev.run("plan --teardown --unit db,app")
        .succeeds()
        .says("waits for app")
        .says("wave 2: db")
        .never_says("job");
    assert_eq!(
        (dev.state_git(&["for-each-ref"]), dev.log()),
        (refs, "".into())
    );
}

#[test]
fn without_any_project_the_states_repository_gives_the_deployed_commit() {
    let dev = Dev::declared(json!({"db": {}}));
    dev.edit(
        "environment.yaml",
        "  state:\n    repository: {repoURL: ../state.git}\n",
        "  values: {}\n",
    )
    .commit("Keep the state here");
    dev.run("state init").succeeds();
    dev.run("reconcile").succeeds();
    let project = dev.path("").display().to_string();
    let mut teardown = dev.nyl_with("teardown --all --state-repository", &[&project]);
    Run::of(teardown.current_dir(dev.world(""))).succeeds();
    assert_eq!(dev.resources(), "");
}
