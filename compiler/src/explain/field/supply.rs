//! The values and inputs that a templated line of a Release's own file names, each with the line that sets it.

use std::sync::Arc;

use nyl_diagnostic::Span;
use nyl_yaml::{Step, Value};

use super::FieldValue;
use super::trail::Trail;
use crate::db::ScopeKey;
use crate::db::place::Place;
use crate::explain::origin::bound;
use crate::project::control::{self, Kind};
use crate::project::document::{block_at, steps, steps_to};
use crate::project::template::{self, ContextValue};
use crate::project::values;
use crate::release::Binding;
use crate::release::chart::{FieldPath, FieldStep};
use crate::release::value_setters::pointer_steps;

/// The names that a template starts with, and that something else sets.
const ROOTS: [&str; 6] = ["values", "inputs", "cluster", "target", "secrets", "env"];

impl Trail<'_, '_> {
    /// Returns what the template's expressions name in the field at `path` of the user's document.
    pub(super) fn template_values(&mut self, path: &FieldPath) -> Vec<FieldValue> {
        let root = self.root();
        let span = root.written_key(&path.steps()).span;
        let source = &*root.text.source;
        let text = match span.line.checked_sub(1) {
            Some(before) if span.file == *root.text.file && !span.rendered => {
                let start: usize = source
                    .split_inclusive('\n')
                    .take(before)
                    .map(str::len)
                    .sum();
                let indent = source[start..].len() - source[start..].trim_start_matches(' ').len();
                block_at(source, start + indent)
            }
            _ => &span.excerpt,
        };
        let (text, below) = value_text(text, path);
        let mut found = Vec::new();
        for name in names_behind(text, source) {
            // An expression may print a whole mapping, of which the field is one part.
            let whole = self.supplied(&name);
            let part = whole.value.as_ref().and_then(|it| below.get(it));
            found.push(match part.is_some() && !below.0.is_empty() {
                true => self.supplied(&FieldPath([name.0, below.0.clone()].concat())),
                false => whole,
            });
        }
        found
    }

    /// Returns what a template finds under a name that starts with one of the [`ROOTS`].
    fn supplied(&mut self, name: &FieldPath) -> FieldValue {
        let keys = name.0.iter().map_while(|step| match step {
            FieldStep::Key(key) => Some(Arc::from(key.as_str())),
            FieldStep::Index(_) => None,
        });
        let keys: Vec<Arc<str>> = keys.collect();
        let below = &name.steps()[1..];
        if let ("inputs", Some(input)) = (&*keys[0], keys.get(1)) {
            return self.input(input, &below[1..]);
        }
        let found = template::look_up(self.db, self.tracer.scope(), &keys, true);
        let value = match found {
            Ok(ContextValue::Value(value)) => {
                FieldPath(name.0[keys.len()..].into()).get(value).cloned()
            }
            Ok(ContextValue::Nothing) => {
                return FieldValue::new(name.to_string(), Some(Value::Null), "nothing", None);
            }
            _ => None,
        };
        let (set_by, at) = match &*keys[0] {
            "values" => return self.target_value(name, &keys[1..], value),
            "cluster" => self.in_resource(Kind::Cluster, below),
            "target" => self.in_resource(Kind::DeploymentTarget, below),
            _ => ("a secret".into(), None),
        };
        FieldValue::new(name.to_string(), value, set_by, at)
    }

    /// Returns the name of the target or its Cluster, and where a field of it is.
    fn in_resource(&self, kind: Kind, path: &[Step]) -> (String, Option<Span>) {
        let name = match kind {
            Kind::Cluster => &self.target.cluster.name,
            _ => &self.target.control.name,
        };
        let declaration = control::inventory(self.db).get(kind, name).ok();
        (
            format!("the {kind} {name}"),
            declaration.map(|it| it.span_at(path)),
        )
    }

