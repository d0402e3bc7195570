//! A mapping that may have more entries than are known.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{self, Container, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{CelInt, CelString, MAP_TYPE, Type};
use cel::common::value::Val;

use super::plumbing::{Items, collection_basics};
use super::{Data, equal, reads, value_basics, weight};
use crate::cel::cost::{doubt, mistaken};

#[derive(Clone, Debug, PartialEq)]
pub enum MappingKind {
    Plain,
    /// An object of a CRD, in whose field names an expression writes `-` as `__dash__`, and so on.
    Escaped,
    /// It may have more entries than are known. The text says why.
    Incomplete(Arc<str>),
}

/// A key as a value, and what it leads to.
type MappingEntry = (CelString<'static>, Box<dyn Val>);

#[derive(Clone, Debug)]
pub(super) struct Mapping {
    pub entries: Arc<BTreeMap<String, MappingEntry>>,
    kind: MappingKind,
    pub weight: usize,
}

impl Mapping {
    pub fn new<'k>(entries: impl IntoIterator<Item = (&'k str, Data)>, kind: MappingKind) -> Self {
        let mut total = 0;
        let mut sorted = BTreeMap::new();
        for (key, value) in entries {
            total += 1 + key.len() / 10 + weight(&*value.0);
            sorted.insert(key.to_owned(), (CelString::from(key.to_owned()), value.0));
        }
        Self {
            entries: sorted.into(),
            weight: total,
            kind,
        }
    }

    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.entries).addr()
    }

    pub fn look_up(&self, key: &dyn Val) -> Result<&(dyn Val + 'static), ExecutionError> {
        let key = key.downcast_ref::<CelString>();
        let key = key.ok_or_else(|| mistaken("a key is no text"))?.inner();
        reads::note(self, key);
        let mut found = self.entries.get(key);
        if found.is_none() && self.kind == MappingKind::Escaped && key.contains("__") {
            found = self.entries.get(&unescaped(key));
        }
        match (found, &self.kind) {
            (Some((_, value)), _) => Ok(&**value),
            (None, MappingKind::Incomplete(why)) => Err(doubt(&**why)),
            (None, _) => Err(ExecutionError::no_such_key(key)),
        }
    }
}

/// Reads `__dash__`, `__dot__`, `__slash__`, `__underscores__`, and a reserved word as in `__namespace__`.
fn unescaped(name: &str) -> String {
    let mut plain = String::new();
    let mut rest = name;
    while let Some((before, after)) = rest.split_once("__")
        && let Some((word, after)) = after.split_once("__")
    {
        plain += before;
        plain += match word {
            "dash" => "-",
            "dot" => ".",
            "slash" => "/",
            "underscores" => "__",
            reserved => reserved,
        };
        rest = after;
    }
    plain + rest
}

impl Val for Mapping {
    value_basics!(MAP_TYPE);
    collection_basics!();

    fn as_container(&self) -> Option<&dyn Container> {
        Some(self)
    }
}

impl Container for Mapping {
    fn contains(&self, key: &dyn Val) -> Result<bool, ExecutionError> {
        match self.get(key) {
            Err(ExecutionError::NoSuchKey(_)) => Ok(false),
            found => found.map(|_| true),
        }
    }
}

impl Iterable for Mapping {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        let keys = self.entries.values();
        Box::new(Items(keys.map(|(key, _)| key as &(dyn Val + 'static))))
    }
}

impl Sizer for Mapping {
    fn size(&self) -> CelInt {
        CelInt::from(self.entries.len() as i64)
    }
}

impl Zeroer for Mapping {
    fn is_zero_value(&self) -> bool {
        self.entries.is_empty()
    }
}
