//! Leaves out of a field's origin each value that may be a secret. Names, files and lines stay.

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_yaml::Value;

use super::{FieldOrigin, FieldValue, ValueEffect};
use crate::release::chart::{FieldPath, FieldStep};

/// A shorter text is part of a secret by chance.
const SHORTEST_SECRET: usize = 4;

#[derive(Default)]
pub(super) struct Secrecy {
    /// Whether the field is a Secret's data or a generated password, and so all that feeds it may be one.
    pub(super) is_secret: bool,
    /// Whether the Release reads a secret. A template may have turned it into anything, so only a chart's defaults are safe.
    pub(super) reads_secret: bool,
    /// The data of the Release's Secrets. A checksum elsewhere is fed by the same values.
    data: Vec<String>,
}

impl Secrecy {
    pub(super) fn of(object: &Value, path: &FieldPath) -> Self {
        let key = |at: usize| match path.0.get(at) {
            Some(FieldStep::Key(key)) => key.as_str(),
            _ => "",
        };
        let is_open = matches!(key(0), "apiVersion" | "kind" | "type" | "immutable")
            || key(0) == "metadata" && matches!(key(1), "name" | "namespace" | "labels");
        Self {
            is_secret: object["kind"] == "Secret" && !is_open,
            ..Self::default()
        }
    }

    pub(super) fn add_data_of(&mut self, secret: &Value) {
        let texts = |key: &str| {
            let entries = secret[key].as_object().into_iter().flatten();
            entries.map(|(_, value)| text_of(value))
        };
        self.data.extend(texts("stringData"));
        for text in texts("data") {
            let decoded = BASE64_STANDARD.decode(text.trim()).unwrap_or_default();
            self.data
                .extend([String::from_utf8_lossy(&decoded).into(), text]);
        }
    }

    pub(super) fn hide(&self, mut origin: FieldOrigin) -> FieldOrigin {
        self.hide_all(&mut origin.values, false);
        let holds_hidden = origin
            .values
            .iter()
            .any(|it| it.value.is_none() && it.effect == ValueEffect::Changes);
        let of_changes = origin
            .changes
            .iter_mut()
            .flat_map(|it| [&mut it.before, &mut it.after]);
        for value in of_changes.chain([&mut origin.value]) {
            self.hide_value(value, false);
            value.take_if(|_| holds_hidden);
        }
        if self.is_secret {
            for line in origin.source.iter_mut().chain(&mut origin.called_from) {
                line.text = None;
            }
        }
        origin
    }

    fn hide_all(&self, values: &mut [FieldValue], feeds_secret: bool) {
        for fed in values {
            self.hide_value(&mut fed.value, fed.is_chart_default);
            fed.value.take_if(|_| feeds_secret || fed.reaches_secret);
            self.hide_all(&mut fed.values, fed.value.is_none());
        }
    }

    fn hide_value(&self, value: &mut Option<Value>, is_chart_default: bool) {
        let is_unsafe = self.is_secret || self.reads_secret && !is_chart_default;
        value.take_if(|value| is_unsafe || self.is_in_data(value));
    }

    fn is_in_data(&self, value: &Value) -> bool {
        match value {
            Value::Object(entries) => entries.values().any(|it| self.is_in_data(it)),
            Value::Array(items) => items.iter().any(|it| self.is_in_data(it)),
            Value::Bool(_) | Value::Null => false,
            Value::Number(_) | Value::String(_) => {
                let text = text_of(value);
                let holds =
                    |whole: &str, part: &str| part.len() >= SHORTEST_SECRET && whole.contains(part);
                let is_it =
                    |data: &String| *data == text || holds(data, &text) || holds(&text, data);
                !text.is_empty() && self.data.iter().any(is_it)
            }
        }
    }
}

fn text_of(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
