//! The kinds of unit. The planner and the executor know them only through [`Driver`].
//!
//! To add a kind, write a module here that implements [`Driver`] and [`PreparedJob`], and list it in `DRIVERS` in
//! `kinds.rs`. `command.rs` is the smallest example. `context`, `checkout`, `tree` and `globs` are what drivers share.

mod checkout;
mod command;
mod confinement;
mod context;
mod globs;
mod image;
mod kinds;
mod opentofu;
mod publication;
mod source;
mod tree;
mod variables;
mod workplace;

use std::ffi::OsString;

use nyl_compiler::Compiler;
use nyl_compiler::db::place::is_within;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::plan::{DriftCheck, Expectation, Job};
use nyl_environment::state::{Deployment, SecretPlaces, State, StateBinding, UnitTraits, Wait};
use nyl_environment::{Name, Unit, Units};
use nyl_gitops::Project;
use nyl_yaml::{Map, Value};
use serde::de::DeserializeOwned;

use crate::changes::UnitChanges;
pub use crate::console::Console;
pub use checkout::{Checkout, Checkouts};
pub use confinement::Confinement;
pub use context::{JobContext, RunContext};
pub use kinds::{Inspector, check, check_drift, find};
pub use source::SourceResolver;
pub use tree::SourceTree;
pub use variables::{Secrets, UnitVariables};
pub use workplace::Workplace;

/// The fact that a job notes when another commit stands in for the unit's own.
pub const SOURCE_OVERRIDE: &str = "sourceOverride";

/// A kind of unit. Methods block, and each job has a thread of its own.
///
/// What a kind can do beyond applying is optional, and [`UnitTraits`] says what it does for one spec: teardown, plans that
/// bind approvals, resource scopes and teardown readiness.
pub trait Driver: Sync {
    fn kind(&self) -> &'static str;

    /// Returns the artifacts that its receipts hold.
    fn artifacts(&self) -> &'static [&'static str] {
        &[]
    }

    /// Checks a spec, and says what follows from it alone. Before a run, references are filled with samples.
    fn describe(&self, unit: &Unit, spec: &Value) -> Outcome<UnitTraits>;

    /// Adds what follows from the source's files, such as the digest of those that the unit reads. It may take long,
    /// since it never runs on the thread that renews the lease.
    fn inspect(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        traits: &mut UnitTraits,
    ) -> Outcome<()>;

    /// Returns whether [`Driver::inspect`] is heavy, as a render is. A run saves its results before such work, so that
    /// it loses none if it is killed meanwhile.
    fn inspects_heavily(&self) -> bool {
        false
    }

    /// Returns the scope that a unit has wherever it runs, if its declaration alone settles that. It is compared with
    /// those of other environments.
    fn fixed_scope(&self, _unit: &Unit, _units: &Units, _project: &Project) -> Option<String> {
        None
    }

    /// Checks that the commits which the teardown of a deployment reads can be had.
    fn require_sources(
        &self,
        deployment: &Deployment,
        sources: &SourceResolver,
    ) -> Result<(), Diagnostic> {
        sources.of(&deployment.source).map(drop)
    }

    /// Does everything that has no effect on resources. It may be all that happens: for `nyl plan`, or when an
    /// approval does not fit. A failure here leaves nothing on record, except through [`JobContext::on_record`].
    fn prepare<'c>(
        &self,
        context: &'c JobContext<'_>,
    ) -> Result<Box<dyn PreparedJob + 'c>, Diagnostic>;

    /// Says what a job would change, without a lock or an effect.
    fn forecast(&self, _shared: &RunContext<'_>, _job: &Job) -> Result<Forecast, Diagnostic> {
        Ok(UnitChanges::unplanned("this kind makes no plan").into())
    }

    /// Returns whether a forecast can do with a mark in the place of an unknown text. A tool that asks an API cannot.
    fn takes_marks(&self) -> bool {
        false
    }

    /// Compares the resources with what the job's deployment has left, without a lock or an effect.
    fn check_drift(&self, shared: &RunContext<'_>, job: &Job) -> Result<DriftCheck, Diagnostic>;

    /// Returns those of these paths in the repository that a unit reads, or would read if they were committed.
    fn files_among<'p>(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        paths: &'p [String],
    ) -> Outcome<Vec<&'p String>>;

    /// Waits between the phases of a teardown for as long as is worthwhile, sleeping with [`JobContext::pause`]. Returns
    /// what ended the wait, or why it goes on. A confirmation ends it whatever is returned.
    fn wait(&self, _context: &JobContext<'_>, wait: &Wait) -> Result<String, String> {
        Err(wait.reason.clone())
    }

    fn exec(&self) -> Option<&dyn ExecDriver> {
        None
    }
}

