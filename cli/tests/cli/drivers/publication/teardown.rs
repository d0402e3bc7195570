//! The two phases in which a publication is torn down, and the wait between them.

use super::*;
use crate::drivers::terminal::Terminal;

#[test]
fn a_manual_wait_lies_between_the_applications_and_the_rest_of_the_tree() {
    let dev = Dev::published(json!({}));
    dev.push_file("dev/apps/NOTES.md", |_| "not nyl's".into());
    dev.run("teardown --unit kubernetes --confirm-removed")
        .fails("NYL-CONFIRMATION-REJECTED");
    let mut expected = dev.on_branch();
    // It renders nothing.
    dev.remove("apps")
        .remove("gitops.yaml")
        .remove("units")
        .commit("Remove everything");

    assert_code(
        &dev.expect("teardown --all", 2, WAITING),
        "NYL-TEARDOWN-WAITING",
    );
    expected.remove(
        expected
            .iter()
            .position(|path| path == APPLICATION)
            .unwrap(),
    );
    let head = dev.deploy(&["rev-parse", "deploy"]);
    dev.expect("teardown --all --approve-all", 2, WAITING);
    assert_eq!(
        (
            dev.on_branch(),
            dev.deploy(&["rev-parse", "deploy"]),
            dev.resources()
        ),
        (expected, head, "db".into())
    );

    let report = dev.expect(
        "teardown --unit kubernetes --confirm-removed --reason gone",
        0,
        "kubernetes:removed",
    );
    let left = json!(["AppProject argocd/apps", "Application argocd/dev-catalog"]);
    assert_eq!(
        (
            &report["units"]["kubernetes"]["leftBehind"],
            dev.on_branch()
        ),
        (&left, vec!["dev/apps/NOTES.md".into()])
    );
    assert!(
        dev.message().contains("confirmed by") && dev.message().contains("dev-catalog"),
        "{}",
        dev.message()
    );
}

#[test]
fn a_confirmation_never_ends_a_wait_that_its_own_command_begins() {
    let dev = Dev::published(json!({}));
    let publication =
        json!({"repository": {"repoURL": dev.root().join("deploy.git")}, "revision": "other"});
    let inline = json!({
        "clusterRef": {"name": "dev"}, "values": {"color": "green"}, "publication": publication,
        "catalogApplication": {"syncPolicy": {"automated": {"prune": true}}},
        "releaseInputs": {"apps/web": {"id": {"fromUnit": {"unit": "db", "output": "id"}}}},
    });
    dev.unit(
        "other",
        "KubernetesPublication",
        json!({"target": {"inline": inline}}),
        json!({}),
    );
    dev.apply(0, "db:current kubernetes:current other:executed");
    assert!(
        dev.deploy(&["show", "other:dev-other/apps/web/configmap/settings.yaml"])
            .contains(&dev.output("db/id"))
    );

    dev.expect("teardown --unit kubernetes", 2, "kubernetes:tearing-down");
    dev.expect(
        "teardown --all --confirm-removed",
        2,
        "db:pending-teardown kubernetes:removed other:tearing-down",
    );
    dev.expect(
        "teardown --all --confirm-removed",
        0,
        "db:removed kubernetes:held other:removed",
    );
}

#[test]
fn a_delay_counts_from_the_first_phase_and_is_waited_for_within_the_timeout() {
    let dev = Dev::published(
        json!({"teardownWait": {"strategy": "delay", "duration": "3s"}, "timeout": "1s"}),
    );
    let started = std::time::Instant::now();
    // No single run may wait for as long as the delay.
    eventually("the delay to pass", || {
        let run = dev.run("teardown --all");
        assert!(
            run.status == Some(0)
                || (run.status == Some(2) && run.stderr.contains("has 3s to remove argocd/web")),
            "{run}"
        );
        run.status == Some(0)
    });
    assert!(
        started.elapsed().as_secs() >= 3
            && dev.on_branch().is_empty()
            && dev.resources().is_empty()
    );
}

#[test]
fn a_confirmation_is_delivered_to_the_run_that_waits_and_to_no_other() {
    let dev = Dev::published(json!({"teardownWait": {"strategy": "delay", "duration": "1h"}}));
    let waiting = dev.spawn("teardown --all");
    dev.until_a_run_waits();
    dev.run("teardown --unit db --confirm-removed")
        .exits(2)
        .says("NYL-LEASE-HELD");
    dev.switch("block-teardown-db", true);
    dev.run("teardown --unit kubernetes --confirm-removed")
        .succeeds()
        .says("NYL-CONFIRMATION-DELIVERED");
    eventually("the database's teardown", || {
        dev.world("saw-teardown-db").exists()
    });
    dev.run("teardown --all --confirm-removed")
        .exits(2)
        .says("NYL-LEASE-HELD");
    dev.switch("block-teardown-db", false);
    finish(waiting).succeeds();
    assert!(dev.on_branch().is_empty() && dev.resources().is_empty());
}

