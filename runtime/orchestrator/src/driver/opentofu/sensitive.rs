//! What a module and its state mark as sensitive. A provider may copy such a value to an attribute without the mark, and
//! the tool then prints it and hands it to an ordinary output.

use nyl_diagnostic::Redactor;
use nyl_environment::Settings;
use nyl_yaml::{Map, Value};

use super::rotation::is_dynamic;
use super::{TofuState, interface};
use crate::driver::variables::is_credential;
use crate::driver::{JobContext, JobFailure};

/// A shorter text may be a user's name or a port, which other values hold by right.
const SHORTEST_PASSWORD: usize = 10;

/// Returns the passwords that the runner passes to sensitive variables, whatever those are called.
pub(super) fn passed_variables(context: &JobContext<'_>, configuration: &[Vec<u8>]) -> Vec<String> {
    let mut passed = context.variables().iter();
    if !passed.any(|(name, _)| name.starts_with("TF_VAR_")) {
        return Vec::new();
    }
    let names = interface::sensitive_variables(configuration).into_iter();
    let values = names.filter_map(|name| context.variable(&format!("TF_VAR_{name}")));
    let texts = values.map(|value| value.to_string_lossy().into_owned());
    texts.filter(|it| it.len() >= SHORTEST_PASSWORD).collect()
}

/// An attribute that a state marks as sensitive.
struct MarkedAttribute<'s> {
    value: &'s Value,
    /// Whether its name says that it is a credential. Providers also mark attributes that hold whatever they are given.
    is_credential: bool,
}

impl TofuState {
    pub(super) fn sensitive_values(&self) -> impl Iterator<Item = &Value> {
        let outputs = self.outputs.values().filter(|output| output.sensitive);
        let attributes = self.marked_attributes().into_iter().map(|it| it.value);
        outputs.map(|output| &output.value).chain(attributes)
    }

    /// Fails if an output that would go on record holds one of its credentials.
    pub(super) fn require_no_credentials(
        &self,
        outputs: &Map,
        settings: &Settings,
    ) -> Result<(), JobFailure> {
        let mut credentials = Redactor::default();
        for marked in self.marked_attributes() {
            if let Some(text) = marked.value.as_str()
                && marked.is_credential
                && text.len() >= SHORTEST_PASSWORD
            {
                credentials.add(text);
            }
        }
        for (name, value) in outputs {
            let is_recorded = settings.outputs.get(name).is_some_and(|it| !it.sensitive);
            if is_recorded && credentials.finds(value) {
                return Err(JobFailure::secret_in(name));
            }
        }
        Ok(())
    }

    fn marked_attributes(&self) -> Vec<MarkedAttribute<'_>> {
        let mut marked = Vec::new();
        for resource in &self.resources {
            for instance in items(&resource["instances"]) {
                for path in items(&instance["sensitive_attributes"]) {
                    let steps = items(path);
                    let name = steps
                        .last()
                        .and_then(|it| without_type(&it["value"]).as_str());
                    marked.push(MarkedAttribute {
                        value: without_type(steps.iter().fold(&instance["attributes"], follow)),
                        is_credential: resource["type"] == "random_password"
                            || name.is_some_and(is_credential),
                    });
                }
            }
        }
        marked
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// Takes one step of a path in a state, which is the name of an attribute or a key with its type.
fn follow<'v>(value: &'v Value, step: &Value) -> &'v Value {
    let value = without_type(value);
    match without_type(&step["value"]) {
        Value::String(key) => &value[key],
        index => &value[index.as_u64().unwrap_or_default() as usize],
    }
}

fn without_type(value: &Value) -> &Value {
    if is_dynamic(value) {
        &value["value"]
    } else {
        value
    }
}
