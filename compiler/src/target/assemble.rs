//! Puts a tree together from the bundles of its Releases, once the checks that span them have passed.

use std::collections::BTreeMap;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, distinct};
use nyl_yaml::Value;

use super::argocd::{catalog, folders, projects};
use super::generated::generated_objects;
use super::members::{self, Member};
use super::namespaces::{self, Namespace, NamespaceHome};
use super::{
    CATALOG, CatalogName, Placed, Reach, Scopes, Tree, TreeFile, TreeRelease, find_groups, layout,
    ownership,
};
use crate::db::place::{Place, below};
use crate::db::{Fact, ScopeKey, Tracer};
use crate::project::control::Target;
use crate::project::document::text_at;
use crate::project::values;
use crate::release::provenance::release_comments;
use crate::release::{Identity, append_to_pack, misled_charts};

/// Returns the tree of the tracer's target, or everything that is wrong with it.
pub(super) fn assemble(tracer: &mut Tracer<'_>) -> Outcome<Tree> {
    let target = tracer.target()?;
    let kubernetes = tracer.kubernetes(&target.cluster)?;
    let values_files = values_files(tracer, &target)?;
    let groups = tracer.take(|db, scope| find_groups(db, scope.clone(), Reach::Everywhere));
    let members = members::members(tracer, &target, groups)?;

    let mut problems: Diagnostics = members
        .iter()
        .flat_map(|member| member.bundle.warnings.clone())
        .collect();
    problems.extend(members::unclaimed(groups, &members, &values_files));
    let bundles: Vec<_> = members
        .iter()
        .map(|member| (member.entry, member.bundle))
        .collect();
    problems.extend(misled_charts(tracer, &bundles));
    let defined = members
        .iter()
        .flat_map(|member| &member.bundle.cluster_scoped_kinds);
    let scopes = Scopes::new(defined, &kubernetes.cluster_scoped_kinds);
    let objects = ownership::place(tracer, &members, &scopes, &mut problems);
    for (member, objects) in members.iter().zip(&objects) {
        projects::check(tracer, member, objects, &mut problems);
    }
    let namespaces = namespaces::resolve(tracer, groups, &members, &objects, &mut problems);
    let catalog = match catalog::build(tracer, &target, groups, &members, &namespaces) {
        Ok(catalog) => catalog,
        Err(more) => return Err([problems, more].concat()),
    };
    if problems.iter().any(Diagnostic::is_error) {
        return Err(problems);
    }

    let mut files = release_files(&members, &objects);
    let mut made = String::new();
    files.extend(made_files(
        &target,
        &members,
        &namespaces,
        &catalog,
        &mut made,
    ));
    files.sort_by(|a, b| a.path.cmp(&b.path));
    folders::keep_empty(&members, &mut files, &mut made);
    files.shrink_to_fit();
    problems.extend(folders::oversized(tracer, &members, &files));
    let mut packs: Vec<_> = members
        .iter()
        .filter_map(|member| member.bundle.pack.clone())
        .collect();
    packs.push(tracer.keep(made.into_bytes()));
    Ok(Tree {
        target: target.control.name.to_string(),
        cluster: target.cluster.name.to_string(),
        published: target.published,
        generated: generated_objects(&members, &objects, &files),
        files,
        packs,
        releases: members.iter().map(tree_release).collect(),
        catalog: catalog.into_iter().map(|(name, _)| name).collect(),
        inputs: input_digests(tracer, &members, &values_files),
        helm_renders: members
            .iter()
            .map(|member| member.bundle.helm_renders)
            .sum(),
        warnings: distinct(problems),
    })
}

/// Returns the values files of a target and of its Cluster, which must be sound even if no template reads them.
fn values_files(tracer: &mut Tracer<'_>, target: &Target) -> Outcome<Vec<Place>> {
    if target.control.spec.values_from.is_empty() && target.cluster.spec.values_from.is_empty() {
        return Ok(Vec::new());
    }
    let layers =
        tracer.take(|db, scope| values::layers_of_target(db, ScopeKey::new(db, scope.clone())));
    let layers = layers.as_ref().map_err(Clone::clone)?.iter();
    Ok(layers
        .filter(|it| !it.is_inline)
        .map(|it| it.file.clone())
        .collect())
}

fn tree_release(member: &Member<'_>) -> TreeRelease {
    TreeRelease {
        name: member.name().into(),
        destination: member.destination().into(),
        entry: member.entry.clone(),
        folder: member.folder.clone(),
        values_patterns: member.bundle.values_patterns.clone(),
    }
}

