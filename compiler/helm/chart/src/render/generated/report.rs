//! Says of each generated field whether it is a secret, and what became of its value.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use nyl_helm_functions::{Origin, expiry};

use super::checksum::checksum_of;
use super::landing::{Landing, Part};
use super::passwords::{self, SHORTEST_PASSWORD};
use super::{Fate, GeneratedField, GeneratedObject, Keeper, ObjectName, Obstacle, text};
use crate::compare::Path;
use crate::render::influence::Reach;
use crate::render::run::{FieldPlace, Output};

/// The shortest word whose loss from a text may be the loss of a generated value.
const SHORTEST_LOSS: usize = 4;

/// Returns the fields of a draft that hold a password or a private key.
pub(super) fn secret_fields(
    draft: &Output,
    reaches: &[&Reach],
    landings: &[Landing],
) -> BTreeSet<FieldPlace> {
    let is_secret = |landing: &&Landing| match landing.part {
        Part::Key => true,
        Part::Text => is_password(draft, &landing.field, true),
        Part::Identifier => is_password(draft, &landing.field, false),
        Part::Salted | Part::Certificate => false,
    };
    let mut secret_draws: HashSet<_> = (landings.iter().filter(is_secret))
        .map(|landing| landing.draw)
        .collect();
    for landing in landings.iter().filter(|it| is_name(&it.field.path)) {
        secret_draws.remove(&landing.draw);
    }
    let mut fields: BTreeSet<_> = landings
        .iter()
        .filter(|it| it.part != Part::Certificate && secret_draws.contains(&it.draw))
        .map(|landing| landing.field.clone())
        .collect();
    for reach in reaches.iter().filter(|it| it.site.origin != Origin::Clock) {
        let names = name_parts(draft, reach);
        for (field, varied) in &reach.changes.fields {
            let whole = draft.text(field).unwrap_or_default();
            let is_secret = |route: &text::Route| {
                let part = text::text_at(&whole, route).unwrap_or_default();
                let is_landed =
                    |it: &Landing| it.field == *field && text::overlap(&it.route, route);
                is_password(draft, field, part.len() >= SHORTEST_PASSWORD)
                    && !landings.iter().any(is_landed)
                    && !names.contains(&part)
                    && checksum_of(draft, field, &part).is_none()
            };
            if text::differing_parts(&whole, varied).iter().any(is_secret) {
                fields.insert(field.clone());
            }
        }
    }
    fields
}

/// Returns the parts of objects' names that a site reaches.
fn name_parts(draft: &Output, reach: &Reach) -> Vec<String> {
    let mut parts = Vec::new();
    for (field, varied) in reach
        .changes
        .fields
        .iter()
        .filter(|(it, _)| is_name(&it.path))
    {
        let name = draft.text(field).unwrap_or_default();
        let routes = text::differing_parts(&name, varied);
        parts.extend(routes.iter().filter_map(|it| text::text_at(&name, it)));
    }
    parts
}

fn is_name(path: &Path) -> bool {
    path.keys().eq(["metadata", "name"])
}

fn is_password(output: &Output, field: &FieldPlace, is_long: bool) -> bool {
    let object = output.object(field.object);
    object.is_some_and(|object| passwords::is_password(object, &field.path, is_long))
}

