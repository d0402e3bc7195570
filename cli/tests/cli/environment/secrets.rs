use super::*;

const SECRET: &str = "planted-s3cret";

const LEAKY: &str = r#"#!/bin/sh
echo "$PASSWORD $API_TOKEN"; echo "$KEY_FILE" >&2
printf %s "${PASSWORD%s3cret}"; sleep 0.05; echo "s3cret"
echo "db://u:planted%2Ds3cret@host $DATABASE_URL"
case $1 in
encoded) echo '{"id": "db://u:planted%2ds3cret@host"}' ;;
sensitive) echo "{\"id\": \"x\", \"password\": \"$PASSWORD\", \"undeclared\": \"$PASSWORD\"}" ;;
exposed) echo "{\"id\": \"user:$PASSWORD@host\"}" ;;
mistyped) echo "\"$PASSWORD\"" ;;
failing) exit 1 ;;
esac > "$NYL_OUTPUTS"
"#;

fn leaky() -> Dev {
    let mut dev = Dev::declared(json!({}));
    dev.write(".gitignore", "secrets.json\n")
        .write("nyl-secrets.yaml", "type: file\npath: secrets.json\n");
    let secrets =
        json!({"database": {"password": SECRET}, "key": format!("BEGIN\n{SECRET}-line\nEND\n")});
    dev.write("secrets.json", secrets.to_string());
    dev.script("leaky.sh", LEAKY);
    dev.sandbox
        .env
        .insert("API_TOKEN".into(), format!("token-{SECRET}"));
    dev.sandbox
        .env
        .insert("DATABASE_URL".into(), "pg://me:other-s3cret@host".into());
    let env = json!({"passthrough": ["API_TOKEN", "DATABASE_URL"], "secrets": {"PASSWORD": "database.password", "KEY_FILE": "key"}});
    let unit =
        |mode| json!({"command": ["./leaky.sh", mode], "teardown": ["./leaky.sh"], "env": env});
    let mut sensitive = unit("sensitive");
    sensitive["outputs"] =
        json!({"id": {"type": "string"}, "password": {"type": "string", "sensitive": true}});
    dev.declare(
        json!({"a": sensitive, "b": unit("exposed"), "c": unit("mistyped"), "d": unit("failing"), "e": unit("encoded")}),
    );
    dev.run("state init").succeeds();
    dev
}

#[test]
fn a_planted_secret_is_in_no_output_and_no_object_of_the_state_repository() {
    let dev = leaky();
    let run = |line, status| dev.run(line).exits(status).never_says("s3cret");
    run("reconcile -v", 3)
        .says("[dev/a] *** ***")
        .says("the output `id` holds a secret");
    for line in [
        "plan -o json",
        "status -o json",
        "get output a/id",
        "plan --teardown",
    ] {
        run(line, 0);
    }
    run("get output a/password", 1).says("is sensitive");
    run("teardown --all -v -o json", 0).says("[dev/d] ***");
    // Unreachable objects too: the checkpoints of both runs are among them.
    let objects = Run::of(dev.command("git").args([
        "--git-dir",
        "../state.git",
        "cat-file",
        "--batch-all-objects",
        "--batch",
    ]));
    objects
        .succeeds()
        .says("change: finish")
        .says("database.password")
        .never_says("s3cret")
        .never_says("***");
}

#[test]
fn a_missing_secret_stops_the_unit_before_it_starts() {
    let dev = leaky();
    dev.write("secrets.json", "{}");
    dev.run("reconcile --unit a")
        .exits(3)
        .says("error[NYL-UNIT-ENV]: a: the secret `key` is missing")
        .never_says("starting");
    assert_eq!(dev.files_on("observed"), "");
}

#[test]
fn each_units_log_is_masked_private_and_kept_across_commands() {
    let dev = leaky();
    dev.run("reconcile --unit-log-dir nyl.toml/logs")
        .fails("NYL-IO");
    dev.run("reconcile --unit-log-dir ../logs").exits(3);
    dev.run("teardown --unit a --unit-log-dir ../logs")
        .succeeds();
    let logs = crate::sandbox::files(&dev.root().join("logs"));
    assert_eq!(
        Vec::from_iter(logs.keys()),
        [
            "dev/a.log",
            "dev/b.log",
            "dev/c.log",
            "dev/d.log",
            "dev/e.log"
        ]
    );
    assert!(
        logs.values()
            .all(|log| log.contains("*** ***") && !log.contains("s3cret"))
    );
    assert!(logs["dev/a.log"].contains("executed in") && logs["dev/a.log"].contains("removed in"));
    let mode = fs::metadata(dev.path("../logs/dev/a.log"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o077, 0);
    let state = dev.state_git(&["cat-file", "--batch-all-objects", "--batch"]);
    assert!(!state.contains("***"));
}

#[test]
fn an_image_with_a_tag_and_a_digest_is_no_login() {
    let mut dev = Dev::initialised(json!({}));
    let image = "docker://alpine:3.19@sha256:0123";
    dev.sandbox.env.insert("BASE".into(), image.into());
    dev.script(
        "a.sh",
        "#!/bin/sh\necho '{\"id\": \"alpine:3.19\"}' > \"$NYL_OUTPUTS\"\n",
    );
    dev.declare(json!({"a": {"command": ["./a.sh"], "env": {"passthrough": ["BASE"]}}}));
    dev.expect("reconcile", 0, "a:executed");
    dev.run("get output a/id").succeeds().says("alpine:3.19");
}
