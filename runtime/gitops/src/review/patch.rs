//! Unified diffs, in the form that Git prints and applies.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

use gix::diff::blob::{Algorithm, Diff, Hunk, InternedInput};
use nyl_compiler::compare::{Comparison, Verb};
use nyl_compiler::db::place::below;
use nyl_diagnostic::Diagnostic;
use nyl_yaml::Value;
use rayon::prelude::*;
use serde::Serialize;

use super::{ReviewRequest, Substance};
use crate::mask::Masker;

/// The unchanged lines shown around a change.
const CONTEXT: u32 = 3;
/// Stands for the carriage return of a Windows line ending.
const RETURN_SIGN: char = '␍';

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FilePatch {
    /// Below the prefix.
    pub path: String,
    pub change: Verb,
    pub lines_added: u32,
    pub lines_removed: u32,
    #[serde(skip)]
    pub text: String,
    #[serde(skip)]
    pub substance: Substance,
}

impl FilePatch {
    /// Returns the diff of an object, in which each line of an embedded text is a line.
    pub(crate) fn of_object(
        folder: &str,
        path: String,
        renamed_from: Option<String>,
        sides: [Option<&Value>; 2],
    ) -> Self {
        let texts = sides.map(|side| {
            let mut object = side?.clone();
            show_lines(&mut object);
            Some(nyl_yaml::to_string(&object))
        });
        Self::new(
            folder,
            path,
            renamed_from,
            texts.each_ref().map(Option::as_deref),
            Substance::of_objects(sides),
        )
    }

    /// There is no `index` line, whose digests could confirm a guess at a masked value. In the text, the paths are below
    /// `folder`.
    pub(crate) fn new(
        folder: &str,
        path: String,
        renamed_from: Option<String>,
        [before, after]: [Option<&str>; 2],
        substance: Substance,
    ) -> Self {
        let old_path = below(folder, renamed_from.as_ref().unwrap_or(&path));
        let new_path = below(folder, &path);
        let old = format!("a/{old_path}");
        let new = format!("b/{new_path}");
        let mut text = format!("diff --git {old} {new}\n");
        let (change, header, old, new) = match (before, after) {
            (None, _) => (
                Verb::Added,
                "new file mode 100644\n".into(),
                "/dev/null",
                &*new,
            ),
            (_, None) => (
                Verb::Removed,
                "deleted file mode 100644\n".into(),
                &*old,
                "/dev/null",
            ),
            _ if renamed_from.is_some() => (
                Verb::Moved,
                format!("rename from {old_path}\nrename to {new_path}\n"),
                &*old,
                &*new,
            ),
            _ => (Verb::Changed, String::new(), &*old, &*new),
        };
        text += &header;
        let input = InternedInput::new(before.unwrap_or_default(), after.unwrap_or_default());
        let mut diff = Diff::compute(Algorithm::Histogram, &input);
        diff.postprocess_lines(&input);
        let hunks: Vec<_> = diff.hunks().collect();
        if !hunks.is_empty() {
            _ = write!(text, "--- {old}\n+++ {new}\n");
        }
        let near = hunks.chunk_by(|one, next| next.before.start - one.before.end <= 2 * CONTEXT);
        near.for_each(|hunks| write_hunks(&input, hunks, &mut text));
        Self {
            path,
            change,
            lines_added: diff.count_additions(),
            lines_removed: diff.count_removals(),
            text,
            substance,
        }
    }
}

/// YAML can write a text with a carriage return or another control character only on one line. Such characters are
/// replaced with signs for them, so that the text can be a block.
fn show_lines(value: &mut Value) {
    match value {
        Value::Object(entries) => entries.values_mut().for_each(show_lines),
        Value::Array(items) => items.iter_mut().for_each(show_lines),
        Value::String(text) if text.contains(['\n', '\r']) && text.contains(needs_sign) => {
            let mut shown = String::new();
            let mut rest = text.chars().peekable();
            while let Some(character) = rest.next() {
                match character {
                    '\r' if rest.peek() == Some(&'\n') => shown.push(RETURN_SIGN),
                    '\r' => shown.push_str("⟨CR⟩\n"),
                    _ if needs_sign(character) => {
                        _ = write!(shown, "⟨U+{:04X}⟩", u32::from(character))
                    }
                    _ => shown.push(character),
                }
            }
            *text = shown;
        }
        _ => {}
    }
}

