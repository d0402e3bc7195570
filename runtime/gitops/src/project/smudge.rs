//! What Git does to a blob on its way into a checkout: line endings, encodings, filters, and Git LFS.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use gix::filter::plumbing::Pipeline;
use gix::filter::plumbing::driver::apply::Delay;
use gix::filter::plumbing::pipeline::convert::to_worktree;
use gix::index::entry;
use gix::worktree::stack::state::attributes::Source;
use nyl_cache::Sha256;
use nyl_compiler::db::place::below;
use nyl_compiler::db::world::is_lfs_pointer;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::git::{CommitTree, Mode, Oid, Repository};

use super::require_within;
use crate::ownership::folders_above;

/// Converts the blobs of one commit as `git checkout` would. Its filters are set up for the first blob.
pub(super) struct Smudge {
    /// Its configuration and its LFS store apply, also to a commit that was fetched into another repository.
    checkout: Repository,
    tree: Arc<CommitTree>,
    /// An object that the LFS store lacks is not downloaded.
    offline: bool,
    rules: Mutex<Option<CheckoutFilters>>,
}

/// The attributes that choose a path's conversions, and the pipeline that applies them.
struct CheckoutFilters {
    /// The commit's `.gitattributes` files on the way to any blob so far. Finding all would mean reading every folder.
    files: BTreeMap<String, Oid>,
    attributes: gix::worktree::Stack,
    pipeline: Pipeline,
}

impl Smudge {
    pub(super) fn new(tree: Arc<CommitTree>, checkout: Repository, offline: bool) -> Self {
        Self {
            checkout,
            tree,
            offline,
            rules: Mutex::default(),
        }
    }

    /// Returns a blob as a checkout would hold it at `path`, which starts at the root of the repository.
    pub(super) fn apply(
        &self,
        path: &str,
        blob: Vec<u8>,
        limit: u64,
    ) -> Result<Vec<u8>, Diagnostic> {
        let (bytes, is_in_lfs) = self.convert(path, blob).map_err(|error| {
            Diagnostic::error(
                codes::GIT,
                format!("cannot convert {path} as a checkout would: {error}"),
            )
        })?;
        if is_in_lfs && is_lfs_pointer(&bytes) {
            self.resolve(path, bytes, limit)
        } else {
            Ok(bytes)
        }
    }

    /// Returns the `.gitattributes` files that apply to `path`.
    fn attribute_files(&self, path: &str) -> Result<Vec<(String, Oid)>, Diagnostic> {
        let mut files = Vec::new();
        for folder in folders_above(path) {
            let file = below(folder, ".gitattributes");
            if let Some((Mode::File | Mode::Executable, id)) = self.tree.entry(&file)? {
                files.push((file, id));
            }
        }
        Ok(files)
    }

    fn rules(&self, files: BTreeMap<String, Oid>) -> Result<CheckoutFilters, Box<dyn Error>> {
        let hash = self.tree.repository.hash();
        let checkout = self.checkout.gix();
        let mut index = gix::index::State::new(hash);
        for (path, id) in &files {
            index.dangerously_push_entry(
                entry::Stat::default(),
                *id,
                entry::Flags::empty(),
                entry::Mode::FILE,
                path.as_str().into(),
            );
        }
        let mut options = gix::filter::Pipeline::options(&checkout)?;
        // The LFS filter is left out. Its program need not be installed, and is started only for an object that the
        // store lacks.
        options.drivers.retain(|driver| driver.name != "lfs");
        Ok(CheckoutFilters {
            files,
            attributes: checkout
                .attributes_only(&index, Source::IdMapping)?
                .detach(),
            pipeline: Pipeline::new(checkout.command_context()?, hash, options),
        })
    }

