//! Which pull request is meant, from the flags and the variables of a CI system, and the token for its server.

use std::fmt;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use reqwest::Url;
use serde_json::Value;

type Variables<'v> = &'v dyn Fn(&str) -> Option<String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Provider {
    GitHub,
    GitLab,
    /// Forgejo or Gitea, which share their API.
    Forgejo,
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What the command line says. Each part replaces what the CI system says.
#[derive(Clone, Copy, Default)]
pub struct PlaceFlags<'f> {
    pub provider: Option<Provider>,
    pub server_url: Option<&'f str>,
    pub repository: Option<&'f str>,
    pub request: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub(super) struct PullRequest {
    pub provider: Provider,
    /// The web address of the server, with any prefix.
    pub server: Url,
    /// `owner/name`. On GitLab it may be a longer path, or a project's number.
    pub repository: String,
    pub number: u64,
}

/// What a CI system says about the job, for one provider.
struct Job<'j> {
    provider: Provider,
    variable: Variables<'j>,
}

/// Returns the CI system that runs this process. Forgejo and Gitea also set GitHub's variables.
fn detect(variable: Variables<'_>) -> Option<Provider> {
    let is_on = |name| variable(name).is_some_and(|value| value != "false" && value != "0");
    match () {
        () if is_on("FORGEJO_ACTIONS") || is_on("GITEA_ACTIONS") => Some(Provider::Forgejo),
        () if is_on("GITLAB_CI") => Some(Provider::GitLab),
        () if variable("FORGEJO_SERVER_URL").is_some() => Some(Provider::Forgejo),
        () if is_on("GITHUB_ACTIONS") => Some(Provider::GitHub),
        () => None,
    }
}

fn unknown(what: &str, flag: &str) -> Diagnostic {
    Diagnostic::error(codes::COMMENT_PLACE, format!("nothing says {what}"))
        .fix(format!("run this in a pull request's job, or pass {flag}"))
}

impl Job<'_> {
    /// Returns a variable of GitHub Actions or of its relatives. Those of another system speak of another server.
    fn actions(&self, name: &str) -> Option<String> {
        let prefixes: &[_] = match (self.provider, detect(self.variable)) {
            (Provider::GitHub, Some(Provider::Forgejo)) | (Provider::GitLab, _) => &[],
            (Provider::GitHub, _) => &["GITHUB"],
            (Provider::Forgejo, Some(Provider::GitHub)) => &["FORGEJO", "GITEA"],
            (Provider::Forgejo, _) => &["FORGEJO", "GITEA", "GITHUB"],
        };
        prefixes
            .iter()
            .find_map(|prefix| (self.variable)(&format!("{prefix}_{name}")))
    }

    fn server(&self) -> Option<String> {
        match self.provider {
            Provider::GitLab => (self.variable)("CI_SERVER_URL"),
            Provider::GitHub | Provider::Forgejo => self.actions("SERVER_URL"),
        }
    }

    /// Returns the repository that the pull request is to be merged into, and the request's number.
    fn request(&self) -> Result<(Option<String>, Option<u64>), Diagnostic> {
        if self.provider == Provider::GitLab {
            let names = [
                "CI_MERGE_REQUEST_PROJECT_ID",
                "CI_PROJECT_PATH",
                "CI_PROJECT_ID",
            ];
            let number = (self.variable)("CI_MERGE_REQUEST_IID");
            return Ok((
                names.into_iter().find_map(self.variable),
                number.and_then(|number| number.parse().ok()),
            ));
        }
        let event = self.event()?;
        let request = &event["pull_request"];
        let repository = request["base"]["repo"]["full_name"].as_str();
        let mut number = request["number"].as_u64();
        if request.is_object() {
            number = number.or(event["number"].as_u64());
        } else if event["issue"]["pull_request"].is_object() {
            number = event["issue"]["number"].as_u64();
        }
        Ok((
            repository
                .map(String::from)
                .or_else(|| self.actions("REPOSITORY")),
            number.or_else(|| number_in_ref(&self.actions("REF")?)),
        ))
    }

    fn event(&self) -> Result<Value, Diagnostic> {
        let Some(path) = self.actions("EVENT_PATH") else {
            return Ok(Value::Null);
        };
        let text = std::fs::read_to_string(&path).map_err(io_problem("read", &path))?;
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
            let message = format!("the job's event in {path} is not JSON: {error}");
            Diagnostic::error(codes::COMMENT_PLACE, message)
        })
    }
}

fn number_in_ref(name: &str) -> Option<u64> {
    match name.strip_prefix("refs/pull/")?.split_once('/')? {
        (number, "head" | "merge") => number.parse().ok(),
        _ => None,
    }
}

/// Parses a server's address. A message never quotes it, because a wrong one may hold a password.
fn server_address(text: &str) -> Result<Url, Diagnostic> {
    let is_plain = |url: &Url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.fragment().is_none()
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Diagnostic::error(
            codes::COMMENT_PLACE,
            "the server's address must be an https:// or http:// URL without a user, a query or a fragment",
        )
        .fix("pass the address of its web pages, as in --server-url https://git.example.com")
    })
}