/// Returns the files whose bytes the bundles hold. Namespaces are left out, because they are written again with their
/// group's policy.
fn release_files(members: &[Member<'_>], objects: &[Vec<Placed<'_>>]) -> Vec<TreeFile> {
    let mut files = Vec::new();
    for (pack, (member, objects)) in members.iter().zip(objects).enumerate() {
        let kept: Vec<_> = objects
            .iter()
            .filter(|placed| !placed.object.identity.is_namespace())
            .collect();
        let mut names = Vec::with_capacity(kept.len());
        for placed in &kept {
            let identity = &placed.object.identity;
            // Only a namespace that is written in the object, and means something there, is part of its path.
            names.push((
                identity,
                placed.namespace.and(identity.namespace.as_deref()),
            ));
        }
        for (path, placed) in layout::paths(&member.folder, &names).into_iter().zip(kept) {
            files.push(TreeFile {
                path,
                pack,
                packed: placed.object.packed.clone(),
            });
        }
    }
    files
}

/// Returns the files of the Namespaces and of the catalog. Their bytes are appended to `pack`, the tree's last.
fn made_files(
    target: &Target,
    members: &[Member<'_>],
    namespaces: &[Namespace<'_>],
    catalog: &[(CatalogName, Value)],
    pack: &mut String,
) -> Vec<TreeFile> {
    let mut files = Vec::new();
    for namespace in namespaces {
        let folder = match namespace.owner {
            NamespaceHome::Member(at) => members[at].folder.clone(),
            NamespaceHome::Dedicated(_) => catalog::dedicated_folder(target, namespace.name),
        };
        files.push(TreeFile {
            path: made_path(&folder, &namespace.value),
            pack: members.len(),
            packed: append_to_pack(pack, &namespace.comments, &namespace.value),
        });
    }
    let by_path = |member: &Member<'_>| {
        (
            below(&target.published.prefix, &member.folder),
            member.entry.file.clone(),
        )
    };
    let release_files: BTreeMap<_, _> = members.iter().map(by_path).collect();
    for (_, value) in catalog {
        // A later publication learns from this whether an Application leaves because its Release was deleted.
        let release_file = release_files.get(text_at(value, &["spec", "source", "path"]));
        let comments = release_file.map(release_comments).unwrap_or_default();
        files.push(TreeFile {
            path: made_path(CATALOG, value),
            pack: members.len(),
            packed: append_to_pack(pack, &comments, value),
        });
    }
    files
}

fn made_path(folder: &str, object: &Value) -> String {
    let identity = Identity::of(object).expect("an object made here has its names");
    let namespace = identity
        .namespace
        .as_deref()
        .filter(|_| !identity.is_namespace());
    format!("{folder}/{}.yaml", layout::stem(&identity, namespace))
}

/// Returns the digest of each of the project's files that the tree was made from. A control file counts by the values
/// of the resources that were read from it, so that a comment there changes nothing.
fn input_digests(
    tracer: &mut Tracer<'_>,
    members: &[Member<'_>],
    values_files: &[Place],
) -> BTreeMap<String, Sha256> {
    let mut controls = Vec::new();
    for fact in tracer.facts() {
        if let Fact::Control(kind, name) = fact {
            controls.push((*kind, name.clone()));
        }
    }
    let mut values_by_file: BTreeMap<&str, BTreeMap<_, _>> = BTreeMap::new();
    for (kind, name) in controls {
        if let Ok(resource) = tracer.resource(kind, &name) {
            let values = values_by_file.entry(&resource.file.path).or_default();
            values.insert(format!("{kind}/{name}"), &resource.value);
        }
    }
    let mut digests = BTreeMap::new();
    for (file, values) in values_by_file {
        digests.insert(
            file.into(),
            Sha256::of(serde_json::json!(values).to_string().as_bytes()),
        );
    }
    for (file, digest) in members.iter().flat_map(|member| &member.bundle.files) {
        if file.source.is_none() {
            digests.insert(file.path.to_string(), *digest);
        }
    }
    // A bundle outlives an edit to a part of a values file that it does not read, so it cannot hold that file's digest.
    let read = members.iter().flat_map(|member| &member.bundle.data_files);
    for file in read.chain(values_files).filter(|it| it.source.is_none()) {
        if !digests.contains_key(&*file.path)
            && let Ok(Some(bytes)) = tracer.file(file)
        {
            digests.insert(file.path.to_string(), Sha256::of(bytes));
        }
    }
    digests
}
