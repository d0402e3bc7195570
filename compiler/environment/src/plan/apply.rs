//! Whether a unit of the ownership set runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, codes};
use petgraph::graph::NodeIndex;

use super::queries::{NoKey, execution_key, is_current, next_deployment, traits_of};
use super::schedule::Decision;
use super::{ApprovalGate, Inspection, Job, Kinds, Schedule, Status, Task, Verdict};
use crate::state::{
    Change, Deployment, Disposal, Operation, Phase, ReceiptRead, Record, Trouble, UnitTraits,
};
use crate::unit::SpecProblem;
use crate::{Name, Unit};

impl Schedule {
    pub(super) fn decide_apply(
        &mut self,
        step: NodeIndex,
        name: &Name,
    ) -> Result<Decision, Inspection> {
        if !self.request().selects(name) {
            return self.decide_unselected(step, name);
        }
        let unit = Arc::clone(&self.plan.input.ownership.units[name]);
        match self.state().unit(name) {
            Some(record) if record.desired.hold.is_some() && self.request().reapply => {
                let verdict = Verdict {
                    status: Status::Blocked,
                    ..Verdict::of_record(record, None)
                };
                return Ok(Decision::Stop(Some(verdict)));
            }
            Some(record) if record.desired.hold.is_some() => {
                let decision = Self::decide_held(record, Operation::Apply);
                // If the unit has a verdict, its teardown step has spoken for it already.
                return Ok(match (decision, self.verdicts.get(name)) {
                    (Decision::Pass(_), Some(_)) => Decision::Pass(None),
                    (_, Some(_)) => Decision::Stop(None),
                    (decision, None) => decision,
                });
            }
            Some(record) if record.is_deleting() => {
                return Ok(match self.update_for_teardown(&unit, record)? {
                    Some(job) => Decision::Do(Task::Run(job)),
                    None => Decision::Stop(None),
                });
            }
            _ if self.needs_recovery(name) => {
                return Ok(Decision::Stop(self.explain_condition(name)));
            }
            _ => {}
        }
        let blockers = self.blockers(step);
        if !blockers.is_empty() {
            let verdict = Verdict::waits_for(&unit.kind, Status::Blocked, &blockers);
            return Ok(Decision::Stop(Some(verdict)));
        }
        if let Some(verdict) = self.wait_for_producers(&unit, false) {
            return Ok(Decision::Stop(Some(verdict)));
        }
        match self.next_deployment(name)? {
            Ok(deployment) => Ok(self.decide_resolved(&unit, deployment)),
            Err(SpecProblem::Unresolved(_)) if self.reads_assumed(&unit) => {
                self.decide_without_outputs(&unit)
            }
            Err(problem) => {
                let verdict = self.fail(name, &unit.kind, problem.into());
                Ok(Decision::Stop(Some(verdict)))
            }
        }
    }

    /// A unit that was not asked for neither runs nor shows in the report, but it must be current for others to run.
    fn decide_unselected(&self, step: NodeIndex, name: &Name) -> Result<Decision, Inspection> {
        let readable = match self.state().unit(name) {
            Some(record) if record.desired.hold.is_some() => Self::is_readable(record),
            _ => {
                self.blockers(step).is_empty()
                    && self.next_deployment(name)?.is_ok()
                    && self.is_current(name)
            }
        };
        Ok(if readable {
            Decision::Pass(None)
        } else {
            Decision::Stop(None)
        })
    }

    /// Decides a unit whose producers have passed and whose execution key is known.
    fn decide_resolved(&mut self, unit: &Unit, deployment: Arc<Deployment>) -> Decision {
        let name = &unit.name;
        let rests =
            self.is_current(name) && !self.request().adopt.contains(name) && !self.repairs(name);
        if rests && let Some(check) = self.due_check(name) {
            return Decision::Do(Task::Check(check));
        }
        self.warn_if_unready(name, &deployment.traits);
        if rests {
            self.refresh_record(name, &deployment.traits);
            let status = if self.reads_assumed(unit) {
                Status::MayUpdate
            } else {
                Status::Current
            };
            return Decision::Pass(Some(self.verdict_at_rest(name, &unit.kind, status)));
        }
        if let Some(verdict) = self.wait_for_producers(unit, true) {
            return Decision::Stop(Some(verdict));
        }
        let allowed = self
            .check_circle(name, &deployment)
            .and_then(|()| self.check_former_scopes(name, &deployment))
            .and_then(|()| self.claim_scopes(name, &deployment));
        match allowed {
            Ok(()) => {
                self.warn_if_drift_is_undone(name);
                Decision::Do(Task::Run(self.apply_job(unit, deployment)))
            }
            Err(problem) => Decision::Stop(Some(Verdict {
                status: Status::Blocked,
                ..self.fail(name, &unit.kind, problem)
            })),
        }
    }

