//! A unit that is one program to create it, and optionally one to remove it.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::plan::{DriftCheck, Job, RepairRisk};
use nyl_environment::state::{Operation, UnitTraits};
use nyl_environment::{Unit, quote_long_numbers};
use nyl_host::git::Oid;
use nyl_yaml::{Map, Value};
use serde::Deserialize;
use serde_json::json;

use super::tree::without_bom;
use super::{
    Checkout, Driver, JobContext, JobFailure, JobSuccess, PreparedJob, RunContext, UnitSource,
    paths_within, recorded,
};

/// The status with which `detectDrift` says that the resources have drifted.
const DRIFTED: i32 = 2;
const MOST_OUTPUTS: u64 = 1 << 20;

/// The driver of the kind `Command`.
pub struct CommandDriver;

/// The fields of a Command unit.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct CommandSpec {
    command: Vec<String>,
    teardown: Option<Vec<String>>,
    detect_drift: Option<Vec<String>>,
    working_dir: Option<String>,
    files: Option<Vec<String>>,
    values: Option<Map>,
    idempotent: Option<bool>,
}

/// A program that has its checkout and inputs, and only has to be started.
struct PreparedCommand<'c, 'r> {
    context: &'c JobContext<'r>,
    checkout: Checkout<'c>,
    name: String,
    command: std::process::Command,
    outputs: PathBuf,
}

impl Driver for CommandDriver {
    fn kind(&self) -> &'static str {
        "Command"
    }

    fn describe(&self, unit: &Unit, spec: &Value) -> Outcome<UnitTraits> {
        let spec: CommandSpec = unit.decode(spec)?;
        for (field, arguments) in [
            ("command", Some(&spec.command)),
            ("teardown", spec.teardown.as_ref()),
            ("detectDrift", spec.detect_drift.as_ref()),
        ] {
            let problem = match arguments {
                Some(arguments) if arguments.first().is_none_or(String::is_empty) => {
                    "needs a program"
                }
                Some(arguments) if arguments.iter().any(|argument| argument.contains('\0')) => {
                    "holds a NUL character"
                }
                _ => continue,
            };
            let at = unit.span(&format!("spec.{field}"));
            return Err(
                Diagnostic::error(codes::FIELD_INVALID, format!("`{field}` {problem}"))
                    .at(at)
                    .into(),
            );
        }
        Ok(UnitTraits {
            tears_down: spec.teardown.is_some(),
            converges: spec.idempotent == Some(true),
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
        let spec: CommandSpec = unit.decode(spec)?;
        let source = origin.tree;
        source
            .path(&spec.working_dir.unwrap_or_default())
            .map_err(|problem| problem.at(unit.span("spec.workingDir")))?;
        let mut digests = String::new();
        for (index, glob) in spec.files.iter().flatten().enumerate() {
            digests += &source
                .digest(glob)
                .map_err(|problem| problem.at(unit.span(&format!("spec.files.{index}"))))?
                .to_string();
        }
        if !digests.is_empty() {
            traits.content = format!("sha256:{}", Sha256::of(digests.as_bytes()));
        }
        Ok(())
    }

    fn prepare<'c>(
        &self,
        context: &'c JobContext<'_>,
    ) -> Result<Box<dyn PreparedJob + 'c>, Diagnostic> {
        let spec: CommandSpec = recorded(&context.job.deployment.spec)?;
        let operation = context.job.operation;
        let arguments = match operation {
            Operation::Apply => &spec.command[..],
            Operation::Teardown => spec.teardown.as_deref().unwrap_or_default(),
        };
        let prepared = PreparedCommand::new(context, &spec, arguments, &operation.to_string())?;
        Ok(Box::new(prepared))
    }

    fn check_drift(&self, shared: &RunContext<'_>, job: &Job) -> Result<DriftCheck, Diagnostic> {
        let spec: CommandSpec = recorded(&job.deployment.spec)?;
        let Some(arguments) = &spec.detect_drift else {
            return Ok(DriftCheck::Unsupported);
        };
        JobContext::looking(shared, job.clone(), |context| {
            let PreparedCommand {
                mut checkout,
                name,
                command,
                ..
            } = PreparedCommand::new(context, &spec, arguments, "detect-drift")?;
            let status = context.status(&name, command, None);
            match status.inspect_err(|_| checkout.retire())? {
                0 => Ok(DriftCheck::Clean),
                DRIFTED => Ok(DriftCheck::Drifted {
                    summary: format!("{name} found a difference"),
                    // A command has no plan that could show that its outputs stay.
                    repair: if job.deployment.settings.outputs.is_empty() {
                        RepairRisk::None
                    } else {
                        RepairRisk::ChangesOutputs
                    },
                }),
                other => Err(JobFailure::exited(&name, other).into()),
            }
        })
    }

    fn files_among<'p>(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        paths: &'p [String],
    ) -> Outcome<Vec<&'p String>> {
        let spec: CommandSpec = unit.decode(spec)?;
        let mut inputs = vec![];
        for glob in spec.files.iter().flatten() {
            inputs.extend(origin.tree.path(glob));
            inputs.extend(origin.tree.matching(glob)?.into_keys().map(String::from));
        }
        Ok(paths_within(paths, &inputs))
    }
}

