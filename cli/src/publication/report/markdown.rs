//! The report for a pull request. Text from manifests appears only inside code spans and fences that it cannot close,
//! and never in a table or in HTML. Each part takes what room is left, in the order of its importance.

use nyl_compiler::check::hazards::Hazard;
use nyl_compiler::release::upgrades::ChartUpgrade;
use nyl_gitops::review::{ApplicationChanges, ObjectChange};

use super::fleet::{Fleet, Shared, Whereabouts};
use super::{
    Extras, REFUSED_HEADING, Report, entry, hazards_heading, headline, name_of, summary, upgrades,
};
use crate::markup::{
    LIMIT, LONGEST_TEXT, MARKUP, code, diagnostic, fenced, folded, inert, list, shortened, titled,
};
use crate::terminal::counted;

const ROOM_FOR_SCOPES: usize = 3_000;
const ROOM_FOR_DIAGNOSTICS: usize = 8_000;
const ROOM_FOR_HAZARDS: usize = 12_000;
const ROOM_FOR_REFUSALS: usize = 6_000;
/// The hazards and the changes that cannot be applied take theirs out of this.
const ROOM_FOR_DELETIONS: usize = 30_000;
const ROOM_FOR_UPGRADES: usize = 12_000;
/// An Application that cannot have this much is only counted.
const LEAST_ROOM: usize = 1_500;

pub(super) fn report(report: &Report, extras: &Extras) -> String {
    let target = report
        .targets
        .first()
        .map(|name| format!(" {}", code(name)));
    let headline = headline(report.reviews.first());
    let heading = format!(
        "Deployment target{}: {headline}",
        target.unwrap_or_default()
    );
    page(report, extras, &heading, &|_| String::new())
}

pub(super) fn fleet_report(report: &Report, extras: &Extras) -> String {
    let fleet = Fleet(&report.reviews);
    let heading = format!("Deployment targets: {}", fleet.headline());
    page(report, extras, &heading, &|some| {
        format!(" ({})", fleet.whereabouts(some, code))
    })
}

fn page(report: &Report, extras: &Extras, heading: &str, on: Whereabouts<'_>) -> String {
    let fleet = Fleet(&report.reviews);
    let mut page = format!("## {heading}\n\n");
    page += &match &fleet.scopes(|review| report.scope(review, code))[..] {
        [only] => format!("{}\n\n", only.first),
        all => list(
            all.iter()
                .map(|scope| scope.first.clone() + &on(&scope.reviews)),
            ROOM_FOR_SCOPES,
        ),
    };
    if let Some(url) = &extras.stats_artifacts_url {
        page += &format!("[The whole diff and report](<{url}>)\n\n");
    }
    let hazards = hazards(&fleet, on) + &refusals(&fleet, on);
    page += &hazards;
    let (errors, warnings): (Vec<_>, Vec<_>) = report
        .diagnostics
        .iter()
        .partition(|found| found.is_error());
    page += &titled(
        "### Errors",
        &list(errors.into_iter().map(diagnostic), ROOM_FOR_DIAGNOSTICS),
    );
    let deleted = fleet
        .deleted()
        .into_iter()
        .map(|object| deletion(object.first) + &on(&object.reviews));
    page += &titled(
        "### Deleted",
        &list(deleted, ROOM_FOR_DELETIONS.saturating_sub(hazards.len())),
    );
    page += &titled(
        "### Warnings",
        &list(warnings.into_iter().map(diagnostic), ROOM_FOR_DIAGNOSTICS),
    );
    let room = |page: &String| LIMIT.saturating_sub(page.len() + MARKUP);
    page += &chart_upgrades(
        &fleet.upgrades(report),
        on,
        ROOM_FOR_UPGRADES.min(room(&page) / 3),
    );
    page += &applications(&fleet.applications(), on, room(&page));
    if extras.stats_files {
        let files = fleet.patches().into_iter().map(|file| {
            format!(
                "{} +{} −{}{}",
                code(&file.first.path),
                file.first.lines_added,
                file.first.lines_removed,
                file.place(on)
            )
        });
        page += &folded("Files", &list(files, room(&page) / 2));
    }
    if extras.stats_patch {
        page += &folded("Diff", &patch(&fleet, on, room(&page)));
    }
    page
}

/// Returns the charts that have another version. Their details share half of the room evenly.
fn chart_upgrades(all: &[Shared<'_, &ChartUpgrade>], on: Whereabouts<'_>, room: usize) -> String {
    let share = (room / 2 / all.len().max(1)).max(LEAST_ROOM);
    let items = all.iter().map(|Shared { first, reviews, .. }| {
        let details = list(upgrades::lines(first, code).into_iter(), share);
        let details = details.trim_end().lines().map(|line| format!("\n  {line}"));
        upgrades::heading(first, code) + &on(reviews) + &String::from_iter(details)
    });
    titled("### Chart versions", &list(items, room))
}

fn refusals(fleet: &Fleet<'_>, on: Whereabouts<'_>) -> String {
    let lines = fleet
        .refused()
        .into_iter()
        .map(|Shared { first, reviews, .. }| {
            let why = first.must_recreate.join("; ").replace('`', "'");
            format!(
                "⚠️ {}: {}{}",
                code(&first.title()),
                code(&why),
                on(&reviews)
            )
        });
    titled(
        &format!("### {REFUSED_HEADING}"),
        &list(lines, ROOM_FOR_REFUSALS),
    )
}

/// Returns the hazards, and below them the entries that would accept the open ones.
fn hazards(fleet: &Fleet<'_>, on: Whereabouts<'_>) -> String {
    let hazards = fleet.hazards();
    let line = |Shared { first, reviews, .. }: &Shared<'_, &Hazard>| {
        let problem = &first.problem;
        let said = format!(
            "**{}**: {}{}",
            problem.code,
            code(&problem.message),
            on(reviews)
        );
        match &first.accepted {
            Some(reason) => format!("{said}, accepted: {}", code(reason)),
            None => format!(
                "⚠️ {said}\n  - {}",
                code(&problem.advice().replace('`', "'"))
            ),
        }
    };
    let mut entries = String::new();
    let mut left_out = 0;
    for hazard in hazards.iter().filter(|it| it.first.accepted.is_none()) {
        let entry = entry(hazard.first, &hazard.reviews);
        let lines: String = entry.lines().map(|line| inert(line) + "\n").collect();
        if entries.len() + lines.len() < ROOM_FOR_HAZARDS / 4 {
            entries += &(lines + "\n");
        } else {
            left_out += 1;
        }
    }
    if left_out > 0 {
        entries += &format!("# No room for {left_out} more. The text report has them all.\n");
    }
    let heading = format!("### {}", hazards_heading(fleet.0));
    titled(
        &heading,
        &list(hazards.iter().map(line), ROOM_FOR_HAZARDS / 2),
    ) + &folded(
        "To accept them, add this to nyl.toml",
        &fenced("toml", &entries),
    )
}