#[test]
fn a_hold_ends_the_waiting_of_a_run_and_not_the_wait() {
    let dev = Dev::published(json!({"teardownWait": {"strategy": "delay", "duration": "1h"}}));
    let waiting = dev.spawn("teardown --all -o json");
    dev.until_a_run_waits();
    dev.run("hold --unit kubernetes --reason incident")
        .succeeds();
    assert_eq!(
        summary(&finish(waiting).exits(2).json()),
        "db:pending-teardown kubernetes:held"
    );
    dev.run("resume --unit kubernetes").succeeds();
    dev.expect("status", 0, WAITING);
}

#[test]
fn a_change_of_kind_ends_the_old_incarnation_first() {
    let dev = Dev::publishing(json!({}));
    dev.declare(json!({"kubernetes": {}}));
    dev.run("reconcile").succeeds();
    dev.unit(
        "kubernetes",
        "KubernetesPublication",
        json!({"target": "dev"}),
        json!({}),
    );
    assert_code(
        &dev.apply(2, "db:current kubernetes:pending-teardown"),
        "NYL-TEARDOWN-NOT-ALLOWED",
    );
    assert_eq!(
        (dev.resources(), dev.deploy(&["for-each-ref"])),
        ("db kubernetes".into(), String::new())
    );
    let report = dev.expect(
        "reconcile --allow-teardown",
        0,
        "db:current kubernetes:executed",
    );
    assert_eq!(
        report["units"]["kubernetes"]["previousIncarnation"],
        "removed"
    );
    assert!(dev.resources() == "db" && dev.on_branch().contains(&APPLICATION.into()));
}

#[test]
#[ignore = "needs script"]
fn enter_in_a_terminal_confirms() {
    let dev = Dev::published(json!({}));
    Terminal::run(&dev, "nyl teardown -e dev --all")
        .answer("press Enter", "\n")
        .finish()
        .succeeds();
    assert!(dev.on_branch().is_empty() && dev.message().contains("confirmed in the terminal"));
}

#[test]
#[ignore = "needs script"]
fn neither_an_earlier_enter_nor_another_answer_confirms_and_a_background_job_does_not_ask() {
    let dev = Dev::published(json!({"timeout": "2s"}));
    let teardown = "nyl teardown -e dev --all";
    let terminal = Terminal::run(&dev, &format!("echo ready; read -r _; {teardown}"))
        .answer("ready", "\n\n\n");
    terminal
        .answer("press Enter", "no\nnyl state delete\n")
        .finish()
        .exits(2);
    Terminal::run(&dev, &format!("set -m; {teardown} & wait $!"))
        .finish()
        .exits(2)
        .never_says("press Enter");
    assert_eq!(dev.resources(), "db");
}

#[test]
fn a_first_phase_that_was_pushed_but_not_recorded_still_leads_to_a_wait() {
    let mut dev = Dev::published(json!({}));
    dev.wrap_git("real; case \"$*\" in *deploy.git*) kill -s KILL $PPID;; esac");
    assert_eq!(
        (
            dev.run("teardown --all").status,
            dev.on_branch().contains(&APPLICATION.into())
        ),
        (None, false)
    );
    dev.sandbox.env.remove("PATH");
    dev.run("lease break --reason killed").succeeds();
    dev.run("teardown --all")
        .exits(2)
        .says("removal of argocd/web");
    dev.expect("teardown --all --confirm-removed", 0, GONE);
}

#[test]
fn an_edit_on_the_branch_does_not_keep_a_teardown_from_finishing() {
    let dev = Dev::published(json!({}));
    [APPLICATION, SETTINGS]
        .iter()
        .for_each(|file| dev.push_file(file, |text| text + "# a hot fix\n"));
    dev.run("teardown --all")
        .exits(2)
        .says("warning[NYL-TREE-EDITED]")
        .says(APPLICATION);
    dev.run("teardown --all --confirm-removed")
        .succeeds()
        .says("warning[NYL-TREE-EDITED]")
        .says(SETTINGS);
    assert!(dev.on_branch().is_empty());
}

