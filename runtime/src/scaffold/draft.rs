//! Changes to a project's files that are compiled before any of them is made.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use nyl_cache::FileMemo;
use nyl_compiler::db::world::{
    Bytes, Destination, DigestedFile, EntryKind, FolderEntry, Relevance, Seen,
};
use nyl_compiler::project::relevance;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_gitops::project::{Project, ProjectFiles};
use nyl_host::files::{io_problem, replace_file};

/// What happened to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileChange {
    Created,
    Changed,
    Removed,
}

/// Changes to files that are held in memory. The project can be compiled through a draft before the draft is written.
#[derive(Clone)]
pub(super) struct Draft {
    base: Project,
    /// The new text of each file, by its path from the project's root. `None` removes the file.
    files: BTreeMap<String, Option<String>>,
}

impl Draft {
    pub(super) fn of(project: &Project) -> Self {
        Self {
            base: project.clone(),
            files: BTreeMap::new(),
        }
    }

    /// Returns the project as it would be after the change.
    pub(super) fn project(&self) -> Project {
        Project {
            files: Arc::new(self.clone()),
            ..self.base.clone()
        }
    }

    /// Returns a file's text exactly as it is saved, including its byte-order mark and line ends.
    pub(super) fn text(&self, path: &str) -> Seen<String> {
        let not_text = |_| Diagnostic::error(codes::ENCODING, format!("{path} is not UTF-8 text"));
        let bytes = self.file(path, nyl_yaml::MAX_BYTES as u64)?;
        bytes
            .map(|bytes| String::from_utf8(bytes.to_vec()).map_err(not_text))
            .transpose()
    }

    pub(super) fn set(&mut self, path: &str, text: Option<String>) {
        self.files.insert(path.into(), text);
    }

    /// Adds a file that must not be there yet.
    pub(super) fn create(&mut self, path: &str, text: String) -> Result<(), Diagnostic> {
        if self.files.contains_key(path) || self.base.root.join(path).symlink_metadata().is_ok() {
            let problem = Diagnostic::error(codes::USAGE, format!("{path} exists already"));
            return Err(problem.fix("edit that file, or choose another name or --output"));
        }
        self.set(path, Some(text));
        Ok(())
    }

    /// Adds a `.gitkeep` to an empty folder. Git keeps no empty folder, and a group cannot do without its own.
    pub(super) fn keep_folder(&mut self, folder: &str) {
        if !self
            .listing(folder)
            .is_ok_and(|entries| entries.is_some_and(|entries| !entries.is_empty()))
        {
            self.set(&format!("{folder}/.gitkeep"), Some(String::new()));
        }
    }

    fn changes_below(&self, folder: &str) -> impl Iterator<Item = (&String, &Option<String>)> {
        let start = match folder {
            "" => String::new(),
            _ => format!("{folder}/"),
        };
        let from_start = self.files.range(start.clone()..);
        from_start.take_while(move |(path, _)| path.starts_with(&start))
    }

    pub(super) fn write(&self) -> Result<Vec<(FileChange, String)>, Diagnostic> {
        let write = |(name, text): (&String, &Option<String>)| {
            let path = self.base.root.join(name);
            let touch = if path.exists() {
                FileChange::Changed
            } else {
                FileChange::Created
            };
            let done = match text {
                Some(text) => replace_file(&path, text).map(|()| touch),
                None => fs::remove_file(path).map(|()| FileChange::Removed),
            };
            Ok((done.map_err(io_problem("write", name))?, name.clone()))
        };
        self.files.iter().map(write).collect()
    }
}

impl ProjectFiles for Draft {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        match self.files.get(path) {
            Some(text) => Ok(text.as_ref().map(|text| text.as_bytes().into())),
            None => self.base.files.file(path, limit),
        }
    }

    fn relevance(&self, path: &str, memo: &FileMemo) -> Seen<Relevance> {
        match self.files.get(path) {
            Some(text) => Ok(text.as_ref().map(|text| relevance::of(text.as_bytes()))),
            None => self.base.files.relevance(path, memo),
        }
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        let is_folder = self.changes_below(path).any(|(_, text)| text.is_some());
        Ok(match self.files.get(path) {
            Some(text) => text.as_ref().map(|_| Destination::File(path.into())),
            None => self
                .base
                .files
                .destination(path)?
                .or(is_folder.then(|| Destination::Folder(path.into()))),
        })
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        let mut listing = self.base.files.listing(folder)?;
        for (path, text) in self.changes_below(folder) {
            let entries = listing.get_or_insert_default();
            let rest = path[folder.len()..].trim_start_matches('/');
            let (name, kind) = rest
                .split_once('/')
                .map_or((rest, EntryKind::File), |(name, _)| {
                    (name, EntryKind::Folder)
                });
            match (
                entries.binary_search_by(|entry| entry.name.as_str().cmp(name)),
                text,
            ) {
                (Err(at), Some(_)) => entries.insert(
                    at,
                    FolderEntry {
                        name: name.into(),
                        kind,
                        visible: true,
                    },
                ),
                (Ok(at), None) if kind == EntryKind::File => _ = entries.remove(at),
                _ => {}
            }
        }
        Ok(listing)
    }

    fn digests(&self, folder: &str, memo: &FileMemo) -> Seen<Vec<DigestedFile>> {
        self.base.files.digests(folder, memo)
    }
}
