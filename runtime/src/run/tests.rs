//! What the engine does for the capabilities that a Command lacks, shown with a kind that has them all.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nyl_compiler::diagnostic::Code;
use nyl_compiler::environment::run::{Goal, Request, Verdicts};
use nyl_compiler::environment::state::{Change, Operation, Repair, Traits, Wait};
use nyl_compiler::environment::{Name, Unit};
use nyl_compiler::{Diagnostic, Outcome, codes};
use nyl_yaml::{Map, Value};
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::Setup;
use crate::cache::CacheMode;
use crate::driver::{Console, Context, Done, Driver, Drivers, Failure, Origin, Prepared};
use crate::state::{Pushed, Tenure, Transition};

/// Its resource is a file. It plans whatever the file `drift` says.
struct Capable(&'static str);

const KINDS: &Drivers = &[&Capable("One"), &Capable("Other")];

struct Planned<'c, 'r>(&'c Context<'r>, Value);

fn file(cx: &Context<'_>, name: &str) -> PathBuf {
    PathBuf::from(cx.job.deployment.spec["folder"].as_str().unwrap()).join(name)
}

impl Driver for Capable {
    fn kind(&self) -> &'static str {
        self.0
    }

    fn artifacts(&self) -> &'static [&'static str] {
        &["file"]
    }

    fn describe(&self, _: &Unit, spec: &Value) -> Outcome<Traits> {
        let text = |field: &str| spec[field].as_str().map(String::from).into_iter();
        let (scopes, unready) = (text("scope").collect(), text("unready").collect());
        Ok(Traits { tears_down: true, converges: true, plans: true, scopes, unready, ..Traits::default() })
    }

    fn inspect(&self, _: &Unit, _: &Value, _: &Origin<'_>, _: &mut Traits) -> Outcome<()> {
        Ok(())
    }

    fn prepare<'c>(&self, cx: &'c Context<'_>) -> Result<Box<dyn Prepared + 'c>, Diagnostic> {
        Ok(Box::new(Planned(cx, json!(std::fs::read_to_string(file(cx, "drift")).ok()))))
    }

    fn wait(&self, cx: &Context<'_>, wait: &Wait) -> Result<String, String> {
        while wait.driver == "patient" && cx.pause(Duration::from_secs(1)) {}
        Err(wait.reason.clone())
    }
}

impl Prepared for Planned<'_, '_> {
    fn changes(&self) -> Option<Value> {
        Some(self.1.clone())
    }

    fn execute(self: Box<Self>) -> Result<Done, Failure> {
        let (job, resource) = (&self.0.job, file(self.0, self.0.job.unit.as_str()));
        Ok(match (job.operation, job.deployment.spec.get("wait"), &job.wait) {
            (Operation::Apply, ..) => {
                std::fs::write(resource, job.deployment.spec["input"].to_string()).unwrap();
                Done::Applied {
                    outputs: Map::new(),
                    artifacts: Map::from_iter([("file".into(), json!({"name": job.unit}))]),
                }
            }
            (_, Some(how), None) => {
                Done::Waiting(Wait { reason: "workloads".into(), driver: how.clone(), ended: None })
            }
            _ => std::fs::remove_file(resource).map(|()| Done::Removed { facts: Map::new() }).unwrap(),
        })
    }
}

struct Project {
    folder: TempDir,
    enter: AtomicBool,
}

impl Console for Project {
    fn line(&self, _: &Name, _: &Name, _: &str) {}

    fn notice(&self, _: &Diagnostic) {}

    fn is_interactive(&self) -> bool {
        true
    }

    fn entered(&self) -> bool {
        self.enter.swap(false, Ordering::Relaxed)
    }
}

const RECONCILE: Goal = Goal::Reconcile { allow_teardown: false };
const TEARDOWN: Goal = Goal::Teardown { hold: false, confirm_removed: false };
const CONFIRM: Goal = Goal::Teardown { hold: false, confirm_removed: true };

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

impl Project {
    fn new(units: Value) -> Self {
        let project = Self { folder: tempfile::tempdir().unwrap(), enter: AtomicBool::new(false) };
        project.git(&["init", "-q", "-b", "main"]);
        project.declare(units);
        project.session().init(&[], false).unwrap();
        project
    }

