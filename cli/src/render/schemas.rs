//! The flags of schema validation.

use std::path::{Path, PathBuf};

use clap::Args;
use nyl_compiler::check::schemas::{CheckRequest, Report};
use nyl_diagnostic::{Diagnostic, codes};

use super::schema_report::{as_json, as_text, summary};
use crate::terminal::{self, counted};

/// How many kinds without a schema, and how many expressions without a result, are named on the terminal.
const LISTED: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum ValidationFormat {
    Text,
    Json,
}

// The flags of every command that can validate what it renders.
#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Validation")]
pub struct Validating {
    /// Check each object against its schema and the policies, whatever nyl.toml says
    #[arg(long, conflicts_with = "no_validate")]
    validate: bool,
    /// Check no object, whatever nyl.toml says
    #[arg(long)]
    no_validate: bool,
    /// Take schemas from the CRDs in the render, before captured ones. This is the default
    #[arg(long, conflicts_with = "no_use_desired_crds")]
    use_desired_crds: bool,
    /// Take no schemas from the CRDs in the render
    #[arg(long)]
    no_use_desired_crds: bool,
    /// Validate, and write a report as text or json; repeat it for several. The path `-` is standard output
    #[arg(long, value_name = "FORMAT:PATH", value_parser = output, conflicts_with = "no_validate")]
    validation_output: Vec<(ValidationFormat, PathBuf)>,
    /// Print neither the findings nor their summary on standard error
    #[arg(long)]
    no_validation_stderr: bool,
}

fn output(text: &str) -> Result<(ValidationFormat, PathBuf), &'static str> {
    match text.split_once(':').filter(|(_, path)| !path.is_empty()) {
        Some(("text", path)) => Ok((ValidationFormat::Text, path.into())),
        Some(("json", path)) => Ok((ValidationFormat::Json, path.into())),
        _ => Err("expected text:PATH or json:PATH"),
    }
}

impl Validating {
    /// Returns the checks to run, for a command whose standard output is free for a report.
    pub fn request(&self) -> CheckRequest {
        let is_asked = self.validate || !self.validation_output.is_empty();
        CheckRequest {
            enabled: (is_asked || self.no_validate).then_some(is_asked),
            by_default: false,
            ignore_rendered_crds: self.no_use_desired_crds,
            itemised: self
                .validation_output
                .iter()
                .any(|(format, _)| *format == ValidationFormat::Json),
        }
    }

    /// Returns the checks to run, for a command that prints its own result. It refuses a report on standard output.
    pub fn request_beside_output(&self) -> Result<CheckRequest, Diagnostic> {
        let taken = Diagnostic::error(
            codes::USAGE,
            "this command needs standard output for its own result",
        );
        if self.takes_stdout() {
            Err(taken.fix("give --validation-output a file"))
        } else {
            Ok(self.request())
        }
    }

    pub fn takes_stdout(&self) -> bool {
        self.validation_output
            .iter()
            .any(|(_, path)| path == Path::new("-"))
    }

    /// Reports what was found, and says whether all is well. `consequence` completes the line that says it is not.
    pub fn passes(&self, report: Option<&Report>, consequence: &str) -> Result<bool, Diagnostic> {
        let Some(report) = report else {
            return Ok(true);
        };
        self.show(report, consequence)?;
        Ok(report.counts.invalid == 0)
    }

    /// Prints the findings, and writes the reports that were asked for. `consequence` completes the line that says that
    /// objects are invalid.
    pub fn show(&self, report: &Report, consequence: &str) -> Result<(), Diagnostic> {
        tracing::debug!("validated {} anew", counted(report.examined, "Release"));
        if !self.no_validation_stderr {
            for finding in report.findings().chunks(1) {
                terminal::show(finding);
            }
            terminal::say(&summary(&report.counts, LISTED));
        }
        self.write(report)?;
        if report.counts.invalid > 0 {
            terminal::failed(&format!(
                "{} failed validation{consequence}",
                counted(report.counts.invalid, "object")
            ));
        }
        Ok(())
    }

    /// Writes the reports that were asked for.
    pub fn write(&self, report: &Report) -> Result<(), Diagnostic> {
        for (format, path) in &self.validation_output {
            let text = if *format == ValidationFormat::Json {
                format!("{:#}\n", as_json(report))
            } else {
                as_text(report)
            };
            terminal::write_to(path, &text)?;
        }
        Ok(())
    }
}
