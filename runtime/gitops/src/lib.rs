//! The effects around the compiler: fetching sources, writing, publishing and reviewing trees, and live clusters.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

mod baseline;
pub mod branch;
pub mod cache;
pub mod cluster;
pub mod explain;
mod hazards;
mod helm;
mod images;
pub mod inventory;
pub mod mask;
mod nyl_0_5_9;
pub mod output;
mod ownership;
pub mod project;
pub mod publication;
mod quotes;
mod renderer;
pub mod review;
mod secrets;
mod setup;
pub mod single_file;
pub mod source_locks;
pub mod sources;
pub mod statistics;
pub mod system_world;
pub mod vendor;
pub mod watch;

pub use project::Project;
pub use renderer::Renderer;
pub use setup::{Observer, Purpose, Setup, Targets};
