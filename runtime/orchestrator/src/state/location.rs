//! The repository, refs and folder that hold an environment's state.

use std::fmt;
use std::time::Duration;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, codes, without_credentials};
use nyl_environment::{Name, StateSpec};
use nyl_host::git::{self, Result};

/// Where the refs for coordination are, unless an environment says otherwise.
pub(super) const DEFAULT_PREFIX: &str = "refs/nyl";
const LEASE_DURATION: Duration = Duration::from_secs(5 * 60);
const CLOCK_SKEW: Duration = Duration::from_secs(30);

/// Where an environment's state is, with every default filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct StateLocation {
    pub environment: Name,
    pub url: String,
    pub(super) desired: String,
    pub(super) observed: String,
    /// Ends in `/`.
    pub(super) coordination: String,
    /// Where the refs are that keep deployed commits reachable. It ends in `/`, and no look at the state fetches it.
    pub kept_commits: String,
    /// The ref that keeps the history once the state is deleted for good. Environments share it.
    pub(super) archive: String,
    /// Where the refs are that say which other environments read this one. It ends in `/`.
    pub(super) readers: String,
    /// The folder on both branches.
    pub(super) path: String,
    pub lease_duration: Duration,
    pub(super) clock_skew: Duration,
}

impl StateLocation {
    pub fn new(environment: &Name, url: String, spec: &StateSpec) -> Result<Self> {
        let branch = |given: &Option<String>, default: &str| match given {
            Some(name) if name.starts_with("refs/") => name.clone(),
            Some(name) => format!("refs/heads/{name}"),
            None => default_branch(environment, default),
        };
        let prefix = spec
            .coordination_ref_prefix
            .as_deref()
            .unwrap_or(DEFAULT_PREFIX)
            .trim_end_matches('/');
        let location = Self {
            environment: environment.clone(),
            url,
            desired: branch(&spec.desired_ref, "desired"),
            observed: branch(&spec.observed_ref, "observed"),
            coordination: format!("{prefix}/{environment}/"),
            kept_commits: format!("{prefix}/_sources/{environment}/"),
            archive: format!("{prefix}/_ended"),
            readers: format!("{prefix}/_readers/{environment}/"),
            path: spec.path.as_deref().unwrap_or_default().into(),
            lease_duration: spec
                .lease_duration
                .map_or(LEASE_DURATION, |period| period.0),
            clock_skew: spec.clock_skew.map_or(CLOCK_SKEW, |period| period.0),
        };
        let invalid = |message| {
            Diagnostic::error(
                codes::FIELD_INVALID,
                format!("the state of {environment}: {message}"),
            )
        };
        let names = [&location.desired, &location.observed, &location.lease()];
        if let Some(name) = names.into_iter().find(|name| !git::is_ref_name(name)) {
            return Err(invalid(format!(
                "`{name}` is not the full name of a Git ref"
            )));
        }
        if location.desired == location.observed {
            return Err(invalid("`desiredRef` and `observedRef` must differ".into()));
        }
        Ok(location)
    }

    /// Returns whether the repository is a folder on this machine that is not there, or is empty.
    pub fn is_missing(&self) -> bool {
        is_missing(&self.url)
    }

    /// Returns whether `url` names this state's repository.
    pub fn is_in(&self, url: &str) -> bool {
        plain_url(&self.url) == plain_url(url)
    }

    /// Returns whether a state that was found on a branch is this one.
    pub fn is_at(&self, url: &str, branch: &str, folder: &str) -> bool {
        self.is_in(url) && self.desired == branch && self.path.trim_matches('/') == folder
    }

    /// Returns a pattern for the desired branches of this state and of `other`, and so of all that their names stand for.
    pub fn pattern_with(&self, other: &Self) -> String {
        let [ours, theirs] = [self, other].map(|one| Vec::from_iter(one.desired.chars()));
        let same = |(a, b): &(&char, &char)| a == b;
        let start = ours.iter().zip(&theirs).take_while(same).count();
        let [our_rest, their_rest] = [&ours, &theirs].map(|all| all[start..].iter().rev());
        let end = ours.len() - our_rest.zip(their_rest).take_while(same).count();
        format!(
            "{}*{}",
            String::from_iter(&ours[..start]),
            String::from_iter(&ours[end..])
        )
    }

    /// Returns the ref of the note that a reader leaves. Two projects may each have a reader of one name, so it also
    /// tells where the reader's state is, unless that is the usual place.
    pub(super) fn note_of(&self, reader: &Self) -> String {
        let name = &reader.environment;
        let is_beside = self.is_in(&reader.url);
        let is_usual = reader.desired == default_branch(name, "desired") && reader.path.is_empty();
        if is_beside && is_usual {
            return format!("{}{name}", self.readers);
        }
        // Runners reach one repository by several protocols and host names.
        let url = plain_url(&reader.url);
        let repository = Vec::from_iter(url.rsplit(['/', ':']).take(2).filter(|_| !is_beside));
        let place = format!(
            "{} {} {}",
            repository.join("/"),
            reader.desired,
            reader.path
        );
        format!(
            "{}{name}+{:.12}",
            self.readers,
            Sha256::of(place.as_bytes())
        )
    }

    pub fn branches(&self) -> [&str; 2] {
        [&self.desired, &self.observed]
    }

    pub(super) fn lease(&self) -> String {
        format!("{}lease", self.coordination)
    }

    pub(super) fn run(&self, run: &str) -> String {
        format!("{}runs/{run}", self.coordination)
    }

    pub(super) fn signals(&self, run: &str) -> String {
        format!("{}signals/{run}", self.coordination)
    }
}

fn default_branch(environment: &Name, which: &str) -> String {
    format!("refs/heads/nyl/{environment}/{which}")
}

/// Returns the environment whose lease a ref would be, below whichever prefix.
pub(super) fn lease_owner(name: &str) -> Option<Name> {
    name.strip_suffix("/lease")?
        .rsplit('/')
        .next()?
        .parse()
        .ok()
}

pub(super) fn is_missing(url: &str) -> bool {
    git::local_path(url).is_some_and(|path| match path.read_dir() {
        Ok(mut entries) => entries.next().is_none(),
        // Git also tries the name with `.git` added.
        Err(error) => {
            error.kind() == std::io::ErrorKind::NotFound
                && !path.with_added_extension("git").exists()
        }
    })
}

fn plain_url(url: &str) -> String {
    let folder = git::local_path(url).and_then(|path| path.canonicalize().ok());
    let url = folder.map_or_else(
        || without_credentials(url),
        |path| path.display().to_string(),
    );
    let url = url.trim_start_matches("file://").trim_end_matches('/');
    url.trim_end_matches(".git").into()
}

impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} ({})",
            without_credentials(&self.url),
            self.desired.trim_start_matches("refs/heads/")
        )
    }
}
