//! A private copy of a unit's module with its variables in place, and the tool that runs in it.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::quote_long_numbers;
use nyl_environment::state::{Deployment, SourceCommit, StateBinding};
use nyl_host::files::{io_problem, without_links};
use nyl_host::git::Result;
use nyl_yaml::Value;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::backend::{BackendBlock, configuration_files};
use super::lock_file::{self, CommittedLock};
use super::plugins::PluginCache;
use super::rescue::{ERRORED, require_no_leftover};
use super::{Backend, TofuSpec, TofuTool};
use crate::driver::tree::without_bom;
use crate::driver::{Checkout, JobContext, JobFailure, SourceTree, Workplace, recorded};

/// The tool's data folder. Its default name keeps `path.module` of remote modules, and with it a plan's digest, the
/// same each time.
pub(super) const DATA_FOLDER: &str = ".terraform";
/// The file in the data folder in which the tool notes the backend that it was initialised with.
pub(super) const INITIALISED: &str = "terraform.tfstate";
/// The file in the data folder that lists the modules which the root module calls.
pub(super) const MODULE_LIST: &str = "modules/modules.json";
/// The field of a deployment's driver record with the backend block that `nyl exec` has moved the state to, where that
/// differs from the block in the deployed commit.
pub(super) const MOVED_BLOCK: &str = "backend";

/// A unit's module in a private checkout, for the length of one job.
pub(super) struct TofuModule<'c, 'r> {
    pub context: &'c JobContext<'r>,
    pub spec: TofuSpec,
    pub plugins: Option<PluginCache>,
    pub tool: TofuTool,
    pub program: PathBuf,
    pub tree: Arc<SourceTree>,
    pub checkout: Checkout<'c>,
    /// The module's folder as a path in the repository. `folder` is the same one on disk.
    pub path: String,
    pub folder: PathBuf,
    pub backend: Backend,
}

impl<'c, 'r> TofuModule<'c, 'r> {
    /// Checks out the job's module in the unit's own folder.
    pub fn check_out(tool: TofuTool, context: &'c JobContext<'r>) -> Result<Self> {
        Self::check_out_at(
            tool,
            context,
            &context.job.deployment,
            Some(&folder_name(context)),
        )
    }

    /// Checks out a module in the workplace of this name, or else in any folder.
    pub fn check_out_at(
        tool: TofuTool,
        context: &'c JobContext<'r>,
        deployment: &Deployment,
        workplace: Option<&str>,
    ) -> Result<Self> {
        let spec: TofuSpec = recorded(&deployment.spec)?;
        let program = context.program(tool.program())?;
        let tree = match recorded::<Option<SourceCommit>>(&deployment.traits.driver["pin"])? {
            Some(pin) => context.shared.sources.pinned(&pin)?,
            None => context.source_of(&deployment.source)?,
        };
        let path = tree.input_folder(&spec.source.path)?;
        let moved_block: Option<BackendBlock> = recorded(&deployment.traits.driver[MOVED_BLOCK])?;
        let backend = match &moved_block {
            Some(block) => Backend::new(block.clone(), &spec)?,
            None => Backend::of(tool, &tree, &path, &spec)?,
        };
        let checkout = match workplace {
            Some(name) => {
                let workplace =
                    Workplace::take(context, name, |left| require_no_leftover(&left.join(&path)))?;
                context.shared.checkouts.take_to(&tree, workplace)?
            }
            None => context.shared.checkouts.take(&tree)?,
        };
        let folder = checkout.folder(&path)?;
        // In a stand-in for the unit's commit, a pattern may match nothing.
        checkout.complete(
            context,
            &tree,
            spec.covered(&tree, &path).unwrap_or_default().into_values(),
        )?;
        context.allow_writes(checkout.root())?;
        backend
            .folders()
            .try_for_each(|folder| context.allow_writes(&folder))?;
        // Without a lock file, no provider can be installed.
        let plugins = folder
            .join(lock_file::NAME)
            .exists()
            .then(|| PluginCache::open(context, tool))
            .transpose()?;
        let module = Self {
            context,
            spec,
            plugins,
            tool,
            program,
            tree,
            checkout,
            path,
            folder,
            backend,
        };
        module.write_variables(deployment)?;
        if let Some(block) = moved_block {
            fs::File::create_new(module.folder.join("~nyl_override.tf.json"))
                .and_then(|mut file| file.write_all(block.as_override().to_string().as_bytes()))
                .map_err(io_problem("write", "the module's backend"))?;
        }
        Ok(module)
    }

