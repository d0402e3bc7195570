//! `nyl exec`: a held unit's own tool with an operator's arguments, between two commits that put it on record.

mod allow;
mod repair_log;
mod snapshot;

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::plan::{Job, protected};
use nyl_environment::state::Change;
use nyl_environment::{Name, Period};
use nyl_host::process::{Exit, Stop};
use nyl_yaml::Value;
use serde_json::json;

use allow::AllowedExec;
use repair_log::RepairLog;

use crate::driver::{Confinement, Handover, JobContext, RunContext, SourceResolver};
use crate::run::{EnvironmentSession, WriteAttempt};
use crate::state::{HeldLease, LeaseStanding, StateSnapshot};

/// What the operator asked `nyl exec` for.
pub struct ExecRequest {
    pub unit: Name,
    /// Whether to use the checkout's spec and files rather than the deployed ones.
    pub worktree: bool,
    pub timeout: Option<Period>,
    pub writable: Vec<PathBuf>,
    pub arguments: Vec<OsString>,
}

impl EnvironmentSession<'_> {
    /// Returns the status to exit with. An error means that the tool did not start.
    pub fn exec(&self, request: &ExecRequest) -> Outcome<u8> {
        let sources = self.sources(None);
        self.in_turn(|snapshot| match snapshot.standing() {
            LeaseStanding::Live(lease) => Ok(WriteAttempt::Busy(lease.clone().into())),
            LeaseStanding::Dead(lease) => Err(lease.dead_problem().into()),
            LeaseStanding::Free => self.attempt_exec(snapshot, request, &sources),
        })
    }

    fn attempt_exec(
        &self,
        snapshot: &StateSnapshot,
        request: &ExecRequest,
        sources: &SourceResolver,
    ) -> Outcome<WriteAttempt<u8>> {
        let committed = self.store.state(snapshot)?;
        let mut state = committed.clone();
        let imported = self.store.replay(snapshot, &mut state)?;
        let allowed = self.allow(request, &state, sources)?;
        let supervisor = self.supervisor()?;
        let secrets = self.secrets();
        let shared = self.shared(sources, &secrets)?;
        let context = self.confined(&shared, allowed.job.clone(), request)?;
        let is_protected = state.environment.deletion_protection
            || self.is_declared_protected(self.instance(&state));
        if is_protected && allowed.exec.tears_down(&context, &request.arguments) {
            return Err(protected(self.environment()).into());
        }
        let begun = HeldLease::begin(
            &self.store,
            snapshot,
            self.lease("exec"),
            supervisor.kill_grace,
            &imported.changes,
        )?;
        let Some(held_lease) = begun else {
            return Ok(WriteAttempt::Raced);
        };
        let mut log = RepairLog {
            session: self,
            supervisor,
            held_lease,
            job: &allowed.job,
            committed,
            state,
        };
        let status = self.hand_over(&mut log, &context, &allowed, &request.arguments);
        Ok(WriteAttempt::Done(
            status.map_err(|problem| context.masked(problem))?,
        ))
    }

    /// Returns the job's context, in which tools cannot write to the operator's checkout.
    fn confined<'r>(
        &self,
        shared: &'r RunContext<'r>,
        job: Job,
        request: &ExecRequest,
    ) -> Result<JobContext<'r>, Diagnostic> {
        let checkout = self
            .clone
            .iter()
            .flat_map(|clone| [clone.work_dir().map(Into::into), Some(clone.git_dir())]);
        let project = self
            .checkout
            .as_ref()
            .map(|checkout| checkout.project().root.clone());
        let confinement = Confinement::protecting(checkout.chain([project]).flatten());
        let warning = confinement.warning();
        let context = JobContext::new(shared, job, Arc::default())?.confined(confinement)?;
        request
            .writable
            .iter()
            .try_for_each(|path| context.allow_writes(path))?;
        if let Some(warning) = &warning {
            self.console.notice(warning);
        }
        Ok(context)
    }

    /// Prepares and runs the tool, with a commit before it starts and another after it has ended.
    fn hand_over(
        &self,
        log: &mut RepairLog<'_, '_>,
        context: &JobContext<'_>,
        allowed: &AllowedExec,
        arguments: &[OsString],
    ) -> Result<u8, Diagnostic> {
        let prepared = log.renewing(|| {
            allowed
                .exec
                .hand_over(context, &allowed.deployed, arguments)
        });
        let Handover {
            command,
            afterwards,
        } = prepared.inspect_err(|_| _ = log.commit(None, true))?;
        let mut audit = allowed.audit.clone();
        audit.insert(
            "arguments".into(),
            arguments
                .iter()
                .map(|one| context.tool_mask().text(&one.to_string_lossy()))
                .collect(),
        );
        log.commit(Some(("its tool is starting", &audit)), false)?;
        let ended = log.renewing(|| run(context, command));
        let aftermath = log.renewing(|| afterwards(matches!(ended, Ok((0, _)))));
        let unit = &allowed.job.unit;
        if let Some(message) = aftermath.unsaved {
            context.say(&message);
            log.state.apply(&Change::NoteUnsaved {
                unit: unit.clone(),
                message,
            });
        }
        if let Some((deployment, binding)) = aftermath.moved {
            audit.insert("movedTo".into(), json!(deployment.traits.scopes));
            log.state.apply(&Change::MoveState {
                unit: unit.clone(),
                deployment: deployment.into(),
                binding,
            });
        }
        let (status, detail) = match &ended {
            Ok((status, how)) => (json!(status), format!("its tool {how}")),
            Err(_) => (Value::Null, "its tool did not start".into()),
        };
        audit.insert("status".into(), status);
        if let Err(cause) = log.commit(Some((&detail, &audit)), true) {
            let unsaved = Diagnostic::error(
                codes::EXEC_AUDIT,
                format!("cannot record that {detail}; the marker stays"),
            );
            self.console.notice(
                &cause
                    .notes
                    .iter()
                    .fold(unsaved.note(&cause.message), Diagnostic::note),
            );
        }
        ended.map(|(status, _)| status)
    }
}

/// Returns the status for nyl to exit with, and how the tool ended in words.
fn run(context: &JobContext<'_>, command: Command) -> Result<(u8, String), Diagnostic> {
    let failed = |error| {
        Diagnostic::error(
            codes::UNIT_TOOL,
            format!("the tool could not be started: {error}"),
        )
    };
    let (exit, status): (_, ExitStatus) = context.run_attached(command).map_err(failed)?;
    let interrupted = match exit {
        Exit::Unstarted => {
            return Err(Diagnostic::error(
                codes::RUN_CANCELLED,
                "cancelled before the tool started",
            ));
        }
        Exit::TimedOut => Some(format!(
            "timed out after {}",
            context.job.deployment.settings.timeout()
        )),
        Exit::Stopped(Stop::Cancelled) => Some("was cancelled".into()),
        Exit::Stopped(Stop::Deadline) => Some("was interrupted for want of the lease".into()),
        Exit::Code(_) | Exit::Signal(_) => None,
    };
    if let Some(why) = &interrupted {
        context.say(&format!("the tool {why}"));
    }
    let (code, how) = match (status.signal(), status.code().unwrap_or(1)) {
        (Some(signal), _) => (128 + signal, format!("was ended by signal {signal}")),
        (None, code) => (code, format!("exited with status {code}")),
    };
    Ok((
        u8::try_from(code).unwrap_or(u8::MAX),
        interrupted.map_or_else(|| how.clone(), |why| format!("{why} and {how}")),
    ))
}
