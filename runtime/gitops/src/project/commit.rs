//! The files of a Git commit, as a checkout of it would show them.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nyl_cache::FileMemo;
use nyl_compiler::db::place::{Place, below};
use nyl_compiler::db::world::{
    Bytes, Destination, DigestedFile, EntryKind, FolderEntry, MAX_CHART_BYTES, Relevance, Seen,
};
use nyl_compiler::project::relevance;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use nyl_host::git::{CommitTree, FolderEntries, Mode, Oid, TreeEntry};
use nyl_host::links::{self, LinkError, Node, Resolved};

use super::smudge::Smudge;
use super::{ChartAllowance, ProjectFiles, is_housekeeping, require_within, way_between};

/// A project's files as one commit has them, read from Git's objects.
pub(super) struct CommitFiles {
    tree: Arc<CommitTree>,
    /// The root of the checkout, without links.
    checkout: PathBuf,
    /// The project's folder in the repository.
    project: String,
    smudge: Smudge,
}

impl CommitFiles {
    pub(super) fn new(
        tree: Arc<CommitTree>,
        checkout: &Path,
        project: &str,
        smudge: Smudge,
    ) -> Self {
        Self {
            tree,
            checkout: checkout.into(),
            project: project.into(),
            smudge,
        }
    }

    /// Returns what a path of the project leads to, through any links, with its path in the repository. The commit is
    /// taken to lie where the checkout does, so that a link may name it by an absolute path or pass above it.
    fn follow(&self, path: &str) -> Seen<Resolved<TreeEntry>> {
        let refuse = |why: &dyn Display| {
            let commit = self.tree.commit.to_hex_with_len(12);
            Diagnostic::error(
                codes::GIT,
                format!("{path} cannot be read from the commit {commit}: {why}"),
            )
        };
        let outside = || refuse(&LinkError::LeavesRoot).fix("keep the file in the repository");
        let look = |step: &Path| match step.strip_prefix(&self.checkout) {
            Err(_) if self.checkout.starts_with(step) => Ok(Some(Node::Folder)),
            Err(_) => Err(outside()),
            Ok(inside) => match self.tree.node(&inside.to_string_lossy())? {
                Some(Node::File(TreeEntry {
                    mode: Mode::Submodule,
                    ..
                })) => Err(refuse(&"it is in a submodule")
                    .fix("keep the files in this repository, or use a remote source")),
                node => Ok(node),
            },
        };
        match links::resolve(&self.checkout, below(&self.project, path), look) {
            Ok(None) => Ok(None),
            Ok(Some(Resolved { path, file })) => {
                let path = path
                    .strip_prefix(&self.checkout)
                    .map_err(|_| outside())?
                    .into();
                Ok(Some(Resolved { path, file }))
            }
            Err(LinkError::Unreadable(problem)) => Err(problem),
            Err(error) => Err(refuse(&error)),
        }
    }