    /// Finds the layers of the target's `values` that set `name`. `keys` lead to it as far as they are no list's.
    fn target_value(
        &mut self,
        name: &FieldPath,
        keys: &[Arc<str>],
        value: Option<Value>,
    ) -> FieldValue {
        let scope = ScopeKey::new(self.db, self.tracer.scope().clone());
        let layers = values::layers_of_target(self.db, scope).value.as_deref();
        // Each resource has a layer for each of its `valuesFrom`, and then one for its own values.
        let of_resources = [
            (Kind::Cluster, &self.target.cluster.spec.values_from),
            (
                Kind::DeploymentTarget,
                &self.target.control.spec.values_from,
            ),
        ];
        let entries = of_resources.into_iter().flat_map(|(kind, sources)| {
            let sources = sources.iter().map(Some).chain([None]);
            sources.map(move |source| (kind, source))
        });
        let path = &name.steps()[1..];
        let mut setters = Vec::new();
        for (layer, (kind, source)) in layers.unwrap_or_default().iter().zip(entries) {
            let values = Value::Object(layer.values.clone());
            if keys
                .iter()
                .try_fold(&values, |value, key| value.get(&**key))
                .is_none()
            {
                continue;
            }
            let (set_by, inline) = self.in_resource(kind, &[&steps("spec.values"), path].concat());
            let in_file = source.and_then(|source| source.path_of(path));
            let in_file = in_file.map(|path| self.tracer.key_in_file(&layer.file, &path).span);
            setters.push((set_by, in_file.or(inline)));
        }
        let (set_by, at) = setters.pop().unwrap_or_default();
        let lower = setters
            .into_iter()
            .rev()
            .filter_map(|(_, at)| Some(at?.into()));
        FieldValue {
            overrides: lower.collect(),
            ..FieldValue::new(name.to_string(), value, set_by, at)
        }
    }

    /// Returns the part at `path` of one of the Release's inputs.
    pub(super) fn input(&mut self, name: &str, path: &[Step]) -> FieldValue {
        let entry = &self.release.entry;
        let within = path.iter().map(|step| match step {
            Step::Key(key) => FieldStep::Key(key.clone()),
            Step::Index(at) => FieldStep::Index(*at),
        });
        let whole = FieldPath(
            [FieldStep::Key(name.into())]
                .into_iter()
                .chain(within)
                .collect(),
        );
        let inputs = self.tracer.input_values(entry).map(Value::Object);
        let value = inputs.and_then(|inputs| whole.get(&inputs).cloned());
        let group = entry.group.as_deref().unwrap_or_default();
        let release = format!("{group}/{}", self.release.name);
        let bindings = self.target.control.spec.release_inputs.get(&release);
        let bound_at = steps_to("spec.releaseInputs", &[&release, name]);
        let (set_by, at) = match bindings.and_then(|bindings| bindings.get(name)) {
            None => {
                let default = [&steps_to("spec.inputs", &[name, "default"]), path].concat();
                let at = self.tracer.locate_release(entry, &default);
                ("its default".into(), Some(at))
            }
            Some(Binding::Value(_)) => {
                let path = [&bound_at, &steps("value"), path].concat();
                self.in_resource(Kind::DeploymentTarget, &path)
            }
            Some(binding @ Binding::FromFile(from)) => {
                let file = Place::local(&from.path);
                let path = [&pointer_steps(&from.pointer), path].concat();
                let key = self.tracer.key_in_file(&file, &path);
                (bound(binding, self.target).1, Some(key.span))
            }
            Some(binding) => {
                let (_, at) = self.in_resource(Kind::DeploymentTarget, &bound_at);
                (bound(binding, self.target).1, at)
            }
        };
        FieldValue::new(format!("inputs.{whole}"), value, set_by, at)
    }
}

