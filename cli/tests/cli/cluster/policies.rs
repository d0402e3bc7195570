//! Policies and rules in a project: their files, their findings, acceptances, and stored verdicts.

use super::{crd, object};
use crate::sandbox::{CONTROL, Run, Sandbox, release, repository_root};

const DENIED: &str = "NYL-POLICY-DENIED";
const POD: &str = "---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api}
spec:
  selector: {matchLabels: {app: a} }
  template:
    metadata: {labels: {app: a} }
    spec:
      containers:
      - name: good
        image: good:1
      - name: bad
        image: bad:latest
";

/// A project with the policy that the docs show, and a Deployment that breaks it.
fn project() -> Sandbox {
    let page =
        std::fs::read_to_string(repository_root().join("docs/concepts/policies.md")).unwrap();
    let block = |language: &str| {
        page.split(&format!("```{language}\n"))
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap()
    };
    let sandbox = Sandbox::new();
    sandbox
        .write("nyl.toml", block("toml"))
        .write("policies/images.yaml", block("yaml"));
    sandbox.write("apps/api.yaml", release("api", POD));
    sandbox
}

fn validate(sandbox: &Sandbox) -> Run {
    sandbox.nyl(&["validate", "--strict", "--progress=off", "-v"])
}

#[test]
fn a_denial_points_at_the_field_and_prints_the_entry_that_accepts_it() {
    let sandbox = project();
    let run = validate(&sandbox).fails(DENIED).says("apps/api.yaml:19:9");
    let run = run.says("Deployment api: `spec.template.spec.containers[1].image` breaks the policy `pinned-images`: give each");
    let run = run.says("subject = \"pinned-images/Deployment/api/api\"");
    let entry = run
        .stderr
        .split_once("[[accept]]")
        .unwrap()
        .1
        .lines()
        .take(4)
        .map(str::trim);
    sandbox.append(
        "nyl.toml",
        &format!("[[accept]]{}\n", Vec::from_iter(entry).join("\n")),
    );
    validate(&sandbox)
        .succeeds()
        .says("0 invalid")
        .says("validated 0 Releases anew");

    sandbox.append("nyl.toml", "targets = [\"dev\"]\n");
    let other = CONTROL
        .split("---\n")
        .nth(1)
        .unwrap()
        .replace("name: dev", "name: prod");
    let other = other.replace("spec:\n", "spec:\n  clusterRef: {name: dev}\n");
    sandbox
        .write("prod.yaml", other)
        .nyl(&["validate"])
        .fails(DENIED)
        .says("in the target prod");

    sandbox
        .remove("prod.yaml")
        .edit("apps/api.yaml", "bad:latest", "bad:1");
    validate(&sandbox).exits(1).says("NYL-ACCEPT-UNUSED");
}

#[test]
fn a_stored_verdict_follows_the_policy_its_parameters_and_the_namespace() {
    let sandbox = project();
    let file = "policies/images.yaml";
    validate(&sandbox).fails(DENIED);
    sandbox.edit(file, "':latest'", "params.data.tag");
    sandbox.edit(
        file,
        "spec:\n",
        "spec:\n  paramKind: {apiVersion: v1, kind: ConfigMap}\n",
    );
    sandbox.append(
        file,
        "  paramRef: {name: tags, namespace: web, parameterNotFoundAction: Deny}\n",
    );
    validate(&sandbox)
        .exits(1)
        .says("cannot evaluate the policy `pinned-images`: its parameters are neither");

    sandbox.append(
        "apps/web.yaml",
        &object("v1", "ConfigMap", "tags", "data: {tag: latest}"),
    );
    validate(&sandbox).fails(DENIED);
    sandbox.edit("apps/web.yaml", "tag: latest", "tag: nightly");
    validate(&sandbox).succeeds().never_says("cannot evaluate");
    sandbox.edit("apps/web.yaml", "tag: nightly", "tag: latest");

    sandbox.append(
        file,
        "  matchResources: {namespaceSelector: {matchLabels: {tier: gold}}}\n",
    );
    validate(&sandbox).succeeds();
    sandbox.append(
        "apps/api.yaml",
        &object("v1", "Namespace", "api", "  labels: {tier: gold}"),
    );
    validate(&sandbox).fails(DENIED);
}

