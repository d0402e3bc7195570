//! Producers and consumers in other environments, whose states change without this run's lease.
//!
//! Each side puts its intent on record first, and looks at the other afterwards: a consumer announces its job and then
//! confirms its producer, and a teardown records its request and then reads its consumers. So at least one of the two
//! sees the other, and stops.

use std::collections::{BTreeMap, BTreeSet};

use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Map;
use serde_json::json;

use super::{Expectation, Job, RunPlan, Schedule, Status, Verdict};
use crate::state::{Deployment, Receipt, ReceiptRead, State};
use crate::{ForeignUnit, Name, Unit, listed};

/// The fact that says why an announced job did not start.
pub const NOT_STARTED: &str = "notStarted";

/// How a unit of another environment stands.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ForeignProducer {
    pub receipt: Option<Receipt>,
    /// Why no consumer may run on it.
    obstacle: Option<&'static str>,
    /// Whether its teardown has been asked for.
    is_leaving: bool,
    /// Whether a preview takes it to run first, and what that expects of it.
    pub(super) is_assumed: bool,
    pub(super) expectation: Option<Expectation>,
    /// Why its state could not be read.
    problem: Option<Diagnostic>,
}

/// What the same command has found about a unit of an environment that it came to earlier.
#[derive(Clone, Debug)]
pub enum Outlook {
    /// A preview takes it to run.
    Runs(Option<Box<Expectation>>),
    /// It should have run, and has not.
    Stopped,
}

impl ForeignProducer {
    /// Reads a unit of a state that has its run's checkpoints. There is none if the environment has no state.
    pub fn in_state(state: Option<&State>, unit: &Name) -> Self {
        let record = state.and_then(|state| state.unit(unit));
        let Some(record) = record.filter(|record| record.observed.receipt.is_some()) else {
            return Self {
                obstacle: Some("has not been applied"),
                ..Self::default()
            };
        };
        let is_unfinished = record
            .deployment()
            .is_some_and(|one| one.unfinished.is_some());
        let obstacle = match (is_unfinished, record.is_deleting()) {
            (true, true) => Some("is being torn down"),
            (true, false) if record.desired.hold.is_none() => {
                Some("has not finished its last execution")
            }
            _ => None,
        };
        Self {
            receipt: record.observed.receipt.clone(),
            obstacle,
            is_leaving: record.is_deleting(),
            ..Self::default()
        }
    }

    pub fn unreadable(problem: Diagnostic) -> Self {
        Self {
            problem: Some(problem),
            obstacle: Some("cannot be read"),
            ..Self::default()
        }
    }

    pub fn foresee(&mut self, outlook: &Outlook) {
        match outlook {
            Outlook::Runs(expectation) => {
                self.is_assumed = true;
                self.expectation = expectation.as_deref().cloned();
                self.obstacle = None;
                self.is_leaving = false;
            }
            Outlook::Stopped => _ = self.obstacle.get_or_insert("is not up to date"),
        }
    }

    /// Returns why a consumer with the receipt `own` must not run. One that has used this very incarnation all along may,
    /// even if a teardown is requested, since that waits for it.
    fn obstacle_for(&self, own: Option<&Receipt>) -> Option<&'static str> {
        let uid = self.receipt.as_ref().map(|receipt| &receipt.uid);
        let mut used = own.iter().flat_map(|own| own.read_elsewhere.values());
        let is_new = !used.any(|read| Some(&read.uid) == uid);
        self.obstacle
            .or((self.is_leaving && is_new).then_some("is to be torn down"))
    }
}

impl Job {
    /// Checks, after the announcement, that a producer is still as it was when the job was decided.
    pub fn confirm(&self, unit: &ForeignUnit, now: &ForeignProducer) -> Result<(), String> {
        if let Some(problem) = &now.problem {
            return Err(format!("{unit} cannot be read: {}", problem.message));
        }
        let is_same =
            now.receipt.as_ref().map(ReceiptRead::of).as_ref() == self.read_elsewhere.get(unit);
        match now.obstacle_for(self.receipt.as_ref()) {
            _ if now.receipt.is_none() => Err(format!("{unit} is gone")),
            Some(obstacle) => Err(format!("{unit} {obstacle}")),
            None if is_same => Ok(()),
            None => Err(format!("{unit} has changed during the run")),
        }
    }
}

/// The units of other environments that use those of one environment.
#[derive(Clone, Debug, Default)]
pub struct ForeignReaders {
    by_name: BTreeMap<Name, BTreeSet<ForeignUnit>>,
    by_uid: BTreeMap<String, BTreeSet<ForeignUnit>>,
    /// Why a state could not be read. It may use any unit.
    pub unreadable: Vec<Diagnostic>,
}

