//! Checks with the `helm` program what the built-in engine says of a chart's values: that a key which it calls unused
//! can be removed, that it finds a misspelt one, and that a value which it blames for a field changes that field.

use std::collections::BTreeMap;
use std::fs;

use anyhow::Result;
use nyl_helm::compare::{FieldStep, Path, compare};
use nyl_helm::generated::ObjectName;
use nyl_helm::{Chart, Manifest, Rendered, read_values};
use nyl_yaml::Value;

use crate::{Case, Helm, NoDocuments, read_folder, request};

/// How many fields of a chart are tried to find one that depends on a value.
const FIELDS_TRIED: usize = 6;
/// How many of the values that are blamed for that field are changed.
const VALUES_CHANGED: usize = 2;

/// How often each outcome was met, and what went wrong.
#[derive(Default)]
pub struct Tally {
    pub counts: BTreeMap<&'static str, usize>,
    pub faults: Vec<String>,
    /// What is no fault, but worth a look.
    pub remarks: Vec<String>,
}

/// One case that both engines can render.
struct Trial<'t> {
    helm: &'t Helm,
    case: &'t Case,
    chart: Chart,
    values: Value,
    rendered: Rendered,
    random: fastrand::Rng,
    tally: Tally,
}

/// Makes the checks of one case. A field is sampled only if `blames` is set.
pub fn judge(helm: &Helm, case: &Case, blames: bool) -> Result<Tally> {
    let text = case.values.as_ref().map(fs::read).transpose()?;
    let prepared = case.load()?.and_then(|chart| {
        let values = read_values("values", &text.unwrap_or_default())?;
        chart.check_values(&values, &mut NoDocuments)?;
        let rendered = chart.render(&request(&values))?;
        Ok((chart, values, rendered))
    });
    let mut tally = Tally::default();
    let Ok((chart, values, rendered)) = prepared else {
        tally
            .counts
            .insert("renders that fail, and are left out", 1);
        return Ok(tally);
    };
    tally.counts.insert("renders", 1);
    let mut trial = Trial {
        helm,
        case,
        chart,
        values,
        rendered,
        random: fastrand::Rng::with_seed(case.name.bytes().map(u64::from).sum()),
        tally,
    };
    trial.remove_unused()?;
    trial.plant_misspelling()?;
    if blames {
        trial.change_blamed()?;
    }
    Ok(trial.tally)
}

