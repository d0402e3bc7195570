//! Every effect: files, processes, Git and the network. It has no terminal.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

pub mod cache;
pub mod cluster;
pub mod driver;
pub mod exec;
pub mod explain;
pub mod git;
mod helm;
pub mod output;
pub mod process;
pub mod project;
pub mod publication;
mod renderer;
pub mod review;
pub mod run;
pub mod scaffold;
mod secrets;
pub mod sources;
pub mod state;
pub mod statistics;
pub mod surroundings;
pub mod upkeep;
pub mod vendor;
pub mod watch;

pub use project::Project;
pub use renderer::{Renderer, Setup, Targets};
