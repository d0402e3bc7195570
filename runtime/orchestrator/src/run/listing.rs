//! Every environment of a project: those that the source declares, and those that only have state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use jiff::Timestamp;
use nyl_compiler::project::control::Overview;
use nyl_diagnostic::{
    Diagnostic, Diagnostics, Outcome, codes, distinct, suggestion, without_credentials,
};
use nyl_environment::state::EnvironmentRecord;
use nyl_environment::{Environments, Name, Period, Placement};
use nyl_gitops::Renderer;
use nyl_host::git::Identity;

use super::expiry::has_expired;
use super::finder::{StoreOpener, absolute_url};
use super::pool;
use super::session::as_warning;
use crate::state::{ListedState, StateLocation, census, stray_branches};

/// Two names that have nothing in common, so that what their branches share is the template's own.
const SAMPLES: [&str; 2] = ["aaaaaaaa", "zzzzzzzzz"];
const COLUMNS: [&str; 5] = ["template", "state", "age", "expires", "repository"];

/// The branches to look at in each repository, for one listing.
pub(super) struct StateSearch<'s> {
    environments: Environments<'s>,
    opener: StoreOpener,
    /// What `--state-repository` names.
    given_url: Option<String>,
    patterns: BTreeMap<String, BTreeSet<String>>,
    pub problems: Diagnostics,
    /// The repositories that could not be read.
    unread: BTreeSet<String>,
}

impl<'s> StateSearch<'s> {
    pub fn new(checkout: &'s Renderer, state_repository: Option<&str>) -> Self {
        Self {
            environments: Environments::of(&checkout.compiler),
            opener: StoreOpener::of(checkout, Identity::of_user()),
            given_url: state_repository.map(|url| absolute_url(Path::new("."), url)),
            patterns: BTreeMap::new(),
            problems: vec![],
            unread: BTreeSet::new(),
        }
    }

    fn location(&self, name: &Name, placement: &Placement) -> Result<StateLocation, Diagnostic> {
        let url = self
            .given_url
            .clone()
            .map_or_else(|| self.opener.url_of(placement), Ok)?;
        StateLocation::new(name, url, &placement.state)
    }

    /// Returns where the source puts the state of a declared Environment, or with `template` of an instance.
    pub fn declared_location(
        &self,
        name: &Name,
        template: Option<&Name>,
    ) -> Outcome<StateLocation> {
        let mut problems = vec![];
        for placement in self.environments.placements(name) {
            match placement {
                Ok(found) if found.template.as_ref() == template => {
                    return Ok(self.location(name, found)?);
                }
                Ok(_) => {}
                Err(found) => problems.extend(found.clone()),
            }
        }
        let message = format!("the source gives {name} no place for its state");
        problems.push(Diagnostic::error(codes::ENVIRONMENT_UNKNOWN, message));
        Err(problems)
    }

    /// Looks wherever a template puts its instances.
    pub fn add_template(&mut self, template: &Name) -> Outcome<()> {
        let [one, other] = samples().map(|name| self.declared_location(&name, Some(template)));
        let (one, other) = (one?, other?);
        if one.url != other.url {
            let message = format!(
                "each instance of {template} has a repository of its own, so they cannot be listed"
            );
            let problem = Diagnostic::error(codes::FIELD_INVALID, message);
            return Err(problem
                .fix("keep `environment.name` out of `state.repository`")
                .into());
        }
        self.add(&one, &other);
        Ok(())
    }

    /// Looks wherever the source puts a state, and in the project's own repository. Returns the place of each Environment,
    /// and `None` for each template.
    fn add_declared(&mut self) -> Vec<Option<StateLocation>> {
        let mut declared = vec![];
        for (name, sample) in self.environments.all().into_iter().flatten() {
            let location = sample
                .is_none()
                .then(|| self.declared_location(&name, None).ok())
                .flatten();
            if let Some(location) = &location {
                self.add(location, location);
            } else if sample.is_some()
                && let Err(problems) = self.add_template(&name)
            {
                self.problems.extend(problems);
            }
            declared.push(location);
        }
        if let [Ok(one), Ok(other)] =
            samples().map(|name| self.location(&name, &Placement::default()))
        {
            self.add(&one, &other);
        }
        declared
    }

