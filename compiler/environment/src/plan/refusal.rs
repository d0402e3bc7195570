//! Why a whole run must not start. `plan` shows the same value as a warning.

use nyl_diagnostic::{Diagnostic, codes};

use super::{Goal, RunPlan};
use crate::Name;

impl RunPlan {
    /// Returns why the request may be planned but not carried out.
    pub fn refusal(&self) -> Option<Diagnostic> {
        let input = &self.input;
        match input.request.goal {
            Goal::Teardown { .. } => self.protection(),
            Goal::Reconcile { .. } if input.request.names_source => None,
            Goal::Reconcile { .. } => {
                let deployed = input.outside.newer_commit.as_ref()?;
                let ours = &input.ownership.source.commit;
                let message =
                    format!("commit {ours:.12} is older than the deployed commit {deployed:.12}");
                Some(Diagnostic::error(codes::SOURCE_OLDER, message))
            }
        }
    }

    /// Returns why nothing may be destroyed. The reconcile that records the end of the protection is still under it.
    pub(super) fn protection(&self) -> Option<Diagnostic> {
        let environment = &self.input.state.environment;
        let is_protected =
            environment.deletion_protection || self.input.ownership.deletion_protection;
        is_protected.then(|| protected(&environment.name))
    }
}

/// Returns the refusal to destroy a unit of an environment with `deletionProtection`.
pub fn protected(environment: &Name) -> Diagnostic {
    let message = format!("{environment} has `deletionProtection`");
    Diagnostic::error(codes::TEARDOWN_PROTECTED, message)
}
