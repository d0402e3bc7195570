//! What the operator asks of a run.

use std::collections::BTreeSet;

use super::Approvals;
use crate::Name;
use crate::state::Mark;

/// What the operator asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct RunRequest {
    pub run: String,
    pub mark: Mark,
    pub goal: Goal,
    /// The units that the operator named, or `None` for every unit.
    pub units: Option<BTreeSet<Name>>,
    /// What goes before a unit's name on the operator's command line.
    pub unit_prefix: String,
    /// The units that may take over whatever state their backend holds.
    pub adopt: BTreeSet<Name>,
    /// Whether the operator named the source commit, which may then be older than the deployed one.
    pub names_source: bool,
    /// Whether the selected units run although they are current.
    pub reapply: bool,
    /// Whether each current unit is checked for drift, and runs if it has drifted.
    pub detect_drift: bool,
    /// Whether a teardown is to be followed by the deletion of its instance. It then holds no unit, so that a reconcile
    /// can bring the instance back.
    pub ends_instance: bool,
    pub allow_dependents: bool,
    pub allow_incomplete: bool,
    pub fail_fast: bool,
    pub approvals: Approvals,
}

/// The command that a run carries out, with the flags that only it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Reconcile { allow_teardown: bool },
    Teardown { hold: bool, confirm_removed: bool },
}

impl Goal {
    /// A teardown with none of its own flags, which is the one that `plan` and `graph` show.
    pub const PLAIN_TEARDOWN: Self = Self::Teardown {
        hold: false,
        confirm_removed: false,
    };
}

impl RunRequest {
    pub fn new(run: String, mark: Mark, goal: Goal) -> Self {
        let approvals = Approvals::default();
        Self {
            run,
            mark,
            goal,
            units: None,
            unit_prefix: String::new(),
            adopt: BTreeSet::new(),
            names_source: false,
            reapply: false,
            detect_drift: false,
            ends_instance: false,
            allow_dependents: false,
            allow_incomplete: false,
            fail_fast: false,
            approvals,
        }
    }

    pub fn selects(&self, unit: &Name) -> bool {
        self.units.as_ref().is_none_or(|units| units.contains(unit))
    }
}
