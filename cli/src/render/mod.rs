//! The commands that render, and the flags that they share.

pub mod file;
mod schema_report;
mod schemas;
mod targets;
pub mod tree;
pub mod validate;
mod watch;

use clap::Args;
use nyl_compiler::Options;
use nyl_compiler::db::Acceptance;
use nyl_compiler::db::world::Rotation;
use nyl_compiler::project::settings::HelmEngine;
use nyl_diagnostic::Outcome;
use nyl_gitops::cache::CacheMode;
use nyl_gitops::{Project, Renderer, Setup};

use crate::terminal::{self, Progress, ProgressMode};

pub use schemas::Validating;
pub use targets::TargetChoice;

// The flags of every command that renders.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rendering")]
pub struct Rendering {
    /// Fetch and render everything again, and replace what is cached
    #[arg(long, conflicts_with = "no_cache")]
    pub refresh: bool,
    /// Neither read nor write the cache
    #[arg(long)]
    pub no_cache: bool,
    /// Use no network: remote sources must be vendored or cached
    #[arg(long)]
    pub offline: bool,
    /// What renders charts, in place of `[helm] engine` in nyl.toml
    #[arg(long, value_enum, value_name = "ENGINE")]
    pub helm_engine: Option<HelmEngineChoice>,
    /// Let this hazard through or silence this warning, as `[[accept]]` in nyl.toml does; repeat it for several
    #[arg(long, value_name = "CODE[=SUBJECT]")]
    pub accept: Vec<Acceptance>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum HelmEngineChoice {
    /// The built-in engine, and the `helm` program for a chart that uses something unsupported
    Auto,
    /// The built-in engine alone
    Builtin,
    /// The `helm` program alone
    External,
    /// Both, and a difference is an error
    Verify,
}

impl Rendering {
    pub fn setup(&self, options: Options) -> Setup {
        let cache = match (self.no_cache, self.refresh) {
            (true, _) => CacheMode::Off,
            (_, true) => CacheMode::Refresh,
            _ => CacheMode::Use,
        };
        let helm_engine = self.helm_engine.map(|engine| match engine {
            HelmEngineChoice::Auto => HelmEngine::Auto,
            HelmEngineChoice::Builtin => HelmEngine::Builtin,
            HelmEngineChoice::External => HelmEngine::External,
            HelmEngineChoice::Verify => HelmEngine::Verify,
        });
        let options = Options {
            helm_engine,
            accept: self.accept.clone(),
            ..options
        };
        Setup {
            build: env!("NYL_BUILD"),
            cache,
            offline: self.offline,
            options,
            ..Setup::default()
        }
    }
}

// The flags of every command that renders whole targets.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rendering")]
pub struct TreeRendering {
    #[command(flatten)]
    pub rendering: Rendering,
    /// Let templates read `secrets` and the NYL_* variables in `env`, and so write them to the tree
    #[arg(long)]
    pub allow_secret_inputs: bool,
    /// How to show which Release is being rendered
    #[arg(long, value_enum, default_value_t)]
    pub progress: ProgressMode,
}

impl TreeRendering {
    pub fn setup(&self) -> Setup {
        let options = Options {
            secret_inputs: self.allow_secret_inputs,
            ..Options::default()
        };
        Setup {
            observer: Progress::observer(self.progress),
            ..self.rendering.setup(options)
        }
    }
}

// The flag of every command that replaces a tree, or shows how it would.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Rendering")]
pub struct Rotating {
    /// Draw the generated passwords, keys and certificates of this object anew; repeat it for several
    #[arg(long, value_name = "KIND/NAMESPACE/NAME")]
    rotate: Vec<Rotation>,
}

impl Rotating {
    pub fn apply(&self, setup: Setup) -> Setup {
        Setup {
            rotations: self.rotate.clone(),
            ..setup
        }
    }
}

pub fn open(project: Project, setup: Setup) -> Outcome<Renderer> {
    Renderer::open(project, setup).inspect(|renderer| terminal::show(&renderer.warnings))
}
