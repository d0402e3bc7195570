//! What the compiler hands out: results whose bytes are loaded from the cache when they are first wanted.

use std::ops::Range;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};

use crate::db::source::SourceRequest;
use crate::db::world::World;
use crate::db::{Fact, Pack, Trace};
use crate::release::{Bundle, Object, ReleaseFile};
use crate::target::{Tree, TreeFile};

/// A tree with its trace, and with the world from which its bytes are loaded. It can outlive the compiler that made it.
#[derive(Clone)]
pub struct RenderedTree {
    pub tree: Arc<Tree>,
    pub trace: Trace,
    pub(crate) world: Arc<dyn World>,
}

impl RenderedTree {
    /// Returns the bytes of a file. It fails with [`codes::CACHE_DAMAGED`], after which a compiler that verifies packs
    /// renders what was lost.
    pub fn bytes(&self, file: &TreeFile) -> Result<&[u8], Diagnostic> {
        unpack(
            &*self.world,
            self.tree.packs.get(file.pack),
            file.packed.range.clone(),
            &file.path,
        )
    }

    /// Returns the remote sources that the tree was made from.
    pub fn sources(&self) -> impl Iterator<Item = &SourceRequest> {
        self.trace.iter().filter_map(|(fact, _)| {
            if let Fact::Source(request) = fact {
                Some(&**request)
            } else {
                None
            }
        })
    }
}

/// One file, rendered on its own.
#[derive(Clone)]
pub struct RenderedFile {
    pub entry: ReleaseFile,
    pub bundle: Arc<Bundle>,
    /// What the bundle was made from.
    pub trace: Trace,
    /// The positions of the objects that no later one replaces.
    pub(crate) kept: Vec<usize>,
    pub(crate) world: Arc<dyn World>,
}

impl RenderedFile {
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.kept.iter().map(|at| &self.bundle.objects[*at])
    }

    /// Returns an object's YAML without its provenance comments. It fails as [`RenderedTree::bytes`] does.
    pub fn bytes(&self, object: &Object) -> Result<&[u8], Diagnostic> {
        unpack(
            &*self.world,
            self.bundle.pack.as_ref(),
            object.packed.body..object.packed.range.end,
            &object.identity,
        )
    }

    /// Returns the provenance comments that an object has in a tree.
    pub fn comments(&self, object: &Object) -> Result<&[u8], Diagnostic> {
        let range = object.packed.range.start..object.packed.body;
        unpack(
            &*self.world,
            self.bundle.pack.as_ref(),
            range,
            &object.identity,
        )
    }
}

fn unpack<'p>(
    world: &dyn World,
    pack: Option<&'p Pack>,
    range: Range<usize>,
    name: &dyn std::fmt::Display,
) -> Result<&'p [u8], Diagnostic> {
    let bytes = pack.and_then(|pack| pack.get(world, range));
    bytes.ok_or_else(|| {
        Diagnostic::error(codes::CACHE_DAMAGED, format!("the cache has lost {name}"))
    })
}
