//! Whether the state that a tool finds in its backend is the unit's own.

use nyl_diagnostic::{Diagnostic, codes};

use super::{Job, Schedule};
use crate::state::Record;

/// What a unit's backend holds.
#[derive(Clone, Copy)]
pub struct SeenState<'s> {
    /// It is empty if there is no state.
    pub lineage: &'s str,
    pub is_empty: bool,
    /// Whether the unit's scope means this state whatever variables the runner has.
    pub is_fixed: bool,
}

/// Why a job must not work on a state.
#[derive(Debug, PartialEq)]
pub enum WrongState {
    /// The unit's state is gone. An apply would create everything twice, and a teardown would destroy nothing.
    Lost,
    /// The backend holds another state than the one on record.
    Foreign { recorded: String },
    /// The unit has no state on record, and the backend has one with resources.
    Unrecorded,
}

impl Job {
    pub fn judge_state(&self, seen: SeenState<'_>) -> Result<(), WrongState> {
        // State version 1 has a lineage only in a receipt. What a failed first apply made is known by its place alone.
        let was_begun_here = self.keeps_scopes && self.receipt.is_none() && seen.is_fixed;
        match &self.lineage {
            _ if self.adopts => Ok(()),
            Some(recorded) if recorded == seen.lineage => Ok(()),
            Some(_) if seen.is_empty => Err(WrongState::Lost),
            Some(recorded) => Err(WrongState::Foreign {
                recorded: recorded.clone(),
            }),
            None if seen.is_empty || was_begun_here => Ok(()),
            None => Err(WrongState::Unrecorded),
        }
    }

    /// Returns whether a state that the job has found is that of another unit, in any environment. No flag overrides
    /// that.
    pub fn would_take_from(&self, other: &Record, lineage: &str) -> bool {
        let Some(theirs) = other
            .deployment()
            .filter(|_| other.lineage() == Some(lineage))
        else {
            return false;
        };
        let traits = &self.deployment.traits;
        if self.lineage.as_deref() == Some(lineage) {
            // Both have it on record, as two copies of one state do.
            return theirs.scopes().any(|scope| traits.scopes.contains(scope));
        }
        // Settings that differ prove nothing, since a link or a second host name leads to the same state.
        true
    }
}

impl Schedule {
    /// Refuses to tie a unit to the state of another in its environment, as two spellings of one backend would.
    pub(super) fn check_binding(&self, job: &Job) -> Result<(), Diagnostic> {
        let Some(binding) = &job.binding else {
            return Ok(());
        };
        if job.lineage.as_ref() == Some(&binding.lineage) {
            return Ok(());
        }
        let is_taken = |record: &Record| job.would_take_from(record, &binding.lineage);
        let mut others = self
            .state()
            .units
            .iter()
            .filter(|(unit, _)| **unit != job.unit);
        match others.find(|(_, record)| is_taken(record)) {
            Some((owner, _)) => {
                let message = format!("its backend holds the state of {owner}");
                Err(Diagnostic::error(codes::UNIT_SCOPE_CONFLICT, message).fix(format!("if {owner} was renamed, set `movedFrom: {owner}`; otherwise give each unit its own backend, and a copy of a state a lineage of its own")))
            }
            None => Ok(()),
        }
    }
}
