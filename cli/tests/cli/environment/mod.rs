//! Environments, with real processes and real Git.

mod approvals;
mod command;
mod crashes;
mod declarations;
mod drift;
pub mod expiry;
mod graph;
mod guide;
mod history;
mod holds;
mod intent;
mod leases;
mod reconcile;
mod secrets;
mod sharing;
mod sources;
mod state;
mod teardown;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nyl_yaml::{Dialect, Value};
use serde_json::json;

use crate::sandbox::{Run, Sandbox};
pub use guide::walk_through;

const ENVIRONMENT: &str = "\
apiVersion: gitops.nyl/v1
kind: Environment
metadata: {name: dev}
spec:
  state:
    repository: {repoURL: ../state.git}
";

/// The environment `dev`, whose units are `unit.sh` and whose resources are files in `world/`.
pub struct Dev {
    pub sandbox: Sandbox,
}

impl std::ops::Deref for Dev {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Dev {
    /// Without state. A unit is its name and what differs from the usual spec; `uses` lists the units whose `id` it reads,
    /// `checks` gives it a `detectDrift`, and `in` is its label `stage`.
    pub fn declared(units: Value) -> Self {
        let dev = Self {
            sandbox: Sandbox::empty(),
        };
        fs::create_dir_all(dev.world("resources")).unwrap();
        dev.write("nyl.toml", "")
            .write("environment.yaml", ENVIRONMENT);
        dev.script("unit.sh", include_str!("unit.sh"));
        dev.git(&["init", "-q", "-b", "main"]);
        dev.declare(units);
        dev
    }

    pub fn initialised(units: Value) -> Self {
        let dev = Self::declared(units);
        dev.run("state init").succeeds();
        dev
    }

    /// With every unit created, and an empty log.
    fn deployed(units: Value) -> Self {
        let dev = Self::initialised(units);
        dev.run("reconcile --approve-all").succeeds();
        dev.log();
        dev
    }

    /// Writes these units, removes those that are `null`, and commits.
    pub fn declare(&self, units: Value) -> String {
        for (name, given) in units.as_object().unwrap() {
            let file = format!("units/{name}.yaml");
            let Value::Object(mut given) = given.clone() else {
                self.remove(&file);
                continue;
            };
            let arguments = json!([
                "./unit.sh",
                self.world(""),
                given.remove("version").unwrap_or("v1".into())
            ]);
            let mut spec = json!({"command": arguments, "teardown": arguments, "outputs": {"id": {"type": "string"}}});
            if given.remove("checks").is_some() {
                spec["detectDrift"] = arguments;
            }
            for unit in given
                .remove("uses")
                .iter()
                .flat_map(|uses| uses.as_array().unwrap())
            {
                spec["values"][unit.as_str().unwrap()] =
                    json!({"fromUnit": {"unit": unit, "output": "id"}});
            }
            let mut metadata = json!({"name": name});
            if let Some(stage) = given.remove("in") {
                metadata["labels"] = json!({"stage": stage});
            }
            spec.as_object_mut().unwrap().extend(given);
            let unit = json!({"apiVersion": "units.gitops.nyl/v1", "kind": "Command", "metadata": metadata, "spec": spec});
            self.write(&file, nyl_yaml::to_string(&unit));
        }
        self.commit("Declare units")
    }

    pub fn script(&self, path: &str, text: &str) {
        self.write(path, text);
        fs::set_permissions(self.path(path), PermissionsExt::from_mode(0o755)).unwrap();
    }

    /// Goes on in a clone of the project that is made with these flags.
    fn move_to_clone(&mut self, flags: &[&str]) {
        self.git(&["config", "uploadpack.allowFilter", "true"]);
        self.git(
            &[
                &[
                    "clone",
                    "-q",
                    &format!("file://{}", self.project.display()),
                    "../clone",
                ],
                flags,
            ]
            .concat(),
        );
        self.sandbox.project = self.root().join("clone");
    }

    /// Puts a script in front of `git`, in which `real` runs the program with the same arguments.
    pub fn wrap_git(&mut self, on_push: &str) {
        let path = std::env::var("PATH").unwrap();
        let text = format!(
            "#!/bin/sh\nPATH='{path}'\n[ \"$3\" = push ] || exec git \"$@\"\n{}\n",
            on_push.replace("real", "git \"$@\"")
        );
        self.script("../bin/git", &text);
        self.sandbox.env.insert(
            "PATH".into(),
            format!("{}:{path}", self.root().join("bin").display()),
        );
    }

    /// `line` is split at spaces; `more` is not.
    pub fn nyl_with(&self, line: &str, more: &[&str]) -> Command {
        self.nyl_command(&[&line.split(' ').collect::<Vec<_>>(), more, &["-e", "dev"]].concat())
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(&mut self.nyl_with(line, &[]))
    }