#[test]
fn a_policy_of_one_release_holds_for_the_others_and_stops_a_render() {
    let sandbox = project();
    let policy = sandbox.read("policies/images.yaml");
    sandbox
        .write("nyl.toml", "")
        .append("apps/web.yaml", &format!("---\n{policy}"));
    sandbox.render(&["--check", "--validate"]).fails(DENIED);
    sandbox.edit("apps/web.yaml", "[Deny]", "[Warn]");
    sandbox
        .render(&["--check", "--validate"])
        .succeeds()
        .says("warning[NYL-POLICY-WARNING]");
    validate(&sandbox)
        .exits(1)
        .says("--strict refuses 1 warning");
}

#[test]
fn a_rendered_binding_that_misses_its_policy_is_reported_unless_the_cluster_may_have_that() {
    let policy = project().read("policies/images.yaml");
    let (definition, binding) = policy.split_once("---\n").unwrap();
    for (definition, named, status) in [
        (definition, "pinned-image", 1),
        (definition, "tags", 1),
        ("", "tags", 0),
    ] {
        let binding = binding.replace("policyName: pinned-images", &format!("policyName: {named}"));
        let sandbox = project();
        sandbox
            .write("nyl.toml", "")
            .append("apps/web.yaml", &format!("---\n{definition}---\n{binding}"));
        let run = validate(&sandbox).exits(status);
        if status == 1 {
            run.says("NYL-POLICY-UNBOUND")
                .says("did you mean `pinned-images`?");
        }
    }
}

#[test]
fn no_slip_in_a_policy_file_passes_in_silence() {
    let file = "policies/images.yaml";
    for (path, old, new, said) in [
        (
            file,
            "validations:",
            "validation:",
            "did you mean `validations`?",
        ),
        (
            file,
            "kind: ValidatingAdmissionPolicy\n",
            "kind: ValidatingAdmisionPolicy\n",
            "NYL-POLICY-FILE",
        ),
        (file, "[Deny]", "[deny]", "NYL-POLICY-FILE"),
        (file, "  validationActions: [Deny]\n", "", "NYL-POLICY-FILE"),
        (
            file,
            "policyName: pinned-images",
            "policyName: pinned-image",
            "NYL-POLICY-UNBOUND",
        ),
        (file, "[apps]", "[apps", "policies/images.yaml"),
        (
            file,
            "        operations: [CREATE, UPDATE]\n",
            "",
            "operations` must list something",
        ),
        (
            file,
            "admissionregistration.k8s.io",
            "admission.k8s.io",
            "no such kind in admission.k8s.io/v1",
        ),
        (
            file,
            "endsWith(",
            "endsWith((",
            "is not valid CEL at line 2",
        ),
        (file, "all(c,", "all(x,", "uses `c`, which is not declared"),
        (
            file,
            "endsWith",
            "endswith",
            "the function `endswith` is not known",
        ),
        (
            file,
            "[deployments,",
            "[deployment,",
            "did you mean `deployments`?",
        ),
        (
            file,
            "[deployments,",
            "[Deployment,",
            "did you mean `deployments`?",
        ),
        (file, "[apps]", "[apps/v1]", "did you mean `apps`?"),
        (file, "[apps]", "[app]", "did you mean `apps`?"),
        (file, "[apps]", "['']", "add \"apps\" to `apiGroups`"),
        (file, "[v1]", "[apps/v1]", "did you mean `v1`?"),
        (
            "nyl.toml",
            "\"policies\"",
            "\"policys\"",
            "did you mean `policies`?",
        ),
        (
            "nyl.toml",
            "\"policies\"",
            "\"../policies\"",
            "validation.policies",
        ),
    ] {
        let sandbox = project();
        validate(sandbox.edit(path, old, new))
            .exits(1)
            .says(said)
            .never_says(DENIED);
    }
    let policy = project().read(file);
    for (other, said) in [
        (
            &*policy.replace(":latest", ":dev"),
            "a cluster holds only one",
        ),
        (
            "# all commented out\n",
            "policies/other.yaml holds no object",
        ),
        (
            "{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: a}}",
            "so it checks nothing",
        ),
    ] {
        validate(project().write("policies/other.yaml", other))
            .exits(1)
            .says(said);
    }
    let sandbox = project();
    let saved = format!(
        "\u{feff}{}",
        sandbox.read(file).trim_end().replace('\n', "\r\n")
    );
    validate(
        sandbox
            .remove(file)
            .write("policies/deep/IMAGES.YML", saved),
    )
    .fails(DENIED);
}

