//! Hides secret values in objects that are shown, and still shows which of them change.
//!
//! A value is secret if it stands in a Secret, or if it holds an admitted secret or a generated value anywhere else.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_compiler::compare::objects_in;
use nyl_compiler::release::chart::GeneratedValues;
use nyl_compiler::release::{Object, generated_secrets_in};
use nyl_compiler::{Compiler, RenderedFile, RenderedTree};
use nyl_diagnostic::{Diagnostic, Redactor};
use nyl_yaml::{Map, Value};

const STARS: &str = "***";
/// What tells the two sides of a masked value apart, where they differ.
const SIDE_MARKS: [&str; 2] = [" (before)", " (after)"];
/// The fields of a Secret that hold its values. `kubectl apply` keeps a copy of the whole Secret in the last one, and
/// people commit what they have exported.
const SECRET_FIELDS: [&str; 3] = [
    "/data",
    "/stringData",
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
];

/// A shorter value of a Secret that nyl knows nothing of is more likely a word, such as a user's name.
const SHORTEST_PASSWORD: usize = 10;

/// Masks objects for one diff or report. The default one knows only that Secrets are secret.
#[derive(Clone, Default)]
pub struct Masker {
    /// The secrets that may stand anywhere, also inside a longer text.
    known: Redactor,
    /// The whole texts of fields with a generated secret somewhere in them.
    generated: HashSet<String>,
}

impl Masker {
    pub fn new(admitted: Redactor) -> Self {
        Self {
            known: admitted,
            generated: HashSet::new(),
        }
    }

    /// Returns a masker that knows the secrets in these objects of a file.
    pub(crate) fn of_file(
        compiler: &Compiler,
        file: &RenderedFile,
        objects: &[&Object],
    ) -> Result<Self, Diagnostic> {
        let mut masker = Self::new(compiler.secrets_behind(&file.trace));
        for object in objects {
            if let Some(values) = &object.values {
                masker.add_generated(&file.entry.file.path, file.bytes(object)?, values)?;
            }
        }
        Ok(masker)
    }

    /// Learns the passwords and keys that charts generated in a tree.
    pub(crate) fn add_tree(&mut self, rendered: &RenderedTree) -> Result<(), Diagnostic> {
        for generated in &rendered.tree.generated {
            if let Some(file) = rendered.tree.file(&generated.path) {
                self.add_generated(&generated.path, rendered.bytes(file)?, &generated.values)?;
            }
        }
        Ok(())
    }

    /// Learns the passwords and keys that a chart generated in the one object of a file.
    fn add_generated(
        &mut self,
        path: &str,
        bytes: &[u8],
        values: &GeneratedValues,
    ) -> Result<(), Diagnostic> {
        let Some((_, object)) = &objects_in(path, bytes)?.pop() else {
            return Ok(());
        };
        for field in values.fields.iter().filter(|field| field.is_secret) {
            self.add_field(field.path.get(object));
        }
        self.add_secret(object, &Value::Null);
        Ok(())
    }

    /// Learns the generated secrets that the comments of a published file point at in its object.
    pub fn add_published(&mut self, file: &[u8], object: &Value) {
        for pointer in generated_secrets_in(file) {
            self.add_field(object.pointer(&pointer));
        }
    }

    fn add_field(&mut self, generated: Option<&Value>) {
        match generated {
            Some(field @ Value::String(text)) => {
                self.generated.insert(text.clone());
                // It may be quoted inside another text. Most lines of a longer one are no secret.
                if !text.trim().contains('\n') {
                    self.known.add_leaves(field);
                }
            }
            Some(other) => self.known.add_leaves(other),
            None => {}
        }
    }

