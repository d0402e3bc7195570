//! Holds rendered objects to the schemas of their Cluster, without asking it. Nothing here runs unless a command asks,
//! and no render depends on it.

mod api;
pub mod capture;
mod contract;
mod defaults;
mod examine;
mod finding;
mod fit;
mod immutable;
mod policy_syntax;
mod report;
mod rules;
mod schema;
mod served;
mod stored;
mod syntax;
mod updates;

pub use api::Api;
pub(super) use contract::{ClusterKey, Contract, Schemas, of_cluster};
pub(super) use examine::{Batch, Examination, Examined, keep, key, misfits, recall};
pub use finding::{Finding, Quote, QuoteMask};
pub(super) use finding::{Judge, Remarks, Unchecked, field_name, one_line};
pub use report::{CheckRequest, Counts, Item, Report, Verdict};
pub use served::assumed_kubernetes;
pub(super) use stored::StoredObject;
pub(super) use updates::UpdateSchemas;

pub use super::updates::{RefusedUpdate, RefusedUpdates};
