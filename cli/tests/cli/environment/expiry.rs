//! Instances that are made in one step, expire, and leave nothing behind.

use super::*;

pub const TEMPLATE: &str = "\
apiVersion: gitops.nyl/v1
kind: EnvironmentTemplate
metadata: {name: preview}
spec:
  ttl: 1h
  allowTeardown: true
  parameters:
    size: {type: string, default: small}
  values: {size: '{{ parameters.size }}'}
  state:
    repository: {repoURL: ../state.git}
";
pub const CREATE: &str = "reconcile --template preview";
pub const SWEEP: &str = "reconcile --template preview -o json";

impl Dev {
    /// With the template `preview`, of which `dev` is to be an instance.
    pub fn of_template(units: Value) -> Self {
        let dev = Self::declared(units);
        dev.write("environment.yaml", TEMPLATE)
            .commit("Make it a template");
        dev
    }

    /// With the instance `dev` deployed and expired. A reconcile would renew it for an hour.
    pub fn expired(units: Value) -> Self {
        let dev = Self::of_template(units);
        dev.edit("environment.yaml", "1h", "1ms");
        dev.run(&format!("{CREATE} --approve-all")).succeeds();
        dev.edit("environment.yaml", "1ms", "1h");
        dev.log();
        dev
    }

    /// Returns each listed name with its state, but for the templates.
    pub fn listed(&self) -> String {
        let listing = self.run_as_is("get environments -o json").succeeds().json();
        let line = |item: &Value| {
            Some(format!(
                "{}:{}",
                item["name"].as_str()?,
                item["state"].as_str()?
            ))
        };
        Vec::from_iter(listing["items"].as_array().unwrap().iter().filter_map(line)).join(" ")
    }

    pub fn state_refs(&self) -> String {
        self.state_git(&["for-each-ref", "--format=%(refname)"])
    }

    pub fn state_branches(&self) -> String {
        self.state_git(&["for-each-ref", "--format=%(refname:short)", "refs/heads"])
            .replace('\n', " ")
    }
}

#[test]
fn one_command_creates_updates_and_renews_an_instance_and_a_refused_one_changes_nothing() {
    let dev = Dev::of_template(json!({"db": {"version": "{{ values.size }}"}}));
    dev.run(&format!("{CREATE} --param sise=large"))
        .fails("NYL-ENVIRONMENT-PARAMETER");
    dev.run_as_is(&format!("{CREATE} --param size=large"))
        .exits(1);
    assert_eq!(dev.listed(), "");
    dev.expect(CREATE, 0, "db:executed");
    dev.expect(&format!("{CREATE} --param size=large"), 0, "db:executed");
    dev.expect(CREATE, 0, "db:current");
    assert_eq!(dev.read("../world/resources/db"), "large\n");
    let item = dev.run_as_is("get environments dev -o json").json()["items"][0].take();
    assert_eq!(
        (&item["template"], &item["state"]),
        (&json!("preview"), &json!("active"))
    );
    assert!(item["age"].is_string() && item["expires"].is_string());

    let heads = dev.heads();
    dev.git(&["checkout", "-q", "-b", "unprotected"]);
    dev.write("README.md", "").commit("Not on main");
    dev.run(&format!("{CREATE} --param size=huge"))
        .fails("NYL-SOURCE-UNPROTECTED");
    dev.run_as_is(SWEEP).succeeds();
    assert_eq!((dev.heads(), dev.resources()), (heads, "db".into()));
}

