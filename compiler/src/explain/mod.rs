//! Answers from the traces: what would be rebuilt, where a rendered file or field came from, and who reads a source file.

mod field;
mod origin;
mod readers;
mod rebuild;

pub use field::{FieldChange, FieldOrigin, FieldValue, SourceLine, ValueEffect};
pub use origin::{Origin, ReleaseOrigin, Supplied};
pub use readers::{Reader, Readers};
pub use rebuild::{Rebuild, Stale};

pub(crate) use {field::field_origin, origin::origin, readers::readers, rebuild::rebuild};
