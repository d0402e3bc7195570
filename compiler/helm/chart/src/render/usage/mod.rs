//! What a chart does with its values: which of them it never reads (`unused`), which feed one field (`blame`), and what
//! another version does otherwise (`upgrade`).

mod blame;
mod declared;
mod mentions;
mod probe;
mod unused;
mod upgrade;

use nyl_go_template::{KeyId, KeySet};
use nyl_yaml::Value as Data;

use crate::Chart;
use crate::compare::{FieldStep, Path};

pub use self::blame::{Effect, FedValue, FieldBlame, ValueSource};
pub use self::unused::UnusedValue;
pub(super) use self::unused::{find_unused, keys_to_watch};
pub use self::upgrade::{ChangedDefault, Upgrade};

/// Calls `visit` for each key at any depth of `value`, with the key's path below `path`.
fn each_key(value: &Data, path: &mut Path, visit: &mut impl FnMut(&Path, KeyId)) {
    for (step, key, inner) in children(value) {
        path.0.push(step);
        if let Some(key) = key {
            visit(path, KeyId::of(key));
        }
        each_key(inner, path, visit);
        path.0.pop();
    }
}

/// Yields the entries of a mapping with their keys, or the items of a list.
fn children(value: &Data) -> impl Iterator<Item = (FieldStep, Option<&String>, &Data)> {
    let entries = value.as_object().into_iter().flatten();
    let items = value.as_array().into_iter().flatten().enumerate();
    entries
        .map(|(key, inner)| (FieldStep::Key(key.clone()), Some(key), inner))
        .chain(items.map(|(at, item)| (FieldStep::Index(at), None, item)))
}

/// Returns whether a key was read, or any key below it. The tables of globals are rebuilt under other keys.
fn holds_read(read: &KeySet, key: Option<&String>, value: &Data) -> bool {
    key.is_some_and(|key| read.contains(&KeyId::of(key)))
        || children(value).any(|(_, key, inner)| holds_read(read, key, inner))
}

/// Adds to `read` the given keys that the conditions and tags of dependencies name. `own` is the chart's part of `given`.
fn add_switches(chart: &Chart, given: &Data, own: &Data, read: &mut KeySet) {
    let mut add = |mut table: &Data, keys: &mut dyn Iterator<Item = &str>| {
        while let Some((key, inner)) = keys
            .next()
            .and_then(|key| table.as_object()?.get_key_value(key))
        {
            read.insert(KeyId::of(key));
            table = inner;
        }
    };
    for dependency in chart.metadata.dependencies.iter().flatten() {
        for condition in dependency.condition.split(',') {
            add(own, &mut condition.trim().split('.'));
            // A condition may name a global, which is set at the top.
            if condition.trim().starts_with("global.") {
                add(given, &mut condition.trim().split('.'));
            }
        }
        for tag in &dependency.tags {
            add(given, &mut ["tags", tag].into_iter());
        }
    }
    for (name, subchart) in declared::subcharts(chart) {
        add_switches(subchart, given, &own[name], read);
    }
}
