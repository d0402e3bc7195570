//! All that a build needs from outside.

use std::sync::Arc;

use crate::{ChartCall, ChartSource, Layer, LayerRequest, Location, Result};

/// What is at a location, and where that is once all links are resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Found {
    pub location: Location,
    pub is_folder: bool,
}

/// What a remote file is expected to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Objects,
    /// A patch, values, or the data of a generator.
    Other,
}

/// The files, remote sources and charts of a build. A host that fails returns [`crate::ErrorKind::Host`].
pub trait Host {
    /// Looks at `path` from `folder`, and returns `None` if nothing is there. `..` is resolved by
    /// its spelling first, and links after that. The host refuses what leaves its repository.
    fn find(&mut self, folder: &Location, path: &str) -> Result<Option<Found>>;

    /// Returns the bytes of a file that [`Self::find`] has found.
    fn read(&mut self, file: &Location) -> Result<Arc<[u8]>>;

    fn download(&mut self, url: &str, content: Content) -> Result<Arc<[u8]>>;

    /// Returns what [`crate::build_layer`] makes of a request. That depends only on the request
    /// and on the host's answers, so it can be remembered.
    fn layer(&mut self, request: &LayerRequest) -> Result<Arc<Layer>>;

    /// Returns a chart's own `values.yaml`, which is empty if it has none.
    fn chart_values(&mut self, chart: &ChartSource) -> Result<Arc<[u8]>>;

    /// Returns what `helm template` prints.
    fn render_chart(&mut self, call: &ChartCall) -> Result<Arc<str>>;

    /// Returns whether each object is to list its [`crate::Revision`]s, which makes a build slow.
    fn keeps_revisions(&self) -> bool {
        false
    }
}
