//! A Release's bundle as a value, and the queries that recall or compute it.

use std::sync::Arc;

use nyl_cache::{Digest, Sha256};
use nyl_diagnostic::{Diagnostics, Outcome};
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use super::chart::{GeneratedValues, baseline};
use super::expand::expand;
use super::pack::pack;
use super::transform::transform;
use super::{DeniedApis, Identity, Packed, Release, folder, read_manifests};
use crate::db::place::Place;
use crate::db::world::{EarlierName, Layer};
use crate::db::{Db, Fact, Pack, ResultStore, Scope, Standing, Stored, Traced, Tracer, answer};
use crate::project::values::ValuesPattern;

/// A file to render as a Release.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReleaseFile {
    pub file: Place,
    /// The root of the project whose settings, charts and Components it uses.
    pub home: Place,
    /// The group under whose name a target binds its inputs.
    pub group: Option<Arc<str>>,
}

/// Everything that one Release renders to. It is stored in the cache, and targets that agree on its facts share it.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bundle {
    /// The Release with its document's number, or `None` if the file has none or a template switched it off.
    pub release: Option<(Release, usize)>,
    /// The objects in the order of the source, with any repeats.
    pub objects: Vec<Object>,
    /// The bytes of the objects' files.
    pub pack: Option<Pack>,
    /// The group and kind of each cluster-scoped CRD among the objects.
    pub cluster_scoped_kinds: Vec<(String, String)>,
    /// The API versions and kinds that the CRDs among the objects define.
    pub defined_apis: Vec<String>,
    pub denied_apis: Vec<DeniedApis>,
    /// The Release's own files, its patches, and those that its inputs came from.
    pub files: Vec<(Place, Sha256)>,
    /// Every file of the project that it was made from, such as those of a kustomization.
    pub used_files: Vec<Arc<str>>,
    /// Its values files, and the files that its templates include or read. An optional one may not be there.
    pub data_files: Vec<Place>,
    /// The templated paths of its optional values files.
    pub values_patterns: Vec<ValuesPattern>,
    pub helm_renders: usize,
    pub warnings: Diagnostics,
    /// The warnings for a command that renders this Release alone, and so has no tree to keep generated values in.
    pub unkept_warnings: Diagnostics,
}

/// What the checks over a whole target need to know of an object. Its bytes are in the bundle's pack.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Object {
    pub identity: Identity,
    pub packed: Packed,
    /// Which of the Release's documents it is, or grew from.
    pub document: usize,
    /// Whether a generator yielded it.
    pub generated: bool,
    /// The chart template that printed it.
    pub template: Option<String>,
    /// The file of a kustomization that holds or generates it.
    pub held_in: Option<String>,
    /// The patches that were applied to it.
    pub patches: Vec<Arc<str>>,
    /// A Namespace's comments and value, to which the tree adds its group's policy.
    pub namespace: Option<Box<(String, Value)>>,
    /// The values in it that a chart generated.
    pub values: Option<Box<GeneratedValues>>,
}

impl Stored for Bundle {
    const LAYER: Layer = Layer::Release;

    fn releases(&self) -> usize {
        1
    }

    fn helm_renders(&self) -> usize {
        self.helm_renders
    }

    fn packs(&self) -> &[Pack] {
        self.pack.as_slice()
    }

    fn meet_baseline(
        &mut self,
        db: &dyn Db,
        scope: &Scope,
        asked: &[Arc<EarlierName>],
    ) -> Standing {
        let standing = baseline::standing(db, scope, asked, |wanted, found| {
            let own = self.objects.iter().filter(|Object { identity, .. }| {
                let is_there = identity
                    .namespace
                    .as_ref()
                    .is_none_or(|it| *it == wanted.namespace);
                identity.kind == wanted.kind && wanted.admits(&identity.name) && is_there
            });
            found.include(&Vec::from_iter(own.map(|object| object.packed.sha256)))
        });
        if let Standing::Written = standing {
            for values in self
                .objects
                .iter_mut()
                .flat_map(|object| &mut object.values)
            {
                values.mark_kept();
            }
        }
        standing
    }
}

pub(crate) type TracedBundle = Traced<Outcome<Arc<Bundle>>>;

/// Returns where the bundles of a Release are stored.
pub(crate) fn store(db: &dyn Db, scope: Scope, entry: &ReleaseFile) -> ResultStore {
    let store = ResultStore::new(entry.file.to_string(), scope, &(Layer::Release, entry));
    let Some(target) = &store.scope.target else {
        return store;
    };
    let capabilities = answer(db, &store.scope, &Fact::Capabilities);
    ResultStore {
        by_capabilities: Some(Digest::of_value(&(store.shared, capabilities))),
        own: Some(Digest::of_value(&(store.shared, "target", target))),
        ..store
    }
}

/// Returns the stored bundle of a Release, if all of its facts still hold.
#[salsa::tracked(lru = 65536)]
pub(super) fn recall_bundle(db: &dyn Db, scope: Scope, entry: ReleaseFile) -> Option<TracedBundle> {
    store(db, scope, &entry).recall(db)
}

#[salsa::tracked(lru = 65536)]
fn compute_bundle(db: &dyn Db, scope: Scope, entry: ReleaseFile) -> TracedBundle {
    store(db, scope, &entry).compute(db, &entry, build)
}

/// Returns the bundle of a Release: the stored one if it still holds, and otherwise a new one.
pub(crate) fn bundle<'db>(
    db: &'db dyn Db,
    scope: &Scope,
    entry: &ReleaseFile,
) -> &'db TracedBundle {
    match recall_bundle(db, scope.clone(), entry.clone()) {
        Some(stored) => stored,
        None => compute_bundle(db, scope.clone(), entry.clone()),
    }
}

/// Takes a Release through its stages.
fn build(tracer: &mut Tracer<'_>, entry: &ReleaseFile) -> Outcome<Bundle> {
    if entry.group.is_none()
        && let Some(restrictor) = tracer.expansion().kustomization
    {
        return folder::bundle(tracer, entry, restrictor);
    }
    let manifests = tracer.take(|db, scope| read_manifests(db, scope.clone(), entry.clone()));
    let manifests = manifests.as_ref().map_err(Clone::clone)?;
    let mut expanded = expand(tracer, entry, manifests)?;
    transform(tracer, entry, manifests, &mut expanded)?;
    Ok(pack(tracer, manifests, expanded))
}
