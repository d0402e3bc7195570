//! The report of `nyl diff-tree`: first its hazards, then what cannot be applied and what is deleted, then what changes
//! in each Application.

mod fleet;
mod markdown;
mod text;
mod upgrades;

use std::collections::HashMap;

use clap::{Args, ValueEnum};
use nyl_compiler::check::entry_for;
use nyl_compiler::check::hazards::Hazard;
use nyl_compiler::release::upgrades::ChartUpgrade;
use nyl_diagnostic::Diagnostics;
use nyl_gitops::review::{
    ApplicationChanges, BaselineKind, ObjectChange, Review, ReviewRequest, Selection, Verb,
};
use serde_json::{Value, json};

const VERSION: u32 = 1;
const REFUSED_HEADING: &str = "Cannot be applied: these objects must be recreated";
const VERBS: [Verb; 4] = [Verb::Added, Verb::Changed, Verb::Moved, Verb::Removed];
/// As long as servers commonly take.
const LONGEST_URL: usize = 2000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    Text,
    Markdown,
    Json,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Report")]
pub struct Extras {
    /// List each file's added and removed lines in text and Markdown reports
    #[arg(long)]
    stats_files: bool,
    /// Fold as much of the diff as fits into the Markdown report
    #[arg(long)]
    stats_patch: bool,
    /// Link the Markdown report to the page that has the whole diff
    #[arg(long, value_name = "URL", value_parser = web_url)]
    stats_artifacts_url: Option<String>,
}

fn web_url(text: &str) -> Result<String, &'static str> {
    let is_web = text
        .strip_prefix("https://")
        .or(text.strip_prefix("http://"))
        .is_some_and(|rest| !rest.is_empty());
    let is_plain =
        !text.contains(|c: char| c.is_whitespace() || c.is_control() || "<>\\".contains(c));
    (is_web && is_plain && text.len() <= LONGEST_URL)
        .then(|| text.into())
        .ok_or("expected an http:// or https:// URL")
}

pub struct Report {
    /// They are missing if the command failed before it knew.
    pub targets: Vec<String>,
    pub request: ReviewRequest,
    /// One for each target, or none if the command failed.
    pub reviews: Vec<Review>,
    /// The charts that have another version, by their target.
    pub upgrades: HashMap<String, Vec<ChartUpgrade>>,
    pub diagnostics: Diagnostics,
}

impl Report {
    pub fn to(&self, format: Format, extras: &Extras) -> String {
        match format {
            Format::Text => {
                anstream::adapter::strip_str(&(self.styled(extras) + &text::diagnostics(self)))
                    .to_string()
            }
            Format::Markdown if self.request.is_of_fleet => markdown::fleet_report(self, extras),
            Format::Markdown => markdown::report(self, extras),
            Format::Json => format!("{:#}\n", self.json()),
        }
    }

    /// For a terminal, where the diagnostics have been shown already.
    pub fn styled(&self, extras: &Extras) -> String {
        if self.request.is_of_fleet {
            text::fleet_report(self, extras)
        } else {
            text::report(self, extras)
        }
    }

    fn upgrades_of(&self, review: &Review) -> &[ChartUpgrade] {
        let upgrades = self.upgrades.get(&review.rendered.tree.target);
        upgrades.map_or(&[], Vec::as_slice)
    }

    fn json(&self) -> Value {
        let diagnostics = self.diagnostics.iter().map(|found| {
            let at = found.labels.first().map(|label| &label.span);
            json!({
                "code": found.code, "severity": found.severity, "message": found.message, "notes": found.notes,
                "file": at.map(|span| &span.file), "line": at.map(|span| span.line).filter(|line| *line > 0),
            })
        });
        let comparison = |review: &Review| {
            let counts = VERBS.map(|verb| (verb.word(), count(review.objects(), verb)));
            json!({
                "source": {"commit": review.source.commit, "dirty": review.source.dirty},
                "baseline": review.baseline,
                "raw": self.request.raw,
                "hasChanges": review.has_changes(),
                "hazards": review.hazards.iter().map(|hazard| hazard_json(hazard, review)).collect::<Value>(),
                "objects": Value::from_iter(counts),
                "deleted": review.deleted(),
                "upgrades": self.upgrades_of(review),
                "applications": review.applications,
                "files": review.patches,
            })
        };
        let diagnostics: Vec<_> = diagnostics.collect();
        if self.request.is_of_fleet {
            let targets = self.reviews.iter().map(|review| json!({"target": review.rendered.tree.target, "comparison": comparison(review)}));
            let targets = (!self.reviews.is_empty()).then(|| Value::from_iter(targets));
            return json!({"version": VERSION, "targets": targets, "diagnostics": diagnostics});
        }
        let comparison = self.reviews.first().map(comparison);
        json!({"version": VERSION, "target": self.targets.first(), "comparison": comparison, "diagnostics": diagnostics})
    }

