//! The line of a template that has printed a line which templating has both moved and changed.

use nyl_diagnostic::Span;

use super::{Text, may_print};
use crate::project::template::mask;

impl Text {
    /// Returns whether templating has read a secret, so that only what the source has may be shown.
    pub(crate) fn may_hold_secret(&self) -> bool {
        self.secret
    }

    /// Returns the line of the source that has printed the content's byte `at`. Where several lines have the same shape,
    /// they must each have printed once.
    pub(in crate::project::document) fn printer_of(&self, at: usize) -> Option<Span> {
        let content = self.content();
        let start = content[..at].rfind('\n').map_or(0, |at| at + 1);
        let line = content[start..].lines().next()?.trim_end();
        let masked = mask(&self.source);
        let written = (1..).zip(masked.lines().map(str::trim_end));
        let printers = Vec::from_iter(written.filter(|(_, written)| may_print(written, line)));
        let count = |text: &str| {
            let is_alike = |line: &&str| printers.iter().any(|(_, it)| may_print(it, line));
            text.lines().map(str::trim_end).filter(is_alike).count()
        };
        let (number, _) = match printers[..] {
            [only] => only,
            _ if count(content) == printers.len() => *printers.get(count(&content[..start]))?,
            _ => return None,
        };
        Some(self.span_of_line(number))
    }
}
