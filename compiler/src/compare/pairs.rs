//! Pairs the objects of two trees by what a cluster knows them by. Files, comments and formatting have no part in it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Value;
use rayon::prelude::*;
use serde::Serialize;

use super::by_path;
use super::view::{Application, TreeView, is_in_catalog};
use crate::nyl_0_5_9;
use crate::project::document::text_at;
use crate::release::Identity;
use crate::target::{CATALOG, Scopes, stem};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Removed,
    Added,
    Changed,
    /// The object goes to another Application, with or without a change.
    Moved,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Removed => "removed",
            Self::Added => "added",
            Self::Changed => "changed",
            Self::Moved => "moved",
        }
    }
}

/// An object of one of the two trees.
#[derive(Clone, Debug)]
pub struct HeldObject {
    /// Its file, below the prefix.
    pub path: String,
    pub application: Option<Arc<Application>>,
    pub identity: Identity,
    /// The namespace that it ends up in, whether or not it names one.
    pub namespace: Option<String>,
    pub value: Value,
}

impl HeldObject {
    /// Returns the name of the Application that deploys it. The catalog is one place, whatever its Application is
    /// called, and has no name here.
    pub fn home(&self) -> Option<&str> {
        let application = self
            .application
            .as_ref()
            .filter(|_| !is_in_catalog(&self.path));
        application.map(|application| &*application.name)
    }

    /// Returns the folder of the Application that deploys it.
    pub fn folder(&self) -> &str {
        match &self.application {
            _ if is_in_catalog(&self.path) => CATALOG,
            Some(application) => &application.folder,
            None => self.path.rsplit_once('/').map_or("", |(folder, _)| folder),
        }
    }

    /// Returns the file that holds it, or that would hold it alone where Nyl 0.5.9 has put it with others.
    pub fn own_path(&self) -> String {
        match nyl_0_5_9::folder_of_combined_file(&self.path)
            .filter(|folder| *folder == self.folder())
        {
            Some(folder) => format!(
                "{folder}/{}.yaml",
                stem(&self.identity, self.identity.namespace.as_deref())
            ),
            None => self.path.clone(),
        }
    }

    /// Returns `KIND/NAMESPACE/NAME`, or `KIND/NAME` for an object without a namespace.
    pub fn subject(&self) -> String {
        let Identity { kind, name, .. } = &self.identity;
        match &self.namespace {
            Some(namespace) => format!("{kind}/{namespace}/{name}"),
            None => format!("{kind}/{name}"),
        }
    }
}

/// One object that is not deployed in the same way before and after.
#[derive(Clone, Debug)]
pub enum ObjectPair {
    Removed(HeldObject),
    Added(HeldObject),
    Both {
        before: HeldObject,
        after: HeldObject,
    },
}

impl ObjectPair {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Removed(_) => Verb::Removed,
            Self::Added(_) => Verb::Added,
            Self::Both { before, after } if before.home() == after.home() => Verb::Changed,
            Self::Both { .. } => Verb::Moved,
        }
    }

    /// Returns the object before and after.
    pub fn sides(&self) -> [Option<&HeldObject>; 2] {
        match self {
            Self::Removed(before) => [Some(before), None],
            Self::Added(after) => [None, Some(after)],
            Self::Both { before, after } => [Some(before), Some(after)],
        }
    }

    /// Whether an AppProject only gains the finalizer and the sync wave that Nyl 0.5.9 leaves out. That deploys nothing.
    fn only_orders_a_project(&self) -> bool {
        let Self::Both { before, after } = self else {
            return false;
        };
        before.identity.kind == "AppProject"
            && is_in_catalog(&before.path)
            && nyl_0_5_9::project_ordered_like(&before.value, &after.value) == after.value
    }

    /// Returns the object as it will be, or as it was if it is removed.
    pub fn latest(&self) -> &HeldObject {
        match self {
            Self::Removed(object) | Self::Added(object) | Self::Both { after: object, .. } => {
                object
            }
        }
    }
}

/// Two trees, and every object that differs between them. The default compares two empty trees.
#[derive(Default)]
pub struct Comparison<'t> {
    pub before: TreeView<'t>,
    pub after: TreeView<'t>,
    /// In the order of their folder, and then of kind, namespace and name.
    pub pairs: Vec<ObjectPair>,
}

impl<'t> Comparison<'t> {
    /// Compares two trees on all cores, so no query may call it. `cluster_scoped` has the kinds that the Cluster lists
    /// as having no namespace.
    pub fn new(
        before: TreeView<'t>,
        after: TreeView<'t>,
        cluster_scoped: &[String],
    ) -> Result<Self, Diagnostic> {
        let mut held = [unsettled(&before, &after)?, unsettled(&after, &before)?];
        let defined = defined_without_namespace(&after, &held)?;
        let scopes = Scopes::new(&defined, cluster_scoped);
        for object in held.iter_mut().flatten() {
            let destination = object
                .application
                .as_ref()
                .map_or("", |application| &application.destination);
            let namespace = scopes.namespace_of(&object.identity, destination);
            object.namespace = namespace
                .filter(|namespace| !namespace.is_empty())
                .map(String::from);
        }
        let mut pairs = paired(held);
        pairs.sort_by(|a, b| a.latest().folder().cmp(b.latest().folder()));
        Ok(Self {
            before,
            after,
            pairs,
        })
    }

