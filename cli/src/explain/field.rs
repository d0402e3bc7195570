//! The answer of `nyl explain --field`, as text for a terminal.

use nyl_compiler::explain::{FieldChange, FieldOrigin, FieldValue, SourceLine, ValueEffect};
use serde_json::Value;

use super::text::table;
use crate::markup::{inert, shortened};

pub(super) fn origin(origin: &FieldOrigin) -> String {
    let with_effect = |effect| {
        let values = origin.values.iter().filter(|it| it.effect == effect);
        values.flat_map(value_lines).collect()
    };
    let mut value = shown(origin.value.as_ref());
    if origin.generated {
        value += ", from a value that the chart generates";
    }
    let rows = vec![
        ("Target", vec![origin.target.clone()]),
        ("Value", vec![value]),
        ("Made from", origin.resources.clone()),
        (
            "Source",
            origin.source.iter().flat_map(source_lines).collect(),
        ),
        (
            "Included from",
            origin
                .called_from
                .iter()
                .map(|it| inert(&it.to_string()))
                .collect(),
        ),
        ("Fed by", with_effect(ValueEffect::Changes)),
        ("Switched on by", with_effect(ValueEffect::Removes)),
        ("Changed by", origin.changes.iter().map(change).collect()),
    ];
    table(&inert(&format!("{} {}", origin.object, origin.field)), rows)
}

fn shown(value: Option<&Value>) -> String {
    value.map_or("(not shown)".into(), |value| shortened(&value.to_string()))
}

fn source_lines(source: &SourceLine) -> Vec<String> {
    let text = source.text.iter().map(|text| format!("  {}", inert(text)));
    [inert(&source.to_string())]
        .into_iter()
        .chain(text)
        .collect()
}

fn value_lines(fed: &FieldValue) -> Vec<String> {
    let mut place = format!("set by {}", fed.set_by);
    place.extend(fed.set_at.iter().map(|at| format!(" at {at}")));
    place.extend(fed.overrides.iter().map(|at| format!(", over {at}")));
    let value = shown(fed.value.as_ref());
    let mut lines = vec![inert(&format!("{} = {value} ({place})", fed.name))];
    let inner = fed.values.iter().flat_map(value_lines);
    lines.extend(inner.map(|line| format!("  {line}")));
    lines
}

fn change(change: &FieldChange) -> String {
    let mut line = change.by.clone();
    line.extend(change.at.iter().map(|at| format!(" at {at}")));
    line.extend(change.file.iter().map(|file| format!(" ({file})")));
    let after = shown(change.after.as_ref());
    inert(&match change.added {
        true => format!("{line}: adds {after}"),
        false => format!("{line}: {} → {after}", shown(change.before.as_ref())),
    })
}
