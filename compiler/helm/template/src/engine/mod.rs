//! Go's values, and the parser and the machine that run templates over them.
//!
//! These modules are one unit because they refer to each other: a value has methods, a method runs
//! on the machine, the machine runs parsed templates, and a parsed template holds its functions.

pub mod format;
mod function;
mod heap;
mod machine;
mod map;
mod parse;
mod reads;
mod syntax;
mod value;

pub use function::{Function, Library, Param};
pub use heap::Heap;
pub use machine::{CallSite, Machine};
pub use map::Map;
pub use reads::{KeyId, KeySet, KeyWatch};
pub use syntax::Template;
pub use value::{Element, Field, IntKind, List, Object, Type, Value, types};
