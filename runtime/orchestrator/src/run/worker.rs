//! The threads beside the executor. Each job has one, which prepares it, waits until it is announced and executes it.
//! One more answers the schedule's inspections.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::Name;
use nyl_environment::plan::{DriftCheck, Inspection, Job, NOT_STARTED};
use nyl_environment::state::{JobOutcome, Operation, StateBinding, UnitTraits};
use nyl_yaml::{Map, Value};

use crate::driver::{self, Inspector, JobContext, JobFailure, JobSuccess, PreparedJob, RunContext};

pub(super) const CRASHED: &str = "its driver crashed";

/// What a thread tells the executor about a unit.
pub(super) enum WorkerEvent {
    Inspected(Result<UnitTraits, Diagnostic>),
    /// The run began to stop while the job was being prepared.
    Interrupted,
    Prepared {
        changes: Option<Value>,
        binding: Option<StateBinding>,
        facts: Map,
    },
    Refused(Diagnostic),
    /// A tool failed while the job was being prepared.
    PreparationFailed(Diagnostic),
    Finished {
        outcome: JobOutcome,
        facts: Map,
    },
    Waited(Result<String, String>),
    Checked(DriftCheck),
}

/// What a thread needs to do its work and report to the executor.
#[derive(Clone)]
pub(super) struct Worker<'r> {
    pub shared: &'r RunContext<'r>,
    pub events: Sender<(Name, WorkerEvent)>,
}

impl Worker<'_> {
    /// Answers inspections until their channel closes.
    pub fn inspect(&self, inspector: &Inspector<'_>, asked: Receiver<Inspection>) {
        for inspection in asked {
            let answer = catch_unwind(AssertUnwindSafe(|| inspection.answer(inspector)))
                .unwrap_or_else(|_| Err(Diagnostic::error(codes::UNIT_FAILED, CRASHED)));
            self.send(&inspection.unit.name, WorkerEvent::Inspected(answer));
        }
    }

    /// Prepares and executes a job. `go` brings the job as it was admitted, and closes if it is not to start.
    pub fn run(&self, job: Job, go: &Receiver<Job>) {
        let unit = job.unit.clone();
        // A driver's bug must not leave the run waiting for an answer.
        let event = match catch_unwind(AssertUnwindSafe(|| self.prepare_and_execute(job, go))) {
            Ok(Ok(Some(finished))) => finished,
            Ok(Ok(None)) => return,
            Ok(Err(_)) if self.shared.supervisor.stopped().is_some() => WorkerEvent::Interrupted,
            Ok(Err(problem)) => WorkerEvent::Refused(problem),
            Err(_) => WorkerEvent::Finished {
                outcome: JobOutcome::Uncertain {
                    message: CRASHED.into(),
                },
                facts: Map::new(),
            },
        };
        self.send(&unit, event);
    }

    fn prepare_and_execute(
        &self,
        job: Job,
        go: &Receiver<Job>,
    ) -> Result<Option<WorkerEvent>, Diagnostic> {
        let driver = driver::find(&job.kind)?;
        let context = JobContext::new(self.shared, job, Arc::default())?;
        self.shared.producers.register(&context.job)?;
        let prepared = match driver
            .prepare(&context)
            .map_err(|problem| context.masked(problem))
        {
            Err(problem)
                if context.failure_is_on_record() && self.shared.supervisor.stopped().is_none() =>
            {
                return Ok(Some(WorkerEvent::PreparationFailed(problem)));
            }
            prepared => prepared?,
        };
        self.send(
            &context.job.unit,
            WorkerEvent::Prepared {
                changes: prepared.changes(),
                binding: prepared.binding(),
                facts: context.take_facts(),
            },
        );
        let Ok(job) = go.recv() else { return Ok(None) };
        let outcome = match self.shared.producers.confirm(&job) {
            Ok(()) => execute(&context, &job, prepared),
            Err(why) => {
                context.record(NOT_STARTED, why.into());
                JobOutcome::Withdrawn
            }
        };
        Ok(Some(WorkerEvent::Finished {
            outcome,
            facts: context.take_facts(),
        }))
    }

    /// Checks a job's resources for drift.
    pub fn check(&self, job: &Job) {
        let check = catch_unwind(AssertUnwindSafe(|| driver::check_drift(self.shared, job)));
        let crashed = |_| DriftCheck::Unknown(Diagnostic::error(codes::UNIT_FAILED, CRASHED));
        let event = match check.unwrap_or_else(crashed) {
            DriftCheck::Unknown(_) if self.shared.supervisor.stopped().is_some() => {
                WorkerEvent::Interrupted
            }
            check => WorkerEvent::Checked(check),
        };
        self.send(&job.unit, event);
    }

    /// Waits between the phases of a teardown, until the driver gives up or `woken` is set.
    pub fn wait(&self, job: Job, woken: Arc<AtomicBool>) {
        let unit = job.unit.clone();
        let waited = catch_unwind(AssertUnwindSafe(|| self.wait_in_driver(job, woken)));
        self.send(
            &unit,
            WorkerEvent::Waited(waited.unwrap_or_else(|_| Err(CRASHED.into()))),
        );
    }

    fn wait_in_driver(&self, job: Job, woken: Arc<AtomicBool>) -> Result<String, String> {
        let driver = driver::find(&job.kind).map_err(|problem| problem.message)?;
        let context =
            JobContext::new(self.shared, job, woken).map_err(|problem| problem.message)?;
        let Some(wait) = &context.job.wait else {
            return Ok(String::new());
        };
        driver
            .wait(&context, wait)
            .map(|how| context.mask.text(&how))
            .map_err(|why| context.mask.text(&why))
    }

    fn send(&self, unit: &Name, event: WorkerEvent) {
        // The run outlives its workers.
        let _ = self.events.send((unit.clone(), event));
    }
}