    fn git(&self, arguments: &[&str]) {
        let mut git = Command::new("git");
        git.current_dir(&self.folder).env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=T",
            "-c",
            "user.email=t@example.test",
        ]);
        assert!(git.args(arguments).status().unwrap().success());
    }

    fn declare(&self, units: Value) {
        let mut text = "apiVersion: gitops.nyl/v1\nkind: Environment\nmetadata: {name: dev}\n".to_owned();
        for (unit, mut spec) in units.as_object().unwrap().clone() {
            let kind = spec.as_object_mut().unwrap().remove("kind").unwrap_or("One".into());
            spec["folder"] = json!(self.folder.path());
            let document =
                json!({"apiVersion": "units.gitops.nyl/v1", "kind": kind, "metadata": {"name": unit}, "spec": spec});
            text += &format!("---\n{}", nyl_yaml::to_string(&document));
        }
        std::fs::write(self.folder.path().join("units.yaml"), text).unwrap();
        std::fs::write(self.folder.path().join("nyl.toml"), "").unwrap();
        self.git(&["add", "units.yaml", "nyl.toml"]);
        self.git(&["commit", "-q", "-m", "Declare"]);
    }

    fn session(&self) -> Session<'_> {
        let access = Access {
            path: self.folder.path().into(),
            environment: name("dev"),
            state_repository: None,
            author: None,
            reason: None,
            wait_lease: Duration::ZERO,
            kill_grace: Duration::ZERO,
            setup: Setup { cache: CacheMode::Off, ..Setup::default() },
        };
        let mut session = Session::open(access, None, self).unwrap();
        session.drivers = KINDS;
        session
    }

    fn run_with(&self, goal: Goal, edit: impl FnOnce(&mut Request)) -> Report {
        let session = self.session();
        let mut request = session.request(goal);
        edit(&mut request);
        session.converge(&Run { request, source: None, concurrency: 1 }).unwrap_or_else(Report::from)
    }

    fn run(&self, goal: Goal) -> Report {
        self.run_with(goal, |_| {})
    }

    fn approve(&self, goal: Goal, digest: Option<&str>) -> Report {
        self.run_with(goal, |request| {
            _ = request.approvals.units.insert(name("db"), digest.map(Into::into).into_iter().collect())
        })
    }

    fn digest(&self, goal: Goal) -> String {
        let session = self.session();
        let plan = session.plan(&Run { request: session.request(goal), source: None, concurrency: 1 }).unwrap();
        plan.units.get(&name("db")).unwrap().facts["digest"].as_str().unwrap().into()
    }

    fn until_a_run_waits(&self) {
        let limit = Instant::now() + Duration::from_secs(60);
        while self.session().status().unwrap().lease.is_none_or(|lease| lease.awaits.is_empty()) {
            assert!(Instant::now() < limit);
        }
    }
}

#[track_caller]
fn check(report: Report, status: u8, results: &str, code: Option<Code>) {
    let mut found: Vec<_> = report.units.iter().map(|(unit, verdict)| format!("{unit}:{}", verdict.status)).collect();
    found.sort();
    assert_eq!((report.exit_status(), &*found.join(" ")), (status, results), "{report:#?}");
    assert!(code.is_none_or(|code| report.diagnostics.iter().any(|diagnostic| diagnostic.code == code)), "{report:#?}");
}

fn with_wait(how: &str) -> Project {
    let input = json!({"fromUnit": {"unit": "db", "artifact": "file", "pointer": "/name"}});
    let project = Project::new(json!({"db": {}, "app": {"wait": how, "input": input}, "other": {}}));
    check(project.run(RECONCILE), 0, "app:executed db:executed other:executed", None);
    assert_eq!(std::fs::read_to_string(project.folder.path().join("app")).unwrap(), "\"db\"");
    project
}

#[test]
fn a_wait_protects_what_the_unit_depends_on_until_a_later_confirmation() {
    let project = with_wait("manual");
    check(project.run(CONFIRM), 1, "", Some(codes::CONFIRMATION_REJECTED));
    check(
        project.run(TEARDOWN),
        2,
        "app:tearing-down db:pending-teardown other:removed",
        Some(codes::TEARDOWN_WAITING),
    );
    check(project.run(TEARDOWN), 2, "app:tearing-down db:pending-teardown other:held", None);
    check(project.run(CONFIRM), 0, "app:removed db:removed other:held", None);
}

