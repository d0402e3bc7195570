//! Finding an environment's state, with as little help from the checkout as will do.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nyl_cache::FileMemo;
use nyl_compiler::db::world::{Bytes, Destination, DigestedFile, FolderEntry, Relevance, Seen};
use nyl_compiler::project::settings;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_environment::state::EnvironmentRecord;
use nyl_environment::{Environments, Name, Placement};
use nyl_gitops::project::ProjectFiles;
use nyl_gitops::{Project, Renderer, Setup};
use nyl_host::git::{self, Identity, Repository};

use super::session::{EnvironmentAccess, as_warning};
use crate::state::{StateLocation, StateSnapshot, StateStore};

/// A name under which each template says where it keeps its instances.
const ANY_INSTANCE: &str = "nyl-any-instance";

/// The place of an environment's state, which may not exist yet.
pub(super) struct FoundState {
    pub store: StateStore,
    /// The template that says where the state is, unless the environment is declared.
    pub template: Option<Name>,
    /// The state's refs, if finding it took a look at them.
    pub snapshot: Option<StateSnapshot>,
}

/// Opens the operator's checkout. If its settings are broken it is opened without them, and their problems are returned.
/// With `is_optional` there may be none.
pub(super) fn open_checkout(
    path: &Path,
    setup: &Setup,
    is_optional: bool,
) -> Outcome<(Option<Renderer>, Diagnostics)> {
    let project = match Project::find(path) {
        Ok(project) => project,
        Err(problem) if problem.code == codes::PROJECT_NOT_FOUND && is_optional => {
            return Ok((None, vec![]));
        }
        Err(problem) => return Err(problem.into()),
    };
    match Renderer::open(project.clone(), setup.clone()) {
        Ok(checkout) => Ok((Some(checkout), vec![])),
        Err(problems) => {
            let files = Arc::new(DefaultSettings(project.files));
            let checkout = Renderer::open(Project { files, ..project }, setup.clone())?;
            Ok((Some(checkout), problems))
        }
    }
}

/// A project's files as if `nyl.toml` were empty, so that damage to it keeps nobody from the state.
struct DefaultSettings(Arc<dyn ProjectFiles>);

impl ProjectFiles for DefaultSettings {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        if path == settings::FILE {
            Ok(Some(Bytes::default()))
        } else {
            self.0.file(path, limit)
        }
    }

    fn relevance(&self, path: &str, memo: &FileMemo) -> Seen<Relevance> {
        self.0.relevance(path, memo)
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        self.0.destination(path)
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        self.0.listing(folder)
    }

    fn digests(&self, folder: &str, memo: &FileMemo) -> Seen<Vec<DigestedFile>> {
        self.0.digests(folder, memo)
    }
}

/// Looks for an environment's state in the places that the checkout allows.
pub(super) struct StateFinder<'f> {
    pub access: &'f EnvironmentAccess,
    pub checkout: Option<&'f Renderer>,
    pub clone: Option<&'f Repository>,
    pub author: &'f Identity,
}

impl StateFinder<'_> {
    pub fn find(&self, template: Option<&Name>) -> Outcome<FoundState> {
        let name = &self.access.environment;
        let placements = self.checkout.map_or(&[][..], |checkout| {
            Environments::of(&checkout.compiler).placements(name)
        });
        let mut problems: Diagnostics = placements
            .iter()
            .filter_map(|found| found.clone().err())
            .flatten()
            .collect();
        let mut instances = vec![];
        for placement in placements.iter().flatten() {
            match (&placement.template, template) {
                (None, Some(_)) => {
                    let message = format!(
                        "{name} is a declared Environment, and so cannot be an instance of a template"
                    );
                    return Err(Diagnostic::error(codes::STATE_IN_USE, message)
                        .fix("choose another name")
                        .into());
                }
                (own, wanted) if own.as_ref() == wanted => {
                    return Ok(self.without_looking(placement)?);
                }
                (_, None) => instances.push(placement),
                _ => {}
            }
        }
        // A deleted instance counts only if no other template has a live one.
        let mut deleted = None;
        for placement in instances {
            match self.look_for_instance(placement) {
                Ok(Some((found, record))) if record.deleted.is_none() => return Ok(found),
                Ok(Some((found, _))) => deleted = Some(found),
                Ok(None) => {}
                Err(problem) => problems.push(problem),
            }
        }
        match deleted {
            Some(found) => Ok(found),
            None if self.access.state_repository.is_some() && template.is_none() => {
                Ok(self.without_looking(&Placement::default())?)
            }
            None if problems.is_empty() => Err(self.unknown(template)),
            None => Err(problems),
        }
    }

    fn without_looking(&self, placement: &Placement) -> Result<FoundState, Diagnostic> {
        Ok(FoundState {
            store: self.store(placement)?,
            template: placement.template.clone(),
            snapshot: None,
        })
    }

    /// Returns the state that is where a template puts it, if it was made from that template.
    fn look_for_instance(
        &self,
        placement: &Placement,
    ) -> Result<Option<(FoundState, EnvironmentRecord)>, Diagnostic> {
        let mut found = self.without_looking(placement)?;
        let snapshot = found.store.snapshot()?;
        let Some(record) = found.store.read_environment(snapshot.heads)? else {
            return Ok(None);
        };
        found.snapshot = Some(snapshot);
        let made_from = record.instance.as_ref().map(|instance| &instance.template);
        Ok((made_from == placement.template.as_ref()).then_some((found, record)))
    }

    fn unknown(&self, template: Option<&Name>) -> Diagnostics {
        let name = &self.access.environment;
        let compiler = self.checkout.map(|checkout| &checkout.compiler);
        if let Some(problems) = compiler.zip(template).and_then(|(compiler, template)| {
            Environments::of(compiler).instance(template, &[]).err()
        }) {
            return problems;
        }
        let mut unknown = Diagnostic::error(
            codes::ENVIRONMENT_UNKNOWN,
            format!("there is no environment named `{name}`"),
        );
        for (known, instance) in compiler
            .iter()
            .flat_map(|compiler| Environments::of(compiler).all())
            .flatten()
        {
            unknown = unknown.note(match instance {
                Some(_) => format!(
                    "`nyl state init -e {name} --template {known}` would make it from a template"
                ),
                None => format!("the project declares {known}"),
            });
        }
        let hidden = compiler
            .into_iter()
            .flat_map(|compiler| Environments::of(compiler).discovery_problems())
            .cloned()
            .map(as_warning);
        hidden.chain([unknown]).collect()
    }

    fn store(&self, placement: &Placement) -> Result<StateStore, Diagnostic> {
        let opener = StoreOpener {
            root: self
                .checkout
                .map_or(".".into(), |checkout| checkout.project().root.clone()),
            clone: self.clone.cloned(),
            author: self.author.clone(),
        };
        match &self.access.state_repository {
            Some(given) => opener.open_at(
                &self.access.environment,
                placement,
                absolute_url(Path::new("."), given),
            ),
            None => opener.open(&self.access.environment, placement),
        }
    }
}

