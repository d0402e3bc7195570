//! What a driver works with during one job.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use nyl_diagnostic::{Diagnostic, Redactor, codes};
use nyl_environment::Name;
use nyl_environment::plan::Job;
use nyl_environment::state::SourceCommit;
use nyl_host::files::private_folder;
use nyl_host::git::Result;
use nyl_host::process::{Exit, Lines, Stop, Supervisor, Tool};
use nyl_yaml::{Map, Value};
use tempfile::TempDir;

use super::variables::StoredSecrets;
use super::{
    Checkouts, Confinement, JobFailure, Secrets, SourceResolver, SourceTree, UnitVariables,
};
use crate::changes::some_of;
use crate::console::Console;
use crate::driver::SOURCE_OVERRIDE;
use crate::state::{Neighbours, Producers};

/// What the jobs of one run share. It lives until the last of them has ended.
pub struct RunContext<'r> {
    pub environment: &'r Name,
    /// Whether the environment is an instance of a template, and so is not meant to last.
    pub is_instance: bool,
    pub run: &'r str,
    pub sources: &'r SourceResolver,
    pub secrets: &'r Secrets,
    pub console: &'r dyn Console,
    pub supervisor: &'r Supervisor,
    pub checkouts: Checkouts,
    pub neighbours: Neighbours,
    pub producers: Producers,
}

/// One job's variables, private folder and deadline, and its way to run tools. It lives on the job's thread.
pub struct JobContext<'r> {
    pub shared: &'r RunContext<'r>,
    pub job: Job,
    pub mask: Redactor,
    /// Whether the job is only looked at, for a plan or a check for drift. It must then neither lock nor write anything.
    pub is_read_only: bool,
    /// Ends [`JobContext::pause`], when a confirmation or a hold arrives.
    pub(crate) woken: Arc<AtomicBool>,
    admitted: Vec<(String, OsString)>,
    stored_secrets: OnceCell<StoredSecrets>,
    deadline: Cell<Instant>,
    private: OnceCell<TempDir>,
    facts: RefCell<Map>,
    failure_is_on_record: Cell<bool>,
    /// The first line of each error that its tools have printed, masked.
    printed_errors: Mutex<Vec<String>>,
    /// Under `nyl exec`, where every tool of the job may write.
    confinement: Option<RefCell<Confinement>>,
}

impl<'r> JobContext<'r> {
    /// Collects the variables and secrets that the unit admits, and fails if one is missing.
    pub fn new(shared: &'r RunContext<'r>, job: Job, woken: Arc<AtomicBool>) -> Result<Self> {
        let env = &job.deployment.settings.env;
        let UnitVariables {
            values: admitted,
            mask,
        } = UnitVariables::collect(env, shared.secrets)?;
        let deadline = Cell::new(Instant::now() + job.deployment.settings.timeout().0);
        Ok(Self {
            shared,
            job,
            mask,
            is_read_only: false,
            woken,
            admitted,
            stored_secrets: OnceCell::new(),
            deadline,
            private: OnceCell::new(),
            facts: RefCell::default(),
            failure_is_on_record: Cell::new(false),
            printed_errors: Mutex::default(),
            confinement: None,
        })
    }

    /// Runs `look` in a context that is read-only, and hides the job's secrets in its failure. That names what the tool
    /// complained of, since a report is read without the log.
    pub fn looking<T>(
        shared: &'r RunContext<'r>,
        job: Job,
        look: impl FnOnce(&Self) -> Result<T>,
    ) -> Result<T> {
        let mut context = Self::new(shared, job, Arc::default())?;
        context.is_read_only = true;
        look(&context).map_err(|mut problem| {
            let printed = context
                .printed_errors
                .lock()
                .unwrap_or_else(PoisonError::into_inner);
            if !printed.is_empty() {
                problem.message += &format!(": {}", some_of(printed.iter()));
            }
            context.masked(problem)
        })
    }

    /// Lets tools write only in the private folder, and where [`JobContext::allow_writes`] says.
    pub(crate) fn confined(mut self, mut confinement: Confinement) -> Result<Self> {
        for folder in ["", "tmp"] {
            confinement.allow(&self.private()?.join(folder))?;
        }
        self.confinement = Some(confinement.into());
        Ok(self)
    }

    pub fn allow_writes(&self, path: &Path) -> Result<()> {
        self.confinement
            .iter()
            .try_for_each(|confinement| confinement.borrow_mut().allow(path))
    }

    /// Hides these secrets too, in whatever the job's tools print from now on.
    pub(super) fn hide_too(&self, secrets: StoredSecrets) {
        self.stored_secrets.get_or_init(|| secrets);
    }

