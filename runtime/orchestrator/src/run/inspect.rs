//! The operations that only read: they take no lease, and show a run's checkpoints on top of the committed state.

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, suggestion};
use nyl_environment::Name;
use nyl_environment::plan::{Status, Verdict, unknown_unit};
use nyl_environment::state::State;
use nyl_yaml::Value;

use super::expiry::has_expired;
use super::session::as_warning;
use super::{EnvironmentSession, OperationReport};
use crate::state::{LeaseStanding, PastRun, StateSnapshot};

impl EnvironmentSession<'_> {
    /// Reports how each unit stands, going by the state alone.
    pub fn status(&self) -> Outcome<OperationReport> {
        let (snapshot, state) = self.known()?;
        let running = snapshot.live_lease().map(|lease| &*lease.run);
        let units = state.units.iter().map(|(name, record)| {
            let desired = &record.desired;
            let deployment = record.deployment();
            let verdict = Verdict::of_record(record, running)
                .with("uid", deployment.map(|deployment| &deployment.uid))
                .with(
                    "sourceCommit",
                    deployment.map(|deployment| &deployment.source.commit),
                )
                .with("drift", &record.observed.drift)
                .with("hold", &desired.hold)
                .with("teardownRequest", &desired.teardown_request);
            (name.clone(), verdict)
        });
        let mut warnings = self.warnings();
        if self.template.is_some() && has_expired(&state.environment) {
            let message = format!("{} has expired", self.environment());
            let expired = Diagnostic::warning(codes::INSTANCE_REMOVAL_PENDING, message);
            warnings.push(
                expired
                    .fix("to keep it, reconcile it before `nyl reconcile --template` removes it"),
            );
        }
        Ok(OperationReport {
            units: units.collect(),
            ..view(&snapshot, warnings)
        })
    }

    /// Returns an output or an artifact of a unit's receipt. `path` is its name, which a JSON Pointer may follow.
    pub fn output(&self, unit: &Name, path: &str) -> Outcome<Value> {
        let (_, state) = self.known()?;
        let record = state
            .unit(unit)
            .ok_or_else(|| unknown_unit(self.environment(), unit, state.units.keys()))?;
        let unknown = |message: String| Diagnostic::error(codes::OUTPUT_UNKNOWN, message);
        let receipt = state
            .receipt(unit)
            .ok_or_else(|| unknown(format!("{unit} has no receipt")).fix("reconcile it"))?;
        if let Some((status, why)) = record.trouble() {
            let message =
                format!("{unit} is {status}, so this value is from an earlier execution: {why}");
            let code = if status == Status::Failed {
                codes::UNIT_FAILED
            } else {
                codes::UNIT_UNCERTAIN
            };
            self.console.notice(&Diagnostic::warning(code, message));
        }
        let find = |name: &str| receipt.outputs.get(name).or(receipt.artifacts.get(name));
        let (name, pointer) = match path.find('/').filter(|_| find(path).is_none()) {
            Some(slash) => path.split_at(slash),
            None => (path, ""),
        };
        if let Some(whole) = find(name) {
            let missing = || {
                unknown(format!("{unit}/{name} has no `{pointer}`"))
                    .fix(format!("print {unit}/{name} to see what it has"))
            };
            return Ok(whole.pointer(pointer).cloned().ok_or_else(missing)?);
        }
        let declared = record
            .deployment()
            .and_then(|deployment| deployment.settings.outputs.get(name));
        let names = receipt.outputs.keys().chain(receipt.artifacts.keys());
        let problem = if declared.is_some_and(|output| output.sensitive) {
            unknown(format!(
                "{unit}/{name} is sensitive, and so is not recorded"
            ))
            .fix("read it where the unit keeps it")
        } else {
            unknown(format!("{unit} has no output `{name}`"))
                .fix(suggestion(name, names.map(String::as_str)))
        };
        Err(problem.into())
    }

    /// Returns the operations on record, the newest first. With `unit`, only those that did something about it.
    pub fn history(&self, unit: Option<&Name>) -> Outcome<Vec<PastRun>> {
        let mut runs = self.store.history()?;
        let Some(unit) = unit else {
            return Ok(runs);
        };
        let known =
            std::collections::BTreeSet::from_iter(runs.iter().flat_map(|run| run.units.keys()));
        if !known.contains(unit) {
            return Err(unknown_unit(self.environment(), unit, known).into());
        }
        let untouched = Status::Current.to_string();
        runs.retain(|run| {
            run.units
                .get(unit)
                .is_some_and(|one| one.result != untouched)
        });
        Ok(runs)
    }

    fn known(&self) -> Outcome<(StateSnapshot, State)> {
        let snapshot = self.snapshot()?;
        let mut state = self.store.state(&snapshot)?;
        self.store.replay(&snapshot, &mut state)?;
        Ok((snapshot, state))
    }
}

/// Returns the report of an operation that only reads, with a warning if somebody has the lease.
pub(super) fn view(snapshot: &StateSnapshot, mut diagnostics: Diagnostics) -> OperationReport {
    diagnostics.extend(match snapshot.standing() {
        LeaseStanding::Free => None,
        LeaseStanding::Live(lease) => Some(as_warning(lease.held_problem())),
        LeaseStanding::Dead(lease) => Some(as_warning(lease.dead_problem())),
    });
    let lease = snapshot.holder().cloned();
    OperationReport {
        run: lease.as_ref().map(|lease| lease.run.clone()),
        heads: snapshot.heads,
        is_view: true,
        lease,
        ..diagnostics.into()
    }
}
