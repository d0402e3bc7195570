//! The report of an environment command for a terminal.

use nyl_diagnostic::Diagnostic;
use nyl_environment::Name;
use nyl_environment::plan::Verdict;
use nyl_orchestrator::run::OperationReport;

use super::changes::{self, Destruction};
use crate::markup::inert;
use crate::terminal::{self, BAD, BOLD};

/// Prints one environment's report. `prefix` goes before each unit's name.
pub(super) fn show(
    report: &OperationReport,
    environment: &Name,
    prefix: &str,
    replace_anything: bool,
) -> Result<(), Diagnostic> {
    if let Some(summary) = &report.summary {
        terminal::done(summary)?;
    }
    let is_empty =
        report.units.is_empty() && report.summary.is_none() && report.heads.desired.is_some();
    let middle = if is_empty {
        format!("{environment} has no units\n")
    } else {
        waves(report, prefix)
    };
    let mut parts = vec![
        units(report, prefix),
        planned_changes(report, prefix, replace_anything),
        middle,
        footer(report),
    ];
    parts.retain(|part| !part.is_empty());
    terminal::print_styled(&parts.join("\n"))
}

fn units(report: &OperationReport, prefix: &str) -> String {
    if report.units.is_empty() {
        return String::new();
    }
    let shows_uid = report.is_view && report.waves.is_none();
    let mut headings = vec![
        "UNIT",
        "KIND",
        if report.is_view { "STATE" } else { "RESULT" },
    ];
    if shows_uid {
        headings.push("UID");
    }
    headings.push("DETAIL");
    let rows = report
        .units
        .iter()
        .map(|(unit, verdict)| row(format!("{prefix}{unit}"), verdict, shows_uid));
    terminal::table(&headings, rows)
}

fn row(unit: String, verdict: &Verdict, shows_uid: bool) -> Vec<String> {
    let mut cells = vec![unit, verdict.kind.clone(), verdict.status.to_string()];
    if shows_uid {
        let uid = verdict.facts.get("uid").and_then(|uid| uid.as_str());
        cells.push(uid.unwrap_or("-").into());
    }
    cells.push(verdict.detail.replace(char::is_control, " "));
    cells
}

/// Lists what the tools would destroy, then all that each would change, and then how much that is.
fn planned_changes(report: &OperationReport, prefix: &str, replace_anything: bool) -> String {
    let Some(all) = report.changes.as_ref().filter(|all| !all.is_empty()) else {
        return String::new();
    };
    let mut text = String::new();
    let destroyed = changes::destructions(report, replace_anything);
    if !destroyed.is_empty() {
        text += &format!("{BAD}Destroyed or replaced{BAD:#}\n");
        for Destruction { unit, verb, what } in destroyed {
            text += &format!("  {prefix}{unit}: {verb} {}\n", inert(&what));
        }
        text += "\n";
    }
    for (unit, _) in report.units.iter() {
        let Some(planned) = all.get(unit) else {
            continue;
        };
        let headline = inert(&changes::headline(planned));
        text += &format!("{BOLD}{prefix}{unit}{BOLD:#}: {headline}\n");
        let hazards = planned.hazards.iter().flat_map(changes::hazard_lines);
        for line in hazards.chain(changes::lines(planned)) {
            text += &format!("  {}\n", inert(&line));
        }
        text += "\n";
    }
    text + &format!("{BOLD}In all{BOLD:#}: {}\n", changes::total(all.values()))
}

/// Lists a plan's waves, and the flags that would approve its units.
fn waves(report: &OperationReport, prefix: &str) -> String {
    let Some(waves) = &report.waves else {
        return String::new();
    };
    if waves.is_empty() {
        return "  nothing would run\n".into();
    }
    let mut text = String::new();
    for (number, units) in (1..).zip(waves) {
        let units: Vec<_> = units.iter().map(Name::as_str).collect();
        text += &format!("  wave {number}: {}\n", units.join(", "));
    }
    for (unit, digest) in report.digests_to_approve() {
        text += &format!("  --approve {prefix}{unit}={digest}\n");
    }
    text
}

fn footer(report: &OperationReport) -> String {
    let [desired, observed] =
        [report.heads.desired, report.heads.observed].map(|id| id.map(|id| id.to_string()));
    let lines = [
        ("run:", report.run.clone()),
        ("desired:", desired),
        ("observed:", observed),
    ];
    lines
        .into_iter()
        .filter_map(|(label, value)| Some(format!("  {label:9} {}\n", value?)))
        .collect()
}
