//! A unit applies to and destroys only its own state.

use std::os::unix::fs::PermissionsExt;

use super::state_server::StateServer;
use super::*;

const FOREIGN: &str = "NYL-NATIVE-STATE-FOREIGN";
const PROD: &str =
    "apiVersion: gitops.nyl/v1\nkind: Environment\nmetadata: {name: prod}\nspec: {}\n";
const PREVIEW: &str = "apiVersion: gitops.nyl/v1\nkind: EnvironmentTemplate\nmetadata: {name: preview}\n\
                       spec:\n  parameters: {slot: {type: string, default: one}}\n  values: {slot: '{{ parameters.slot }}'}\n";

impl Dev {
    /// Runs a command for another environment than `dev`.
    fn run_in(&self, environment: &str, line: &str) -> Run {
        self.nyl(
            &[
                &line.split(' ').collect::<Vec<_>>()[..],
                &["-e", environment],
            ]
            .concat(),
        )
    }

    /// Writes the unit `db`, whose resource is named after its environment.
    fn db_per_environment(&self, mut changes: Value) -> &Self {
        merge(
            &mut changes["variables"],
            json!({"file": self.world("resources/{{ environment.name }}")}),
        );
        self.native("db", "OpenTofu", changes)
    }

    fn state_at(&self, file: &str) -> Value {
        json!({"backend": {"path": self.world(&format!("state/{file}"))}})
    }
}

#[test]
#[ignore = "needs tofu"]
fn another_environments_address_in_the_shell_destroys_nothing() {
    let mut dev = Dev::with_module();
    let [ours, theirs] = [StateServer::start(), StateServer::start()];
    dev.edit("infra/db/main.tf", "\"local\"", "\"http\"")
        .write("prod.yaml", PROD);
    dev.db_per_environment(json!({"backend": null, "env": {"passthrough": ["TF_HTTP_*"]}}))
        .commit("Add");
    dev.nyl(&["validate"]).succeeds();
    let point_at = |dev: &mut Dev, server: &StateServer| {
        dev.sandbox
            .env
            .insert("TF_HTTP_ADDRESS".into(), server.address.clone());
    };
    point_at(&mut dev, &theirs);
    dev.run_in("prod", "state init").succeeds();
    dev.run_in("prod", "reconcile").succeeds();
    dev.run("reconcile --adopt db")
        .exits(3)
        .says("belongs to the unit db of prod");
    point_at(&mut dev, &ours);
    dev.expect("reconcile", 0, "db:executed");

    point_at(&mut dev, &theirs);
    assert_code(&dev.expect("teardown --all", 3, "db:failed"), FOREIGN);
    dev.run("hold --unit db --reason test").succeeds();
    dev.nyl(&[
        "exec",
        "-e",
        "dev",
        "--unit",
        "db",
        "--",
        "destroy",
        "-auto-approve",
    ])
    .exits(125)
    .says(FOREIGN);
    dev.run("resume --unit db").succeeds();
    assert_eq!(dev.resources(), "dev prod");
    point_at(&mut dev, &ours);
    dev.expect("teardown --all", 0, "db:removed");
    assert_eq!(dev.resources(), "prod");
}

#[test]
#[ignore = "needs tofu and terraform"]
fn the_lineage_is_on_record_before_the_first_effect() {
    for kind in ["OpenTofu", "Terraform"] {
        let dev = Dev::with_module();
        let server = StateServer::start();
        let seen = dev.world("seen");
        let state = dev.root().join("state.git");
        dev.edit("infra/db/main.tf", "\"local\"", "\"http\"");
        dev.provision(&format!(
            "git --git-dir {state:?} cat-file --batch-all-objects --batch >{seen:?}; false"
        ));
        dev.native(
            "db",
            kind,
            json!({"backend": {"path": null, "address": server.address}}),
        )
        .apply(3, "db:failed");
        let own = String::from_utf8(server.stored().state.clone()).unwrap();
        let lineage = serde_json::from_str::<Value>(&own).unwrap()["lineage"]
            .as_str()
            .unwrap()
            .to_owned();
        assert!(
            String::from_utf8_lossy(&fs::read(seen).unwrap())
                .contains(&format!("lineage: {lineage}"))
        );

        server.stored().state = own.replace(&lineage, "another").into();
        assert_code(&dev.expect("teardown --all", 3, "db:failed"), FOREIGN);
        server.stored().state = own.into();
        dev.expect("teardown --all", 0, "db:removed");
        assert_eq!(dev.resources(), "");
    }
}

