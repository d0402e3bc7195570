//! One command's access to an environment, and how it takes turns with other writers.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, Severity, codes, distinct};
use nyl_environment::state::Mark;
use nyl_environment::{Environments, Name};
use nyl_gitops::{Renderer, Setup};
use nyl_host::files::io_problem;
use nyl_host::git::{Identity, Repository};
use nyl_host::process::{Stop, Supervisor};

use super::finder::{StateFinder, open_checkout};
use super::sharing::Upstream;
use crate::driver::Console;
use crate::state::{Lease, StateSnapshot, StateStore};

/// How long to keep trying while other writers come first.
const RACE_LIMIT: Duration = Duration::from_secs(120);

/// How to reach an environment, and as whom.
#[derive(Clone)]
pub struct EnvironmentAccess {
    pub path: PathBuf,
    pub environment: Name,
    pub state_repository: Option<String>,
    pub author: Option<Identity>,
    pub reason: Option<String>,
    pub wait_lease: Duration,
    pub kill_grace: Duration,
    pub setup: Setup,
}

/// One command's access to one environment. It is opened by finding the state, and each operation is a method of it.
pub struct EnvironmentSession<'c> {
    pub access: EnvironmentAccess,
    /// The operator's checkout. Only with `--state-repository` can there be none.
    pub checkout: Option<Renderer>,
    pub clone: Option<Repository>,
    pub store: StateStore,
    pub console: &'c dyn Console,
    pub run: String,
    pub author: Identity,
    pub mark: Mark,
    /// The template that found the state, unless the environment is declared or its declaration is gone.
    pub(super) template: Option<Name>,
    /// What the same command has found in the environments that it came to earlier.
    pub(super) upstream: BTreeMap<Name, Upstream>,
    /// Whether the command names each unit with its environment.
    pub(super) is_one_of_several: bool,
    /// The problems that make the checkout good for nothing but finding the state.
    unusable: Diagnostics,
    /// The snapshot that found the state, kept to spare the first operation a fetch.
    first: Cell<Option<StateSnapshot>>,
    supervisor: OnceCell<Supervisor>,
}

/// What became of one try at writing the state.
pub enum WriteAttempt<T> {
    Done(T),
    /// Another writer came first.
    Raced,
    Busy(Box<Lease>),
}

impl<T> WriteAttempt<T> {
    pub(super) fn map<U>(self, convert: impl FnOnce(T) -> U) -> WriteAttempt<U> {
        match self {
            Self::Done(result) => WriteAttempt::Done(convert(result)),
            Self::Raced => WriteAttempt::Raced,
            Self::Busy(lease) => WriteAttempt::Busy(lease),
        }
    }
}

impl<'c> EnvironmentSession<'c> {
    /// Finds the state, and reads nothing else from the checkout. `template` is for making an instance, which has no
    /// state yet.
    pub fn open(
        access: EnvironmentAccess,
        template: Option<&Name>,
        console: &'c dyn Console,
    ) -> Outcome<Self> {
        let (checkout, unusable) = open_checkout(
            &access.path,
            &access.setup,
            access.state_repository.is_some(),
        )?;
        let clone = match &checkout {
            Some(checkout) => checkout.project().repository.clone(),
            None => Repository::discover(&access.path)?,
        };
        let author = access
            .author
            .clone()
            .or_else(|| clone.as_ref()?.author())
            .unwrap_or_else(Identity::of_user);
        let finder = StateFinder {
            access: &access,
            checkout: checkout.as_ref(),
            clone: clone.as_ref(),
            author: &author,
        };
        let found = finder.find(template)?;
        let mark = Mark {
            by: author.to_string(),
            at: format!("{:.0}", jiff::Timestamp::now()),
            reason: access
                .reason
                .clone()
                .filter(|reason| !reason.trim().is_empty()),
        };
        Ok(Self {
            access,
            checkout,
            clone,
            store: found.store,
            console,
            run: uuid::Uuid::now_v7().to_string(),
            author,
            mark,
            template: found.template,
            upstream: BTreeMap::new(),
            is_one_of_several: false,
            unusable,
            first: Cell::new(found.snapshot),
            supervisor: OnceCell::new(),
        })
    }

