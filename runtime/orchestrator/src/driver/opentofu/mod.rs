//! OpenTofu and Terraform, which differ in little but their names: save a plan, and apply that very plan.

mod backend;
mod by_hand;
mod coverage;
mod init_inputs;
mod init_record;
mod interface;
mod lock_file;
mod look;
mod module;
mod plan;
mod plugins;
mod rescue;
mod rotation;
mod sensitive;
mod spec;
mod state;
mod summary;

use backend::Backend;
use module::TofuModule;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::plan::{DriftCheck, Job};
use nyl_environment::state::{Deployment, Operation, SourceCommit, StateBinding, UnitTraits};
use nyl_environment::{Unit, Units};
use nyl_gitops::Project;
use nyl_host::git::Result;
use nyl_yaml::{Map, Value};
use plan::SavedPlan;
use serde_json::json;
use spec::TofuSpec;
use state::TofuState;

use super::{
    Driver, ExecDriver, Forecast, JobContext, JobFailure, JobSuccess, PreparedJob, RunContext,
    SourceResolver, UnitSource, paths_within, recorded,
};
use crate::driver::tree::digest_of_files;

/// The driver of the kinds `OpenTofu` and `Terraform`.
#[derive(Clone, Copy, PartialEq)]
pub enum TofuTool {
    OpenTofu,
    Terraform,
}

impl TofuTool {
    fn program(self) -> &'static str {
        match self {
            Self::OpenTofu => "tofu",
            Self::Terraform => "terraform",
        }
    }
}

impl Driver for TofuTool {
    fn kind(&self) -> &'static str {
        match self {
            Self::OpenTofu => "OpenTofu",
            Self::Terraform => "Terraform",
        }
    }

    fn describe(&self, unit: &Unit, spec: &Value) -> Outcome<UnitTraits> {
        let invalid =
            |(path, rule)| Diagnostic::error(codes::FIELD_INVALID, rule).at(unit.span(path));
        unit.decode::<TofuSpec>(spec)?.check().map_err(invalid)?;
        Ok(UnitTraits {
            tears_down: true,
            converges: true,
            plans: true,
            ..UnitTraits::default()
        })
    }

    fn inspect(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        traits: &mut UnitTraits,
    ) -> Outcome<()> {
        let spec: TofuSpec = unit.decode(spec)?;
        let at = |path: &'static str| move |problem: Diagnostic| problem.at(unit.span(path));
        let pin = spec
            .source
            .pin(&origin.compiler)
            .map_err(|all| all.into_iter().map(at("spec.source")).collect::<Vec<_>>())?;
        let pinned = pin
            .as_ref()
            .map(|pin| origin.sources.pinned(pin))
            .transpose()
            .map_err(at("spec.source"))?;
        let tree = pinned.as_deref().unwrap_or(origin.tree);
        let folder = tree
            .input_folder(&spec.source.path)
            .map_err(at("spec.source.path"))?;
        let covered = spec.covered(tree, &folder).map_err(at("spec.files"))?;
        let var_files = spec
            .var_files
            .iter()
            .map(|file| origin.tree.input_file(file));
        let var_files = var_files
            .collect::<Result<Vec<_>>>()
            .map_err(at("spec.varFiles"))?;
        let backend = Backend::of(*self, tree, &folder, &spec).map_err(at("spec.backend"))?;
        traits.content = format!(
            "sha256:{}",
            digest_of_files(covered.into_values().chain(var_files))
        );
        traits.scopes.insert(backend.scope(&unit.settings.env));
        traits.has_fixed_scopes = backend.is_fixed(&unit.settings.env);
        traits.driver = pin.map_or(Value::Null, |pin| json!({"pin": pin}));
        Ok(())
    }

    fn fixed_scope(&self, unit: &Unit, units: &Units, project: &Project) -> Option<String> {
        let env = &unit.settings.env;
        let scope_with = |spec: &Value| {
            let spec = recorded::<TofuSpec>(spec)
                .ok()
                .filter(|spec| !spec.source.is_pinned())?;
            let backend = Backend::in_project(*self, project, &spec)?;
            backend.is_fixed(env).then(|| backend.scope(env))
        };
        let scope = scope_with(&unit.sample(units))?;
        // If references and samples give different scopes, another unit's output has a say.
        (unit.references.is_empty() || scope_with(&unit.spec)? == scope).then_some(scope)
    }

    fn require_sources(&self, deployment: &Deployment, sources: &SourceResolver) -> Result<()> {
        let spec: TofuSpec = recorded(&deployment.spec)?;
        let pin: Option<SourceCommit> = recorded(&deployment.traits.driver["pin"])?;
        if let Some(pin) = &pin {
            sources.pinned(pin)?;
        }
        if pin.is_none() || !spec.var_files.is_empty() {
            sources.of(&deployment.source)?;
        }
        Ok(())
    }

    fn prepare<'c>(&self, context: &'c JobContext<'_>) -> Result<Box<dyn PreparedJob + 'c>> {
        Ok(Box::new(PreparedModule::new(*self, context)?))
    }

    fn forecast(&self, shared: &RunContext<'_>, job: &Job) -> Result<Forecast> {
        JobContext::looking(shared, job.clone(), |context| {
            PreparedModule::new(*self, context)?.forecast()
        })
    }

    fn check_drift(&self, shared: &RunContext<'_>, job: &Job) -> Result<DriftCheck> {
        JobContext::looking(shared, job.clone(), |context| {
            look::check_drift(*self, context)
        })
    }

    fn files_among<'p>(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        paths: &'p [String],
    ) -> Outcome<Vec<&'p String>> {
        let spec: TofuSpec = unit.decode(spec)?;
        let tree = origin.tree;
        let mut inputs = vec![];
        for file in &spec.var_files {
            inputs.push(tree.path(file)?);
        }
        if !spec.source.is_pinned() {
            let folder = tree.input_folder(&spec.source.path)?;
            inputs.extend(spec.covered(tree, &folder)?.into_keys().map(String::from));
            match &spec.files {
                Some(files) => inputs.extend(files.iter().filter_map(|one| tree.path(one).ok())),
                None => inputs.push(folder),
            }
        }
        Ok(paths_within(paths, &inputs))
    }

    fn exec(&self) -> Option<&dyn ExecDriver> {
        Some(self)
    }
}

