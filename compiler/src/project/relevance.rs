//! Tells the files that may declare a resource from those of other tools, which are then never read again.

use std::io::{self, Read};
use std::sync::Arc;

use memchr::memmem;

use crate::db::place::Place;
use crate::db::world::{Relevance, Seen};
use crate::db::{Db, FilePath, Watched, observe};
use crate::project::control::Role;
use crate::project::document::{Declaration, declarations_in, legible_text};
use crate::project::unreadable::Unreadable;

/// A file of NULs that is larger than this is data, and not what a crash left of a control file.
const LARGEST_ZEROED: usize = 1 << 20;
/// How much of a file past the size limit is looked at in one go.
const PART: u64 = 1 << 20;
/// How far from `apiVersion` the end of its API group can be.
const REACH: usize = 64;

/// Returns the relevance of a file's content.
pub fn of(bytes: &[u8]) -> Relevance {
    let is_related = match Unreadable::of(Some(bytes)) {
        Some(Unreadable::Zeroed) if bytes.len() > LARGEST_ZEROED => names_own_api(bytes),
        Some(_) => true,
        None if declares_only_releases(bytes) => return Relevance::Release,
        None => names_own_api(bytes) || declares_in_other_ways(bytes),
    };
    if is_related {
        Relevance::Related
    } else {
        Relevance::Unrelated
    }
}

/// Returns whether a file has a plainly written Release, and no declaration of another kind.
fn declares_only_releases(bytes: &[u8]) -> bool {
    if memmem::find(bytes, b"kind: Release").is_none() || !names_own_api(bytes) {
        return false;
    }
    let declared = declarations_in(&Place::default(), bytes);
    let is_release =
        |one: &Arc<Declaration>| one.role() == Role::Release && one.unreadable.is_none();
    !declared.is_empty() && declared.iter().all(is_release)
}

/// As [`of`], for a file of `size` bytes. One past the size limit is only scanned, and never held in memory.
pub fn of_stream(mut file: impl Read, size: u64) -> io::Result<Relevance> {
    let limit = nyl_yaml::MAX_BYTES as u64;
    let mut part = Vec::new();
    if size <= limit {
        part.reserve(size as usize + 1);
        file.take(limit).read_to_end(&mut part)?;
        return Ok(of(&part));
    }
    while file.by_ref().take(PART).read_to_end(&mut part)? > 0 {
        if names_own_api(&part) {
            return Ok(Relevance::Related);
        }
        part.drain(..part.len().saturating_sub(2 * REACH));
    }
    Ok(Relevance::Unrelated)
}

/// Returns whether a line gives an `apiVersion` in one of Nyl's groups.
fn names_own_api(bytes: &[u8]) -> bool {
    memmem::find_iter(bytes, ".nyl/").any(|at| {
        let mut lines_before = bytes[at.saturating_sub(REACH)..at].rsplit(|byte| *byte == b'\n');
        lines_before
            .next()
            .is_some_and(|line| memmem::find(line, b"apiVersion").is_some())
    })
}

/// Returns whether a damaged, misspelt or oddly written document is a declaration. Few texts have to be parsed for that.
fn declares_in_other_ways(bytes: &[u8]) -> bool {
    let has_hint = |text: &str| {
        text.contains("gitops.n")
            || text.contains(".nyl")
            || ["Release", "ApplicationGroup"]
                .iter()
                .any(|kind| has_scalar(text, kind))
    };
    let is_suspect = match std::str::from_utf8(bytes) {
        Ok(text) if memchr::memchr(0, bytes).is_none() => has_hint(text),
        _ => has_hint(&legible_text(bytes)),
    };
    is_suspect && !declarations_in(&Place::default(), bytes).is_empty()
}

/// Returns whether `word` may be a whole scalar somewhere, unlike in `HelmRelease`, `.Release.Name` or `Release notes`.
fn has_scalar(text: &str, word: &str) -> bool {
    let continues = |next: Option<char>| next.is_some_and(|c| c.is_alphanumeric() || c == '.');
    text.match_indices(word).any(|(at, _)| {
        let after = text[at + word.len()..].trim_start_matches(' ');
        !continues(text[..at].chars().next_back()) && !continues(after.chars().next())
    })
}

/// Returns the relevance of a path of the project.
#[salsa::tracked(lru = 65536)]
pub(crate) fn relevance<'db>(db: &'db dyn Db, key: FilePath<'db>) -> Seen<Relevance> {
    let path = key.path(db);
    observe(db, Watched::File(path.clone())).relevance(path)
}

/// Returns whether a file is known, without being parsed now, to declare a Release and nothing else.
pub(crate) fn is_only_release(db: &dyn Db, file: &Place) -> bool {
    file.source.is_none()
        && *relevance(db, FilePath::new(db, file.path.clone())) == Ok(Some(Relevance::Release))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_spares_the_search_only_if_nothing_else_is_declared_beside_it() {
        let release = "apiVersion: k8s.gitops.nyl/v1\nkind: Release\n---\n";
        let beside = |other: &[u8]| of(&[release.as_bytes(), other].concat());
        assert_eq!(beside(b"apiVersion: v1\nkind: Pod\n"), Relevance::Release);
        for other in [
            &b"apiVersion: k8s.gitops.nyl/v1\nkind: ApplicationGroup\n"[..],
            b"apiVersion: gitops.nyl/v1\nkind: Environment\n",
            b"apiVersion: k8s.gitops.nyl/v1\nkind: Clustr\n",
            b"caf\xe9: 1\n",
        ] {
            assert_eq!(
                beside(other),
                Relevance::Related,
                "{}",
                other.escape_ascii()
            );
        }
    }

    #[test]
    fn whatever_declares_something_is_related() {
        let group = "apiVersion: k8s.gitops.nyl/v1\nkind: ApplicationGroup\n";
        let utf16: Vec<u8> = group.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for related in [
            group.as_bytes(),
            &utf16,
            b"apiVersion:\n  gitops.nyl/v1\nkind: GitRepository\n",
            b"apiVersion: k8s.gitops.ny/v1\nkind: Release\n",
            b"{apiVersion: k8s.gitop.nl/v1, kind: 'ApplicationGroup'}",
            b"kind: ApplicationGroup # no version\r\n",
            b"version https://git-lfs.github.com/spec/v1\n",
            &[0; 200],
        ] {
            assert_eq!(
                of(related),
                Relevance::Related,
                "{}",
                related.escape_ascii()
            );
        }
        for unrelated in [
            &b"apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n"[..],
            b"apiVersion: helm.crossplane.io/v1beta1\nkind: Release\n",
            b"path: .nyl/cache\n",
            b"\xff\xfe\x00[{",
            b"",
            &vec![0; LARGEST_ZEROED + 1],
        ] {
            assert_eq!(of(unrelated), Relevance::Unrelated);
        }
    }

    #[test]
    fn a_declaration_is_found_across_the_parts_of_a_large_file() {
        let line = b"\napiVersion: k8s.gitops.nyl/v1\n";
        for before_the_end in 0..=line.len() as u64 {
            let file = io::repeat(b'-')
                .take(PART - before_the_end)
                .chain(&line[..]);
            assert_eq!(of_stream(file, u64::MAX).unwrap(), Relevance::Related);
        }
        assert_eq!(
            of_stream(&b"# see .nyl/cache"[..], u64::MAX).unwrap(),
            Relevance::Unrelated
        );
    }
}
