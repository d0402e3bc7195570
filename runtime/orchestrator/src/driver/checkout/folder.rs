//! A folder that holds a commit's files, and can be made to hold exactly those of another.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

use nyl_cache::Stamp;
use nyl_host::files::private_folder;
use nyl_host::git::{Mode, Result, TreeEntry};
use tempfile::TempDir;

use crate::driver::{SourceTree, Workplace};

/// Files are dated back to 2001, so that any read or write shows however coarse the file system's clock is.
const DATE: Duration = Duration::from_secs(1_000_000_000);

/// A private folder, and what each of its files looked like when it was written. It is deleted when it is dropped.
pub(super) struct CheckoutFolder {
    folder: TempDir,
    /// The [`fingerprint`] of each file.
    pub written: HashSet<u64>,
    /// When its oldest file was written.
    pub made: SystemTime,
    /// Whether it is made for a [`Workplace`]. It is then on that file system, and each job finds every file unread.
    is_movable: bool,
}

impl CheckoutFolder {
    pub fn new(is_movable: bool) -> Result<Self> {
        Ok(Self {
            folder: if is_movable {
                Workplace::folder_nearby()?
            } else {
                private_folder("nyl-checkout-")?
            },
            written: HashSet::new(),
            made: SystemTime::now(),
            is_movable,
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Makes it hold exactly `files`, which are sorted by path, and writes only those that differ.
    pub fn reset(&mut self, source: &SourceTree, files: &[TreeEntry]) -> io::Result<()> {
        let intact = self.clean(files)?;
        let mut ready = None;
        for (file, _) in files.iter().zip(intact).filter(|(_, is_intact)| !is_intact) {
            let parent = Path::new(&file.path).parent();
            if ready != parent {
                self.make_folders(&file.path)?;
                ready = parent;
            }
            let stamp = self.write(source, file)?;
            self.written.insert(fingerprint(file, stamp));
        }
        Ok(())
    }

    /// Removes all that is not exactly one of `files` as it was written, and returns for each whether it is still there.
    pub fn clean(&mut self, files: &[TreeEntry]) -> io::Result<Vec<bool>> {
        let earlier = std::mem::take(&mut self.written);
        let mut intact = vec![false; files.len()];
        self.sweep("", files, &earlier, &mut intact)?;
        Ok(intact)
    }

    fn sweep(
        &mut self,
        prefix: &str,
        files: &[TreeEntry],
        earlier: &HashSet<u64>,
        intact: &mut [bool],
    ) -> io::Result<()> {
        let first_from = |path: &str| files.partition_point(|file| *file.path < *path);
        for entry in fs::read_dir(self.path().join(prefix))? {
            let entry = entry?;
            let path = format!("{prefix}{}", entry.file_name().to_string_lossy());
            let found = entry.metadata()?;
            if found.is_dir() {
                let below = path + "/";
                let usable = found.permissions().mode() & 0o7722 == 0o700;
                let first = files.get(first_from(&below));
                if usable && first.is_some_and(|file| file.path.starts_with(&below)) {
                    self.sweep(&below, files, earlier, intact)?
                } else {
                    fs::remove_dir_all(entry.path())?
                }
                continue;
            }
            let at = first_from(&path);
            let wanted = files.get(at).filter(|file| {
                file.path == path
                    && has_mode(&found, file.mode)
                    && (!self.is_movable || is_unread(&found))
            });
            match wanted.map(|file| fingerprint(file, Stamp::of(&found))) {
                Some(now) if earlier.contains(&now) => {
                    self.written.insert(now);
                    intact[at] = true;
                }
                _ => fs::remove_file(entry.path())?,
            }
        }
        Ok(())
    }

    /// Makes the folders on the way to a file, through no link. A commit can hold a link and a folder whose names the
    /// file system takes for the same.
    fn make_folders(&self, file: &str) -> io::Result<()> {
        for (end, _) in file.match_indices('/') {
            let folder = self.path().join(&file[..end]);
            if !folder.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                fs::DirBuilder::new().mode(0o755).create(folder)?;
            }
        }
        Ok(())
    }

    fn write(&self, source: &SourceTree, file: &TreeEntry) -> io::Result<Stamp> {
        let path = self.path().join(&file.path);
        let bytes = || {
            source
                .repository
                .blob(file.id)
                .map_err(|problem| io::Error::other(problem.message))
        };
        match file.mode {
            Mode::Folder | Mode::Submodule => fs::create_dir(&path)?,
            Mode::Link => std::os::unix::fs::symlink(OsStr::from_bytes(&bytes()?), &path)?,
            Mode::File | Mode::Executable => {
                let mode = if file.mode == Mode::Executable {
                    0o755
                } else {
                    0o644
                };
                let mut new = fs::File::options()
                    .write(true)
                    .create_new(true)
                    .mode(mode)
                    .open(&path)?;
                new.write_all(&bytes()?)?;
                let date = SystemTime::UNIX_EPOCH + DATE;
                new.set_times(fs::FileTimes::new().set_accessed(date).set_modified(date))?;
            }
        }
        Ok(Stamp::of(&path.symlink_metadata()?))
    }
}

/// Identifies one writing of one file. If another build of nyl hashes otherwise, it only writes the file again.
fn fingerprint(file: &TreeEntry, stamp: Stamp) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&file.path, file.mode, file.id, stamp).hash(&mut hasher);
    hasher.finish()
}

pub(super) fn is_unread(found: &fs::Metadata) -> bool {
    found
        .accessed()
        .is_ok_and(|at| at == SystemTime::UNIX_EPOCH + DATE)
}

fn has_mode(found: &fs::Metadata, mode: Mode) -> bool {
    let owner = found.permissions().mode() & 0o700;
    match mode {
        Mode::File => owner == 0o600,
        Mode::Executable => owner == 0o700,
        // A link cannot be dated back, so it is made again.
        _ => false,
    }
}
