//! A value from `env` in a source's address, which may be a token.

use super::server::Server;
use super::{packaged, project};
use crate::sandbox::{Sandbox, config_map, release};

const ALLOW: &str = "--allow-secret-inputs";
const TOKEN: &str = "k7-tell-nobody";

#[test]
fn it_stays_out_of_the_cache_the_vendor_folder_and_the_tree() {
    let mut sandbox = project();
    let server = Server::https();
    sandbox.env.insert("NYL_TOKEN".into(), TOKEN.into());
    server.file(&format!("/{TOKEN}.yaml"), config_map("m", "mark: first"));
    server.file("/rotated.yaml", config_map("m", "mark: second"));
    let charts = server.charts(&[packaged("db", "1.0.0")]);
    sandbox.uses_manifest(
        "crds",
        &format!("{}/{{{{ env.NYL_TOKEN }}}}.yaml", server.url),
    );
    let chart =
        format!("repository: '{charts}?key={{{{ env.NYL_TOKEN }}}}', name: db, version: 1.0.0");
    sandbox.uses_chart("db", &chart);
    sandbox.render(&[ALLOW]).succeeds();
    sandbox
        .render(&[ALLOW, "-v"])
        .succeeds()
        .says("reused target tree");
    sandbox.write("nyl.toml", "[vendor]\nmode = 'preferred'\n");
    sandbox.nyl(&["vendor", ALLOW]).succeeds().never_says(TOKEN);
    sandbox.nyl(&["vendor", ALLOW, "--check"]).succeeds();
    assert_nowhere(&sandbox, TOKEN);

    // A lock that was written with the value loses it.
    let lock = sandbox.read("vendor/lock.yaml");
    sandbox.write("vendor/lock.yaml", lock.replace("***", TOKEN));
    sandbox.nyl(&["vendor", ALLOW]).succeeds();
    assert_eq!(sandbox.read("vendor/lock.yaml"), lock);

    sandbox.env.insert("NYL_TOKEN".into(), "rotated".into());
    sandbox.render(&[ALLOW]).succeeds();
    assert_eq!(sandbox.mark("crds", "m"), "second");
}

#[test]
fn so_does_what_a_filter_makes_of_it() {
    for (filter, form) in [
        ("upper", "K7-TELL-NOBODY"),
        ("replace(\"-\", \"%2D\")", "k7%2Dtell%2Dnobody"),
        ("replace(\"-\", \"_\")", "k7_tell_nobody"),
    ] {
        let mut sandbox = project();
        let server = Server::https();
        sandbox.env.insert("NYL_TOKEN".into(), TOKEN.into());
        let charts = server.charts(&[packaged("db", "1.0.0")]);
        let chart = format!(
            "repository: '{charts}?key={{{{ env.NYL_TOKEN | {filter} }}}}', name: db, version: ^1"
        );
        sandbox.uses_chart("db", &chart);
        sandbox
            .render(&[ALLOW])
            .succeeds()
            .says("key=***")
            .never_says(form);
        sandbox.write("nyl.toml", "[vendor]\nmode = 'preferred'\n");
        sandbox.nyl(&["vendor", ALLOW]).succeeds().never_says(form);
        sandbox.nyl(&["vendor", ALLOW, "--check"]).succeeds();
        assert_nowhere(&sandbox, form);
    }
}

#[test]
fn it_stays_out_of_the_comments_of_a_component() {
    let mut sandbox = project();
    let server = Server::https();
    sandbox.env.insert("NYL_TOKEN".into(), TOKEN.into());
    let charts = server.charts(&[packaged("db", "1.0.0")]);
    let component = format!(
        "---\napiVersion: components.k8s.nyl/v1\nkind: '{charts}?key={{{{ env.NYL_TOKEN }}}}#db@1.0.0'\n\
         metadata: {{name: db, namespace: db}}\nspec: {{}}\n"
    );
    sandbox.write("apps/db.yaml", release("db", &component));
    sandbox.render(&[ALLOW]).succeeds();
    assert!(sandbox.tree().values().any(|it| it.contains("?key=***#db")));
    assert!(sandbox.tree().values().all(|it| !it.contains(TOKEN)));
}

#[track_caller]
fn assert_nowhere(sandbox: &Sandbox, text: &str) {
    for folder in [
        ".nyl/cache/gitops/v1/records",
        ".nyl/cache/sources",
        "vendor",
    ] {
        assert_eq!(
            sandbox.files_with(folder, text),
            [] as [&std::path::Path; 0]
        );
    }
    for (path, content) in sandbox.tree() {
        assert!(!content.contains(text), "{path}");
    }
}
