//! Prints what an environment command has found or done: as a table, as JSON or as Markdown.

mod changes;
mod markdown;
mod table;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome};
use nyl_environment::Name;
use nyl_orchestrator::changes::UnitChanges;
use nyl_orchestrator::run::{OperationReport, diagnostic_json};
use serde_json::{Map, Value, json};

use super::arguments::ReportFormat;
use crate::Status;
use crate::terminal::{self, BOLD};

/// The report of each environment that a command has worked on.
#[derive(Default)]
pub struct Reports {
    all: Vec<(Name, OperationReport)>,
    /// Whether the command may have been about several environments. Each unit is then named with its own.
    are_several: bool,
    /// Why the command came to no environment, or warnings of those that it has left out.
    problems: Diagnostics,
    /// What to say if there was none to come to.
    nothing: String,
}

impl Reports {
    pub fn of_one(environment: &Name, report: OperationReport) -> Self {
        Self {
            all: vec![(environment.clone(), report)],
            ..Self::default()
        }
    }

    pub fn of_several(all: Outcome<Vec<(Name, OperationReport)>>, nothing: &str) -> Self {
        let mut reports = Self {
            are_several: true,
            nothing: nothing.into(),
            ..Self::default()
        };
        match all {
            Ok(all) => reports.all = all,
            Err(problems) => reports.problems = problems,
        }
        reports
    }

    pub fn with_left_out(mut self, warnings: Diagnostics) -> Self {
        self.problems.extend(warnings);
        self
    }

    fn are_partial(&self) -> bool {
        !self.problems.is_empty() || self.all.iter().any(|(_, report)| report.is_partial)
    }

    /// Returns whether a tool plans to destroy or replace a resource, in any environment.
    fn replace_anything(&self) -> bool {
        let mut changes = self.all.iter().flat_map(|(_, report)| &report.changes);
        changes.any(|all| all.values().any(UnitChanges::destroys))
    }

    /// Prints the reports, and returns the worst of their statuses.
    pub fn show(mut self, title: &str, format: ReportFormat) -> Status {
        let json = self.json();
        for (environment, report) in self.all.iter_mut().filter(|_| self.are_several) {
            for found in &mut report.diagnostics {
                found.message = format!("[{environment}] {}", found.message);
            }
        }
        terminal::show(&Vec::from_iter(self.diagnostics().cloned()));
        match format {
            ReportFormat::Table => self.show_tables()?,
            ReportFormat::Json => terminal::print_json(&json)?,
            ReportFormat::Markdown => terminal::print(markdown::page(&self, title))?,
        }
        let statuses = self.all.iter().map(|(_, report)| report.exit_status());
        let worst = statuses
            .max()
            .unwrap_or(u8::from(!self.problems.is_empty()));
        Ok(worst.into())
    }

    fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let of_environments = self.all.iter().flat_map(|(_, report)| &report.diagnostics);
        self.problems.iter().chain(of_environments)
    }

    fn show_tables(&self) -> Result<(), Diagnostic> {
        if self.all.is_empty() && self.problems.is_empty() {
            return terminal::done(&self.nothing);
        }
        for (number, (environment, report)) in self.all.iter().enumerate() {
            if self.are_several {
                let gap = if number == 0 { "" } else { "\n" };
                terminal::print_styled(&format!("{gap}{BOLD}{environment}{BOLD:#}\n"))?;
            }
            table::show(
                report,
                environment,
                &self.prefix(environment),
                self.replace_anything(),
            )?;
        }
        Ok(())
    }

    fn json(&self) -> Value {
        let mut each = self
            .all
            .iter()
            .map(|(name, report)| (name.to_string(), report.to_json(name)));
        if !self.are_several {
            return each.next().map(|(_, report)| report).unwrap_or_default();
        }
        json!({
            "environments": Map::from_iter(each),
            "environmentOrder": Vec::from_iter(self.all.iter().map(|(name, _)| name)),
            "diagnostics": Vec::from_iter(self.problems.iter().map(diagnostic_json)),
        })
    }

    /// Returns what goes before the names of an environment's units.
    fn prefix(&self, environment: &Name) -> String {
        if self.are_several {
            format!("{environment}/")
        } else {
            String::new()
        }
    }
}
