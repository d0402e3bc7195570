//! The only ways in which state moves. A run pushes these as its checkpoints, so replaying them on the last committed
//! state gives what the run knew.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_compiler::project::control::PUBLICATION;
use nyl_yaml::Map;
use serde::{Deserialize, Serialize};

use super::{
    Condition, Deployment, Desired, Drift, Incarnation, Instance, Mark, Observed, Operation, Phase,
    Receipt, Record, Repair, State, StateBinding, TeardownRequest, Trouble, Wait,
};
use crate::settings::is_default;
use crate::{Name, Policy, is_same_kind};

/// One move of the state. Changes are stored in checkpoints, so their serialised form is part of the state's format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "change",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Change {
    Own {
        units: BTreeMap<Name, String>,
    },
    /// Records the Environment's `deletionProtection`.
    Protect {
        protected: bool,
    },
    /// Records the source commit that a reconcile acts on.
    Deploy {
        commit: String,
    },
    /// Records an instance's parameters and its new expiry, and that it is wanted again if it was ending.
    Renew {
        instance: Instance,
        expires_at: Option<String>,
    },
    /// Records that a former instance is now a declared Environment, which neither expires nor is ending.
    Declare,
    /// Records that an instance is to be deleted once its units are gone.
    End {
        mark: Mark,
    },
    /// Gives a unit's record a new name, also where other records cite it.
    Rename {
        from: Name,
        to: Name,
    },
    SetPolicy {
        unit: Name,
        policy: Policy,
    },
    /// Records what a new look at a current unit says about its teardown.
    SetReadiness {
        unit: Name,
        unready: Vec<String>,
    },
    /// Records which other unit the source gives one of this unit's scopes to.
    Claim {
        unit: Name,
        by: Option<Name>,
    },
    /// Ties a unit to a state of its tool. This is saved together with the announcement, and so before any effect.
    Bind {
        unit: Name,
        binding: StateBinding,
    },
    /// `nyl exec` has moved the tool's state to the backend that `deployment` names.
    MoveState {
        unit: Name,
        deployment: Arc<Deployment>,
        binding: StateBinding,
    },
    /// A tool that was run by hand could not write its state.
    NoteUnsaved {
        unit: Name,
        message: String,
    },
    /// Records that a job's preparation failed, or that this no longer matters.
    NotePreparation {
        unit: Name,
        kind: String,
        failure: Option<Condition>,
    },
    /// Records what a check for drift has found.
    NoteDrift {
        unit: Name,
        drift: Option<Drift>,
    },
    /// Takes back a teardown request.
    Withdraw {
        unit: Name,
    },
    Enter {
        unit: Name,
        phase: Phase,
    },
    Hold {
        unit: Name,
        mark: Mark,
    },
    Resume {
        unit: Name,
    },
    RequestTeardown {
        unit: Name,
        request: TeardownRequest,
        hold_after: Option<Mark>,
        hold_if_unfinished: bool,
    },
    /// An execution is about to start. This is saved before any effect. An apply brings the deployment that it starts
    /// with.
    Start {
        unit: Name,
        kind: String,
        run: String,
        deployment: Option<Arc<Deployment>>,
    },
    /// An execution has ended. This counts only while the unit is uncertain because of that run, so a result that
    /// arrives late overwrites nothing.
    Finish {
        unit: Name,
        run: String,
        outcome: JobOutcome,
        /// What the audit trail adds: approvals, overrides and what was left behind.
        #[serde(default, skip_serializing_if = "is_default")]
        facts: Map,
    },
    EndWait {
        unit: Name,
        how: String,
    },
    /// Ends the incarnation and leaves its resources.
    Release {
        unit: Name,
    },
    Forget {
        unit: Name,
    },
    /// Clears a condition, and the note of an unsaved state.
    Retry {
        unit: Name,
    },
    MarkRepair {
        unit: Name,
        repair: Repair,
    },
    /// A run is over, in whatever way.
    EndRun,
}

/// How an announced execution ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum JobOutcome {
    Applied(Box<Receipt>),
    Removed,
    Waiting(Wait),
    Failed {
        message: String,
    },
    Uncertain {
        message: String,
    },
    /// The tool could not write its state, which has been rescued.
    Unsaved {
        message: String,
    },
    /// It was announced, but nothing was started.
    Withdrawn,
}