    /// Runs a line that names its own environments, if any.
    pub fn run_as_is(&self, line: &str) -> Run {
        self.nyl(&Vec::from_iter(line.split(' ')))
    }

    pub fn spawn(&self, line: &str) -> Child {
        self.nyl_with(line, &[])
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    /// Starts a run, and returns once it is held up inside `step`, such as `apply-db`.
    fn spawn_until(&self, line: &str, step: &str) -> Child {
        self.switch(&format!("block-{step}"), true);
        _ = fs::remove_file(self.world(&format!("saw-{step}")));
        let child = self.spawn(line);
        eventually(step, || self.world(&format!("saw-{step}")).exists());
        child
    }

    /// Checks the exit status and every unit's result or state, given as `a:removed b:held`, and returns the report.
    #[track_caller]
    pub fn expect(&self, line: &str, status: i32, results: &str) -> Value {
        let run = self.run(&format!("{line} -o json")).exits(status);
        assert_eq!(summary(&run.json()), results, "{run}");
        run.json()
    }

    pub fn world(&self, name: &str) -> PathBuf {
        self.root().join("world").join(name)
    }

    pub fn switch(&self, name: &str, on: bool) {
        if on {
            fs::write(self.world(name), "")
        } else {
            fs::remove_file(self.world(name))
        }
        .unwrap();
    }

    /// The steps that began since this was last asked, joined by commas.
    fn log(&self) -> String {
        let log = fs::read_to_string(self.world("log")).unwrap_or_default();
        fs::write(self.world("log"), "").unwrap();
        log.lines().collect::<Vec<_>>().join(", ")
    }

    pub fn resources(&self) -> String {
        crate::sandbox::files(&self.world("resources"))
            .into_keys()
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    pub fn state_git(&self, arguments: &[&str]) -> String {
        self.git(&[&["--git-dir", "../state.git"], arguments].concat())
    }

    pub fn heads(&self) -> String {
        self.state_git(&["rev-parse", "nyl/dev/desired", "nyl/dev/observed"])
    }

    pub fn files_on(&self, branch: &str) -> String {
        self.state_git(&["ls-tree", "-r", "--name-only", &format!("nyl/dev/{branch}")])
            .replace('\n', " ")
    }

    #[track_caller]
    pub fn document(&self, branch: &str, unit: &str) -> Value {
        let text = self.state_git(&["show", &format!("nyl/dev/{branch}:units/{unit}.yaml")]);
        nyl_yaml::read(&text, Dialect::Own).unwrap().remove(0).value
    }

    pub fn message(&self) -> String {
        self.state_git(&["log", "-1", "--format=%B", "nyl/dev/desired"])
    }

    /// As Git itself reads them.
    pub fn trailers(&self, branch: &str) -> BTreeMap<String, Vec<String>> {
        let mut trailers = BTreeMap::<_, Vec<_>>::new();
        for line in self
            .state_git(&[
                "log",
                "-1",
                "--format=%(trailers:only)",
                &format!("nyl/dev/{branch}"),
            ])
            .lines()
        {
            let (name, value) = line.split_once(": ").unwrap();
            trailers.entry(name.into()).or_default().push(value.into());
        }
        trailers
    }
}

pub fn summary(report: &Value) -> String {
    let result = |(name, unit): (&String, &Value)| {
        format!(
            "{name}:{}",
            unit.get("result")
                .unwrap_or(&unit["state"])
                .as_str()
                .unwrap()
        )
    };
    report["units"]
        .as_object()
        .unwrap()
        .iter()
        .map(result)
        .collect::<Vec<_>>()
        .join(" ")
}

#[track_caller]
pub fn assert_code(report: &Value, code: &str) {
    assert!(
        report["diagnostics"]
            .as_array()
            .unwrap()
            .iter()
            .any(|found| found["code"] == code),
        "no {code} in {report:#}"
    );
}

pub fn finish(child: Child) -> Run {
    child.wait_with_output().unwrap().into()
}

pub fn signal(child: &Child, name: &str) {
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -s {name} {}", child.id())])
            .status()
            .unwrap()
            .success()
    );
}

/// The limit only keeps a broken build from hanging the tests.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let limit = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < limit, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether any process whose id is in the file is more than a zombie.
pub fn any_alive(ids: &Path) -> bool {
    fs::read_to_string(ids)
        .unwrap()
        .split_whitespace()
        .any(|id| {
            let state = Run::of(Command::new("ps").args(["-o", "stat=", "-p", id])).stdout;
            !(state.trim().is_empty() || state.trim().starts_with('Z'))
        })
}

/// `app` uses `cache` and `db`, and `cache` uses `db`.
fn stack() -> Value {
    json!({"db": {}, "cache": {"uses": ["db"]}, "app": {"uses": ["cache", "db"]}})
}
