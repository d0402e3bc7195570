//! Turns the files of one Release into its bundle of objects. A bundle knows nothing of its group's policy or of other
//! Releases; whatever does belongs to the tree.
//!
//! The stages are: `manifests` renders the Release's templates, `expand` replaces each `generator` by what it yields,
//! `transform` changes the objects, and `pack` writes their bytes.

mod bundle;
pub mod chart;
mod chart_values;
mod checksum;
mod denied_apis;
mod expand;
mod folder;
mod generated_fields;
mod generator;
pub(crate) mod history;
mod hook;
mod includes;
mod inputs;
mod kustomize;
mod lineage;
mod lookahead;
mod manifests;
mod object;
mod pack;
mod patches;
pub(crate) mod provenance;
mod skip_marker;
mod spans;
mod spec;
mod transform;
pub mod upgrades;
pub mod used_charts;
pub(crate) mod value_setters;

pub use bundle::{Bundle, Object, ReleaseFile};
pub(crate) use bundle::{bundle, store};
pub use denied_apis::DeniedApis;
pub(crate) use denied_apis::WrongDenial;
pub(crate) use denied_apis::misled_charts;
pub use generator::component::Component;
pub use generator::helm_chart::{ChartReference, HelmChart, Hooks};
pub use generator::kustomization::Kustomization;
pub use generator::remote_manifest::RemoteManifest;
pub use generator::{Generator, GeneratorMetadata};
pub(crate) use hook::is_hook;
pub use hook::{Hook, may_replace};
pub use includes::Include;
pub use inputs::{Input, InputType};
pub(crate) use inputs::{bindings, declared as declared_inputs, published_file};
pub(crate) use lookahead::{Forecast, forecast, prepare};
pub(crate) use manifests::{Manifests, declared_release, read_manifests, role};
pub use nyl_kustomize::KUSTOMIZATION_FILES;
pub use object::{Identity, kind_matches};
pub use pack::Packed;
pub(crate) use pack::append_to_pack;
pub use provenance::generated_secrets_in;
pub(crate) use provenance::{provenance, source_comments};
pub use spec::*;

pub use crate::project::control::{Binding, FromFile, FromGit, FromUnit};

/// The prefix of the annotations that nyl reads and writes on objects.
const ANNOTATION_PREFIX: &str = "nyl.niklasrosenstein.github.com";
