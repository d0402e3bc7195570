//! What the runtime asks the database about environments.

use std::sync::Arc;

use nyl_compiler::Compiler;
use nyl_compiler::project::control::{Metadata, inventory};
use nyl_compiler::project::document::{Declaration, decode, steps};
use nyl_diagnostic::{Diagnostics, Outcome};

use super::declared::{self, ENVIRONMENT, TEMPLATE, name_of};
use super::ownership::declared_units;
use super::sharing::{self, selection};
use super::state::Instance;
use super::{Environment, Lifetime, Name, Parameter, Placement, Selection, Units};

/// The queries about a project's environments. It borrows the compiler, whose database keeps the results.
#[derive(Clone, Copy)]
pub struct Environments<'db> {
    pub(crate) compiler: &'db Compiler,
}

impl<'db> Environments<'db> {
    pub fn of(compiler: &'db Compiler) -> Self {
        Self { compiler }
    }

    pub fn environment(
        &self,
        name: &Name,
        instance: Option<&Instance>,
    ) -> Outcome<&'db Environment> {
        declared::environment(self.compiler.db(), name.clone(), instance.cloned())
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Returns the ownership set: the enabled units that the environment selects.
    pub fn units(&self, name: &Name, instance: Option<&Instance>) -> Outcome<&'db Units> {
        Ok(&self.selection(name, instance)?.units)
    }

    /// Returns all units that the environment selects, including the disabled ones.
    pub fn selection(&self, name: &Name, instance: Option<&Instance>) -> Outcome<&'db Selection> {
        selection(self.compiler.db(), name.clone(), instance.cloned())
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Returns where the state of this environment may be: one place if it is declared, and otherwise one for each
    /// template.
    pub fn placements(&self, name: &Name) -> &'db [Outcome<Placement>] {
        declared::placements(self.compiler.db(), name.clone(), ())
    }

    pub fn instance(&self, template: &Name, parameters: &[(String, String)]) -> Outcome<Instance> {
        declared::instance(self.compiler.db(), template, parameters)
    }

    pub fn lifetime(&self, template: &Name) -> Outcome<Lifetime> {
        declared::lifetime(self.compiler.db(), template)
    }

    /// Returns each Environment, and a made-up instance of each template under the template's name.
    pub fn all(&self) -> Vec<Outcome<(Name, Option<Instance>)>> {
        let plain = declared::declared(self.compiler.db(), ENVIRONMENT)
            .map(|one| Ok((name_of(one)?, None)));
        let sample = |name: Name| {
            Ok((
                name.clone(),
                Some(declared::sample_instance(
                    self.compiler.db(),
                    &name,
                    Parameter::sample,
                )?),
            ))
        };
        plain
            .chain(
                declared::declared(self.compiler.db(), TEMPLATE)
                    .map(|one| name_of(one).and_then(sample)),
            )
            .collect()
    }

    /// Returns a made-up instance whose parameters differ from those of the one in [`Self::all`].
    pub fn other_sample(&self, template: &Name) -> Outcome<Instance> {
        declared::sample_instance(self.compiler.db(), template, Parameter::other_sample)
    }

    /// Returns the names of the declared Environments.
    pub fn declared(&self) -> Vec<Name> {
        let declared = declared::declared(self.compiler.db(), ENVIRONMENT);
        declared.filter_map(|one| name_of(one).ok()).collect()
    }

    /// Returns the names of the declared Environments that have all of these labels.
    pub fn labelled(&self, wanted: &[(String, String)]) -> Outcome<Vec<Name>> {
        // An Environment in a file that cannot be read would be left out in silence.
        if !self.discovery_problems().is_empty() {
            return Err(self.discovery_problems().clone());
        }
        let mut names = vec![];
        for one in declared::declared(self.compiler.db(), ENVIRONMENT) {
            let metadata = &one.outline["metadata"];
            decode::<Metadata>(metadata, |path| {
                one.span_at(&[&steps("metadata"), path].concat())
            })?;
            let labels = one.labels()?;
            if wanted
                .iter()
                .all(|(key, value)| labels.get(key) == Some(value))
            {
                names.push(name_of(one)?);
            }
        }
        names.sort();
        Ok(names)
    }

    /// Returns the names with each after those that it reads, and otherwise in their order.
    pub fn producers_first(&self, names: &[Name]) -> Outcome<Vec<Name>> {
        sharing::producers_first(self.compiler.db(), names)
    }

    /// Returns every unit, whether or not an environment selects it.
    pub fn unit_declarations(&self) -> impl Iterator<Item = &'db Arc<Declaration>> + use<'db> {
        declared_units(self.compiler.db())
    }

    /// Returns why declarations may have been overlooked.
    pub fn discovery_problems(&self) -> &'db Diagnostics {
        &inventory(self.compiler.db()).problems
    }
}
