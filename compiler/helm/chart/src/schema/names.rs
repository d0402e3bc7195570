//! Which keys a schema speaks of. It does not matter here whether they are allowed.

use std::collections::BTreeSet;

use super::compile::REFERENCES;
use super::json::Json;

/// The keywords whose schemas describe the same value as the schema that has them.
const SAME_VALUE: [&str; 7] = ["allOf", "anyOf", "oneOf", "not", "if", "then", "else"];
/// The keywords that make a mapping's validity depend on keys that the schema does not name.
const ANY_KEY: [&str; 5] = [
    "patternProperties",
    "propertyNames",
    "minProperties",
    "dependencies",
    "dependentRequired",
];

/// What a schema says of the keys of one mapping among the values.
#[derive(Default)]
pub(crate) struct SchemaKeys {
    pub names: BTreeSet<String>,
    /// Whether it describes keys of any name, or may do so in another document.
    pub has_any: bool,
}

/// Adds the keys of the mapping at `path` to `keys`. A step of `None` is an item of a list.
pub(super) fn add_keys(root: &Json, path: &[Option<&str>], keys: &mut SchemaKeys) {
    let mut schemas = applicable(root, vec![root], keys);
    for step in path {
        let mut inner = Vec::new();
        for schema in schemas {
            let Some(key) = step else {
                for items in ["items", "prefixItems", "contains"].map(|it| schema.get(it)) {
                    inner.extend(items.into_iter().flat_map(one_or_each));
                }
                continue;
            };
            let named = schema.get("properties").and_then(|all| all.get(key));
            inner.extend(named.or(schema.get("additionalProperties")));
            let patterns = schema.get("patternProperties").into_iter();
            inner.extend(patterns.flat_map(Json::entries).map(|(_, it)| it));
        }
        schemas = applicable(root, inner, keys);
    }
    for schema in schemas {
        let described = schema.get("properties").into_iter().flat_map(Json::entries);
        keys.names.extend(described.map(|(name, _)| name.clone()));
        let required = schema.get("required").into_iter().flat_map(Json::items);
        keys.names
            .extend(required.filter_map(Json::text).map(String::from));
        let of_others = schema.get("additionalProperties").and_then(Json::object);
        keys.has_any |= of_others.is_some_and(|rules| !rules.is_empty())
            || ANY_KEY.iter().any(|it| schema.get(it).is_some());
    }
}

fn one_or_each(schemas: &Json) -> &[Json] {
    schemas.list().unwrap_or(std::slice::from_ref(schemas))
}

/// Returns these schemas with all that they combine and refer to.
fn applicable<'j>(root: &'j Json, mut open: Vec<&'j Json>, keys: &mut SchemaKeys) -> Vec<&'j Json> {
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    while let Some(schema) = open.pop() {
        if !schema.address().is_some_and(|address| seen.insert(address)) {
            continue;
        }
        found.push(schema);
        let combined = SAME_VALUE.iter().filter_map(|it| schema.get(it));
        open.extend(combined.flat_map(one_or_each));
        for reference in REFERENCES.iter().filter_map(|it| schema.get(it)?.text()) {
            let target = resolve(root, reference);
            keys.has_any |= target.is_none();
            open.extend(target);
        }
    }
    found
}

/// Follows a reference that is a plain pointer into the same document.
fn resolve<'j>(root: &'j Json, reference: &str) -> Option<&'j Json> {
    let mut keys = reference.split('/');
    keys.next().filter(|start| *start == "#")?;
    keys.try_fold(root, |schema, key| schema.get(key))
}
