//! Gathering what the planner and the drivers need. `plan`, `graph`, `reconcile` and `teardown` all start here.

use std::sync::{Arc, Mutex, PoisonError};

use nyl_compiler::World;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::plan::{Goal, OutsideFacts, PlanInput, RunPlan, RunRequest};
use nyl_environment::state::{Change, Instance, State};
use nyl_environment::{Environments, Ownership};

use super::finder::StoreOpener;
use super::source::RenderedSource;
use super::{EnvironmentSession, foreign_scopes};
use crate::driver::{Checkouts, Inspector, RunContext, Secrets, SourceResolver, UnitSource};
use crate::state::{Neighbours, StateSnapshot};

/// A request, and how to carry it out.
#[derive(Clone)]
pub struct RunOptions {
    pub request: RunRequest,
    /// The revision that a reconcile renders, or the one that stands in for lost commits in a teardown.
    pub source: Option<String>,
    /// Whether a teardown takes every unit's files from `source`, also where the unit's own commit is there.
    pub use_source: bool,
    pub concurrency: usize,
    /// The template and the parameters that the operator gave. A reconcile makes the instance if it does not exist.
    pub instance: Option<Instance>,
}

/// A plan, and the committed state that its run will be compared with.
pub(super) struct PlannedRun {
    pub committed: State,
    pub plan: Arc<RunPlan>,
}

impl RunOptions {
    pub(super) fn operation(&self) -> &'static str {
        if self.is_teardown() {
            "teardown"
        } else {
            "reconcile"
        }
    }

    pub(super) fn is_teardown(&self) -> bool {
        matches!(self.request.goal, Goal::Teardown { .. })
    }
}

impl EnvironmentSession<'_> {
    pub fn request(&self, goal: Goal) -> RunRequest {
        let mut request = RunRequest::new(self.run.clone(), self.mark.clone(), goal);
        if self.is_one_of_several {
            request.unit_prefix = format!("{}/", self.environment());
        }
        request
    }

    /// Plans a run from one look at the state. `rendered` keeps the source between attempts.
    pub(super) fn planned(
        &self,
        snapshot: &StateSnapshot,
        run: &RunOptions,
        sources: &SourceResolver,
        rendered: &mut Option<RenderedSource>,
    ) -> Outcome<PlannedRun> {
        let committed = self.store.state(snapshot)?;
        let mut state = committed.clone();
        let imported = self.store.replay(snapshot, &mut state)?;
        let instance = self.instance_for(&state, run.instance.as_ref())?;
        let instance = instance.as_ref();
        if !run.is_teardown()
            && rendered
                .as_ref()
                .is_none_or(|rendered| rendered.instance.as_ref() != instance)
        {
            *rendered = Some(self.render(sources, run.source.as_deref(), instance)?);
        }
        let names_source = run.source.is_some();
        let mut outside = OutsideFacts::default();
        let ownership = match rendered {
            Some(rendered) => {
                let units = &rendered.ownership.units;
                outside.foreign_scopes =
                    foreign_scopes(&rendered.renderer, self.environment(), units, &state);
                outside.producers = self.foreign_producers(units.values().map(Arc::as_ref));
                if let Some(instance) = instance {
                    outside.renewal = Some(Change::Renew {
                        instance: instance.clone(),
                        expires_at: self.expiry_of(instance)?,
                    });
                } else if state.environment.instance.is_some() {
                    outside.renewal = Some(Change::Declare);
                }
                if !names_source {
                    outside.newer_commit = self.newer_commit(rendered, &state)?;
                    outside.skips_commits = rendered.skips_commits(&state)?;
                }
                Arc::clone(&rendered.ownership)
            }
            None => Arc::new(Ownership {
                deletion_protection: self.is_declared_protected(instance),
                ..Ownership::default()
            }),
        };
        let mut plan = RunPlan::new(PlanInput {
            request: RunRequest {
                names_source,
                ..run.request.clone()
            },
            outside,
            state,
            imported,
            ownership,
        })?;
        if plan.has_deleting_units() || run.request.detect_drift {
            plan.readers = self.store.readers(self.clone.as_ref());
        }
        Ok(PlannedRun {
            committed,
            plan: Arc::new(plan),
        })
    }

    pub(crate) fn sources(&self, stand_in: Option<String>) -> SourceResolver {
        let project = self
            .checkout
            .as_ref()
            .map(|checkout| checkout.project().clone());
        SourceResolver::new(
            self.clone.clone(),
            project,
            self.access.setup.clone(),
            stand_in,
            self.store.location.url.clone(),
        )
    }

    pub(crate) fn shared<'r>(
        &'r self,
        sources: &'r SourceResolver,
        secrets: &'r Secrets,
    ) -> Result<RunContext<'r>, Diagnostic> {
        let environment = self.environment();
        let run = &self.run;
        let console = self.console;
        let supervisor = self.supervisor()?;
        let checkouts = Checkouts::new(self.clone.as_ref().map(|clone| clone.git_dir()));
        Ok(RunContext {
            environment,
            is_instance: self.template.is_some(),
            run,
            sources,
            secrets,
            console,
            supervisor,
            checkouts,
            neighbours: self.neighbours(),
            producers: self.producers(),
        })
    }

    fn neighbours(&self) -> Neighbours {
        let Some(checkout) = &self.checkout else {
            return Neighbours::new(|_| vec![]);
        };
        let opener = StoreOpener::of(checkout, self.author.clone());
        let own = self.environment().clone();
        let compiler = Mutex::new(checkout.compiler.clone());
        Neighbours::new(move |most_instances| {
            let compiler = compiler.lock().unwrap_or_else(PoisonError::into_inner);
            opener.all_but(&own, Environments::of(&compiler), most_instances)
        })
    }

    /// Returns what the environment was made from, unless it is declared.
    pub(crate) fn instance<'s>(&self, state: &'s State) -> Option<&'s Instance> {
        state
            .environment
            .instance
            .as_ref()
            .filter(|_| self.template.is_some())
    }

    /// Returns what answers the planner's inspections from the rendered commit.
    pub(super) fn inspector<'i>(
        &'i self,
        sources: &'i SourceResolver,
        rendered: Option<&'i RenderedSource>,
        state: &'i State,
    ) -> Inspector<'i> {
        let environment = self.environment();
        let origin = |from: &'i RenderedSource| UnitSource {
            environment,
            tree: &from.tree,
            state,
            compiler: from.renderer.compiler.clone(),
            sources,
        };
        Inspector {
            origin: rendered.map(origin),
        }
    }

    pub fn secrets(&self) -> Secrets {
        let world = self
            .checkout
            .as_ref()
            .map(|checkout| Arc::clone(&checkout.world));
        let missing = || {
            Diagnostic::error(
                codes::UNIT_ENV,
                "its secrets are the project's, and there is no project here",
            )
        };
        Secrets::new(move || world.as_ref().ok_or_else(missing)?.secrets())
    }
}
