codes! {
    HELM_UNSUPPORTED = "NYL-HELM-UNSUPPORTED",
        "A chart uses something for which the built-in engine cannot promise Helm's result.",
        "use `--helm-engine auto`, which runs the `helm` program for such a chart";
    HELM_DIFFERS = "NYL-HELM-DIFFERS",
        "The built-in engine and the `helm` program render a chart differently.",
        "compare with Helm 4.2; if that differs too, set `[helm] engine = \"external\"` and report the chart";
    HELM_VERSION = "NYL-HELM-VERSION",
        "The `helm` program that verified a chart, or rendered it as a fallback, is not version 4.2.",
        "put Helm 4.2 on PATH";
    HELM_RANDOM = "NYL-HELM-RANDOM",
        "A random value, a generated key or the clock reaches the output of a chart that is rendered outside a tree.",
        "give the chart a fixed value or an existing Secret, or set NYL_RANDOM_SEED";
    HELM_VALUE_UNUSED = "NYL-HELM-VALUE-UNUSED",
        "A chart is given a value that no template reads, and that its defaults and schema do not have.",
        "correct the key's name or its indentation, or remove it";
    CERTIFICATE_EXPIRES = "NYL-CERTIFICATE-EXPIRES",
        "A certificate that a chart generated, and that the tree keeps, has expired or expires within 30 days.",
        "issue a new one with --rotate";
}
