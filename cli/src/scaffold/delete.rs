//! `nyl delete`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use nyl_compiler::control::Kind;

use crate::{Status, terminal};

#[derive(Subcommand)]
pub enum Command {
    /// A GitRepository
    Repository(Arguments),
    /// A Cluster
    Cluster(Arguments),
    /// An ArgoCDInstance
    ArgocdInstance(Arguments),
    /// A DeploymentTarget. What was published for it stays
    Target(Arguments),
    /// An AppProjectDefinition
    AppProject(Arguments),
    /// An ApplicationGroup. The files of its Releases stay
    ApplicationGroup(Arguments),
}

#[derive(Args)]
pub struct Arguments {
    /// Its name
    name: String,
    /// Print the document, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(command: Command) -> Status {
    let (kind, Arguments { name, dry_run }) = match command {
        Command::Repository(arguments) => (Kind::GitRepository, arguments),
        Command::Cluster(arguments) => (Kind::Cluster, arguments),
        Command::ArgocdInstance(arguments) => (Kind::ArgoCDInstance, arguments),
        Command::Target(arguments) => (Kind::DeploymentTarget, arguments),
        Command::AppProject(arguments) => (Kind::AppProjectDefinition, arguments),
        Command::ApplicationGroup(arguments) => (Kind::ApplicationGroup, arguments),
    };
    let (done, document) = super::open()?.delete(kind, &name, dry_run)?;
    if dry_run {
        done.files.iter().for_each(|(_, file)| terminal::say(&format!("Would remove from {file}:\n")));
        terminal::print(document)?;
    } else {
        super::show(&done)?;
    }
    Ok(ExitCode::SUCCESS)
}
