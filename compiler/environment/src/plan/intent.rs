//! What a request means for the state: the changes that it makes at once, and how each deleting unit is to go.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_compiler::project::control::PUBLICATION;
use nyl_diagnostic::{Diagnostic, Diagnostics, codes, suggestion};

use super::source::{follow_source, record_declarations};
use super::withdraw::renew;
use super::{ForeignProducer, ForeignReaders, Goal, Imported, RunRequest, Status};
use crate::kinds::keeps_tool_state;
use crate::state::{Change, Deployment, Disposal, Mark, Phase, Record, State, TeardownRequest};
use crate::{ForeignUnit, Name, Ownership};

const DEFAULT_HOLD_REASON: &str = "teardown requested; automatic recreation is suspended";

/// All that a plan depends on.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanInput {
    pub request: RunRequest,
    /// The committed state, with the checkpoints of dead runs imported.
    pub state: State,
    pub imported: Imported,
    /// The declared units. There are none for a teardown, which renders no source.
    pub ownership: Arc<Ownership>,
    pub outside: OutsideFacts,
}

/// What a reconcile has to know from beyond its own environment and commit.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutsideFacts {
    /// A deployed commit that descends from the source commit.
    pub newer_commit: Option<String>,
    /// Whether there may be commits between the deployed one and the source commit. A job for one of them may still come,
    /// so the source commit goes on record even if it changes nothing.
    pub skips_commits: bool,
    /// The scopes that the source gives to units of other environments, each with that unit in words.
    pub foreign_scopes: BTreeMap<String, String>,
    /// For an instance, the [`Change::Renew`] that a reconcile makes, and for a former one [`Change::Declare`].
    pub renewal: Option<Change>,
    /// The units of other environments that the declared units depend on.
    pub producers: BTreeMap<ForeignUnit, ForeignProducer>,
}

/// A request that was found valid, with the changes that it makes at once. It does not change during its run.
#[derive(Clone, Debug)]
pub struct RunPlan {
    pub(super) input: PlanInput,
    /// Teardown requests, holds and moves between phases. None of them has an effect outside the state.
    pub(super) changes: Vec<Change>,
    /// The state with those changes, which is what the first step meets.
    pub(super) first_state: State,
    /// The old name of each unit that this run renames.
    pub(super) renamed: BTreeMap<Name, Name>,
    /// For each unit that a released `Retain` unit uses, directly or not, one such unit.
    pub(super) retained_users: BTreeMap<Name, Name>,
    /// What other environments read, as far as that is known before the run has the lease.
    pub readers: ForeignReaders,
}

/// Returns the error for a unit that the operator named and the environment does not have.
pub fn unknown_unit<'n>(
    environment: &Name,
    unit: &Name,
    known: impl IntoIterator<Item = &'n Name>,
) -> Diagnostic {
    let known: Vec<_> = known.into_iter().map(Name::as_str).collect();
    let error = Diagnostic::error(
        codes::UNIT_UNKNOWN,
        format!("the environment {environment} has no unit `{unit}`"),
    );
    if known.is_empty() {
        error
    } else {
        error.fix(suggestion(unit.as_str(), known))
    }
}

/// Refuses a request that names a unit which neither the source nor the state has.
fn check_names(input: &PlanInput) -> Result<(), Diagnostics> {
    let PlanInput {
        request,
        state,
        imported,
        ownership,
        ..
    } = input;
    let mut named: Vec<_> = request
        .units
        .iter()
        .flatten()
        .chain(&request.adopt)
        .collect();
    // An approval outlives its unit when an unfinished teardown is run again, so a teardown's are not checked.
    if matches!(request.goal, Goal::Reconcile { .. }) {
        named.extend(request.approvals.units.keys());
    }
    let mut errors = vec![];
    for unit in named {
        // Repeating a teardown that died after its last checkpoint is no mistake.
        let status = imported.verdicts.get(unit).map(|verdict| verdict.status);
        let just_gone = matches!(status, Some(Status::Removed | Status::Released));
        if just_gone || state.units.contains_key(unit) || ownership.units.contains_key(unit) {
            continue;
        }
        let only_declared = ownership
            .units
            .keys()
            .filter(|unit| state.unit(unit).is_none());
        let known = state.units.keys().chain(only_declared);
        errors.push(unknown_unit(&state.environment.name, unit, known));
    }
    for unit in &request.adopt {
        let declared = ownership.units.get(unit).map(|unit| unit.kind.as_str());
        if let Some(kind) = declared
            .or(state.kind(unit))
            .filter(|kind| !keeps_tool_state(kind) && *kind != PUBLICATION)
        {
            let message = format!("{unit} is a {kind}, which has nothing to adopt");
            errors.push(
                Diagnostic::error(codes::FIELD_INVALID, message).fix("leave it out of --adopt"),
            );
        }
    }
    if errors.is_empty() {
        Ok(())
    } else {
        Err(errors)
    }
}

