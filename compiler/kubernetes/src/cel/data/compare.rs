//! Equality of any two values, which pays for its work.

use cel::ExecutionError;
use cel::common::types::{CelOptional, CelString, Kind};
use cel::common::value::Val;

use super::{List, ListKind, is_a, items, known};
use crate::cel::cost::charge;

/// Compares any two values. `Val::equals` cannot serve, as it cannot fail and the crate's lists know only their own kind.
pub(in crate::cel) fn equal(left: &dyn Val, right: &dyn Val) -> Result<bool, ExecutionError> {
    known(left)?;
    known(right)?;
    let both = |kind| is_a(left, kind) && is_a(right, kind);
    if both(Kind::List) || both(Kind::Map) {
        let size = |value: &dyn Val| value.as_sizer().map(|sizer| *sizer.size().inner());
        if size(left) != size(right) {
            return Ok(false);
        }
        charge(size(left).unwrap_or(0) as usize)?;
        return if both(Kind::List) {
            equal_lists(left, right)
        } else {
            equal_mappings(left, right)
        };
    }
    // Our collections answer `Val::equals` with this function.
    if is_a(left, Kind::List) || is_a(left, Kind::Map) {
        return Ok(false);
    }
    if let Some(left) = left.downcast_ref::<CelOptional>()
        && let Some(right) = right.downcast_ref::<CelOptional>()
        && let (Some(left), Some(right)) = (left.inner(), right.inner())
    {
        return equal(left, right);
    }
    let text = left.downcast_ref::<CelString>();
    charge(1 + text.map_or(0, |text| text.inner().len() / 100))?;
    Ok(left.equals(right))
}

fn equal_lists(left: &dyn Val, right: &dyn Val) -> Result<bool, ExecutionError> {
    let own = left.downcast_ref::<List>();
    let is_ordered = own.is_none_or(|list| *list.kind == ListKind::Atomic);
    let ours = items(left);
    for (at, theirs) in items(right).into_iter().enumerate() {
        if !equal(ours[at], theirs)? && (is_ordered || position(&ours, theirs)?.is_none()) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_mappings(left: &dyn Val, right: &dyn Val) -> Result<bool, ExecutionError> {
    let (Some(ours), Some(theirs)) = (left.as_indexer(), right.as_indexer()) else {
        return Ok(false);
    };
    for key in items(left) {
        match theirs.get(key) {
            Err(ExecutionError::NoSuchKey(_)) => return Ok(false),
            found => {
                if !equal(ours.get(key)?.as_ref(), found?.as_ref())? {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

pub(in crate::cel) fn position<'v>(
    list: &[&(dyn Val + 'v)],
    wanted: &dyn Val,
) -> Result<Option<usize>, ExecutionError> {
    for (at, item) in list.iter().enumerate() {
        if equal(*item, wanted)? {
            return Ok(Some(at));
        }
    }
    Ok(None)
}
