//! Environments that read each other's units, and commands for several environments.

use super::*;

fn environment(name: &str, tier: &str) -> String {
    ENVIRONMENT.replace(
        "metadata: {name: dev}\nspec:\n",
        &format!("metadata: {{name: {name}, labels: {{tier: {tier}}}}}\nspec:\n  unitSelector: {{matchLabels: {{stage: {name}}}}}\n"),
    )
}

fn reading(unit: &str) -> Value {
    json!({"in": "dev", "idempotent": true, "values": {"net": {"fromUnit": {"environment": "shared", "unit": unit, "output": "id"}}}})
}

impl Dev {
    /// `app` of `dev` reads `net` of `shared`. Both have state, and nothing is deployed.
    fn sharing() -> Self {
        let dev = Self::declared(json!({"net": {"in": "shared"}, "app": reading("net")}));
        dev.write("environment.yaml", environment("dev", "live"))
            .write("shared.yaml", environment("shared", "live"))
            .commit("Share");
        dev.run("state init").succeeds();
        dev.run_as_is("state init -e shared").succeeds();
        dev
    }

    /// With `net` deployed, and an empty log.
    pub fn with_network() -> Self {
        let dev = Self::sharing();
        dev.run_as_is("reconcile -e shared").succeeds();
        dev.log();
        dev
    }

    /// Checks the exit status and each environment's units, in order, and returns the report.
    #[track_caller]
    fn expect_each(&self, line: &str, status: i32, results: &str) -> Value {
        let run = self.run_as_is(&format!("{line} -o json")).exits(status);
        let report = run.json();
        let names = report["environmentOrder"]
            .as_array()
            .unwrap()
            .iter()
            .map(|name| name.as_str().unwrap());
        let each = names.map(|name| format!("{name}[{}]", summary(&report["environments"][name])));
        assert_eq!(Vec::from_iter(each).join(" "), results, "{run}");
        report
    }
}

#[test]
fn a_consumer_follows_its_producer_and_several_environments_go_producers_first() {
    let dev = Dev::sharing();
    dev.run_as_is("validate").succeeds();
    let report = dev.expect("reconcile", 2, "app:blocked");
    assert_eq!(report["units"]["app"]["waitsFor"], json!(["shared/net"]));
    dev.expect_each(
        "plan -e dev -e shared",
        0,
        "shared[net:create] dev[app:create]",
    );
    dev.expect_each(
        "reconcile -l tier=live",
        0,
        "shared[net:executed] dev[app:executed]",
    );
    assert!(dev.read("../world/saw-apply-app").contains("net-v1"));
    dev.expect_each(
        "status -e dev -e shared -e dev",
        0,
        "shared[net:active] dev[app:active]",
    );
    dev.expect_each(
        "detect-drift -l tier=live",
        0,
        "shared[net:unsupported] dev[app:unsupported]",
    );
    dev.run_as_is("status -l tier=typo")
        .fails("NYL-ENVIRONMENT-UNKNOWN");

    dev.declare(json!({"net": {"in": "shared", "version": "v2"}}));
    dev.expect("plan", 0, "app:current");
    dev.expect_each(
        "plan -l tier=live",
        0,
        "shared[net:update] dev[app:may-update]",
    );
    dev.expect_each(
        "reconcile -l tier=live --unit shared/net",
        0,
        "shared[net:executed]",
    );
    dev.expect("reconcile", 0, "app:executed");
    assert!(dev.read("../world/saw-apply-app").contains("net-v2"));
}

#[test]
fn a_producer_that_is_not_up_to_date_holds_up_only_the_units_that_would_run_on_it() {
    let dev = Dev::with_network();
    dev.run("reconcile").succeeds();
    let mut edited = reading("net");
    edited["version"] = "v2".into();
    dev.declare(json!({
        "net": {"in": "shared", "version": "v2", "approval": "manual", "idempotent": true},
        "app": edited,
        "other": {"in": "dev"},
    }));
    let waiting = "shared[net:awaiting-approval] dev[app:blocked other:executed]";
    dev.expect_each(
        "reconcile -l tier=live --fail-fast",
        2,
        "shared[net:awaiting-approval] dev[]",
    );
    dev.expect_each("reconcile -l tier=live", 2, waiting);
    for slip in [
        "reconcile -l tier=live --approve net",
        "reconcile -e dev --approve shared/net",
        "teardown -e dev --unit shared/net",
    ] {
        dev.run_as_is(slip).fails("NYL-USAGE");
    }
    dev.switch("fail-apply-net", true);
    dev.run_as_is("reconcile -e shared --approve net").exits(3);
    dev.expect("reconcile", 2, "app:blocked other:current");
    dev.switch("fail-apply-net", false);
    dev.expect_each(
        "reconcile -l tier=live --approve shared/net",
        0,
        "shared[net:executed] dev[app:executed other:current]",
    );
}

