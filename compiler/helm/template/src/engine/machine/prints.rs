//! Which text or action of which template has printed a place in the output.

use std::ops::Range;

use super::{CallSite, Machine};
use crate::Frame;

/// What has been printed so far. A machine has one only if it was asked to.
#[derive(Default)]
pub(super) struct PrintLog<'a> {
    /// The prints whose text is still in the machine's output.
    open: Vec<Print<'a>>,
    /// The outputs of the files, `include`s and `tpl`s that have ended, in that order.
    passages: Vec<Passage<'a>>,
}

/// One run of text or one action, and what it added to the output.
struct Print<'a> {
    range: Range<usize>,
    /// The calls that led to it, outermost first. The last is the text or the action itself.
    calls: Vec<CallSite<'a>>,
    /// The passages that ended while the action ran, or `None` for text.
    inner: Option<Range<usize>>,
}

struct Passage<'a> {
    text: Vec<u8>,
    prints: Vec<Print<'a>>,
}

impl PrintLog<'_> {
    pub(super) fn passage_count(&self) -> usize {
        self.passages.len()
    }

    /// Ends the passage that is `out` from `start` on.
    #[cold]
    pub(super) fn end_passage(&mut self, out: &[u8], start: usize) {
        let first = self.open.partition_point(|it| it.range.start < start);
        let mut prints = self.open.split_off(first);
        for print in &mut prints {
            print.range = print.range.start - start..print.range.end - start;
        }
        if !prints.is_empty() {
            let text = out[start..].into();
            self.passages.push(Passage { text, prints });
        }
    }

    /// Finds a line that an action has printed in the passage that the action had it from. It may have been indented
    /// or put in another order on the way.
    fn source_of(
        &self,
        passage: &Passage<'_>,
        print: &Print<'_>,
        key: usize,
    ) -> Option<(usize, usize)> {
        let inner = print.inner.clone()?;
        let printed = &passage.text[print.range.clone()];
        let key = key.checked_sub(print.range.start)?;
        let line = first_line(&printed[key..]);
        let rank = places_of(line, printed).take_while(|at| *at < key).count();
        let dense = without_spaces(printed);
        (0..inner.end).rev().find_map(|number| {
            let text = &self.passages[number].text;
            let at = places_of(line, text).take(rank + 1).last()?;
            // An earlier passage can have come only through a variable, and counts only if all of it is there.
            let is_whole = || memchr::memmem::find(&dense, &without_spaces(text)).is_some();
            (inner.contains(&number) || is_whole()).then_some((number, at))
        })
    }
}

fn first_line(text: &[u8]) -> &[u8] {
    text[..memchr::memchr(b'\n', text).unwrap_or(text.len())].trim_ascii_end()
}

fn without_spaces(text: &[u8]) -> Vec<u8> {
    let kept = text.iter().filter(|byte| !byte.is_ascii_whitespace());
    kept.copied().collect()
}

/// Yields where `line` stands in `text`, after a space and at the end of a line.
fn places_of<'t>(line: &'t [u8], text: &'t [u8]) -> impl Iterator<Item = usize> + 't {
    memchr::memmem::find_iter(text, line).filter(move |&at| {
        text[..at].last().is_none_or(u8::is_ascii_whitespace) && first_line(&text[at..]) == line
    })
}

impl Machine<'_> {
    /// Makes the machine remember what prints what, for [`Self::printer_of`].
    pub fn remember_prints(&mut self) {
        self.prints = Some(Box::default());
    }

    /// Notes that the output from `start` on is from the offset `at` of the running template. `passages_before` is how
    /// many had ended when the action began, and `None` for text.
    #[cold]
    pub(super) fn note_print(&mut self, start: usize, at: u32, passages_before: Option<usize>) {
        self.move_to(at);
        if let Some(log) = &mut self.prints
            && start < self.out.len()
        {
            log.open.push(Print {
                range: start..self.out.len(),
                calls: self.calls.clone(),
                inner: passages_before.map(|first| first..log.passages.len()),
            });
        }
    }

    /// Returns what has printed a field of the file that was rendered last, and then the calls that led there. `line`
    /// counts from 0, and `columns` reaches from the field's key to its value.
    pub fn printer_of(&self, line: usize, columns: Range<usize>) -> Option<Vec<Frame>> {
        let log = self.prints.as_ref()?;
        let mut passage = log.passages.last()?;
        let lines = passage.text.split_inclusive(|byte| *byte == b'\n');
        let mut key = lines.take(line).map(<[u8]>::len).sum::<usize>() + columns.start;
        loop {
            let value = key + columns.len();
            let print = passage.prints.iter().find(|it| it.range.contains(&value))?;
            if let Some((number, at)) = log.source_of(passage, print, key) {
                passage = &log.passages[number];
                key = at;
                continue;
            }
            let mut calls = print.calls.clone();
            if let (Some(text), None) = (calls.last_mut(), &print.inner) {
                text.offset += (value - print.range.start) as u32;
            }
            let in_files = calls.iter().rev().filter(|call| !call.is_in_string());
            return Some(in_files.map(CallSite::frame).collect());
        }
    }
}
