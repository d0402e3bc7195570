//! The tool with an operator's own arguments, for `nyl exec`.

use std::ffi::OsString;

use nyl_environment::state::{Deployment, StateBinding};
use nyl_host::git::Result;
use nyl_yaml::Value;
use serde_json::json;

use super::module::{MOVED_BLOCK, flags_in};
use super::rotation::{hide_stored_secrets, may_hold_secrets};
use super::state::{TofuState, require_own, require_unshared};
use super::{TofuModule, TofuTool};
use crate::driver::{Aftermath, ExecDriver, Handover, JobContext};

/// Returns where the subcommand is among the tool's arguments.
fn subcommand_in(arguments: &[OsString]) -> Option<usize> {
    let mut arguments = arguments.iter();
    arguments.position(|argument| !argument.as_encoded_bytes().starts_with(b"-"))
}

impl ExecDriver for TofuTool {
    fn tears_down(&self, context: &JobContext<'_>, arguments: &[OsString]) -> bool {
        let mut all = arguments.to_vec();
        for variable in ["TF_CLI_ARGS", "TF_CLI_ARGS_apply"] {
            all.extend(context.variable(variable).cloned());
        }
        let destroys =
            |text: &OsString| flags_in(&text.to_string_lossy()).any(|it| it == "destroy");
        match subcommand_in(arguments).and_then(|at| arguments[at].to_str()) {
            Some("destroy") => true,
            Some("apply") => all.iter().any(destroys),
            _ => false,
        }
    }

    fn hand_over<'c>(
        &self,
        context: &'c JobContext<'_>,
        deployed: &Deployment,
        arguments: &[OsString],
    ) -> Result<Handover<'c>> {
        let chosen = &*context.job.deployment;
        let mut module = TofuModule::check_out(*self, context)?;
        module.require_version()?;
        let subcommand = subcommand_in(arguments);
        let mut arguments = arguments.to_vec();
        let mut turn = None;
        let mut backend_move = None;
        match subcommand.map(|at| (at, arguments[at].to_str())) {
            Some((at, Some("init"))) => {
                if chosen.traits.scopes != deployed.traits.scopes {
                    backend_move = Some(BackendMove::begin(*self, &module, deployed)?);
                } else if arguments.iter().any(|one| one == "-migrate-state") {
                    context.say(
                        "its backend's settings are unchanged, so there is nothing to migrate; if a variable gives \
                         the address, use `state pull` with the old one and `state push` with the new one",
                    );
                }
                arguments.splice(at + 1..at + 1, module.backend_flag()?);
                turn = module
                    .plugins
                    .as_ref()
                    .map(|cache| cache.turn(context))
                    .transpose()?;
            }
            Some((_, Some("apply" | "destroy"))) => {
                module.init()?;
                let state = TofuState::pull(&module)?;
                require_own(&module, &state)?;
                hide_stored_secrets(&module, &state)?;
            }
            _ => {
                module.init()?;
                // A state that cannot be read is what some repairs are for, and the tool cannot quote it either.
                if may_hold_secrets(&module)
                    && let Ok(state) = TofuState::pull(&module)
                {
                    hide_stored_secrets(&module, &state)?;
                }
            }
        }
        let mut command = module.command()?;
        command.args(arguments);
        let afterwards = Box::new(move |succeeded| {
            drop(turn);
            Aftermath {
                unsaved: module.rescue_state(),
                moved: backend_move
                    .filter(|_| succeeded)
                    .and_then(|begun| begun.finish(&module)),
            }
        });
        Ok(Handover {
            command,
            afterwards,
        })
    }
}

/// An `init` with another backend than the deployed one, which may or may not take the state along.
struct BackendMove {
    /// The deployed unit, with the new backend.
    moved: Deployment,
    /// What the deployed backend held.
    old: TofuState,
}

impl BackendMove {
    /// Initialises the deployed backend first. Otherwise `init -migrate-state` finds nothing to move, and reports success.
    fn begin(tool: TofuTool, module: &TofuModule<'_, '_>, deployed: &Deployment) -> Result<Self> {
        let chosen = &module.context.job.deployment;
        // `-force-copy` would overwrite whatever the new backend holds.
        let mut new = TofuModule::check_out_at(tool, module.context, chosen, None)?;
        new.init()?;
        require_unshared(module.context, &TofuState::pull(&new)?)?;
        drop(new);
        let mut old = TofuModule::check_out_at(tool, module.context, deployed, None)?;
        old.init()?;
        module.inherit_backend(&old)?;
        let mut moved = deployed.clone();
        for field in ["backend", "workspace"] {
            if let Some(spec) = moved.spec.as_object_mut() {
                spec.remove(field);
                spec.extend(
                    chosen
                        .spec
                        .get(field)
                        .map(|value| (field.into(), Value::clone(value))),
                );
            }
        }
        moved.settings.env.clone_from(&chosen.settings.env);
        moved.traits.scopes.clone_from(&chosen.traits.scopes);
        moved.traits.has_fixed_scopes = chosen.traits.has_fixed_scopes;
        if module.backend.block != old.backend.block {
            moved.traits.driver[MOVED_BLOCK] =
                json!(module.backend.block.clone().without_credentials());
        }
        Ok(Self {
            moved,
            old: TofuState::pull(&old)?,
        })
    }

    /// Returns what to record if the new backend now holds the unit's state.
    fn finish(self, module: &TofuModule<'_, '_>) -> Option<(Deployment, StateBinding)> {
        let recorded = module.context.job.lineage.as_ref();
        let was_ours = recorded.is_none_or(|lineage| *lineage == self.old.lineage);
        let lineage = match TofuState::pull(module) {
            // Some backends give the copy a new lineage.
            Ok(new) if was_ours && new.resources == self.old.resources => Some(new.lineage),
            Ok(new) if !was_ours && Some(&new.lineage) == recorded => Some(new.lineage),
            Ok(_) => None,
            // If the state did not arrive, the next run finds that out. It could not tell that the old one is stale.
            Err(_) => recorded.cloned(),
        };
        let lineage = lineage.filter(|lineage| !lineage.is_empty());
        module.context.say(match lineage {
            Some(_) => {
                "the new backend is the unit's from now on; commit it before the next reconcile"
            }
            None => "the new backend does not hold the unit's state, so the unit keeps the old one",
        });
        Some((self.moved, module.binding_to(lineage?)))
    }
}
