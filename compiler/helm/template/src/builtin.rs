//! The functions that Go predefines. Sprig replaces `slice`.

use std::cmp::Ordering;
use std::io::Write;

use crate::Param::{Any, Str};
use crate::text::{is_printable, runes};
use crate::{Error, Function, Heap, IntKind, Machine, Result, Value, format};

pub static BUILTINS: &[Function] = &[
    // `and` and `or` stop early, so the machine evaluates them itself and never runs these bodies.
    Function::variadic("and", &[Any, Any], |_, args| Ok(args[0])),
    Function::variadic("or", &[Any, Any], |_, args| Ok(args[0])),
    Function::new("not", &[Any], |_, args| Ok(Value::Bool(!args[0].is_true()))),
    Function::variadic("call", &[Any, Any], |_, _| {
        Err(Error::failed("a chart has no function values to call"))
    }),
    Function::new("len", &[Any], |_, args| {
        length(args[0]).map(|length| Value::int(length as i64))
    }),
    Function::variadic("index", &[Any, Any], |_, args| match args[0].is_nil() {
        true => Err(Error::failed("index of untyped nil")),
        false => args[1..]
            .iter()
            .try_fold(args[0], |item, &key| index(item, key)),
    }),
    Function::variadic("eq", &[Any, Any], |_, args| {
        if args.len() < 2 {
            return Err(Error::failed("missing argument for comparison"));
        }
        args[1..]
            .iter()
            .try_fold(false, |any, &other| Ok(any || equal(args[0], other)?))
            .map(Value::Bool)
    }),
    Function::new("ne", &[Any, Any], |_, args| {
        Ok(Value::Bool(!equal(args[0], args[1])?))
    }),
    Function::new("lt", &[Any, Any], |_, args| {
        Ok(Value::Bool(order(args)?.is_lt()))
    }),
    Function::new("le", &[Any, Any], |_, args| {
        Ok(Value::Bool(order(args)?.is_le()))
    }),
    Function::new("gt", &[Any, Any], |_, args| {
        Ok(Value::Bool(order(args)?.is_gt()))
    }),
    Function::new("ge", &[Any, Any], |_, args| {
        Ok(Value::Bool(order(args)?.is_ge()))
    }),
    Function::variadic("print", &[Any], |machine, args| {
        let heap = machine.heap;
        machine.build(|out| print(out, heap, args, false))
    }),
    Function::variadic("println", &[Any], |machine, args| {
        let heap = machine.heap;
        machine.build(|out| print(out, heap, args, true).map(|()| out.push(b'\n')))
    }),
    Function::variadic("printf", &[Str, Any], |machine, args| {
        let heap = machine.heap;
        machine.build(|out| format::printf(out, heap, args[0].text(), &args[1..]))
    }),
    Function::variadic("html", &[Any], |machine, args| escape(machine, args, html)),
    Function::variadic("js", &[Any], |machine, args| escape(machine, args, js)),
    Function::variadic("urlquery", &[Any], |machine, args| {
        escape(machine, args, url_query)
    }),
];

fn length(value: Value<'_>) -> Result<usize> {
    match value {
        Value::Str(bytes) | Value::Bytes(bytes) => Ok(bytes.len()),
        Value::List(list) => Ok(list.items().len()),
        Value::Map(map, _) => {
            map.read_all();
            Ok(map.len())
        }
        Value::Missing | Value::Nil => Err(Error::failed("len of nil pointer")),
        _ => Err(Error::failed(format!("len of type {}", value.type_name()))),
    }
}

fn index<'a>(item: Value<'a>, key: Value<'a>) -> Result<Value<'a>> {
    let found = match (item, key) {
        (Value::Map(map, of), Value::Str(key)) => Some(map.get(key).unwrap_or(of.element.zero())),
        (Value::List(list), Value::Int(at, _)) => list.items().get(at as usize).copied(),
        (Value::Str(bytes) | Value::Bytes(bytes), Value::Int(at, _)) => bytes
            .get(at as usize)
            .map(|&byte| Value::Int(byte.into(), IntKind::Uint8)),
        _ => {
            return Err(Error::failed(format!(
                "cannot index {} with {}",
                item.type_name(),
                key.type_name()
            )));
        }
    };
    found.ok_or_else(|| Error::failed(format!("index out of range: {}", key.integer())))
}