/// Narrows the text of a line and those below it to the value of the deepest key of `path` that is written there. It
/// also returns the part of `path` below that key.
fn value_text<'t>(text: &'t str, path: &FieldPath) -> (&'t str, FieldPath) {
    let masked = template::mask(text);
    let first_line = masked.lines().next().unwrap_or_default();
    let mut start = 0;
    let mut depth = 0;
    for (at, step) in path.0.iter().enumerate() {
        let FieldStep::Key(key) = step else { continue };
        let written = format!("{key}:");
        let is_whole = |at: &usize| !first_line[..*at].ends_with(|c: char| c.is_alphanumeric());
        let places = first_line[start..].match_indices(&written);
        if let Some(found) = places.map(|(at, _)| start + at).find(is_whole) {
            start = found + written.len();
            depth = at + 1;
        }
    }
    // Within braces, the value ends where the next entry begins.
    let mut end = masked.len();
    if first_line[..start].contains('{') {
        let mut open = 0;
        let ends = |c: char| {
            open += i32::from("{[".contains(c)) - i32::from("}]".contains(c));
            open < 0 || open == 0 && c == ','
        };
        end = masked[start..]
            .find(ends)
            .map_or(end, |length| start + length);
    }
    let narrowed = text.get(start..end).filter(|_| masked.len() == text.len());
    (narrowed.unwrap_or(text), FieldPath(path.0[depth..].into()))
}

/// Returns the names below the [`ROOTS`] that the tags in `text` hold, also by way of the variables that `source` sets.
fn names_behind(text: &str, source: &str) -> Vec<FieldPath> {
    let mut found = Vec::new();
    let mut followed = Vec::new();
    let mut expressions = tags(text);
    while let Some(expression) = expressions.pop() {
        for name in names_in(expression) {
            let Some(FieldStep::Key(first)) = name.0.first() else {
                continue;
            };
            if ROOTS.contains(&&**first) {
                found.push(name);
            } else if !followed.contains(first) {
                expressions.extend(
                    tags(source)
                        .into_iter()
                        .filter_map(|tag| definition(tag, first)),
                );
                followed.push(first.clone());
            }
        }
    }
    found.sort();
    found.dedup();
    found
}

/// Returns what is inside each `{{ }}` and `{% %}`.
fn tags(text: &str) -> Vec<&str> {
    let inside = |open, close| {
        let starts = text.split(open).skip(1);
        starts
            .filter_map(move |rest: &str| Some(rest.split_once(close)?.0.trim_matches(['-', ' '])))
    };
    inside("{{", "}}").chain(inside("{%", "%}")).collect()
}

/// Returns the expression from which a `set` or a `for` takes this variable.
fn definition<'t>(tag: &'t str, variable: &str) -> Option<&'t str> {
    let (targets, expression) = match tag.split_once(' ')? {
        ("set", rest) => rest.split_once('=')?,
        ("for", rest) => rest.split_once(" in ")?,
        _ => return None,
    };
    let mut targets = targets.split(',');
    targets
        .any(|it| it.trim() == variable)
        .then_some(expression)
}

/// Returns the names in an expression, such as `values.hosts[0]["a-b"]`, without a method that is called on one.
fn names_in(mut expression: &str) -> Vec<FieldPath> {
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    let word = |text: &str| text.find(|c| !is_in_word(c)).unwrap_or(text.len());
    let mut names = Vec::new();
    while let Some(start) = expression.find(|c: char| is_in_word(c) || "'\"".contains(c)) {
        let mut rest = &expression[start..];
        if word(rest) == 0 {
            let (quote, text) = rest.split_at(1);
            expression = text.split_once(quote).map_or("", |(_, after)| after);
            continue;
        }
        let mut name = vec![FieldStep::Key(rest[..word(rest)].into())];
        rest = &rest[word(rest)..];
        loop {
            let (key, after) = match (rest.strip_prefix('.'), rest.strip_prefix('[')) {
                (Some(dotted), _) => dotted.split_at(word(dotted)),
                (_, Some(inner))
                    if inner.starts_with(|c: char| c.is_ascii_digit() || "'\"".contains(c)) =>
                {
                    inner.split_once(']').unwrap_or_default()
                }
                _ => break,
            };
            rest = after;
            if !after.starts_with('(') {
                let text = || FieldStep::Key(key.trim_matches(['\'', '"']).into());
                name.push(key.parse().map_or_else(|_| text(), FieldStep::Index));
            }
        }
        names.push(FieldPath(name));
        expression = rest;
    }
    names
}
