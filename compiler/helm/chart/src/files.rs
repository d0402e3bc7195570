//! `.Files`.

use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_go_template::Param::Str;
use nyl_go_template::{Element, Error, Function, Heap, Machine, Result, Type, Value, types};
use nyl_helm_functions::encode::{Yaml, to_yaml};
use nyl_helm_functions::path::base;
use nyl_helm_functions::pattern::Pattern;

use crate::Files;

static FILES: Type = Type {
    name: "engine.files",
    element: Element::Bytes,
    methods: &[
        Function::new("Get", &[Str], |_, args| content(args).map(Value::Str)),
        Function::new("GetBytes", &[Str], |_, args| content(args).map(Value::Bytes)),
        Function::new("Lines", &[Str], |machine, args| {
            let text = content(args)?;
            let lines = text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n');
            Ok(machine.heap.list(&types::STRINGS, lines.filter(|_| !text.is_empty()).map(Value::Str)))
        }),
        Function::new("Glob", &[Str], |machine, args| {
            let glob = args[1].utf8()?;
            let pattern = glob_as_pattern(glob).ok_or_else(|| Error::unsupported(format!("the glob {glob:?}")))?;
            let (pattern, found) = (Pattern::compile(machine.heap, &pattern)?, machine.heap.map(0));
            machine.heap.charge(args[0].map()?.len())?;
            for (path, content) in args[0].map()?.iter() {
                if pattern.is_match(Value::Str(path).utf8()?) {
                    found.insert(path, content);
                }
            }
            Ok(Value::Map(found, &FILES))
        }),
        Function::new("AsConfig", &[], |machine, args| by_name(machine, args[0], |_, bytes| Value::Str(bytes))),
        Function::new("AsSecrets", &[], |machine, args| {
            by_name(machine, args[0], |heap, bytes| heap.string(BASE64_STANDARD.encode(bytes)))
        }),
    ],
};

pub(crate) fn to_value<'a>(heap: &'a Heap, files: &'a Files) -> Value<'a> {
    Value::Map(heap.dict(files.iter().map(|(path, bytes)| (&**path, Value::Bytes(bytes)))), &FILES)
}

fn content<'a>(args: &[Value<'a>]) -> Result<&'a [u8]> {
    Ok(if let Some(Value::Bytes(bytes)) = args[0].map()?.get(args[1].text()) { bytes } else { b"" })
}

fn by_name<'a>(
    machine: &mut Machine<'a>,
    files: Value<'a>,
    encode: fn(&'a Heap, &'a [u8]) -> Value<'a>,
) -> Result<Value<'a>> {
    let named = machine.heap.map(0);
    for (path, _) in files.map()?.iter() {
        let path = Value::Str(path);
        named.insert(base(path.utf8()?), encode(machine.heap, content(&[files, path])?));
    }
    to_yaml(machine, Value::dict(named), Yaml::Plain)
}

/// `*` and `?` stay inside a folder, `**` does not, and there are `[a-z]`, `[!abc]` and `{a,b}`.
fn glob_as_pattern(glob: &str) -> Option<String> {
    let (mut out, mut rest, mut open) = (String::from("(?s)^"), glob.chars(), 0);
    let literal = |out: &mut String, character: char| _ = write!(out, "\\x{{{:x}}}", character as u32);
    while let Some(next) = rest.next() {
        match next {
            '*' if rest.as_str().starts_with('*') => out.push_str(rest.next().map(|_| ".*")?),
            '*' => out.push_str("[^/]*"),
            '?' => out.push_str("[^/]"),
            '{' => (open, _) = (open + 1, out.push_str("(?:")),
            ',' if open > 0 => out.push('|'),
            '}' if open > 0 => (open, _) = (open - 1, out.push(')')),
            '\\' => literal(&mut out, rest.next()?),
            '[' => {
                let (class, after) = rest.as_str().split_once(']')?;
                let members = class.strip_prefix('!').unwrap_or(class);
                let is_range = matches!(*members.as_bytes(), [low, b'-', high] if low <= high);
                if members.is_empty() || members.contains('\\') || members.chars().nth(1) == Some('-') && !is_range {
                    return None;
                }
                out.push_str(if members == class { "[" } else { "[^" });
                for (index, member) in members.chars().enumerate() {
                    if is_range && index == 1 { out.push('-') } else { literal(&mut out, member) }
                }
                out.push(']');
                rest = after.chars();
            }
            _ => literal(&mut out, next),
        }
    }
    (open == 0).then(|| out + "$")
}
