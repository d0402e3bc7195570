//! The text of a file before and after templating, and the way back from rendered text to the line that the user wrote.

mod lines;
mod printer;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes, gather};
use nyl_yaml::{Dialect, Problem};

use self::lines::Lines;
use super::{Document, NO_BREAK_SPACE};
use crate::db::place::Place;
use crate::project::template::mask;

/// A file, or one document of it, with what templating made of it.
#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub file: Arc<str>,
    lines_before: usize,
    pub source: Arc<str>,
    /// What templating made of the source, or `None` if it is no template.
    output: Option<Arc<str>>,
    /// Whether the output may hold a secret, in which case it is never shown.
    secret: bool,
    /// The other files that templating has read, if there are any.
    others: Option<Arc<OtherFiles>>,
    lines: LazyLines,
}

/// What follows from a text, and so does not count when two are compared.
#[derive(Clone, Debug, Default)]
struct LazyLines(Arc<OnceLock<Lines>>);

impl PartialEq for LazyLines {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// The files that a template has read beside its own.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct OtherFiles {
    /// Those that it has included or imported.
    pub(crate) templates: Vec<Text>,
    /// All of them, with the optional ones that were not there.
    pub(crate) places: Vec<Place>,
}

impl Text {
    pub fn new(file: &dyn std::fmt::Display, source: impl Into<Arc<str>>) -> Self {
        Self {
            file: file.to_string().into(),
            lines_before: 0,
            source: source.into(),
            output: None,
            secret: false,
            others: None,
            lines: LazyLines::default(),
        }
    }

    /// Returns the text of one document, which has `lines_before` lines above it in its file.
    pub(super) fn of_document(
        file: &dyn std::fmt::Display,
        source: &str,
        lines_before: usize,
    ) -> Self {
        Self {
            lines_before,
            ..Self::new(file, source)
        }
    }

    pub(crate) fn with_output(&self, output: String, secret: bool, others: OtherFiles) -> Self {
        Self {
            output: Some(output.into()),
            secret,
            others: (!others.places.is_empty()).then(|| Arc::new(others)),
            lines: LazyLines::default(),
            ..self.clone()
        }
    }

    /// Returns the other files that templating has read.
    pub(crate) fn files_read(&self) -> &[Place] {
        self.others.as_ref().map_or(&[], |others| &others.places)
    }

