//! What the source says of environments, without their state.

use nyl_compiler::db::place::is_within;
use nyl_compiler::project::control::Overview;
use nyl_compiler::project::document::Declaration;
use nyl_diagnostic::{Diagnostics, Outcome, distinct, gather};
use serde::Serialize;

use crate::declared::{ENVIRONMENT, TEMPLATE, declared};
use crate::state::Instance;
use crate::{Environments, Name, Units};

/// What a file declares of one Environment or template.
#[derive(Debug, PartialEq, Serialize)]
pub struct Declared {
    pub kind: String,
    pub name: String,
    /// Whether the file declares the Environment or template itself.
    pub itself: bool,
    /// The units of it that the file declares.
    pub units: Vec<Name>,
}

impl Environments<'_> {
    /// Returns each Environment and template with its units. A template has those of its sample parameters.
    fn ownership_sets(&self) -> Outcome<Vec<(&Declaration, &Units)>> {
        let set = |found: Outcome<(Name, Option<Instance>)>| {
            let (name, instance) = found?;
            let units = self.units(&name, instance.as_ref())?;
            Ok((self.declaration(&name, instance.as_ref()), units))
        };
        gather(self.all().into_iter().map(set)).map_err(distinct)
    }

    fn declaration(&self, name: &Name, sample: Option<&Instance>) -> &Declaration {
        let kind = sample.map_or(ENVIRONMENT, |_| TEMPLATE);
        let found = declared(self.compiler.db(), kind).find(|one| one.name() == name.as_str());
        found.expect("it was listed from there")
    }

    /// Returns a line for each Environment and template that [`Self::all`] finds, and what is wrong with the source. Their
    /// states must be found also then.
    pub fn environment_overview(&self) -> (Overview, Diagnostics) {
        let mut problems = self.discovery_problems().clone();
        let mut rows = vec![];
        for found in self.all() {
            let Ok((name, instance)) = found.map_err(|found| problems.extend(found)) else {
                continue;
            };
            let one = self.declaration(&name, instance.as_ref());
            let units = self.units(&name, instance.as_ref());
            let units = units.map_err(|found| problems.extend(found)).ok();
            rows.push(vec![
                Some(name.to_string()),
                Some(one.kind().into()),
                units.map(|units| units.len().to_string()),
                Some(format!("{}#document-{}", one.file, one.number)),
            ]);
        }
        let columns = vec!["name", "kind", "units", "file"];
        (Overview { columns, rows }, problems)
    }

    /// Returns the environments that have something declared in `path`, a file or a folder.
    pub fn declared_in(&self, path: &str) -> Outcome<Vec<Declared>> {
        // Broken environments are no reason to say nothing of another file.
        if !self
            .compiler
            .inventory()
            .orchestration
            .iter()
            .any(|one| is_within(&one.file.path, path))
        {
            return Ok(Vec::new());
        }
        let all = self.ownership_sets()?.into_iter().map(|(one, units)| {
            let there = units
                .values()
                .filter(|unit| is_within(&unit.span("kind").file, path));
            let itself = is_within(&one.file.path, path);
            let units = there.map(|unit| unit.name.clone()).collect();
            Declared {
                kind: one.kind().into(),
                name: one.name().into(),
                itself,
                units,
            }
        });
        Ok(all
            .filter(|one| one.itself || !one.units.is_empty())
            .collect())
    }
}