    /// What was compared with what. `quote` sets off a name.
    fn scope(&self, review: &Review, quote: impl Fn(&str) -> String) -> String {
        let short = |commit: &String| quote(&format!("{commit:.12}"));
        let source = review
            .source
            .commit
            .as_ref()
            .map_or("The project".into(), |commit| {
                format!("Commit {}", short(commit))
            });
        let dirty = if review.source.dirty {
            " with uncommitted changes"
        } else {
            ""
        };
        let baseline = &review.baseline;
        let what = if baseline.against == BaselineKind::Source {
            "the render of"
        } else {
            "the branch"
        };
        let at = baseline
            .commit
            .as_ref()
            .map(|commit| format!(" at {}", short(commit)))
            .unwrap_or_default();
        let empty = if baseline.empty {
            ", which has no tree of this target: everything is new"
        } else {
            ""
        };
        let selection = match &self.request.selection {
            Selection::Everything => String::new(),
            Selection::Catalog => " Only the catalog is compared.".into(),
            Selection::Workloads => " Only the workload Applications are compared.".into(),
            Selection::Applications(names) => {
                format!(" Only {} is compared.", quote(&names.join(", ")))
            }
        };
        format!(
            "{source}{dirty}, against {what} {}{at}{empty}.{selection}",
            quote(&baseline.revision)
        )
    }
}

fn hazard_json(hazard: &Hazard, review: &Review) -> Value {
    let problem = &hazard.problem;
    json!({
        "code": problem.code, "subject": problem.subject(), "message": problem.message, "notes": problem.notes,
        "fix": problem.advice(), "accepted": hazard.accepted, "entry": entry(hazard, &[review]),
    })
}

/// Returns the `[[accept]]` entry for a hazard.
fn entry(hazard: &Hazard, reviews: &[&Review]) -> String {
    let targets = reviews.iter().map(|review| &*review.rendered.tree.target);
    entry_for(&hazard.problem, &Vec::from_iter(targets))
}

/// Returns the heading above the hazards.
fn hazards_heading(reviews: &[Review]) -> &'static str {
    if reviews
        .iter()
        .flat_map(|review| &review.hazards)
        .all(|hazard| hazard.accepted.is_some())
    {
        "Hazards, all accepted"
    } else {
        "Hazards: publish-tree will refuse"
    }
}

fn count<'o>(objects: impl IntoIterator<Item = &'o ObjectChange>, verb: Verb) -> usize {
    objects
        .into_iter()
        .filter(|object| object.change == verb)
        .count()
}

/// "2 added, 1 removed".
fn tally<'o>(objects: impl IntoIterator<Item = &'o ObjectChange> + Clone) -> String {
    let counts = VERBS
        .into_iter()
        .map(|verb| (count(objects.clone(), verb), verb.word()));
    counts
        .filter(|(count, _)| *count > 0)
        .map(|(count, word)| format!("{count} {word}"))
        .collect::<Vec<_>>()
        .join(", ")
}

/// Returns what stands behind an Application's name. In a fleet, its images may be apart from its objects.
fn summary(changes: &ApplicationChanges) -> String {
    if changes.objects.is_empty() {
        "images".into()
    } else {
        tally(&changes.objects)
    }
}

fn headline(review: Option<&Review>) -> String {
    match review {
        None => "the comparison failed".into(),
        Some(review) if !review.has_changes() => "no changes".into(),
        Some(review) if review.applications.is_empty() => "files differ, but no object does".into(),
        Some(review) => tally(review.objects().collect::<Vec<_>>()),
    }
}

fn name_of(application: &ApplicationChanges) -> &str {
    application
        .name
        .as_deref()
        .unwrap_or(if application.catalog {
            "catalog"
        } else {
            "no Application"
        })
}
