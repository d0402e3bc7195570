//! The logins of hosted registries, each played as its documentation describes it.

use base64::prelude::{BASE64_STANDARD, Engine};
use nyl_cache::Sha256;
use serde_json::{Value, json};

use super::server::{Reply, Request, Server, basic};
use super::{packaged, project};
use crate::sandbox::Run;

/// Pulls `oci://HOST/project` and `db` with this entry for the project in Docker's `auths`. The registry wants the
/// header `wanted`, and `grant` is its token service.
fn pull(login: Value, challenge: &str, wanted: &str, grant: fn(&Request) -> Reply) -> Run {
    let sandbox = project();
    let registry = Server::https();
    let archive = packaged("db", "1.0.0").2;
    let digest = format!("sha256:{}", Sha256::of(&archive));
    let kind = "application/vnd.cncf.helm.chart.content.v1.tar+gzip";
    let manifest = json!({"layers": [{"mediaType": kind, "digest": digest}]});
    let challenge = challenge.replace("REALM", &format!("{}/token", registry.url));
    let wanted = wanted.to_owned();
    registry.route("/token", grant);
    registry.route("/v2/project/", |_| Reply::status(400, &[]));
    registry.route("/v2/project/db/", move |request| match request {
        _ if request.header("authorization") != wanted => {
            Reply::status(401, &[("WWW-Authenticate", &challenge)])
        }
        _ if request.path.contains("/manifests/") => Reply::ok(manifest.to_string()),
        _ => Reply::ok(archive.clone()),
    });
    let host = registry.host();
    let other = json!({"auth": BASE64_STANDARD.encode("other:wrong")});
    let auths = json!({&host: other, format!("{host}/project"): login});
    let logins = json!({"auths": auths, "credHelpers": null, "credsStore": null});
    sandbox.write("../home/.docker/config.json", logins.to_string());
    let chart = format!("repository: 'oci://{host}/project', name: db, version: 1.0.0");
    sandbox.uses_chart("db", &chart).render(&[])
}

fn granted_if(is_right: bool, answer: &str) -> Reply {
    if is_right {
        Reply::ok(answer)
    } else {
        Reply::status(403, &[])
    }
}

const BEARER: &str = r#"Bearer realm="REALM",service="s",scope="repository:project/db:pull""#;

#[test]
fn docker_hub_ghcr_and_harbor_trade_a_password_for_a_token() {
    let grant: fn(&Request) -> Reply = |request| {
        let is_right = request.method == "GET"
            && request.header("authorization") == format!("Basic {}", basic())
            && request.query == "scope=a%3Apull&scope=b%3Apull&service=s";
        granted_if(is_right, r#"{"token": "", "access_token": "t"}"#)
    };
    let challenge = r#"Bearer realm="REALM",service="s",scope="a:pull b:pull""#;
    let login = json!({"auth": basic(), "identitytoken": ""});
    pull(login, challenge, "Bearer t", grant).succeeds();
    let expired = json!({"auth": BASE64_STANDARD.encode("robot:old")});
    let refused = pull(expired, challenge, "Bearer t", grant);
    refused.fails("NYL-SOURCE-DENIED").says("has expired");
}

#[test]
fn ecr_takes_the_password_itself() {
    let challenge = r#"Basic realm="https://ecr.test/",service="ecr.amazonaws.com""#;
    let wanted = format!("Basic {}", basic());
    pull(json!({"auth": basic()}), challenge, &wanted, |_| {
        Reply::status(404, &[])
    })
    .succeeds();
}

#[test]
fn acr_trades_a_refresh_token_in_a_form() {
    let user = BASE64_STANDARD.encode("00000000-0000-0000-0000-000000000000:");
    let login = json!({"auth": user, "identitytoken": "r"});
    let pulled = pull(login, BEARER, "Bearer t", |request| {
        let form = "scope=repository%3Aproject%2Fdb%3Apull&service=s&grant_type=refresh_token&client_id=nyl&refresh_token=r";
        let is_right = request.method == "POST" && request.body == form.as_bytes();
        granted_if(is_right, r#"{"access_token": "t"}"#)
    });
    pulled.succeeds();
}

#[test]
fn a_registry_token_needs_no_token_service() {
    let login = json!({"registrytoken": "t"});
    pull(login, BEARER, "Bearer t", |_| Reply::status(404, &[])).succeeds();
}
