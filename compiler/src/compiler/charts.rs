//! The front door to the charts that trees were made from.

use std::collections::HashMap;

use super::Compiler;
use crate::db::Scope;
use crate::release::upgrades::{ChartUpgrade, UpgradeFinder};
use crate::release::used_charts::{UsedChart, used_charts};
use crate::target::{self, Reach, RenderedTree, Tree, TreeRelease};

impl Compiler {
    /// Returns each Release of these trees with its charts. A chart that many use is read once.
    pub fn charts_of<'t>(
        &self,
        trees: &'t [RenderedTree],
    ) -> Vec<(&'t Tree, &'t TreeRelease, Vec<UsedChart>)> {
        let mut described = HashMap::new();
        let mut releases = Vec::new();
        for RenderedTree { tree, .. } in trees {
            let scope = Scope::target(&tree.target);
            for release in &tree.releases {
                let mut charts = Vec::new();
                for chart in used_charts(self.db(), &scope, &release.entry) {
                    let used = described
                        .entry(chart)
                        .or_insert_with_key(|chart| UsedChart::read(self.db(), chart));
                    charts.extend(used.clone());
                }
                releases.push((&**tree, release, charts));
            }
        }
        releases
    }

    /// Returns the charts of these Releases of a target that have another version in the `earlier` state of the project.
    pub fn upgrades<'t>(
        &self,
        earlier: &Self,
        target: &str,
        releases: impl Iterator<Item = &'t TreeRelease>,
        finder: &mut UpgradeFinder,
    ) -> Vec<ChartUpgrade> {
        let mut upgrades = Vec::new();
        if earlier.target(target).is_err() {
            return upgrades;
        }
        let scope = Scope::target(target);
        let groups = &target::find_groups(earlier.db(), scope.clone(), Reach::Everywhere).value;
        for TreeRelease { entry, .. } in releases {
            let mut entries = groups.entries().map(|(_, entry)| entry);
            if let Some(before) =
                entries.find(|it| it.group == entry.group && it.file.path == entry.file.path)
            {
                upgrades.extend(finder.find(&scope, [(earlier.db(), before), (self.db(), entry)]));
            }
        }
        upgrades
    }
}
