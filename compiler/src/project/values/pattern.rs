//! The templated path of an optional `valuesFrom` entry, which stands for a whole family of files.

use nyl_diagnostic::Span;
use serde::{Deserialize, Serialize};

use crate::db::Tracer;
use crate::db::place::Place;
use crate::project::document::Text;
use crate::project::selection::Rule;
use crate::project::template::{MASK, has_tags, mask};

/// What ends a plain or quoted path in YAML.
const WORD_ENDS: [char; 11] = [' ', '\t', '\r', '\n', '"', '\'', ',', '{', '}', '[', ']'];

/// An optional entry's `file` as the user wrote it. It is the same for every target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ValuesPattern {
    /// The file that the path starts from.
    pub(crate) declared_in: Place,
    pub(crate) template: String,
}

impl ValuesPattern {
    /// Returns `None` for a path that is no template, or is in a remote source.
    pub(crate) fn new(declared_in: &Place, template: &str) -> Option<Self> {
        (declared_in.source.is_none() && has_tags(template)).then(|| Self {
            declared_in: declared_in.clone(),
            template: template.into(),
        })
    }

    /// Returns the words of a template that may have printed `path`, of those that fit it best.
    pub(crate) fn behind(declared_in: &Place, text: &Text, path: &str) -> Vec<Self> {
        let mut found = Vec::new();
        for template in text.templates() {
            let masked = mask(&template.source);
            let mut start = 0;
            for word in masked.split(WORD_ENDS) {
                // An entry that is written out has no pattern.
                if word == path {
                    return Vec::new();
                }
                if word.contains(MASK) && word.contains(char::is_alphanumeric) && fits(word, path) {
                    let literal = word.replace('^', "").len();
                    found.push((literal, &template.source[start..start + word.len()]));
                }
                start += word.len() + 1;
            }
        }
        let best = found.iter().map(|(literal, _)| *literal).max();
        found.retain(|(literal, _)| Some(*literal) == best);
        found
            .into_iter()
            .filter_map(|(_, word)| Self::new(declared_in, word))
            .collect()
    }

    /// Returns the files that it fits, with either ending for YAML. It leaves errors to their readers.
    pub(crate) fn files(&self, tracer: &mut Tracer<'_>) -> Vec<Place> {
        let first_tag = self.template.find('{').unwrap_or_default();
        let cut = self.template[..first_tag].rfind('/').map_or(0, |at| at + 1);
        let (folder, below) = self.template.split_at(cut);
        let glob = glob_of(below);
        let glob = match glob.strip_suffix(".yaml").or(glob.strip_suffix(".yml")) {
            Some(stem) => format!("{stem}.{{yaml,yml}}"),
            None => glob,
        };
        let selected = tracer
            .resolve_folder(&self.declared_in.folder(), folder)
            .and_then(|folder| tracer.select(folder, Rule::Include(glob)));
        let selected = selected.ok().flatten().unwrap_or_default();
        selected.iter().map(|it| it.file.clone()).collect()
    }

    /// Returns where the entry is written.
    pub(crate) fn span(&self, tracer: &mut Tracer<'_>) -> Span {
        let name = self.declared_in.to_string();
        let bytes = tracer.file(&self.declared_in).ok().flatten();
        let text = bytes
            .and_then(|bytes| str::from_utf8(bytes).ok())
            .unwrap_or_default();
        match text.find(&self.template) {
            Some(at) => Span::new(name, text, at..at + self.template.len()),
            None => Span::whole_file(name),
        }
    }
}

/// Returns whether the masked expressions of a word can be filled so that it is `path`.
fn fits(masked: &str, path: &str) -> bool {
    let mut literals = masked.split('^');
    let rest = path.strip_prefix(literals.next().unwrap_or_default());
    let rest = rest.and_then(|rest| rest.strip_suffix(literals.next_back().unwrap_or_default()));
    let after = |rest, literal| Some(str::split_once(rest, literal)?.1);
    rest.is_some_and(|rest| literals.try_fold(rest, after).is_some())
}

/// Returns a path with a `*` for each expression.
fn glob_of(template: &str) -> String {
    let mut glob = String::new();
    for (number, literal) in mask(template).split('^').enumerate() {
        if number > 0 && !glob.ends_with('*') {
            glob.push('*');
        }
        glob += &globset::escape(literal);
    }
    glob
}