#[test]
#[ignore = "needs tofu"]
fn resources_that_are_not_on_record_are_taken_over_only_with_adopt() {
    let dev = Dev::with_module();
    dev.native("db", "OpenTofu", json!({}))
        .apply(0, "db:executed");
    fs::write(dev.world("resources/db"), "rows").unwrap();
    dev.run("state forget --unit db").succeeds();
    dev.run("reconcile")
        .exits(3)
        .says(FOREIGN)
        .says("--adopt db");
    let report = dev.expect("reconcile --adopt db", 0, "db:executed");
    assert_eq!(
        report["units"]["db"]["adopted"]["lineage"],
        dev.document("observed", "db")["toolState"]["binding"]["lineage"]
    );
    assert_eq!(dev.read("../world/resources/db"), "rows");
}

#[test]
#[ignore = "needs tofu"]
fn a_lost_state_is_noticed_in_a_module_without_resources() {
    let dev = Dev::with_module();
    dev.write(
        "infra/db/main.tf",
        "terraform {\n backend \"local\" {}\n}\n",
    );
    dev.native(
        "db",
        "OpenTofu",
        json!({"variables": null, "outputs": null}),
    )
    .apply(0, "db:executed");
    fs::remove_dir_all(dev.world("state")).unwrap();
    dev.append("infra/db/main.tf", "output \"new\" { value = 1 }\n");
    assert_code(&dev.apply(3, "db:failed"), "NYL-NATIVE-STATE-MISSING");
    assert_code(
        &dev.expect("teardown --all", 3, "db:failed"),
        "NYL-NATIVE-STATE-MISSING",
    );
    dev.expect("teardown --all --adopt db", 0, "db:removed");
}

#[test]
fn validate_and_plan_compare_the_backends_of_environments_and_templates() {
    let dev = Dev::with_module();
    dev.write("prod.yaml", PROD);
    dev.db_per_environment(dev.state_at("db"))
        .commit("Share a state");
    dev.nyl(&["validate"])
        .fails("NYL-UNIT-SCOPE-CONFLICT")
        .says("the unit db of prod");
    assert_code(
        &dev.expect("reconcile", 2, "db:blocked"),
        "NYL-UNIT-SCOPE-CONFLICT",
    );

    dev.remove("prod.yaml")
        .write("preview.yaml", PREVIEW)
        .append("environment.yaml", "  values: {slot: dev}\n");
    dev.nyl(&["validate"])
        .fails("NYL-UNIT-SCOPE-CONFLICT")
        .says("in every instance");
    dev.commit("Add a template");
    dev.run_in("pr-1", "state init --template preview")
        .succeeds();
    dev.run_in("pr-1", "plan")
        .says("the unit db of dev also uses");
    dev.expect("plan", 0, "db:create");
    for key in ["{{ environment.name }}", "{{ values.slot }}"] {
        dev.db_per_environment(dev.state_at(key));
        dev.nyl(&["validate"]).succeeds();
    }
}

#[test]
#[ignore = "needs tofu"]
fn two_instances_cannot_share_a_state() {
    let dev = Dev::with_module();
    dev.write("preview.yaml", PREVIEW)
        .append("environment.yaml", "  values: {slot: dev}\n");
    dev.db_per_environment(dev.state_at("{{ values.slot }}"))
        .commit("Add");
    for instance in ["pr-1", "pr-2"] {
        dev.run_in(instance, "state init --template preview")
            .succeeds();
    }
    dev.run_in("pr-1", "reconcile").succeeds();
    dev.run_in("pr-2", "reconcile --adopt db")
        .exits(3)
        .says("belongs to the unit db of pr-1");
    assert_eq!(dev.resources(), "pr-1");
}