#[test]
fn a_producer_stays_while_it_is_read_also_without_a_source_and_after_a_rename() {
    let dev = Dev::with_network();
    dev.run("reconcile").succeeds();
    dev.declare(json!({"net": null, "network": {"in": "shared", "movedFrom": "net"}, "app": reading("network")}));
    dev.expect_each(
        "reconcile -l tier=live",
        0,
        "shared[network:current] dev[app:current]",
    );

    let teardown = "teardown -e shared --all --state-repository ../state.git ../world";
    dev.run_as_is(teardown)
        .exits(2)
        .says("still used by dev/app");
    // Those that use it already can go on, and nobody can begin to.
    let mut edited = reading("network");
    edited["version"] = "v2".into();
    let late = json!({"in": "dev", "dependsOn": [{"environment": "shared", "unit": "network"}]});
    dev.declare(json!({"app": edited, "late": late}));
    dev.expect("reconcile", 2, "app:executed late:blocked");
    dev.run("teardown --all").succeeds();
    dev.run_as_is(teardown).succeeds();
    assert!(dev.log().ends_with("teardown app, teardown network"));
}

#[test]
fn a_reader_that_cannot_be_read_counts_until_that_is_overridden_and_a_deleted_one_leaves_no_note() {
    let dev = Dev::with_network();
    dev.write(
        "environment.yaml",
        environment("dev", "live").replace("state.git", "own.git"),
    )
    .commit("Keep dev apart");
    let notes = || dev.state_git(&["for-each-ref", "--format=%(refname)", "refs/nyl/_readers"]);
    for _ in 0..2 {
        dev.run("state init --fresh").succeeds();
        dev.run("reconcile").succeeds();
        assert!(notes().starts_with("refs/nyl/_readers/shared/dev+"));
        dev.run("state delete --teardown").succeeds();
        assert_eq!(notes(), "");
    }
    dev.run("state init --fresh").succeeds();
    dev.run("reconcile").succeeds();
    dev.remove("../own.git");
    dev.run_as_is("teardown -e shared --all")
        .exits(2)
        .says("perhaps still used");
    dev.run_as_is("teardown -e shared --all --allow-dependents")
        .succeeds();
    assert_eq!(dev.resources(), "app");
}

#[test]
fn slips_in_a_reference_to_another_environment_are_found_without_any_state() {
    let dev = Dev::sharing();
    dev.write(
        "preview.yaml",
        super::expiry::TEMPLATE.replace(
            "spec:\n",
            "spec:\n  unitSelector: {matchLabels: {stage: none}}\n",
        ),
    );
    for (old, new, code) in [
        (
            "environment: shared",
            "environment: sharde",
            "NYL-UNIT-REFERENCE",
        ),
        (
            "environment: shared",
            "environment: preview",
            "NYL-REFERENCE-INSTANCE-PRODUCER",
        ),
        (
            "environment: shared",
            "environment: 'dev'",
            "NYL-UNIT-REFERENCE",
        ),
        ("unit: net", "unit: nett", "NYL-UNIT-REFERENCE"),
        ("output: id", "output: idd", "NYL-UNIT-REFERENCE"),
        ("output: id", "artifact: image", "NYL-UNIT-REFERENCE"),
    ] {
        dev.edit("units/app.yaml", old, new);
        dev.run_as_is("validate").fails(code).says("units/app.yaml");
        dev.edit("units/app.yaml", new, old);
    }
    dev.declare(
        json!({"back": {"in": "shared", "dependsOn": [{"environment": "dev", "unit": "app"}]}}),
    );
    dev.run_as_is("validate").fails("NYL-UNIT-CYCLE");
    dev.run_as_is("reconcile -l tier=live")
        .fails("NYL-UNIT-CYCLE");
    // An environment's own name is no other environment.
    dev.declare(
        json!({"back": {"in": "shared", "dependsOn": [{"environment": "shared", "unit": "net"}]}}),
    );
    let plan = dev.run_as_is("plan -e shared -o json").succeeds().json();
    assert_eq!(plan["waves"], json!([["net"], ["back"]]));
}

#[test]
fn a_signal_ends_a_command_for_several_environments() {
    let dev = Dev::sharing();
    dev.declare(json!({"other": {"in": "dev"}}));
    let run = dev.spawn_until("reconcile -e shared", "apply-net");
    signal(&run, "INT");
    finish(run).exits(4);
    assert_eq!(dev.log(), "apply net");
}

/// Holds a command up before its push number `$HOLD_AT`, until the file `$GATE.open` is there.
const GATE: &str = r#"echo >> "$GATE.count"
if [ "$(wc -l < "$GATE.count")" -eq "$HOLD_AT" ]; then
  touch "$GATE.held"
  while [ ! -e "$GATE.open" ]; do sleep 0.01; done
fi
real"#;

