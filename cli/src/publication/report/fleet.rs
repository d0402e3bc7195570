//! The reviews of several targets, with what is the same on many of them taken together.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;

use indexmap::IndexMap;
use nyl_compiler::check::hazards::Hazard;
use nyl_compiler::release::upgrades::ChartUpgrade;
use nyl_gitops::review::{ApplicationChanges, FilePatch, ObjectChange, Review, Substance};

use super::Report;
use crate::terminal::counted;

/// How many names a list of targets shows.
const NAMED: usize = 12;
/// How many forms of a change to the same fields are shown apart. More come from values that each target has of its own.
const MOST_FORMS: usize = 4;

/// Something as the first target that has it has it, with all the targets that do.
pub(super) struct Shared<'r, T> {
    pub(super) first: T,
    pub(super) reviews: Vec<&'r Review>,
    /// Whether the targets change the same fields, but to values of their own.
    varies: bool,
}

/// Says which targets have something, behind what is said of it. A report on one target says nothing.
pub(super) type Whereabouts<'w> = &'w dyn Fn(&[&Review]) -> String;

/// The reviews that a report is made of, which may be only one.
pub(super) struct Fleet<'r>(pub(super) &'r [Review]);

fn name_of(review: &Review) -> &str {
    &review.rendered.tree.target
}

impl<T> Shared<'_, T> {
    /// Says which targets have it, and whether they differ in it.
    pub(super) fn place(&self, on: Whereabouts<'_>) -> String {
        let remark = if self.varies {
            ", with values that differ among them"
        } else {
            ""
        };
        on(&self.reviews) + remark
    }
}

/// An Application's name, whether it is the catalog, the targets, and whether their values differ.
type PartKey<'r> = (Option<&'r str>, bool, Vec<&'r str>, bool);

/// Returns the part of an Application's changes that has the targets of `group`.
fn part_for<'p, 'r, T>(
    parts: &'p mut IndexMap<PartKey<'r>, Shared<'r, ApplicationChanges>>,
    group: &Shared<'r, (&'r ApplicationChanges, T)>,
) -> &'p mut ApplicationChanges {
    let (whole, _) = group.first;
    let targets = group.reviews.iter().map(|review| name_of(review)).collect();
    let key = (whole.name.as_deref(), whole.catalog, targets, group.varies);
    let part = parts.entry(key).or_insert_with(|| Shared {
        first: ApplicationChanges {
            name: whole.name.clone(),
            catalog: whole.catalog,
            objects: Vec::new(),
            images: Vec::new(),
        },
        reviews: group.reviews.clone(),
        varies: group.varies,
    });
    &mut part.first
}

impl<'r> Fleet<'r> {
    /// Groups what `items` finds in each review by its key. The rarest come first, so that they stand out.
    fn shared<K: Eq + Hash, T>(
        &self,
        items: impl Fn(&'r Review) -> Vec<(K, T)>,
    ) -> Vec<Shared<'r, T>> {
        let mut places = HashMap::new();
        let mut groups: Vec<Shared<'r, T>> = Vec::new();
        for review in self.0 {
            let mut seen = HashSet::new();
            for (key, first) in items(review) {
                let mut place = *places.entry(key).or_insert(groups.len());
                // Two things of one target are never taken for one.
                if !seen.insert(place) {
                    place = groups.len();
                }
                match groups.get_mut(place) {
                    Some(group) => group.reviews.push(review),
                    None => groups.push(Shared {
                        first,
                        reviews: vec![review],
                        varies: false,
                    }),
                }
            }
        }
        groups.sort_by_key(|group| group.reviews.len());
        groups
    }

