//! Runs the checks over one delivery, and turns what they say into a report with the user's lines and acceptances.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use nyl_diagnostic::{Class, Diagnostic, Diagnostics, Outcome, Severity, codes};
use serde::{Deserialize, Serialize};

use super::delivery::Delivery;
use super::policies::{self, PolicyFiles, policy_file_errors, policy_files};
use super::schemas::{
    self, CheckRequest, ClusterKey, Contract, Counts, Examination, Examined, Finding, Item,
    Remarks, Report, Schemas, Unchecked, Verdict,
};
use super::{Acceptances, refusal};
use crate::db::{Db, Tracer, world};
use crate::release::{self, Identity};
use crate::target::Scopes;

/// What the checks say of a delivery, before any acceptance. It is stored whole, so an unchanged one costs one record.
#[derive(Default, Serialize, Deserialize)]
struct Summary {
    /// The counts of the objects that are not `listed`.
    counts: Counts,
    /// The objects that something is to be said of, each with its batch and its place there.
    listed: Vec<(usize, usize, Examined)>,
    cluster_scoped_kinds: Vec<(String, String)>,
    /// The warnings about policies that lack a binding, and bindings that lack a policy.
    unbound: Diagnostics,
    /// What is to be said of rules that match nothing, and of what could not be evaluated.
    notices: Diagnostics,
}

/// Adds the verdicts on a delivery to `report`. Returns the warnings about policy files that check nothing in it.
pub(super) fn check(
    db: &dyn Db,
    delivery: &Delivery<'_, '_>,
    request: CheckRequest,
    acceptances: &mut Acceptances,
    report: &mut Report,
) -> Outcome<Diagnostics> {
    let cluster = &delivery.cluster;
    let contract = schemas::of_cluster(db, ClusterKey::new(db, cluster.clone()));
    let contract = contract.as_ref().map_err(Clone::clone)?;
    report.clusters.extend(
        cluster
            .clone()
            .map(|name| (name, contract.kubernetes.clone())),
    );
    let files = policy_files(db).as_ref().map_err(Clone::clone)?;

    // One record cannot speak for `schema_locations`, where the kinds decide which files count.
    let batches = Vec::from_iter(
        delivery
            .batches
            .iter()
            .map(|batch| (batch.digest, batch.destination)),
    );
    let key = schemas::key(&(
        contract.digest,
        files.digest,
        delivery
            .neighbours
            .map(|trees| trees.digest(files))
            .transpose()?,
        batches,
        request.ignore_rendered_crds,
    ));
    let key =
        Some(key).filter(|_| contract.settings.schema_locations.is_empty() && !request.itemised);
    let world = &**world(db);
    let summary = match key.and_then(|key| schemas::recall(world, key)) {
        Some(summary) => summary,
        None => {
            let summary = summarise(db, delivery, contract, files, request)?;
            if let Some(key) = key {
                schemas::keep(world, key, &summary);
            }
            summary
        }
    };

    report.counts.add(summary.counts);
    let scopes = Scopes::new(
        &summary.cluster_scoped_kinds,
        &contract.cluster_scoped_kinds,
    );
    report
        .warnings
        .extend(acceptances.filter(summary.notices, delivery.scope.target.as_deref()));
    for (batch, at, mut object) in summary.listed {
        let findings = &mut object.remarks.findings;
        if findings.iter().any(|finding| finding.computed > 0) {
            let value = delivery.batches[batch].object(world, at)?;
            for finding in findings {
                finding.mask(
                    delivery.mask,
                    delivery.scope.target.as_deref(),
                    [None, Some(&value)],
                )?;
            }
        }
        let namespace = scopes.namespace_of(&object.identity, delivery.batches[batch].destination);
        let name = subject(&object.identity, namespace);
        let mut item = conclude(db, delivery, batch, &name, object, acceptances);
        item.path = (delivery.path)(batch, at);
        report
            .counts
            .count(&item.identity, &item.verdict, &item.undecided);
        report.items.push(item);
    }
    let releases = delivery
        .batches
        .iter()
        .zip(&delivery.authors)
        .filter(|(_, authors)| authors.len() == 1);
    report.examined += releases
        .filter(|(batch, _)| batch.was_examined.load(Ordering::Relaxed))
        .count();
    Ok(summary.unbound)
}