    /// Returns a warning that lists what taking over a tree of Nyl 0.5.9 changes, or `None` if it changes nothing.
    pub fn takeover_notice(&self, target: &str) -> Option<Diagnostic> {
        let message =
            format!("taking over the tree of `{target}` from Nyl 0.5.9 changes these objects");
        let mut notice = Diagnostic::warning(codes::TREE_TAKEOVER, message);
        for pair in self
            .pairs
            .iter()
            .filter(|pair| !pair.only_orders_a_project())
        {
            let object = pair.latest();
            notice = notice.note(format!(
                "{} {} in {}",
                pair.verb().word(),
                object.identity,
                object.folder()
            ));
        }
        (!notice.notes.is_empty()).then_some(notice)
    }
}

/// Returns the objects of every file that `other` does not deploy in just the same way. The rest are never read.
fn unsettled(side: &TreeView<'_>, other: &TreeView<'_>) -> Result<Vec<HeldObject>, Diagnostic> {
    let deployed_by = |view: &TreeView<'_>, path: &str| view.application_of(path).cloned();
    let is_all_alike = side.has_homes_of(other);
    let is_alike = |path: &str| {
        let [ours, theirs] =
            [side, other].map(|view| view.application_of(path).map(|it| it.home()));
        ours == theirs
    };
    let mut paths = Vec::new();
    for (path, [ours, theirs]) in by_path(side.digests(), other.digests()) {
        if ours.is_some() && !(ours == theirs && (is_all_alike || is_alike(path))) {
            paths.push(path);
        }
    }
    let read = paths.into_par_iter().map(|path| {
        let hold = |(identity, value)| HeldObject {
            path: path.into(),
            application: deployed_by(side, path),
            identity,
            namespace: None,
            value,
        };
        Ok(side.objects(path)?.into_iter().map(hold).collect())
    });
    let files: Vec<Vec<_>> = read.collect::<Result<_, Diagnostic>>()?;
    Ok(files.into_iter().flatten().collect())
}

/// Returns the groups and kinds that CRDs make cluster-scoped. Only the CRDs are read that changed, or that are
/// of the API group of an object that did.
fn defined_without_namespace(
    after: &TreeView<'_>,
    held: &[Vec<HeldObject>; 2],
) -> Result<Vec<(String, String)>, Diagnostic> {
    let groups: HashSet<_> = held
        .iter()
        .flatten()
        .map(|held| held.identity.group())
        .collect();
    let unchanged = after.crds_of(&groups)?;
    let unchanged = unchanged.iter().map(|(identity, value)| (identity, value));
    let changed = held
        .iter()
        .flatten()
        .map(|held| (&held.identity, &held.value));

    let mut kinds = Vec::new();
    for (identity, value) in unchanged.chain(changed) {
        if identity.is_crd() && value["spec"]["scope"] == "Cluster" {
            kinds.push((
                text_at(value, &["spec", "group"]).into(),
                text_at(value, &["spec", "names", "kind"]).into(),
            ));
        }
    }
    Ok(kinds)
}

/// What makes two objects the same one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ObjectKey {
    kind: String,
    group: String,
    namespace: Option<String>,
    name: String,
    /// The catalog may go to another cluster.
    is_in_catalog: bool,
    /// An object that the API server names is known only within its Application.
    home_if_unnamed: Option<String>,
}

impl ObjectKey {
    fn of(object: &HeldObject) -> Self {
        let identity = &object.identity;
        Self {
            kind: identity.kind.clone(),
            group: identity.group().into(),
            namespace: object.namespace.clone(),
            name: identity.name.clone(),
            is_in_catalog: is_in_catalog(&object.path),
            home_if_unnamed: object
                .home()
                .filter(|_| identity.generated)
                .map(String::from),
        }
    }
}

fn paired(held: [Vec<HeldObject>; 2]) -> Vec<ObjectPair> {
    let mut alike: BTreeMap<ObjectKey, [Vec<HeldObject>; 2]> = BTreeMap::new();
    for (side, objects) in held.into_iter().enumerate() {
        for object in objects {
            alike.entry(ObjectKey::of(&object)).or_default()[side].push(object);
        }
    }
    let mut pairs = Vec::new();
    for [mut before, mut after] in alike.into_values() {
        before.retain(|old| {
            let same = after
                .iter()
                .position(|new| new.home() == old.home() && new.value == old.value);
            same.map(|at| after.remove(at)).is_none()
        });
        let mut after = after.into_iter();
        for before in before {
            pairs.push(match after.next() {
                Some(after) => ObjectPair::Both { before, after },
                None => ObjectPair::Removed(before),
            });
        }
        pairs.extend(after.map(ObjectPair::Added));
    }
    pairs
}
