//! A live cluster: capturing its API, and comparing and applying a Release whose revisions it stores.

mod adoption;
mod apply;
mod capabilities;
pub mod capture;
mod connection;
mod desired;
mod diff;
mod discovery;
mod fields;
mod generated;
mod hook;
mod kubeconfig;
mod object;
mod prune;
mod release;
mod request;
mod revision;
mod rollout;
mod trust;

pub use apply::ApplyReport;
pub use capabilities::complete_capabilities;
pub use connection::Connection;
pub use desired::{DesiredRelease, Tracking};
pub use diff::Comparison;
pub use discovery::ServedKind;
pub use object::{ObjectAction, ObjectChange, ObjectKey};
pub use release::Removal;
pub use request::RequestFailure;
pub use revision::{ReleaseName, Revision, RevisionStatus};
pub use rollout::Rollout;
pub use trust::{Purpose, connect, connect_to_target};