/// Runs each check. They keep their own stored verdicts for each batch.
fn summarise(
    db: &dyn Db,
    delivery: &Delivery<'_, '_>,
    contract: &Contract,
    files: &PolicyFiles,
    request: CheckRequest,
) -> Outcome<Summary> {
    let errors = policy_file_errors(db);
    if !errors.is_empty() {
        return Err(errors.clone());
    }
    let schemas = Schemas::open(db, contract)?;
    let mut examination = Examination::of(
        db,
        &schemas,
        &delivery.batches,
        !request.ignore_rendered_crds,
    )?;
    let warnings = policies::check(&**world(db), delivery, files, &mut examination)?;
    let objects = examination.objects.iter().flatten();
    let unchecked = BTreeSet::from_iter(objects.flat_map(|object| &object.remarks.undecided));
    let notices = unchecked
        .into_iter()
        .filter_map(|it| policies::notice(files, it));
    let mut summary = Summary {
        unbound: warnings.unbound,
        notices: warnings.slips.into_iter().chain(notices).collect(),
        cluster_scoped_kinds: examination.cluster_scoped_kinds(),
        ..Summary::default()
    };
    for (batch, objects) in examination.objects.into_iter().enumerate() {
        for (at, object) in objects.into_iter().enumerate() {
            if request.itemised || !object.remarks.findings.is_empty() {
                summary.listed.push((batch, at, object));
            } else {
                let undecided = sorted(object.remarks.undecided);
                summary.counts.count(
                    &object.identity,
                    &object.coverage.verdict(&undecided),
                    &undecided,
                );
            }
        }
    }
    Ok(summary)
}

fn sorted(unchecked: Vec<Unchecked>) -> Vec<String> {
    let mut reasons = Vec::from_iter(unchecked.iter().map(Unchecked::to_string));
    reasons.sort();
    reasons.dedup();
    reasons
}

/// Returns `KIND/NAMESPACE/NAME`, or `KIND/NAME` for an object without a namespace.
fn subject(Identity { kind, name, .. }: &Identity, namespace: Option<&str>) -> String {
    match namespace.filter(|namespace| !namespace.is_empty()) {
        Some(namespace) => format!("{kind}/{namespace}/{name}"),
        None => format!("{kind}/{name}"),
    }
}

/// Leaves out the findings that are accepted, and gives the object its verdict.
fn conclude(
    db: &dyn Db,
    delivery: &Delivery<'_, '_>,
    batch: usize,
    name: &str,
    object: Examined,
    acceptances: &mut Acceptances,
) -> Item {
    let Remarks {
        findings,
        undecided,
    } = object.remarks;
    let undecided = sorted(undecided);
    let mut item = Item {
        verdict: object.coverage.verdict(&undecided),
        identity: object.identity,
        target: delivery.scope.target.clone(),
        cluster: delivery.cluster.clone(),
        path: None,
        findings: Vec::new(),
        warnings: Vec::new(),
        undecided,
    };
    let mut refused = Vec::new();
    for finding in findings {
        let subject = finding
            .policy
            .as_ref()
            .map_or(name.into(), |policy| format!("{policy}/{name}"));
        let may_be_accepted = finding.code.class() == Class::Finding;
        if may_be_accepted && acceptances.covers(finding.code, &subject, item.target.as_deref()) {
            continue;
        }
        let mut problem = locate(db, delivery, batch, &item.identity, &finding).about(subject);
        if finding.code == codes::POLICY_WARNING {
            problem.severity = Severity::Warning;
            item.warnings.push(problem);
        } else {
            // The entry names no target, so that targets with the same finding show it once.
            item.findings.push(if may_be_accepted {
                refusal(problem, &[])
            } else {
                problem
            });
            refused.push(finding);
        }
    }
    if !refused.is_empty() {
        item.verdict = Verdict::Invalid(refused);
    }
    item
}

/// Points a finding at the line that the user wrote, or at the chart that printed the object.
fn locate(
    db: &dyn Db,
    delivery: &Delivery<'_, '_>,
    batch: usize,
    identity: &Identity,
    finding: &Finding,
) -> Diagnostic {
    let scope = &delivery.scope;
    let written = delivery.authors[batch].iter().find_map(|entry| {
        let bundle = release::bundle(db, scope, entry).value.as_ref().ok()?;
        Some((
            entry,
            bundle
                .objects
                .iter()
                .rfind(|object| object.identity == *identity)?,
        ))
    });
    let problem = Diagnostic::error(finding.code, format!("{identity}: {}", finding.message));
    let problem = finding.fix.iter().fold(problem, Diagnostic::fix);
    match written {
        Some((entry, object)) => {
            Tracer::new(db, scope.clone()).point_at(problem, entry, object, &finding.steps(), "")
        }
        None => problem.note("nyl made this object from the target's control resources"),
    }
}
