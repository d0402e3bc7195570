//! What `docker login` and `helm registry login` have recorded, in their files or with a credential helper.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use docker_credential::DockerCredential;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::http::Tls;
use nyl_host::process::Capture;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{helm_file, read, variable};

/// The name under which Docker keeps the login to its own registry.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";
/// Leaves time to unlock a keychain.
const HELPER_TIME_LIMIT: Duration = Duration::from_secs(2 * 60);

/// A login to an OCI registry.
#[derive(Clone)]
pub enum Login {
    Password {
        user: String,
        password: String,
    },
    /// A token that OAuth 2 exchanges for an access token.
    RefreshToken(String),
    /// A token that the registry takes as it is.
    AccessToken(String),
}

/// The parts of Docker's `config.json` that say where logins are. Helm's registry file has the same form.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DockerConfig {
    auths: Option<BTreeMap<String, Value>>,
    cred_helpers: Option<BTreeMap<String, String>>,
    creds_store: Option<String>,
}

fn docker_folder() -> Option<PathBuf> {
    variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")?.join(".docker")))
}

/// Returns the certificates that Docker keeps for a registry, in the user's `certs.d` or else the machine's.
pub fn registry_certificates(host: &str) -> Tls {
    let folders = docker_folder().into_iter().chain(["/etc/docker".into()]);
    let folders = Vec::from_iter(folders.map(|folder| folder.join("certs.d").join(host)));
    let find = |name: &str| {
        let mut paths = folders.iter().map(|folder| folder.join(name));
        // Only root may read some of these, and a registry may well do without them.
        paths.find(|path| std::fs::File::open(path).is_ok())
    };
    Tls {
        authority: find("ca.crt"),
        identity: find("client.cert").zip(find("client.key")),
        unverified: false,
    }
}

/// Returns the login to a repository: Helm's own, or else Docker's, or else the one that buildah is given.
pub fn registry_login(host: &str, repository: &str) -> Result<Option<Login>, Diagnostic> {
    let docker = docker_folder();
    let helm = helm_file("HELM_REGISTRY_CONFIG", "registry/config.json");
    let docker = docker.map(|folder| folder.join("config.json"));
    for path in [helm, docker, variable("REGISTRY_AUTH_FILE")] {
        let config: DockerConfig = read(path.as_deref(), |text| serde_json::from_str(text).ok())?;
        if let Some(login) = config.login(server(host), repository)? {
            return Ok(Some(login));
        }
    }
    Ok(None)
}

/// Returns the name under which a host's login is kept. Old files have whole URLs there.
fn server(key: &str) -> &str {
    let host = key
        .split_once("://")
        .map_or(key, |(_, rest)| rest)
        .split('/')
        .next()
        .unwrap_or_default();
    if ["docker.io", "index.docker.io", "registry-1.docker.io"].contains(&host) {
        DOCKER_HUB
    } else {
        host
    }
}

/// How well a key of a file of logins fits a repository, from best to worst.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The key names the repository or a namespace above it, as buildah's may. The longest is the best.
    Namespace(Reverse<usize>),
    /// The key is the one that `docker login` writes.
    Server,
    /// The key is another name of the server, or a URL on it.
    Alias,
    /// The key names another namespace, which Docker takes for the whole server.
    OtherNamespace,
}

fn fit(key: &str, wanted: &str, repository: &str) -> Option<Fit> {
    // Docker's login through a browser keeps tokens below this key that are not for the registry.
    let is_below_hub = key.starts_with(DOCKER_HUB) && key != DOCKER_HUB;
    if is_below_hub || server(key) != wanted {
        return None;
    }
    let namespace = key.trim_end_matches('/').split_once('/');
    Some(match namespace.filter(|_| !key.contains("://")) {
        Some((_, path)) if format!("{repository}/").starts_with(&format!("{path}/")) => {
            Fit::Namespace(Reverse(path.len()))
        }
        Some(_) => Fit::OtherNamespace,
        None if key == wanted => Fit::Server,
        None => Fit::Alias,
    })
}

/// Returns the entries that fit a repository of the server `wanted`, the best first.
fn fitting<'e, T>(
    entries: Option<&'e BTreeMap<String, T>>,
    wanted: &str,
    repository: &str,
) -> Vec<&'e T> {
    let entries = entries.into_iter().flatten();
    let fits = entries.filter_map(|(key, entry)| Some((fit(key, wanted, repository)?, entry)));
    let mut fits = Vec::from_iter(fits);
    fits.sort_by(|(one, _), (other, _)| one.cmp(other));
    fits.into_iter().map(|(_, entry)| entry).collect()
}

