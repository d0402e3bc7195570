codes! {
    SOURCE_ADDRESS: Source = "NYL-SOURCE-ADDRESS",
        "A remote source's address is malformed, has a scheme that is not allowed, or holds credentials.",
        "correct the address; keep credentials in Git's helpers, or in Helm's or Docker's configuration";
    SOURCE_UNREACHABLE: Source = "NYL-SOURCE-UNREACHABLE",
        "A server could not be reached, stalled, failed, or cut a download off.",
        "check the address, the network and any proxy, then try again; `nyl vendor` removes the need for the server";
    SOURCE_DENIED: Source = "NYL-SOURCE-DENIED",
        "A server wants credentials, or refused the ones it was given.",
        "log in with `helm repo add`, `helm registry login` or `docker login`";
    SOURCE_NOT_FOUND: Source = "NYL-SOURCE-NOT-FOUND",
        "A server has no such file, chart, version, revision or path.",
        "correct the address, name or version";
    SOURCE_DIGEST: Source = "NYL-SOURCE-DIGEST",
        "A download does not have the digest that its index or registry states.",
        "try again; if it persists, tell the repository's owner";
    SOURCE_CONTENT: Source = "NYL-SOURCE-CONTENT",
        "A server answered with something other than the index, chart or manifest that was asked for.",
        "check that the address names the content itself, not a page about it";
    SOURCE_EMPTY: Refusal = "NYL-SOURCE-EMPTY",
        "A RemoteManifest's URL answered with no document, so whatever it held before would leave the tree.",
        "check the address; once the server has the file again, fetch it with --refresh or `nyl vendor --refresh`";
    SOURCE_ARCHIVE: Source = "NYL-SOURCE-ARCHIVE",
        "An archive or a Git tree is damaged, or has a path or a link that leaves it.",
        "use another version, or ask its owner to package it again";
    SOURCE_OFFLINE: Source = "NYL-SOURCE-OFFLINE",
        "A remote source is neither vendored nor cached, and the network may not be used.",
        "run once without --offline, or vendor the source with `nyl vendor`";
    SOURCE_CREDENTIALS: Source = "NYL-SOURCE-CREDENTIALS",
        "Helm's or Docker's configuration could not be read, or a credential helper failed.",
        "repair the file or the helper, or log in again";
    CHART_DEPENDENCY = "NYL-CHART-DEPENDENCY",
        "A chart's dependency is not in its charts/ folder and cannot be fetched as declared.",
        "correct `dependencies` in Chart.yaml, then run `helm dependency update`";
    VENDOR_DISABLED: Source = "NYL-VENDOR-DISABLED",
        "`nyl vendor` was run in a project that does not use vendoring.",
        "add a `[vendor]` section with `mode = \"preferred\"` or `mode = \"required\"` to nyl.toml";
    VENDOR_LOCK: Source = "NYL-VENDOR-LOCK",
        "The vendor lock is missing, malformed, or of a version that this release does not know.",
        "restore lock.yaml from Git, or delete it and run `nyl vendor`";
    VENDOR_NOT_LOCKED: Source = "NYL-VENDOR-NOT-LOCKED",
        "A remote source that must be vendored is not in the vendor lock.",
        "run `nyl vendor` and commit the vendor folder";
    VENDOR_MISSING: Source = "NYL-VENDOR-MISSING",
        "The file of a locked artifact does not exist.",
        "restore the file from Git, or run `nyl vendor` to fetch it again";
    VENDOR_ALTERED: Source = "NYL-VENDOR-ALTERED",
        "A vendored artifact does not have the digest that the lock records.",
        "restore the file from Git, or run `nyl vendor` to fetch it again";
    VENDOR_LFS_POINTER: Source = "NYL-VENDOR-LFS-POINTER",
        "A Git LFS pointer stands where a vendored artifact should be.",
        "run `git lfs install` and `git lfs pull`; in CI, turn LFS on for the checkout";
    VENDOR_UNREFERENCED: Source = "NYL-VENDOR-UNREFERENCED",
        "The vendor lock has an entry that no target reads.",
        "run `nyl vendor --prune` and commit the vendor folder";
    VENDOR_STRAY: Source = "NYL-VENDOR-STRAY",
        "The vendor folder has an artifact file that the lock does not name.",
        "run `nyl vendor --prune`";
    VENDOR_IGNORED: Source = "NYL-VENDOR-IGNORED",
        "Git ignores a vendored artifact, so a commit would leave it out.",
        "find the rule with `git check-ignore -v`, and narrow it or add an exception such as `!/vendor/**`";
    VENDOR_ATTRIBUTES: Source = "NYL-VENDOR-ATTRIBUTES",
        "The vendor folder's .gitattributes is not the one that `nyl vendor` writes.",
        "run `nyl vendor`; put rules of your own in a .gitattributes above the vendor folder";
    VENDOR_UPSTREAM_CHANGED: Source = "NYL-VENDOR-UPSTREAM-CHANGED",
        "A pinned coordinate now has other content than the vendor lock records.",
        "find out why it was replaced, and review `nyl diff-tree` before you commit the vendor folder";
    VENDOR_STAND_IN: Source = "NYL-VENDOR-STAND-IN",
        "A target of an environment does not render with made-up values for its units' outputs and its parameters.",
        "give the Release's input, or the template's parameter, a `default` with which the target renders";
    SOURCE_LOCK_STALE: Source = "NYL-SOURCE-LOCK-STALE",
        "A locked `commit` is not the one that its `revision` names now.",
        "run `nyl update source-locks` and commit the change";
    SOURCE_LOCK_EDIT: Source = "NYL-SOURCE-LOCK-EDIT",
        "A locked `commit` is not written in a way that can be edited in place.",
        "write `commit` and `revision` out beside each other, without a template or an alias";
    SECRETS: Machine = "NYL-SECRETS",
        "nyl-secrets.yaml, the file that it names or an encrypted values file cannot be read or decrypted.",
        "correct nyl-secrets.yaml: `type` is `sops` or `file`, and `path` names a YAML mapping";
    SECRETS_VISIBLE: Machine = "NYL-SECRETS-VISIBLE",
        "A file of plain secrets is tracked by Git, or is not ignored.",
        "add the file to .gitignore and untrack it with `git rm --cached`, or encrypt it and use `type: sops`";
}