impl Change {
    /// Returns the one unit whose record the change touches, or `None` if it concerns the whole environment.
    pub fn unit(&self) -> Option<&Name> {
        match self {
            Self::Own { .. }
            | Self::Protect { .. }
            | Self::Deploy { .. }
            | Self::Renew { .. }
            | Self::Declare
            | Self::End { .. }
            | Self::Rename { .. }
            | Self::EndRun => None,
            Self::Enter { unit, .. }
            | Self::SetPolicy { unit, .. }
            | Self::SetReadiness { unit, .. }
            | Self::Claim { unit, .. }
            | Self::Bind { unit, .. }
            | Self::MoveState { unit, .. }
            | Self::NoteUnsaved { unit, .. }
            | Self::NotePreparation { unit, .. }
            | Self::NoteDrift { unit, .. }
            | Self::Withdraw { unit }
            | Self::Hold { unit, .. }
            | Self::Resume { unit }
            | Self::RequestTeardown { unit, .. }
            | Self::Start { unit, .. }
            | Self::Finish { unit, .. }
            | Self::EndWait { unit, .. }
            | Self::Release { unit }
            | Self::Forget { unit }
            | Self::Retry { unit }
            | Self::MarkRepair { unit, .. } => Some(unit),
        }
    }
}

impl State {
    /// Applies a change, and says whether it fitted the state.
    pub fn apply(&mut self, change: &Change) -> bool {
        match change {
            Change::Own { units } => {
                self.environment.owned.clone_from(units);
                true
            }
            Change::Protect { protected } => {
                self.environment.deletion_protection = *protected;
                true
            }
            Change::Deploy { commit } => {
                self.environment.source_commit = Some(commit.clone());
                true
            }
            Change::Renew {
                instance,
                expires_at,
            } => {
                self.environment.instance = Some(instance.clone());
                self.environment.expires_at.clone_from(expires_at);
                self.environment.ending = None;
                true
            }
            Change::Declare => {
                self.environment.instance = None;
                self.environment.expires_at = None;
                self.environment.ending = None;
                true
            }
            Change::End { mark } => {
                self.environment.ending = Some(mark.clone());
                true
            }
            Change::Rename { from, to } => self.rename(from, to),
            Change::SetPolicy { unit, policy } => self.edit(unit, |record| {
                let incarnation = &mut record.desired.incarnation;
                incarnation
                    .edit(|deployed| deployed.settings = deployed.settings.with_policy(*policy));
            }),
            Change::SetReadiness { unit, unready } => self.edit(unit, |record| {
                let incarnation = &mut record.desired.incarnation;
                incarnation.edit(|deployed| deployed.traits.unready.clone_from(unready));
            }),
            Change::Claim { unit, by } => {
                self.edit(unit, |record| record.desired.claimed_by.clone_from(by))
            }
            Change::Bind { unit, binding } => self.edit(unit, |record| record.bind(binding)),
            Change::MoveState {
                unit,
                deployment,
                binding,
            } => self.edit(unit, |record| record.move_state(deployment, binding)),
            Change::NoteUnsaved { unit, message } => self.edit(unit, |record| {
                record.observed.tool_state.unsaved = Some(message.clone());
            }),
            Change::NotePreparation {
                unit,
                kind,
                failure,
            } => {
                self.ensure(unit, kind.clone());
                self.edit(unit, |record| {
                    record.observed.failed_preparation.clone_from(failure)
                })
            }
            Change::NoteDrift { unit, drift } => {
                self.edit(unit, |record| record.observed.drift.clone_from(drift))
            }
            Change::Withdraw { unit } => {
                let owned_as = self.environment.owned.get(unit).cloned();
                self.edit(unit, |record| record.withdraw(owned_as.as_deref()))
            }
            Change::Enter { unit, phase } => {
                self.edit(unit, |record| record.desired.incarnation.enter(*phase))
            }
            Change::Hold { unit, mark } => {
                self.ensure(unit, self.kind(unit).unwrap_or_default().to_owned());
                self.edit(unit, |record| record.desired.hold = Some(mark.clone()))
            }
            Change::Resume { unit } => self.edit(unit, |record| record.desired.hold = None),
            Change::RequestTeardown {
                unit,
                request,
                hold_after,
                hold_if_unfinished,
            } => self.edit(unit, |record| {
                record.desired.teardown_request = Some(request.clone());
                record.desired.hold_after_teardown.clone_from(hold_after);
                record.desired.hold_if_unfinished = *hold_if_unfinished;
            }),
            Change::Start {
                unit,
                kind,
                run,
                deployment,
            } => {
                self.ensure(unit, kind.clone());
                let producers = deployment.iter().flat_map(|one| one.foreign.keys());
                self.environment
                    .reads
                    .extend(producers.map(|one| one.environment.clone()));
                self.edit(unit, |record| record.start(kind, run, deployment.clone()))
            }
            Change::Finish {
                unit, run, outcome, ..
            } => {
                let counts = self.is_in_flight(unit, run);
                if counts && matches!(outcome, JobOutcome::Applied(_)) {
                    self.environment.released.remove(unit);
                }
                counts && self.edit(unit, |record| record.finish(outcome))
            }
            Change::EndWait { unit, how } => self.edit(unit, |record| {
                if let Some(wait) = &mut record.observed.wait {
                    wait.ended = Some(how.clone());
                }
            }),
            Change::Release { unit } => {
                self.note_released(unit);
                self.edit(unit, Record::end_incarnation)
            }
            Change::Forget { unit } => {
                self.note_released(unit);
                self.edit(unit, |record| {
                    // A hold outlives the incarnation, or forgetting would let the next run create the unit.
                    record
                        .desired
                        .hold
                        .take_if(|_| record.desired.incarnation.deployment().is_none());
                    record.end_incarnation();
                })
            }
            Change::Retry { unit } => self.edit(unit, |record| {
                record.observed.condition = None;
                record.observed.tool_state.unsaved = None;
            }),
            Change::MarkRepair { unit, repair } => {
                self.edit(unit, |record| record.observed.repair = Some(repair.clone()))
            }
            Change::EndRun => self.hold_unfinished(),
        }
    }

