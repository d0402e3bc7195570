//! The files of a working tree.

use std::collections::HashSet;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use gix::index::entry::Mode;
use nyl_cache::{Digest, FileMemo, Stamp};
use nyl_compiler::db::place::{Place, below};
use nyl_compiler::db::world::{
    Bytes, Destination, DigestedFile, EntryKind, FolderEntry, Relevance, Seen, absent_submodule,
};
use nyl_compiler::project::relevance;
use nyl_compiler::project::selection::{garbled_name, with_plain_extension};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use nyl_host::git::Repository;
use rustix::io::Errno;

use super::{
    ChartAllowance, ProjectFiles, folder_in, is_housekeeping, require_within, way_between,
};

/// A project's files as they are on disk. It keeps nothing, so each call sees the current state.
pub(super) struct Checkout {
    root: PathBuf,
    /// The repository, and the project's folder in it.
    repository: Option<(Repository, Place)>,
}

/// Turns the error of a path that does not exist into `None`.
fn unless_missing<T>(found: io::Result<T>, path: &str) -> Seen<T> {
    match found {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        found => found.map(Some).map_err(io_problem("read", path)),
    }
}

impl Checkout {
    pub(super) fn new(root: &Path, repository: Option<Repository>) -> Self {
        let folder = folder_in(repository.as_ref(), root).map(|folder| Place::local(&folder));
        Self {
            root: root.into(),
            repository: repository.zip(folder),
        }
    }

    /// Returns whether Git's index has a submodule at `folder`. Git leaves an empty folder for a submodule that is not
    /// checked out.
    fn is_submodule(&self, folder: &str) -> Result<bool, Diagnostic> {
        let Some((repository, project)) = &self.repository else {
            return Ok(false);
        };
        let unreadable =
            |error| Diagnostic::error(codes::GIT, format!("cannot read Git's index: {error}"));
        let index = repository.gix().index_or_empty().map_err(unreadable)?;
        Ok(index
            .entry_by_path((*project.join(folder).path).into())
            .is_some_and(|entry| entry.mode.is_submodule()))
    }

    /// Marks the entries that Git ignores as not visible. A tracked one stays visible, whatever the rules say.
    fn hide_ignored(
        &self,
        folder: &str,
        entries: &mut [FolderEntry],
    ) -> Result<(), Box<dyn std::error::Error>> {
        let Some((repository, project)) = &self.repository else {
            return Ok(());
        };
        let repository = repository.gix();
        let folder = project.join(folder);
        let index = repository.index_or_empty()?;
        let mut rules = None;
        for entry in entries
            .iter_mut()
            .filter(|entry| !folder.leaves_root() && !is_housekeeping(&entry.name))
        {
            let path = below(&folder.path, &entry.name);
            if index.entry_by_path(path.as_str().into()).is_some()
                || index.path_is_directory(path.as_str().into())
            {
                continue;
            }
            let rules = match &mut rules {
                Some(rules) => rules,
                None => rules.insert(repository.excludes(&index, None, Default::default())?),
            };
            let mode = if entry.kind == EntryKind::Folder {
                Mode::DIR
            } else {
                Mode::FILE
            };
            entry.visible = !rules.at_entry(path.as_str(), Some(mode))?.is_excluded();
        }
        Ok(())
    }

    /// Does what [`Self::hide_ignored`] does, for a folder whose rules gix cannot read.
    fn hide_ignored_by_git(
        &self,
        folder: &str,
        entries: &mut [FolderEntry],
    ) -> Result<(), Diagnostic> {
        let Some((repository, project)) = &self.repository else {
            return Ok(());
        };
        let folder = project.join(folder);
        let paths: Vec<_> = entries
            .iter()
            .map(|entry| below(&folder.path, &entry.name))
            .collect();
        let ignored: HashSet<_> = repository.ignored_among(&paths)?.into_iter().collect();
        for (entry, path) in entries.iter_mut().zip(&paths) {
            entry.visible = !ignored.contains(path);
        }
        Ok(())
    }

    /// Adds the digest of each file that counts below `folder` of a chart.
    fn walk(
        &self,
        chart: &str,
        folder: &str,
        memo: &FileMemo,
        allowance: &mut ChartAllowance<'_>,
        found: &mut Vec<DigestedFile>,
    ) -> Result<(), Diagnostic> {
        let unreadable = |name: &str| io_problem("read", below(chart, name));
        let mut entries = fs::read_dir(self.root.join(chart).join(folder))
            .map_err(unreadable(folder))?
            .peekable();
        if entries.peek().is_none() && self.is_submodule(&below(chart, folder))? {
            return Err(absent_submodule(below(chart, folder)));
        }
        for entry in entries {
            let entry = entry.map_err(unreadable(folder))?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let path = below(folder, &name);
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let file = if is_link {
                fs::metadata(entry.path())
            } else {
                entry.metadata()
            };
            let file = unless_missing(file, &below(chart, &path))?;
            if is_link && file.is_none() {
                super::refuse_broken_link(&below(chart, &path))?;
            }
            // An editor's swap file comes and goes.
            let counts = |file: &fs::Metadata| {
                !is_housekeeping(&name) && !allowance.ignored.holds(&path, file.is_dir())
            };
            let Some(file) = file.filter(counts) else {
                continue;
            };
            allowance.spend(if file.is_file() { file.len() } else { 0 })?;
            if file.is_dir() {
                self.walk(chart, &path, memo, allowance, found)?;
            } else if file.is_file() {
                let digest = memo.digest(Stamp::of(&file), || {
                    Ok(Digest::of(&fs::read(entry.path())?).0)
                });
                let digest = digest.map_err(|error| unreadable(&path)(error))?;
                found.push(DigestedFile {
                    path,
                    digest: Digest(digest),
                    size: file.len(),
                });
            }
        }
        Ok(())
    }
}

