//! The objects of a layer while it is built, with the indexes that keep a search from looking at all.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use nyl_yaml::Node;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smol_str::SmolStr;

use crate::limits::{MAX_OBJECTS, MAX_WEIGHT, too_large};
use crate::object::{Id, Object};
use crate::schema::Schema;
use crate::{Error, Result, Warning, WarningKind, shared};

/// With no more objects than this, looking at all is quicker than an index.
const FEW: usize = 16;

/// Objects in their order. An object keeps its index while others are added and removed.
///
/// The indexes only grow, so what they offer must still be checked.
#[derive(Default)]
pub(crate) struct Objects {
    slots: Vec<Option<Object>>,
    weight: usize,
    /// The objects by a hash of each [`Id::key`] that they have had.
    by_key: FxHashMap<u64, Vec<usize>>,
    /// This is made when it is first needed.
    by_facet: Option<BTreeMap<(Facet, SmolStr), Vec<usize>>>,
    /// The schema that the build has named in place of the built-in one.
    pub(crate) schema: Option<Arc<Schema>>,
    /// The namespace that an object or a patch is in if it names none. Kustomize has no such thing.
    implied_namespace: SmolStr,
    /// What edits have changed beyond the fields that they named.
    pub(crate) side_effects: Vec<Warning>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Facet {
    Kind,
    Name,
    Namespace,
    /// `key=value`.
    Label,
    Annotation,
}

/// Something that is true of every object that a search wants.
pub(crate) struct Clue {
    pub(crate) facet: Facet,
    pub(crate) text: SmolStr,
    /// Whether `text` is all of the facet, or only its start.
    pub(crate) is_whole: bool,
}

impl Clue {
    pub(crate) fn whole(facet: Facet, text: &str) -> Self {
        Self {
            facet,
            text: text.into(),
            is_whole: true,
        }
    }
}

impl Objects {
    /// Returns an empty set whose objects are known to go to `namespace` if they name none.
    pub(crate) fn bound_for(namespace: &str) -> Self {
        Self {
            implied_namespace: namespace.into(),
            ..Self::default()
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (usize, &Object)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(index, slot)| Some((index, slot.as_ref()?)))
    }

    pub(crate) fn get(&self, index: usize) -> Option<&Object> {
        self.slots[index].as_ref()
    }

    pub(crate) fn note_revisions(&mut self, site: &crate::Site) {
        for object in self.slots.iter_mut().flatten() {
            object.note_revision(site);
        }
    }

    pub(crate) fn into_vec(self) -> Vec<Object> {
        self.slots.into_iter().flatten().collect()
    }

    /// Adds an object, or fails if one has its names already.
    pub(crate) fn add(&mut self, mut object: Object) -> Result<()> {
        self.set_scope(&mut object.id);
        let same = self
            .once_named(&object.id)
            .into_iter()
            .filter_map(|index| self.get(index));
        if same
            .into_iter()
            .any(|other| other.id.key() == object.id.key())
        {
            return Err(Error::invalid(format!("{} is there twice", object.id)));
        }
        self.push(object)
    }

    /// Adds an object, whatever its names are.
    pub(crate) fn push(&mut self, mut object: Object) -> Result<()> {
        self.imply_namespace(&mut object.id);
        self.weight += object.weight;
        self.slots.push(Some(object));
        self.index(self.slots.len() - 1);
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.slots.len() > MAX_OBJECTS || self.weight > MAX_WEIGHT {
            return Err(too_large());
        }
        Ok(())
    }

    pub(crate) fn remove(&mut self, index: usize) {
        self.slots[index] = None;
    }

