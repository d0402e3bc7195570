//! What the stage hands to its checks.

use std::sync::Arc;

use super::policies::ClusterTrees;
use super::schemas::{Batch, QuoteMask};
use crate::db::Scope;
use crate::release::ReleaseFile;

/// The objects that go to one Cluster, while they are checked.
pub(super) struct Delivery<'d, 't> {
    pub scope: Scope,
    pub cluster: Option<Arc<str>>,
    pub batches: Vec<Batch<'d>>,
    /// For each batch, the Releases in which its objects may have been written.
    pub authors: Vec<Vec<&'d ReleaseFile>>,
    /// The trees of this run that go to the Cluster, if another target's is among them.
    pub neighbours: Option<&'d ClusterTrees<'t>>,
    pub mask: QuoteMask<'d>,
    /// Returns the file of an object, from its batch and its place there.
    pub path: &'d (dyn Fn(usize, usize) -> Option<String> + Sync),
}
