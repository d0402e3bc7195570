//! Every effect: files, processes, Git and the network. It has no terminal.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

pub mod git;
