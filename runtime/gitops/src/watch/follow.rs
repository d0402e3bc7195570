//! Subscribes to a path before it is read, so that no change after the read goes unreported, and says which reads an
//! event has outdated.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use notify::event::{AccessKind, ModifyKind};
use notify::{EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use nyl_cache::FileMemo;
use nyl_compiler::db::Watched;
use nyl_compiler::db::world::{Bytes, Destination, DigestedFile, FolderEntry, Relevance, Seen};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::links::{self, Node};

use crate::project::{Project, ProjectFiles, is_housekeeping};

/// What must be looked at again.
#[derive(Debug, Default)]
pub(super) struct Outdated {
    reads: HashSet<Watched>,
    /// What Git ignores or tracks may have changed, or the commit.
    git: bool,
    /// Any file may have changed.
    all: bool,
}

impl Outdated {
    pub(super) fn all() -> Self {
        Self {
            all: true,
            ..Self::default()
        }
    }

    /// Returns whether a read must be done again.
    pub(super) fn includes(&self, what: &Watched) -> bool {
        match what {
            Watched::File(_) | Watched::Folder(_) => self.all || self.reads.contains(what),
            Watched::Listing(_) => self.all || self.git || self.reads.contains(what),
            // Each render may have written it.
            Watched::Baseline => true,
            Watched::Secrets | Watched::Encrypted(_) | Watched::Elsewhere => false,
        }
    }

    /// Returns whether the content of a file that was read has been touched.
    pub(super) fn has_save(&self) -> bool {
        self.reads
            .iter()
            .any(|read| !matches!(read, Watched::Listing(_)))
    }

    pub(super) fn log(&self) {
        for read in &self.reads {
            match read {
                Watched::File(path) => tracing::debug!("an event outdates the file {path}"),
                Watched::Folder(path) => tracing::debug!("an event outdates the chart {path}"),
                _ => {}
            }
        }
    }

    pub(super) fn add(&mut self, more: Self) {
        self.reads.extend(more.reads);
        self.git |= more.git;
        self.all |= more.all;
    }
}

/// What depends on a path: one of the compiler's reads, or the state of Git.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Interest {
    Read(Watched),
    Git,
}

/// The subscriptions of one watch, and which reads depend on which paths. All paths here are absolute, and have no link
/// before their last part.
pub(super) struct Follower {
    watcher: RecommendedWatcher,
    /// The folders that events arrive for.
    folders: BTreeSet<PathBuf>,
    /// Who depends on what is at a path, and so on each folder above it.
    at: BTreeMap<PathBuf, HashSet<Interest>>,
    /// Who depends on what is directly in a folder.
    inside: HashMap<PathBuf, HashSet<Watched>>,
    /// The system has refused to watch another folder.
    pub(super) is_exhausted: bool,
}

/// The follower, shared by the threads that render and the one that takes the events.
#[derive(Clone)]
pub(super) struct SharedFollower(Arc<Mutex<Follower>>);

impl SharedFollower {
    pub(super) fn new(handler: impl notify::EventHandler) -> Result<Self, Diagnostic> {
        // The other access events are left out, because our own reads would cause them.
        let config = notify::Config::default()
            .with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let watcher = RecommendedWatcher::new(handler, config).map_err(|error| {
            Diagnostic::error(codes::IO, format!("cannot watch files: {error}"))
        })?;

        Ok(Self(Arc::new(Mutex::new(Follower {
            watcher,
            folders: BTreeSet::new(),
            at: BTreeMap::new(),
            inside: HashMap::new(),
            is_exhausted: false,
        }))))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, Follower> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the same project, in which everything that is read is followed.
    pub(super) fn following(&self, project: Project) -> Project {
        let files = FollowedFiles {
            follower: self.clone(),
            root: project.root.clone(),
            files: project.files.clone(),
        };
        Project {
            files: Arc::new(files),
            ..project
        }
    }
}

impl Follower {
    fn subscribe(&mut self, folder: &Path) {
        if self.folders.contains(folder) {
            return;
        }
        // A folder that is missing is announced by the one above it when it comes.
        match self.watcher.watch(folder, RecursiveMode::NonRecursive) {
            Ok(()) => {
                self.folders.insert(folder.into());
            }
            Err(error) => {
                self.is_exhausted |= matches!(error.kind, notify::ErrorKind::MaxFilesWatch)
            }
        }
    }

    /// Subscribes to every step from the folder `from` along `path`, and returns where it leads.
    fn follow(&mut self, from: &Path, path: &Path, interest: &Interest) -> PathBuf {
        // What is not a link counts as a folder, even if it is missing, since it may come later.
        let resolved = links::resolve::<()>(from, path, |step| {
            self.subscribe(step.parent().unwrap_or(step));
            let may_be_link = !self.folders.contains(step);
            let Some(Ok(target)) = may_be_link.then(|| fs::read_link(step)) else {
                return Ok(Some(Node::Folder));
            };
            self.at
                .entry(step.into())
                .or_default()
                .insert(interest.clone());
            Ok(Some(Node::Link(target)))
        });
        // Links that go in a circle have all been noted by now.
        let end = resolved
            .ok()
            .flatten()
            .map_or_else(|| from.join(path), |resolved| resolved.path);
        self.at
            .entry(end.clone())
            .or_default()
            .insert(interest.clone());
        end
    }

