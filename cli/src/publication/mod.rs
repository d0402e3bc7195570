//! The commands that review a tree and publish it.

pub mod diff;
pub mod publish;
mod report;
