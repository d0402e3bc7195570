//! The last stage of a Release: writes the bytes of each object's file, and keeps the summary that the tree needs.

use std::ops::Range;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_yaml::Value;
use serde::{Deserialize, Serialize};

use super::expand::{Expanded, ExpandedObject};
use super::provenance::secret_comments;
use super::{Bundle, Manifests, Object, denied_apis, skip_marker};
use crate::db::{Fact, Tracer};
use crate::project::document::{as_mapping, mapping_at, text_at};

/// Where the bytes of one file are within a pack, and their digest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Packed {
    pub range: Range<usize>,
    /// Where the provenance comments end and the object starts.
    pub body: usize,
    pub sha256: Sha256,
}

/// Returns the bundle of a Release whose objects are final.
pub(super) fn pack(tracer: &Tracer<'_>, manifests: &Manifests, expanded: Expanded<'_>) -> Bundle {
    let sharing = tracer.sharing();
    let mut writer = tracer.pack_writer(sharing.as_ref().map(|it| &it.files));
    let mut objects = Vec::with_capacity(expanded.objects.len());
    let mut definitions = Bundle::default();
    for ExpandedObject {
        mut value,
        identity,
        lineage,
        values,
    } in expanded.objects
    {
        if identity.is_crd() {
            definitions.note_crd(&value);
        }
        let mut comments = lineage.comments(&identity);
        // A Secret is masked whatever it holds.
        if let Some(values) = values
            .as_ref()
            .filter(|_| identity.kind != "Secret" || value["apiVersion"] != "v1")
        {
            comments += &secret_comments(values);
        }
        let empties = Empties {
            labels: expanded.strips_empty_labels,
            null_annotations: lineage.template.is_some(),
        };
        if identity.is_namespace() {
            empties.drop_from(&mut value);
        }
        let name = writer.name(&value, || format!("{empties:?}{comments}"));
        let (range, (comments_length, sha256)) = writer.append(name, |bytes| {
            empties.drop_from(&mut value);
            let packed = append_to_pack(bytes, &comments, &value);
            (packed.body - packed.range.start, packed.sha256)
        });
        objects.push(Object {
            packed: Packed {
                body: range.start + comments_length,
                range,
                sha256,
            },
            document: lineage.root_index,
            generated: lineage.depth() > 0,
            template: lineage.template,
            held_in: lineage.held_in,
            patches: lineage.patches,
            namespace: identity
                .is_namespace()
                .then(|| Box::new((comments, Arc::unwrap_or_clone(value)))),
            identity,
            values,
        });
    }
    let mut used_files = Vec::new();
    for fact in tracer.facts() {
        if let Fact::File(path) = fact {
            used_files.push(path.clone());
        }
    }
    let release = manifests.release.as_ref();
    Bundle {
        release: release.map(|(release, document)| (release.clone(), document.number)),
        objects,
        pack: Some(writer.finish()),
        cluster_scoped_kinds: definitions.cluster_scoped_kinds,
        defined_apis: definitions.defined_apis,
        denied_apis: expanded.denied_apis,
        files: [&manifests.files[..], &expanded.patch_files].concat(),
        used_files,
        data_files: manifests.data_files.clone(),
        values_patterns: manifests.values_patterns.clone(),
        helm_renders: expanded.helm_renders,
        warnings: expanded.warnings,
        unkept_warnings: expanded.unkept_warnings,
    }
}

/// Which empty labels and annotations are left out of a file, beside `annotations: {}`. They mean nothing to a cluster.
/// Nyl 0.5.9 drops just these, and taking over its tree should show no change.
///
/// This is no step of `transform`, which would have to copy an object that targets share.
#[derive(Clone, Copy, Debug)]
struct Empties {
    labels: bool,
    null_annotations: bool,
}

impl Empties {
    fn drop_from(self, object: &mut Arc<Value>) {
        let is_dropped = |key: &str, value: &Value| match (key, value) {
            ("labels", Value::Object(labels)) => labels.is_empty() && self.labels,
            ("annotations", Value::Object(annotations)) => annotations.is_empty(),
            ("annotations", Value::Null) => self.null_annotations,
            _ => false,
        };
        let mut metadata = object["metadata"].as_object().into_iter().flatten();
        if metadata.any(|(key, value)| is_dropped(key, value)) {
            let metadata = mapping_at(as_mapping(Arc::make_mut(object)), "metadata");
            metadata.retain(|key, value| !is_dropped(key, value));
        }
    }
}

impl Bundle {
    /// How many levels of a CRD [`Self::note_crd`] reads.
    pub(super) const CRD_LEVELS: usize = 4;

    /// Takes note of what a CRD defines.
    pub(super) fn note_crd(&mut self, crd: &Value) {
        self.defined_apis.extend(denied_apis::defined_by(crd));
        if crd["spec"]["scope"] == "Cluster" {
            let group = text_at(crd, &["spec", "group"]);
            let kind = text_at(crd, &["spec", "names", "kind"]);
            self.cluster_scoped_kinds.push((group.into(), kind.into()));
        }
    }
}

/// Appends `object` to a pack, after `comments`.
pub(crate) fn append_to_pack(pack: &mut String, comments: &str, object: &Value) -> Packed {
    let start = pack.len();
    pack.push_str(comments);
    let mut body = pack.len();
    nyl_yaml::write(object, pack);
    if skip_marker::is_in(&pack[start..]) {
        pack.truncate(start);
        pack.push_str(&skip_marker::defuse_comments(comments));
        body = pack.len();
        pack.push_str(&skip_marker::escaped_yaml(object));
    }
    Packed {
        range: start..pack.len(),
        body,
        sha256: Sha256::of(&pack.as_bytes()[start..]),
    }
}
