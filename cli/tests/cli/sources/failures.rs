//! Servers that fail and archives that are unsafe. Each error names the Release, the URL and the cause.

use std::io::Write;
use std::sync::atomic::{AtomicUsize, Ordering};

use nyl_cache::Sha256;

use super::server::{Reply, Server};
use super::{chart, packaged, project};
use crate::sandbox::{Run, config_map};

/// The error about one Release, from a run that reports several.
#[track_caller]
fn expect(run: &Run, release: &str, words: &[&str]) {
    let file = format!("apps/{release}.yaml");
    let errors = run.stderr.split("error[").skip(1);
    let own: Vec<_> = errors.filter(|error| error.contains(&file)).collect();
    assert!(
        matches!(own[..], [error] if words.iter().all(|word| error.contains(word))),
        "{release}: {words:?} in\n{run}"
    );
}

#[test]
fn each_way_in_which_a_download_fails_is_named_and_nothing_of_it_is_kept() {
    let mut sandbox = project();
    let server = Server::https();
    let plain = Server::http();
    sandbox.env.insert("NYL_HTTP_TIMEOUT".into(), "3".into());
    let whole = config_map("m", "mark: whole").into_bytes();
    let cases = [
        (
            "cut",
            Reply::Cut(whole.clone()),
            "NYL-SOURCE-UNREACHABLE",
            "cut off",
        ),
        (
            "denied",
            Reply::status(401, &[]),
            "NYL-SOURCE-DENIED",
            "401 Unauthorized",
        ),
        (
            "absent",
            Reply::status(404, &[]),
            "NYL-SOURCE-NOT-FOUND",
            "404 Not Found",
        ),
        (
            "broken",
            Reply::status(503, &[]),
            "NYL-SOURCE-UNREACHABLE",
            "503 Service Unavailable (4 attempts)",
        ),
        (
            "silent",
            Reply::Stall(None),
            "NYL-SOURCE-UNREACHABLE",
            "timed out",
        ),
        (
            "stalled",
            Reply::Stall(Some(whole.clone())),
            "NYL-SOURCE-UNREACHABLE",
            "timed out",
        ),
        (
            "circle",
            Reply::redirect("/circle.yaml"),
            "NYL-SOURCE-UNREACHABLE",
            "redirects more than 10 times",
        ),
        (
            "plain",
            Reply::redirect(&plain.file("/m.yaml", whole.clone())),
            "NYL-SOURCE-UNREACHABLE",
            "not HTTPS",
        ),
        (
            "page",
            Reply::ok("\n<!DOCTYPE html><p>Log in"),
            "NYL-SOURCE-CONTENT",
            "web page",
        ),
        (
            "huge",
            Reply::ok(vec![b'#'; (30 << 20) + 1]),
            "NYL-LIMIT",
            "30 MiB",
        ),
    ];
    for (name, reply, ..) in &cases {
        server.reply(&format!("/{name}.yaml"), reply.clone());
        sandbox.uses_manifest(name, &format!("{}/{name}.yaml", server.url));
    }
    let run = sandbox.render(&[]).exits(1);
    for (name, _, code, cause) in &cases {
        expect(
            &run,
            name,
            &[code, &format!("{}/{name}.yaml", server.url), cause],
        );
        server.file(&format!("/{name}.yaml"), whole.clone());
    }
    assert!(!sandbox.out.exists() && plain.paths().is_empty());

    sandbox.render(&[]).succeeds();
    cases
        .iter()
        .for_each(|(name, ..)| assert_eq!(sandbox.mark(name, "m"), "whole"));
}

#[test]
fn a_manifest_without_objects_is_refused_in_every_run_unless_accepted() {
    let sandbox = project();
    let server = Server::https();
    for (number, body) in [
        "",
        "\u{feff}\r\n",
        "---\n# Moved\n---\n",
        "null\n",
        "--- ~\n",
        "{apiVersion: v1, kind: List, items: []}",
    ]
    .into_iter()
    .enumerate()
    {
        let url = server.file(&format!("/{number}.yaml"), body);
        sandbox.uses_manifest("crds", &url);
        for _ in ["cold", "warm"] {
            sandbox
                .render(&[])
                .exits(1)
                .says(&format!("error[NYL-SOURCE-EMPTY]: {url}"));
        }
        sandbox
            .render(&["--accept", "NYL-SOURCE-EMPTY=apps/crds.yaml"])
            .succeeds();
    }
    let url = server.file("/m.yaml", format!("# First\n{}", config_map("m", "")));
    sandbox
        .uses_manifest("crds", &url)
        .render(&[])
        .succeeds()
        .never_says("warning");
}

