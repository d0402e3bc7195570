//! The tool's JSON for a saved plan. It holds secrets, so it is never shown or recorded as it is.

use nyl_diagnostic::{Diagnostic, Redactor, codes, suggestion};
use nyl_environment::Settings;
use nyl_environment::state::Operation;
use nyl_host::git::Result;
use nyl_yaml::{Map, Value};
use serde::Deserialize;
use serde_json::json;

use super::{TofuModule, TofuSpec};
use crate::driver::JobFailure;

pub(super) const HIDDEN: &str = "(sensitive)";
/// A shorter sensitive text is hidden only where it is marked, since it turns up everywhere by chance.
pub(super) const SHORTEST_MASKED: usize = 4;

/// The status of `plan -detailed-exitcode` for a plan with changes.
const HAS_CHANGES: i32 = 2;

/// The parts of `show -json` for a saved plan that nyl reads.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SavedPlan {
    pub resource_changes: Vec<Value>,
    pub output_changes: Map,
    configuration: Value,
    variables: Map,
}

impl SavedPlan {
    /// Has the tool plan the job and save that plan. Returns whether it has any changes.
    pub fn make(module: &TofuModule<'_, '_>) -> Result<bool> {
        let destroys = module.context.job.operation == Operation::Teardown;
        let (name, mut command) =
            module.step(&["plan", "-no-color", "-input=false", module.lock_flag()])?;
        command
            .args(destroys.then_some("-destroy"))
            .args(["-detailed-exitcode", "-out"])
            .arg(module.saved_plan()?);
        match module.context.status(&name, command, None)? {
            0 => Ok(false),
            HAS_CHANGES => Ok(true),
            other => Err(JobFailure::exited(&name, other).into()),
        }
    }

    /// Reads the saved plan, which costs a start of every provider.
    pub fn read(module: &TofuModule<'_, '_>) -> Result<Self> {
        let (name, mut command) = module.step(&["show", "-json"])?;
        command.arg(module.saved_plan()?);
        Ok(module.ask((name, command))?)
    }

    /// Finds before any effect what the tool only warns of, or what would fail the unit afterwards.
    pub fn require_fit(&self, spec: &TofuSpec, settings: &Settings) -> Result<()> {
        let module = &self.configuration["root_module"];
        let require = |section: &str, name: &str| {
            module[section].get(name).ok_or_else(|| {
                let known = module[section]
                    .as_object()
                    .into_iter()
                    .flat_map(Map::keys)
                    .map(String::as_str);
                Diagnostic::error(
                    codes::FIELD_INVALID,
                    format!("`{name}` is not among the module's {section}"),
                )
                .fix(suggestion(name, known))
            })
        };
        spec.variables
            .keys()
            .try_for_each(|name| require("variables", name).map(drop))?;
        for (name, declared) in &settings.outputs {
            if require("outputs", name)?["sensitive"] == true && !declared.sensitive {
                return Err(
                    Diagnostic::error(codes::FIELD_INVALID, undeclared_secret(name)).fix(format!(
                        "set `outputs.{name}.sensitive: true`, or leave the output out"
                    )),
                );
            }
        }
        Ok(())
    }

    /// Returns the planned changes without secrets, in a form that does not depend on when or where they were planned.
    pub fn changes(&self, settings: &Settings, admitted: &Redactor) -> Value {
        self.changes_and_mask(settings, admitted).0
    }

    /// Also returns what hides every sensitive text of the plan, wherever it stands.
    pub fn changes_and_mask(&self, settings: &Settings, admitted: &Redactor) -> (Value, Redactor) {
        let mut mask = admitted.clone();
        for (name, variable) in &self.variables {
            let marks = &self.configuration["root_module"]["variables"][name]["sensitive"];
            hide(&mut variable["value"].clone(), marks, &mut mask);
        }
        self.hide_unmarked(settings, admitted, &mut mask);
        let mut resources = self.changed_resources(&mut mask);
        let mut outputs = Map::new();
        for (name, change) in &self.output_changes {
            if change["actions"] != json!(["no-op"]) {
                let declared = settings.outputs.get(name);
                let sensitive = declared.is_some_and(|output| output.sensitive);
                outputs.insert(name.clone(), canonical(change, sensitive, &mut mask));
            }
        }
        // A provider may copy a sensitive value to an attribute that is not marked.
        for change in resources.values_mut().chain(outputs.values_mut()) {
            for side in ["before", "after"] {
                redact(&mut change[side], &mask);
            }
            for part in ["unknown", "importing", "movedFrom"] {
                redact(&mut change[part], &mask);
            }
            if let Some(fields) = change.as_object_mut() {
                fields.retain(|_, value| !value.is_null());
            }
        }
        let resources = with_masked_keys(resources, &mask);
        (json!({"resources": resources, "outputs": outputs}), mask)
    }

