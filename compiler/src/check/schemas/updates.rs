//! What the schemas of a Cluster say to the change of one object.

use std::collections::HashMap;

use nyl_diagnostic::Diagnostic;
use nyl_kubernetes::cel::Undecided;
use nyl_yaml::Value;
use rayon::prelude::*;

use super::api::{Versions, defined_by, versions_of};
use super::contract::{Schemas, version};
use super::examine::group_kind;
use super::finding::{Judge, Remarks, Unchecked};
use super::immutable::{self, Change, SyncMethod};
use super::rules;
use super::schema::Schema;
use super::stored::StoredObject;
use crate::check::hazards::has_sync_option;
use crate::compare::HeldObject;
use crate::release::Identity;

/// A Cluster's schemas with the CRDs of a tree, while its changes are judged.
pub(in crate::check) struct UpdateSchemas<'s> {
    schemas: Schemas<'s>,
    crds: HashMap<String, RenderedCrd>,
}

struct RenderedCrd {
    versions: Versions,
    /// Whether its versions differ by more than their names.
    has_webhook: bool,
}

impl<'s> UpdateSchemas<'s> {
    pub fn new(schemas: Schemas<'s>, crds: &[(Identity, Value)]) -> Self {
        let crds = crds.par_iter().map(|(_, crd)| {
            let read = RenderedCrd {
                versions: versions_of(crd),
                has_webhook: crd["spec"]["conversion"]["strategy"] == "Webhook",
            };
            (defined_by(crd), read)
        });
        Self {
            schemas,
            crds: crds.collect(),
        }
    }

    fn custom(&self, identity: &Identity) -> Result<Option<&Schema>, Diagnostic> {
        let kind = group_kind(identity);
        let captured = self
            .schemas
            .captured()?
            .and_then(|api| api.custom.get(&kind));
        let versions = self.crds.get(&kind).map(|crd| &crd.versions).or(captured);
        Ok(versions.and_then(|versions| versions.get(version(identity))))
    }

    pub fn plural(&self, identity: &Identity) -> Result<Option<&str>, Diagnostic> {
        Ok(self
            .custom(identity)?
            .and_then(|schema| schema.plural.as_deref()))
    }

    pub fn as_stored(
        &self,
        identity: &Identity,
        object: Value,
    ) -> Result<StoredObject, Diagnostic> {
        let (api, _) = self.schemas.built_in()?;
        Ok(StoredObject::new(
            api,
            self.custom(identity)?,
            identity,
            object,
        ))
    }

    /// Returns `before` in the API version of `after`, unless only the cluster knows that conversion.
    pub fn converted(&self, before: &HeldObject, after: &Identity) -> Option<Value> {
        let is_renamed = || {
            self.crds
                .get(&group_kind(after))
                .is_some_and(|crd| !crd.has_webhook)
        };
        (before.identity.api_version == after.api_version || is_renamed()).then(|| {
            let mut value = before.value.clone();
            value["apiVersion"] = after.api_version.as_str().into();
            value
        })
    }

    pub fn judge(&self, before: &HeldObject, after: &HeldObject) -> Result<Remarks, Diagnostic> {
        let (api, _) = self.schemas.built_in()?;
        let identity = &after.identity;
        if api.type_of(&identity.api_version, &identity.kind).is_some() {
            // An older version of a kind is read as the newer, since the fixed fields have kept their places.
            let [old, new] =
                [before, after].map(|it| StoredObject::new(api, None, identity, it.value.clone()));
            let change = Change {
                before: &old.value,
                after: &new.value,
                written: [&before.value, &after.value],
            };
            return Ok(immutable::remarks(
                &identity.kind,
                change,
                sync_method(after),
            ));
        }
        let mut remarks = Remarks::default();
        if let Some(schema) = self
            .custom(identity)?
            .filter(|schema| rules::compare_with_earlier(schema))
        {
            match self.converted(before, identity) {
                Some(before) => remarks = rules::on_update(schema, &before, &after.value),
                None => remarks.undecided.push(Unchecked {
                    judge: Judge::Change("`apiVersion`".into()),
                    why: Undecided::ServerOnly(
                        "only the server can convert the object for the rules of its CRD".into(),
                    ),
                }),
            }
        }
        Ok(remarks)
    }
}

/// An object's own sync options come before those of its Application.
fn sync_method(object: &HeldObject) -> SyncMethod {
    let is_on = |name: &str| {
        let option = format!("{name}=true");
        let of_application = object
            .application
            .iter()
            .filter_map(|it| it.value["spec"]["syncPolicy"]["syncOptions"].as_array());
        has_sync_option(&object.value, &option)
            || of_application.flatten().any(|listed| *listed == option)
                && !has_sync_option(&object.value, &format!("{name}=false"))
    };
    if is_on("Replace") {
        SyncMethod::Replace
    } else if is_on("ServerSideApply") {
        SyncMethod::ServerSideApply
    } else {
        SyncMethod::ClientSideApply
    }
}
