//! One command for several environments.

use std::collections::BTreeMap;
use std::path::Path;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_environment::{Environments, Name};
use nyl_gitops::Setup;
use nyl_host::files::io_problem;
use nyl_host::process::Supervisor;

use super::finder::open_checkout;
use super::listing::abandoned_environments;
use super::sharing::Upstream;
use super::{EnvironmentAccess, EnvironmentSession, OperationReport};
use crate::driver::Console;

/// The environments that the operator has asked for.
pub enum EnvironmentChoice<'c> {
    Named(&'c [Name]),
    /// The declared Environments that have all of these labels.
    Labelled(&'c [(String, String)]),
}

impl EnvironmentChoice<'_> {
    /// Returns their names, each after those that it reads.
    pub fn in_order(&self, path: &Path, setup: &Setup) -> Outcome<Vec<Name>> {
        let (checkout, _) = open_checkout(path, setup, matches!(self, Self::Named(_)))?;
        let environments = checkout.as_ref().map(|one| Environments::of(&one.compiler));
        let mut names = match (self, environments) {
            (Self::Named(names), _) => names.to_vec(),
            (Self::Labelled(labels), Some(environments)) => environments.labelled(labels)?,
            (Self::Labelled(_), None) => vec![],
        };
        if names.is_empty() {
            let problem = Diagnostic::error(
                codes::ENVIRONMENT_UNKNOWN,
                "no Environment has these labels",
            );
            return Err(problem
                .fix("check `metadata.labels` of the Environments")
                .into());
        }
        if let Some(environments) = environments {
            names = environments.producers_first(&names)?;
        }
        Ok(names)
    }

    /// Warns of the environments that labels can no longer select.
    pub fn left_out(
        &self,
        path: &Path,
        setup: &Setup,
        state_repository: Option<&str>,
    ) -> Diagnostics {
        if let Self::Labelled(_) = self
            && let Ok((Some(checkout), _)) = open_checkout(path, setup, false)
        {
            return abandoned_environments(&checkout, state_repository);
        }
        vec![]
    }
}

/// Watches for signals over a whole command. A session hears only those that come after its own supervisor has started,
/// and once one has, the others no longer end the process.
pub(super) struct CommandSignals(Supervisor);

impl CommandSignals {
    pub fn watch() -> Result<Self, Diagnostic> {
        let supervisor = Supervisor::start(std::time::Duration::ZERO);
        supervisor
            .map(Self)
            .map_err(io_problem("watch", "for signals"))
    }

    /// Opens a session that hears every signal from now on, unless one has come already.
    pub fn open<'c>(
        &self,
        access: EnvironmentAccess,
        template: Option<&Name>,
        console: &'c dyn Console,
    ) -> Outcome<EnvironmentSession<'c>> {
        self.require_quiet()?;
        let session = EnvironmentSession::open(access, template, console)?;
        session.supervisor()?;
        self.require_quiet()?;
        Ok(session)
    }

    fn require_quiet(&self) -> Result<(), Diagnostic> {
        match self.0.stopped() {
            Some(_) => Err(Diagnostic::error(
                codes::RUN_CANCELLED,
                "not started: the command was cancelled",
            )),
            None => Ok(()),
        }
    }
}

/// Performs an operation on each environment in turn, each under its own lease. One that fails holds up only the units
/// that read it, or with `fail_fast` all that follow.
pub fn in_sequence(
    accesses: Vec<EnvironmentAccess>,
    console: &dyn Console,
    fail_fast: bool,
    operation: impl Fn(&EnvironmentSession<'_>) -> Outcome<OperationReport>,
) -> Outcome<Vec<(Name, OperationReport)>> {
    // A misspelt name must not be found only after the environments before it have run.
    for access in accesses.iter().skip(1) {
        if let Err(problems) = EnvironmentSession::open(access.clone(), None, console)
            && problems
                .iter()
                .any(|one| one.code == codes::ENVIRONMENT_UNKNOWN)
        {
            return Err(problems);
        }
    }
    let signals = CommandSignals::watch()?;
    let mut upstream = BTreeMap::new();
    let mut reports: Vec<(Name, OperationReport)> = vec![];
    for access in accesses {
        let name = access.environment.clone();
        let stopped = reports
            .iter()
            .find(|(_, report)| fail_fast && report.exit_status() != 0);
        let report = match stopped {
            Some((first, _)) => {
                let message =
                    format!("{name} was not started, because --fail-fast stopped at {first}");
                vec![Diagnostic::warning(codes::RUN_STOPPED, message)].into()
            }
            None => {
                let performed = signals.open(access, None, console).and_then(|mut session| {
                    session.upstream.clone_from(&upstream);
                    session.is_one_of_several = true;
                    operation(&session)
                });
                performed.unwrap_or_else(OperationReport::from)
            }
        };
        upstream.insert(name.clone(), Upstream::of(&report));
        reports.push((name, report));
    }
    Ok(reports)
}
