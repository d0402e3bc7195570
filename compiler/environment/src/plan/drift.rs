//! Which units can be checked for drift, and what follows from a check.

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};

use super::{Job, RunRequest, Schedule, Status, Verdict};
use crate::Name;
use crate::state::{Change, Drift, Mark, Operation, Phase, Record};

/// What a look at a unit's resources has found.
#[derive(Clone, Debug, PartialEq)]
pub enum DriftCheck {
    Clean,
    Drifted {
        /// What differs. It goes on record, so it holds no value.
        summary: String,
        repair: RepairRisk,
    },
    /// The check failed.
    Unknown(Diagnostic),
    /// No execution has left resources that a check could compare with. This says why.
    NoReceipt(&'static str),
    Unsupported,
}

/// The gravest thing that the repair of a drift is known to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RepairRisk {
    None,
    /// It changes an output, so whatever reads that runs too, and may replace its own resources.
    ChangesOutputs,
    /// It destroys or replaces something, or cannot undo the drift.
    Grave,
}

impl DriftCheck {
    /// Returns a drift whose repair destroys nothing.
    pub fn drifted(summary: impl Into<String>) -> Self {
        Self::Drifted {
            summary: summary.into(),
            repair: RepairRisk::None,
        }
    }

    /// Returns the job that checks what a unit was last executed with, or the result if there is nothing to check.
    pub fn job_for(unit: &Name, record: &Record) -> Result<Job, Self> {
        let observed = &record.observed;
        let deployment = record.desired.incarnation.shared();
        let Some(deployment) = deployment.filter(|_| observed.receipt.is_some()) else {
            return Err(Self::NoReceipt("it has not been applied"));
        };
        if deployment.unfinished.is_some() || record.trouble().is_some() {
            return Err(Self::NoReceipt("its last execution did not finish"));
        }
        Ok(Job::new(
            unit,
            &record.desired.kind,
            Operation::Apply,
            Arc::clone(deployment),
            Some(record),
        ))
    }

    /// Returns whether a unit is checked although nobody has named it.
    pub fn is_due(record: &Record) -> bool {
        record.phase() == Some(Phase::Active) && !record.is_deleting()
    }

    /// Returns the change that puts the result on record, unless it says nothing new. A failed check leaves what an
    /// earlier one found.
    pub fn change(&self, unit: &Name, record: &Record, run: &str, mark: &Mark) -> Option<Change> {
        let earlier = record.observed.drift.as_ref();
        let drift = match self {
            Self::Clean if earlier.is_some() => None,
            Self::Drifted { summary, .. } if earlier.is_none_or(|one| one.summary != *summary) => {
                Some(Drift {
                    summary: summary.clone(),
                    run: run.into(),
                    at: mark.at.clone(),
                })
            }
            _ => return None,
        };
        Some(Change::NoteDrift {
            unit: unit.clone(),
            drift,
        })
    }

    pub fn verdict(&self, kind: &str) -> Verdict {
        let (status, detail) = match self {
            Self::Clean => (Status::Clean, ""),
            Self::Drifted { summary, .. } => (Status::Drifted, summary.as_str()),
            Self::Unknown(problem) => (Status::Unknown, problem.message.as_str()),
            Self::NoReceipt(why) => (Status::NoReceipt, *why),
            Self::Unsupported => (Status::Unsupported, "it has no check"),
        };
        Verdict::new(kind, status, detail).with("check", status)
    }

    /// Returns what the operator has to know beyond the verdict.
    pub fn warning(&self, environment: &Name, unit: &Name) -> Option<Diagnostic> {
        Some(match self {
            Self::Clean | Self::Unsupported => return None,
            Self::Drifted { summary, .. } => drift_warning(environment, unit, summary),
            Self::Unknown(problem) => {
                let message = format!("{unit} could not be checked: {}", problem.message);
                let warning = Diagnostic::warning(codes::DRIFT_UNKNOWN, message);
                let warning = problem.notes.iter().fold(warning, Diagnostic::note);
                warning.note(format!("{}: {}", problem.code, problem.advice()))
            }
            Self::NoReceipt(why) => Diagnostic::warning(
                codes::DRIFT_NO_RECEIPT,
                format!("{unit} was not checked, because {why}"),
            ),
        })
    }
}

