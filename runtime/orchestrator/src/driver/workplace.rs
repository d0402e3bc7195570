//! A folder whose path is the same on every run and every machine, for a tool that keeps absolute paths in its state.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use nyl_host::git::Result;
use tempfile::TempDir;

use super::JobContext;

/// `TMPDIR` would not do, since it differs between users and runners.
const PARENT: &str = "/tmp";
const CHECKOUT: &str = "source";
const PRIVATE: u32 = 0o700;

/// The folder `/tmp/nyl-work-<name>`, for one job alone. It is locked while this exists, and deleted afterwards.
pub struct Workplace {
    path: PathBuf,
    _lock: File,
}

impl Workplace {
    /// Takes the folder, after waiting for a job of another nyl that has it. `may_clear` is shown where the checkout
    /// of a killed run would be, before that is deleted.
    pub fn take(
        context: &JobContext<'_>,
        name: &str,
        may_clear: impl Fn(&Path) -> Result<()>,
    ) -> Result<Self> {
        if !name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Diagnostic::error(
                codes::STATE_INVALID,
                "its record is damaged: it names no folder",
            ));
        }
        let parent = Path::new(PARENT)
            .canonicalize()
            .map_err(io_problem("use", PARENT))?;
        let path = parent.join(format!("nyl-work-{name}"));
        loop {
            if let Some(lock) = try_take(&path).map_err(io_problem("use", path.display()))? {
                may_clear(&path.join(CHECKOUT))?;
                clear(&path).map_err(io_problem("clear", path.display()))?;
                return Ok(Self { path, _lock: lock });
            }
            if !context.pause(Duration::from_millis(50)) {
                let message = format!("another nyl is still using {}", path.display());
                return Err(
                    Diagnostic::error(codes::UNIT_FAILED, message).fix("run the command again")
                );
            }
        }
    }

    /// Makes a private folder that can be renamed into a workplace.
    pub fn folder_nearby() -> Result<TempDir> {
        tempfile::Builder::new()
            .prefix("nyl-checkout-")
            .permissions(Permissions::from_mode(PRIVATE))
            .tempdir_in(PARENT)
            .map_err(io_problem("create a folder in", PARENT))
    }

    /// Returns the path for the job's checkout, at which nothing exists yet.
    pub fn checkout(&self) -> PathBuf {
        self.path.join(CHECKOUT)
    }
}

/// Makes a private folder whose name anybody can guess, or checks that the one there is this user's.
pub(super) fn own_folder(path: &Path) -> io::Result<()> {
    match DirBuilder::new().mode(PRIVATE).create(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        _ => {}
    }
    let found = path.symlink_metadata()?;
    let is_ours = found.uid() == rustix::process::geteuid().as_raw();
    if !(found.is_dir() && is_ours && found.mode() & 0o777 == PRIVATE) {
        return Err(io::Error::other("it is not a private folder of this user"));
    }
    Ok(())
}

/// Makes and locks the folder. It returns `None` while another job has it.
fn try_take(path: &Path) -> io::Result<Option<File>> {
    let opened = own_folder(path).and_then(|()| File::open(path));
    let folder = match opened {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    match folder.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // The job that had the lock deleted the folder before it let go.
    let locked = folder.metadata()?;
    let is_still_there = path
        .symlink_metadata()
        .is_ok_and(|now| now.ino() == locked.ino());
    if !is_still_there || locked.uid() != rustix::process::geteuid().as_raw() {
        return Ok(None);
    }
    Ok(Some(folder))
}

fn clear(folder: &Path) -> io::Result<()> {
    for left in fs::read_dir(folder)? {
        fs::remove_dir_all(left?.path())?;
    }
    Ok(())
}

impl Drop for Workplace {
    fn drop(&mut self) {
        // The next job clears whatever stays.
        let _ = fs::remove_dir_all(&self.path);
    }
}
