//! Opening the environments that a command is about, and printing what became of each.

use nyl_diagnostic::{Diagnostic, Outcome};
use nyl_environment::Name;
use nyl_orchestrator::run::{
    EnvironmentAccess, EnvironmentChoice, EnvironmentSession, OperationReport, in_sequence,
};

use super::arguments::{EnvironmentFlags, ScopedUnitFlags, SelectionFlags, ToolFlags, setup};
use super::console::LoggingTerminal;
use super::report::Reports;
use super::scoped;
use crate::Status;

/// What a command's flags say about how its operation is performed.
#[derive(Default)]
pub struct Invocation<'i> {
    /// What a report in Markdown calls the operation.
    pub title: &'i str,
    /// The template to make the environment from.
    pub template: Option<&'i Name>,
    pub tools: Option<&'i ToolFlags>,
    pub units: Option<&'i ScopedUnitFlags>,
    /// The environment of each unit that another flag names.
    pub scopes: Vec<Option<Name>>,
    pub fail_fast: bool,
}

impl Invocation<'_> {
    pub fn on_one(
        &self,
        at: &EnvironmentFlags,
        access: EnvironmentAccess,
        operation: impl FnOnce(&EnvironmentSession<'_>) -> Outcome<OperationReport>,
    ) -> Status {
        self.report_of(access, operation)
            .show(self.title, at.output.into())
    }

    /// A report has the form for several environments whenever the command line may mean several.
    pub fn on_each(
        &self,
        of: &SelectionFlags,
        access: impl Fn(&EnvironmentFlags) -> EnvironmentAccess,
        operation: impl Fn(&EnvironmentSession<'_>) -> Outcome<OperationReport>,
    ) -> Status {
        let choice = match &of.environment[..] {
            [only] => {
                return self
                    .report_of(access(&of.at(only)), operation)
                    .show(self.title, of.output);
            }
            [] => EnvironmentChoice::Labelled(&of.selector),
            names => EnvironmentChoice::Named(names),
        };
        let perform = || {
            let mut names = choice.in_order(&of.path, &setup())?;
            let console = self.prepare(&names, true)?;
            names.retain(|name| {
                self.units
                    .and_then(|units| units.of(name))
                    .is_none_or(|units| !units.is_empty())
            });
            let accesses = names.iter().map(|name| access(&of.at(name)));
            in_sequence(accesses.collect(), &console, self.fail_fast, operation)
        };
        let left_out = choice.left_out(&of.path, &setup(), of.state_repository.as_deref());
        Reports::of_several(perform(), "")
            .with_left_out(left_out)
            .show(self.title, of.output)
    }

    /// A refusal is a report too, so that `-o json` always prints one.
    fn report_of(
        &self,
        access: EnvironmentAccess,
        operation: impl FnOnce(&EnvironmentSession<'_>) -> Outcome<OperationReport>,
    ) -> Reports {
        let names = [access.environment.clone()];
        let perform = || {
            let console = self.prepare(&names, false)?;
            operation(&EnvironmentSession::open(access, self.template, &console)?)
        };
        Reports::of_one(&names[0], perform().unwrap_or_else(OperationReport::from))
    }

    /// Checks the command line against its environments, and returns the console.
    fn prepare(&self, names: &[Name], are_several: bool) -> Result<LoggingTerminal, Diagnostic> {
        let of_units = self.units.map(ScopedUnitFlags::scopes).unwrap_or_default();
        scoped::check(&[&of_units[..], &self.scopes].concat(), names, are_several)?;
        LoggingTerminal::open(self.tools.and_then(|tools| tools.unit_log_dir.as_deref()))
    }
}
