//! The work that a schedule hands out.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_yaml::{Map, Value};
use serde_json::json;

use super::{ApprovalGate, Status, Verdict};
use crate::state::{Deployment, Operation, Receipt, ReceiptRead, Record, StateBinding, Wait};
use crate::{ForeignUnit, Name};

/// What a schedule hands out.
pub enum Task {
    /// The job is to be prepared, admitted, announced and executed.
    Run(Job),
    /// The job is to wait between the two phases of its teardown.
    Await(Job),
    /// The job's resources are to be checked for drift, which has no effect and so is not announced.
    Check(Job),
}

/// One execution of one unit. It holds all that a driver needs, so that it can move to a thread of its own.
#[derive(Clone, Debug)]
pub struct Job {
    pub unit: Name,
    pub kind: String,
    pub operation: Operation,
    pub deployment: Arc<Deployment>,
    /// Whether the unit does not exist yet, so that its uid is new.
    pub creates: bool,
    /// The receipt of the last execution that succeeded.
    pub receipt: Option<Receipt>,
    /// The state that the unit is tied to. Whoever prepares the job may set it, and it is then announced with the job.
    pub binding: Option<StateBinding>,
    /// The lineage on record, which a record of version 1 has without a binding.
    pub lineage: Option<String>,
    /// Whether the unit's last execution started with the same scopes.
    pub keeps_scopes: bool,
    /// Whether the operator lets the unit take over whatever state its backend holds.
    pub adopts: bool,
    /// Whether the operator has asked for a repair, so that what was changed by hand is to be overwritten.
    pub repairs: bool,
    /// The uid of a released incarnation whose tree the unit comes back to.
    pub released_uid: Option<String>,
    /// The wait that followed the first phase of the teardown, if that phase is done.
    pub wait: Option<Wait>,
    pub gate: ApprovalGate,
    /// What the audit trail says about the job. Whoever runs the job may add to it.
    pub facts: Map,
    /// The receipts of other environments that it was decided on. Whoever runs the job must confirm them after the
    /// announcement, since no lease keeps them as they are.
    pub read_elsewhere: BTreeMap<ForeignUnit, ReceiptRead>,
    pub(super) read: BTreeMap<Name, ReceiptRead>,
    pub(super) recovers: bool,
}

impl Job {
    /// Returns a job with all that `record` says about the unit. It needs no approval.
    pub(super) fn new(
        unit: &Name,
        kind: &str,
        operation: Operation,
        deployment: Arc<Deployment>,
        record: Option<&Record>,
    ) -> Self {
        let observed = record.map(|record| &record.observed);
        let deployed = record.and_then(Record::deployment);
        Self {
            unit: unit.clone(),
            kind: kind.into(),
            operation,
            creates: deployed.is_none(),
            receipt: observed.and_then(|observed| observed.receipt.clone()),
            binding: observed.and_then(|observed| observed.tool_state.binding.clone()),
            lineage: record.and_then(Record::lineage).map(String::from),
            keeps_scopes: deployed.is_some_and(|old| old.traits.scopes == deployment.traits.scopes),
            adopts: false,
            repairs: false,
            released_uid: None,
            deployment,
            wait: None,
            gate: ApprovalGate::default(),
            facts: Map::new(),
            read_elsewhere: BTreeMap::new(),
            read: BTreeMap::new(),
            recovers: false,
        }
    }

    /// Returns the job for a tool that an operator runs, which no schedule decides on.
    pub fn by_hand(
        unit: &Name,
        kind: &str,
        deployment: Deployment,
        record: Option<&Record>,
    ) -> Self {
        Self::new(unit, kind, Operation::Apply, Arc::new(deployment), record)
    }

    /// Returns a verdict that carries the job's facts.
    pub(super) fn verdict(&self, status: Status, detail: impl Into<String>) -> Verdict {
        Verdict {
            facts: self.facts.clone(),
            ..Verdict::new(&self.kind, status, detail)
        }
    }

    /// Returns the digest that an approval of this job can name. `changes` is the driver's plan in canonical form.
    pub fn digest(&self, changes: Option<&Value>) -> String {
        let uid = (!self.creates).then_some(&self.deployment.uid);
        let subject = match changes.filter(|_| self.gate.binds_plan) {
            Some(changes) => json!({"changes": changes}),
            None => json!({"key": self.deployment.key}),
        };
        digest(
            &json!({"unit": self.unit, "uid": uid, "operation": self.operation, "subject": subject}),
        )
    }

    /// Returns the receipt for a success with these recorded outputs.
    pub fn receipt_for(&self, run: &str, outputs: Map, artifacts: Map) -> Receipt {
        Receipt {
            uid: self.deployment.uid.clone(),
            key: self.deployment.key.clone(),
            run: run.into(),
            outputs,
            artifacts,
            read: self.read.clone(),
            read_elsewhere: self.read_elsewhere.clone(),
            approval: self
                .facts
                .get("approval")
                .and_then(|approval| serde_json::from_value(approval.clone()).ok()),
            secret_places: None,
        }
    }
}

/// Returns the digest of a value. Its keys are sorted, so equal values give equal digests on every machine.
pub(super) fn digest(value: &Value) -> String {
    format!("sha256:{}", Sha256::of(value.to_string().as_bytes()))
}
