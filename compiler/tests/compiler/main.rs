//! The compiler as a library, on a world in memory.
#![allow(clippy::unwrap_used, reason = "a test stops at the first surprise")]

mod argocd;
mod blame;
mod checksums;
mod defaults;
mod fleet;
mod generated;
mod includes;
mod kustomize;
mod memory;
mod misreading;
mod patches;
mod project;
mod queries;
mod random_edits;
mod remote_manifests;
mod scalars;
mod structure;
mod sync_policy;
mod template_files;
mod template_limits;
mod templates;
mod unread_values;
mod unused_values;
mod values_files;
