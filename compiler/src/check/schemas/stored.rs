//! An object as the API server holds it once it has read it. That is what rules and policies see, and what an update is
//! compared with.

use nyl_kubernetes::Quantity;
use nyl_kubernetes::cel::{Data, ListKind, MappingKind};
use nyl_yaml::Value;
use serde_json::json;

use super::api::Api;
use super::contract::version;
use super::defaults::{self, UNKNOWN};
use super::schema::{Schema, Shape};
use crate::release::Identity;

/// The booleans and numbers that are no pointers in Go, so that `false` or 0 is the same as leaving them out.
const PLAIN_FIELDS: [&str; 24] = [
    "deprecated",
    "failureThreshold",
    "globalDefault",
    "healthCheckNodePort",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "hostPort",
    "initialDelaySeconds",
    "insecureSkipTLSVerify",
    "minReadySeconds",
    "nodePort",
    "paused",
    "periodSeconds",
    "preserveUnknownFields",
    "publishNotReadyAddresses",
    "readOnly",
    "stdin",
    "stdinOnce",
    "successThreshold",
    "targetPort",
    "timeoutSeconds",
    "tty",
    "unschedulable",
];

/// The fields whose empty value is kept, against the rule for their name or their type.
const POINTERS: [(&str, &str); 8] = [
    ("core.v1.CSIVolumeSource", "fsType"),
    ("core.v1.CSIVolumeSource", "readOnly"),
    ("core.v1.PersistentVolumeClaimSpec", "storageClassName"),
    (
        "core.v1.PersistentVolumeClaimSpec",
        "volumeAttributesClassName",
    ),
    ("core.v1.PodDNSConfigOption", "value"),
    ("core.v1.PodSpec", "runtimeClassName"),
    ("core.v1.TypedLocalObjectReference", "apiGroup"),
    ("networking.v1.IngressSpec", "ingressClassName"),
];

/// An object without its empty fields, and with its defaults.
#[derive(serde::Serialize)]
pub(in crate::check) struct StoredObject {
    pub value: Value,
    /// Why it may have further defaults, if it may.
    gaps: Option<String>,
}

impl StoredObject {
    /// `custom` is the schema from the object's CRD.
    pub(super) fn new(
        api: &Api,
        custom: Option<&Schema>,
        identity: &Identity,
        mut value: Value,
    ) -> Self {
        let built_in = api.type_of(&identity.api_version, &identity.kind);
        let mut is_whole = false;
        if let Some(name) = built_in {
            decode_named(api, name, &mut value);
            defaults::fill_in_object(name, &mut value);
            is_whole = defaults::cover(identity.group(), version(identity));
        } else {
            if let Some(schema) = custom {
                apply_defaults(schema, &mut value);
                is_whole = schema.plural.is_some();
            }
            if let Some(metadata) = value.get_mut("metadata") {
                decode_named(api, super::api::METADATA, metadata);
            }
        }
        if let Some(fields) = value.as_object_mut() {
            fields.remove("status");
        }
        let gaps = (!is_whole).then(|| format!("the defaults of {} are not known", identity.kind));
        Self { value, gaps }
    }

    /// Returns it as a policy sees it while it is created in `namespace`.
    pub fn admitted(&self, identity: &Identity, namespace: Option<&str>) -> Data {
        let mut metadata = self.value["metadata"].clone();
        if let Some(fields) = metadata.as_object_mut() {
            fields.remove("namespace");
            fields.extend(namespace.map(|name| ("namespace".into(), name.into())));
        }
        let of_server = json!({"name": "?", "uid": "?", "creationTimestamp": "?", "generation": "?", "managedFields": "?"});
        defaults::or_else(&mut metadata, &of_server);
        let kind = match &self.gaps {
            Some(why) => MappingKind::Incomplete(why.as_str().into()),
            None => MappingKind::Plain,
        };
        let mut entries = Vec::new();
        for (key, value) in self.value.as_object().into_iter().flatten() {
            entries.push(match &**key {
                "metadata" => (&**key, as_data(key, &metadata, &MappingKind::Plain)),
                _ => (&**key, as_data(key, value, &kind)),
            });
        }
        if !["ConfigMap", "Secret", "ServiceAccount"].contains(&&*identity.kind) {
            entries.push(("status", unknown("status")));
        }
        Data::mapping(entries, kind)
    }
}

