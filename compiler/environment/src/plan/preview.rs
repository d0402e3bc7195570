//! What a run would do: the same schedule and the same decisions, with every job taken to succeed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostics, codes};
use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;

use super::database::{PlanDatabase, Step};
use super::schedule::Decision;
use super::waves::{waves_of_all_units, waves_of_work};
use super::{
    Expectation, GraphNode, Inspection, Job, Kinds, Outlook, RunPlan, Schedule, Status, Task,
    Verdict, Verdicts,
};
use crate::state::{Change, Operation};
use crate::{Name, listed};

/// The result of walking a plan without running anything.
pub struct Preview {
    pub verdicts: Verdicts,
    /// The first job of each unit whose inputs are known, for its driver to say what it would change.
    pub jobs: Vec<Job>,
    pub diagnostics: Diagnostics,
    /// The units that are taken to run, for the previews of the environments that read them.
    pub outlooks: BTreeMap<Name, Outlook>,
    /// The held units that will run or go once they are resumed.
    pub held_back: BTreeSet<Name>,
    database: PlanDatabase,
}

impl Preview {
    /// Returns the units that may run. Each waits only for units of earlier waves.
    pub fn waves(&self) -> &[Vec<Name>] {
        waves_of_work(&self.database.db, self.database.run())
    }

    /// Returns every unit of the source or the state, by wave and name.
    pub fn graph(&self) -> &[GraphNode] {
        waves_of_all_units(&self.database.db, self.database.run())
    }
}

/// Walks a plan without asking any tool.
pub fn preview(plan: Arc<RunPlan>, kinds: &dyn Kinds) -> Preview {
    let mut walk = PreviewWalk::new(plan, kinds);
    while let Some(prospect) = walk.next_prospect(kinds) {
        walk.answer(&prospect.unit, None);
    }
    walk.finish()
}

/// A unit that may run, for its tool to say what it would change.
pub struct Prospect {
    pub unit: Name,
    pub kind: String,
    /// Its job, with the present value of each unknown input. It has none if such a value is missing, or if it would not
    /// run with those values.
    pub job: Option<Job>,
    /// Its job with a mark in the place of each unknown text, if it has unknown inputs.
    pub marked: Option<Job>,
    /// The inputs that are known only once their producers have run.
    pub unknown: BTreeSet<String>,
}

/// A preview in the making. It hands out each prospect as soon as those before it are answered, so that tools can plan
/// side by side.
pub struct PreviewWalk {
    schedule: Schedule,
    jobs: Vec<Job>,
    held_back: BTreeSet<Name>,
    /// For each step that has ended, its own unit if it has work, and otherwise the nearest units before it that have.
    nearest_work: Vec<BTreeSet<Name>>,
    /// The step and the verdict of each prospect that has not been answered.
    unanswered: BTreeMap<Name, (NodeIndex, Verdict)>,
}

impl PreviewWalk {
    pub fn new(plan: Arc<RunPlan>, kinds: &dyn Kinds) -> Self {
        let schedule = Schedule::new(plan, kinds);
        Self {
            nearest_work: vec![BTreeSet::new(); schedule.graph.steps.node_count()],
            jobs: vec![],
            held_back: BTreeSet::new(),
            unanswered: BTreeMap::new(),
            schedule,
        }
    }

    /// Returns `None` if the walk waits for an answer, or is over.
    pub fn next_prospect(&mut self, kinds: &dyn Kinds) -> Option<Prospect> {
        loop {
            let step = self.next_step()?;
            match self.decide(step) {
                Ok(decision) => {
                    if let Some(prospect) = self.take(step, decision) {
                        return Some(prospect);
                    }
                }
                Err(wanted) => {
                    let answer = wanted.answer(kinds);
                    self.schedule.database.set_inspected(&wanted, answer);
                    self.schedule.undecided.push_front(step);
                }
            }
        }
    }

    /// Takes a prospect to succeed. Without an expectation, all its outputs are unknown.
    pub fn answer(&mut self, unit: &Name, expectation: Option<Expectation>) {
        let Some((step, verdict)) = self.unanswered.remove(unit) else {
            return;
        };
        if let Some(expectation) = expectation {
            self.schedule.database.expect(unit, expectation);
        }
        self.assume_success(step, verdict);
    }

    pub fn finish(self) -> Preview {
        let mut diagnostics = self.schedule.diagnostics;
        // The verdicts say as much, and nothing is wrong with a plan that has not been allowed yet.
        diagnostics
            .retain(|found| ![codes::TEARDOWN_NOT_ALLOWED, codes::UNIT_HELD].contains(&found.code));
        let mut outlooks = BTreeMap::new();
        for unit in self.schedule.assumed {
            let expectation = self.schedule.database.expectation(&unit).cloned();
            outlooks.insert(unit, Outlook::Runs(expectation.map(Box::new)));
        }
        Preview {
            outlooks,
            verdicts: self.schedule.verdicts,
            jobs: self.jobs,
            held_back: self.held_back,
            diagnostics,
            database: self.schedule.database,
        }
    }

