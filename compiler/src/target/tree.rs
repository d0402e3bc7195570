//! The tree of a target as a value, and the queries that recall or compute it.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostics, Outcome, distinct};
use serde::{Deserialize, Serialize};

use super::assemble::assemble;
use super::{CatalogName, GeneratedObject};
use crate::db::world::{EarlierName, Layer};
use crate::db::{Db, Pack, ResultStore, Scope, ScopeKey, Standing, Stored, Traced};
use crate::project::control::Published;
use crate::project::values::ValuesPattern;
use crate::release::chart::baseline;
use crate::release::{Packed, ReleaseFile};

/// Every file that a target renders to. It is stored in the cache, and holds the files' bytes only as packs.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub target: String,
    pub cluster: String,
    pub published: Published,
    /// The files in path order.
    pub files: Vec<TreeFile>,
    /// One pack for each Release, in their order, and last that of the Namespaces and the catalog.
    pub packs: Vec<Pack>,
    pub releases: Vec<TreeRelease>,
    /// The names of the Applications and AppProjects, sorted.
    pub catalog: Vec<CatalogName>,
    /// The project's files that it was made from, as the index records them.
    pub inputs: BTreeMap<String, Sha256>,
    /// The objects that hold values which a chart generated, in path order.
    pub generated: Vec<GeneratedObject>,
    pub helm_renders: usize,
    pub warnings: Diagnostics,
}

/// One file of a tree, which holds one object.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeFile {
    /// The path below the target's prefix.
    pub path: String,
    /// The position of its pack among the tree's.
    pub pack: usize,
    pub packed: Packed,
}

/// One Release of a tree, with the folder that holds its objects.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeRelease {
    pub name: String,
    /// The namespace of those of its objects that name none.
    pub destination: String,
    pub entry: ReleaseFile,
    pub folder: String,
    /// The templated paths of its optional values files.
    pub values_patterns: Vec<ValuesPattern>,
}

impl Tree {
    pub fn file(&self, path: &str) -> Option<&TreeFile> {
        self.files
            .binary_search_by(|file| file.path.as_str().cmp(path))
            .ok()
            .map(|at| &self.files[at])
    }
}

impl Stored for Tree {
    const LAYER: Layer = Layer::Tree;

    fn releases(&self) -> usize {
        self.releases.len()
    }

    fn helm_renders(&self) -> usize {
        self.helm_renders
    }

    fn packs(&self) -> &[Pack] {
        &self.packs
    }

    fn meet_baseline(
        &mut self,
        db: &dyn Db,
        scope: &Scope,
        asked: &[Arc<EarlierName>],
    ) -> Standing {
        let standing = baseline::standing(db, scope, asked, |wanted, found| {
            let own = self
                .files
                .iter()
                .filter(|file| baseline::may_hold(&file.path, wanted));
            found.include(&Vec::from_iter(own.map(|file| file.packed.sha256)))
        });
        if let Standing::Written = standing {
            for object in &mut self.generated {
                object.values.mark_kept();
            }
        }
        standing
    }
}

pub(crate) type TracedTree = Traced<Outcome<Arc<Tree>>>;

/// Returns where the trees of a target are stored.
pub(crate) fn store(scope: Scope) -> ResultStore {
    let subject = scope.target.as_deref().unwrap_or_default().into();
    ResultStore::new(subject, scope.clone(), &(Layer::Tree, &scope.target))
}

/// Returns the stored tree of a target, if all of its facts still hold.
#[salsa::tracked(lru = 1024)]
pub(crate) fn recall_tree<'db>(db: &'db dyn Db, key: ScopeKey<'db>) -> Option<TracedTree> {
    let scope = key.scope(db).clone();
    store(scope).recall(db)
}

/// Assembles the tree of a target, and stores it.
#[salsa::tracked(lru = 1024)]
pub(crate) fn compute_tree<'db>(db: &'db dyn Db, key: ScopeKey<'db>) -> TracedTree {
    let scope = key.scope(db).clone();
    store(scope).compute(db, &(), |tracer, ()| assemble(tracer).map_err(distinct))
}