    /// Learns the values of a Secret that `next` does not have. A published tree does not say which of them were
    /// generated, and they may stand in other objects too.
    pub fn add_secret(&mut self, object: &Value, next: &Value) {
        for section in ["data", "stringData"]
            .into_iter()
            .filter(|_| is_secret(object))
        {
            let entries = object[section].as_object().into_iter().flatten();
            for (_, value) in entries.filter(|(key, value)| next[section][key] != **value) {
                let text = match value.as_str().unwrap_or_default() {
                    encoded if section == "data" => decoded(encoded),
                    text => text.into(),
                };
                let is_word =
                    !text.contains(char::is_whitespace) && text.len() >= SHORTEST_PASSWORD;
                if is_word || text.contains("PRIVATE KEY-----") {
                    self.known.add(&text);
                }
            }
        }
    }

    /// Returns an object before and after, masked.
    pub fn both(&self, objects: [Option<&Value>; 2]) -> [Option<Value>; 2] {
        [0, 1].map(|side| {
            Some(self.masked(
                objects[side]?,
                objects[1 - side].unwrap_or(&Value::Null),
                side,
            ))
        })
    }

    /// Returns a file before and after, masked. Only a document with something to hide is written anew, and it keeps
    /// its leading comments.
    pub fn files(&self, path: &str, texts: [Option<&str>; 2]) -> [Option<String>; 2] {
        [0, 1].map(|side| {
            Some(self.masked_file(
                path,
                texts[side]?,
                texts[1 - side].unwrap_or_default(),
                side,
            ))
        })
    }

    fn masked_file(&self, path: &str, text: &str, other_text: &str, side: usize) -> String {
        let others = objects_in(path, other_text.as_bytes()).unwrap_or_default();
        let mut shown = String::new();
        let mut copied = 0;
        for piece in nyl_yaml::split(text) {
            let hidden = match objects_in(path, piece.text.as_bytes()).as_deref() {
                Ok([]) => continue,
                Ok([(identity, object)]) => {
                    let other = others.iter().find(|(other, _)| other == identity);
                    let masked =
                        self.masked(object, other.map_or(&Value::Null, |(_, other)| other), side);
                    if masked == *object {
                        continue;
                    }
                    nyl_yaml::to_string(&masked)
                }
                _ => "# not shown, because it may hold a Secret\n".into(),
            };
            shown += &text[copied..piece.content_offset().unwrap_or(piece.offset)];
            shown += &hidden;
            copied = piece.offset + piece.text.len();
        }
        self.known.text(&(shown + &text[copied..]))
    }

    fn masked(&self, object: &Value, other: &Value, side: usize) -> Value {
        let mut object = object.clone();
        self.hide_within(&mut object, other, side);
        object
    }

    /// `other` is what the other side has in the same place.
    fn hide_within(&self, value: &mut Value, other: &Value, side: usize) {
        // A Secret may also lie inside another object, such as a List or an operator's template.
        let secret_fields = if is_secret(value) {
            &SECRET_FIELDS[..]
        } else {
            &[]
        };
        for field in secret_fields {
            if let Some(secret) = value.pointer_mut(field) {
                hide_all(secret, other.pointer(field), side);
            }
        }
        match value {
            Value::Object(entries) => {
                for (key, item) in entries.iter_mut() {
                    self.hide_within(item, &other[key], side);
                }
                self.hide_keys(entries, other, side);
            }
            Value::Array(items) => {
                for (at, item) in items.iter_mut().enumerate() {
                    self.hide_within(item, counterpart(item, at, other), side);
                }
            }
            Value::String(_) | Value::Number(_)
                if !self.known.is_empty() || !self.generated.is_empty() =>
            {
                self.hide_known(value, other, side)
            }
            _ => {}
        }
    }