#[test]
fn what_kubectl_lists_is_a_policy_file_and_naming_one_turns_validation_on() {
    let sandbox = project();
    let mut list =
        "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n".to_owned();
    for item in sandbox.read("policies/images.yaml").split("---\n") {
        list += &format!("- {}\n", item.trim_end().replace('\n', "\n  "));
    }
    sandbox
        .write("policies/images.yaml", list)
        .write("nyl.toml", "[validation]\npolicies = ['policies']\n");
    sandbox.render(&["--check"]).fails(DENIED);
    sandbox.edit("policies/images.yaml", "[Deny]", "[deny]");
    validate(&sandbox)
        .fails("NYL-POLICY-FILE")
        .says("policies/images.yaml:30:");
    sandbox
        .append("nyl.toml", "enabled = false\n")
        .render(&["--check"])
        .succeeds();
}

fn review(sandbox: &Sandbox) -> Run {
    sandbox.nyl(&[
        "diff-tree",
        "--against=source",
        "--source-ref=HEAD",
        "--output=/dev/null",
        "--stats-output=markdown:-",
    ])
}

#[test]
fn an_expression_without_a_result_leaves_its_object_unchecked_and_the_review_says_so() {
    let sandbox = project();
    sandbox
        .edit("policies/images.yaml", "endsWith", "endswith")
        .commit("Before");
    let run = sandbox
        .nyl(&["validate", "--validation-output=json:-"])
        .succeeds();
    let report = run
        .says("warning[NYL-EXPRESSION-UNCHECKED]")
        .says("policies/images.yaml:4:")
        .json();
    let mut resources = report["resources"].as_array().unwrap().iter();
    assert_eq!(
        resources
            .find(|it| it["resource"]["kind"] == "Deployment")
            .unwrap()["status"],
        "notChecked"
    );
    assert_eq!(report["complete"], false);
    assert!(review(&sandbox).succeeds().stdout.contains("endswith"));
    let accept = "--accept=NYL-EXPRESSION-UNCHECKED=pinned-images";
    sandbox.nyl(&["validate", "--strict", accept]).succeeds();

    // Nobody can help what only the server knows.
    sandbox.edit(
        "policies/images.yaml",
        "endswith(':latest')",
        "endsWith(request.uid)",
    );
    validate(&sandbox).succeeds();
    assert!(review(&sandbox).succeeds().stdout.contains("request.uid"));
}

#[test]
fn a_policy_and_its_parameter_hold_for_the_other_targets_of_its_cluster() {
    let sandbox = project();
    let policy = sandbox
        .read("policies/images.yaml")
        .replace("':latest'", "params.data.tag")
        .replacen(
            "spec:\n",
            "spec:\n  paramKind: {apiVersion: v1, kind: ConfigMap}\n",
            1,
        );
    let objects = format!(
        "---\n{policy}  paramRef: {{name: tags, namespace: rules, parameterNotFoundAction: Deny}}\n{}",
        object("v1", "ConfigMap", "tags", "data: {tag: latest}")
    );
    let platform = "apiVersion: k8s.gitops.nyl/v1
kind: DeploymentTarget
metadata: {name: platform}
spec:
  clusterRef: {name: dev}
  applicationGroupSelector: {matchLabels: {owner: platform}}
  publication: {repository: {repoURL: 'https://git.example.test/deploy.git'}, revision: deploy}
---
apiVersion: k8s.gitops.nyl/v1
kind: ApplicationGroup
metadata: {name: platform, labels: {owner: platform}}
spec: {applicationNamespace: argocd, source: {path: platform}}
";
    let team = CONTROL
        .replace(
            "  values:",
            "  applicationGroupSelector: {matchLabels: {owner: team}}\n  values:",
        )
        .replace("  name: apps\n", "  name: apps\n  labels: {owner: team}\n");
    sandbox
        .write("nyl.toml", "")
        .write("gitops.yaml", format!("{team}---\n{platform}"));
    sandbox.write("platform/rules.yaml", release("rules", &objects));
    validate(&sandbox).fails(DENIED).says("apps/api.yaml");
    sandbox.edit("platform/rules.yaml", "tag: latest", "tag: nightly");
    validate(&sandbox).succeeds().never_says("cannot evaluate");
}