/// A module that is initialised with the unit's own state.
struct PreparedModule<'c, 'r> {
    module: TofuModule<'c, 'r>,
    /// The state as it was before the plan.
    state: TofuState,
    has_plan: bool,
    /// The saved plan, if it was read.
    plan: Option<SavedPlan>,
    /// Its changes in canonical form.
    changes: Option<Value>,
    binding: Option<StateBinding>,
}

impl<'c, 'r> PreparedModule<'c, 'r> {
    fn new(tool: TofuTool, context: &'c JobContext<'r>) -> Result<Self> {
        let mut prepared = Self {
            module: TofuModule::check_out(tool, context)?,
            state: TofuState::default(),
            has_plan: false,
            plan: None,
            changes: None,
            binding: None,
        };
        prepared
            .prepare()
            .inspect_err(|_| prepared.module.forget_init())?;
        Ok(prepared)
    }

    fn prepare(&mut self) -> Result<()> {
        let module = &mut self.module;
        let context = module.context;
        let job = &context.job;
        let settings = &job.deployment.settings;
        let applies = job.operation == Operation::Apply;
        module.require_version()?;
        module.require_whole_plan()?;
        if applies {
            module.require_lasting_state()?;
        }
        context.on_record(module.init_once())?;
        if applies {
            module.require_covered()?;
        }
        self.state = context.on_record(TofuState::pull(module).map_err(Into::into))?;
        rotation::hide_stored_secrets(module, &self.state)?;
        self.binding = state::bind(module, &self.state)?;
        // A teardown that nobody reviews needs no plan of its own, which would cost a start of every provider.
        self.has_plan = applies || job.gate.binds_plan || context.is_read_only;
        let has_changes = self.has_plan && context.on_record(SavedPlan::make(module))?;
        if applies {
            module.require_reads_covered()?;
            module.warn_if_reads_are_unseen()?;
        }
        if job.gate.binds_plan
            || (context.is_read_only && has_changes)
            || (applies
                && !interface::plainly_fits(&module.configuration()?, &module.spec, settings))
        {
            let plan = SavedPlan::read(module)?;
            if applies {
                plan.require_fit(&module.spec, settings)?;
            }
            self.changes = Some(plan.changes(settings, context.tool_mask()));
            self.plan = context.is_read_only.then_some(plan);
        }
        Ok(())
    }
}

impl PreparedJob for PreparedModule<'_, '_> {
    fn changes(&self) -> Option<Value> {
        self.changes.clone()
    }

    fn binding(&self) -> Option<StateBinding> {
        self.binding.clone()
    }

    fn execute(self: Box<Self>) -> std::result::Result<JobSuccess, JobFailure> {
        let mut module = self.module;
        let (name, mut command) =
            module.step(&["apply", "-no-color", "-input=false", module.lock_flag()])?;
        if self.has_plan {
            command.arg(module.saved_plan()?);
        } else {
            command.args(["-destroy", "-auto-approve"]);
        }
        if let Err(failure) = module.run(&name, command) {
            module.forget_init();
            return Err(match (failure, module.rescue_state()) {
                (JobFailure::Failed(why) | JobFailure::Uncertain(why), Some(rescue)) => {
                    JobFailure::Unsaved(format!("{why}; {rescue}"))
                }
                (failure, _) => failure,
            });
        }
        if module.context.job.operation == Operation::Teardown {
            let left = state_after_apply(&module)?.managed_count();
            module.forget_init();
            return match left {
                0 => Ok(JobSuccess::Removed { facts: Map::new() }),
                _ => Err(JobFailure::Failed(format!(
                    "{name} succeeded, but its state still has resources ({left})"
                ))),
            };
        }
        module.require_reads_covered().map_err(|problem| {
            JobFailure::Failed(format!("{}; add that file to `files`", problem.message))
        })?;
        let state = state_after_apply(&module)?;
        Ok(JobSuccess::Applied {
            secret_places: Some(state.places_of(module.context.known_secrets())),
            outputs: state.outputs(&module.context.job.deployment.settings)?,
            artifacts: Map::new(),
        })
    }
}

fn state_after_apply(module: &TofuModule<'_, '_>) -> std::result::Result<TofuState, JobFailure> {
    TofuState::pull(module).map_err(|failure| match failure {
        JobFailure::Unstarted => {
            JobFailure::Uncertain("it was applied, but its state was not read afterwards".into())
        }
        failure => failure,
    })
}
