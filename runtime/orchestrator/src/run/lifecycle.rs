//! Creating and deleting an environment's state.

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_environment::plan::Status;
use nyl_environment::state::{Instance, State};
use nyl_environment::{Environments, listed};
use nyl_host::git::{self, Repository};

use super::session::{WriteAttempt, as_warning};
use super::state_edit::StateEdit;
use super::{EnvironmentSession, OperationReport, RunOptions};
use crate::state::StateSnapshot;

impl EnvironmentSession<'_> {
    /// Creates the state. For an instance that exists, it stores the parameters anew.
    pub fn init(&self, parameters: &[(String, String)], fresh: bool) -> Outcome<OperationReport> {
        let environments = Environments::of(&self.project()?.compiler);
        let instance = self.given_instance(parameters)?;
        self.in_turn(|snapshot| self.attempt_init(snapshot, environments, instance.as_ref(), fresh))
    }

    /// Returns the instance that these parameters describe, unless the environment is declared.
    pub fn given_instance(&self, parameters: &[(String, String)]) -> Outcome<Option<Instance>> {
        let environments = Environments::of(&self.project()?.compiler);
        let instance = |template| environments.instance(template, parameters);
        self.template.as_ref().map(instance).transpose()
    }

    /// Tries to create an instance that has no state, or a deleted one. Returns whether the snapshot is out of date.
    pub(super) fn create_if_absent(
        &self,
        snapshot: &StateSnapshot,
        instance: &Instance,
    ) -> Outcome<bool> {
        let record = self.store.read_environment(snapshot.heads)?;
        if record.is_some_and(|record| record.deleted.is_none()) {
            return Ok(false);
        }
        let environments = Environments::of(&self.project()?.compiler);
        self.attempt_init(snapshot, environments, Some(instance), true)?;
        Ok(true)
    }

    /// Returns the instance on record with the parameters that the operator has given.
    pub(super) fn instance_for(
        &self,
        state: &State,
        given: Option<&Instance>,
    ) -> Outcome<Option<Instance>> {
        let mut state = state.clone();
        if let Some(given) = given {
            store_parameters(&mut state, given)?;
        }
        Ok(self.instance(&state).cloned())
    }

    fn attempt_init(
        &self,
        snapshot: &StateSnapshot,
        environments: Environments<'_>,
        instance: Option<&Instance>,
        fresh: bool,
    ) -> Outcome<WriteAttempt<OperationReport>> {
        let name = self.environment();
        let location = &self.store.location;
        let before = self.store.read_state(snapshot.heads)?;
        // Only `--fresh` may replace a deleted state.
        let existing = before
            .as_ref()
            .filter(|state| !fresh || state.environment.deleted.is_none());
        let mut after = match existing {
            Some(_) if fresh => {
                let message =
                    format!("{name} has state, and --fresh is only for after `nyl state delete`");
                return Err(Diagnostic::error(codes::STATE_IN_USE, message).into());
            }
            Some(_) => self.store.state(snapshot)?,
            None => {
                let mut state = State::new(name.clone(), instance.cloned());
                state.environment.created_at = Some(self.mark.at.clone());
                state
            }
        };
        if let Some(instance) = instance {
            store_parameters(&mut after, instance)?;
            after.environment.expires_at = self.expiry_of(instance)?;
        }
        let stored = after
            .environment
            .instance
            .as_ref()
            .filter(|_| instance.is_some());
        environments.environment(name, stored)?;
        let summary = match existing {
            Some(state) if *state == after => {
                return Ok(WriteAttempt::Done(OperationReport {
                    heads: snapshot.heads,
                    summary: Some(format!("{name} already has its state in {location}")),
                    ..OperationReport::default()
                }));
            }
            Some(_) => format!("stored the parameters of {name} in {location}"),
            None => format!("created the state of {name} in {location}"),
        };
        if let Some(folder) = git::local_path(&location.url).filter(|_| location.is_missing()) {
            Repository::bare(folder)?;
        }
        let report = OperationReport {
            summary: Some(summary),
            ..OperationReport::default()
        };
        let edit = StateEdit {
            operation: "state init",
            before,
            after,
            report,
            takeover: None,
        };
        self.write(snapshot, edit)
    }

    /// Marks the state as deleted. It must have no incarnation left.
    pub fn delete(&self) -> Outcome<OperationReport> {
        let mut report = self.delete_if(|state| match left_in(state) {
            Some(message) => Err(Diagnostic::error(codes::STATE_IN_USE, message)
                .fix("run `nyl state delete --teardown`, or forget them")),
            None => Ok(()),
        })?;
        report.diagnostics.extend(self.unregister());
        Ok(report)
    }

    /// Tears down every unit, deletes the state and moves its branches away. Repeating it goes on where it stopped.
    pub fn delete_with_teardown(&self, run: &RunOptions) -> Outcome<OperationReport> {
        Ok(self.end_if(run, |_| Ok(true))?.unwrap_or_default())
    }

    /// Does so only if `is_wanted` says so of the state that the teardown would begin with.
    pub(super) fn end_if(
        &self,
        run: &RunOptions,
        is_wanted: impl Fn(&State) -> Outcome<bool>,
    ) -> Outcome<Option<OperationReport>> {
        let record = self.store.read_environment(self.snapshot()?.heads)?;
        let mut report = OperationReport::default();
        let was_deleted = record.as_ref().is_some_and(|one| one.deleted.is_some());
        if !was_deleted {
            let ends_instance =
                self.template.is_some() && record.is_some_and(|one| one.instance.is_some());
            let mut run = run.clone();
            run.request.ends_instance = ends_instance;
            match unless_deleted(self.converge_if(&run, is_wanted))? {
                Some(Some(torn_down)) => report = torn_down,
                Some(None) => return Ok(None),
                None => {}
            }
            if report.exit_status() != 0 || report.delivered {
                return Ok(Some(report));
            }
            match unless_deleted(self.delete_if(|state| require_ended(state, ends_instance))) {
                Ok(Some(deleted)) => {
                    report.summary = deleted.summary;
                    report.heads = deleted.heads;
                }
                Ok(None) => {}
                Err(problems) => {
                    report.diagnostics.extend(problems);
                    return Ok(Some(report));
                }
            }
        }
        let before = || format!("the state of {} was deleted before", self.environment());
        report.summary.get_or_insert_with(before);
        // What an earlier teardown had removed and held is gone with the state.
        let acted_on = report
            .units
            .iter()
            .filter(|(_, one)| one.status != Status::Held);
        report.units = acted_on
            .map(|(unit, one)| (unit.clone(), one.clone()))
            .collect();
        report.diagnostics.extend(self.unregister());
        report.diagnostics.extend(self.archive());
        Ok(Some(report))
    }

    fn delete_if(
        &self,
        allows: impl Fn(&State) -> Result<(), Diagnostic>,
    ) -> Outcome<OperationReport> {
        self.edit("state delete", |state, report| {
            allows(state)?;
            let old = state.environment.clone();
            *state = State::new(old.name, old.instance);
            state.environment.reads = old.reads;
            state.environment.deleted = Some(self.mark.clone());
            report.summary = Some(format!("deleted the state of {}", self.environment()));
            Ok(())
        })
    }

    /// Moves the branches of the deleted state away. A failure is a warning, since the state is deleted all the same.
    fn archive(&self) -> Diagnostics {
        let moved = self.in_turn(|snapshot| {
            let is_done = self.store.archive(snapshot)?;
            Ok(if is_done {
                WriteAttempt::Done(())
            } else {
                WriteAttempt::Raced
            })
        });
        let problems = moved.err().into_iter().flatten();
        problems
            .map(|problem| as_warning(problem).note("so the branches of the deleted state stay"))
            .collect()
    }
}

