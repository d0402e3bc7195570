//! Secrets that were rotated. nyl no longer knows them, but the tool's state still holds them, and the tool prints them
//! unless the module marks them. So each receipt says where in the state its secrets are.

use nyl_diagnostic::Redactor;
use nyl_environment::state::SecretPlaces;
use nyl_host::git::Result;
use nyl_yaml::Value;

use super::plan::SHORTEST_MASKED;
use super::{TofuModule, TofuState, sensitive};
use crate::driver::variables::{StoredSecrets, is_credential};

/// Has the job hide the secrets that its last execution left in `state`. If the state has changed since, any text in it
/// may be one, unless the module or the unit spells it out. What the state marks as sensitive is hidden too, since the tool
/// prints any copy of it that has lost the mark.
pub(super) fn hide_stored_secrets(module: &TofuModule<'_, '_>, state: &TofuState) -> Result<()> {
    let context = module.context;
    let receipt = context.job.receipt.as_ref();
    let recorded = receipt.and_then(|receipt| receipt.secret_places.as_ref());
    let texts = state.texts();
    let found = recorded
        .filter(|recorded| recorded.serial == state.serial)
        .and_then(|recorded| secrets_at(recorded, &texts));
    let mut known = context.mask.clone();
    for secret in found.iter().flatten() {
        known.add(secret);
    }
    let configuration = module.configuration()?;
    for text in sensitive::passed_variables(context, &configuration) {
        known.add(&text);
    }
    let mut suspected = known.clone();
    for value in state.sensitive_values() {
        suspected.add_leaves(value);
    }
    if found.is_none() && may_hold_secrets(module) {
        let mut source = String::from_utf8_lossy(&configuration.concat()).into_owned();
        source += &context.job.deployment.spec.to_string();
        for text in texts.iter().filter(|text| !text.is_name) {
            if text.content.len() >= SHORTEST_MASKED && !source.contains(&text.content) {
                suspected.add(&text.content);
            }
        }
    }
    context.hide_too(StoredSecrets { known, suspected });
    Ok(())
}

/// Returns whether the unit's state may hold a secret. A provider's own credentials do not count, since a state does not
/// hold them.
pub(super) fn may_hold_secrets(module: &TofuModule<'_, '_>) -> bool {
    let context = module.context;
    let receipt = context.job.receipt.as_ref();
    let recorded = receipt.and_then(|receipt| receipt.secret_places.as_ref());
    let mut names = context.variables().iter().map(|(name, _)| name);
    recorded.is_some_and(|recorded| !recorded.places.is_empty())
        || !context.job.deployment.settings.env.secrets.is_empty()
        || names.any(|name| name.starts_with("TF_VAR_") && is_credential(name))
}

/// Returns what stands at the places, or `None` if they are not those of these texts.
fn secrets_at<'t>(recorded: &SecretPlaces, texts: &'t [StateText]) -> Option<Vec<&'t str>> {
    if recorded.texts != texts.len() {
        return None;
    }
    let mut secrets = Vec::new();
    for &[number, before, after] in &recorded.places {
        let text = &texts.get(number)?.content;
        secrets.push(text.get(before..text.len().checked_sub(after)?)?);
    }
    Some(secrets)
}

/// A key, a text or a number in a state.
struct StateText {
    content: String,
    /// Whether it is a key, or a word for a type. Most of those are the provider's.
    is_name: bool,
}

impl TofuState {
    /// Returns where the state holds these secrets.
    pub(super) fn places_of(&self, secrets: &Redactor) -> SecretPlaces {
        let texts = self.texts();
        let mut places = Vec::new();
        for (number, StateText { content, .. }) in texts.iter().enumerate() {
            for place in secrets.places_in(content) {
                places.push([number, place.start, content.len() - place.end]);
            }
        }
        places.sort_unstable();
        places.dedup();
        SecretPlaces {
            serial: self.serial,
            texts: texts.len(),
            places,
        }
    }

    fn instances(&self) -> impl Iterator<Item = &Value> {
        let lists = self
            .resources
            .iter()
            .filter_map(|one| one["instances"].as_array());
        lists.flatten()
    }

    /// Returns the texts of its resources and outputs, in the same order each time.
    fn texts(&self) -> Vec<StateText> {
        let mut texts = Vec::new();
        for instance in self.instances() {
            collect(&instance["index_key"], false, &mut texts);
            collect(&instance["attributes"], false, &mut texts);
        }
        for output in self.outputs.values() {
            collect(&output.value, false, &mut texts);
        }
        texts
    }
}

/// Returns whether a value is stored together with its type, as that of an attribute is which takes any type.
pub(super) fn is_dynamic(value: &Value) -> bool {
    value
        .as_object()
        .is_some_and(|fields| fields.keys().eq(["type", "value"]))
}

fn collect(value: &Value, is_name: bool, texts: &mut Vec<StateText>) {
    match value {
        Value::Object(fields) => {
            let is_dynamic = is_dynamic(value);
            for (key, field) in fields {
                texts.push(StateText {
                    content: key.clone(),
                    is_name: true,
                });
                collect(field, is_name || is_dynamic && key == "type", texts);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect(item, is_name, texts);
            }
        }
        Value::String(text) => {
            texts.push(StateText {
                content: text.clone(),
                is_name,
            });
            // The tool shows a text that is JSON field by field, without its escapes.
            if text.trim_start().starts_with(['{', '['])
                && let Ok(inner) = serde_json::from_str(text)
            {
                collect(&inner, is_name, texts);
            }
        }
        Value::Number(number) => texts.push(StateText {
            content: number.to_string(),
            is_name,
        }),
        Value::Null | Value::Bool(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_found_again_by_its_place_in_any_part_of_a_state() {
        for secret in ["hunter2", "ü<&>\"é", "first line\nsecond line", "123456"] {
            let mut mask = Redactor::default();
            mask.add(secret);
            let number = secret.parse::<u64>().map_or(json!(secret), Value::from);
            let document = json!({"a": secret}).to_string().replace('<', "\\u003c");
            for instance in [
                json!({"index_key": secret}),
                json!({"attributes": {"a": [1, number]}}),
                json!({"attributes": {"a": format!("é://{secret}@host/{secret}")}}),
                json!({"attributes": {"tags": {secret: true}}}),
                json!({"attributes": {"policy": document}}),
            ] {
                let state = json!({"resources": [{"instances": [instance]}]});
                let state: TofuState = serde_json::from_value(state).unwrap();
                let texts = state.texts();
                let places = state.places_of(&mask);
                let mut later = Redactor::default();
                for found in secrets_at(&places, &texts).unwrap() {
                    later.add(found);
                }
                let shown = later.text(&format!("{secret} host"));
                assert_eq!(shown.replace(['*', '\n'], ""), " host", "{instance}");
                assert_eq!(secrets_at(&places, &texts[1..]), None);
            }
        }
    }
}
