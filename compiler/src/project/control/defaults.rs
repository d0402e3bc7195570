//! What Clusters and DeploymentTargets have unless they say otherwise, as `[defaults]` in `nyl.toml` gives it.

use nyl_yaml::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Destination, GitRepository, Kind, Reference};
use crate::db::place::Place;
use crate::db::{Db, PlaceKey};
use crate::project::document::{as_mapping, mapping_at};
use crate::project::settings::read_all_settings;

/// The two ways to name one repository, of which a target takes neither if it has one.
const REPOSITORY_FIELDS: [&str; 2] = ["repository", "repositoryRef"];

/// The fields that a fleet states once.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Defaults {
    /// The `destination` of each Cluster that has none.
    destination: Option<Destination>,
    /// The fields of `publication` for each DeploymentTarget that lacks them.
    publication: PublicationDefaults,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct PublicationDefaults {
    repository: Option<GitRepository>,
    repository_ref: Option<Reference>,
    /// The branch.
    revision: Option<String>,
    /// The folder on that branch.
    path_prefix: Option<String>,
}

impl Defaults {
    /// Adds to a resource what it lacks. A part of the wrong shape is left for its reader to refuse.
    pub(crate) fn fill(&self, kind: Kind, resource: &mut Value) {
        let (field, value) = match kind {
            Kind::Cluster if resource["spec"]["destination"].is_null() => {
                ("destination", without_nulls(json!(self.destination)))
            }
            Kind::DeploymentTarget => (
                "publication",
                self.publication(&resource["spec"]["publication"]),
            ),
            _ => return,
        };
        if !value.is_null() && matches!(resource["spec"], Value::Object(_) | Value::Null) {
            mapping_at(as_mapping(resource), "spec").insert(field.into(), value);
        }
    }

    /// Returns the `publication` of a target that has written `own`.
    pub fn publication(&self, own: &Value) -> Value {
        let mut whole = own.clone();
        let has_repository = REPOSITORY_FIELDS.iter().any(|field| !own[field].is_null());
        let defaults = without_nulls(json!(self.publication));
        for (field, value) in defaults.as_object().unwrap_or(&Map::new()) {
            let is_given =
                !own[field].is_null() || has_repository && REPOSITORY_FIELDS.contains(&&**field);
            if !is_given && (own.is_object() || own.is_null()) {
                whole[field] = value.clone();
            }
        }
        whole
    }
}

fn without_nulls(mut value: Value) -> Value {
    if let Value::Object(fields) = &mut value {
        fields.retain(|_, field| !field.is_null());
        for field in fields.values_mut() {
            *field = without_nulls(field.take());
        }
    }
    value
}

/// Returns the project's defaults. They need no fact, since they are part of the value of each resource that takes one.
#[salsa::tracked]
pub(crate) fn project_defaults(db: &dyn Db) -> Defaults {
    let settings = read_all_settings(db, PlaceKey::new(db, Place::default()));
    settings
        .as_ref()
        .map(|settings| settings.defaults.clone())
        .unwrap_or_default()
}
