//! Logging in to an OCI registry, with a password or through its token service.

use std::collections::HashMap;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::http::{self, Access, Http, HttpRequest, Tls};
use reqwest::Url;
use reqwest::header::HeaderValue;
use serde::Deserialize;

use super::credentials::{self, Login};
use super::registry::{MAX_DOCUMENT_BYTES, is_loopback, json};

/// What a registry has asked for in a `WWW-Authenticate` header.
pub struct Challenge<'c> {
    http: &'c Http,
    registry: &'c Url,
    tls: &'c Tls,
    wants_token: bool,
    parameters: HashMap<String, String>,
}

#[derive(Deserialize)]
struct TokenAnswer {
    token: Option<String>,
    access_token: Option<String>,
}

impl<'c> Challenge<'c> {
    pub fn new(http: &'c Http, registry: &'c Url, tls: &'c Tls, header: &str) -> Self {
        let (scheme, parameters) = header.split_once(' ').unwrap_or((header, ""));
        Self {
            http,
            registry,
            tls,
            wants_token: scheme.eq_ignore_ascii_case("bearer"),
            parameters: challenge_parameters(parameters),
        }
    }

    /// Returns the `Authorization` header with which to pull the repository `path` of `host`.
    pub fn answer(&self, host: &str, path: &str) -> Result<Option<HeaderValue>, Diagnostic> {
        let login = credentials::registry_login(host, path);
        if !self.wants_token {
            return Ok(password(login?.as_ref()));
        }
        let token = match login {
            Ok(Some(Login::AccessToken(token))) => token,
            Ok(login) => self.token(path, login.as_ref())?,
            // A broken helper must not keep anyone from a public chart.
            Err(problem) => self.token(path, None).map_err(|_| problem)?,
        };
        Ok(credentials::authorization("Bearer", &token))
    }

    /// Gets a bearer token from the address that the challenge names.
    fn token(&self, path: &str, login: Option<&Login>) -> Result<String, Diagnostic> {
        let mut realm = self.realm()?;
        let usual = format!("repository:{path}:pull");
        let scopes = self.parameters.get("scope").unwrap_or(&usual);
        let service = self.parameters.get("service");
        let service = service.map(|service| ("service", service.as_str()));
        let mut fields = vec![("scope", scopes.as_str())];
        let form = if let Some(Login::RefreshToken(token)) = login {
            fields.extend(service);
            fields.extend([
                ("grant_type", "refresh_token"),
                ("client_id", "nyl"),
                ("refresh_token", token),
            ]);
            Some(fields.as_slice())
        } else {
            // A form has all scopes in one field, and a query has a field for each.
            let scopes = scopes.split(' ').map(|scope| ("scope", scope));
            realm.query_pairs_mut().extend_pairs(scopes.chain(service));
            None
        };
        let access = Access {
            authorization: password(login),
            tls: self.tls.clone(),
        };
        let answer = self.http.send(&HttpRequest {
            form,
            ..HttpRequest::get(&realm, &access, MAX_DOCUMENT_BYTES)
        })?;
        let granted: TokenAnswer = json(&answer.into_body()?, &realm)?;
        let mut tokens = granted.token.into_iter().chain(granted.access_token);
        tokens.find(|token| !token.is_empty()).ok_or_else(|| {
            let message = format!("{} granted no token", http::shown(&realm));
            Diagnostic::error(codes::SOURCE_DENIED, message)
        })
    }

    fn realm(&self) -> Result<Url, Diagnostic> {
        let realm = self.parameters.get("realm");
        let is_safe = |realm: &Url| {
            realm.scheme() == "https" || is_loopback(realm) && is_loopback(self.registry)
        };
        let realm = realm.and_then(|realm| Url::parse(realm).ok());
        realm.filter(is_safe).ok_or_else(|| {
            Diagnostic::error(
                codes::SOURCE_CONTENT,
                "the registry names no HTTPS address to log in at",
            )
        })
    }
}

fn password(login: Option<&Login>) -> Option<HeaderValue> {
    match login? {
        Login::Password { user, password } => credentials::basic(user, password),
        Login::RefreshToken(_) | Login::AccessToken(_) => None,
    }
}

/// Parses parameters such as `realm="…",scope="…"`, where a quoted value may hold commas.
fn challenge_parameters(mut text: &str) -> HashMap<String, String> {
    let mut parameters = HashMap::new();
    while let Some((name, rest)) = text.split_once('=') {
        let (rest, end) = rest
            .strip_prefix('"')
            .map_or((rest, ','), |quoted| (quoted, '"'));
        let (value, rest) = rest.split_once(end).unwrap_or((rest, ""));
        parameters.insert(
            name.trim_matches([',', ' ']).to_lowercase(),
            value.to_owned(),
        );
        text = rest;
    }
    parameters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_may_have_commas_equals_signs_and_bare_values() {
        let read = challenge_parameters(
            r#"Realm="https://a.test/t?x=1", service=a.test,scope="repository:c:pull,push""#,
        );
        let values = ["realm", "service", "scope"].map(|name| read[name].as_str());
        assert_eq!(
            values,
            ["https://a.test/t?x=1", "a.test", "repository:c:pull,push"]
        );
    }
}
