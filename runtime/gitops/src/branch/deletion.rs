//! Deletes a branch that no tree is left on.

use nyl_diagnostic::Diagnostic;
use nyl_host::git::RefUpdate;

use super::{Branch, Branches};

impl Branches {
    /// Returns whether the branch was deleted. It stays if it has any file, or gets one in the meantime.
    pub fn delete_if_empty(&self, branch: &Branch) -> Result<bool, Diagnostic> {
        let head = self.head(branch)?;
        let Some(commit) = head.commit else {
            return Ok(false);
        };
        if !head.mirror.files(commit, "")?.is_empty() {
            return Ok(false);
        }
        let update = RefUpdate {
            name: branch.full_name(),
            from: Some(commit),
            to: None,
        };
        let pushed = head.mirror.push(&branch.push_url, &[update]);
        self.look_again(branch);
        pushed.map(|()| true)
    }
}