#[test]
fn a_policy_that_only_warns_of_a_change_does_so_in_the_review() {
    let sandbox = project();
    let file = "policies/images.yaml";
    sandbox
        .edit(file, "[CREATE, UPDATE]", "[UPDATE]")
        .edit(file, "[Deny]", "[Warn]")
        .commit("Before");
    validate(&sandbox).succeeds().says("it checks only updates");
    let run = review(sandbox.edit("apps/api.yaml", "good:1", "good:2")).succeeds();
    assert!(
        run.stdout.contains("the change of Deployment api") && !run.stdout.contains("recreated"),
        "{run}"
    );
}

#[test]
fn no_computed_message_shows_a_secret() {
    let sandbox = project();
    let rule = "properties: {word: {type: string, x-kubernetes-validations: [
        {rule: self == '', messageExpression: \"'rule ' + self\"}, {rule: self == oldSelf, messageExpression: \"'was ' + oldSelf\"}]} }";
    let template = "{{ $word := randAlphaNum 24 }}
apiVersion: a.example.test/v1
kind: Widget
metadata: {name: one}
spec:
  word: {{ .Values.start }}{{ $word }}
---
apiVersion: v1
kind: Secret
metadata: {name: one}
stringData:
  word: {{ $word }}
  fixed: written-by-hand
";
    let chart = "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {name: api, namespace: api}\nspec:\n  chart: {name: ./chart}\n  values:\n    start: a\n";
    let policy = sandbox.read("policies/images.yaml");
    let (head, rest) = policy.split_once("  matchConstraints:").unwrap();
    let spec = r#"  matchConstraints: {resourceRules: [{apiGroups: ['*'], apiVersions: [v1], operations: ['*'], resources: [secrets, widgets]}]}
  variables: [{name: word, expression: "object.kind == 'Secret' ? object.data.word + object.data.fixed : object.spec.word"}]
  validations:
  - {expression: 'false', messageExpression: "'whole ' + variables.word"}
  - {expression: 'false', messageExpression: "'piece ' + variables.word.substring(3, 14).upperAscii()"}
  - {expression: 'object.metadata[variables.word] == 1'}
  - {expression: 'variables.word in object.metadata'}
"#;
    sandbox
        .write(
            "policies/images.yaml",
            format!("{head}{spec}---{}", rest.split_once("---").unwrap().1),
        )
        .write(
            "chart/Chart.yaml",
            "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
        )
        .write("chart/templates/all.yaml", template)
        .write(
            "apps/api.yaml",
            release("api", &(crd("a.example.test", "Namespaced", rule) + chart)),
        )
        .commit("Before");
    sandbox.edit("apps/api.yaml", "start: a", "start: b");
    let reviewed =
        review(&sandbox).says("Widget one: it breaks the policy `pinned-images`: whole ***\n");
    assert!(reviewed.stdout.contains("was ***"), "{reviewed}");
    let rendered = sandbox.nyl(&["render", "apps/api.yaml", "--target=dev"]);
    for run in [reviewed, rendered, validate(&sandbox)] {
        let run = run.exits(1).says("no such key").says("rule ***\n");
        for line in run.stderr.lines().filter(|line| line.starts_with("error[")) {
            let (_, said) = line.rsplit_once(": ").unwrap();
            let is_masked = [
                "whole ***",
                "piece ***",
                "rule ***",
                "a mapping has no such key",
            ]
            .contains(&said);
            assert!(is_masked || line.contains(": `metadata` breaks"), "{line}");
        }
    }
}

#[test]
fn a_rule_gives_its_own_message_at_its_own_field() {
    let sandbox = Sandbox::new();
    let schema = r#"properties: {min: {type: integer}, max: {type: integer} }, x-kubernetes-validations: [
            {rule: self.min <= self.max, fieldPath: .max, messageExpression: "'it is below ' + string(self.min)"}]"#;
    sandbox.append(
        "apps/web.yaml",
        &crd("a.example.test", "Namespaced", schema),
    );
    let widget = object(
        "a.example.test/v1",
        "Widget",
        "one",
        "spec:\n  min: 5\n  max: 1",
    );
    sandbox.write("apps/pool.yaml", release("pool", &widget));
    let run = validate(&sandbox)
        .fails("NYL-SCHEMA-RULE")
        .says("apps/pool.yaml:13:3");
    run.says("`spec.max` breaks a rule of its CRD: it is below 5");
    sandbox
        .nyl(&["validate", "--accept=NYL-SCHEMA-RULE=Widget/pool/one"])
        .succeeds();
    validate(sandbox.edit("apps/web.yaml", "self.min <= self.max", "self.min > 0")).succeeds();
}
