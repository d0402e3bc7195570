//! The report for a terminal or a log.

use std::fmt::Write;

use anstyle::Style;
use nyl_gitops::review::{ApplicationChanges, Verb};

use super::fleet::{Fleet, Shared, Whereabouts};
use super::{
    Extras, REFUSED_HEADING, Report, entry, hazards_heading, headline, name_of, summary, upgrades,
};
use crate::markup::inert;
use crate::terminal::{BAD, BOLD, BUSY, GOOD};

pub(super) fn report(report: &Report, extras: &Extras) -> String {
    let target = inert(report.targets.first().map_or("", |name| name));
    let heading = format!(
        "Deployment target {target}: {}",
        headline(report.reviews.first())
    );
    page(report, extras, &heading, &|_| String::new())
}

pub(super) fn fleet_report(report: &Report, extras: &Extras) -> String {
    let fleet = Fleet(&report.reviews);
    let heading = format!("Deployment targets: {}", fleet.headline());
    page(report, extras, &heading, &|some| {
        format!(" ({})", fleet.whereabouts(some, inert))
    })
}

fn page(report: &Report, extras: &Extras, heading: &str, on: Whereabouts<'_>) -> String {
    let fleet = Fleet(&report.reviews);
    let mut text = format!("{BOLD}{heading}{BOLD:#}\n");
    for scope in fleet.scopes(|review| report.scope(review, inert)) {
        _ = writeln!(text, "{}{}", scope.first, on(&scope.reviews));
    }
    write_hazards(&fleet, on, &mut text);
    write_refusals(&fleet, on, &mut text);

    for (
        at,
        Shared {
            first: object,
            reviews,
            ..
        },
    ) in fleet.deleted().into_iter().enumerate()
    {
        if at == 0 {
            _ = writeln!(text, "\n{BAD}Deleted{BAD:#}");
        }
        let (style, mark) = if object.gravity().is_some() {
            (BAD, '!')
        } else {
            (Style::new(), ' ')
        };
        let from = object
            .application
            .as_ref()
            .map(|name| format!(" (from {})", inert(name)))
            .unwrap_or_default();
        _ = writeln!(
            text,
            "  {style}{mark} {}{style:#}{from}{}",
            inert(&object.title()),
            on(&reviews)
        );
    }
    for Shared { first, reviews, .. } in fleet.upgrades(report) {
        let heading = upgrades::heading(first, inert);
        _ = writeln!(text, "\n{BOLD}{heading}{BOLD:#}{}", on(&reviews));
        for line in upgrades::lines(first, inert) {
            _ = writeln!(text, "  {line}");
        }
    }
    for application in fleet.applications() {
        write_application(&application.first, &application.place(on), &mut text);
    }
    if extras.stats_files
        && report
            .reviews
            .iter()
            .any(|review| !review.patches.is_empty())
    {
        _ = writeln!(text, "\n{BOLD}Files{BOLD:#}");
        for shared in fleet.patches() {
            let file = shared.first;
            _ = writeln!(
                text,
                "  +{:<6}-{:<6}{}{}",
                file.lines_added,
                file.lines_removed,
                inert(&file.path),
                shared.place(on)
            );
        }
    }
    text
}

fn write_refusals(fleet: &Fleet<'_>, on: Whereabouts<'_>, text: &mut String) {
    let refused = fleet.refused();
    if !refused.is_empty() {
        _ = writeln!(text, "\n{BAD}{REFUSED_HEADING}{BAD:#}");
    }
    for Shared { first, reviews, .. } in refused {
        _ = writeln!(
            text,
            "  {BAD}! {}{BAD:#}{}",
            inert(&first.title()),
            on(&reviews)
        );
        for reason in &first.must_recreate {
            _ = writeln!(text, "      {}", inert(reason));
        }
    }
}

fn write_hazards(fleet: &Fleet<'_>, on: Whereabouts<'_>, text: &mut String) {
    let hazards = fleet.hazards();
    if !hazards.is_empty() {
        _ = writeln!(text, "\n{BAD}{}{BAD:#}", hazards_heading(fleet.0));
    }
    for Shared {
        first: hazard,
        reviews,
        ..
    } in hazards
    {
        let problem = &hazard.problem;
        let (style, mark) = if hazard.accepted.is_some() {
            (Style::new(), ' ')
        } else {
            (BAD, '!')
        };
        _ = writeln!(
            text,
            "  {style}{mark} {}{style:#}: {}{}",
            problem.code,
            inert(&problem.message),
            on(&reviews)
        );
        if let Some(reason) = &hazard.accepted {
            _ = writeln!(text, "      accepted: {}", inert(reason));
            continue;
        }
        let entry = entry(hazard, &reviews);
        let advice = [problem.advice(), "if it is meant, add this to nyl.toml:"];
        for line in problem
            .notes
            .iter()
            .map(String::as_str)
            .chain(advice)
            .chain(entry.lines())
        {
            _ = writeln!(text, "      {}", inert(line));
        }
    }
}

fn write_application(application: &ApplicationChanges, whereabouts: &str, text: &mut String) {
    _ = writeln!(
        text,
        "\n{BOLD}{}{BOLD:#}: {}{whereabouts}",
        inert(name_of(application)),
        summary(application)
    );
    for object in &application.objects {
        let style = match object.change {
            Verb::Added => GOOD,
            Verb::Removed => BAD,
            Verb::Changed | Verb::Moved => BUSY,
        };
        let remark = match &object.moved_from {
            Some(other) => format!(" (from {})", inert(other)),
            None if object.version_labels_only => " (version labels only)".into(),
            None => String::new(),
        };
        _ = writeln!(
            text,
            "  {style}{:<9}{style:#}{}{remark}",
            object.change.word(),
            inert(&object.title())
        );
    }
    for image in &application.images {
        let before = image
            .before
            .as_ref()
            .map(|before| format!("{} → ", inert(before)))
            .unwrap_or_default();
        _ = writeln!(text, "  {:<9}{before}{}", "image", inert(&image.after));
    }
}

pub(super) fn diagnostics(report: &Report) -> String {
    let lines = report.diagnostics.iter().map(|found| {
        format!(
            "\n{}[{}]: {}{}\n",
            if found.is_error() { "error" } else { "warning" },
            found.code,
            inert(&found.message),
            found
                .targets()
                .map(|note| format!(" ({})", inert(note)))
                .unwrap_or_default()
        )
    });
    lines.collect()
}
