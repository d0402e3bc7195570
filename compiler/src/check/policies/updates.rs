//! What the policies say to the changes between two trees.

use nyl_diagnostic::Diagnostic;
use nyl_yaml::Value;
use rayon::prelude::*;

use super::admission::{AdmissionRequest, Earlier};
use super::rendered::{ClusterTrees, RenderedPolicies};
use super::set::{PolicySet, Supplied, Wanted};
use super::{PolicyFiles, policy_files};
use crate::check::schemas::{Remarks, UpdateSchemas};
use crate::compare::HeldObject;
use crate::db::Db;
use crate::project::document::text_at;
use crate::release::Identity;
use crate::target::Scopes;

/// The policies of one Cluster, while the changes of one target are judged.
pub(in crate::check) struct UpdatePolicies<'p, 't> {
    supply: Supply<'p, 't>,
    set: PolicySet,
}

struct Supply<'p, 't> {
    /// `None` if they cannot be read, which is for validation to report.
    files: Option<&'p PolicyFiles>,
    trees: Option<&'p ClusterTrees<'t>>,
    target: &'p str,
}

impl Supply<'_, '_> {
    fn find(&self, wanted: Wanted<'_>) -> Result<Vec<Supplied>, Diagnostic> {
        match self.files {
            Some(files) => super::supplied(files, self.trees, self.target, wanted),
            None => Ok(Vec::new()),
        }
    }
}

impl<'p, 't> UpdatePolicies<'p, 't> {
    pub fn new(
        db: &'p dyn Db,
        rendered: &'p RenderedPolicies<'t>,
        cluster: &str,
        target: &'p str,
    ) -> Result<Self, Diagnostic> {
        let supply = Supply {
            files: policy_files(db).as_ref().ok(),
            trees: rendered.on(cluster),
            target,
        };
        let set = PolicySet::new(|wanted| supply.find(wanted))?;
        Ok(Self { supply, set })
    }

    pub fn parameter_groups(&self) -> impl Iterator<Item = &str> {
        self.set.param_kinds().map(|kind| &*kind.group)
    }

    /// Returns the remarks on each change. The `crds` and the `listed` kinds tell which parameters have no namespace.
    pub fn judge(
        mut self,
        schemas: &UpdateSchemas<'_>,
        crds: &[(Identity, Value)],
        listed: &[String],
        changed: &[[&HeldObject; 2]],
    ) -> Result<Vec<Remarks>, Diagnostic> {
        if self.set.bound.is_empty() {
            return Ok(vec![Remarks::default(); changed.len()]);
        }
        let mut defined = Vec::new();
        for (_, crd) in crds
            .iter()
            .filter(|(_, crd)| crd["spec"]["scope"] == "Cluster")
        {
            defined.push((
                text_at(crd, &["spec", "group"]).into(),
                text_at(crd, &["spec", "names", "kind"]).into(),
            ));
        }
        self.set.read_objects(
            |wanted| self.supply.find(wanted),
            &changed
                .iter()
                .filter_map(|[_, after]| after.namespace.as_deref())
                .collect(),
            &Scopes::new(&defined, listed),
            |identity, value| schemas.as_stored(identity, value),
        )?;
        let set = &self.set;
        let judged = changed.par_iter().map(|&[before, after]| {
            let identity = &after.identity;
            let request = AdmissionRequest::new(
                set,
                identity,
                after.namespace.as_deref(),
                schemas.plural(identity)?,
            );
            request.update(|| {
                let converted = schemas.converted(before, identity);
                let earlier = Earlier {
                    labels: &before.value["metadata"]["labels"],
                    stored: converted
                        .map(|value| schemas.as_stored(identity, value))
                        .transpose()?,
                };
                Ok((earlier, schemas.as_stored(identity, after.value.clone())?))
            })
        });
        judged.collect()
    }
}
