//! Checkouts of large commits that outlast their run, so that the next run writes only the files that differ. A run claims
//! one by renaming it, so no two share a folder, and one that is killed gives nothing back.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use nyl_cache::Sha256;
use nyl_host::git::{Result, TreeEntry};

use super::folder::CheckoutFolder;
use crate::driver::SourceTree;
use crate::driver::workplace::own_folder;

/// A smaller commit is written in no time.
const FEWEST_FILES: usize = 1000;
/// Systems delete temporary files that have not changed for three days or more, and would do so under a running tool.
const LIFETIME: Duration = Duration::from_secs(2 * 24 * 3600);
/// How many checkouts one user keeps in one temporary directory.
const MOST_KEPT: usize = 16;
const FILES: &str = "files";
const FINGERPRINTS: &str = "fingerprints";

/// The checkouts that are worth resetting to one another's commits.
#[derive(PartialEq)]
pub(super) struct CheckoutFamily {
    is_movable: bool,
    /// What they are kept under between runs, if they are.
    name: Option<String>,
}

impl CheckoutFamily {
    /// Returns the family for a commit. Only what the clone holds is kept, and so never a snapshot of uncommitted files.
    pub fn of(source: &SourceTree, clone: Option<&Path>, is_movable: bool) -> Result<Self> {
        let repository = source.repository.git_dir();
        let is_kept = source.files()?.len() >= FEWEST_FILES
            && clone.is_some_and(|clone| repository.starts_with(clone));
        let identity = format!("{repository:?} {is_movable}");
        let name = is_kept.then(|| format!("{:.16}", Sha256::of(identity.as_bytes())));
        Ok(Self { is_movable, name })
    }

    /// Takes a folder that an earlier run has kept.
    pub fn claim(&self) -> Option<CheckoutFolder> {
        let name = self.name.as_ref()?;
        let mut folder = CheckoutFolder::new(self.is_movable).ok()?;
        for kept in kept_in(&store_beside(&folder).ok()?).ok()? {
            if kept.family != *name || fs::rename(kept.path.join(FILES), folder.path()).is_err() {
                continue;
            }
            let bytes = fs::read(kept.path.join(FINGERPRINTS)).unwrap_or_default();
            let fingerprints = bytes.as_chunks().0.iter().copied();
            folder.written = fingerprints.map(u64::from_le_bytes).collect();
            folder.made = kept.made;
            let _ = fs::remove_dir_all(&kept.path);
            return Some(folder);
        }
        None
    }

    /// Keeps a folder for a later run, without anything that a tool has written to it.
    pub fn keep(&self, mut folder: CheckoutFolder, files: &[TreeEntry]) -> io::Result<()> {
        let Some(name) = &self.name else {
            return Ok(());
        };
        folder.clean(files)?;
        let store = store_beside(&folder)?;
        let made = folder.made.duration_since(UNIX_EPOCH).unwrap_or_default();
        let id = uuid::Uuid::now_v7().simple();
        let path = store.join(format!("{name}-{}-{id}", made.as_secs()));
        let fingerprints = folder.written.iter().flat_map(|one| one.to_le_bytes());
        fs::create_dir(&path)?;
        fs::write(path.join(FINGERPRINTS), Vec::from_iter(fingerprints))?;
        fs::rename(folder.path(), path.join(FILES))?;
        kept_in(&store).map(drop)
    }
}

/// A folder in the store, as its name describes it.
struct KeptCheckout {
    path: PathBuf,
    family: String,
    made: SystemTime,
}

impl KeptCheckout {
    fn at(path: PathBuf) -> Option<Self> {
        let mut parts = path.file_name()?.to_str()?.split('-');
        let family = parts.next()?.into();
        let made = UNIX_EPOCH.checked_add(Duration::from_secs(parts.next()?.parse().ok()?))?;
        Some(Self { path, family, made })
    }
}

/// Returns the user's store on the file system of a folder.
fn store_beside(folder: &CheckoutFolder) -> io::Result<PathBuf> {
    let user = rustix::process::geteuid().as_raw();
    let store = folder.path().with_file_name(format!("nyl-kept-{user}"));
    own_folder(&store).map(|()| store)
}

/// Returns the checkouts in a store, the newest first. It deletes those that are too old or too many.
fn kept_in(store: &Path) -> io::Result<Vec<KeptCheckout>> {
    let mut all = vec![];
    for entry in fs::read_dir(store)? {
        all.extend(KeptCheckout::at(entry?.path()));
    }
    all.sort_by_key(|kept| std::cmp::Reverse(kept.made));
    let mut usable = vec![];
    for kept in all {
        if usable.len() < MOST_KEPT && kept.made.elapsed().is_ok_and(|age| age < LIFETIME) {
            usable.push(kept);
            continue;
        }
        // It is claimed first, or another run could take it while its files go.
        let bin = tempfile::tempdir_in(store)?;
        match fs::rename(&kept.path, bin.path()) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    Ok(usable)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_holds_only_so_many_checkouts_and_none_that_is_old() {
        let store = tempfile::tempdir().unwrap();
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let add = |age: u64| {
            let kept = store.path().join(format!("family-{}-id", now - age));
            fs::create_dir_all(kept.join(FILES)).unwrap();
        };
        let count = || {
            let usable = kept_in(store.path()).unwrap().len();
            assert_eq!(fs::read_dir(store.path()).unwrap().count(), usable);
            usable
        };
        add(0);
        add(LIFETIME.as_secs());
        assert_eq!(count(), 1);
        for age in 1..30 {
            add(age);
        }
        assert_eq!(count(), MOST_KEPT);
    }
}
