//! Every effect: files, processes, Git and the network. It has no terminal.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

pub mod cache;
pub mod cluster;
pub mod driver;
pub mod exec;
pub mod git;
mod helm;
pub mod output;
pub mod process;
pub mod project;
pub mod publication;
mod renderer;
pub mod review;
pub mod run;
mod secrets;
pub mod sources;
pub mod state;
pub mod statistics;
pub mod surroundings;
pub mod vendor;

pub use project::Project;
pub use renderer::{Renderer, Setup, Targets};