    /// Also finds the states that the source no longer leads to, in the same repositories.
    pub fn run_everywhere(&mut self) -> Vec<ListedState> {
        self.add_defaults();
        let mut states = self.run();
        states.extend(self.strays(&states));
        states
    }

    /// Returns the warning for a state with units that no command finds by its name.
    pub fn abandoned(&self, state: &ListedState) -> Option<Diagnostic> {
        let name = &state.record.name;
        let url = without_credentials(&state.url);
        let message =
            format!("{name} has units in {url}, but the source no longer leads to its state");
        // An instance that has become an Environment is on record as an instance until its next reconcile.
        let is_environment = self.is_placed_by(state, None);
        (state.units > 0 && !self.is_declared(state) && !is_environment)
            .then(|| Diagnostic::warning(codes::ENVIRONMENT_UNDECLARED, message))
    }

    fn add(&mut self, one: &StateLocation, other: &StateLocation) {
        let known = self.patterns.keys().find(|url| one.is_in(url));
        let url = known.unwrap_or(&one.url).clone();
        let patterns = self.patterns.entry(url).or_default();
        patterns.insert(one.pattern_with(other));
    }

    /// Looks at the default branches in every repository that it looks at.
    fn add_defaults(&mut self) {
        let default = Placement::default();
        for url in Vec::from_iter(self.patterns.keys().cloned()) {
            if let [Ok(one), Ok(other)] =
                samples().map(|name| StateLocation::new(&name, url.clone(), &default.state))
            {
                self.add(&one, &other);
            }
        }
    }

    /// Fetches each repository once, and returns the states by name. Deleted ones are among them.
    fn run(&mut self) -> Vec<ListedState> {
        let places = Vec::from_iter(&self.patterns);
        let clone = self.opener.clone.as_ref();
        let read = |&(url, patterns): &(&String, &BTreeSet<String>)| {
            (
                url.clone(),
                census(url, &Vec::from_iter(patterns.iter().cloned()), clone),
            )
        };
        let mut states = vec![];
        for (url, found) in pool::map(&places, places.len(), read) {
            if found.is_err() {
                self.unread.insert(url);
            }
            for state in found.unwrap_or_else(|problem| vec![Err(problem)]) {
                match state {
                    Ok(state) => states.push(state),
                    Err(problem) => self.problems.push(problem),
                }
            }
        }
        // Two addresses may be of one repository, such as over SSH and HTTPS.
        states.sort_by_cached_key(|one| (one.record.name.clone(), !self.is_declared(one)));
        let mut seen = BTreeSet::new();
        states.retain(|one| seen.insert((one.tip, one.folder.clone())));
        states
    }

    /// Returns the states beside those `found` that are on branches which the source no longer names.
    fn strays(&mut self, found: &[ListedState]) -> Vec<ListedState> {
        let clone = self.opener.clone.as_ref();
        let mut patterns = BTreeMap::new();
        for url in self
            .patterns
            .keys()
            .filter(|url| !self.unread.contains(*url))
        {
            let here = found.iter().filter(|state| state.url == *url);
            let known = here.map(|state| state.record.name.as_str()).collect();
            match stray_branches(url, &known, clone) {
                Ok(branches) if branches.is_empty() => {}
                Ok(branches) => _ = patterns.insert(url.clone(), BTreeSet::from_iter(branches)),
                Err(problem) => self.problems.push(problem),
            }
        }
        self.patterns = patterns;
        let mut states = self.run();
        states.retain(|one| {
            !found
                .iter()
                .any(|it| it.tip == one.tip && it.folder == one.folder)
        });
        states
    }

    /// Returns whether a state is where the source would put it, and so can be reached by its name.
    pub fn is_declared(&self, state: &ListedState) -> bool {
        let template = state.record.instance.as_ref().map(|one| &one.template);
        self.is_placed_by(state, template)
    }

    fn is_placed_by(&self, state: &ListedState, template: Option<&Name>) -> bool {
        let location = self.declared_location(&state.record.name, template);
        location.is_ok_and(|location| location.is_at(&state.url, &state.branch, &state.folder))
    }
}

fn samples() -> [Name; 2] {
    SAMPLES.map(|name| name.parse().expect("it is a valid name"))
}