fn deletion(object: &ObjectChange) -> String {
    let from = object
        .application
        .as_deref()
        .map(|name| format!(" from {}", code(name)))
        .unwrap_or_default();
    let mark = if object.gravity().is_some() {
        "⚠️ "
    } else {
        ""
    };
    format!("{mark}{}{from}", code(&object.title()))
}

/// Those that need little room leave the more to the others.
fn applications(
    all: &[Shared<'_, ApplicationChanges>],
    on: Whereabouts<'_>,
    room: usize,
) -> String {
    let whole: Vec<_> = all
        .iter()
        .map(|changes| application(&changes.first, &changes.place(on), usize::MAX))
        .collect();
    let fits = |share: usize| {
        whole
            .iter()
            .map(|text| text.len().min(share))
            .sum::<usize>()
            + MARKUP
            <= room
    };
    let share = (LEAST_ROOM..LIMIT)
        .rev()
        .step_by(100)
        .find(|share| fits(*share))
        .unwrap_or(LEAST_ROOM);
    let mut text = String::new();
    for (at, (changes, whole)) in all.iter().zip(whole).enumerate() {
        let section = if whole.len() <= share {
            whole
        } else {
            application(&changes.first, &changes.place(on), share)
        };
        if text.len() + section.len() + MARKUP > room {
            return format!(
                "{text}… and {} with changes.\n\n",
                counted(all.len() - at, "more Application")
            );
        }
        text += &section;
    }
    text
}

fn application(changes: &ApplicationChanges, whereabouts: &str, room: usize) -> String {
    let line = |object: &ObjectChange| {
        let from = object
            .moved_from
            .as_deref()
            .map(|name| format!(" from {}", code(name)))
            .unwrap_or_default();
        format!("{} {}{from}", object.change.word(), code(&object.title()))
    };
    let images = changes.images.iter().map(|image| match &image.before {
        Some(before) => format!("image {} → {}", code(before), code(&image.after)),
        None => format!("new image {}", code(&image.after)),
    });
    let (crds, others): (Vec<_>, Vec<_>) =
        changes.objects.iter().partition(|object| object.is_crd());
    let (relabelled, plain): (Vec<_>, Vec<_>) = others
        .into_iter()
        .partition(|object| object.version_labels_only);

    let mut text = format!(
        "### {}: {}{whereabouts}\n\n",
        code(name_of(changes)),
        summary(changes)
    );
    text += &list(
        images.chain(plain.into_iter().map(line)),
        room.saturating_sub(text.len() + 2 * MARKUP),
    );
    let summaries = [
        counted(crds.len(), "CRD"),
        counted(relabelled.len(), "object") + " with only a new version label",
    ];
    for (summary, objects) in summaries.iter().zip([crds, relabelled]) {
        text += &folded(
            summary,
            &list(
                objects.into_iter().map(line),
                room.saturating_sub(text.len() + MARKUP),
            ),
        );
    }
    text
}

/// As many whole files as fit, and those of folded objects last.
fn patch(fleet: &Fleet<'_>, on: Whereabouts<'_>, room: usize) -> String {
    let dull = fleet
        .0
        .iter()
        .flat_map(|review| review.objects())
        .filter(|object| object.is_crd() || object.version_labels_only);
    let dull: std::collections::HashSet<_> = dull.map(|object| &object.path).collect();
    let mut patches = fleet.patches();
    patches.sort_by_key(|patch| dull.contains(&patch.first.path));
    // No line is longer than `LONGEST_TEXT`, so no fence is much longer either.
    let room = room.saturating_sub(MARKUP + 2 * LONGEST_TEXT);
    let mut shown = String::new();
    let mut left_out = 0;
    for patch in patches {
        let place = patch.place(on);
        let comment = (!place.is_empty()).then(|| format!("#{place}"));
        let lines = comment
            .as_deref()
            .into_iter()
            .chain(patch.first.text.lines());
        let text: String = lines
            .take(LIMIT)
            .map(|line| shortened(line) + "\n")
            .collect();
        if shown.len() + text.len() <= room {
            shown += &text
        } else {
            left_out += 1
        }
    }
    let more = (left_out > 0).then(|| {
        format!(
            "… and {} with no room here.\n\n",
            counted(left_out, "more file")
        )
    });
    fenced("diff", &shown) + &more.unwrap_or_default()
}