#[test]
fn a_confirmation_or_enter_reaches_the_waiting_run() {
    for by_enter in [false, true] {
        let project = with_wait("patient");
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| project.run(TEARDOWN));
            project.until_a_run_waits();
            check(
                project.run_with(CONFIRM, |request| request.units = Some([name("db")].into())),
                2,
                "",
                Some(codes::LEASE_HELD),
            );
            match by_enter {
                true => project.enter.store(true, Ordering::Relaxed),
                false => check(project.run(CONFIRM), 0, "app:tearing-down", Some(codes::CONFIRMATION_DELIVERED)),
            }
            check(waiting.join().unwrap(), 0, "app:removed db:removed other:removed", None);
        });
    }
}

#[test]
fn a_hold_ends_the_waiting_of_a_run() {
    let project = with_wait("patient");
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| project.run(TEARDOWN));
        project.until_a_run_waits();
        project.session().hold(&[name("app")].into()).unwrap();
        check(waiting.join().unwrap(), 2, "app:held db:pending-teardown other:removed", None);
    });
}

#[test]
fn unmet_readiness_and_an_unconfirmed_removal_yield_to_allow_incomplete() {
    let project = Project::new(json!({"app": {"unready": "no pruning", "wait": "manual"}}));
    check(project.run(RECONCILE), 0, "app:executed", Some(codes::TEARDOWN_INCOMPLETE));
    check(project.run(TEARDOWN), 2, "app:pending-teardown", Some(codes::TEARDOWN_INCOMPLETE));
    let report = project.run_with(TEARDOWN, |request| request.allow_incomplete = true);
    let facts = json!({"allowIncomplete": ["no pruning"], "waitEnded": "not confirmed; may remain: workloads"});
    assert_eq!(json!(report.units.get(&name("app")).unwrap().facts), facts);
    check(report, 0, "app:removed", Some(codes::TEARDOWN_INCOMPLETE));
}

#[test]
fn a_plan_that_changed_after_its_approval_is_not_executed() {
    let project = Project::new(json!({"db": {"approval": {"mode": "manual", "bind": "plan", "requireDigest": true}}}));
    for (goal, result) in [(RECONCILE, "db:executed"), (TEARDOWN, "db:removed")] {
        let stale = project.digest(goal);
        std::fs::write(project.folder.path().join("drift"), result).unwrap();
        check(project.approve(goal, Some(&stale)), 2, "db:awaiting-approval", None);
        check(project.approve(goal, Some(&project.digest(goal))), 0, result, None);
    }
}

#[test]
fn a_repair_marker_needs_the_plans_digest_and_goes_with_the_next_success() {
    let project = Project::new(json!({"db": {}}));
    project.run(RECONCILE);
    let session = project.session();
    let (snapshot, lease, verdicts) = (session.snapshot().unwrap(), session.lease("exec"), Verdicts::default());
    let before = session.store.state(&snapshot).unwrap();
    let (mut after, repair) =
        (before.clone(), Repair { run: session.run.clone(), mark: session.mark.clone(), audit: Map::new() });
    after.apply(&Change::MarkRepair { unit: name("db"), repair });
    let mut tenure = Tenure::begin(&session.store, &snapshot, lease.clone(), Duration::ZERO, &[]).unwrap().unwrap();
    for (before, release) in [(Some(&before), false), (Some(&after), true)] {
        check(project.run(RECONCILE), 2, "", Some(codes::LEASE_HELD));
        let (source_commits, notes) = Default::default();
        let transition = Transition {
            lease: &lease,
            before,
            after: &after,
            verdicts: &verdicts,
            source_commits,
            notes,
            paired: false,
        };
        assert!(matches!(tenure.commit(&transition, release), Pushed::Landed));
    }
    check(project.approve(RECONCILE, None), 2, "db:awaiting-approval", None);
    check(project.approve(RECONCILE, Some(&project.digest(RECONCILE))), 0, "db:executed", None);
    check(project.run(RECONCILE), 0, "db:current", None);
}

#[test]
fn a_scope_has_one_unit_and_a_change_of_kind_ends_the_old_incarnation_first() {
    let project = Project::new(json!({"a": {"scope": "bucket"}, "b": {"scope": "bucket"}}));
    check(project.run(RECONCILE), 2, "a:executed b:blocked", Some(codes::UNIT_SCOPE_CONFLICT));
    project.declare(json!({"a": {"kind": "Other", "scope": "bucket"}}));
    check(project.run(RECONCILE), 2, "a:pending-teardown", Some(codes::TEARDOWN_NOT_ALLOWED));
    let report = project.run(Goal::Reconcile { allow_teardown: true });
    assert_eq!(report.units.get(&name("a")).unwrap().facts["previousIncarnation"], "removed");
    check(report, 0, "a:executed", None);
}
