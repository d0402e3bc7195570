//! How the objects of two trees differ, whatever files hold them. Reviews, hazards, a watch's updates and takeovers all
//! read this one comparison, so they cannot disagree.

mod pairs;
mod paths;
mod view;

pub use pairs::{Comparison, HeldObject, ObjectPair, Verb};
pub use paths::by_path;
pub use view::{Application, StoredTree, TreeView, is_in_catalog, objects_in};
