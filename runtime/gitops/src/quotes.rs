//! Hides secrets in the messages that policies and rules compute from an object.

use std::cell::RefCell;
use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_compiler::check::schemas::{CheckRequest, Quote, Report};
use nyl_compiler::{Compiler, RenderedTree};
use nyl_diagnostic::{Outcome, Redactor};
use nyl_yaml::Value;

use crate::mask::Masker;

/// An expression may cut a secret up. This many characters of one in a row are hardly there by chance.
const PIECE: usize = 6;
/// A shorter secret would match too much else.
const SHORTEST_SECRET: usize = 4;

/// Runs the check stage over trees, with the messages masked as a diff of them would be.
pub(crate) fn check_trees(
    compiler: &Compiler,
    trees: &[RenderedTree],
    request: CheckRequest,
) -> Outcome<Option<Report>> {
    let maskers = RefCell::new(HashMap::new());
    compiler.check_trees(trees, request, &|quote| {
        let rendered = trees
            .iter()
            .find(|it| quote.target == Some(&it.tree.target));
        let rendered = rendered.expect("only these trees are checked");
        let mut maskers = maskers.borrow_mut();
        let masker = match maskers.entry(&rendered.tree.target) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let mut masker = Masker::new(compiler.secrets_behind(&rendered.trace));
                masker.add_tree(rendered)?;
                new.insert(masker)
            }
        };
        Ok(masked(masker, &quote))
    })
}

/// Returns a quote without the secrets that `masker` knows, and without any piece of what it hides in the object.
pub(crate) fn masked(masker: &Masker, quote: &Quote<'_>) -> String {
    let mut hidden = Vec::new();
    for (object, shown) in quote.sides.iter().zip(masker.both(quote.sides)) {
        if let (Some(object), Some(shown)) = (object, shown) {
            add_hidden(object, &shown, &mut hidden);
        }
    }
    // Changing the case of ASCII letters moves no byte.
    let folded = quote.text.to_ascii_lowercase();
    let mut places = HashMap::<_, Vec<_>>::new();
    for length in SHORTEST_SECRET..=PIECE {
        for (at, piece) in pieces(&folded, length) {
            places.entry(piece).or_default().push(at..at + piece.len());
        }
    }
    let mut redactor = Redactor::default();
    for secret in hidden {
        let secret = secret.to_ascii_lowercase();
        let length = secret.chars().take(PIECE).count().max(SHORTEST_SECRET);
        for (_, piece) in pieces(&secret, length) {
            for place in places.remove(piece).unwrap_or_default() {
                redactor.add(&quote.text[place]);
            }
        }
    }
    let [_, shown] = masker.both([None, Some(&redactor.text(quote.text).into())]);
    shown
        .as_ref()
        .and_then(Value::as_str)
        .unwrap_or_default()
        .into()
}

/// Returns each run of `length` characters, with its place.
fn pieces(text: &str, length: usize) -> impl Iterator<Item = (usize, &str)> {
    let bounds = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    bounds
        .clone()
        .zip(bounds.skip(length))
        .map(|(start, end)| (start, &text[start..end]))
}

/// Collects the lines of `value` that `shown` lacks. An expression may see a text encoded, or decoded.
fn add_hidden(value: &Value, shown: &Value, hidden: &mut Vec<String>) {
    match value {
        _ if value == shown => {}
        Value::Object(entries) => {
            for (key, item) in entries {
                hidden.extend(shown.get(key).is_none().then(|| key.clone()));
                add_hidden(item, &shown[key], hidden);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                add_hidden(item, &shown[at], hidden);
            }
        }
        Value::String(text) => {
            let kept = HashSet::<_>::from_iter(shown.as_str().unwrap_or_default().lines());
            hidden.extend(
                text.lines()
                    .filter(|line| !kept.contains(line))
                    .map(String::from),
            );
            hidden.push(BASE64_STANDARD.encode(text));
            hidden.extend(
                BASE64_STANDARD
                    .decode(text)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok()),
            );
        }
        _ => hidden.push(value.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_piece_of_a_hidden_value_is_left() {
        let before = json!({"kind": "Secret", "data": {"key": "Zm9ybWVyLXZhbHVl"}});
        let after = json!({"kind": "Secret", "metadata": {"name": "database"}, "stringData": {"url": "db://ädmin:Xq7Lp2Vw9@host", "pin": "4711"}});
        for (text, expected) in [
            ("database has Xq7Lp2Vw9", "database has ***"),
            ("XQ7LP2 and ädmin:xq", "*** and ***"),
            ("pin 4711 is NDcxMQ==", "pin *** is ***"),
            ("was former-value, or Zm9ybWVyLX", "was ***, or ***"),
            ("the url has no port", "the url has no port"),
        ] {
            let quote = Quote {
                target: None,
                sides: [Some(&before), Some(&after)],
                text,
            };
            assert_eq!(masked(&Masker::default(), &quote), expected);
        }
    }
}
