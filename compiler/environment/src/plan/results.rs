//! What a schedule makes of the jobs that it handed out: admitting them, and turning their results into verdicts.

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Value;
use petgraph::graph::NodeIndex;
use serde_json::json;

use super::database::Step;
use super::schedule::Decision;
use super::{Job, NOT_STARTED, Schedule, Status, Verdict};
use crate::Name;
use crate::state::{
    Change, Condition, Disposal, JobOutcome, Operation, Record, TeardownRequest, Trouble,
};

impl Schedule {
    /// Returns the announcement for a prepared job whose driver plans `changes`, or ends the job unstarted. Ask again
    /// before each attempt to save the announcement, since a hold may have arrived.
    pub fn admit(&mut self, job: &mut Job, changes: Option<&Value>) -> Option<Vec<Change>> {
        if !self.may_start(job) {
            return None;
        }
        if let Err(problem) = self.check_binding(job) {
            self.refuse(job, problem);
            return None;
        }
        if job.operation == Operation::Teardown
            && let Err(verdict) = self.check_readers(&job.unit, &mut job.facts)
        {
            self.carry_out(self.step_of(job), Decision::Stop(Some(verdict)));
            return None;
        }
        match job.approval(self.request(), changes) {
            Ok(approved) => job
                .facts
                .extend(approved.map(|approved| ("approval".into(), json!(approved)))),
            Err(why) => {
                let verdict = self.await_approval(job, why);
                self.carry_out(self.step_of(job), Decision::Stop(Some(verdict)));
                return None;
            }
        }
        let unit = job.unit.clone();
        let request = self.request();
        let mut announcement = vec![];
        announcement.extend(self.plan.input.deploying(self.state()));
        let record = self.state().unit(&unit);
        let unrequested = record.is_some_and(|record| record.desired.teardown_request.is_none());
        if job.operation == Operation::Teardown && unrequested {
            // Once its teardown has begun, a unit cannot simply come back.
            let request = TeardownRequest {
                disposal: Disposal::Destroy,
                unnamed: true,
                mark: request.mark.clone(),
            };
            let unit = unit.clone();
            announcement.push(Change::RequestTeardown {
                unit,
                request,
                hold_after: None,
                hold_if_unfinished: false,
            });
        }
        let deployment = (job.operation == Operation::Apply).then(|| Arc::clone(&job.deployment));
        announcement.push(Change::Start {
            unit,
            kind: job.kind.clone(),
            run: request.run.clone(),
            deployment,
        });
        if let Some(binding) = job.binding.clone() {
            announcement.push(Change::Bind {
                unit: job.unit.clone(),
                binding,
            });
        }
        Some(announcement)
    }

    /// Ends a job that could not be prepared. It had no effect, so nothing goes on record but a state that it found
    /// unsaved, which other runners cannot see.
    pub fn refuse(&mut self, job: &Job, problem: Diagnostic) {
        if problem.code == codes::NATIVE_STATE_UNSAVED {
            self.record(Change::NoteUnsaved {
                unit: job.unit.clone(),
                message: problem.message.clone(),
            });
        }
        let verdict = self.fail(&job.unit, &job.kind, problem);
        self.carry_out(self.step_of(job), Decision::Stop(Some(verdict)));
    }

    /// Ends a job whose tool failed while it was being prepared, and puts that on record.
    pub fn fail_preparation(&mut self, job: &Job, problem: Diagnostic) {
        let failure = Condition {
            state: Trouble::Failed,
            operation: job.operation,
            run: self.request().run.clone(),
            message: problem.message.clone(),
        };
        self.record(Change::NotePreparation {
            unit: job.unit.clone(),
            kind: job.kind.clone(),
            failure: Some(failure),
        });
        self.refuse(job, problem);
    }

