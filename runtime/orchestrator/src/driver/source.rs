//! Finding the commits that units take their files from.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use nyl_compiler::Options;
use nyl_compiler::db::Acceptance;
use nyl_compiler::project::control::UnitTarget;
use nyl_diagnostic::{Diagnostic, Outcome, codes, without_credentials};
use nyl_environment::state::SourceCommit;
use nyl_gitops::cache::CacheMode;
use nyl_gitops::publication::{Branches, Freshness};
use nyl_gitops::{Project, Renderer, Setup};
use nyl_host::git::{self, Depth, Hash, Oid, Repository, Result};
use tempfile::TempDir;

use super::SourceTree;

/// A repository that commits are fetched into, with its folder if that is temporary.
type Mirror = (Repository, Option<TempDir>);

/// Finds commits in the clone, or else fetches them without touching the clone's refs. It lives for one command, and
/// remembers what it has found.
pub struct SourceResolver {
    clone: Option<Repository>,
    project: Option<Project>,
    setup: Setup,
    /// What `--source` names, for the units whose own commit is gone.
    stand_in: Option<String>,
    /// Whether it also stands in for commits that are there.
    prefers_stand_in: bool,
    /// The repository of the state, which keeps the deployed commits if it is the source's own.
    state_url: String,
    /// One for each hash, since a pinned repository need not use the clone's.
    mirrors: [OnceLock<Result<Mirror>>; 2],
    found: Mutex<HashMap<SourceCommit, Result<Arc<SourceTree>>>>,
}

impl SourceResolver {
    pub fn new(
        clone: Option<Repository>,
        project: Option<Project>,
        setup: Setup,
        stand_in: Option<String>,
        state_url: String,
    ) -> Self {
        Self {
            clone,
            project,
            setup,
            stand_in,
            state_url,
            prefers_stand_in: false,
            mirrors: Default::default(),
            found: Mutex::default(),
        }
    }

    /// Has the stand-in replace every unit's own commit, if `prefers_stand_in` is set.
    pub fn preferring_stand_in(self, prefers_stand_in: bool) -> Self {
        Self {
            prefers_stand_in,
            ..self
        }
    }

    /// Returns whether the operator named a revision with `--source`.
    pub fn is_named(&self) -> bool {
        self.stand_in.is_some()
    }

    /// Returns the id of this build of nyl.
    pub fn build(&self) -> &str {
        self.setup.build
    }

    pub fn origin(&self) -> Option<String> {
        self.clone.as_ref()?.remote_url("origin")
    }

    /// Renders a unit's target from one of these commits. It uses the cache, or finding that a publication has nothing
    /// to do would take every chart.
    pub fn renderer(&self, tree: &SourceTree, target: UnitTarget) -> Outcome<Renderer> {
        self.renderer_accepting(tree, target, None)
    }

    /// Does what [`Self::renderer`] does, with one more acceptance than the operator's.
    pub fn renderer_accepting(
        &self,
        tree: &SourceTree,
        target: UnitTarget,
        more: Option<Acceptance>,
    ) -> Outcome<Renderer> {
        self.open_renderer(self.project_at(tree)?, target, more)
    }

    /// Renders a unit's target from the operator's checkout, with its uncommitted files.
    pub fn checkout_renderer(&self, target: UnitTarget) -> Outcome<Renderer> {
        self.open_renderer(self.project()?, target, None)
    }

    fn open_renderer(
        &self,
        project: Project,
        target: UnitTarget,
        more: Option<Acceptance>,
    ) -> Outcome<Renderer> {
        let given = self.setup.options.accept.iter().cloned();
        let options = Options {
            unit_target: Some(target),
            accept: given.chain(more).collect(),
            ..Options::default()
        };
        let setup = Setup {
            cache: CacheMode::default(),
            options,
            ..self.setup.clone()
        };
        Renderer::open(project, setup)
    }

    pub fn project_at(&self, tree: &SourceTree) -> Result<Project> {
        Ok(self.project()?.at_commit(&tree.repository, tree.commit))
    }

    /// Returns a new look at the publication branches.
    pub fn branches(&self) -> Result<Branches> {
        Ok(Branches::new(
            &self.project()?,
            CacheMode::Off,
            Freshness::Current,
        ))
    }

    /// Returns the project, or an empty one in the current folder, since a teardown can do without.
    fn project(&self) -> Result<Project> {
        self.project
            .clone()
            .map_or_else(|| Ok(Project::around(Path::new("."))?.0), Ok)
    }

    /// Returns the root of the operator's checkout.
    pub fn checkout(&self) -> Option<&Path> {
        self.clone.as_ref()?.work_dir()
    }

    /// Returns where nyl keeps things for this clone.
    pub fn own_folder(&self) -> Option<PathBuf> {
        Some(self.clone.as_ref()?.git_dir().join("nyl"))
    }

    /// Returns where the commits of the clone's origin are fetched to.
    pub fn mirror(&self) -> Result<&Repository> {
        self.mirror_for(self.clone.as_ref().map_or(Hash::Sha1, Repository::hash))
    }

