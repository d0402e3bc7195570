//! The generated values that a cluster has, which a diff and an apply keep.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_compiler::RenderedFile;
use nyl_compiler::compare::objects_in;
use nyl_compiler::db::world::Bytes;
use nyl_compiler::project::document::{as_mapping, mapping_at};
use nyl_compiler::release::Identity;
use nyl_diagnostic::Diagnostic;
use nyl_yaml::{Map, Value};

use super::object::without_server_fields;
use super::{Connection, RequestFailure};
use crate::mask::is_secret;

impl Connection {
    /// Returns the live counterpart of each object with generated values, as the file that a tree would have of it.
    /// `namespace` is where an object goes that names none.
    pub(super) fn baseline_of(
        &self,
        file: &RenderedFile,
        namespace: &str,
    ) -> Result<BTreeMap<String, Bytes>, Diagnostic> {
        let release = file.bundle.release.as_ref();
        let folder = release.map_or("release", |(release, _)| &release.metadata.name);
        let mut files = BTreeMap::new();
        for object in file.objects().filter(|object| object.values.is_some()) {
            let identity = &object.identity;
            let path = format!(
                "{folder}/{}/{}/{}.yaml",
                files.len(),
                identity.kind,
                identity.name
            );
            let live = self
                .counterpart(identity, namespace)
                .map_err(|failure| failure.while_trying(format_args!("read {identity}")))?;
            if let Some(live) = live
                && let Some((_, rendered)) = objects_in(&path, file.bytes(object)?)?.pop()
            {
                let text = nyl_yaml::to_string(&spelled_as(&live, &rendered));
                files.insert(
                    path,
                    [file.comments(object)?, text.as_bytes()].concat().into(),
                );
            }
        }
        Ok(files)
    }

    fn counterpart(
        &self,
        identity: &Identity,
        namespace: &str,
    ) -> Result<Option<Value>, RequestFailure> {
        let kind = self.resource(&identity.api_version, &identity.kind)?;
        let Some(kind) = kind.filter(|_| !identity.generated) else {
            return Ok(None);
        };
        let namespace = identity.namespace.as_deref().unwrap_or(namespace);
        self.get(&kind, kind.namespaced.then_some(namespace), &identity.name)
    }
}

/// Returns a live object with its namespace, and a Secret's texts, where the chart prints them.
fn spelled_as(live: &Value, rendered: &Value) -> Value {
    let mut object = without_server_fields(live);
    let metadata = mapping_at(as_mapping(&mut object), "metadata");
    metadata.remove("namespace");
    if let Some(namespace) = rendered["metadata"].get("namespace") {
        metadata.insert("namespace".into(), namespace.clone());
    }
    let texts = rendered["stringData"]
        .as_object()
        .filter(|_| is_secret(live));
    for key in texts.into_iter().flat_map(Map::keys) {
        let encoded = mapping_at(as_mapping(&mut object), "data").remove(key);
        let bytes = encoded.and_then(|it| BASE64_STANDARD.decode(it.as_str()?).ok());
        if let Some(text) = bytes.and_then(|bytes| String::from_utf8(bytes).ok()) {
            mapping_at(as_mapping(&mut object), "stringData").insert(key.clone(), text.into());
        }
    }
    object
}
