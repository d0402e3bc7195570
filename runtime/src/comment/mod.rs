//! Keeping one comment on a pull request up to date, on GitHub, GitLab, Forgejo or Gitea.

mod forge;
mod place;

use nyl_diagnostic::{Diagnostic, Redactor, codes};

use forge::{Comment, Forge};
use place::PullRequest;
pub use place::{PlaceFlags, Provider};

const LONGEST_KEY: usize = 256;
/// A shorter token is not looked for in the body, where it could be an ordinary word.
const SHORTEST_REAL_TOKEN: usize = 16;
/// No provider takes a longer comment, so no more than this need be read of a file.
pub const LONGEST_BODY: usize = 1_000_000;

pub struct CommentRequest<'r> {
    /// What tells this comment from the others of the same account.
    pub key: &'r str,
    pub markdown: &'r [u8],
    pub place: PlaceFlags<'r>,
    pub dry_run: bool,
}

/// What was done to the comment, or in a dry run would be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommentAction {
    Created,
    Updated,
    Unchanged,
}

pub struct Upserted {
    pub action: CommentAction,
    /// The comment's web address, or the pull request's if a dry run found no comment.
    pub url: String,
}

/// Creates or updates the comment. `variable` looks up an environment variable.
pub fn upsert(
    request: &CommentRequest<'_>,
    variable: &dyn Fn(&str) -> Option<String>,
) -> Result<Upserted, Diagnostic> {
    let marker = marker(request.key)?;
    let pull_request = PullRequest::find(&request.place, variable)?;
    let body = body(&marker, request.markdown, pull_request.provider)?;
    let token = pull_request.token(variable)?;
    if token.len() >= SHORTEST_REAL_TOKEN && body.contains(&token) {
        let problem = Diagnostic::error(codes::COMMENT_BODY, "the comment contains the token");
        return Err(problem.fix("find the step that wrote the token into the file"));
    }
    // A server may quote the request in its answer.
    let mut redactor = Redactor::default();
    redactor.add(&token);
    Forge::connect(pull_request, &token)
        .and_then(|forge| write(&forge, &marker, &body, request.dry_run))
        .map_err(|problem| redactor.diagnostic(problem))
}

fn marker(key: &str) -> Result<String, Diagnostic> {
    if key.trim().is_empty() || key.len() > LONGEST_KEY {
        let message = format!("--key must have 1 to {LONGEST_KEY} bytes, and not be blank");
        return Err(Diagnostic::error(codes::USAGE, message)
            .fix("name what the comment is about, as in --key tree"));
    }
    Ok(format!("<!-- nyl-comment:v1:{} -->", hex::encode(key)))
}

fn body(marker: &str, markdown: &[u8], provider: Provider) -> Result<String, Diagnostic> {
    let limit = match provider {
        Provider::GitLab => LONGEST_BODY,
        Provider::GitHub | Provider::Forgejo => 65_536,
    };
    // Behind the marker, a byte order mark would be a character, and would spoil a heading.
    let markdown = markdown
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(markdown);
    // It would replace the last report with nothing.
    if markdown.trim_ascii().is_empty() {
        let problem = Diagnostic::error(codes::COMMENT_BODY, "the comment is empty");
        return Err(problem.fix("see whether the step that writes it has failed"));
    }
    let body = [marker.as_bytes(), b"\n\n", markdown].concat();
    if body.len() > limit {
        let message =
            format!("with its marker, the comment is over {provider}'s limit of {limit} bytes");
        return Err(Diagnostic::error(codes::COMMENT_BODY, message));
    }
    String::from_utf8(body)
        .ok()
        .filter(|body| !body.contains('\0'))
        .ok_or_else(|| Diagnostic::error(codes::COMMENT_BODY, "the comment is not UTF-8 text"))
}

fn write(forge: &Forge, marker: &str, body: &str, dry_run: bool) -> Result<Upserted, Diagnostic> {
    let upserted = |action, id| Upserted {
        action,
        url: forge.web_address(id),
    };
    // A create that failed may still have arrived, so it is repeated only if a new search finds nothing.
    let mut is_retry = false;
    loop {
        if let Some(comment) = find(forge, marker)? {
            let action = match says_the_same(&comment.body, body) {
                true if is_retry => CommentAction::Created,
                true => CommentAction::Unchanged,
                false => CommentAction::Updated,
            };
            if action == CommentAction::Updated && !dry_run {
                forge.update(comment.id, body)?;
            }
            return Ok(upserted(action, Some(comment.id)));
        }
        if dry_run {
            return Ok(upserted(CommentAction::Created, None));
        }
        match forge.create(body) {
            Ok(id) => return Ok(upserted(CommentAction::Created, Some(id))),
            Err(failure) if failure.is_doubtful && !is_retry => is_retry = true,
            Err(failure) => return Err(*failure.problem),
        }
    }
}

/// Returns the account's one comment that starts with the marker.
fn find(forge: &Forge, marker: &str) -> Result<Option<Comment>, Diagnostic> {
    let mut found = forge.own_comments(|body| body.lines().next() == Some(marker))?;
    if found.len() < 2 {
        return Ok(found.pop());
    }
    let message = format!("{} comments of this account have this key", found.len());
    let problem = Diagnostic::error(codes::COMMENT_AMBIGUOUS, message);
    Err(found.iter().fold(problem, |problem, comment| {
        problem.note(forge.web_address(Some(comment.id)))
    }))
}

/// Servers drop carriage returns and the blanks at a comment's end, which would otherwise be a change in every run.
fn says_the_same(stored: &str, wanted: &str) -> bool {
    stored.trim_end().lines().eq(wanted.trim_end().lines())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_spelt_in_hex_within_its_limits() {
        assert_eq!(marker("a/b").unwrap(), "<!-- nyl-comment:v1:612f62 -->");
        assert_eq!(
            marker("-->é").unwrap(),
            "<!-- nyl-comment:v1:2d2d3ec3a9 -->"
        );
        assert!(marker(&"é".repeat(128)).is_ok());
        for key in ["", " \t", &"é".repeat(129)] {
            assert_eq!(marker(key).unwrap_err().code, codes::USAGE);
        }
    }

    #[test]
    fn a_body_is_text_that_fits_with_its_marker() {
        for (provider, limit) in [
            (Provider::GitHub, 65_536),
            (Provider::Forgejo, 65_536),
            (Provider::GitLab, 1_000_000),
        ] {
            assert!(body("m", &vec![b'a'; limit - 3], provider).is_ok());
            assert!(body("m", &vec![b'a'; limit - 2], provider).is_err());
        }
        let of = |markdown: &[u8]| body("m", markdown, Provider::GitHub).ok();
        assert_eq!(of(b"\xef\xbb\xbf# A\r\nb").unwrap(), "m\n\n# A\r\nb");
        assert_eq!(of(b"\xff\xfea\0"), None);
        assert_eq!(of(b"a\0b\0"), None);
        for blank in ["", " \r\n", "\u{feff}\n"] {
            assert_eq!(of(blank.as_bytes()), None);
        }
    }
}