impl<'c, 'r> PreparedCommand<'c, 'r> {
    /// Prepares one of the spec's programs. `operation` is what it is told in `NYL_OPERATION`.
    fn new(
        context: &'c JobContext<'r>,
        spec: &CommandSpec,
        arguments: &[String],
        operation: &str,
    ) -> Result<Self, Diagnostic> {
        let job = &context.job;
        let mut inputs = json!({"values": spec.values.clone().unwrap_or_default()});
        if job.operation == Operation::Teardown || context.is_read_only {
            let outputs = job.receipt.as_ref().map(|receipt| receipt.outputs.clone());
            inputs["outputs"] = outputs.unwrap_or_default().into();
        }
        let damaged = || {
            Diagnostic::error(
                codes::STATE_INVALID,
                "its record is damaged: it names no program",
            )
        };
        let (name, arguments) = arguments.split_first().ok_or_else(damaged)?;
        let source = context.source()?;
        let checkout = context.shared.checkouts.take(&source)?;
        for glob in spec.files.iter().flatten() {
            checkout.complete(context, &source, source.matching(glob)?.into_values())?;
        }
        let folder =
            checkout.folder(&source.path(spec.working_dir.as_deref().unwrap_or_default())?)?;
        let find = |name: &str| find_program(context, name, &folder, source.commit);
        let program = find(name)?;
        // Its teardown will have only this commit's files, so afterwards no edit could put this right.
        if let Some(remover) = spec
            .teardown
            .as_ref()
            .and_then(|teardown| teardown.first())
            .filter(|name| name.contains('/') && !name.starts_with('/'))
        {
            find(remover).map_err(|problem| problem.note("its teardown needs that program"))?;
        }
        let inputs_file = context.private()?.join("inputs.json");
        let outputs = context.private()?.join("outputs.json");
        let written = std::fs::write(&inputs_file, inputs.to_string())
            .and_then(|()| std::fs::write(&outputs, ""));
        written.map_err(|error| {
            Diagnostic::error(codes::IO, format!("cannot write its inputs: {error}"))
        })?;
        let mut command = context.command(&program)?;
        command
            .arg0(name)
            .args(arguments)
            .current_dir(folder)
            .env("NYL_INPUTS", inputs_file)
            .env("NYL_OUTPUTS", &outputs);
        command
            .env("NYL_UNIT", job.unit.as_str())
            .env("NYL_ENVIRONMENT", context.shared.environment.as_str());
        command.env("NYL_OPERATION", operation);
        Ok(Self {
            context,
            checkout,
            name: format!("`{name}`"),
            command,
            outputs,
        })
    }
}

impl PreparedJob for PreparedCommand<'_, '_> {
    fn execute(self: Box<Self>) -> Result<JobSuccess, JobFailure> {
        let Self {
            context,
            mut checkout,
            name,
            command,
            outputs,
        } = *self;
        context
            .run(&name, command, None)
            .inspect_err(|_| checkout.retire())?;
        match context.job.operation {
            Operation::Teardown => Ok(JobSuccess::Removed { facts: Map::new() }),
            Operation::Apply => Ok(JobSuccess::Applied {
                secret_places: None,
                outputs: read_outputs(outputs).map_err(JobFailure::Failed)?,
                artifacts: Map::new(),
            }),
        }
    }
}

/// Finds a program and checks that the system can start it. Otherwise it would fail after the announcement, with an
/// obscure message, and the unit would need `nyl recover`.
fn find_program(
    context: &JobContext<'_>,
    name: &str,
    folder: &Path,
    commit: Oid,
) -> Result<PathBuf, Diagnostic> {
    let program = which::which_in(name, context.path(), folder).map_err(|_| {
        let place = match name.find('/') {
            None => "on PATH".into(),
            Some(0) => "on this machine".into(),
            Some(_) => format!("in commit {}", commit.to_hex_with_len(12)),
        };
        Diagnostic::error(codes::UNIT_FAILED, format!("there is no executable `{name}` {place}"))
            .fix("commit a script with `git add --chmod=+x`, or install the program; arguments are separate list items")
    })?;
    // A program need not be readable.
    let mut start = vec![];
    let _ = std::fs::File::open(&program).and_then(|file| file.take(256).read_to_end(&mut start));
    let first_line = start
        .split(|byte| *byte == b'\n')
        .next()
        .unwrap_or_default();
    let flaw = match without_bom(first_line) {
        line if !line.starts_with(b"#!") => return Ok(program),
        line if line.len() < first_line.len() => "starts with a byte-order mark",
        line if line.ends_with(b"\r") => "has CRLF line endings",
        _ => return Ok(program),
    };
    Err(Diagnostic::error(
        codes::UNIT_FAILED,
        format!("the script `{name}` {flaw}, so the system cannot start it"),
    )
    .fix("save it with LF line endings and without a byte-order mark"))
}

/// Reads the file `NYL_OUTPUTS`. No error quotes the file, which may hold a sensitive value.
fn read_outputs(path: PathBuf) -> Result<Map, String> {
    let mut bytes = vec![];
    // Opening a named pipe would never return.
    if path.is_file() {
        let read = std::fs::File::open(path)
            .and_then(|file| file.take(MOST_OUTPUTS + 1).read_to_end(&mut bytes));
        if read.map_err(|error| format!("cannot read NYL_OUTPUTS: {error}"))? as u64 > MOST_OUTPUTS
        {
            return Err("NYL_OUTPUTS is past the limit of 1 MiB".into());
        }
    }
    match without_bom(&bytes).trim_ascii() {
        [] => Ok(Map::new()),
        text => serde_json::from_slice(&quote_long_numbers(text)).map_err(|error| {
            format!(
                "NYL_OUTPUTS does not hold one JSON object (line {}, column {})",
                error.line(),
                error.column()
            )
        }),
    }
}
