//! The given values that do nothing: no template has read them, and the chart neither declares nor mentions them.

use std::cell::LazyCell;

use nyl_diagnostic::nearest;
use nyl_go_template::{KeyId, KeySet};
use nyl_yaml::Value as Data;
use serde::{Deserialize, Serialize};

use super::declared::{GLOBAL, Keys, declared_keys, keys_of, subcharts};
use super::mentions::Mentions;
use super::{add_switches, children, each_key, holds_read};
use crate::Chart;
use crate::compare::{FieldStep, Path};
use crate::plan::ChartInstance;

/// How many keys one render reports. The rest show once these are gone.
const MOST_REPORTED: usize = 100;

/// A given key that can be removed without any effect, with all that is below it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnusedValue {
    pub path: Path,
    /// The key that was probably meant.
    pub meant: Option<Path>,
}

/// Returns the keys of `given`, or `None` if the chart's own defaults have them all, so that none can be unused.
pub(in crate::render) fn keys_to_watch(chart: &Chart, given: &Data) -> Option<Vec<KeyId>> {
    has_other_keys(given, &chart.values).then(|| {
        let mut keys = Vec::new();
        each_key(given, &mut Path::default(), &mut |_, key| keys.push(key));
        keys
    })
}

fn has_other_keys(given: &Data, defaults: &Data) -> bool {
    match given {
        Data::Object(entries) => entries.iter().any(|(key, inner)| {
            let default = defaults.get(key);
            default.is_none_or(|default| has_other_keys(inner, default))
        }),
        Data::Array(items) => items.iter().any(|item| has_other_keys(item, &Data::Null)),
        _ => false,
    }
}

/// Returns the unused keys of `given`, after a run of all templates that has `read` these.
pub(in crate::render) fn find_unused(
    root: &ChartInstance<'_>,
    given: &Data,
    mut read: KeySet,
) -> Vec<UnusedValue> {
    add_switches(root.chart, given, given, &mut read);
    let mut search = UnusedSearch {
        root,
        given,
        read,
        found: Vec::new(),
    };
    search.visit(given, &Path::default(), true);
    search.found
}

struct UnusedSearch<'s, 'a> {
    root: &'s ChartInstance<'a>,
    given: &'s Data,
    read: KeySet,
    found: Vec<UnusedValue>,
}

impl UnusedSearch<'_, '_> {
    /// Looks at the keys in the value at `path`. `is_read` is whether the templates got as far as that value.
    fn visit(&mut self, value: &Data, path: &Path, is_read: bool) {
        let chart = self.root.chart;
        let given = self.given;
        let keys = keys_of(path);
        let is_reached = takes_part(self.root, &keys).unwrap_or(is_read);
        let defaults = LazyCell::new(|| declared_keys(chart, &keys, false));
        let declared = LazyCell::new(|| declared_keys(chart, &keys, true));
        let mentions = LazyCell::new(|| Mentions::of(chart, given, &keys));
        let mentioned = LazyCell::new(|| mentions.direct());
        for (step, key, inner) in children(value) {
            let is_read = holds_read(&self.read, key, inner);
            let is_unknown = |key: &&String| {
                !is_read
                    && !defaults.names.contains(*key)
                    && !declared.has_any
                    && !declared.names.contains(*key)
            };
            let Some(key) = key.filter(is_unknown) else {
                if inner.is_object() || inner.is_array() {
                    self.visit(inner, &path.join(step), is_read);
                }
                continue;
            };
            if self.found.len() == MOST_REPORTED || mentioned.contains(&**key) {
                continue;
            }
            let names = declared.names.iter().map(String::as_str);
            let near = nearest(key, names.chain(mentioned.iter().copied()));
            // In a part that is switched off, any key may be one that is passed on whole once it is on. A null may be
            // there for another version of the chart.
            if (near.is_some() || is_reached && !inner.is_null()) && !mentions.has_relative(key) {
                let near = near.map(|name| path.join(FieldStep::Key(name.into())));
                self.found.push(UnusedValue {
                    meant: near.or_else(|| only_default_named(chart, key)),
                    path: path.join(step),
                });
            }
        }
    }
}

/// Returns whether the chart whose values or globals are at `path` is rendered, or `None` if `path` is something else.
fn takes_part(node: &ChartInstance<'_>, path: &Keys<'_>) -> Option<bool> {
    let (Some(name), rest) = (match path {
        [] | [Some(GLOBAL)] => return Some(true),
        [first, rest @ ..] => (first, rest),
    }) else {
        return None;
    };
    match node.children.iter().find(|child| child.name == *name) {
        Some(child) => takes_part(child, rest),
        None => {
            let is_subchart = subcharts(node.chart).iter().any(|(it, _)| it == name);
            is_subchart.then_some(false)
        }
    }
}

/// Returns the one default that has this name, for a key that stands at the wrong depth.
fn only_default_named(chart: &Chart, name: &str) -> Option<Path> {
    let wanted = FieldStep::Key(name.into());
    let mut found = Vec::new();
    let mut note = |path: &Path, _| {
        if path.0.last() == Some(&wanted) && !found.contains(path) {
            found.push(path.clone());
        }
    };
    each_key(&chart.values, &mut Path::default(), &mut note);
    for (name, subchart) in subcharts(chart) {
        let prefix = &mut Path(vec![FieldStep::Key(name.into())]);
        each_key(&subchart.values, prefix, &mut note);
    }
    found.pop().filter(|_| found.is_empty())
}