    /// Brings the record of a current unit up to date. A later nyl may know more about its teardown than the one that ran it.
    fn refresh_record(&mut self, name: &Name, traits: &UnitTraits) {
        let Some(record) = self.state().units.get(name).cloned() else {
            return;
        };
        if let Some(change) = record.clearing_failure(name) {
            self.record(change);
        }
        if record
            .deployment()
            .is_some_and(|old| old.traits.unready != traits.unready)
        {
            self.record(Change::SetReadiness {
                unit: name.clone(),
                unready: traits.unready.clone(),
            });
        }
    }

    /// Decides, in a preview, a unit that reads outputs which its producers have yet to make.
    fn decide_without_outputs(&mut self, unit: &Unit) -> Result<Decision, Inspection> {
        // Whether a teardown would be complete seldom depends on the outputs, and is best known before anything exists.
        let sample = Arc::new(unit.sample(&self.plan.input.ownership.units));
        let guess = traits_of(&self.database.db, self.database.unit(&unit.name), &sample)?;
        let guess = guess.clone().unwrap_or_default();
        self.warn_if_unready(&unit.name, &guess);
        let status = match self.state().deployment(&unit.name) {
            Some(_) => Status::Update,
            None => Status::Create,
        };
        Ok(Decision::Pass(Some(Verdict::new(&unit.kind, status, ""))))
    }

    fn reads_assumed(&self, unit: &Unit) -> bool {
        !self.unknown_references(unit).is_empty()
    }

    /// Returns the one update that a unit gets after its teardown was asked for: the one that makes the teardown more
    /// complete, as long as that has not begun. Its producers are still there, since they wait for it.
    fn update_for_teardown(&self, unit: &Unit, record: &Record) -> Result<Option<Job>, Inspection> {
        let (Some(old), Some(request)) = (record.deployment(), &record.desired.teardown_request)
        else {
            return Ok(None);
        };
        let condition = record.observed.condition.as_ref();
        let has_begun = record.observed.wait.is_some()
            || condition.is_some_and(|condition| condition.operation == Operation::Teardown)
            || record.observed.tool_state.unsaved.is_some();
        let may_update = request.disposal == Disposal::Destroy
            && !has_begun
            && old.traits.converges
            && unit.kind == record.desired.kind
            && unit
                .dependencies
                .iter()
                .all(|dependency| old.cited().any(|cited| cited == dependency))
            && unit.foreign.keys().eq(old.foreign.keys());
        let unready = old.unready().len();
        if !may_update || unready == 0 {
            return Ok(None);
        }
        let Ok(new) = self.next_deployment(&unit.name)? else {
            return Ok(None);
        };
        let helps = new.traits.unready.len() < unready && new.traits.scopes == old.traits.scopes;
        Ok(helps.then(|| self.apply_job(unit, new)))
    }

    fn warn_if_unready(&mut self, name: &Name, traits: &UnitTraits) {
        for reason in &traits.unready {
            let message = format!("a teardown of {name} could leave resources behind: {reason}");
            self.diagnostics
                .push(Diagnostic::warning(codes::TEARDOWN_INCOMPLETE, message));
        }
    }

    pub(super) fn decide_held(record: &Record, operation: Operation) -> Decision {
        let verdict = Some(Verdict::of_record(record, None));
        if operation == Operation::Apply && Self::is_readable(record) {
            Decision::Pass(verdict)
        } else {
            Decision::Stop(verdict)
        }
    }

    /// Returns whether a hold is all that keeps a deployed unit from running.
    pub(super) fn is_held_back(&self, name: &Name) -> Result<bool, Inspection> {
        let state = self.state();
        if !(self.request().selects(name)
            && state.is_held(name)
            && state.deployment(name).is_some())
        {
            return Ok(false);
        }
        let Some(unit) = self.plan.input.ownership.units.get(name) else {
            return Ok(true);
        };
        Ok(self.reads_assumed(unit)
            || self.next_deployment(name)?.is_err()
            || !self.is_current(name))
    }

    fn is_readable(held: &Record) -> bool {
        held.observed.receipt.is_some() && held.phase() != Some(Phase::Deleting)
    }

    /// Returns what the unit would start with or why it cannot, unless that takes an inspection first.
    fn next_deployment(
        &self,
        name: &Name,
    ) -> Result<Result<Arc<Deployment>, SpecProblem>, Inspection> {
        match next_deployment(&self.database.db, self.database.unit(name)).clone() {
            Ok(deployment) => Ok(Ok(deployment)),
            Err(NoKey::Problem(problem)) => Ok(Err(problem)),
            Err(NoKey::Uninspected(wanted)) => Err(wanted),
        }
    }

    fn is_current(&self, name: &Name) -> bool {
        is_current(&self.database.db, self.database.unit(name))
    }

    /// Returns whether the unit waits for `recover`. No edit answers that, since it says nothing of what was half done.
    fn needs_recovery(&self, name: &Name) -> bool {
        self.state().unit(name).is_some_and(|record| {
            let converges = record.deployment().is_none_or(|old| old.traits.converges);
            record.observed.tool_state.unsaved.is_some()
                || (record.observed.condition.is_some() && !converges)
        })
    }

