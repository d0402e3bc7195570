//! `nyl plan`. It takes no lease, and writes nothing.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::Name;
use nyl_environment::plan::{Job, Preview, PreviewWalk, RunPlan, Status, Verdict, preview};
use serde_json::json;

use super::forecast::forecast_all;
use super::inspect::view;
use super::session::as_warning;
use super::source::RenderedSource;
use super::{EnvironmentSession, OperationReport, RunOptions, pool};
use crate::changes::{UnitChanges, some_of};
use crate::driver::{self, Forecast, JobContext, RunContext, SourceResolver};
use crate::state::StateSnapshot;

impl EnvironmentSession<'_> {
    /// Returns what `run` would do. With `shows_changes`, each unit's tool says what it would change.
    pub fn plan(&self, run: &RunOptions, shows_changes: bool) -> Outcome<OperationReport> {
        let snapshot = self.snapshot()?;
        let sources = self
            .sources(run.source.clone())
            .preferring_stand_in(run.use_source);
        let mut rendered = None;
        let plan = self.planned(&snapshot, run, &sources, &mut rendered)?.plan;
        let kinds = self.inspector(&sources, rendered.as_ref(), plan.state());
        let secrets = self.secrets();
        let mut forecasts = BTreeMap::new();
        let mut preview = if shows_changes {
            let shared = self.shared(&sources, &secrets)?;
            let mut walk = PreviewWalk::new(Arc::clone(&plan), &kinds);
            let is_running = |unit: &Name| is_running(&snapshot, &plan, unit);
            forecasts = forecast_all(&mut walk, &kinds, &shared, run.concurrency, is_running);
            walk.finish()
        } else {
            preview(Arc::clone(&plan), &kinds)
        };
        self.annotate(&mut preview, &snapshot, &plan, run, rendered.as_ref());
        if let Some((rendered, origin)) = rendered.as_ref().zip(kinds.origin.as_ref()) {
            let warnings = self.uncommitted_files(rendered, origin, &run.request);
            preview.diagnostics.extend(warnings);
        }
        let not_head = rendered
            .as_ref()
            .and_then(|rendered| self.other_than_head(rendered, run));
        let is_partial = not_head.is_some();
        preview.diagnostics.extend(not_head);
        // A digest that binds a plan needs the driver in any case.
        let bound = Vec::from_iter(preview.jobs.iter().filter(|job| job.gate.binds_plan));
        if !shows_changes && !bound.is_empty() {
            let shared = self.shared(&sources, &secrets)?;
            let forecast = |job: &&Job| (job.unit.clone(), bound_changes(&shared, job));
            forecasts.extend(pool::map(&bound, run.concurrency, forecast));
        }
        if self.is_cancelled() {
            return Err(Diagnostic::error(codes::RUN_CANCELLED, "the plan was cancelled").into());
        }
        let mut changes = add_forecasts(&mut preview, forecasts);
        self.name_unplanned_consumers(&plan, &mut preview, &changes);
        for unit in &preview.held_back {
            changes.insert(unit.clone(), UnitChanges::unplanned("it is held"));
            if let Some(verdict) = preview.verdicts.get_mut(unit) {
                verdict.add_detail("it has changes that wait for `nyl resume`");
            }
        }
        let mut units = vec![];
        for (name, verdict) in preview.verdicts.iter() {
            // A unit that cannot run yet must not pass for one without changes.
            if verdict.status.exit_status() != 0 || verdict.status == Status::Running {
                let why = match verdict.status {
                    Status::Failed => "it has failed".into(),
                    status => format!("it is {status}"),
                };
                changes
                    .entry(name.clone())
                    .or_insert_with(|| UnitChanges::unplanned(why));
            }
            let uid = plan.state().deployment(name).map(|one| &one.uid);
            let digest = verdict.facts.get("digest").cloned();
            units.push((
                name.clone(),
                verdict.clone().with("uid", uid).with("digest", digest),
            ));
        }
        if shows_changes {
            // The tools have answered in no fixed order.
            let places: BTreeMap<_, _> = preview
                .graph()
                .iter()
                .map(|node| &node.unit)
                .zip(0..)
                .collect();
            units.sort_by_key(|(name, _)| places.get(name).copied());
        }
        Ok(OperationReport {
            units: units.into_iter().collect(),
            waves: Some(preview.waves().to_vec()),
            outlooks: preview.outlooks,
            changes: shows_changes.then_some(changes),
            is_partial,
            ..view(&snapshot, preview.diagnostics)
        })
    }

    /// Warns if the Environment has chosen another commit than the checkout's, which is what a reviewer has in mind.
    fn other_than_head(&self, rendered: &RenderedSource, run: &RunOptions) -> Option<Diagnostic> {
        let head = self.clone.as_ref()?.resolve("HEAD")?;
        let planned = rendered.tree.commit;
        (run.source.is_none() && head != planned).then(|| {
            let [planned, head] = [planned, head].map(|commit| commit.to_string());
            let message = format!(
                "this plan is of commit {planned:.12} from `source.revision`, and not of HEAD ({head:.12})"
            );
            Diagnostic::warning(codes::SOURCE_NOT_HEAD, message)
        })
    }

    /// Says who else reads each unit whose outputs change: units that were not selected, and other environments.
    fn name_unplanned_consumers(
        &self,
        plan: &RunPlan,
        preview: &mut Preview,
        changes: &BTreeMap<Name, UnitChanges>,
    ) {
        let readers = LazyCell::new(|| self.store.readers(self.clone.as_ref()));
        let planned =
            BTreeSet::from_iter(preview.verdicts.iter().map(|(unit, _)| unit.to_string()));
        for (unit, changes) in changes {
            if changes.outputs.is_empty() || plan.state().deployment(unit).is_none() {
                continue;
            }
            let mut consumers = plan.consumers_of(unit, &readers);
            consumers.retain(|consumer| !planned.contains(consumer));
            if let Some(verdict) = preview
                .verdicts
                .get_mut(unit)
                .filter(|_| !consumers.is_empty())
            {
                verdict.add_detail(&format!("its outputs change for {}", some_of(consumers)));
            }
        }
    }

    /// Plans a run and walks it without starting any tool.
    pub(super) fn foresee(
        &self,
        snapshot: &StateSnapshot,
        run: &RunOptions,
        sources: &SourceResolver,
    ) -> Outcome<(Arc<RunPlan>, Preview)> {
        let mut rendered = None;
        let plan = self.planned(snapshot, run, sources, &mut rendered)?.plan;
        let mut preview = preview(
            Arc::clone(&plan),
            &self.inspector(sources, rendered.as_ref(), plan.state()),
        );
        self.annotate(&mut preview, snapshot, &plan, run, rendered.as_ref());
        Ok((plan, preview))
    }

    /// Adds what the planner does not know: which units are running, and what is wrong with the source.
    fn annotate(
        &self,
        preview: &mut Preview,
        snapshot: &StateSnapshot,
        plan: &RunPlan,
        run: &RunOptions,
        rendered: Option<&RenderedSource>,
    ) {
        // What is in flight is on record as uncertain, which it is only if its run is dead.
        let state = plan.state();
        let running = snapshot.live_lease().map(|lease| &*lease.run);
        for (unit, record) in &state.units {
            if run.request.selects(unit) && is_running(snapshot, plan, unit) {
                let condition = state.condition_problem(unit);
                preview
                    .diagnostics
                    .retain(|found| Some(found) != condition.as_ref());
                preview.jobs.retain(|job| job.unit != *unit);
                preview
                    .verdicts
                    .set(unit, Verdict::of_record(record, running));
            }
        }
        let of_source = match rendered {
            Some(rendered) => {
                let unprotected = rendered.unprotected.clone().map(as_warning);
                rendered
                    .warnings
                    .iter()
                    .cloned()
                    .chain(unprotected)
                    .collect()
            }
            None => self.warnings(),
        };
        let found = std::mem::replace(&mut preview.diagnostics, of_source);
        preview.diagnostics.extend(plan.refusal().map(as_warning));
        for problem in found {
            // What an earlier run left is a finding of the plan, not a failure of it.
            let on_record = [
                codes::UNIT_FAILED,
                codes::UNIT_UNCERTAIN,
                codes::NATIVE_STATE_UNSAVED,
            ]
            .contains(&problem.code);
            preview.diagnostics.push(if on_record {
                as_warning(problem)
            } else {
                problem
            });
        }
    }
}

