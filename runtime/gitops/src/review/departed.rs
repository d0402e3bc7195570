//! Finds the targets that have left the project. No review compares them, and their trees stay deployed.

use std::collections::{BTreeSet, HashSet};

use nyl_compiler::RenderedTree;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};

use super::baseline::BaselineTree;
use crate::renderer::Renderer;

impl Renderer {
    /// Returns a warning for each target that only the other side has, if `trees` are those of every target.
    pub(super) fn departed_targets(
        &self,
        trees: &[RenderedTree],
        of_source: Option<&BaselineTree>,
    ) -> Outcome<Diagnostics> {
        let targets = self.compiler.targets()?;
        if trees.len() < targets.len() {
            return Ok(Vec::new());
        }
        let mut known = HashSet::new();
        for target in targets {
            known.insert(&*target.control.name);
            known.extend(target.published.moved_from.as_deref());
        }
        let mut departed = BTreeSet::new();
        if let Some(before) = of_source {
            let names = before.declared.iter();
            departed.extend(names.filter(|name| !known.contains(name.as_str())).cloned());
        }
        let branches = &self.world.branches;
        let mut seen = HashSet::new();
        for RenderedTree { tree, .. } in trees.iter().filter(|_| of_source.is_none()) {
            let branch = branches.branch(&tree.published)?;
            if seen.insert(branch.clone()) {
                let head = branches.head(&branch)?;
                let found =
                    head.abandoned_trees(tree, None, |target, _| !known.contains(target))?;
                departed.extend(found.into_iter().map(|abandoned| abandoned.target));
            }
        }
        let warning = |name: String| {
            let message = format!(
                "the target `{name}` has left the project, and its published tree stays deployed"
            );
            Diagnostic::warning(codes::TARGET_DEPARTED, message).about(&*name)
        };
        let warnings = departed.into_iter().map(warning).collect();
        Ok(self.compiler.acceptances().filter(warnings, None))
    }
}
