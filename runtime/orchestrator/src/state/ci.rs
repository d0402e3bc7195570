//! The page of the CI job that nyl runs in, for the audit trail.

use nyl_diagnostic::without_credentials;

/// The variables that hold a job's whole address: nyl's own, GitLab's, Buildkite's, CircleCI's, Woodpecker's and Jenkins's.
const WHOLE: [&str; 6] = [
    "NYL_CI_URL",
    "CI_JOB_URL",
    "BUILDKITE_BUILD_URL",
    "CIRCLE_BUILD_URL",
    "CI_PIPELINE_URL",
    "BUILD_URL",
];

pub(super) fn job_link(lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
    let variable = |name: &str| lookup(name).filter(|value| !value.is_empty());
    let of_actions = || {
        // Gitea and Forgejo set GitHub's variables, but number their pages within the repository.
        let is_numbered = ["GITEA_ACTIONS", "FORGEJO_ACTIONS"]
            .into_iter()
            .any(|name| variable(name).is_some());
        let run = variable(if is_numbered {
            "GITHUB_RUN_NUMBER"
        } else {
            "GITHUB_RUN_ID"
        })?;
        let server = variable("GITHUB_SERVER_URL")?;
        let repository = variable("GITHUB_REPOSITORY")?;
        // From 1.26 on, Gitea takes the number for a run's ID unless it is told otherwise.
        let is_gitea = is_numbered && variable("FORGEJO_ACTIONS").is_none();
        let query = if is_gitea { "?by_index=1" } else { "" };
        Some(format!(
            "{}/{repository}/actions/runs/{run}{query}",
            server.trim_end_matches('/')
        ))
    };
    let link = WHOLE.into_iter().find_map(variable).or_else(of_actions)?;
    Some(without_credentials(&link))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_gives_its_own_page_and_no_credentials() {
        let link = |variables: &str| {
            let pairs = Vec::from_iter(variables.split(' ').filter_map(|one| one.split_once('=')));
            job_link(|name| Some(pairs.iter().find(|(known, _)| *known == name)?.1.into()))
        };
        let actions = "GITHUB_SERVER_URL=https://h.test/ GITHUB_REPOSITORY=o/r GITHUB_RUN_ID=900 GITHUB_RUN_NUMBER=3";
        assert_eq!(
            link(actions).unwrap(),
            "https://h.test/o/r/actions/runs/900"
        );
        assert_eq!(
            link(&format!("{actions} GITEA_ACTIONS=true")).unwrap(),
            "https://h.test/o/r/actions/runs/3?by_index=1"
        );
        assert_eq!(
            link(&format!("{actions} FORGEJO_ACTIONS=true")).unwrap(),
            "https://h.test/o/r/actions/runs/3"
        );
        assert!(
            !link("NYL_CI_URL= CI_JOB_URL=https://a:secret@h.test/1")
                .unwrap()
                .contains("secret")
        );
        assert_eq!(link("GITHUB_RUN_ID=900"), None);
    }
}
