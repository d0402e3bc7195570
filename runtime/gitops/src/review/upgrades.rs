//! The charts whose version differs from the baseline's. That is read from the commit that the baseline was made from.

use std::collections::HashMap;

use nyl_compiler::db::place::is_within;
use nyl_compiler::release::upgrades::{ChartUpgrade, UpgradeFinder};

use super::Review;
use crate::Renderer;

impl Renderer {
    /// Returns the upgrades of each target, among the Releases whose objects change. A target whose baseline's commit
    /// cannot be had is left out.
    pub fn upgrades(&self, reviews: &[Review]) -> HashMap<String, Vec<ChartUpgrade>> {
        let mut by_commit = HashMap::new();
        let mut upgrades = HashMap::new();
        for review in reviews {
            let tree = &review.rendered.tree;
            let mut changed = Vec::from_iter(&tree.releases);
            changed.retain(|it| {
                review
                    .objects()
                    .any(|object| is_within(&object.path, &it.folder))
            });
            if changed.is_empty() || tree.helm_renders == 0 || review.baseline.empty {
                continue;
            }
            let source = &review.baseline.source;
            let earlier = by_commit.entry(&source.commit).or_insert_with(|| {
                let known = source.rendered_from.clone();
                let (repository, commit) =
                    known.or_else(|| self.source_named(source.commit.as_deref()))?;
                let earlier = self.at_commit(&repository, commit, &[]).ok()?;
                Some((earlier, UpgradeFinder::default()))
            });
            if let Some((earlier, finder)) = earlier {
                let found = self.compiler.upgrades(
                    &earlier.compiler,
                    &tree.target,
                    changed.into_iter(),
                    finder,
                );
                upgrades.insert(tree.target.clone(), found);
            }
        }
        upgrades
    }
}
