codes! {
    SCHEMA_UNKNOWN_FIELD = "NYL-SCHEMA-UNKNOWN-FIELD",
        "An object has a field that its kind does not.",
        "remove the field, or check its indentation; if the cluster does have it, run `nyl capture cluster`";
    SCHEMA_TYPE = "NYL-SCHEMA-TYPE",
        "A field of an object has a value of the wrong type.",
        "correct the value";
    SCHEMA_REQUIRED = "NYL-SCHEMA-REQUIRED",
        "An object lacks a field that its kind requires.",
        "add the field";
    SCHEMA_VALUE = "NYL-SCHEMA-VALUE",
        "A field of an object is outside the choices, range, length or pattern that its schema gives.",
        "correct the value";
    SCHEMA_REPEATED_ITEM = "NYL-SCHEMA-REPEATED-ITEM",
        "A list has one key twice, such as the name of an environment variable or a port. Server-side apply refuses that.",
        "remove one of the two items";
    SCHEMA_SYNTAX: Finding = "NYL-SCHEMA-SYNTAX",
        "A name, a label, or a key of an annotation or of data has characters or a length that Kubernetes refuses, or an expression of a policy is not valid.",
        "correct it";
    SCHEMA_SELECTOR: Finding = "NYL-SCHEMA-SELECTOR",
        "A workload's selector is empty or malformed, or does not select the Pods of its own template.",
        "give the template the labels that the selector asks for";
    SCHEMA_RULE: Finding = "NYL-SCHEMA-RULE",
        "An object breaks a CEL rule of its CRD, or makes the rule fail with an error.",
        "correct the object";
    POLICY_DENIED: Finding = "NYL-POLICY-DENIED",
        "A ValidatingAdmissionPolicy denies an object, or fails on it with an error.",
        "correct the object";
    POLICY_WARNING: Finding = "NYL-POLICY-WARNING",
        "An object breaks a ValidatingAdmissionPolicy whose binding only warns.",
        "correct the object";
    POLICY_UNBOUND: Finding = "NYL-POLICY-UNBOUND",
        "A policy in `[validation] policies` has no binding, a binding has no policy, or a file or an object there has no use.",
        "add a ValidatingAdmissionPolicyBinding with the policy's name as its `policyName`";
    POLICY_RULE: Finding = "NYL-POLICY-RULE",
        "A rule of a policy or a binding names an API group, a version or a resource that does not exist, so it matches nothing.",
        "name the group without its version, and the resource as its plural in lower case";
    EXPRESSION_UNCHECKED: Finding = "NYL-EXPRESSION-UNCHECKED",
        "A policy or a CRD's rule could not be evaluated for some objects, so the cluster may refuse them.",
        "have the server judge the objects with `nyl diff`";
    POLICY_FILE = "NYL-POLICY-FILE",
        "A file in `[validation] policies` holds something that is no valid Kubernetes object or has the name of another, or a folder there holds no file.",
        "correct the file, or take it out of `validation.policies`";
    CHANGE_IMMUTABLE = "NYL-CHANGE-IMMUTABLE",
        "A change touches a field that cannot change once the object exists, so the sync fails until the object is recreated.",
        "undo the change, give the object a new name, or delete it on the cluster so that it is created again";
    CHANGE_UNCHECKED = "NYL-CHANGE-UNCHECKED",
        "A rule or a policy about changes could not be evaluated, so the cluster may refuse the change.",
        "have the server judge the change with `nyl diff`";
    SCHEMA_API_VERSION = "NYL-SCHEMA-API-VERSION",
        "The Cluster does not serve an object's kind in that API version.",
        "use an API version that the Cluster serves";
    SCHEMA_FILE = "NYL-SCHEMA-FILE",
        "A file of captured or local schemas cannot be read.",
        "restore the file from Git, or run `nyl capture cluster` again";
    CAPTURE = "NYL-CAPTURE",
        "What the live cluster says cannot be written into the Cluster document.",
        "write `spec` as a block mapping, with no anchor or template in the document";
    CAPTURE_STALE = "NYL-CAPTURE-STALE",
        "The Cluster document or its captured schemas are not what the live cluster says.",
        "run `nyl capture cluster` without --check, and commit the result";
    CLUSTER_ACCESS = "NYL-CLUSTER-ACCESS",
        "The kubeconfig cannot be used, or the API server cannot be reached or does not accept its credentials.",
        "check the context with `kubectl --context NAME version`";
    CLUSTER_MISMATCH = "NYL-CLUSTER-MISMATCH",
        "The kubeconfig context leads to a server that is not the Cluster's.",
        "choose the Cluster's context with --context, or name it in the Cluster's `spec.live.context`";
    CLUSTER_UNCERTAIN = "NYL-CLUSTER-UNCERTAIN",
        "The project has several Clusters, and nothing says that the current kubeconfig context leads to the one that is to be changed or captured.",
        "choose the Cluster's context with --context, or name it in the Cluster's `spec.live.context`";
    CLUSTER_REFUSED = "NYL-CLUSTER-REFUSED",
        "The API server refused a request.",
        "correct what the server names, or get the permission that it asks for";
    APPLY_INCOMPLETE = "NYL-APPLY-INCOMPLETE",
        "Some objects could not be applied or deleted. What was done stays done.",
        "correct what the server names and run the command again";
    HOOK_LEFT_OUT = "NYL-HOOK-LEFT-OUT",
        "A chart's hook is only for a test, a rollback or a deletion, so `diff` and `apply` leave it out.",
        "to run it, pipe it from `nyl render` to kubectl";
    REVISION = "NYL-REVISION",
        "A Release or a revision of it is not stored in the cluster, or cannot be read.",
        "see what is stored with `nyl release list` and `nyl release history`";
}
