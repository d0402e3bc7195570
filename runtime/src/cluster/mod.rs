//! A live cluster.

mod connection;
mod discovery;

pub use connection::{Connection, Failure};
pub use discovery::Resource;
