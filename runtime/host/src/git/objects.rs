//! Reading and building commits and trees. Paths use `/`, and the root is `""`.

use gix::object::tree::EntryKind;

use super::{Identity, Oid, Repository, Result, failed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    File,
    Executable,
    /// Its blob is the link's target.
    Link,
    Folder,
    Submodule,
}

impl Mode {
    /// Returns the mode as `git ls-tree` shows it.
    pub fn octal(self) -> String {
        format!("{:06o}", EntryKind::from(self) as u16)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub path: String,
    pub mode: Mode,
    pub id: Oid,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Commit {
    pub tree: Oid,
    pub parents: Vec<Oid>,
    pub message: String,
    /// The committer's time, in seconds since 1970.
    pub time: i64,
}

/// One change to a tree. Folders appear and disappear with their files.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Write { path: String, bytes: Vec<u8> },
    Put(TreeEntry),
    Remove { path: String },
}

impl Repository {
    pub fn has_commit(&self, id: Oid) -> bool {
        id.kind() == self.hash() && self.gix().find_commit(id).is_ok()
    }

    /// Returns whether files of `commit` are missing here. A partial clone has the commits, but only the files that it
    /// has checked out.
    pub fn lacks_files(&self, commit: Oid) -> bool {
        let repository = self.gix();
        let is_partial = repository
            .config_snapshot()
            .boolean("remote.origin.promisor")
            == Some(true);
        let is_here =
            |file: &TreeEntry| file.mode == Mode::Submodule || repository.has_object(file.id);
        is_partial
            && !self
                .files(commit, "")
                .is_ok_and(|files| files.iter().all(is_here))
    }