fn check_repository(repository: &str, provider: Provider) -> Result<(), Diagnostic> {
    let is_name = |part: &str| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        !["", ".", ".."].contains(&part) && part.chars().all(is_allowed)
    };
    let has_shape = match repository.split('/').count() {
        2 => true,
        1 => provider == Provider::GitLab && repository.parse::<u64>().is_ok(),
        _ => provider == Provider::GitLab,
    };
    if has_shape && repository.split('/').all(is_name) {
        return Ok(());
    }
    let message = format!("that is not the name of a repository on {provider}");
    Err(Diagnostic::error(codes::COMMENT_PLACE, message)
        .fix("pass --repository OWNER/NAME; GitLab also takes a longer path or a project's number"))
}

impl PullRequest {
    pub fn find(flags: &PlaceFlags<'_>, variable: Variables<'_>) -> Result<Self, Diagnostic> {
        let provider = flags
            .provider
            .or_else(|| detect(variable))
            .ok_or_else(|| unknown("which kind of server to use", "--provider"))?;
        let job = Job { provider, variable };
        let public = match provider {
            Provider::GitHub => Some("https://github.com"),
            Provider::GitLab => Some("https://gitlab.com"),
            Provider::Forgejo => None,
        };
        let of_job = job.server();
        let server = flags
            .server_url
            .or(of_job.as_deref())
            .or(public)
            .ok_or_else(|| unknown("where the server is", "--server-url"))?;
        let (repository, number) = match (flags.repository, flags.request) {
            (Some(_), Some(_)) => (None, None),
            _ => job.request()?,
        };
        let repository = flags
            .repository
            .map(String::from)
            .or(repository)
            .ok_or_else(|| unknown("which repository is meant", "--repository"))?;
        check_repository(&repository, provider)?;
        Ok(Self {
            provider,
            server: server_address(server)?,
            repository,
            number: flags
                .request
                .or(number)
                .filter(|number| *number > 0)
                .ok_or_else(|| unknown("which pull request is meant", "--request"))?,
        })
    }

    /// Returns the token for this server. One that a CI system made for its job is good for no other.
    pub fn token(&self, variable: Variables<'_>) -> Result<String, Diagnostic> {
        let names: &[_] = match self.provider {
            Provider::GitHub => &["GH_TOKEN", "GITHUB_TOKEN"],
            Provider::GitLab => &["GITLAB_TOKEN"],
            Provider::Forgejo => &["FORGEJO_TOKEN"],
        };
        let found = names.iter().find_map(|name| Some((name, variable(name)?)));
        let Some((name, token)) = found else {
            let message = format!("there is no token for {}", self.provider);
            return Err(Diagnostic::error(codes::COMMENT_TOKEN, message)
                .fix(format!("set {}", names.join(" or "))));
        };
        if !self.may_have(&token, variable) {
            let message = format!(
                "{name} is the token of this job, and {} is not the job's server",
                self.server.origin().ascii_serialization()
            );
            return Err(Diagnostic::error(codes::COMMENT_TOKEN, message)
                .fix(format!("set {} to a token of that server", names[0])));
        }
        Ok(token.trim().into())
    }

    /// `GITHUB_TOKEN` is the job's own token on GitHub, and the runners of Forgejo and Gitea put theirs there unasked.
    fn may_have(&self, token: &str, variable: Variables<'_>) -> bool {
        let Some(provider @ (Provider::GitHub | Provider::Forgejo)) = detect(variable) else {
            return true;
        };
        let is_of_job = ["GITHUB_TOKEN", "GITEA_TOKEN"]
            .into_iter()
            .any(|name| variable(name).as_deref() == Some(token));
        if !is_of_job {
            return true;
        }
        match (Job { provider, variable }).server() {
            Some(own) => Url::parse(&own).is_ok_and(|own| own.origin() == self.server.origin()),
            None => self.provider == provider,
        }
    }

    /// Returns the address of `path` among the server's web pages.
    pub fn page(&self, path: &[&str]) -> Url {
        below(self.server.clone(), path)
    }

    /// Returns the address of `path` in the server's API. Each part is escaped.
    pub fn api(&self, path: &[&str]) -> Url {
        let root = match self.provider {
            Provider::GitHub => match self.github_api_host() {
                Some(root) => root,
                None if path == ["graphql"] => self.page(&["api"]),
                None => self.page(&["api", "v3"]),
            },
            Provider::GitLab => self.page(&["api", "v4"]),
            Provider::Forgejo => self.page(&["api", "v1"]),
        };
        below(root, path)
    }

    /// GitHub's own servers have their API on a host beside them, and GitHub Enterprise Server has it below its pages.
    fn github_api_host(&self) -> Option<Url> {
        let host = self.server.host_str()?;
        let host = host.strip_prefix("www.").unwrap_or(host);
        let is_hosted = host == "github.com" || host.ends_with(".ghe.com");
        Url::parse(&format!("https://api.{host}"))
            .ok()
            .filter(|_| is_hosted)
    }
}

