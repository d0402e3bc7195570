codes! {
    ENVIRONMENT_UNKNOWN = "NYL-ENVIRONMENT-UNKNOWN",
        "No Environment has that name, and no EnvironmentTemplate has an instance of that name.",
        "check the name; if the declaration is gone, say where the state is with --state-repository";
    ENVIRONMENT_PARAMETER = "NYL-ENVIRONMENT-PARAMETER",
        "A parameter of an EnvironmentTemplate is missing, unknown or of the wrong type.",
        "pass each parameter to `nyl state init` as --param NAME=VALUE";
    UNIT_UNKNOWN = "NYL-UNIT-UNKNOWN",
        "The environment has no unit of that name.",
        "use a name from `nyl get units`";
    UNIT_CYCLE = "NYL-UNIT-CYCLE",
        "Units depend on each other in a circle.",
        "remove one `dependsOn` entry or `fromUnit` reference of the circle";
    UNIT_REFERENCE = "NYL-UNIT-REFERENCE",
        "A dependency is not among the environment's units, or a referenced output is undeclared, sensitive or absent.",
        "refer to a declared output that is not sensitive, of a unit that its environment selects";
    REFERENCE_INSTANCE_PRODUCER = "NYL-REFERENCE-INSTANCE-PRODUCER",
        "A unit depends on a unit of an EnvironmentTemplate. Instances come and go, so they can only read.",
        "move the producer into a declared Environment";
    INSTANCE_REMOVAL_PENDING = "NYL-INSTANCE-REMOVAL-PENDING",
        "An instance is due to be deleted, and is still there.",
        "set `allowTeardown: true` in its template, or pass --allow-teardown";
    UNIT_SCOPE_CONFLICT = "NYL-UNIT-SCOPE-CONFLICT",
        "Two units would manage the same resources.",
        "give each unit its own scope, or first tear down or forget the unit that has it";
    UNIT_RENAME = "NYL-UNIT-RENAME",
        "A unit has `movedFrom`, but the state has an incarnation under both names.",
        "drop `movedFrom`, or drop the record that is not wanted with `nyl state forget`";
    UNIT_ENV = "NYL-UNIT-ENV",
        "A variable or secret that a unit admits is missing, so the unit did not start.",
        "provide the variable or the secret, and run the command again";
    UNIT_FAILED = "NYL-UNIT-FAILED",
        "A unit's tool could not start, reported a failure, or did not give the declared outputs.",
        "see the tool's output; a unit that is not idempotent runs again after `nyl recover --unit NAME --retry`";
    UNIT_UNCERTAIN = "NYL-UNIT-UNCERTAIN",
        "A unit was interrupted, so nobody knows which of its effects happened.",
        "inspect its resources, then allow another attempt with `nyl recover --unit NAME --retry`";
    UNIT_HELD = "NYL-UNIT-HELD",
        "The unit is held, so its teardown was recorded but not carried out.",
        "end the hold with `nyl resume`";
    UNIT_RELEASED = "NYL-UNIT-RELEASED",
        "A unit left the state while its resources stay where they are.",
        "nothing is wrong; delete the resources yourself once nothing needs them";
    OUTPUT_UNKNOWN = "NYL-OUTPUT-UNKNOWN",
        "The unit's receipt has no output of that name. Sensitive outputs are never recorded.",
        "declare the output in the unit's `outputs`, and reconcile it";
    DRIFT_DETECTED = "NYL-DRIFT-DETECTED",
        "A unit's resources differ from what its last execution left.",
        "repair it with `nyl reconcile --unit UNIT --reapply`, or put the change into the source";
    DRIFT_UNKNOWN = "NYL-DRIFT-UNKNOWN",
        "The check of a unit for drift has failed, so it may or may not have drifted.",
        "remove the cause, and check again";
    DRIFT_NO_RECEIPT = "NYL-DRIFT-NO-RECEIPT",
        "A unit cannot be checked for drift, because no execution has finished with its present spec.",
        "reconcile it first";
    DRIFT_UNSUPPORTED = "NYL-DRIFT-UNSUPPORTED",
        "A unit that was named for a check for drift has no way to check.",
        "give the Command a `detectDrift` program";
    APPROVAL_REQUIRED = "NYL-APPROVAL-REQUIRED",
        "A unit needs an approval that was not given, or that was given for something else.",
        "review `nyl plan`, for a teardown with --teardown, then pass --approve NAME or --approve NAME=DIGEST";
    TEARDOWN_NOT_ALLOWED = "NYL-TEARDOWN-NOT-ALLOWED",
        "A unit left the environment or changed its kind, and nobody has asked for its teardown.",
        "restore the unit, or run `nyl reconcile --allow-teardown`";
    TEARDOWN_HAS_DEPENDENTS = "NYL-TEARDOWN-HAS-DEPENDENTS",
        "A retained unit, a unit that has not moved on yet, or a unit of another environment still uses the unit.",
        "tear down or forget the dependent first, or override with --allow-dependents";
    TEARDOWN_CLAIMED = "NYL-TEARDOWN-CLAIMED",
        "Another unit in the source names the state or the tree that the teardown would destroy.",
        "if the unit was renamed, set `movedFrom` in the new one";
    TEARDOWN_PROTECTED = "NYL-TEARDOWN-PROTECTED",
        "The Environment has `deletionProtection`, in the source or on record.",
        "drop `deletionProtection`, commit, and let a reconcile record the change";
    WITHDRAWAL_REJECTED = "NYL-WITHDRAWAL-REJECTED",
        "There is no teardown request to withdraw, or its destruction is under way.",
        "`nyl status` shows the requests; finish a teardown that is under way, and reconcile afterwards";
    TEARDOWN_WAITING = "NYL-TEARDOWN-WAITING",
        "A teardown has begun and waits for its workloads to disappear.",
        "run the command again once they are gone, or say that they are with --confirm-removed";
    TEARDOWN_INCOMPLETE = "NYL-TEARDOWN-INCOMPLETE",
        "A teardown could leave resources behind.",
        "meet the requirement in the source and reconcile, or tear down with --allow-incomplete and accept the leftovers";
    CONFIRMATION_DELIVERED = "NYL-CONFIRMATION-DELIVERED",
        "The confirmation went to the run that is waiting for it.",
        "nothing is wrong; `nyl status` shows when that run has finished";
    CONFIRMATION_REJECTED = "NYL-CONFIRMATION-REJECTED",
        "No teardown waits for that confirmation.",
        "`nyl status` shows which units wait";
    SOURCE_UNAVAILABLE: Source = "NYL-SOURCE-UNAVAILABLE",
        "The commit that holds a unit's files is neither in this clone nor on its remote.",
        "fetch the commit; or name a stand-in with --source REVISION, or for `nyl exec` use --worktree";
    SOURCE_OVERRIDE: Source = "NYL-SOURCE-OVERRIDE",
        "A unit is torn down with the files of another commit than the one it was created from.",
        "check that the teardown removed everything";
    SOURCE_UNUSED: Source = "NYL-SOURCE-UNUSED",
        "A teardown took no files from --source, which only stands in for commits that are gone.",
        "to tear down with the script or module of that revision, add --use-source";
    SOURCE_OLDER: Source = "NYL-SOURCE-OLDER",
        "The source commit is an ancestor of the deployed one, as in a stale clone or a job that is run again.",
        "update the clone; to roll back on purpose, name the commit with --source";
    SOURCE_UNKEPT: Source = "NYL-SOURCE-UNKEPT",
        "The refs that keep deployed commits reachable could not be updated.",
        "let nyl push below the coordination prefix, or keep the deployed commits on a branch";
    SOURCE_UNCOMMITTED: Source = "NYL-SOURCE-UNCOMMITTED",
        "The checkout declares units or values that the source commit does not have. They are not used.",
        "commit the changes";
    SOURCE_NOT_HEAD: Source = "NYL-SOURCE-NOT-HEAD",
        "The Environment's `source.revision` names another commit than the one that is checked out, and that one was planned.",
        "to plan the checkout's commit, as for a pull request, pass --source HEAD";
    ENVIRONMENT_UNDECLARED = "NYL-ENVIRONMENT-UNDECLARED",
        "A state still has units, but the source no longer leads to it, so no run looks after them.",
        "declare it again as it was, or end it with `nyl state delete -e NAME --teardown --state-repository URL`";
    SOURCE_UNPROTECTED: Source = "NYL-SOURCE-UNPROTECTED",
        "The source commit is not reachable from the environment's protected refs.",
        "merge and push the commit, or set `allowUnprotectedSource: true` in the Environment";
    STATE_MISSING = "NYL-STATE-MISSING",
        "The environment has no state at the place that its declaration names.",
        "check `spec.state`; for a new environment, run `nyl state init`";
    STATE_DELETED = "NYL-STATE-DELETED",
        "The environment's state was deleted.",
        "start again with `nyl state init --fresh`";
    STATE_IN_USE = "NYL-STATE-IN-USE",
        "The state still has units, or belongs to another environment or template.",
        "tear down or forget its units first, or choose another name or place";
    STATE_INVALID = "NYL-STATE-INVALID",
        "A state document cannot be read.",
        "revert the commit that damaged it";
    STATE_VERSION = "NYL-STATE-VERSION",
        "A state document was written by a newer nyl.",
        "upgrade nyl";
    STATE_UNSAVED = "NYL-STATE-UNSAVED",
        "A run could not write its transition commit.",
        "restore access to the state repository, then import the run's checkpoints with `nyl recover`";
    LEASE_HELD = "NYL-LEASE-HELD",
        "Another run is working on the environment.",
        "let it finish, or queue with --wait-lease; if its runner is gone, use `nyl lease break`";
    LEASE_BROKEN = "NYL-LEASE-BROKEN",
        "The last run's lease expired or was broken, and its results are not imported yet.",
        "run `nyl recover`, `nyl reconcile` or `nyl teardown`; each of them imports the run";
    LEASE_LOST = "NYL-LEASE-LOST",
        "This run's lease was broken or could not be renewed, so it started nothing more and wrote no state.",
        "run the command again, or `nyl recover`, to import what this run finished";
    RUN_IMPORTED = "NYL-RUN-IMPORTED",
        "The results of a run that did not finish were taken over.",
        "nothing is wrong, unless a unit is uncertain";
    RUN_STOPPED = "NYL-RUN-STOPPED",
        "--fail-fast ended the run at a unit that failed, is uncertain or needs an approval.",
        "deal with that unit, and run the command again";
    RUN_CANCELLED = "NYL-RUN-CANCELLED",
        "A signal cancelled the run. What had finished is recorded.",
        "run the command again";
}
