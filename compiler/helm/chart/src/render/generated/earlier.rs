//! Pairs each object and field of a render with its counterpart in the baseline.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_yaml::Value as Data;

use super::{Baseline, ObjectName, text};
use crate::compare::{FieldStep, Path, differences};
use crate::render::influence::Reach;
use crate::render::run::{FieldPlace, ObjectPlace, Output, as_text};

/// The baseline's counterparts of the objects that hold generated values.
pub(super) struct EarlierObjects<'b> {
    baseline: &'b mut dyn Baseline,
    objects: BTreeMap<ObjectPlace, Data>,
    rotated: BTreeSet<ObjectPlace>,
}

impl<'b> EarlierObjects<'b> {
    pub(super) fn find(
        baseline: &'b mut dyn Baseline,
        draft: &Output,
        fields: &BTreeSet<FieldPlace>,
        reaches: &[&Reach],
    ) -> Self {
        let mut found = Self {
            baseline,
            objects: BTreeMap::new(),
            rotated: BTreeSet::new(),
        };
        let reshaped = reaches.iter().flat_map(|it| &it.changes.reshaped).flatten();
        let places = fields.iter().map(|field| &field.object).chain(reshaped);
        for place in BTreeSet::from_iter(places.copied()) {
            if let Some(object) = draft.object(place).filter(|it| !found.baseline.omits(it)) {
                found.add(place, object, reaches);
            }
        }
        found
    }

    fn add(&mut self, place: ObjectPlace, object: &Data, reaches: &[&Reach]) {
        let name = ObjectName::of(object);
        let fixed_ends = fixed_ends_of_name(place, &name.name, reaches);
        let generated_from = fixed_ends.map(|(start, _)| start.len());
        let mut candidates = match fixed_ends {
            None => self.baseline.objects(&name),
            Some((start, end)) => {
                let mut all = self.baseline.objects_starting_with(&ObjectName {
                    name: start.into(),
                    ..name.clone()
                });
                all.retain(|earlier| {
                    let earlier = ObjectName::of(earlier).name;
                    earlier.len() == name.name.len() && earlier.ends_with(end)
                });
                all
            }
        };
        candidates.retain(|earlier| !self.objects.values().any(|taken| taken == earlier));
        let earlier = candidates
            .into_iter()
            .min_by_key(|earlier| differences(object, earlier).len());
        if self.baseline.is_rotated(
            &earlier.as_ref().map_or(name, ObjectName::of),
            generated_from,
        ) {
            self.rotated.insert(place);
        }
        self.objects.extend(earlier.map(|earlier| (place, earlier)));
    }

    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub(super) fn has_rotations(&self) -> bool {
        !self.rotated.is_empty()
    }

    pub(super) fn is_rotated(&self, object: ObjectPlace) -> bool {
        self.rotated.contains(&object)
    }

    /// Returns whether the caller drops this object.
    pub(super) fn omits(&self, output: &Output, place: ObjectPlace) -> bool {
        let object = output.object(place);
        object.is_some_and(|object| self.baseline.omits(object))
    }

    pub(super) fn object(&self, place: ObjectPlace) -> Option<&Data> {
        self.objects.get(&place)
    }

    /// Returns the counterpart of an object that may hold no generated value.
    pub(super) fn any_object(&mut self, place: ObjectPlace, object: &Data) -> Option<Data> {
        let known = self.objects.get(&place).cloned();
        known.or_else(|| self.baseline.objects(&ObjectName::of(object)).pop())
    }

    /// Returns what a field of `output` held in the baseline.
    pub(super) fn value(&self, output: &Output, field: &FieldPlace) -> Option<Data> {
        let own = output.object(field.object)?;
        let earlier = self.objects.get(&field.object)?;
        let found = counterpart(own, earlier, &field.path.0).cloned();
        found
            .or_else(|| in_other_encoding(earlier, &field.path))
            .filter(|value| !value.is_null() && value != "")
    }

    pub(super) fn text(&self, output: &Output, field: &FieldPlace) -> Option<String> {
        self.value(output, field).as_ref().map(as_text)
    }
}

