//! The stage between expanding and packing, which sees all of a Release's objects at once and changes them.
//!
//! A step that changes an object's kind, namespace or name must set its `identity` too.

use std::sync::Arc;

use nyl_diagnostic::Outcome;

use super::expand::{Expanded, ExpandedObject};
use super::{ANNOTATION_PREFIX, Manifests, ReleaseFile, checksum, patches};
use crate::db::Tracer;
use crate::project::control::ApplicationGroup;
use crate::project::document::{as_mapping, mapping_at};
use crate::project::settings::StripEmptyLabels;

/// Applies each step to the objects of a Release.
pub(super) fn transform(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &Manifests,
    expanded: &mut Expanded<'_>,
) -> Outcome<()> {
    if let Some((release, document)) = &manifests.release
        && !(release.spec.patches.is_empty() && release.spec.images.is_empty())
    {
        let destination = destination(tracer, entry, manifests)?;
        patches::apply(
            tracer,
            entry,
            &release.spec,
            document,
            &destination,
            expanded,
        )?;
    }
    let of_project = tracer
        .settings(&entry.home)?
        .project
        .strip_empty_metadata_labels;
    let of_release = manifests
        .release
        .as_ref()
        .and_then(|(release, _)| release.spec.strip_empty_metadata_labels);
    expanded.strips_empty_labels = of_release.unwrap_or(of_project) == StripEmptyLabels::Always;
    if tracer.expansion().track_parent {
        for object in &mut expanded.objects {
            annotate_with_parent(object);
        }
    }
    if checksum::is_asked_for(&expanded.objects) {
        let destination = destination(tracer, entry, manifests)?;
        let is_partial = tracer.expansion().only_source_kind.is_some();
        checksum::apply(expanded, &destination, is_partial)?;
    }
    Ok(())
}

/// Returns the namespace that the objects go to which name none.
pub(super) fn destination(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &Manifests,
) -> Outcome<String> {
    let group = entry
        .group
        .as_ref()
        .map(|name| tracer.control::<ApplicationGroup>(name));
    let of_group = group
        .transpose()?
        .and_then(|it| it.spec.destination_namespace);
    let of_release = manifests
        .release
        .as_ref()
        .map(|(it, _)| &it.metadata.namespace);
    Ok(of_group
        .as_ref()
        .or(of_release)
        .map_or("default", |name| name)
        .into())
}

/// Annotates a generated object with the names of its generator.
fn annotate_with_parent(object: &mut ExpandedObject<'_>) {
    let Some(parent) = object.lineage.parent() else {
        return;
    };
    let metadata = mapping_at(as_mapping(Arc::make_mut(&mut object.value)), "metadata");
    let annotations = mapping_at(metadata, "annotations");
    let names = [
        ("api-version", Some(&parent.api_version)),
        ("kind", Some(&parent.kind)),
        ("name", Some(&parent.name)),
        ("namespace", parent.namespace.as_ref()),
    ];
    for (key, name) in names {
        if let Some(name) = name {
            annotations.insert(
                format!("{ANNOTATION_PREFIX}/parent-{key}"),
                name.as_str().into(),
            );
        }
    }
}