/// Opens the state of any environment of one checkout.
#[derive(Clone)]
pub(super) struct StoreOpener {
    /// The project's folder, where a repository's relative path starts.
    pub root: PathBuf,
    pub clone: Option<Repository>,
    pub author: Identity,
}

impl StoreOpener {
    pub fn of(checkout: &Renderer, author: Identity) -> Self {
        Self {
            root: checkout.project().root.clone(),
            clone: checkout.project().repository.clone(),
            author,
        }
    }

    /// Returns the declared repository, or else the project's own.
    pub fn url_of(&self, placement: &Placement) -> Result<String, Diagnostic> {
        match (&placement.state.repository, &self.clone) {
            (Some(declared), _) => Ok(absolute_url(&self.root, declared.push_url())),
            (None, Some(clone)) => Ok(own_repository(clone)),
            (None, None) => {
                let message =
                    "the project is in no Git repository, so there is no place for the state";
                Err(Diagnostic::error(codes::GIT, message)
                    .fix("run `git init` and commit the project"))
            }
        }
    }

    fn open(&self, name: &Name, placement: &Placement) -> Result<StateStore, Diagnostic> {
        self.open_at(name, placement, self.url_of(placement)?)
    }

    pub fn open_at(
        &self,
        name: &Name,
        placement: &Placement,
        url: String,
    ) -> Result<StateStore, Diagnostic> {
        let location = StateLocation::new(name, url, &placement.state)?;
        StateStore::open(location, self.author.clone(), self.clone.as_ref())
    }

    /// Opens the state of every declared environment and of so many instances of each template, except that of `own`.
    pub fn all_but(
        &self,
        own: &Name,
        environments: Environments<'_>,
        most_instances: usize,
    ) -> Vec<Result<StateStore, Diagnostic>> {
        let mut names = BTreeSet::from_iter(environments.declared());
        let mut stores = vec![];
        let any_instance: Name = ANY_INSTANCE.parse().expect("it is a valid name");
        for placement in environments.placements(&any_instance).iter().flatten() {
            match self
                .open(&any_instance, placement)
                .and_then(|store| store.siblings())
            {
                Ok(mut instances) => {
                    instances.retain(|name| name != own && !names.contains(name));
                    names.extend(instances.into_iter().rev().take(most_instances));
                }
                Err(problem) => stores.push(Err(problem)),
            }
        }
        names.remove(own);
        for name in &names {
            let placements = environments.placements(name).iter().flatten();
            stores.extend(placements.map(|placement| self.open(name, placement)));
        }
        stores
    }
}

/// Returns the repository that a clone's commits belong to: its origin, or else itself.
pub(super) fn own_repository(clone: &Repository) -> String {
    let origin = clone.remote_url("origin");
    origin.unwrap_or_else(|| clone.git_dir().display().to_string())
}

/// Makes a repository's relative path absolute, and leaves any other URL as it is.
pub(super) fn absolute_url(base: &Path, url: &str) -> String {
    match git::local_path(url) {
        Some(path) if path.is_relative() => std::path::absolute(base.join(path))
            .unwrap_or_default()
            .display()
            .to_string(),
        _ => url.into(),
    }
}