impl DockerConfig {
    /// Returns the login to a repository of `wanted`. A credential helper's answer wins over what the file itself holds.
    fn login(&self, wanted: &str, repository: &str) -> Result<Option<Login>, Diagnostic> {
        let helpers = fitting(self.cred_helpers.as_ref(), wanted, repository);
        let helped = match helpers.first().copied().or(self.creds_store.as_ref()) {
            Some(helper) if !helper.is_empty() => ask_helper(helper, wanted)?,
            _ => None,
        };
        let mut written = fitting(self.auths.as_ref(), wanted, repository).into_iter();
        Ok(helped.or_else(|| written.find_map(|entry| written_login(wanted, entry))))
    }
}

/// Returns the login in one entry of `auths`.
fn written_login(server: &str, entry: &Value) -> Option<Login> {
    if let Some(token) = entry["registrytoken"].as_str().filter(|it| !it.is_empty()) {
        return Some(Login::AccessToken(token.into()));
    }
    // Some tools write every field, and leave empty those that they do not use.
    let fields = entry.as_object()?.iter().filter(|(_, value)| *value != "");
    let entry = serde_json::Map::from_iter(fields.map(|(name, it)| (name.clone(), it.clone())));
    let config = json!({"auths": {server: entry}}).to_string();
    match docker_credential::get_credential_from_reader(config.as_bytes(), server).ok()? {
        DockerCredential::IdentityToken(token) => Some(Login::RefreshToken(token)),
        DockerCredential::UsernamePassword(user, password) => {
            (!password.is_empty()).then_some(Login::Password { user, password })
        }
    }
}

/// Asks a credential helper. `docker_credential` could too, but it would wait for ever on one that hangs.
fn ask_helper(helper: &str, server: &str) -> Result<Option<Login>, Diagnostic> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct HelperAnswer {
        username: String,
        secret: String,
    }
    let program = format!("docker-credential-{helper}");
    let failed = |why: String| {
        Diagnostic::error(
            codes::SOURCE_CREDENTIALS,
            format!("`{program} get` failed: {why}"),
        )
    };
    let mut command = Command::new(&program);
    command.arg("get");
    let capture = Capture {
        input: server.as_bytes(),
        ..Capture::within(HELPER_TIME_LIMIT)
    };
    let output = capture
        .run(command)
        .map_err(|error| failed(error.to_string()))?;
    match serde_json::from_slice::<HelperAnswer>(&output.stdout) {
        Ok(stored) if stored.secret.is_empty() => Ok(None),
        Ok(stored) if stored.username == "<token>" => Ok(Some(Login::RefreshToken(stored.secret))),
        Ok(stored) => Ok(Some(Login::Password {
            user: stored.username,
            password: stored.secret,
        })),
        // The helpers' protocol fixes these words.
        Err(_) if output.stdout.starts_with(b"credentials not found") => Ok(None),
        Err(_) => {
            let problem = failed(format!("it gave no login ({})", output.status));
            Err(problem.fix(format!("run `echo {server} | {program} get` to see why")))
        }
    }
}

#[cfg(test)]
mod tests {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    /// Returns the key whose login is used for the repository `team/db` of `host`.
    fn chosen(host: &str, keys: &[&str]) -> Option<String> {
        let entry = |key: &str| json!({"auth": BASE64_STANDARD.encode(format!("user:{key}"))});
        let config = DockerConfig {
            auths: Some(keys.iter().map(|&key| (key.into(), entry(key))).collect()),
            ..DockerConfig::default()
        };
        match config.login(server(host), "team/db").unwrap()? {
            Login::Password { password, .. } => Some(password),
            Login::RefreshToken(_) | Login::AccessToken(_) => None,
        }
    }

    #[test]
    fn the_key_that_fits_best_wins() {
        let hub = ["docker.io/team", DOCKER_HUB, "docker.io", "docker.io/a"];
        let other = [
            "r.test/team/db",
            "r.test/team/",
            "r.test",
            "https://r.test/v1/",
            "r.test/te",
        ];
        for (host, best_first) in [
            ("docker.io", &hub[..]),
            ("index.docker.io", &hub),
            ("registry-1.docker.io", &hub),
            ("r.test", &other),
        ] {
            for (position, best) in best_first.iter().enumerate() {
                assert_eq!(chosen(host, &best_first[position..]).unwrap(), *best);
            }
        }
    }

    #[test]
    fn other_servers_and_the_tokens_of_a_browser_login_are_not_used() {
        let keys = [
            "https://index.docker.io/v1/access-token",
            "https://index.docker.io/v1/refresh-token",
            "docker.io.test",
            "r.test:5000/team",
        ];
        assert_eq!(chosen("docker.io", &keys), None);
        assert_eq!(chosen("r.test", &keys), None);
    }
}
