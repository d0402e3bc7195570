//! A list that may be a set, or have keys.

use std::any::Any;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::{self, Adder, Indexer, Iterable, Sizer, Zeroer};
use cel::common::types::{CelInt, CelList, CelString, CelUInt, Kind, LIST_TYPE, Type};
use cel::common::value::{CowVal, Val};

use super::plumbing::{Items, collection_basics};
use super::{Data, equal, is_a, items, position, value_basics, weight};
use crate::cel::cost::{charge, mistaken};

/// What `x-kubernetes-list-type` says.
#[derive(Clone, Debug, PartialEq)]
pub enum ListKind {
    Atomic,
    /// The order means nothing, and these fields tell the items apart. With none, it is a set.
    Keyed(Vec<String>),
}

#[derive(Clone, Debug)]
pub(super) struct List {
    pub items: Arc<[Box<dyn Val>]>,
    pub kind: Arc<ListKind>,
    pub weight: usize,
}

impl List {
    pub fn new(items: impl IntoIterator<Item = Data>, kind: ListKind) -> Self {
        let items: Vec<_> = items.into_iter().map(|item| item.0).collect();
        Self {
            weight: items.iter().map(|item| weight(&**item)).sum(),
            items: items.into(),
            kind: kind.into(),
        }
    }

    pub fn look_up(&self, index: &dyn Val) -> Result<&(dyn Val + 'static), ExecutionError> {
        let signed = index.downcast_ref::<CelInt>().map(|at| *at.inner());
        let unsigned = || Some(*index.downcast_ref::<CelUInt>()?.inner() as i64);
        let at = signed.or_else(unsigned);
        let at = at.ok_or_else(|| mistaken("a list's index is no whole number"))?;
        let item = usize::try_from(at).ok().and_then(|at| self.items.get(at));
        item.map(|item| &**item)
            .ok_or(ExecutionError::IndexOutOfBounds(at.into()))
    }

    /// Returns the position of the item that adding `new` replaces.
    fn replaced_by(&self, new: &dyn Val) -> Result<Option<usize>, ExecutionError> {
        let ListKind::Keyed(keys) = &*self.kind else {
            return Ok(None);
        };
        if keys.is_empty() {
            return position(&items(self), new);
        }
        for (at, item) in self.items.iter().enumerate() {
            let (Some(ours), Some(theirs)) = (item.as_indexer(), new.as_indexer()) else {
                continue;
            };
            charge(keys.len())?;
            let mut keys = keys.iter().map(|key| CelString::from(&**key));
            if keys.all(|key| ours.get(&key).ok() == theirs.get(&key).ok()) {
                return Ok(Some(at));
            }
        }
        Ok(None)
    }
}

impl Val for List {
    value_basics!(LIST_TYPE);
    collection_basics!();

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)> {
        Some(self)
    }
}

impl Adder for List {
    fn add<'b, 'v>(&'b self, more: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        if !is_a(more, Kind::List) {
            return Err(mistaken("it adds something else to a list"));
        }
        let ours = self.items.iter();
        let mut sum: Vec<Box<dyn Val + 'v>> = ours.map(|item| item.clone_as_boxed()).collect();
        for item in items(more) {
            match self.replaced_by(item)? {
                Some(at) => sum[at] = item.clone_as_boxed(),
                None => sum.push(item.clone_as_boxed()),
            }
        }
        Ok(CowVal::owned(CelList::from(sum)))
    }
}

impl Iterable for List {
    fn iter<'b, 'v>(&'b self) -> Box<dyn traits::Iterator<'b, 'v> + 'b>
    where
        Self: 'v,
    {
        Box::new(Items(self.items.iter().map(|item| &**item)))
    }
}

impl Sizer for List {
    fn size(&self) -> CelInt {
        CelInt::from(self.items.len() as i64)
    }
}

impl Zeroer for List {
    fn is_zero_value(&self) -> bool {
        self.items.is_empty()
    }
}
