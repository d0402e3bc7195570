//! The keys that a chart declares: in its defaults and schema, in those of its subcharts, and through `import-values`.

use crate::Chart;
use crate::compare::{FieldStep, Path};
use crate::schema::SchemaKeys;

/// The way to a value. A step of `None` is any item of a list.
pub(super) type Keys<'k> = [Option<&'k str>];

pub(super) const GLOBAL: &str = "global";

pub(super) fn keys_of(path: &Path) -> Vec<Option<&str>> {
    let keys = path.0.iter().map(|step| match step {
        FieldStep::Key(key) => Some(key.as_str()),
        FieldStep::Index(_) => None,
    });
    keys.collect()
}

/// Returns the subcharts under each name that their values can have, whether or not they are turned on.
pub(super) fn subcharts(chart: &Chart) -> Vec<(&str, &Chart)> {
    let mut named = Vec::new();
    for subchart in &chart.subcharts {
        let name = &subchart.metadata.name;
        let count = named.len();
        let declared = chart.metadata.dependencies.iter().flatten();
        let uses = declared.filter(|dependency| dependency.name == *name);
        named.extend(uses.map(|dependency| (dependency.called(), subchart)));
        if named.len() == count {
            named.push((name, subchart));
        }
    }
    named
}

/// Returns the keys that are declared for the mapping at `path`. Without `with_schemas` no schema is parsed.
pub(super) fn declared_keys(chart: &Chart, path: &Keys<'_>, with_schemas: bool) -> SchemaKeys {
    let mut keys = SchemaKeys::default();
    add_declared(chart, path, with_schemas, &mut keys);
    keys
}

fn add_declared(chart: &Chart, path: &Keys<'_>, with_schemas: bool, keys: &mut SchemaKeys) {
    let mut tables = vec![&chart.values];
    for step in path {
        tables = match step {
            Some(key) => tables.iter().filter_map(|it| it.get(key)).collect(),
            None => tables
                .iter()
                .filter_map(|it| it.as_array())
                .flatten()
                .collect(),
        };
    }
    for table in tables.iter().filter_map(|it| it.as_object()) {
        keys.names.extend(table.keys().cloned());
    }
    if let Some(schema) = chart.schema.as_ref().filter(|_| with_schemas) {
        schema.add_keys(path, keys);
    }
    if path.is_empty() {
        keys.names.insert(GLOBAL.into());
    }
    for (name, subchart) in subcharts(chart) {
        match path {
            [] => _ = keys.names.insert(name.into()),
            [Some(GLOBAL), ..] => add_declared(subchart, path, with_schemas, keys),
            [first, rest @ ..] if *first == Some(name) => {
                add_declared(subchart, rest, with_schemas, keys);
            }
            _ => {}
        }
        let declared = chart.metadata.dependencies.iter().flatten();
        let uses = declared.filter(|dependency| dependency.called() == name);
        for import in uses.flat_map(|dependency| &dependency.imports) {
            let parent = dotted(&import.parent);
            if let Some(rest) = path.strip_prefix(&parent[..]) {
                let inner = [&dotted(&import.child), rest].concat();
                add_declared(subchart, &inner, with_schemas, keys);
            } else if let Some([Some(next), ..]) = parent.strip_prefix(path) {
                keys.names.insert((*next).into());
            }
        }
    }
}

fn dotted(path: &str) -> Vec<Option<&str>> {
    let keys = path.split('.').filter(|key| !key.is_empty());
    keys.map(Some).collect()
}
