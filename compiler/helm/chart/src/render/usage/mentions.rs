//! The keys that a chart's templates name, and the texts that it may hand to `tpl`. A key in a branch that was not
//! taken is no slip.

use std::collections::BTreeSet;

use memchr::memmem::{find, find_iter};
use nyl_yaml::Value as Data;

use super::children;
use super::declared::{GLOBAL, Keys, subcharts};
use crate::Chart;

/// What templates call the mapping that holds a chart's values.
const VALUES: &str = "Values";

/// The templates that may read one mapping among the values, each with the name that the mapping has there.
pub(super) struct Mentions<'c> {
    sources: Vec<(&'c str, &'c [u8])>,
    /// The given values that a chart may hand to `tpl`.
    given: Vec<&'c [u8]>,
}

impl<'c> Mentions<'c> {
    pub(super) fn of(chart: &'c Chart, given: &'c Data, path: &Keys<'c>) -> Self {
        let mut mentions = Self {
            sources: Vec::new(),
            given: Vec::new(),
        };
        add_templates(given, &mut mentions.given);
        mentions.add(chart, path);
        mentions
    }

    fn add(&mut self, chart: &'c Chart, path: &Keys<'c>) {
        let called = path.iter().rev().find_map(|key| *key).unwrap_or(VALUES);
        let mut texts = self.given.clone();
        texts.extend(chart.templates.iter().map(|file| file.source()));
        texts.extend(
            chart
                .files
                .values()
                .map(|it| &**it)
                .filter(|it| is_template(it)),
        );
        add_templates(&chart.values, &mut texts);
        self.sources
            .extend(texts.into_iter().map(|text| (called, text)));
        for (name, subchart) in subcharts(chart) {
            match path {
                _ if subchart.metadata.is_library() => self.add(subchart, path),
                [Some(GLOBAL), ..] => self.add(subchart, path),
                [first, rest @ ..] if *first == Some(name) => self.add(subchart, rest),
                _ => {}
            }
        }
    }

    /// Returns the keys that stand right behind the mapping's name, as in `.image.tag` or `hasKey .image "tag"`.
    pub(super) fn direct(&self) -> BTreeSet<&'c str> {
        let mut names = BTreeSet::new();
        for (called, source) in &self.sources {
            for at in words(source, called) {
                let rest = &source[at + called.len()..];
                let mut joints = [".", ").", " \"", "\" \""].iter();
                if let Some(rest) = joints.find_map(|joint| rest.strip_prefix(joint.as_bytes())) {
                    let length = rest.iter().take_while(|byte| is_in_word(byte)).count();
                    names.extend(str::from_utf8(&rest[..length]));
                }
            }
        }
        names
    }

    /// Returns whether a template hands the mapping itself on, as to `with`, `range` or a variable, and later asks `.` or a
    /// variable for `key`.
    pub(super) fn has_relative(&self, key: &str) -> bool {
        self.sources.iter().any(|(called, source)| {
            let is_handed_on = |at: &usize| {
                let rest = &source[at + called.len()..];
                source[..*at].ends_with(b".")
                    && ![".", ").", " \""]
                        .iter()
                        .any(|it| rest.starts_with(it.as_bytes()))
            };
            let Some(start) = words(source, called).find(is_handed_on) else {
                return false;
            };
            let rest = &source[start..];
            words(rest, key).any(|at| match rest[..at].strip_suffix(b".") {
                Some(before) => before.iter().rfind(|byte| !is_in_word(byte)) != Some(&b'.'),
                None => *called != VALUES && rest[..at].ends_with(b" \""),
            })
        })
    }
}

/// Adds each text below `value` that is a template.
fn add_templates<'d>(value: &'d Data, texts: &mut Vec<&'d [u8]>) {
    match value {
        Data::String(text) if is_template(text.as_bytes()) => texts.push(text.as_bytes()),
        _ => {
            for (_, _, inner) in children(value) {
                add_templates(inner, texts);
            }
        }
    }
}

/// Returns whether a text has an action that may read values. Dashboards and alerts have other ones.
fn is_template(text: &[u8]) -> bool {
    find(text, b"{{").is_some() && find(text, VALUES.as_bytes()).is_some()
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

/// Yields where `word` stands in `source` as a whole.
fn words<'s>(source: &'s [u8], word: &'s str) -> impl Iterator<Item = usize> + 's {
    find_iter(source, word).filter(move |&at| {
        let around = [source[..at].last(), source.get(at + word.len())];
        !around.into_iter().flatten().any(is_in_word)
    })
}
