//! Renders the project's own text as Jinja templates. Chart output and remote manifests never come here.

mod context;
mod engine;
mod errors;
mod files;
mod filters;
mod limits;
mod marks;
mod scalars;
mod secrets;
mod tags;

pub use limits::reports_panics;

use std::sync::Arc;

use context::{SECRET_NAMES, ShownResource, TARGET_NAMES, TemplateContext};
use engine::{Format, TemplateRun};
use errors::{Trail, explain};

use nyl_diagnostic::Outcome;
use nyl_yaml::{Map, Value};
use serde::Serialize;

use crate::db::Tracer;
use crate::db::place::Place;
use crate::project::document::Text;

pub(crate) use context::{ContextValue, admitted, look_up, reads_secret};
pub(crate) use tags::{MASK, defer, from_dollar_form, has_tags, includes_files, mask, may_read};

/// The names that a template sees. Some have a value that the caller gives, and the others are served from the database
/// as the template reads them.
#[derive(Clone, Debug, Default)]
pub struct Names {
    /// The values that the caller has read, and so traced, itself.
    given: Vec<(&'static str, minijinja::Value)>,
    served: Vec<&'static str>,
    /// The file that the template is in. Without one it can read no other.
    file: Option<Place>,
    /// The name of the group that it sees as `group`.
    group: Option<Arc<str>>,
}

impl Names {
    /// Returns the names that a template in `file` sees of its target. For a file from a remote source, `env` and
    /// `secrets` are empty.
    pub(crate) fn of_target(file: &Place) -> Self {
        let mut names = Self {
            served: TARGET_NAMES.into(),
            ..Self::default().in_file(file)
        };
        for name in SECRET_NAMES {
            match file.source {
                None => names.served.push(name),
                Some(_) => names = names.with(name, &Value::Object(Map::new())),
            }
        }
        names
    }

    /// Returns `target` and `cluster` alone, which are known before a target's values are.
    pub(crate) fn of_resources() -> Self {
        Self {
            served: TARGET_NAMES[1..].into(),
            ..Self::default()
        }
    }

    /// Says which file the template is in, so that it can include and read others.
    pub fn in_file(self, file: &Place) -> Self {
        Self {
            file: Some(file.clone()),
            ..self
        }
    }

    /// Adds `release` and `group`, or replaces them. `release` is the Release's document.
    pub(crate) fn of_release(mut self, release: Option<&Value>, group: Option<&Arc<str>>) -> Self {
        self.given.retain(|(name, _)| *name != "release");
        let shown = release.map(|release| ShownResource::of("release", release, false));
        self.given.extend(shown.map(|shown| ("release", shown)));
        self.group = group.cloned();
        self
    }

    /// Adds a name with its value.
    pub fn with(mut self, name: &'static str, value: &impl Serialize) -> Self {
        self.given
            .push((name, minijinja::Value::from_serialize(value)));
        self
    }
}

impl Tracer<'_> {
    /// Renders `text` under the settings of the project at `home`.
    pub fn render(&mut self, text: &Text, home: &Place, names: &Names) -> Outcome<Text> {
        self.render_as(text, &text.source, home, names)
    }

    /// Renders `template` in the place of `text`, of which it is a line-for-line rewrite.
    pub(crate) fn render_as(
        &mut self,
        text: &Text,
        template: &str,
        home: &Place,
        names: &Names,
    ) -> Outcome<Text> {
        self.render_to(Format::Yaml, text, template, home, names)
    }

    /// Renders a template of the project whose output is one text, and not YAML.
    pub(crate) fn render_text(&mut self, text: &Text, names: &Names) -> Outcome<Text> {
        self.render_to(Format::Text, text, &text.source, &Place::default(), names)
    }

    fn render_to(
        &mut self,
        format: Format,
        text: &Text,
        template: &str,
        home: &Place,
        names: &Names,
    ) -> Outcome<Text> {
        if !tags::has_tags(template) {
            return Ok(text.clone());
        }
        let undefined = self.settings(home)?.templates.undefined;
        let context = Arc::new(TemplateContext {
            scope: self.scope().clone(),
            names: names.clone(),
            reads: Default::default(),
        });
        let run = TemplateRun {
            template,
            context: &context,
            undefined,
        };
        let outcome = self.attached(|| run.output(format));
        let mut reads = std::mem::take(&mut *context.reads());
        for fact in reads.facts.drain(..) {
            self.note(fact);
        }
        let trail = |failure| Trail::new(failure, text, template, &reads.files);
        match (&outcome, reads.refused.clone()) {
            (Ok(_), None) => {}
            (outcome, Some(refused)) => {
                let trail = trail(outcome.as_ref().err());
                return Err(refused
                    .into_iter()
                    .map(|it| trail.label(it, "read here"))
                    .collect());
            }
            (Err(failure), None) => {
                let trail = trail(Some(failure));
                let problem = explain(self, &failure.error, &reads, names, &trail);
                return Err(trail.label(problem, "").into());
            }
        }
        let output = outcome.unwrap_or_default();
        Ok(text.with_output(output, reads.has_secret, reads.files.into_used()))
    }
}
