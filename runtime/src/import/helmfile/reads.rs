//! Has each `readFile` of an absolute path read from the mirror. The real file may be secret, and `tpl` may run what it
//! holds.

use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

const FUNCTION: &[u8] = b"readFile";
/// Marks the start of a computed path, since no function that a pipe can feed replaces only a prefix.
const START: &str = "<nyl-import>";
const QUOTES: [char; 2] = ['`', '"'];

static ABSOLUTE_LITERAL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?-u)(\breadFile +\\?["`])/"#).expect("the pattern is valid"));
/// Its group is there if the path is written out.
static CALL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)[\s(|={]readFile\b( +\\?["`])?"#).expect("the pattern is valid")
});

/// Returns a file's text with its calls redirected to `mirror`, if it has any that could leave it.
pub(super) fn redirected(text: &[u8], mirror: &str) -> Option<Vec<u8>> {
    let mut changed = Vec::new();
    let mut copied = 0;
    for call in CALL.captures_iter(text).filter(|it| it.get(1).is_none()) {
        let operand = call.get_match().end();
        let start = operand - FUNCTION.len();
        if start < copied || !is_in_action(&text[..start]) {
            continue;
        }
        let Some(length) = command_length(&text[operand..]) else {
            continue;
        };
        // A template for later stands in a raw string, which a further backtick would end.
        let backticks = text[..start].iter().filter(|byte| **byte == b'`').count();
        let [before, after] = wrapper(QUOTES[backticks % 2], mirror);
        let rest = &text[operand..operand + length];
        let nested = redirected(&[b"{{", rest].concat(), mirror);
        changed.extend(&text[copied..start]);
        changed.extend(before.as_bytes());
        changed.extend(nested.as_ref().map_or(rest, |it| &it[2..]));
        changed.extend(after.as_bytes());
        copied = operand + length;
    }
    if copied == 0 && !ABSOLUTE_LITERAL.is_match(text) {
        return None;
    }
    changed.extend(&text[copied..]);
    let moved = ABSOLUTE_LITERAL.replace_all(&changed, |call: &Captures<'_>| {
        match &changed[call.get_match().end() - 1..] {
            path if path.starts_with(mirror.as_bytes()) => call[0].to_vec(),
            _ => [&call[1], mirror.as_bytes(), b"/"].concat(),
        }
    });
    Some(moved.into_owned())
}

/// Returns a text with its computed calls as they were written.
pub(super) fn restored(text: &str, mirror: &str) -> String {
    let mut text = text.to_owned();
    for quote in QUOTES {
        let [before, after] = wrapper(quote, mirror);
        text = text.replace(&before, "readFile").replace(&after, "");
    }
    text
}

/// Returns what takes the place of the function's name, and what follows its operand. A piped path arrives alike.
fn wrapper(quote: char, mirror: &str) -> [String; 2] {
    let marked = |rest: &str| format!("{quote}{START}{rest}{quote}");
    let root = marked("/");
    let mirrored = marked(&format!("{mirror}/"));
    [
        format!("printf {}", marked("%s")),
        format!(
            " | replace {mirrored} {root} | replace {root} {mirrored} | trimPrefix {} | readFile",
            marked("")
        ),
    ]
}

fn is_in_action(before: &[u8]) -> bool {
    let mut pairs = before.windows(2).rev();
    pairs.find(|pair| matches!(*pair, b"{{" | b"}}")) == Some(b"{{")
}

/// Returns how far the command reaches that goes on in `rest`, without the blanks at its end.
fn command_length(rest: &[u8]) -> Option<usize> {
    let mut depth = 0;
    let mut quote = None;
    let mut at = 0;
    loop {
        match (quote, &rest[at.min(rest.len())..]) {
            (_, []) | (Some(b'"'), [b'\n', ..]) => return None,
            (Some(b'"') | None, [b'\\', ..]) => at += 1,
            (Some(open), [byte, ..]) => quote = Some(open).filter(|open| open != byte),
            (None, [open @ (b'"' | b'`'), ..]) => quote = Some(*open),
            (None, [b'(', ..]) => depth += 1,
            (None, [b')' | b'|', ..] | [b'}', b'}', ..] | [b'-', b'}', b'}', ..]) if depth == 0 => {
                return Some(rest[..at].trim_ascii_end().len());
            }
            (None, [b')', ..]) => depth -= 1,
            (None, _) => {}
        }
        at += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_computed_call_is_redirected_and_can_be_restored() {
        for (call, count) in [
            ("{{readFile $a}}", 1),
            ("{{- readFile .Values.a -}}", 1),
            (r#"{{ tpl (readFile (printf "%s/)|" (env "A"))) . }}"#, 1),
            (r#"{{ $a :=readFile $b | quote }}{{ "/a" | readFile }}"#, 2),
            ("{{ readFile\n(readFile $a | trim) }}", 2),
            ("{{`{{ readFile .Release.Name }}`}}", 1),
        ] {
            let changed = String::from_utf8(redirected(call.as_bytes(), "/m").unwrap()).unwrap();
            assert_eq!(changed.matches("trimPrefix").count(), count, "{changed}");
            assert_eq!(restored(&changed, "/m"), call);
        }
        for other in [
            r#"{{ readFile "a" }} readFile b {{ .readFile }}"#,
            "{{ fail \"use readFile here\" }}\n",
        ] {
            assert_eq!(redirected(other.as_bytes(), "/m"), None, "{other}");
        }
    }
}
