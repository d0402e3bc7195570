//! The runs of the templates that one render makes, and how their outputs differ.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_go_template::Result;
use nyl_helm_functions::{DrawId, Entropy, Pins, RunRecord};
use nyl_yaml::Value as Data;

use super::{ChartRequest, FirstFindings, TemplateRun};
use crate::compare::{FieldStep, Path, differences};
use crate::output::{PrintedFile, arrange};
use crate::{Chart, Manifest, ManifestPool};

/// Runs the templates of one request as often as the render needs.
#[derive(Clone, Copy)]
pub(super) struct Runner<'r> {
    pub(super) chart: &'r Chart,
    pub(super) request: &'r ChartRequest<'r>,
    pub(super) entropy: &'r Entropy,
}

/// What a whole run printed and drew.
pub(super) struct Output {
    pub(super) printed: Vec<PrintedFile>,
    /// The manifests of each printed file.
    manifests: Vec<Vec<Manifest>>,
    pub(super) paths: Vec<(String, String)>,
    pub(super) record: RunRecord,
}

/// Where an object is in an [`Output`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ObjectPlace {
    file: usize,
    manifest: usize,
    document: usize,
    /// Its position among the `items`, if the document is a list of objects.
    item: Option<usize>,
}

/// Where a field is in an [`Output`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FieldPlace {
    pub(super) object: ObjectPlace,
    pub(super) path: Path,
}

/// What a repeated run printed otherwise than the whole run before it.
#[derive(Default)]
pub(super) struct Changes {
    /// Each field that differs, with its text in the repeated run.
    pub(super) fields: BTreeMap<FieldPlace, String>,
    /// The objects that could not be compared, if the run failed or printed other objects.
    pub(super) reshaped: Option<Vec<ObjectPlace>>,
}

impl Changes {
    pub(super) fn is_empty(&self) -> bool {
        self.fields.is_empty() && self.reshaped.is_none()
    }
}

impl Runner<'_> {
    /// Checks the request, and returns a draft with what only the first run looks for.
    pub(super) fn first_run(&self) -> Result<(Output, FirstFindings)> {
        let mut run = self.whole_run(&Pins::default(), true, true)?;
        let findings = std::mem::take(&mut run.findings);
        Ok((self.parse(run)?, findings))
    }

    /// Makes another whole run, in which some draws are pinned.
    pub(super) fn run_pinned(&self, pins: &Pins, is_draft: bool) -> Result<Output> {
        self.parse(self.whole_run(pins, is_draft, false)?)
    }

    fn whole_run(&self, pins: &Pins, is_draft: bool, is_first: bool) -> Result<TemplateRun> {
        self.entropy.start_run(pins.clone(), is_draft);
        match self.chart.run(self.request, self.entropy, is_first) {
            // A chart may look into a key, and refuse the stand-in that a draft gives it.
            Err(_) if is_draft && self.entropy.take_record().has_slow_values() => {
                self.whole_run(pins, false, is_first)
            }
            outcome => outcome,
        }
    }

    /// Returns what changes when these draws are varied. `last` is the last whole run.
    pub(super) fn vary(&self, last: &Output, draws: &[DrawId]) -> Changes {
        if draws.is_empty() {
            return Changes::default();
        }
        self.entropy.repeat_varying_draws(draws.iter().copied());
        self.repeat(last)
    }

    /// Makes the repeated run that the entropy was prepared for, and compares it with `last`.
    pub(super) fn repeat(&self, last: &Output) -> Changes {
        match self.chart.run(self.request, self.entropy, false) {
            Ok(varied) => last.changes(&varied.printed),
            Err(_) => Changes {
                fields: BTreeMap::new(),
                reshaped: Some(last.objects_of_kinds(&["Secret"])),
            },
        }
    }

    fn parse(&self, run: TemplateRun) -> Result<Output> {
        let manifests = run.printed.iter().map(|it| it.manifests(self.request.pool));
        Ok(Output {
            manifests: manifests.collect::<Result<_>>()?,
            printed: run.printed,
            paths: run.paths,
            record: self.entropy.take_record(),
        })
    }
}

