//! The words for planned changes, which the terminal and the Markdown report share.

use std::collections::BTreeMap;

use nyl_environment::plan::Status;
use nyl_environment::{Name, keeps_tool_state, listed};
use nyl_orchestrator::changes::{Action, PlannedHazard, UnitChanges, ValueChange};
use nyl_orchestrator::run::OperationReport;

use crate::terminal::counted;

/// How much of what two long values have in common is shown on each side of their difference.
const CONTEXT: usize = 40;

/// A resource or a whole unit that would be lost.
pub(super) struct Destruction<'r> {
    pub unit: &'r Name,
    pub verb: String,
    pub what: String,
}

/// Lists what would be lost. If the command is to `replace_anything`, a module that waits for a new value may follow.
pub(super) fn destructions(
    report: &OperationReport,
    replace_anything: bool,
) -> Vec<Destruction<'_>> {
    let mut all = vec![];
    for (unit, verdict) in report.units.iter().filter(|_| report.waves.is_some()) {
        let mut add = |verb: &str, what| {
            all.push(Destruction {
                unit,
                verb: verb.into(),
                what,
            })
        };
        if verdict
            .facts
            .get("operation")
            .is_some_and(|one| one == "teardown")
        {
            add("tear down", format!("the whole {}", verdict.kind));
        } else if verdict.status == Status::PendingTeardown {
            add(
                "tear down",
                format!("the whole {}, later: {}", verdict.kind, verdict.detail),
            );
        }
        let is_deployed = verdict.facts.get("uid").is_some_and(|uid| !uid.is_null());
        if let Some(changes) = report.changes_of(unit)
            && !changes.unknown_inputs.is_empty()
            && replace_anything
            && is_deployed
            && keeps_tool_state(&verdict.kind)
        {
            add(
                "perhaps replace",
                format!("what depends on {}", listed(&changes.unknown_inputs)),
            );
        }
        let resources = report
            .changes_of(unit)
            .into_iter()
            .flat_map(|one| &one.resources);
        for resource in resources.filter(|one| one.action.destroys()) {
            let forcing = resource
                .attributes
                .iter()
                .filter(|one| one.forces_replacement);
            let causes = Vec::from_iter(forcing.map(|one| one.path.as_str())).join(", ");
            let what = match causes.as_str() {
                "" => resource.address.clone(),
                _ => format!("{}, because of {causes}", resource.address),
            };
            add(&resource.action.to_string(), what);
        }
    }
    all
}

/// Returns words such as "1 to replace, 2 to add", or `None` if nothing changes.
fn tally<'c>(all: impl IntoIterator<Item = &'c UnitChanges>) -> Option<String> {
    let mut counts = BTreeMap::<Action, usize>::new();
    let mut changes_anything = false;
    for changes in all {
        changes_anything |= !changes.is_empty();
        for resource in &changes.resources {
            *counts.entry(resource.action).or_default() += 1;
        }
    }
    let counts = counts
        .iter()
        .map(|(action, count)| format!("{count} to {action}"));
    match Vec::from_iter(counts).join(", ") {
        none if none.is_empty() => changes_anything.then(|| "no resource changes".into()),
        counts => Some(counts),
    }
}

/// Sums up several units. It never says "no changes" while one of them is not wholly known.
pub(super) fn total<'c>(all: impl Iterator<Item = &'c UnitChanges> + Clone) -> String {
    let is_open = |one: &&UnitChanges| one.unplanned.is_some() || !one.unknown_inputs.is_empty();
    let open = all.clone().filter(is_open).count();
    let unknown = format!(
        "{} with changes that are not known yet",
        counted(open, "unit")
    );
    match (tally(all), open) {
        (known, 0) => known.unwrap_or("no changes".into()),
        (None, _) => unknown,
        (Some(known), _) => format!("{known}, and {unknown}"),
    }
}

/// Says how much a unit changes, and how far that can be trusted.
pub(super) fn headline(changes: &UnitChanges) -> String {
    let inputs = Vec::from_iter(changes.unknown_inputs.iter().map(String::as_str)).join(", ");
    let unknown = format!("known after apply: {inputs}");
    match (&changes.unplanned, tally([changes]), inputs.is_empty()) {
        (Some(why), _, true) => format!("not planned, because {why}"),
        (Some(why), _, false) => format!("not planned, because {why}; {unknown}"),
        (None, known, true) => known.unwrap_or("no changes".into()),
        (None, Some(known), false) => format!("{known}, and perhaps more; {unknown}"),
        (None, None, false) => format!("its changes depend on what is {unknown}"),
    }
}

pub(super) fn hazard_lines(hazard: &PlannedHazard) -> Vec<String> {
    let said = format!("{}: {}", hazard.code, hazard.message);
    match &hazard.accepted {
        Some(reason) => vec![format!("accepted hazard {said} ({reason})")],
        None => vec![
            format!("hazard {said}"),
            format!("  the reconcile will refuse it: {}", hazard.fix),
        ],
    }
}

/// Returns each resource with its attributes, the outputs, and the diffs of published files.
pub(super) fn lines(changes: &UnitChanges) -> Vec<String> {
    let mut lines = vec![];
    for resource in &changes.resources {
        let sign = match resource.action {
            Action::Destroy => "-",
            Action::Replace => "-/+",
            Action::Add => "+",
            Action::Change | Action::Forget | Action::Move | Action::Import => "~",
        };
        let note = resource.note.iter().map(|note| format!(" ({note})"));
        let note = String::from_iter(note);
        lines.push(format!(
            "{sign} {} {}{note}",
            resource.action, resource.address
        ));
        lines.extend(
            resource
                .attributes
                .iter()
                .map(|one| format!("    {}", value_line(one))),
        );
    }
    lines.extend(
        changes
            .outputs
            .iter()
            .map(|one| format!("~ output {}", value_line(one))),
    );
    for diff in &changes.diffs {
        let shown = diff.lines().filter(|line| !line.starts_with("diff --git "));
        lines.extend(shown.map(String::from));
    }
    lines
}

fn value_line(change: &ValueChange) -> String {
    let values = match (&change.before, &change.after) {
        (Some(before), Some(after)) => {
            let [before, after] = around_difference(before, after);
            format!("{before} → {after}")
        }
        (Some(before), None) => format!("{before} → null"),
        (None, after) => after.as_deref().unwrap_or("null").into(),
    };
    let forces = if change.forces_replacement {
        " (forces replacement)"
    } else {
        ""
    };
    format!("{}{forces}: {values}", change.path)
}

/// Leaves out most of what two long values start and end with, so that one edit in a policy or a script shows.
fn around_difference(before: &str, after: &str) -> [String; 2] {
    let sides = [before, after].map(|text| Vec::from_iter(text.chars()));
    let same = |(a, b): &(&char, &char)| a == b;
    let start = sides[0].iter().zip(&sides[1]).take_while(same).count();
    let [old_rest, new_rest] = sides.each_ref().map(|side| side[start..].iter().rev());
    let end = old_rest.zip(new_rest).take_while(same).count();
    let [start, end] = [start, end].map(|common| common.saturating_sub(CONTEXT));
    let [lead, trail] = [start, end].map(|cut| if cut > 0 { "…" } else { "" });
    sides.map(|side| {
        format!(
            "{lead}{}{trail}",
            String::from_iter(&side[start..side.len() - end])
        )
    })
}