    /// Writes the unit's variables to files that the tool loads by itself, since every subcommand may need them and few
    /// take a flag. It loads them in the order of their names, so `~` puts these over the module's own.
    fn write_variables(&self, deployment: &Deployment) -> Result<()> {
        let mut files = vec![];
        for written in &self.spec.var_files {
            let project = self.context.source_of(&deployment.source)?;
            let bytes = project.repository.blob(project.input_file(written)?.id)?;
            files.push((
                if written.ends_with(".json") {
                    ".json"
                } else {
                    ""
                },
                without_bom(&bytes).to_vec(),
            ));
        }
        files.push((".json", json!(self.spec.variables).to_string().into()));
        let write = || {
            for (number, (format, bytes)) in files.iter().enumerate() {
                fs::File::create_new(
                    self.folder
                        .join(format!("~nyl-{number:03}.auto.tfvars{format}")),
                )?
                .write_all(bytes)?;
            }
            // Somebody's own, committed by mistake, would choose another backend or pass for a rescue.
            for stray in [DATA_FOLDER, ERRORED].map(|name| self.folder.join(name)) {
                match stray.symlink_metadata() {
                    Ok(found) if found.is_dir() => fs::remove_dir_all(stray)?,
                    Ok(_) => fs::remove_file(stray)?,
                    Err(_) => {}
                }
            }
            Ok(())
        };
        write().map_err(io_problem("write", "the module's variables"))
    }

    pub fn command(&self) -> Result<Command> {
        let mut command = self.context.command(&self.program)?;
        command
            .current_dir(&self.folder)
            .env("TF_DATA_DIR", DATA_FOLDER)
            .env("CHECKPOINT_DISABLE", "1");
        command
            .env_remove("TF_WORKSPACE")
            .envs(self.spec.workspace().map(|name| ("TF_WORKSPACE", name)));
        command.env_remove(PluginCache::VARIABLE);
        command.envs(
            self.plugins
                .iter()
                .map(|cache| (PluginCache::VARIABLE, &cache.folder)),
        );
        Ok(command)
    }

    /// Returns a subcommand that nyl runs for itself, and what messages call it.
    pub fn step(&self, arguments: &[&str]) -> Result<(String, Command)> {
        let mut command = self.command()?;
        command.args(arguments).env("TF_IN_AUTOMATION", "1");
        Ok((
            format!("`{} {}`", self.tool.program(), arguments[0]),
            command,
        ))
    }

    pub fn run(&mut self, name: &str, command: Command) -> std::result::Result<(), JobFailure> {
        self.context
            .run(name, command, None)
            .inspect_err(|_| self.checkout.retire())
    }

    /// Returns what a subcommand prints as JSON, which is never shown. No output is the default value.
    pub fn ask<T: DeserializeOwned + Default>(
        &self,
        (name, command): (String, Command),
    ) -> std::result::Result<T, JobFailure> {
        parse_answer(&name, &self.context.capture(&name, command)?)
    }

