//! Go's `text/template` as Helm configures it (`missingkey=zero`), with Go's values and `printf`.
//!
//! A [`Template`] is parsed once and shared between threads. A [`Machine`] runs templates over
//! values that live in one [`Heap`]: they are `Copy`, borrow their strings from the template or the
//! chart, and are freed together.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

mod builtin;
mod engine;
mod error;
mod limits;
pub mod number;
pub mod text;

pub use builtin::BUILTINS;
pub use engine::{
    CallSite, Element, Field, Function, Heap, IntKind, KeyId, KeySet, KeyWatch, Library, List,
    Machine, Map, Object, Param, Template, Type, Value, format, types,
};
pub use error::{Error, ErrorKind, Frame, Result};
pub use limits::{MAX_DEPTH, MAX_OUTPUT, with_stack};
