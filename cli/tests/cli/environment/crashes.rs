//! SIGKILL at every point between two effects.

use super::expiry::{CREATE, SWEEP};
use super::*;

/// Notes each point that is passed, and kills nyl at the chosen one, as well as whatever called it.
const POINT: &str = r#"#!/bin/sh
world=${0%/*}
echo "$1" >> "$world/points"
[ "$(wc -l < "$world/points")" -eq "$(cat "$world/fatal")" ] && kill -s KILL "$2" $PPID
exit 0
"#;

/// Runs `line` until point `fatal`. The points that it passed, if it died.
fn crash(dev: &mut Dev, line: &str, fatal: usize) -> Option<Vec<String>> {
    dev.write("../world/fatal", fatal.to_string())
        .write("../world/points", "");
    dev.script("../world/point", POINT);
    let point = dev.world("point").display().to_string();
    dev.wrap_git(&format!(
        "{point} 'before push' $PPID; real || exit; {point} 'after push' $PPID"
    ));
    let grace = if line.starts_with("detect-drift") {
        ""
    } else {
        " --kill-grace 0s"
    };
    let run = dev.run_as_is(&format!("{line} --concurrency 1{grace}"));
    dev.sandbox.env.remove("PATH");
    dev.remove("../world/point");
    if run.status.is_some() {
        run.exits(if line.starts_with("detect-drift") {
            3
        } else {
            0
        });
        return None;
    }
    Some(
        dev.read("../world/points")
            .lines()
            .map(String::from)
            .collect(),
    )
}

fn survives_every_crash(begin: fn(Value) -> Dev, line: &str, operation: &str, resources: &str) {
    let mut deaths = vec![];
    for fatal in 1.. {
        let mut dev = begin(
            json!({"db": {}, "cache": {"uses": ["db"], "idempotent": true}, "app": {"uses": ["cache"]}}),
        );
        let Some(points) = crash(&mut dev, &format!("{line} -e dev"), fatal) else {
            break;
        };
        dev.run("lease break --reason killed").succeeds();
        let takeover = dev.run(&format!("{line} -o json"));
        let report = takeover.json();
        let log = dev.log();
        let mut uncertain = vec![];
        for unit in ["app", "cache", "db"] {
            let runs = log.matches(&format!("{operation} {unit}")).count();
            let after_end = points
                .iter()
                .skip_while(|point| **point != format!("end {operation}-{unit}"));
            let saved = after_end.into_iter().any(|point| point == "after push");
            let is_uncertain = report["units"][unit]["result"] == "uncertain";
            assert!(
                !saved || (runs == 1 && !is_uncertain),
                "the result of {unit} was lost after {points:?}: {takeover}"
            );
            assert!(
                unit == "cache" || runs <= 1,
                "{unit} ran twice after {points:?}"
            );
            uncertain.extend(is_uncertain.then_some(unit));
        }
        assert!(
            uncertain.len() <= 1 && !uncertain.contains(&"cache"),
            "{takeover}"
        );
        takeover.exits(if uncertain.is_empty() { 0 } else { 4 });
        for unit in uncertain {
            dev.run(&format!("recover --unit {unit} --retry --reason checked"))
                .succeeds();
            dev.run(line).succeeds();
        }
        assert_eq!(dev.resources(), resources, "after {points:?}");
        let state = if resources.is_empty() {
            "held"
        } else {
            "active"
        };
        dev.expect(
            "status",
            0,
            &format!("app:{state} cache:{state} db:{state}"),
        );
        assert_eq!(
            dev.state_git(&["for-each-ref", "--format=%(refname)", "refs/nyl"]),
            "refs/nyl/dev/lease"
        );
        assert_eq!(dev.state_git(&["fsck", "--strict", "--no-dangling"]), "");
        deaths.push(points.last().unwrap().split(' ').next().unwrap().to_owned());
    }
    let count = |kind| deaths.iter().filter(|death| *death == kind).count();
    assert!(
        count("before") >= 6 && count("after") >= 6 && count("start") >= 2 && count("end") >= 2,
        "{deaths:?}"
    );
}

#[test]
fn reconcile_survives_sigkill_before_and_after_every_push_and_every_tool() {
    survives_every_crash(Dev::initialised, "reconcile", "apply", "app cache db");
}

#[test]
fn teardown_survives_sigkill_before_and_after_every_push_and_every_tool() {
    survives_every_crash(Dev::deployed, "teardown --all", "teardown", "");
}

/// Kills `line` at each point in turn. Each time `afterwards` gets the environment, with its lease broken.
fn after_every_crash(begin: impl Fn() -> Dev, line: &str, least: usize, afterwards: impl Fn(&Dev)) {
    for fatal in 1.. {
        let mut dev = begin();
        let Some(points) = crash(&mut dev, line, fatal) else {
            assert!(fatal > least, "{line} has only {fatal} points");
            return;
        };
        // There may be no state yet, or none any more.
        dev.run("lease break --reason killed");
        let checked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| afterwards(&dev)));
        assert!(checked.is_ok(), "after {points:?}");
        assert_eq!(dev.state_git(&["for-each-ref", "refs/nyl/dev/runs"]), "");
        assert_eq!(dev.state_git(&["fsck", "--strict", "--no-dangling"]), "");
    }
}

fn repeatable() -> Value {
    json!({"db": {"idempotent": true, "checks": true}})
}

fn drifted() -> Dev {
    let dev = Dev::deployed(repeatable());
    dev.remove("../world/resources/db");
    dev
}

#[test]
fn a_check_and_a_repair_of_drift_survive_sigkill_everywhere() {
    after_every_crash(drifted, "detect-drift -e dev", 5, |dev| {
        dev.expect("detect-drift", 3, "db:drifted");
        dev.expect("status", 0, "db:drifted");
        assert_eq!(dev.resources(), "");
    });
    for line in ["reconcile --detect-drift", "reconcile --unit db --reapply"] {
        after_every_crash(drifted, &format!("{line} -e dev"), 10, |dev| {
            dev.run(line).succeeds();
            dev.expect("status", 0, "db:active");
            assert_eq!(dev.resources(), "db");
        });
    }
}

#[test]
fn the_creation_of_an_instance_survives_sigkill_everywhere() {
    after_every_crash(
        || Dev::of_template(repeatable()),
        &format!("{CREATE} -e dev"),
        12,
        |dev| {
            dev.run(CREATE).succeeds();
            assert_eq!(
                (dev.listed(), dev.resources()),
                ("dev:active".into(), "db".into())
            );
        },
    );
}

#[test]
fn the_end_of_an_instance_survives_sigkill_everywhere_and_so_does_its_return() {
    let expired = || Dev::expired(repeatable());
    for line in [SWEEP, "state delete --teardown -e dev"] {
        after_every_crash(expired, line, 14, |dev| {
            dev.run_as_is(line).succeeds();
            assert_eq!(
                (dev.listed(), dev.resources(), dev.state_refs()),
                (String::new(), String::new(), "refs/nyl/_ended".into())
            );
        });
    }
    after_every_crash(expired, SWEEP, 14, |dev| {
        dev.run(CREATE).succeeds();
        dev.run_as_is(SWEEP).succeeds();
        assert_eq!(
            (dev.listed(), dev.resources()),
            ("dev:active".into(), "db".into())
        );
    });
}

#[test]
fn a_consumer_that_was_killed_anywhere_keeps_its_producer_once_it_may_have_started() {
    after_every_crash(Dev::with_network, "reconcile -e dev", 12, |dev| {
        let has_started = dev.log().contains("apply app");
        let teardown = dev.run_as_is("teardown -e shared --all");
        assert!(
            !has_started || dev.resources().contains("net"),
            "{teardown}"
        );
        dev.run("teardown --all").succeeds();
        dev.run_as_is("teardown -e shared --all").succeeds();
        assert_eq!(dev.resources(), "");
    });
}

#[test]
fn results_survive_the_death_of_the_run_that_imported_them() {
    let dev = Dev::initialised(json!({"a": {}, "b": {"uses": ["a"], "idempotent": true}}));
    for _ in 0..2 {
        let mut run = dev.spawn_until("reconcile --kill-grace 0s", "apply-b");
        run.kill().and_then(|()| run.wait()).unwrap();
        dev.run("lease break --reason killed").succeeds();
    }
    dev.declare(json!({"a": null, "b": null}));
    dev.expect("reconcile", 2, "a:pending-teardown b:pending-teardown");
    assert!(
        dev.message()
            .contains("- imported a, imported: executed by run"),
        "{}",
        dev.message()
    );
    dev.expect("teardown --all", 0, "a:removed b:removed");
    assert_eq!(
        dev.log(),
        "apply a, apply b, apply b, teardown b, teardown a"
    );
}

#[test]
fn a_teardown_that_died_after_removing_a_named_unit_can_be_run_again() {
    let dev = Dev::deployed(json!({"db": {"idempotent": true}, "app": {"uses": ["db"]}}));
    let mut run = dev.spawn_until(
        "teardown --unit app,db --kill-grace 0s --reason first",
        "teardown-db",
    );
    run.kill().and_then(|()| run.wait()).unwrap();
    dev.switch("block-teardown-db", false);
    dev.run("lease break --reason killed").succeeds();
    dev.expect("teardown --unit app,db", 0, "app:removed db:removed");
    assert!(
        dev.message()
            .contains("teardown by Test <test@example.test>: first"),
        "{}",
        dev.message()
    );
}
