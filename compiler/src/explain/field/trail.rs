//! Walks from a finished field back through the patches and generators, to the line that it started on.

use nyl_diagnostic::{Outcome, Span};
use nyl_helm::usage::{Effect, FedValue, ValueSource};
use nyl_kustomize::{Origin, Position, Site};
use nyl_yaml::{Step, Value};

use super::{FieldChange, FieldOrigin, FieldValue, SourceLine, ValueEffect};
use crate::db::{Db, Tracer};
use crate::project::control::Target;
use crate::project::document::{Document, steps};
use crate::release::Manifests;
use crate::release::chart::{ChartCall, ChartStudy, FieldPath, FieldStep};
use crate::release::history::{Amended, Kustomized, Made, ObjectHistory, Work, object_history};
use crate::release::value_setters::{ValuesLayer, among_inline_values};
use crate::target::TreeRelease;

/// The search for the origin of one field, in the Release that has its object.
pub(super) struct Trail<'t, 'db> {
    pub(super) db: &'db dyn Db,
    pub(super) tracer: Tracer<'db>,
    pub(super) target: &'t Target,
    pub(super) release: &'t TreeRelease,
    pub(super) manifests: &'t Manifests,
    /// Which of the Release's documents the object is, or grew from.
    pub(super) document: usize,
}

/// Who gives a chart its values.
#[derive(Clone, Copy)]
enum Giver<'g> {
    Generator(&'g Made),
    /// The layers of a kustomization's chart, of which the first wins.
    Kustomization(&'g [Site]),
}

/// A field in one state of its object.
struct FieldState<'v> {
    object: &'v Value,
    path: FieldPath,
}

impl<'v> FieldState<'v> {
    /// Moves to the state before a step, and notes the step if it has changed the field. It returns `None` if the step
    /// has added the field.
    fn undo(
        self,
        before: &'v Value,
        origin: &mut FieldOrigin,
        describe: impl FnOnce() -> (String, Option<Span>, Option<String>),
    ) -> Option<Self> {
        let path = self.path.follow(self.object, before);
        let earlier = path.as_ref().and_then(|path| path.get(before));
        let later = self.path.get(self.object);
        if earlier != later {
            let (by, at, file) = describe();
            let change = FieldChange {
                by,
                at: at.map(Into::into),
                file,
                added: earlier.is_none(),
                before: earlier.cloned(),
                after: later.cloned(),
            };
            origin.changes.insert(0, change);
        }
        Some(Self {
            object: before,
            path: path?,
        })
    }
}

