//! A target's tree: the checks that span Releases, the catalog, and the place of each file. This stage reads the
//! summaries in the bundles and never their bytes.

mod argocd;
mod assemble;
mod generated;
mod groups;
mod index;
mod layout;
mod members;
mod namespaces;
mod ownership;
mod rendered;
mod scopes;
mod tree;
mod unread_values;

pub use argocd::CatalogName;
pub(crate) use argocd::{clashes, foreseen};
pub use generated::GeneratedObject;
pub(crate) use groups::{Reach, candidate, entry_for, find_groups};
pub use index::{INDEX, Index, IndexOwner, IndexPublication, SourceState};
pub(crate) use layout::{segment, stem};
pub use namespaces::BUILT_IN_NAMESPACES;
pub(crate) use ownership::{Placed, distinct_objects};
pub use rendered::{RenderedFile, RenderedTree};
pub use scopes::Scopes;
pub(crate) use tree::{TracedTree, compute_tree, recall_tree, store};
pub use tree::{Tree, TreeFile, TreeRelease};
pub(crate) use unread_values::{Rendering, unread_values};

pub use crate::project::control::default_source_folder;

/// The folder of a tree that holds its Applications and AppProjects.
pub const CATALOG: &str = "_nyl/catalog";
/// The folder of a tree that holds the Namespaces with an Application of their own.
pub const NAMESPACES: &str = "_nyl/namespaces";