/// Executes a job that was announced, and tells the operator when it starts and how it ends.
fn execute(context: &JobContext<'_>, job: &Job, prepared: Box<dyn PreparedJob + '_>) -> JobOutcome {
    context.say(&match job.operation {
        Operation::Apply => format!("starting {}", job.kind),
        Operation::Teardown => format!("starting {} (teardown)", job.kind),
    });
    let started = Instant::now();
    context.restart_clock();
    let outcome = match prepared
        .execute()
        .and_then(|done| outcome_of(context, job, done))
    {
        Ok(outcome) => outcome,
        Err(JobFailure::Failed(message)) => JobOutcome::Failed {
            message: context.mask.text(&message),
        },
        Err(JobFailure::Uncertain(message)) => JobOutcome::Uncertain {
            message: context.mask.text(&message),
        },
        Err(JobFailure::Unsaved(message)) => JobOutcome::Unsaved {
            message: context.mask.text(&message),
        },
        Err(JobFailure::Unstarted) => JobOutcome::Withdrawn,
    };
    let seconds = started.elapsed().as_secs_f64();
    context.say(&match &outcome {
        JobOutcome::Applied(_) => format!("executed in {seconds:.1}s"),
        JobOutcome::Removed => format!("removed in {seconds:.1}s"),
        JobOutcome::Waiting(wait) => format!("waiting: {}", wait.reason),
        JobOutcome::Failed { message } => format!("failed after {seconds:.1}s: {message}"),
        JobOutcome::Uncertain { message } | JobOutcome::Unsaved { message } => {
            format!("uncertain after {seconds:.1}s: {message}")
        }
        JobOutcome::Withdrawn => "not started".into(),
    });
    outcome
}

/// Turns a driver's success into what goes on record. It fails if the outputs are not as declared, or hold a secret.
fn outcome_of(
    context: &JobContext<'_>,
    job: &Job,
    done: JobSuccess,
) -> Result<JobOutcome, JobFailure> {
    match done {
        JobSuccess::Applied {
            outputs,
            artifacts,
            secret_places,
        } => {
            let outputs = context.recorded_outputs(outputs, &artifacts)?;
            let mut receipt = job.receipt_for(context.shared.run, outputs, artifacts);
            receipt.secret_places = secret_places;
            Ok(JobOutcome::Applied(receipt.into()))
        }
        JobSuccess::Removed { facts } => {
            for (name, fact) in facts {
                context.record(&name, fact);
            }
            Ok(JobOutcome::Removed)
        }
        JobSuccess::Waiting(wait) => Ok(JobOutcome::Waiting(wait)),
    }
}