    /// Returns whether `run` started the unit and its result is not known.
    pub fn is_in_flight(&self, unit: &Name, run: &str) -> bool {
        let condition = self
            .unit(unit)
            .and_then(|record| record.observed.condition.as_ref());
        condition
            .is_some_and(|condition| condition.state == Trouble::Uncertain && condition.run == run)
    }

    fn ensure(&mut self, unit: &Name, kind: String) {
        let new = || Record {
            desired: Desired {
                kind,
                ..Desired::default()
            },
            observed: Observed::default(),
        };
        self.units
            .entry(unit.clone())
            .or_insert_with(|| Arc::new(new()));
    }

    /// Edits a unit's record, and returns whether it has one. A record that is left with no incarnation, hold or
    /// failure is removed.
    fn edit(&mut self, unit: &Name, edit: impl FnOnce(&mut Record)) -> bool {
        let Some(record) = self.units.get_mut(unit).map(Arc::make_mut) else {
            return false;
        };
        edit(record);
        if record.deployment().is_none()
            && record.desired.hold.is_none()
            && record.observed.failed_preparation.is_none()
        {
            self.units.remove(unit);
        }
        true
    }

    fn note_released(&mut self, unit: &Name) {
        if let Some(receipt) = self
            .receipt(unit)
            .filter(|_| self.kind(unit) == Some(PUBLICATION))
        {
            let uid = receipt.uid.clone();
            self.environment.released.insert(unit.clone(), uid);
        }
    }

    fn rename(&mut self, from: &Name, to: &Name) -> bool {
        if self.deployment(to).is_some() {
            return false;
        }
        let Some(mut record) = self.units.remove(from) else {
            return false;
        };
        if let Some(hold) = self.unit(to).and_then(|other| other.desired.hold.clone()) {
            Arc::make_mut(&mut record).desired.hold = Some(hold);
        }
        self.units.insert(to.clone(), record);
        if let Some(kind) = self.environment.owned.remove(from) {
            self.environment.owned.insert(to.clone(), kind);
        }
        for record in self.units.values_mut() {
            let mut cited = record.deployment().into_iter().flat_map(Deployment::cited);
            let cites_it = cited.any(|cited| cited == from);
            drop(cited);
            if cites_it {
                let incarnation = &mut Arc::make_mut(record).desired.incarnation;
                incarnation.edit(|deployed| deployed.follow_rename(from, to));
            }
        }
        true
    }

    fn hold_unfinished(&mut self) -> bool {
        for record in self
            .units
            .values_mut()
            .filter(|record| record.desired.hold_if_unfinished)
        {
            let desired = &mut Arc::make_mut(record).desired;
            desired.hold = desired
                .hold
                .take()
                .or_else(|| desired.hold_after_teardown.clone());
            desired.hold_if_unfinished = false;
        }
        true
    }
}

impl Record {
    /// Returns the phase that its incarnation belongs in. `owned_as` is its kind in the ownership set.
    pub(crate) fn due_phase(&self, owned_as: Option<&str>) -> Option<Phase> {
        let deployment = self.deployment()?;
        Some(match owned_as {
            _ if self.desired.teardown_request.is_some() => Phase::Deleting,
            Some(kind) if is_same_kind(kind, &self.desired.kind) => Phase::Active,
            None if deployment.settings.retains() => Phase::Retained,
            _ => Phase::Deleting,
        })
    }

