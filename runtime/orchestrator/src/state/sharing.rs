//! How environments that share units find each other.
//!
//! Before a consumer first announces a job, it leaves a note beside its producer's state that says where its own state
//! is. A teardown reads the states that the notes point at, so it needs no source to know them, and a note that is out
//! of date does no harm.

use std::collections::BTreeSet;
use std::time::Duration;

use nyl_diagnostic::{Diagnostic, codes, without_credentials};
use nyl_environment::Name;
use nyl_environment::plan::{ForeignProducer, ForeignReaders, Job};
use nyl_environment::state::State;
use nyl_host::git::{Depth, Edit, RefUpdate, Repository, Result, Throwaway};
use nyl_host::once::Once;
use nyl_host::retry::{Attempt, Backoff};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::documents::{decode, encode};
use super::{StateLocation, StateStore, fetch_matching};

const FILE: &str = "reader.yaml";
const RETRIES: Backoff = Backoff::new(3, Duration::from_millis(200));

/// Where the state of an environment is that reads another.
#[derive(Serialize, Deserialize)]
struct ReaderNote {
    environment: Name,
    /// Absent if it is the repository that holds the note, which each runner may reach in its own way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    repository: Option<String>,
    desired: String,
    observed: String,
    coordination: String,
    archive: String,
    path: String,
}

type StoreOpening = dyn Fn(&Name) -> Result<StateStore> + Send + Sync;

/// The states of the environments that one environment reads, for the length of a command.
pub struct Producers {
    own: StateLocation,
    open: Box<StoreOpening>,
    notes: Once<Name, Result<()>>,
}

impl Producers {
    pub fn new(
        own: StateLocation,
        open: impl Fn(&Name) -> Result<StateStore> + Send + Sync + 'static,
    ) -> Self {
        Self {
            own,
            open: Box::new(open),
            notes: Once::default(),
        }
    }

    /// Returns how each of an environment's units stands now.
    pub fn read(&self, environment: &Name) -> impl Fn(&Name) -> ForeignProducer + use<> {
        let state = (self.open)(environment).and_then(|store| store.known_state());
        move |unit| match &state {
            Ok(state) => ForeignProducer::in_state(state.as_ref(), unit),
            Err(problem) => ForeignProducer::unreadable(problem.clone()),
        }
    }

    /// Makes sure that a teardown of any of a job's producers looks at this environment. It comes before the announcement.
    pub fn register(&self, job: &Job) -> Result<()> {
        for environment in environments_of(job) {
            let leave = || (self.open)(environment)?.leave_note(&self.own);
            self.notes.get(environment, leave).map_err(|cause| {
                let message = format!("cannot tell {environment} that it is read: {}", cause.message);
                let problem = cause.notes.iter().fold(Diagnostic::error(cause.code, message), Diagnostic::note);
                problem.fix(format!("let this runner push below `_readers/{environment}/` in the repository of that state"))
            })?;
        }
        Ok(())
    }

    /// Checks that an announced job's producers are as they were, or says why it must not start.
    pub fn confirm(&self, job: &Job) -> std::result::Result<(), String> {
        for environment in environments_of(job) {
            let now = self.read(environment);
            for unit in job
                .read_elsewhere
                .keys()
                .filter(|one| one.environment == *environment)
            {
                job.confirm(unit, &now(&unit.unit))?;
            }
        }
        Ok(())
    }

    /// Removes the note of a deleted state. Each run writes its note anew, so if the state has come back since
    /// `is_deleted` looked, the note has moved and stays.
    pub fn unregister(
        &self,
        environment: &Name,
        is_deleted: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        let store = (self.open)(environment)?;
        let update = store.note_update(&self.own)?;
        if update.from.is_none() || !is_deleted()? {
            return Ok(());
        }
        store.repository.push(&store.location.url, &[update])
    }
}

fn environments_of(job: &Job) -> BTreeSet<&Name> {
    job.read_elsewhere
        .keys()
        .map(|one| &one.environment)
        .collect()
}

impl StateStore {
    /// Returns an update from a reader's note as it is now, to nothing.
    fn note_update(&self, reader: &StateLocation) -> Result<RefUpdate> {
        let name = self.location.note_of(reader);
        let from = self
            .repository
            .adapt_to(&self.location.url, &[&name])?
            .get(&name)
            .copied();
        Ok(RefUpdate {
            name,
            from,
            to: None,
        })
    }

