//! The arena in which the values of a render live, and which enforces its budgets.

use std::cell::Cell;

use bumpalo::Bump;

use crate::limits::{MAX_DEPTH, MAX_HEAP, MAX_OUTPUT, MAX_STEPS};
use crate::{Error, KeyWatch, List, Map, Object, Result, Template, Type, Value, types};

/// The arena that holds every value of one render and counts the render's work. Nothing is freed
/// before the heap is dropped, which is what lets a [`Value`] be `Copy`.
#[derive(Default)]
pub struct Heap {
    bump: Bump,
    templates: typed_arena::Arena<Template>,
    steps: Cell<u64>,
    pub watch: KeyWatch,
}

impl Heap {
    /// Keeps a template that `tpl` parsed, because values may borrow from its source.
    pub(super) fn keep_template(&self, template: Template) -> &Template {
        self.templates.alloc(template)
    }
    /// Copies bytes into the heap.
    pub fn bytes(&self, bytes: &[u8]) -> &[u8] {
        self.bump.alloc_slice_copy(bytes)
    }

    pub fn string(&self, text: impl AsRef<[u8]>) -> Value<'_> {
        Value::Str(self.bytes(text.as_ref()))
    }

    /// Makes a string of `length` spaces, which `write` then fills in place.
    pub fn string_with(&self, length: usize, write: impl FnOnce(&mut [u8])) -> Result<Value<'_>> {
        Self::fits(length)?;
        let bytes = self.bump.alloc_slice_fill_copy(length, b' ');
        write(bytes);
        Ok(Value::Str(bytes))
    }

    pub fn map(&self, capacity: usize) -> &Map<'_> {
        Map::new(&self.bump, &self.watch, capacity, false)
    }

    /// Makes Go's nil map, which reads as empty and cannot be written to.
    pub fn nil_map(&self) -> Value<'_> {
        Value::dict(Map::new(&self.bump, &self.watch, 0, true))
    }

    pub fn dict<'a>(
        &'a self,
        entries: impl IntoIterator<Item = (&'a str, Value<'a>)>,
    ) -> &'a Map<'a> {
        let entries = entries.into_iter();
        let map = self.map(entries.size_hint().0);
        for (key, value) in entries {
            map.insert(key, value);
        }
        map
    }

    pub fn list<'a>(
        &'a self,
        of: &'static Type,
        items: impl IntoIterator<Item = Value<'a>>,
    ) -> Value<'a> {
        let items = bumpalo::collections::Vec::from_iter_in(items, &self.bump).into_bump_slice();
        Value::List(self.bump.alloc(List {
            items: Cell::new(items),
            of,
            nil: false,
        }))
    }

    /// Makes a list of the type `[]interface {}`.
    pub fn items<'a>(&'a self, items: impl IntoIterator<Item = Value<'a>>) -> Value<'a> {
        self.list(&types::ITEMS, items)
    }

    pub fn nil_list(&self, of: &'static Type) -> Value<'_> {
        Value::List(self.bump.alloc(List {
            items: Cell::new(&[]),
            of,
            nil: true,
        }))
    }

    /// Moves a struct into the heap. It is never dropped, so it must own no memory.
    pub fn object<'a>(&'a self, object: impl Object<'a> + Copy + 'a) -> Value<'a> {
        Value::Object(self.bump.alloc(object))
    }

    /// Refuses a length past [`MAX_OUTPUT`]. Callers ask before they build a long string.
    pub fn fits(length: usize) -> Result<()> {
        if length > MAX_OUTPUT {
            Err(Error::limit("the text grows past the limit of 64 MiB"))
        } else {
            Ok(())
        }
    }

    /// Counts work, and fails once the render has used up its steps or its memory. One step is
    /// about the work of one action.
    #[inline]
    pub fn charge(&self, steps: usize) -> Result<()> {
        self.steps
            .set(self.steps.get().saturating_add(steps as u64));
        if self.steps.get() > MAX_STEPS {
            Err(Error::limit(
                "the chart runs past the limit of 50 million steps",
            ))
        } else if self.bump.allocated_bytes() > MAX_HEAP {
            Err(Error::limit(
                "the chart's values grow past the limit of 1 GiB",
            ))
        } else {
            Ok(())
        }
    }

    /// Returns the depth one level further into a value, or fails at the limit. Every walk through
    /// a value calls this, because a map may hold itself.
    pub fn descend(&self, depth: usize) -> Result<usize> {
        if depth >= MAX_DEPTH {
            return Err(Error::limit(
                "a value nests past the limit of 200 levels, or holds itself",
            ));
        }
        self.charge(1).map(|()| depth + 1)
    }
}