fn is_running(snapshot: &StateSnapshot, plan: &RunPlan, unit: &Name) -> bool {
    let lease = snapshot.live_lease();
    lease.is_some_and(|lease| plan.state().is_in_flight(unit, &lease.run))
}

/// Has the driver prepare a job whose digest binds a plan.
fn bound_changes(shared: &RunContext<'_>, job: &Job) -> Forecast {
    let prepare =
        |context: &JobContext<'_>| Ok(driver::find(&job.kind)?.prepare(context)?.changes());
    let mut forecast = Forecast::from(UnitChanges::default());
    match JobContext::looking(shared, job.clone(), prepare) {
        Ok(changes) => forecast.canonical = changes,
        Err(problem) => forecast.failure = Some(problem),
    }
    forecast
}

/// Gives each job's verdict its digest, and fails the units whose forecast has. Returns what each unit would change.
fn add_forecasts(
    preview: &mut Preview,
    forecasts: BTreeMap<Name, Forecast>,
) -> BTreeMap<Name, UnitChanges> {
    for job in &preview.jobs {
        let forecast = forecasts.get(&job.unit);
        let verdict = preview.verdicts.get_mut(&job.unit);
        let Some(verdict) = verdict.filter(|_| forecast.is_none_or(|one| one.failure.is_none()))
        else {
            continue;
        };
        let canonical = forecast.and_then(|one| one.canonical.as_ref());
        verdict
            .facts
            .insert("digest".into(), json!(job.digest(canonical)));
        if let Some(canonical) = canonical.filter(|_| job.gate.binds_plan) {
            verdict.facts.insert("changes".into(), canonical.clone());
        }
    }
    let mut changes = BTreeMap::new();
    for (unit, forecast) in forecasts {
        if let Some((mut problem, verdict)) = forecast.failure.zip(preview.verdicts.get_mut(&unit))
        {
            verdict.status = Status::Failed;
            verdict.detail.clone_from(&problem.message);
            problem.message = format!("{unit}: {}", problem.message);
            preview.diagnostics.push(problem);
        }
        changes.insert(unit, forecast.changes);
    }
    changes
}