fn incompatible(left: Value<'_>, right: Value<'_>) -> Error {
    Error::failed(format!(
        "incompatible types for comparison: {} and {}",
        left.type_name(),
        right.type_name()
    ))
}

fn equal<'a>(left: Value<'a>, right: Value<'a>) -> Result<bool> {
    let is_nil = |value: Value<'_>| match value {
        Value::List(list) => list.nil,
        Value::Map(map, _) => map.is_nil(),
        _ => value.is_nil(),
    };
    match (left, right) {
        (Value::Str(left), Value::Str(right)) => Ok(left == right),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Int(left, _), Value::Int(right, _)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        _ if left.is_nil() || right.is_nil() => Ok(is_nil(left) && is_nil(right)),
        (Value::Object(_), Value::Object(_)) => Err(Error::unsupported("comparing two structs")),
        _ if left.kind_name() == right.kind_name() && (is_nil(left) || is_nil(right)) => {
            Ok(is_nil(left) && is_nil(right))
        }
        _ => Err(incompatible(left, right)),
    }
}

fn order(args: &[Value<'_>]) -> Result<Ordering> {
    match (args[0], args[1]) {
        (Value::Str(left), Value::Str(right)) => Ok(left.cmp(right)),
        (Value::Int(left, _), Value::Int(right, _)) => Ok(left.cmp(&right)),
        // Go derives `gt` and `ge` from `lt` and `eq`, so NaN is greater than everything.
        (Value::Float(left), Value::Float(right)) => {
            Ok(left.partial_cmp(&right).unwrap_or(Ordering::Greater))
        }
        (left, right) => Err(incompatible(left, right)),
    }
}

/// Appends values as `fmt.Print` does, with a space only between two that are not strings, unless
/// `always_spaced`.
fn print<'a>(
    out: &mut Vec<u8>,
    heap: &Heap,
    values: &[Value<'a>],
    always_spaced: bool,
) -> Result<()> {
    let is_string = |value: Value<'_>| matches!(value, Value::Str(_));
    for (index, &value) in values.iter().enumerate() {
        if index > 0 && (always_spaced || !is_string(value) && !is_string(values[index - 1])) {
            out.push(b' ');
        }
        format::print(out, heap, value)?;
    }
    Ok(())
}

/// Prints the arguments, and returns the text as `one` escapes it.
fn escape<'a>(
    machine: &mut Machine<'a>,
    args: &[Value<'a>],
    one: fn(&mut Vec<u8>, &[u8]),
) -> Result<Value<'a>> {
    let args: Vec<_> = args
        .iter()
        .map(|&arg| {
            if arg.is_nil() {
                Value::str("<no value>")
            } else {
                arg
            }
        })
        .collect();
    let mut text = Vec::new();
    print(&mut text, machine.heap, &args, false)?;
    machine.build(|out| {
        one(out, &text);
        Ok(())
    })
}

fn html(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        match byte {
            0 => out.extend("\u{fffd}".bytes()),
            b'"' | b'\'' => _ = write!(out, "&#{byte};"),
            b'&' => out.extend(b"&amp;"),
            b'<' => out.extend(b"&lt;"),
            b'>' => out.extend(b"&gt;"),
            _ => out.push(byte),
        }
    }
}

fn js(out: &mut Vec<u8>, text: &[u8]) {
    for (rune, bytes) in runes(text) {
        match rune {
            Some('\\' | '\'' | '"') => out.extend([b'\\', bytes[0]]),
            Some(rune) if "<>&=".contains(rune) || !is_printable(rune) && rune != '\x7f' => {
                _ = write!(out, "\\u{:04X}", rune as u32);
            }
            _ => out.extend_from_slice(bytes),
        }
    }
}

fn url_query(out: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        match byte {
            b' ' => out.push(b'+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => out.push(byte),
            _ => _ = write!(out, "%{byte:02X}"),
        }
    }
}
