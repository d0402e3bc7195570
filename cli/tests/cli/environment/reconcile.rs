use super::*;

#[test]
fn units_run_producers_first_and_again_only_when_their_inputs_change() {
    let dev = Dev::initialised(stack());
    dev.expect("reconcile", 0, "app:executed cache:executed db:executed");
    assert_eq!(dev.log(), "apply db, apply cache, apply app");
    assert_eq!(
        dev.document("observed", "db")["receipt"]["outputs"],
        json!({"id": "db-v1"})
    );
    assert_eq!(
        dev.document("observed", "app")["receipt"]["read"]["db"]["uid"],
        dev.document("desired", "db")["uid"]
    );
    dev.declare(json!({"cache": {"uses": ["db"], "version": "v2"}}));
    dev.expect("reconcile", 0, "app:executed cache:executed db:current");
    assert_eq!(
        dev.run("get output cache/id").succeeds().stdout,
        "cache-v2\n"
    );
    assert_eq!(
        dev.run("get output cache/id -o json").succeeds().stdout,
        "\"cache-v2\"\n"
    );
    dev.run("get output cache/ids")
        .fails("NYL-OUTPUT-UNKNOWN")
        .says("did you mean `id`?");
    dev.expect("get units", 0, "app:active cache:active db:active");
}

#[test]
fn with_nothing_to_do_it_starts_no_tool_and_writes_nothing_even_from_a_later_commit_elsewhere() {
    let mut dev = Dev::deployed(json!({"a": {"files": ["*.sh"]}}));
    dev.write("README", "")
        .append("units/a.yaml", "# A comment\n")
        .commit("Document it");
    dev.git(&["clone", "-q", ".", "../elsewhere"]);
    dev.sandbox.project = dev.root().join("elsewhere");
    let refs = dev.state_git(&["for-each-ref"]);
    dev.expect("reconcile", 0, "a:current");
    assert_eq!(
        (dev.state_git(&["for-each-ref"]), dev.log()),
        (refs, "".into())
    );
}

#[test]
fn the_files_that_a_unit_lists_enter_its_key_and_others_do_not() {
    let dev = Dev::declared(json!({}));
    dev.write("config/deep/a.txt", "1")
        .write("config/b.md", "1")
        .write("data/c", "1");
    dev.declare(json!({"glob": {"files": ["config/**/*.txt"]}, "folder": {"files": ["/data"]}}));
    dev.run("state init").succeeds();
    dev.run("reconcile").succeeds();
    dev.write("config/b.md", "2")
        .write("data/new", "1")
        .commit("Edit");
    dev.expect("reconcile", 0, "folder:executed glob:current");
    dev.write("config/deep/a.txt", "2")
        .write("data-other", "1")
        .commit("Edit");
    dev.expect("reconcile", 0, "folder:current glob:executed");
    dev.declare(json!({"glob": {"files": ["confg/*"]}, "folder": {"files": ["../outside"]}}));
    dev.run("reconcile")
        .exits(3)
        .says("`confg/*` matches no file")
        .says("leads out of the repository");
}

#[test]
fn a_unit_that_leaves_waits_for_allow_teardown_and_restoring_it_runs_nothing() {
    let dev = Dev::deployed(stack());
    dev.append(
        "environment.yaml",
        "  unitSelector: {matchLabels: {stage: typo}}\n",
    )
    .commit("Select nothing");
    let pending = "app:pending-teardown cache:pending-teardown db:pending-teardown";
    dev.expect("plan", 0, pending);
    assert_code(
        &dev.expect("reconcile", 2, pending),
        "NYL-TEARDOWN-NOT-ALLOWED",
    );
    dev.git(&["revert", "--no-edit", "HEAD"]);
    dev.expect("reconcile", 0, "app:current cache:current db:current");
    assert_eq!(dev.log(), "");
    dev.declare(json!({"app": {"enabled": false}, "cache": null}));
    dev.expect(
        "reconcile --allow-teardown",
        0,
        "app:removed cache:removed db:current",
    );
    assert_eq!(dev.log(), "teardown app, teardown cache");
}

