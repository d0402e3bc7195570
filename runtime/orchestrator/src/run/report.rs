//! The result of an operation, as data that any front end can show.

use std::collections::BTreeMap;

use nyl_diagnostic::{Code, Diagnostic, Diagnostics, codes};
use nyl_environment::Name;
use nyl_environment::plan::{Outlook, Status, Verdicts};
use nyl_yaml::{Map, Value};
use serde_json::json;

use crate::changes::UnitChanges;
use crate::state::{Lease, StateHeads};

/// What an operation did or found, also when it stopped half-way.
#[derive(Debug, Default)]
pub struct OperationReport {
    pub run: Option<String>,
    pub heads: StateHeads,
    pub units: Verdicts,
    /// Whether the verdicts say how the units stand, and not what became of them. They then do not affect the exit
    /// status.
    pub is_view: bool,
    /// Whether the work went to another run. The verdicts then do not affect the exit status either.
    pub delivered: bool,
    pub waves: Option<Vec<Vec<Name>>>,
    /// What each unit that may run would change, if the tools were asked.
    pub changes: Option<BTreeMap<Name, UnitChanges>>,
    /// Whether a plan may lack changes that its reader expects in it. A warning says why.
    pub is_partial: bool,
    /// The units that a plan takes to run, for the plans of the environments that read them.
    pub outlooks: BTreeMap<Name, Outlook>,
    /// The lease, if somebody has it.
    pub lease: Option<Lease>,
    /// What was achieved, where no unit shows it.
    pub summary: Option<String>,
    pub diagnostics: Diagnostics,
}

impl From<Diagnostics> for OperationReport {
    fn from(diagnostics: Diagnostics) -> Self {
        Self {
            diagnostics,
            ..Self::default()
        }
    }
}

impl OperationReport {
    /// Returns the highest status that an error or a unit's result calls for.
    pub fn exit_status(&self) -> u8 {
        let errors = self
            .diagnostics
            .iter()
            .filter(|diagnostic| diagnostic.is_error());
        let of_errors = errors
            .map(|error| exit_status_of(error.code))
            .max()
            .unwrap_or(0);
        if self.is_view || self.delivered {
            return of_errors;
        }
        of_errors.max(self.units.exit_status())
    }

    /// Returns each unit that a plan found to need an approval, with the digest that would approve it.
    pub fn digests_to_approve(&self) -> impl Iterator<Item = (&Name, &str)> {
        self.units
            .iter()
            .filter(|(_, verdict)| verdict.status == Status::AwaitingApproval)
            .filter_map(|(unit, verdict)| Some((unit, verdict.facts.get("digest")?.as_str()?)))
    }

    pub fn changes_of(&self, unit: &Name) -> Option<&UnitChanges> {
        self.changes.as_ref()?.get(unit)
    }

    pub fn to_json(&self, environment: &Name) -> Value {
        let status_field = if self.is_view { "state" } else { "result" };
        let mut units = Map::new();
        for (name, verdict) in self.units.iter() {
            let mut unit = verdict.facts.clone();
            unit.insert("kind".into(), json!(verdict.kind));
            unit.insert(status_field.into(), json!(verdict.status));
            unit.insert("detail".into(), json!(verdict.detail));
            if let Some(changes) = self.changes_of(name) {
                unit.insert("plan".into(), json!(changes));
            }
            units.insert(name.to_string(), unit.into());
        }
        let mut report = json!({
            "environment": environment,
            "run": self.run,
            "desired": self.heads.desired.map(|id| id.to_string()),
            "observed": self.heads.observed.map(|id| id.to_string()),
            "units": units,
            "unitOrder": self.units.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            "diagnostics": self.diagnostics.iter().map(diagnostic_json).collect::<Vec<_>>(),
        });
        if let Some(waves) = &self.waves {
            report["waves"] = json!(waves);
        }
        if let Some(lease) = &self.lease {
            report["lease"] = json!(lease);
        }
        report
    }
}

/// Returns 4 if the outcome of the run is uncertain, 2 if it only has to wait, and otherwise 1.
fn exit_status_of(error: Code) -> u8 {
    if [
        codes::LEASE_LOST,
        codes::RUN_CANCELLED,
        codes::STATE_UNSAVED,
    ]
    .contains(&error)
    {
        4
    } else if [codes::LEASE_HELD, codes::INSTANCE_REMOVAL_PENDING].contains(&error) {
        2
    } else {
        1
    }
}

pub fn diagnostic_json(diagnostic: &Diagnostic) -> Value {
    json!({
        "code": diagnostic.code,
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "fix": diagnostic.advice(),
        "notes": diagnostic.notes,
        "at": diagnostic.labels.first().map(|label| label.span.to_string()),
    })
}