    /// Returns where fetched commits go. Inside a clone it is kept, so that a history is fetched only once.
    fn mirror_for(&self, hash: Hash) -> Result<&Repository> {
        let open = || match &self.clone {
            Some(clone) => Ok((
                Repository::bare_for(&clone.git_dir().join("nyl/source.git"), hash)?
                    .with_access_of(clone),
                None,
            )),
            None => {
                let folder = nyl_host::files::private_folder("nyl-source-")?;
                Ok((
                    Repository::bare_for(&folder.path().join("source.git"), hash)?,
                    Some(folder),
                ))
            }
        };
        self.mirrors[usize::from(hash == Hash::Sha256)]
            .get_or_init(open)
            .as_ref()
            .map(|(mirror, _)| mirror)
            .map_err(Clone::clone)
    }

    /// Looks for a revision in the clone and then in its origin, or with `prefer_origin` the other way round.
    pub fn resolve(&self, revision: &str, prefer_origin: bool) -> Result<(Repository, Oid)> {
        let local = self
            .clone
            .as_ref()
            .and_then(|clone| Some((clone.clone(), clone.resolve(revision)?)));
        let is_fixed = revision == "HEAD" || revision.parse::<Oid>().is_ok();
        let ask_origin = git::is_ref_name(&format!("refs/heads/{revision}")) && revision != "HEAD";
        let fetched = match self
            .origin()
            .filter(|_| ask_origin && (local.is_none() || (prefer_origin && !is_fixed)))
        {
            Some(url) => self
                .mirror()?
                .fetch_revision(&url, revision, Depth::Tip)?
                .zip(Some(self.mirror()?.clone())),
            None => None,
        };
        if let (None, Some((clone, commit)), Some(url)) = (&fetched, &local, self.origin())
            && clone.lacks_files(*commit)
            && self.mirror()?.fetch_commit(&url, *commit, Depth::Tip)?
        {
            return Ok((self.mirror()?.clone(), *commit));
        }
        fetched.map(|(commit, mirror)| (mirror, commit)).or(local).ok_or_else(|| {
            Diagnostic::error(
                codes::SOURCE_UNAVAILABLE,
                format!("`{revision}` names no commit of this clone or its origin"),
            )
            .fix("name a branch, tag or commit; units are rendered from a commit, never from uncommitted files")
        })
    }

    /// Returns the files that a deployment was made from, or those of the stand-in if its commit cannot be had.
    pub fn of(&self, source: &SourceCommit) -> Result<Arc<SourceTree>> {
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        let find = || {
            let (repository, commit) = match &self.stand_in {
                Some(revision) if self.prefers_stand_in => self.resolve(revision, false),
                Some(revision) => self
                    .recorded(source)
                    .or_else(|_| self.resolve(revision, false)),
                None => self.recorded(source),
            }?;
            Ok(Arc::new(SourceTree::new(
                repository,
                commit,
                &source.project,
            )))
        };
        found.entry(source.clone()).or_insert_with(find).clone()
    }

    /// Makes a commit that exists nowhere else a source.
    pub fn adopt(&self, tree: Arc<SourceTree>) -> SourceCommit {
        let source = SourceCommit {
            repository: None,
            commit: tree.commit.to_string(),
            project: tree.project.clone(),
        };
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        found.insert(source.clone(), Ok(tree));
        source
    }

    /// Returns a commit of another repository. Nothing stands in for it.
    pub fn pinned(&self, pin: &SourceCommit) -> Result<Arc<SourceTree>> {
        let url = pin.repository.as_deref().unwrap_or_default();
        let commit = pin.commit.parse::<Oid>();
        let mirror = self.mirror_for(commit.as_ref().map_or(Hash::Sha1, Oid::kind))?;
        let fetch = || match commit {
            Ok(commit) if mirror.fetch_commit(url, commit, Depth::Tip)? => {
                Ok(Arc::new(SourceTree::new(mirror.clone(), commit, "")))
            }
            _ => Err(Diagnostic::error(
                codes::SOURCE_UNAVAILABLE,
                format!("{url} has no commit {}", pin.commit),
            )
            .fix("pin a commit that the repository has")),
        };
        let mut found = self.found.lock().unwrap_or_else(PoisonError::into_inner);
        found.entry(pin.clone()).or_insert_with(fetch).clone()
    }

    /// Returns the very commit that a deployment was made from.
    pub fn recorded(&self, source: &SourceCommit) -> Result<(Repository, Oid)> {
        let message = format!(
            "its source commit {} cannot be fetched; name a stand-in with --source",
            source.commit
        );
        let mut problem = Diagnostic::error(codes::SOURCE_UNAVAILABLE, message);
        let Ok(commit) = source.commit.parse::<Oid>() else {
            return Err(problem);
        };
        if let Some(clone) = self
            .clone
            .as_ref()
            .filter(|clone| clone.has_commit(commit) && !clone.lacks_files(commit))
        {
            return Ok((clone.clone(), commit));
        }
        let mut urls: Vec<_> = self
            .origin()
            .into_iter()
            .chain(source.repository.clone())
            .chain([self.state_url.clone()])
            .collect();
        urls.dedup();
        for url in urls {
            let mirror = self.mirror_for(commit.kind())?;
            match mirror.fetch_commit(&url, commit, Depth::Tip) {
                Ok(true) => return Ok((mirror.clone(), commit)),
                Ok(false) => {
                    problem =
                        problem.note(format!("{} does not have it", without_credentials(&url)))
                }
                Err(failure) => problem = problem.note(failure.message),
            }
        }
        Err(problem)
    }
}