#[test]
fn a_returning_unit_adopts_its_tombstone_and_one_without_a_teardown_is_released() {
    let kept = json!({"deletionPolicy": "Retain"});
    let dev = Dev::deployed(json!({"kept": kept, "job": {"teardown": null}}));
    let uid = dev.document("desired", "kept")["uid"].clone();
    dev.declare(json!({"kept": null, "job": null}));
    dev.expect(
        "reconcile --allow-teardown",
        0,
        "job:released kept:retained",
    );
    dev.declare(json!({"kept": kept}));
    dev.expect("reconcile", 0, "kept:current");
    assert_eq!(
        (dev.log(), dev.document("desired", "kept")["uid"].clone()),
        ("".into(), uid)
    );
}

#[test]
fn an_old_dependency_stays_until_its_consumer_has_moved_on() {
    let dev = Dev::deployed(json!({"old": {}, "app": {"uses": ["old"]}}));
    dev.declare(json!({"old": null, "app": {"idempotent": true}}));
    dev.switch("fail-apply-app", true);
    dev.expect(
        "reconcile --allow-teardown",
        3,
        "app:failed old:pending-teardown",
    );
    dev.switch("fail-apply-app", false);
    dev.expect("reconcile --allow-teardown", 0, "app:executed old:removed");
    assert_eq!(dev.log(), "apply app, apply app, teardown old");
}

#[test]
fn a_failure_blocks_only_its_consumers_and_waits_for_recover_whatever_is_edited() {
    let dev = Dev::initialised(json!({"db": {}, "app": {"uses": ["db"]}, "other": {}}));
    dev.switch("fail-apply-db", true);
    dev.expect("reconcile", 3, "app:blocked db:failed other:executed");
    dev.log();
    dev.expect("reconcile", 3, "app:blocked db:failed other:current");
    dev.declare(json!({"db": {"version": "v2"}}));
    dev.run("reconcile").exits(3);
    assert_eq!(dev.log(), "");
    dev.switch("fail-apply-db", false);
    dev.run("recover --unit db --retry --reason fixed")
        .succeeds();
    dev.expect("reconcile", 0, "app:executed db:executed other:current");
}

#[test]
fn going_back_after_a_failed_edit_runs_the_old_spec_again() {
    let dev = Dev::deployed(json!({"db": {}}));
    dev.switch("fail-apply-db", true);
    dev.declare(json!({"db": {"version": "v2"}}));
    dev.run("reconcile").exits(3);
    dev.switch("fail-apply-db", false);
    dev.declare(json!({"db": {}}));
    dev.expect("reconcile", 3, "db:failed");
    dev.run("recover --unit db --retry --reason checked")
        .succeeds();
    dev.expect("reconcile", 0, "db:executed");
}

#[test]
fn a_unit_whose_creation_failed_can_be_torn_down_after_it_left_the_source() {
    let dev = Dev::initialised(json!({"db": {}}));
    dev.switch("die-apply-db", true);
    dev.expect("reconcile", 4, "db:uncertain");
    dev.declare(json!({"db": null}));
    dev.expect("reconcile --allow-teardown", 0, "db:removed");
}

#[test]
fn unit_runs_only_the_named_units_whose_dependencies_must_be_current() {
    let dev = Dev::initialised(stack());
    dev.expect("reconcile --unit cache", 2, "cache:blocked");
    dev.expect("reconcile --unit db", 0, "db:executed");
    dev.expect("reconcile --unit cache", 0, "cache:executed");
}

#[test]
fn a_unit_starts_as_soon_as_it_can_within_the_concurrency() {
    let dev = Dev::initialised(
        json!({"a": {}, "b": {}, "c": {"uses": ["b"]}, "d": {"uses": ["c"]}, "e": {"uses": ["c"]}}),
    );
    dev.switch("block-apply-d", true);
    dev.switch("block-apply-a", true);
    let run = dev.spawn_until("reconcile --concurrency 2", "apply-d");
    dev.expect("status", 0, "a:running b:active c:active d:running");
    ["block-apply-a", "block-apply-d"]
        .iter()
        .for_each(|switch| dev.switch(switch, false));
    finish(run).succeeds();
}

