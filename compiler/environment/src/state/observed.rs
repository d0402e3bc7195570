//! The observed document: what happened to a unit. It holds no secret and no tool output.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use nyl_yaml::{Map, Value};
use serde::{Deserialize, Serialize};

use super::Mark;
use crate::settings::is_default;
use crate::{ForeignUnit, Name};

/// A unit's document on the observed branch. It is emptied when the incarnation ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Observed {
    #[serde(skip_serializing_if = "is_default")]
    pub receipt: Option<Receipt>,
    #[serde(skip_serializing_if = "is_default")]
    pub condition: Option<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub repair: Option<Repair>,
    #[serde(skip_serializing_if = "is_default")]
    pub wait: Option<Wait>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_state: ToolState,
    /// A tool that failed before the execution was announced. It had no effect, so unlike a condition it blocks nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub failed_preparation: Option<Condition>,
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,
}

/// How a unit's resources were found to differ from its receipt. A clean check or a new receipt drops it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Drift {
    pub summary: String,
    /// The run that first found this, and when.
    pub run: String,
    pub at: String,
}

/// What is known about the state in which a unit's tool lists its resources. It lasts as long as the incarnation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolState {
    #[serde(skip_serializing_if = "is_default")]
    pub binding: Option<StateBinding>,
    /// The scopes that `nyl exec` moved the state away from. Each may hold a stale copy with the same lineage.
    #[serde(skip_serializing_if = "is_default")]
    pub former_scopes: BTreeSet<String>,
    /// Where a state is that the tool could not write. The backend lacks resources until somebody has pushed it.
    #[serde(skip_serializing_if = "is_default")]
    pub unsaved: Option<String>,
}

/// Ties a unit to the one state that it may apply to and destroy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StateBinding {
    pub lineage: String,
    /// Names the folder that the tool works in. The state may hold that path, so it outlasts renames and moves.
    pub folder: String,
}

/// The last execution that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub uid: String,
    pub key: String,
    pub run: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub outputs: Map,
    #[serde(default, skip_serializing_if = "is_default")]
    pub artifacts: Map,
    #[serde(default, skip_serializing_if = "is_default")]
    pub read: BTreeMap<Name, ReceiptRead>,
    #[serde(default, rename = "readElsewhere", skip_serializing_if = "is_default")]
    pub read_elsewhere: BTreeMap<ForeignUnit, ReceiptRead>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub approval: Option<Approved>,
    #[serde(default, rename = "secretPlaces", skip_serializing_if = "is_default")]
    pub secret_places: Option<SecretPlaces>,
}

/// Where an execution left secrets in its tool's state, so that a later one can hide them once they are rotated. It
/// tells nothing of a secret to somebody who cannot read that state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretPlaces {
    /// The serial number of the state. The places mean nothing in any other.
    pub serial: u64,
    /// How many texts the state has.
    pub texts: usize,
    /// The number of each text that holds a secret, and how many of its bytes come before and after that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub places: Vec<[usize; 3]>,
}

/// Identifies the receipt of a producer that an execution read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReceiptRead {
    pub uid: String,
    pub key: String,
}

impl ReceiptRead {
    pub fn of(receipt: &Receipt) -> Self {
        Self {
            uid: receipt.uid.clone(),
            key: receipt.key.clone(),
        }
    }
}

/// The approval under which an execution ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Approved {
    pub by: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<String>,
    pub digest: String,
}

/// An execution that did not succeed. One that is still going on is on record as uncertain, which is what it would be
/// if its run died now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Condition {
    pub state: Trouble,
    pub operation: Operation,
    pub run: String,
    pub message: String,
}

/// Whether an execution is known to have failed, or may have done anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trouble {
    Failed,
    Uncertain,
}

/// What an execution does to a unit's resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Teardown,
    Apply,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The marker that somebody ran the unit's tool by hand. Until the next execution succeeds, that execution needs an
/// approval.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Repair {
    pub run: String,
    #[serde(flatten)]
    pub mark: Mark,
    /// What was run, and how it ended once that is known.
    #[serde(default, skip_serializing_if = "is_default")]
    pub audit: Map,
}

/// A teardown between its two phases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// What it waits for, in words.
    pub reason: String,
    /// What the driver needs to go on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub driver: Value,
    /// What ended it, in words.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ended: Option<String>,
}