fn below(mut url: Url, path: &[&str]) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Turns `A=b C=d` into a look-up.
    fn variables(text: &str) -> impl Fn(&str) -> Option<String> {
        move |name| {
            let mut pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            Some(pairs.rfind(|(key, _)| *key == name)?.1.into())
        }
    }

    /// Returns where a token would go, and which, or the code of the refusal. Nothing is sent.
    fn chosen(flags: PlaceFlags<'_>, environment: &str) -> String {
        let variable = variables(environment);
        let described = PullRequest::find(&flags, &variable).and_then(|found| {
            let api = found.api(&[&found.repository]);
            Ok(format!(
                "{api} {} {}",
                found.number,
                found.token(&variable)?
            ))
        });
        described.unwrap_or_else(|problem| problem.code.to_string())
    }

    const GITHUB: &str =
        "GITHUB_ACTIONS=true GITHUB_REPOSITORY=o/r GITHUB_REF=refs/pull/7/merge GITHUB_TOKEN=job";

    #[test]
    fn each_ci_system_names_its_pull_request() {
        let gitlab = "GITLAB_CI=true CI_PROJECT_PATH=g/s/p CI_MERGE_REQUEST_IID=3 GITLAB_TOKEN=lab";
        for (base, more, expected) in [
            (GITHUB, "", "https://api.github.com/o%2Fr 7 job"),
            (GITHUB, "GH_TOKEN=own", "https://api.github.com/o%2Fr 7 own"),
            (
                GITHUB,
                "GITHUB_SERVER_URL=https://a.ghe.com",
                "https://api.a.ghe.com/o%2Fr 7 job",
            ),
            (
                GITHUB,
                "GITHUB_SERVER_URL=https://github.com.test/x/",
                "https://github.com.test/x/api/v3/o%2Fr 7 job",
            ),
            (GITHUB, "GITHUB_REF=refs/heads/main", "NYL-COMMENT-PLACE"),
            (GITHUB, "GITHUB_REF=refs/pull/0/head", "NYL-COMMENT-PLACE"),
            (GITHUB, "GITHUB_REPOSITORY=o/..", "NYL-COMMENT-PLACE"),
            (
                GITHUB,
                "GITHUB_SERVER_URL=https://u:p@a.test",
                "NYL-COMMENT-PLACE",
            ),
            (
                GITHUB,
                "GITEA_ACTIONS=true GITHUB_SERVER_URL=http://a.test:3000",
                "NYL-COMMENT-TOKEN",
            ),
            (
                GITHUB,
                "GITEA_ACTIONS=true GITHUB_SERVER_URL=http://a.test FORGEJO_TOKEN=job",
                "http://a.test/api/v1/o%2Fr 7 job",
            ),
            (
                GITHUB,
                "FORGEJO_SERVER_URL=https://f.test FORGEJO_REPOSITORY=a/b FORGEJO_TOKEN=f",
                "https://f.test/api/v1/a%2Fb 7 f",
            ),
            (gitlab, "", "https://gitlab.com/api/v4/g%2Fs%2Fp 3 lab"),
            (
                gitlab,
                "CI_SERVER_URL=https://l.test/git CI_MERGE_REQUEST_PROJECT_ID=12",
                "https://l.test/git/api/v4/12 3 lab",
            ),
            ("", "GH_TOKEN=own", "NYL-COMMENT-PLACE"),
        ] {
            assert_eq!(
                chosen(PlaceFlags::default(), &format!("{base} {more}")),
                expected,
                "{more}"
            );
        }
    }

    #[test]
    fn a_token_is_not_offered_to_another_server() {
        let forgejo = format!(
            "{GITHUB} FORGEJO_ACTIONS=true GITHUB_SERVER_URL=https://f.test FORGEJO_TOKEN=job"
        );
        let to = |provider, server_url| PlaceFlags {
            provider: Some(provider),
            server_url,
            repository: Some("o/r"),
            request: Some(1),
        };
        let elsewhere = Some("https://other.test");
        for flags in [to(Provider::GitHub, None), to(Provider::Forgejo, elsewhere)] {
            assert_eq!(chosen(flags, &forgejo), "NYL-COMMENT-TOKEN");
        }
        assert_eq!(
            chosen(
                to(Provider::GitHub, None),
                &format!("{forgejo} GH_TOKEN=own")
            ),
            "https://api.github.com/o%2Fr 1 own"
        );
        let github = format!("{GITHUB} GITHUB_SERVER_URL=https://github.com FORGEJO_TOKEN=f");
        assert_eq!(
            chosen(to(Provider::Forgejo, None), &github),
            "NYL-COMMENT-PLACE"
        );
        for flags in [to(Provider::GitLab, None), to(Provider::GitHub, elsewhere)] {
            assert_eq!(chosen(flags, &github), "NYL-COMMENT-TOKEN");
        }
    }
}
