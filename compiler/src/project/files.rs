//! Files and folders as queries, whether they are the project's or a remote repository's.

use std::sync::Arc;

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, Span, codes};

use crate::db::place::Place;
use crate::db::source::SourceRequest;
use crate::db::world;
use crate::db::world::{
    BROKEN_LINK_MARK, Bytes, Destination, DigestedFile, EntryKind, Files, FolderEntry,
    SUBMODULE_MARK, Seen, absent_submodule,
};
use crate::db::{Db, Fact, FilePath, PlaceKey, SourceKey, Tracer, Watched, observe};

/// The content of a file of the project, as it was when it was last looked at.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ProjectFile {
    pub(crate) bytes: Bytes,
    pub(crate) digest: Digest,
}

/// The digests of everything below a folder.
#[derive(Debug, PartialEq)]
pub(crate) struct FolderDigests {
    pub(crate) files: Vec<DigestedFile>,
    pub(crate) digest: Digest,
}

/// Returns the answer that a trace records for something that was looked at. Its absence and an error are answers too.
pub(crate) fn digest<T>(seen: &Seen<T>, of: impl Fn(&T) -> Digest) -> Digest {
    match seen {
        Ok(Some(found)) => of(found),
        Ok(None) => Digest([0; 32]),
        Err(problem) => Digest::of_value(problem),
    }
}

#[salsa::tracked(lru = 65536)]
pub(crate) fn file<'db>(db: &'db dyn Db, key: FilePath<'db>) -> Seen<ProjectFile> {
    let path = key.path(db);
    let bytes = observe(db, Watched::File(path.clone())).file(path, nyl_yaml::MAX_BYTES as u64)?;
    Ok(bytes.map(|bytes| ProjectFile {
        digest: Digest::of(&bytes),
        bytes,
    }))
}

#[salsa::tracked(lru = 65536)]
pub(crate) fn folder<'db>(db: &'db dyn Db, key: FilePath<'db>) -> Seen<FolderDigests> {
    let path = key.path(db);
    let files = observe(db, Watched::Folder(path.clone())).digests(path)?;
    Ok(files.map(|files| FolderDigests {
        digest: folder_digest(&files),
        files,
    }))
}

/// Returns the answer to a folder's fact. It is part of a unit's execution key, so it must not change.
pub(crate) fn folder_digest(files: &[DigestedFile]) -> Digest {
    Digest::of_value(&Vec::from_iter(
        files.iter().map(|it| (&it.path, it.digest)),
    ))
}

#[salsa::tracked(lru = 65536)]
pub(crate) fn destination<'db>(db: &'db dyn Db, key: FilePath<'db>) -> Seen<Destination> {
    let path = key.path(db);
    observe(db, Watched::File(path.clone())).destination(path)
}

/// Returns what is at `path` among files in memory, which have no links.
pub(crate) fn destination_among(files: &Files, path: &Arc<str>) -> Option<Destination> {
    if Place::local(path).leaves_root() {
        Some(Destination::Outside)
    } else if files.contains_key(&**path) {
        Some(Destination::File(path.clone()))
    } else {
        files_below(files, path)
            .next()
            .map(|_| Destination::Folder(path.clone()))
    }
}

/// Returns the digest of what a remote source stands for today.
#[salsa::tracked(lru = 65536)]
pub(crate) fn source<'db>(db: &'db dyn Db, key: SourceKey<'db>) -> Result<Digest, Diagnostic> {
    let request = key.request(db);
    observe(db, Watched::Elsewhere).source(request)
}

/// Returns the content of a remote source. It is read again only when the digest changes.
#[salsa::tracked(lru = 32)]
fn source_files<'db>(db: &'db dyn Db, key: SourceKey<'db>) -> Result<Arc<Files>, Diagnostic> {
    let request = key.request(db);
    world(db).source_files(request, source(db, key).clone()?)
}