impl Output {
    /// Puts the manifests in Helm's order, as [`arrange`] does.
    pub(super) fn arranged(
        self,
        crds: Vec<Manifest>,
        pool: Option<&ManifestPool>,
    ) -> Result<Vec<(usize, Manifest)>> {
        arrange(
            crds,
            self.printed.iter().zip(self.manifests).collect(),
            pool,
        )
    }

    pub(super) fn object(&self, place: ObjectPlace) -> Option<&Data> {
        object_in(self.manifests.get(place.file)?, place)
    }

    /// Returns a field as text. A value that is no string is written as JSON.
    pub(super) fn text(&self, field: &FieldPlace) -> Option<String> {
        field.path.get(self.object(field.object)?).map(as_text)
    }

    /// Gives a field a new value, and writes its manifest again.
    pub(super) fn set(&mut self, field: &FieldPlace, value: Data) {
        let place = field.object;
        let (_, path) = self.in_manifest(field);
        let manifest = &mut self.manifests[place.file][place.manifest];
        let Ok(objects) = &mut manifest.objects else {
            return;
        };
        if let Some(slot) = path.get_mut(Arc::make_mut(&mut objects[place.document].value)) {
            *slot = value;
        }
        let documents = objects.iter().map(|it| nyl_yaml::to_string(&it.value));
        manifest.text = Vec::from_iter(documents).join("---\n").into();
    }

    /// Returns the place of a field's manifest among all manifests, and its path in that document.
    pub(super) fn in_manifest(&self, field: &FieldPlace) -> (usize, Path) {
        let place = field.object;
        let before: usize = self.manifests[..place.file].iter().map(Vec::len).sum();
        let item = place
            .item
            .map(|at| [FieldStep::Key("items".into()), FieldStep::Index(at)]);
        let steps = item.into_iter().flatten().chain(field.path.0.clone());
        (before + place.manifest, Path(steps.collect()))
    }

    pub(super) fn objects_of_kinds(&self, kinds: &[&str]) -> Vec<ObjectPlace> {
        let is_wanted = |object: &Data| kinds.iter().any(|kind| object["kind"] == *kind);
        (0..self.manifests.len())
            .flat_map(|file| places(file, &self.manifests[file]))
            .filter(|place| self.object(*place).is_some_and(is_wanted))
            .collect()
    }

    fn changes(&self, varied: &[PrintedFile]) -> Changes {
        let mut changes = Changes::default();
        for (file, varied) in varied.iter().enumerate() {
            if self.printed[file].text == varied.text {
                continue;
            }
            let own = places(file, &self.manifests[file]);
            let varied = varied.manifests(None).unwrap_or_default();
            if varied.len() != self.manifests[file].len() || places(file, &varied) != own {
                changes.reshaped.get_or_insert_default().extend(own);
                continue;
            }
            for object in own {
                let Some((before, after)) = self.object(object).zip(object_in(&varied, object))
                else {
                    continue;
                };
                for path in differences(before, after) {
                    let text = path.get(after).map(as_text).unwrap_or_default();
                    changes.fields.insert(FieldPlace { object, path }, text);
                }
            }
        }
        changes
    }
}

pub(super) fn as_text(value: &Data) -> String {
    match value {
        Data::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Returns the places of the objects in the manifests of one file.
fn places(file: usize, manifests: &[Manifest]) -> Vec<ObjectPlace> {
    let mut places = Vec::new();
    for (manifest, parsed) in manifests.iter().enumerate() {
        for (document, object) in parsed.objects.iter().flatten().enumerate() {
            let place = |item| ObjectPlace {
                file,
                manifest,
                document,
                item,
            };
            let kind = object.value["kind"].as_str().unwrap_or_default();
            match object.value["items"].as_array() {
                Some(items) if kind.ends_with("List") => {
                    places.extend((0..items.len()).map(Some).map(place));
                }
                _ => places.push(place(None)),
            }
        }
    }
    places
}

fn object_in(manifests: &[Manifest], place: ObjectPlace) -> Option<&Data> {
    let objects = manifests.get(place.manifest)?.objects.as_ref().ok()?;
    let document = &*objects.get(place.document)?.value;
    place
        .item
        .map_or(Some(document), |at| document["items"].get(at))
}
