//! The query database: a project goes in, values come out. It writes nothing, starts no process and has no network or
//! clock; everything it learns comes through [`World`].
//!
//! This crate is internal to `nyl` and offers no API to other programs.

pub mod diagnostic;
pub mod source;
pub mod world;

pub use diagnostic::{Diagnostic, Diagnostics, codes};
pub use world::World;
