//! What modules do in practice: keep paths, read files, give odd outputs, share a lock and fail to plan.

use super::state_server::StateServer;
use super::*;

const MAIN: &str = "infra/db/main.tf";

#[test]
#[ignore = "needs tofu"]
fn a_modules_absolute_path_is_the_same_on_every_run() {
    let mut dev = Dev::with_module();
    dev.append(MAIN, "output \"path\" { value = abspath(path.module) }\n");
    let spec =
        |size: &str| json!({"outputs": {"path": {"type": "string"}}, "variables": {"size": size}});
    dev.native("db", "OpenTofu", spec("one"))
        .apply(0, "db:executed");
    let path = dev.output("db/path");
    assert!(!std::path::Path::new(&path).exists());

    fs::create_dir(dev.world("tmp")).unwrap();
    dev.sandbox
        .env
        .insert("TMPDIR".into(), dev.world("tmp").display().to_string());
    dev.native("db", "OpenTofu", spec("two"));
    dev.edit("units/db.yaml", "name: db", "name: database")
        .edit("units/db.yaml", "spec:", "spec:\n  movedFrom: db");
    dev.apply(0, "database:executed");
    assert_eq!(dev.output("database/path"), path);
}

#[test]
#[ignore = "needs tofu"]
fn a_file_that_a_module_reads_is_in_its_key_or_the_unit_fails() {
    let dev = Dev::with_module();
    dev.write("infra/policy/main.tf", MODULE)
        .write("infra/access.txt", "read");
    dev.append(
        "infra/policy/main.tf",
        "output \"access\" { value = try(file(\"../access.txt\"), \"none\") }\n",
    );
    let spec = |files: Value| json!({"source": {"path": "infra/policy"}, "files": files, "outputs": {"access": {"type": "string"}}});
    // The second unit gets the checkout in which the first has read other files.
    dev.native("a", "OpenTofu", spec(Value::Null))
        .native("b", "OpenTofu", json!({}))
        .commit("Add");
    let report = dev.expect("reconcile --concurrency 1", 3, "a:failed b:executed");
    assert_eq!(
        report["units"]["a"]["detail"],
        "it reads infra/access.txt, which `files` does not cover"
    );
    assert_eq!(dev.resources(), "b");

    dev.native(
        "a",
        "OpenTofu",
        spec(json!(["infra/policy", "infra/access.txt"])),
    )
    .write("infra/access.txt", "revoked");
    dev.apply(0, "a:executed b:current");
    assert_eq!(dev.output("a/access"), "revoked");
}

#[test]
#[ignore = "needs tofu"]
fn the_tool_starts_no_more_often_than_it_must() {
    let mut dev = Dev::with_module();
    let log = dev.world("starts");
    shim(
        &mut dev.sandbox,
        "tofu",
        &format!("printf '%s ' $1 >>{log:?}\nreal \"$@\""),
    );
    let starts = || {
        let text = fs::read_to_string(&log).unwrap();
        fs::remove_file(&log).unwrap();
        text
    };
    dev.native("db", "OpenTofu", json!({}))
        .apply(0, "db:executed");
    assert_eq!(starts(), "init plan apply ");
    dev.write("infra/db/inner/main.tf", "")
        .append(MAIN, "module \"inner\" { source = \"./inner\" }\n");
    dev.apply(0, "db:executed");
    assert_eq!(starts(), "init plan apply ");
    dev.write(
        "infra/db/inner/main.tf",
        "resource \"terraform_data\" \"a\" {}\n",
    );
    dev.apply(0, "db:executed");
    assert_eq!(starts(), "init plan apply ");
    dev.edit("infra/db/inner/main.tf", "{}", "{ input = 1 }");
    dev.native("db", "OpenTofu", json!({"variables": {"size": "large"}}))
        .commit("Edit nothing that init reads");
    dev.run("plan --changes").succeeds().says("2 to change");
    assert_eq!(starts(), "plan show ");
    dev.append(MAIN, "module \"again\" { source = \"./inner\" }\n")
        .commit("Call it again");
    dev.run("plan --changes").succeeds().says("1 to add");
    assert_eq!(starts(), "init plan show ");
    dev.expect("teardown --all", 0, "db:removed");
    assert_eq!(
        (starts(), dev.resources()),
        ("apply ".into(), String::new())
    );
    assert!(files(&dev.path(".git/nyl/init")).is_empty());
}

