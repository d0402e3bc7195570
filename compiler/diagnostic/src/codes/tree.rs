codes! {
    OBJECT_CONFLICT = "NYL-OBJECT-CONFLICT",
        "Two Releases of one target yield the same object, and Argo CD would have them fight over it.",
        "keep the object in one Release, or rename it in the other";
    NAMESPACE_SCOPE = "NYL-NAMESPACE-SCOPE",
        "An object is in a namespace that its Release does not declare.",
        "add the namespace to the Release's `spec.additionalNamespaces`, or move the object";
    NAMESPACE_OWNER = "NYL-NAMESPACE-OWNER",
        "A namespace does not have exactly one owner, or is authored by a Release that does not own it.",
        "declare the same `sharedNamespaces.<name>.owner` in each group that uses the namespace";
    NAMESPACE_POLICY = "NYL-NAMESPACE-POLICY",
        "An authored Namespace has a sync option that contradicts its group's `namespace` policy.",
        "remove the option from the annotation, or change the group's `prunePolicy` or `deletePolicy`";
    PROJECT_SCOPE = "NYL-PROJECT-SCOPE",
        "A Release uses a namespace or a cluster-scoped object that its group's `projectTemplate` does not admit.",
        "add it to the `projectTemplate`, or take it out of the Release";
    OVERRIDE = "NYL-OVERRIDE",
        "A Release's `applicationOverride` sets something that its group does not let it set.",
        "admit it in the group's `releaseCustomization`, or remove it";
    CATALOG_NAME = "NYL-CATALOG-NAME",
        "An Application or AppProject has a name that Kubernetes refuses, or that another one has.",
        "make names distinct with `applicationNameTemplate`, `projectTemplate.name` or `applicationNamespace`";
    OUTPUT_OVERLAP = "NYL-OUTPUT-OVERLAP",
        "Two Releases would be written to one folder, one inside the other, or into `_nyl`.",
        "give the groups distinct `outputPath`s";
    FOLDER_SIZE: Refusal = "NYL-FOLDER-SIZE",
        "A Release renders to more than the 10,000,000 bytes that Argo CD reads of a folder by default.",
        "split the Release, such as into one for its CRDs; or raise `reposerver.max.combined.directory.manifests.size` and accept this";
    INDEX = "NYL-INDEX",
        "A tree's `_nyl/index.json` cannot be read, or has a version that this nyl does not know.",
        "restore the index from Git, or use the nyl that wrote it";
    TREE_OWNER = "NYL-TREE-OWNER",
        "The folder holds the tree of another target, Cluster, repository or environment.",
        "render somewhere else, or delete that tree yourself if it is meant to be replaced";
    TREE_EDITED = "NYL-TREE-EDITED",
        "A file that the index owns was edited or deleted.",
        "pass --force to write it again from the current render";
    TREE_UNOWNED = "NYL-TREE-UNOWNED",
        "Something that the index does not own is where a rendered file belongs.",
        "move it away or delete it; nyl never overwrites it";
    TREE_LINK = "NYL-TREE-LINK",
        "A symbolic link is on the way to a rendered file. Links below the output folder are never followed.",
        "remove the link";
    TREE_EMPTY = "NYL-TREE-EMPTY",
        "The render would take a target from some Releases to none.",
        "check the target's selector and its groups' sources; pass --allow-empty if this is meant";
    TARGET_DEPARTED = "NYL-TARGET-DEPARTED",
        "A target is no longer declared. nyl leaves its published tree alone, so Argo CD goes on deploying it.",
        "restore the target; or remove its Applications from Argo CD, and then its folder from the branch";
    TREE_TAKEOVER = "NYL-TREE-TAKEOVER",
        "The tree was written by Nyl 0.5.9, and some of its objects change now that it is taken over.",
        "review these changes before you publish them";
    CACHE_DAMAGED: Machine = "NYL-CACHE-DAMAGED",
        "A cache entry was lost while it was in use.",
        "run the command again, or with --no-cache";
}