    /// Ends a job whose preparation was interrupted because the run is stopping.
    pub fn interrupted(&mut self, job: &Job) {
        let why = self.stopped.as_deref().unwrap_or("the run was stopped");
        let verdict = self.unstarted(job, why);
        self.carry_out(self.step_of(job), Decision::Stop(Some(verdict)));
    }

    /// Takes the result of a job that was announced.
    pub fn finish(&mut self, job: Job, outcome: JobOutcome) {
        let step = self.step_of(&job);
        let decision = self.decide_finished(&job, &outcome);
        let run = self.request().run.clone();
        self.record(Change::Finish {
            unit: job.unit.clone(),
            run,
            outcome,
            facts: job.facts,
        });
        self.owes_results = true;
        self.explain_condition(&job.unit);
        match decision {
            Some(decision) => self.carry_out(step, decision),
            None => self.undecided.push_back(step),
        }
    }

    /// Returns how a finished job ends its step, or `None` if the step is a teardown that goes on with a wait.
    fn decide_finished(&mut self, job: &Job, outcome: &JobOutcome) -> Option<Decision> {
        let pass = |status| Decision::Pass(Some(job.verdict(status, "")));
        let stop = |status, detail: &str| Decision::Stop(Some(job.verdict(status, detail)));
        let is_deleting = self
            .state()
            .unit(&job.unit)
            .is_some_and(Record::is_deleting);
        Some(match outcome {
            // Whatever deploys the update needs time to, so the teardown is left to another run.
            JobOutcome::Applied(_) if is_deleting => stop(
                Status::PendingTeardown,
                "updated for its teardown; run that again once the update is deployed",
            ),
            JobOutcome::Applied(_) if job.recovers => pass(Status::Recovered),
            JobOutcome::Applied(_) => pass(Status::Executed),
            JobOutcome::Removed => pass(Status::Removed),
            JobOutcome::Failed { message } => stop(Status::Failed, message),
            JobOutcome::Uncertain { message } | JobOutcome::Unsaved { message } => {
                stop(Status::Uncertain, message)
            }
            JobOutcome::Withdrawn => {
                let why = job.facts.get(NOT_STARTED).and_then(Value::as_str);
                Decision::Stop(Some(
                    self.unstarted(job, why.unwrap_or("the run was stopped")),
                ))
            }
            JobOutcome::Waiting(wait) => {
                let verdict = job.verdict(Status::TearingDown, &wait.reason);
                self.verdicts.set(&job.unit, verdict);
                return None;
            }
        })
    }

    /// Takes the result of a wait: what ended it, or why it goes on.
    pub fn waited(&mut self, job: &Job, result: Result<String, String>) {
        let step = self.step_of(job);
        let unit = job.unit.clone();
        let how = match result {
            Ok(how) => how,
            Err(_) if self.stopped.is_some() || self.state().is_held(&unit) => {
                self.may_start(job);
                return;
            }
            Err(why) if self.request().allow_incomplete => {
                let message =
                    format!("{unit} is torn down although its removal is not confirmed: {why}");
                self.diagnostics
                    .push(Diagnostic::warning(codes::TEARDOWN_INCOMPLETE, message));
                format!("not confirmed; may remain: {why}")
            }
            Err(why) => {
                self.diagnostics.push(Diagnostic::warning(
                    codes::TEARDOWN_WAITING,
                    format!("{unit}: {why}"),
                ));
                let verdict = job.verdict(Status::TearingDown, why);
                return self.carry_out(step, Decision::Stop(Some(verdict)));
            }
        };
        self.record(Change::EndWait { unit, how });
        self.undecided.push_back(step);
    }

