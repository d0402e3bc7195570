//! `nyl diff-tree`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use nyl_compiler::check::schemas;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_gitops::review::{self, Against, Selection};
use nyl_gitops::{Project, Renderer, Targets};

use super::report::{Extras, Format, Report};
use crate::Status;
use crate::render::{self, Rotating, TargetChoice, TreeRendering, Validating};
use crate::terminal::{self, BOLD, GOOD};

const STDOUT: &str = "-";

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Baseline {
    /// What the publication branch holds
    #[default]
    Published,
    /// The render of --source-ref
    Source,
}

#[derive(Args)]
#[command(mut_arg("targets", |flag| flag.help("The target to compare; repeat it for several. Needed unless the project has only one")))]
pub struct Arguments {
    /// A folder in the project
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    targets: TargetChoice,
    /// Compare every target, with one fetch of each branch
    #[arg(long, conflicts_with_all = ["targets", "selector"])]
    all_targets: bool,
    /// What to compare the checkout's render with
    #[arg(long, value_enum, default_value_t)]
    against: Baseline,
    /// The branch, tag or commit for --against source
    #[arg(long, required_if_eq("against", "source"))]
    source_ref: Option<String>,
    /// The repository that has --source-ref. By default the project's own, and its origin
    #[arg(long, value_name = "URL", requires = "source_ref")]
    source_repository: Option<String>,
    /// Compare the bytes of files, comments and formatting included
    #[arg(long)]
    raw: bool,
    /// Show the values of Secrets
    #[arg(long)]
    show_secrets: bool,
    /// Compare only the catalog of Applications and AppProjects
    #[arg(long, conflicts_with_all = ["applications", "application"])]
    catalog: bool,
    /// Compare only the workload Applications and their objects
    #[arg(long, conflicts_with = "application")]
    applications: bool,
    /// Compare only this Application and its objects; repeat it for several
    #[arg(long, value_name = "NAMESPACE/NAME")]
    application: Vec<String>,
    /// Exit with 1 if anything differs
    #[arg(long)]
    fail_on_diff: bool,
    /// Write the diff to this file instead of standard output
    #[arg(short, long, value_name = "PATH", default_value = STDOUT)]
    output: PathBuf,
    /// Write the report as text, markdown or json; repeat it for several. The path `-` is standard output
    #[arg(long, value_name = "FORMAT:PATH", value_parser = report_output, help_heading = "Report")]
    stats_output: Vec<(Format, PathBuf)>,
    /// Do not print the report on standard error
    #[arg(long, help_heading = "Report")]
    no_stats_stderr: bool,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    rendering: TreeRendering,
    #[command(flatten)]
    rotating: Rotating,
    #[command(flatten)]
    validating: Validating,
}

fn report_output(text: &str) -> Result<(Format, PathBuf), &'static str> {
    let parts = text.split_once(':').filter(|(_, path)| !path.is_empty());
    let parsed =
        parts.and_then(|(format, path)| Some((Format::from_str(format, false).ok()?, path.into())));
    parsed.ok_or("expected text:PATH, markdown:PATH or json:PATH")
}

impl Arguments {
    fn chosen(&self) -> Targets {
        self.targets.chosen(self.all_targets)
    }

    fn request(&self) -> Result<review::ReviewRequest, Diagnostic> {
        let usage = |message: String, fix| Err(Diagnostic::error(codes::USAGE, message).fix(fix));
        let paths: Vec<_> = self
            .stats_output
            .iter()
            .map(|(_, path)| path)
            .chain([&self.output])
            .collect();
        let is_shared = |(at, path): &(usize, &&PathBuf)| {
            paths[..*at].contains(path) && **path != Path::new("/dev/null")
        };
        if let Some((_, path)) = paths.iter().enumerate().find(is_shared) {
            let name = if *path == Path::new(STDOUT) {
                "standard output".into()
            } else {
                path.display().to_string()
            };
            return usage(
                format!("two outputs would go to {name}"),
                "give each its own path; the diff's is --output",
            );
        }
        let against = match (self.against, self.source_ref.clone()) {
            (Baseline::Source, Some(revision)) => Against::Source {
                revision,
                repository: self.source_repository.clone(),
            },
            (Baseline::Published, Some(_)) => {
                return usage(
                    "--source-ref has no effect on --against published".into(),
                    "add --against source",
                );
            }
            (_, None) => Against::Published,
        };
        let selection = match () {
            () if self.catalog => Selection::Catalog,
            () if self.applications => Selection::Workloads,
            () if self.application.is_empty() => Selection::Everything,
            () => Selection::Applications(self.application.clone()),
        };
        Ok(review::ReviewRequest {
            owner: None,
            against,
            selection,
            raw: self.raw,
            show_secrets: self.show_secrets,
            repairs: false,
            is_of_fleet: !matches!(self.chosen(), Targets::Named(names) if names.len() <= 1),
        })
    }
}

