//! Publication branches: reading what they hold, and moving them by compare-and-swap. There is never a checkout.
//!
//! [`Branches`] knows each branch's [`Head`], a [`Prefix`] is one target's part of a head, and a [`Draft`] is the next
//! commit. Only files that an index owns are ever replaced or removed.

mod branches;
mod deletion;
mod draft;
mod known;
mod message;
mod prefix;
mod push;
#[cfg(test)]
mod tests;
mod trees;

pub use branches::{Branch, Branches, Freshness, Head};
pub use draft::{Draft, Permission, Written};
pub use message::Description;
pub use prefix::Prefix;
pub use push::{Publication, State};
