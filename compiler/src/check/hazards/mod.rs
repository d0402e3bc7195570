//! What replacing a published tree with the next one would delete, leak, rotate or roll back.
//!
//! [`find`] is a pure function of the two trees and of [`Circumstances`]. A review shows its result and a publication
//! refuses on it, so the two cannot disagree.

mod data;
mod deletion;
mod generated;
mod history;
mod removal;

use std::collections::HashMap;

use nyl_diagnostic::{Diagnostic, Diagnostics};

use crate::compare::Comparison;
use crate::target::{GeneratedObject, Index};

pub(super) use deletion::{has_sync_option, is_recreated};
pub use history::{AbandonedTree, BranchFindings, Rollback};
pub(crate) use removal::{Whereabouts, whereabouts_of_removed};

/// What the hazards depend on, beyond the two trees.
pub(crate) struct Circumstances<'c> {
    pub target: &'c str,
    /// The kinds that `[publication] protect` lists.
    pub protected_kinds: &'c [String],
    /// Where the Release of each removed Application still is, by the Application's name.
    pub whereabouts: HashMap<String, Whereabouts>,
    pub branch: &'c BranchFindings,
    /// The next tree's objects with generated values, each with what became of the published ones.
    pub generated: &'c [GeneratedObject],
}

/// What the runtime knows of the tree that a publication replaces.
pub struct PreviousTree<'p> {
    /// `None` before the first publication.
    pub index: Option<&'p Index>,
    /// Says whether the commit that it was rendered from had a file at a path of the project.
    pub was_there: &'p dyn Fn(&str) -> bool,
    pub branch: &'p BranchFindings,
}

/// One harmful consequence of a publication.
#[derive(Clone, Debug, PartialEq)]
pub struct Hazard {
    /// An error with a subject. Its fix is the safe alternative.
    pub problem: Diagnostic,
    /// The reason of the acceptance that covers it.
    pub accepted: Option<String>,
}

/// Returns every hazard of publishing the comparison's second tree over its first, the gravest kinds first.
pub(crate) fn find(comparison: &Comparison<'_>, circumstances: &Circumstances<'_>) -> Diagnostics {
    [
        history::find(circumstances.target, circumstances.branch),
        data::find(comparison, circumstances.protected_kinds),
        removal::find(comparison, &circumstances.whereabouts),
        generated::find(comparison, circumstances.generated),
    ]
    .concat()
}