/// Returns the bytes of a file, for a query that is not traced.
pub(crate) fn bytes<'db>(db: &'db dyn Db, place: &Place) -> Seen<&'db Bytes> {
    match &place.source {
        None => Ok(file(db, FilePath::new(db, place.path.clone()))
            .as_ref()
            .map_err(Clone::clone)?
            .as_ref()
            .map(|file| &file.bytes)),
        Some(request) => {
            let files = source_files(db, SourceKey::new(db, request.clone()));
            remote_file(files.as_ref().map_err(Clone::clone)?, place)
        }
    }
}

/// Returns a file of a remote repository. One that would be behind a broken link is not taken for absent.
fn remote_file<'f>(files: &'f Files, place: &Place) -> Seen<&'f Bytes> {
    let path = &*place.path;
    for (end, _) in path.match_indices('/').chain([(path.len(), "")]) {
        if let Some(bytes) = files.get(&path[..end]) {
            refuse_broken_link(place, bytes)?;
        }
    }
    Ok(files.get(path))
}

/// Fails if `bytes` stand for a link of a remote repository that cannot be followed.
pub(crate) fn refuse_broken_link(place: &Place, bytes: &[u8]) -> Result<(), Diagnostic> {
    if bytes != BROKEN_LINK_MARK {
        return Ok(());
    }
    let message = format!("the link to {place} leaves the repository or leads in a circle");
    Err(Diagnostic::error(codes::SOURCE_ARCHIVE, message))
}

/// Returns the entries of a folder, sorted by name.
#[salsa::tracked(lru = 65536)]
pub(crate) fn listing<'db>(db: &'db dyn Db, key: PlaceKey<'db>) -> Seen<Vec<FolderEntry>> {
    let folder = key.place(db);
    let Some(request) = &folder.source else {
        return observe(db, Watched::Listing(folder.path.clone())).listing(&folder.path);
    };
    let files = source_files(db, SourceKey::new(db, request.clone()))
        .as_ref()
        .map_err(Clone::clone)?;
    remote_file(files, folder)?;
    let entries = entries_of(files, &folder.path);
    // A broken link may have been meant for a folder of Releases.
    for entry in entries.iter().flatten() {
        remote_file(files, &folder.join(&entry.name))?;
    }
    Ok(entries)
}

/// Returns the sorted entries of a folder among files in memory, or `None` if no file is below it.
pub(crate) fn entries_of(files: &Files, folder: &str) -> Option<Vec<FolderEntry>> {
    let mut entries: Vec<_> = files_below(files, folder)
        .map(|(path, bytes)| match path.split_once('/') {
            None if **bytes == *SUBMODULE_MARK => FolderEntry::submodule_mark(),
            Some((name, _)) => FolderEntry {
                name: name.into(),
                kind: EntryKind::Folder,
                visible: true,
            },
            None => FolderEntry {
                name: path.into(),
                kind: EntryKind::File,
                visible: true,
            },
        })
        .collect();
    entries.dedup();
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    (!entries.is_empty()).then_some(entries)
}

/// Returns the files below `folder`, by their paths within it.
pub(crate) fn files_below<'f>(
    files: &'f Files,
    folder: &str,
) -> impl Iterator<Item = (&'f str, &'f Bytes)> + use<'f> {
    let prefix = if folder.is_empty() {
        String::new()
    } else {
        format!("{folder}/")
    };
    files
        .range(prefix.clone()..)
        .map_while(move |(path, bytes)| Some((path.strip_prefix(&prefix)?, bytes)))
}

/// Returns a file's text as it would be had it been saved without a byte-order mark, with LF line ends and a final one.
pub(crate) fn clean_text(text: &str) -> String {
    let mut text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    // YAML takes a carriage return alone for a line end too.
    if text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

/// Returns the clean text of a file, or an error that points at the first byte that is not text.
pub(crate) fn decode(name: &dyn std::fmt::Display, bytes: &[u8]) -> Result<String, Diagnostic> {
    exact_text(name, bytes).map(clean_text)
}

/// Does what [`decode`] does, but leaves the text as it is.
pub(crate) fn exact_text<'b>(
    name: &dyn std::fmt::Display,
    bytes: &'b [u8],
) -> Result<&'b str, Diagnostic> {
    let at = match std::str::from_utf8(bytes) {
        // UTF-16 without a byte-order mark passes for UTF-8 but for its NULs, which no YAML may hold.
        Ok(text) => match memchr::memchr(0, bytes) {
            None => return Ok(text),
            Some(nul) => nul,
        },
        Err(error) => error.valid_up_to(),
    };
    let text = String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}");
    let at = text.floor_char_boundary(at);
    let span = Span::new(
        name.to_string(),
        &text,
        at..at + char::REPLACEMENT_CHARACTER.len_utf8(),
    );
    Err(Diagnostic::error(codes::ENCODING, format!("{name} is not UTF-8 text")).at(span))
}