#[test]
fn an_answer_that_is_no_manifest_is_not_kept_and_replaces_no_good_one() {
    let sandbox = project();
    let server = Server::https();
    let whole = format!("\u{feff}{}", config_map("m", "mark: whole"));
    let answers: [&[u8]; 4] = [
        b"{\"message\": \"Not Found\"}",
        b"Back soon",
        b"kind: A\n---\n[cut",
        b"\xff\xfea\0",
    ];
    for (number, answer) in answers.into_iter().enumerate() {
        let path = format!("/{number}.yaml");
        sandbox
            .uses_manifest("crds", &server.file(&path, answer))
            .render(&[])
            .exits(1)
            .says("apps/crds.yaml");
        server.file(&path, whole.clone());
        sandbox.render(&[]).succeeds();
        server.file(&path, answer);
        sandbox.render(&["--refresh"]).exits(1);
        sandbox.render(&["--offline"]).succeeds();
    }
}

#[test]
fn a_passing_failure_is_tried_again() {
    let sandbox = project();
    let server = Server::https();
    let attempts = AtomicUsize::new(0);
    server.route("/m.yaml", move |_| {
        match attempts.fetch_add(1, Ordering::SeqCst) {
            0 => Reply::status(429, &[("Retry-After", "0")]),
            1 => Reply::status(502, &[]),
            2 => Reply::Cut(config_map("m", "mark: cut").into()),
            _ => Reply::ok(config_map("m", "mark: whole")),
        }
    });
    sandbox
        .uses_manifest("crds", &format!("{}/m.yaml", server.url))
        .render(&[])
        .succeeds();
    assert_eq!(sandbox.mark("crds", "m"), "whole");
}

#[test]
fn an_unknown_authority_plain_http_and_credentials_in_a_url_are_refused() {
    let mut sandbox = project();
    let server = Server::https();
    let url = server.file("/m.yaml", config_map("m", ""));
    sandbox
        .uses_manifest("crds", &url.replace("https", "http"))
        .render(&[])
        .exits(1)
        .says("https://");
    sandbox
        .uses_manifest("crds", &url.replace("://", "://me:word@"))
        .render(&[])
        .exits(1)
        .says("credentials");
    sandbox.env.remove("SSL_CERT_FILE");
    sandbox
        .uses_manifest("crds", &url)
        .render(&[])
        .fails("NYL-SOURCE-UNREACHABLE")
        .says("SSL_CERT_FILE");
    assert_eq!(server.paths(), [""; 0]);
}

/// A chart with one more entry, written as no careful packer would.
fn archive_with(kind: tar::EntryType, path: &str, target: &str, size: u64) -> Vec<u8> {
    let mut builder = tar::Builder::new(flate2::write::GzEncoder::new(
        vec![],
        flate2::Compression::fast(),
    ));
    let mut header = tar::Header::new_gnu();
    header.set_size(7);
    builder
        .append_data(&mut header, "c/Chart.yaml", &b"name: c"[..])
        .unwrap();
    let mut header = tar::Header::new_gnu();
    header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
    header.set_link_name_literal(target).unwrap();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    builder.get_mut().write_all(header.as_bytes()).unwrap();
    (0..size >> 20).for_each(|_| builder.get_mut().write_all(&vec![0; 1 << 20]).unwrap());
    builder.into_inner().unwrap().finish().unwrap()
}