#[test]
fn only_expired_instances_of_the_template_go_and_only_when_that_is_allowed() {
    let dev = Dev::expired(json!({"db": {}, "app": {"uses": ["db"]}}));
    dev.run_as_is("state init -e young --template preview")
        .succeeds();
    dev.write(
        "other.yaml",
        TEMPLATE.replace("preview", "other").replace("1h", "1ms"),
    );
    dev.run_as_is("state init -e theirs --template other")
        .succeeds();
    assert_eq!(dev.listed(), "dev:expired theirs:expired young:active");

    dev.edit(
        "environment.yaml",
        "allowTeardown: true",
        "allowTeardown: false",
    );
    let report = dev.run_as_is(SWEEP).exits(2).json();
    assert_code(
        &report["environments"]["dev"],
        "NYL-INSTANCE-REMOVAL-PENDING",
    );
    dev.edit("environment.yaml", "  ttl: 1h\n", "");
    dev.run_as_is(&format!("{SWEEP} --allow-teardown"))
        .succeeds();
    assert_eq!(dev.log(), "");

    dev.edit(
        "environment.yaml",
        "  allowTeardown",
        "  ttl: 1h\n  allowTeardown",
    );
    let report = dev
        .run_as_is(&format!("{SWEEP} --allow-teardown"))
        .succeeds()
        .json();
    assert_eq!(report["environmentOrder"], json!(["dev"]));
    assert_eq!(dev.log(), "teardown app, teardown db");
    assert_eq!(dev.listed(), "theirs:expired young:active");
    assert!(!dev.state_branches().contains("dev"));
}

#[test]
fn a_deleted_instance_keeps_its_history_and_can_be_deleted_and_made_again() {
    let dev = Dev::of_template(json!({"db": {}}));
    for _ in 0..2 {
        dev.expect(CREATE, 0, "db:executed");
        dev.expect("state delete --teardown --reason closed", 0, "db:removed");
        dev.expect("state delete --teardown", 0, "");
        assert_eq!(
            (dev.state_branches(), dev.resources(), dev.listed()),
            Default::default()
        );
        dev.run("teardown --all").fails("NYL-STATE-DELETED");
        assert_eq!(dev.state_refs(), "refs/nyl/_ended");
    }
    // In this protocol, a server hands out only what a ref names.
    dev.git(&["config", "--global", "protocol.version", "0"]);
    let history = dev.run("history -o json").succeeds().json();
    let operations = history["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|run| run["operation"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(operations),
        ["state-delete", "teardown", "reconcile", "state-init"].repeat(2)
    );
    dev.run_as_is("state delete --teardown -e typo")
        .fails("NYL-ENVIRONMENT-UNKNOWN");
    dev.run("state delete --approve-all")
        .exits(1)
        .says("--teardown");
}

#[test]
fn an_unfinished_end_is_finished_by_the_sweep_or_taken_back_by_a_reconcile() {
    for comes_back in [false, true] {
        let dev = Dev::of_template(json!({"db": {"approval": "manual"}, "app": {"uses": ["db"]}}));
        dev.run(&format!("{CREATE} --approve-all")).succeeds();
        dev.expect(
            "state delete --teardown",
            2,
            "app:removed db:awaiting-approval",
        );
        assert_eq!(dev.listed(), "dev:ending");
        if comes_back {
            dev.expect(
                &format!("{CREATE} --approve-all --allow-teardown"),
                0,
                "app:executed db:current",
            );
        }
        dev.run_as_is(&format!("{SWEEP} --approve-all")).succeeds();
        let left = if comes_back {
            ("dev:active", "app db")
        } else {
            ("", "")
        };
        assert_eq!((&*dev.listed(), &*dev.resources()), left);
    }
}

#[test]
fn a_hold_and_deletion_protection_outlast_an_expiry() {
    let dev = Dev::expired(json!({"db": {}}));
    dev.append("environment.yaml", "  deletionProtection: true\n");
    dev.run_as_is(SWEEP).fails("NYL-TEARDOWN-PROTECTED");
    dev.write("environment.yaml", TEMPLATE);
    dev.run("hold --unit db --reason debugging").succeeds();
    dev.run_as_is(SWEEP)
        .exits(2)
        .says("NYL-INSTANCE-REMOVAL-PENDING");
    assert_eq!(dev.resources(), "db");
    dev.run("resume --unit db").succeeds();
    dev.run_as_is(SWEEP).succeeds();
    assert_eq!((dev.resources(), dev.listed()), Default::default());
}

