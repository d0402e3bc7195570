//! Private checkouts of source commits. They are reset rather than made anew, which costs one `stat` a file.

mod folder;
mod kept;

use std::cell::LazyCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nyl_compiler::db::world::is_lfs_pointer;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_environment::state::Operation;
use nyl_gitops::Project;
use nyl_host::files::io_problem;
use nyl_host::git::{Mode, Result, TreeEntry};

use super::{JobContext, SourceTree, Workplace};
use folder::{CheckoutFolder, is_unread};
use kept::CheckoutFamily;

/// The pool of folders that no job is using. When the run ends, those of large commits are kept for the next run, and
/// the others are deleted.
pub struct Checkouts {
    /// The Git folder of the operator's clone.
    clone: Option<PathBuf>,
    idle: Mutex<Vec<PooledFolder>>,
}

/// A folder of the pool, with the commit that it was last reset to.
struct PooledFolder {
    folder: CheckoutFolder,
    source: Arc<SourceTree>,
    /// Which commits it may be used for. Without one, it only waits to be deleted.
    family: Option<CheckoutFamily>,
}

/// The files of a commit, without `.git`, for one job alone. Its folder goes back to the pool when it is dropped.
pub struct Checkout<'p> {
    pool: &'p Checkouts,
    copy: Option<PooledFolder>,
    root: PathBuf,
    retired: bool,
    /// Where the folder has been moved to for this job.
    workplace: Option<Workplace>,
}

impl Checkouts {
    pub fn new(clone: Option<PathBuf>) -> Self {
        Self {
            clone,
            idle: Mutex::default(),
        }
    }

    pub fn take(&self, source: &Arc<SourceTree>) -> Result<Checkout<'_>> {
        self.take_from_pool(source, false)
    }

    /// Returns a checkout at the path of a workplace, which also tells which of its files were read.
    pub fn take_to(&self, source: &Arc<SourceTree>, workplace: Workplace) -> Result<Checkout<'_>> {
        let mut checkout = self.take_from_pool(source, true)?;
        let root = workplace.checkout();
        fs::rename(&checkout.root, &root).map_err(io_problem("create", root.display()))?;
        checkout.root = root;
        checkout.workplace = Some(workplace);
        Ok(checkout)
    }

    /// Returns a checkout for a tool that reads nothing but `needed`, which are sorted by path. If they are few, it has
    /// no other file.
    pub fn take_for(&self, source: &Arc<SourceTree>, needed: &[TreeEntry]) -> Result<Checkout<'_>> {
        if needed.len() > source.files()?.len() / 4 {
            return self.take(source);
        }
        let mut folder = CheckoutFolder::new(false)?;
        folder.reset(source, needed).map_err(failed(source))?;
        self.lend(folder, source, None)
    }

    fn take_from_pool(&self, source: &Arc<SourceTree>, is_movable: bool) -> Result<Checkout<'_>> {
        let files = source.files()?;
        let family = CheckoutFamily::of(source, self.clone.as_deref(), is_movable)?;
        let idle = {
            let mut pool = self.idle();
            let is_fitting = |copy: &PooledFolder| copy.family.as_ref() == Some(&family);
            let fitting = pool.iter().rposition(is_fitting);
            fitting.map(|at| pool.swap_remove(at).folder)
        };
        // A tool can leave a checkout in a state that cannot be cleaned.
        if let Some(mut folder) = idle.or_else(|| family.claim())
            && folder.reset(source, files).is_ok()
        {
            return self.lend(folder, source, Some(family));
        }
        let mut folder = CheckoutFolder::new(is_movable)?;
        folder.reset(source, files).map_err(failed(source))?;
        self.lend(folder, source, Some(family))
    }

    fn lend(
        &self,
        folder: CheckoutFolder,
        source: &Arc<SourceTree>,
        family: Option<CheckoutFamily>,
    ) -> Result<Checkout<'_>> {
        Ok(Checkout {
            pool: self,
            root: folder.path().canonicalize().map_err(failed(source))?,
            copy: Some(PooledFolder {
                folder,
                source: Arc::clone(source),
                family,
            }),
            retired: false,
            workplace: None,
        })
    }

    fn idle(&self) -> MutexGuard<'_, Vec<PooledFolder>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Checkouts {
    fn drop(&mut self) {
        for copy in self.idle().drain(..) {
            if let (Some(family), Ok(files)) = (copy.family, copy.source.files()) {
                // The next run can do without it.
                let _ = family.keep(copy.folder, files);
            }
        }
    }
}