pub fn run(arguments: &Arguments) -> Status {
    let request = arguments.request()?;
    arguments.validating.request_beside_output()?;
    let mut report = Report {
        targets: match arguments.chosen() {
            Targets::Named(names) => names,
            Targets::Labelled(_) | Targets::All => Vec::new(),
        },
        request,
        reviews: Vec::new(),
        upgrades: Default::default(),
        diagnostics: Vec::new(),
    };
    let (renderer, validation) = match compare(arguments, &mut report) {
        Ok(compared) => compared,
        // A report that says so, or the pull request would go on showing that of its last push.
        Err(problems) => {
            report.diagnostics.clone_from(&problems);
            return Err(problems
                .into_iter()
                .chain(export(arguments, &report).err())
                .collect());
        }
    };
    terminal::show(&report.diagnostics);
    report
        .diagnostics
        .extend(validation.iter().flat_map(schemas::Report::findings));
    let diff: String = report
        .reviews
        .iter()
        .flat_map(|review| &review.patches)
        .map(|patch| &*patch.text)
        .collect();
    if arguments.output == Path::new(STDOUT) {
        print_diff(&diff)?
    } else {
        terminal::write_to(&arguments.output, &diff)?
    }
    export(arguments, &report)?;
    if !arguments.no_stats_stderr
        && arguments
            .stats_output
            .iter()
            .all(|(_, path)| path != Path::new(STDOUT))
    {
        terminal::say(&format!("{}\n", report.styled(&arguments.extras)));
        terminal::show_statistics(&renderer);
    }
    terminal::leave(renderer);
    if !arguments.validating.passes(validation.as_ref(), "")? {
        return Ok(ExitCode::FAILURE);
    }
    if arguments.fail_on_diff && report.reviews.iter().any(|review| review.has_changes()) {
        terminal::failed("the trees differ, and --fail-on-diff was given");
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

fn compare(
    arguments: &Arguments,
    report: &mut Report,
) -> Outcome<(Renderer, Option<schemas::Report>)> {
    let mut renderer = render::open(
        Project::find(&arguments.path)?,
        arguments.rotating.apply(arguments.rendering.setup()),
    )?;
    report.targets = renderer.target_names(&arguments.chosen())?;
    let (reviews, warnings) =
        renderer.attempt(|renderer| renderer.review(&report.targets, &report.request))?;
    let trees = Vec::from_iter(reviews.iter().map(|review| review.rendered.clone()));
    let validation = renderer.check(&trees, arguments.validating.request())?;
    report.upgrades = renderer.upgrades(&reviews);
    (report.reviews, report.diagnostics) = (reviews, warnings);
    Ok((renderer, validation))
}

fn export(arguments: &Arguments, report: &Report) -> Result<(), Diagnostic> {
    arguments
        .stats_output
        .iter()
        .try_for_each(|(format, path)| {
            terminal::write_to(path, &report.to(*format, &arguments.extras))
        })
}

fn print_diff(diff: &str) -> Result<(), Diagnostic> {
    let mut is_header = false;
    let mut colored = String::new();
    for line in diff.split_terminator('\n') {
        is_header = line.starts_with("diff ") || (is_header && !line.starts_with('@'));
        let style = match line.as_bytes().first() {
            _ if is_header => BOLD,
            Some(b'+') => GOOD,
            Some(b'-') => anstyle::AnsiColor::Red.on_default(),
            Some(b'@') => anstyle::AnsiColor::Cyan.on_default(),
            _ => anstyle::Style::new(),
        };
        colored += &format!("{style}{line}{style:#}\n");
    }
    terminal::print_styled(&colored)
}
