//! What the built-in engine has to say, as diagnostics that point into the chart.

use std::collections::BTreeMap;

use nyl_diagnostic::{Diagnostic, Span, codes};
use nyl_helm::{ErrorKind, Frame, Influence, Origin, Rendered};

use super::{Chart, ChartWarning};
use crate::db::world::Files;

/// The files of a chart, in which the built-in engine's positions are looked up.
pub(super) struct ChartExplainer<'e> {
    pub(super) chart: &'e Chart,
    pub(super) files: &'e Files,
    pub(super) parsed: Option<&'e nyl_helm::Chart>,
}

impl ChartExplainer<'_> {
    /// Returns what messages call a file of the chart.
    pub(super) fn name_of(&self, file: &str) -> String {
        match self.chart {
            Chart::Folder(place) => place.join(file).to_string(),
            Chart::Archive(_) | Chart::Remote(_) => format!("{}: {file}", self.chart),
        }
    }

    /// Returns the position of a frame, or `None` if it is in a string that `tpl` ran.
    fn span(&self, frame: &Frame) -> Option<Span> {
        if frame.file.starts_with('<') {
            return None;
        }
        let name = self.name_of(&frame.file);
        let source = self
            .parsed
            .and_then(|chart| chart.template_source(&frame.file));
        Some(
            match source
                .or_else(|| self.files.get(&frame.file).map(|bytes| &**bytes))
                .filter(|_| frame.offset > 0)
            {
                Some(source) => {
                    let rest = source.get(frame.offset..).unwrap_or_default();
                    let action = memchr::memmem::find(rest, b"}}")
                        .map_or(0, |end| rest[..end].trim_ascii_end().len());
                    Span::new(
                        name,
                        &String::from_utf8_lossy(source),
                        frame.offset..frame.offset + action,
                    )
                }
                None => Span::whole_file(name),
            },
        )
    }

    pub(super) fn error(&self, error: &nyl_helm::Error) -> Diagnostic {
        let problem = match error.kind() {
            ErrorKind::Failed => Diagnostic::error(codes::HELM, error.message()),
            ErrorKind::Limit => Diagnostic::error(codes::LIMIT, error.message()),
            ErrorKind::Unsupported => Diagnostic::error(
                codes::HELM_UNSUPPORTED,
                format!("not built in: {}", error.message()),
            ),
        };
        let mut frames = error.frames().to_vec();
        frames.dedup();
        frames
            .iter()
            .enumerate()
            .fold(problem, |problem, (depth, frame)| match self.span(frame) {
                Some(span) => problem.label(span, if depth == 0 { "" } else { "called from here" }),
                None => problem.note(format!(
                    "at line {}, column {} of the text given to `tpl`",
                    frame.line, frame.column
                )),
            })
    }

    /// Returns a warning for each object that the next cold render would change.
    pub(super) fn influences(&self, rendered: &Rendered, is_seeded: bool) -> Vec<ChartWarning> {
        let mut objects: BTreeMap<Option<usize>, Vec<&Influence>> = BTreeMap::new();
        for influence in &rendered.influences {
            if influence.site.origin.is_chance()
                && !(is_seeded && influence.site.origin == Origin::Random)
            {
                objects
                    .entry(influence.reaches.as_ref().map(|(number, _)| *number))
                    .or_default()
                    .push(influence);
            }
        }
        objects
            .into_iter()
            .map(|(number, influences)| (number, self.warning(rendered, &influences)))
            .collect()
    }

    fn warning(&self, rendered: &Rendered, influences: &[&Influence]) -> Diagnostic {
        let first = describe(rendered, influences[0]);
        let message = format!("{first}, so each cold render changes it");
        let mut warning = Diagnostic::warning(codes::HELM_RANDOM, message);
        for influence in influences {
            let note = describe(rendered, influence);
            if note != first && !warning.notes.contains(&note) {
                warning = warning.note(note);
            }
            let is_new = |span: &Span| warning.labels.iter().all(|label| label.span != *span);
            if let Some(span) = self.span(&influence.site.frame).filter(is_new) {
                warning = warning.at(span);
            }
        }
        if influences
            .iter()
            .any(|influence| influence.site.origin != Origin::Random)
        {
            warning = warning.fix(
                "give the chart a fixed value or an existing Secret, or turn that part of it off",
            );
        }
        warning
    }
}

/// Says what kind of changing value reaches which field of the output.
fn describe(rendered: &Rendered, influence: &Influence) -> String {
    let what = match influence.site.origin {
        Origin::Key => "a generated key or certificate",
        Origin::Clock => "the clock",
        _ => "a random value",
    };
    match &influence.reaches {
        Some((number, field)) => format!(
            "{what} reaches {}",
            rendered.manifests[*number].describe(field)
        ),
        None => format!("{what} decides which objects the chart yields"),
    }
}
