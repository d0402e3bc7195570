//! The machinery under every query: the database's one input, facts, traces and stored results.
//!
//! There are two kinds of query. The query behind a *fact* is plain salsa, and a trace records the digest of its
//! value. A *traced* query reads only through a [`Tracer`], which notes each fact as it is read, and returns a
//! [`Traced`] value that another process can reuse.
//!
//! An edit can change any key: it renames a file, moves a commit or sets a chart's values. salsa reclaims a key only
//! while no older one is still in use, so every query with a key has an `lru` bound, which applies between renders.
//! It is 8 or 32 where a value is as large as a chart. Elsewhere it is meant to exceed what a project uses at once:
//! 1,024 for a value of each target, and 65,536 for a value of each file or Release.

mod acceptance;
mod fact;
mod held;
mod host;
mod keys;
pub(crate) mod names;
mod options;
mod pack;
pub mod place;
pub(crate) mod repository;
mod sharing;
pub mod source;
mod stored;
mod trace;
pub mod world;

pub use acceptance::{Acceptance, SubjectGlob};
pub(crate) use fact::SETTINGS_FILE;
pub use fact::{Fact, Kind, Rule, Scope, Selection};
pub(crate) use held::Held;
pub use host::Watched;
pub(crate) use host::{
    AnswerTable, Database, EventListener, answer, observe, options, refresh, share, watched, world,
};
pub(crate) use keys::{FilePath, PlaceKey, ScopeKey, SelectionKey, SourceKey};
pub use options::{Capabilities, Expansion, HelmEngine, LoadRestrictor, Options, UnitTarget};
pub use pack::Pack;
pub use salsa::Database as Db;
pub(crate) use sharing::{PackWriter, Sharing, Written};
pub(crate) use stored::{ResultStore, Standing, Stored};
pub use trace::{Trace, Traced, Tracer};
