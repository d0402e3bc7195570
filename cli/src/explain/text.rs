//! The answers of `nyl explain`, as text for a terminal.

use nyl_compiler::explain::{Origin, Readers, Rebuild, Stale, Supplied};
use nyl_environment::Declared;

use crate::terminal::{BOLD, counted};

pub(super) fn declared(
    Declared {
        kind,
        name,
        itself,
        units,
    }: &Declared,
) -> String {
    let units = units.iter().map(|unit| format!("  the unit {unit}\n"));
    let lines: String = itself
        .then(|| format!("  the {kind} itself\n"))
        .into_iter()
        .chain(units)
        .collect();
    format!("It declares, for the {kind} {BOLD}{name}{BOLD:#}\n{lines}")
}

pub(super) fn rebuild(
    Rebuild {
        target,
        reason,
        releases,
        reused_releases,
    }: &Rebuild,
) -> String {
    let reused = counted(*reused_releases, "Release");
    let Some(reason) = reason else {
        return format!("{BOLD}{target}{BOLD:#} would be reused whole ({reused})\n");
    };
    let mut text = format!("{BOLD}{target}{BOLD:#} would be rebuilt: {reason}\n");
    for Stale {
        subject,
        reason,
        charts,
    } in releases
    {
        text += &format!("  Release {subject}: {reason}\n");
        text.extend(
            charts
                .iter()
                .map(|chart| format!("    chart {}: {}\n", chart.subject, chart.reason)),
        );
    }
    text + &format!("  {reused} would be reused\n")
}

pub(super) fn origin(origin: &Origin) -> String {
    let chart_values = origin
        .chart_values
        .as_ref()
        .map(nyl_yaml::to_string)
        .unwrap_or_default();
    let mut rows: Vec<(&str, Vec<String>)> = vec![
        ("Target", vec![origin.target.clone()]),
        (
            "Release",
            origin
                .release
                .iter()
                .map(|one| release(&one.name, one.group.as_deref(), &one.file))
                .collect(),
        ),
        ("Source", origin.source.iter().cloned().collect()),
        ("Made from", origin.resources.clone()),
        ("Expanded by", origin.generators.clone()),
        (
            "Kustomize file",
            origin.kustomize_file.iter().cloned().collect(),
        ),
        ("Patched by", origin.patches.clone()),
        (
            "Chart template",
            origin.chart_template.iter().cloned().collect(),
        ),
        (
            "Chart values",
            chart_values.lines().map(String::from).collect(),
        ),
    ];
    if let Some(release) = &origin.release {
        rows.push(("Values", release.values.iter().map(supplied).collect()));
        rows.push(("Inputs", release.inputs.iter().map(supplied).collect()));
        rows.push(("Reads", release.reads.clone()));
    }
    table(&origin.object, rows)
}

/// Returns a heading, and below it each label beside the first of its lines.
pub(super) fn table(heading: &str, rows: Vec<(&str, Vec<String>)>) -> String {
    let lines = rows.into_iter().flat_map(|(label, lines)| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        labels
            .zip(lines)
            .map(|(label, line)| format!("  {label:<16}{line}\n"))
    });
    format!("{BOLD}{heading}{BOLD:#}\n{}", lines.collect::<String>())
}

fn supplied(Supplied { name, value, from }: &Supplied) -> String {
    value.as_ref().map_or_else(
        || format!("{name} ({from})"),
        |value| format!("{name} = {value} ({from})"),
    )
}

fn release(name: &str, group: Option<&str>, file: &str) -> String {
    format!(
        "{}{name} in {file}",
        group.map(|group| format!("{group}/")).unwrap_or_default()
    )
}

pub(super) fn readers(path: &str, readers: &[Readers]) -> String {
    let path = if path.is_empty() { "." } else { path };
    if readers.is_empty() {
        return format!("No target reads {path}\n");
    }
    let mut text = format!(
        "{BOLD}{path}{BOLD:#} is read by {}\n",
        counted(readers.len(), "target")
    );
    for Readers {
        target,
        reads,
        releases,
    } in readers
    {
        let own: Vec<_> = reads
            .iter()
            .filter(|read| !releases.iter().any(|one| one.reads.contains(read)))
            .collect();
        text += &format!("  {BOLD}{target}{BOLD:#}\n");
        text.extend(own.iter().map(|read| format!("    {read}\n")));
        for one in releases {
            let name = release(&one.release, one.group.as_deref(), &one.file);
            text += &format!("    Release {name}: {}\n", one.reads.join(", "));
        }
    }
    text
}
