//! Finding a target's tree on the other branches of its repository, before its first publication on this one.

use std::sync::Arc;

use nyl_compiler::db::place::below;
use nyl_compiler::target::{INDEX, Index, Tree};
use nyl_diagnostic::Diagnostic;
use nyl_host::git::{Outline, Refs};

use super::{Branch, Branches, Freshness, Head};

const HEADS: &str = "refs/heads/";

/// The tips of a repository's branches, as one run first saw them.
pub(super) struct BranchTips {
    tips: Refs,
    outline: Outline,
}

impl Branches {
    /// Returns the other branches at `url` to which this project has published the target, under the same prefix.
    pub(crate) fn others_with(
        &self,
        url: &str,
        head: &Head,
        tree: &Tree,
    ) -> Result<Vec<String>, Diagnostic> {
        if self.freshness == Freshness::Cached {
            return Ok(Vec::new());
        }
        let Some(all) = self.tips.get(&url.to_owned(), || self.tips_of(url, head))? else {
            return Ok(Vec::new());
        };
        let prefix = &tree.published.prefix;
        let mut found = Vec::new();
        for (full_name, tip) in &all.tips {
            let branch = Branch {
                read_url: url.into(),
                push_url: url.into(),
                name: full_name[HEADS.len()..].into(),
            };
            if branch.name == head.branch.name
                || all.outline.entry(*tip, &below(prefix, INDEX))?.is_none()
            {
                continue;
            }
            // An index that cannot be read is no tree of ours.
            let other = self.head(&branch)?.prefix(prefix).ok();
            let index = other.as_ref().and_then(|it| it.index.as_ref());
            if index.is_some_and(|index| is_earlier_tree(index, &branch.name, tree)) {
                found.push(branch.name);
            }
        }
        Ok(found)
    }

    fn tips_of(&self, url: &str, head: &Head) -> Result<Option<Arc<BranchTips>>, Diagnostic> {
        let all = format!("{HEADS}*");
        if head.mirror.ls_remote(url, &[&all])?.is_empty() {
            return Ok(None);
        }
        let refspec = format!("+{all}:{all}");
        let outline = head
            .mirror
            .outline(url, self.checkout.as_ref(), &[&refspec], 1)?;
        let tips = outline.refs(HEADS)?;
        Ok(Some(Arc::new(BranchTips { tips, outline })))
    }
}

/// A copy of a branch names the original in its index, and another project's tree has other inputs.
fn is_earlier_tree(index: &Index, branch: &str, tree: &Tree) -> bool {
    let revision = &index.publication.revision;
    let is_named =
        index.target == tree.target || tree.published.moved_from.as_ref() == Some(&index.target);
    is_named
        && index.owner.is_none()
        && revision.strip_prefix(HEADS).unwrap_or(revision) == branch
        && super::trees::shares_inputs(index, tree)
}
