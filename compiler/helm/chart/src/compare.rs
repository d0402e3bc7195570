//! Finds the fields in which two renders differ.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use nyl_yaml::{Step, Value as Data};
use serde::{Deserialize, Serialize};

use crate::{Manifest, ManifestPool};

/// The way to a field from the top of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Path(pub Vec<FieldStep>);

/// One step of a [`Path`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FieldStep {
    Key(String),
    Index(usize),
}

impl Path {
    /// Returns whether `other` is this field, or lies inside it.
    pub fn covers(&self, other: &Self) -> bool {
        other.0.starts_with(&self.0)
    }

    /// Returns this field of `object`, if it has one.
    pub fn get<'d>(&self, object: &'d Data) -> Option<&'d Data> {
        self.0.iter().try_fold(object, |value, step| match step {
            FieldStep::Key(key) => value.get(key),
            FieldStep::Index(at) => value.get(at),
        })
    }

    pub fn get_mut<'d>(&self, object: &'d mut Data) -> Option<&'d mut Data> {
        self.0.iter().try_fold(object, |value, step| match step {
            FieldStep::Key(key) => value.get_mut(key),
            FieldStep::Index(at) => value.get_mut(at),
        })
    }

    pub fn join(&self, step: FieldStep) -> Self {
        Self(self.0.iter().cloned().chain([step]).collect())
    }

    /// Returns the path in the form in which a field is looked for in a text.
    pub fn steps(&self) -> Vec<Step> {
        let steps = self.0.iter().map(|step| match step {
            FieldStep::Key(key) => Step::Key(key.clone()),
            FieldStep::Index(at) => Step::Index(*at),
        });
        steps.collect()
    }

    /// Returns where this field of `from` is in `to`, which is another state of the same object. An item of a list is
    /// known by its `name`, by its content, or else by its position in a list of the same length.
    pub fn follow(&self, mut from: &Data, mut to: &Data) -> Option<Self> {
        let mut followed = Self::default();
        for step in &self.0 {
            match step {
                FieldStep::Key(key) => {
                    from = from.get(key)?;
                    to = to.get(key)?;
                    followed.0.push(step.clone());
                }
                FieldStep::Index(at) => {
                    let at_other = counterpart(from.as_array()?, *at, to.as_array()?)?;
                    from = &from[at];
                    to = &to[at_other];
                    followed.0.push(FieldStep::Index(at_other));
                }
            }
        }
        Some(followed)
    }

    /// Gives this field a value in `given`, as a values file would over `merged`. A list on the way is copied from there.
    pub fn set_over(&self, given: &mut Data, mut merged: &Data, value: Data) {
        let mut slot = given;
        for step in &self.0 {
            slot = match step {
                FieldStep::Key(key) => {
                    merged = &merged[key];
                    if !slot.is_object() {
                        *slot = Data::Object(Default::default());
                    }
                    &mut slot[key]
                }
                FieldStep::Index(at) => {
                    if !slot.is_array() {
                        *slot = merged.clone();
                    }
                    merged = &merged[at];
                    let Some(item) = slot.get_mut(at) else { return };
                    item
                }
            };
        }
        *slot = value;
    }

    /// Yields the keys on the way, and leaves out the positions in lists.
    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|step| match step {
            FieldStep::Key(key) => Some(key.as_str()),
            FieldStep::Index(_) => None,
        })
    }
}

/// Returns the position in `to` of the item that is at `at` in `from`.
fn counterpart(from: &[Data], at: usize, to: &[Data]) -> Option<usize> {
    let item = from.get(at)?;
    let is_same = |left: &Data, right: &Data| match left.get("name") {
        Some(name) => right.get("name") == Some(name),
        None => left == right,
    };
    // Items may share a name, as the mounts of one volume do.
    let rank = from[..at].iter().filter(|it| is_same(item, it)).count();
    let mut same = (0..to.len()).filter(|other| is_same(item, &to[*other]));
    let is_replaced = from.len() == to.len() && !from.iter().any(|it| is_same(it, &to[at]));
    let is_in_place = from.len() == to.len() && is_same(item, &to[at]);
    match is_in_place || is_replaced {
        true => Some(at),
        false => same.nth(rank),
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                FieldStep::Index(at) => write!(out, "[{at}]")?,
                FieldStep::Key(key) if key.contains(['.', '[', ' ']) || key.is_empty() => {
                    write!(out, "[{key:?}]")?
                }
                FieldStep::Key(key) if index > 0 => write!(out, ".{key}")?,
                FieldStep::Key(key) => out.write_str(key)?,
            }
        }
        Ok(())
    }
}

/// Returns the innermost fields that differ. A mapping with other keys, or a list of another
/// length, differs as a whole.
pub(crate) fn differences(left: &Data, right: &Data) -> Vec<Path> {
    let mut found = Vec::new();
    add_differences(left, right, &mut Path::default(), &mut found);
    found
}