    /// Masks the keys that hold a secret. Where the next object has a new key of that kind, any key that it has lost
    /// may hold the previous secret.
    fn hide_keys(&self, entries: &mut Map, other: &Value, side: usize) {
        let mut their_keys = other.as_object().into_iter().flat_map(Map::keys);
        let has_successor =
            side == 0 && their_keys.any(|key| self.known.is_in(key) && !entries.contains_key(key));
        if has_successor || entries.keys().any(|key| self.known.is_in(key)) {
            for (key, item) in std::mem::take(entries) {
                let is_replaced = has_successor && other.get(&key).is_none();
                let mut shown = if is_replaced {
                    STARS.into()
                } else {
                    self.known.text(&key)
                };
                if shown != key && !other.is_null() && other.get(&key).is_none() {
                    shown += SIDE_MARKS[side];
                }
                entries.insert(shown, item);
            }
        }
    }

    /// Masks one text or number. The secret that a changed field used to hold is no longer known, so where the next
    /// value has a secret, the previous one is hidden too.
    fn hide_known(&self, value: &mut Value, other: &Value, side: usize) {
        let ours = as_text(value);
        let theirs = as_text(other);
        if self.generated.contains(&ours) || self.generated.contains(&theirs) && side == 0 {
            return hide_all(value, Some(other).filter(|other| !other.is_null()), side);
        }
        let their_lines: Vec<_> = theirs.lines().collect();
        let has_secret = |text: &str| {
            self.known.is_in(text) || text.lines().any(|line| self.is_encoded_secret(line))
        };
        let is_replaced_by_secret = side == 0 && ours != theirs && has_secret(&theirs);
        if ours.starts_with(STARS) && !self.known.is_in(&ours)
            || !(is_replaced_by_secret || has_secret(&ours))
        {
            return;
        }
        let mut shown = String::new();
        for line in ours.split_inclusive('\n') {
            let content = line.trim_end_matches(['\r', '\n']);
            let differs = !other.is_null() && !their_lines.contains(&content);
            let masked = match self.known.text(content) {
                _ if self.is_encoded_secret(content) || is_replaced_by_secret && differs => {
                    STARS.into()
                }
                masked => masked,
            };
            shown += &masked;
            if differs && masked != content {
                shown += SIDE_MARKS[side];
            }
            shown += &line[content.len()..];
        }
        *value = shown.into();
    }

    /// Whether a line is Base64 for a longer text with a secret in it, such as `user:password`.
    fn is_encoded_secret(&self, line: &str) -> bool {
        line.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c))
            .any(|word| !self.known.is_in(word) && self.known.is_in(&decoded(word)))
    }
}

/// Masks the secret values of `object` in a server's message, which may quote what it refuses.
pub(crate) fn without_secrets(message: &str, object: &Value) -> String {
    let mut redactor = Redactor::default();
    if is_secret(object) {
        redactor.add_leaves(&object["data"]);
        redactor.add_leaves(&object["stringData"]);
    }
    redactor.text(message)
}

pub(crate) fn is_secret(object: &Value) -> bool {
    object["kind"] == "Secret"
        && object["apiVersion"]
            .as_str()
            .is_none_or(|version| version == "v1")
}

/// Returns the text that `word` is Base64 for, or an empty one.
fn decoded(word: &str) -> String {
    String::from_utf8_lossy(&BASE64_STANDARD.decode(word).unwrap_or_default()).into_owned()
}

fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.to_string(),
        _ => String::new(),
    }
}

/// Returns the item of the list `other` that stands for `item`: the one with its name, or else at its position.
fn counterpart<'o>(item: &Value, at: usize, other: &'o Value) -> &'o Value {
    let mut others = other.as_array().into_iter().flatten();
    let named = item["name"]
        .as_str()
        .and_then(|name| others.find(|other| other["name"] == name));
    named.unwrap_or(&other[at])
}

/// Masks every value below `secret`.
fn hide_all(secret: &mut Value, other: Option<&Value>, side: usize) {
    match secret {
        Value::Null => {}
        Value::Object(entries) => {
            for (key, value) in entries {
                hide_all(value, other.and_then(|other| other.get(key)), side);
            }
        }
        _ if other.is_some_and(|other| other != secret) => {
            *secret = format!("{STARS}{}", SIDE_MARKS[side]).into()
        }
        _ => *secret = STARS.into(),
    }
}