impl ProjectFiles for Checkout {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        let full = self.root.join(path);
        let Some(file) = unless_missing(fs::metadata(&full), path)? else {
            return Ok(None);
        };
        // Reading a pipe would wait for ever.
        if !file.is_file() {
            return Err(Diagnostic::error(
                codes::IO,
                format!("{path} is not a file"),
            ));
        }
        require_within(limit, path, file.len())?;
        Ok(unless_missing(fs::read(&full), path)?.map(Into::into))
    }

    fn relevance(&self, path: &str, memo: &FileMemo) -> Seen<Relevance> {
        unless_missing(relevance_of(&self.root.join(path), memo), path)
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        let project = self.repository.as_ref().map(|(_, project)| project);
        let is_outside =
            |path: &str| project.is_some_and(|project| project.join(path).leaves_root());
        if is_outside(path) {
            return Ok(Some(Destination::Outside));
        }
        let full = self.root.join(path);
        let Some(found) = unless_missing(fs::metadata(&full), path)? else {
            return Ok(None);
        };
        let real = full.canonicalize().map_err(io_problem("read", path))?;
        let real = way_between(&self.root, &real);
        Ok(Some(if is_outside(&real) {
            Destination::Outside
        } else if found.is_dir() {
            Destination::Folder(real.into())
        } else {
            Destination::File(real.into())
        }))
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        let Some(found) = unless_missing(fs::read_dir(self.root.join(folder)), folder)? else {
            return Ok(None);
        };

        let found = found
            .map(|entry| describe_entry(&entry?))
            .collect::<io::Result<Vec<_>>>()
            .map_err(io_problem("read", folder))?;
        if found.is_empty() && self.is_submodule(folder)? {
            return Ok(Some(vec![FolderEntry::submodule_mark()]));
        }
        let (mut entries, garbled): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        if self.hide_ignored(folder, &mut entries).is_err() {
            self.hide_ignored_by_git(folder, &mut entries)?;
        }
        // Under its lossy name an entry is missing, and what it declares would quietly leave the tree.
        for (entry, real_path) in entries.iter().zip(garbled) {
            if entry.visible && real_path.is_some_and(|path| holds_declarations(&path)) {
                return Err(garbled_name(below(folder, &entry.name)));
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(Some(entries))
    }

    fn digests(&self, folder: &str, memo: &FileMemo) -> Seen<Vec<DigestedFile>> {
        if !self.root.join(folder).is_dir() {
            return Ok(None);
        }
        let mut found = Vec::new();
        self.walk(
            folder,
            "",
            memo,
            &mut ChartAllowance::of(folder, self)?,
            &mut found,
        )?;
        found.sort();
        Ok(Some(found))
    }
}

fn relevance_of(path: &Path, memo: &FileMemo) -> io::Result<Relevance> {
    // The memo keeps a verdict as its position here.
    const VERDICTS: [Relevance; 3] = [Relevance::Unrelated, Relevance::Related, Relevance::Release];
    let look = || -> io::Result<Relevance> {
        let found = fs::metadata(path)?;
        if found.is_dir() {
            fs::read_dir(path)?;
        }
        if !found.is_file() {
            return Ok(Relevance::Unrelated);
        }
        let [position, ..] = memo.digest(Stamp::of(&found), || {
            let relevance = relevance::of_stream(fs::File::open(path)?, found.len())?;
            let position = VERDICTS.iter().position(|known| *known == relevance);
            Ok([position.map_or(u8::MAX, |at| at as u8); 32])
        })?;
        Ok(*VERDICTS
            .get(usize::from(position))
            .unwrap_or(&Relevance::Related))
    };
    // A failing disk or a lack of descriptors may pass, and must not hide a file meanwhile.
    let is_lasting = |error: &io::Error| {
        matches!(
            error.kind(),
            ErrorKind::PermissionDenied | ErrorKind::InvalidFilename
        ) || Errno::from_io_error(error) == Some(Errno::LOOP)
    };
    match look() {
        Err(error) if is_lasting(&error) => Ok(Relevance::Inaccessible),
        found => found,
    }
}

/// Returns whether a YAML file at or below `path` may declare a resource.
fn holds_declarations(path: &Path) -> bool {
    if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
        let mut entries = fs::read_dir(path).into_iter().flatten().flatten();
        return entries.any(|entry| holds_declarations(&entry.path()));
    }
    let name = path.to_string_lossy();
    let name = with_plain_extension(&name);
    (name.ends_with(".yaml") || name.ends_with(".yml"))
        && relevance_of(path, &FileMemo::default())
            .is_ok_and(|found| matches!(found, Relevance::Related | Relevance::Release))
}

/// Returns an entry as the compiler sees it, and its real path if its name is not UTF-8.
fn describe_entry(entry: &fs::DirEntry) -> io::Result<(FolderEntry, Option<PathBuf>)> {
    let name = entry.file_name();
    let kind = match entry.file_type()? {
        kind if kind.is_dir() => EntryKind::Folder,
        kind if kind.is_symlink() => EntryKind::Link,
        _ => EntryKind::File,
    };
    let described = FolderEntry {
        name: name.to_string_lossy().into(),
        kind,
        visible: true,
    };
    Ok((described, name.to_str().is_none().then(|| entry.path())))
}