impl Trial<'_> {
    fn count(&mut self, outcome: &'static str) {
        *self.tally.counts.entry(outcome).or_default() += 1;
    }

    fn fault(&mut self, what: String) {
        self.tally
            .faults
            .push(format!("{}: {what}", self.case.name));
    }

    fn run_helm(&self, values: &Value) -> Result<Result<Vec<Manifest>, String>> {
        let file = tempfile::NamedTempFile::new()?;
        fs::write(&file, values.to_string())?;
        let case = Case {
            name: self.case.name.clone(),
            chart: self.case.chart.clone(),
            values: Some(file.path().into()),
        };
        self.helm.template(&case, 1)
    }

    /// Returns whether two outputs differ in a field that is the same in each render.
    fn differ(&self, left: &[Manifest], right: &[Manifest]) -> bool {
        let unsteady = self.rendered.influences.iter();
        let mut differences = compare(left, right).into_iter();
        differences.any(|found| {
            !unsteady
                .clone()
                .any(|it| found.is_within(it.reaches.as_ref()))
        })
    }

    /// Removes each unused key alone, and then all of them.
    fn remove_unused(&mut self) -> Result<()> {
        let unused = Vec::from_iter(self.rendered.unused_values.iter().map(|it| it.path.clone()));
        if unused.is_empty() {
            return Ok(());
        }
        let reference = self.run_helm(&self.values)?.map_err(anyhow::Error::msg)?;
        let all = (unused.len() > 1).then_some(&unused[..]);
        for removed in unused.chunks(1).chain(all) {
            let mut values = self.values.clone();
            for path in removed {
                if let [above @ .., FieldStep::Key(key)] = &path.0[..]
                    && let Some(Value::Object(table)) = Path(above.into()).get_mut(&mut values)
                {
                    table.remove(key);
                }
            }
            let names = Vec::from_iter(removed.iter().map(Path::to_string)).join(", ");
            match self.run_helm(&values)? {
                Ok(output) if !self.differ(&reference, &output) => {
                    if removed.len() == 1 {
                        self.count("unused keys whose removal changes nothing");
                        self.tally
                            .remarks
                            .push(format!("{}: {names} is unused", self.case.name));
                    }
                }
                _ => self.fault(format!("removing the unused {names} changes the output")),
            }
        }
        Ok(())
    }

    /// Adds a misspelling of one of the chart's top keys.
    fn plant_misspelling(&mut self) -> Result<()> {
        let defaults = fs::read(self.case.chart.join("values.yaml")).unwrap_or_default();
        let defaults = read_values("values", &defaults)?;
        let keys = defaults
            .as_object()
            .into_iter()
            .flat_map(|table| table.keys());
        let keys = Vec::from_iter(keys.filter(|key| key.is_ascii() && key.len() > 4));
        let meant = self.random.choice(keys).map_or("replicas", |key| key);
        let misspelt = format!("{}q{}", &meant[..2], &meant[3..]);
        let mut values = self.values.clone();
        values[&misspelt] = "planted".into();
        if self.chart.check_values(&values, &mut NoDocuments).is_err() {
            self.count("misspellings that the schema refuses");
            return Ok(());
        }
        let unused = self
            .chart
            .render(&request(&values))
            .map(|it| it.unused_values);
        let path = Path(vec![FieldStep::Key(misspelt.clone())]);
        match unused.iter().flatten().find(|it| it.path == path) {
            Some(found) if found.meant.is_some() => {
                self.count("misspellings found, with a suggestion")
            }
            Some(_) if defaults.get(meant).is_none() => {
                self.count("unknown keys found in a chart without defaults")
            }
            Some(_) => self.fault(format!("nothing is suggested for {misspelt}")),
            None if reads_values_whole(&self.case.chart)? => {
                self.count("misspellings in a chart that reads its values whole");
                self.tally
                    .remarks
                    .push(format!("{}: reads its values whole", self.case.name));
            }
            None => self.fault(format!("the planted {misspelt} is not found")),
        }
        Ok(())
    }

    /// Picks a field that depends on some value, and has Helm render the chart with another one.
    fn change_blamed(&mut self) -> Result<()> {
        let mut fields = Vec::new();
        for (number, manifest) in self.rendered.manifests.iter().enumerate() {
            let is_steady = |path: &Path| {
                let mut reached = self.rendered.influences.iter().map(|it| &it.reaches);
                reached.all(|it| {
                    it.as_ref()
                        .is_some_and(|(at, field)| *at != number || !field.covers(path))
                })
            };
            if let Ok([object]) = manifest.objects.as_deref()
                && object.value["kind"] != "CustomResourceDefinition"
                && object.value.get("items").is_none()
            {
                let mut leaves = Vec::new();
                add_leaves(&object.value, Path::default(), &mut leaves);
                // Labels are most of an output, and all alike.
                leaves.retain(|path| is_steady(path) && !path.to_string().contains("abels"));
                fields.extend(
                    leaves
                        .into_iter()
                        .map(|path| (manifest.clone(), object.value.clone(), path)),
                );
            }
        }
        self.random.shuffle(&mut fields);
        for (manifest, object, path) in fields.into_iter().take(FIELDS_TRIED) {
            let field = format!("{} {}", manifest.source, path);
            let name = ObjectName::of(&object);
            let blame =
                self.chart
                    .blame(&request(&self.values), Some(&manifest.source), &name, &path)?;
            let Some(mut blame) = blame.filter(|it| self.may_print(it.frames.first(), &path))
            else {
                self.fault(format!("no line that could print {field} is named"));
                continue;
            };
            self.count("fields with a line that has their key or an action");
            self.random.shuffle(&mut blame.values);
            for fed in blame.values.iter().take(VALUES_CHANGED) {
                let mut outcomes = Vec::new();
                for other in other_values(&fed.value, path.get(&object)) {
                    let mut values = self.values.clone();
                    fed.path.set_over(&mut values, &blame.merged_values, other);
                    if let Ok(output) = self.run_helm(&values)? {
                        outcomes.push(!has_field(&output, &manifest, &object, &path));
                    }
                    if outcomes.contains(&true) {
                        break;
                    }
                }
                match outcomes.iter().max() {
                    Some(true) => self.count("blamed values whose change changes the field"),
                    None => self.count("blamed values for which Helm refuses each other one"),
                    Some(false) => self.fault(format!("{} does not change {field}", fed.path)),
                }
            }
            if !blame.values.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn may_print(&self, frame: Option<&nyl_helm::Frame>, path: &Path) -> bool {
        let line = frame.and_then(|frame| {
            let source = String::from_utf8_lossy(self.chart.template_source(&frame.file)?);
            source.lines().nth(frame.line - 1).map(String::from)
        });
        let mark = match path.0.last() {
            Some(FieldStep::Key(key)) => key,
            _ => "",
        };
        line.is_some_and(|line| line.contains(mark) || line.contains("{{") || line.contains("}}"))
    }
}

/// Returns whether a template of a chart hands all of `.Values` to a function or a helper. It goes by the text, and so
/// owes nothing to the engine.
fn reads_values_whole(folder: &std::path::Path) -> Result<bool> {
    let walkers = [
        "toYaml",
        "toJson",
        "toRawJson",
        "toString",
        "range",
        "keys",
        "(dict ",
    ];
    let is_whole = |line: &str| {
        let mut after = line.split(".Values").skip(1);
        after.any(|rest| !rest.starts_with('.')) && walkers.iter().any(|it| line.contains(it))
            || has_context_as_key(line)
    };
    let files = read_folder(folder)?;
    let mut templates = files.iter().filter(|(path, _)| path.contains("templates/"));
    Ok(templates.any(|(_, bytes)| String::from_utf8_lossy(bytes).lines().any(is_whole)))
}

/// Returns whether a `dict` gets the whole context in the place of a key, and so prints it.
fn has_context_as_key(line: &str) -> bool {
    line.split("dict ").skip(1).any(|rest| {
        let operands = rest.split(['(', ')', '|', '}']).next().unwrap_or_default();
        let mut keys = operands.split_whitespace().step_by(2);
        keys.any(|key| matches!(key, "$" | "."))
    })
}

fn add_leaves(value: &Value, path: Path, leaves: &mut Vec<Path>) {
    match value {
        Value::Object(entries) => {
            for (key, inner) in entries {
                add_leaves(inner, path.join(FieldStep::Key(key.clone())), leaves);
            }
        }
        Value::Array(items) => {
            for (at, item) in items.iter().enumerate() {
                add_leaves(item, path.join(FieldStep::Index(at)), leaves);
            }
        }
        _ => leaves.push(path),
    }
}

/// Returns what a user might write in the place of a value. They are not those that the engine tries.
fn other_values(value: &Value, field: Option<&Value>) -> Vec<Value> {
    match value {
        Value::Bool(flag) => vec![(!flag).into()],
        Value::Number(number) => {
            let number = number.as_i64().unwrap_or_default();
            vec![(number + 7).into(), 0.into()]
        }
        _ => {
            let text = value.as_str().unwrap_or_default();
            let field = field.map(|it| it.as_str().map_or_else(|| it.to_string(), String::from));
            let replaced = field
                .map(|field| text.replace(&field, "7"))
                .filter(|it| it != text);
            let others = [format!("{text}7"), format!("k{text}"), "other".into()];
            others
                .into_iter()
                .chain(replaced)
                .map(Value::from)
                .collect()
        }
    }
}

/// Returns whether an output still has the field of `object`, in the manifest that has the same name or else the same
/// template and kind.
fn has_field(output: &[Manifest], manifest: &Manifest, object: &Value, path: &Path) -> bool {
    let own = output.iter().filter(|it| it.source == manifest.source);
    let own = own
        .flat_map(|it| it.objects.iter().flatten())
        .map(|it| &*it.value);
    let mut own = Vec::from_iter(own.filter(|it| it["kind"] == object["kind"]));
    let is_named = |other: &&Value| ObjectName::of(other) == ObjectName::of(object);
    if own.len() > 1 {
        own.retain(is_named);
    }
    // An item that takes the place of a removed one is another field, even if it has the same value.
    own.iter()
        .any(|other| path.follow(object, other).and_then(|it| it.get(other)) == path.get(object))
}
