//! The tool's own state, and whose it is. A unit changes only the state whose lineage it has on record.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::Settings;
use nyl_environment::plan::{Job, SeenState, WrongState};
use nyl_environment::state::{Operation, StateBinding};
use nyl_host::files::io_problem;
use nyl_host::git::Result;
use nyl_yaml::{Map, Value};
use serde::Deserialize;
use serde_json::json;

use super::TofuModule;
use super::module::parse_answer;
use super::plan::undeclared_secret;
use crate::driver::{JobContext, JobFailure};

/// The format of a state that nyl reads and writes. The tool converts older ones.
const VERSION: u64 = 4;

/// The parts of `state pull` that nyl reads. It holds secrets, so it is never shown or recorded as it is.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TofuState {
    version: u64,
    /// The id that the state got when it was made. It is empty if the backend has no state.
    pub lineage: String,
    /// It grows with each change.
    pub serial: u64,
    pub outputs: BTreeMap<String, TofuOutput>,
    pub resources: Vec<Value>,
}

#[derive(Deserialize)]
pub(super) struct TofuOutput {
    pub value: Value,
    #[serde(default)]
    pub sensitive: bool,
}

impl TofuState {
    pub fn pull(module: &TofuModule<'_, '_>) -> std::result::Result<Self, JobFailure> {
        if let Some(file) = module.plain_state_file() {
            let bytes = match fs::read(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
                read => read.map_err(io_problem("read", file.display()))?,
            };
            let state: Self = parse_answer("its state file", &bytes)?;
            if state.version == VERSION {
                return Ok(state);
            }
        }
        module.ask(module.step(&["state", "pull"])?)
    }

    fn is_empty(&self) -> bool {
        self.resources.is_empty() && self.outputs.is_empty()
    }

    /// Returns how many of its resources the tool manages, as opposed to reads.
    pub fn managed_count(&self) -> usize {
        let has_instances = |resource: &&Value| resource["instances"][0].is_object();
        let managed = self
            .resources
            .iter()
            .filter(|resource| resource["mode"] == "managed");
        managed.filter(has_instances).count()
    }

    pub fn outputs(&self, settings: &Settings) -> std::result::Result<Map, JobFailure> {
        let checked = |(name, output): (&String, &TofuOutput)| match settings.outputs.get(name) {
            Some(declared) if output.sensitive && !declared.sensitive => {
                Err(JobFailure::Failed(undeclared_secret(name)))
            }
            _ => Ok((name.clone(), output.value.clone())),
        };
        let mut outputs: Map = self
            .outputs
            .iter()
            .map(checked)
            .collect::<std::result::Result<_, _>>()?;
        self.require_no_credentials(&outputs, settings)?;
        // The state leaves out an output that is null. The plan has shown that the module declares these.
        for name in settings.outputs.keys() {
            outputs.entry(name).or_insert(Value::Null);
        }
        Ok(outputs)
    }
}

/// Checks that the backend's state is the unit's, and returns what ties the two together. There is none if the backend
/// has no state and the job needs none.
pub(super) fn bind(module: &TofuModule<'_, '_>, found: &TofuState) -> Result<Option<StateBinding>> {
    let context = module.context;
    require_own(module, found)?;
    let job = &context.job;
    if job.adopts && job.lineage.as_ref() != Some(&found.lineage) {
        context.record(
            "adopted",
            json!({"lineage": found.lineage, "recorded": job.lineage}),
        );
    }
    let lineage = match found.lineage.as_str() {
        "" if context.is_read_only || job.operation == Operation::Teardown => return Ok(None),
        "" => context.on_record(create_empty(module))?,
        _ => found.lineage.clone(),
    };
    Ok(Some(module.binding_to(lineage)))
}