    /// Returns this text and those that it has included or imported, if it was rendered.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Self> {
        let included = self.others.iter().flat_map(|others| &others.templates);
        self.output
            .as_ref()
            .map(|_| self)
            .into_iter()
            .chain(included)
    }

    /// Returns the text that is read as YAML.
    pub fn content(&self) -> &str {
        self.output.as_ref().unwrap_or(&self.source)
    }

    fn lines(&self) -> &Lines {
        self.lines
            .0
            .get_or_init(|| Lines::of(&self.source, self.content()))
    }

    pub fn span_in_source(&self, range: Range<usize>) -> Span {
        let span = self.lines().of_source.span(&self.file, &self.source, range);
        Span {
            line: span.line + self.lines_before,
            ..span
        }
    }

    pub(crate) fn span_of_line(&self, line: usize) -> Span {
        let start = self.lines().of_source.start(&self.source, line);
        let start = self.source.len() - self.source[start..].trim_start_matches(' ').len();
        self.span_in_source(start..start)
    }

    /// Returns the place in the user's file of some bytes of the content, or else the rendered line.
    pub fn span(&self, range: Range<usize>) -> Span {
        let Some(output) = &self.output else {
            return self.span_in_source(range);
        };
        let lines = self.lines();
        let span = lines.of_output.span(&self.file, output, range);
        let line = lines.of_output.line(output, span.line);
        let twin = lines.numbers.get(line);
        if twin.is_none()
            && let Some(included) = self.included_line(line)
        {
            return included;
        }
        if span.line <= lines.last_in_place {
            // The line has kept its number. Its columns hold only if templating left its text alone.
            return if lines.of_source.line(&self.source, span.line) == line {
                Span {
                    line: span.line + self.lines_before,
                    ..span
                }
            } else {
                self.span_of_line(span.line)
            };
        }
        match twin {
            // The line has moved, but only one line of the source has its text.
            Some(Some(number)) => Span {
                line: number + self.lines_before,
                ..span
            },
            _ if self.secret => Span::whole_file(&*self.file),
            _ => Span {
                rendered: true,
                line: span.line + self.lines_before,
                ..span
            },
        }
    }

    /// Returns the line of an included file that has printed `line`, if no other line can have.
    fn included_line(&self, line: &str) -> Option<Span> {
        let included = &self.others.as_ref()?.templates;
        let mut found = Vec::new();
        for text in included.iter().chain([self]) {
            let masked = mask(&text.source);
            let lines = (1..).zip(masked.lines());
            let printers = lines.filter(|(_, written)| may_print(written.trim(), line.trim()));
            found.extend(printers.map(|(number, _)| (text, number)));
        }
        match found[..] {
            [(text, number)] if text.file != self.file => Some(text.span_of_line(number)),
            _ => None,
        }
    }

    /// Parses the content, and reports every document that is not YAML.
    pub fn documents(&self) -> Outcome<Vec<Document>> {
        gather(
            nyl_yaml::documents(self.content(), Dialect::Own)
                .zip(1..)
                .map(|(read, number)| match read {
                    Ok(nyl_yaml::Document { value, piece, .. }) => Ok(Document {
                        value,
                        number,
                        text: self.clone(),
                        range: piece.offset..piece.offset + piece.text.len(),
                    }),
                    Err(error) => Err(self.explain(error).into()),
                }),
        )
    }

    pub(super) fn explain(&self, error: nyl_yaml::Error) -> Diagnostic {
        // A no-break space looks like a space, and the parser may trip only on the line after it.
        let text = self.content();
        let at = text.floor_char_boundary(error.at.start);
        let start = text[..at]
            .rmatch_indices('\n')
            .nth(1)
            .map_or(0, |(start, _)| start);
        let end = text[at..]
            .find('\n')
            .map_or(text.len(), |length| at + length);
        let found = text[start..end]
            .find(NO_BREAK_SPACE)
            .filter(|_| matches!(error.problem, Problem::Syntax(_)));
        let problem = yaml_problem(error, |range| self.span(range));
        match found.map(|offset| start + offset) {
            Some(at) => problem.label(
                self.span(at..at + NO_BREAK_SPACE.len_utf8()),
                "this is a no-break space",
            ),
            None => problem,
        }
    }
}

/// Returns whether a masked line of a template has some text of its own, and could print `line`.
fn may_print(masked: &str, line: &str) -> bool {
    let parts: Vec<_> = masked.split('^').collect();
    let [first, between @ .., last] = &parts[..] else {
        return !line.is_empty() && masked == line;
    };
    let inner = line
        .strip_prefix(first)
        .and_then(|it| it.strip_suffix(last));
    let mut between = between.iter();
    let rest =
        inner.and_then(|it| between.try_fold(it, |rest, part| Some(rest.split_once(part)?.1)));
    rest.is_some() && parts.iter().any(|part| !part.trim().is_empty())
}

/// Returns the diagnostic for a YAML error. `span` turns a range of the text into a position.
pub(crate) fn yaml_problem(
    error: nyl_yaml::Error,
    span: impl Fn(Range<usize>) -> Span,
) -> Diagnostic {
    let message = error.to_string();
    let at = span(error.at);
    match error.problem {
        Problem::Syntax(_) if at.excerpt.trim_start_matches(' ').starts_with('\t') => {
            Diagnostic::error(codes::YAML_SYNTAX, message)
                .label(at, "this line is indented with a tab")
        }
        Problem::Syntax(_) => Diagnostic::error(codes::YAML_SYNTAX, message).at(at),
        Problem::Limit(_) => Diagnostic::error(codes::LIMIT, message).at(at),
        Problem::RepeatedKey { first, .. } => Diagnostic::error(codes::YAML_REPEATED_KEY, message)
            .label(at, "again here")
            .label(span(first), "first here"),
    }
}
