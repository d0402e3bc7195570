//! Finding, recording and repairing drift, with Commands.

use super::*;

/// `db` is safe to repeat, `app` is not, and `plain` has no check.
fn checked() -> Dev {
    Dev::deployed(json!({
        "db": {"checks": true, "idempotent": true},
        "app": {"checks": true, "uses": ["db"]},
        "plain": {},
    }))
}

#[test]
fn drift_is_recorded_once_shown_by_status_and_repaired_only_when_asked() {
    let dev = checked();
    let heads = dev.heads();
    let report = dev.expect("detect-drift", 0, "app:clean db:clean plain:unsupported");
    assert_eq!(
        (&report["units"]["db"]["check"], dev.heads()),
        (&json!("clean"), heads.clone())
    );
    assert!(
        dev.read("../world/saw-detect-drift-app")
            .contains(r#""outputs":{"id":"app-v1"}"#)
    );

    dev.remove("../world/resources/db");
    let drifted = "app:clean db:drifted plain:unsupported";
    assert_code(
        &dev.expect("detect-drift", 3, drifted),
        "NYL-DRIFT-DETECTED",
    );
    let recorded = dev.heads();
    assert_eq!(recorded.lines().next(), heads.lines().next());
    assert_eq!(dev.trailers("observed")["Nyl-Operation"], ["detect-drift"]);
    dev.expect("detect-drift", 3, drifted);
    dev.expect("status", 0, "app:active db:drifted plain:active");
    let report = dev.expect("reconcile", 0, "app:current db:current plain:current");
    assert_code(&report, "NYL-DRIFT-DETECTED");
    assert_eq!(
        (dev.heads(), dev.resources()),
        (recorded, "app plain".into())
    );

    // A check that fails takes back nothing.
    dev.switch("fail-detect-drift-db", true);
    dev.expect("detect-drift --unit db", 2, "db:unknown");
    dev.expect("status", 0, "app:active db:drifted plain:active");
    dev.switch("fail-detect-drift-db", false);
    dev.write("../world/resources/db", "v1\n");
    dev.expect("detect-drift --unit db", 0, "db:clean");
    dev.expect("status", 0, "app:active db:active plain:active");
}

#[test]
fn a_reconcile_repairs_what_is_safe_to_repeat_and_the_rest_after_an_approval() {
    let dev = checked();
    dev.remove("../world/resources/db")
        .remove("../world/resources/app");
    // `app` reads an output, which the repair may change.
    dev.expect(
        "reconcile --detect-drift",
        2,
        "app:blocked db:awaiting-approval plain:current",
    );
    dev.log();
    let report = dev.expect(
        "reconcile --detect-drift --approve db",
        2,
        "app:awaiting-approval db:executed plain:current",
    );
    assert_eq!(report["units"]["db"]["check"], "drifted");
    assert_eq!(dev.log(), "detect-drift db, apply db, detect-drift app");
    dev.expect("status", 0, "app:drifted db:active plain:active");
    dev.expect(
        "reconcile --detect-drift --approve app",
        0,
        "app:executed db:current plain:current",
    );
    assert_eq!(dev.resources(), "app db plain");
    dev.expect("status", 0, "app:active db:active plain:active");
}

#[test]
fn a_failed_check_repairs_nothing_and_holds_up_no_consumer_and_a_hold_stops_a_repair() {
    let dev = checked();
    dev.remove("../world/resources/db");
    dev.switch("fail-detect-drift-db", true);
    dev.declare(json!({"app": {"uses": ["db"], "version": "v2"}}));
    dev.expect(
        "reconcile --detect-drift",
        2,
        "app:executed db:unknown plain:current",
    );
    dev.switch("fail-detect-drift-db", false);
    dev.run("hold --unit db --reason incident").succeeds();
    dev.expect("detect-drift --unit db", 3, "db:drifted");
    dev.expect(
        "reconcile --detect-drift",
        0,
        "app:current db:held plain:current",
    );
    dev.expect("reconcile --unit db --reapply", 2, "db:blocked");
    assert_eq!(dev.resources(), "app plain");
}

#[test]
fn reapply_runs_only_the_named_units_and_needs_their_approvals() {
    let dev = Dev::deployed(json!({"db": {}, "app": {"uses": ["db"], "approval": "manual"}}));
    dev.run("reconcile --reapply").exits(1).says("--unit");
    dev.expect("plan --unit db --reapply", 0, "db:update");
    dev.expect("reconcile --unit db --reapply", 0, "db:executed");
    dev.expect("reconcile --unit app --reapply", 2, "app:awaiting-approval");
    dev.expect("reconcile", 0, "app:current db:current");
    assert_eq!(dev.log(), "apply db");
}

#[test]
fn what_cannot_be_checked_never_passes_for_clean() {
    let dev = checked();
    assert_code(
        &dev.expect("detect-drift --unit plain", 2, "plain:unknown"),
        "NYL-DRIFT-UNSUPPORTED",
    );
    dev.run("detect-drift --unit dbs").fails("NYL-UNIT-UNKNOWN");
    dev.switch("fail-apply-db", true);
    dev.run("reconcile --unit db --reapply").exits(3);
    let report = dev.expect(
        "detect-drift",
        2,
        "app:clean db:no-receipt plain:unsupported",
    );
    assert_code(&report, "NYL-DRIFT-NO-RECEIPT");
}

#[test]
fn a_check_holds_the_lease_passes_on_a_hold_and_frees_the_lease_when_it_is_cancelled() {
    let dev = checked();
    let check = dev.spawn_until("detect-drift -o json", "detect-drift-db");
    dev.run("reconcile").exits(2).says("NYL-LEASE-HELD");
    dev.run("hold --unit plain --reason meanwhile").succeeds();
    signal(&check, "INT");
    assert_eq!(
        finish(check).exits(4).json()["units"]["db"]["check"],
        "unknown"
    );
    dev.expect("reconcile", 0, "app:current db:current plain:held");
}