/// Returns the start and the end of a name that no draw reaches, or `None` if none reaches any of it.
fn fixed_ends_of_name<'n>(
    object: ObjectPlace,
    name: &'n str,
    reaches: &[&Reach],
) -> Option<(&'n str, &'n str)> {
    let steps = ["metadata", "name"].map(|key| FieldStep::Key(key.into()));
    let field = FieldPlace {
        object,
        path: Path(steps.into()),
    };
    let (start, end) = reaches
        .iter()
        .filter_map(|reach| reach.changes.fields.get(&field))
        .map(|varied| text::common_ends(name, varied))
        .reduce(|one, other| (one.0.min(other.0), one.1.min(other.1)))?;
    Some((name.get(..start)?, name.get(name.len() - end..)?))
}

/// Follows `steps` through an object and its earlier form together.
fn counterpart<'e>(own: &Data, earlier: &'e Data, steps: &[FieldStep]) -> Option<&'e Data> {
    match steps.split_first() {
        None => Some(earlier),
        Some((FieldStep::Key(key), rest)) => counterpart(own.get(key)?, earlier.get(key)?, rest),
        Some((FieldStep::Index(at), rest)) => {
            let item = earlier_item(own.as_array()?, *at, earlier.as_array()?)?;
            counterpart(own.get(at)?, item, rest)
        }
    }
}

/// Returns the earlier form of the item at `at`. Items may have been added, removed or moved, so it
/// is known by its name, or else is the most alike of those that are no longer in the list.
fn earlier_item<'e>(own: &[Data], at: usize, earlier: &'e [Data]) -> Option<&'e Data> {
    let item = own.get(at)?;
    let name = &item["name"];
    let is_unique = |all: &[Data]| all.iter().filter(|other| other["name"] == *name).count() == 1;
    if name.is_string() && is_unique(own) && is_unique(earlier) {
        return earlier.iter().find(|other| other["name"] == *name);
    }
    let is_taken = |other: &Data| {
        let is_same = |(place, known): (usize, &Data)| {
            let is_namesake = other["name"].is_string() && known["name"] == other["name"];
            place != at && (known == other || is_namesake && other["name"] != *name)
        };
        own.iter().enumerate().any(is_same)
    };
    let text = as_text(item);
    let place_among_new = own[..at].iter().filter(|it| !earlier.contains(it)).count();
    let free = earlier.iter().filter(|other| !is_taken(other)).enumerate();
    let scored = free.filter_map(|(place, other)| {
        let other_text = as_text(other);
        let (start, end) = text::common_ends(&text, &other_text);
        let is_as_long = other_text.len() == text.len();
        let is_possible = if name.is_string() {
            other["name"] == *name || has_generated_name(name, &other["name"])
        } else {
            start + end > 0 || is_as_long || own.len() == earlier.len()
        };
        let score = (start + end, is_as_long, place == place_among_new);
        is_possible.then_some((score, other))
    });
    scored.max_by_key(|(score, _)| *score).map(|(_, item)| item)
}

/// Returns whether two names differ only as two draws of one name do.
fn has_generated_name(one: &Data, other: &Data) -> bool {
    let one = as_text(one);
    let other = as_text(other);
    let is_object_name = |name: &str| !name.contains(|next: char| next.is_ascii_uppercase());
    one.len() == other.len() && is_object_name(&one) && text::common_ends(&one, &other).0 > 0
}

/// Returns a Secret's value if a chart has moved it between `data` and `stringData`.
fn in_other_encoding(earlier: &Data, path: &Path) -> Option<Data> {
    let [FieldStep::Key(section), FieldStep::Key(key)] = &path.0[..] else {
        return None;
    };
    let text = match section.as_str() {
        _ if earlier["kind"] != "Secret" => return None,
        "data" => BASE64_STANDARD.encode(earlier["stringData"][key].as_str()?),
        "stringData" => text::decode(earlier["data"][key].as_str()?)?,
        _ => return None,
    };
    Some(text.into())
}
