//! The policies that the targets of one run render, by Cluster. Those of one target hold for the others there.

use std::collections::{BTreeSet, HashMap};
use std::sync::OnceLock;

use nyl_cache::Digest;
use nyl_diagnostic::Diagnostic;

use super::PolicyFiles;
use super::set::{Supplied, Wanted};
use super::spec::{POLICY, ParamKind, is_a};
use crate::compare::{is_in_catalog, objects_in};
use crate::target::{RenderedTree, TreeFile};

/// What the paths of policies and of bindings have in them.
const POLICY_FOLDER: &str = "/validatingadmissionpolicy";

/// It lives for one run, and reads a Cluster's files when they are first asked for.
pub struct RenderedPolicies<'t>(HashMap<&'t str, ClusterTrees<'t>>);

/// The trees that go to one Cluster.
#[derive(Default)]
pub(in crate::check) struct ClusterTrees<'t> {
    trees: Vec<&'t RenderedTree>,
    files: OnceLock<Result<RelevantFiles<'t>, Diagnostic>>,
    /// The objects of those files, each with its target.
    objects: OnceLock<Result<Vec<(&'t str, Supplied)>, Diagnostic>>,
}

/// The files whose paths say that they may hold a policy, a binding, a parameter or a Namespace.
struct RelevantFiles<'t> {
    files: Vec<(&'t RenderedTree, &'t TreeFile)>,
    digest: Digest,
}

impl<'t> RenderedPolicies<'t> {
    pub fn of(trees: &'t [RenderedTree]) -> Self {
        let mut clusters = HashMap::<_, ClusterTrees<'_>>::new();
        for rendered in trees {
            clusters
                .entry(&*rendered.tree.cluster)
                .or_default()
                .trees
                .push(rendered);
        }
        Self(clusters)
    }

    pub(super) fn on(&self, cluster: &str) -> Option<&ClusterTrees<'t>> {
        self.0.get(cluster)
    }

    /// Returns the trees of a Cluster, if any of them is not that of `target`.
    pub(in crate::check) fn beside(
        &self,
        cluster: &str,
        target: &str,
    ) -> Option<&ClusterTrees<'t>> {
        self.on(cluster)
            .filter(|on| on.trees.iter().any(|it| it.tree.target != target))
    }
}

impl<'t> ClusterTrees<'t> {
    /// Returns a digest that changes when anything does that [`Self::find`] can give.
    pub fn digest(&self, policy_files: &PolicyFiles) -> Result<Digest, Diagnostic> {
        Ok(self.relevant(policy_files)?.digest)
    }

    /// Returns the `wanted` objects. Those of the target `last` come last.
    pub(super) fn find(
        &self,
        policy_files: &PolicyFiles,
        last: &str,
        wanted: Wanted<'_>,
    ) -> Result<Vec<Supplied>, Diagnostic> {
        let files = &self.relevant(policy_files)?.files;
        let objects = self
            .objects
            .get_or_init(|| read(files))
            .as_ref()
            .map_err(Clone::clone)?;
        let mut found = Vec::from_iter(
            objects
                .iter()
                .filter(|(_, object)| wanted(&object.identity)),
        );
        found.sort_by_key(|(target, _)| *target == last);
        Ok(found
            .into_iter()
            .map(|(_, object)| object.clone())
            .collect())
    }

    fn relevant(&self, policy_files: &PolicyFiles) -> Result<&RelevantFiles<'t>, Diagnostic> {
        let relevant = self.files.get_or_init(|| {
            let mut files = self.files_where(|path| path.contains(POLICY_FOLDER));
            let is_policy = |object: &_| is_a(object, POLICY);
            let mut policies = policy_files.find(&is_policy);
            policies.extend(read(&files)?.into_iter().map(|(_, object)| object));
            if !policies.is_empty() {
                let kinds = policies
                    .iter()
                    .filter_map(|policy| ParamKind::of(&policy.value));
                let mut folders =
                    BTreeSet::from_iter(kinds.map(|it| format!("/{}", it.kind.to_lowercase())));
                folders.insert("/namespace/".into());
                files = self.files_where(|path| {
                    path.contains(POLICY_FOLDER)
                        || folders.iter().any(|folder| path.contains(folder))
                });
            }
            let contents = files.iter().map(|(rendered, file)| {
                (
                    &rendered.tree.target,
                    destination(rendered, file),
                    &file.packed.sha256,
                )
            });
            let digest = Digest::of_value(&Vec::from_iter(contents));
            Ok(RelevantFiles { files, digest })
        });
        relevant.as_ref().map_err(Clone::clone)
    }

    fn files_where(&self, test: impl Fn(&str) -> bool) -> Vec<(&'t RenderedTree, &'t TreeFile)> {
        let mut found = Vec::new();
        for &rendered in &self.trees {
            for file in &rendered.tree.files {
                let has_object = file.packed.body < file.packed.range.end;
                if has_object && test(&file.path) && !is_in_catalog(&file.path) {
                    found.push((rendered, file));
                }
            }
        }
        found
    }
}

fn destination<'t>(rendered: &'t RenderedTree, file: &TreeFile) -> &'t str {
    rendered
        .tree
        .releases
        .get(file.pack)
        .map_or("", |release| &release.destination)
}

fn read<'t>(
    files: &[(&'t RenderedTree, &'t TreeFile)],
) -> Result<Vec<(&'t str, Supplied)>, Diagnostic> {
    let mut objects = Vec::new();
    for &(rendered, file) in files {
        for (identity, value) in objects_in(&file.path, rendered.bytes(file)?)? {
            let destination = destination(rendered, file).into();
            objects.push((
                &*rendered.tree.target,
                Supplied {
                    identity,
                    destination,
                    value,
                },
            ));
        }
    }
    Ok(objects)
}