/// Adds the fields that differ at or below `path` to `found`.
fn add_differences(left: &Data, right: &Data, path: &mut Path, found: &mut Vec<Path>) {
    match (left, right) {
        _ if left == right => {}
        (Data::Object(left), Data::Object(right)) if left.keys().eq(right.keys()) => {
            for ((key, left), right) in left.iter().zip(right.values()) {
                path.0.push(FieldStep::Key(key.clone()));
                add_differences(left, right, path, found);
                path.0.pop();
            }
        }
        (Data::Array(left), Data::Array(right)) if left.len() == right.len() => {
            for (index, (left, right)) in left.iter().zip(right).enumerate() {
                path.0.push(FieldStep::Index(index));
                add_differences(left, right, path, found);
                path.0.pop();
            }
        }
        _ => found.push(path.clone()),
    }
}

/// Yields the manifests in what `helm template` printed, and parses each when it is reached.
pub fn read_stream(stream: &str) -> impl Iterator<Item = Manifest> {
    read_stream_with(stream, None)
}

/// Does what [`read_stream`] does, and takes from the pool what that has.
pub fn read_stream_with(
    stream: &str,
    pool: Option<&ManifestPool>,
) -> impl Iterator<Item = Manifest> {
    const MARK: &str = "\n---\n# Source: ";
    let ends = memchr::memmem::find_iter(stream.as_bytes(), MARK)
        .map(|at| at + 1)
        .chain([stream.len()]);
    let mut start = 0;
    ends.map(move |end| &stream[std::mem::replace(&mut start, end)..end])
        .filter(|piece| !piece.is_empty())
        .map(move |piece| {
            let piece = piece.strip_suffix('\n').unwrap_or(piece);
            let named = piece
                .strip_prefix(&MARK[1..])
                .map(|named| named.split_once('\n').unwrap_or((named, "")));
            let (source, text) = named.unwrap_or(("", piece));
            Manifest::new(source.trim_end().into(), text, pool)
        })
}

/// Something that two renders disagree on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    pub source: Arc<str>,
    /// The number of a manifest on the left, and its field. It is `None` if the file gave another
    /// number of objects.
    pub field: Option<(usize, Path)>,
}

impl Difference {
    /// Returns whether the difference lies in `field`, where `None` stands for all of the output.
    pub fn is_within(&self, field: Option<&(usize, Path)>) -> bool {
        let covers = |(number, path): &(usize, Path)| {
            self.field
                .as_ref()
                .is_some_and(|own| own.0 == *number && path.covers(&own.1))
        };
        field.is_none_or(covers)
    }

    /// Says where the difference is. It shows no value from either side, because one may be a
    /// secret.
    pub fn describe(&self, left: &[Manifest]) -> String {
        let Some((number, path)) = &self.field else {
            return format!("the number of objects from {}", self.source);
        };
        format!("{} from {}", left[*number].describe(path), self.source)
    }
}

/// Compares the objects that each file gave, in their order.
pub fn compare(left: &[Manifest], right: &[Manifest]) -> Vec<Difference> {
    let mut files: BTreeMap<&Arc<str>, [Vec<_>; 2]> = BTreeMap::new();
    for (side, manifests) in [left, right].into_iter().enumerate() {
        let has_objects =
            |(_, manifest): &(_, &Manifest)| !manifest.objects.as_ref().is_ok_and(Vec::is_empty);
        for (number, manifest) in manifests.iter().enumerate().filter(has_objects) {
            files.entry(&manifest.source).or_default()[side].push((number, manifest));
        }
    }
    let mut found = Vec::new();
    for (source, [left, right]) in files {
        let difference = |field| Difference {
            source: source.clone(),
            field,
        };
        if left.len() != right.len() {
            found.push(difference(None));
            continue;
        }
        for ((number, left), (_, right)) in left.into_iter().zip(right) {
            found.extend(
                left.differences(right)
                    .into_iter()
                    .map(|path| difference(Some((number, path)))),
            );
        }
    }
    found
}

impl Manifest {
    pub(crate) fn differences(&self, other: &Self) -> Vec<Path> {
        match (&self.objects, &other.objects) {
            _ if self.text == other.text => Vec::new(),
            (Ok(left), Ok(right)) if left.len() == right.len() => left
                .iter()
                .zip(right)
                .flat_map(|(left, right)| differences(&left.value, &right.value))
                .collect(),
            _ => vec![Path::default()],
        }
    }

    /// Names a field of the manifest's object, such as `data.password of Secret apps/db`.
    pub fn describe(&self, field: &Path) -> String {
        let object = self
            .objects
            .iter()
            .flatten()
            .next()
            .map_or(&Data::Null, |object| &*object.value);
        let namespace = object["metadata"]["namespace"]
            .as_str()
            .map(|namespace| format!("{namespace}/"));
        let kind = object["kind"].as_str().unwrap_or("an object");
        let name = object["metadata"]["name"].as_str();
        let object = format!(
            "{kind} {}{}",
            namespace.unwrap_or_default(),
            name.unwrap_or("")
        );
        if field.0.is_empty() {
            object.trim_end().into()
        } else {
            format!("{field} of {}", object.trim_end())
        }
    }
}
