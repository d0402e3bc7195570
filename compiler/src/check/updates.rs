//! Which changes between two trees the API server would refuse to make to the objects that it has.

use std::collections::{HashMap, HashSet};

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use rayon::prelude::*;

use super::hazards::is_recreated;
use super::policies::{RenderedPolicies, UpdatePolicies};
use super::schemas::{self, ClusterKey, QuoteMask, Remarks, Schemas, UpdateSchemas};
use crate::compare::{Comparison, HeldObject, ObjectPair, is_in_catalog};
use crate::db::Db;
use crate::project::control;

/// A change that cannot be applied to the object that exists.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RefusedUpdate {
    /// Why the server would refuse it, field by field.
    pub reasons: Vec<String>,
    /// The rules and policies about changes that could not be evaluated.
    pub undecided: Vec<String>,
}

/// The refused changes of a comparison.
#[derive(Debug, Default)]
pub struct RefusedUpdates {
    /// By the file and the subject of the object that is to be applied.
    refused: HashMap<(String, String), RefusedUpdate>,
    /// What the policies say that only warn.
    pub warnings: Diagnostics,
}

impl RefusedUpdates {
    pub fn of(&self, object: &HeldObject) -> Option<&RefusedUpdate> {
        self.refused.get(&(object.path.clone(), object.subject()))
    }

    fn add(
        &mut self,
        [before, after]: [&HeldObject; 2],
        remarks: Remarks,
        mask: QuoteMask<'_>,
    ) -> Result<(), Diagnostic> {
        let mut update = RefusedUpdate {
            reasons: Vec::new(),
            undecided: remarks.undecided.iter().map(ToString::to_string).collect(),
        };
        for mut finding in remarks.findings {
            finding.mask(mask, None, [Some(&before.value), Some(&after.value)])?;
            match finding
                .policy
                .filter(|_| finding.code == codes::POLICY_WARNING)
            {
                Some(policy) => {
                    let message = format!("the change of {}: {}", after.identity, finding.message);
                    let subject = format!("{policy}/{}", after.subject());
                    self.warnings
                        .push(Diagnostic::warning(finding.code, message).about(subject));
                }
                None => update.reasons.push(finding.message),
            }
        }
        if update != RefusedUpdate::default() {
            self.refused
                .insert((after.path.clone(), after.subject()), update);
        }
        Ok(())
    }
}

/// Judges each changed object of a target. It works on all cores, so no query may call it.
pub(crate) fn refused_updates(
    db: &dyn Db,
    name: &str,
    comparison: &Comparison<'_>,
    rendered: &RenderedPolicies<'_>,
    mask: QuoteMask<'_>,
) -> Outcome<RefusedUpdates> {
    let target = control::checked_target(db, name)?;
    let mut refused = RefusedUpdates::default();
    for (cluster, of_catalog) in [(&target.cluster.name, false), (&target.argo.cluster, true)] {
        let mut changed = Vec::new();
        for pair in &comparison.pairs {
            if let ObjectPair::Both { before, after } = pair
                && is_in_catalog(&after.path) == of_catalog
                && !after.identity.generated
                && !is_recreated(&after.value)
            {
                changed.push([before, after]);
            }
        }
        if changed.is_empty() {
            continue;
        }
        let contract = schemas::of_cluster(db, ClusterKey::new(db, Some(cluster.clone())));
        let contract = contract.as_ref().map_err(Clone::clone)?;
        let policies = UpdatePolicies::new(db, rendered, cluster, name)?;
        let mut groups: HashSet<_> = changed
            .iter()
            .map(|[_, after]| after.identity.group())
            .collect();
        groups.extend(policies.parameter_groups());
        let crds = comparison.after.crds_of(&groups)?;
        let schemas = UpdateSchemas::new(Schemas::open(db, contract)?, &crds);
        let of_policies =
            policies.judge(&schemas, &crds, &contract.cluster_scoped_kinds, &changed)?;
        let of_schemas = changed
            .par_iter()
            .map(|[before, after]| schemas.judge(before, after));
        let of_schemas: Vec<_> = of_schemas.collect::<Result<_, _>>()?;
        for ((sides, mut remarks), more) in changed.into_iter().zip(of_schemas).zip(of_policies) {
            remarks.extend(more);
            refused.add(sides, remarks, mask)?;
        }
    }
    Ok(refused)
}