impl Keeper<'_> {
    /// Judges a render whose baseline has none of its objects.
    pub(super) fn judge_first_render(&mut self, reaches: &[&Reach]) {
        for object in reaches.iter().flat_map(|it| &it.changes.reshaped).flatten() {
            let path = Path::default();
            let object = *object;
            self.judge(&FieldPlace { object, path }, Fate::New);
        }
    }

    /// Compares each landed value with what the baseline has in its place.
    pub(super) fn judge_landings(&mut self) {
        self.landings = super::landing::find(&self.output, &self.fields);
        for landing in self.landings.clone() {
            let field = &landing.field;
            let given_up = self.given_up.get(&landing.draw).copied();
            let pin = self.pins.get(&landing.draw).cloned().unwrap_or_default();
            let pinned = match landing.part {
                Part::Key => pin.key,
                _ => pin.text,
            };
            let rotated = |why| given_up.unwrap_or(Fate::Rotated { why });
            let fate = match self.read_back(&landing, &[]) {
                Some(earlier) if earlier == landing.value => Fate::Kept,
                // The value is published, although in another place.
                None if pinned.as_ref() == Some(&landing.value) => Fate::Kept,
                None => self.fate_of_unfound(field, rotated(Obstacle::NotFound)),
                // A hash follows its password, whose own fate is told.
                Some(_) if landing.part == Part::Salted => given_up.unwrap_or(Fate::New),
                Some(_) if pinned.as_ref() == Some(&landing.value) => rotated(Obstacle::Conflict),
                Some(_) => rotated(Obstacle::Unsuitable),
            };
            self.judge(field, fate);
        }
        for (field, earlier) in std::mem::take(&mut self.expected) {
            let is_told = matches!(self.fates.get(&field), Some(Fate::Rotated { .. }));
            if !is_told && !self.holds(&field, &earlier) {
                let why = Obstacle::Unsuitable;
                self.judge(&field, Fate::Rotated { why });
            }
        }
    }

    /// Returns the fate of a value whose place the baseline's field does not have. It is new if
    /// that field loses no word, since then it loses no value.
    pub(super) fn fate_of_unfound(&self, field: &FieldPlace, otherwise: Fate) -> Fate {
        let Some(earlier) = self.earlier.text(&self.output, field) else {
            return Fate::New;
        };
        let own = text::layers(&self.output.text(field).unwrap_or_default());
        let own: HashSet<_> = own.iter().flat_map(|it| text::words(&it.text)).collect();
        let layers = text::layers(&earlier);
        let is_encoded = |layer: &text::Layer, word: &str| {
            let mut inner = layers
                .iter()
                .filter(|it| it.route.len() == layer.route.len() + 1);
            inner.any(|it| text::text_at(&earlier, &it.route).is_some_and(|it| it.contains(word)))
        };
        let is_lost = |layer: &text::Layer| {
            text::words(&layer.text).any(|word| {
                word.len() >= SHORTEST_LOSS && !own.contains(word) && !is_encoded(layer, word)
            })
        };
        match otherwise {
            _ if !layers.iter().any(is_lost) => Fate::New,
            Fate::Requested => otherwise,
            Fate::Rotated { why } if why != Obstacle::OneWay => otherwise,
            _ => Fate::Rotated {
                why: Obstacle::NotFound,
            },
        }
    }

    pub(super) fn report(&self, secret_fields: &BTreeSet<FieldPlace>) -> Vec<GeneratedObject> {
        let mut objects: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for field in BTreeSet::from_iter(self.fields.iter().chain(self.fates.keys())) {
            if self.output.text(field).is_none() {
                continue;
            }
            // A field without a fate of its own is derived from values that are kept.
            let fate = match self.fates.get(field) {
                Some(fate) => *fate,
                None if self.earlier.is_empty() => Fate::New,
                None => Fate::Kept,
            };
            let certificates = (self.landings_in(field).iter())
                .filter(|landing| landing.part == Part::Certificate);
            objects
                .entry(field.object)
                .or_default()
                .push(GeneratedField {
                    path: field.path.clone(),
                    is_secret: secret_fields.contains(field),
                    fate,
                    expires: certificates.filter_map(|it| expiry(&it.value)).min(),
                });
        }
        let describe = |(place, fields)| {
            let name = ObjectName::of(self.output.object(place)?);
            let earlier = self.earlier.object(place).map(ObjectName::of);
            Some(GeneratedObject {
                earlier_name: earlier.map(|it| it.name).filter(|it| *it != name.name),
                name,
                fields,
            })
        };
        objects.into_iter().filter_map(describe).collect()
    }
}