    fn leave_note(&self, reader: &StateLocation) -> Result<()> {
        let note = ReaderNote {
            environment: reader.environment.clone(),
            repository: (!self.location.is_in(&reader.url))
                .then(|| without_credentials(&reader.url)),
            desired: reader.desired.clone(),
            observed: reader.observed.clone(),
            coordination: reader.coordination.clone(),
            archive: reader.archive.clone(),
            path: reader.path.clone(),
        };
        let push = || {
            let mut update = self.note_update(reader)?;
            let file = Edit::Write {
                path: FILE.into(),
                bytes: encode(&note)?,
            };
            let tree = self.repository.write_tree(None, [file])?;
            let message = format!("Note a reader\n\n{}\n", uuid::Uuid::now_v7());
            update.to = Some(
                self.repository
                    .write_commit(tree, None, &self.author, &message)?,
            );
            self.repository.push(&self.location.url, &[update])
        };
        RETRIES.run(|| match push() {
            Ok(()) => Attempt::Final(Ok(())),
            failed => Attempt::Again(failed),
        })
    }

    /// Returns what other environments use of this one. What cannot be read counts as using everything.
    pub fn readers(&self, checkout: Option<&Repository>) -> ForeignReaders {
        let mut readers = ForeignReaders::default();
        let notes = self.notes(checkout).unwrap_or_else(|problem| {
            readers.unreadable.push(problem);
            vec![]
        });
        let states: Vec<_> = notes
            .into_par_iter()
            .map(|(name, note)| (self.state_behind(&name, note, checkout), name))
            .collect();
        for (state, name) in states {
            let is_elsewhere = !name.starts_with(&self.location.readers);
            match state {
                Ok(state) => readers.add(&self.location.environment, &state, is_elsewhere),
                Err(problem) => readers.unreadable.push(problem),
            }
        }
        readers
    }

    /// Returns the notes by their refs. They may be below any prefix, since the environment may have had another.
    fn notes(&self, checkout: Option<&Repository>) -> Result<Vec<(String, ReaderNote)>> {
        let url = &self.location.url;
        let folder = format!("/_readers/{}/", self.location.environment);
        let listed = self.repository.ls_remote(url, &[&format!("*{folder}*")])?;
        let prefixes = listed
            .keys()
            .filter_map(|name| Some(name.split_once(&folder)?.0));
        let patterns = BTreeSet::from_iter(prefixes.map(|prefix| format!("{prefix}{folder}*")));
        if patterns.is_empty() {
            return Ok(vec![]);
        }
        let repository = Throwaway::new("nyl-state-", checkout)?;
        let mut notes = vec![];
        for (name, commit) in
            fetch_matching(&repository, url, &Vec::from_iter(patterns), Depth::Tip)?
        {
            let bytes = repository.file(commit, FILE)?.unwrap_or_default();
            let note = decode(&bytes, &|| name.clone())?;
            notes.push((name, note));
        }
        Ok(notes)
    }

    fn state_behind(
        &self,
        name: &str,
        note: ReaderNote,
        checkout: Option<&Repository>,
    ) -> Result<State> {
        let mut location = StateLocation {
            environment: note.environment,
            url: note.repository.unwrap_or_else(|| self.location.url.clone()),
            desired: note.desired,
            observed: note.observed,
            coordination: note.coordination,
            archive: note.archive,
            path: note.path,
            ..self.location.clone()
        };
        // The origin's address may hold the credentials, which a note never does.
        if let Some(origin) = checkout
            .and_then(|one| one.remote_url("origin"))
            .filter(|url| location.is_in(url))
        {
            location.url = origin;
        }
        let store = Self::open(location, self.author.clone(), checkout)?;
        let state = store
            .known_state()
            .and_then(|state| state.ok_or_else(|| store.missing()));
        state.map_err(|cause| {
            let reader = &store.location.environment;
            let message =
                format!("the state of {reader}, which reads this environment, cannot be read");
            Diagnostic::error(codes::TEARDOWN_HAS_DEPENDENTS, message)
                .note(cause.message)
                .note(format!(
                    "if {reader} is gone for good, delete the ref {name}"
                ))
        })
    }
}
