//! The lenient conversions that Sprig applies to arguments of any type, and values to and from
//! parsed documents.

use nyl_go_template::number::{parse_float, parse_int};
use nyl_go_template::{Element, Error, Heap, IntKind, Result, Value, format};
use nyl_yaml::Value as Data;

/// Returns a string as it is, and any other value as `%v` prints it.
pub(crate) fn to_text<'a>(heap: &'a Heap, value: Value<'a>) -> Result<&'a [u8]> {
    if let Value::Str(text) | Value::Bytes(text) = value {
        return Ok(text);
    }
    let mut text = Vec::new();
    format::print(&mut text, heap, value)?;
    Ok(heap.bytes(&text))
}

/// Returns a list's items as text, without its nils. Any other value counts as a list of one.
pub(crate) fn to_texts<'a>(heap: &'a Heap, value: Value<'a>) -> Result<Vec<&'a [u8]>> {
    match items(heap, value) {
        Ok(items) => items
            .iter()
            .filter(|item| !item.is_nil())
            .map(|&item| to_text(heap, item))
            .collect(),
        Err(_) if value.is_nil() => Ok(Vec::new()),
        Err(_) => Ok(vec![to_text(heap, value)?]),
    }
}

/// Converts a value to an integer, which is zero for whatever is no number.
pub(crate) fn to_int(value: Value<'_>) -> i64 {
    match value {
        Value::Int(int, _) => int,
        Value::Bool(flag) => flag.into(),
        Value::Float(float) if float.abs() < i64::MAX as f64 => float as i64,
        // This is what Go gives on amd64 for a float that does not fit.
        Value::Float(_) => i64::MIN,
        Value::Str(text) => {
            let text = str::from_utf8(text).unwrap_or("");
            let whole = text
                .trim_end_matches('0')
                .strip_suffix('.')
                .filter(|_| text.ends_with('0'))
                .unwrap_or(text);
            parse_int(whole)
                .and_then(|int| int.try_into().ok())
                .unwrap_or(0)
        }
        _ => 0,
    }
}

pub(crate) fn to_float(value: Value<'_>) -> f64 {
    match value {
        Value::Float(float) => float,
        Value::Str(text) => str::from_utf8(text)
            .ok()
            .and_then(parse_float)
            .unwrap_or(0.0),
        _ => to_int(value) as f64,
    }
}

/// Converts a document to a value that borrows its strings. As in Go's JSON, every number is a
/// `float64`.
pub fn borrow<'a>(heap: &'a Heap, data: &'a Data) -> Value<'a> {
    import(heap, data, &|text| text.as_bytes())
}

/// Converts a document to a value whose strings are copied to the heap.
pub(crate) fn copy<'a>(heap: &'a Heap, data: &Data) -> Value<'a> {
    import(heap, data, &|text| heap.bytes(text.as_bytes()))
}

fn import<'a, 'd>(
    heap: &'a Heap,
    data: &'d Data,
    keep: &impl Fn(&'d str) -> &'a [u8],
) -> Value<'a> {
    match data {
        Data::Null => Value::Nil,
        Data::Bool(flag) => Value::Bool(*flag),
        Data::Number(number) => Value::Float(number.as_f64().unwrap_or_default()),
        Data::String(text) => Value::Str(keep(text)),
        Data::Array(items) => heap.items(items.iter().map(|item| import(heap, item, keep))),
        Data::Object(entries) => {
            let map = heap.map(entries.len());
            for (key, item) in entries.iter() {
                map.insert(keep(key), import(heap, item, keep));
            }
            Value::dict(map)
        }
    }
}

/// Returns a copy that shares no map with the original.
pub fn deep_copy<'a>(heap: &'a Heap, value: Value<'a>, depth: usize) -> Result<Value<'a>> {
    Ok(match value {
        Value::Map(map, of) if !map.is_nil() => {
            let copy = heap.map(map.len());
            for (key, item) in map.iter_to_copy() {
                copy.insert(key, deep_copy(heap, item, heap.descend(depth)?)?);
            }
            Value::Map(copy, of)
        }
        Value::List(list) if list.of.element == Element::Str && !list.nil => {
            heap.list(list.of, list.items().to_vec())
        }
        Value::List(list) if !list.items().is_empty() => {
            let items = list
                .items()
                .iter()
                .map(|&item| deep_copy(heap, item, heap.descend(depth)?));
            heap.list(list.of, items.collect::<Result<Vec<_>>>()?)
        }
        _ => value,
    })
}

/// Returns the items of a list, or of a byte slice as numbers, and fails for any other value.
pub(crate) fn items<'a>(heap: &'a Heap, value: Value<'a>) -> Result<&'a [Value<'a>]> {
    match value {
        Value::List(list) => Ok(list.items()),
        Value::Bytes(bytes) => items(
            heap,
            heap.items(
                bytes
                    .iter()
                    .map(|&byte| Value::Int(byte.into(), IntKind::Uint8)),
            ),
        ),
        _ => Err(Error::failed(format!(
            "expected a list, found {}",
            value.type_name()
        ))),
    }
}