/// The signs themselves are replaced too, so that two texts never look the same.
fn needs_sign(character: char) -> bool {
    match character {
        '\n' | '\t' => false,
        RETURN_SIGN | '⟨' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            true
        }
        _ => character.is_control(),
    }
}

/// Changes that are close enough to share one header. There is at least one.
fn write_hunks(input: &InternedInput<&str>, hunks: &[Hunk], text: &mut String) {
    let first = &hunks[0];
    let last = &hunks[hunks.len() - 1];
    let lead = CONTEXT.min(first.before.start);
    let trail = CONTEXT.min(input.before.len() as u32 - last.before.end);
    // An empty range is named by the line before it.
    let range =
        |start: u32, end: u32| format!("{},{}", start + u32::from(end > start), end - start);
    let old = range(first.before.start - lead, last.before.end + trail);
    _ = writeln!(
        text,
        "@@ -{old} +{} @@",
        range(first.after.start - lead, last.after.end + trail)
    );
    let mut lines = |sign: char, range: Range<u32>| {
        let tokens = if sign == '+' {
            &input.after
        } else {
            &input.before
        };
        for line in tokens[range.start as usize..range.end as usize]
            .iter()
            .map(|token| input.interner[*token])
        {
            _ = write!(
                text,
                "{sign}{line}{}",
                if line.ends_with('\n') {
                    ""
                } else {
                    "\n\\ No newline at end of file\n"
                }
            );
        }
    };
    let mut at = first.before.start - lead;
    for hunk in hunks {
        lines(' ', at..hunk.before.start);
        lines('-', hunk.before.clone());
        lines('+', hunk.after.clone());
        at = hunk.before.end;
    }
    lines(' ', at..at + trail);
}

/// Returns the diff of every selected file whose bytes differ.
pub(super) fn of_files(
    comparison: &Comparison<'_>,
    request: &ReviewRequest,
    masker: &Masker,
    folder: &str,
) -> Result<Vec<FilePatch>, Diagnostic> {
    let Comparison { before, after, .. } = comparison;
    let mut paths = BTreeSet::new();
    for tree in [before, after] {
        let differing = tree
            .files
            .keys()
            .copied()
            .filter(|path| before.files.get(path) != after.files.get(path));
        paths.extend(differing.filter(|path| request.selection.includes(tree, path)));
    }
    let patches = paths.into_par_iter().map(|path| {
        let bytes = [before.bytes(path)?, after.bytes(path)?];
        let texts = bytes
            .each_ref()
            .map(|bytes| bytes.as_deref().map(String::from_utf8_lossy));
        let texts = texts.each_ref().map(Option::as_deref);
        let masked = (!request.show_secrets).then(|| masker.files(path, texts));
        let shown = masked
            .as_ref()
            .map_or(texts, |masked| masked.each_ref().map(Option::as_deref));
        Ok(FilePatch::new(
            folder,
            path.into(),
            None,
            shown,
            Substance::of_files(shown),
        ))
    });
    patches.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the lines that the diff of two texts removes and adds, without their indentation.
    fn changed(before: &str, after: &str) -> Vec<String> {
        let sides = [before, after].map(|text| serde_json::json!({"data": [{"file": text}]}));
        let patch = FilePatch::of_object("", "a".into(), None, sides.each_ref().map(Some));
        let lines = patch
            .text
            .lines()
            .filter(|line| line.starts_with("- ") || line.starts_with("+ "));
        lines.map(|line| line[1..].trim_start().into()).collect()
    }

    #[test]
    fn a_changed_line_of_embedded_text_is_one_line_whatever_its_ending() {
        for (ending, shown) in [
            ("\n", ""),
            ("\r\n", "␍"),
            ("\r", "⟨CR⟩"),
            ("\u{1b}\t\n", "⟨U+001B⟩\t"),
        ] {
            let text = |middle: &str| format!("\u{feff}a{ending}{middle}{ending}c{ending}");
            assert_eq!(
                changed(&text("old"), &text("new")),
                [format!("old{shown}"), format!("new{shown}")]
            );
        }
        assert_eq!(changed("a\nb\nc\n", "a\nb\r\nc\n"), ["b", "b␍"]);
        assert_eq!(changed("a\r\n", "a␍\n"), ["a␍", "a⟨U+240D⟩"]);
    }
}
