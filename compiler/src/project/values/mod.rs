//! Values files, and the `valuesFrom` entries that name them. `file` reads one, `layers` stacks those of a target,
//! and `pattern` says which files an optional entry may be meant for.

mod file;
mod layers;
mod pattern;

use nyl_diagnostic::{Code, Diagnostic, codes, suggestion};
use nyl_yaml::{Map, Value};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use file::{ChartValue, chart_value, kept_from_remote, secrets_in};
pub(crate) use layers::{deciding, layers_of_target, merged_values};
pub use pattern::ValuesPattern;

/// One layer of values. It has exactly one of `file` and `input`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValuesSource {
    /// A YAML or JSON file, from the folder of this one, or with `/` from the repository's root. It is no template.
    pub file: Option<String>,
    /// One of the Release's inputs. Only a chart can name one.
    pub input: Option<String>,
    /// A JSON Pointer to the part to take. By default all of it.
    #[serde(default)]
    pub pointer: String,
    /// The key to put the value under. Without it, the value must be a mapping.
    pub key: Option<String>,
    /// Whether the entry is passed over if its file or pointer leads to nothing.
    #[serde(default)]
    pub optional: bool,
}

/// What an entry names.
pub(crate) enum ValuesOrigin<'s> {
    File(&'s str),
    Input(&'s str),
}

impl ValuesSource {
    /// Returns what the entry names, once it keeps the rules that its types cannot express.
    pub(crate) fn origin(&self) -> Result<ValuesOrigin<'_>, Diagnostic> {
        let refuse = |rule| Err(Diagnostic::error(codes::VALUES, rule));
        if !(self.pointer.is_empty() || self.pointer.starts_with('/')) {
            let fix = "write it as in `/image/tag`";
            return refuse("a `pointer` starts with `/`").map_err(|problem| problem.fix(fix));
        }
        match (&self.file, &self.input) {
            _ if self.key.as_deref() == Some("") => refuse("`key` cannot be empty"),
            (Some(file), None) => Ok(ValuesOrigin::File(file)),
            (None, Some(input)) => Ok(ValuesOrigin::Input(input)),
            _ => refuse("a `valuesFrom` entry needs exactly one of `file` and `input`"),
        }
    }

    /// Returns the layer that the entry makes of a whole file or input, which messages call `subject`.
    pub(crate) fn layer_of(&self, whole: &Value, subject: &str) -> Result<Map, Diagnostic> {
        match whole.pointer(&self.pointer) {
            Some(part) => self.mount(part, subject),
            None if self.optional => Ok(Map::new()),
            None => Err(nothing_at(&self.pointer, subject, whole, codes::VALUES)),
        }
    }

    /// Returns the layer that the entry makes of what its pointer leads to.
    pub(crate) fn mount(&self, part: &Value, subject: &str) -> Result<Map, Diagnostic> {
        match (&self.key, part) {
            // An empty file says nothing, where a null would remove the key.
            (Some(_), Value::Null) if self.pointer.is_empty() => Ok(Map::new()),
            (Some(key), _) => Ok(Map::from_iter([(key.clone(), part.clone())])),
            (None, Value::Object(values)) => Ok(values.clone()),
            (None, Value::Null) => Ok(Map::new()),
            (None, _) => {
                let message = match &*self.pointer {
                    "" => format!("{subject} is not a mapping"),
                    pointer => format!("`{pointer}` of {subject} is not a mapping"),
                };
                Err(Diagnostic::error(codes::VALUES, message))
            }
        }
    }
}

/// Returns the error for a JSON Pointer that leads to nothing in `whole`.
pub(crate) fn nothing_at(pointer: &str, subject: &str, whole: &Value, code: Code) -> Diagnostic {
    let (parent, key) = pointer.rsplit_once('/').unwrap_or_default();
    let fix = match whole.pointer(parent) {
        _ if !pointer.starts_with('/') => "start the pointer with `/`, as in `/image/tag`".into(),
        Some(Value::Object(entries)) => suggestion(key, entries.keys().map(String::as_str)),
        _ => "correct the pointer".into(),
    };
    Diagnostic::error(code, format!("{subject} has nothing at `{pointer}`")).fix(fix)
}

/// Lays `over` on `base`, as `helm -f` lays one file on another. Two mappings are merged, and anything else replaces
/// what was there, even a null.
pub(crate) fn overlay(base: &mut Map, over: Map) {
    for (key, value) in over {
        match (base.get_mut(&key), value) {
            (Some(Value::Object(base)), Value::Object(over)) => overlay(base, over),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}
