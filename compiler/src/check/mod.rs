//! The checks that every command runs over what it has rendered: schemas, policies, the hazards of a publication,
//! and what the user has accepted.

mod acceptance;
mod delivery;
pub mod hazards;
mod policies;
pub mod schemas;
pub(crate) mod stage;
pub(crate) mod updates;
mod verdicts;

pub use acceptance::{Acceptances, entry_for, refusal};
pub use policies::RenderedPolicies;
