//! What a report says about each unit.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nyl_yaml::Map;
use serde::Serialize;

use crate::state::{Operation, Phase, Record, Trouble};
use crate::{Name, listed};

/// A unit's result in a run, or its state in a plan or a status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    Current,
    Executed,
    Imported,
    Recovered,
    Failed,
    Uncertain,
    Blocked,
    AwaitingApproval,
    Removed,
    Released,
    Retained,
    Held,
    PendingTeardown,
    TearingDown,
    Resumed,
    /// Its teardown request was taken back.
    Withdrawn,
    Forgotten,
    Active,
    Running,
    Create,
    Update,
    /// It runs only if the outputs that it reads change.
    MayUpdate,
    Teardown,
    Release,
    Clean,
    Drifted,
    /// A check for drift has failed.
    Unknown,
    NoReceipt,
    Unsupported,
}

impl Status {
    /// Returns the exit status of a run with this result. A run exits with the highest among its units.
    pub fn exit_status(self) -> u8 {
        match self {
            Self::Blocked | Self::AwaitingApproval | Self::PendingTeardown | Self::TearingDown => 2,
            Self::Unknown | Self::NoReceipt => 2,
            Self::Failed | Self::Drifted => 3,
            Self::Uncertain => 4,
            _ => 0,
        }
    }
}

impl From<Trouble> for Status {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Failed => Self::Failed,
            Trouble::Uncertain => Self::Uncertain,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One unit's line in a report.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    pub kind: String,
    pub status: Status,
    pub detail: String,
    /// Further fields for the report and the transition commit, such as `waitsFor` or `sourceOverride`.
    pub facts: Map,
}

impl Verdict {
    pub fn new(kind: &str, status: Status, detail: impl Into<String>) -> Self {
        Self {
            kind: kind.into(),
            status,
            detail: detail.into(),
            facts: Map::new(),
        }
    }

    /// Returns the verdict for a unit that `blockers` keep from going on.
    pub(super) fn waits_for(kind: &str, status: Status, blockers: &BTreeSet<Name>) -> Self {
        Self::new(kind, status, format!("waits for {}", listed(blockers)))
            .with("waitsFor", blockers)
    }

    /// Starts the detail with what happened earlier in the run.
    pub(super) fn after(mut self, event: &str) -> Self {
        self.detail = match self.detail.as_str() {
            "" => event.into(),
            detail => format!("{event}; {detail}"),
        };
        self
    }

    /// Ends the detail with one more thing to know.
    pub fn add_detail(&mut self, more: &str) {
        if !self.detail.is_empty() {
            self.detail += "; ";
        }
        self.detail += more;
    }

    pub fn with(mut self, name: &str, fact: impl Serialize) -> Self {
        self.facts.insert(name.into(), serde_json::json!(fact));
        self
    }

    /// Returns how a unit stands, going by its record alone. `running` is the run that holds the lease.
    pub fn of_record(record: &Record, running: Option<&str>) -> Self {
        let (status, detail) = in_flight(record, running)
            .or_else(|| held(record))
            .unwrap_or_else(|| at_rest(record));
        Self::new(&record.desired.kind, status, detail)
    }
}

impl Record {
    /// Returns what went wrong with an execution, until `recover` or another execution clears it.
    pub fn trouble(&self) -> Option<(Status, &String)> {
        match (&self.observed.tool_state.unsaved, &self.observed.condition) {
            (Some(message), _) => Some((Status::Uncertain, message)),
            (None, condition) => condition
                .as_ref()
                .map(|one| (one.state.into(), &one.message)),
        }
    }
}

/// Describes an execution of the live run. It is on record as uncertain, but nothing is wrong with it.
fn in_flight(record: &Record, running: Option<&str>) -> Option<(Status, String)> {
    let condition = record.observed.condition.as_ref()?;
    if condition.state != Trouble::Uncertain || Some(&*condition.run) != running {
        return None;
    }
    let status = match condition.operation {
        Operation::Apply => Status::Running,
        Operation::Teardown => Status::TearingDown,
    };
    Some((status, format!("in run {}", condition.run)))
}

fn held(record: &Record) -> Option<(Status, String)> {
    let hold = record.desired.hold.as_ref()?;
    let mut parts = vec![];
    if record.is_deleting() {
        parts.push("pending teardown".into());
    }
    if let Some((status, _)) = record.trouble() {
        parts.push(status.to_string());
    }
    if record.observed.drift.is_some() {
        parts.push(Status::Drifted.to_string());
    }
    parts.push(format!("held {}", hold.describe()));
    Some((Status::Held, parts.join("; ")))
}

/// Describes a unit that is neither running nor held, by the most pressing thing on its record.
fn at_rest(record: &Record) -> (Status, String) {
    let observed = &record.observed;
    if let Some((status, message)) = record.trouble() {
        return (status, message.clone());
    }
    if let Some(failure) = &observed.failed_preparation {
        return (Status::Failed, failure.message.clone());
    }
    if let Some(wait) = &observed.wait {
        return (
            Status::TearingDown,
            wait.ended.as_ref().unwrap_or(&wait.reason).clone(),
        );
    }
    if let Some(request) = &record.desired.teardown_request {
        return (
            Status::PendingTeardown,
            format!("requested {}", request.mark.describe()),
        );
    }
    let unfinished = record
        .deployment()
        .is_some_and(|deployment| deployment.unfinished.is_some());
    let (status, detail) = match record.phase() {
        Some(Phase::Deleting) => (Status::PendingTeardown, "left the ownership set"),
        Some(Phase::Retained) => (
            Status::Retained,
            "left the ownership set; its resources stay",
        ),
        _ if observed.repair.is_some() => (
            Status::Active,
            "repaired; its next execution needs an approval",
        ),
        _ if unfinished => (
            Status::Active,
            "its last execution did not finish; the next reconcile runs it",
        ),
        _ if let Some(drift) = &observed.drift => {
            return (
                Status::Drifted,
                format!("{}; found {}", drift.summary, drift.at),
            );
        }
        _ => (Status::Active, ""),
    };
    (status, detail.into())
}

/// Verdicts by unit, in the order in which each unit got its first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdicts {
    order: Vec<Name>,
    by_unit: BTreeMap<Name, Verdict>,
}

impl Verdicts {
    pub fn set(&mut self, unit: &Name, verdict: Verdict) {
        if self.by_unit.insert(unit.clone(), verdict).is_none() {
            self.order.push(unit.clone());
        }
    }

    pub fn get(&self, unit: &Name) -> Option<&Verdict> {
        self.by_unit.get(unit)
    }

    pub fn get_mut(&mut self, unit: &Name) -> Option<&mut Verdict> {
        self.by_unit.get_mut(unit)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Verdict)> {
        self.order
            .iter()
            .filter_map(|unit| self.by_unit.get_key_value(unit))
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    pub fn exit_status(&self) -> u8 {
        self.by_unit
            .values()
            .map(|verdict| verdict.status.exit_status())
            .max()
            .unwrap_or(0)
    }
}

impl FromIterator<(Name, Verdict)> for Verdicts {
    fn from_iter<I: IntoIterator<Item = (Name, Verdict)>>(verdicts: I) -> Self {
        let mut all = Self::default();
        for (unit, verdict) in verdicts {
            all.set(&unit, verdict);
        }
        all
    }
}