    fn decide(&mut self, step: NodeIndex) -> Result<Decision, Inspection> {
        let unit = &self.schedule.graph.steps[step].unit;
        if self.schedule.is_held_back(unit)? {
            self.held_back.insert(unit.clone());
        }
        self.schedule.decide(step)
    }

    fn next_step(&mut self) -> Option<NodeIndex> {
        if self.schedule.undecided.is_empty() && self.unanswered.is_empty() {
            self.schedule.break_next_circle();
        }
        self.schedule.undecided.pop_front()
    }

    fn take(&mut self, step: NodeIndex, decision: Decision) -> Option<Prospect> {
        let schedule = &mut self.schedule;
        let unit = schedule.graph.steps[step].unit.clone();
        let mut waits_for = BTreeSet::new();
        for first in schedule.graph.steps.neighbors_directed(step, Incoming) {
            waits_for.extend(self.nearest_work[first.index()].iter().cloned());
        }
        // A unit that is replaced has the verdict of its teardown by now, and no incarnation.
        let is_gone = schedule.state().deployment(&unit).is_none();
        let teardown = schedule.verdicts.get(&unit).filter(|_| is_gone).cloned();
        let (verdict, job) = match decision {
            Decision::Do(Task::Run(job) | Task::Await(job) | Task::Check(job)) => {
                (expected(schedule, &job), Some(job))
            }
            Decision::Release(verdict) => {
                let status = Status::Release;
                (Verdict { status, ..verdict }, None)
            }
            Decision::Pass(Some(verdict))
                if matches!(
                    verdict.status,
                    Status::Create | Status::Update | Status::MayUpdate
                ) =>
            {
                (verdict, None)
            }
            without_work => {
                schedule.carry_out(step, without_work);
                self.nearest_work[step.index()] = waits_for;
                return None;
            }
        };
        waits_for.remove(&unit);
        if let Some(teardown) = teardown {
            self.assume_success(step, then_created_again(teardown));
            return None;
        }
        self.jobs.extend(job.clone());
        let prospect = self.prospect(step, &verdict.kind, job);
        self.unanswered
            .insert(unit, (step, waiting_for(verdict, &waits_for)));
        Some(prospect)
    }

    fn prospect(&self, step: NodeIndex, kind: &str, job: Option<Job>) -> Prospect {
        let schedule = &self.schedule;
        let Step { unit, operation } = &schedule.graph.steps[step];
        let mut prospect = Prospect {
            unit: unit.clone(),
            kind: kind.into(),
            job,
            marked: None,
            unknown: BTreeSet::new(),
        };
        if *operation == Operation::Apply {
            let declared = &schedule.plan.input.ownership.units[unit];
            let unknown = schedule.unknown_references(declared);
            if !unknown.is_empty() {
                prospect.marked = schedule.job_with_marks(declared, &unknown);
                prospect.unknown = unknown.iter().map(ToString::to_string).collect();
            }
        }
        prospect
    }

    fn assume_success(&mut self, step: NodeIndex, verdict: Verdict) {
        let schedule = &mut self.schedule;
        let Step { unit, operation } = schedule.graph.steps[step].clone();
        if operation == Operation::Apply {
            schedule.assumed.insert(unit.clone());
        } else {
            let gone = Change::Release { unit: unit.clone() };
            schedule.database.apply(&gone);
        }
        schedule.report(&unit, verdict);
        schedule.end_step(step, BTreeSet::new(), true);
        self.nearest_work[step.index()] = [unit].into();
    }
}

fn waiting_for(mut verdict: Verdict, units: &BTreeSet<Name>) -> Verdict {
    if units.is_empty() {
        return verdict;
    }
    verdict.add_detail(&format!("waits for {}", listed(units)));
    verdict.with("waitsFor", units)
}

fn then_created_again(teardown: Verdict) -> Verdict {
    let detail = format!("then created again; {}", teardown.detail);
    Verdict {
        detail: detail.trim_end_matches("; ").into(),
        ..teardown
    }
}

/// Returns what a plan says about a job that would be handed out.
fn expected(schedule: &Schedule, job: &Job) -> Verdict {
    let (status, detail) = match (job.operation, schedule.state().deployment(&job.unit)) {
        (Operation::Teardown, _) => (
            Status::Teardown,
            job.wait.as_ref().map(|wait| wait.reason.clone()),
        ),
        (Operation::Apply, None) => (Status::Create, None),
        (Operation::Apply, Some(old)) => {
            let changed = job.deployment.differences(old);
            let detail = if changed.is_empty() {
                "runs again".into()
            } else {
                format!("changes {}", changed.join(", "))
            };
            (Status::Update, Some(detail))
        }
    };
    let needs_approval = job.gate.required && job.wait.is_none();
    let details: Vec<_> = detail
        .into_iter()
        .chain(needs_approval.then(|| job.how_to_approve(schedule.request())))
        .collect();
    let status = if needs_approval {
        Status::AwaitingApproval
    } else {
        status
    };
    job.verdict(status, details.join("; "))
        .with("operation", job.operation)
}