    /// Returns how a subcommand treats the state's lock. A preview runs beside reconciles, and must not be in their way.
    pub fn lock_flag(&self) -> &'static str {
        if self.context.is_read_only {
            "-lock=false"
        } else {
            "-lock-timeout=60s"
        }
    }

    pub fn binding_to(&self, lineage: String) -> StateBinding {
        StateBinding {
            lineage,
            folder: folder_name(self.context),
        }
    }

    pub fn saved_plan(&self) -> Result<PathBuf> {
        Ok(self.context.private()?.join("saved.tfplan"))
    }

    /// Returns the flag that gives `init` the unit's backend settings.
    pub fn backend_flag(&self) -> Result<Option<OsString>> {
        if self.spec.backend.is_empty() {
            return Ok(None);
        }
        let file = self.context.private()?.join("backend.json");
        fs::write(&file, json!(self.spec.backend).to_string())
            .map_err(io_problem("write", "the backend's settings"))?;
        Ok(Some(
            [OsString::from("-backend-config="), file.into()]
                .into_iter()
                .collect(),
        ))
    }

    /// Returns the content of the root module's configuration files.
    pub fn configuration(&self) -> Result<Vec<Vec<u8>>> {
        let mut files = vec![];
        for path in configuration_files(self.tool, &self.tree, &self.path)? {
            files.push(self.tree.read(&path)?.unwrap_or_default());
        }
        Ok(files)
    }

    /// Returns the file that `init` has chosen for a local state, unless the tool may encrypt it. Reading that file
    /// spares a start of the tool.
    pub fn plain_state_file(&self) -> Option<PathBuf> {
        let initialised = fs::read(self.folder.join(DATA_FOLDER).join(INITIALISED)).ok()?;
        let backend = serde_json::from_slice::<Value>(&initialised).ok()?["backend"].take();
        let mentions_encryption =
            |file: &Vec<u8>| String::from_utf8_lossy(file).contains("encryption");
        let may_encrypt = self.context.variable("TF_ENCRYPTION").is_some()
            || self.configuration().ok()?.iter().any(mentions_encryption);
        if backend["type"] != "local" || may_encrypt {
            return None;
        }
        let setting = |name: &str| Some(self.folder.join(backend["config"][name].as_str()?));
        match self.spec.workspace() {
            Some(workspace) => Some(
                setting("workspace_dir")?
                    .join(workspace)
                    .join("terraform.tfstate"),
            ),
            None => setting("path"),
        }
    }

    pub fn init(&mut self) -> Result<()> {
        let (name, mut command) =
            self.step(&["init", "-no-color", "-input=false", self.lock_flag()])?;
        command.args(self.backend_flag()?);
        // `init` refuses a workspace that does not exist yet, whereas `plan` makes it.
        if !self.backend.is_hosted() {
            command.env_remove("TF_WORKSPACE");
        }
        let Some(cache) = &self.plugins else {
            command.arg("-lockfile=readonly");
            return Ok(self.run(&name, command)?);
        };
        let _turn = cache.turn(self.context)?;
        let lock = CommittedLock::complete(&self.folder, cache)?;
        self.run(&name, command)?;
        lock.require_kept()
    }

    /// Has the tool believe that this module was last initialised as `other` was.
    pub fn inherit_backend(&self, other: &Self) -> Result<()> {
        let [from, to] = [other, self].map(|module| module.folder.join(DATA_FOLDER));
        let copied = fs::create_dir(&to)
            .and_then(|()| fs::copy(from.join(INITIALISED), to.join(INITIALISED)));
        copied
            .map(drop)
            .map_err(io_problem("take over", "the deployed backend"))
    }

    pub fn require_version(&self) -> Result<()> {
        let Some(wanted) = &self.spec.version else {
            return Ok(());
        };
        let answer: Value = self.ask(self.step(&["version", "-json"])?)?;
        let found = answer["terraform_version"].as_str().unwrap_or_default();
        let name = self.tool.program();
        let message = format!(
            "it needs {name} {}, and the one on PATH is {found}",
            wanted.written
        );
        if wanted.admit(found) {
            Ok(())
        } else {
            Err(Diagnostic::error(codes::UNIT_TOOL, message))
        }
    }

    /// Refuses a local backend inside the operator's checkout, since a checkout gets cleaned, replaced and committed.
    pub fn require_lasting_state(&self) -> Result<()> {
        let checkout = self
            .context
            .shared
            .sources
            .checkout()
            .and_then(without_links);
        let is_inside = |folder: &PathBuf| {
            without_links(folder)
                .zip(checkout.as_ref())
                .is_some_and(|(a, b)| a.starts_with(b))
        };
        match self.backend.folders().find(is_inside) {
            Some(folder) => {
                let message = format!(
                    "its local backend is in {}, inside the checkout",
                    folder.display()
                );
                Err(Diagnostic::error(codes::NATIVE_BACKEND, message))
            }
            None => Ok(()),
        }
    }

    /// Refuses flags in the operator's variables that would have the tool apply only a part of the module, or destroy it.
    pub fn require_whole_plan(&self) -> Result<()> {
        const FLAGS: [&str; 6] = [
            "target",
            "target-file",
            "exclude",
            "exclude-file",
            "destroy",
            "refresh-only",
        ];
        for variable in ["TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply"] {
            let Some(arguments) = self.context.variable(variable) else {
                continue;
            };
            let arguments = arguments.to_string_lossy();
            if let Some(flag) = flags_in(&arguments).find(|flag| FLAGS.contains(flag)) {
                let message = format!(
                    "{variable} has -{flag}, so the result would not be what the source declares"
                );
                return Err(Diagnostic::error(codes::UNIT_TOOL, message).fix(format!(
                    "unset {variable}, and use `nyl exec` for such a run"
                )));
            }
        }
        Ok(())
    }
}

/// Returns the names of the flags in a command line, without their dashes and values.
pub(super) fn flags_in(arguments: &str) -> impl Iterator<Item = &str> {
    let words = arguments.split([' ', '\t', '\n', '=', '\'', '"']);
    let flags = words.filter(|word| word.starts_with('-'));
    flags.map(|flag| flag.trim_start_matches('-'))
}

/// Returns the name of the folder that the unit's tool works in. A plan and the first apply agree on it.
pub(super) fn folder_name(context: &JobContext<'_>) -> String {
    let job = &context.job;
    if let Some(binding) = &job.binding {
        return binding.folder.clone();
    }
    let identity = json!([
        context.shared.environment,
        job.unit,
        job.deployment.traits.scopes
    ]);
    format!("{:.16}", Sha256::of(identity.to_string().as_bytes()))
}

/// Reads the tool's JSON. No text is the default value, and an error quotes nothing.
pub(super) fn parse_answer<T: DeserializeOwned + Default>(
    name: &str,
    bytes: &[u8],
) -> std::result::Result<T, JobFailure> {
    match bytes.trim_ascii() {
        [] => Ok(T::default()),
        text => serde_json::from_slice(&quote_long_numbers(text))
            .map_err(|_| JobFailure::Failed(format!("{name} did not give what nyl expects"))),
    }
}