#[test]
#[ignore = "needs tofu"]
fn an_encrypted_state_is_left_to_the_tool() {
    let dev = Dev::with_module();
    let encryption = r#"
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "a passphrase for the test"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state {
      method   = method.aes_gcm.method
      enforced = true
    }
  }
}
"#;
    dev.append(MAIN, encryption);
    dev.native("db", "OpenTofu", json!({}))
        .apply(0, "db:executed");
    assert_eq!(dev.output("db/host"), "small.db");
    assert!(
        dev.read("../world/state/db.tfstate")
            .contains("encrypted_data")
    );
    dev.expect("teardown --all", 0, "db:removed");
}

#[test]
#[ignore = "needs tofu"]
fn null_and_long_numbers_reach_the_next_module() {
    let dev = Dev::with_module();
    dev.append(
        MAIN,
        r#"
variable "id" {
  type    = number
  default = 108234567890123456789
}
variable "ip" { default = "unset" }
output "next" { value = var.id + 1 }
output "ip" { value = var.ip == "unset" ? null : "got ${jsonencode(var.ip)}" }
"#,
    );
    let outputs = json!({"next": {"type": "integer"}, "ip": {"type": "string"}});
    let from = |output: &str| json!({"fromUnit": {"unit": "a", "output": output}});
    dev.native("a", "OpenTofu", json!({"outputs": outputs}));
    dev.native(
        "b",
        "OpenTofu",
        json!({"outputs": outputs, "variables": {"id": from("next"), "ip": from("ip")}}),
    );
    dev.apply(0, "a:executed b:executed");
    assert_eq!(dev.output("b/next"), "108234567890123456791");
    assert_eq!(dev.output("b/ip"), "got null");
    dev.expect("reconcile", 0, "a:current b:current");
}

#[test]
#[ignore = "needs tofu"]
fn plan_leaves_the_backend_alone_and_an_apply_waits_for_its_lock() {
    let dev = Dev::with_module();
    let server = StateServer::start();
    let address = &server.address;
    let backend = json!({"path": null, "address": address, "lock_address": address, "unlock_address": address});
    dev.edit(MAIN, "\"local\"", "\"http\"");
    dev.native(
        "db",
        "OpenTofu",
        json!({"backend": backend, "approval": {"mode": "manual", "bind": "plan"}}),
    )
    .commit("Add");
    let digest = dev.expect("plan", 0, "db:awaiting-approval")["units"]["db"]["digest"].clone();
    assert_eq!(server.stored().lock_requests, 0);
    assert!(server.stored().state.is_empty());
    server.stored().busy_for = 1;
    dev.expect(
        &format!("reconcile --approve db={}", digest.as_str().unwrap()),
        0,
        "db:executed",
    );
    assert_eq!(server.stored().busy_for, 0);
}

#[test]
#[ignore = "needs tofu"]
fn a_failed_plan_is_on_record_until_it_no_longer_matters() {
    let dev = Dev::with_module();
    dev.native("old", "OpenTofu", json!({}))
        .apply(0, "old:executed");
    dev.native("new", "OpenTofu", json!({}))
        .append(MAIN, "locals { x = var.nope }\n");
    dev.apply(3, "new:failed old:failed");
    dev.expect("status", 0, "new:failed old:failed");
    dev.remove("units/new.yaml").write(MAIN, MODULE);
    dev.apply(0, "old:current");
    dev.expect("status", 0, "old:active");
}

