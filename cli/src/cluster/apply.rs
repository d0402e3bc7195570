//! `nyl diff` and `nyl apply`.

use std::process::ExitCode;

use clap::{Args, ValueEnum};
use nyl_compiler::db::Capabilities;
use nyl_compiler::project::document::{NamespaceName, is_subdomain};
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_gitops::cluster::{
    ApplyReport, Comparison, Connection, DesiredRelease, ObjectChange, Purpose, ReleaseName,
    Rollout, Tracking,
};
use nyl_gitops::single_file::FileRequest;

use super::{ContextFlag, changes};
use crate::render::file::FileRendering;
use crate::{Status, terminal};

// The flags that `diff` and `apply` share.
#[derive(Args)]
struct RolloutFlags {
    /// The Release's name, in place of that in the file
    #[arg(long, value_parser = release_name)]
    name: Option<String>,
    /// The Release's namespace, in place of that in the file. Objects that name none go there
    #[arg(long, value_parser = |name: &str| NamespaceName::try_from(name.to_owned()))]
    namespace: Option<NamespaceName>,
    /// Add to what the Release has, and prune nothing. The kind filters and --max-depth imply it
    #[arg(long)]
    append_release: bool,
    /// Neither read nor store revisions, and so prune nothing
    #[arg(long, conflicts_with = "append_release")]
    no_release: bool,
    #[command(flatten)]
    context: ContextFlag,
    #[command(flatten)]
    file: FileRendering,
}

/// Parses a Release's name, which must fit in a label of each revision.
fn release_name(name: &str) -> Result<String, &'static str> {
    let fits = is_subdomain(name) && name.len() <= 63;
    fits.then(|| name.into())
        .ok_or("expected up to 63 lower-case letters, digits, dots and inner dashes")
}

/// A rendered file, with the cluster that it is meant for.
struct PreparedRollout {
    cluster: Connection,
    desired: DesiredRelease,
    /// Whether every object passed the checks.
    is_valid: bool,
}

impl RolloutFlags {
    /// Renders the file and reports on it. `consequence` completes the line that says that objects are invalid.
    fn prepare(&self, purpose: Purpose, consequence: &str) -> Outcome<PreparedRollout> {
        let validating = &self.file.validating;
        let checks = validating.request_beside_output()?;
        let (mut renderer, path) = self.file.open(Capabilities::default())?;
        let (target, cluster) =
            self.context
                .connect(&renderer, self.file.target.as_deref(), purpose)?;
        let selection = self.file.selection();
        let request = FileRequest {
            path: &path,
            target: Some(&target),
            selection: &selection,
            checks,
        };
        let rendered = self.rollout().render(&mut renderer, &cluster, request)?;
        terminal::show(&rendered.warnings);
        terminal::show_statistics(&renderer);
        let is_valid = validating.passes(rendered.report.as_ref(), consequence)?;
        Ok(PreparedRollout {
            cluster,
            desired: rendered.output,
            is_valid,
        })
    }

    fn rollout(&self) -> Rollout<'_> {
        let tracking = match (self.no_release, self.append_release) {
            (true, _) => Tracking::Off,
            (_, true) => Tracking::Append,
            _ => Tracking::Replace,
        };
        Rollout {
            shown_path: &self.file.file,
            name: self.name.clone(),
            namespace: self.namespace.as_ref().map(|name| name.to_string()),
            tracking,
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum DiffMode {
    /// With what a dry run on the server makes of the rendered object
    #[default]
    Normalized,
    /// With the rendered object itself, so that defaults show
    Raw,
}

#[derive(Args)]
pub struct DiffArguments {
    /// Print only the counts
    #[arg(long)]
    summary: bool,
    /// What each live object is compared with
    #[arg(long, value_enum, default_value_t)]
    mode: DiffMode,
    /// Exit with 1 if anything would change
    #[arg(long)]
    exit_code: bool,
    #[command(flatten)]
    rollout: RolloutFlags,
}

pub fn diff(arguments: &DiffArguments) -> Status {
    let PreparedRollout {
        cluster,
        desired,
        is_valid,
    } = arguments.rollout.prepare(Purpose::Read, "")?;
    let comparison = match arguments.mode {
        DiffMode::Normalized => Comparison::DryRun,
        DiffMode::Raw => Comparison::Raw,
    };
    let changes = cluster.diff(&desired, comparison)?;
    let shown: Vec<_> = changes
        .iter()
        .filter(|change| !arguments.summary || change.has_failed())
        .cloned()
        .collect();
    changes::list(&shown, true)?;
    changes::summarise(&changes, changes::PLANNED)?;
    if changes.iter().any(ObjectChange::has_failed) {
        return Err(Diagnostic::error(
            codes::CLUSTER_REFUSED,
            "the API server would not take every object",
        )
        .into());
    }
    let differs = changes.iter().any(ObjectChange::is_difference);
    Ok(if !is_valid || arguments.exit_code && differs {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

#[derive(Args)]
pub struct ApplyArguments {
    #[command(flatten)]
    rollout: RolloutFlags,
}

pub fn run(arguments: &ApplyArguments) -> Status {
    let PreparedRollout {
        cluster,
        desired,
        is_valid,
    } = arguments
        .rollout
        .prepare(Purpose::Change, ", so nothing was applied")?;
    if !is_valid {
        return Ok(ExitCode::FAILURE);
    }
    conclude(&desired.release, cluster.apply(&desired)?)
}

/// Prints what an apply or a rollback did, and fails if it was not complete.
pub(super) fn conclude(release: &ReleaseName, applied: ApplyReport) -> Status {
    changes::list(&applied.changes, false)?;
    changes::summarise(&applied.changes, changes::DONE)?;
    if !applied.problems.is_empty() {
        return Err(applied.problems);
    }
    if let Some(number) = applied.revision {
        terminal::done(&format!("revision {number} of {release} is deployed"))?;
    }
    Ok(ExitCode::SUCCESS)
}
