//! The one check stage. Every command that checks what it has rendered comes through here, with trees or one file.

use nyl_diagnostic::{Diagnostics, Outcome};

use super::delivery::Delivery;
use super::policies::RenderedPolicies;
use super::schemas::{Batch, CheckRequest, QuoteMask, Report};
use super::{Acceptances, verdicts};
use crate::db::place::{Place, below, is_within};
use crate::db::{Db, PlaceKey, Scope};
use crate::project::{control, settings};
use crate::release::Object;
use crate::target::{CATALOG, RenderedFile, RenderedTree, Tree};

/// What is the same for each tree of a run.
struct Run<'r> {
    request: CheckRequest,
    mask: QuoteMask<'r>,
    policies: RenderedPolicies<'r>,
}

/// Checks the objects of these trees, or returns `None` if validation is off.
pub(crate) fn check_trees(
    db: &dyn Db,
    trees: &[RenderedTree],
    request: CheckRequest,
    mask: QuoteMask<'_>,
    acceptances: &mut Acceptances,
) -> Outcome<Option<Report>> {
    let Some(mut report) = new_report(db, request)? else {
        return Ok(None);
    };
    let run = Run {
        request,
        mask,
        policies: RenderedPolicies::of(trees),
    };
    let mut unbound: Option<Diagnostics> = None;
    for RenderedTree { tree, .. } in trees {
        report.targets.push(tree.target.clone());
        // Argo CD may run on another Cluster, and then the catalog goes there.
        let argo = &*control::checked_target(db, &tree.target)?.argo.cluster;
        let clusters = [
            Some(&*tree.cluster),
            Some(argo).filter(|argo| *argo != tree.cluster),
        ];
        for cluster in clusters.into_iter().flatten() {
            let here = check_tree(db, tree, argo, cluster, &run, acceptances, &mut report)?;
            // A policy is of use if any one tree binds it.
            unbound
                .get_or_insert_with(|| here.clone())
                .retain(|warning| here.contains(warning));
        }
    }
    report
        .warnings
        .extend(acceptances.filter(unbound.unwrap_or_default(), None));
    Ok(Some(report))
}

/// Checks the files of a tree that go to `cluster`. Those of the catalog go to `argo`, and the others to the target's.
fn check_tree(
    db: &dyn Db,
    tree: &Tree,
    argo: &str,
    cluster: &str,
    run: &Run<'_>,
    acceptances: &mut Acceptances,
    report: &mut Report,
) -> Outcome<Diagnostics> {
    let mut files_by_pack = vec![Vec::new(); tree.packs.len()];
    for file in tree
        .files
        .iter()
        .filter(|file| file.packed.body < file.packed.range.end)
    {
        let destination = if is_within(&file.path, CATALOG) {
            argo
        } else {
            &tree.cluster
        };
        if destination == cluster {
            files_by_pack[file.pack].push(file);
        }
    }
    let mut batches = Vec::new();
    for (at, (pack, files)) in tree.packs.iter().zip(&files_by_pack).enumerate() {
        batches.push(Batch::new(
            pack,
            tree.releases
                .get(at)
                .map_or("", |release| &release.destination),
            files.iter().map(|file| &file.packed).collect(),
        ));
    }
    // The last pack holds the Namespaces, and any of the Releases may have written one.
    let entries: Vec<_> = tree.releases.iter().map(|release| &release.entry).collect();
    let mut authors: Vec<_> = entries.iter().map(|entry| vec![*entry]).collect();
    authors.push(entries);
    let delivery = Delivery {
        scope: Scope::target(&tree.target),
        cluster: Some(cluster.into()),
        batches,
        authors,
        neighbours: run.policies.beside(cluster, &tree.target),
        mask: run.mask,
        path: &|batch, at| {
            Some(below(
                &tree.published.prefix,
                &files_by_pack[batch][at].path,
            ))
        },
    };
    verdicts::check(db, &delivery, run.request, acceptances, report)
}

/// Does what [`check_trees`] does, for these objects of a file.
pub(crate) fn check_file(
    db: &dyn Db,
    file: &RenderedFile,
    objects: &[&Object],
    target: Option<&str>,
    request: CheckRequest,
    mask: QuoteMask<'_>,
    acceptances: &mut Acceptances,
) -> Outcome<Option<Report>> {
    let Some(mut report) = new_report(db, request)? else {
        return Ok(None);
    };
    let release = file.bundle.release.as_ref();
    let destination = release.map_or("", |(release, _)| &release.metadata.namespace);
    let packed = || objects.iter().map(|object| &object.packed).collect();
    let delivery = Delivery {
        scope: target.map(Scope::target).unwrap_or_default(),
        cluster: target
            .map(|name| control::checked_target(db, name))
            .transpose()?
            .map(|target| target.cluster.name.clone()),
        batches: file
            .bundle
            .pack
            .iter()
            .map(|pack| Batch::new(pack, destination, packed()))
            .collect(),
        authors: vec![vec![&file.entry]],
        neighbours: None,
        mask,
        path: &|_, _| None,
    };
    let unbound = verdicts::check(db, &delivery, request, acceptances, &mut report)?;
    report.warnings.extend(acceptances.filter(unbound, None));
    Ok(Some(report))
}

/// Returns an empty report, or `None` if validation is off.
fn new_report(db: &dyn Db, request: CheckRequest) -> Outcome<Option<Report>> {
    let settings = settings::read_all_settings(db, PlaceKey::new(db, Place::default()))
        .as_ref()
        .map_err(Clone::clone)?;
    Ok(request
        .enabled
        .or(settings.validation.enabled)
        .unwrap_or(request.by_default || !settings.validation.policies.is_empty())
        .then(Report::default))
}
