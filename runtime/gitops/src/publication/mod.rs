//! Publishing targets: which render may be published, and one commit for each branch.

mod hidden_changes;
mod judgement;
mod reverts;
mod targets;

pub use crate::branch::{
    Branch, Branches, Description, Draft, Freshness, Permission, Publication, State,
};
pub use targets::{DirtyPolicy, Publications, PublishRequest};