    /// Returns the job's secrets, with the earlier ones that its tool's state holds.
    pub(super) fn known_secrets(&self) -> &Redactor {
        self.stored_secrets
            .get()
            .map_or(&self.mask, |stored| &stored.known)
    }

    /// Returns what is hidden in all that comes from a tool.
    pub(crate) fn tool_mask(&self) -> &Redactor {
        self.stored_secrets
            .get()
            .map_or(&self.mask, |stored| &stored.suspected)
    }

    /// Hides the job's secrets in a diagnostic.
    pub(crate) fn masked(&self, mut problem: Diagnostic) -> Diagnostic {
        problem.edit_text(|text| *text = self.mask.text(text));
        problem
    }

    /// Returns the outputs that a receipt may hold. It fails if they are not as declared, or if they or the artifacts
    /// hold a secret.
    pub(crate) fn recorded_outputs(
        &self,
        outputs: Map,
        artifacts: &Map,
    ) -> std::result::Result<Map, JobFailure> {
        let settings = &self.job.deployment.settings;
        let outputs = settings
            .recorded_outputs(outputs)
            .map_err(JobFailure::Failed)?;
        for (name, value) in outputs.iter().chain(artifacts) {
            if self.known_secrets().finds(value) {
                return Err(JobFailure::secret_in(name));
            }
        }
        Ok(outputs)
    }

    /// Shows a line about the unit, without its secrets.
    pub fn say(&self, text: &str) {
        self.shared.console.line(
            self.shared.environment,
            &self.job.unit,
            &self.mask.text(text),
        );
    }

    /// Returns the commit that holds the unit's files. A stand-in for it goes on record.
    pub fn source(&self) -> Result<Arc<SourceTree>> {
        self.source_of(&self.job.deployment.source)
    }

    pub fn source_of(&self, recorded: &SourceCommit) -> Result<Arc<SourceTree>> {
        let source = self.shared.sources.of(recorded)?;
        if recorded.commit.parse().ok() != Some(source.commit) {
            self.record(
                SOURCE_OVERRIDE,
                serde_json::json!({"recorded": recorded.commit, "used": source.commit.to_string()}),
            );
        }
        Ok(source)
    }

    /// Adds to what the report and the transition commit say about the unit.
    pub fn record(&self, name: &str, fact: Value) {
        self.facts.borrow_mut().insert(name.into(), fact);
    }

    /// Passes on the result of a tool that prepares the job. If that ends the job, `nyl status` shows the failure.
    pub fn on_record<T>(&self, result: Result<T>) -> Result<T> {
        self.failure_is_on_record.set(result.is_err());
        result
    }

    pub(crate) fn failure_is_on_record(&self) -> bool {
        self.failure_is_on_record.get()
    }

    pub(crate) fn take_facts(&self) -> Map {
        self.facts.take()
    }

    /// Returns a folder for this job alone, with an empty `home` in it.
    pub fn private(&self) -> Result<&Path> {
        if let Some(folder) = self.private.get() {
            return Ok(folder.path());
        }
        let folder = private_folder("nyl-unit-")?;
        std::fs::create_dir(folder.path().join("home"))
            .map_err(|error| Diagnostic::error(codes::IO, error.to_string()))?;
        Ok(self.private.get_or_init(|| folder).path())
    }

    /// Returns the value of a variable that the unit admits.
    pub fn variable(&self, name: &str) -> Option<&OsString> {
        self.admitted
            .iter()
            .find(|(admitted, _)| admitted == name)
            .map(|(_, value)| value)
    }

    /// Returns the variables that the unit admits, with their values.
    pub fn variables(&self) -> &[(String, OsString)] {
        &self.admitted
    }

    /// Returns the `PATH` that tools get.
    pub fn path(&self) -> Option<OsString> {
        self.variable("PATH")
            .cloned()
            .or_else(|| std::env::var_os("PATH"))
    }

    /// Finds a kind's own tool on the `PATH` that tools get.
    pub fn program(&self, name: &str) -> Result<PathBuf> {
        let found = which::which_in(name, self.path(), ".")
            .ok()
            .and_then(|path| std::path::absolute(path).ok());
        found.ok_or_else(|| Diagnostic::error(codes::UNIT_TOOL, format!("`{name}` is not on PATH")))
    }