#[test]
fn the_plan_shows_waves_changes_and_what_each_unit_waits_for() {
    let dev = Dev::initialised(stack());
    let plan = dev.expect("plan", 0, "app:create cache:create db:create");
    assert_eq!(plan["waves"], json!([["db"], ["cache"], ["app"]]));
    assert_eq!(plan["units"]["app"]["waitsFor"], json!(["cache", "db"]));
    dev.run("reconcile").succeeds();
    dev.run("plan").succeeds().says("nothing would run");
    dev.declare(json!({"db": {"idempotent": true}, "app": null}));
    let plan = dev.expect(
        "plan --allow-teardown",
        0,
        "app:teardown cache:may-update db:update",
    );
    assert_eq!(
        (&plan["waves"], &plan["units"]["db"]["detail"]),
        (
            &json!([["app", "db"], ["cache"]]),
            &json!("changes idempotent")
        )
    );
}

#[test]
fn uncommitted_files_are_not_rendered_or_run() {
    let dev = Dev::deployed(json!({"a": {}}));
    dev.edit("units/a.yaml", "v1", "v2")
        .write("unit.sh", "exit 1");
    assert_code(
        &dev.expect("reconcile", 0, "a:current"),
        "NYL-SOURCE-UNCOMMITTED",
    );
}

#[test]
fn the_source_must_be_reachable_from_a_protected_ref() {
    let dev = Dev::deployed(json!({"a": {}}));
    dev.git(&["switch", "-q", "-c", "topic/x"]);
    dev.declare(json!({"a": {"version": "v2"}}));
    dev.run("reconcile").fails("NYL-SOURCE-UNPROTECTED");
    assert_code(&dev.expect("plan", 0, "a:update"), "NYL-SOURCE-UNPROTECTED");
    dev.expect("reconcile --source main", 0, "a:current");
    for setting in [
        "protectedRefs: [main, 'topic/*']",
        "allowUnprotectedSource: true",
    ] {
        dev.write("environment.yaml", format!("{ENVIRONMENT}  {setting}\n"))
            .commit("Trust it");
        dev.run("reconcile").succeeds();
    }
    assert_eq!(dev.log(), "apply a");
}

#[test]
fn with_an_origin_its_branches_decide_on_protection_and_on_the_declared_revision() {
    let mut dev = Dev::deployed(json!({"a": {}}));
    dev.git(&["clone", "-q", ".", "../clone"]);
    dev.declare(json!({"a": {"version": "v2"}}));
    dev.sandbox.project = dev.root().join("clone");
    dev.expect("reconcile", 0, "a:current");
    dev.declare(json!({"a": {"version": "unpushed"}}));
    dev.run("reconcile")
        .fails("NYL-SOURCE-UNPROTECTED")
        .says("on origin");
    dev.append("environment.yaml", "  source: {revision: main}\n");
    dev.expect("reconcile", 0, "a:executed");
    assert_eq!(dev.read("../world/resources/a"), "v2\n");
}

#[test]
fn a_sparse_partial_clone_runs_every_file_of_the_commit() {
    let mut dev = Dev::initialised(stack());
    dev.move_to_clone(&["--filter=blob:none", "--sparse"]);
    assert!(!dev.path("units").exists());
    dev.expect("reconcile", 0, "app:executed cache:executed db:executed");
}

#[test]
fn an_output_says_so_when_a_later_execution_has_failed() {
    let dev = Dev::deployed(json!({"db": {}}));
    dev.run("get output db/id").succeeds().never_says("earlier");
    dev.switch("fail-apply-db", true);
    dev.expect("reconcile --unit db --reapply", 3, "db:failed");
    dev.run("get output db/id")
        .succeeds()
        .says("from an earlier execution");
}