    /// Returns the entries of the folder that a path of the project leads to.
    fn entries(&self, folder: &str) -> Seen<Arc<FolderEntries>> {
        match self.follow(folder)? {
            Some(Resolved { path, file: None }) => {
                self.tree.folder(&path.to_string_lossy()).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Returns a file's bytes as a checkout would hold them.
    fn content(&self, path: &str, file: &TreeEntry, limit: u64) -> Result<Bytes, Diagnostic> {
        require_within(limit, path, self.tree.repository.size(file.id)?)?;
        Ok(self
            .smudge
            .apply(&file.path, self.tree.repository.blob(file.id)?, limit)?
            .into())
    }

    /// Adds the digest of each file that counts below `folder` of a chart.
    fn walk(
        &self,
        chart: &str,
        folder: &str,
        allowance: &mut ChartAllowance<'_>,
        found: &mut Vec<DigestedFile>,
    ) -> Result<(), Diagnostic> {
        let entries = self.entries(&below(chart, folder))?.unwrap_or_default();
        for name in entries.keys().filter(|name| !is_housekeeping(name)) {
            let name = below(folder, name);
            let path = below(chart, &name);
            let resolved = match self.follow(&path) {
                // What a link outside the commit leads to cannot be known, and the chart does not want it.
                Err(_) if allowance.ignored.holds(&name, true) => continue,
                resolved => resolved?,
            };
            match resolved.map(|resolved| resolved.file) {
                None => super::refuse_broken_link(&path)?,
                Some(file) if allowance.ignored.holds(&name, file.is_none()) => {}
                Some(None) => {
                    allowance.spend(0)?;
                    self.walk(chart, &name, allowance, found)?;
                }
                Some(Some(file)) => {
                    let bytes = self.content(&path, &file, MAX_CHART_BYTES)?;
                    allowance.spend(bytes.len() as u64)?;
                    found.push(DigestedFile::of(name, &bytes));
                }
            }
        }
        Ok(())
    }

    fn is_submodule(&self, folder: &str) -> Result<bool, Diagnostic> {
        let (parent, name) = folder.rsplit_once('/').unwrap_or(("", folder));
        let siblings = self.entries(parent)?.unwrap_or_default();
        Ok(matches!(siblings.get(name), Some((Mode::Submodule, _))))
    }
}

impl ProjectFiles for CommitFiles {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        match self.follow(path)?.map(|resolved| resolved.file) {
            None => Ok(None),
            Some(None) => Err(Diagnostic::error(
                codes::IO,
                format!("{path} is not a file"),
            )),
            Some(Some(file)) => self.content(path, &file, limit).map(Some),
        }
    }

    fn relevance(&self, path: &str, _: &FileMemo) -> Seen<Relevance> {
        let file = match self.follow(path) {
            Ok(Some(Resolved {
                file: Some(file), ..
            })) => file,
            Ok(found) => return Ok(found.map(|_| Relevance::Unrelated)),
            // The listing has read the folder, so it is a link that cannot be followed.
            Err(_) => return Ok(Some(Relevance::Inaccessible)),
        };
        let blob = self.tree.repository.blob(file.id)?;
        let limit = nyl_yaml::MAX_BYTES as u64;
        let size = blob.len() as u64;
        if size > limit {
            return relevance::of_stream(&blob[..], size)
                .map(Some)
                .map_err(io_problem("read", path));
        }
        // A checkout would hold a pointer or ciphertext in place of what Git LFS or a filter cannot deliver.
        let content = self.smudge.apply(&file.path, blob, limit);
        Ok(Some(content.map_or(Relevance::Inaccessible, |bytes| {
            relevance::of(&bytes)
        })))
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        if Place::local(&self.project).join(path).leaves_root() {
            return Ok(Some(Destination::Outside));
        }
        Ok(self.follow(path)?.map(|resolved| {
            let real = way_between(Path::new(&self.project), &resolved.path).into();
            match resolved.file {
                Some(_) => Destination::File(real),
                None => Destination::Folder(real),
            }
        }))
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        // A submodule is listed as a checkout shows another repository, which discovery passes over.
        if self.is_submodule(folder)? {
            return Ok(Some(vec![FolderEntry::submodule_mark()]));
        }
        let describe = |(name, (mode, _)): (&String, &(Mode, Oid))| {
            let kind = match mode {
                Mode::Folder | Mode::Submodule => EntryKind::Folder,
                Mode::Link => EntryKind::Link,
                Mode::File | Mode::Executable => EntryKind::File,
            };
            FolderEntry {
                name: name.clone(),
                kind,
                visible: true,
            }
        };
        Ok(self
            .entries(folder)?
            .map(|entries| entries.iter().map(describe).collect()))
    }

    fn digests(&self, folder: &str, _: &FileMemo) -> Seen<Vec<DigestedFile>> {
        if self.entries(folder)?.is_none() {
            return Ok(None);
        }
        let mut found = Vec::new();
        self.walk(
            folder,
            "",
            &mut ChartAllowance::of(folder, self)?,
            &mut found,
        )?;
        found.sort();
        Ok(Some(found))
    }
}
