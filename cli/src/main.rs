//! The `nyl` program: arguments in, text out.

mod cache;
mod cluster;
mod comment;
mod environment;
mod explain;
mod get;
mod import;
mod markup;
mod publication;
mod render;
mod scaffold;
mod schema;
mod terminal;
mod update;
mod vendor;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use nyl_diagnostic::Outcome;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What a command that ran to its end exits with, or why it did not.
type Status = Outcome<ExitCode>;

/// Compile Helm charts and templated manifests into a GitOps tree for Argo CD
#[derive(Parser)]
#[command(name = "nyl", version)]
struct NylArguments {
    #[command(subcommand)]
    command: NylCommand,
    #[command(flatten)]
    terminal: terminal::TerminalFlags,
}

// Only the chosen command's flags are built. A doc comment on a struct of flags would then replace the command's own.
#[derive(Subcommand)]
#[command(defer = true)]
enum NylCommand {
    /// Render targets into a checkout of their publication branch
    RenderTree(render::tree::RenderTreeArguments),
    /// Show how a target's render differs from what is published, or from another commit's
    DiffTree(publication::diff::Arguments),
    /// Render targets, and push them to their publication branch
    PublishTree(publication::publish::Arguments),
    /// Keep a comment on a pull request up to date
    #[command(subcommand)]
    Comment(comment::CommentCommand),
    /// Render one file or a kustomization to standard output
    Render(render::file::RenderFileArguments),
    /// Check the project, and render every target without writing
    Validate(render::validate::ValidateArguments),
    /// Copy every remote source into the repository, or check that it is there
    Vendor(vendor::VendorArguments),
    /// Bring locks up to date
    #[command(subcommand)]
    Update(update::UpdateCommand),
    /// Show what applying one file would change in a live cluster
    Diff(cluster::apply::DiffArguments),
    /// Apply one file to a live cluster, and prune what its Release no longer has
    Apply(cluster::apply::ApplyArguments),
    /// List, roll back and delete the Releases that were applied
    #[command(subcommand)]
    Release(cluster::release::ReleaseCommand),
    /// Read from a live cluster into the project
    #[command(subcommand)]
    Capture(cluster::capture::CaptureCommand),
    /// List resources, or the Releases, charts and images that targets render
    #[command(subcommand)]
    Get(get::GetCommand),
    #[command(flatten)]
    Environment(environment::Command),
    /// Say what the next render would do, where a file came from or who reads it, or what a code means
    Explain(explain::ExplainArguments),
    /// Start a project
    Init(Box<scaffold::init::InitArguments>),
    /// Move what Argo CD or helmfile deploys into the project
    #[command(subcommand)]
    Import(import::ImportCommand),
    /// Add a resource to the project
    #[command(subcommand)]
    Create(scaffold::create::CreateCommand),
    /// Remove a resource from the project's files
    #[command(subcommand)]
    Delete(scaffold::delete::DeleteCommand),
    /// Look at the cache, or free its room
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    /// Print JSON Schemas for editors
    #[command(subcommand)]
    Schema(schema::SchemaCommand),
    /// Print a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let arguments = NylArguments::try_parse().unwrap_or_else(|error| {
        terminal::color_usage(&error);
        environment::refuse_usage(&error, NylArguments::command())
    });
    terminal::set_up(&arguments.terminal);
    let status = match arguments.command {
        NylCommand::RenderTree(arguments) => render::tree::run(&arguments),
        NylCommand::DiffTree(arguments) => publication::diff::run(&arguments),
        NylCommand::PublishTree(arguments) => publication::publish::run(&arguments),
        NylCommand::Comment(command) => comment::run(command),
        NylCommand::Render(arguments) => render::file::run(&arguments),
        NylCommand::Validate(arguments) => render::validate::run(&arguments),
        NylCommand::Vendor(arguments) => vendor::run(&arguments),
        NylCommand::Update(command) => update::run(command),
        NylCommand::Diff(arguments) => cluster::apply::diff(&arguments),
        NylCommand::Apply(arguments) => cluster::apply::run(&arguments),
        NylCommand::Release(command) => cluster::release::run(&command),
        NylCommand::Capture(command) => cluster::capture::run(&command),
        NylCommand::Get(command) => get::run(command),
        NylCommand::Environment(command) => environment::run(command),
        NylCommand::Explain(arguments) => explain::run(&arguments),
        NylCommand::Init(arguments) => scaffold::init::run(&arguments),
        NylCommand::Import(command) => import::run(command),
        NylCommand::Create(command) => scaffold::create::run(command),
        NylCommand::Delete(command) => scaffold::delete::run(command),
        NylCommand::Cache(command) => cache::run(command),
        NylCommand::Schema(command) => schema::run(command),
        NylCommand::Completions { shell } => completions(shell),
    };
    nyl_gitops::cache::gc::release();
    status.unwrap_or_else(|problems| {
        terminal::show(&problems);
        ExitCode::FAILURE
    })
}

fn completions(shell: clap_complete::Shell) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut NylArguments::command(), "nyl", &mut script);
    terminal::print(script)?;
    Ok(ExitCode::SUCCESS)
}
