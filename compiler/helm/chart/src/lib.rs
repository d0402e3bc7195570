//! Renders charts as `helm template` of Helm 4.2 does, from files in memory.
//!
//! A [`Chart`] is loaded once and rendered any number of times, from any thread. A render gives
//! Helm's objects, fails where Helm fails, or answers [`ErrorKind::Unsupported`]; it never guesses.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

mod archive;
mod capabilities;
pub mod compare;
mod files;
mod glob;
mod ignore;
mod load;
mod metadata;
mod output;
mod plan;
mod render;
mod schema;
mod validate;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use archive::{UnpackError, packaged_file, unpack, unpack_download};
pub use capabilities::HelmBuild;
pub use ignore::IgnoreRules;
pub use load::{Chart, without_ignored};
pub use nyl_go_template::{Error, ErrorKind, Frame};
pub use nyl_helm_functions::{Origin, Site, semver};
pub use output::{Manifest, ManifestPool, Object};
pub use render::{ChartRequest, Influence, Rendered, generated, usage};
pub use schema::{SchemaLoader, SchemaReference};
pub use validate::may_refer_elsewhere;
pub use values::{lay_over, read_values};

/// The release of Helm whose behaviour this is.
pub const HELM_VERSION: &str = "4.2";

/// The files of a chart, by their paths below its folder.
pub type Files = BTreeMap<String, Arc<[u8]>>;
