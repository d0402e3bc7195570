//! What `init` made for a unit, kept in the clone so that a later job with the same inputs can do without `init`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nyl_host::files::io_problem;
use nyl_host::git::Result;
use serde::{Deserialize, Serialize};

use super::module::{DATA_FOLDER, INITIALISED, MODULE_LIST, folder_name};
use super::{TofuModule, lock_file};

/// How many records a unit keeps. Plans of edits come and go beside the deployed module.
const RECORDS_KEPT: usize = 8;

impl TofuModule<'_, '_> {
    /// Runs `init`, unless the result of one with the same inputs is at hand.
    pub fn init_once(&mut self) -> Result<()> {
        let Some(folder) = self.init_records() else {
            return self.init();
        };
        let file_for = |inputs| folder.join(format!("{inputs}.json"));
        let for_commit = file_for(self.commit_inputs());
        let for_outline = self.outline_inputs().map(file_for);
        for file in for_outline.iter().chain([&for_commit]) {
            if let Some(record) = InitRecord::load(file) {
                let restored = record.restore(&self.folder);
                return restored.map_err(io_problem("restore", file.display()));
            }
        }
        let pinned = lock_file::pinned_count(&self.folder);
        self.init()?;
        // Without a record, the next job runs `init` again.
        if let Ok(Some(record)) = InitRecord::of(&self.folder) {
            // `init` leaves out a pinned provider that nothing needs, and a later state may need it.
            let file = for_outline.filter(|_| record.links.len() >= pinned);
            let _ = record.save(&file.unwrap_or(for_commit));
            let _ = drop_oldest(&folder);
        }
        Ok(())
    }

    /// Deletes the records of `init`, once the unit is gone or a record may be why the tool fails.
    pub fn forget_init(&self) {
        let _ = self.init_records().map(fs::remove_dir_all);
    }

    fn init_records(&self) -> Option<PathBuf> {
        let folder = self.context.shared.sources.own_folder()?.join("init");
        Some(folder.join(folder_name(self.context)))
    }
}

/// Deletes the records of a unit that were used longest ago.
fn drop_oldest(folder: &Path) -> io::Result<()> {
    let mut records = vec![];
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        records.push((entry.metadata()?.modified()?, entry.path()));
    }
    records.sort();
    for (_, file) in records.iter().rev().skip(RECORDS_KEPT) {
        fs::remove_file(file)?;
    }
    Ok(())
}

/// The result of an `init` that downloaded nothing into the module's folder. Paths are relative to that folder.
#[derive(Default, Serialize, Deserialize)]
struct InitRecord {
    files: BTreeMap<PathBuf, String>,
    /// The providers, which are in the plugin cache.
    links: BTreeMap<PathBuf, PathBuf>,
}

impl InitRecord {
    /// Returns the record in `file` if its providers are still there, and notes that it was used.
    fn load(file: &Path) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let _ = fs::File::open(file).and_then(|file| file.set_modified(SystemTime::now()));
        let is_filled = |folder: &PathBuf| {
            fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_some())
        };
        record.links.values().all(is_filled).then_some(record)
    }

    /// Puts the result into a module that has no data folder yet.
    fn restore(&self, module: &Path) -> io::Result<()> {
        for path in self.files.keys().chain(self.links.keys()) {
            fs::create_dir_all(module.join(path.parent().unwrap_or(Path::new(""))))?;
        }
        for (path, text) in &self.files {
            fs::write(module.join(path), text)?;
        }
        for (path, target) in &self.links {
            std::os::unix::fs::symlink(target, module.join(path))?;
        }
        Ok(())
    }

    /// Returns the record of an initialised module. One with a remote module in it has none, since the next `init` may
    /// find another version of that.
    fn of(module: &Path) -> io::Result<Option<Self>> {
        let mut record = Self::default();
        if !record.add(module, Path::new(DATA_FOLDER))? {
            return Ok(None);
        }
        if let Ok(text) = fs::read_to_string(module.join(lock_file::NAME)) {
            record.files.insert(lock_file::NAME.into(), text);
        }
        Ok(Some(record))
    }

    /// Writes the record to `file`, which only its owner can read.
    fn save(&self, file: &Path) -> io::Result<()> {
        let folder = file.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)?;
        let mut new = tempfile::NamedTempFile::new_in(folder)?;
        new.write_all(&serde_json::to_vec(self)?)?;
        new.persist(file)?;
        Ok(())
    }

    /// Adds what is below a folder, and returns whether all of it can be recorded.
    fn add(&mut self, module: &Path, folder: &Path) -> io::Result<bool> {
        for entry in fs::read_dir(module.join(folder))? {
            let entry = entry?;
            let path = folder.join(entry.file_name());
            let is_note = [INITIALISED, MODULE_LIST]
                .iter()
                .any(|note| path == Path::new(DATA_FOLDER).join(note));
            let kind = entry.file_type()?;
            if kind.is_symlink() && path.starts_with(Path::new(DATA_FOLDER).join("providers")) {
                self.links.insert(path, fs::read_link(entry.path())?);
            } else if kind.is_file() && is_note {
                self.files.insert(path, fs::read_to_string(entry.path())?);
            } else if !(kind.is_dir() && self.add(module, &path)?) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
