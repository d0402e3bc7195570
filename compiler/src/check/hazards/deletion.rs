//! What Argo CD deletes when an object or an Application leaves a tree.

use nyl_yaml::Value;

use crate::compare::{Application, TreeView};
use crate::project::document::text_at;
use crate::release::Hook;

const FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";
const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// The annotations that make an object a hook, each with its values for a hook that runs on deletion.
const DELETE_HOOKS: [(&str, [&str; 2]); 2] = [
    ("helm.sh/hook", ["pre-delete", "post-delete"]),
    ("argocd.argoproj.io/hook", ["PreDelete", "PostDelete"]),
];

/// Whether an annotation, read as a list with commas, has this item.
fn annotation_lists(object: &Value, annotation: &str, item: &str) -> bool {
    let written = text_at(object, &["metadata", "annotations", annotation]);
    written.split(',').any(|one| one.trim() == item)
}

pub(in crate::check) fn has_sync_option(object: &Value, option: &str) -> bool {
    annotation_lists(object, SYNC_OPTIONS, option)
}

/// Whether Argo CD deletes an object and creates it again, where it would update another.
pub(in crate::check) fn is_recreated(object: &Value) -> bool {
    Hook::of(object).is_some()
        || has_sync_option(object, "Replace=true") && has_sync_option(object, "Force=true")
}

/// Whether Argo CD deletes an Application's objects once the Application has left the catalog.
pub(super) fn cascades(application: &Application) -> bool {
    let finalizers = application.value["metadata"]["finalizers"].as_array();
    let mut finalizers = finalizers.into_iter().flatten().filter_map(Value::as_str);
    finalizers.any(|finalizer| finalizer.starts_with(FINALIZER))
        && !has_sync_option(&application.value, "Prune=false")
}

/// Whether an object has asked to be left alone when its Application is deleted.
pub(super) fn opts_out_of_cascade(object: &Value) -> bool {
    has_sync_option(object, "Delete=false")
        || annotation_lists(object, "helm.sh/resource-policy", "keep")
}

pub(super) fn is_delete_hook(object: &Value) -> bool {
    DELETE_HOOKS.iter().any(|(annotation, events)| {
        events
            .iter()
            .any(|event| annotation_lists(object, annotation, event))
    })
}

/// Returns how to keep an Application that leaves, if `next` has it under another name or in another namespace.
pub(super) fn way_to_keep(application: &str, next: &TreeView<'_>) -> String {
    let (namespace, name) = application.split_once('/').unwrap_or(("", application));
    let has_name = |other: &Application| other.name.rsplit('/').next() == Some(name);
    if next.applications().any(|other| has_name(other)) {
        format!(
            "keep the Application's namespace with `applicationNamespace: {namespace}` in its group"
        )
    } else {
        format!(
            "keep the Application's name with `spec.argocd.applicationName: {name}` in the Release"
        )
    }
}
