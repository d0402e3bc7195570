//! Connects `nyl-kustomize` to the database. `host` answers its questions through a tracer and makes each layer a
//! query, `charts` renders its `helmCharts`, `files` finds its files, `places` finds a key in them, and `problems` turns
//! its errors into diagnostics.

mod charts;
mod files;
mod host;
mod places;
mod problems;

pub(super) use charts::ReleaseCharts;
pub(super) use files::{file_at, file_of, location_of};
pub(super) use host::build;
pub(super) use problems::{MAX_LOCATED, diagnose, error_code, warning_code};
