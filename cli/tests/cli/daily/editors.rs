//! Schemas and shell completions.

use nyl_yaml::{Dialect, Value};
use serde_json::json;

use crate::sandbox::{Run, Sandbox, files, fixture};

fn validator(schema: Value) -> impl Fn(&Value) -> Result<(), String> {
    let mut schemas = boon::Schemas::new();
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("urn:schema", schema).unwrap();
    let compiled = compiler.compile("urn:schema", &mut schemas).unwrap();
    move |value| {
        schemas
            .validate(value, compiled)
            .map_err(|error| format!("{error:#}"))
    }
}

#[test]
fn the_schema_of_all_kinds_takes_the_fixtures_and_refuses_what_nyl_refuses() {
    let check = validator(
        Sandbox::empty()
            .nyl(&["schema", "gitops"])
            .succeeds()
            .json(),
    );
    let mut checked = 0;
    for (name, text) in files(&fixture(""))
        .iter()
        .filter(|(name, _)| name.ends_with(".yaml"))
    {
        let is_plain =
            |piece: &nyl_yaml::Piece<'_>| !piece.text.contains("{{") && !piece.text.contains("{%");
        let documents = nyl_yaml::split(text)
            .filter(is_plain)
            .flat_map(|piece| nyl_yaml::read(piece.text, Dialect::Own));
        for document in documents.flatten() {
            checked += usize::from(
                document.value["apiVersion"]
                    .as_str()
                    .is_some_and(|api| api.contains(".nyl/")),
            );
            check(&document.value).unwrap_or_else(|error| panic!("{name}: {error}"));
        }
    }
    assert!(checked > 15, "only {checked} resources");

    let cluster = |spec| json!({"apiVersion": "k8s.nyl/v1", "kind": "Cluster", "metadata": {"name": "a"}, "spec": spec});
    assert_eq!(
        check(&cluster(json!({"destination": {"name": "a"}}))),
        Ok(())
    );
    for wrong in [
        json!([]),
        json!({"destination": {"name": 1}}),
        json!({"destination": {}, "valuez": {}}),
    ] {
        assert!(check(&cluster(wrong)).is_err());
    }
    let cases = [
        (
            "gitops.nyl/v1",
            "Environment",
            json!({"protectedRefs": ["main"]}),
            json!({"parameters": {}}),
        ),
        (
            "gitops.nyl/v1",
            "EnvironmentTemplate",
            json!({"parameters": {}}),
            json!({"parameters": {"a": {}}}),
        ),
        (
            "units.gitops.nyl/v1",
            "Command",
            json!({"command": ["a"], "approval": "manual"}),
            json!({"approval": "no"}),
        ),
        (
            "units.gitops.nyl/v1",
            "OpenTofu",
            json!({"timeout": "1h", "enabled": false}),
            json!({"dependsOn": "a"}),
        ),
    ];
    for (api_version, kind, right, wrong) in cases {
        let with = |spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
        assert_eq!(
            (check(&with(right)), check(&with(wrong)).is_err()),
            (Ok(()), true),
            "{kind}"
        );
    }
}

#[test]
fn every_schema_is_written_and_stands_alone() {
    let sandbox = Sandbox::empty();
    sandbox
        .nyl(&["schema", "all", "--output-dir", "schemas"])
        .succeeds();
    let read = |name: &str| {
        serde_json::from_str::<Value>(&sandbox.read(&format!("schemas/{name}"))).unwrap()
    };
    for listed in read("resources.json")["resources"].as_array().unwrap() {
        let schema = sandbox
            .nyl(&["schema", "resource", listed["name"].as_str().unwrap()])
            .succeeds()
            .json();
        assert_eq!(read(listed["schema"].as_str().unwrap()), schema);
        assert!(validator(schema)(&json!({"kind": "Other"})).is_err());
    }
    let settings = validator(sandbox.nyl(&["schema", "config"]).json());
    assert_eq!(settings(&json!({"vendor": {"mode": "required"}})), Ok(()));
    assert!(settings(&json!({"vendor": {"mode": "always"}})).is_err());
    sandbox
        .nyl(&[
            "schema",
            "resource",
            "Release",
            "--api-version",
            "gitops.nyl/v1",
        ])
        .fails("NYL-KIND-UNKNOWN");
}

#[test]
fn bash_completes_commands_and_flags() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "script",
        sandbox.nyl(&["completions", "bash"]).succeeds().stdout,
    );
    let complete = "source ./script; COMP_WORDS=(nyl render-tree --wat); COMP_CWORD=2; _nyl nyl --wat render-tree; echo $COMPREPLY";
    assert_eq!(
        Run::of(sandbox.command("bash").args(["-c", complete]))
            .succeeds()
            .stdout,
        "--watch\n"
    );
    for shell in ["zsh", "fish"] {
        sandbox
            .nyl(&["completions", shell])
            .succeeds()
            .says("render-tree");
    }
}