#[test]
#[ignore = "needs tofu"]
fn a_backend_that_exec_moved_is_the_units_even_if_it_is_never_committed() {
    let server = StateServer::start();
    for changes_the_block in [false, true] {
        let dev = Dev::held(json!({}));
        if changes_the_block {
            let block = format!("\"http\" {{ address = {:?} }}", server.address);
            dev.edit("infra/db/main.tf", "\"local\" {}", &block);
            dev.native("database", "OpenTofu", json!({"backend": null}));
        } else {
            dev.native("database", "OpenTofu", dev.state_at("new"));
        }
        dev.exec("--worktree -- init -reconfigure")
            .succeeds()
            .says("keeps the old one");
        dev.exec("--worktree -- init -migrate-state -force-copy")
            .succeeds();
        dev.exec("-- state rm terraform_data.server").succeeds();
        dev.run("resume --unit database").succeeds();
        assert_code(
            &dev.expect("reconcile --approve-all", 2, "database:blocked"),
            "NYL-NATIVE-STATE-MOVED",
        );
        dev.expect("teardown --all", 0, "database:removed");
        // Only the stale copy still lists it.
        assert_eq!(dev.resources(), "database");
    }
}

#[test]
#[ignore = "needs tofu"]
fn a_state_that_could_not_be_written_is_kept_privately_and_blocks_until_recover() {
    let dev = Dev::with_module();
    let server = StateServer::start();
    let backend = json!({"backend": {"path": null, "address": server.address}});
    dev.edit("infra/db/main.tf", "\"local\"", "\"http\"");
    dev.native("database", "OpenTofu", backend)
        .apply(0, "database:executed");
    dev.provision(&format!("echo made >>{:?}", dev.world("made")));
    server.stored().refuses_writes = true;
    let report = dev.apply(4, "database:uncertain");
    server.stored().refuses_writes = false;
    let detail = report["units"]["database"]["detail"].as_str().unwrap();
    let file = detail
        .split([' ', ':'])
        .find(|word| word.ends_with(".tfstate"))
        .expect(detail);
    assert!(fs::read_to_string(file).unwrap().contains("\"extra\""));
    assert_eq!(
        fs::metadata(file).unwrap().permissions().mode() & 0o777,
        0o600
    );

    for line in ["reconcile", "teardown --all"] {
        assert_code(
            &dev.expect(line, 4, "database:uncertain"),
            "NYL-NATIVE-STATE-UNSAVED",
        );
    }
    dev.run("teardown --all --withdraw").succeeds();
    dev.run("hold --unit database --reason rescue").succeeds();
    dev.exec(&format!("-- state push {file}")).succeeds();
    dev.run("resume --unit database").succeeds();
    dev.run("recover --unit database --retry --reason pushed")
        .succeeds();
    let digest = dev.run("plan -o json").json()["units"]["database"]["digest"].clone();
    dev.expect(
        &format!("reconcile --approve database={}", digest.as_str().unwrap()),
        0,
        "database:executed",
    );
    assert_eq!(dev.read("../world/made"), "made\n");
}

