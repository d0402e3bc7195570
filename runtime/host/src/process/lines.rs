//! Showing a tool's output line by line, without its secrets.

use nyl_diagnostic::Redactor;

/// A longer line is shown in parts.
const LONGEST_LINE: usize = 64 << 10;

/// Turns a tool's output into masked lines, wherever its writes are cut.
pub struct Lines<'l> {
    redactor: &'l Redactor,
    show: &'l dyn Fn(&str),
    pending: Vec<u8>,
    /// This much at the start of `pending` was shown already. It is kept to recognise a secret that began in it.
    shown: usize,
}

impl<'l> Lines<'l> {
    pub fn new(redactor: &'l Redactor, show: &'l dyn Fn(&str)) -> Self {
        Self {
            redactor,
            show,
            pending: vec![],
            shown: 0,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        for part in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.pending.extend(part);
            let longest = self.redactor.reach();
            if part.ends_with(b"\n") {
                self.finish();
            } else if self.pending.len() > LONGEST_LINE + 2 * longest {
                let end = self.pending.len() - longest;
                self.show_up_to(end);
                self.pending.drain(..end - longest);
                self.shown = longest;
            }
        }
    }

    /// Shows what is left of the last line.
    pub fn finish(&mut self) {
        if self.pending.len() > self.shown {
            self.show_up_to(self.pending.len());
        }
        self.pending.clear();
        self.shown = 0;
    }

    fn show_up_to(&self, end: usize) {
        let line = self.redactor.part(&self.pending, self.shown..end);
        (self.show)(line.trim_end_matches(['\n', '\r']));
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    fn shown(secrets: &[&str], output: &str, chunk: usize) -> String {
        let mut redactor = Redactor::default();
        let all = RefCell::new(vec![]);
        for secret in secrets {
            redactor.add(secret);
        }
        let show = |line: &str| all.borrow_mut().push(line.to_owned());
        let mut lines = Lines::new(&redactor, &show);
        for bytes in output.as_bytes().chunks(chunk) {
            lines.write(bytes);
        }
        lines.finish();
        all.take().join("|")
    }

    #[test]
    fn secrets_are_masked_wherever_the_output_is_cut() {
        let secrets = ["hunter2", "r2d2", "first line\r\nsecond \"line\"\n"];
        let output = "a hunter2d2 b\nfirst line\nsecond \"line\"\n\nfirst line\\r\\nsecond \\\"line\\\" hunter2";
        for chunk in 1..output.len() {
            assert_eq!(shown(&secrets, output, chunk), "a *** b|***|***||*** ***");
        }
    }

    #[test]
    fn a_secret_stays_masked_where_an_endless_line_is_broken() {
        for shift in 0..200 {
            let output = format!(
                "{}SECRET{}",
                "x".repeat(LONGEST_LINE - 10 + shift),
                "y".repeat(300)
            );
            let shown = shown(&["SECRET"], &output, 1);
            assert!(shown.contains('|') && !shown.contains(char::is_uppercase));
            assert_eq!(shown.matches(['x', 'y']).count(), output.len() - 6);
        }
    }
}
