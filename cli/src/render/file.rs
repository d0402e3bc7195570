//! `nyl render`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use nyl_compiler::db::{Capabilities, Expansion, LoadRestrictor};
use nyl_compiler::release::KUSTOMIZATION_FILES;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_gitops::cluster::{Purpose, complete_capabilities, connect_to_target};
use nyl_gitops::single_file::{FileRequest, FileSelection};
use nyl_gitops::{Project, Renderer};

use super::{Rendering, Validating};
use crate::{Status, terminal};

// The flags of every command that renders one file.
#[derive(Args)]
pub struct FileRendering {
    /// A manifest file, with or without a Release, or the folder of a kustomization
    pub file: PathBuf,
    /// Where a kustomization's files may be: in or below its folder, or anywhere in the repository
    #[arg(long, value_enum, value_name = "RESTRICTOR")]
    load_restrictor: Option<RestrictorChoice>,
    /// The target whose values and Cluster to use
    #[arg(long)]
    pub target: Option<String>,
    /// Take from the file only this Kind or apiVersion/Kind, before anything is expanded
    #[arg(long, value_name = "KIND")]
    only_source_kind: Option<String>,
    /// Keep only these kinds, each a Kind or apiVersion/Kind
    #[arg(
        long,
        value_name = "KINDS",
        value_delimiter = ',',
        conflicts_with = "exclude_kind"
    )]
    only_kind: Vec<String>,
    /// Leave out these kinds
    #[arg(long, value_name = "KINDS", value_delimiter = ',')]
    exclude_kind: Vec<String>,
    /// Expand only this many levels of charts and Components, and keep deeper ones as they are
    #[arg(long)]
    max_depth: Option<u8>,
    /// Annotate each object with the chart or Component that made it
    #[arg(long)]
    track_parent: bool,
    #[command(flatten)]
    pub rendering: Rendering,
    #[command(flatten)]
    pub validating: Validating,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum RestrictorChoice {
    #[value(name = "LoadRestrictionsRootOnly")]
    RootOnly,
    #[value(name = "LoadRestrictionsNone")]
    None,
}

impl FileRendering {
    /// Returns the folder of the kustomization that the argument names, by that folder or by its file.
    fn kustomization(&self) -> Option<PathBuf> {
        if KUSTOMIZATION_FILES
            .iter()
            .any(|name| self.file.ends_with(name))
            && self.file.is_file()
        {
            return Some(self.file.with_file_name("."));
        }
        self.file.is_dir().then(|| self.file.clone())
    }

    /// Opens the project around the file. Returns its renderer, and the file's path from its root.
    pub fn open(&self, capabilities: Capabilities) -> Outcome<(Renderer, String)> {
        let misused = |message: &str| Err(Diagnostic::error(codes::USAGE, message).into());
        let (project, path) = match self.kustomization() {
            Some(_)
                if self.only_source_kind.is_some()
                    || self.max_depth.is_some()
                    || self.track_parent =>
            {
                return misused(
                    "--only-source-kind, --max-depth and --track-parent are for a file, not for a kustomization",
                );
            }
            Some(folder) => Project::around_folder(&folder)?,
            None if self.load_restrictor.is_some() => {
                return misused(
                    "--load-restrictor is for a folder; in a file, set the Kustomization's `spec.loadRestrictor`",
                );
            }
            None => Project::around(&self.file)?,
        };
        let setup = self.rendering.setup(self.selection().options(capabilities));
        Ok((super::open(project, setup)?, path))
    }

    pub fn selection(&self) -> FileSelection {
        let restrictor = match self.load_restrictor {
            Some(RestrictorChoice::None) => LoadRestrictor::None,
            Some(RestrictorChoice::RootOnly) | None => LoadRestrictor::RootOnly,
        };
        FileSelection {
            expansion: Expansion {
                max_depth: self.max_depth.map(usize::from),
                track_parent: self.track_parent,
                only_source_kind: self.only_source_kind.clone(),
                kustomization: self.kustomization().map(|_| restrictor),
            },
            only_kinds: self.only_kind.clone(),
            excluded_kinds: self.exclude_kind.clone(),
        }
    }
}

#[derive(Args)]
pub struct RenderFileArguments {
    /// The Kubernetes version that charts see, in place of the Cluster's
    #[arg(long)]
    kube_version: Option<String>,
    /// The API versions that charts see, in place of the Cluster's
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',')]
    kube_api_versions: Vec<String>,
    /// Ask the cluster of this kubeconfig context for whichever of the two is not given. With --target, the Cluster's
    /// are kept, and the context must lead to it
    #[arg(long, conflicts_with = "offline")]
    context: Option<String>,
    #[command(flatten)]
    file: FileRendering,
}

pub fn run(arguments: &RenderFileArguments) -> Status {
    let validating = &arguments.file.validating;
    let target = arguments.file.target.as_deref();
    let context = arguments.context.as_deref();
    let checks = validating.request_beside_output()?;
    let given = Capabilities {
        kube_version: arguments.kube_version.clone(),
        api_versions: arguments.kube_api_versions.clone(),
    };
    let (capabilities, warnings) = complete_capabilities(given, target, context)?;
    terminal::show(&warnings);
    let (mut renderer, path) = arguments.file.open(capabilities)?;
    if let (Some(target), Some(_)) = (target, context) {
        // Connecting sends nothing. It fails if the context leads to another cluster than the target's.
        connect_to_target(&renderer.compiler, target, context, Purpose::Read)?;
    }
    let selection = arguments.file.selection();
    let rendered = renderer.file_as_yaml(FileRequest {
        path: &path,
        target,
        selection: &selection,
        checks,
    })?;
    terminal::show(&rendered.warnings);
    // The output is often piped to kubectl, which would not see the exit status.
    if !validating.passes(rendered.report.as_ref(), ", so nothing was printed")? {
        return Ok(ExitCode::FAILURE);
    }
    terminal::print_all(&rendered.output.pieces()?)?;
    terminal::show_statistics(&renderer);
    terminal::leave(renderer);
    Ok(ExitCode::SUCCESS)
}