/// Starts a command, and returns once it is held up or has ended.
fn start_until_push(dev: &Dev, name: &str, line: &str, push: usize) -> Child {
    let mut command = dev.nyl_command(&Vec::from_iter(line.split(' ')));
    command
        .env("GATE", dev.world(name))
        .env("HOLD_AT", push.to_string());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let is_held = || dev.world(&format!("{name}.held")).exists();
    eventually(line, || is_held() || child.try_wait().unwrap().is_some());
    child
}

#[test]
fn a_teardown_that_races_a_new_consumer_never_leaves_it_on_a_destroyed_unit() {
    let mut outcomes = std::collections::BTreeSet::new();
    // The consumer's pushes take the lease, leave its note, announce it and save its result.
    for consumer_push in 1..=4 {
        // The teardown's take the lease, announce it and save its result.
        for teardown_push in 1..=3 {
            for order in [[0, 1], [1, 0]] {
                let mut dev = Dev::with_network();
                dev.wrap_git(GATE);
                let racers = [
                    ("consumer", "reconcile -e dev", consumer_push),
                    ("producer", "teardown -e shared --all", teardown_push),
                ];
                let started = order
                    .map(|at| racers[at])
                    .map(|(name, line, push)| (name, start_until_push(&dev, name, line, push)));
                for (name, child) in started {
                    dev.switch(&format!("{name}.open"), true);
                    let run = finish(child);
                    assert!(matches!(run.status, Some(0 | 2)), "{run}");
                }
                let log = dev.log();
                assert!(
                    ["apply app", "teardown net", ""].contains(&log.as_str()),
                    "{log}, held at {consumer_push} and {teardown_push} in the order {order:?}"
                );
                outcomes.insert(log);
            }
        }
    }
    assert!(outcomes.contains("apply app") && outcomes.contains("teardown net"));
}

#[test]
fn a_reader_counts_whatever_prefix_its_producer_has_now_and_whoever_else_has_its_name() {
    let dev = Dev::with_network();
    dev.run("reconcile").succeeds();
    let is_kept = || {
        dev.run_as_is("teardown -e shared --all")
            .exits(2)
            .says("still used by dev/app");
        dev.run_as_is("teardown -e shared --all --withdraw")
            .succeeds();
    };
    // Each of these namesakes reads the network too, and then ends.
    let own = environment("dev", "live");
    for elsewhere in [
        format!("{own}    path: other\n"),
        own.replace("state.git", "own.git"),
    ] {
        dev.write("environment.yaml", elsewhere)
            .commit("Be another");
        for line in ["state init", "reconcile", "state delete --teardown"] {
            dev.run(line).succeeds();
        }
        is_kept();
    }
    dev.append(
        "shared.yaml",
        "    coordinationRefPrefix: refs/heads/runs\n",
    );
    is_kept();
}

#[test]
fn an_environment_does_not_drop_out_of_a_command_for_several_in_silence() {
    let dev = Dev::with_network();
    dev.run("reconcile").succeeds();
    dev.log();
    dev.run_as_is("reconcile -e shared -e dve --unit shared/net,dve/app --reapply")
        .fails("NYL-ENVIRONMENT-UNKNOWN");
    assert_eq!(dev.log(), "");
    let plan = || dev.run_as_is("plan -l tier=live --changes -o markdown");
    plan().succeeds().says("`shared, dev`: no changes");
    for (old, new, code) in [
        ("labels: {tier", "lables: {tier", "NYL-FIELD-UNKNOWN"),
        ("gitops.nyl", "gitops.nly", "NYL-KIND-UNKNOWN"),
    ] {
        dev.write(
            "environment.yaml",
            environment("dev", "live").replace(old, new),
        );
        plan().fails(code);
        assert!(dev.listed().contains("shared:active") && dev.listed().contains("dev:"));
    }
    dev.remove("environment.yaml").commit("Remove");
    plan()
        .succeeds()
        .says("`shared`: it is incomplete")
        .says("dev has units in");
    dev.run_as_is("detect-drift -l tier=live")
        .says("NYL-ENVIRONMENT-UNDECLARED");
}

#[test]
fn among_several_environments_the_advice_names_a_unit_as_the_command_line_must() {
    let dev = Dev::sharing();
    dev.declare(json!({"net": {"in": "shared", "approval": "manual"}}));
    dev.run_as_is("reconcile -l tier=live")
        .exits(2)
        .says("needs --approve shared/net");
    dev.run_as_is("reconcile -e shared")
        .exits(2)
        .says("needs --approve net");
}

#[test]
fn the_listing_shows_every_state_although_a_unit_has_a_mistake() {
    let dev = Dev::sharing();
    dev.remove("shared.yaml");
    assert_eq!(dev.listed(), "dev:active shared:undeclared");
    dev.run_as_is("get environments").says("NYL-UNIT-REFERENCE");
}
