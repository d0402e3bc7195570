//! Evaluates ValidatingAdmissionPolicies, as the API server would when each object is created or updated.

mod admission;
mod files;
mod matching;
mod rendered;
mod set;
mod slips;
mod spec;
mod updates;

use nyl_diagnostic::{Diagnostic, Diagnostics};
use rayon::prelude::*;

use super::delivery::Delivery;
use super::schemas::{Examination, Remarks};
use crate::db::world::World;
use crate::target::Scopes;

use admission::AdmissionRequest;
pub(super) use files::{PolicyFiles, policy_file_errors, policy_files};
pub(super) use rendered::ClusterTrees;
pub use rendered::RenderedPolicies;
use set::{PolicySet, Supplied, Wanted};
pub(super) use slips::notice;
pub(super) use spec::{BINDING, POLICY};
pub(super) use updates::UpdatePolicies;

/// The warnings about the policies themselves.
#[derive(Default)]
pub(super) struct PolicyWarnings {
    /// What the files hold that has no effect on this delivery, although it may have on another.
    pub unbound: Diagnostics,
    pub slips: Diagnostics,
}

/// Adds what the policies say to each object's remarks.
pub(super) fn check(
    world: &dyn World,
    delivery: &Delivery<'_, '_>,
    files: &PolicyFiles,
    examination: &mut Examination<'_>,
) -> Result<PolicyWarnings, Diagnostic> {
    let find = |wanted: Wanted<'_>| find_for(world, delivery, files, examination, wanted);
    let mut set = PolicySet::new(find)?;
    let mut warnings = PolicyWarnings {
        unbound: slips::without_effect(files, &set),
        slips: slips::misnamed_policies(files, &set),
    };
    if set.bound.is_empty() {
        return Ok(warnings);
    }
    warnings
        .slips
        .extend(slips::unknown_resources(world, examination, files, &set)?);

    let cluster_scoped = examination.cluster_scoped_kinds();
    let scopes = Scopes::new(&cluster_scoped, examination.listed_as_cluster_scoped());
    let mut namespaces = Vec::<Vec<_>>::new();
    for (batch, objects) in delivery.batches.iter().zip(&examination.objects) {
        let each = objects
            .iter()
            .map(|object| scopes.namespace_of(&object.identity, batch.destination));
        namespaces.push(each.collect());
    }
    let names = namespaces.iter().flatten().flatten().copied().collect();
    set.read_objects(find, &names, &scopes, |identity, value| {
        examination.as_stored(world, identity, value)
    })?;

    let batches = delivery
        .batches
        .par_iter()
        .zip(&examination.objects)
        .zip(&namespaces);
    let judged = batches
        .with_max_len(1)
        .map(|((batch, objects), namespaces)| {
            let inputs = (
                &set.digests,
                examination.digest_of_schemas(objects.iter()),
                namespaces,
                set.digests_of(namespaces),
            );
            batch.stored(world, ("policies", inputs), || {
                let mut all = Vec::<Remarks>::new();
                for (at, (object, namespace)) in objects.iter().zip(namespaces).enumerate() {
                    let identity = &object.identity;
                    let request = AdmissionRequest::new(
                        &set,
                        identity,
                        *namespace,
                        examination.plural(world, identity)?,
                    );
                    all.push(request.create(|| {
                        examination.as_stored(world, identity, batch.object(world, at)?)
                    })?);
                }
                Ok(all)
            })
        });
    let judged: Vec<Vec<Remarks>> = judged.collect::<Result<_, _>>()?;
    for (object, remarks) in examination
        .objects
        .iter_mut()
        .flatten()
        .zip(judged.into_iter().flatten())
    {
        object.remarks.extend(remarks);
    }
    Ok(warnings)
}

/// Returns the `wanted` objects of the files, and then those of a Cluster's trees, with the target's own last.
fn supplied(
    files: &PolicyFiles,
    trees: Option<&ClusterTrees<'_>>,
    target: &str,
    wanted: Wanted<'_>,
) -> Result<Vec<Supplied>, Diagnostic> {
    let mut found = files.find(wanted);
    if let Some(trees) = trees {
        found.extend(trees.find(files, target, wanted)?);
    }
    Ok(found)
}

/// Returns the `wanted` objects that are supplied to a delivery, and then its own.
fn find_for(
    world: &dyn World,
    delivery: &Delivery<'_, '_>,
    files: &PolicyFiles,
    examination: &Examination<'_>,
    wanted: Wanted<'_>,
) -> Result<Vec<Supplied>, Diagnostic> {
    let target = delivery.scope.target.as_deref().unwrap_or_default();
    let mut found = supplied(files, delivery.neighbours, target, wanted)?;
    for (batch, objects) in delivery.batches.iter().zip(&examination.objects) {
        for (at, object) in objects
            .iter()
            .enumerate()
            .filter(|(_, object)| wanted(&object.identity))
        {
            found.push(Supplied {
                identity: object.identity.clone(),
                destination: batch.destination.into(),
                value: batch.object(world, at)?,
            });
        }
    }
    Ok(found)
}
