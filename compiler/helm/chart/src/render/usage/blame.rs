//! Where one field of a chart's output came from. A value counts as feeding it only if changing the value changes it,
//! which follows the value through variables, helpers, hashes and conditions alike.

use nyl_go_template::{Frame, KeyId, KeySet, Result};
use nyl_yaml::{Piece, Step, Value as Data};

use super::declared::{GLOBAL, keys_of};
use super::probe::{Probe, Survey, culprits};
use super::{children, each_key};
use crate::Chart;
use crate::compare::{FieldStep, Path};
use crate::output::PrintedFile;
use crate::render::ChartRequest;
use crate::render::generated::ObjectName;
use crate::render::run::as_text;
use crate::render::templates::FieldPosition;

#[derive(Debug, PartialEq)]
pub struct FieldBlame {
    /// The place that prints the field, and then each call that leads there.
    pub frames: Vec<Frame>,
    pub values: Vec<FedValue>,
    /// The given values over all defaults, which is what their paths lead into.
    pub merged_values: Data,
}

/// A value on which a field depends.
#[derive(Debug, PartialEq)]
pub struct FedValue {
    /// Where it is among the values of the top chart.
    pub path: Path,
    pub value: Data,
    pub effect: Effect,
    pub source: ValueSource,
    /// Whether it may feed the data of a Secret too, in whatever form.
    pub is_secret: bool,
}

/// What another value would do to the field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Changes,
    /// The field or its object would not be printed.
    Removes,
}

#[derive(Debug, PartialEq)]
pub enum ValueSource {
    /// The request's values have it here.
    Given(Path),
    /// This file below the top chart has it here.
    Default(String, Path),
}

/// An object in the output of one file.
struct PrintedObject<'t> {
    value: Data,
    piece: Piece<'t>,
    /// Its position among the `items`, if the document is a list of objects.
    item: Option<usize>,
}

/// A value that the templates have read, with the others that are tried in its place.
struct Suspect {
    path: Path,
    value: Data,
    variants: Vec<Data>,
}

/// The field in question, as the run with the request's own values has printed it.
struct Subject<'s> {
    source: &'s str,
    objects: &'s [PrintedObject<'s>],
    number: usize,
    path: &'s Path,
}

impl Chart {
    /// Explains the field at `path` of an object, or returns `None` if no template prints such a field. `source` is the
    /// object's template as [`crate::Manifest`] names it, where that is known.
    pub fn blame(
        &self,
        request: &ChartRequest<'_>,
        source: Option<&str>,
        object: &ObjectName,
        path: &Path,
    ) -> Result<Option<FieldBlame>> {
        let (mut probe, whole) = Probe::start(self, request)?;
        let mut files = whole.printed.iter().rev();
        let Some((file, objects, number)) = files.find_map(|file| {
            let is_named = source.map(|source| *file.source == *source);
            let objects = (is_named != Some(false)).then(|| objects_in(file))?;
            // A name with a random part is another in each render.
            let number = position_of(&objects, object)
                .or_else(|| is_named.and(only_of_kind(&objects, &object.kind)))?;
            Some((file, objects, number))
        }) else {
            return Ok(None);
        };
        let Some(field) = path.get(&objects[number].value) else {
            return Ok(None);
        };
        // One file is much quicker than all, but it may depend on what the others do to the values.
        probe.only = Some(file.source.to_string());
        let alone = probe.survey().ok();
        let alone = alone.filter(|it| it.printed.first() == Some(file));
        if alone.is_none() {
            probe.only = None;
        }
        let survey = alone.as_ref().unwrap_or(&whole);
        let subject = Subject {
            source: &file.source,
            objects: &objects,
            number,
            path,
        };
        let mut values = Vec::new();
        let influences = subject.influences(&probe, survey, &as_text(field));
        let frames = probe.printer_of(&position(file, &objects[number], path))?;
        probe.only = None;
        for (suspect, effect) in influences {
            let mut runs = suspect
                .variants
                .iter()
                .filter_map(|it| probe.print_with(&whole, [(&suspect.path, it)]).ok());
            let is_secret = !suspect.value.is_boolean()
                && suspect.value != ""
                && whole.may_differ_in_secret(runs.next());
            if let Some(source) = self.source_of(request.values, survey, &suspect.path) {
                values.push(FedValue {
                    path: suspect.path,
                    value: suspect.value,
                    effect,
                    source,
                    is_secret,
                });
            }
        }
        values.sort_by_key(|it| (it.effect, it.value == "", it.path.clone()));
        Ok(Some(FieldBlame {
            frames,
            values,
            merged_values: survey.values.clone(),
        }))
    }

