//! `nyl init`, `nyl create` and `nyl delete`.

pub mod create;
pub mod delete;
pub mod init;

use std::path::Path;

use clap::Args;
use nyl_compiler::Options;
use nyl_compiler::project::control::Destination;
use nyl_diagnostic::{Diagnostic, Outcome};
use nyl_gitops::Project;
use nyl_runtime::scaffold::{FileChange, Scaffold, ScaffoldReport};

use crate::render::Rendering;
use crate::terminal::{self, BOLD};

// How Argo CD knows a new Cluster.
#[derive(Args)]
pub struct DestinationFlags {
    /// The cluster's API server, as Argo CD reaches it. By default the cluster that Argo CD runs in
    #[arg(long, value_name = "URL", conflicts_with = "destination_name")]
    destination_server: Option<String>,
    /// The cluster's name in Argo CD
    #[arg(long, value_name = "NAME")]
    destination_name: Option<String>,
}

impl DestinationFlags {
    fn destination(&self) -> Destination {
        Destination {
            server: self.destination_server.clone(),
            name: self.destination_name.clone(),
        }
    }
}

fn open() -> Outcome<Scaffold> {
    Scaffold::open(
        Project::find(Path::new("."))?,
        Rendering::default().setup(Options::default()),
    )
}

fn show(done: &ScaffoldReport) -> Result<(), Diagnostic> {
    for (touch, file) in &done.files {
        let verb = match touch {
            FileChange::Created => "created",
            FileChange::Changed => "changed",
            FileChange::Removed => "removed",
        };
        terminal::done(&format!("{verb} {file}"))?;
    }
    for text in &done.notes {
        note(text);
    }
    Ok(())
}

fn note(text: &str) {
    terminal::say(&format!("{BOLD}note{BOLD:#}: {text}\n"));
}
