//! A project's files: those of a checkout, or those of a commit.

mod checkout;
mod commit;
mod smudge;
mod state;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use nyl_cache::FileMemo;
use nyl_compiler::db::place::below;
use nyl_compiler::db::world::{
    Bytes, Destination, DigestedFile, FolderEntry, MAX_CHART_BYTES, Relevance, Seen,
};
use nyl_compiler::project::settings::{self, Settings};
use nyl_compiler::release::chart::Ignored;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use nyl_host::git::{CommitTree, Oid, Repository};

/// The folder of a repository in which its project is found from anywhere in it.
const NESTED_PROJECT: &str = "nyl";

/// Reads a project's files. Each method behaves as the one of the same name in [`nyl_compiler::World`].
pub trait ProjectFiles: Send + Sync {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes>;
    fn relevance(&self, path: &str, memo: &FileMemo) -> Seen<Relevance>;
    fn destination(&self, path: &str) -> Seen<Destination>;
    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>>;
    fn digests(&self, folder: &str, memo: &FileMemo) -> Seen<Vec<DigestedFile>>;
}

/// A folder with a `nyl.toml`, and the means to read its files. Clones are cheap and share those means.
#[derive(Clone)]
pub struct Project {
    /// The checkout's folder with `nyl.toml`, without links. The cache, the secrets and relative URLs are found from
    /// here, also when the files are a commit's.
    pub root: PathBuf,
    pub repository: Option<Repository>,
    /// The commit whose files these are. `None` for the checkout's.
    pub commit: Option<Oid>,
    pub files: Arc<dyn ProjectFiles>,
}

impl Project {
    /// Returns the project that `path` lies in.
    pub fn find(path: &Path) -> Result<Self, Diagnostic> {
        let path = path
            .canonicalize()
            .map_err(io_problem("open", path.display()))?;
        let root = root_above(&path).ok_or_else(|| {
            Diagnostic::error(
                codes::PROJECT_NOT_FOUND,
                format!("there is no nyl.toml in or above {}", path.display()),
            )
        })?;
        Self::open(&root)
    }

    /// Returns the project that `folder` lies in, or else the one that it is about to be the root of.
    pub fn find_or_start(folder: &Path) -> Result<Self, Diagnostic> {
        let folder = folder
            .canonicalize()
            .map_err(io_problem("open", folder.display()))?;
        Self::open(&root_above(&folder).unwrap_or(folder))
    }

    /// Returns the project of a single file, and the file's path in it. Without any project, the current folder serves
    /// as one.
    pub fn around(file: &Path) -> Result<(Self, String), Diagnostic> {
        let found = file
            .canonicalize()
            .map_err(io_problem("open", file.display()))?;
        let here = Path::new(".")
            .canonicalize()
            .map_err(io_problem("open", "the current folder"))?;
        let project = Self::open(&root_above(&found).or(root_above(&here)).unwrap_or(here))?;
        let is_near = found.starts_with(&project.root)
            || folder_in(project.repository.as_ref(), &found).is_some();
        let path = match is_near {
            true => way_between(&project.root, &found),
            false => found.to_string_lossy().into_owned(),
        };
        Ok((project, path))
    }

    /// Returns the project of a kustomization's folder, and the folder's path in it. Without any project, the folder's
    /// Git repository serves as one, or else the current folder if it holds the other, or else the folder itself.
    pub fn around_folder(folder: &Path) -> Result<(Self, String), Diagnostic> {
        let found = folder
            .canonicalize()
            .map_err(io_problem("open", folder.display()))?;
        let here = Path::new(".")
            .canonicalize()
            .map_err(io_problem("open", "the current folder"))?;
        let checkout = |path: &Path| Repository::root_above(path).map(Path::to_owned);
        let of_folder = checkout(&found);
        let beside = root_above(&here).filter(|root| checkout(root) == of_folder);
        let holder = Some(&*here).filter(|here| found.starts_with(here));
        let own = root_above(&found).or(beside);
        let root = own
            .as_deref()
            .or(of_folder.as_deref())
            .or(holder)
            .unwrap_or(&found);
        Ok((Self::open(root)?, way_between(root, &found)))
    }

    fn open(root: &Path) -> Result<Self, Diagnostic> {
        let repository = Repository::discover(root)?;
        let files = Arc::new(checkout::Checkout::new(root, repository.clone()));
        Ok(Self {
            root: root.into(),
            repository,
            commit: None,
            files,
        })
    }

    /// Returns this project as a commit of `repository` has it, read without a checkout.
    pub fn at_commit(&self, repository: &Repository, commit: Oid) -> Self {
        self.at_commit_reaching(repository, commit, false)
    }

