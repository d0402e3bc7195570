//! The files of a cache. Each is private, published by rename and checked when it is read; a
//! damaged one is a miss.

use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::NamedTempFile;

use crate::{Digest, Record, Records};

/// The name of the entry that holds the store's secret key.
const KEY: &str = "key";

/// Creates a folder, and any missing parents, for the owner alone.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A cache folder. It holds no lock and no open file, so any number of processes may use one at
/// once.
#[derive(Debug)]
pub struct Store {
    root: PathBuf,
    /// The secret that keys every fingerprint and record name, so that neither can confirm a guess
    /// at a secret elsewhere.
    key: [u8; 32],
}

impl Store {
    /// Opens the cache in a folder, and creates the folder and its key if they are missing.
    pub fn open(root: &Path) -> io::Result<Self> {
        let mut store = Self {
            root: root.into(),
            key: [0; 32],
        };
        store.key = match store.read_key() {
            Some(key) => key,
            None => store.create_key()?,
        };
        Ok(store)
    }

    fn read_key(&self) -> Option<[u8; 32]> {
        self.read(KEY)?.try_into().ok()
    }

    fn create_key(&self) -> io::Result<[u8; 32]> {
        private_folder(&self.root)?;
        // Two first runs must agree on one key, or one of them would fill the cache for nobody.
        let turn = fs::File::open(&self.root)?;
        turn.lock()?;
        if let Some(key) = self.read_key() {
            return Ok(key);
        }
        let mut key = [0; 32];
        getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
        self.write(KEY, &key).map(|()| key)
    }

    /// Returns a digest that means something only beside this cache's key.
    pub fn fingerprint(&self, digest: Digest) -> Digest {
        Digest(blake3::keyed_hash(&self.key, &digest.0).into())
    }

    /// Returns the bytes that have this digest, unless they are missing or damaged.
    pub fn blob(&self, digest: Digest) -> Option<Vec<u8>> {
        fs::read(self.root.join(format!("blobs/{digest}")))
            .ok()
            .filter(|bytes| Digest::of(bytes) == digest)
    }

    /// Stores bytes under their digest. `digest` must be that of `bytes`, or the blob will never be
    /// found.
    pub fn put_blob(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        let name = format!("blobs/{digest}");
        // Replacing a file costs far more than reading it.
        if fs::read(self.root.join(&name)).is_ok_and(|kept| kept == bytes) {
            Ok(())
        } else {
            self.publish(&name, &[bytes])
        }
    }

    pub fn records(&self, key: Digest) -> Records {
        self.read(&self.record_name(key))
            .and_then(|bytes| rmp_serde::from_slice(&bytes).ok())
            .unwrap_or_default()
    }

    pub fn add_record(&self, key: Digest, record: Record) -> io::Result<()> {
        let mut records = self.records(key);
        records.add(record);
        self.write(
            &self.record_name(key),
            &rmp_serde::to_vec(&records).map_err(io::Error::other)?,
        )
    }

    fn record_name(&self, key: Digest) -> String {
        format!("records/{}", self.fingerprint(key))
    }

    /// Returns the entry that [`Store::write`] left under `name`, unless it is missing or damaged.
    pub fn read(&self, name: &str) -> Option<Vec<u8>> {
        let mut bytes = fs::read(self.root.join(name)).ok()?;
        let seal = bytes.split_off(bytes.len().checked_sub(32)?);
        (seal == seal_of(name, &bytes)).then_some(bytes)
    }

    /// Stores an entry whose name is not its digest, with a seal over both.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.publish(name, &[bytes, &seal_of(name, bytes)])
    }

    /// Writes a file under a temporary name and then renames it, so that no reader sees half of it.
    fn publish(&self, name: &str, parts: &[&[u8]]) -> io::Result<()> {
        let path = self.root.join(name);
        let folder = path.parent().unwrap_or(&self.root);
        let mut file = NamedTempFile::new_in(folder)
            .or_else(|_| private_folder(folder).and(NamedTempFile::new_in(folder)))?;
        for part in parts {
            file.write_all(part)?;
        }
        // ext4 flushes a file that is renamed over another, which a sealed entry does not need. After an exchange,
        // dropping `file` removes the old one.
        if renameat_with(CWD, file.path(), CWD, &path, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        file.persist(&path).map(drop).map_err(|failed| failed.error)
    }
}

/// Returns the checksum that ends an entry. It covers the name too, so a misplaced entry is a miss.
fn seal_of(name: &str, bytes: &[u8]) -> [u8; 32] {
    blake3::Hasher::new()
        .update(name.as_bytes())
        .update(&[0])
        .update(bytes)
        .finalize()
        .into()
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn entries_are_private_and_a_damaged_or_misplaced_one_is_a_miss() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("cache")).unwrap();
        let mode = |name: &str| {
            fs::metadata(store.root.join(name))
                .unwrap()
                .permissions()
                .mode()
                & 0o777
        };
        store.write("some/entry", b"text").unwrap();
        assert_eq!(
            (mode(""), mode("some"), mode("some/entry")),
            (0o700, 0o700, 0o600)
        );
        assert_eq!(store.read("some/entry").unwrap(), b"text");

        fs::copy(store.root.join("some/entry"), store.root.join("some/other")).unwrap();
        assert_eq!(store.read("some/other"), None);

        let digest = Digest::of(b"blob");
        store.put_blob(digest, b"blob").unwrap();
        assert_eq!(store.blob(digest).unwrap(), b"blob");
        store.put_blob(digest, b"blub").unwrap();
        assert_eq!(store.blob(digest), None);
    }

    #[test]
    fn a_fingerprint_belongs_to_one_cache() {
        let one = tempfile::tempdir().unwrap();
        let other = tempfile::tempdir().unwrap();
        let print = |folder: &Path| {
            Store::open(folder)
                .unwrap()
                .fingerprint(Digest::of(b"secret"))
        };
        assert_eq!(print(one.path()), print(one.path()));
        assert_ne!(print(one.path()), print(other.path()));
    }
}
