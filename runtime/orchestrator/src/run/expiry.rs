//! Instances that expire, and the job that removes them.

use jiff::Timestamp;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_environment::state::{EnvironmentRecord, Instance, State};
use nyl_environment::{Environments, Lifetime, Name};

use super::finder::open_checkout;
use super::listing::StateSearch;
use super::session::as_warning;
use super::several::CommandSignals;
use super::{EnvironmentAccess, EnvironmentSession, OperationReport, RunOptions, pool};
use crate::driver::Console;

impl EnvironmentSession<'_> {
    /// Returns when an instance expires that is renewed now.
    pub(super) fn expiry_of(&self, instance: &Instance) -> Outcome<Option<String>> {
        let lifetime = Environments::of(&self.project()?.compiler).lifetime(&instance.template)?;
        let after = |ttl: nyl_environment::Period| {
            Timestamp::now()
                .saturating_add(ttl.0)
                .unwrap_or(Timestamp::MAX)
        };
        Ok(lifetime.ttl.map(|ttl| format!("{:.0}", after(ttl))))
    }

    /// Gives an instance an expiry, if it was last reconciled from a commit whose template had no `ttl`.
    fn start_clock(&self) -> Outcome<OperationReport> {
        self.edit("expire", |state, report| {
            let record = &mut state.environment;
            if let Some(instance) = record
                .instance
                .as_ref()
                .filter(|_| record.expires_at.is_none())
            {
                record.expires_at = self.expiry_of(instance)?;
                let expiry = record.expires_at.as_ref();
                report.summary = expiry.map(|at| format!("{} now expires at {at}", record.name));
            }
            Ok(())
        })
    }
}

pub(super) fn has_expired(record: &EnvironmentRecord) -> bool {
    let expiry = record
        .expires_at
        .as_ref()
        .and_then(|at| at.parse::<Timestamp>().ok());
    expiry.is_some_and(|expiry| expiry <= Timestamp::now())
}

/// Which instances of a template go.
struct ExpiryRule<'r> {
    template: &'r Name,
    lifetime: Lifetime,
}

impl ExpiryRule<'_> {
    /// Nothing expires once the template has no `ttl`, but an end that has begun is carried through.
    fn is_due(&self, record: &EnvironmentRecord) -> bool {
        self.covers(record)
            && (record.ending.is_some() || (self.lifetime.ttl.is_some() && has_expired(record)))
    }

    fn lacks_expiry(&self, record: &EnvironmentRecord) -> bool {
        let has_none =
            record.expires_at.is_none() && record.ending.is_none() && record.deleted.is_none();
        self.covers(record) && self.lifetime.ttl.is_some() && has_none
    }

    fn covers(&self, record: &EnvironmentRecord) -> bool {
        record
            .instance
            .as_ref()
            .is_some_and(|one| one.template == *self.template)
    }

    /// Decides by the state that the teardown would take the lease on, so that no renewal comes in between.
    fn allows(&self, state: &State) -> Outcome<bool> {
        let record = &state.environment;
        let is_due = self.is_due(record);
        if is_due && record.ending.is_none() && !self.lifetime.allow_teardown {
            let message = format!(
                "{} has expired, and its teardown is not allowed",
                record.name
            );
            return Err(Diagnostic::error(codes::INSTANCE_REMOVAL_PENDING, message).into());
        }
        Ok(is_due)
    }
}

/// Tears down and deletes the expired instances of a template, `concurrency` at a time, and returns the report of each.
/// `access` names the template in the place of an environment. What cannot be listed is reported under that name.
pub fn remove_expired(
    access: &EnvironmentAccess,
    allow_teardown: bool,
    concurrency: usize,
    console: &dyn Console,
    options: impl Fn(&EnvironmentSession<'_>) -> RunOptions + Sync,
) -> Outcome<Vec<(Name, OperationReport)>> {
    let template = &access.environment;
    let (checkout, unusable) = open_checkout(&access.path, &access.setup, false)?;
    let Some(checkout) = checkout.filter(|_| unusable.is_empty()) else {
        return Err(unusable);
    };
    let mut lifetime = Environments::of(&checkout.compiler).lifetime(template)?;
    lifetime.allow_teardown |= allow_teardown;
    let rule = ExpiryRule { template, lifetime };
    let mut search = StateSearch::new(&checkout, access.state_repository.as_deref());
    search.add_template(template)?;
    let mut due = search.run_everywhere();
    let expired = due.iter().filter(|state| has_expired(&state.record));
    let abandoned = Vec::from_iter(expired.filter_map(|state| search.abandoned(state)));
    search.problems.extend(abandoned);
    // A deletion that was cut short has left its branches.
    due.retain(|state| {
        let record = &state.record;
        let is_left = record.deleted.is_some() && state.is_bare && rule.covers(record);
        (is_left || rule.is_due(record) || rule.lacks_expiry(record)) && search.is_declared(state)
    });
    let signals = CommandSignals::watch()?;
    let console = Unattended(console);
    let removed = pool::map(&due, concurrency, |state| {
        let name = state.record.name.clone();
        let access = EnvironmentAccess {
            environment: name.clone(),
            reason: access
                .reason
                .clone()
                .or_else(|| Some("the instance is due to be removed".into())),
            ..access.clone()
        };
        let session = signals.open(access, Some(template), &console);
        let ended = session.and_then(|session| {
            if rule.lacks_expiry(&state.record) {
                // If a run is in the way, the next sweep does it.
                let warn = |problems: Diagnostics| {
                    Vec::from_iter(problems.into_iter().map(as_warning)).into()
                };
                return Ok(Some(session.start_clock().unwrap_or_else(warn)));
            }
            session.end_if(&options(&session), |state| rule.allows(state))
        });
        Some((
            name,
            ended.unwrap_or_else(|problems| Some(problems.into()))?,
        ))
    });
    let mut reports = Vec::from_iter(removed.into_iter().flatten());
    if !search.problems.is_empty() {
        reports.push((template.clone(), search.problems.into()));
    }
    Ok(reports)
}

/// A console that takes no confirmations, since nobody could say which instance an Enter is meant for.
struct Unattended<'c>(&'c dyn Console);

impl Console for Unattended<'_> {
    fn line(&self, environment: &Name, unit: &Name, text: &str) {
        self.0.line(environment, unit, text);
    }

    fn notice(&self, diagnostic: &Diagnostic) {
        self.0.notice(diagnostic);
    }

    fn is_interactive(&self) -> bool {
        false
    }

    fn entered(&self) -> bool {
        false
    }
}