    fn source_of(&self, given: &Data, survey: &Survey, path: &Path) -> Option<ValueSource> {
        let (key, length) = survey.key_at(path)?;
        let in_lists = &path.0[length..];
        let find = |values: &Data| {
            let mut found = None;
            each_key(values, &mut Path::default(), &mut |path, id: KeyId| {
                if id == key {
                    found = Some(Path([&path.0, in_lists].concat()));
                }
            });
            found
        };
        if let Some(path) = find(given) {
            return Some(ValueSource::Given(path));
        }
        let mut charts = vec![self];
        while let Some(chart) = charts.pop() {
            if let Some(path) = find(&chart.values) {
                let file = format!("{}values.yaml", chart.folder);
                return Some(ValueSource::Default(file, path));
            }
            charts.extend(&chart.subcharts);
        }
        None
    }
}

impl Subject<'_> {
    /// Returns the values that the field depends on. `text` is the field's.
    fn influences(&self, probe: &Probe<'_>, survey: &Survey, text: &str) -> Vec<(Suspect, Effect)> {
        let is_switch = |it: &Suspect| it.value.is_boolean() || it.value == "" || it.value == 0;
        let has_effect = |group: &[Suspect]| {
            let changes = group.iter().map(|it| (&it.path, &it.variants[0]));
            let printed = probe.print_with(survey, changes);
            printed.map_or(true, |printed| self.effect_in(&printed).is_some())
        };
        let mut found = Vec::new();
        for suspect in culprits(suspects(survey, text), is_switch, has_effect) {
            let mut runs = suspect
                .variants
                .iter()
                .filter_map(|variant| probe.print_with(survey, [(&suspect.path, variant)]).ok());
            let effect = match runs.next() {
                Some(printed) => self.effect_in(&printed),
                // The chart allows no value that is near this one, so only the text can tell.
                None => (as_text(&suspect.value) == text && !is_switch(&suspect))
                    .then_some(Effect::Changes),
            };
            let is_idle = suspect.value == "" && effect == Some(Effect::Removes);
            found.extend(effect.filter(|_| !is_idle).map(|it| (suspect, it)));
        }
        found
    }

    /// Returns what has become of the field in another run, or `None` if it is the same.
    fn effect_in(&self, printed: &[PrintedFile]) -> Option<Effect> {
        let file = printed.iter().find(|file| *file.source == *self.source);
        let objects = file.map(objects_in).unwrap_or_default();
        let before = &self.objects[self.number].value;
        let name = ObjectName::of(before);
        let number = match objects.len() == self.objects.len() {
            true => Some(self.number),
            false => position_of(&objects, &name).or_else(|| {
                only_of_kind(self.objects, &name.kind).and(only_of_kind(&objects, &name.kind))
            }),
        };
        let after = number.map(|number| &objects[number].value);
        match after.and_then(|after| self.path.follow(before, after)?.get(after)) {
            None => Some(Effect::Removes),
            after => (after != self.path.get(before)).then_some(Effect::Changes),
        }
    }
}

/// Returns the scalars among the values that the templates have read. `text` is that of the field in question.
fn suspects(survey: &Survey, text: &str) -> Vec<Suspect> {
    let mut found = Vec::new();
    let mut globals = KeySet::default();
    // The top comes first, so that a global is known by the name under which it is set.
    let mut open = std::collections::VecDeque::from([(Path::default(), &survey.values)]);
    while let Some((path, value)) = open.pop_front() {
        let own_key = survey.keys.get(&path);
        let is_global = keys_of(&path).contains(&Some(GLOBAL));
        if is_global && !value.is_object() && own_key.is_some_and(|key| !globals.insert(*key)) {
            continue;
        }
        open.extend(children(value).map(|(step, _, inner)| (path.join(step), inner)));
        let variants = variants(value, text);
        let key = survey.key_at(&path);
        if !variants.is_empty() && key.is_some_and(|(key, _)| survey.read.contains(&key)) {
            found.push(Suspect {
                path,
                value: value.clone(),
                variants,
            });
        }
    }
    found
}

