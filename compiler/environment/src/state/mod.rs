//! What an environment remembers, and the changes that move it. How it is laid out in Git is the runtime's business.

mod change;
mod desired;
mod observed;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Map;
use serde::{Deserialize, Serialize};

use super::Name;
use super::settings::is_default;

pub use change::{Change, JobOutcome};
pub use desired::{
    Deployment, Desired, Disposal, FormerUse, Incarnation, Phase, SourceCommit, TeardownRequest,
    UnitTraits,
};
pub use observed::{
    Approved, Condition, Drift, Observed, Operation, Receipt, ReceiptRead, Repair, SecretPlaces,
    StateBinding, ToolState, Trouble, Wait,
};

/// All that an environment has on record. Clones share their records, so a clone is a cheap snapshot to compare with.
#[derive(Clone, Debug, PartialEq)]
pub struct State {
    pub environment: EnvironmentRecord,
    pub units: BTreeMap<Name, Arc<Record>>,
}

/// The environment's own document, which exists from `state init` on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvironmentRecord {
    pub name: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub instance: Option<Instance>,
    /// The ownership set at the last reconcile, with each unit's kind. A teardown renders no source, and needs this
    /// to hold the units that do not exist at the moment.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owned: BTreeMap<Name, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deleted: Option<Mark>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deletion_protection: bool,
    /// The uid of each unit that was released or forgotten while a published tree still names it as its owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub released: BTreeMap<Name, String>,
    /// The source commit of the last reconcile that changed anything.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_commit: Option<String>,
    /// State of version 1 does not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub created_at: Option<String>,
    /// When an instance may be torn down, unless it is reconciled before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub expires_at: Option<String>,
    /// Who began to tear an instance down in order to delete it. A reconcile of the instance takes that back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ending: Option<Mark>,
    /// The other environments that its units have ever read. Each of them has a note of where this state is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reads: BTreeSet<Name>,
}

/// What an environment that exists only in state was made from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Instance {
    pub template: Name,
    #[serde(default, skip_serializing_if = "is_default")]
    pub parameters: Map,
}

/// The two documents of one unit.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub desired: Desired,
    pub observed: Observed,
}

/// Who asked for something, when and why.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub by: String,
    pub at: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
}

impl Mark {
    pub fn describe(&self) -> String {
        match &self.reason {
            Some(reason) => format!("by {}: {reason}", self.by),
            None => format!("by {}", self.by),
        }
    }
}

impl State {
    pub fn new(name: Name, instance: Option<Instance>) -> Self {
        let environment = EnvironmentRecord {
            name,
            instance,
            owned: BTreeMap::new(),
            deleted: None,
            deletion_protection: false,
            released: BTreeMap::new(),
            source_commit: None,
            created_at: None,
            expires_at: None,
            ending: None,
            reads: BTreeSet::new(),
        };
        Self {
            environment,
            units: BTreeMap::new(),
        }
    }

    pub fn unit(&self, name: &Name) -> Option<&Record> {
        self.units.get(name).map(Arc::as_ref)
    }

    pub fn deployment(&self, name: &Name) -> Option<&Deployment> {
        self.unit(name)?.deployment()
    }

    pub fn receipt(&self, name: &Name) -> Option<&Receipt> {
        self.unit(name)?.observed.receipt.as_ref()
    }

    pub fn is_held(&self, name: &Name) -> bool {
        self.unit(name)
            .is_some_and(|record| record.desired.hold.is_some())
    }

    /// Returns whether somebody has run the unit's tool by hand since its last execution.
    pub fn is_repaired(&self, name: &Name) -> bool {
        self.unit(name)
            .is_some_and(|record| record.observed.repair.is_some())
    }

    /// Returns the source commits that its units would be torn down from.
    pub fn unit_commits(&self) -> BTreeSet<&str> {
        let deployments = self.units.values().filter_map(|record| record.deployment());
        deployments.map(|one| one.source.commit.as_str()).collect()
    }

    /// Returns the commits that a reconcile must not go behind.
    pub fn deployed_commits(&self) -> BTreeSet<&str> {
        match &self.environment.source_commit {
            Some(commit) => [commit.as_str()].into(),
            None => self.unit_commits(),
        }
    }

    /// Returns what the unit's condition is, if it has one, and what gets it going again.
    pub fn condition_problem(&self, unit: &Name) -> Option<Diagnostic> {
        let observed = &self.unit(unit)?.observed;
        if let Some(message) = &observed.tool_state.unsaved {
            let environment = &self.environment.name;
            let problem =
                Diagnostic::error(codes::NATIVE_STATE_UNSAVED, format!("{unit}: {message}"));
            return Some(problem.fix(format!(
                "copy that file off this machine if it is thrown away; once it is pushed, run \
                 `nyl recover -e {environment} --unit {unit} --retry --reason TEXT`"
            )));
        }
        let condition = observed.condition.as_ref()?;
        let code = if condition.state == Trouble::Failed {
            codes::UNIT_FAILED
        } else {
            codes::UNIT_UNCERTAIN
        };
        let converges = self.deployment(unit)?.traits.converges;
        let fix = if converges && self.unit(unit)?.desired.teardown_request.is_some() {
            "its teardown stays requested, so the next run tries to destroy it again; `nyl teardown --withdraw` cancels that".into()
        } else if converges {
            "the next run tries it again by itself".into()
        } else {
            format!(
                "it is not idempotent: check its resources, then allow another attempt with \
                 `nyl recover -e {} --unit {unit} --retry --reason TEXT`",
                self.environment.name
            )
        };
        Some(Diagnostic::error(code, format!("{unit}: {}", condition.message)).fix(fix))
    }

    /// Returns the kind on record, also of an owned unit that has no documents.
    pub fn kind(&self, name: &Name) -> Option<&str> {
        self.unit(name)
            .map(|record| &record.desired.kind)
            .or(self.environment.owned.get(name))
            .map(String::as_str)
    }
}

impl Record {
    pub fn deployment(&self) -> Option<&Deployment> {
        self.desired.incarnation.deployment()
    }

    pub fn phase(&self) -> Option<Phase> {
        self.desired.incarnation.phase()
    }

    /// Returns whether it is on its way out. That includes a held unit with a request, which protects what it depends
    /// on.
    pub fn is_deleting(&self) -> bool {
        self.phase() == Some(Phase::Deleting) || self.desired.teardown_request.is_some()
    }

    /// Returns the lineage of its tool's state. A receipt of state version 1 has it among its artifacts.
    pub fn lineage(&self) -> Option<&str> {
        match &self.observed.tool_state.binding {
            Some(binding) => Some(&binding.lineage),
            None => self.observed.receipt.as_ref()?.artifacts.get("state")?["lineage"].as_str(),
        }
    }

    /// Returns whether its teardown has begun and waits for workloads to disappear.
    pub fn is_waiting(&self) -> bool {
        self.observed
            .wait
            .as_ref()
            .is_some_and(|wait| wait.ended.is_none())
    }
}
