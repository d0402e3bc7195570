//! The stand-in for a value that is not known, or whose expression failed.

use std::any::Any;
use std::sync::Arc;

use cel::ExecutionError;
use cel::common::traits::Indexer;
use cel::common::types::{Type, UNKNOWN_TYPE};
use cel::common::value::Val;

use super::value_basics;
use crate::cel::Failure;
use crate::cel::cost::leave_undecided;

/// The function that an error names if it is a variable's, and is only passed on.
pub(in crate::cel) const RELAYED: &str = "@variable";

/// Fails if a value is only a stand-in.
pub(in crate::cel) fn known(value: &dyn Val) -> Result<(), ExecutionError> {
    match value.downcast_ref::<Missing>() {
        Some(missing) => Err(missing.error()),
        None => Ok(()),
    }
}

#[derive(Clone, Debug)]
pub(super) struct Missing(pub Arc<Failure>);

impl Missing {
    fn error(&self) -> ExecutionError {
        match &*self.0 {
            Failure::Error(why) => ExecutionError::function_error(RELAYED, why),
            Failure::Undecided(why) => leave_undecided(why.clone()),
        }
    }

    pub(super) fn look_up(&self, _: &dyn Val) -> Result<&(dyn Val + 'static), ExecutionError> {
        Err(self.error())
    }
}

impl Val for Missing {
    value_basics!(UNKNOWN_TYPE);

    fn as_indexer<'b, 'v>(&'b self) -> Option<&'b (dyn Indexer + 'v)> {
        Some(self)
    }
}