/// Returns the changes that put a teardown of the selected units on record, with the holds that are to follow it.
fn request_teardown(
    input: &PlanInput,
    hold: bool,
    confirm_removed: bool,
) -> Result<Vec<Change>, Diagnostics> {
    let PlanInput { request, state, .. } = input;
    let all = request.units.is_none();
    let owned = &state.environment.owned;
    let holds_all = all && !request.ends_instance;
    let reason = request
        .mark
        .reason
        .clone()
        .or_else(|| Some(DEFAULT_HOLD_REASON.into()));
    let hold_mark = Mark {
        reason,
        ..request.mark.clone()
    };
    let mut changes = if confirm_removed {
        confirmations(input)?
    } else {
        vec![]
    };
    if request.ends_instance && state.environment.ending.is_none() {
        let mark = request.mark.clone();
        changes.push(Change::End { mark });
    }
    for (unit, record) in state.units.iter().filter(|(unit, _)| request.selects(unit)) {
        let Some(deployment) = record.deployment() else {
            changes.extend(record.clearing_failure(unit));
            continue;
        };
        let spared = !deployment.traits.tears_down || (all && deployment.settings.retains());
        let disposal = if spared {
            Disposal::Release
        } else {
            Disposal::Destroy
        };
        let wanted = TeardownRequest {
            disposal,
            unnamed: all,
            mark: request.mark.clone(),
        };
        // Asking again changes nothing, and a teardown is not given up between its phases.
        let earlier = record.desired.teardown_request.clone().filter(|earlier| {
            (earlier.disposal == disposal && (all || !earlier.unnamed))
                || record.observed.wait.is_some()
        });
        let wanted_hold =
            (hold || (holds_all && owned.contains_key(unit))).then(|| hold_mark.clone());
        changes.push(Change::RequestTeardown {
            unit: unit.clone(),
            request: earlier.unwrap_or(wanted),
            hold_after: record.desired.hold_after_teardown.clone().or(wanted_hold),
            hold_if_unfinished: hold,
        });
        if record.desired.hold.is_none() {
            changes.push(Change::Enter {
                unit: unit.clone(),
                phase: Phase::Deleting,
            });
        }
    }
    // A unit that the source has and the state does not is held at once, or the next reconcile would create it.
    for unit in owned.keys() {
        let is_absent = state.deployment(unit).is_none() && !state.is_held(unit);
        if (holds_all || (hold && request.selects(unit))) && is_absent {
            changes.push(Change::Hold {
                unit: unit.clone(),
                mark: hold_mark.clone(),
            });
        }
    }
    Ok(changes)
}

/// Ends the waits that are on record now, and so never one that this run begins.
fn confirmations(PlanInput { request, state, .. }: &PlanInput) -> Result<Vec<Change>, Diagnostics> {
    let reject = |message: String| Diagnostic::error(codes::CONFIRMATION_REJECTED, message);
    let has_wait = |unit: &Name| {
        state
            .unit(unit)
            .is_some_and(|record| record.observed.wait.is_some())
    };
    let strays = request
        .units
        .iter()
        .flatten()
        .filter(|unit| !has_wait(unit));
    let mut errors: Diagnostics = strays
        .map(|unit| reject(format!("no teardown waits on {unit}")))
        .collect();
    if request.units.is_none() && !state.units.keys().any(has_wait) {
        errors.push(reject(format!(
            "no teardown waits in {}",
            state.environment.name
        )));
    }
    let how = format!("confirmed {}", request.mark.describe());
    let waiting = state
        .units
        .iter()
        .filter(|(unit, record)| request.selects(unit) && record.is_waiting());
    let changes = waiting
        .map(|(unit, _)| Change::EndWait {
            unit: unit.clone(),
            how: how.clone(),
        })
        .collect();
    if errors.is_empty() {
        Ok(changes)
    } else {
        Err(errors)
    }
}

impl PlanInput {
    /// Returns the change that records a reconcile's source commit, unless `state` has it.
    pub(super) fn deploying(&self, state: &State) -> Option<Change> {
        let commit = &self.ownership.source.commit;
        let is_new = state.environment.source_commit.as_ref() != Some(commit);
        let reconciles = matches!(self.request.goal, Goal::Reconcile { .. });
        (reconciles && is_new).then(|| Change::Deploy {
            commit: commit.clone(),
        })
    }
}