    /// Does what [`Self::at_commit`] does. When `offline`, Git LFS downloads nothing for the result.
    pub(crate) fn at_commit_reaching(
        &self,
        repository: &Repository,
        commit: Oid,
        offline: bool,
    ) -> Self {
        let checkout = self.repository.as_ref().unwrap_or(repository).clone();
        let tree = Arc::new(CommitTree::new(repository, commit));
        let smudge = smudge::Smudge::new(tree.clone(), checkout, offline);
        let files = Arc::new(commit::CommitFiles::new(
            tree,
            self.repository
                .as_ref()
                .and_then(Repository::work_dir)
                .unwrap_or(&self.root),
            &self.folder_in_repository(),
            smudge,
        ));
        Self {
            commit: Some(commit),
            files,
            ..self.clone()
        }
    }

    /// Returns the project's path in its repository. It is empty if the project is the whole repository, or in none.
    pub fn folder_in_repository(&self) -> String {
        folder_in(self.repository.as_ref(), &self.root).unwrap_or_default()
    }

    /// Returns what `nyl.toml` says, or the defaults if there is none.
    pub fn settings(&self) -> Result<Settings, Diagnostic> {
        let bytes = self
            .files
            .file(settings::FILE, nyl_yaml::MAX_BYTES as u64)?;
        bytes.map_or_else(
            || Ok(Settings::default()),
            |bytes| Settings::parse(settings::FILE, &bytes),
        )
    }
}

/// Returns the nearest folder at or above `path` that has a `nyl.toml`. At a repository's root, `nyl/` counts too.
fn root_above(path: &Path) -> Option<PathBuf> {
    let is_project = |folder: &Path| folder.join(settings::FILE).is_file();
    path.ancestors().find_map(|folder| {
        if is_project(folder) {
            return Some(folder.into());
        }
        let nested = folder.join(NESTED_PROJECT);
        let is_nested = is_project(&nested) && folder.join(".git").exists();
        is_nested.then(|| nested.canonicalize().ok())?
    })
}

/// Returns where an absolute path without links lies in a repository's checkout.
fn folder_in(repository: Option<&Repository>, path: &Path) -> Option<String> {
    Some(
        path.strip_prefix(repository?.work_dir()?)
            .ok()?
            .to_string_lossy()
            .into_owned(),
    )
}

/// Returns the relative path from the folder `from` to `to`. Both start at the same place and have no links.
fn way_between(from: &Path, to: &Path) -> String {
    let shared = from
        .iter()
        .zip(to)
        .take_while(|(one, other)| one == other)
        .count();
    let up = from.iter().skip(shared).map(|_| "..".as_ref());
    PathBuf::from_iter(up.chain(to.iter().skip(shared)))
        .to_string_lossy()
        .into_owned()
}

/// Refuses a file or chart whose `size` is past `limit`.
pub(crate) fn require_within(limit: u64, path: &str, size: u64) -> Result<(), Diagnostic> {
    if size > limit {
        return Err(Diagnostic::error(
            codes::LIMIT,
            format!("{path} is larger than the limit of {} MiB", limit >> 20),
        ));
    }
    Ok(())
}

/// Which of one chart's files count, and what is left of the limit on them.
struct ChartAllowance<'a> {
    chart: &'a str,
    ignored: Ignored,
    used: u64,
}

impl<'a> ChartAllowance<'a> {
    fn of(chart: &'a str, files: &dyn ProjectFiles) -> Result<Self, Diagnostic> {
        let rules = files.file(&below(chart, Ignored::FILE), MAX_CHART_BYTES)?;
        Ok(Self {
            chart,
            ignored: Ignored::by(rules.as_deref().unwrap_or_default()),
            used: 0,
        })
    }

    /// Accounts for one entry. Every entry costs something, so that folders that link to themselves come to an end too.
    fn spend(&mut self, size: u64) -> Result<(), Diagnostic> {
        self.used += size.max(512);
        require_within(MAX_CHART_BYTES, self.chart, self.used)
    }
}

/// Refuses a link in a chart that leads nowhere. Helm does too, and passing over it could leave a template out. A
/// hidden one is an editor's lock, and is let through.
fn refuse_broken_link(path: &str) -> Result<(), Diagnostic> {
    if path
        .rsplit('/')
        .next()
        .is_some_and(|name| name.starts_with('.'))
    {
        return Ok(());
    }
    Err(
        Diagnostic::error(codes::IO, format!("{path} is a link to nothing"))
            .fix("restore what it points at, or remove it"),
    )
}

/// Returns whether a name belongs to Git or nyl, and so is never part of a chart.
pub(crate) fn is_housekeeping(name: &str) -> bool {
    matches!(name, ".git" | ".nyl")
}