/// Returns the fact that covers what is read at `place`. A remote tree is fixed by its digest, which is cheaper to ask
/// than anything in it, so `local` is used only for the project's own files.
pub(crate) fn fact_at(place: &Place, local: impl FnOnce() -> Fact) -> Fact {
    match &place.source {
        Some(request) => Fact::Source(request.clone()),
        None => local(),
    }
}

/// Returns the fact that covers the content of a file.
pub(crate) fn file_fact(file: &Place) -> Fact {
    fact_at(file, || Fact::File(file.path.clone()))
}

impl<'db> Tracer<'db> {
    /// Returns the bytes of a file of the project or of a remote repository.
    pub(crate) fn file(&mut self, place: &Place) -> Seen<&'db Bytes> {
        if let Some(request) = &place.source {
            return remote_file(self.source_files(request)?, place);
        }
        let seen = self.read(file_fact(place), |db, _| {
            file(db, FilePath::new(db, place.path.clone()))
        });
        Ok(seen
            .as_ref()
            .map_err(Clone::clone)?
            .as_ref()
            .map(|file| &file.bytes))
    }

    /// Returns what a place leads to. An absolute path counts as outside, since another checkout would not have it.
    pub(crate) fn destination(&mut self, place: &Place) -> Seen<Destination> {
        if place.path.starts_with('/') {
            return Ok(Some(Destination::Outside));
        }
        let Some(request) = &place.source else {
            let seen = self.read(Fact::Destination(place.path.clone()), |db, _| {
                destination(db, FilePath::new(db, place.path.clone()))
            });
            return seen.clone();
        };
        let files = self.source_files(request)?;
        remote_file(files, place)?;
        for (end, _) in place
            .path
            .match_indices('/')
            .chain([(place.path.len(), "")])
        {
            let folder = &place.path[..end];
            if files.contains_key(&format!("{folder}/.git")) {
                return Err(absent_submodule(folder));
            }
        }
        Ok(destination_among(files, &place.path))
    }

    /// Returns the digests of the files below a folder of the project.
    pub(crate) fn folder(&mut self, path: &Arc<str>) -> Seen<&'db FolderDigests> {
        let seen = self.read(Fact::Folder(path.clone()), |db, _| {
            folder(db, FilePath::new(db, path.clone()))
        });
        seen.as_ref().map(Option::as_ref).map_err(Clone::clone)
    }

    /// Returns the digest of what a remote source stands for today.
    pub(crate) fn source(&mut self, request: &Arc<SourceRequest>) -> Result<Digest, Diagnostic> {
        self.read(Fact::Source(request.clone()), |db, _| {
            source(db, SourceKey::new(db, request.clone()))
        })
        .clone()
    }

    /// Returns the content of a remote source.
    pub(crate) fn source_files(
        &mut self,
        request: &Arc<SourceRequest>,
    ) -> Result<&'db Arc<Files>, Diagnostic> {
        let files = self.read(Fact::Source(request.clone()), |db, _| {
            source_files(db, SourceKey::new(db, request.clone()))
        });
        files.as_ref().map_err(Clone::clone)
    }

    /// Returns the text of a source that is a single file.
    pub(crate) fn source_text(
        &mut self,
        request: &Arc<SourceRequest>,
    ) -> Result<String, Diagnostic> {
        decode(
            request,
            self.source_files(request)?
                .values()
                .next()
                .map_or(&[], |bytes| bytes),
        )
    }
}
