//! The report for a pull request. Text from tools and manifests appears only inside code spans and fences. Each part
//! takes what room is left, in the order of its importance.

use std::collections::BTreeMap;

use nyl_diagnostic::codes;
use nyl_environment::plan::Status;
use nyl_orchestrator::changes::{PlannedHazard, UnitChanges};

use super::{Reports, changes};
use crate::markup::{
    LIMIT, LONGEST_TEXT, MARKUP, code, diagnostic, fenced, folded, list, shortened, titled,
};
use crate::terminal::counted;

const ROOM_FOR_DESTRUCTION: usize = 20_000;
/// Each of the lists of hazards, errors, warnings and units may take this much.
const ROOM_FOR_A_LIST: usize = 6_000;
/// A unit's changes that cannot have this much are only counted.
const LEAST_ROOM: usize = 1_500;

pub(super) fn page(reports: &Reports, title: &str) -> String {
    let mut destroyed = vec![];
    let replace_anything = reports.replace_anything();
    let mut planned = vec![];
    for (environment, report) in &reports.all {
        let prefix = reports.prefix(environment);
        for one in changes::destructions(report, replace_anything) {
            let unit = code(&format!("{prefix}{}", one.unit));
            destroyed.push(format!("{unit}: **{}** {}", one.verb, code(&one.what)));
        }
        for (unit, _) in report.units.iter() {
            planned.extend(
                report
                    .changes_of(unit)
                    .map(|one| (format!("{prefix}{unit}"), one)),
            );
        }
    }
    let names = reports.all.iter().map(|(name, _)| name.as_str());
    let names = match Vec::from_iter(names).join(", ") {
        none if none.is_empty() => "no environment".into(),
        names => code(&names),
    };
    let mut page = format!("## {title} of {names}: {}\n\n", headline(reports, &planned));
    page += &titled(
        "### ⚠️ Destroyed or replaced",
        &list(destroyed.into_iter(), ROOM_FOR_DESTRUCTION),
    );
    page += &hazards(&planned);
    for (heading, are_errors) in [("### Errors", true), ("### Warnings", false)] {
        let found = reports
            .diagnostics()
            .filter(|one| one.is_error() == are_errors);
        // That a pull request is not merged yet goes without saying.
        let found = found.filter(|one| are_errors || one.code != codes::SOURCE_UNPROTECTED);
        page += &titled(heading, &list(found.map(diagnostic), ROOM_FOR_A_LIST));
    }
    page += &titled(
        "### Units",
        &list(units(reports).into_iter(), ROOM_FOR_A_LIST),
    );
    for (done, (unit, changes)) in planned.iter().enumerate() {
        let left = planned.len() - done;
        let room = LIMIT.saturating_sub(page.len() + MARKUP);
        if room < LEAST_ROOM {
            return page + &format!("… and {} with no room here.\n", counted(left, "more unit"));
        }
        page += &section(unit, changes, (room / left).max(LEAST_ROOM));
    }
    page
}

fn headline(reports: &Reports, planned: &[(String, &UnitChanges)]) -> String {
    if reports.diagnostics().any(|one| one.is_error()) {
        return "it has errors".into();
    }
    if reports
        .all
        .iter()
        .any(|(_, report)| report.changes.is_some())
    {
        let total = changes::total(planned.iter().map(|(_, changes)| *changes));
        if reports.are_partial() {
            return format!("it is incomplete, and so far has {total}");
        }
        return total;
    }
    let mut counts = BTreeMap::<String, usize>::new();
    for (_, report) in &reports.all {
        for (_, verdict) in report.units.iter() {
            *counts.entry(verdict.status.to_string()).or_default() += 1;
        }
    }
    let counts = counts
        .iter()
        .map(|(status, count)| format!("{count} {status}"));
    match Vec::from_iter(counts).join(", ") {
        none if none.is_empty() => "no units".into(),
        counts => counts,
    }
}

/// Returns the hazards, and below them the entries that would accept the open ones.
fn hazards(planned: &[(String, &UnitChanges)]) -> String {
    let mut lines = vec![];
    let mut entries = String::new();
    for (unit, changes) in planned {
        for PlannedHazard {
            code: name,
            message,
            fix,
            accepted,
            entry,
        } in &changes.hazards
        {
            let said = format!("{}: **{name}**: {}", code(unit), code(message));
            if let Some(reason) = accepted {
                lines.push(format!("{said}, accepted: {}", code(reason)));
                continue;
            }
            lines.push(format!(
                "⚠️ {said}\n  - The reconcile will refuse it: {}",
                code(fix)
            ));
            if entries.len() + entry.len() < ROOM_FOR_A_LIST / 2 {
                entries.extend(entry.lines().map(|line| shortened(line) + "\n"));
            }
        }
    }
    titled("### Hazards", &list(lines.into_iter(), ROOM_FOR_A_LIST))
        + &folded(
            "To accept them, add this to nyl.toml",
            &fenced("toml", &entries),
        )
}

/// Lists the units that there is something to say about, and counts the others.
fn units(reports: &Reports) -> Vec<String> {
    let mut lines = vec![];
    let mut quiet = BTreeMap::<String, usize>::new();
    for (environment, report) in &reports.all {
        let prefix = reports.prefix(environment);
        let digests: BTreeMap<_, _> = report.digests_to_approve().collect();
        for (unit, verdict) in report.units.iter() {
            let status = verdict.status;
            if matches!(status, Status::Current | Status::Clean) && verdict.detail.is_empty() {
                *quiet.entry(status.to_string()).or_default() += 1;
                continue;
            }
            let mut line = format!("{}: **{status}**", code(&format!("{prefix}{unit}")));
            if !verdict.detail.is_empty() {
                line += &format!(", {}", code(&verdict.detail));
            }
            if let Some(digest) = digests.get(unit) {
                line += &format!(
                    "\n  - {}",
                    code(&format!("--approve {prefix}{unit}={digest}"))
                );
            }
            lines.push(line);
        }
    }
    lines.extend(
        quiet
            .iter()
            .map(|(status, count)| format!("{count} {status}")),
    );
    lines
}

fn section(unit: &str, changes: &UnitChanges, room: usize) -> String {
    let heading = format!(
        "### {}\n\n{}\n\n",
        code(unit),
        code(&changes::headline(changes))
    );
    // No line is longer than `LONGEST_TEXT`, so no fence is much longer either.
    let room = room.saturating_sub(heading.len() + MARKUP + 2 * LONGEST_TEXT);
    let mut lines = changes::lines(changes)
        .into_iter()
        .map(|line| shortened(&line))
        .peekable();
    let mut shown = String::new();
    while let Some(line) = lines.next_if(|line| shown.len() + line.len() < room) {
        shown += &(line + "\n");
    }
    let more = match lines.count() {
        0 => String::new(),
        count => format!(
            "… and {} with no room here.\n\n",
            counted(count, "more line")
        ),
    };
    heading + &fenced("diff", &shown) + &more
}