    /// Follows the way to a folder and the entries directly in it, and returns where it is.
    fn follow_folder(&mut self, from: &Path, path: &Path, read: &Watched) -> PathBuf {
        let folder = self.follow(from, path, &Interest::Read(read.clone()));
        if folder.is_dir() {
            self.subscribe(&folder);
            self.inside
                .entry(folder.clone())
                .or_default()
                .insert(read.clone());
        }
        folder
    }

    /// Follows a folder and every folder below it, through links too.
    fn follow_all_below(&mut self, root: &Path, path: &Path, read: &Watched) {
        let mut waiting = vec![(root.to_owned(), path.to_owned())];
        let mut seen = HashSet::new();
        while let Some((from, path)) = waiting.pop() {
            let folder = self.follow_folder(&from, &path, read);
            if !seen.insert(folder.clone()) {
                continue;
            }
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let deeper =
                entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_file()));
            let names = deeper
                .map(|entry| entry.file_name())
                .filter(|name| !is_housekeeping(&name.to_string_lossy()));
            waiting.extend(names.map(|name| (folder.clone(), name.into())));
        }
    }

    /// Follows what says which commit is checked out, and which files are tracked.
    pub(super) fn follow_git(&mut self, repository: &gix::Repository) {
        let branch = repository
            .head_name()
            .ok()
            .flatten()
            .map(|name| name.as_bstr().to_string());
        // In the reftable format, every change of a ref replaces this file.
        let tables = "reftable/tables.list";
        let own = ["HEAD", "index", tables].map(|name| (repository.git_dir(), name));
        let common = branch
            .as_deref()
            .into_iter()
            .chain(["info/exclude", tables])
            .map(|name| (repository.common_dir(), name));
        for (folder, name) in own.into_iter().chain(common) {
            if let Ok(folder) = folder.canonicalize() {
                self.follow(&folder, Path::new(name), &Interest::Git);
            }
        }
    }

    /// Returns whether this very file has been read.
    pub(super) fn has_read(&self, path: &Path) -> bool {
        self.at.get(path).is_some_and(|all| {
            all.iter()
                .any(|one| matches!(one, Interest::Read(Watched::File(_))))
        })
    }

    /// Returns what an event outdates, or `None` if nothing depends on what it is about.
    pub(super) fn outdated_by(
        &mut self,
        event: &notify::Result<notify::Event>,
    ) -> Option<Outdated> {
        let Some(event) = event.as_ref().ok().filter(|event| !event.need_rescan()) else {
            self.unsubscribe_below(Path::new("/"));
            return Some(Outdated::all());
        };
        let keeps_names = matches!(
            event.kind,
            EventKind::Access(AccessKind::Close(_))
                | EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Metadata(_))
        );
        let mut outdated = Outdated::default();
        for path in &event.paths {
            let below = self
                .at
                .range(path.clone()..)
                .take_while(|(known, _)| known.starts_with(path));
            for interest in below.flat_map(|(_, interests)| interests) {
                match interest {
                    Interest::Read(read) => {
                        outdated.reads.insert(read.clone());
                    }
                    Interest::Git => outdated.git = true,
                }
            }
            let around = path
                .parent()
                .and_then(|folder| self.inside.get(folder))
                .into_iter()
                .flatten();
            outdated.reads.extend(
                around
                    .filter(|read| !keeps_names || matches!(read, Watched::Folder(_)))
                    .cloned(),
            );
            outdated.git |= path.ends_with(".gitignore");
            if !keeps_names {
                // A subscription stays with the folder that was there, and whoever reads next makes a new one.
                self.unsubscribe_below(path);
            }
        }
        (outdated.git || !outdated.reads.is_empty()).then_some(outdated)
    }

    fn unsubscribe_below(&mut self, path: &Path) {
        let below = self
            .folders
            .range(path.to_owned()..)
            .take_while(|folder| folder.starts_with(path));
        for folder in below.cloned().collect::<Vec<_>>() {
            _ = self.watcher.unwatch(&folder);
            self.folders.remove(&folder);
        }
    }
}

/// A project's files, each of which is subscribed to before it is read.
struct FollowedFiles {
    follower: SharedFollower,
    root: PathBuf,
    files: Arc<dyn ProjectFiles>,
}

impl FollowedFiles {
    fn follow_file(&self, path: &str) {
        let interest = Interest::Read(Watched::File(path.into()));
        self.follower
            .lock()
            .follow(&self.root, Path::new(path), &interest);
    }
}

impl ProjectFiles for FollowedFiles {
    fn file(&self, path: &str, limit: u64) -> Seen<Bytes> {
        self.follow_file(path);
        self.files.file(path, limit)
    }

    fn relevance(&self, path: &str, memo: &FileMemo) -> Seen<Relevance> {
        self.follow_file(path);
        self.files.relevance(path, memo)
    }

    fn destination(&self, path: &str) -> Seen<Destination> {
        self.follow_file(path);
        self.files.destination(path)
    }

    fn listing(&self, folder: &str) -> Seen<Vec<FolderEntry>> {
        self.follower.lock().follow_folder(
            &self.root,
            Path::new(folder),
            &Watched::Listing(folder.into()),
        );
        self.files.listing(folder)
    }

    fn digests(&self, folder: &str, memo: &FileMemo) -> Seen<Vec<DigestedFile>> {
        self.follower.lock().follow_all_below(
            &self.root,
            Path::new(folder),
            &Watched::Folder(folder.into()),
        );
        self.files.digests(folder, memo)
    }
}
