//! The documents in a project's own files, and the way back from a field to the line that the user wrote.

mod decode_error;
mod decoder;
mod later_references;
mod numbers;
mod outline;
mod text;
mod typed;
mod written;

use std::ops::Range;

use nyl_diagnostic::{Outcome, Span};
use nyl_yaml::{Piece, Step, Value};
use serde::de::DeserializeOwned;

pub use crate::db::names::{
    Commit, NamespaceName, RelativePath, RepositoryUrl, has_credentials, is_subdomain,
};
pub use outline::{Declaration, is_templated};
pub(crate) use outline::{declarations, declarations_in, legible_text};
pub use text::Text;
pub(crate) use text::{OtherFiles, yaml_problem};
pub use typed::decode;
pub(crate) use typed::first_problem;
pub(crate) use written::{WrittenKey, block_at};

/// What text copied from a web page has in place of some spaces.
const NO_BREAK_SPACE: char = '\u{a0}';

/// One parsed document of a user's file. It keeps its text, so that a field's position can be found when a diagnostic
/// needs it.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    /// Its number in the file, counted from 1 and without empty documents.
    pub number: usize,
    pub text: Text,
    range: Range<usize>,
}

impl Document {
    /// Returns the position of the field at a dotted path, or of the nearest one above it that is written.
    pub fn span(&self, path: &str) -> Span {
        self.span_at(&steps(path))
    }

    pub fn span_at(&self, path: &[Step]) -> Span {
        self.text.span(locate(self.piece(), path))
    }

    fn piece(&self) -> Piece<'_> {
        Piece {
            text: &self.text.content()[self.range.clone()],
            offset: self.range.start,
        }
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Outcome<T> {
        decode(&self.value, |path| self.span_at(path))
    }
}

/// Returns the range of a key together with its scalar, if it has one.
pub(crate) fn locate(piece: Piece<'_>, path: &[Step]) -> Range<usize> {
    let found = nyl_yaml::locate(piece, path);
    found.key.start
        ..found
            .scalar
            .map_or(found.key.end, |scalar| scalar.end.max(found.key.end))
}

/// Returns the steps of a path such as `spec.include.0`.
pub fn steps(path: &str) -> Vec<Step> {
    let parts = path.split('.').filter(|part| !part.is_empty());
    parts
        .map(|part| {
            part.parse()
                .map_or_else(|_| Step::Key(part.into()), Step::Index)
        })
        .collect()
}

/// Returns the steps of a dotted path, and then of keys that may themselves hold dots.
pub fn steps_to(path: &str, keys: &[&str]) -> Vec<Step> {
    steps(path)
        .into_iter()
        .chain(keys.iter().map(|key| Step::Key((*key).into())))
        .collect()
}

/// Returns the text at a path of keys, or an empty one if there is no text there.
pub fn text_at<'v>(value: &'v Value, keys: &[&str]) -> &'v str {
    keys.iter()
        .fold(value, |value, key| &value[key])
        .as_str()
        .unwrap_or_default()
}

/// Returns the mapping under `key`, after putting an empty one in the place of anything else.
pub fn mapping_at<'m>(parent: &'m mut nyl_yaml::Map, key: &str) -> &'m mut nyl_yaml::Map {
    as_mapping(parent.entry(key).or_insert(Value::Null))
}

/// Returns `value` as a mapping, after replacing it by an empty one if it is anything else.
pub fn as_mapping(value: &mut Value) -> &mut nyl_yaml::Map {
    if !value.is_object() {
        *value = Value::Object(nyl_yaml::Map::new());
    }
    value.as_object_mut().expect("just made a mapping")
}