#[test]
#[ignore = "needs tofu and terraform"]
fn a_state_survives_a_new_name_and_a_new_tool() {
    let dev = Dev::with_module();
    dev.native("db", "Terraform", json!({}))
        .apply(0, "db:executed");
    let uid = dev.document("desired", "db")["uid"].clone();
    fs::write(dev.world("resources/db"), "rows").unwrap();
    dev.native("db", "OpenTofu", json!({}))
        .apply(0, "db:executed");

    dev.edit("units/db.yaml", "name: db", "name: database")
        .commit("Rename");
    let report = dev.expect(
        "reconcile --allow-teardown",
        2,
        "database:blocked db:pending-teardown",
    );
    assert_code(&report, "NYL-TEARDOWN-CLAIMED");
    dev.expect("teardown --unit db", 2, "db:pending-teardown");
    dev.expect("teardown --unit db --withdraw", 0, "db:withdrawn");
    dev.edit("units/db.yaml", "spec:", "spec:\n  movedFrom: db");
    dev.apply(0, "database:current");
    assert_eq!(dev.document("desired", "database")["uid"], uid);
    assert_eq!(dev.read("../world/resources/db"), "rows");
    dev.expect("teardown --all", 0, "database:removed");
    assert_eq!(dev.resources(), "");
}

/// With the module on an HTTP backend, whose address is in the shell.
fn with_address_in_shell(server: &StateServer) -> Dev {
    let mut dev = Dev::with_module();
    dev.edit("infra/db/main.tf", "\"local\"", "\"http\"");
    dev.sandbox
        .env
        .insert("TF_HTTP_ADDRESS".into(), server.address.clone());
    dev
}

fn from_shell() -> Value {
    json!({"backend": null, "env": {"passthrough": ["TF_HTTP_ADDRESS"]}})
}

fn at_address_of(server: &StateServer) -> Value {
    json!({"backend": {"path": null, "address": server.address}})
}

#[test]
#[ignore = "needs tofu"]
fn adopt_takes_no_state_that_another_environment_spells_otherwise() {
    let server = StateServer::start();
    let dev = with_address_in_shell(&server);
    dev.write("prod.yaml", PROD).commit("Add");
    dev.run_in("prod", "state init").succeeds();
    dev.db_per_environment(at_address_of(&server))
        .edit(
            "units/db.yaml",
            "spec:",
            "spec:\n  enabled: {{ environment.name == 'prod' }}",
        )
        .commit("Only prod");
    dev.run_in("prod", "reconcile").succeeds();
    dev.db_per_environment(from_shell()).commit("Use the shell");
    dev.run("reconcile --adopt db")
        .exits(3)
        .says("belongs to the unit db of prod");
    assert_eq!(dev.resources(), "prod");
}

#[test]
#[ignore = "needs tofu"]
fn a_unit_is_not_destroyed_while_a_new_one_may_mean_its_state() {
    let server = StateServer::start();
    let dev = with_address_in_shell(&server);
    dev.native("db", "OpenTofu", from_shell())
        .apply(0, "db:executed");
    dev.remove("units/db.yaml");
    let misspelt = json!({"files": ["infra/bd"]});
    for (changes, flags) in [
        (at_address_of(&server), ""),
        (at_address_of(&server), " --adopt database"),
        (misspelt, ""),
    ] {
        dev.native("database", "OpenTofu", changes)
            .git(&["add", "-A"]);
        dev.git(&["commit", "-q", "--allow-empty", "-m", "Rename"]);
        dev.run(&format!("reconcile --allow-teardown{flags}"))
            .says("NYL-TEARDOWN-CLAIMED");
        assert_eq!(dev.resources(), "db");
    }

    let other = StateServer::start();
    dev.native("database", "OpenTofu", at_address_of(&other))
        .commit("Give it a state");
    dev.expect(
        "reconcile --allow-teardown",
        2,
        "database:executed db:pending-teardown",
    );
    dev.expect(
        "reconcile --allow-teardown",
        0,
        "database:current db:removed",
    );
    assert_eq!(dev.resources(), "database");
}