fn drift_warning(environment: &Name, unit: &Name, summary: &str) -> Diagnostic {
    let flags = format!("-e {environment} --unit {unit} --reapply");
    Diagnostic::warning(codes::DRIFT_DETECTED, format!("{unit} has drifted: {summary}")).fix(format!(
        "`nyl plan --changes {flags}` shows the repair, and `nyl reconcile {flags}` makes it; to keep the change, put it into the source"
    ))
}

impl Schedule {
    /// Returns the check that has to come before a current unit is decided.
    pub(super) fn due_check(&self, unit: &Name) -> Option<Job> {
        let is_due = self.request().detect_drift && !self.checks.contains_key(unit);
        let record = self.state().unit(unit).filter(|_| is_due)?;
        DriftCheck::job_for(unit, record).ok()
    }

    /// Takes the result of a check, and decides the unit again.
    pub fn checked(&mut self, job: &Job, check: DriftCheck) {
        let record = self.state().unit(&job.unit);
        let RunRequest { run, mark, .. } = self.request();
        if let Some(change) = record.and_then(|one| check.change(&job.unit, one, run, mark)) {
            self.record(change);
        }
        self.checks.insert(job.unit.clone(), check);
        self.undecided.push_back(self.step_of(job));
    }

    /// Returns whether a unit is to run although its receipt is current.
    pub(super) fn repairs(&self, unit: &Name) -> bool {
        self.request().reapply || matches!(self.checks.get(unit), Some(DriftCheck::Drifted { .. }))
    }

    /// Returns whether a repair that nobody has named the unit for is too grave to go unapproved.
    pub(super) fn repair_needs_approval(&self, unit: &Name, converges: bool) -> bool {
        let Some(DriftCheck::Drifted { repair, .. }) = self.checks.get(unit) else {
            return false;
        };
        let is_grave = match repair {
            RepairRisk::None => false,
            RepairRisk::ChangesOutputs => {
                !self.readers.unreadable.is_empty()
                    || !self.plan.consumers_of(unit, &self.readers).is_empty()
            }
            RepairRisk::Grave => true,
        };
        is_grave || !converges
    }

    /// Warns that a unit which runs for another reason undoes its drift, which may be somebody's answer to an incident.
    pub(super) fn warn_if_drift_is_undone(&mut self, unit: &Name) {
        let drift = self
            .state()
            .unit(unit)
            .and_then(|one| one.observed.drift.as_ref());
        if let Some(drift) = drift.filter(|_| !self.repairs(unit)) {
            let message = format!(
                "{unit} has drifted, and running it undoes that: {}",
                drift.summary
            );
            let warning = Diagnostic::warning(codes::DRIFT_DETECTED, message)
                .fix("to keep the change, put it into the source, or hold the unit");
            self.diagnostics.push(warning);
        }
    }

    /// Returns the verdict for a unit that does not run, with what is known of its drift.
    pub(super) fn verdict_at_rest(&mut self, unit: &Name, kind: &str, status: Status) -> Verdict {
        let state = self.state();
        let environment = &state.environment.name;
        let drift = state.unit(unit).and_then(|one| one.observed.drift.as_ref());
        let (verdict, warning) = match (self.checks.get(unit), drift) {
            (Some(check @ DriftCheck::Unknown(_)), _) => {
                (check.verdict(kind), check.warning(environment, unit))
            }
            (_, Some(drift)) => (
                Verdict::new(kind, status, format!("drifted: {}", drift.summary))
                    .with("drift", drift),
                Some(drift_warning(environment, unit, &drift.summary)),
            ),
            _ => (Verdict::new(kind, status, ""), None),
        };
        self.diagnostics.extend(warning);
        verdict
    }

    /// Adds what this run's check has found to a unit's verdict.
    pub(super) fn with_check(&self, unit: &Name, mut verdict: Verdict) -> Verdict {
        let Some(check) = self.checks.get(unit) else {
            return verdict;
        };
        if let DriftCheck::Drifted { summary, .. } = check {
            verdict = verdict.after(&format!("drifted: {summary}"));
        }
        let found = check.verdict(&verdict.kind).status;
        verdict.with("check", found)
    }
}
