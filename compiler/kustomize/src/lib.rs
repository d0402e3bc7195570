//! Builds kustomizations as `kustomize build` 5.8.1 does, or refuses them. Where Kustomize silently
//! ignores a patch or drops data, this does the same and adds a [`Warning`].
//!
//! [`build()`] checks the graph of folders, asks its [`Host`] for the root's [`Layer`], and finishes
//! it. The host answers with [`build_layer`], and may remember the answer, so that a base is built
//! once for all its overlays. [`amend()`] applies patches and images to objects from anywhere.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

mod amend;
mod build;
mod config;
mod defaults;
mod error;
mod field_spec;
mod fields;
mod hash;
mod limits;
mod location;
mod object;
mod objects;
mod order;
mod patch;
mod references;
mod remote;
mod replacement;
mod schema;
mod select;
mod shared;
mod transform;
mod vars;

pub use amend::{Amended, Amendment, Amendments, amend};
pub use build::{
    Built, BuiltObject, ChartCall, ChartSource, Content, Found, Host, KUSTOMIZATION_FILES, Layer,
    LayerRequest, LoadRestriction, build, build_edited, build_layer,
};
pub use error::{Error, ErrorKind, Position, Result, Site, Warning, WarningKind};
pub use location::{Location, Repository, is_local_repository};
pub use object::{Origin, Revision};
pub use patch::PatchOptions;
pub use select::Selector;
pub use transform::Image;
