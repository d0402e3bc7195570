//! A key as it stands in a file, with what is written below it.

use nyl_diagnostic::Span;
use nyl_yaml::{Dialect, Step, Value};

use super::{Document, locate};

/// Where a key is written, or else the nearest key above it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WrittenKey {
    pub(crate) span: Span,
    /// Whether the key itself was found.
    pub(crate) is_exact: bool,
    /// Whether it holds a YAML anchor that is used, so that the file would break without it.
    pub(crate) holds_anchor: bool,
}

impl WrittenKey {
    /// Finds a key in a file that is no template. Of several documents, the last that has it counts.
    pub(crate) fn in_text(file: &str, text: &str, path: &[Step]) -> Self {
        let pieces = Vec::from_iter(nyl_yaml::split(text).filter(|piece| piece.has_content()));
        let exact = pieces.iter().rfind(|it| nyl_yaml::locate(**it, path).exact);
        let Some(piece) = exact.or(pieces.first()) else {
            return Self::nowhere(file);
        };
        let range = locate(*piece, path);
        Self {
            holds_anchor: exact.is_some() && holds_anchor(text, range.start),
            span: Span::new(file, text, range),
            is_exact: exact.is_some(),
        }
    }

    pub(crate) fn nowhere(file: &str) -> Self {
        Self {
            span: Span::whole_file(file),
            is_exact: false,
            holds_anchor: false,
        }
    }
}

impl Document {
    /// Returns the document as templating has left it, before nyl filled anything in.
    pub(crate) fn as_written(&self) -> Value {
        let read = nyl_yaml::documents(self.piece().text, Dialect::Own).next();
        read.and_then(Result::ok)
            .map(|it| it.value)
            .unwrap_or_default()
    }

    /// Finds a key, on the line of the template that has printed it wherever that can be told.
    pub(crate) fn written_key(&self, path: &[Step]) -> WrittenKey {
        let found = nyl_yaml::locate(self.piece(), path);
        let span = self.span_at(path);
        let printer =
            (span.rendered || span.line == 0).then(|| self.text.printer_of(found.key.start));
        WrittenKey {
            span: printer.flatten().unwrap_or(span),
            is_exact: found.exact,
            holds_anchor: found.exact && holds_anchor(self.text.content(), found.key.start),
        }
    }
}

/// Returns the text from `start` to the end of its line, with the lines below that belong to a key there.
pub(crate) fn block_at(text: &str, start: usize) -> &str {
    let column = start - text[..start].rfind('\n').map_or(0, |at| at + 1);
    let mut lines = text[start..].split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    let is_below = |line: &&str| {
        let content = line.trim_start();
        let indent = line.len() - content.len();
        content.is_empty()
            || content.starts_with('#')
            || indent > column
            || indent == column && content.starts_with("- ") && !first.starts_with("- ")
    };
    let length: usize = lines.take_while(is_below).map(str::len).sum();
    &text[start..start + first.len() + length]
}

fn holds_anchor(text: &str, start: usize) -> bool {
    let words = block_at(text, start).split(|c: char| c.is_whitespace() || "{}[],".contains(c));
    let mut anchors = words.filter_map(|word| word.strip_prefix('&'));
    anchors.any(|name| !name.is_empty() && text.contains(&format!("*{name}")))
}
