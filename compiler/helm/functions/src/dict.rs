//! Sprig's functions on maps.

use nyl_go_template::Param::{Any, Dict, Str};
use nyl_go_template::{Element, Error, Function, Heap, Machine, Map, Result, Type, Value, types};

use crate::convert::to_text;
use crate::{Entropy, Origin};

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("dict", &[Any], |machine, args| {
        let map = machine.heap.map(args.len().div_ceil(2));
        for pair in args.chunks(2) {
            map.insert(
                to_text(machine.heap, pair[0])?,
                pair.get(1).copied().unwrap_or(Value::str("")),
            );
        }
        Ok(Value::dict(map))
    }),
    Function::new("get", &[Dict, Str], |_, args| {
        Ok(args[0].map()?.get(args[1].text()).unwrap_or(Value::str("")))
    }),
    Function::new("hasKey", &[Dict, Str], |_, args| {
        Ok(Value::Bool(args[0].map()?.get(args[1].text()).is_some()))
    }),
    Function::new("set", &[Dict, Str, Any], |_, args| {
        if args[0].map()?.is_nil() {
            return Err(Error::failed("assignment to entry in nil map"));
        }
        args[0].map()?.insert(args[1].text(), args[2]);
        Ok(args[0])
    }),
    Function::new("unset", &[Dict, Str], |_, args| {
        args[0].map()?.remove(args[1].text());
        Ok(args[0])
    }),
    Function::variadic("pluck", &[Str, Dict], |machine, args| {
        Ok(machine.heap.items(
            args[1..]
                .iter()
                .filter_map(|dict| dict.map().ok()?.get(args[0].text())),
        ))
    }),
    Function::variadic("keys", &[Dict], |machine, args| {
        unordered(machine, args, &types::STRINGS, |key, _| Value::Str(key))
    }),
    Function::new("values", &[Dict], |machine, args| {
        unordered(machine, args, &types::ITEMS, |_, value| value)
    }),
    Function::variadic("pick", &[Dict, Str], |machine, args| {
        filter(machine.heap, args, true)
    }),
    Function::variadic("omit", &[Dict, Str], |machine, args| {
        filter(machine.heap, args, false)
    }),
    Function::variadic("merge", &[Dict, Dict], |machine, args| {
        merge_all(machine.heap, args, false)
    }),
    Function::variadic("mergeOverwrite", &[Dict, Dict], |machine, args| {
        merge_all(machine.heap, args, true)
    }),
    Function::variadic("dig", &[Any, Any, Any, Any], |_, args| {
        let (keys, last) = args.split_at(args.len() - 2);
        if let Some(key) = keys.iter().find(|key| !matches!(key, Value::Str(_))) {
            return Err(Error::failed(format!(
                "a key is {}, not string",
                key.type_name()
            )));
        }
        let mut value = last[1];
        for key in keys {
            if value.type_name() != types::DICT.name {
                return Err(Error::failed(format!(
                    "a value is {}, not {}",
                    value.type_name(),
                    types::DICT.name
                )));
            }
            let Some(inner) = value.map()?.get(key.text()) else {
                return Ok(last[0]);
            };
            value = inner;
        }
        Ok(value)
    }),
];

/// Lists the keys or the values of maps. Their order is random in Helm, so it counts as a draw,
/// which a varied run changes.
fn unordered<'a>(
    machine: &mut Machine<'a>,
    dicts: &[Value<'a>],
    of: &'static Type,
    part: fn(&'a [u8], Value<'a>) -> Value<'a>,
) -> Result<Value<'a>> {
    let mut all = Vec::new();
    for dict in dicts {
        let start = all.len();
        all.extend(dict.map()?.iter().map(|(key, value)| part(key, value)));
        machine.heap.charge((all.len() - start) / 4)?;
        if all.len() > start + 1 && Entropy::draw(machine, Origin::MapOrder, b"")?.is_varied {
            all[start..].rotate_left(1);
        }
    }
    Ok(machine.heap.list(of, all))
}

/// Copies the entries of the first argument that the others name, or those that they do not name.
fn filter<'a>(heap: &'a Heap, args: &[Value<'a>], keeps_named: bool) -> Result<Value<'a>> {
    let from = args[0].map()?;
    let kept = heap.map(0);
    heap.charge(from.len() * args.len() / 4)?;
    let is_named = |key: &[u8]| args[1..].iter().any(|name| name.text() == key);
    for (key, value) in from
        .iter_to_copy()
        .filter(|(key, _)| is_named(key) == keeps_named)
    {
        kept.insert(key, value);
    }
    Ok(Value::dict(kept))
}

fn merge_all<'a>(heap: &'a Heap, args: &[Value<'a>], overwrites: bool) -> Result<Value<'a>> {
    let mut into = args[0].map()?;
    for from in &args[1..] {
        if into.is_nil() && !from.map()?.is_nil() {
            into = heap.map(0);
        }
        merge(heap, into, from.map()?, overwrites, 0)?;
    }
    Ok(Value::dict(into))
}

/// Merges `from` into `into`. A value that `into` lacks is shared with `from`, not copied, and an
/// empty value counts as lacking.
fn merge<'a>(
    heap: &'a Heap,
    into: &Map<'a>,
    from: &Map<'a>,
    overwrites: bool,
    depth: usize,
) -> Result<()> {
    for (key, new) in from.iter_to_copy() {
        let depth = heap.descend(depth)?;
        let old = into.get(key);
        // Only one of two equal keys lives on, and either may decide what becomes of the other.
        if old.is_some() {
            heap.watch.note([key]);
        }
        let old = old.unwrap_or(Value::Nil);
        match (old, new) {
            (_, Value::Missing | Value::Nil) if !overwrites => continue,
            // Merging a struct leaves it as it is, and charts do so whenever they merge their whole
            // context.
            (Value::Object(_), Value::Object(_)) => {}
            (Value::Object(_), Value::Map(..)) | (Value::Map(..), Value::Object(_)) => {
                return Err(Error::unsupported("merging a map and a struct"));
            }
            (Value::Map(old, old_type), Value::Map(new, new_type)) if !old.is_nil() => {
                if old_type.element != new_type.element && old_type.element != Element::Any {
                    return Err(Error::unsupported(format!(
                        "merging into a {}",
                        old_type.name
                    )));
                }
                if !std::ptr::eq(old, new) {
                    merge(heap, old, new, overwrites, depth)?;
                }
                if !old.is_empty() {
                    continue;
                }
            }
            _ => {}
        }
        if overwrites || !old.is_true() {
            into.insert(key, new);
        }
    }
    Ok(())
}