impl ForeignReaders {
    /// Adds what a state, with its run's checkpoints, uses of the environment `own`. If it may mean a namesake in another
    /// project, only the uids count.
    pub fn add(&mut self, own: &Name, state: &State, may_mean_namesake: bool) {
        for (unit, record) in &state.units {
            let cited = record
                .deployment()
                .into_iter()
                .flat_map(Deployment::cited_elsewhere);
            for (producer, uid) in cited.filter(|(producer, _)| producer.environment == *own) {
                let reader = ForeignUnit {
                    environment: state.environment.name.clone(),
                    unit: unit.clone(),
                };
                if !may_mean_namesake {
                    let by_name = self.by_name.entry(producer.unit.clone());
                    by_name.or_default().insert(reader.clone());
                }
                self.by_uid.entry(uid.clone()).or_default().insert(reader);
            }
        }
    }

    /// A producer keeps its uid when it is renamed, and its name when it is forgotten and adopted again.
    fn of(&self, unit: &Name, uid: &str) -> BTreeSet<&ForeignUnit> {
        self.by_name
            .get(unit)
            .into_iter()
            .chain(self.by_uid.get(uid))
            .flatten()
            .collect()
    }
}

impl RunPlan {
    /// Returns the deployed units that depend on a unit. Those of other environments are named with theirs.
    pub fn consumers_of(&self, unit: &Name, readers: &ForeignReaders) -> Vec<String> {
        let state = self.state();
        let mut consumers = vec![];
        for (name, record) in &state.units {
            let mut cited = record.deployment().into_iter().flat_map(Deployment::cited);
            if cited.any(|cited| cited == unit) {
                consumers.push(name.to_string());
            }
        }
        if let Some(deployment) = state.deployment(unit) {
            let elsewhere = readers.of(unit, &deployment.uid);
            consumers.extend(elsewhere.iter().map(ToString::to_string));
        }
        consumers
    }
}

impl Schedule {
    /// Takes what other environments read, as it is after this run's teardown requests went on record.
    pub fn set_readers(&mut self, readers: ForeignReaders) {
        self.readers = readers;
    }

    /// Stops the teardown of a unit that another environment may be using, unless the operator allows that.
    pub(super) fn check_readers(&mut self, name: &Name, facts: &mut Map) -> Result<(), Verdict> {
        let record = self
            .state()
            .unit(name)
            .filter(|one| one.observed.wait.is_none());
        let Some((record, deployment)) = record.and_then(|one| Some((one, one.deployment()?)))
        else {
            return Ok(());
        };
        let readers = self.readers.of(name, &deployment.uid);
        let unreadable = self.readers.unreadable.first();
        if readers.is_empty() && unreadable.is_none() {
            return Ok(());
        }
        if self.request().allow_dependents {
            facts.insert("readElsewhereBy".into(), json!(readers));
            return Ok(());
        }
        let detail = match unreadable.filter(|_| readers.is_empty()) {
            Some(problem) => format!("perhaps still used: {}", problem.message),
            None => format!("still used by {}", listed(&readers)),
        };
        let mut warning = Diagnostic::warning(
            codes::TEARDOWN_HAS_DEPENDENTS,
            format!("{name} is {detail}"),
        );
        warning
            .notes
            .extend(unreadable.iter().flat_map(|problem| problem.notes.clone()));
        let verdict = Verdict::new(&record.desired.kind, Status::PendingTeardown, detail);
        let verdict = verdict.with("waitsFor", readers);
        self.diagnostics.push(warning);
        Err(verdict)
    }

    fn producers_of<'s>(
        &'s self,
        unit: &'s Unit,
    ) -> impl Iterator<Item = (&'s ForeignUnit, &'s ForeignProducer)> {
        let producers = &self.plan.input.outside.producers;
        unit.foreign
            .keys()
            .filter_map(|one| producers.get_key_value(one))
    }

    /// Returns the verdict for a unit that its producers elsewhere keep from being decided. With `runs`, also for one
    /// that they only keep from running.
    pub(super) fn wait_for_producers(&mut self, unit: &Unit, runs: bool) -> Option<Verdict> {
        let own = self.state().receipt(&unit.name);
        let (foreign, obstacle, problem) =
            self.producers_of(unit).find_map(|(foreign, producer)| {
                let obstacle = producer
                    .obstacle_for(own)
                    .filter(|_| runs || producer.receipt.is_none())?;
                Some((foreign.clone(), obstacle, producer.problem.clone()))
            })?;
        Some(match problem {
            Some(mut problem) => {
                problem.message = format!("{foreign} {obstacle}: {}", problem.message);
                self.fail(&unit.name, &unit.kind, problem)
            }
            None => {
                let detail = format!("waits for {foreign}, which {obstacle}");
                Verdict::new(&unit.kind, Status::Blocked, detail).with("waitsFor", [foreign])
            }
        })
    }

    pub(super) fn read_elsewhere(&self, unit: &Unit) -> BTreeMap<ForeignUnit, ReceiptRead> {
        let read = |(foreign, producer): (&ForeignUnit, &ForeignProducer)| {
            Some((foreign.clone(), ReceiptRead::of(producer.receipt.as_ref()?)))
        };
        self.producers_of(unit).filter_map(read).collect()
    }
}
