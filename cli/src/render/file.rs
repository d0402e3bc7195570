//! `nyl render`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use nyl_compiler::query::{Capabilities, Expansion};
use nyl_compiler::release::{Identity, kind_matches};
use nyl_compiler::{Options, Outcome};
use nyl_runtime::{Project, Renderer};

use super::Rendering;
use crate::{Status, terminal};

/// The flags of every command that renders one file.
#[derive(Args)]
pub struct FileRendering {
    /// A manifest file, with or without a Release
    pub file: PathBuf,
    /// The target whose values and Cluster to use
    #[arg(long)]
    pub target: Option<String>,
    /// Take from the file only this Kind or apiVersion/Kind, before anything is expanded
    #[arg(long, value_name = "KIND")]
    only_source_kind: Option<String>,
    /// Keep only these kinds, each a Kind or apiVersion/Kind
    #[arg(long, value_name = "KINDS", value_delimiter = ',', conflicts_with = "exclude_kind")]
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
}

impl FileRendering {
    /// With the file's path in its project.
    pub fn open(&self, capabilities: Capabilities) -> Outcome<(Renderer, String)> {
        let (project, path) = Project::around(&self.file)?;
        let expansion = Expansion {
            max_depth: self.max_depth.map(usize::from),
            track_parent: self.track_parent,
            only_source_kind: self.only_source_kind.clone(),
        };
        let options = Options { secret_inputs: true, capabilities, expansion, ..Options::default() };
        Ok((super::open(project, self.rendering.setup(options))?, path))
    }

    pub fn keeps(&self, object: &Identity) -> bool {
        let listed =
            |kinds: &[String]| kinds.iter().any(|kind| kind_matches(kind.trim(), &object.api_version, &object.kind));
        (self.only_kind.is_empty() || listed(&self.only_kind)) && !listed(&self.exclude_kind)
    }
}

#[derive(Args)]
pub struct Arguments {
    /// The Kubernetes version that charts see, in place of the Cluster's
    #[arg(long)]
    kube_version: Option<String>,
    /// The API versions that charts see, in place of the Cluster's
    #[arg(long, value_name = "VERSIONS", value_delimiter = ',')]
    kube_api_versions: Vec<String>,
    #[command(flatten)]
    file: FileRendering,
}

pub fn run(arguments: &Arguments) -> Status {
    let capabilities = Capabilities {
        kube_version: arguments.kube_version.clone(),
        api_versions: arguments.kube_api_versions.clone(),
    };
    let (mut renderer, path) = arguments.file.open(capabilities)?;
    let (text, warnings) = renderer.attempt(|renderer| {
        let (rendered, warnings) = renderer.compiler.file(&path, arguments.file.target.as_deref())?;
        let kept = rendered.objects().filter(|object| arguments.file.keeps(&object.identity));
        let documents = kept.map(|object| rendered.bytes(object)).collect::<Result<Vec<_>, _>>()?;
        Ok((documents.join(&b"---\n"[..]), warnings))
    })?;
    terminal::show(&warnings);
    terminal::print(text)?;
    terminal::show_statistics(&renderer);
    Ok(ExitCode::SUCCESS)
}
