//! What the `cel` crate asks of each of our types.

use cel::ExecutionError;
use cel::common::traits::{self, Indexer};
use cel::common::value::{CowVal, StaticVal, Val};

use super::{List, Mapping, Missing, known};

/// Writes the methods of `Val` that are the same for all of our types.
macro_rules! value_basics {
    ($cel_type:expr) => {
        fn get_type(&self) -> &Type {
            Self::cel_type()
        }

        fn cel_type() -> &'static Type {
            static SHARED: Type = $cel_type;
            &SHARED
        }

        fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
            Box::new(self.clone())
        }

        fn as_any(&self) -> Option<&dyn Any> {
            Some(self)
        }
    };
}
pub(in crate::cel) use value_basics;

/// Writes the methods that lists and mappings share.
macro_rules! collection_basics {
    () => {
        fn equals(&self, other: &dyn Val) -> bool {
            equal(self, other).unwrap_or(false)
        }

        fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
            Some(self)
        }

        fn as_iterable<'b, 'v>(&'b self) -> Option<&'b (dyn Iterable + 'v)> {
            Some(self)
        }

        fn as_sizer(&self) -> Option<&dyn Sizer> {
            Some(self)
        }

        fn as_zeroer(&self) -> Option<&dyn Zeroer> {
            Some(self)
        }
    };
}
pub(super) use collection_basics;

/// Implements `Indexer` by a method `look_up`.
macro_rules! indexer {
    ($($name:ident),*) => {$(
        impl StaticVal for $name {}

        impl Indexer for $name {
            fn get<'b, 'v>(&'b self, index: &dyn Val) -> Result<CowVal<'b, 'v>, ExecutionError>
            where
                Self: 'v,
            {
                let found = self.look_up(index)?;
                known(found)?;
                Ok(CowVal::Borrowed(found))
            }

            fn steal<'v>(self: Box<Self>, index: &dyn Val) -> Result<Box<dyn Val + 'v>, ExecutionError>
            where
                Self: 'v,
            {
                self.get(index).map(CowVal::into_owned)
            }
        }
    )*};
}
indexer!(List, Mapping, Missing);

/// Presents any iterator as the crate's.
pub(super) struct Items<I>(pub I);

impl<'b, 'v, I: Iterator<Item = &'b (dyn Val + 'static)>> traits::Iterator<'b, 'v> for Items<I> {
    fn next(&mut self) -> Option<&'b (dyn Val + 'v)> {
        self.0.next().map(|item| item as &(dyn Val + 'v))
    }
}
