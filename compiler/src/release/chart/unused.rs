//! A chart's unused values in the form in which they are stored. A key may be secret, so a record has only its position.

use nyl_helm::read_values;
use nyl_helm::usage::UnusedValue;
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use super::{ChartCall, FieldPath, FieldStep};

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct UnusedValues(Vec<StoredKey>);

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct StoredKey {
    /// The position of each step among the entries or items of its parent.
    positions: Vec<usize>,
    /// How many steps the key that was meant shares with this one, and its other steps, which are the chart's words.
    meant: Option<(usize, Vec<FieldStep>)>,
}

fn values_of(call: &ChartCall) -> Value {
    read_values("spec.values", call.arguments.values.as_bytes()).unwrap_or_default()
}

impl UnusedValues {
    pub(super) fn new(call: &ChartCall, found: Vec<UnusedValue>) -> Self {
        if found.is_empty() {
            return Self::default();
        }
        let values = values_of(call);
        let stored = found.into_iter().filter_map(|UnusedValue { path, meant }| {
            let position = |(depth, step): (usize, &FieldStep)| match step {
                FieldStep::Index(at) => Some(*at),
                FieldStep::Key(key) => {
                    let parent = FieldPath(path.0[..depth].into()).get(&values)?;
                    parent.as_object()?.keys().position(|it| it == key)
                }
            };
            Some(StoredKey {
                positions: path
                    .0
                    .iter()
                    .enumerate()
                    .map(position)
                    .collect::<Option<_>>()?,
                meant: meant.map(|meant| {
                    let shared = meant
                        .0
                        .iter()
                        .zip(&path.0)
                        .take_while(|(a, b)| a == b)
                        .count();
                    (shared, meant.0[shared..].into())
                }),
            })
        });
        Self(stored.collect())
    }

    /// Returns the unused keys among the values of the call that these were found for.
    pub(crate) fn of(&self, call: &ChartCall) -> Vec<UnusedValue> {
        if self.0.is_empty() {
            return Vec::new();
        }
        let values = values_of(call);
        let found = self.0.iter().filter_map(|stored| {
            let mut path = FieldPath::default();
            for &at in &stored.positions {
                let step = match path.get(&values)? {
                    Value::Object(entries) => FieldStep::Key(entries.keys().nth(at)?.clone()),
                    _ => FieldStep::Index(at),
                };
                path.0.push(step);
            }
            let meant = stored.meant.as_ref();
            let meant = meant.map(|(shared, rest)| FieldPath([&path.0[..*shared], rest].concat()));
            Some(UnusedValue { path, meant })
        });
        found.collect()
    }
}