    /// Returns the converted blob, and whether the path is assigned to Git LFS.
    fn convert(&self, path: &str, blob: Vec<u8>) -> Result<(Vec<u8>, bool), Box<dyn Error>> {
        let repository = self.tree.repository.gix();
        let needed = self.attribute_files(path).map_err(|error| error.message)?;
        let mut rules = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        let is_enough = |known: &CheckoutFilters| {
            needed
                .iter()
                .all(|(file, _)| known.files.contains_key(file))
        };
        let current = match rules.take() {
            Some(known) if is_enough(&known) => known,
            known => {
                let mut files = known.map(|known| known.files).unwrap_or_default();
                files.extend(needed);
                self.rules(files)?
            }
        };
        let CheckoutFilters {
            attributes,
            pipeline,
            ..
        } = rules.insert(current);
        let mut filter = attributes.selected_attribute_matches(["filter"]);
        let entry = attributes.at_entry(path, None, &repository.objects)?;
        entry.matching_attributes(&mut filter);
        let is_in_lfs = filter.iter_selected().any(|found| {
            found
                .assignment
                .state
                .as_bstr()
                .is_some_and(|name| name == "lfs")
        });
        let options = to_worktree::Options {
            can_delay: Delay::Forbid,
            ..Default::default()
        };
        let mut converted = Vec::new();
        let mut outcome = pipeline.convert_to_worktree(
            &blob,
            path.into(),
            &mut |_, found| _ = entry.matching_attributes(found),
            options,
        )?;
        let is_changed = outcome.is_changed();
        if is_changed {
            outcome.read_to_end(&mut converted)?;
        }
        drop(outcome);
        Ok((if is_changed { converted } else { blob }, is_in_lfs))
    }

    /// Returns the object that a Git LFS pointer stands for, and fetches it if need be.
    fn resolve(&self, path: &str, pointer: Vec<u8>, limit: u64) -> Result<Vec<u8>, Diagnostic> {
        // A shallow clone needs the commit before Git LFS can look into it.
        let fetch = format!(
            "run `git fetch origin {0} && git lfs fetch origin {0}`",
            self.tree.commit
        );
        let problem = |what: &str| {
            Diagnostic::error(
                codes::LFS_OBJECT,
                format!("{path} is kept in Git LFS, and {what}"),
            )
            .fix(&fetch)
        };
        let text = String::from_utf8_lossy(&pointer);
        let digest = text
            .lines()
            .find_map(|line| line.strip_prefix("oid sha256:"));
        let digest = digest
            .filter(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()));
        let digest = digest.ok_or_else(|| problem("its pointer cannot be read"))?;
        let stored = self
            .store()
            .join(&digest[..2])
            .join(&digest[2..4])
            .join(digest);
        let mut absent = problem("this clone has not fetched it");
        if !stored.exists() && self.is_left_as(path, &pointer) {
            return Ok(pointer);
        } else if !stored.exists() && !self.offline {
            let failure = self.checkout.fetch_lfs_object(path, &pointer).err();
            absent.notes = failure.map(|failure| failure.notes).unwrap_or_default();
        }
        require_within(limit, path, stored.metadata().map_err(|_| absent)?.len())?;
        let bytes = std::fs::read(&stored)
            .ok()
            .filter(|bytes| Sha256::of(bytes).to_string() == digest);
        bytes.ok_or_else(|| {
            problem("this clone's copy is damaged")
                .fix(format!("delete {}, and {fetch}", stored.display()))
        })
    }

    /// Returns whether the checkout has this very pointer at `path`. A clone that has left this pointer as it is would
    /// do so in any checkout.
    fn is_left_as(&self, path: &str, pointer: &[u8]) -> bool {
        let own = self.checkout.work_dir().map(|root| root.join(path));
        let own = own.filter(|own| {
            own.metadata()
                .is_ok_and(|file| file.len() == pointer.len() as u64)
        });
        own.and_then(|own| std::fs::read(own).ok())
            .is_some_and(|own| own == pointer)
    }

    /// Returns the folder of the checkout's Git LFS objects.
    fn store(&self) -> PathBuf {
        let configured = self
            .checkout
            .gix()
            .config_snapshot()
            .string("lfs.storage")
            .map(|path| path.to_string());
        self.checkout
            .git_dir()
            .join(configured.as_deref().unwrap_or("lfs"))
            .join("objects")
    }
}
