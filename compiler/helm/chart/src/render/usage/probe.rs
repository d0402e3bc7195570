//! Runs of a chart with some values changed, which show what those values do. All of them draw the same random values.

use std::collections::BTreeMap;

use nyl_go_template::{Frame, Heap, KeyId, KeySet, Map, Result, Value};
use nyl_helm_functions::{Entropy, Pins};
use nyl_yaml::Value as Data;

use super::add_switches;
use crate::Chart;
use crate::compare::{FieldStep, Path};
use crate::output::PrintedFile;
use crate::plan::plan;
use crate::render::ChartRequest;
use crate::render::templates::{FieldPosition, TemplateSet};

pub(super) struct Probe<'p> {
    chart: &'p Chart,
    request: &'p ChartRequest<'p>,
    entropy: Entropy,
    /// The one file that is run, by its name in the machine. By default all are.
    pub(super) only: Option<String>,
}

/// What a run with the request's own values has seen, read and printed.
pub(super) struct Survey {
    pub(super) printed: Vec<PrintedFile>,
    /// The given values over all defaults.
    pub(super) values: Data,
    /// Where each key of `values` came from.
    pub(super) keys: BTreeMap<Path, KeyId>,
    pub(super) read: KeySet,
}

impl<'p> Probe<'p> {
    pub(super) fn start(chart: &'p Chart, request: &'p ChartRequest<'p>) -> Result<(Self, Survey)> {
        let probe = Self {
            chart,
            request,
            entropy: Entropy::new(request.now, request.seed),
            only: None,
        };
        let run = |is_draft| {
            probe.entropy.start_run(Pins::default(), is_draft);
            probe.survey_once()
        };
        // A chart may look into a key, and refuse the stand-in that a draft gives it.
        let survey = run(true).or_else(|_| run(false))?;
        Ok((probe, survey))
    }

    pub(super) fn survey(&self) -> Result<Survey> {
        self.entropy.repeat_varying(Vec::new());
        self.survey_once()
    }

    fn survey_once(&self) -> Result<Survey> {
        let heap = &Heap::default();
        let given = self.request.values;
        let (templates, values) = self.templates(heap, given)?;
        let mut keys = BTreeMap::new();
        let values = to_data(Value::dict(values), &Path::default(), &mut keys);
        heap.watch.start(keys.values().copied());
        let printed = templates.print(&self.entropy)?;
        let mut read = heap.watch.read_keys();
        if self.only.is_none() {
            add_switches(self.chart, given, given, &mut read);
        }
        Ok(Survey {
            printed,
            values,
            keys,
            read,
        })
    }

    /// Returns what the chart prints once each of these paths has a new value.
    pub(super) fn print_with<'c>(
        &self,
        survey: &Survey,
        changes: impl IntoIterator<Item = (&'c Path, &'c Data)>,
    ) -> Result<Vec<PrintedFile>> {
        let mut given = self.request.values.clone();
        for (path, value) in changes {
            path.set_over(&mut given, &survey.values, value.clone());
        }
        let heap = &Heap::default();
        self.entropy.repeat_varying(Vec::new());
        self.templates(heap, &given)?.0.print(&self.entropy)
    }

    /// Returns the place in a template that prints a field, and then the calls that lead there.
    pub(super) fn printer_of(&self, field: &FieldPosition<'_>) -> Result<Vec<Frame>> {
        let heap = &Heap::default();
        self.entropy.repeat_varying(Vec::new());
        let (templates, _) = self.templates(heap, self.request.values)?;
        templates.printer_of(&self.entropy, field)
    }

    fn templates<'a>(
        &'a self,
        heap: &'a Heap,
        given: &'a Data,
    ) -> Result<(TemplateSet<'a>, &'a Map<'a>)> {
        let request = self.request;
        let (root, values) = plan(heap, self.chart, given)?;
        let capabilities = request.capabilities(heap)?;
        let mut templates = TemplateSet::new(heap, request, capabilities);
        templates.only = self.only.as_deref();
        templates.add(&root, values, root.name)?;
        Ok((templates, values))
    }
}

impl Survey {
    /// Returns whether another run of all files gives a Secret other data. A run that has failed may have, if there is one.
    pub(super) fn may_differ_in_secret(&self, other: Option<Vec<PrintedFile>>) -> bool {
        let other = other.unwrap_or_default();
        let secrets = |files: &[PrintedFile], others: &[PrintedFile]| {
            let mut data = Vec::new();
            for file in files.iter().filter(|file| !others.contains(file)) {
                let manifests = file.manifests(None).unwrap_or_default();
                for object in manifests.into_iter().flat_map(|it| it.objects).flatten() {
                    let kind = &object.value["kind"];
                    let items = object.value["items"].as_array().into_iter().flatten();
                    for item in items.chain([&*object.value]) {
                        if item["kind"] == "Secret" || kind == "SecretList" {
                            data.push(["data", "stringData"].map(|key| item[key].clone()));
                        }
                    }
                }
            }
            data
        };
        secrets(&self.printed, &other) != secrets(&other, &self.printed)
    }

    /// Returns the nearest key at or above `path`, with how many steps of `path` lead to it.
    pub(super) fn key_at(&self, path: &Path) -> Option<(KeyId, usize)> {
        let is_key = |step: &FieldStep| matches!(step, FieldStep::Key(_));
        let length = path.0.iter().rposition(is_key)? + 1;
        Some((*self.keys.get(&Path(path.0[..length].into()))?, length))
    }
}

fn to_data(value: Value<'_>, path: &Path, keys: &mut BTreeMap<Path, KeyId>) -> Data {
    match value {
        Value::Bool(flag) => flag.into(),
        Value::Float(float) if float as i64 as f64 == float => (float as i64).into(),
        Value::Float(float) => float.into(),
        Value::Str(text) => String::from_utf8_lossy(text).into(),
        Value::List(list) => {
            let items = list.items().iter().enumerate();
            items
                .map(|(at, item)| to_data(*item, &path.join(FieldStep::Index(at)), keys))
                .collect()
        }
        Value::Map(map, _) => {
            let mut entries = nyl_yaml::Map::new();
            for (key, inner) in map.iter() {
                let name = String::from_utf8_lossy(key).into_owned();
                let path = path.join(FieldStep::Key(name.clone()));
                entries.insert(name, to_data(inner, &path, keys));
                keys.insert(path, KeyId::of(key));
            }
            entries.into()
        }
        _ => Data::Null,
    }
}

/// Returns the suspects that have an effect, with far fewer trials than there are suspects. Those that `is_switch` picks
/// are tried alone, because one may hide what the others do.
pub(super) fn culprits<T>(
    suspects: Vec<T>,
    is_switch: impl Fn(&T) -> bool,
    has_effect: impl Fn(&[T]) -> bool,
) -> Vec<T> {
    let (switches, others): (Vec<_>, Vec<_>) = suspects.into_iter().partition(is_switch);
    let mut groups = Vec::from_iter(switches.into_iter().map(|one| vec![one]));
    groups.push(others);
    let mut found = Vec::new();
    while let Some(mut group) = groups.pop() {
        if group.is_empty() || !has_effect(&group) {
            continue;
        }
        if group.len() == 1 {
            found.append(&mut group);
        } else {
            let half = group.split_off(group.len() / 2);
            groups.extend([half, group]);
        }
    }
    found
}