fn unknown(field: &str) -> Data {
    Data::server_only(format!("only the server knows `{field}`"))
}

fn as_data(name: &str, value: &Value, kind: &MappingKind) -> Data {
    match value {
        Value::Object(entries) => {
            let entries = entries
                .iter()
                .map(|(key, value)| (&**key, as_data(key, value, kind)));
            Data::mapping(entries, kind.clone())
        }
        Value::Array(items) => Data::list(
            items.iter().map(|item| as_data(name, item, kind)),
            ListKind::Atomic,
        ),
        _ if value == UNKNOWN => unknown(name),
        _ => Data::json(value),
    }
}

/// Drops the nulls that a CRD does not allow, and fills in its defaults.
pub(super) fn apply_defaults(schema: &Schema, value: &mut Value) {
    match value {
        Value::Object(entries) => {
            let schema_of = |key: &str| schema.fields.get(key).or(schema.each.as_deref());
            entries.retain(|key, value| {
                !value.is_null() || schema_of(key).is_none_or(Schema::takes_null)
            });
            for (key, field) in &schema.fields {
                if let Some(default) = field
                    .default
                    .as_ref()
                    .filter(|_| !entries.contains_key(key))
                {
                    entries.insert(key.clone(), (**default).clone());
                }
            }
            for (key, value) in entries {
                if let Some(field) = schema_of(key) {
                    apply_defaults(field, value);
                }
            }
        }
        Value::Array(items) => {
            if let Some(each) = &schema.each {
                for item in items {
                    apply_defaults(each, item);
                }
            }
        }
        Value::Null if !schema.keeps_null => {
            if let Some(default) = schema.default.as_ref().filter(|default| !default.is_null()) {
                *value = (**default).clone();
                apply_defaults(schema, value);
            }
        }
        _ => {}
    }
}

/// Does to a value what reading it into a Go type, defaulting that and writing it again does.
fn decode_named(api: &Api, name: &str, value: &mut Value) {
    // A CRD's schema is left as it is: it is large, and no default is in it.
    let schema = api
        .types
        .get(name)
        .filter(|_| !name.ends_with(".JSONSchemaProps"));
    let (Some(schema), Some(entries)) = (schema, value.as_object_mut()) else {
        return;
    };
    entries.retain(|key, value| {
        schema
            .fields
            .get(key)
            .is_none_or(|field| !is_omitted(name, schema, key, field, value))
    });
    defaults::fill_in(name, value);
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        if let Some(field) = schema.fields.get(key) {
            decode(api, field, value);
        }
    }
}

fn decode(api: &Api, schema: &Schema, value: &mut Value) {
    match (&schema.reference, &schema.each, &mut *value) {
        (Some(name), ..) => decode_named(api, name, value),
        (_, Some(each), Value::Array(items)) => {
            for item in items {
                decode(api, each, item);
            }
        }
        (_, Some(each), Value::Object(entries)) => {
            for item in entries.values_mut() {
                decode(api, each, item);
            }
        }
        (.., Value::Null) if schema.shape == Shape::String => *value = "".into(),
        _ if schema.shape == Shape::Quantity => {
            if let Some(quantity) = quantity(value) {
                *value = quantity.to_string().into();
            }
        }
        _ => {}
    }
}

pub(super) fn quantity(value: &Value) -> Option<Quantity> {
    match value {
        Value::Null => Some(Quantity::of_integer(0)),
        Value::String(text) => Quantity::parse(text.trim()).ok(),
        _ => Quantity::parse(&value.to_string()).ok(),
    }
}

fn is_omitted(type_name: &str, owner: &Schema, key: &str, field: &Schema, value: &Value) -> bool {
    let is_empty = match value {
        Value::Null => return true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty() && field.each.is_some(),
        _ => (value == false || value == 0) && PLAIN_FIELDS.contains(&key),
    };
    is_empty
        && !owner.required.iter().any(|name| name == key)
        && !POINTERS.contains(&(type_name, key))
}