/// Refuses a state that is not the unit's.
pub(super) fn require_own(module: &TofuModule<'_, '_>, found: &TofuState) -> Result<()> {
    let job = &module.context.job;
    if job
        .binding
        .as_ref()
        .is_some_and(|binding| binding.lineage == found.lineage)
    {
        return Ok(());
    }
    require_unshared(module.context, found)?;
    let place = place_of(job);
    let foreign = |message| Err(Diagnostic::error(codes::NATIVE_STATE_FOREIGN, message));
    let seen = SeenState {
        lineage: &found.lineage,
        is_empty: found.is_empty(),
        is_fixed: module.backend.is_fixed(&job.deployment.settings.env),
    };
    match job.judge_state(seen) {
        Ok(()) => Ok(()),
        Err(WrongState::Lost) => Err(Diagnostic::error(
            codes::NATIVE_STATE_MISSING,
            format!("it has been applied, but {place} holds no state of it"),
        )),
        Err(WrongState::Foreign { recorded }) => foreign(format!(
            "{place} has the lineage {}, and its own state has {recorded}",
            found.lineage
        )),
        Err(WrongState::Unrecorded) => foreign(format!(
            "{place} has resources that are not on record; if they are this unit's, pass --adopt {}",
            job.unit
        )),
    }
}

/// Refuses a state that a unit of another environment has on record. No flag overrides that.
pub(super) fn require_unshared(context: &JobContext<'_>, found: &TofuState) -> Result<()> {
    if found.lineage.is_empty() {
        return Ok(());
    }
    let mut owners = context
        .shared
        .neighbours
        .states(context.shared.console)
        .iter();
    let job = &context.job;
    let owner = owners.find(|theirs| job.would_take_from(&theirs.record, &found.lineage));
    let Some(owner) = owner else { return Ok(()) };
    let message = format!(
        "{} belongs to the unit {} of {}",
        place_of(job),
        owner.unit,
        owner.environment
    );
    Err(Diagnostic::error(codes::NATIVE_STATE_FOREIGN, message)
        .fix("give each environment its own backend, and a copy of a state a lineage of its own; to hand the state over, `nyl state forget` the unit that has it"))
}

/// Returns what messages call a job's backend.
fn place_of(job: &Job) -> String {
    let scopes = job.deployment.traits.scopes.iter().map(String::as_str);
    Vec::from_iter(scopes).join(", ")
}

/// Writes a state without resources, and returns its lineage. The tool would choose a lineage only when it first saves a
/// resource, which is too late for a run that is killed.
fn create_empty(module: &TofuModule<'_, '_>) -> Result<String> {
    let context = module.context;
    let lineage = uuid::Uuid::now_v7().to_string();
    let file = context.private()?.join("empty.tfstate");
    let empty = json!({"version": VERSION, "serial": 1, "lineage": lineage, "outputs": {}, "resources": []});
    if let Some(state) = module.plain_state_file().filter(|state| !state.exists()) {
        write_new(&state, &empty.to_string()).map_err(io_problem("write", state.display()))?;
        return Ok(lineage);
    }
    fs::write(&file, empty.to_string()).map_err(io_problem("write", "an empty state"))?;
    let (name, mut command) = module.step(&["state", "push", module.lock_flag()])?;
    command.arg(file);
    context.run(&name, command, None)?;
    if module.backend.is_local() {
        return Ok(lineage);
    }
    // A remote backend may give its first state a lineage of its own.
    let stored = TofuState::pull(module)?;
    if stored.lineage.is_empty() || !stored.is_empty() {
        let message = "its backend does not hold the empty state that was just written to it";
        return Err(Diagnostic::error(codes::NATIVE_BACKEND, message).fix(
            "check that the backend keeps what it is sent, and that nothing else writes to it",
        ));
    }
    Ok(stored.lineage)
}

fn write_new(file: &Path, text: &str) -> io::Result<()> {
    fs::create_dir_all(file.parent().unwrap_or(Path::new("/")))?;
    fs::File::create_new(file)?.write_all(text.as_bytes())
}
