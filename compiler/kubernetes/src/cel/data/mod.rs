//! The values of expressions. Lists and mappings are our own, since those of the `cel` crate are copied whole, have no
//! sets, and cannot hold something that is not known.

mod compare;
mod list;
mod mapping;
mod missing;
mod plumbing;
mod reads;

use base64::prelude::{BASE64_STANDARD, Engine};
use cel::common::types::{
    CelBool, CelBytes, CelDouble, CelInt, CelNull, CelOptional, CelString, CelTimestamp, Kind,
};
use cel::common::value::Val;
use serde_json::Value;

use super::{Budget, Expression, Failure, Undecided, Variables};

pub(super) use compare::{equal, position};
use list::List;
pub use list::ListKind;
use mapping::Mapping;
pub use mapping::MappingKind;
use missing::Missing;
pub(super) use missing::{RELAYED, known};
pub(super) use plumbing::value_basics;

/// A value of a variable, or the result of an expression. A copy shares its lists and mappings.
#[derive(Clone, Debug)]
pub struct Data(pub(super) Box<dyn Val>);

impl Data {
    pub fn json(value: &Value) -> Self {
        match value {
            Value::Null => Self(Box::new(CelNull)),
            Value::Bool(truth) => Self(Box::new(CelBool::from(*truth))),
            // kubectl sends 1.0 as 1.
            Value::Number(number) => match (number.as_i64(), number.as_f64().unwrap_or_default()) {
                (Some(whole), _) => Self(Box::new(CelInt::from(whole))),
                (None, float) if float.fract() == 0.0 && float.abs() < 9e18 => {
                    Self(Box::new(CelInt::from(float as i64)))
                }
                (None, float) => Self::double(float),
            },
            Value::String(text) => Self::text(text),
            Value::Array(items) => Self::list(items.iter().map(Self::json), ListKind::Atomic),
            Value::Object(entries) => Self::mapping(
                entries
                    .iter()
                    .map(|(key, value)| (&**key, Self::json(value))),
                MappingKind::Plain,
            ),
        }
    }

    pub fn text(text: &str) -> Self {
        Self(Box::new(CelString::from(text.to_owned())))
    }

    pub fn double(number: f64) -> Self {
        Self(Box::new(CelDouble::from(number)))
    }

    /// Returns a text of a CRD as the type that its `format` stands for.
    pub fn formatted(text: &str, format: &str) -> Self {
        let time = |text: &str| {
            let time = chrono::DateTime::parse_from_rfc3339(text).ok()?;
            Some(Self(Box::new(CelTimestamp::from(time))))
        };
        let typed = match format {
            "byte" => {
                let bytes = BASE64_STANDARD.decode(text).ok();
                bytes.map(|bytes| Self(Box::new(CelBytes::from(bytes))))
            }
            "date" => time(&format!("{text}T00:00:00Z")),
            "date-time" => time(text),
            "duration" => {
                let mut variables = Variables::default();
                variables.set("text", Self::text(text));
                let convert = Expression::shared("duration(text)");
                convert.evaluate(&variables, &mut Budget::default()).ok()
            }
            _ => Some(Self::text(text)),
        };
        typed.unwrap_or_else(|| Self::server_only(format!("a value cannot be read as a {format}")))
    }

    pub fn list(items: impl IntoIterator<Item = Self>, kind: ListKind) -> Self {
        Self(Box::new(List::new(items, kind)))
    }

    pub fn mapping<'k>(
        entries: impl IntoIterator<Item = (&'k str, Self)>,
        kind: MappingKind,
    ) -> Self {
        Self(Box::new(Mapping::new(entries, kind)))
    }

    pub fn optional(value: Option<Self>) -> Self {
        Self(Box::new(CelOptional::from(value.map(|value| value.0))))
    }

    /// Returns a stand-in that leaves an expression undecided if its result depends on it.
    pub fn unknown(why: Undecided) -> Self {
        Self::failed(Failure::Undecided(why))
    }

    /// Returns such a stand-in for what only the API server knows.
    pub fn server_only(why: impl Into<String>) -> Self {
        Self::unknown(Undecided::ServerOnly(why.into()))
    }

    /// Returns a stand-in that fails in this way when it is read.
    pub fn failed(failure: Failure) -> Self {
        Self(Box::new(Missing(failure.into())))
    }

    pub fn as_bool(&self) -> Option<bool> {
        Some(*self.0.downcast_ref::<CelBool>()?.inner())
    }

    pub fn as_text(&self) -> Option<&str> {
        Some(self.0.downcast_ref::<CelString>()?.inner())
    }

    pub fn field(&self, name: &str) -> Option<Self> {
        let (_, value) = self.0.downcast_ref::<Mapping>()?.entries.get(name)?;
        Some(Self(value.clone()))
    }

    pub fn item(&self, at: usize) -> Option<Self> {
        Some(Self(self.0.downcast_ref::<List>()?.items.get(at)?.clone()))
    }
}

/// Returns the items of a list, or the keys of a mapping.
pub(super) fn items<'b, 'v>(value: &'b (dyn Val + 'v)) -> Vec<&'b (dyn Val + 'v)> {
    let mut all = Vec::new();
    if let Some(iterable) = value.as_iterable() {
        let mut rest = iterable.iter();
        while let Some(item) = rest.next() {
            all.push(item);
        }
    }
    all
}

/// Returns what it costs to go through the whole of a value.
pub(super) fn weight(value: &dyn Val) -> usize {
    let inside = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len() / 10
    } else if let Some(list) = value.downcast_ref::<List>() {
        list.weight
    } else if let Some(mapping) = value.downcast_ref::<Mapping>() {
        mapping.weight
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len() / 10
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        let indexer = value.as_indexer().filter(|_| is_a(value, Kind::Map));
        let below = |key| Some(weight(indexer?.get(key).ok()?.as_ref()));
        let items = items(value).into_iter();
        items
            .map(|item| weight(item) + below(item).unwrap_or(0))
            .sum()
    };
    1 + inside
}

fn is_a(value: &dyn Val, kind: Kind) -> bool {
    value.get_type().kind() == kind
}