/// Returns values that differ from a scalar, the most telling first. They stay near it, since a chart may parse it.
fn variants(value: &Data, field: &str) -> Vec<Data> {
    match value {
        Data::Bool(flag) => vec![(!flag).into()],
        Data::Number(number) => {
            let number = number.as_f64().unwrap_or_default();
            vec![(number + 1.0).into(), (number - 1.0).into()]
        }
        Data::String(text) => {
            let mut texts = Vec::new();
            let is_word = !text.contains([' ', '\n', '{']);
            if is_word {
                // A long name may lose either end.
                let reversed = |text: &str| String::from_iter(text.chars().rev());
                let both = other_ending(&reversed(&other_ending(text)));
                texts.extend((text.len() > 1).then(|| reversed(&both)));
            } else if !field.is_empty() && text.contains(field) {
                texts.push(text.replace(field, &other_ending(field)));
            }
            texts.push(other_ending(text));
            texts.into_iter().map(Data::from).collect()
        }
        _ => Vec::new(),
    }
}

/// Returns the text with another last letter or digit, or with one more.
fn other_ending(text: &str) -> String {
    let kept = text.trim_end();
    let (start, other) = match kept.bytes().last() {
        Some(last @ (b'9' | b'z' | b'Z')) => (&kept[..kept.len() - 1], last - 1),
        Some(last) if last.is_ascii_alphanumeric() => (&kept[..kept.len() - 1], last + 1),
        _ => (kept, b'x'),
    };
    format!("{start}{}{}", char::from(other), &text[kept.len()..])
}

fn objects_in(file: &PrintedFile) -> Vec<PrintedObject<'_>> {
    let mut objects = Vec::new();
    for piece in nyl_yaml::split(str::from_utf8(&file.text).unwrap_or_default()) {
        let value = nyl_yaml::read_first(piece.text).unwrap_or_default();
        let is_list = value["kind"]
            .as_str()
            .is_some_and(|it| it.ends_with("List"));
        let object = |item, value| PrintedObject { value, piece, item };
        match value["items"].as_array().filter(|_| is_list) {
            Some(items) => {
                let items = items.iter().enumerate();
                objects.extend(items.map(|(at, item)| object(Some(at), item.clone())));
            }
            None if value.is_object() => objects.push(object(None, value)),
            None => {}
        }
    }
    objects
}

fn position_of(objects: &[PrintedObject<'_>], wanted: &ObjectName) -> Option<usize> {
    objects.iter().rposition(|object| {
        let name = ObjectName::of(&object.value);
        // An item of a typed list has no kind of its own.
        name == *wanted || name.kind.is_empty() && name.name == wanted.name
    })
}

fn only_of_kind(objects: &[PrintedObject<'_>], kind: &str) -> Option<usize> {
    let mut numbers = (0..objects.len()).filter(|at| objects[*at].value["kind"] == kind);
    numbers.next().filter(|_| numbers.next().is_none())
}

fn position<'f>(
    file: &'f PrintedFile,
    object: &PrintedObject<'_>,
    path: &Path,
) -> FieldPosition<'f> {
    let in_list = object
        .item
        .map(|at| [FieldStep::Key("items".into()), FieldStep::Index(at)]);
    let in_list = Path(in_list.into_iter().flatten().collect());
    let steps: Vec<Step> = [in_list.steps(), path.steps()].concat();
    let found = nyl_yaml::locate(object.piece, &steps);
    let key = Frame::new("", &file.text, found.key.start);
    let value = found.scalar.filter(|scalar| !scalar.is_empty());
    let value = value.map(|scalar| Frame::new("", &file.text, scalar.start));
    let value = value.filter(|value| value.line == key.line);
    FieldPosition {
        file: &file.source,
        line: key.line - 1,
        columns: key.column - 1..value.map_or(key.column, |it| it.column) - 1,
    }
}