#[test]
fn an_instance_that_is_renewed_while_the_sweep_is_under_way_stays() {
    let mut dev = Dev::expired(json!({"db": {}}));
    let once = dev.world("renewed").display().to_string();
    let nyl = env!("CARGO_BIN_EXE_nyl");
    let project = dev.project.display().to_string();
    dev.wrap_git(&format!(
        "mkdir {once} 2>/dev/null && env -i PATH=\"$PATH\" {nyl} reconcile -e dev {project} >&2; real"
    ));
    let report = dev.run_as_is(SWEEP).succeeds().json();
    assert_eq!(report["environments"], json!({}));
    assert_eq!(
        (dev.listed(), dev.log()),
        ("dev:active".into(), String::new())
    );
}

#[test]
fn the_listing_takes_one_fetch_and_shows_what_has_left_the_source() {
    let mut dev = Dev::deployed(json!({"environment": {}}));
    let shared = "    desiredRef: previews\n    observedRef: previews-seen\n    path: 'all/{{ environment.name }}'\n";
    dev.write("preview.yaml", format!("{TEMPLATE}{shared}"))
        .write("gone.yaml", ENVIRONMENT.replace("dev", "gone"))
        .write("new.yaml", ENVIRONMENT.replace("dev", "new"));
    for line in [
        "-e gone",
        "-e pr-1 --template preview",
        "-e pr-2 --template preview",
    ] {
        dev.run_as_is(&format!("state init {line}")).succeeds();
    }
    dev.remove("gone.yaml");
    dev.run_as_is("state delete --teardown -e pr-2").succeeds();
    assert!(dev.state_branches().contains("previews previews-seen"));
    dev.git(&[
        "remote",
        "add",
        "origin",
        dev.root().join("state.git").to_str().unwrap(),
    ]);
    dev.write(
        "environment.yaml",
        ENVIRONMENT.replace(
            "../state.git",
            dev.root().join("state.git").to_str().unwrap(),
        ),
    );
    let trace = dev.world("trace");
    dev.sandbox
        .env
        .insert("GIT_TRACE".into(), trace.display().to_string());
    assert_eq!(
        dev.listed(),
        "dev:active new:none gone:undeclared pr-1:active"
    );
    let trace = fs::read_to_string(trace).unwrap();
    assert_eq!(trace.matches("built-in: git fetch").count(), 1, "{trace}");

    dev.run_as_is("state delete --teardown -e gone --state-repository ../state.git")
        .succeeds();
    dev.remove("preview.yaml");
    assert_eq!(dev.listed(), "dev:active new:none pr-1:undeclared");
}

#[test]
fn a_declared_environment_has_no_ttl_and_never_expires_under_a_former_instances_record() {
    let dev = Dev::expired(json!({"db": {}}));
    dev.write("dev.yaml", ENVIRONMENT);
    dev.run_as_is(SWEEP)
        .succeeds()
        .never_says("NYL-ENVIRONMENT-UNDECLARED");
    assert_eq!(
        (dev.resources(), dev.listed()),
        ("db".into(), "dev:active".into())
    );
    dev.append("dev.yaml", "  ttl: 1h\n");
    dev.run_as_is("validate").fails("NYL-FIELD-UNKNOWN");
    dev.remove("dev.yaml").edit("environment.yaml", "1h", "0s");
    dev.run_as_is("validate").fails("NYL-FIELD-INVALID");
}

#[test]
fn the_listing_finds_a_removed_environment_whatever_its_branches_are_called() {
    let dev = Dev::deployed(json!({"environment": {}}));
    for (name, refs) in [
        ("own", "desiredRef: state/own\n    observedRef: seen/own"),
        (
            "hidden",
            "desiredRef: refs/state/a\n    observedRef: refs/state/b",
        ),
        (
            "one",
            "desiredRef: all\n    observedRef: all-seen\n    path: one",
        ),
        (
            "two",
            "desiredRef: all\n    observedRef: all-seen\n    path: two",
        ),
        (
            "prefixed",
            "desiredRef: a/b\n    observedRef: a/c\n    coordinationRefPrefix: refs/heads/runs",
        ),
        (
            "ended",
            "desiredRef: state/ended\n    observedRef: seen/ended",
        ),
    ] {
        dev.write(
            "gone.yaml",
            format!("{}    {refs}\n", ENVIRONMENT.replace("dev", name)),
        );
        dev.run_as_is(&format!("state init -e {name}")).succeeds();
    }
    dev.run_as_is("state delete --teardown -e ended").succeeds();
    dev.remove("gone.yaml");
    dev.git(&[
        "push",
        "-q",
        "../state.git",
        "HEAD:refs/heads/feature/lease",
    ]);
    dev.run_as_is("get environments").never_says("warning");
    assert_eq!(
        dev.listed(),
        "dev:active hidden:undeclared one:undeclared own:undeclared prefixed:undeclared two:undeclared"
    );
}

