//! Go's `text/template` as Helm configures it (`missingkey=zero`), with Go's values and `printf`.
//!
//! A [`Template`] is parsed once and shared between threads. A [`Machine`] runs templates over values that live in
//! one [`Heap`]: they are `Copy`, borrow their strings from the template or the chart, and are freed together.
//!
//! This crate is internal to `nyl` and offers no API to other programs.

mod builtin;
mod error;
mod evaluate;
pub mod format;
mod function;
mod literal;
mod machine;
mod map;
pub mod number;
mod parse;
mod syntax;
pub mod text;
mod value;

pub use builtin::BUILTINS;
pub use error::{Error, ErrorKind, Frame, Result};
pub use function::{Function, Library, Param};
pub use machine::{CallSite, Heap, MAX_DEPTH, MAX_OUTPUT, Machine};
pub use map::Map;
pub use syntax::Template;
pub use value::{Element, Field, IntKind, List, Object, Type, Value, types};
