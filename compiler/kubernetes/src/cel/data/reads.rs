//! Tells which field of an object an expression read last.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::value::Val;
use serde_json::Value;

use super::{Data, List, Mapping};

thread_local! {
    /// Each read, while somebody wants to know.
    static READS: RefCell<Option<Vec<KeyRead>>> = const { RefCell::new(None) };
}

struct KeyRead {
    /// The address of the mapping.
    mapping: usize,
    key: String,
    was_there: bool,
}

pub(super) fn note(mapping: &Mapping, key: &str) {
    READS.with_borrow_mut(|reads| {
        if let Some(reads) = reads {
            reads.push(KeyRead {
                mapping: mapping.address(),
                key: key.into(),
                was_there: mapping.entries.contains_key(key),
            });
        }
    });
}

impl Data {
    /// Returns the way to the last of its fields that `work` reads. A key that is neither there nor in the
    /// expression's `source` was computed from a value, and is left out.
    pub(in crate::cel) fn last_read_by(&self, source: &str, work: impl FnOnce()) -> Vec<Value> {
        READS.set(Some(Vec::new()));
        work();
        let mut paths = HashMap::new();
        locate_mappings(&*self.0, &mut Vec::new(), &mut paths);
        let mut reads = READS.take().into_iter().flatten().rev();
        let last = reads.find_map(|read| {
            let mut path = paths.remove(&read.mapping)?;
            path.extend((read.was_there || source.contains(&read.key)).then(|| read.key.into()));
            Some(path)
        });
        last.unwrap_or_default()
    }
}

fn locate_mappings(value: &dyn Val, path: &mut Vec<Value>, paths: &mut HashMap<usize, Vec<Value>>) {
    let mut below = Vec::new();
    if let Some(mapping) = value.downcast_ref::<Mapping>() {
        paths.insert(mapping.address(), path.clone());
        below.extend(
            mapping
                .entries
                .iter()
                .map(|(key, (_, value))| (Value::from(&**key), value)),
        );
    } else if let Some(list) = value.downcast_ref::<List>() {
        below.extend((0..).map(Value::from).zip(list.items.iter()));
    }
    for (step, value) in below {
        path.push(step);
        locate_mappings(&**value, path, paths);
        path.pop();
    }
}
