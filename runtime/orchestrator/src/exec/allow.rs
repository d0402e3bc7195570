//! Whether the state allows an `exec`, and which spec and files its tool gets.

use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::Name;
use nyl_environment::plan::{Job, Kinds, unknown_unit};
use nyl_environment::state::{Deployment, State};
use nyl_gitops::Renderer;
use nyl_yaml::{Map, Value};
use serde_json::json;

use super::ExecRequest;
use super::snapshot::WorktreeSnapshot;
use crate::driver::{self, ExecDriver, Inspector, SourceResolver, UnitSource};
use crate::run::{EnvironmentSession, foreign_scopes};

/// A request that the state allows.
pub(super) struct AllowedExec {
    pub exec: &'static dyn ExecDriver,
    pub job: Job,
    pub deployed: Deployment,
    /// The audit record, which does not hold the arguments yet.
    pub audit: Map,
    /// With `--worktree`, the folder that holds the job's source.
    _snapshot: Option<tempfile::TempDir>,
}

impl EnvironmentSession<'_> {
    /// Checks that the unit is held, deployed and has a tool, and that its scopes are no other unit's.
    pub(super) fn allow(
        &self,
        request: &ExecRequest,
        state: &State,
        sources: &SourceResolver,
    ) -> Outcome<AllowedExec> {
        let unit = &request.unit;
        let environment = self.environment();
        let refuse = |code, message: String| Diagnostic::error(code, message);
        let kind = state
            .kind(unit)
            .ok_or_else(|| unknown_unit(environment, unit, state.units.keys()))?;
        if !state.is_held(unit) {
            let fix = format!("first run `nyl hold -e {environment} --unit {unit} --reason TEXT`");
            return Err(refuse(codes::EXEC_NOT_HELD, format!("{unit} is not held"))
                .fix(fix)
                .into());
        }
        let exec = driver::find(kind)?.exec();
        let exec = exec.ok_or_else(|| {
            refuse(
                codes::EXEC_UNSUPPORTED,
                format!("{unit} is of the kind {kind}, which has no tool"),
            )
        })?;
        let deployed = state.deployment(unit).cloned();
        let deployed = deployed
            .ok_or_else(|| refuse(codes::EXEC_NOT_DEPLOYED, format!("{unit} is not deployed")))?;
        let (mut chosen, source, folder) = if request.worktree {
            self.deployment_in_checkout(unit, kind, &deployed, state, sources)?
        } else {
            for warning in &self.warnings() {
                self.console.notice(warning);
            }
            (
                deployed.clone(),
                json!({"mode": "deployed", "commit": deployed.source.commit}),
                None,
            )
        };
        for (other, theirs) in state.units.iter().filter(|(other, _)| *other != unit) {
            let mut scopes = theirs.deployment().into_iter().flat_map(Deployment::scopes);
            if let Some(scope) = scopes.find(|scope| chosen.scopes().any(|ours| ours == *scope)) {
                return Err(refuse(
                    codes::EXEC_SCOPE_CONFLICT,
                    format!("{other} already manages {scope}"),
                )
                .into());
            }
        }
        let audit = Map::from_iter([
            (
                "specDigest".into(),
                format!("sha256:{}", Sha256::of(chosen.spec.to_string().as_bytes())).into(),
            ),
            ("changedFields".into(), chosen.differences(&deployed).into()),
            ("source".into(), source),
        ]);
        chosen.settings.timeout = request.timeout.or(chosen.settings.timeout);
        Ok(AllowedExec {
            exec,
            job: Job::by_hand(unit, kind, chosen, state.unit(unit)),
            deployed,
            audit,
            _snapshot: folder,
        })
    }

    /// Returns the unit as the checkout has it, with what to record of the snapshot, and the snapshot's folder.
    fn deployment_in_checkout(
        &self,
        name: &Name,
        kind: &str,
        deployed: &Deployment,
        state: &State,
        sources: &SourceResolver,
    ) -> Outcome<(Deployment, Value, Option<tempfile::TempDir>)> {
        let project = self.project()?.project();
        let environment = self.environment();
        let WorktreeSnapshot {
            tree,
            metadata,
            warnings,
            folder,
        } = WorktreeSnapshot::take(project, &self.author)?;
        for warning in &warnings {
            self.console.notice(warning);
        }
        let renderer = Renderer::open(
            project.at_commit(&tree.repository, tree.commit),
            self.access.setup.clone(),
        )?;
        let units = self.ownership_set(&renderer, self.instance(state))?;
        let unit = units
            .get(name)
            .filter(|unit| unit.kind == kind)
            .ok_or_else(|| {
                Diagnostic::error(
                    codes::UNIT_UNKNOWN,
                    format!("in the checkout, {environment} has no {kind} named {name}"),
                )
                .fix("without --worktree, the deployed spec is used")
            })?;
        let producers = self.foreign_producers([&**unit]);
        let spec = unit
            .resolve(|reference| match reference.foreign() {
                Some(foreign) => producers.get(&foreign)?.receipt.as_ref(),
                None => state.receipt(&reference.unit),
            })
            .map_err(Diagnostic::from)?;
        let tree = Arc::new(tree);
        let origin = UnitSource {
            environment,
            tree: &tree,
            state,
            sources,
            compiler: renderer.compiler.clone(),
        };
        let traits = Inspector {
            origin: Some(origin),
        }
        .traits(unit, &spec)?;
        let foreign = foreign_scopes(&renderer, environment, &units, state);
        for scope in traits.scopes.difference(&deployed.traits.scopes) {
            if let Some(other) = foreign.get(scope) {
                let message = format!("{other} also uses {scope}");
                return Err(Diagnostic::error(codes::EXEC_SCOPE_CONFLICT, message).into());
            }
        }
        let source = sources.adopt(tree);
        let settings = unit.settings.clone();
        Ok((
            Deployment {
                spec,
                traits,
                source,
                settings,
                ..deployed.clone()
            },
            metadata,
            Some(folder),
        ))
    }
}