    /// Returns the resources that change, move or are imported, by address. Their sensitive values go into `mask`.
    fn changed_resources(&self, mask: &mut Redactor) -> Map {
        let mut resources = Map::new();
        for resource in &self.resource_changes {
            let mut change = canonical(&resource["change"], false, mask);
            let moved_from = &resource["previous_address"];
            if change["actions"] == json!(["no-op"])
                && moved_from.is_null()
                && change["importing"].is_null()
            {
                continue;
            }
            change["movedFrom"] = moved_from.clone();
            resources.insert(address_of(resource), change);
        }
        resources
    }
}

/// Returns what tells an entry of `resource_changes` from all others.
pub(super) fn address_of(resource: &Value) -> String {
    let address = resource["address"].as_str().unwrap_or_default();
    match resource["deposed"].as_str() {
        Some(key) => format!("{address} (deposed {key})"),
        None => address.into(),
    }
}

pub(super) fn undeclared_secret(name: &str) -> String {
    format!("the module's output `{name}` is sensitive, and the unit does not declare it so")
}

fn canonical(change: &Value, all_sensitive: bool, mask: &mut Redactor) -> Value {
    let [before, after] = ["before", "after"].map(|side| {
        let mut value = change[side].clone();
        hide(
            &mut value,
            if all_sensitive {
                &Value::Bool(true)
            } else {
                &change[format!("{side}_sensitive")]
            },
            mask,
        );
        value
    });
    json!({
        "actions": change["actions"], "before": before, "after": after,
        "unknown": change["after_unknown"], "importing": change["importing"],
    })
}

/// Replaces what `marks` marks with `true`, and adds it to `mask`.
pub(super) fn hide(value: &mut Value, marks: &Value, mask: &mut Redactor) {
    match (value, marks) {
        (Value::Null, _) => {}
        (value, Value::Bool(true)) => {
            mask.add_leaves(value);
            *value = HIDDEN.into();
        }
        (Value::Object(fields), _) => {
            for (name, field) in fields {
                hide(field, &marks[name], mask);
            }
        }
        (Value::Array(items), _) => {
            for (index, item) in items.iter_mut().enumerate() {
                hide(item, &marks[index], mask);
            }
        }
        _ => {}
    }
}

/// Hides the secrets in texts, numbers and keys.
fn redact(value: &mut Value, mask: &Redactor) {
    match value {
        Value::String(text) => *text = mask.text(text),
        Value::Number(number) if mask.is_in(&number.to_string()) => *value = HIDDEN.into(),
        Value::Array(items) => {
            for item in items {
                redact(item, mask);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                redact(field, mask);
            }
            *fields = with_masked_keys(std::mem::take(fields), mask);
        }
        _ => {}
    }
}

/// Keys that would become equal get more stars, so that no entry is lost.
fn with_masked_keys(fields: Map, mask: &Redactor) -> Map {
    let mut masked = Map::new();
    for (mut key, field) in fields {
        if mask.is_in(&key) {
            key = mask.text(&key);
        }
        while masked.contains_key(&key) {
            key.push('*');
        }
        masked.insert(key, field);
    }
    masked
}

pub(super) fn each_text(value: &mut Value, visit: &mut dyn FnMut(&mut String)) {
    match value {
        Value::String(text) => visit(text),
        Value::Object(fields) => {
            for field in fields.values_mut() {
                each_text(field, visit);
            }
        }
        Value::Array(items) => {
            for item in items {
                each_text(item, visit);
            }
        }
        _ => {}
    }
}