    /// Returns a command with nothing in its environment but `PATH`, a fresh `HOME` and what the unit admits.
    pub fn command(&self, program: &Path) -> Result<Command> {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(self.path().map(|path| ("PATH", path)))
            .env("HOME", self.private()?.join("home"));
        command.envs(self.admitted.iter().cloned());
        if self.confinement.is_some() {
            command.env("TMPDIR", self.private()?.join("tmp"));
        }
        Ok(command)
    }

    /// Runs a tool within the unit's timeout and shows its output. Anything but success is a failure.
    pub fn run(
        &self,
        name: &str,
        command: Command,
        stdout: Option<File>,
    ) -> std::result::Result<(), JobFailure> {
        match self.status(name, command, stdout)? {
            0 => Ok(()),
            code => Err(JobFailure::exited(name, code)),
        }
    }

    /// Runs a tool for its stdout, which is neither shown nor masked.
    pub fn capture(
        &self,
        name: &str,
        command: Command,
    ) -> std::result::Result<Vec<u8>, JobFailure> {
        let failed =
            |error| JobFailure::Failed(format!("cannot keep the output of {name}: {error}"));
        let mut file = tempfile::tempfile_in(self.private()?).map_err(failed)?;
        let mut bytes = vec![];
        self.run(name, command, Some(file.try_clone().map_err(failed)?))?;
        file.rewind()
            .and_then(|()| file.read_to_end(&mut bytes))
            .map_err(failed)?;
        Ok(bytes)
    }

    /// Runs a tool with nyl's own stdin and stdout, and the unit's whole timeout.
    pub(crate) fn run_attached(&self, command: Command) -> io::Result<(Exit, ExitStatus)> {
        self.restart_clock();
        let stdout = Some(io::stdout().as_fd().try_clone_to_owned()?.into());
        self.supervise(Tool {
            command,
            stdout,
            attached: true,
            deadline: self.deadline.get(),
        })
    }

    fn supervise(&self, tool: Tool) -> io::Result<(Exit, ExitStatus)> {
        let shared = self.shared;
        let unit = &self.job.unit;
        let mask = self.tool_mask();
        let printed_errors = &self.printed_errors;
        let show = |line: &str| {
            if let Some(error) = line.strip_prefix("Error: ") {
                let mut printed = printed_errors
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner);
                printed.push(error.into());
            }
            shared.console.line(shared.environment, unit, line);
        };
        let run = || shared.supervisor.run(tool, &mut Lines::new(mask, &show));
        match &self.confinement {
            Some(confinement) => confinement.borrow().enclose(run),
            None => run(),
        }
    }

    /// Runs a tool as [`JobContext::run`] does, and returns its status, which may say more than whether it succeeded.
    pub fn status(
        &self,
        name: &str,
        command: Command,
        stdout: Option<File>,
    ) -> std::result::Result<i32, JobFailure> {
        let tool = Tool {
            command,
            stdout,
            attached: false,
            deadline: self.deadline.get(),
        };
        let uncertain = |what: String| Err(JobFailure::Uncertain(format!("{name} {what}")));
        match self.supervise(tool).map(|(exit, _)| exit) {
            Ok(Exit::Code(code)) => Ok(code),
            Ok(Exit::Signal(signal)) => uncertain(format!("was ended by signal {signal}")),
            Ok(Exit::TimedOut) => uncertain(format!(
                "timed out after {}",
                self.job.deployment.settings.timeout()
            )),
            Ok(Exit::Stopped(Stop::Cancelled)) => {
                uncertain("was interrupted, because the run was cancelled".into())
            }
            Ok(Exit::Stopped(Stop::Deadline)) => {
                uncertain("was interrupted, because the lease was not renewed".into())
            }
            Ok(Exit::Unstarted) => Err(JobFailure::Unstarted),
            Err(error) => Err(JobFailure::Failed(format!(
                "{name} could not be started: {error}"
            ))),
        }
    }

    /// Gives the execution its whole timeout, however long preparing and announcing took.
    pub(crate) fn restart_clock(&self) {
        self.deadline
            .set(Instant::now() + self.job.deployment.settings.timeout().0);
    }

    /// Sleeps, and returns `false` if there is no point in waiting on: the timeout passed, the run stops, or the wait
    /// was settled.
    pub fn pause(&self, duration: Duration) -> bool {
        let end = Instant::now() + duration;
        loop {
            let now = Instant::now();
            if now >= self.deadline.get() || self.woken.load(Ordering::Relaxed) {
                return false;
            }
            if self
                .shared
                .supervisor
                .pause((end - now).min(Duration::from_millis(50)))
                .is_some()
            {
                return false;
            }
            if now >= end {
                return true;
            }
        }
    }
}