    /// Adds a verdict to the report, with the facts of the unit's earlier step. It stops the run under `--fail-fast`.
    pub(super) fn report(&mut self, unit: &Name, mut verdict: Verdict) {
        let stops = matches!(
            verdict.status,
            Status::Failed | Status::Uncertain | Status::AwaitingApproval
        );
        if stops && self.request().fail_fast && self.stopped.is_none() {
            let why = format!("--fail-fast stopped the run at {unit}");
            self.diagnostics
                .push(Diagnostic::warning(codes::RUN_STOPPED, &why));
            self.stop(&why);
        }
        verdict = self.with_check(unit, verdict);
        if let Some(old) = self.plan.renamed.get(unit) {
            verdict = verdict
                .after(&format!("renamed from {old}"))
                .with("movedFrom", old);
        }
        if let Some(earlier) = self.verdicts.get(unit) {
            match (earlier.status, verdict.status) {
                (Status::Removed, Status::Executed) => {
                    verdict = verdict.after("destroyed and made again")
                }
                (Status::Removed, _) => verdict = verdict.after("destroyed"),
                _ => {}
            }
            if matches!(earlier.status, Status::Removed | Status::Released) {
                verdict = verdict.with("previousIncarnation", earlier.status);
            }
            verdict.facts = earlier
                .facts
                .clone()
                .into_iter()
                .chain(verdict.facts)
                .collect();
        }
        self.verdicts.set(unit, verdict);
    }

    /// Reports a dead run's result for each unit that this run had nothing to do for because of it.
    pub(super) fn credit_imports(&mut self) {
        let plan = Arc::clone(&self.plan);
        let input = &plan.input;
        for (unit, imported) in input
            .imported
            .verdicts
            .iter()
            .filter(|(unit, _)| input.request.selects(unit))
        {
            let gone = matches!(imported.status, Status::Removed | Status::Released);
            match self.verdicts.get(unit).map(|own| own.status) {
                Some(Status::Current) if imported.status == Status::Imported => {
                    self.verdicts.set(unit, imported.clone())
                }
                Some(Status::Held) | None if gone => self.verdicts.set(unit, imported.clone()),
                _ => {}
            }
        }
    }

    /// Returns `false`, and ends the job, if the run was stopped or the unit was held after the job was decided.
    pub(super) fn may_start(&mut self, job: &Job) -> bool {
        let decision = match (self.state().unit(&job.unit), &self.stopped) {
            (Some(record), _) if record.desired.hold.is_some() => {
                Self::decide_held(record, job.operation)
            }
            (_, Some(why)) => Decision::Stop(Some(self.unstarted(job, why))),
            _ => return true,
        };
        self.carry_out(self.step_of(job), decision);
        false
    }

    fn unstarted(&self, job: &Job, why: &str) -> Verdict {
        let status = match (job.operation, &job.wait) {
            (Operation::Apply, _) => Status::Blocked,
            (Operation::Teardown, None) => Status::PendingTeardown,
            (Operation::Teardown, Some(_)) => Status::TearingDown,
        };
        Verdict::new(&job.kind, status, format!("not started: {why}"))
    }

    pub(super) fn await_approval(&mut self, job: &Job, why: String) -> Verdict {
        self.diagnostics.push(Diagnostic::warning(
            codes::APPROVAL_REQUIRED,
            format!("{}: {why}", job.unit),
        ));
        Verdict::new(&job.kind, Status::AwaitingApproval, why)
    }

    pub(super) fn fail(&mut self, unit: &Name, kind: &str, mut problem: Diagnostic) -> Verdict {
        let verdict = Verdict::new(kind, Status::Failed, problem.message.clone());
        problem.message = format!("{unit}: {}", problem.message);
        self.diagnostics.push(problem);
        verdict
    }

    /// Reports the unit's condition, if it has one.
    pub(super) fn explain_condition(&mut self, unit: &Name) -> Option<Verdict> {
        self.diagnostics
            .extend(self.state().condition_problem(unit));
        let record = self.state().unit(unit)?;
        let (status, message) = record.trouble()?;
        Some(Verdict::new(&record.desired.kind, status, message))
    }

    pub(super) fn step_of(&self, job: &Job) -> NodeIndex {
        self.graph.index[&Step::new(job.operation, &job.unit)]
    }
}
