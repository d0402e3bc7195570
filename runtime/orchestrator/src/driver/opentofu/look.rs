//! Plans that nobody applies: for `plan --changes`, and to find drift.

use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::plan::{DriftCheck, Expectation, RepairRisk};
use nyl_environment::state::Operation;
use nyl_environment::{ReferenceTarget, Settings};
use nyl_host::git::Result;
use nyl_yaml::Map;

use super::{PreparedModule, SavedPlan, TofuModule, TofuState, TofuTool, rotation, state};
use crate::changes::{UnitChanges, some_of};
use crate::driver::{Forecast, JobContext};

impl PreparedModule<'_, '_> {
    pub(super) fn forecast(self) -> Result<Forecast> {
        let context = self.module.context;
        let job = &context.job;
        let settings = &job.deployment.settings;
        let (changes, outputs) = match &self.plan {
            Some(plan) => (
                plan.summary(settings, context.tool_mask()),
                planned_outputs(plan, settings),
            ),
            None => (UnitChanges::default(), self.state.outputs(settings)?),
        };
        let mut forecast = Forecast {
            canonical: self.changes,
            ..changes.into()
        };
        if job.operation == Operation::Teardown {
            return Ok(forecast);
        }
        let checked = self.state.require_no_credentials(&outputs, settings);
        let outputs = match checked.and_then(|()| context.recorded_outputs(outputs, &Map::new())) {
            Ok(outputs) => outputs,
            Err(failure) => {
                forecast.failure = Some(failure.into());
                return Ok(forecast);
            }
        };
        let mut expectation = Expectation::new(job, outputs, Map::new());
        for (name, change) in self.plan.iter().flat_map(|plan| &plan.output_changes) {
            let output = ReferenceTarget::Output(name.clone());
            expectation.leave_open(&output, &change["after_unknown"]);
        }
        forecast.expectation = Some(expectation);
        Ok(forecast)
    }
}

/// Returns the declared outputs as the plan has them, with `null` for what it leaves open.
fn planned_outputs(plan: &SavedPlan, settings: &Settings) -> Map {
    let mut outputs = Map::new();
    for name in settings.outputs.keys() {
        let planned = plan.output_changes.get(name).map(|one| &one["after"]);
        outputs.insert(name.clone(), planned.cloned().unwrap_or_default());
    }
    outputs
}

/// Plans the deployed module. It has drifted if the plan has changes, or if somebody has applied other outputs.
pub(super) fn check_drift(tool: TofuTool, context: &JobContext<'_>) -> Result<DriftCheck> {
    let mut module = TofuModule::check_out(tool, context)?;
    compare(&mut module).inspect_err(|_| module.forget_init())
}

fn compare(module: &mut TofuModule<'_, '_>) -> Result<DriftCheck> {
    let context = module.context;
    let settings = &context.job.deployment.settings;
    module.require_version()?;
    module.require_whole_plan()?;
    module.require_refresh()?;
    module.init_once()?;
    let found = TofuState::pull(module)?;
    state::require_own(module, &found)?;
    rotation::hide_stored_secrets(module, &found)?;
    let recorded = context.job.receipt.as_ref().map(|one| &one.outputs);
    if SavedPlan::make(module)? {
        let plan = SavedPlan::read(module)?;
        let changes = plan.summary(settings, context.tool_mask());
        if !changes.is_empty() {
            // What the plan leaves open is missing from these, and so differs too.
            let planned = settings.recorded_outputs(planned_outputs(&plan, settings));
            let repair = if changes.destroys() {
                RepairRisk::Grave
            } else if planned.ok().as_ref() == recorded {
                RepairRisk::None
            } else {
                RepairRisk::ChangesOutputs
            };
            let summary = describe(&changes);
            return Ok(DriftCheck::Drifted { summary, repair });
        }
    }
    let outputs = context.recorded_outputs(found.outputs(settings)?, &Map::new())?;
    if recorded == Some(&outputs) {
        return Ok(DriftCheck::Clean);
    }
    Ok(DriftCheck::Drifted {
        summary: "its state has other outputs than its receipt".into(),
        repair: RepairRisk::ChangesOutputs,
    })
}

/// Returns what the repair would do, without any value.
fn describe(changes: &UnitChanges) -> String {
    let resources = changes.resources.iter();
    let parts = Vec::from_iter(resources.map(|one| format!("{} {}", one.action, one.address)));
    if parts.is_empty() {
        return "a repair would change its outputs".into();
    }
    format!("a repair would {}", some_of(parts))
}

impl TofuModule<'_, '_> {
    /// Refuses to check without a look at the resources, which would find every unit clean.
    fn require_refresh(&self) -> Result<()> {
        for variable in ["TF_CLI_ARGS", "TF_CLI_ARGS_plan"] {
            let arguments = self.context.variable(variable);
            if arguments.is_some_and(|one| one.to_string_lossy().contains("-refresh=false")) {
                let message = format!("{variable} has -refresh=false, so no drift would show");
                return Err(Diagnostic::error(codes::UNIT_TOOL, message)
                    .fix(format!("unset {variable} for this command")));
            }
        }
        Ok(())
    }
}
