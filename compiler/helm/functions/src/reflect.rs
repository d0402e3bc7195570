//! Questions about any value: its type, whether it is empty, whether it equals another.

use nyl_go_template::Param::{Any, Bool, Str};
use nyl_go_template::{Error, Function, Heap, Result, Value};

use crate::convert::deep_copy;

pub static FUNCTIONS: &[Function] = &[
    Function::variadic("default", &[Any, Any], |_, args| {
        Ok(*args.get(1).filter(|arg| arg.is_true()).unwrap_or(&args[0]))
    }),
    Function::new("empty", &[Any], |_, args| {
        Ok(Value::Bool(!args[0].is_true()))
    }),
    Function::variadic("coalesce", &[Any], |_, args| {
        Ok(*args.iter().find(|arg| arg.is_true()).unwrap_or(&Value::Nil))
    }),
    Function::variadic("all", &[Any], |_, args| {
        Ok(Value::Bool(args.iter().all(|arg| arg.is_true())))
    }),
    Function::variadic("any", &[Any], |_, args| {
        Ok(Value::Bool(args.iter().any(|arg| arg.is_true())))
    }),
    Function::new("ternary", &[Any, Any, Bool], |_, args| {
        Ok(args[usize::from(!args[2].is_true())])
    }),
    Function::new("typeOf", &[Any], |_, args| {
        Ok(Value::str(args[0].type_name()))
    }),
    Function::new("kindOf", &[Any], |_, args| {
        Ok(Value::str(args[0].kind_name()))
    }),
    Function::new("typeIs", &[Str, Any], |_, args| {
        Ok(Value::Bool(
            args[0].text() == args[1].type_name().as_bytes(),
        ))
    }),
    Function::new("kindIs", &[Str, Any], |_, args| {
        Ok(Value::Bool(
            args[0].text() == args[1].kind_name().as_bytes(),
        ))
    }),
    Function::new("typeIsLike", &[Str, Any], |_, args| {
        let name = args[1].type_name();
        Ok(Value::Bool(
            [name, name.trim_start_matches('*')]
                .iter()
                .any(|name| name.as_bytes() == args[0].text()),
        ))
    }),
    Function::new("deepEqual", &[Any, Any], |machine, args| {
        deep_equal(machine.heap, args[0], args[1], 0).map(Value::Bool)
    }),
    Function::new("deepCopy", &[Any], |machine, args| match args[0].is_nil() {
        true => Err(Error::failed("there is no value to copy")),
        false => deep_copy(machine.heap, args[0], 0),
    }),
];

/// Compares two values as `reflect.DeepEqual` does, so their types must be the same too.
pub(crate) fn deep_equal<'a>(
    heap: &Heap,
    left: Value<'a>,
    right: Value<'a>,
    depth: usize,
) -> Result<bool> {
    let same = |so_far: bool, left, right| {
        Ok(so_far && deep_equal(heap, left, right, heap.descend(depth)?)?)
    };
    match (left, right) {
        (Value::Str(left), Value::Str(right)) | (Value::Bytes(left), Value::Bytes(right)) => heap
            .charge(left.len().min(right.len()) / 256)
            .map(|()| left == right),
        _ if left.type_name() != right.type_name() => Ok(false),
        (Value::Bool(left), Value::Bool(right)) => Ok(left == right),
        (Value::Int(left, _), Value::Int(right, _)) => Ok(left == right),
        (Value::Float(left), Value::Float(right)) => Ok(left == right),
        (Value::List(left), Value::List(right)) => {
            let alike = left.nil == right.nil && left.items().len() == right.items().len();
            left.items()
                .iter()
                .zip(right.items())
                .try_fold(alike, |so_far, (&left, &right)| same(so_far, left, right))
        }
        (Value::Map(left, _), Value::Map(right, _)) if !std::ptr::eq(left, right) => {
            // Both walks read all keys, however soon they end.
            let alike = left.is_nil() == right.is_nil() && left.len() == right.len();
            (left.iter().zip(right.iter())).try_fold(alike, |so_far, (left, right)| {
                same(so_far && left.0 == right.0, left.1, right.1)
            })
        }
        (Value::Object(left), Value::Object(right)) if !std::ptr::addr_eq(left, right) => {
            Err(Error::unsupported("comparing two structs"))
        }
        _ => Ok(true),
    }
}