    /// Returns the change that drops the note of a failed preparation, if there is one.
    pub(crate) fn clearing_failure(&self, unit: &Name) -> Option<Change> {
        self.observed.failed_preparation.as_ref()?;
        Some(Change::NotePreparation {
            unit: unit.clone(),
            kind: self.desired.kind.clone(),
            failure: None,
        })
    }

    fn bind(&mut self, binding: &StateBinding) {
        let tool_state = &mut self.observed.tool_state;
        tool_state.binding = Some(binding.clone());
        if let Some(deployed) = self.desired.incarnation.deployment() {
            let scopes = &deployed.traits.scopes;
            tool_state
                .former_scopes
                .retain(|scope| !scopes.contains(scope));
        }
    }

    fn move_state(&mut self, moved: &Deployment, binding: &StateBinding) {
        let former_scopes = &mut self.observed.tool_state.former_scopes;
        self.desired.incarnation.edit(|deployed| {
            former_scopes.extend(deployed.traits.scopes.iter().cloned());
            *deployed = moved.clone();
        });
        self.bind(binding);
    }

    fn withdraw(&mut self, owned_as: Option<&str>) {
        self.desired.teardown_request = None;
        self.desired.hold_after_teardown = None;
        let is_of_teardown = |condition: &mut Condition| condition.operation == Operation::Teardown;
        self.observed.failed_preparation.take_if(is_of_teardown);
        if self.observed.condition.as_mut().is_some_and(is_of_teardown) {
            self.leave_unfinished();
            // A unit that is not idempotent still waits for `recover`.
            if self.deployment().is_some_and(|one| one.traits.converges) {
                self.observed.condition = None;
            }
        }
        if let Some(phase) = self.due_phase(owned_as) {
            self.desired.incarnation.enter(phase);
        }
    }

    /// Notes that some of its resources may be gone, so that it is not current if it stays after all.
    fn leave_unfinished(&mut self) {
        self.desired.incarnation.edit(|deployed| {
            deployed.unfinished.get_or_insert_default();
        });
    }

    fn start(&mut self, kind: &str, run: &str, deployment: Option<Arc<Deployment>>) {
        let operation = if deployment.is_some() {
            Operation::Apply
        } else {
            Operation::Teardown
        };
        let message = format!("run {run} started its {operation} and recorded no result");
        self.observed.condition = Some(Condition {
            state: Trouble::Uncertain,
            operation,
            run: run.into(),
            message,
        });
        self.observed.failed_preparation = None;
        if let Some(deployment) = deployment {
            self.desired.kind = kind.into();
            self.desired.incarnation = match self.desired.teardown_request {
                Some(_) => Incarnation::Deleting(deployment),
                None => Incarnation::Active(deployment),
            };
        } else {
            self.leave_unfinished();
        }
    }

    fn finish(&mut self, outcome: &JobOutcome) {
        let started = self.observed.condition.take();
        let trouble = |state, message: &String| {
            started.map(|c| Condition {
                state,
                message: message.clone(),
                ..c
            })
        };
        match outcome {
            JobOutcome::Applied(receipt) => {
                self.observed = Observed {
                    receipt: Some((**receipt).clone()),
                    tool_state: std::mem::take(&mut self.observed.tool_state),
                    ..Observed::default()
                };
                self.desired
                    .incarnation
                    .edit(|deployed| deployed.unfinished = None);
            }
            JobOutcome::Removed => self.end_incarnation(),
            JobOutcome::Waiting(wait) => self.observed.wait = Some(wait.clone()),
            JobOutcome::Failed { message } => {
                self.observed.condition = trouble(Trouble::Failed, message)
            }
            JobOutcome::Uncertain { message } => {
                self.observed.condition = trouble(Trouble::Uncertain, message)
            }
            JobOutcome::Unsaved { message } => {
                self.observed.condition = trouble(Trouble::Uncertain, message);
                self.observed.tool_state.unsaved = Some(message.clone());
            }
            JobOutcome::Withdrawn => {}
        }
    }

    fn end_incarnation(&mut self) {
        let Desired {
            kind,
            hold,
            hold_after_teardown,
            ..
        } = std::mem::take(&mut self.desired);
        self.desired = Desired {
            kind,
            hold: hold.or(hold_after_teardown),
            ..Desired::default()
        };
        self.observed = Observed::default();
    }
}