#[test]
#[ignore = "needs tofu, python3 and terraform-provider-null"]
fn a_lock_file_from_another_platform_works_and_still_pins() {
    let mut dev = Dev::with_module();
    let providers =
        std::env::var("NYL_TEST_PROVIDERS").expect("scripts/test sets NYL_TEST_PROVIDERS");
    let packed = dev.world("mirror/example.test/test/null");
    fs::create_dir_all(&packed).unwrap();
    let pack = "import glob, hashlib, platform, os, sys, zipfile
[program] = glob.glob(sys.argv[1] + '/*/hashicorp/null/*/*/terraform-provider-*')
version, system = program.split('/')[-3:-1]
name = f'terraform-provider-null_{version}_{system}.zip'
with zipfile.ZipFile(name, 'w') as packed: packed.write(program, os.path.basename(program))
print(version, hashlib.sha256(open(name, 'rb').read()).hexdigest())";
    let said = Run::of(
        dev.command("python3")
            .current_dir(&packed)
            .args(["-c", pack, &providers]),
    )
    .succeeds()
    .stdout;
    let (version, digest) = said.trim().split_once(' ').unwrap();
    let mirror = dev.world("mirror");
    dev.write(
        "../rc",
        format!("provider_installation {{\n filesystem_mirror {{ path = {mirror:?} }}\n}}\n"),
    );
    dev.sandbox.env.insert(
        "TF_CLI_CONFIG_FILE".into(),
        dev.root().join("rc").display().to_string(),
    );
    dev.append(MAIN, "terraform {\n required_providers {\n null = { source = \"example.test/test/null\" }\n }\n}\nresource \"null_resource\" \"x\" {}\n");
    let admit = json!({"env": {"passthrough": ["TF_CLI_CONFIG_FILE"]}});
    dev.native("a", "OpenTofu", admit.clone())
        .write("infra/db/.terraform.lock.hcl", "# No provider\n")
        .commit("Add");
    dev.run("reconcile")
        .exits(3)
        .says("does not pin the provider example.test/test/null");

    let elsewhere = format!("h1:{}=", "A".repeat(43));
    let lock = format!(
        "provider \"example.test/test/null\" {{\n  version = \"{version}\"\n  hashes = [\n    \"{elsewhere}\",\n    \"zh:{digest}\",\n  ]\n}}\n"
    );
    dev.native("b", "OpenTofu", admit)
        .write("infra/db/.terraform.lock.hcl", lock)
        .commit("Lock on a Mac");
    let run = dev.run("reconcile").succeeds();
    // Unpacking it again could hit the program while the other unit runs it.
    assert_eq!(
        run.stderr.matches("Installing example.test").count(),
        1,
        "{run}"
    );

    dev.run("teardown --unit a")
        .succeeds()
        .never_says("Initializing");
    fs::remove_dir_all(dev.root().join("home/.cache/nyl/plugins")).unwrap();
    dev.run("teardown --unit b").succeeds().says("Initializing");
}

#[test]
#[ignore = "needs tofu"]
fn a_file_that_a_module_looks_for_is_applied_once_it_is_there() {
    let dev = Dev::with_module();
    dev.append(
        "infra/db/main.tf",
        "output \"found\" { value = \"${length(fileset(\"../policies\", \"*.json\"))} \
         ${fileexists(\"${path.module}/../flag\")} ${length(fileset(path.root, \"../sql/*\"))}\" }\n",
    );
    dev.native(
        "db",
        "OpenTofu",
        json!({"outputs": {"found": {"type": "string"}}}),
    )
    .apply(0, "db:executed");
    for (file, found) in [
        ("policies/a.json", "1 false 0"),
        ("flag", "1 true 0"),
        ("sql/a", "1 true 1"),
    ] {
        dev.write(&format!("infra/{file}"), "");
        dev.apply(0, "db:executed");
        assert_eq!(dev.output("db/found"), found);
    }
    dev.write("infra/policies/README.md", "");
    dev.apply(0, "db:current");
}

#[test]
#[ignore = "needs tofu"]
fn flags_in_the_shell_cannot_narrow_or_reverse_a_run() {
    let mut dev = Dev::with_module();
    dev.native("db", "OpenTofu", json!({"env": {"passthrough": ["TF_*"]}}))
        .apply(0, "db:executed");
    for (variable, flags) in [
        ("TF_CLI_ARGS_apply", "-target='terraform_data.other'"),
        ("TF_CLI_ARGS", "-no-color --refresh-only"),
    ] {
        dev.sandbox.env.insert(variable.into(), flags.into());
        dev.run("teardown --all").exits(3).says(variable);
        dev.sandbox.env.remove(variable);
    }
    dev.sandbox
        .env
        .insert("TF_CLI_ARGS_apply".into(), "-parallelism=2".into());
    dev.expect("teardown --all", 0, "db:removed");
}

#[test]
#[ignore = "needs tofu"]
fn a_teardown_that_leaves_resources_in_the_state_has_failed() {
    let mut dev = Dev::with_module();
    dev.native("db", "OpenTofu", json!({}))
        .apply(0, "db:executed");
    shim(
        &mut dev.sandbox,
        "tofu",
        "[ \"$1\" = apply ] || real \"$@\"",
    );
    dev.run("teardown --all")
        .exits(3)
        .says("its state still has resources");
}