impl<'t> Trail<'t, '_> {
    pub(super) fn root(&self) -> &'t Document {
        &self.manifests.documents[self.document].1
    }

    /// Fills in `origin` for the field at `path` of the finished `object`.
    pub(super) fn explain(
        &mut self,
        history: &ObjectHistory,
        object: &Value,
        path: FieldPath,
        origin: &mut FieldOrigin,
    ) -> Outcome<()> {
        let mut states = vec![&*history.made.value];
        states.extend(history.amended.iter().map(|it| &it.value));
        let by_nyl = || {
            (
                "nyl, for a checksum or the group's policy".into(),
                None,
                None,
            )
        };
        let mut field = FieldState { object, path }.undo(states[states.len() - 1], origin, by_nyl);
        for (amended, before) in history.amended.iter().zip(states).rev() {
            let describe = || self.describe(amended);
            field = field.and_then(|field| field.undo(before, origin, describe));
        }
        field.map_or(Ok(()), |field| self.made(&history.made, field.path, origin))
    }

    /// Returns what one of the Release's changes is called, where it is written, and the file that holds its patch.
    fn describe(&self, amended: &Amended) -> (String, Option<Span>, Option<String>) {
        let (list, index) = amended.entry;
        let release = self.manifests.release.as_ref();
        let path = steps(&format!("spec.{list}.{index}"));
        (
            format!("{list}[{index}] of the Release"),
            release.map(|(_, document)| document.written_key(&path).span),
            amended.file.as_deref().map(String::from),
        )
    }

    /// Returns the Release's change that sets a scalar of the finished `object` to the value which it has anyway. That
    /// shows only if the scalar is another to begin with.
    pub(super) fn pin(
        &mut self,
        history: &ObjectHistory,
        position: usize,
        object: &Value,
        path: &FieldPath,
    ) -> Option<FieldChange> {
        let value = path.get(object)?;
        let mut varied = Value::clone(&history.made.value);
        *path.follow(object, &varied)?.get_mut(&mut varied)? = match value {
            Value::Bool(flag) => (!flag).into(),
            Value::Number(number) => u8::from(number.as_u64() == Some(0)).into(),
            Value::String(text) => format!("{text}x").into(),
            _ => return None,
        };
        let entry = &self.release.entry;
        let varied = Some((history.index, varied));
        let other =
            object_history(&mut self.tracer, entry, self.manifests, position, varied).ok()??;
        let is_restored = |it: &&Amended| {
            path.follow(object, &it.value)
                .and_then(|path| path.get(&it.value))
                == Some(value)
        };
        let pin = other
            .amended
            .iter()
            .find(is_restored)
            .filter(|_| other.index == history.index)?;
        let (by, at, file) = self.describe(pin);
        Some(FieldChange {
            by,
            at: at.map(Into::into),
            file,
            added: false,
            before: Some(value.clone()),
            after: Some(value.clone()),
        })
    }

    /// Explains a field of a document as it was written or yielded.
    fn made(&mut self, made: &Made, path: FieldPath, origin: &mut FieldOrigin) -> Outcome<()> {
        let Some(maker) = &made.maker else {
            let root = self.root();
            let items = root.value["items"].as_array().into_iter().flatten();
            let is_it = |item: &Value| item["metadata"] == made.value["metadata"];
            let in_list = items.clone().position(|item| *item == *made.value);
            let in_list = in_list.or_else(|| items.clone().position(is_it));
            let start = in_list.map(|at| [FieldStep::Key("items".into()), FieldStep::Index(at)]);
            let path = FieldPath(start.into_iter().flatten().chain(path.0).collect());
            origin.source = Some(root.written_key(&path.steps()).span.into());
            origin.values = self.template_values(&path);
            return Ok(());
        };
        match &maker.work {
            Work::Chart(call) => {
                let field = FieldState {
                    object: &made.value,
                    path,
                };
                let giver = Giver::Generator(&maker.generator);
                self.printed(call, giver, made.template.as_deref(), field, origin)
            }
            Work::Kustomization(built) => self.built(built, &maker.generator, made, path, origin),
            Work::Copy => {
                let spec = FieldPath(vec![FieldStep::Key("spec".into())]);
                origin.source = self.traced(&maker.generator, spec)?.source;
                Ok(())
            }
        }
    }

    /// Returns the origin of a field of a generator's own document.
    fn traced(&mut self, generator: &Made, path: FieldPath) -> Outcome<FieldOrigin> {
        let mut origin = FieldOrigin::default();
        self.made(generator, path, &mut origin)?;
        Ok(origin)
    }

    /// Explains a field that a chart has printed.
    fn printed(
        &mut self,
        call: &ChartCall,
        giver: Giver<'_>,
        template: Option<&str>,
        field: FieldState<'_>,
        origin: &mut FieldOrigin,
    ) -> Outcome<()> {
        let study = ChartStudy::new(&mut self.tracer, call)?;
        let Some(blame) = study.blame(template, field.object, &field.path)? else {
            // A file in `crds/` is no template. The template's name starts with that of its chart.
            let file = template.and_then(|name| name.split_once('/'));
            origin.source = file.map(|(_, file)| study.key_in(file, &field.path).span.into());
            return Ok(());
        };
        let mut lines = blame.frames.iter().map(|frame| {
            let span = study.line_of(frame);
            SourceLine {
                text: Some(span.excerpt.trim().into()),
                ..span.into()
            }
        });
        origin.source = lines.next();
        origin.called_from = lines.collect();
        for fed in blame.values {
            origin.values.push(self.chart_value(&study, giver, fed)?);
        }
        Ok(())
    }

    /// Finds what sets one of a chart's values.
    fn chart_value(
        &mut self,
        study: &ChartStudy<'_>,
        giver: Giver<'_>,
        fed: FedValue,
    ) -> Outcome<FieldValue> {
        let mut found = FieldValue::new(fed.path.to_string(), Some(fed.value), "", None);
        found.reaches_secret = fed.is_secret;
        if fed.effect == Effect::Removes {
            found.effect = ValueEffect::Removes;
        }
        let (file, path) = match &fed.source {
            ValueSource::Default(file, path) => (file.as_str(), path),
            // Kustomize hands a chart its own defaults.
            ValueSource::Given(path) => {
                self.add_giver(giver, path, &mut found)?;
                ("values.yaml", path)
            }
        };
        let default = study.key_in(file, path);
        if found.set_by.is_empty() {
            found.set_by = "the chart's default".into();
            found.set_at = Some(default.span.into());
            found.is_chart_default = true;
        } else if default.is_exact {
            found.overrides.push(default.span.into());
        }
        Ok(found)
    }

    /// Notes in `found` which of the giver's layers set the value at `path`.
    fn add_giver(
        &mut self,
        giver: Giver<'_>,
        path: &FieldPath,
        found: &mut FieldValue,
    ) -> Outcome<()> {
        let mut lines = Vec::new();
        match giver {
            Giver::Kustomization(layers) => {
                let keys = self.tracer.keys_among(layers, path);
                lines.extend(keys.into_iter().map(|key| key.span.into()));
                if !lines.is_empty() {
                    found.set_by = "the kustomization".into();
                }
            }
            Giver::Generator(generator) if generator.maker.is_some() => {
                let outer = self.traced(generator, among_inline_values(&generator.value, path))?;
                found.set_by = "the generator that yields the chart".into();
                found.values = outer.values;
                lines.extend(outer.changes.into_iter().rev().filter_map(|it| it.at));
                lines.extend(outer.source.map(|line| SourceLine { text: None, ..line }));
            }
            Giver::Generator(_) => {
                let setters = self
                    .tracer
                    .setters(&self.release.entry, self.document, path);
                let (set_by, values) = match setters.first().map(|it| &it.layer) {
                    Some(ValuesLayer::Inline(path)) => {
                        ("inline values", self.template_values(path))
                    }
                    Some(ValuesLayer::Input(name, path)) => {
                        ("an input", vec![self.input(name, path)])
                    }
                    Some(ValuesLayer::File) | None => ("a values file", Vec::new()),
                };
                found.set_by = set_by.into();
                found.values = values;
                lines.extend(setters.into_iter().map(|it| it.key.span.into()));
            }
        }
        let mut lines = lines.into_iter();
        found.set_at = lines.next();
        found.overrides = lines.collect();
        Ok(())
    }

    /// Explains a field of an object that a kustomization has built.
    fn built(
        &mut self,
        built: &Kustomized,
        generator: &Made,
        made: &Made,
        path: FieldPath,
        origin: &mut FieldOrigin,
    ) -> Outcome<()> {
        let (Some(first), Some(last)) = (built.revisions.first(), built.revisions.last()) else {
            return Ok(());
        };
        let finished = FieldState {
            object: &made.value,
            path,
        };
        let by_finish = || {
            (
                "Kustomize, for a name's hash, a reference or a var".into(),
                None,
                None,
            )
        };
        let mut field = finished.undo(&last.value, origin, by_finish);
        for [before, after] in built.revisions.array_windows().rev() {
            let describe = || {
                let (by, at) = self.step_of(built, generator, &after.site);
                (by, Some(at), after.patch_file.as_deref().map(String::from))
            };
            field = field.and_then(|field| field.undo(&before.value, origin, describe));
        }
        let Some(field) = field else {
            return Ok(());
        };
        origin.source = Some(match (&built.origin, &built.chart) {
            (_, Some((call, layers))) => {
                return self.printed(call, Giver::Kustomization(layers), None, field, origin);
            }
            (Origin::File(file), _) => self.tracer.field_in(file, field.object, &field.path).into(),
            (Origin::Url(url), _) => Span::whole_file(&**url).into(),
            _ => self.step_of(built, generator, &first.site).1.into(),
        });
        Ok(())
    }

    /// Returns what a step of a kustomization is called, and where it is written. That may be in the generator's `edit`.
    fn step_of(&mut self, built: &Kustomized, generator: &Made, site: &Site) -> (String, Span) {
        let Position::Field(field, index) = site.position else {
            return (
                "the kustomization".into(),
                Span::whole_file(site.file.to_string()),
            );
        };
        let key = self.tracer.key_at(site, &[]);
        let folder = site
            .file
            .path
            .rsplit_once('/')
            .map_or("", |(folder, _)| folder);
        let is_edited = folder == &*built.root.path
            && generator.maker.is_none()
            && !generator.value["spec"]["edit"][field].is_null();
        // An edit adds to these lists, and replaces what it names of any other field.
        if is_edited && !(key.is_exact && matches!(field, "labels" | "patches")) {
            let path = [steps("spec.edit"), vec![Step::Key(field.into())]].concat();
            return (format!("edit.{field}"), self.root().written_key(&path).span);
        }
        let index = index.map(|index| format!("[{index}]"));
        (format!("{field}{}", index.unwrap_or_default()), key.span)
    }
}