#[test]
fn unready_settings_are_warned_of_before_anything_exists() {
    let dev = Dev::publishing(json!({}));
    let group = "  namespace: {deletePolicy: Automatic}";
    let ready = dev.read("gitops.yaml");
    dev.run("plan")
        .succeeds()
        .never_says("NYL-TEARDOWN-INCOMPLETE");
    for (old, new, reason) in [
        (
            "{prune: true}",
            "{prune: false}",
            "does not prune automatically",
        ),
        (
            "{prune: true}",
            "{prune: true, enabled: false}",
            "does not prune automatically",
        ),
        (
            "{syncPolicy:",
            "{enabled: false, syncPolicy:",
            "no catalog Application",
        ),
        (
            group,
            &format!("{group}\n  applicationDeletionPolicy: Orphan"),
            "orphan their resources",
        ),
        (group, "", "Namespace needs a confirmation"),
    ] {
        dev.write("gitops.yaml", &ready)
            .edit("gitops.yaml", old, new)
            .commit("Edit");
        dev.run("plan")
            .succeeds()
            .says("NYL-TEARDOWN-INCOMPLETE")
            .says(reason);
    }
}

/// Deployed with a catalog that does not prune, which the source has since put right.
fn unready() -> Dev {
    let dev = Dev::publishing(json!({}));
    dev.edit("gitops.yaml", "{prune: true}", "{prune: false}")
        .commit("Edit");
    assert_code(
        &dev.expect("reconcile", 0, "db:executed kubernetes:executed"),
        "NYL-TEARDOWN-INCOMPLETE",
    );
    dev.git(&["revert", "--no-edit", "HEAD"]);
    dev
}

#[test]
fn what_was_deployed_unready_stops_the_teardown_unless_allowed_even_after_a_failed_update() {
    let dev = unready();
    dev.script("../deploy.git/hooks/update", "#!/bin/sh\nexit 1\n");
    dev.expect("reconcile", 3, "db:current kubernetes:failed");
    dev.remove("../deploy.git/hooks/update");
    assert_code(
        &dev.expect("teardown --all", 2, PENDING),
        "NYL-TEARDOWN-INCOMPLETE",
    );
    assert!(dev.on_branch().contains(&APPLICATION.into()));
    dev.expect("teardown --all --allow-incomplete", 0, GONE);
    assert!(
        dev.message().contains("does not prune") && dev.message().contains("may remain"),
        "{}",
        dev.message()
    );
}

#[test]
fn a_requirement_that_stopped_a_teardown_can_still_be_met_and_no_other_edit_gets_in() {
    let dev = unready();
    dev.expect("teardown --all", 2, PENDING);
    let head = dev.deploy(&["rev-parse", "deploy"]);
    dev.git(&["switch", "-q", "--detach", "HEAD~"]);
    dev.append("environment.yaml", "  allowUnprotectedSource: true\n")
        .edit("gitops.yaml", "red", "blue");
    dev.apply(2, PENDING);
    assert_eq!(dev.deploy(&["rev-parse", "deploy"]), head);

    dev.git(&["switch", "-q", "main"]);
    dev.expect("plan", 0, "db:pending-teardown kubernetes:update");
    dev.expect("reconcile", 2, PENDING);
    assert!(
        dev.deploy(&["diff", &head, "deploy"])
            .contains("prune: true")
    );
    assert!(dev.on_branch().contains(&APPLICATION.into()));
    assert_eq!(
        dev.document("desired", "kubernetes")["incarnation"],
        "deleting"
    );
    dev.expect("teardown --all", 2, WAITING);
    dev.expect("teardown --all --confirm-removed", 0, GONE);
}

#[test]
fn an_instance_that_ends_takes_its_own_empty_branch_along_and_no_other_branch_goes() {
    for (branch, is_instance, has_readme, stays) in [
        ("previews/dev", true, false, false),
        ("previews/dev", true, true, true),
        ("devices", true, false, true),
        ("deploy/dev", false, false, true),
    ] {
        let dev =
            Dev::publishing(json!({"teardownWait": {"strategy": "delay", "duration": "1ms"}}));
        dev.edit(
            "gitops.yaml",
            "revision: deploy",
            &format!("revision: {branch}"),
        );
        if is_instance {
            dev.run("state delete").succeeds();
            dev.write("environment.yaml", crate::environment::expiry::TEMPLATE);
        }
        dev.commit("Choose the branch");
        if has_readme {
            dev.git(&[
                "push",
                "-q",
                "../deploy.git",
                &format!("HEAD:refs/heads/{branch}"),
            ]);
        }
        let create = if is_instance {
            "reconcile --template preview"
        } else {
            "reconcile"
        };
        dev.run(create).succeeds();
        dev.run("state delete --teardown").succeeds();
        assert_eq!(
            dev.deploy(&["for-each-ref"]).contains(branch),
            stays,
            "{branch}"
        );
        if is_instance {
            dev.run(create).succeeds();
            assert!(dev.deploy(&["ls-tree", branch]).contains("\tdev"));
        }
    }
}