    /// Groups as [`Self::shared`] does, by a key and by what changes. Changes to the same fields that take many forms
    /// become one group, apart from a form that most of them have.
    fn shared_changes<K: Eq + Hash, T>(
        &self,
        items: impl Fn(&'r Review) -> Vec<(K, Option<Substance>, T)>,
    ) -> Vec<Shared<'r, T>> {
        let mut forms: HashMap<_, (usize, HashMap<_, usize>)> = HashMap::new();
        for (key, substance, _) in self.0.iter().flat_map(&items) {
            let places = substance.map(|it| it.places);
            let (total, counts) = forms.entry((key, places)).or_default();
            *total += 1;
            *counts.entry(substance).or_default() += 1;
        }
        let keyed = |(key, substance, item): (K, Option<Substance>, T)| {
            let key = (key, substance.map(|it| it.places));
            let (total, counts) = &forms[&key];
            let varies = counts.len() > MOST_FORMS && 2 * counts[&substance] <= *total;
            ((key, substance.filter(|_| !varies)), (item, varies))
        };
        let groups = self.shared(|review| items(review).into_iter().map(keyed).collect());
        let flattened = |group: Shared<'r, (T, bool)>| Shared {
            first: group.first.0,
            varies: group.first.1,
            reviews: group.reviews,
        };
        groups.into_iter().map(flattened).collect()
    }

    /// Returns what each review compared with what, as `describe` puts it.
    pub(super) fn scopes(&self, describe: impl Fn(&Review) -> String) -> Vec<Shared<'r, String>> {
        self.shared(|review| vec![(describe(review), describe(review))])
    }

    /// Returns the hazards, with those that are not accepted first.
    pub(super) fn hazards(&self) -> Vec<Shared<'r, &'r Hazard>> {
        let keyed = |hazard: &'r Hazard| ((&hazard.problem, &hazard.accepted), hazard);
        let mut hazards = self.shared(|review| review.hazards.iter().map(keyed).collect());
        hazards.sort_by_key(|hazard| hazard.first.accepted.is_some());
        hazards
    }

    /// Returns the changes that the API server would refuse.
    pub(super) fn refused(&self) -> Vec<Shared<'r, &'r ObjectChange>> {
        self.shared(|review| {
            let refused = review
                .objects()
                .filter(|object| !object.must_recreate.is_empty());
            refused
                .map(|object| ((object.title(), &object.must_recreate), object))
                .collect()
        })
    }

    /// Returns what is removed, starting with what takes the most with it.
    pub(super) fn deleted(&self) -> Vec<Shared<'r, &'r ObjectChange>> {
        let keyed = |object: &'r ObjectChange| ((object.title(), &object.application), object);
        let mut deleted = self.shared(|review| review.deleted().into_iter().map(keyed).collect());
        deleted.sort_by_key(|object| object.first.gravity().unwrap_or(usize::MAX));
        deleted
    }

    pub(super) fn upgrades(&self, report: &'r Report) -> Vec<Shared<'r, &'r ChartUpgrade>> {
        self.shared(|review| {
            report
                .upgrades_of(review)
                .iter()
                .map(|it| (it, it))
                .collect()
        })
    }

    /// Returns the changes of each Application, in parts that each hold what the same targets have.
    pub(super) fn applications(&self) -> Vec<Shared<'r, ApplicationChanges>> {
        let objects = self.shared_changes(|review| {
            let mut found = Vec::new();
            for changes in &review.applications {
                for object in &changes.objects {
                    let key = (
                        &changes.name,
                        object.change.word(),
                        object.title(),
                        &object.moved_from,
                    );
                    found.push((key, object.substance, (changes, object)));
                }
            }
            found
        });
        let images = self.shared(|review| {
            let mut found = Vec::new();
            for changes in &review.applications {
                let images = changes.images.iter();
                found.extend(images.map(|image| ((&changes.name, image), (changes, image))));
            }
            found
        });
        let mut parts = IndexMap::new();
        for group in objects {
            part_for(&mut parts, &group)
                .objects
                .push(group.first.1.clone());
        }
        for group in images {
            part_for(&mut parts, &group)
                .images
                .push(group.first.1.clone());
        }
        let mut parts = Vec::from_iter(parts.into_values());
        parts.sort_by_key(|part| part.reviews.len());
        parts
    }

    /// Returns the diff of each file.
    pub(super) fn patches(&self) -> Vec<Shared<'r, &'r FilePatch>> {
        let keyed = |patch: &'r FilePatch| {
            (
                (&patch.path, patch.change.word()),
                Some(patch.substance),
                patch,
            )
        };
        self.shared_changes(|review| review.patches.iter().map(keyed).collect())
    }

    /// "changes on 2 of 50".
    pub(super) fn headline(&self) -> String {
        match self.0.iter().filter(|review| review.has_changes()).count() {
            _ if self.0.is_empty() => "the comparison failed".into(),
            0 => format!("no changes on {}", counted(self.0.len(), "target")),
            changed => format!("changes on {changed} of {}", self.0.len()),
        }
    }

    /// "on all 50 targets", "on all but t7" or "only on t1, t2". `quote` sets off a name.
    pub(super) fn whereabouts(&self, some: &[&Review], quote: impl Fn(&str) -> String) -> String {
        let list = |names: Vec<&str>| {
            let shown = Vec::from_iter(names.iter().take(NAMED).map(|name| quote(name))).join(", ");
            match names.len().saturating_sub(NAMED) {
                0 => shown,
                more => format!("{shown} and {more} more"),
            }
        };
        let names = Vec::from_iter(some.iter().map(|review| name_of(review)));
        let having: HashSet<_> = names.iter().copied().collect();
        let others = Vec::from_iter(
            self.0
                .iter()
                .map(name_of)
                .filter(|name| !having.contains(name)),
        );
        match others.len() {
            0 if names.len() == 1 => format!("on {}", list(names)),
            0 => format!("on all {} targets", names.len()),
            count if count < names.len() => format!("on all but {}", list(others)),
            _ => format!("only on {}", list(names)),
        }
    }
}