fn failed(source: &SourceTree) -> impl Fn(std::io::Error) -> Diagnostic {
    |error| {
        let message = format!("cannot check out commit {}: {error}", source.commit);
        Diagnostic::error(codes::IO, message)
    }
}

impl Checkout<'_> {
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Returns a folder of the repository, which no link may lead out of.
    pub fn folder(&self, path: &str) -> Result<PathBuf> {
        let folder = self
            .root
            .join(path)
            .canonicalize()
            .ok()
            .filter(|real| real.starts_with(&self.root) && real.is_dir());
        folder.ok_or_else(|| {
            Diagnostic::error(
                codes::FIELD_INVALID,
                format!("`{path}` is no folder of the source commit"),
            )
        })
    }

    /// Gives a unit's inputs their content where the commit has only a Git LFS pointer. Without it, a tool would deploy
    /// the pointer or a submodule's empty folder, and succeed. A teardown is not held up over what it may not need.
    pub fn complete<'f>(
        &self,
        context: &JobContext<'_>,
        source: &SourceTree,
        inputs: impl IntoIterator<Item = &'f TreeEntry>,
    ) -> Result<()> {
        let project = LazyCell::new(|| context.shared.sources.project_at(source));
        for input in inputs {
            match self.complete_one(input, || (*project).clone()) {
                Err(problem) if context.job.operation == Operation::Teardown => {
                    context.say(&problem.message)
                }
                completed => completed?,
            }
        }
        Ok(())
    }

    fn complete_one(&self, input: &TreeEntry, project: impl Fn() -> Result<Project>) -> Result<()> {
        let name = &input.path;
        let path = self.root.join(&input.path);
        let otherwise = "or leave it out of the unit's inputs with `files` or .dockerignore";
        if input.mode == Mode::Submodule {
            return Err(Diagnostic::error(
                codes::FIELD_INVALID,
                format!("{name} is a submodule, and is not checked out"),
            )
            .fix(format!("keep its files in this repository, {otherwise}")));
        }
        let is_small = path
            .symlink_metadata()
            .is_ok_and(|found| found.is_file() && found.len() < 1024);
        if !(is_small && fs::read(&path).is_ok_and(|bytes| is_lfs_pointer(&bytes))) {
            return Ok(());
        }
        let project = project()?;
        let up = "../".repeat(project.folder_in_repository().split_terminator('/').count());
        let content = project
            .files
            .file(&(up + name), u64::MAX)?
            .filter(|bytes| !is_lfs_pointer(bytes));
        let content = content.ok_or_else(|| {
            Diagnostic::error(
                codes::LFS_OBJECT,
                format!("{name} is only a Git LFS pointer in this clone"),
            )
            .fix(format!("run `git lfs pull`, {otherwise}"))
        })?;
        fs::write(path, &*content).map_err(io_problem("write", name))
    }

    /// Returns whether a file of the commit has been read in this checkout, going by its access time. On a file system
    /// that keeps no access times, none has.
    pub fn was_read(&self, file: &TreeEntry) -> bool {
        matches!(file.mode, Mode::File | Mode::Executable)
            && self
                .root
                .join(&file.path)
                .symlink_metadata()
                .is_ok_and(|found| !is_unread(&found))
    }

    /// Keeps the checkout from being used again, because a process may still be at work in it.
    pub fn retire(&mut self) {
        self.retired = true;
    }
}

impl Drop for Checkout<'_> {
    fn drop(&mut self) {
        let Some(mut copy) = self.copy.take() else {
            return;
        };
        if has_process_in(&self.root) {
            copy.family = None;
        }
        if self.workplace.is_some() {
            self.retired |= fs::rename(&self.root, copy.folder.path()).is_err();
        }
        if !self.retired {
            self.pool.idle().push(copy);
        }
    }
}

/// Returns whether a process works in a folder, as one does that a tool has left running. Only Linux tells.
fn has_process_in(folder: &Path) -> bool {
    let mut processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes.any(|process| {
        fs::read_link(process.path().join("cwd")).is_ok_and(|place| place.starts_with(folder))
    })
}