#[test]
#[ignore = "needs tofu"]
fn exec_moves_no_state_over_that_of_another_instance() {
    let dev = Dev::with_module();
    dev.write("preview.yaml", PREVIEW);
    dev.db_per_environment(dev.state_at("{{ environment.name }}"))
        .commit("Add");
    let instances = ["pr-1", "pr-2"];
    for instance in instances {
        for line in [
            "state init --template preview",
            "reconcile",
            "hold --unit db --reason move",
        ] {
            dev.run_in(instance, line).succeeds();
        }
    }
    dev.db_per_environment(dev.state_at("{{ environment.name | replace('2', '1') }}"));
    let line = "exec -e pr-2 --unit db --worktree -- init -migrate-state -force-copy";
    dev.nyl(&Vec::from_iter(line.split(' ')))
        .exits(125)
        .says("belongs to the unit db of pr-1");
    assert!(!dev.read("../world/state/pr-1").contains("resources/pr-2"));
}

#[test]
#[ignore = "needs tofu"]
fn a_tool_saves_its_state_when_nyl_is_killed_and_what_it_could_not_save_is_kept() {
    for is_backend_down in [false, true] {
        let server = StateServer::start();
        let dev = with_address_in_shell(&server);
        let folder = dev.world("folder");
        dev.provision(&format!(
            "echo $PPID >{:?}; pwd >{folder:?}; while :; do echo noise; sleep 0.05; done",
            dev.world("tool")
        ));
        // Its name picks the folder that it works in, where other tests must not find what it leaves.
        dev.native("killed", "OpenTofu", from_shell()).commit("Add");
        let mut run = dev.spawn("reconcile");
        eventually("the provisioner runs", || {
            fs::read(&folder).is_ok_and(|text| !text.is_empty())
        });
        server.stored().refuses_writes = is_backend_down;
        run.kill().and_then(|()| run.wait()).unwrap();
        eventually("the tool ends", || !any_alive(&dev.world("tool")));
        if !is_backend_down {
            assert!(String::from_utf8_lossy(&server.stored().state).contains("\"extra\""));
            continue;
        }
        server.stored().refuses_writes = false;
        dev.run("lease break --reason killed").succeeds();
        dev.run("reconcile").says("NYL-NATIVE-STATE-UNSAVED");
        fs::remove_file(format!(
            "{}/errored.tfstate",
            dev.read("../world/folder").trim()
        ))
        .unwrap();
        // This is now a runner that does not have the file.
        for line in ["reconcile", "teardown --all"] {
            dev.run(line).exits(4).says("NYL-NATIVE-STATE-UNSAVED");
        }
    }
}

#[test]
#[ignore = "needs tofu"]
fn adopt_takes_no_state_with_another_units_lineage_however_its_place_is_spelt() {
    let dev = Dev::with_module();
    dev.write("prod.yaml", PROD).commit("Add");
    dev.run_in("prod", "state init").succeeds();
    dev.db_per_environment(dev.state_at("{{ environment.name }}/db.tfstate"))
        .commit("Add");
    dev.run_in("prod", "reconcile").succeeds();
    for link in ["state/dev", "state/link"] {
        std::os::unix::fs::symlink("prod", dev.world(link)).unwrap();
    }
    dev.run("reconcile --adopt db")
        .exits(3)
        .says("belongs to the unit db of prod");
    dev.native("twin", "OpenTofu", dev.state_at("link/db.tfstate"))
        .edit(
            "units/twin.yaml",
            "spec:",
            "spec:\n  enabled: {{ environment.name == 'prod' }}",
        )
        .commit("Add a twin");
    dev.run_in("prod", "reconcile --adopt twin")
        .exits(3)
        .says("holds the state of db");
    assert_eq!(dev.resources(), "prod");

    // A copy with a lineage of its own is another state.
    let mut copy: Value =
        serde_json::from_str(&dev.read("../world/state/prod/db.tfstate")).unwrap();
    copy["lineage"] = "its-own".into();
    copy["resources"] = json!([]);
    fs::remove_file(dev.world("state/dev")).unwrap();
    dev.write("../world/state/dev/db.tfstate", copy.to_string());
    dev.expect("reconcile --adopt db", 0, "db:executed");
    assert_eq!(dev.resources(), "dev prod");
}
