codes! {
    CLUSTER_ACCESS = "NYL-CLUSTER-ACCESS",
        "The kubeconfig cannot be used, or the API server cannot be reached or does not accept its credentials.",
        "check the context with `kubectl --context NAME version`";
    CLUSTER_REFUSED = "NYL-CLUSTER-REFUSED",
        "The API server refused a request.",
        "correct what the server names, or get the permission that it asks for";
}