    pub fn environment(&self) -> &Name {
        &self.access.environment
    }

    /// Returns what is broken in the checkout. It does not keep anybody from the state.
    pub fn warnings(&self) -> Diagnostics {
        let problems = self
            .checkout
            .iter()
            .flat_map(|checkout| Environments::of(&checkout.compiler).discovery_problems());
        distinct(
            self.unusable
                .iter()
                .chain(problems)
                .cloned()
                .map(as_warning),
        )
    }

    pub fn project(&self) -> Outcome<&Renderer> {
        if !self.unusable.is_empty() {
            return Err(self.unusable.clone());
        }
        let missing = || {
            Diagnostic::error(
                codes::PROJECT_NOT_FOUND,
                "this command renders the source, and needs a project",
            )
        };
        Ok(self.checkout.as_ref().ok_or_else(missing)?)
    }

    /// Returns the supervisor of tools. From the first call on, signals cancel the run instead of ending the process.
    pub fn supervisor(&self) -> Result<&Supervisor, Diagnostic> {
        if let Some(started) = self.supervisor.get() {
            return Ok(started);
        }
        let started = Supervisor::start(self.access.kill_grace)
            .map_err(io_problem("watch", "for signals"))?;
        Ok(self.supervisor.get_or_init(|| started))
    }

    /// Returns whether a signal has come since the supervisor was started.
    pub(super) fn is_cancelled(&self) -> bool {
        let supervisor = self.supervisor.get();
        supervisor.is_some_and(|supervisor| supervisor.stopped() == Some(Stop::Cancelled))
    }

    pub fn snapshot(&self) -> Result<StateSnapshot, Diagnostic> {
        self.first.take().map_or_else(|| self.store.snapshot(), Ok)
    }

    pub fn lease(&self, operation: &str) -> Lease {
        Lease::new(&self.run, operation, &self.mark)
    }

    /// Repeats `attempt` on a new look at the state until it gets its turn, or `--wait-lease` runs out.
    pub fn in_turn<T>(
        &self,
        mut attempt: impl FnMut(&StateSnapshot) -> Outcome<WriteAttempt<T>>,
    ) -> Outcome<T> {
        let started = Instant::now();
        let patience = self.access.wait_lease;
        let mut announced = false;
        loop {
            let pause = match attempt(&self.snapshot()?)? {
                WriteAttempt::Done(result) => return Ok(result),
                WriteAttempt::Raced if started.elapsed() < patience + RACE_LIMIT => Duration::ZERO,
                WriteAttempt::Raced => {
                    return Err(Diagnostic::error(
                        codes::LEASE_HELD,
                        "other runs keep moving the lease",
                    )
                    .into());
                }
                WriteAttempt::Busy(lease) if started.elapsed() >= patience => {
                    return Err(lease.held_problem().into());
                }
                WriteAttempt::Busy(lease) => {
                    self.supervisor()?;
                    if !std::mem::replace(&mut announced, true) {
                        let waiting = Diagnostic::info(
                            codes::LEASE_HELD,
                            format!("waiting for {}", lease.describe()),
                        );
                        self.console.notice(
                            &waiting
                                .fix("nothing is wrong; this command goes on when that run ends"),
                        );
                    }
                    let waited = started.elapsed();
                    (waited / 4)
                        .clamp(Duration::from_millis(100), Duration::from_secs(3))
                        .min(patience.saturating_sub(waited))
                }
            };
            if self
                .supervisor
                .get()
                .and_then(|supervisor| supervisor.pause(pause))
                .is_some()
            {
                return Err(Diagnostic::error(
                    codes::RUN_CANCELLED,
                    "cancelled while waiting for the lease",
                )
                .into());
            }
        }
    }
}

pub(super) fn as_warning(mut diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.severity = diagnostic.severity.min(Severity::Warning);
    diagnostic
}