/// Returns `None` for a step that another command has made needless by deleting the state meanwhile.
fn unless_deleted<T>(step: Outcome<T>) -> Outcome<Option<T>> {
    match step {
        Err(problems) if problems.iter().all(|one| one.code == codes::STATE_DELETED) => Ok(None),
        step => step.map(Some),
    }
}

/// Says which units keep a state from being deleted, if any do.
fn left_in(state: &State) -> Option<String> {
    let left = state
        .units
        .iter()
        .filter(|(_, record)| record.deployment().is_some());
    let left = listed(left.map(|(unit, _)| unit));
    (!left.is_empty()).then(|| format!("{} still has {left}", state.environment.name))
}

/// Refuses to delete a state whose teardown has left a held unit, or has been followed by a reconcile.
fn require_ended(state: &State, is_instance: bool) -> Result<(), Diagnostic> {
    let pending = |message| Diagnostic::error(codes::INSTANCE_REMOVAL_PENDING, message);
    if is_instance && state.environment.ending.is_none() {
        let message = format!(
            "{} was reconciled again after its teardown",
            state.environment.name
        );
        return Err(pending(message).fix("if it is still to go, run this again"));
    }
    match left_in(state) {
        Some(message) => {
            Err(pending(message).fix("end their holds with `nyl resume`, and run this again"))
        }
        None => Ok(()),
    }
}

/// Adds an instance's parameters to those on record, which must be of the same template.
fn store_parameters(state: &mut State, instance: &Instance) -> Result<(), Diagnostic> {
    match &mut state.environment.instance {
        Some(stored) if stored.template == instance.template => {
            stored.parameters.extend(instance.parameters.clone());
            Ok(())
        }
        _ => {
            let message = format!("{} was not made from this template", state.environment.name);
            Err(Diagnostic::error(codes::STATE_IN_USE, message))
        }
    }
}