    /// Returns whether `ancestor` is `commit` or in the part of its history that is here.
    pub fn is_ancestor(&self, ancestor: Oid, commit: Oid) -> Result<bool> {
        if ancestor == commit {
            return Ok(true);
        }
        let repository = self.gix();
        for step in repository
            .rev_walk([commit])
            .all()
            .map_err(failed("read the history"))?
        {
            if step.map_err(failed("read the history"))?.id == ancestor {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn commit(&self, id: Oid) -> Result<Commit> {
        let read = || -> gix::Result<Commit> {
            let repository = self.gix();
            let commit = repository.find_commit(id)?;
            Ok(Commit {
                tree: commit.tree_id()?.detach(),
                parents: commit.parent_ids().map(gix::Id::detach).collect(),
                message: commit.message_raw_sloppy().to_string(),
                time: commit.time()?.seconds,
            })
        };
        read().map_err(failed(format!("read commit {id}")))
    }

    /// Returns what is at `path` in a commit or tree. Links are not followed.
    pub fn entry(&self, root: Oid, path: &str) -> Result<Option<TreeEntry>> {
        let read = || -> gix::Result<Option<(Mode, Oid)>> {
            let repository = self.gix();
            let tree = repository.find_object(root)?.peel_to_tree()?;
            if path.is_empty() {
                return Ok(Some((Mode::Folder, tree.id)));
            }
            let found = tree.lookup_entry(path.split('/').map(str::as_bytes))?;
            Ok(found.map(|entry| (entry.mode().kind().into(), entry.object_id())))
        };
        let found = read().map_err(failed(format!("read `{path}` in {root}")))?;
        Ok(found.map(|(mode, id)| TreeEntry {
            path: path.into(),
            mode,
            id,
        }))
    }

    /// Returns the direct entries of a commit or tree, with their names as paths.
    pub fn listing(&self, root: Oid) -> Result<Vec<TreeEntry>> {
        let read = || -> gix::Result<Vec<TreeEntry>> {
            let repository = self.gix();
            let tree = repository.find_object(root)?.peel_to_tree()?;
            let entry = |entry: &gix::objs::tree::EntryRef<'_>| TreeEntry {
                path: entry.filename.to_string(),
                mode: entry.mode.kind().into(),
                id: entry.oid.into(),
            };
            Ok(tree.decode()?.entries.iter().map(entry).collect())
        };
        read().map_err(failed(format!("read tree {root}")))
    }

    /// Returns everything but folders below `folder` of a commit or tree, sorted by the path below it. A missing folder
    /// is empty. An entry that no checkout could hold, such as `..`, is refused.
    pub fn files(&self, root: Oid, folder: &str) -> Result<Vec<TreeEntry>> {
        self.files_listed_by(root, folder, |tree| self.listing(tree))
    }

    /// As [`Self::files`], for a caller that remembers what [`Self::listing`] has answered.
    pub fn files_listed_by<L: AsRef<[TreeEntry]>>(
        &self,
        root: Oid,
        folder: &str,
        listing: impl Fn(Oid) -> Result<L>,
    ) -> Result<Vec<TreeEntry>> {
        let start = self
            .entry(root, folder)?
            .filter(|entry| entry.mode == Mode::Folder);
        let mut folders: Vec<_> = start
            .map(|entry| (String::new(), entry.id))
            .into_iter()
            .collect();
        let mut files = vec![];
        while let Some((prefix, tree)) = folders.pop() {
            for entry in listing(tree)?.as_ref() {
                let path = [&*prefix, &entry.path].concat();
                if matches!(&*entry.path, "" | "." | "..")
                    || entry.path.eq_ignore_ascii_case(".git")
                    || entry.path.contains('/')
                {
                    return Err(failed(format!("read {root}"))(format!(
                        "it holds the path `{path}`"
                    )));
                }
                match entry.mode {
                    Mode::Folder => folders.push((path + "/", entry.id)),
                    _ => files.push(TreeEntry { path, ..*entry }),
                }
            }
        }
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    pub fn blob(&self, id: Oid) -> Result<Vec<u8>> {
        Ok(self
            .gix()
            .find_blob(id)
            .map_err(failed(format!("read blob {id}")))?
            .take_data())
    }

    pub fn write_blob(&self, bytes: &[u8]) -> Result<Oid> {
        let written = self.gix().write_blob(bytes).map(gix::Id::detach);
        written.map_err(|error| self.unless_full(failed("write a blob")(error)))
    }

    /// Returns a blob's length, without reading it.
    pub fn size(&self, id: Oid) -> Result<u64> {
        Ok(self
            .gix()
            .find_header(id)
            .map_err(failed(format!("read blob {id}")))?
            .size())
    }

    /// Returns the bytes of the regular file at `path` in a commit or tree.
    pub fn file(&self, root: Oid, path: &str) -> Result<Option<Vec<u8>>> {
        let entry = self
            .entry(root, path)?
            .filter(|entry| matches!(entry.mode, Mode::File | Mode::Executable));
        entry.map(|entry| self.blob(entry.id)).transpose()
    }

    /// Writes the tree that results from `edits` to a commit or tree, or to nothing.
    pub fn write_tree(
        &self,
        base: Option<Oid>,
        edits: impl IntoIterator<Item = Edit>,
    ) -> Result<Oid> {
        let write = || -> gix::Result<Oid> {
            let repository = self.gix();
            let base = match base {
                Some(base) => repository.find_object(base)?.peel_to_tree()?,
                None => repository.empty_tree(),
            };
            let mut editor = base.edit()?;
            for edit in edits {
                match edit {
                    Edit::Write { path, bytes } => {
                        editor.upsert(path, EntryKind::Blob, repository.write_blob(bytes)?)?
                    }
                    Edit::Put(entry) => editor.upsert(entry.path, entry.mode.into(), entry.id)?,
                    Edit::Remove { path } => editor.remove(path)?,
                };
            }
            Ok(editor.write()?.detach())
        };
        write().map_err(|error| self.unless_full(failed("write a tree")(error)))
    }

    /// Writes a commit, and moves no ref.
    pub fn write_commit(
        &self,
        tree: Oid,
        parent: Option<Oid>,
        author: &Identity,
        message: &str,
    ) -> Result<Oid> {
        self.write_commit_as(tree, parent, author, author, message)
    }

    pub fn write_commit_as(
        &self,
        tree: Oid,
        parents: impl IntoIterator<Item = Oid>,
        author: &Identity,
        committer: &Identity,
        message: &str,
    ) -> Result<Oid> {
        let commit = gix::objs::Commit {
            tree,
            parents: parents.into_iter().collect(),
            author: author.now(),
            committer: committer.now(),
            encoding: None,
            message: message.replace('\0', " ").into(),
            extra_headers: vec![],
        };
        Ok(self
            .gix()
            .write_object(commit)
            .map_err(|error| self.unless_full(failed("write a commit")(error)))?
            .detach())
    }
}

impl From<EntryKind> for Mode {
    fn from(kind: EntryKind) -> Self {
        match kind {
            EntryKind::Blob => Self::File,
            EntryKind::BlobExecutable => Self::Executable,
            EntryKind::Link => Self::Link,
            EntryKind::Tree => Self::Folder,
            EntryKind::Commit => Self::Submodule,
        }
    }
}

impl From<Mode> for EntryKind {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::File => Self::Blob,
            Mode::Executable => Self::BlobExecutable,
            Mode::Link => Self::Link,
            Mode::Folder => Self::Tree,
            Mode::Submodule => Self::Commit,
        }
    }
}