    /// Refuses an update that would close a circle on record. A held unit keeps its old dependencies, so the source can
    /// be free of circles while the record would not be.
    fn check_circle(&self, name: &Name, new: &Deployment) -> Result<(), Diagnostic> {
        let old: BTreeSet<_> = self
            .state()
            .deployment(name)
            .into_iter()
            .flat_map(Deployment::cited)
            .collect();
        let is_cited = self.graph.consumers.contains_key(name);
        let mut open: Vec<_> = new
            .dependencies
            .iter()
            .filter(|added| is_cited && !old.contains(added))
            .collect();
        let mut seen = BTreeSet::new();
        while let Some(unit) = open.pop() {
            let cited: Vec<_> = match self.plan.input.ownership.units.get(unit) {
                Some(updated) if self.assumed.contains(unit) => {
                    updated.dependencies.iter().collect()
                }
                _ => self
                    .state()
                    .deployment(unit)
                    .into_iter()
                    .flat_map(Deployment::cited)
                    .collect(),
            };
            for cited in cited {
                if cited == name {
                    let message = format!(
                        "it would depend on {unit}, whose deployed spec still depends on it"
                    );
                    return Err(Diagnostic::error(codes::UNIT_CYCLE, message)
                        .fix("resume and reconcile the held units first"));
                }
                open.extend(seen.insert(cited).then_some(cited));
            }
        }
        Ok(())
    }

    /// Refuses a backend that `nyl exec` has moved the unit's state away from.
    fn check_former_scopes(&self, name: &Name, new: &Deployment) -> Result<(), Diagnostic> {
        let Some(record) = self.state().unit(name) else {
            return Ok(());
        };
        let mut stale = record
            .observed
            .tool_state
            .former_scopes
            .intersection(&new.traits.scopes);
        match (
            stale.next(),
            record
                .deployment()
                .and_then(|old| old.traits.scopes.first()),
        ) {
            (Some(old), Some(now)) if !self.request().adopt.contains(name) => {
                let message =
                    format!("the source names {old}, but `nyl exec` has moved that to {now}");
                Err(Diagnostic::error(codes::NATIVE_STATE_MOVED, message))
            }
            _ => Ok(()),
        }
    }

    fn claim_scopes(&mut self, name: &Name, new: &Deployment) -> Result<(), Diagnostic> {
        for scope in &new.traits.scopes {
            // Whichever environment has the scope on record keeps it, and only the newcomer is refused.
            if let Some(other) = self.plan.input.outside.foreign_scopes.get(scope)
                && !self.scope_owners.is_owned(scope)
            {
                let problem = Diagnostic::error(
                    codes::UNIT_SCOPE_CONFLICT,
                    format!("{other} also uses {scope}"),
                );
                return Err(problem.fix("put `{{ environment.name }}` into the backend's key"));
            }
            self.scope_owners.claim(scope, name)?;
        }
        Ok(())
    }

    fn apply_job(&self, unit: &Unit, deployment: Arc<Deployment>) -> Job {
        let observed = self.state().unit(&unit.name).map(|record| &record.observed);
        let read = unit.dependencies.iter().filter_map(|dependency| {
            let receipt = self.state().receipt(dependency)?;
            Some((dependency.clone(), ReceiptRead::of(receipt)))
        });
        let repaired = observed.is_some_and(|observed| observed.repair.is_some());
        let mut gate = ApprovalGate::new(
            &deployment,
            repaired,
            self.first_keys.get(&unit.name) == Some(&deployment.key),
        );
        gate.required |= self.repair_needs_approval(&unit.name, deployment.traits.converges);
        Job {
            adopts: self.request().adopt.contains(&unit.name),
            repairs: self.repairs(&unit.name),
            released_uid: self.state().environment.released.get(&unit.name).cloned(),
            gate,
            read: read.collect(),
            read_elsewhere: self.read_elsewhere(unit),
            recovers: observed
                .and_then(|o| o.condition.as_ref())
                .is_some_and(|c| c.state == Trouble::Uncertain),
            ..Job::new(
                &unit.name,
                &unit.kind,
                Operation::Apply,
                deployment,
                self.state().unit(&unit.name),
            )
        }
    }

    pub(super) fn note_keys_of_approved_units(&mut self, kinds: &dyn Kinds) {
        let plan = Arc::clone(&self.plan);
        for name in plan.input.request.approvals.units.keys() {
            if !plan.input.ownership.units.contains_key(name) {
                continue;
            }
            let unit = self.database.unit(name);
            if let Err(NoKey::Uninspected(wanted)) = execution_key(&self.database.db, unit).clone()
            {
                self.database.set_inspected(&wanted, wanted.answer(kinds));
            }
            if let Ok(key) = execution_key(&self.database.db, unit) {
                self.first_keys.insert(name.clone(), key.clone());
            }
        }
    }
}