    /// Changes an object, if it is still there. An error is made to name it.
    pub(crate) fn edit<T: Default>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Object) -> Result<T>,
    ) -> Result<T> {
        let Some(mut object) = self.slots[index].take() else {
            return Ok(T::default());
        };
        let pairs =
            |object: &Object| ["labels", "annotations"].map(|key| object.metadata(key).cloned());
        let old_pairs = self.by_facet.is_some().then(|| pairs(&object));
        let old_weight = object.weight;
        let result = change(&mut object).map_err(|error| error.about(&object.id))?;
        if object.shares > 0 {
            for key in shared::spread_edits(&mut object.root) {
                let message = format!(
                    "{}: changing `{key}` changes it in each field that it was added to with this one, selectors included",
                    object.id
                );
                self.side_effects
                    .push(Warning::new(WarningKind::Lost, message));
            }
        }
        let mut id = Id::of(&object.root);
        self.set_scope(&mut id);
        let has_moved = id != object.id || old_pairs.is_some_and(|old| old != pairs(&object));
        object.id = id;
        self.weight = self.weight + object.weight - old_weight;
        self.slots[index] = Some(object);
        if has_moved {
            self.index(index);
        }
        self.check_size().map(|()| result)
    }

    pub(crate) fn edit_all(
        &mut self,
        mut change: impl FnMut(&mut Object) -> Result<()>,
    ) -> Result<()> {
        (0..self.slots.len()).try_for_each(|index| self.edit(index, &mut change))
    }

    /// Fails if two objects have come to have the same names.
    pub(crate) fn require_distinct(&self) -> Result<()> {
        let mut seen = rustc_hash::FxHashSet::default();
        match self
            .iter()
            .find(|(_, object)| !seen.insert(object.id.key()))
        {
            Some((_, object)) => Err(Error::invalid(format!(
                "two objects end up as {}",
                object.id
            ))),
            None => Ok(()),
        }
    }

    /// Returns the objects that have these names, or once had.
    pub(crate) fn once_named(&self, id: &Id) -> Vec<usize> {
        let mut id = id.clone();
        self.set_scope(&mut id);
        let offered = self.by_key.get(&FxBuildHasher.hash_one(id.key()));
        let mut found = offered.cloned().unwrap_or_default();
        found.sort_unstable();
        found.dedup();
        found.retain(|&index| {
            self.get(index)
                .is_some_and(|object| object.ids().any(|own| own.key() == id.key()))
        });
        found
    }

    /// Returns the objects that pass `test`, in their order. Only those that fit the clues are tried.
    pub(crate) fn search(&mut self, clues: &[Clue], test: impl Fn(&Object) -> bool) -> Vec<usize> {
        let offered = self.offer(clues);
        let mut found = offered.unwrap_or_else(|| (0..self.slots.len()).collect());
        found.retain(|&index| self.get(index).is_some_and(&test));
        found
    }

    /// Returns the objects that fit the clue which the fewest fit.
    fn offer(&mut self, clues: &[Clue]) -> Option<Vec<usize>> {
        if self.slots.len() <= FEW || clues.is_empty() {
            return None;
        }
        if self.by_facet.is_none() {
            self.by_facet = Some(BTreeMap::new());
            (0..self.slots.len()).for_each(|index| self.index_facets(index));
        }
        let by_facet = self.by_facet.as_ref()?;
        let lists = |clue: &'_ Clue| {
            let Clue {
                facet,
                text,
                is_whole,
            } = clue;
            let start = (*facet, text.clone());
            let is_whole = *is_whole;
            let fits = by_facet
                .range(start.clone()..)
                .take_while(move |((facet, text), _)| {
                    *facet == start.0
                        && if is_whole {
                            *text == start.1
                        } else {
                            text.starts_with(&*start.1)
                        }
                });
            fits.map(|(_, indexes)| indexes)
        };
        let mut best = None;
        let mut fewest = usize::MAX;
        for clue in clues {
            let add = |count: usize, list: &Vec<usize>| {
                Some(count + list.len()).filter(|sum| *sum < fewest)
            };
            if let Some(count) = lists(clue).try_fold(0, add) {
                best = Some(clue);
                fewest = count;
            }
        }
        let mut offered = Vec::from_iter(lists(best?).flatten().copied());
        offered.sort_unstable();
        offered.dedup();
        Some(offered)
    }

    fn set_scope(&self, id: &mut Id) {
        if let Some(schema) = &self.schema {
            id.is_cluster_scoped |= schema.is_cluster_scoped(id);
        }
        self.imply_namespace(id);
    }

    fn imply_namespace(&self, id: &mut Id) {
        if id.namespace.is_empty() && !id.is_cluster_scoped {
            id.namespace.clone_from(&self.implied_namespace);
        }
    }

    fn index(&mut self, index: usize) {
        for id in self.slots[index].iter().flat_map(Object::ids) {
            note(
                self.by_key
                    .entry(FxBuildHasher.hash_one(id.key()))
                    .or_default(),
                index,
            );
        }
        self.index_facets(index);
    }

    fn index_facets(&mut self, index: usize) {
        let (Some(by_facet), Some(object)) = (&mut self.by_facet, &self.slots[index]) else {
            return;
        };
        let mut add =
            |facet, text: SmolStr| note(by_facet.entry((facet, text)).or_default(), index);
        for id in object.ids() {
            add(Facet::Kind, id.kind.clone());
            add(Facet::Name, id.name.clone());
            add(Facet::Namespace, id.effective_namespace().into());
        }
        for (facet, key) in [(Facet::Label, "labels"), (Facet::Annotation, "annotations")] {
            for (key, value) in object.metadata(key).into_iter().flat_map(Node::entries) {
                add(facet, smol_str::format_smolstr!("{key}={}", value.text()));
            }
        }
    }
}

fn note(indexes: &mut Vec<usize>, index: usize) {
    if indexes.last() != Some(&index) {
        indexes.push(index);
    }
}
