//! The cost limit. The units are close to those of Kubernetes: one for a step, an item, or ten bytes of text.
//!
//! The interpreter hands its functions no context, so the evaluation that a thread is running keeps its state here.

use std::cell::{Cell, RefCell};

use cel::ExecutionError;

use super::{Failure, Undecided};

/// Kubernetes' limits.
const PER_EXPRESSION: usize = 1_000_000;
const PER_OBJECT: usize = 10_000_000;

thread_local! {
    static LEFT: Cell<usize> = const { Cell::new(0) };
    /// The first thing that could not be told. `&&` and `||` may replace its error with another.
    static DOUBT: RefCell<Option<Undecided>> = const { RefCell::new(None) };
}

/// What the expressions of one CRD or one policy may still spend on one object.
pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(PER_OBJECT)
    }
}

impl Budget {
    pub(super) fn spend_on<T>(
        &mut self,
        source: &str,
        evaluate: impl FnOnce() -> Result<T, ExecutionError>,
    ) -> Result<T, Failure> {
        let granted = self.0.min(PER_EXPRESSION);
        LEFT.set(granted);
        let result = charge(1).and_then(|()| evaluate());
        let left = LEFT.get();
        self.0 -= granted - left;
        match (result, DOUBT.take()) {
            _ if left == 0 => Err(Failure::Undecided(Undecided::TooCostly)),
            (Err(_), Some(why)) => Err(Failure::Undecided(why)),
            (result, _) => result.map_err(|error| Failure::of(error, source)),
        }
    }
}

/// Pays for work before it is done.
pub(super) fn charge(cost: usize) -> Result<(), ExecutionError> {
    LEFT.set(LEFT.get().saturating_sub(cost));
    match LEFT.get() {
        0 => Err(ExecutionError::Interrupted),
        _ => Ok(()),
    }
}

/// Returns an error that leaves the expression undecided, unless the rest of it settles the result.
pub(super) fn leave_undecided(why: Undecided) -> ExecutionError {
    DOUBT.with_borrow_mut(|doubt| _ = doubt.get_or_insert(why));
    ExecutionError::InternalError(String::new())
}

/// Returns such an error for what only the API server can tell.
pub(super) fn doubt(why: impl Into<String>) -> ExecutionError {
    leave_undecided(Undecided::ServerOnly(why.into()))
}

/// Returns such an error for a mistake in the expression.
pub(super) fn mistaken(why: &str) -> ExecutionError {
    leave_undecided(Undecided::Mistake(why.into()))
}