/// What a driver expects of a job.
pub struct Forecast {
    pub changes: UnitChanges,
    pub expectation: Option<Expectation>,
    /// What [`PreparedJob::changes`] would be.
    pub canonical: Option<Value>,
    /// Why the job would fail, if it would.
    pub failure: Option<Diagnostic>,
}

impl From<UnitChanges> for Forecast {
    fn from(changes: UnitChanges) -> Self {
        Self {
            changes,
            expectation: None,
            canonical: None,
            failure: None,
        }
    }
}

/// The commit that a unit was rendered from, for a driver to inspect.
#[derive(Clone)]
pub struct UnitSource<'o> {
    pub environment: &'o Name,
    pub tree: &'o SourceTree,
    /// A handle of its own on the compiler's database, so that another thread can use it.
    pub compiler: Compiler,
    pub sources: &'o SourceResolver,
    /// The state as it was when the run began.
    pub state: &'o State,
}

/// A kind with a tool that an operator can run.
pub trait ExecDriver {
    /// Returns whether these arguments have the tool do what a teardown does.
    fn tears_down(&self, context: &JobContext<'_>, arguments: &[OsString]) -> bool;

    /// Prepares the job's deployment, which may differ from the deployed one, and has no effect on resources.
    fn hand_over<'c>(
        &self,
        context: &'c JobContext<'_>,
        deployed: &Deployment,
        arguments: &[OsString],
    ) -> Result<Handover<'c>, Diagnostic>;
}

/// The command that `nyl exec` runs for the operator.
pub struct Handover<'c> {
    pub command: std::process::Command,
    /// Cleans up once the tool has ended, given whether it succeeded.
    pub afterwards: Box<dyn FnOnce(bool) -> Aftermath + 'c>,
}

/// What a tool that was run by hand has changed about where the unit's state is.
pub struct Aftermath {
    /// Where a state is that the tool could not write.
    pub unsaved: Option<String>,
    /// The deployment with the backend that the state was moved to, and that state.
    pub moved: Option<(Deployment, StateBinding)>,
}

/// A job that is ready to have its effect. It is dropped unexecuted if the job is not admitted.
pub trait PreparedJob {
    /// Returns what executing would change, in canonical form and without sensitive values. An approval binds to this.
    fn changes(&self) -> Option<Value> {
        None
    }

    /// Returns the tool's state that executing would change. It goes on record with the announcement.
    fn binding(&self) -> Option<StateBinding> {
        None
    }

    /// Has the job's effect. This is called only after the job was announced under the lease.
    fn execute(self: Box<Self>) -> Result<JobSuccess, JobFailure>;
}

/// How a job succeeded.
pub enum JobSuccess {
    /// The engine checks the outputs against their declarations, and drops what must not be recorded.
    Applied {
        outputs: Map,
        artifacts: Map,
        secret_places: Option<SecretPlaces>,
    },
    /// `facts` go into the report and the transition commit.
    Removed { facts: Map },
    /// The first phase of a teardown is done. Once the wait ends, the job comes again with it.
    Waiting(Wait),
}

/// Why a job did not succeed. The messages are recorded, and so must not quote a tool.
#[derive(Debug, PartialEq)]
pub enum JobFailure {
    Failed(String),
    Uncertain(String),
    /// The tool could not write its state, so nothing more may run until somebody has.
    Unsaved(String),
    Unstarted,
}

impl JobFailure {
    fn secret_in(output: &str) -> Self {
        Self::Failed(format!(
            "the output `{output}` holds a secret; declare it sensitive"
        ))
    }

    fn exited(name: &str, status: i32) -> Self {
        Self::Failed(format!("{name} exited with status {status}"))
    }
}

impl From<Diagnostic> for JobFailure {
    fn from(problem: Diagnostic) -> Self {
        Self::Failed(problem.message)
    }
}

/// While a job is only being prepared, no outcome is uncertain.
impl From<JobFailure> for Diagnostic {
    fn from(failure: JobFailure) -> Self {
        match failure {
            JobFailure::Failed(message)
            | JobFailure::Uncertain(message)
            | JobFailure::Unsaved(message) => Self::error(codes::UNIT_FAILED, message),
            JobFailure::Unstarted => {
                Self::error(codes::RUN_CANCELLED, "it was interrupted before it started")
            }
        }
    }
}

/// Returns those of `paths` that are one of `inputs`, or lie in one.
fn paths_within<'p>(paths: &'p [String], inputs: &[String]) -> Vec<&'p String> {
    let is_read = |path: &&String| inputs.iter().any(|input| is_within(path, input));
    paths.iter().filter(is_read).collect()
}

/// Returns a part of a desired or observed document, as its driver's type.
fn recorded<T: DeserializeOwned>(value: &Value) -> Result<T, Diagnostic> {
    T::deserialize(value).map_err(|why| {
        Diagnostic::error(
            codes::STATE_INVALID,
            format!("its record is damaged: {why}"),
        )
    })
}