/// Returns a line for each Environment, template and state, and a warning for each state that could not be read.
pub fn list_environments(
    checkout: &Renderer,
    only: Option<&str>,
    state_repository: Option<&str>,
) -> Outcome<(Overview, Diagnostics)> {
    let environments = Environments::of(&checkout.compiler);
    let (
        Overview {
            mut columns,
            mut rows,
        },
        problems,
    ) = environments.environment_overview();
    let mut search = StateSearch::new(checkout, state_repository);
    search.problems = problems;
    let declared = search.add_declared();
    let mut states = search.run_everywhere();
    states.retain(|state| state.record.deleted.is_none());
    for (row, location) in rows.iter_mut().zip(declared) {
        let is_own = |state: &ListedState| {
            let is_here = |one: &StateLocation| {
                one.environment == state.record.name
                    && one.is_at(&state.url, &state.branch, &state.folder)
            };
            location.as_ref().is_some_and(is_here)
        };
        match states.iter().position(is_own) {
            Some(at) => row.extend(cells(&states.remove(at), "active")),
            None => {
                let standing = location.map(|one| {
                    if search.unread.iter().any(|url| one.is_in(url)) {
                        "unknown"
                    } else {
                        "none"
                    }
                });
                row.extend([None, standing.map(String::from), None, None, None]);
            }
        }
    }
    for state in &states {
        let record = &state.record;
        let kind = record
            .instance
            .as_ref()
            .map_or("Environment", |_| "Instance");
        let mut row = vec![
            Some(record.name.to_string()),
            Some(kind.into()),
            Some(state.units.to_string()),
            None,
        ];
        row.extend(cells(state, standing(record, search.is_declared(state))));
        rows.push(row);
    }
    columns.extend(COLUMNS);
    if let Some(name) = only {
        let known = Vec::from_iter(rows.iter().filter_map(|row| row[0].clone()));
        rows.retain(|row| row[0].as_deref() == Some(name));
        if rows.is_empty() {
            let unknown = Diagnostic::error(
                codes::ENVIRONMENT_UNKNOWN,
                format!("there is no environment named `{name}`"),
            );
            search
                .problems
                .push(unknown.fix(suggestion(name, known.iter().map(String::as_str))));
            return Err(search.problems);
        }
    }
    let warnings = distinct(search.problems.into_iter().map(as_warning));
    Ok((Overview { columns, rows }, warnings))
}

/// Warns of each Environment that has left the source with its units, since no label selects it any more.
pub(super) fn abandoned_environments(
    checkout: &Renderer,
    state_repository: Option<&str>,
) -> Diagnostics {
    let mut search = StateSearch::new(checkout, state_repository);
    search.add_declared();
    let mut states = search.run_everywhere();
    states.retain(|state| state.record.instance.is_none());
    states
        .iter()
        .filter_map(|state| search.abandoned(state))
        .collect()
}

fn standing(record: &EnvironmentRecord, is_declared: bool) -> &'static str {
    if !is_declared {
        "undeclared"
    } else if record.ending.is_some() {
        "ending"
    } else if has_expired(record) {
        "expired"
    } else {
        "active"
    }
}

/// Returns a state's cells for [`COLUMNS`]. The repository is shown where the source no longer leads to it.
fn cells(state: &ListedState, standing: &str) -> [Option<String>; 5] {
    let record = &state.record;
    let created = record
        .created_at
        .as_ref()
        .and_then(|at| at.parse::<Timestamp>().ok());
    let age = created.map(|at| {
        (Timestamp::now().as_second() - at.as_second())
            .max(0)
            .unsigned_abs()
    });
    [
        record.instance.as_ref().map(|one| one.template.to_string()),
        Some(standing.into()),
        age.map(|seconds| rounded(seconds).to_string()),
        record.expires_at.clone(),
        (standing == "undeclared").then(|| without_credentials(&state.url)),
    ]
}

/// Keeps the two largest units of a length of time.
fn rounded(seconds: u64) -> Period {
    let step = match seconds {
        86_400.. => 3600,
        3600.. => 60,
        _ => 1,
    };
    Period(Duration::from_secs(seconds - seconds % step))
}
