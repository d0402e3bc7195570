//! Writes YAML that nyl will read as a Jinja template. Imported text stays text, and only [`expression`]s are evaluated.

use nyl_yaml::Value;

/// Unicode reserves these two for a program's own use. They enclose an expression while it is part of a value.
const OPEN: char = '\u{fdd0}';
const CLOSE: char = '\u{fdd1}';
const OPENERS: [&str; 3] = ["{{", "{%", "{#"];
const CLOSERS: [&str; 3] = ["}}", "%}", "#}"];

/// Returns text that stands for a Jinja expression in a value. It is in hex, so that the YAML writer leaves it alone.
pub(super) fn expression(code: &str) -> String {
    format!("{OPEN}{}{CLOSE}", hex::encode(code))
}

pub(super) fn has_expression(value: &Value) -> bool {
    value.to_string().contains(OPEN)
}

/// Returns the Jinja literal of a text.
pub(super) fn literal(text: &str) -> String {
    Value::from(text).to_string()
}

/// Returns the expression for a path of keys below a variable.
pub(super) fn lookup(variable: &str, keys: &[String]) -> String {
    let mut code = variable.to_owned();
    for key in keys {
        let is_word = key.starts_with(|c: char| c.is_ascii_alphabetic())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_word {
            code += &format!(".{key}");
        } else {
            code += &format!("[{}]", literal(key));
        }
    }
    code
}

/// Returns the template that yields this document.
pub(super) fn write(document: &Value) -> String {
    let mut template = String::new();
    for line in nyl_yaml::to_string(document).split_inclusive('\n') {
        let mut rest = line;
        while let Some((before, code, after)) = next_expression(rest) {
            // A brace just before the expression would open it too early.
            match before.strip_suffix('{') {
                Some(before) => template += &(escaped(before) + "{% raw %}{{% endraw %}"),
                None => template += &escaped(before),
            }
            template += &format!("{{{{ {code} }}}}");
            rest = after;
        }
        template += &escaped(rest);
    }
    template
}

fn next_expression(text: &str) -> Option<(&str, String, &str)> {
    let (before, rest) = text.split_once(OPEN)?;
    let (code, after) = rest.split_once(CLOSE)?;
    let code = String::from_utf8(hex::decode(code).ok()?).ok()?;
    Some((before, code, after))
}

/// Returns a part of a line with whatever looks like a tag inside `raw`.
fn escaped(text: &str) -> String {
    let Some(start) = OPENERS.iter().filter_map(|tag| text.find(tag)).min() else {
        return text.into();
    };
    if text.contains("endraw") {
        return text.replace('{', "{% raw %}{{% endraw %}");
    }
    let ends = OPENERS.iter().chain(&CLOSERS);
    let end = ends
        .filter_map(|tag| text.rfind(tag))
        .max()
        .unwrap_or(start)
        + 2;
    let before = &text[..start];
    let tags = &text[start..end];
    let after = &text[end..];
    format!("{before}{{% raw %}}{tags}{{% endraw %}}{after}")
}

/// Removes the null and empty fields at the top of a mapping, so that what is not set is not written.
pub(super) fn without_empty(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !is_empty(field));
    }
    value
}

pub(super) fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
