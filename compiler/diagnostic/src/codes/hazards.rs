codes! {
    HAZARD_REMOVAL: Hazard = "NYL-HAZARD-REMOVAL",
        "An Application would leave although its Release was not deleted, or it has hooks that could then not run.",
        "restore the Release, or delete its file; to rename it, keep the Application's name with `spec.argocd.applicationName`";
    HAZARD_DATA: Hazard = "NYL-HAZARD-DATA",
        "An object that holds data would be deleted: a volume claim, a volume, a CRD, a StatefulSet with claim templates, an unprotected Namespace, or a kind in `[publication] protect`.",
        "restore the object, or first publish it with a sync option or a deletion policy that keeps it";
    HAZARD_SECRET: Hazard = "NYL-HAZARD-SECRET",
        "A password or key that a chart generated would be published for the first time, in plain text.",
        "set it in the chart's values, or point the chart at a Secret that is managed outside Git";
    HAZARD_ROTATION: Hazard = "NYL-HAZARD-ROTATION",
        "A generated value that is published cannot be kept, so whatever relies on it would be locked out.",
        "undo the change that needs a new value, or draw it anew on purpose with --rotate";
    HAZARD_OLDER: Hazard = "NYL-HAZARD-OLDER",
        "The source commit is an ancestor of the one that the published tree came from.",
        "publish from the newest commit; to roll back, revert the change in the source";
    HAZARD_STRANDED: Hazard = "NYL-HAZARD-STRANDED",
        "The branch has a tree of this target under another prefix, which Argo CD would go on deploying.",
        "restore `publication.pathPrefix`, or remove the old tree with `nyl publish-tree --remove-prefix`";
    ACCEPT_UNUSED = "NYL-ACCEPT-UNUSED",
        "An `[[accept]]` entry or an --accept flag matches nothing.",
        "remove it, so that it cannot let a later slip through, or correct its subject";
    APPLICATION_REMOVED = "NYL-APPLICATION-REMOVED",
        "An Application leaves the tree. Argo CD deletes it with its objects, unless its deletion policy is `Orphan`.",
        "if that is not meant, restore its Release";
}