impl RunPlan {
    pub fn new(mut input: PlanInput) -> Result<Self, Diagnostics> {
        let mut changes = match &input.outside.renewal {
            Some(renewal) => renew(&mut input.state, renewal),
            None => vec![],
        };
        changes.extend(record_declarations(&mut input.state, &input.ownership)?);
        check_names(&input)?;
        let mut requested = match input.request.goal {
            Goal::Reconcile { .. } => follow_source(&input),
            Goal::Teardown {
                hold,
                confirm_removed,
            } => request_teardown(&input, hold, confirm_removed)?,
        };
        let changes_state = !(changes.is_empty() && requested.is_empty());
        if changes_state || input.request.names_source || input.outside.skips_commits {
            requested.extend(input.deploying(&input.state));
        }
        let mut first_state = input.state.clone();
        for change in &requested {
            first_state.apply(change);
        }
        let mut renamed = BTreeMap::new();
        for change in &changes {
            if let Change::Rename { from, to } = change {
                renamed.insert(to.clone(), from.clone());
            }
        }
        changes.extend(requested);
        let mut plan = Self {
            input,
            changes,
            first_state,
            renamed,
            retained_users: BTreeMap::new(),
            readers: ForeignReaders::default(),
        };
        plan.retained_users = plan.find_retained_users();
        Ok(plan)
    }

    fn find_retained_users(&self) -> BTreeMap<Name, Name> {
        let mut users = BTreeMap::new();
        for (retained, record) in &self.first_state.units {
            let retains = record
                .deployment()
                .is_some_and(|one| one.settings.retains());
            if !(retains
                && record.is_deleting()
                && self.disposal(record) == Some(Disposal::Release))
            {
                continue;
            }
            let mut open = vec![retained];
            while let Some(user) = open.pop() {
                for used in self
                    .first_state
                    .deployment(user)
                    .into_iter()
                    .flat_map(Deployment::cited)
                {
                    if !users.contains_key(used) {
                        users.insert(used.clone(), retained.clone());
                        open.push(used);
                    }
                }
            }
        }
        users
    }

    /// Returns whether a unit may leave the state in this run.
    pub fn has_deleting_units(&self) -> bool {
        self.first_state
            .units
            .values()
            .any(|record| record.is_deleting())
    }

    /// Returns the units that this run is asked to destroy, each with its kind.
    pub fn to_destroy(&self) -> impl Iterator<Item = (&Name, &str, &Deployment)> {
        let doomed = self.first_state.units.iter().filter(|(unit, record)| {
            self.input.request.selects(unit)
                && record.is_deleting()
                && record.desired.hold.is_none()
                && self.disposal(record) == Some(Disposal::Destroy)
        });
        doomed.filter_map(|(unit, record)| {
            Some((unit, record.desired.kind.as_str(), record.deployment()?))
        })
    }

    /// Returns the state before the request, under the names and policies that the source gives.
    pub fn state(&self) -> &State {
        &self.input.state
    }

    /// Returns what was taken over from dead runs.
    pub fn imported(&self) -> &Imported {
        &self.input.imported
    }

    /// Returns how a deleting unit goes, or `None` while nobody has asked for that.
    pub(super) fn disposal(&self, record: &Record) -> Option<Disposal> {
        let deployment = record.deployment()?;
        let allowed = self.input.request.goal
            == Goal::Reconcile {
                allow_teardown: true,
            };
        match &record.desired.teardown_request {
            Some(request)
                if request.unnamed
                    && deployment.settings.retains()
                    && record.observed.wait.is_none() =>
            {
                Some(Disposal::Release)
            }
            Some(request) => Some(request.disposal),
            None if deployment.settings.retains() => allowed.then_some(Disposal::Release),
            None if deployment.traits.tears_down => allowed.then_some(Disposal::Destroy),
            None => Some(Disposal::Release),
        }
    }

    /// Returns whether the unit goes only because it left the source, so that the units which stay must stop using it
    /// first.
    pub(super) fn waits_for_consumers(&self, unit: &Name, record: &Record) -> bool {
        let PlanInput {
            request, ownership, ..
        } = &self.input;
        record.phase() == Some(Phase::Deleting)
            && record.desired.teardown_request.is_none()
            && self.disposal(record).is_some()
            && !ownership.units.contains_key(unit)
            && !request.allow_dependents
    }
}