#[test]
fn a_chart_that_is_unsafe_or_not_what_its_index_says_is_refused() {
    use tar::EntryType::{Regular, Symlink};
    let sandbox = project();
    let server = Server::https();
    let outside = sandbox.root().join("escaped").display().to_string();
    let archives = [
        (
            "dots",
            archive_with(Regular, "c/../../escaped", "", 0),
            "NYL-SOURCE-ARCHIVE",
            "`..`",
        ),
        (
            "absolute",
            archive_with(Regular, &outside, "", 0),
            "NYL-SOURCE-ARCHIVE",
            "absolute path",
        ),
        (
            "link",
            archive_with(Symlink, "c/values.yaml", "../../authority.pem", 0),
            "NYL-SOURCE-ARCHIVE",
            "leaves",
        ),
        (
            "bomb",
            archive_with(Regular, "c/zeros", "", 101 << 20),
            "NYL-LIMIT",
            "100 MiB",
        ),
        (
            "text",
            b"hello".to_vec(),
            "NYL-SOURCE-CONTENT",
            "not a gzip archive",
        ),
        (
            "swapped",
            packaged("swapped", "1.0.0").2,
            "NYL-SOURCE-DIGEST",
            "digest that the index states",
        ),
        (
            "cut",
            packaged("cut", "1.0.0").2,
            "NYL-SOURCE-UNREACHABLE",
            "cut off",
        ),
        (
            "gone",
            vec![],
            "NYL-SOURCE-NOT-FOUND",
            "gone-1.0.0.tgz answered 404",
        ),
    ];
    let url = server.charts(
        &archives
            .each_ref()
            .map(|(name, bytes, ..)| (name.to_string(), "1.0.0".into(), bytes.clone())),
    );
    server.file("/charts/swapped-1.0.0.tgz", packaged("swapped", "6.6.6").2);
    server.reply(
        "/charts/cut-1.0.0.tgz",
        Reply::Cut(packaged("cut", "1.0.0").2),
    );
    server.reply("/charts/gone-1.0.0.tgz", Reply::status(404, &[]));
    for (name, ..) in &archives {
        sandbox.uses_chart(
            name,
            &format!("repository: '{url}', name: {name}, version: 1.0.0"),
        );
    }
    sandbox.uses_chart(
        "typo",
        &format!("repository: '{url}', name: swaped, version: 1.0.0"),
    );
    sandbox.uses_chart(
        "future",
        &format!("repository: '{url}', name: swapped, version: 2.0.0"),
    );

    let run = sandbox.render(&[]).exits(1);
    archives
        .iter()
        .for_each(|(name, _, code, cause)| expect(&run, name, &[code, &url, cause]));
    expect(
        &run,
        "typo",
        &["NYL-SOURCE-NOT-FOUND", "did you mean `swapped`?"],
    );
    expect(
        &run,
        "future",
        &["NYL-SOURCE-NOT-FOUND", "the newest versions are 1.0.0"],
    );
    assert!(
        !sandbox.root().join("escaped").exists()
            && !sandbox.path(".nyl/cache/sources/v1/blobs").exists()
    );
}

#[test]
fn a_digest_in_an_index_is_checked_unless_it_is_empty() {
    let sandbox = project();
    let server = Server::https();
    let package = packaged("db", "1.0.0");
    let right = Sha256::of(&package.2).to_string();
    sandbox.uses_chart(
        "db",
        &format!(
            "repository: '{}', name: db, version: 1.0.0",
            server.charts(&[package])
        ),
    );
    let good = [
        right.to_uppercase(),
        format!("sha256:{right}"),
        "''".into(),
        "null".into(),
    ]
    .map(|stated| (stated, 0));
    let bad = [
        right[1..].into(),
        "0".repeat(64),
        "1234".into(),
        format!("sha512:{right}"),
    ]
    .map(|stated| (stated, 1));
    for (stated, status) in good.into_iter().chain(bad) {
        let entry = format!("{{version: 1.0.0, urls: [db-1.0.0.tgz], digest: {stated} }}");
        server.file("/charts/index.yaml", format!("entries: {{db: [{entry}]}}"));
        let run = sandbox.render(&["--no-cache"]).exits(status);
        assert_eq!(
            run.stderr.contains("NYL-SOURCE-DIGEST"),
            status == 1,
            "{run}"
        );
    }
}

#[test]
fn git_over_http_is_tried_again_and_timed_out_as_a_download_is() {
    let mut sandbox = project();
    let server = Server::http();
    sandbox
        .write_chart("../upstream/repo", &chart("db", "1.0.0", "first"))
        .commit_upstream();
    let (_upstream, url) = sandbox.serve_upstream();
    let attempts = AtomicUsize::new(0);
    server.route("/busy/", move |request| {
        match attempts.fetch_add(1, Ordering::SeqCst) {
            // Listing the refs takes three attempts, and the fetch two.
            0 => Reply::status(429, &[]),
            1 | 3 => Reply::status(503, &[]),
            _ => Reply::redirect(&format!("{url}/info/refs?{}", request.query)),
        }
    });
    sandbox
        .uses_chart("db", &format!("repository: 'git+{}/busy'", server.url))
        .render(&[])
        .succeeds();
    assert_eq!(
        (&*sandbox.mark("db", "db"), server.requests().len()),
        ("first", 5)
    );

    sandbox.env.insert("NYL_HTTP_TIMEOUT".into(), "1".into());
    server.reply("/stalled/", Reply::Stall(None));
    let cases = [("absent", "not found"), ("stalled", "the last 1 seconds")];
    for (name, _) in cases {
        sandbox.uses_chart(name, &format!("repository: 'git+{}/{name}'", server.url));
    }
    let run = sandbox.remove("apps/db.yaml").render(&[]).exits(1);
    cases
        .iter()
        .for_each(|(name, cause)| expect(&run, name, &[&format!("{}/{name}", server.url), cause]));
    assert_eq!(server.requests().len(), 2);
}