#[test]
fn instances_that_end_at_once_leave_one_ref_between_them_and_each_its_history() {
    let dev = Dev::of_template(json!({}));
    dev.append(
        "environment.yaml",
        "    coordinationRefPrefix: refs/heads/runs\n",
    )
    .commit("Coordinate on branches");
    let names = ["a", "ab", "b", "c"];
    for name in names {
        dev.run_as_is(&format!("{CREATE} -e {name}")).succeeds();
    }
    std::thread::scope(|scope| {
        for name in names {
            let dev = &dev;
            scope.spawn(move || {
                dev.run_as_is(&format!("state delete --teardown -e {name}"))
                    .succeeds()
            });
        }
    });
    assert_eq!(dev.state_refs(), "refs/heads/runs/_ended");
    dev.state_git(&["gc", "-q", "--prune=now"]);
    for name in names {
        dev.run_as_is(&format!("history -e {name}"))
            .succeeds()
            .says("state-init")
            .says("state-delete");
    }
}

#[test]
fn an_instance_that_was_reconciled_as_a_declared_environment_never_expires_again() {
    let dev = Dev::expired(json!({"db": {}}));
    dev.run("status").says("dev has expired");
    dev.write("dev.yaml", ENVIRONMENT).commit("Declare");
    dev.expect("reconcile", 0, "db:current");
    dev.remove("dev.yaml");
    dev.run_as_is(SWEEP).succeeds();
    assert_eq!(
        (dev.resources(), dev.listed()),
        ("db".into(), "dev:undeclared".into())
    );
}

#[test]
fn the_sweep_overlooks_neither_an_instance_without_an_expiry_nor_one_that_lost_its_template() {
    let dev = Dev::of_template(json!({"db": {}}));
    dev.edit("environment.yaml", "  ttl: 1h\n", "");
    dev.run(CREATE).succeeds();
    dev.write("environment.yaml", TEMPLATE.replace("1h", "1ms"));
    dev.run_as_is(CREATE).succeeds().says("dev now expires at");
    assert_eq!(
        (dev.resources(), dev.listed()),
        ("db".into(), "dev:expired".into())
    );

    let renamed = TEMPLATE.replace("preview", "review");
    let moved = format!("{TEMPLATE}    desiredRef: 'new/{{{{ environment.name }}}}'\n");
    for (template, text) in [("preview", moved), ("review", renamed)] {
        dev.write("environment.yaml", text);
        dev.run_as_is(&format!("reconcile --template {template}"))
            .succeeds()
            .says("NYL-ENVIRONMENT-UNDECLARED");
    }
    dev.run("state delete --teardown --state-repository ../state.git")
        .succeeds();
    assert_eq!(dev.resources(), "");
}

#[test]
fn a_command_that_waited_for_another_to_end_the_same_instance_succeeds() {
    let dev = Dev::expired(json!({"db": {}}));
    let line = "state delete --teardown --wait-lease 1m";
    let first = dev.spawn_until(line, "teardown-db");
    let mut second = dev.spawn(line);
    let mut waiting = [0];
    std::io::Read::read_exact(second.stderr.as_mut().unwrap(), &mut waiting).unwrap();
    dev.switch("block-teardown-db", false);
    finish(first).succeeds();
    finish(second).succeeds();
    assert_eq!(dev.state_refs(), "refs/nyl/_ended");
}
